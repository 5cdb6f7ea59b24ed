"""`Staggered`: a batch in which a different share of the agents decides on each tick."""

import dataclasses
from functools import partial
from math import gcd
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from jaxsim.envs.arguments import check_memory, check_start, check_state
from jaxsim.envs.auto_reset import auto_reset
from jaxsim.envs.env import Env, ModelView, choose_actions
from jaxsim.envs.vec_env import VecEnv, map_worlds, take_worlds
from jaxsim.errors import InputError
from jaxsim.ops import Flags, Index, check_key, materialise, where_each
from jaxsim.sim import controls
from jaxsim.sim.groups import ByGroup, Turn
from jaxsim.sim.model import Model
from jaxsim.sim.reset import draw_world
from jaxsim.sim.starts import Start
from jaxsim.sim.step import end_step, report, tick
from jaxsim.sim.timestep import Outcome, TimeStep
from jaxsim.state import State


class StaggeredState(struct.PyTreeNode):
    """The worlds of a `Staggered` batch, with what each agent keeps between its decisions."""

    worlds: State  # as under `VecEnv`
    phase: Index  # who has just observed, and decides next; one for the whole batch
    command: ByGroup  # each agent's last decision
    pending: Outcome  # since then
    first: Bool[Array, "envs agents"]  # its episode has begun, and it has not yet observed


