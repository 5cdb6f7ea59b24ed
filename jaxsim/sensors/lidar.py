"""Distances along a fan of rays."""

from collections.abc import Callable
from functools import partial
from math import tau
from typing import Literal

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from pydantic import Field, field_validator

from jaxsim.config import Settings
from jaxsim.ops import Index, cos_sin, into_frame, materialise
from jaxsim.road import RoadMap
from jaxsim.road.nearby import Nearby, Outline
from jaxsim.sensors.base import Feature, Stack, describe_flags
from jaxsim.sensors.first_hits import add_bearings, cast_at_outline, cast_at_vehicles
from jaxsim.sensors.visibility import is_other_on_level
from jaxsim.state import State
from jaxsim.vehicles import Vehicles

Target = Literal["vehicle", "pedestrian", "road_edge"]
ROUNDED = 0.01  # radians by which a typed 2π may be out


class LidarSensor(Settings):
    """Casts level rays from the agent's centre, right to left. Each stops at its first target."""

    rays: int = Field(default=64, gt=0, le=1 << 14)
    range: float = Field(default=50.0, gt=0, le=1000)
    field_of_view: float = tau  # radians, centred on straight ahead
    targets: tuple[Target, ...] = Field(
        default=("vehicle", "pedestrian", "road_edge"), min_length=1
    )
    stack: Stack = 1

    @field_validator("field_of_view")
    @classmethod
    def _at_most_a_turn(cls, angle: float) -> float:
        if not 0 < angle < tau + ROUNDED:
            raise ValueError(f"give radians, above 0 and up to 2π, not {angle:g}")
        return angle

    @field_validator("targets")
    @classmethod
    def _each_once(cls, targets: tuple[Target, ...]) -> tuple[Target, ...]:
        if len(set(targets)) < len(targets):
            raise ValueError(f"name each once, not {list(targets)}")
        return targets

    @property
    def angles(self) -> Float[np.ndarray, " rays"]:
        """Returns the angle of each ray, in radians anticlockwise from straight ahead."""
        if self._is_all_round or self.rays == 1:
            return (np.arange(self.rays) - self.rays // 2) * tau / self.rays
        return np.linspace(-0.5, 0.5, self.rays) * self.field_of_view

    def spec(self) -> dict[str, Feature]:
        distance = Feature((self.rays,), low=0, high=float(np.float32(self.range)))
        flag = describe_flags((self.rays,))
        return {"distance": distance} | dict.fromkeys(self.targets, flag)

    def layers(self) -> dict[str, Callable[[RoadMap], Nearby]]:
        """Returns the function that lists the road edges in range, if they are a target."""
        if "road_edge" not in self.targets:
            return {}
        from jaxsim.road.nearby_lists import list_edges

        return {self._layer: partial(list_edges, reach=self.range)}

    def observe(self, road: RoadMap, state: State, index: Index, ego: Vehicles) -> dict[str, Array]:
        paired = self._is_all_round and self.rays % 2 == 0  # the second half is opposite the first
        angles = self.angles[: self.rays // 2] if paired else self.angles
        ahead, left = (jnp.asarray(part(angles), jnp.float32) for part in (np.cos, np.sin))
        cos, sin = cos_sin(ego.heading)
        fan = (ego.x, ego.y, add_bearings(*into_frame(ahead, left, cos, -sin)))

        everyone = state.vehicles
        wheeled, on_foot = state.split_on_foot(everyone, is_other_on_level(everyone, index, ego))
        found = {
            "vehicle": cast_at_vehicles(*fan, *wheeled),
            "pedestrian": cast_at_vehicles(*fan, *on_foot),
        }
        if "road_edge" in self.targets:
            near = road.layers[self._layer].find_list(ego.x, ego.y, state.map)
            outline = Outline(near.read("x"), near.read("y"), near.read("continues") & near.listed)
            found["road_edge"] = cast_at_outline(*fan, outline)

        found = materialise({name: x.ravel() if paired else x[0] for name, x in found.items()})
        distance, hit = jnp.full(self.rays, self.range, jnp.float32), jnp.int32(-1)
        for number, name in enumerate(self.targets):
            hit = jnp.where(found[name] < distance, number, hit)
            distance = jnp.minimum(found[name], distance)
        return {"distance": distance} | {name: hit == n for n, name in enumerate(self.targets)}

    @property
    def _is_all_round(self) -> bool:
        return self.field_of_view > tau - ROUNDED

    @property
    def _layer(self) -> str:
        return f"edges within {self.range} m"
