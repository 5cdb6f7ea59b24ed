"""Decides which lane a vehicle is on, where several cover the same ground.

Each lane in the grid cell gets a cost. Being outside a lane costs the most, so a vehicle is on a
lane that contains it. Among those, the lane that it has been following is the cheapest.
"""

from collections.abc import Callable

import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int

from jaxsim.arrays import (
    Index,
    Scalar,
    cheapest,
    cos_sin,
    into_frame,
    materialise,
    take,
    take_each,
    where_each,
)
from jaxsim.road import paths
from jaxsim.road.lookup import cell_at
from jaxsim.road.tables import ENDLESS, Covering, Segments, Tables

PER_METRE_OFF_CENTRE = 0.5
PER_METRE_OUTSIDE = 20.0
PER_METRE_OUTSIDE_A_TURN = 1.5  # drivers cut corners in junctions
PER_RADIAN = 2.0
TO_A_LINKED_LANE = 0.6  # a neighbour, or another branch of the same fork
TO_ANY_OTHER_LANE = 2.0
CORNER_SLACK = 0.5  # metres; outside a bend, a point is past one lane and before the next

Options = Float[Array, "*options"]
Penalty = Callable[[Covering], Options]
Pose = tuple[Scalar, Scalar, Scalar, Scalar]  # x, y, cos, sin


class LanePosition(struct.PyTreeNode):
    """Where a vehicle is on its lane. Put down far from any, `lane` is -1 and the rest is zero."""

    lane: Int[Array, "*vehicles"]
    s: Float[Array, "*vehicles"]  # metres along the lane
    offset: Float[Array, "*vehicles"]  # metres left of the centreline
    lane_heading: Float[Array, "*vehicles"]
    lane_width: Float[Array, "*vehicles"]
    speed_limit: Float[Array, "*vehicles"]
    deck: Int[Array, "*vehicles"]  # tells the levels of an overpass apart


def position_on(tables: Tables, lane: Index, s: Scalar, offset: Scalar) -> LanePosition:
    s = materialise(jnp.clip(s, 0, take(tables.lanes.length, lane)))
    segment = take_each(tables.segments, paths.segment_at(tables, lane, s))
    limit = take(tables.lanes.speed_limit, lane)
    deck = take(tables.bins.deck, paths.bin_at(tables, lane, s))
    values = (s, offset, segment.heading, segment.width, limit, deck)
    return LanePosition(lane, *materialise([jnp.where(lane >= 0, x, 0) for x in values]))


def best_fit(
    tables: Tables, pose: Pose, map: Index, penalty: Penalty | None = None
) -> LanePosition:
    """The lane that best fits a position and heading, with no history."""
    lane, s, offset, _ = _best_in_cell(tables, pose, map, penalty)
    for _ in range(2):  # the cell knows one segment of the lane; the point may be beside the next
        s, offset, _ = paths.project(tables, lane, s, *pose[:2])
    return position_on(tables, lane, s, offset)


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
    pose: Pose,
    map: Index,
    next_lane: paths.NextLane,
    hops: int | None,
) -> LanePosition:
    """The position of a vehicle that has `moved` by (dx, dy) to `pose`."""
    x, y, cos, sin = pose
    guess = materialise(before.s + into_frame(*moved, *cos_sin(before.lane_heading))[0])
    lane, s, offset, segment = follow(tables, before.lane, guess, x, y, next_lane, hops)
    own = take_each(tables.lanes, lane)
    # On a road a vehicle keeps its lane whichever way it faces; in a junction, turning away counts.
    turned_away = jnp.where(own.in_junction, 1 - cos * segment.cos - sin * segment.sin, 0)
    misfit = _misfit(
        s + CORNER_SLACK, offset, own.length + 2 * CORNER_SLACK, segment.width, own.in_junction
    )
    staying = jnp.where(before.lane >= 0, misfit + PER_RADIAN * turned_away, ENDLESS)
    entry_road, exit_road = materialise((own.entry_road, own.exit_road))

    def switching(options: Covering) -> Options:
        linked = (options.entry_road == entry_road) | (options.entry_road == exit_road)
        return jnp.where(linked, jnp.float32(TO_A_LINKED_LANE), TO_ANY_OTHER_LANE)

    *rival, cost = _best_in_cell(tables, pose, map, switching)
    lane = jnp.where(before.lane >= 0, lane, -1)
    switch = materialise((rival[0] >= 0) & (rival[0] != lane) & (cost < staying))
    return position_on(tables, *materialise(where_each(switch, rival, [lane, s, offset])))


def _misfit(s: Options, offset: Options, length: Options, width: Options, turn: Array) -> Options:
    beside = jnp.maximum(jnp.abs(offset) - width / 2, 0)
    beyond = jnp.maximum(jnp.maximum(-s, s - length), 0)
    return (
        PER_METRE_OFF_CENTRE * jnp.abs(offset)
        + jnp.where(turn, PER_METRE_OUTSIDE_A_TURN * beside, PER_METRE_OUTSIDE * beside)
        + PER_METRE_OUTSIDE * beyond
    )


def _best_in_cell(
    tables: Tables, pose: Pose, map: Index, penalty: Penalty | None
) -> tuple[Index, Scalar, Scalar, Scalar]:
    """The cheapest lane in the cell, or -1, with the point's `s` and offset on it, and its cost."""
    x, y, cos, sin = pose
    row = materialise(take(tables.cells.covering, cell_at(tables, x, y, map)))
    lane = take_each(tables.covering, row)
    s, offset = into_frame(x - lane.x, y - lane.y, lane.cos, lane.sin)
    cost = _misfit(s, offset, lane.length, jnp.abs(lane.width), lane.width < 0)
    cost += PER_RADIAN * jnp.sqrt((cos - lane.cos) ** 2 + (sin - lane.sin) ** 2)  # as a chord
    if penalty is not None:
        cost += penalty(lane)
    choice, lowest = cheapest(jnp.where(lane.entry_road >= 0, cost, ENDLESS))

    index = materialise(take(tables.covering.segment, (row, choice)))
    best = take_each(tables.segments, index)
    ahead, offset = into_frame(x - best.x, y - best.y, best.cos, best.sin)
    return materialise((jnp.where(index >= 0, best.lane, -1), best.s + ahead, offset, lowest))
