"""Decides which lane a vehicle is on, where several cover the same ground.

Each lane in the grid cell gets a cost. Being outside a lane costs the most, so a vehicle is on a
lane that contains it. Among those, the lane that it has been following is the cheapest.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float, Int

from jaxsim.ops import (
    Flag,
    Index,
    Scalar,
    cos_sin,
    find_cheapest,
    find_smallest,
    into_frame,
    materialise,
    take,
    take_each,
    where_each,
)
from jaxsim.road import paths
from jaxsim.road.lookup import Rows, find_cell, find_rows, get_segment
from jaxsim.road.tables import ENDLESS, Covering, Segments, Tables

# The costs of a lane.
PER_METRE_OFF_CENTRE = 0.5
PER_METRE_OUTSIDE = 20.0
PER_METRE_OUTSIDE_A_TURN = 1.5  # drivers cut corners in junctions
PER_RADIAN = 2.0
TO_A_LINKED_LANE = 0.6  # a neighbour, or another branch of the same fork
TO_ANY_OTHER_LANE = 2.0
CORNER_SLACK = 0.5  # metres; outside a bend, a point is past one lane and before the next
MERE_LINK = 2.0  # metres; a shorter road only joins one junction to the next

FINALISTS = 4  # with no history, this many of the cheapest lanes are measured exactly
STRAY = 2.5  # lane widths from its centreline, beyond which a vehicle has left its lane for good
# Cosines of the angle to a lane. A junction gets more room: its lanes turn in coarse steps.
ALIGNED, AGAINST_IN_JUNCTION = 0.5, -0.7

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


class Lapses(struct.PyTreeNode):
    """What a vehicle did wrong on its last step."""

    against_traffic: Bool[Array, "*vehicles"]  # it faced against the lane beneath it
    missed_turn: Bool[Array, "*vehicles"]  # it went onto a lane that its path did not lead to


class _Fit(struct.PyTreeNode):
    """How a pose lies on one of the lanes that its cell lists."""

    lane: Index  # -1 if the cell has none
    s: Scalar
    offset: Scalar
    facing: Scalar  # the cosine of the angle between the vehicle and the lane
    in_junction: Flag


def make_position(tables: Tables, lane: Index, s: Scalar, offset: Scalar) -> LanePosition:
    """Returns the `LanePosition` at `s` and `offset` on a lane, with `s` clipped to its length."""
    s = materialise(jnp.clip(s, 0, take(tables.lanes.length, lane)))
    segment = take_each(tables.segments, paths.find_segment(tables, lane, s))
    limit = take(tables.lanes.speed_limit, lane)
    deck = take(tables.bins.deck, paths.find_bin(tables, lane, s))
    values = (s, offset, segment.heading, segment.width, limit, deck)
    return LanePosition(lane, *materialise([jnp.where(lane >= 0, x, 0) for x in values]))


def find_best_fit(
    tables: Tables, pose: Pose, map: Index, penalty: Penalty | None = None
) -> LanePosition:
    """Returns the position on the lane that best fits a pose, for a vehicle with no history."""
    row, costs, extra = _cost_lanes(tables, pose, map, penalty)
    costs, extra = costs.ravel(), extra.ravel()
    choices, found = find_smallest(costs, costs < ENDLESS, FINALISTS)

    def exactly(choice: Index) -> tuple[Index, Scalar, Scalar, Scalar]:
        """Measures again, as the cell lists one segment of a lane and another may be nearer."""
        fit = _fit(tables, pose, row, choice)
        s = fit.s
        for _ in range(2):
            s, offset, segment = paths.project(tables, fit.lane, s, *pose[:2])
        length = take(tables.lanes.length, fit.lane)
        cost = _cost_position(s, offset, length, segment.width, fit.in_junction)
        return fit.lane, s, offset, cost + _cost_heading(pose, segment) + take(extra, choice)

    lane, s, offset, cost = jax.vmap(exactly)(choices)
    best, _ = find_cheapest(jnp.where(found, cost, ENDLESS))
    return make_position(tables, jnp.where(found[0], lane[best], -1), s[best], offset[best])


def follow(
    tables: Tables,
    lane: Index,
    s: Scalar,
    x: Scalar,
    y: Scalar,
    next_lane: paths.NextLane,
    hops: int | None,
) -> tuple[Index, Scalar, Scalar, Segments]:
    """Returns the lane, `s`, offset and segment of (x, y), about `s` metres from `lane`'s start."""
    lane, s, _ = paths.travel(tables, lane, s, next_lane, hops)
    return lane, *paths.project(tables, lane, s, x, y)


