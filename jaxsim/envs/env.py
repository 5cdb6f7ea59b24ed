"""`Env`: one world, as pure functions of its state."""

import dataclasses
from collections.abc import Iterable
from functools import partial
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import ArrayLike, PRNGKeyArray

from jaxsim.actions import ActionSpace, ActionSpec
from jaxsim.arrays import Index, NamedArrays, as_array, checked_key, where_each
from jaxsim.envs import events, observing, params, restarts, starts
from jaxsim.envs.params import EnvParams
from jaxsim.envs.rewards import Actions, RewardTerm
from jaxsim.envs.slots import Slots
from jaxsim.envs.starts import Start
from jaxsim.envs.timestep import Outcome, TimeStep
from jaxsim.errors import InputError
from jaxsim.road import RoadMap
from jaxsim.sensors import Feature
from jaxsim.traffic import autopilot
from jaxsim.vehicles import bicycle, on_lanes
from jaxsim.world import State

STATIC = {"static": True}


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Env:
    """Made by `jaxsim.make`. Pass it to your jitted functions, so the map is not compiled in."""

    road: RoadMap
    params: EnvParams
    slots: Slots = dataclasses.field(repr=False)
    maps: tuple[str, ...] = dataclasses.field(metadata=STATIC)  # the name of each map in `road`
    num_agents: int = dataclasses.field(metadata=STATIC)
    dt: float = dataclasses.field(metadata=STATIC)
    max_steps: int = dataclasses.field(metadata=STATIC)
    respawn: bool = dataclasses.field(metadata=STATIC)
    not_moving_time: float = dataclasses.field(metadata=STATIC)
    action_space: ActionSpace = dataclasses.field(metadata=STATIC)
    sensors: observing.Sensors = dataclasses.field(metadata=STATIC)
    reward_terms: tuple[tuple[str, RewardTerm], ...] = dataclasses.field(metadata=STATIC)
    endings: tuple[str, ...] = dataclasses.field(metadata=STATIC)  # the events that end an episode

    @property
    def observation_spec(self) -> dict[str, Feature]:
        return observing.spec(self.sensors)

    @property
    def action_spec(self) -> ActionSpec:
        return self.action_space.spec

    def replace(self, **changes: Any) -> Self:
        """A copy with other `params`. A function that takes the env does not recompile for it."""
        for name in sorted(changes.keys() - {"params"}):
            raise InputError(f"only params can be replaced; to change {name}, call jaxsim.make")
        new = params.conformed(changes.get("params", self.params), self.params)
        extremes = params.known_extremes(new.vehicle)
        for name, most in zip(("length", "width"), self.slots.size, strict=True):
            if extremes.get(name, (0, 0))[1] > most + 1e-5:
                raise InputError(
                    f"params: the start places hold a vehicle {name} of up to {most:g} m; "
                    f"for more, pass vehicle={{{name!r}: ...}} to jaxsim.make"
                )
        return dataclasses.replace(self, params=new)

    def reset(self, key: PRNGKeyArray, start: Start | dict | None = None) -> tuple[State, TimeStep]:
        return _reset(
            self, checked_key(key), starts.conformed(start, (self.num_agents,), len(self.maps))
        )

    def step(self, state: State, action: ArrayLike) -> tuple[State, TimeStep]:
        """One decision for every active agent. It never restarts anything; `VecEnv` does."""
        return _step(self, state, self.action_spec.checked(action, (self.num_agents,)))

    def observe(self, state: State, only: str | Iterable[str] | None = None) -> NamedArrays:
        """`only` names sensors or single features; nothing else is computed."""
        return _observe(self.road, state, self.sensors, observing.selected(self.sensors, only))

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
        """Moves one vehicle. What is left out stays as it is, and so does whether it is active.

        A new position or heading straightens its wheels, and finds its lane afresh.
        """
        if isinstance(index, int | np.integer) and not 0 <= index < self.num_agents:
            raise InputError(f"there is no vehicle {index}; this env has {self.num_agents}")
        pose = {"x": x, "y": y, "heading": heading, "speed": speed}
        given = {k: as_array(k, v, jnp.float32, ()) for k, v in pose.items() if v is not None}
        return _place(self, state, as_array("index", index, jnp.int32, ()), Start(**given))

    def sample_action(self, key: PRNGKeyArray) -> Actions:
        """A uniformly random action for every agent. It ignores the masks."""
        return self.action_spec.sample(key, (self.num_agents,))

    def autopilot(self, state: State) -> Actions:
        """The built-in driver's action for every agent."""
        return _autopilot(self, state)


