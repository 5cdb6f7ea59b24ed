"""The road around the agent, in pieces."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from pydantic import Field

from jaxsim.arrays import Index, cos_sin, into_frame
from jaxsim.config import Settings
from jaxsim.road import RoadMap
from jaxsim.road.nearby import ROAD_EDGE, Nearby
from jaxsim.sensors.base import Feature
from jaxsim.vehicles import Vehicles
from jaxsim.world import State

ROUNDING = 1.001  # allows for that of the rotation


class SegmentSensor(Settings):
    """Straight pieces of centrelines and road edges, in the agent's frame: x ahead, y to the left.

    They are the `count` nearest to the centre of the agent's cell. So a piece within `radius` is
    left out only from a full list, and then no piece in it is farther by over a cell's diagonal.
    """

    entity: ClassVar[str] = "road_segment"

    count: int = Field(128, ge=1, le=1 << 16)
    radius: float = Field(50.0, gt=0, le=1000)
    piece_length: float = Field(10.0, ge=0.5, le=1000)  # the longest
    cell: float = Field(10.0, ge=0.5, le=1000)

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
            "length": Feature(shape, low=0, high=float(np.float32(self.piece_length))),
            "width": Feature(shape, low=0),
            "speed_limit": Feature(shape, low=0),
            "kind": Feature(shape, np.int32, 0, ROAD_EDGE),
            "valid": Feature(shape, np.bool_, 0, 1),
        }

    def layers(self) -> dict[str, Callable[[RoadMap], Nearby]]:
        from jaxsim.road.nearby_lists import nearest_pieces

        return {self._layer: partial(nearest_pieces, **self._listing)}

    def observe(self, road: RoadMap, state: State, index: Index, ego: Vehicles) -> dict[str, Array]:
        piece, valid = road.layers[self._layer].at(ego.x, ego.y, state.map)
        facing = cos_sin(ego.heading)
        x, y = into_frame(piece["x"] - ego.x, piece["y"] - ego.y, *facing)
        cos, sin = into_frame(piece["cos"], piece["sin"], *facing)
        features = piece | {"x": x, "y": y, "cos": cos, "sin": sin}
        return {name: jnp.where(valid, x, 0) for name, x in features.items()} | {"valid": valid}

    @property
    def _listing(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in SegmentSensor.model_fields}

    @property
    def _layer(self) -> str:
        return f"pieces of road {self._listing}"
