"""The shapes on a map's roads: lane lines, stop and give-way lines, crossings and signal lamps."""

from dataclasses import dataclass

import numpy as np
import shapely
from shapely.ops import substring

from jaxsim.maps import Connection, Crossing, Lane, LaneGraph
from jaxsim.maps.polyline import Vector, direction, left_of, segment_headings, wrap
from jaxsim.maps.right_of_way import ONCOMING
from jaxsim.maps.rules import NO_SIGNAL

LINE, STRIPE, LAMP = 0.4, 0.5, 0.9  # metres thick
DASH, SHORTEST_DASH, SHORTEST_MARKED = 3.0, 1.0, 0.5  # metres long
GIVE_WAY_DASHES = 3


@dataclass(frozen=True)
class Lamp:
    shape: shapely.Polygon
    signal: int
    link: int


def is_marked(lane: Lane) -> bool:
    return lane.length >= SHORTEST_MARKED and not lane.seam


def lane_lines(graph: LaneGraph) -> tuple[list[shapely.LineString], list[shapely.LineString]]:
    """The dashes between each road's lanes, and the divider along its side away from the kerb."""
    dashes, dividers = [], []
    for members in graph.roads.values():
        for index in members:
            lane = graph.lanes[index]
            if not is_marked(lane) or lane.junction is not None:
                continue
            inwards = lane.widths.mean() / (-2 if graph.left_hand else 2)
            borders = shapely.get_parts(shapely.LineString(lane.centreline).offset_curve(inwards))
            for border in borders:
                if index == members[-1]:
                    dividers.append(border)
                else:
                    starts = np.arange(0, border.length - SHORTEST_DASH, 3 * DASH)
                    dashes += [substring(border, s, s + DASH) for s in starts]
    return dashes, dividers


def stop_lines(graph: LaneGraph, thinnest: float = 0.0) -> list[shapely.Polygon]:
    """Solid at a sign or a signal, and dashed where a lane gives way."""
    shapes, behind = [], (-max(LINE, thinnest), 0.0)
    for source, ways in _by_source(graph).items():
        lane = graph.lanes[source]
        if any(way.sign != "none" or way.signal != NO_SIGNAL for way in ways):
            shapes.append(_across_end(lane, 0.0, 1.0, behind))
        elif all(_yields_to_side_traffic(graph, way) for way in ways):
            dash = 1 / GIVE_WAY_DASHES
            starts = (np.arange(GIVE_WAY_DASHES) + 0.2) * dash
            shapes += [_across_end(lane, at, at + 0.6 * dash, behind) for at in starts]
    return shapes


def crossing_area(crossing: Crossing) -> shapely.Polygon:
    return _along_crossing(crossing, 0.0, _axis(crossing)[2])


def zebra(crossing: Crossing) -> list[shapely.Polygon]:
    length = _axis(crossing)[2]
    count = max(1, int(length / (2 * STRIPE)))
    middles = length / 2 + 2 * STRIPE * (np.arange(count) - (count - 1) / 2)
    return [_along_crossing(crossing, at - STRIPE / 2, at + STRIPE / 2) for at in middles]


def lamps(graph: LaneGraph, thinnest: float = 0.0) -> list[Lamp]:
    """A bar for each signalled connection, and one at each kerb of a signalled crossing.

    A bar covers a stop line that is at least `thinnest` thick, and reaches past it, where a waiting
    car does not hide it.
    """
    found, line, past = [], max(LINE, thinnest), max(LAMP - LINE, thinnest / 2)
    ahead, thickness = (-line, past), line + past
    for source, ways in _by_source(graph).items():
        lane = graph.lanes[source]
        lit = [way for way in ways if way.signal != NO_SIGNAL]
        lit.sort(key=lambda way: _turn(graph, way))
        for place, way in enumerate(lit):
            bar = _across_end(lane, place / len(lit), (place + 1) / len(lit), ahead)
            found.append(Lamp(bar, way.signal, way.link))
    for crossing in graph.crossings:
        if crossing.signal != NO_SIGNAL:
            for kerb in (-thickness, _axis(crossing)[2]):
                bar = _along_crossing(crossing, kerb, kerb + thickness)
                found.append(Lamp(bar, crossing.signal, crossing.link))
    return found


def _by_source(graph: LaneGraph) -> dict[int, list[Connection]]:
    found: dict[int, list[Connection]] = {}
    for way in graph.connections:
        found.setdefault(way.source, []).append(way)
    return found


def _end_heading(lane: Lane) -> float:
    return float(segment_headings(lane.centreline[-2:])[0])


def _turn(graph: LaneGraph, way: Connection) -> float:
    """Radians to the left. A U-turn goes towards the middle of the road."""
    onward = segment_headings(graph.lanes[way.target].centreline[:2])[0]
    lean = -0.3 if graph.left_hand else 0.3
    return float(wrap(onward - _end_heading(graph.lanes[way.source]) - lean)) + lean


def _yields_to_side_traffic(graph: LaneGraph, way: Connection) -> bool:
    """A turn that only waits for oncoming traffic has no line."""
    heading = _end_heading(graph.lanes[way.source])
    others = [graph.lanes[graph.connections[other].source] for other in way.yields_to]
    return any(abs(wrap(_end_heading(other) - heading)) < ONCOMING for other in others)


def _across_end(
    lane: Lane, right: float, left: float, ahead: tuple[float, float]
) -> shapely.Polygon:
    """A bar at the lane's end, between two shares of its width counted from its right edge."""
    sides = ((right - 0.5) * lane.widths[-1], (left - 0.5) * lane.widths[-1])
    return _box(lane.centreline[-1], direction(_end_heading(lane)), ahead, sides)


def _along_crossing(crossing: Crossing, near: float, far: float) -> shapely.Polygon:
    """Its full width, between two distances from its first kerb."""
    start, along, _ = _axis(crossing)
    return _box(start, along, (near, far), (-crossing.width / 2, crossing.width / 2))


def _axis(crossing: Crossing) -> tuple[Vector, Vector, float]:
    span = np.subtract(crossing.end, crossing.start)
    length = float(np.hypot(*span))
    return np.array(crossing.start), span / length, length


def _box(
    origin: Vector, forward: Vector, ahead: tuple[float, float], sides: tuple[float, float]
) -> shapely.Polygon:
    corners = [(ahead[i], sides[j]) for i, j in ((0, 0), (1, 0), (1, 1), (0, 1))]
    return shapely.Polygon(origin + np.array(corners) @ np.stack([forward, left_of(forward)]))
