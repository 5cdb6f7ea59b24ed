"""Moves along lanes: across their ends, through forks, and over to their neighbours."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float, Int

from jaxsim.ops import (
    Index,
    Scalar,
    Seed,
    bounded_while,
    cut,
    into_frame,
    materialise,
    mix,
    rolled,
    take,
    take_each,
    where_each,
)
from jaxsim.road.tables import BIN_BITS, BINS_PER_METRE, ENDLESS, Segments, Tables

NextLane = Callable[[Index], Index]  # the lane to take at the end of a lane, or -1
MOST_UNROLLED_HOPS, MOST_HOPS_FOR_A_POINT = 32, 3  # lane ends; for more, a CPU uses a loop


class Waypoints(struct.PyTreeNode):
    """Evenly spaced centreline points. Past a dead end they are zero, and not `valid`."""

    x: Float[Array, "*paths count"]
    y: Float[Array, "*paths count"]
    heading: Float[Array, "*paths count"]
    lane: Int[Array, "*paths count"]
    width: Float[Array, "*paths count"]
    speed_limit: Float[Array, "*paths count"]
    valid: Bool[Array, "*paths count"]


class _Leg(NamedTuple):
    """One lane of a path."""

    lane: Int[Array, "*n"]
    start: Float[Array, "*n"]  # metres along the path
    length: Float[Array, "*n"]


def go_straight(tables: Tables) -> NextLane:
    """Returns the choice of next lane that always takes the straightest successor."""
    return lambda lane: take(tables.lanes.successors, (lane, 0))


def wander(tables: Tables, seed: Seed) -> NextLane:
    """Returns a random choice of next lane that avoids dead ends. A seed fixes it at each fork."""
    choices = tables.lanes.turns.shape[1]
    return lambda lane: take(
        tables.lanes.turns, (lane, (mix(seed, lane) & choices - 1).astype(jnp.int32))
    )


def find_bin(tables: Tables, lane: Int[Array, "*n"], s: Float[Array, "*n"]) -> Int[Array, "*n"]:
    """Returns the row of `tables.bins` for the place `s` metres along `lane`."""
    return take(tables.lanes.first_bin, lane) + (s * BINS_PER_METRE).astype(jnp.int32)


def find_segment(tables: Tables, lane: Int[Array, "*n"], s: Float[Array, "*n"]) -> Int[Array, "*n"]:
    """Returns the row of `tables.segments` at `s`, which must be from 0 to the lane's length."""
    return _find_segment_from(tables, take(tables.lanes.first_bin, lane), s)


def _find_segment_from(tables: Tables, first_bin: Int[Array, "*n"], s: Float[Array, "*n"]) -> Array:
    steps = cut((s * (BINS_PER_METRE << BIN_BITS)).astype(jnp.int32))
    found = take(tables.bins.segment, first_bin + (steps >> BIN_BITS))
    return materialise((found + (steps & (1 << BIN_BITS) - 1)) >> BIN_BITS)


def find_point(segment: Segments, s: Float[Array, "*n"]) -> tuple[Float[Array, "*n"], ...]:
    """Returns the (x, y) on a segment's line that is `s` metres along its lane."""
    return segment.x + (s - segment.s) * segment.dx, segment.y + (s - segment.s) * segment.dy


def project(
    tables: Tables, lane: Index, s: Scalar, x: Scalar, y: Scalar
) -> tuple[Scalar, Scalar, Segments]:
    """Returns the `s` (perhaps past an end), offset and segment of (x, y), from a guessed `s`."""
    s = materialise(jnp.clip(s, 0, take(tables.lanes.length, lane)))
    segment = take_each(tables.segments, find_segment(tables, lane, s))
    centre_x, centre_y = find_point(segment, s)
    ahead, offset = into_frame(x - centre_x, y - centre_y, segment.cos, segment.sin)
    return materialise(s + ahead), materialise(offset), segment


def project_beside(
    tables: Tables, lane: Index, s: Scalar, other: Index, x: Scalar, y: Scalar
) -> Scalar:
    """Returns the `s` of (x, y) on an `other` lane of the same road, given its `s` on `lane`."""
    column = take(tables.lanes.number, other)
    guess = s + take(tables.segments.shift, (find_segment(tables, lane, s), column))
    s = project(tables, other, guess, x, y)[0]
    return materialise(jnp.clip(s, 0, take(tables.lanes.length, other)))


