"""Acceleration and steering, as floats or in bins."""

from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool

from jaxsim.actions.base import Action, ActionSpace
from jaxsim.actions.spec import ActionSpec
from jaxsim.ops import Scalar, materialise, take
from jaxsim.road import RoadMap
from jaxsim.vehicles import Control, Vehicles
from jaxsim.vehicles.limits import GRAVITY
from jaxsim.vehicles.state import Intent

NAMES = ("acceleration", "steering")
ACCELERATION_BINS = np.array([-1, -0.5, -0.2, 0, 0.2, 0.5, 1], np.float32)
# Holding a lane takes a hundredth of the range, and a swerve takes all of it.
STEERING_BINS = np.array([np.sign(i) * (abs(i) / 6) ** 2.5 for i in range(-6, 7)], np.float32)


@dataclass(frozen=True)
class ContinuousActions(ActionSpace):
    """Maps -1 to 1 onto full braking to full acceleration, and full right to full left lock."""

    @property
    def spec(self) -> ActionSpec:
        return ActionSpec(NAMES)

    def to_control(
        self, road: RoadMap, vehicle: Vehicles, memory: Any, action: Action, dt: float
    ) -> tuple[Control, Any]:
        steering = action[1] * vehicle.max_steering
        return Control(to_acceleration(vehicle, action[0]), steering), memory

    def from_control(self, road: RoadMap, vehicle: Vehicles, memory: Any, intent: Intent) -> Action:
        return jnp.stack(to_fractions(vehicle, intent))


@dataclass(frozen=True, kw_only=True)
class DiscreteActions(ActionSpace):
    """Offers 7 × 13 bins of acceleration and steering. The neutral choice is (3, 6).

    With `speed_sensitive`, the steering bins span only the angles that a dry road can hold at the
    present speed, so they are as fine on a motorway as in a car park. Otherwise they span the lock.
    """

    speed_sensitive: bool = True

    @property
    def spec(self) -> ActionSpec:
        labels = (
            _label_bins(ACCELERATION_BINS, "brake", "coast", "accelerate"),
            _label_bins(STEERING_BINS, "right", "straight", "left"),
        )
        return ActionSpec(NAMES, (len(ACCELERATION_BINS), len(STEERING_BINS)), labels=labels)

    def mask(self, road: RoadMap, vehicle: Vehicles, memory: Any) -> list[Bool[Array, " choices"]]:
        pushes = _is_possible(vehicle, jnp.asarray(ACCELERATION_BINS))
        return [pushes, jnp.ones(len(STEERING_BINS), bool)]

    def to_control(
        self, road: RoadMap, vehicle: Vehicles, memory: Any, action: Action, dt: float
    ) -> tuple[Control, Any]:
        push, steer = (
            jnp.where((choice >= 0) & (choice < len(bins)), take(jnp.asarray(bins), choice), 0)
            for choice, bins in ((action[0], ACCELERATION_BINS), (action[1], STEERING_BINS))
        )
        push, steer = materialise((jnp.where(_is_possible(vehicle, push), push, 0), steer))
        return Control(to_acceleration(vehicle, push), steer * self._find_range(vehicle)), memory

    def from_control(self, road: RoadMap, vehicle: Vehicles, memory: Any, intent: Intent) -> Action:
        push, steer = to_fractions(vehicle, intent)[0], intent.steering / self._find_range(vehicle)
        # Gentle braking is rounded up: its nearest bin is coasting, which never stops a car.
        push = jnp.where(push < -0.02, jnp.minimum(push, ACCELERATION_BINS[2]), push)
        push = jnp.where(_is_possible(vehicle, push), push, 0)
        push_bin = jnp.abs(ACCELERATION_BINS - push).argmin()
        steer_bin = jnp.abs(STEERING_BINS - steer).argmin()
        return jnp.stack([push_bin, steer_bin]).astype(jnp.int32)

    def _find_range(self, vehicle: Vehicles) -> Scalar:
        """Returns the steering angle of the outermost bin."""
        if not self.speed_sensitive:
            return vehicle.max_steering
        # It does not shrink on a wet road, so that a choice means the same turn on any.
        grip = GRAVITY * jnp.maximum(vehicle.friction, 1)
        angle = grip * vehicle.wheelbase / jnp.maximum(vehicle.speed**2, 1e-6)
        return jnp.minimum(angle, vehicle.max_steering)


def _label_bins(bins: np.ndarray, below: str, zero: str, above: str) -> tuple[str, ...]:
    return tuple(f"{below if x < 0 else above} {abs(x):.0%}" if x else zero for x in bins)


def _is_possible(vehicle: Vehicles, push: Array) -> Array:
    can_slow = vehicle.speed > -vehicle.max_reverse_speed
    can_speed_up = vehicle.speed < vehicle.max_speed
    return ((push >= 0) | can_slow) & ((push <= 0) | can_speed_up)


def to_acceleration(vehicle: Vehicles, push: Scalar) -> Scalar:
    """Returns the acceleration in m/s² for a `push` from -1, full braking, to 1, full power."""
    return push * jnp.where(push >= 0, vehicle.max_acceleration, vehicle.max_braking)


def to_fractions(vehicle: Vehicles, control: Control) -> tuple[Scalar, Scalar]:
    """Returns a control's acceleration and steering as -1 to 1 of the vehicle's limits."""
    scale = jnp.where(control.acceleration >= 0, vehicle.max_acceleration, vehicle.max_braking)
    push, steer = control.acceleration / scale, control.steering / vehicle.max_steering
    return jnp.clip(push, -1, 1), jnp.clip(steer, -1, 1)
