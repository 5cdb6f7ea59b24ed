"""The autopilot's wishes, in a form that still works when an action is held for a while."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxsim.road import RoadMap
from jaxsim.traffic import Intent, autopilot
from jaxsim.vehicles import Control, Vehicles, bicycle

LONGEST_HOLD = 0.5  # seconds
# Per second. A rate of this times the error settles under any hold up to the longest.
CATCH_UP = 3.0


def steady(road: RoadMap, vehicle: Vehicles, intent: Intent) -> Control:
    """The intent, with steering that aims far enough ahead to bear a hold or a lag."""
    steering = autopilot.steering(road, vehicle, intent.lane_change, LONGEST_HOLD)
    return Control(
        intent.acceleration, jnp.clip(steering, -vehicle.max_steering, vehicle.max_steering)
    )


def foreseen(vehicle: Vehicles, control: Control, seconds: Float[Array, "*times"]) -> Vehicles:
    """Where `control` would take the vehicle, in its present frame. Braking ends at rest."""
    zero = jnp.zeros_like(vehicle.x)
    start = vehicle.replace(
        x=zero, y=zero, heading=zero, steering=control.steering, max_reverse_speed=zero
    )
    return bicycle.advance(start, control, seconds)
