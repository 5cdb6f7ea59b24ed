"""`Env`: one world, as pure functions of its state."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from operator import attrgetter
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Int, PRNGKeyArray

from jaxsim import config
from jaxsim.envs.arguments import check_memory, check_phases, check_start, check_state
from jaxsim.errors import InputError
from jaxsim.ops import Index, as_array, check_int, check_key, vary_alike, where_each
from jaxsim.ops.memory import make_room_for_programs
from jaxsim.policies.policy import as_policy
from jaxsim.scenario.building import build_model
from jaxsim.scenario.params import check_sizes, check_weights, conform_params
from jaxsim.scenario.pooling import load_pool
from jaxsim.scenario.reading import load_scenario
from jaxsim.scenario.refitting import build_refitted
from jaxsim.scenario.schema import Scenario
from jaxsim.signals import programs
from jaxsim.sim import controls, observing, params, starts
from jaxsim.sim.groups import EVERYONE, ByGroup, Group, Turn
from jaxsim.sim.model import Model
from jaxsim.sim.params import EnvParams
from jaxsim.sim.reset import draw_world, route_agents
from jaxsim.sim.starts import Start
from jaxsim.sim.step import advance, report
from jaxsim.sim.timestep import TimeStep
from jaxsim.state import State
from jaxsim.traffic.replay import imitation
from jaxsim.traffic.rules import autopilot
from jaxsim.traffic.rules.right_of_way import make_drivers
from jaxsim.traffic.sources.learned import swap_policy
from jaxsim.traffic.sources.rule_based import find_unruly
from jaxsim.vehicles import Vehicles


class ModelView:
    """What an env, and each wrapper round one, says of its model."""

    model: Model

    @property
    def params(self) -> EnvParams:
        """The numbers that `replace` can change without compiling anything."""
        return self.model.params

    @property
    def observation_spec(self) -> ByGroup:
        """A `Feature` for each "sensor.feature"."""
        return self._by_group(lambda group: observing.describe_features(group.sensors))

    @property
    def entity_spec(self) -> ByGroup:
        """An `EntitySpec` for each type, or None if the time step holds no entities."""
        return self._by_group(
            lambda x: observing.describe_entities(x.sensors) if x.entities else None
        )

    @property
    def action_spec(self) -> ByGroup:
        """The `ActionSpec` of one agent's action."""
        return self._by_group(lambda group: group.actions.spec)

    def _by_group(self, describe: Callable[[Group], Any]) -> ByGroup:
        return self.model.agent_groups.pack(list(map(describe, self.model.agent_groups)))


