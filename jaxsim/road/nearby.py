"""Lists of what lies near each cell of a coarse grid, for sensors that see far."""

from typing import Any

import jax.numpy as jnp
from flax import struct
from jax import lax
from jaxtyping import Array, Bool, Float, Int, Shaped

from jaxsim.ops import Index, Scalar, materialise, take, take_each
from jaxsim.road.joining import points_to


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
    first_cell: Int[Array, " maps"] = points_to("starts")


class Nearby(struct.PyTreeNode, kw_only=True):
    """A list of items for each cell. They lie end to end, so a short list takes little memory."""

    grids: Grids
    # Where each cell's list starts, which is where the last one ends.
    starts: Int[Array, " cells"] = points_to("items")
    items: Any  # a pytree with one array for each field
    cell: float = struct.field(pytree_node=False)  # metres
    most: int = struct.field(pytree_node=False)  # no list is longer

    def find_list(self, x: Scalar, y: Scalar, map: Index) -> "Listing":
        """Returns the list of the cell that holds the point."""
        grid = take_each(self.grids, map)

        def steps(metres: Scalar, corner: Scalar, cells: Index) -> Index:
            number = jnp.floor(metres / self.cell) - corner
            inside = (number > 0) & (number < cells.astype(number.dtype))  # false for NaN too
            return jnp.where(inside, number, 0).astype(jnp.int32)

        column, row = steps(x, grid.x, grid.columns), steps(y, grid.y, grid.rows)
        cell = grid.first_cell + row * grid.columns + column
        start = take(self.starts, cell)
        return Listing(self, *materialise((start, take(self.starts, cell + 1) - start)))


class Listing:
    """One cell's list. A read gives `most` items, so it runs on into the lists that follow."""

    def __init__(self, lists: Nearby, start: Index, count: Index) -> None:
        self.listed: Bool[Array, " most"] = jnp.arange(lists.most, dtype=jnp.int32) < count
        self._lists, self._start, self._reads = lists, start, 0

    def read(self, name: str) -> Shaped[Array, " most"]:
        """Returns one field. Read it afresh for each use, and XLA fuses the read into that use.

        A gather with two uses is written out first. The bound, which changes nothing, keeps XLA
        from merging two reads into one.
        """
        self._reads += 1
        start, size = jnp.maximum(self._start, -self._reads)[None], (self._lists.most,)
        axes = lax.GatherDimensionNumbers((0,), collapsed_slice_dims=(), start_index_map=(0,))
        return lax.gather(getattr(self._lists.items, name), start, axes, size, mode="clip")
