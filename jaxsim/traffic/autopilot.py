"""The built-in driver. It keeps its lane, the limit and its distance, but knows no right of way."""

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxsim.arrays import Index, Scalar, cos_sin, into_frame, take, take_each
from jaxsim.road import RoadMap, comfort, paths
from jaxsim.road.levels import on_different_levels
from jaxsim.road.tables import ENDLESS
from jaxsim.vehicles import Control, Vehicles, lane_following
from jaxsim.world import State

HEADWAY = 1.2  # seconds
STANDING_GAP = 2.0  # metres
SIGHT_POINTS, SIGHT = 24, (30.0, 120.0)  # the path is watched for this many metres, least and most
SIDE_CLEARANCE = 0.3
LEAVE_BEFORE = 200.0  # metres from the end of a lane at which to look for a better one


class Intent(Control):
    """A control, with the wishes behind it for action spaces that work at that level."""

    speed: Float[Array, "*vehicles"]  # that the traffic ahead and the limit allow
    lane_change: Int[Array, "*vehicles"]  # 1 left, -1 right, 0 neither


def drive(road: RoadMap, state: State, index: Index, vehicle: Vehicles) -> Intent:
    others = state.vehicles
    visible = others.active & (jnp.arange(len(others.x), dtype=jnp.int32) != index)
    visible &= ~on_different_levels(vehicle.deck, others.deck)

    wanted = jnp.minimum(vehicle.speed_limit, _following_speed(road, vehicle, others, visible))
    wanted = jnp.where(vehicle.lane >= 0, wanted, 0)
    allowed = lane_following.comfortable_speed(road, vehicle, vehicle.lane, vehicle.s)
    change = _lane_change(road, vehicle, others, visible)

    # Aiming a little to the side moves the car over at a steady rate, with nothing to remember.
    ahead = lane_following.look_ahead(vehicle, state.dt)
    drift = (
        comfort.LANE_CHANGE_SPEED * (ahead + vehicle.wheelbase / 2) / jnp.maximum(vehicle.speed, 4)
    )
    offset = vehicle.offset + jnp.where(
        change == 0, -jnp.clip(vehicle.offset, -drift, drift), change.astype(drift.dtype) * drift
    )
    return Intent(
        acceleration=lane_following.speed_up(vehicle, jnp.minimum(wanted, allowed), state.dt),
        steering=lane_following.steer_towards(
            road, vehicle, vehicle.lane, vehicle.s + ahead, offset
        ),
        speed=wanted,
        lane_change=change,
    )


def _following_speed(road: RoadMap, vehicle: Vehicles, others: Vehicles, visible: Array) -> Scalar:
    """Gipps's rule: the speed from which it can stop behind whatever is on its path."""
    sight = jnp.clip(
        vehicle.speed * HEADWAY + vehicle.speed**2 / (2 * comfort.BRAKING) + 15, *SIGHT
    )
    spacing = sight / (SIGHT_POINTS - 1)
    along = jnp.arange(SIGHT_POINTS, dtype=jnp.float32) * spacing
    next_lane = paths.wandering(road.tables, vehicle.turn_seed)
    path = paths.waypoints(
        road.tables, vehicle.lane, vehicle.s + along, next_lane, road.hops(SIGHT[1])
    )

    cos, sin = (value[:, None] for value in cos_sin(path.heading))  # [points, vehicles] from here
    ahead, left = into_frame(
        others.x[None] - path.x[:, None], others.y[None] - path.y[:, None], cos, sin
    )
    their_cos, their_sin = cos_sin(others.heading[None])
    with_us, across = into_frame(their_cos, their_sin, cos, sin)
    length, width = others.length[None], others.width[None]
    reach_along = (length * jnp.abs(with_us) + width * jnp.abs(across)) / 2
    reach_across = (length * jnp.abs(across) + width * jnp.abs(with_us)) / 2
    distance = along[:, None] + ahead
    blocks = visible[None] & path.valid[:, None] & (jnp.abs(ahead) <= spacing) & (distance > 0)
    blocks &= jnp.abs(left) < reach_across + vehicle.width / 2 + SIDE_CLEARANCE

    gap = jnp.maximum(distance - reach_along - vehicle.length / 2 - STANDING_GAP, 0)
    leader = jnp.maximum(others.speed[None] * with_us, 0)
    lag = comfort.BRAKING * HEADWAY
    safe = jnp.sqrt(lag**2 + leader**2 + 2 * comfort.BRAKING * gap) - lag
    return jnp.where(blocks, safe, ENDLESS).min()


def _lane_change(road: RoadMap, vehicle: Vehicles, others: Vehicles, visible: Array) -> Index:
    """Towards the lane that goes on furthest, if its own ends soon and there is room."""
    lanes = road.tables.lanes
    own = take_each(lanes, vehicle.lane)
    abreast = take_each(lanes, own.abreast)
    onward = jnp.where(own.abreast >= 0, abreast.range - abreast.length, -1)
    best = jnp.argmax(onward).astype(jnp.int32)
    worth_it = (own.range - vehicle.s < LEAVE_BEFORE) & (onward.max() > own.range - own.length + 20)
    target = take(own.abreast, own.number + jnp.sign(best - own.number))
    side = jnp.where(target == own.left, 1, jnp.where(target == own.right, -1, 0))

    ahead, left = into_frame(
        others.x - vehicle.x, others.y - vehicle.y, *cos_sin(vehicle.lane_heading)
    )
    in_that_lane = jnp.abs(left + vehicle.offset - side.astype(left.dtype) * vehicle.lane_width) < (
        (vehicle.lane_width + others.width) / 2
    )
    closing = jnp.maximum(jnp.sign(ahead) * (vehicle.speed - others.speed), 0)
    needed = (vehicle.length + others.length) / 2 + STANDING_GAP + closing * 2 * HEADWAY
    needed += closing**2 / (2 * comfort.BRAKING)
    blocked = (visible & in_that_lane & (jnp.abs(ahead) < needed)).any()
    return jnp.where(worth_it & ~blocked & (vehicle.lane >= 0), side, 0).astype(jnp.int32)