def advance(env: Env, before: State, action: Actions) -> tuple[State, Outcome]:
    """A step without its sensors: control, dynamics, lane lookup, events, reward."""
    action, acting = env.action_spec.cleaned(action), before.agents.active
    to_control = jax.vmap(env.action_space.to_control, (None, 0, 0, 0, None))
    control, memory = to_control(env.road, before.agents, before.memory, action, env.dt)
    moved = bicycle.advance(before.vehicles, control, env.dt)
    followed = jax.vmap(env.action_space.lane_followed)(memory) if memory is not None else None
    moved = on_lanes.with_lanes(env.road, before.map, before.vehicles, moved, followed, env.dt)

    still = jnp.where(jnp.abs(moved.speed) < events.STILL_SPEED, before.still + 1, 0)
    after = before.replace(
        tick=before.tick + 1,
        vehicles=where_each(acting, moved, before.vehicles).replace(present=acting),
        steps=jnp.where(acting, before.steps + 1, before.steps),
        still=jnp.where(acting, still, before.still),
        memory=where_each(acting, memory, before.memory),
    )
    happened = events.detect(env.road, before, after, max(1, round(env.not_moving_time / env.dt)))
    terminated = jnp.zeros_like(acting)
    for name in env.endings:
        terminated |= getattr(happened, name)
    truncated = acting & ~terminated & (after.steps >= env.max_steps)
    after = after.replace(vehicles=after.vehicles.replace(active=acting & ~terminated & ~truncated))

    terms = {
        name: jnp.where(
            acting,
            env.params.reward[name] * _amount(name, term, before, action, after, happened),
            0,
        )
        for name, term in env.reward_terms
    }
    reward = sum(terms.values(), jnp.zeros(env.num_agents, jnp.float32))
    return after, Outcome(reward, terms, terminated, truncated, happened)


def report(env: Env, state: State, outcome: Outcome, first: jax.Array) -> TimeStep:
    """Adds what the agents now see and may do."""
    return TimeStep(
        **vars(outcome),
        obs=observing.observe(env.road, state, env.sensors, observing.selected(env.sensors, None)),
        action_mask=observing.action_mask(env.road, state, env.action_space),
        first=first,
        active=state.agents.active,
    )


def _amount(name: str, term: RewardTerm, before: State, *rest: Any) -> jax.Array:
    amount = jnp.asarray(term(before, *rest))
    if amount.shape not in ((), before.steps.shape):
        raise InputError(
            f"reward term {name!r} gave shape {amount.shape}, not {before.steps.shape}"
        )
    return amount.astype(jnp.float32)


@jax.jit
def _reset(env: Env, key: PRNGKeyArray, start: Start) -> tuple[State, TimeStep]:
    params.world_axes(env.params, None)
    state = restarts.new_world(env, key, start)
    nothing = Outcome.nothing(env.num_agents, list(env.params.reward))
    return state, report(env, state, nothing, first=state.agents.active)


@jax.jit
def _step(env: Env, state: State, action: Actions) -> tuple[State, TimeStep]:
    params.world_axes(env.params, None)
    state, outcome = advance(env, state, action)
    return state, report(env, state, outcome, first=jnp.zeros(env.num_agents, bool))


_observe = jax.jit(observing.observe, static_argnums=(2, 3))


@jax.jit
def _place(env: Env, state: State, index: Index, pose: Start) -> State:
    here = jnp.arange(env.num_agents, dtype=jnp.int32) == index
    if pose.x is None and pose.y is None and pose.heading is None:
        speed = jnp.where(
            here, starts.or_else(pose.speed, state.vehicles.speed), state.vehicles.speed
        )
        return state.replace(vehicles=state.vehicles.replace(speed=speed))
    moved = jax.vmap(lambda vehicle: starts.moved(env.road, state.map, vehicle, pose))(
        state.vehicles
    )
    return state.replace(
        vehicles=where_each(here, moved, state.vehicles),
        still=jnp.where(here, 0, state.still),
        memory=where_each(here, jax.vmap(env.action_space.initial_memory)(moved), state.memory),
    )


@jax.jit
def _autopilot(env: Env, state: State) -> Actions:
    index = jnp.arange(env.num_agents, dtype=jnp.int32)
    intent = jax.vmap(partial(autopilot.drive, env.road, state))(index, state.agents)
    return jax.vmap(partial(env.action_space.from_control, env.road))(
        state.agents, state.memory, intent
    )
