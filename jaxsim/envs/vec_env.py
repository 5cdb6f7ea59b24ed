"""`VecEnv`: many worlds at once, which restart by themselves."""

import dataclasses
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, PRNGKeyArray

from jaxsim.envs.arguments import check_memory, check_phases, check_start, check_state
from jaxsim.envs.auto_reset import auto_reset
from jaxsim.envs.env import Env, ModelView, reset_world
from jaxsim.errors import InputError, unknown_name
from jaxsim.ops import (
    Flag,
    as_array,
    check_int,
    check_key,
    choose,
    finish,
    stage,
    vary_alike,
    where_each,
    where_needed,
)
from jaxsim.sim import params
from jaxsim.sim.groups import ByGroup
from jaxsim.sim.model import Model
from jaxsim.sim.params import EnvParams
from jaxsim.sim.reset import draw_world, restart_world
from jaxsim.sim.starts import Start
from jaxsim.sim.step import advance, report
from jaxsim.sim.timestep import TimeStep
from jaxsim.state import State

# These two tune the CPU's form. An accelerator draws every world afresh.
RESTARTING = 16  # as a rule, fewer than one world in this many restarts on a step
WORTH_SKIPPING = 512  # vehicles in a batch; for fewer, it is quicker to draw them all


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class VecEnv(ModelView):
    """Many worlds at once. It adds a leading `[envs]` axis to states, time steps and actions.

    What finished on one step restarts on the next, which ignores its action and returns `first`.

    Args:
        env: What `jaxsim.make` gave.
        num_envs: The number of worlds.
        respawn: Whether each agent restarts alone, or the whole world once all its agents are done.
            None leaves that to the scenario.
    """

    env: Env
    num_envs: int = dataclasses.field(metadata={"static": True})
    respawn: bool | None = dataclasses.field(default=None, metadata={"static": True})

    def __post_init__(self) -> None:
        if not isinstance(self.env, Env):
            name = repr(self.env) if isinstance(self.env, str) else "..."
            raise InputError(f"VecEnv takes an env: VecEnv(jaxsim.make({name}), num_envs)")
        if self.respawn not in (None, True, False):
            raise InputError(f"respawn must be True, False or None, not {self.respawn!r}")
        if self.respawn and self.model.layout.has_cast:
            raise InputError(
                'these agents start only on their tracks; respawn needs take_over="any"'
            )
        check_int("num_envs", self.num_envs)

    @property
    def model(self) -> Model:  # type: ignore[override]
        """The model that all the worlds share."""
        return self.env.model

    @property
    def respawns(self) -> bool:
        """Whether each agent restarts alone."""
        return self.env.respawn if self.respawn is None else self.respawn

    def replace(self, **changes: Any) -> Self:
        """Returns a copy with another `env`, `num_envs` or `respawn`, or as `Env.replace` does."""
        known = {"params", "traffic_policy", *self.__dataclass_fields__}
        for name in sorted(changes.keys() - known):
            raise unknown_name("field", name, known)
        if inner := {k: changes.pop(k) for k in ("params", "traffic_policy") if k in changes}:
            changes["env"] = changes.get("env", self.env).replace(**inner)
        return dataclasses.replace(self, **changes)

    def load_pool(self, number: int) -> Self:
        """Returns a copy with another pool of scenes, as `Env.load_pool` does."""
        return dataclasses.replace(self, env=self.env.load_pool(number))

    def reset(self, key: PRNGKeyArray, start: Start | dict | None = None) -> tuple[State, TimeStep]:
        """Starts every world from one key, and returns the states and the first time steps.

        The arrays of `start` may have an `[envs]` axis. They hold for this reset only.
        """
        return _reset(self, check_key(key), self._check_start(start))

    def step(self, state: State, actions: ByGroup) -> tuple[State, TimeStep]:
        """Steps every world with `[envs, agents, parts]` actions, and restarts what had finished.

        Returns:
            The next states, and the time steps.
        """
        actions = self.model.agent_groups.check(actions, (self.num_envs,))
        return _step(self, self._check_state(state), actions)

    def reset_where(
        self, state: State, ts: TimeStep, mask: ArrayLike, start: Start | dict | None = None
    ) -> tuple[State, TimeStep]:
        """Returns `state` and `ts` with the worlds restarted where `mask`, of `[envs]`, is true."""
        state, mask = self._check_state(state), as_array("the mask", mask)
        if not isinstance(ts, TimeStep) or ts.reward.shape != state.steps.shape:
            raise InputError("ts must be the time step that came with this state")
        if mask.shape != (self.num_envs,) or mask.dtype != bool:
            raise InputError(
                f"the mask must be bool[{self.num_envs}], not {mask.dtype}{list(mask.shape)}"
            )
        return _reset_where(self, state, ts, mask, self._check_start(start))

    def observe(self, state: State, only: str | Iterable[str] | None = None) -> ByGroup:
        """Returns what the agents of every world see, as `Env.observe` does."""
        return self._map(partial(Env.observe, only=only), state)

    def sample_action(self, key: PRNGKeyArray) -> ByGroup:
        """Returns a uniformly random action for every agent of every world."""
        return self.model.agent_groups.sample(key, (self.num_envs,))

    def autopilot(self, state: State) -> ByGroup:
        """Returns the built-in driver's action for every agent of every world."""
        return self._map(Env.autopilot, state)

    def recorded_action(self, state: State) -> ByGroup:
        """Returns the action that keeps each agent of every world on its track."""
        return self._map(Env.recorded_action, state)

    def set_phase(self, state: State, phase: ArrayLike, seconds: ArrayLike | None = None) -> State:
        """Begins phases as `Env.set_phase` does, with `[envs, signals]` arrays."""
        return self._map(
            Env.set_phase, state, *check_phases(self._check_state(state), phase, seconds)
        )

    def _map(self, method: Callable[..., Any], state: State, *more: Any) -> Any:
        mapped = map_worlds(self, lambda model, *given: method(Env(model), *given))
        return mapped(self._check_state(state), *more)

    def _check_start(self, start: Any) -> Start:
        return check_start(self.model, start, (self.num_envs,))

    def _check_state(self, state: Any) -> State:
        return check_state(self.model, state, (self.num_envs,))


