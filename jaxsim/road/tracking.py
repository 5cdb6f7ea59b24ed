"""Decides which lane a vehicle is on, where several cover the same ground.

Each lane in the grid cell gets a cost. Being outside a lane costs the most, so a vehicle is on a
lane that contains it. Among those, the lane that it has been following is the cheapest.
"""

from collections.abc import Callable

import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int

from jaxsim.arrays import Index, Scalar, cheapest, into_frame, take, take_each, where_each
from jaxsim.road import paths
from jaxsim.road.lookup import cell_at
from jaxsim.road.tables import ENDLESS, Segments, Tables

PER_METRE_OFF_CENTRE = 0.5
PER_METRE_OUTSIDE = 20.0
PER_METRE_OUTSIDE_A_TURN = 1.5  # drivers cut corners in junctions
PER_RADIAN = 2.0
TO_A_LINKED_LANE = 0.6  # a neighbour, or another branch of the same fork
TO_ANY_OTHER_LANE = 2.0
CORNER_SLACK = 0.5  # metres; outside a bend, a point is past one lane and before the next

Penalty = Callable[[Int[Array, " options"]], Float[Array, " options"]]


class LanePosition(struct.PyTreeNode):
    """Where a vehicle is on its lane. `lane` is -1 if it was put down far from any."""

    lane: Int[Array, "*vehicles"]
    s: Float[Array, "*vehicles"]
    offset: Float[Array, "*vehicles"]
    segment: Int[Array, "*vehicles"]  # the row of `Segments` at `s`


def best_fit(
    tables: Tables,
    x: Scalar,
    y: Scalar,
    cos: Scalar,
    sin: Scalar,
    map: Index,
    penalty: Penalty | None = None,
) -> LanePosition:
    """The lane that best fits a position and heading, with no history."""
    index, _ = _best_in_cell(tables, x, y, cos, sin, map, penalty)
    segment = take_each(tables.segments, index)
    s, _ = _along(segment, x, y)
    for _ in range(2):  # the cell names one segment of the lane; the point may be beside the next
        s, offset, _ = paths.project(tables, segment.lane, s, x, y)
    nowhere = LanePosition(jnp.int32(-1), jnp.zeros_like(s), jnp.zeros_like(s), jnp.int32(0))
    return where_each(index >= 0, _position(tables, segment.lane, s, offset), nowhere)


def follow(
    tables: Tables,
    lane: Index,
    s: Scalar,
    x: Scalar,
    y: Scalar,
    next_lane: paths.NextLane,
    hops: int | None,
) -> tuple[Index, Scalar, Scalar, Segments]:
    """The lane, `s`, offset and segment of (x, y), which is near `s` on `lane` or those after it."""
    lane, s = paths.travel(tables, lane, s, next_lane, hops)
    return lane, *paths.project(tables, lane, s, x, y)


def track(
    tables: Tables,
    before: LanePosition,
    moved: tuple[Scalar, Scalar],
    pose: tuple[Scalar, Scalar, Scalar, Scalar],
    map: Index,
    next_lane: paths.NextLane,
    hops: int | None,
) -> LanePosition:
    """The position of a vehicle that has `moved` by (dx, dy) to `pose`: x, y, cos, sin."""
    x, y, cos, sin = pose
    last = take_each(tables.segments, before.segment)
    guess = before.s + moved[0] * last.cos + moved[1] * last.sin
    lane, s, offset, segment = follow(tables, before.lane, guess, x, y, next_lane, hops)
    own = take_each(tables.lanes, lane)
    # On a road a vehicle keeps its lane whichever way it faces; in a junction, turning away counts.
    turned_away = jnp.where(own.in_junction, 1 - cos * segment.cos - sin * segment.sin, 0)
    staying = _misfit(tables, segment, s, offset, CORNER_SLACK) + PER_RADIAN * turned_away

    def switching(lanes: Int[Array, " options"]) -> Float[Array, " options"]:
        road = take(tables.lanes.entry_road, lanes)
        linked = (road == own.entry_road) | (road == own.exit_road)
        return jnp.where(linked, TO_A_LINKED_LANE, TO_ANY_OTHER_LANE).astype(s.dtype)

    index, cost = _best_in_cell(tables, x, y, cos, sin, map, switching)
    rival = take_each(tables.segments, index)
    lost = before.lane < 0
    switch = (index >= 0) & (lost | (cost < staying) & (rival.lane != lane))
    lane, s, offset = where_each(switch, (rival.lane, *_along(rival, x, y)), (lane, s, offset))
    return where_each(lost & ~switch, before, _position(tables, lane, s, offset))


def _position(tables: Tables, lane: Index, s: Scalar, offset: Scalar) -> LanePosition:
    s = jnp.clip(s, 0, take(tables.lanes.length, lane))
    return LanePosition(lane, s, offset, paths.segment_at(tables, lane, s))


def _along(segment: Segments, x: Scalar, y: Scalar) -> tuple[Float[Array, "*options"], ...]:
    """`s` and offset, as if the whole lane ran on in the segment's direction."""
    ahead, left = into_frame(x - segment.x, y - segment.y, segment.cos, segment.sin)
    return segment.s + ahead, left


def _misfit(
    tables: Tables,
    segment: Segments,
    s: Float[Array, "*options"],
    offset: Float[Array, "*options"],
    slack: float,
) -> Float[Array, "*options"]:
    lane = take_each(tables.lanes, segment.lane)
    beside = jnp.maximum(jnp.abs(offset) - segment.width / 2, 0)
    beyond = jnp.maximum(jnp.maximum(-s, s - lane.length) - slack, 0)
    return (
        PER_METRE_OFF_CENTRE * jnp.abs(offset)
        + jnp.where(lane.in_junction, PER_METRE_OUTSIDE_A_TURN * beside, PER_METRE_OUTSIDE * beside)
        + PER_METRE_OUTSIDE * beyond
    )


def _best_in_cell(
    tables: Tables,
    x: Scalar,
    y: Scalar,
    cos: Scalar,
    sin: Scalar,
    map: Index,
    penalty: Penalty | None,
) -> tuple[Index, Scalar]:
    """The segment of the cheapest lane in the cell, or -1, and its cost."""
    row = take(tables.cells.covering, cell_at(tables, x, y, map))
    options = take(tables.covering.segments, row)
    segment = take_each(tables.segments, options)
    angle = jnp.sqrt((cos - segment.cos) ** 2 + (sin - segment.sin) ** 2)  # as a chord
    cost = _misfit(tables, segment, *_along(segment, x, y), slack=0.0) + PER_RADIAN * angle
    if penalty is not None:
        cost += penalty(segment.lane)
    choice, lowest = cheapest(jnp.where(options >= 0, cost, ENDLESS))
    return take(tables.covering.segments, (row, choice)), lowest
