"""A single-agent scenario as a `brax.envs.Env`."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array, Float

from jaxsim.envs import Env, TimeStep
from jaxsim.envs.auto_reset import auto_reset
from jaxsim.envs.env import check_self_contained
from jaxsim.errors import InputError, needing_extra
from jaxsim.ops import as_array, check_key, flatten, where_each
from jaxsim.sim.episodes import Episodes
from jaxsim.sim.step import advance, report
from jaxsim.state import State

with needing_extra("brax"), redirect_stdout(io.StringIO()):  # it reports on physics engines
    from brax import envs as brax_envs

__all__ = ["BraxEnv", "fresh_starts", "removed_names"]


class BraxEnv(brax_envs.Env):
    """Presents an env to brax, with flat observations, and each action part from -1 to 1.

    As brax's trainers expect, the step that ends an episode also starts the next. Its start is
    freshly drawn, as long as they get `wrap_env_fn=fresh_starts`.
    """

    def __init__(self, env: Env) -> None:
        if not isinstance(env, Env):
            raise InputError(f"BraxEnv takes what jaxsim.make gives, not a {type(env).__name__}")
        if env.num_agents != 1 or env.groups or env.model.layout.handover:
            raise InputError(
                "brax takes one agent, with no group and no hand-over zone; "
                f"this scenario has {env.num_agents}"
            )
        self.env = check_self_contained(env)

    def reset(self, rng: Array) -> Any:
        """Starts an episode from a typed or raw key, and returns brax's state."""
        is_raw = check_key(rng).dtype == jnp.uint32
        state, ts = self.env.reset(jax.random.wrap_key_data(rng) if is_raw else rng)
        return _to_brax_state(state, ts, Episodes.create((1,)))

    def step(self, state: Any, action: Float[Array, " parts"]) -> Any:
        """Returns brax's state after one decision, restarting the world if its episode ends."""
        if not isinstance(state, brax_envs.State):
            raise InputError("step takes the state that this env's reset or step gave")
        if (action := as_array("an action", action)).shape != (self.action_size,):
            raise InputError(f"the action has shape {action.shape}, not ({self.action_size},)")
        world, episodes = state.pipeline_state
        chosen = self.env.action_spec.from_unit(action[None])
        model, acts = self.env.model, jnp.ones(1, bool)
        world, outcome, first, _ = advance(model, world, chosen, None)
        episodes = where_each(state.done[None] > 0, Episodes.create((1,)), episodes)
        episodes = episodes.update(model, acts, world, outcome, first)
        ended = ~world.agents.active
        world, first, _ = auto_reset(model, world, ended, acts, first, respawns=False)
        world, ts = report(model, world, outcome, first)
        after = _to_brax_state(world, ts, episodes)
        # Wrappers keep their own entries in these.
        return after.replace(metrics=state.metrics | after.metrics, info=state.info | after.info)

    @property
    def observation_size(self) -> int:
        return sum(int(np.prod(x.shape)) for x in self.env.observation_spec.values())

    @property
    def action_size(self) -> int:
        return len(self.env.action_spec.names)

    @property
    def backend(self) -> str:
        return "jaxsim"


def fresh_starts(
    env: Any, episode_length: int, action_repeat: int = 1, randomization_fn: Any = None
) -> Any:
    """Stands in for brax's wrappers, which would replay each world's first start for ever."""
    if not isinstance(getattr(env, "unwrapped", None), BraxEnv):
        raise InputError(f"fresh_starts wraps a BraxEnv, not a {type(env).__name__}")
    if action_repeat != 1 or randomization_fn is not None:
        raise InputError("use the scenario's decision_period and its parameter ranges instead")
    if episode_length != (own := env.unwrapped.env.max_steps):
        raise InputError(f"episode_length must be the scenario's max_steps, {own}")
    return brax_envs.training.VmapWrapper(env)


@contextmanager
def removed_names() -> Iterator[None]:
    """Lends jax the `device_put_replicated` that brax's trainers call, and jax 0.10 removed."""
    missing = not hasattr(jax, "device_put_replicated")
    if missing:
        vars(jax)["device_put_replicated"] = _replicate
    try:
        yield
    finally:
        if missing:
            del vars(jax)["device_put_replicated"]


def _replicate(tree: Any, devices: Sequence[Any]) -> Any:
    axis = "i"  # as brax names that of its `pmap`
    sharding = NamedSharding(Mesh(np.array(devices), (axis,)), PartitionSpec(axis))
    return jax.tree.map(lambda x: jax.device_put(jnp.stack([x] * len(devices)), sharding), tree)


def _to_brax_state(state: State, ts: TimeStep, episodes: Episodes) -> Any:
    def number(x: Array) -> Array:
        return x[0].astype(jnp.float32)

    truncation = number(ts.truncated & ~ts.terminated)
    totals = {"length": episodes.steps, "sum_reward": episodes.reward}
    info = {
        "truncation": truncation,
        "time_out": truncation,
        "steps": number(episodes.steps),
        "episode_done": number(episodes.ended),
        "episode_metrics": jax.tree.map(number, episodes.scores() | totals),
    }
    return brax_envs.State(
        pipeline_state=(state, episodes),
        obs=flatten(ts.obs)[0].astype(jnp.float32),
        reward=ts.reward[0],
        done=number(ts.terminated | ts.truncated),
        metrics={name: number(x) for name, x in vars(ts.events).items()},
        info=info,
    )
