"""The nearest vehicles and pedestrians."""

from typing import ClassVar

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int
from pydantic import Field, PositiveFloat

from jaxsim.arrays import (
    Flags,
    Index,
    cos_sin,
    into_frame,
    materialise,
    smallest,
    take_each,
    wrap_angle,
)
from jaxsim.config import Settings
from jaxsim.road import RoadMap
from jaxsim.road.levels import on_different_levels
from jaxsim.sensors.base import HALF_TURN, Feature
from jaxsim.sensors.occlusion import in_sight
from jaxsim.vehicles import Vehicles
from jaxsim.world import Roles, State

Places = tuple[Int[Array, " count"], Bool[Array, " count"]]  # rows, and which of them count
LOOK_AHEAD = 5.0  # seconds
NEAR = 6.0  # metres between centres, at which nearness is a half


class _Nearby(Settings):
    """Others on the agent's level, in its frame: x ahead, y to the left."""

    count: int = Field(default=8, ge=1, le=1 << 14)
    radius: PositiveFloat = 100.0
    occlusion: bool = False
    nearest_first: bool = True  # if not, and all fit, they keep their own order, which is cheaper
    approach: bool = False  # also give how each moves against the agent, and how near it will come

    def spec(self) -> dict[str, Feature]:
        shape, limit = (self.count,), self.radius * 1.001  # allows for rounding in the rotation
        return {
            "x": Feature(shape, low=-limit, high=limit),
            "y": Feature(shape, low=-limit, high=limit),
            "heading": Feature(shape, low=-HALF_TURN, high=HALF_TURN),
            "speed": Feature(shape),
            "length": Feature(shape, low=0),
            "width": Feature(shape, low=0),
            **(_approach_spec(shape) if self.approach else {}),
            "valid": Feature(shape, np.bool_, 0, 1),
        }

    def observe(self, road: RoadMap, state: State, index: Index, ego: Vehicles) -> dict[str, Array]:
        row, valid = self._places(state, index, ego)
        sight = {}
        if self.occlusion:
            visible = valid & in_sight(state, index, ego, row)
            if self.nearest_first:  # a gap among the visible ones would give a hidden one away
                place = jnp.arange(self.count, dtype=jnp.int32)
                order = jnp.argsort(jnp.where(visible, place, place + self.count))
                row, valid, visible = row[order], valid[order], visible[order]
            sight = {"visible": visible}

        other = take_each(state.vehicles, row)
        dx, dy, turn = materialise((other.x - ego.x, other.y - ego.y, other.heading - ego.heading))
        x, y = into_frame(dx, dy, *cos_sin(ego.heading))
        features = {
            "x": x,
            "y": y,
            "heading": wrap_angle(turn),
            "speed": other.speed,
            "length": other.length,
            "width": other.width,
        }
        if self.approach:
            features |= _approach(x, y, turn, other.speed, ego.speed)
        features = {name: jnp.where(valid, x, 0) for name, x in features.items()}
        return features | sight | {"valid": valid, "id": other.id}

    def _rows(self, roles: Roles) -> range:
        raise NotImplementedError

    def _places(self, state: State, index: Index, ego: Vehicles) -> Places:
        rows, everyone = self._rows(state.roles), state.vehicles

        def near(other: Vehicles, row: Array) -> tuple[Array, Flags]:
            squared = (other.x - ego.x) ** 2 + (other.y - ego.y) ** 2
            seen = other.present & (row != index) & (row >= rows.start) & (row < rows.stop)
            seen &= (squared <= self.radius**2) & ~on_different_levels(ego.deck, other.deck)
            return squared, seen

        holds_ego = rows.start == 0
        if not rows or (not self.nearest_first and len(rows) - holds_ego <= self.count):
            row = rows.start + jnp.arange(self.count, dtype=jnp.int32)
            row = materialise(jnp.where(holds_ego & (row >= index), row + 1, row))
            return row, materialise(near(take_each(everyone, row), row)[1])
        return smallest(*near(everyone, jnp.arange(len(everyone.x), dtype=jnp.int32)), self.count)


def _approach_spec(shape: tuple[int, ...]) -> dict[str, Feature]:
    unit, share = Feature(shape, low=-1.001, high=1.001), Feature(shape, low=0, high=1)
    return {
        **dict.fromkeys(("cos", "sin"), unit),
        **dict.fromkeys(("vx", "vy"), Feature(shape)),
        "nearness": share,
        "meet_time": Feature(shape, low=0, high=LOOK_AHEAD),
        **dict.fromkeys(("meet_x", "meet_y"), Feature(shape)),
        "meet_nearness": share,
    }


def _approach(x: Array, y: Array, turn: Array, speed: Array, own_speed: Array) -> dict[str, Array]:
    """The two come nearest at `meet_time`, if both keep their velocities."""

    def nearness(x: Array, y: Array) -> Array:
        return 1 / (1 + (x * x + y * y) / NEAR**2)

    cos, sin = cos_sin(turn)
    vx, vy = materialise((speed * cos - own_speed, speed * sin))
    time = jnp.clip(-(x * vx + y * vy) / jnp.maximum(vx * vx + vy * vy, 1e-6), 0, LOOK_AHEAD)
    meet_x, meet_y = materialise((x + vx * time, y + vy * time))
    now = {"cos": cos, "sin": sin, "vx": vx, "vy": vy, "nearness": nearness(x, y)}
    then = {"time": time, "x": meet_x, "y": meet_y, "nearness": nearness(meet_x, meet_y)}
    return now | {f"meet_{name}": value for name, value in then.items()}


class NeighbourSensor(_Nearby):
    """The nearest other road users."""

    entity: ClassVar[str] = "vehicle"
    pedestrians: bool = True  # in a scenario that has the `pedestrians` sensor, false by default

    def _rows(self, roles: Roles) -> range:
        return range(roles.total if self.pedestrians else roles.wheeled)


class PedestrianSensor(_Nearby):
    """The nearest pedestrians."""

    entity: ClassVar[str] = "pedestrian"
    count: int = Field(default=4, ge=1, le=1 << 14)
    radius: PositiveFloat = 50.0

    def _rows(self, roles: Roles) -> range:
        return range(roles.wheeled, roles.total)
