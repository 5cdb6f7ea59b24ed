"""The kinematic bicycle, referenced at the centre of the box."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxsim.arrays import cos_sin, materialise, wrap_angle
from jaxsim.vehicles.state import Control, Vehicles

Values = Float[Array, "*vehicles"]


def slip(steering: Values) -> tuple[Values, Values]:
    """cos β and sin β, where β = atan(tan δ / 2) is the angle from the heading to the velocity."""
    cos, sin = cos_sin(steering)
    scale = 1 / jnp.sqrt(cos**2 + sin**2 / 4)
    return materialise((cos * scale, sin * scale / 2))


def lateral_acceleration(vehicle: Vehicles) -> Values:
    return vehicle.speed**2 * 2 * slip(vehicle.steering)[1] / vehicle.wheelbase


def advance(vehicle: Vehicles, control: Control, dt: float) -> Vehicles:
    """Moves a vehicle for `dt` seconds under  ẋ = v cos(ψ + β),  ψ̇ = 2 v sin β / wheelbase.

    Speed and steering change steadily over the step, and the path is the arc of the mean steering
    angle, so steady turning is exact at any `dt`.
    """
    target = jnp.clip(control.steering, -vehicle.max_steering, vehicle.max_steering)
    most = vehicle.max_steering_rate * dt
    steering = materialise(vehicle.steering + jnp.clip(target - vehicle.steering, -most, most))

    push = jnp.clip(control.acceleration, -vehicle.max_braking, vehicle.max_acceleration)
    # A vehicle that was put down above its top speed may keep that speed, but not add to it.
    top = jnp.maximum(vehicle.max_speed, vehicle.speed)
    bottom = jnp.minimum(-vehicle.max_reverse_speed, vehicle.speed)
    speed = materialise(jnp.clip(vehicle.speed + push * dt, bottom, top))
    gained = speed - vehicle.speed
    pushing = jnp.abs(push) > 1e-6
    time_changing = jnp.where(pushing, gained / jnp.where(pushing, push, 1), dt)
    distance = speed * dt - gained * time_changing / 2

    cos_slip, sin_slip = slip((vehicle.steering + steering) / 2)
    turn = materialise(distance * 2 * sin_slip / vehicle.wheelbase)
    chord = distance * (1 - turn**2 / 24 + turn**4 / 1920)
    cos, sin = cos_sin(vehicle.heading + turn / 2)
    x = vehicle.x + chord * (cos * cos_slip - sin * sin_slip)
    y = vehicle.y + chord * (sin * cos_slip + cos * sin_slip)
    x, y, heading = materialise((x, y, wrap_angle(vehicle.heading + turn)))
    return vehicle.replace(
        x=x, y=y, heading=heading, speed=speed, acceleration=gained / dt, steering=steering
    )