def track(
    tables: Tables,
    before: LanePosition,
    moved: tuple[Scalar, Scalar],
    pose: Pose,
    map: Index,
    next_lane: paths.NextLane,
    hops: int | None,
    held: Flag | bool = False,
) -> tuple[LanePosition, Lapses]:
    """Returns the lane position and the lapses of a vehicle that has `moved` (dx, dy) to `pose`.

    A vehicle that strays over an oncoming or crossing lane keeps its own lane while that is near,
    so that its waypoints lead it back. One that is `held` keeps it whatever lies beneath.
    """
    x, y, cos, sin = pose
    guess = materialise(before.s + into_frame(*moved, *cos_sin(before.lane_heading))[0])
    lane, s, offset, segment = follow(tables, before.lane, guess, x, y, next_lane, hops)
    own = take_each(tables.lanes, lane)
    facing = cos * segment.cos + sin * segment.sin
    facing, width, length, in_junction, entry_road, exit_road = materialise(
        (facing, segment.width, own.length, own.in_junction, own.entry_road, own.exit_road)
    )
    # On a road a vehicle keeps its lane whichever way it faces; in a junction, turning away counts.
    staying = PER_RADIAN * jnp.where(in_junction, 1 - facing, 0)
    staying += _cost_position(
        s + CORNER_SLACK, offset, length + 2 * CORNER_SLACK, width, in_junction
    )

    def switching(options: Covering) -> Options:
        linked = (options.entry_road == entry_road) | (options.entry_road == exit_road)
        return jnp.where(linked, jnp.float32(TO_A_LINKED_LANE), TO_ANY_OTHER_LANE)

    row, costs, _ = _cost_lanes(tables, pose, map, switching)
    choice, cost = find_cheapest(costs)
    rival = _fit(tables, pose, row, choice)
    lane = jnp.where(before.lane >= 0, lane, -1)
    better = (rival.lane >= 0) & (rival.lane != lane) & ((cost < staying) | (lane < 0))
    better &= jnp.logical_not(held)
    near = (
        (lane >= 0)
        & (jnp.abs(offset) < STRAY * width)
        & (jnp.abs(s - length / 2) < length / 2 + width)
    )
    onto = take_each(tables.lanes, rival.lane)
    # Where two junctions touch, the branches of the second all fit. Its path picks one, on arrival.
    early = rival.in_junction & (onto.entry_road == exit_road)
    early &= take(tables.lanes.length, exit_road) < MERE_LINK
    switch = materialise(better & ((rival.facing > ALIGNED) & ~early | ~near))
    chosen = where_each(switch, (rival.lane, rival.s, rival.offset), (lane, s, offset))

    facing, in_junction = where_each(
        better, (rival.facing, rival.in_junction), (facing, in_junction)
    )
    against = jnp.where(in_junction, facing < AGAINST_IN_JUNCTION, facing < 0)
    changed_lanes = ~own.in_junction & (onto.entry_road == entry_road)
    lapses = Lapses(
        against_traffic=against & (better | (lane >= 0)),
        missed_turn=switch & (lane >= 0) & (onto.exit_road != exit_road) & ~changed_lanes,
    )
    return make_position(tables, *materialise(chosen)), lapses


def _cost_position(
    s: Options, offset: Options, length: Options, width: Options, turn: Array
) -> Options:
    beside = jnp.maximum(jnp.abs(offset) - width / 2, 0)
    beyond = jnp.maximum(jnp.maximum(-s, s - length), 0)
    return (
        PER_METRE_OFF_CENTRE * jnp.abs(offset)
        + jnp.where(turn, PER_METRE_OUTSIDE_A_TURN * beside, PER_METRE_OUTSIDE * beside)
        + PER_METRE_OUTSIDE * beyond
    )


def _cost_heading(pose: Pose, lane: Covering | Segments) -> Options:
    """Returns the cost of the angle between a vehicle and a lane, measured as a chord."""
    return PER_RADIAN * jnp.sqrt((pose[2] - lane.cos) ** 2 + (pose[3] - lane.sin) ** 2)


def _cost_lanes(
    tables: Tables, pose: Pose, map: Index, penalty: Penalty | None
) -> tuple[Rows, Options, Options]:
    """Returns the cell's rows of `Covering`, each lane's cost, and the penalty's part of that."""
    x, y, _, _ = pose
    row = materialise(take(tables.cells.covering, find_cell(tables, x, y, map)))
    row = find_rows(tables.covering, row)
    lane = take_each(tables.covering, row)
    s, offset = into_frame(x - lane.x, y - lane.y, lane.cos, lane.sin)
    extra = jnp.zeros_like(s) if penalty is None else penalty(lane)
    cost = _cost_position(s, offset, lane.length, jnp.abs(lane.width), lane.width < 0)
    return (
        row,
        jnp.where(lane.entry_road >= 0, cost + _cost_heading(pose, lane) + extra, ENDLESS),
        extra,
    )


def _fit(tables: Tables, pose: Pose, row: Rows, choice: Index) -> _Fit:
    x, y, cos, sin = pose
    index = materialise(get_segment(tables.covering, row, choice))
    segment = take_each(tables.segments, index)
    ahead, offset = into_frame(x - segment.x, y - segment.y, segment.cos, segment.sin)
    lane, facing = jnp.where(index >= 0, segment.lane, -1), cos * segment.cos + sin * segment.sin
    in_junction = take(tables.lanes.in_junction, lane)
    return materialise(_Fit(lane, segment.s + ahead, offset, facing, in_junction))
