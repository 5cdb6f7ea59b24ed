"""Choose a lane and a speed; a controller does the steering."""

from abc import abstractmethod
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Bool
from pydantic import Field

from jaxsim.actions.base import Action, ActionSpace, is_allowed
from jaxsim.actions.spec import ActionSpec
from jaxsim.config import Settings
from jaxsim.ops import Index, Scalar, materialise, shrink, take, take_each
from jaxsim.road import RoadMap, comfort, paths, tracking
from jaxsim.vehicles import Control, Vehicles, lane_following
from jaxsim.vehicles.on_lanes import FASTEST
from jaxsim.vehicles.state import Intent, make_next_lane

KEEP, LEFT, RIGHT = range(3)
SIDE_LABELS = ("keep", "left", "right")
SPEED_LABELS = ("stop", "quarter", "half", "three quarters", "limit")
SPEEDS = len(SPEED_LABELS)  # evenly from 0 to the limit
CREEP = 1.5  # m/s
STEEPEST = 0.25  # metres sideways for each metre forwards


class Target(struct.PyTreeNode):
    """Holds the controller's own place on the road, which overlapping lanes cannot disturb."""

    lane: Index
    s: Scalar
    shift: Scalar  # metres left of `lane` to aim for; it runs down to zero during a change


class LaneController(ActionSpace):
    """Steers along a lane, for spaces whose first part is (keep, left, right).

    A change, once begun, runs to its end, and further changes are masked until then. A subclass
    gives `spec`, with any further parts, and `target_speed`.
    """

    @abstractmethod
    def target_speed(self, road: RoadMap, vehicle: Vehicles, lane: Index, action: Action) -> Scalar:
        """Returns the speed that the action asks for. Curves and dead ends may lower it."""

    def initial_memory(self, vehicle: Vehicles) -> Target:
        return Target(vehicle.lane, vehicle.s, jnp.zeros_like(vehicle.s))

    def get_followed_lane(self, memory: Target) -> tuple[Index, Scalar]:
        return memory.lane, memory.s

    def mask(
        self, road: RoadMap, vehicle: Vehicles, memory: Target
    ) -> list[Bool[Array, " choices"]]:
        return [_mask_sides(road, memory), *super().mask(road, vehicle, memory)[1:]]

    def repeated(self, action: Action) -> Action:
        """Keeps the lane, so that only a decision starts a change, however soon one ends."""
        return jnp.where(np.arange(len(action)) == 0, KEEP, action)

    def to_control(
        self, road: RoadMap, vehicle: Vehicles, memory: Target, action: Action, dt: float
    ) -> tuple[Control, Target]:
        target = _update_target(road, vehicle, memory, action[0].astype(jnp.int32), dt)
        ahead = lane_following.find_look_ahead(vehicle, dt)
        slope = jnp.minimum(STEEPEST, comfort.LANE_CHANGE_SPEED / jnp.maximum(vehicle.speed, 1))
        aim = shrink(target.shift, slope * ahead)
        steering = lane_following.steer_towards(road, vehicle, target.lane, target.s + ahead, aim)

        wanted = self.target_speed(road, vehicle, target.lane, action)
        allowed = lane_following.find_comfortable_speed(road, vehicle, target.lane, target.s)
        on_a_lane = target.lane >= 0
        speed = jnp.where(on_a_lane, jnp.minimum(wanted, allowed), 0)
        push = lane_following.track_speed(vehicle, speed, dt)
        control = Control(push, jnp.where(on_a_lane, steering, 0))
        shift = shrink(target.shift, slope * jnp.abs(vehicle.speed) * dt)
        return materialise((control, target.replace(shift=shift)))


