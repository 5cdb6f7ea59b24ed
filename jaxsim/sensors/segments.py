"""The road around the agent, in pieces."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from pydantic import Field

from jaxsim.config import Settings
from jaxsim.ops import Index, cos_sin, into_frame, take
from jaxsim.road import RoadMap
from jaxsim.road.packed_pieces import (
    DIRECTION,
    ROAD_EDGE,
    SPEED,
    STEPS,
    WIDTH,
    unpack_high,
    unpack_low,
)
from jaxsim.sensors.base import Feature, describe_flags
from jaxsim.state import State
from jaxsim.vehicles import Vehicles

ROUNDING = 1.001  # widens the bounds


class SegmentSensor(Settings):
    """Observes straight pieces of centrelines and road edges, with x ahead and y to the left.

    They are the `count` nearest to the centre of the agent's cell. So a piece within `radius` is
    left out only from a full list, and then no piece in it is farther by over a cell's diagonal.
    """

    entity: ClassVar[str] = "road_segment"

    count: int = Field(default=128, ge=1, le=1 << 16)
    radius: float = Field(default=50.0, gt=0, le=1000)
    piece_length: float = Field(default=10.0, ge=0.5, le=1000)  # the longest
    cell: float = Field(default=10.0, ge=0.5, le=1000)

    def spec(self) -> dict[str, Feature]:
        shape = (self.count,)
        limit = (self.radius + 1.5 * self.cell + self.piece_length / 2) * ROUNDING
        position = Feature(shape, low=-limit, high=limit)
        direction = Feature(shape, low=-ROUNDING, high=ROUNDING)
        return {
            "x": position,
            "y": position,
            "cos": direction,
            "sin": direction,
            "length": Feature(shape, low=0, high=self.piece_length * ROUNDING),
            "width": Feature(shape, low=0),
            "speed_limit": Feature(shape, low=0),
            "kind": Feature(shape, np.int32, 0, ROAD_EDGE),
            "valid": describe_flags(shape),
        }

    def layers(self) -> dict[str, Callable[[RoadMap], Any]]:
        """Returns the functions that list the pieces near each cell, and find their lanes."""
        from jaxsim.road.nearby_lists import find_signed_lanes, list_pieces

        return {
            self._layer: partial(list_pieces, **self._listing),
            f"lanes of {self._layer}": partial(find_signed_lanes, piece_length=self.piece_length),
        }

    def observe(self, road: RoadMap, state: State, index: Index, ego: Vehicles) -> dict[str, Array]:
        near = road.layers[self._layer].find_list(ego.x, ego.y, state.map)
        facing = cos_sin(ego.heading)

        def position() -> tuple[Array, Array]:
            return into_frame(near.read("x") - ego.x, near.read("y") - ego.y, *facing)

        def direction() -> tuple[Array, Array]:
            words = near.read("direction")
            return into_frame(unpack_high(words, DIRECTION), unpack_low(words, DIRECTION), *facing)

        features = {
            "x": position()[0],
            "y": position()[1],
            "cos": direction()[0],
            "sin": direction()[1],
            "length": unpack_high(near.read("size"), self.piece_length / STEPS),
            "width": unpack_low(near.read("size"), WIDTH),
            "speed_limit": unpack_high(near.read("rules"), SPEED),
            "kind": near.read("rules") & 0xFFFF,
            "id": near.read("id"),
        }
        if len(lanes := road.layers[f"lanes of {self._layer}"]):  # a sign may have changed a limit
            lane = take(lanes, features["id"])
            features["speed_limit"] = jnp.where(
                lane < 0, 0, take(road.tables.lanes.speed_limit, lane)
            )
        valid = near.listed
        return {name: jnp.where(valid, x, 0) for name, x in features.items()} | {"valid": valid}

    @property
    def _listing(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in SegmentSensor.model_fields}

    @property
    def _layer(self) -> str:
        return f"pieces of road {self._listing}"
