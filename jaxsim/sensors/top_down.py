"""What the sensors that look down on the agent share: their frame, and how it is filled."""

from collections.abc import Callable
from functools import partial

import jax.numpy as jnp
from jaxtyping import Array, Float
from pydantic import Field

from jaxsim.config import Settings
from jaxsim.ops import cos_sin, into_frame
from jaxsim.road import RoadMap, ground
from jaxsim.sensors.base import Size, Stack
from jaxsim.sensors.raster import Boxes
from jaxsim.vehicles import Vehicles

SMALLEST_BOX = 1.5  # pixels; a square of more than √2 always holds a pixel's centre


class TopDown(Settings):
    """Lays out a grid of pixels with the agent at its centre, heading up."""

    size: Size = (84, 84)  # height and width; one number gives a square
    scale: float = Field(default=0.5, ge=0.01, le=100)  # metres for each pixel
    stack: Stack = 1

    def _describe_ground(self, marked: bool) -> tuple[str, Callable[[RoadMap], ground.Ground]]:
        name = f"{'marked' if marked else 'bare'} ground at {self.scale!r} m"
        return name, partial(ground.build_ground, scale=self.scale, marked=marked)

    def _to_pixels(
        self, x: Float[Array, "*n"], y: Float[Array, "*n"], ego: Vehicles
    ) -> tuple[Float[Array, "*n"], Float[Array, "*n"]]:
        """Returns the row and column of each point. Whole numbers are the centres of pixels."""
        ahead, left = into_frame(x - ego.x, y - ego.y, *cos_sin(ego.heading))
        height, width = self.size
        return (height - 1) / 2 - ahead / self.scale, (width - 1) / 2 - left / self.scale

    def _to_boxes(self, vehicles: Vehicles, ego: Vehicles) -> Boxes:
        cos, sin = cos_sin(vehicles.heading - ego.heading)
        length, width = (
            jnp.maximum(metres / self.scale, SMALLEST_BOX)
            for metres in (vehicles.length, vehicles.width)
        )
        return Boxes(*self._to_pixels(vehicles.x, vehicles.y, ego), -cos, -sin, length, width)
