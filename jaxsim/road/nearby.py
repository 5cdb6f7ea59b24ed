"""Lists of what lies near each cell of a coarse grid, for sensors that see far."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxsim.arrays import Index, Scalar, materialise, take, take_each

LANE, JUNCTION_LANE, ROAD_EDGE = 1, 2, 3  # the kinds of piece; 0 is left for padding
GROUP = 32  # XLA's CPU compiler writes out the whole input of a reduction over a longer axis


class Outline(struct.PyTreeNode):
    """Stretches of the road's edge, as their vertices in order."""

    x: Float[Array, " vertices"]
    y: Float[Array, " vertices"]
    continues: Bool[Array, " vertices"]  # an edge joins it to the next


class Grids(struct.PyTreeNode):
    """Each map's rectangle of cells. Its first row and column are empty."""

    x: Float[Array, " maps"]  # the south-west corner, in cells
    y: Float[Array, " maps"]
    columns: Int[Array, " maps"]
    rows: Int[Array, " maps"]
    first_cell: Int[Array, " maps"]


class Nearby(struct.PyTreeNode):
    """The lists lie end to end, so a short one takes little memory however long the longest is."""

    grids: Grids
    starts: Int[Array, " cells"]  # where each cell's list starts, which is where the last one ends
    items: Any  # a pytree with one array for each field
    cell: float = struct.field(pytree_node=False)  # metres
    most: int = struct.field(pytree_node=False)  # no list is longer

    def at(self, x: Scalar, y: Scalar, map: Index) -> tuple[Any, Bool[Array, " most"]]:
        """`most` items from the start of the point's list, and which of them belong to it."""
        grid = take_each(self.grids, map)

        def steps(metres: Scalar, corner: Scalar, cells: Index) -> Index:
            number = jnp.floor(metres / self.cell) - corner
            inside = (number > 0) & (number < cells.astype(number.dtype))  # false for NaN too
            return jnp.where(inside, number, 0).astype(jnp.int32)

        column, row = steps(x, grid.x, grid.columns), steps(y, grid.y, grid.rows)
        cell = grid.first_cell + row * grid.columns + column
        start = take(self.starts, cell)
        start, count = materialise((start, take(self.starts, cell + 1) - start))
        axes = lax.GatherDimensionNumbers((0,), collapsed_slice_dims=(), start_index_map=(0,))
        items = jax.tree.map(
            lambda field: lax.gather(field, start[None], axes, (self.most,), mode="clip"),
            self.items,
        )
        return items, jnp.arange(self.most, dtype=jnp.int32) < count