def travel(
    tables: Tables, lane: Index, s: Float[Array, "*n"], next_lane: NextLane, hops: int | None
) -> tuple[Int[Array, "*n"], Float[Array, "*n"], Float[Array, "*n"]]:
    """Turns distances from the start of `lane` into lanes, distances along them, and lengths.

    Past a dead end, the lane is the last one and the distance exceeds its length. `hops` bounds
    how many lane ends can be crossed (see `RoadMap.count_hops`); with None the loop finds out.
    """
    wanted = jax.lax.stop_gradient(s)

    def leg(lane: Index, start: Scalar) -> _Leg:
        return materialise(_Leg(lane, start, take(tables.lanes.length, lane)))

    def after(last: _Leg) -> _Leg:
        following = next_lane(last.lane)
        end = jnp.where(following >= 0, last.start + last.length, ENDLESS)
        return leg(following, jnp.maximum(last.start, end))

    def hop(legs: tuple[_Leg, _Leg]) -> tuple[_Leg, _Leg]:
        ahead, reached = legs
        return after(ahead), jax.tree.map(partial(jnp.where, wanted > ahead.start), ahead, reached)

    first, farthest = leg(lane, jnp.zeros((), s.dtype)), jnp.minimum(wanted.max(), ENDLESS)
    _, last = bounded_while(
        lambda legs: legs[0].start < farthest,
        hop,
        (after(first), jax.tree.map(lambda x: jnp.broadcast_to(x, s.shape), first)),
        hops,
        # One point seldom needs all the hops that the shortest lanes could ask for.
        unrolled_on_cpu=MOST_UNROLLED_HOPS if s.ndim else MOST_HOPS_FOR_A_POINT,
    )
    return materialise((last.lane, s - last.start, last.length))


def sample_lane(
    tables: Tables, lane: Index, s: Float[Array, " count"], next_lane: NextLane, hops: int | None
) -> Waypoints:
    """Returns the centreline's waypoints at each distance `s` from the start of `lane`."""
    lanes, s, length = travel(tables, lane, s, next_lane, hops)
    valid = (lane >= 0) & (rolled(s) <= length + 1e-3)
    lane_of = take_each(tables.lanes, lanes.astype(jnp.uint32))  # unsigned, it clamps faster
    first_bin, limit = cut((lane_of.first_bin, lane_of.speed_limit))
    rows = _find_segment_from(tables, first_bin, jnp.minimum(s, length))
    segment = take_each(tables.segments, rows.astype(jnp.uint32))
    x, y, heading, width = cut((*find_point(segment, s), segment.heading, segment.width))
    found = Waypoints(x, y, heading, lanes, width, limit, valid)
    return where_each(valid, found, jax.tree.map(jnp.zeros_like, found))


def sample_ahead(
    tables: Tables,
    lane: Index,
    s: Scalar,
    x: Scalar,
    y: Scalar,
    ahead: Float[Array, " count"],
    next_lane: NextLane,
    hops: int | None,
    paths: int | None,
) -> Waypoints:
    """Returns waypoints `ahead` of (x, y), which is at `s`: on its lane, or on `paths` abreast."""
    if paths is None:
        return sample_lane(tables, lane, s + ahead, next_lane, hops)

    def along(other: Index) -> Waypoints:
        return sample_lane(
            tables, other, project_beside(tables, lane, s, other, x, y) + ahead, next_lane, hops
        )

    return jax.vmap(along)(_list_lanes_abreast(tables, lane, paths))


def _list_lanes_abreast(tables: Tables, lane: Index, paths: int) -> Int[Array, " paths"]:
    """Returns the road's lanes from the kerb, padded with -1; of too many, those around `lane`."""
    most = tables.lanes.abreast.shape[1]
    count = (take(tables.lanes.abreast, lane) >= 0).sum(dtype=jnp.int32)
    first = jnp.clip(take(tables.lanes.number, lane) - paths // 2, 0, jnp.maximum(count - paths, 0))
    column = jnp.arange(paths, dtype=jnp.int32) + (first if paths < most else 0)
    return jnp.where((lane >= 0) & (column < count), take(tables.lanes.abreast, (lane, column)), -1)
