"""Actions that mean the same at any speed and in any vehicle, and that cannot be jerky at rest."""

from typing import Any

import jax.numpy as jnp
from pydantic import Field

from jaxsim.actions.base import Action, ActionSpace
from jaxsim.actions.spec import ActionSpec
from jaxsim.config import Settings
from jaxsim.ops import Scalar
from jaxsim.road import RoadMap
from jaxsim.vehicles import Control, Vehicles, bicycle
from jaxsim.vehicles.state import Intent

LEVELS = 7  # of braking, and of power
HOLD, CREEP = -2, 0.3  # the level that the autopilot stands at, and the m/s under which it does
SLOWEST = 5.0  # m/s; below this, an action asks for the curvature that it would at this speed


class SmoothActions(Settings, ActionSpace):
    """Takes one of 15 levels of acceleration, and the acceleration to the left from -1 to 1.

    Levels let a policy be torn between going and stopping without taking their mean. Braking
    starts as gently as power does, and grows with its square to the vehicle's most. The
    wheels turn towards the curve that is asked for only as the vehicle rolls.
    """

    max_lateral: float = Field(default=6.0, gt=0, le=100)  # m/s²
    steering_lag: float = Field(default=0.5, gt=0, le=100)  # metres in which 63% of a turn is made

    @property
    def spec(self) -> ActionSpec:
        levels = range(-LEVELS, LEVELS + 1)
        labels = [
            f"{'brake' if n < 0 else 'accelerate'} {abs(n)}" if n else "coast" for n in levels
        ]
        names = ("acceleration", "lateral_acceleration")
        return ActionSpec(names, (len(levels),), labels=(tuple(labels),))

    def to_control(
        self, road: RoadMap, vehicle: Vehicles, memory: Any, action: Action, dt: float
    ) -> tuple[Control, Any]:
        power, brakes = _find_slopes(vehicle)
        pedal = jnp.where(action[0] < 0, 0, action[0] / LEVELS - 1)
        push = jnp.maximum(pedal, 0) * vehicle.max_acceleration
        push += jnp.minimum(pedal, 0) * (power - brakes * pedal)
        wanted = bicycle.to_steering(vehicle, action[1] * self._find_range(vehicle))
        wanted = jnp.clip(wanted, -vehicle.max_steering, vehicle.max_steering)
        share = 1 - jnp.exp(-jnp.abs(vehicle.speed) * dt / self.steering_lag)
        return Control(push, vehicle.steering + share * (wanted - vehicle.steering)), memory

    def from_control(self, road: RoadMap, vehicle: Vehicles, memory: Any, intent: Intent) -> Action:
        (power, brakes), slowing = _find_slopes(vehicle), jnp.maximum(-intent.acceleration, 0)
        push = jnp.maximum(intent.acceleration, 0) / vehicle.max_acceleration
        push -= 2 * slowing / (power + jnp.sqrt(power**2 + 4 * brakes * slowing))
        steer = bicycle.to_curvature(vehicle, intent.steering) / self._find_range(vehicle)
        level = jnp.round(jnp.clip(push, -1, 1) * LEVELS)
        # It stands on the brake, since a pupil that erred a little from coasting would creep on.
        stands = (vehicle.speed < CREEP) & (level <= 0) & (vehicle.max_reverse_speed == 0)
        level = jnp.where(stands, jnp.minimum(level, HOLD), level)
        return jnp.stack([level + LEVELS, jnp.clip(steer, -1, 1)])

    def _find_range(self, vehicle: Vehicles) -> Scalar:
        """Returns the curvature of a full turn."""
        return self.max_lateral / jnp.maximum(vehicle.speed**2, SLOWEST**2)


def _find_slopes(vehicle: Vehicles) -> tuple[Scalar, Scalar]:
    """Returns the linear and the square factor of braking, which add up to the vehicle's most."""
    linear = jnp.minimum(vehicle.max_acceleration, vehicle.max_braking)
    return linear, vehicle.max_braking - linear
