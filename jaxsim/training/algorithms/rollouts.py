"""Lets the agents drive, and keeps what they saw and did."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, PRNGKeyArray

from jaxsim.envs import TimeStep, VecEnv
from jaxsim.envs.env import reset_world
from jaxsim.envs.vec_env import map_worlds
from jaxsim.ops import Scalar, materialise, stage, where_each
from jaxsim.policies import inputs
from jaxsim.policies.policy import Policy, flatten_mask, pack, slice_groups
from jaxsim.sim.episodes import Episodes
from jaxsim.sim.groups import ByGroup
from jaxsim.sim.starts import Start
from jaxsim.state import State
from jaxsim.training.algorithms.train_state import TrainState

Columns = dict[str, Any]  # each `[time, envs, members, ...]`, named as in a `SampleBatch`
Metrics = dict[str, Scalar]
# A teacher returns its actions, and for which agents it knows what to do.
Teacher = Callable[[VecEnv, State], tuple[ByGroup, Bool[Array, "envs agents"]]]


class Worlds(struct.PyTreeNode):
    """The worlds that training steps. Every array has a first `[envs]` axis, split by device.

    Each world has its own key, so what happens in it does not depend on the split.
    """

    key: PRNGKeyArray
    state: State
    ts: TimeStep
    episodes: Episodes
    memory: tuple[dict[str, Array], ...]  # of each group's "actor" and "critic"

    @staticmethod
    def create(batch: VecEnv, policy: Policy, keys: PRNGKeyArray) -> "Worlds":
        """Resets one world for each key, with blank memories and scores."""
        keys, reset_keys = split_each(keys, 2)
        state, ts = map_worlds(batch, reset_world)(reset_keys, Start())
        memory = tuple({"actor": x, "critic": x} for x in policy.initial_memory(ts))
        return Worlds(keys, state, ts, Episodes.create(ts.active.shape), memory)


def split_each(keys: PRNGKeyArray, count: int) -> PRNGKeyArray:
    """Splits each world's key, into `[count, envs]` keys."""
    return jax.vmap(lambda key: jax.random.split(key, count), out_axes=1)(keys)


def collect(
    batch: VecEnv,
    train_states: Sequence[TrainState],
    worlds: Worlds,
    keys: PRNGKeyArray,
    teacher: Teacher | None,
    own_share: Scalar,
) -> tuple[Worlds, list[Columns], Metrics]:
    """Takes a step for each row of `keys`, and returns the worlds, columns and summed scores.

    Each group has its own columns. With a teacher, "actions" holds the teacher's action, and as in
    DAgger, an agent takes its own on `own_share` of steps and wherever the teacher has none.
    """
    policy = Policy(tuple(train_state.actor for train_state in train_states))
    scalers = [inputs.make_scaler(actor.scaling) for actor in policy.actors]

    def step(now: tuple[Worlds, Metrics], keys: PRNGKeyArray) -> tuple[Any, list[Columns]]:
        worlds, totals = now
        before, places = worlds.ts, [own for _, own in slice_groups(policy, worlds.ts)]
        *group_keys, turn_keys = keys
        decided = map(
            partial(_decide, before), train_states, scalers, places, worlds.memory, group_keys
        )
        rows, memory = zip(*decided, strict=True)
        actions = [row["actions"] for row in rows]
        if teacher is not None:
            taught, knows = teacher(batch, worlds.state)
            chance = jax.vmap(lambda key: jax.random.uniform(key, knows.shape[1:]))(turn_keys)
            alone = (chance < own_share) | ~knows
            for number, group in enumerate(batch.model.agent_groups):
                row, own = rows[number], places[number]
                row["actions"] = group.get_part(taught)
                row["loss_mask"] &= knows[:, own]
                actions[number] = where_each(alone[:, own], actions[number], row["actions"])

        state, ts = batch.step(worlds.state, pack(policy, actions))
        outcome = {
            "rewards": ts.reward,
            "ending": ts.terminated.astype(jnp.int8) + 2 * ts.truncated.astype(jnp.int8),
        }
        for row, own in zip(rows, places, strict=True):
            row |= {name: x[:, own] for name, x in outcome.items()}
        episodes = worlds.episodes.update(batch.model, before.active, state, ts, ts.first)
        totals = jax.tree.map(jnp.add, totals, _score_step(episodes, before.active))
        worlds = worlds.replace(state=state, ts=ts, episodes=episodes, memory=memory)
        return (worlds, totals), list(rows)

    # Each agent keeps its own totals, since a sum over them all would cost kernels on every step.
    totals = jax.tree.map(jnp.zeros_like, _score_step(worlds.episodes, worlds.ts.active))
    keys = jax.vmap(lambda own: split_each(own, len(train_states) + 1))(keys)
    (worlds, totals), columns = jax.lax.scan(step, (worlds, totals), keys)
    for own in columns:  # the two flags are stored as one number, which saves a kernel
        ending = own.pop("ending")
        own |= {"terminateds": ending & 1 > 0, "truncateds": ending & 2 > 0}
    return worlds, columns, sum_each(totals)


def sum_each(arrays: dict[str, Array]) -> Metrics:
    """Sums each of several arrays of one shape, and all the floats in one reduction."""
    floats = {name: x.ravel() for name, x in arrays.items() if x.dtype == jnp.float32}
    sums = dict(zip(floats, jnp.stack(list(floats.values())).sum(axis=1), strict=True))
    return {name: x.sum(dtype=x.dtype) for name, x in arrays.items()} | sums


def _score_step(episodes: Episodes, acted: Bool[Array, "envs agents"]) -> dict[str, Array]:
    return episodes.totals() | {"agent_steps": acted.astype(jnp.int32)}


@stage("acting")
def _decide(
    ts: TimeStep,
    train_state: TrainState,
    scale: inputs.Scaler,
    own: slice,
    memory: dict[str, Array],
    keys: PRNGKeyArray,
) -> tuple[Columns, dict[str, Array]]:
    """Samples a group's actions, and returns the columns of this step and the next memory."""
    actor, first = train_state.actor, ts.first[:, own]
    seen, mask = inputs.select(ts, actor.policy_spec), flatten_mask(ts, actor.policy_spec)
    scaled = scale(seen)
    dist, after = actor.distribution(scaled, memory["actor"], first, mask, train_state.precision)
    action = materialise(jax.vmap(lambda dist, key: dist.sample(key))(dist, keys))
    row = {
        "obs": seen,
        "action_mask": mask,
        "first": first,
        "actions": action,
        "loss_mask": ts.active[:, own],
    }
    memory = memory | {"actor": after}
    if train_state.critic is not None:
        value, memory["critic"] = train_state.predict_value(scaled, memory["critic"], first)
        row["action_logp"] = dist.log_prob(action)
        row["vf_preds"] = train_state.returns.unstandardise(value)
    return row, memory
