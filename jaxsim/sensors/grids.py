"""Grids of flags in the camera's frame."""

from collections.abc import Callable
from typing import Any

import jax
from jaxtyping import Array

from jaxsim.ops import Index
from jaxsim.road import RoadMap, ground
from jaxsim.road.tables import ROAD
from jaxsim.sensors import raster
from jaxsim.sensors.base import Feature, describe_flags
from jaxsim.sensors.top_down import TopDown
from jaxsim.sensors.visibility import is_other_on_level
from jaxsim.state import State
from jaxsim.vehicles import Vehicles


class OccupancySensor(TopDown):
    """Gives a grid that is True where another road user is, on the agent's level."""

    def spec(self) -> dict[str, Feature]:
        return {"grid": describe_flags(self.size)}

    def observe(self, road: RoadMap, state: State, index: Index, ego: Vehicles) -> dict[str, Array]:
        everyone, ego = jax.lax.stop_gradient((state.vehicles, ego))
        shown = is_other_on_level(everyone, index, ego)
        bits = raster.draw(self._to_boxes(everyone, ego), shown, self.size)
        return {"grid": raster.unpack(bits, self.size)}


class DrivableSensor(TopDown):
    """Gives a grid that is True on the surface that `on_road` tests."""

    def spec(self) -> dict[str, Feature]:
        return {"grid": describe_flags(self.size)}

    def layers(self) -> dict[str, Callable[[RoadMap], Any]]:
        """Returns the function that draws the bare ground, once for each road."""
        return dict([self._describe_ground(marked=False)])

    def observe(self, road: RoadMap, state: State, index: Index, ego: Vehicles) -> dict[str, Array]:
        tiles = road.layers[self._describe_ground(marked=False)[0]]
        codes = ground.sample_codes(tiles, state.map, ego.x, ego.y, ego.heading, self.size)
        return {"grid": codes == ROAD}
