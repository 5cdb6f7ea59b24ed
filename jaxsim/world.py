"""The state of one world."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Int, PRNGKeyArray

from jaxsim.arrays import Flag, Index, Scalar
from jaxsim.vehicles import Vehicles


class State(struct.PyTreeNode):
    """Everything that changes in one world. Under `VecEnv`, each array gains an `[envs]` axis."""

    key: PRNGKeyArray
    tick: Index  # steps since the world started; an integer, so the clock cannot drift
    map: Index
    vehicles: Vehicles
    steps: Int[Array, " agents"]  # decisions in each agent's own episode
    still: Int[Array, " agents"]  # steps in a row for which it has not moved
    memory: Any  # what the action space remembers, such as a lane change in progress
    dt: float = struct.field(pytree_node=False)

    @property
    def time(self) -> Scalar:
        return self.tick.astype(jnp.float32) * self.dt

    @property
    def done(self) -> Flag:
        """True when every agent has finished."""
        return ~self.agents.active.any(axis=-1)

    @property
    def agents(self) -> Vehicles:
        """The vehicles that the agents drive."""
        count = self.steps.shape[-1]
        if count == self.vehicles.x.shape[-1]:
            return self.vehicles
        return jax.tree.map(lambda field: field[..., :count], self.vehicles)
