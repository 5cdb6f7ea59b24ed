"""A scenario as a task for its first agent. The autopilot drives the others."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Num, PRNGKeyArray

from jaxsim.adapters.reports import Report
from jaxsim.adapters.spaces import Spaces
from jaxsim.envs import Env, Start, TimeStep, VecEnv
from jaxsim.errors import InputError
from jaxsim.ops import where_each
from jaxsim.sim.episodes import Episodes
from jaxsim.state import State


class Worlds(NamedTuple):
    state: State
    episodes: Episodes


def spaces_of(env: Env, flat: bool) -> Spaces:
    if not env.model.layout.starters:
        raise InputError("Gymnasium needs an agent that starts with the world, and there is none")
    return Spaces(env.model.agent_groups.groups[0], flat)


@partial(jax.jit, static_argnames="flat")
def reset(batch: VecEnv, key: PRNGKeyArray, start: Start, flat: bool) -> tuple[Worlds, Report]:
    state, ts = batch.reset(key, start)
    return _reported(batch, state, ts, Episodes.begun(ts.active.shape), flat)


@partial(jax.jit, static_argnames="flat")
def step(
    batch: VecEnv, worlds: Worlds, action: Num[Array, "envs parts"], flat: bool
) -> tuple[Worlds, Report]:
    """A world whose first agent has finished restarts."""
    env, before = batch.env, worlds.state
    if env.num_agents == 1:
        actions = env.model.agent_groups.pack([action[:, None]])
    else:
        others = batch.autopilot(before)
        parts = [group.get_part(others) for group in env.model.agent_groups]
        first = jnp.arange(parts[0].shape[1], dtype=jnp.int32)[None, :, None] == 0
        own = env.model.agent_groups.groups[0].actions.spec.cleaned(action)
        parts[0] = jnp.where(first, own[:, None], parts[0])
        actions = env.model.agent_groups.pack(parts)
        starters = (
            jnp.arange(env.model.layout.total, dtype=jnp.int32)[None] < env.model.layout.starters
        )
        active = before.vehicles.active & (before.vehicles.active[:, :1] | ~starters)
        before = before.replace(vehicles=before.vehicles.replace(active=active))
    state, ts = batch.step(before, actions)
    episodes = worlds.episodes.after(env.model, before.agents.active, state, ts, ts.first)
    return _reported(batch, state, ts, episodes, flat)


@jax.jit
def chosen(mask: Bool[Array, " envs"], these: Any, others: Any) -> Any:
    return where_each(mask, these, others)


def _reported(
    batch: VecEnv, state: State, ts: TimeStep, episodes: Episodes, flat: bool
) -> tuple[Worlds, Report]:
    spaces = spaces_of(batch.env, flat)
    report = jax.vmap(lambda *one: Report.of(spaces, *one).row(0))(ts, episodes)
    return Worlds(state, episodes), report
