"""A replay buffer on the device, which takes and gives a `SampleBatch`. flashbax keeps its ring."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from jaxsim.errors import InputError
from jaxsim.ops import check_int
from jaxsim.training.sample_batch import SampleBatch


class ReplayBuffer(struct.PyTreeNode):
    """The latest steps of many agents. Every array has a row for each, so devices can split it."""

    steps: dict[str, Any]  # each `[agents, length, ...]`
    cursor: Int[Array, " agents"]  # where the next step goes; it is the same for all
    is_full: Bool[Array, " agents"]

    @staticmethod
    def create(step: SampleBatch, length: int) -> "ReplayBuffer":
        """Returns an empty buffer for `length` steps like this, with a row for each agent."""
        check_int("length", length)
        steps = jax.tree.map(
            lambda x: jnp.zeros((len(x), length, *x.shape[1:]), x.dtype), dict(step)
        )
        return ReplayBuffer(steps, jnp.zeros(len(step), jnp.int32), jnp.zeros(len(step), bool))

    @property
    def length(self) -> int:
        """The most steps that it holds of each agent."""
        return int(jax.tree.leaves(self.steps)[0].shape[1])

    def add(self, steps: SampleBatch) -> "ReplayBuffer":
        """Returns the buffer with `[time, agents, ...]` columns in place of its oldest steps."""
        if len(steps) > self.length:
            raise InputError(f"the buffer holds {self.length} steps of an agent, not {len(steps)}")
        new = jax.tree.map(lambda x: x.swapaxes(0, 1), {name: steps[name] for name in self.steps})
        with self._open() as (ring, state):
            state = ring.add(state, new)
        cursor, is_full = (
            jnp.full(self.cursor.shape, x) for x in (state.current_index, state.is_full)
        )
        return ReplayBuffer(state.experience, cursor, is_full)

    def sample(self, key: PRNGKeyArray, count: int, steps: int = 1) -> SampleBatch:
        """Draws `count` runs of so many `steps` in a row, as `[count, steps, ...]` columns.

        A run may cross the end of an episode. Until `steps` have been added, some are zeros.
        """
        with self._open() as (ring, state):
            return SampleBatch(ring.sample(state, key, count, steps, 1).experience)

    @contextmanager
    def _open(self) -> Iterator[tuple[Any, Any]]:
        """Yields flashbax's functions and its state, with the promotion that it relies on."""
        from flashbax.buffers import trajectory_buffer as ring

        with jax.numpy_rank_promotion("allow"):
            yield (
                ring,
                ring.TrajectoryBufferState(
                    experience=self.steps, current_index=self.cursor[0], is_full=self.is_full[0]
                ),
            )
