"""The kinematic bicycle, referenced at the centre of the box."""

from dataclasses import dataclass

import jax.numpy as jnp

from jaxsim.ops import Values, cos_sin, materialise, wrap_angle
from jaxsim.vehicles import limits
from jaxsim.vehicles.dynamics import Dynamics, Turning
from jaxsim.vehicles.state import Control, Vehicles


@dataclass(frozen=True)
class KinematicBicycle(Dynamics):
    """A model whose wheels roll where they point, however hard the turn. It needs no chassis."""

    def advance(
        self, vehicle: Vehicles, chassis: None, control: Control, dt: float
    ) -> tuple[Vehicles, None]:
        return advance(vehicle, control, dt), None

    def turning(self, vehicle: Vehicles, chassis: None) -> Turning:
        lateral_speed = vehicle.speed * compute_slip(vehicle.steering)[1]
        yaw_rate = 2 * lateral_speed / vehicle.wheelbase
        return Turning(yaw_rate, lateral_speed, vehicle.speed * yaw_rate)


def compute_slip(steering: Values) -> tuple[Values, Values]:
    """Returns cos β and sin β, where β = atan(tan δ / 2) is the angle from heading to velocity."""
    cos, sin = cos_sin(steering)
    scale = 1 / jnp.sqrt(cos**2 + sin**2 / 4)
    return materialise((cos * scale, sin * scale / 2))


def to_curvature(vehicle: Vehicles, steering: Values) -> Values:
    """Returns the curvature of the path of the centre of the box, at a steering angle."""
    return 2 * compute_slip(steering)[1] / vehicle.wheelbase


def to_steering(vehicle: Vehicles, curvature: Values) -> Values:
    """Returns the steering angle for a curvature. An impossible one gives nearly a right angle."""
    sin_slip = jnp.clip(curvature * vehicle.wheelbase / 2, -0.999, 0.999)
    return jnp.arctan(2 * sin_slip / jnp.sqrt(1 - sin_slip**2))


def advance(vehicle: Vehicles, control: Control, dt: float | Values) -> Vehicles:
    """Moves a vehicle for `dt` seconds, within its limits but whatever the grip."""
    steering = limits.limit_steering(vehicle, control, dt)
    return roll(vehicle, steering, limits.limit_acceleration(vehicle, control.acceleration), dt)


def roll(vehicle: Vehicles, steering: Values, push: Values, dt: float | Values) -> Vehicles:
    """Moves a vehicle for `dt` seconds under  ẋ = v cos(ψ + β),  ψ̇ = 2 v sin β / wheelbase.

    Speed and steering change steadily over the step, and the path is the arc of the mean steering
    angle, so steady turning is exact at any `dt`.
    """
    steering = materialise(steering)
    unlimited = materialise(vehicle.speed + push * dt)
    speed = materialise(limits.limit_speed(vehicle, vehicle.speed, unlimited))
    gained = speed - vehicle.speed
    cut_short = (speed != unlimited) & (jnp.abs(push) > 1e-6)
    time_changing = jnp.where(cut_short, gained / jnp.where(cut_short, push, 1), dt)
    distance = speed * dt - gained * time_changing / 2

    cos_slip, sin_slip = compute_slip((vehicle.steering + steering) / 2)
    turn = materialise(distance * 2 * sin_slip / vehicle.wheelbase)
    chord = distance * (1 - turn**2 / 24 + turn**4 / 1920)
    cos, sin = cos_sin(vehicle.heading + turn / 2)
    x = vehicle.x + chord * (cos * cos_slip - sin * sin_slip)
    y = vehicle.y + chord * (sin * cos_slip + cos * sin_slip)
    x, y, heading = materialise((x, y, wrap_angle(vehicle.heading + turn)))
    return vehicle.replace(
        x=x, y=y, heading=heading, speed=speed, acceleration=gained / dt, steering=steering
    )
