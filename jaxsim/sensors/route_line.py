"""The agent's route as a line to draw."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxsim.ops import Flag, Index, Scalar, bounded_while, materialise, take, take_each
from jaxsim.road import RoadMap, moves, paths
from jaxsim.state import Missions
from jaxsim.vehicles import Vehicles

LEAST_STEP = 1e-3  # metres; ends the walk even round a ring of lanes with no length


class _Walk(NamedTuple):
    """Holds how far a walk along the route has got, and the points that it has placed."""

    lane: Index  # -1 once the route has ended
    s: Scalar
    covered: Scalar  # metres of the line before this place
    may_stop: Flag  # false on the road of a stop that the agent is only just leaving
    jumped: Flag  # it came to this place by a lane change
    lanes: Int[Array, " points"]
    along: Float[Array, " points"]


def trace_route(
    road: RoadMap,
    missions: Missions | None,
    index: Index,
    ego: Vehicles,
    count: int,
    spacing: float,
) -> tuple[Float[Array, " count"], Float[Array, " count"]]:
    """Returns centreline points from beside the agent on. Past the end, the last one repeats.

    It ends at the mission's next stop, or at a dead end. Unlike the waypoints, it takes the lane
    changes without which the route would be missed, each as early as it can.
    """
    tables, ahead = road.tables, jnp.arange(count, dtype=jnp.float32) * spacing
    move_on = moves.make_guide(tables, ego.destination, ego.turn_seed)
    destination = moves.NOWHERE if ego.destination is None else ego.destination
    stop_road, stop_fraction, at_stop = _find_next_stop(missions, index)

    def goes_on(walk: _Walk) -> Flag:
        return (walk.lane >= 0) & (walk.covered <= ahead[-1])

    def step(walk: _Walk) -> _Walk:
        lane, move = take_each(tables.lanes, walk.lane), move_on(walk.lane)
        stop = stop_fraction * lane.length
        arrives = walk.may_stop & ~lane.in_junction & (lane.exit_road == stop_road)
        arrives &= stop >= walk.s
        end = jnp.where(arrives, stop, lane.length)
        onward = jnp.where(arrives, -1, moves.take_branch(tables.lanes.successors, walk.lane, move))

        beside = jnp.where(move & moves.LEFT > 0, lane.left, lane.right)
        changes = (move & moves.BINDING > 0) & (moves.to_side(move) != 0)
        # On the destination's own road, the moves lead round to it again.
        changes &= ~(arrives & (lane.exit_road == destination))
        segment = paths.find_segment(tables, walk.lane, walk.s)
        shift = take(tables.segments.shift, (segment, take(tables.lanes.number, beside)))
        s_beside = jnp.clip(walk.s + shift, 0, take(tables.lanes.length, beside))

        # The points on either side of a lane change move up to it, which keeps its corners.
        beyond = ahead - walk.covered
        before = changes & ~walk.jumped & (beyond > -spacing) & (ahead > 0)
        later = (before | (beyond >= 0)) & (going := goes_on(walk))
        pinned = changes | walk.jumped & (beyond < spacing)
        along = jnp.minimum(walk.s + jnp.where(pinned, 0, beyond), end)
        metres = jnp.maximum(end - walk.s, LEAST_STEP)
        return _Walk(
            lane=jnp.where(going, jnp.where(changes, beside, onward), -1),
            s=jnp.where(changes & (walk.s > 0), s_beside, 0),
            covered=walk.covered + jnp.where(going & ~changes, metres, 0),
            may_stop=walk.may_stop | ~changes,
            jumped=changes,
            lanes=jnp.where(later, walk.lane, walk.lanes),
            along=jnp.where(later, along, walk.along),
        )

    s = jnp.clip(ego.s, 0, take(tables.lanes.length, ego.lane))
    points = jnp.zeros(count, jnp.int32), jnp.zeros_like(ahead)
    first = _Walk(ego.lane, s, jnp.float32(0), ~at_stop, jnp.bool_(False), *points)
    walk = bounded_while(goes_on, step, first, road.traits.reach.count_moves(count * spacing))
    segment = take_each(tables.segments, paths.find_segment(tables, walk.lanes, walk.along))
    # A point moves onto a vertex that is close by, so that the line does not cut a sharp corner.
    vertex = segment.s + jnp.where(walk.along - segment.s > segment.length / 2, segment.length, 0)
    inner = (ahead > 0) & (ahead + spacing / 2 < jnp.minimum(walk.covered, ahead[-1]))
    snaps = inner & (jnp.abs(vertex - walk.along) <= spacing / 2)
    x, y = paths.find_point(segment, jnp.where(snaps, vertex, walk.along))
    return materialise((x, y))


def _find_next_stop(missions: Missions | None, index: Index) -> tuple[Index, Scalar, Flag]:
    """Returns the stop's road or -1, the fraction along it, and the mission's `at_stop`."""
    if missions is None:
        return jnp.int32(-1), jnp.float32(0), jnp.bool_(False)
    mission, stops = take_each(missions, index), missions.stops
    place = (index, mission.passed % jnp.maximum(mission.count, 1))
    road = jnp.where(mission.passed < mission.total, take(stops.road, place), -1)
    return materialise((road, take(stops.fraction, place), mission.at_stop))
