"""Steers along a lane, and picks a speed for the curves and limits ahead."""

import jax.numpy as jnp

from jaxsim.ops import (
    Flag,
    Flags,
    Index,
    Indices,
    Scalar,
    Values,
    cos_sin,
    into_frame,
    materialise,
    take,
    take_each,
)
from jaxsim.road import RoadMap, comfort, paths
from jaxsim.road.tables import ENDLESS, Tables
from jaxsim.vehicles.state import Vehicles, make_next_lane

LOOK_AHEAD_TIME = 0.6  # seconds
LOOK_AHEAD = (3.6, 50.0)  # least and most metres; with less it turns into a sharp corner too late
TYRE_LAG = 0.025  # seconds for each m/s; tyres answer later at speed, so it aims further ahead
LEAST_GAINED = 0.6  # the part of the way to an aim point that must be progress
RESPONSE_TIME = 0.5  # seconds in which a speed error would close at the first acceleration
LANES_AHEAD = 4  # further on, the speed allows for every turn, not only the one on the path
STOP_SHORT = 1.0  # metres from the bumper to a dead end
SEPARATE = 1.0  # metres of ground between two lanes, beyond which they are no neighbours

Pair = tuple[Values, Values]


def find_look_ahead(vehicle: Vehicles, dt: float) -> Scalar:
    """Returns how far along the lane to aim. Aiming less than two steps ahead would oscillate."""
    seconds = jnp.maximum(max(LOOK_AHEAD_TIME, 2 * dt), TYRE_LAG * vehicle.speed)
    return jnp.clip(seconds * vehicle.speed, *LOOK_AHEAD)


def steer_towards(
    road: RoadMap, vehicle: Vehicles, lane: Index, s: Scalar, offset: Scalar | float
) -> Scalar:
    """Returns the pure-pursuit steering angle, whose arc takes the rear axle through a point.

    The point is `s` metres from the start of `lane`, and `offset` to the left of the centreline.
    """
    tables = road.tables
    next_lane = make_next_lane(tables, vehicle)
    lane, s, length = paths.travel(tables, lane, s, next_lane, road.count_hops(LOOK_AHEAD[1]))
    inside = jnp.minimum(s, length)
    segment = take_each(tables.segments, paths.find_segment(tables, lane, inside))
    x, y = paths.find_point(segment, s)  # past a dead end, the last segment runs on
    x, y = x - offset * segment.sin - vehicle.x, y + offset * segment.cos - vehicle.y
    x, y, path_cos, path_sin = materialise((x, y, segment.cos, segment.sin))
    ahead, left = find_aim_point(
        (x, y), (path_cos, path_sin), cos_sin(vehicle.heading), LOOK_AHEAD[0]
    )
    ahead += vehicle.wheelbase / 2
    curvature = 2 * left / jnp.maximum(ahead**2 + left**2, 1e-6)
    turn_round = jnp.copysign(vehicle.max_steering, left)
    return jnp.where(ahead > 0, jnp.arctan(vehicle.wheelbase * curvature), turn_round)


def find_aim_point(point: Pair, path: Pair, facing: Pair, distance: Values | float) -> Pair:
    """Returns how far ahead and left to aim, for a `point` that is `distance` along the path.

    `point` is from the vehicle's centre, and `path` and `facing` are unit vectors. Where junctions
    overlap, a path doubles back and the point lands beside the car, so it is moved on.
    """
    (x, y), (path_cos, path_sin), (cos, sin) = point, path, facing
    gained = jnp.maximum(x * cos + y * sin, x * path_cos + y * path_sin)
    onward = jnp.maximum(LEAST_GAINED * distance - gained, 0)
    return into_frame(x + onward * path_cos, y + onward * path_sin, cos, sin)


def find_lead(vehicle: Vehicles) -> Values:
    """Returns how much further on a driver looks, to make up for the lag of `track_speed`."""
    return jnp.maximum(vehicle.speed, 0) * RESPONSE_TIME


