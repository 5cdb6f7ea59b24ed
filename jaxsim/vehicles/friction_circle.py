"""The default model: a bicycle whose acceleration stays within the friction circle."""

from dataclasses import dataclass

import jax.numpy as jnp

from jaxsim.ops import Values, materialise
from jaxsim.vehicles import bicycle, limits
from jaxsim.vehicles.limits import clamp
from jaxsim.vehicles.state import Control, Vehicles

CRAWL = 1e-3  # m/s; the least speed that is divided by


@dataclass(frozen=True)
class FrictionCircle(bicycle.KinematicBicycle):
    """Moves as the kinematic bicycle until the tyres run out of grip, and then runs wide.

    `steering` is the angle that the tyres hold, which is less than was asked for at the limit.
    """

    def advance(
        self, vehicle: Vehicles, chassis: None, control: Control, dt: float
    ) -> tuple[Vehicles, None]:
        steering = limits.limit_steering(vehicle, control, dt)
        push = limits.limit_acceleration(vehicle, control.acceleration)
        return bicycle.roll(vehicle, *hold_to_grip(vehicle, steering, push, dt), dt), None


def hold_to_grip(
    vehicle: Vehicles, steering: Values, push: Values, dt: float
) -> tuple[Values, Values]:
    """Returns the steering angle and the acceleration that the tyres can give over one tick.

    The centre travels at the slip angle β to the heading, so turning the wheels bends its path
    too. With s = sin β going from s₀ to s₁ over a distance d, its course turns by
    (s₀ + s₁) d / wheelbase + (s₁ − s₀) / cos β. The speed times that, over `dt`, is its
    acceleration sideways.
    """
    grip = limits.find_grip(vehicle)
    (cos_now, now), (cos_wanted, wanted) = (
        bicycle.compute_slip(vehicle.steering),
        bicycle.compute_slip(steering),
    )
    swing = 2 / (cos_now + cos_wanted)

    speed = jnp.abs(vehicle.speed)
    turn = (now + wanted) * speed * dt / vehicle.wheelbase + (wanted - now) * swing
    # Each is cut to the grip first, or a wild swerve would leave none for the brakes.
    push, sideways = clamp(push, -grip, grip), clamp(speed * turn / dt, -grip, grip)
    push = materialise(push * grip / jnp.sqrt(jnp.maximum(push**2 + sideways**2, grip**2)))

    speed = jnp.maximum(jnp.abs(vehicle.speed + push * dt / 2), CRAWL)
    most_turn = jnp.sqrt(jnp.maximum(grip**2 - push**2, 1e-9)) * dt / speed
    rolled = speed * dt / vehicle.wheelbase
    steady = grip * vehicle.wheelbase / (2 * speed**2)
    straight, reach = now * (swing - rolled) / (swing + rolled), most_turn / (swing + rolled)
    held = materialise(clamp(clamp(wanted, -steady, steady), straight - reach, straight + reach))
    reduced = bicycle.to_steering(vehicle, 2 * held / vehicle.wheelbase)
    return jnp.where(held == wanted, steering, reduced), push