class StaggeredStep(TimeStep):
    """Its rows are the agents that decide now. Rewards and flags cover their last period."""

    world: Int[Array, "worlds rows"]
    agent: Int[Array, "worlds rows"]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Staggered(ModelView):
    """A step is one tick, on which 1/N of the agents decide, for a decision period of N.

    The agents of a world take turns. Where N does not divide their number, the worlds do too.
    """

    batch: VecEnv

    def __post_init__(self) -> None:
        if not isinstance(self.batch, VecEnv):
            raise InputError("Staggered takes a batch: Staggered(jaxsim.VecEnv(env, num_envs))")
        if self.batch.num_envs % self._world_turns:
            raise InputError(
                f"to stagger these agents over {self.env.decision_period} ticks, num_envs must "
                f"be a multiple of {self._world_turns}, not {self.batch.num_envs}"
            )

    @property
    def env(self) -> Env:
        """The env of one world."""
        return self.batch.env

    @property
    def model(self) -> Model:  # type: ignore[override]
        """The model that all the worlds share."""
        return self.batch.model

    @property
    def groups(self) -> dict[str, Int[np.ndarray, " members"]]:
        """As `Env.groups`, but the indices are into the rows of a time step."""
        turns = self._agent_turns
        return {name: agents[::turns] // turns for name, agents in self.env.groups.items()}

    def replace(self, **changes: Any) -> Self:
        """Returns a copy with the changes that `VecEnv.replace` takes."""
        return dataclasses.replace(self, batch=self.batch.replace(**changes))

    def load_pool(self, number: int) -> Self:
        """Returns a copy with another pool of scenes, as `Env.load_pool` does."""
        return dataclasses.replace(self, batch=self.batch.load_pool(number))

    def reset(
        self, key: PRNGKeyArray, start: Start | dict | None = None
    ) -> tuple[StaggeredState, StaggeredStep]:
        """Starts every world, and returns the state and the time step of the first turn."""
        start = check_start(self.model, start, (self.batch.num_envs,))
        return _reset(self, check_key(key), start)

    def step(self, state: StaggeredState, actions: Any) -> tuple[StaggeredState, StaggeredStep]:
        """Runs one tick. `actions` has a row for each row of the last time step."""
        return _step(self, self._state(state), self.model.agent_groups.check(actions, *self._rows))

    def sample_action(self, key: PRNGKeyArray) -> ByGroup:
        """Returns a uniformly random action for each agent of a turn."""
        return self.model.agent_groups.sample(key, *self._rows)

    def autopilot(self, state: StaggeredState) -> ByGroup:
        """Returns the built-in driver's action for each agent that decides next."""
        return _choose_actions(self, self._state(state), "autopilot")

    def recorded_action(self, state: StaggeredState) -> ByGroup:
        """Returns the action that keeps each agent that decides next on its track."""
        return _choose_actions(self, self._state(state), "recording")

    def _state(self, state: Any) -> StaggeredState:
        if not isinstance(state, StaggeredState):
            raise InputError("the state must come from this wrapper's own reset or step")
        check_state(self.model, state.worlds, (self.batch.num_envs,))
        return state

    @property
    def _agent_turns(self) -> int:
        return gcd(
            self.env.decision_period, *(len(group.rows) for group in self.model.agent_groups)
        )

    @property
    def _world_turns(self) -> int:
        return self.env.decision_period // self._agent_turns

    @property
    def _rows(self) -> tuple[tuple[int], int]:
        return (self.batch.num_envs // self._world_turns,), self._agent_turns

    def _turns(self, phase: Index) -> tuple[VecEnv, Turn, Turn]:
        """Returns a phase's worlds, as a batch and as a turn, and their agents' turn."""
        worlds = Turn(phase % self._world_turns, self._world_turns)
        batch = take_worlds(self.batch, self._rows[0][0], worlds.take)
        return batch, worlds, Turn(phase // self._world_turns, self._agent_turns)

    def _due(self, phase: Index) -> Bool[Array, "envs agents"]:
        world = jnp.arange(self.batch.num_envs, dtype=jnp.int32) % self._world_turns
        agent = jnp.arange(self.env.num_agents, dtype=jnp.int32) % self._agent_turns
        return materialise(world[:, None] + self._world_turns * agent[None] == phase)


@jax.jit
def _reset(wrapper: Staggered, key: PRNGKeyArray, start: Start) -> Any:
    def begin(model: Model, key: PRNGKeyArray, start: Start) -> Any:
        world = draw_world(model, key, start)
        return (
            world,
            controls.lapse_commands(model, world.agents),
            model.make_empty_outcome(),
            world.agents.active,
        )

    keys = jax.random.split(key, wrapper.batch.num_envs)
    worlds, *kept = map_worlds(wrapper.batch, begin)(keys, start)
    state, ts = _reported(wrapper, StaggeredState(worlds, jnp.int32(0), *kept))
    check_memory(state, ts, wrapper.batch.num_envs)
    return state, ts


@jax.jit
def _step(wrapper: Staggered, state: StaggeredState, actions: ByGroup) -> Any:
    deciding, worlds, agents = wrapper._turns(state.phase)

    def decide(
        model: Model, world: State, held: ByGroup, action: ByGroup
    ) -> tuple[ByGroup, ByGroup]:
        memory, command = controls.decide(model, world, action, agents)
        return memory, agents.put(held, command)

    def advance(
        model: Model, world: State, command: ByGroup, *flags: Any
    ) -> tuple[State, Outcome, Flags]:
        pending, first, opens, closes = flags
        command = controls.hold_commands(model, world, command, opens)
        command = controls.where_by_group(
            model, first, controls.lapse_commands(model, world.agents), command
        )
        world, outcome = tick(model, world, command, opens, closes)
        pending = pending.add(outcome)
        world, started = end_step(model, world, pending, closes)
        active, first = world.agents.active, first | started
        gone, respawns = world.unless_expected(~world.agents.present), wrapper.batch.respawns
        world, begun, whole = auto_reset(model, world, gone, closes, first, respawns)
        return world, pending.replace(truncated=pending.truncated | whole & active & ~first), begun

    taken = worlds.take((state.worlds, state.command))
    decided = map_worlds(deciding, decide)(*taken, actions)
    memory, command = worlds.put((state.worlds.memory, state.command), decided)
    phase = (state.phase + 1) % wrapper.env.decision_period
    flags = (state.pending, state.first, wrapper._due(state.phase), wrapper._due(phase))
    moved, *kept = map_worlds(wrapper.batch, advance)(
        state.worlds.replace(memory=memory), command, *flags
    )
    return _reported(wrapper, StaggeredState(moved, phase, command, *kept))


def _reported(wrapper: Staggered, state: StaggeredState) -> tuple[StaggeredState, StaggeredStep]:
    deciding, worlds, agents = wrapper._turns(state.phase)

    def observe(model: Model, world: State, pending: Outcome, first: Flags) -> tuple[Any, TimeStep]:
        # What it earned before its first decision is no action's reward.
        earned = {"reward": pending.reward, "reward_terms": pending.reward_terms}
        earned = where_each(first, jax.tree.map(jnp.zeros_like, earned), earned)
        world, ts = report(model, world, pending.replace(**earned), first, agents)
        return world.frames, ts

    taken = worlds.take((state.worlds, state.pending, state.first))
    frames, ts = map_worlds(deciding, observe)(*taken)
    world, agent = jnp.meshgrid(
        worlds.rows(wrapper.batch.num_envs), agents.rows(wrapper.env.num_agents), indexing="ij"
    )
    due, nothing = wrapper._due(state.phase), jax.tree.map(jnp.zeros_like, state.pending)
    return state.replace(
        worlds=state.worlds.replace(frames=worlds.put(state.worlds.frames, frames)),
        pending=where_each(due, nothing, state.pending),
        first=state.first & ~due,
    ), StaggeredStep(**vars(ts), world=world, agent=agent)


@jax.jit(static_argnames="driver")
def _choose_actions(wrapper: Staggered, state: StaggeredState, driver: str) -> ByGroup:
    deciding, worlds, agents = wrapper._turns(state.phase)
    choose = partial(choose_actions, driver=driver, turn=agents.number, turns=agents.of)
    return map_worlds(deciding, choose)(worlds.take(state.worlds))
