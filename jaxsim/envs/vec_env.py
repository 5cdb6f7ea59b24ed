"""`VecEnv`: many worlds at once, which restart by themselves."""

import dataclasses
from collections.abc import Callable
from numbers import Integral
from typing import Any, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, PRNGKeyArray

from jaxsim.actions import ActionSpec
from jaxsim.arrays import Flag, checked_key, materialise, where_each
from jaxsim.envs import params, restarts
from jaxsim.envs.env import STATIC, Env, conformed_start, phase_arrays
from jaxsim.envs.params import EnvParams
from jaxsim.envs.rewards import Actions
from jaxsim.envs.starts import Start
from jaxsim.envs.stepping import advance, report
from jaxsim.envs.timestep import TimeStep
from jaxsim.errors import InputError
from jaxsim.sensors import Feature
from jaxsim.world import State


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class VecEnv:
    """Adds a leading `[envs]` axis to states, time steps and actions.

    What finished on one step restarts on the next, which ignores its action and returns `first`.
    That is the whole world once all its agents are done, or with `respawn`, each agent alone.
    """

    env: Env
    num_envs: int = dataclasses.field(metadata=STATIC)
    # None leaves it to the scenario.
    respawn: bool | None = dataclasses.field(default=None, metadata=STATIC)

    def __post_init__(self) -> None:
        if isinstance(self.env, str):
            raise InputError(f"VecEnv takes an env: VecEnv(jaxsim.make({self.env!r}), ...)")
        if not isinstance(self.num_envs, Integral) or not 1 <= self.num_envs < 2**31:
            raise InputError(
                f"num_envs must be a whole number from 1 to 2³¹, not {self.num_envs!r}"
            )

    @property
    def observation_spec(self) -> dict[str, Feature]:
        return self.env.observation_spec

    @property
    def action_spec(self) -> ActionSpec:
        return self.env.action_spec

    @property
    def params(self) -> EnvParams:
        return self.env.params

    def replace(self, **changes: Any) -> Self:
        """A copy with another `env`, `params`, `num_envs` or `respawn`."""
        if "params" in changes:
            changes["env"] = changes.get("env", self.env).replace(params=changes.pop("params"))
        return dataclasses.replace(self, **changes)

    def reset(self, key: PRNGKeyArray, start: Start | dict | None = None) -> tuple[State, TimeStep]:
        return _reset(self, checked_key(key), self._start(start))

    def step(self, state: State, actions: ArrayLike) -> tuple[State, TimeStep]:
        return _step(self, state, self.action_spec.checked(actions, self._shape))

    def reset_where(
        self, state: State, ts: TimeStep, mask: ArrayLike, start: Start | dict | None = None
    ) -> tuple[State, TimeStep]:
        """Restarts the worlds where `mask`, of shape `[envs]`, is true, and leaves the others."""
        mask = jnp.asarray(mask)
        if mask.shape != (self.num_envs,) or mask.dtype != bool:
            raise InputError(
                f"the mask must be bool[{self.num_envs}], not {mask.dtype}{list(mask.shape)}"
            )
        return _reset_where(self, state, ts, mask, self._start(start))

    def sample_action(self, key: PRNGKeyArray) -> Actions:
        return self.action_spec.sample(key, self._shape)

    def autopilot(self, state: State) -> Actions:
        return _over_worlds(self, Env.autopilot)(state)

    def set_phase(self, state: State, phase: ArrayLike, seconds: ArrayLike | None = None) -> State:
        """As `Env.set_phase`, with `[envs, signals]` arrays."""
        return _over_worlds(self, Env.set_phase)(state, *phase_arrays(state, phase, seconds))

    @property
    def _shape(self) -> tuple[int, int]:
        return self.num_envs, self.env.num_agents

    def _start(self, start: Any) -> Start:
        return conformed_start(self.env, start, self._shape)


def _over_worlds(batch: VecEnv, function: Callable[..., Any]) -> Callable[..., Any]:
    """Maps `function(env, ...)` over the worlds, giving each its own params where they differ."""

    def one(own: EnvParams, *arguments: Any) -> Any:
        return function(dataclasses.replace(batch.env, params=own), *arguments)

    def mapped(*arguments: Any) -> Any:
        axes = (params.world_axes(batch.params, batch.num_envs), *(0 for _ in arguments))
        return jax.vmap(one, axes)(batch.params, *arguments)

    return mapped


@jax.jit
def _reset(batch: VecEnv, key: PRNGKeyArray, start: Start) -> tuple[State, TimeStep]:
    return _over_worlds(batch, Env.reset)(jax.random.split(key, batch.num_envs), start)


@jax.jit
def _step(batch: VecEnv, state: State, actions: Actions) -> tuple[State, TimeStep]:
    def step(env: Env, before: State, action: Actions) -> tuple[State, TimeStep]:
        # The outcome is all zero for the agents that restart.
        state, outcome, handed = advance(env, before, action)
        if env.respawn if batch.respawn is None else batch.respawn:
            state, first = restarts.respawn(env, state, ~before.agents.active)
            first |= handed
        else:
            done = materialise(before.done)
            if env.roles.handover:  # a restart cuts the zone agents' episodes short
                cut_short = jax.tree.map(jnp.zeros_like, outcome).replace(
                    truncated=before.agents.active
                )
                outcome = where_each(done, cut_short, outcome)
            state = restarts.restart_world(env, state, done, Start())
            first = jnp.where(done, state.agents.active, handed)
        return state, report(env, state, outcome, first)

    return _over_worlds(batch, step)(state, actions)


@jax.jit
def _reset_where(
    batch: VecEnv, state: State, ts: TimeStep, mask: Bool[Array, " envs"], start: Start
) -> tuple[State, TimeStep]:
    def reset(env: Env, state: State, ts: TimeStep, chosen: Flag, start: Start) -> Any:
        return where_each(chosen, env.reset(state.key, start), (state, ts))

    return _over_worlds(batch, reset)(state, ts, mask, start)
