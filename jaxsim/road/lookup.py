"""What lies at a point, read from the lane grid."""

import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int

from jaxsim.ops import (
    Flag,
    Index,
    Scalar,
    cut,
    find_cheapest,
    into_frame,
    is_odd,
    rolled,
    take,
    take_each,
)
from jaxsim.road.tables import (
    ANCHOR,
    CELL,
    ENDLESS,
    ROW,
    TILE,
    Covering,
    Nearest,
    Segments,
    Surface,
    Tables,
)

Rows = Int[Array, "*rows"]  # those of one list; a scalar where no list is longer than a row


class Location(struct.PyTreeNode):
    """Where a point lies relative to the nearest centreline. Far from all lanes, `lane` is -1."""

    lane: Index
    s: Scalar  # metres along the lane
    offset: Scalar  # metres left of the centreline
    distance: Scalar  # to the centreline; stops growing about 4 m beyond the widest lane's edge
    on_road: Flag


def find_cell(tables: Tables, x: Scalar, y: Scalar, map: Index) -> Index:
    """Returns a point's row in `tables.cells`, which is a blank one outside the stored tiles."""
    area = take_each(tables.maps, map)

    def steps(metres: Scalar, corner: Scalar, tiles: Index) -> Index:
        cell = jnp.floor(metres / CELL) - corner / CELL
        inside = (cell > 0) & (cell < (tiles * TILE).astype(cell.dtype))  # false for NaN too
        return jnp.where(inside, cell, 0).astype(jnp.int32)

    column, row = steps(x, area.x, area.columns), steps(y, area.y, area.rows)
    shift = TILE.bit_length() - 1
    tile = area.first_tile + (row >> shift) * area.columns + (column >> shift)
    tile, within = cut((tile.astype(jnp.uint32), ((row & TILE - 1) << shift) + (column & TILE - 1)))
    return (take(tables.tiles.first_cell, tile) + within).astype(jnp.uint32)


def find_rows(lists: Nearest | Covering | Surface, first: Index) -> Rows:
    """Returns all the rows of the list that starts at row `first`."""
    if not lists.more.shape[1]:
        return first
    first = cut(first)
    return cut(jnp.concatenate([first[None], cut(take(lists.more, first))]))


def get_segment(lists: Nearest | Covering, rows: Rows, place: Index) -> Index:
    """Returns the segment at a `place` in the list that these `rows` hold."""
    if rows.ndim:
        rows, place = take(rows, place >> ROW.bit_length() - 1), place & ROW - 1
    return take(lists.segment, (rows, place))


def is_on_road(tables: Tables, x: Scalar, y: Scalar, map: Index) -> Flag:
    """Says whether (x, y) is on a drivable surface.

    It starts from the cell's anchor, and changes side at each road edge on the way to the point.
    """
    first = cut(take(tables.cells.surface, find_cell(tables, x, y, map)))
    edge = take_each(tables.surface, find_rows(tables.surface, first))
    x0, y0, x1, y1 = rolled(edge.x0 - x), edge.y0 - y, edge.x1 - x, edge.y1 - y
    to_anchor_x = jnp.floor(x / CELL) * CELL - x + ANCHOR[0] * CELL
    to_anchor_y = jnp.floor(y / CELL) * CELL - y + ANCHOR[1] * CELL
    # Comparing products, not their difference, puts a shared vertex on one side for both edges.
    straddles = (x0 * to_anchor_y > y0 * to_anchor_x) != (x1 * to_anchor_y > y1 * to_anchor_x)
    crossed = straddles & (x0 * y1 < y0 * x1)
    return take(tables.surface.anchor_on_road, first) ^ is_odd(crossed)


def locate(tables: Tables, x: Scalar, y: Scalar, map: Index) -> Location:
    """Returns where (x, y) lies relative to the nearest centreline of a map."""
    rows = find_rows(tables.nearest, cut(take(tables.cells.nearest, find_cell(tables, x, y, map))))
    options = take_each(tables.nearest, rows)
    _, ahead, left = _project(options, x, y)
    choice, _ = find_cheapest(jnp.where(options.segment >= 0, ahead**2 + left**2, ENDLESS))
    index = cut(get_segment(tables.nearest, rows, cut(choice)))
    segment = take_each(tables.segments, index)

    along, ahead, left = _project(segment, x, y)
    s, distance = segment.s + along, jnp.sqrt(ahead**2 + left**2 + 1e-12)
    past_an_end = (s <= 0) | (s >= take(tables.lanes.length, segment.lane) - 1e-3)
    reach = take(tables.maps.reach, map)
    found = (index >= 0) & (distance <= reach)
    return Location(
        lane=jnp.where(found, segment.lane, -1),
        s=jnp.where(found, s, 0),
        offset=jnp.where(found, jnp.where(past_an_end, left, jnp.copysign(distance, left)), 0),
        distance=jnp.where(found, distance, reach),
        on_road=is_on_road(tables, x, y, map),
    )


def _project(
    segment: Segments | Nearest, x: Scalar, y: Scalar
) -> tuple[Float[Array, "*options"], ...]:
    """Returns the metres along a segment to its nearest point, and (x, y) ahead and left of it."""
    ahead, left = into_frame(x - segment.x, y - segment.y, segment.dx, segment.dy)
    along = jnp.clip(ahead, 0, segment.length)
    return along, ahead - along, left
