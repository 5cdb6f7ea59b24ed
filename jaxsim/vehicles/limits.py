"""A vehicle's limits, which every dynamics model applies in the same way."""

import jax.numpy as jnp

from jaxsim.ops import Values
from jaxsim.vehicles.state import Control, Vehicles

GRAVITY = 9.81  # m/s²


def find_grip(vehicle: Vehicles) -> Values:
    """Returns the radius of the friction circle, in m/s²."""
    return vehicle.friction * GRAVITY


def find_max_braking(vehicle: Vehicles) -> Values:
    """Returns the deceleration that both the brakes and the tyres can give."""
    return jnp.minimum(vehicle.max_braking, find_grip(vehicle))


def clamp(value: Values, low: Values | float, high: Values | float) -> Values:
    """Clips a value, but one exactly at a limit, as a car at rest is, keeps its whole gradient."""
    return jnp.where(value < low, low, jnp.where(value > high, high, value))


def limit_steering(vehicle: Vehicles, control: Control, dt: float | Values) -> Values:
    """Returns the steering angle after `dt` seconds, within the limits on its size and its rate."""
    target = clamp(control.steering, -vehicle.max_steering, vehicle.max_steering)
    most = vehicle.max_steering_rate * dt
    return clamp(target, vehicle.steering - most, vehicle.steering + most)


def limit_acceleration(vehicle: Vehicles, acceleration: Values) -> Values:
    """Clamps an acceleration to what the engine and the brakes can give."""
    return clamp(acceleration, -vehicle.max_braking, vehicle.max_acceleration)


def limit_speed(vehicle: Vehicles, now: Values, wanted: Values) -> Values:
    """Clamps a `wanted` speed. A vehicle placed above its top speed may keep it, but not gain."""
    top = jnp.where(now > vehicle.max_speed, now, vehicle.max_speed)
    bottom = jnp.where(now < -vehicle.max_reverse_speed, now, -vehicle.max_reverse_speed)
    return clamp(wanted, bottom, top)
