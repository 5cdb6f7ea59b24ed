"""A picture of the agent's surroundings from above."""

from collections.abc import Callable
from math import ceil
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, UInt32

from jaxsim.maps.rules import LAMP_COLOURS, LETTERS
from jaxsim.ops import Index, cut, take
from jaxsim.ops.pixels import LUMA, RAISED, paint
from jaxsim.road import RoadMap, ground
from jaxsim.road.tables import SURFACES
from jaxsim.sensors import raster
from jaxsim.sensors.base import Feature
from jaxsim.sensors.route_line import trace_route
from jaxsim.sensors.top_down import SMALLEST_BOX, TopDown
from jaxsim.sensors.visibility import is_other_on_level
from jaxsim.state import State
from jaxsim.vehicles import Vehicles

# In order of brightness, 16 or more levels apart, so that they stay distinct in grayscale.
COLOURS = {
    "off_road": (0, 0, 0),
    "road": (40, 40, 40),
    "crossing": (55, 55, 95),
    "route": (40, 75, 200),
    "red": (255, 30, 30),
    "unlit": (115, 115, 115),
    "yielding_green": (0, 190, 180),
    "pedestrian": (255, 80, 255),
    "vehicle": (90, 195, 255),
    "amber": (255, 190, 0),
    "green": (130, 255, 140),
    "divider": (250, 225, 130),
    "line": (238, 238, 238),
    "ego": (255, 255, 255),
}
LAMPS = LAMP_COLOURS | {"g": "yielding_green"}
ROUTE_PIECE = 3.0  # pixels long
PIECES_AT_ONCE = 14
ROUTE_WIDTH = 1.0  # metres


class CameraSensor(TopDown):
    """Draws the road, its markings, the agent's route, the signals, and everyone on its level."""

    grayscale: bool = False

    def spec(self) -> dict[str, Feature]:
        return {"image": Feature((*self.size, 1 if self.grayscale else 3), np.uint8, 0, 255)}

    def layers(self) -> dict[str, Callable[[RoadMap], Any]]:
        """Returns the function that draws the ground and its markings, once for each road."""
        return dict([self._describe_ground(marked=True)])

    def colours(self) -> dict[str, tuple[int, ...]]:
        """Returns the value of a pixel, for each thing that it can show."""
        if self.grayscale:
            return {name: (round(np.dot(LUMA, colour)),) for name, colour in COLOURS.items()}
        return dict(COLOURS)

    def observe(self, road: RoadMap, state: State, index: Index, ego: Vehicles) -> dict[str, Array]:
        state, ego = jax.lax.stop_gradient((state.replace(key=None), ego))
        tiles = road.layers[self._describe_ground(marked=True)[0]]
        packed = {
            name: np.uint32(int.from_bytes(bytes(colour), "little"))
            for name, colour in self.colours().items()
        }
        codes = ground.sample_codes(tiles, state.map, ego.x, ego.y, ego.heading, self.size)
        # The route passes beneath the lamps, and road users over them.
        users = self._draw_road_users(state, index, ego)
        drawn = [(self._draw_route(road, state, index, ego), packed["route"])]
        drawn += [(bits, packed[name] | RAISED) for name, bits in users.items()]
        layers = [(raster.unpack(bits, self.size), colour) for bits, colour in drawn]
        palette = _make_palette(road, tiles, state, packed)
        return {"image": paint(palette, codes, layers, 1 if self.grayscale else 3)}

    def _draw_route(self, road: RoadMap, state: State, index: Index, ego: Vehicles) -> raster.Bits:
        # Long enough to reach a corner of the image by one right-angled turn.
        pieces = ceil(sum(self.size) / 2 / ROUTE_PIECE)
        spacing = ROUTE_PIECE * self.scale
        x, y = trace_route(road, state.missions, index, ego, pieces + 1, spacing)
        width = max(ROUTE_WIDTH / self.scale, SMALLEST_BOX)
        line = raster.make_strokes(*self._to_pixels(x, y, ego), width)
        return raster.draw(line, jnp.full(pieces, ego.lane >= 0), self.size, PIECES_AT_ONCE)

    def _draw_road_users(self, state: State, index: Index, ego: Vehicles) -> dict[str, raster.Bits]:
        """Returns the pixels of each kind of road user, in the order of painting."""
        everyone = state.vehicles
        others = self._to_boxes(everyone, ego), is_other_on_level(everyone, index, ego)
        wheeled, on_foot = state.split_on_foot(*others)
        found = {"vehicle": raster.draw(*wheeled, self.size)}
        if len(on_foot[1]):
            found["pedestrian"] = raster.draw(*on_foot, self.size)
        own, present = jax.tree.map(lambda x: x[None], (self._to_boxes(ego, ego), ego.present))
        return found | {"ego": raster.draw(own, present, self.size)}


def _make_palette(
    road: RoadMap, tiles: ground.Ground, state: State, packed: dict[str, np.uint32]
) -> UInt32[Array, " codes"]:
    """Returns the colour of each code of the ground, with the signals as they are now."""
    palette = jnp.array([packed[name] for name in SURFACES])
    if state.signals is not None:
        tables, phase = road.tables, state.signals.phase
        first = take(tables.maps.first_program, state.map)
        programs = first + jnp.arange(len(phase), dtype=jnp.int32)
        letters = take(tiles.letters, take(tables.programs.first_phase, programs) + phase)
        if tiles.links_vary:
            links, lamp = take(tiles.sheets.links, state.map), jnp.arange(letters.size, dtype="i4")
            letters = take(letters, (lamp // links, lamp % links))
        lit = jnp.array([packed[LAMPS[letter]] for letter in LETTERS]) | RAISED
        palette = jnp.concatenate([palette, take(lit, letters.ravel().astype(jnp.int32))])
    # With a colour for every byte, reading it needs no clamp.
    return cut(jnp.pad(palette, (0, max(256 - len(palette), 0))))
