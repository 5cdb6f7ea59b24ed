"""The agent's own vehicle."""

from typing import ClassVar

import numpy as np
from jaxtyping import Array

from jaxsim.config import Settings
from jaxsim.ops import Index, take_each, wrap_angle
from jaxsim.road import RoadMap
from jaxsim.sensors.base import HALF_TURN, Feature, describe_flags
from jaxsim.state import State
from jaxsim.vehicles import Vehicles


class EgoSensor(Settings):
    """Observes the agent's own motion, its size, and how it sits in its lane."""

    entity: ClassVar[str] = "ego"

    def spec(self) -> dict[str, Feature]:
        size, flag = Feature(low=0), describe_flags()
        return {
            "speed": Feature(),
            "acceleration": Feature(),
            "steering": Feature(low=-HALF_TURN / 2, high=HALF_TURN / 2),
            "length": size,
            "width": size,
            "lane_offset": Feature(),
            "heading_error": Feature(low=-HALF_TURN, high=HALF_TURN),
            "lane_width": size,
            "speed_limit": size,
            "in_junction": flag,
            "lane_to_left": flag,
            "lane_to_right": flag,
        }

    def observe(self, road: RoadMap, state: State, index: Index, ego: Vehicles) -> dict[str, Array]:
        lane, found = take_each(road.tables.lanes, ego.lane), ego.lane >= 0
        return {
            "speed": ego.speed,
            "acceleration": ego.acceleration,
            "steering": ego.steering,
            "length": ego.length,
            "width": ego.width,
            "lane_offset": ego.offset,
            "heading_error": wrap_angle(ego.heading - ego.lane_heading) * found.astype(np.float32),
            "lane_width": ego.lane_width,
            "speed_limit": ego.speed_limit,
            "in_junction": found & lane.in_junction,
            "lane_to_left": found & (lane.left >= 0),
            "lane_to_right": found & (lane.right >= 0),
            "id": ego.id,
        }