def _from_model(name: str, doc: str) -> Any:
    return property(attrgetter(f"model.{name}"), doc=doc)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Env(ModelView):
    """One world, which `jaxsim.make` gives. It never restarts anything; a `VecEnv` does.

    It is a pytree. Pass it to your jitted functions, so that the map is not compiled into them.
    """

    model: Model

    road = _from_model("road", "The `RoadMap` that holds every map.")
    dt = _from_model("dt", "The seconds in a tick.")
    decision_period = _from_model("decision_period", "The ticks in a step.")
    respawn = _from_model("respawn", "Whether a `VecEnv` restarts each agent alone by default.")
    num_agents = _from_model("layout.agents", "The number of agents.")
    num_traffic = _from_model("layout.traffic", "The most vehicles beside the agents at one time.")

    @property
    def max_steps(self) -> int:
        """The steps after which an episode is truncated.

        Envs that differ only in this share their compiled programs, unless one of those reads it.
        """
        return int(self.model.max_steps)

    @property
    def maps(self) -> tuple[str, ...]:
        """The name of each map in `road`, or the id of each scene."""
        return self.model.maps if self.model.scenes is None else self.model.scenes.ids

    @property
    def num_scenes(self) -> int:
        """The scenes of its driving logs, in all the pools; or 0 if its maps are not logs."""
        return 0 if self.model.scenes is None else self.model.scenes.total

    @property
    def num_pools(self) -> int:
        """The pools that its scenes are split into. It holds one of them at a time."""
        return 1 if self.model.scenes is None else self.model.scenes.count

    @property
    def groups(self) -> dict[str, Int[np.ndarray, " members"]]:
        """The agents of each group, as indices into `[agents]`. Empty if there are no groups."""
        named = [group for group in self.model.agent_groups if group.name is not None]
        return {str(group.name): np.array(group.rows, np.int32) for group in named}

    @property
    def track_ids(self) -> tuple[tuple[str, ...], ...]:
        """For each map, the id of each recorded track, one recording after another."""
        if (source := self.model.get_part("replay")) is None:
            return ((),) * len(self.maps)
        return source.names.ids or self.model.scenes.track_ids

    @property
    def action_space(self) -> ByGroup:
        """The `ActionSpace` or `EntityActions` of the agents."""
        return self._by_group(lambda group: group.actions.space)

    def replace(self, **changes: Any) -> Self:
        """Returns a copy with other `params`, or another `traffic_policy` of the same shape.

        A function that takes the copy does not compile again.
        """
        for name in sorted(changes.keys() - {"params", "traffic_policy"}):
            raise InputError(
                f"only params and traffic_policy can be replaced; for {name}, call jaxsim.make"
            )
        check_weights(self.model, changes.get("params"))
        new = conform_params(changes.get("params", self.params), self.params)
        check_sizes(self.model, new)
        model = self.model.replace(params=new)
        if "traffic_policy" in changes:
            model = swap_policy(model, as_policy(changes["traffic_policy"]))
        return dataclasses.replace(self, model=model)

    def load_pool(self, number: int) -> Self:
        """Returns a copy that holds another pool of its scenes. Its worlds must be reset.

        A function that takes the copy does not compile again.
        """
        number = check_int("the number of a pool", number, 0, self.num_pools - 1)
        if self.num_pools == 1 or number == self.model.scenes.number:
            return self
        return dataclasses.replace(self, model=load_pool(self.model, number))

    def reset(self, key: PRNGKeyArray, start: Start | dict | None = None) -> tuple[State, TimeStep]:
        """Starts a new world.

        Args:
            key: Decides all that is drawn: the map, the places, the vehicles and the goals.
            start: Any of those that you would rather choose, as a `Start` or a dict of its fields.

        Returns:
            The state, and the first time step, whose reward is zero.
        """
        return reset_world(self.model, check_key(key), check_start(self.model, start))

    def step(self, state: State, action: ByGroup) -> tuple[State, TimeStep]:
        """Carries out one decision of every active agent, for `decision_period` ticks.

        Args:
            state: The one that `reset` or the last `step` gave.
            action: `[agents, parts]`, as `action_spec` says; with groups, a dict of those.

        Returns:
            The next state, and the time step with what each agent earned and now sees.
        """
        model = self.model
        return _step(model, check_state(model, state), model.agent_groups.check(action))

    def observe(self, state: State, only: str | Iterable[str] | None = None) -> ByGroup:
        """Returns what the agents see in a state, as `ts.obs` has it.

        Args:
            only: The sensors or single features to give. Nothing else is computed.
        """
        features = observing.select_features(self.model.agent_groups, only)
        return _observe(self.model, check_state(self.model, state), features)

    def place(
        self,
        state: State,
        index: ArrayLike,
        *,
        x: ArrayLike | None = None,
        y: ArrayLike | None = None,
        heading: ArrayLike | None = None,
        speed: ArrayLike | None = None,
    ) -> State:
        """Returns the state with the vehicle in row `index` moved.

        What is left out stays as it is, and so does whether it is active.
        A new position or heading straightens its wheels, and finds its lane and route afresh.
        """
        if isinstance(index, int | np.integer) and not 0 <= index < self.model.layout.wheeled:
            raise InputError(
                f"there is no vehicle {index}; this env has {self.model.layout.wheeled}"
            )
        pose = {"x": x, "y": y, "heading": heading, "speed": speed}
        given = {k: as_array(k, v, jnp.float32, ()) for k, v in pose.items() if v is not None}
        index = as_array("index", index, jnp.int32, ())
        return _place(self.model, check_state(self.model, state), index, Start(**given))

    def set_phase(self, state: State, phase: ArrayLike, seconds: ArrayLike | None = None) -> State:
        """Returns the state with a new phase begun at each signal.

        Args:
            phase: `[signals]`, or one for all. -1 leaves a signal as it is.
            seconds: How long it lasts before the program goes on. By default that is its own
                duration, and with `inf` it stays until it is changed.
        """
        state = check_state(self.model, state)
        return _set_phase(self.model, state, *check_phases(state, phase, seconds))

    def sample_action(self, key: PRNGKeyArray) -> ByGroup:
        """Returns a uniformly random action for every agent. It ignores the masks."""
        return self.model.agent_groups.sample(key)

    def autopilot(self, state: State) -> ByGroup:
        """Returns the built-in driver's action for every agent."""
        return choose_actions(self.model, check_state(self.model, state), "autopilot")

    def recorded(self, state: State) -> Vehicles:
        """Returns each agent's track as the recording has it now; with none, not `present`."""
        return _recorded(self.model, check_state(self.model, state))

    def recorded_action(self, state: State) -> ByGroup:
        """Returns the action that keeps each agent on its track, or brings it back there."""
        return choose_actions(self.model, check_state(self.model, state), "recording")


