"""A throttle, a brake and a steering wheel."""

from typing import Any

import jax.numpy as jnp
from pydantic import Field

from jaxsim.actions.base import Action, ActionSpace
from jaxsim.actions.spec import ActionSpec
from jaxsim.config import Settings
from jaxsim.ops import Scalar
from jaxsim.road import RoadMap
from jaxsim.vehicles import Control, Vehicles
from jaxsim.vehicles.limits import GRAVITY, clamp
from jaxsim.vehicles.state import Intent


class PedalActions(Settings, ActionSpace):
    """Takes steering and two pedals, 0 to 1. With neither it coasts to rest; it never reverses."""

    rolling_resistance: float = Field(default=0.012, ge=0, le=1)  # of the weight
    drag: float = Field(default=2.6e-4, ge=0, le=1)  # m/s² for each (m/s)²: ρ C A / 2m

    @property
    def spec(self) -> ActionSpec:
        return ActionSpec(("throttle", "brake", "steering"), limits=((0, 1), (0, 1), (-1, 1)))

    def to_control(
        self, road: RoadMap, vehicle: Vehicles, memory: Any, action: Action, dt: float
    ) -> tuple[Control, Any]:
        drive = action[0] * vehicle.max_acceleration
        resistance = action[1] * vehicle.max_braking + self._find_resistance(vehicle)
        # Brakes and resistance oppose the motion, so they stop a vehicle and never turn it back.
        push = clamp(-vehicle.speed / dt, drive - resistance, drive + resistance)
        return Control(push, action[2] * vehicle.max_steering), memory

    def from_control(self, road: RoadMap, vehicle: Vehicles, memory: Any, intent: Intent) -> Action:
        rolling = (vehicle.speed > 0) | (intent.acceleration > 0)
        push = intent.acceleration + jnp.where(rolling, self._find_resistance(vehicle), 0)
        throttle = jnp.clip(push / vehicle.max_acceleration, 0, 1)
        brake = jnp.clip(-push / vehicle.max_braking, 0, 1)
        steer = jnp.clip(intent.steering / vehicle.max_steering, -1, 1)
        return jnp.stack([throttle, brake, steer])

    def _find_resistance(self, vehicle: Vehicles) -> Scalar:
        return self.rolling_resistance * GRAVITY + self.drag * vehicle.speed**2
