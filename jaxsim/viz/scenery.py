"""A map as shapes to draw: the surface that `on_road` tests, and its markings."""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

import numpy as np
import shapely

from jaxsim.errors import InputError
from jaxsim.maps import Lane, LaneGraph
from jaxsim.road import markings
from jaxsim.road.compiler.surface import get_drivable_area
from jaxsim.viz.canvas import Colour, Surface

GROUND, ASPHALT = (226, 232, 218), (84, 88, 96)
PAINT, DIVIDER, TURN = (240, 240, 240), (235, 200, 90), (120, 150, 190)
ARROW_EVERY = 60.0  # metres
DETAIL = 1.5  # pixels for each metre below which markings would only blur
RED, AMBER, GREEN, YIELDING_GREEN = (235, 45, 45), (255, 185, 0), (40, 220, 80), (20, 150, 70)
LAMP_COLOURS: dict[str, Colour] = {
    **dict.fromkeys("rs", RED),
    **dict.fromkeys("yYuo", AMBER),
    "G": GREEN,
    "g": YIELDING_GREEN,
    "O": (150, 150, 150),
}
_KEPT: "WeakKeyDictionary[LaneGraph, Scenery]" = WeakKeyDictionary()


class Scenery:
    """Holds a map's surface, markings and lamps, indexed so that only those in view are drawn."""

    def __init__(self, graph: LaneGraph) -> None:
        areas = shapely.get_parts(get_drivable_area(graph))
        # An island inside another area's hole must be painted after it.
        self.areas = areas[np.argsort(-shapely.area(shapely.envelope(areas)))]
        dashes, dividers = markings.make_lane_lines(graph)
        driven = [lane for lane in graph.lanes if graph.vehicle_class not in lane.closed_to]
        self.marks = [mark for lane in driven for mark in _mark_directions(lane)]
        self.marks += [(line, PAINT) for line in dashes] + [(line, DIVIDER) for line in dividers]
        self.stripes = [x for crossing in graph.crossings for x in markings.make_zebra(crossing)]
        self.stripes += markings.make_stop_lines(graph, markings.GIVE_WAY_DASHES)
        self._signals, self.lamps = graph.signals, markings.make_lamps(graph)
        self._index = shapely.STRtree([line for line, _ in self.marks])
        self._paint = shapely.STRtree(self.stripes)
        self._lamp_index = shapely.STRtree([lamp.shape for lamp in self.lamps])

    @staticmethod
    def of(graph: LaneGraph) -> "Scenery":
        """Returns the graph's scenery, which is made once and kept as long as the graph is."""
        if graph not in _KEPT:
            _KEPT[graph] = Scenery(graph)
        return _KEPT[graph]

    def draw(self, canvas: Surface) -> None:
        """Draws the road surface, and its markings if the scale is large enough."""
        for area in self.areas:
            for part in shapely.get_parts(shapely.clip_by_rect(area, *canvas.bounds)):
                for ring, shape in enumerate(shapely.get_rings(part)):
                    canvas.polygon(shapely.get_coordinates(shape), GROUND if ring else ASPHALT)
        if canvas.scale >= DETAIL:
            for index in np.sort(self._index.query(shapely.box(*canvas.bounds))):
                line, colour = self.marks[index]
                canvas.line(shapely.get_coordinates(line), colour, 0.15)
            for index in self._paint.query(shapely.box(*canvas.bounds)):
                canvas.polygon(shapely.get_coordinates(self._paint.geometries[index]), PAINT)

    def draw_signals(self, canvas: Surface, letters: Sequence[str]) -> None:
        """Draws the lamps. `letters` holds the current `Phase.state` of each signal."""
        if len(letters) != len(self._signals):
            raise InputError(f"the map has {len(self._signals)} signals, not {len(letters)}")
        for index in np.sort(self._lamp_index.query(shapely.box(*canvas.bounds))):
            lamp = self.lamps[index]
            colour = LAMP_COLOURS[letters[lamp.signal][lamp.link]]
            canvas.polygon(shapely.get_coordinates(lamp.shape), colour)


def _mark_directions(lane: Lane) -> list[tuple[shapely.LineString, Colour]]:
    """Returns arrows along a road's lane, or the centreline of a junction's."""
    if not markings.is_marked(lane):
        return []
    centre = shapely.LineString(lane.centreline)
    if lane.junction is not None:
        return [(centre, TURN)]
    arrows: list[tuple[shapely.LineString, Colour]] = []
    for s in np.arange(min(lane.length, ARROW_EVERY) / 2, lane.length - 1, ARROW_EVERY):
        tail, tip = shapely.get_coordinates(centre.interpolate(np.array([s, s + 1])))
        side = 0.5 * (tip - tail)[::-1] * [-1, 1]
        arrows.append((shapely.LineString([tail + side, tip, tail - side]), PAINT))
    return arrows