@dataclass(frozen=True)
class LaneActions(LaneController):
    """Offers (keep, left, right) × five target speeds. The neutral choices keep lane and speed."""

    @property
    def spec(self) -> ActionSpec:
        return ActionSpec(("lane", "speed"), (3, SPEEDS), labels=(SIDE_LABELS, SPEED_LABELS))

    def target_speed(self, road: RoadMap, vehicle: Vehicles, lane: Index, action: Action) -> Scalar:
        limit = take(road.tables.lanes.speed_limit, lane)
        chosen = limit * action[1].astype(jnp.float32) / (SPEEDS - 1)
        return jnp.where((action[1] >= 0) & (action[1] < SPEEDS), chosen, vehicle.speed)

    def from_control(
        self, road: RoadMap, vehicle: Vehicles, memory: Target, intent: Intent
    ) -> Action:
        fraction = intent.speed / jnp.maximum(vehicle.speed_limit, 0.1)
        level = jnp.floor(fraction * (SPEEDS - 1) + 1e-3)
        # The slowest target is too fast to close up a queue, so it is taken in bursts.
        level = jnp.where(intent.speed > vehicle.speed + CREEP, jnp.maximum(level, 1), level)
        choices = [_choose_side(road, vehicle, memory, intent), jnp.clip(level, 0, SPEEDS - 1)]
        return jnp.stack([choice.astype(jnp.int32) for choice in choices])


class LaneSpeedActions(Settings, LaneController):
    """Takes a choice of (keep, left, right), and a target speed in m/s."""

    max_speed: float = Field(default=50.0, gt=0, le=1000)

    @property
    def spec(self) -> ActionSpec:
        return ActionSpec(("lane", "speed"), (3,), ((0, self.max_speed),), (SIDE_LABELS,))

    def target_speed(self, road: RoadMap, vehicle: Vehicles, lane: Index, action: Action) -> Scalar:
        return action[1]

    def lapsed(self, vehicle: Vehicles) -> Action:
        return super().lapsed(vehicle).at[1].set(vehicle.speed)

    def from_control(
        self, road: RoadMap, vehicle: Vehicles, memory: Target, intent: Intent
    ) -> Action:
        command = _choose_side(road, vehicle, memory, intent).astype(jnp.float32)
        return jnp.stack([command, jnp.clip(intent.speed, 0, self.max_speed)])


def _mask_sides(road: RoadMap, memory: Target) -> Bool[Array, " 3"]:
    lane = take_each(road.tables.lanes, memory.lane)
    free = (memory.shift == 0) & (memory.lane >= 0)
    side = jnp.arange(3, dtype=jnp.int32)  # stacking the three would cost a GPU a kernel
    return (side == KEEP) | free & (jnp.where(side == LEFT, lane.left, lane.right) >= 0)


def _choose_side(road: RoadMap, vehicle: Vehicles, memory: Target, intent: Intent) -> Index:
    side = jnp.where(intent.lane_change > 0, LEFT, jnp.where(intent.lane_change < 0, RIGHT, KEEP))
    possible = is_allowed(side, _mask_sides(road, memory)) & (memory.lane == vehicle.lane)
    return jnp.where(possible, side, KEEP)


def _update_target(
    road: RoadMap, vehicle: Vehicles, memory: Target, command: Index, dt: float
) -> Target:
    """Brings the target up to where the vehicle now is, and moves it over if told to."""
    tables, x, y = road.tables, vehicle.x, vehicle.y
    next_lane, hops = make_next_lane(tables, vehicle), road.count_hops(FASTEST * dt)
    s, _, _ = paths.project(tables, memory.lane, memory.s, x, y)
    lane, s, _, _ = tracking.follow(tables, memory.lane, s, x, y, next_lane, hops)
    row = take_each(tables.lanes, lane)
    s = materialise(jnp.clip(s, 0, row.length))

    other = materialise(jnp.where(command == LEFT, row.left, row.right))
    change = is_allowed(command, _mask_sides(road, memory))
    change &= (command != KEEP) & (other >= 0)
    other_s = paths.project_beside(tables, lane, s, other, x, y)
    _, offset, _ = paths.project(tables, other, other_s, x, y)
    return materialise(
        Target(
            lane=jnp.where(change, other, jnp.where(memory.lane >= 0, lane, -1)),
            s=jnp.where(change, other_s, s),
            shift=jnp.where(change, offset, memory.shift),
        )
    )
