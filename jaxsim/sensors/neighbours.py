"""The nearest vehicles and pedestrians."""

from functools import partial
from typing import Annotated, ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array
from pydantic import Field

from jaxsim.config import Settings
from jaxsim.ops import (
    Flags,
    Index,
    cos_sin,
    cut,
    find_nearest,
    into_frame,
    materialise,
    rolled,
    take,
    wrap_angle,
)
from jaxsim.ops.pairs import Places
from jaxsim.road import RoadMap
from jaxsim.road.levels import on_different_levels
from jaxsim.sensors.base import HALF_TURN, Feature, describe_flags
from jaxsim.sensors.visibility import is_in_sight
from jaxsim.state import RowLayout, State
from jaxsim.vehicles import Vehicles

Count = Annotated[int, Field(ge=1, le=1 << 14)]
Radius = Annotated[float, Field(gt=0, le=1e6)]
SEEN = ("x", "y", "heading", "speed", "length", "width")
HORIZON = 5.0  # seconds ahead in which the nearest approach is sought
NEAR = 6.0  # metres between centres, at which nearness is a half


class _Nearby(Settings):
    """Observes others on the agent's level, in its frame: x ahead, y to the left."""

    count: Count = 8
    radius: Radius = 100.0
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
            **(_describe_approach(shape) if self.approach else {}),
            "valid": describe_flags(shape),
        }

    def observe(self, road: RoadMap, state: State, index: Index, ego: Vehicles) -> dict[str, Array]:
        row, valid = self._find_rows(state, index, ego)
        sight = {}
        if self.occlusion:
            visible = valid & is_in_sight(state, index, ego, row)
            if self.nearest_first:  # a gap among the visible ones would give a hidden one away
                place = jnp.arange(self.count, dtype=jnp.int32)
                order = jnp.argsort(jnp.where(visible, place, place + self.count))
                row, valid, visible = row[order], valid[order], visible[order]
            sight = {"visible": visible}

        fields = {name: getattr(state.vehicles, name) for name in (*SEEN, "id")}
        if self._can_list_all(state.layout):
            seen = {key: self._take_others(state.layout, index, x) for key, x in fields.items()}
        else:  # the cut keeps the masks from becoming a branch around each read
            seen = cut({name: take(x, row) for name, x in fields.items()})
        ids = seen.pop("id")
        x, y = into_frame(seen["x"] - ego.x, seen["y"] - ego.y, *cos_sin(ego.heading))
        turn = seen["heading"] - ego.heading
        features = seen | {"x": x, "y": y, "heading": wrap_angle(turn)}
        if self.approach:
            features |= _predict_approach(x, y, turn, seen["speed"], ego.speed)
        features = {name: jnp.where(valid, x, 0) for name, x in features.items()}
        return features | sight | {"valid": valid, "id": ids}

    def _get_rows(self, layout: RowLayout) -> range:
        raise NotImplementedError

    def _lists(self, walks: Flags) -> Flags:
        raise NotImplementedError

    def _can_list_all(self, layout: RowLayout) -> bool:
        rows = self._get_rows(layout)
        return not rows or (not self.nearest_first and len(rows) - (rows.start == 0) <= self.count)

    def _take_others(self, layout: RowLayout, index: Index, field: Array) -> Array:
        """Returns `field` without the agent's own row. Slices vectorise; a gather does not."""
        first = self._get_rows(layout).start
        field = jnp.pad(field[first:], (0, max(self.count + 1 + first - len(field), 0)))
        if first:
            return field[: self.count]
        is_before = jnp.arange(self.count, dtype=jnp.int32) < index
        return jnp.where(is_before, field[: self.count], field[1 : self.count + 1])

    def _find_rows(self, state: State, index: Index, ego: Vehicles) -> Places:
        rows, everyone = self._get_rows(state.layout), state.vehicles

        def near(other: Vehicles, row: Array) -> tuple[Array, Flags]:
            squared = (other.x - ego.x) ** 2 + (other.y - ego.y) ** 2
            seen = other.present & (row != index) & (row >= rows.start) & (row < rows.stop)
            seen &= (squared <= self.radius**2) & ~on_different_levels(ego.deck, other.deck)
            if state.layout.walking_agents:
                seen &= self._lists(other.walks)
            return squared, seen

        if self._can_list_all(state.layout):
            row = rows.start + jnp.arange(self.count, dtype=jnp.int32)
            row = jnp.where((rows.start == 0) & (row >= index), row + 1, row)
            others = jax.tree.map(partial(self._take_others, state.layout, index), everyone)
            squared, seen = near(others, row)
            return row, rolled(jnp.where(seen, squared, -1)) >= 0
        return find_nearest(
            everyone, ego.x, ego.y, near, self.count, self.radius, state.layout.agents
        )


def _describe_approach(shape: tuple[int, ...]) -> dict[str, Feature]:
    unit, share = Feature(shape, low=-1.001, high=1.001), Feature(shape, low=0, high=1)
    return {
        **dict.fromkeys(("cos", "sin"), unit),
        **dict.fromkeys(("vx", "vy"), Feature(shape)),
        "nearness": share,
        "meet_time": Feature(shape, low=0, high=HORIZON),
        **dict.fromkeys(("meet_x", "meet_y"), Feature(shape)),
        "meet_nearness": share,
    }


def _predict_approach(
    x: Array, y: Array, turn: Array, speed: Array, own_speed: Array
) -> dict[str, Array]:
    """Returns the relative motion, and the nearest approach if both keep their velocities."""

    def nearness(x: Array, y: Array) -> Array:
        return 1 / (1 + (x * x + y * y) / NEAR**2)

    cos, sin = cos_sin(turn)
    vx, vy = materialise((speed * cos - own_speed, speed * sin))
    time = jnp.clip(-(x * vx + y * vy) / jnp.maximum(vx * vx + vy * vy, 1e-6), 0, HORIZON)
    meet_x, meet_y = materialise((x + vx * time, y + vy * time))
    now = {"cos": cos, "sin": sin, "vx": vx, "vy": vy, "nearness": nearness(x, y)}
    then = {"time": time, "x": meet_x, "y": meet_y, "nearness": nearness(meet_x, meet_y)}
    return now | {f"meet_{name}": value for name, value in then.items()}


class NeighbourSensor(_Nearby):
    """Observes the nearest other road users."""

    entity: ClassVar[str] = "vehicle"
    pedestrians: bool = True  # in a scenario that has the `pedestrians` sensor, false by default

    def _get_rows(self, layout: RowLayout) -> range:
        return range(layout.total if self.pedestrians else layout.wheeled)

    def _lists(self, walks: Flags) -> Flags:
        return ~walks | self.pedestrians


class PedestrianSensor(_Nearby):
    """Observes the nearest pedestrians."""

    entity: ClassVar[str] = "pedestrian"
    count: Count = 4
    radius: Radius = 50.0

    def _get_rows(self, layout: RowLayout) -> range:
        return range(0 if layout.walking_agents else layout.wheeled, layout.total)

    def _lists(self, walks: Flags) -> Flags:
        return walks
