"""Actions that name how fast a control changes. Zero leaves it as it is."""

from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
from pydantic import Field

from jaxsim.actions.base import Action, ActionSpace
from jaxsim.actions.direct import to_acceleration, to_fractions
from jaxsim.actions.spec import ActionSpec
from jaxsim.config import Settings
from jaxsim.ops import Scalar
from jaxsim.road import RoadMap
from jaxsim.vehicles import Control, Vehicles, bicycle
from jaxsim.vehicles.state import LONGEST_HOLD, Intent

CATCH_UP = 3.0  # the autopilot's rate for each unit of error; 2 / LONGEST_HOLD would oscillate
SLOWEST = 3.0  # m/s; below this, lateral jerk turns the wheels as it would at this speed


@dataclass(frozen=True)
class SteeringRateActions(ActionSpace):
    """Takes acceleration as `ContinuousActions` does, and -1 to 1 of the top steering rate."""

    @property
    def spec(self) -> ActionSpec:
        return ActionSpec(("acceleration", "steering_rate"))

    def to_control(
        self, road: RoadMap, vehicle: Vehicles, memory: Any, action: Action, dt: float
    ) -> tuple[Control, Any]:
        steering = vehicle.steering + action[1] * vehicle.max_steering_rate * dt
        return Control(to_acceleration(vehicle, action[0]), steering), memory

    def from_control(self, road: RoadMap, vehicle: Vehicles, memory: Any, intent: Intent) -> Action:
        wish = _to_steady_control(vehicle, intent)
        rate = CATCH_UP * (wish.steering - vehicle.steering) / vehicle.max_steering_rate
        return jnp.stack([to_fractions(vehicle, wish)[0], jnp.clip(rate, -1, 1)])


class JerkActions(Settings, ActionSpace):
    """Takes the jerk ahead and to the left, each from -1 to 1 of its maximum."""

    max_jerk: float = Field(default=10.0, gt=0, le=10_000)  # m/s³
    max_lateral_jerk: float = Field(default=10.0, gt=0, le=10_000)

    @property
    def spec(self) -> ActionSpec:
        return ActionSpec(("jerk", "lateral_jerk"))

    def to_control(
        self, road: RoadMap, vehicle: Vehicles, memory: Any, action: Action, dt: float
    ) -> tuple[Control, Any]:
        # It builds on what the vehicle really did, so nothing winds up against a limit.
        push = vehicle.acceleration + action[0] * self.max_jerk * dt
        lateral = _to_lateral(vehicle, vehicle.steering) + action[1] * self.max_lateral_jerk * dt
        curvature = lateral / _square_speed(vehicle.speed + push * dt)
        return Control(push, bicycle.to_steering(vehicle, curvature)), memory

    def from_control(self, road: RoadMap, vehicle: Vehicles, memory: Any, intent: Intent) -> Action:
        wish = _to_steady_control(vehicle, intent)
        # The same curve takes more lateral acceleration as the speed rises.
        soon = vehicle.replace(speed=vehicle.speed + vehicle.acceleration / CATCH_UP)
        lateral = _to_lateral(soon, wish.steering) - _to_lateral(vehicle, vehicle.steering)
        # Held, it may brake more than was asked, but never less: it would roll over a stop line.
        error = wish.acceleration - vehicle.acceleration
        jerk = jnp.minimum(CATCH_UP * error, error / LONGEST_HOLD)
        parts = [jerk / self.max_jerk, CATCH_UP * lateral / self.max_lateral_jerk]
        return jnp.clip(jnp.stack(parts), -1, 1)


def _to_steady_control(vehicle: Vehicles, intent: Intent) -> Control:
    lock = vehicle.max_steering
    return Control(intent.acceleration, jnp.clip(intent.steady_steering, -lock, lock))


def _square_speed(speed: Scalar) -> Scalar:
    return jnp.maximum(speed**2, SLOWEST**2)


def _to_lateral(vehicle: Vehicles, steering: Scalar) -> Scalar:
    """Returns the lateral acceleration that a steering angle gives."""
    return _square_speed(vehicle.speed) * bicycle.to_curvature(vehicle, steering)
