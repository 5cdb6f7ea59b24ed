"""The road ahead."""

from typing import ClassVar

import jax.numpy as jnp
from jaxtyping import Array
from pydantic import Field

from jaxsim.config import Settings
from jaxsim.ops import Index, cos_sin, into_frame, wrap_angle
from jaxsim.road import RoadMap, paths
from jaxsim.sensors.base import HALF_TURN, Feature, describe_flags
from jaxsim.state import State
from jaxsim.vehicles import Vehicles
from jaxsim.vehicles.state import make_next_lane


class WaypointSensor(Settings):
    """Observes centreline points along the agent's path, in its frame: x ahead, y to the left."""

    entity: ClassVar[str] = "waypoint"
    count: int = Field(default=16, gt=0, le=4096)
    spacing: float = Field(default=2.0, gt=0, le=1000)
    # If set, one path for each of this many lanes of the road.
    paths: int | None = Field(default=None, gt=0, le=64)

    def spec(self) -> dict[str, Feature]:
        shape = (self.count,) if self.paths is None else (self.paths, self.count)
        return {
            "x": Feature(shape),
            "y": Feature(shape),
            "heading": Feature(shape, low=-HALF_TURN, high=HALF_TURN),
            "width": Feature(shape, low=0),
            "speed_limit": Feature(shape, low=0),
            "valid": describe_flags(shape),
        }

    def observe(self, road: RoadMap, state: State, index: Index, ego: Vehicles) -> dict[str, Array]:
        ahead = jnp.arange(self.count, dtype=jnp.float32) * self.spacing
        next_lane = make_next_lane(road.tables, ego)
        hops = road.count_hops((self.count - 1) * self.spacing)
        path = paths.sample_ahead(
            road.tables, ego.lane, ego.s, ego.x, ego.y, ahead, next_lane, hops, self.paths
        )
        x, y = into_frame(path.x - ego.x, path.y - ego.y, *cos_sin(ego.heading))
        return {
            "x": jnp.where(path.valid, x, 0),
            "y": jnp.where(path.valid, y, 0),
            "heading": jnp.where(path.valid, wrap_angle(path.heading - ego.heading), 0),
            "width": path.width,
            "speed_limit": path.speed_limit,
            "valid": path.valid,
        }
