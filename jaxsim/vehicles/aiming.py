"""Controls that take one vehicle to a place at a time. Places are in its frame: ahead and left."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxsim.ops import Scalar, cos_sin, materialise, wrap_angle
from jaxsim.road import comfort
from jaxsim.vehicles import bicycle
from jaxsim.vehicles.limits import clamp, find_max_braking
from jaxsim.vehicles.state import Control, Vehicles

Vector = tuple[Scalar, Scalar]

HARDEST_CORNERING = 6.0  # m/s²; an unreachable target must not throw the vehicle into a spin
LATE_CORNERING = 3.0  # m/s²; once it is late, it slows for the turn
LATE_BRAKING = 0.5  # the share of its hardest braking that it plans on, once it is late
ARRIVED = 0.01  # metres
ROOM_TO_TURN = 4.0  # wheelbases from a pose, beyond which it will drive round to it
SQUARE_ON = 4.0  # a target within 1/4 rad of abeam counts as nearer, and one abeam as reached
# Least metres and seconds in which to close an error. With less, the steering would oscillate.
TO_TURN, TO_MOVE_OVER = (0.5, 0.3), (2.0, 0.5)


def aim_at_pose(
    vehicle: Vehicles, ahead: Scalar, left: Scalar, turn: Scalar, time_left: Scalar, dt: float
) -> Control:
    """Returns the control along a clothoid to a pose, turned by `turn` from the present heading.

    For small angles α₀ and α₁ from the chord to each heading, a clothoid of length L starts with
    the curvature (α₁ − α₀) / L − 3 (α₀ + α₁) / L. That is exact for an arc at any angle.
    """
    cos, sin = cos_sin(turn)
    # The rear axle moves along the heading, so its path is the one to plan.
    x = ahead + (1 - cos) * vehicle.wheelbase / 2
    y = left - sin * vehicle.wheelbase / 2
    chord = jnp.sqrt(x**2 + y**2 + 1e-8)
    # A target is behind only if both headings say so. Otherwise the way to it is a forward turn.
    onward = clamp(SQUARE_ON * jnp.maximum(x, x * cos + y * sin) / chord + 1 - cos, -1, 1)
    backs_up = (vehicle.max_reverse_speed > 0) & (onward == -1)
    goes_round = (time_left <= dt / 2) & (chord > ROOM_TO_TURN * vehicle.wheelbase) & ~backs_up
    onward = materialise(jnp.where(goes_round, 1, onward))
    gear = _sign(onward)
    start = materialise(-jnp.arctan2(gear * y, gear * x + 1e-4))
    end = wrap_angle(turn + start)
    length = materialise(chord * (1 + (2 * start**2 + 2 * end**2 - start * end) / 30))

    arc = (end - start) / _floor_length(length, TO_TURN, vehicle, dt)
    off_arc = 3 * (start + end) * length / _floor_length(length, TO_MOVE_OVER, vehicle, dt) ** 2
    return _make_control(vehicle, onward * length, gear * (arc - off_arc), time_left, dt)


def aim_at_point(
    vehicle: Vehicles, point: Vector, onward: Vector, time_left: Scalar, dt: float
) -> Control:
    """Returns the control along the arc that takes the centre of the box through `point`.

    `onward` is the direction in which the path leaves that point.
    """
    ahead, left = point
    squared = ahead**2 + left**2 + 1e-8
    chord = jnp.sqrt(squared)
    aim = _floor_length(ahead, TO_TURN, vehicle, dt)
    forwards = 2 * left / (aim**2 + left**2 + aim * vehicle.wheelbase)

    # In reverse, steering the centre is unstable. The rear axle leads, and aims beyond the point.
    beyond = vehicle.wheelbase / 2 + _floor_length(-ahead, TO_MOVE_OVER, vehicle, dt) + ahead
    beyond /= jnp.sqrt(onward[0] ** 2 + onward[1] ** 2 + 1e-4)
    x, y = ahead + vehicle.wheelbase / 2 + beyond * onward[0], left + beyond * onward[1]
    backwards = 2 * y / jnp.maximum(x**2 + y**2, TO_TURN[0] ** 2)

    curvature = materialise(jnp.where(ahead < 0, backwards, forwards))
    length = chord * (1 + jnp.minimum(curvature**2 * squared, 4) / 24)
    distance = length * clamp(SQUARE_ON * ahead / chord, -1, 1)
    return _make_control(vehicle, distance, curvature, time_left, dt)


def predict(vehicle: Vehicles, control: Control, seconds: Float[Array, "*times"]) -> Vehicles:
    """Returns where `control` would take a vehicle, in its present frame. Braking ends at rest."""
    zero, lock = jnp.zeros_like(vehicle.x), vehicle.max_steering
    steering = clamp(control.steering, -lock, lock)
    start = vehicle.replace(x=zero, y=zero, heading=zero, steering=steering, max_reverse_speed=zero)
    return bicycle.advance(start, control, seconds)


def _sign(value: Scalar) -> Scalar:
    return jnp.where(value < 0, -1, 1).astype(value.dtype)


def _floor_length(
    length: Scalar, least: tuple[float, float], vehicle: Vehicles, dt: float
) -> Scalar:
    metres, seconds = least
    return jnp.maximum(jnp.maximum(length, metres), max(seconds, 2 * dt) * jnp.abs(vehicle.speed))


def _make_control(
    vehicle: Vehicles, distance: Scalar, curvature: Scalar, time_left: Scalar, dt: float
) -> Control:
    side = _sign(distance)
    speed, distance = side * vehicle.speed, side * distance  # as if the target were ahead
    most = (
        HARDEST_CORNERING * comfort.find_force_scale(vehicle.friction) / jnp.maximum(speed**2, 1e-2)
    )
    # Moving away from the target, it brakes in a straight line.
    curvature = jnp.where(speed < -0.01, 0, clamp(curvature, -most, most))
    steering = materialise(jnp.arctan(vehicle.wheelbase * curvature))
    bend = jnp.abs(bicycle.to_curvature(vehicle, steering))
    push = jnp.where(
        time_left > dt / 2,
        _arrive_on_time(speed, distance, jnp.maximum(time_left, dt / 2), dt),
        _come_to_rest(vehicle, speed, distance, bend, side, dt),
    )
    return materialise(Control(side * push, steering))


def _arrive_on_time(speed: Scalar, distance: Scalar, time: Scalar, dt: float) -> Scalar:
    """Returns the steady acceleration that covers `distance` in `time`, or stops there sooner."""
    steady = 2 * (distance / time - speed) / jnp.maximum(time, 2 * dt)
    stop = -jnp.minimum(speed**2 / jnp.maximum(2 * distance, 1e-6), speed / dt)
    return jnp.where(2 * distance < speed * time, stop, steady)


def _come_to_rest(
    vehicle: Vehicles, speed: Scalar, distance: Scalar, bend: Scalar, side: Scalar, dt: float
) -> Scalar:
    """Returns the acceleration to the top speed from which it can still stop after this tick."""
    braking = LATE_BRAKING * jnp.where(
        side > 0, find_max_braking(vehicle), vehicle.max_acceleration
    )
    room = jnp.maximum(distance - speed * dt / 2 - ARRIVED, 0)
    wanted = jnp.sqrt((braking * dt / 2) ** 2 + 2 * braking * room) - braking * dt / 2
    wanted = jnp.minimum(wanted, jnp.sqrt(LATE_CORNERING / jnp.maximum(bend, 1e-6)))
    return (wanted - speed) / dt