def make(source: Any, /, **overrides: Any) -> Env:
    """Makes an env.

    Args:
        source: The name of a built-in scenario, a scenario's `.toml` file, a `.sumocfg`, or a map.
            A map is a file, a `LaneGraph`, a `RoadMap`, a list of files and graphs, a folder, a
            number of generated towns, or driving logs: a file, a folder or a prepared data set.
        overrides: Any keys of a scenario. A table such as `reward` is updated key by key.
    """
    if isinstance(source, str) and source in config.find_shipped("envs"):
        return build_refitted(build_env, source, {}, overrides)
    return build_env(load_scenario(source, overrides))


def as_env(source: Any, overrides: Mapping[str, Any]) -> Env:
    """Makes an env as `make` does, but passes one that is made already through."""
    for key in overrides if isinstance(source, Env) else ():
        raise InputError(f"this env is made already; give {key} to jaxsim.make")
    return check_self_contained(source if isinstance(source, Env) else make(source, **overrides))


def check_self_contained(env: Env) -> Env:
    """Returns an env if an interface that only resets and steps it would see all of its task."""
    if env.num_pools > 1:
        raise InputError(
            f"this interface cannot swap pools, so it would see only {len(env.maps)} of the "
            f"{env.num_scenes:,} scenes; raise scenes.pool, or choose fewer with scenes.limit"
        )
    if env.model.playable is not None and not np.any(env.model.playable):
        raise InputError("no track of these recordings is one that an agent can take over")
    return env


def build_env(scenario: Scenario) -> Env:
    """Makes the env of a scenario that has been loaded. It may be called while `jit` traces."""
    with jax.ensure_compile_time_eval():
        return Env(build_model(scenario))


@jax.jit
def reset_world(model: Model, key: PRNGKeyArray, start: Start) -> tuple[State, TimeStep]:
    """Is `Env.reset`, for arguments that have been checked."""
    make_room_for_programs()  # this line runs when a new env is traced, just before it compiles
    params.find_world_axes(model.params, None)
    state = draw_world(model, key, start)
    state, ts = report(model, state, model.make_empty_outcome(), first=state.agents.active)
    check_memory(state, ts)
    return vary_alike((state, ts))


@jax.jit(static_argnames=("driver", "turns"))
def choose_actions(
    model: Model, state: State, driver: str, turn: Index | int = 0, turns: int = 1
) -> ByGroup:
    """Returns the actions of the "autopilot" or the "recording", for one of several turns."""
    model = model.apply_speed_signs(state)
    if driver == "recording":
        intents = imitation.find_intents(model, state)
    else:
        boldness = observing.draw_boldness(model, state)
        intents = autopilot.drive(model.road, state, find_unruly(model, state), boldness)
    return controls.imitate(model, state, intents, EVERYONE if turns == 1 else Turn(turn, turns))


@jax.jit
def _step(model: Model, state: State, action: ByGroup) -> tuple[State, TimeStep]:
    params.find_world_axes(model.params, None)
    return vary_alike(report(model, *advance(model, state, action, None)[:3]))


@jax.jit(static_argnames="only")
def _observe(model: Model, state: State, only: frozenset[str] | None) -> ByGroup:
    params.find_world_axes(model.params, None)
    model, groups = model.apply_speed_signs(state), model.agent_groups
    return groups.pack([observing.observe(model, state, group, only).obs for group in groups])


@jax.jit
def _place(model: Model, state: State, index: Index, pose: Start) -> State:
    layout, old = model.layout, state.vehicles
    here = (jnp.arange(layout.total, dtype=jnp.int32) == index) & (index < layout.wheeled)
    if pose.x is None and pose.y is None and pose.heading is None:
        speed = jnp.where(here, starts.fill_missing(pose.speed, old.speed), old.speed)
        return state.replace(vehicles=old.replace(speed=speed))
    moved = jax.vmap(lambda vehicle: starts.set_pose(model.road, state.map, vehicle, pose))(old)
    state, own = state.replace(vehicles=where_each(here, moved, old)), here[: layout.agents]
    if (drivers := state.drivers) is not None:
        fresh = make_drivers(drivers.style, len(drivers.movements))
        state = state.replace(drivers=where_each(here, fresh, drivers))
    if state.missions is not None:
        routed, kept = (x.agents.destination for x in (route_agents(model, state), state))
        state = state.replace_agents(
            destination=jnp.where(own & (state.missions.total > 0), routed, kept)
        )
    return controls.restart_controls(model, state, own)


@jax.jit
def _set_phase(model: Model, state: State, phase: Array, seconds: Array | None) -> State:
    return state.replace(signals=programs.set_phases(model.road.tables, state, phase, seconds))


_recorded = jax.jit(imitation.recorded)
