"""A spatial index over the vehicles of one world. It has no capacity, so nothing can overflow.

Points are sorted into strips by x, and each strip into blocks by y. A search visits blocks from the
nearest outwards, and stops when the next is too far off to change its answer.
"""

from collections.abc import Callable
from math import ceil, sqrt
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from jaxsim.ops.fusion import cut
from jaxsim.ops.gather import take
from jaxsim.ops.loops import while_loop
from jaxsim.ops.ordering import argsort
from jaxsim.ops.select import LARGEST, find_least, make_mask, minimum, to_sort_keys
from jaxsim.ops.types import Flags, Index, Scalar, Values

BLOCK = 32
CROWD = 384  # vehicles; with fewer, a CPU is quicker to compare every pair
FAR = 1e9  # metres
ROUNDING = 1 - 1e-5

Keys = Int[Array, " count"]


def is_crowd(vehicles: int, searches: int) -> bool:
    """Says whether a CPU gains from the index. Few searches do not repay the cost of sorting."""
    return vehicles > CROWD and searches > CROWD // 4


class Blocks(NamedTuple):
    """Vehicles in blocks of `BLOCK` near neighbours, with the bounding box of each block."""

    rows: Int[Array, "blocks block"]  # -1 for an empty place
    low: tuple[Float[Array, " blocks"], ...]  # the corners of the box around each block
    high: tuple[Float[Array, " blocks"], ...]

    @staticmethod
    def build(x: Values, y: Values, present: Flags) -> "Blocks":
        """Builds the index of the points that are `present`."""
        x, y = lax.stop_gradient((x, y))
        strips = ceil(sqrt(len(x) / BLOCK))
        in_a_strip = ceil(len(x) / BLOCK / strips) * BLOCK
        rows = jnp.where(present, jnp.arange(len(x), dtype=jnp.int32), -1)
        rows = jnp.pad(rows, (0, strips * in_a_strip - len(x)), constant_values=-1)

        def by(values: Values, rows: Array) -> Array:
            return take(rows, argsort(jnp.where(rows >= 0, take(values, rows), FAR), roughly=True))

        rows = jax.vmap(by, (None, 0))(y, by(x, rows).reshape(strips, -1)).reshape(-1, BLOCK)
        points = [take(values, rows) for values in (x, y)]
        there = (rows >= 0) & ~jnp.isnan(points[0] + points[1])
        low = tuple(jnp.where(there, values, FAR).min(axis=1) for values in points)
        high = tuple(jnp.where(there, values, -FAR).max(axis=1) for values in points)
        return cut(Blocks(rows, low, high))

    def arrange(self, tree: Any) -> Any:
        """Rearranges a pytree of `[vehicles]` arrays as `[blocks, block]`."""
        return cut(jax.tree.map(lambda field: take(field, self.rows), tree))

    def find_keys(
        self,
        x: Scalar,
        y: Scalar,
        keys_in: Callable[[Index], Int[Array, " block"]],
        count: int,
        reach: Callable[[Keys], Scalar],
    ) -> Keys:
        """Returns the `count` lowest distinct keys that `keys_in` gives, padded with `LARGEST`.

        `reach` gives the squared distance beyond which nothing could better the keys so far.
        """
        dx, dy = (
            jnp.maximum(jnp.maximum(low - at, at - high), 0)
            for at, low, high in zip(lax.stop_gradient((x, y)), self.low, self.high, strict=True)
        )
        gaps, numbers = cut(to_sort_keys((dx**2 + dy**2) * ROUNDING)), make_mask(len(dx))

        def is_needed(search: tuple[Index, Keys]) -> Array:
            gap = lax.bitcast_convert_type(search[0] & ~numbers, jnp.float32)
            return (search[0] < LARGEST) & (gap <= reach(search[1]))

        def visit(search: tuple[Index, Keys]) -> tuple[Index, Keys]:
            block, found = search
            keys = jnp.concatenate([found, cut(keys_in(cut(block & numbers)))])
            return minimum(jnp.where(gaps > block, gaps, LARGEST)), find_least(cut(keys), count)

        return while_loop(is_needed, visit, (minimum(gaps), jnp.full(count, LARGEST)))[1]
