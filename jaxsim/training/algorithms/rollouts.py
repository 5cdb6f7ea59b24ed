"""Lets the agents drive, and keeps what they saw and did."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, PRNGKeyArray

from jaxsim.envs import TimeStep, VecEnv
from jaxsim.envs.env import reset_world
from jaxsim.envs.vec_env import map_worlds
from jaxsim.ops import Scalar, materialise, stage, where_each
from jaxsim.policies import inputs
from jaxsim.policies.policy import Actor, Policy, flatten_mask, pack, slice_groups
from jaxsim.sim.episodes import Episodes
from jaxsim.sim.starts import Start
from jaxsim.state import State
from jaxsim.training.algorithms.base import Algorithm, Columns, Memory
from jaxsim.training.algorithms.sgd import Metrics, split_each
from jaxsim.training.algorithms.train_state import TrainState


class Worlds(struct.PyTreeNode):
    """The worlds that training steps. Every array has a first `[envs]` axis, split by device.

    Each world has its own key, so what happens in it does not depend on the split.
    """

    key: PRNGKeyArray
    state: State
    ts: TimeStep
    episodes: Episodes
    memory: tuple[Memory, ...]  # of each group
    buffers: dict[int, Any]  # by the number of a network's first group; see `Algorithm.make_buffer`

    @staticmethod
    def create(batch: VecEnv, policy: Policy, keys: PRNGKeyArray) -> "Worlds":
        """Resets one world for each key, with blank memories and scores."""
        keys, reset_keys = split_each(keys, 2)
        state, ts = map_worlds(batch, reset_world)(reset_keys, Start())
        memory = tuple({"actor": x, "critic": x} for x in policy.initial_memory(ts))
        return Worlds(keys, state, ts, Episodes.create(ts.active.shape), memory, {})


def collect(
    batch: VecEnv,
    train_states: Sequence[TrainState],
    worlds: Worlds,
    keys: PRNGKeyArray,
    algorithms: Sequence[Algorithm | None],
    own_share: Scalar,
) -> tuple[Worlds, list[Columns], Metrics]:
    """Takes a step for each row of `keys`, and returns the worlds, columns and summed scores.

    Each group has its own columns, and its own of `algorithms`, which is None if it is frozen. The
    scores are of those that learn. With a teacher, "actions" holds the teacher's action, and as in
    DAgger, an agent takes its own on `own_share` of steps and wherever the teacher has none.
    """
    policy = Policy(tuple(train_state.actor for train_state in train_states))
    scalers = [inputs.make_scaler(actor.scaling) for actor in policy.actors]

    teacher = next(filter(None, algorithms))
    sizes = [len(group.rows) for group in batch.model.agent_groups]
    learns = np.repeat([x is not None for x in algorithms], sizes)[None]

    def score_step(episodes: Episodes, acted: Array, ts: TimeStep) -> dict[str, Array]:
        scores = episodes.totals() | {f"reward/{name}": x for name, x in ts.reward_terms.items()}
        if not learns.all():
            scores["learning_steps"] = acted.astype(jnp.float32)
            scores = {name: jnp.where(learns, x, 0) for name, x in scores.items()}
        return scores | {"agent_steps": acted.astype(jnp.float32)}

    def step(now: tuple[Worlds, Array], keys: PRNGKeyArray) -> tuple[Any, list[Columns]]:
        worlds, totals = now
        before, places = worlds.ts, [own for _, own in slice_groups(policy, worlds.ts)]
        *group_keys, turn_keys = keys
        decided = map(
            partial(_decide, before),
            algorithms,
            train_states,
            scalers,
            places,
            worlds.memory,
            group_keys,
        )
        rows, memory = zip(*decided, strict=True)
        actions = [row["actions"] for row in rows]
        if (lesson := teacher.teach(batch, worlds.state)) is not None:
            taught, knows = lesson
            chance = jax.vmap(lambda key: jax.random.uniform(key, knows.shape[1:]))(turn_keys)
            alone = (chance < own_share) | ~knows
            for number, group in enumerate(batch.model.agent_groups):
                if algorithms[number] is None:
                    continue
                row, own = rows[number], places[number]
                if teacher.on_policy:
                    row |= {"taught": group.get_part(taught), "is_taught": knows[:, own]}
                    continue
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
        totals += jnp.stack(list(score_step(episodes, before.active, ts).values()))
        worlds = worlds.replace(state=state, ts=ts, episodes=episodes, memory=memory)
        return (worlds, totals), list(rows)

    # Each agent keeps its own totals, since a sum over them all would cost kernels on every step.
    # So would an array for each score.
    names = list(score_step(worlds.episodes, worlds.ts.active, worlds.ts))
    totals = jnp.zeros((len(names), *worlds.ts.active.shape), jnp.float32)
    keys = jax.vmap(lambda own: split_each(own, len(train_states) + 1))(keys)
    (worlds, totals), columns = jax.lax.scan(step, (worlds, totals), keys)
    for own in columns:  # the two flags are stored as one number, which saves a kernel
        ending = own.pop("ending")
        own |= {"terminateds": ending & 1 > 0, "truncateds": ending & 2 > 0}
    sums = dict(zip(names, totals.sum(axis=(1, 2)), strict=True))
    steps = totals[names.index("agent_steps")].astype(jnp.int32).sum(dtype=jnp.int32)
    return worlds, columns, sums | {"agent_steps": steps}


def make_blank_step(ts: TimeStep, actor: Actor, own: slice) -> Columns:
    """Returns the columns of a group's next step, with zeros for what has yet to happen."""
    first, spec = ts.first[:, own], actor.policy_spec
    no, actions = jnp.zeros_like(first), spec.action_spec
    return {
        "obs": inputs.select(ts, spec),
        "action_mask": flatten_mask(ts, spec),
        "first": first,
        "loss_mask": ts.active[:, own],
        "actions": jnp.zeros((*first.shape, len(actions.names)), actions.dtype),
        "rewards": jnp.zeros(first.shape, jnp.float32),
        "terminateds": no,
        "truncateds": no,
    }


@stage("acting")
def _decide(
    ts: TimeStep,
    algorithm: Algorithm | None,
    train_state: TrainState,
    scale: inputs.Scaler,
    own: slice,
    memory: Memory,
    keys: PRNGKeyArray,
) -> tuple[Columns, Memory]:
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
    if algorithm is None:
        return row, memory
    step = row | {"scaled": scaled, "dist": dist, "ts": ts, "rows": own}
    more, memory = algorithm.annotate(train_state, step, memory)
    return row | more, memory