def find_curve_speed(
    tables: Tables, lane: Indices, s: Values, lead: Values, length: Values
) -> Values:
    """Returns the speed that a lane's bends allow, both at `s` and `lead` metres further on."""
    here, soon = (
        take(tables.bins.curve_speed, paths.find_bin(tables, lane, jnp.clip(at, 0, length)))
        for at in (s, s + lead)
    )
    return jnp.minimum(here, soon)


def find_squared_speed(entry: Values, metres: Values) -> Values:
    """Returns v² = u² + 2 b d, for the v from which gentle braking reaches `entry` in `metres`."""
    return entry**2 + 2 * comfort.BRAKING * jnp.maximum(metres, 0)


def find_comfortable_speed(road: RoadMap, vehicle: Vehicles, lane: Index, s: Scalar) -> Scalar:
    """Returns the speed from which gentle braking meets each curve, limit and dead end ahead.

    A vehicle with no destination drives off the edge of an open map.
    """
    tables = road.tables
    next_lane = make_next_lane(tables, vehicle)
    length = take(tables.lanes.length, lane)
    lead = find_lead(vehicle)
    squared = find_curve_speed(tables, lane, s, lead, length) ** 2

    distance = length - s - lead
    for hop in range(1, LANES_AHEAD + 1):
        if road.traits.is_open:
            distance = jnp.where(may_drive_off(tables, vehicle, lane), ENDLESS, distance)
        lane = materialise(next_lane(lane))
        row = take_each(tables.lanes, lane)
        entry = row.safe_entry_speed if hop == LANES_AHEAD else row.entry_speed
        entry = jnp.where(lane >= 0, jnp.minimum(entry, row.speed_limit), 0)
        room = jnp.where(lane >= 0, distance, distance - vehicle.length / 2 - STOP_SHORT)
        squared = jnp.minimum(squared, find_squared_speed(entry, room))
        squared, distance = materialise(
            (squared, jnp.where(lane >= 0, distance + row.length, ENDLESS))
        )
    return jnp.sqrt(jnp.maximum(squared * comfort.find_force_scale(vehicle.friction), 1e-12))


def may_drive_off(tables: Tables, vehicle: Vehicles, lane: Indices) -> Flags:
    """Says whether the vehicle may leave the map at the end of this lane."""
    at_edge = (lane >= 0) & take(tables.lanes.leaves_map, lane)
    return at_edge if vehicle.destination is None else at_edge & (vehicle.destination < 0)


def track_speed(vehicle: Vehicles, target: Scalar, dt: float) -> Scalar:
    """Returns the acceleration towards a speed. It brakes firmly near rest, so that a stop ends."""
    stopping = (target < 0.01) & (jnp.abs(vehicle.speed) < comfort.BRAKING * RESPONSE_TIME)
    firm = jnp.clip(-vehicle.speed / dt, -comfort.BRAKING, comfort.BRAKING)
    return jnp.where(stopping, firm, (target - vehicle.speed) / max(RESPONSE_TIME, dt))


def is_adjacent(tables: Tables, vehicle: Vehicles, other: Index, ahead: Scalar) -> Flag:
    """Says whether, `ahead` metres on, lane `other` runs alongside and is wide enough to use."""
    s = jnp.minimum(vehicle.s + ahead, take(tables.lanes.length, vehicle.lane))
    own = take_each(tables.segments, paths.find_segment(tables, vehicle.lane, s))
    x, y = paths.find_point(own, s)
    s = paths.project_beside(tables, vehicle.lane, s, other, x, y)
    theirs = take_each(tables.segments, paths.find_segment(tables, other, s))
    other_x, other_y = paths.find_point(theirs, s)
    reach = (own.width + theirs.width) / 2 + SEPARATE
    touches = (other_x - x) ** 2 + (other_y - y) ** 2 < reach**2
    return touches & (theirs.width >= jnp.minimum(vehicle.width, own.width))