def map_worlds(batch: VecEnv, function: Callable[..., Any]) -> Callable[..., Any]:
    """Maps `function(model, ...)` over the worlds, giving each its own params where they differ."""

    def call(own: EnvParams, *arguments: Any) -> Any:
        return function(batch.model.replace(params=own), *arguments)

    def mapped(*arguments: Any) -> Any:
        axes = (params.find_world_axes(batch.params, batch.num_envs), *(0 for _ in arguments))
        return vary_alike(jax.vmap(call, axes)(batch.params, *arguments))

    return mapped


def take_worlds(batch: VecEnv, count: int, take_rows: Callable[[Array], Array]) -> VecEnv:
    """Returns a batch of `count` of the worlds. `take_rows` picks them from an `[envs]` array."""
    axes = params.find_world_axes(batch.params, batch.num_envs)
    own = jax.tree.map(lambda x, axis: x if axis is None else take_rows(x), batch.params, axes)
    return VecEnv(Env(batch.model.replace(params=own)), count, batch.respawn)


@jax.jit
def _reset(batch: VecEnv, key: PRNGKeyArray, start: Start) -> tuple[State, TimeStep]:
    state, ts = map_worlds(batch, reset_world)(jax.random.split(key, batch.num_envs), start)
    check_memory(state, ts, batch.num_envs)
    return state, ts


@jax.jit
def _step(batch: VecEnv, state: State, actions: ByGroup) -> tuple[State, TimeStep]:
    def step(model: Model, before: State, action: ByGroup, fresh: State | None) -> Any:
        state, outcome, first, _ = advance(model, before, action, None)
        state, outcome, idle = finish((state, outcome, ~before.agents.active))
        # The outcome is zero already for those that did not act. But this has a GPU write each flag
        # itself, where it would spend a kernel on copying one that is equal to another.
        outcome = jax.tree.map(lambda x: x & ~idle if x.dtype == bool else x, outcome)
        due = jnp.ones_like(idle)
        idle_for_good = before.unless_expected(idle)
        state, first, whole = auto_reset(
            model, state, idle_for_good, due, first, batch.respawns, fresh
        )
        if model.layout.handover:
            cut_short = jax.tree.map(jnp.zeros_like, outcome).replace(truncated=~idle)
            outcome = choose(whole, cut_short, outcome)
        return report(model, state, outcome, first)

    layout, fresh = batch.model.layout, None
    restarts = layout.starters and (not batch.respawns or state.last_tick is not None)
    if restarts and batch.num_envs * layout.total >= WORTH_SKIPPING:
        fresh = _draw_needed_worlds(batch, state.key, state.done)
    return map_worlds(batch, step)(state, actions, fresh)


def _draw_every_world(batch: VecEnv, keys: Array, needed: Bool[Array, " envs"]) -> State:
    worlds = map_worlds(batch, partial(draw_world, start=Start()))(keys)
    return worlds.replace(key=None, frames=None)


@jax.custom_jvp
@stage("reset")
def _draw_needed_worlds(batch: VecEnv, keys: Array, needed: Bool[Array, " envs"]) -> State:
    """Draws new worlds where they are needed. Under `vmap` a branch saves nothing, so it loops."""

    def draw_some(rows: Array) -> State:
        return _draw_every_world(
            take_worlds(batch, len(rows), lambda x: x[rows]), keys[rows], needed
        )

    number, at_once = jnp.arange(batch.num_envs, dtype=jnp.int32), -(-batch.num_envs // RESTARTING)
    shapes = jax.eval_shape(draw_some, number[:at_once])
    blank = jax.tree.map(lambda x: jnp.zeros((len(number), *x.shape[1:]), x.dtype), shapes)
    return where_needed(needed, draw_some, number, blank, at_once)


# The loop has no reverse mode, and a start depends on the params.
_draw_needed_worlds.defjvp(partial(jax.jvp, _draw_every_world))


@jax.jit
def _reset_where(
    batch: VecEnv, state: State, ts: TimeStep, mask: Bool[Array, " envs"], start: Start
) -> tuple[State, TimeStep]:
    def reset(model: Model, state: State, ts: TimeStep, chosen: Flag, start: Start) -> Any:
        fresh = restart_world(model, state, jnp.bool_(True), start)
        fresh_step = report(model, fresh, model.make_empty_outcome(), fresh.agents.active)
        return where_each(chosen, fresh_step, (state, ts))

    return map_worlds(batch, reset)(state, ts, mask, start)
