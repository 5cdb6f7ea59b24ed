"""The numbers of a scenario that can change without compiling anything."""

import zlib
from typing import Any

import jax
import numpy as np
from flax import struct
from jaxtyping import Array, Float

from jaxsim.errors import InputError
from jaxsim.ops import Seed, mix, take, to_uniform

Range = Float[Array, "2"]  # lowest and highest; each episode draws evenly between them


class EnvParams(struct.PyTreeNode):
    """A scenario's traced numbers. Under `VecEnv`, any may have a leading `[envs]` axis."""

    reward: dict[str, Float[Array, ""]]  # the weight of each term that has a fixed one
    reward_ranges: dict[str, Float[Array, "agents 2"]]  # each agent draws the others from these
    vehicle: dict[str, Range]  # the keys of the scenario's [vehicle] table
    groups: dict[str, dict[str, Range]]  # for each group, those of its own [vehicle] table
    start_speed: Range  # as a fraction of the speed limit
    driver: dict[str, Range]  # the keys of the scenario's [driver] table
    mix: dict[str, Float[Array, ""]]  # the share of each kind in the traffic
    density: Float[Array, ""]  # the part of `num_traffic` that is kept on the road
    map_weights: Float[Array, " maps"]  # how often a world draws each map
    noise: dict[str, Float[Array, ""]]  # for each feature in the scenario's [noise] table
    # The range of each parameter of the script. For one with options, it is of their indices.
    script: dict[str, Range] = struct.field(default_factory=dict)

    def draw_weight(self, term: str, agent: Array, seed: Seed) -> Array:
        """Returns a reward term's weight for some agents, in the episodes that have these seeds."""
        if term not in self.reward_ranges:
            return self.reward[term]
        low, high = (take(self.reward_ranges[term][:, end], agent) for end in range(2))
        return low + (high - low) * to_uniform(mix(seed, zlib.crc32(term.encode()) >> 1))


# For each dict in `EnvParams`: what an error message calls its keys, and the shape of a value.
TABLES = {
    "reward": ("reward term", ()),
    "vehicle": ("vehicle parameter", (2,)),
    "driver": ("driver parameter", (2,)),
    "mix": ("vehicle kind", ()),
    "noise": ("noisy feature", ()),
    "script": ("script parameter", (2,)),
}


def get_known_values(arrays: dict[str, Array]) -> dict[str, np.ndarray]:
    """Returns, as NumPy, those of the arrays that are not being traced."""
    return {k: np.asarray(x) for k, x in arrays.items() if not isinstance(x, jax.core.Tracer)}


def find_world_axes(params: EnvParams, num_envs: int | None) -> Any:
    """Returns the axes for `vmap`: 0 for each array with an `[envs]` axis, and else None."""

    def axis(rank: int, value: Array) -> int | None:
        if value.ndim == rank:
            return None
        if num_envs is None:
            raise InputError("these params have an [envs] axis, which only a VecEnv can run")
        if len(value) != num_envs:
            raise InputError(f"params are given for {len(value)} worlds, but there are {num_envs}")
        return 0

    numbers = {k: dict.fromkeys(getattr(params, k), 0) for k, x in TABLES.items() if not x[1]}
    numbers["reward_ranges"] = dict.fromkeys(params.reward_ranges, 2)
    ranks: Any = jax.tree.map(lambda _: 1, params).replace(**numbers, density=0)
    return jax.tree.map(axis, ranks, params)
