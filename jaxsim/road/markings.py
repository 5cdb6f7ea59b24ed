"""The shapes on a map's roads: lane lines, stop and give-way lines, crossings and signal lamps."""

from dataclasses import dataclass

import numpy as np
import shapely
from shapely.ops import substring

from jaxsim.maps import Connection, Crossing, Lane, LaneGraph
from jaxsim.maps.right_of_way import ONCOMING
from jaxsim.maps.rules import NO_SIGNAL
from jaxsim.reading.polyline import (
    Vector,
    direction,
    left_of,
    resample,
    segment_headings,
    stations,
    wrap,
)

LINE, STRIPE, LAMP = 0.4, 0.5, 0.9  # metres thick
GIVE_WAY_DASHES = 4  # across a lane
MOST_SHIFT = 4.0  # metres that a bar of lamps may move
OVERLAP = 0.1  # the share of a bar that may lie on others
DASH, SHORTEST_DASH, SHORTEST_MARKED = 3.0, 1.0, 0.5  # metres long
EVEN = 0.01  # metres by which the width of a lane may vary and count as constant


@dataclass(frozen=True)
class Lamp:
    """The bar on the road that shows the light of one link of a signal."""

    shape: shapely.Polygon
    signal: int
    link: int


def is_marked(lane: Lane) -> bool:
    """Says whether a lane can have painted lines, which seams and very short lanes cannot."""
    return lane.length >= SHORTEST_MARKED and not lane.seam


def make_lane_lines(graph: LaneGraph) -> tuple[list[shapely.LineString], list[shapely.LineString]]:
    """Returns the dashes between each road's lanes, and the divider on its offside."""
    dashes, dividers = [], []
    for members in graph.roads.values():
        for index in members:
            lane = graph.lanes[index]
            if not is_marked(lane) or lane.junction is not None:
                continue
            for border in shapely.get_parts(_make_border(lane, -1 if graph.left_hand else 1)):
                if index == members[-1]:
                    dividers.append(border)
                else:
                    starts = np.arange(0, border.length - SHORTEST_DASH, 3 * DASH)
                    dashes += [substring(border, s, s + DASH) for s in starts]
    return dashes, dividers


def _make_border(lane: Lane, side: int) -> shapely.Geometry:
    """Returns the lane's left edge for a `side` of 1, and its right edge for -1."""
    offsets = side * lane.widths / 2
    if np.ptp(lane.widths) < EVEN:
        return shapely.LineString(lane.centreline).offset_curve(offsets.mean())
    # Files have kinks and tiny steps, so the direction is taken over about a lane's width.
    along = stations(lane.centreline)
    reach = np.minimum(lane.widths / 2, np.minimum(along, along[-1] - along)).clip(min=EVEN)
    behind, ahead = (resample(lane.centreline, along, along + x * reach) for x in (-1, 1))
    forwards = np.exp(1j * np.angle((ahead - behind) @ [1, 1j]))
    points = lane.centreline @ [1, 1j] + 1j * forwards * offsets
    kept = [points[0]]
    for point, forward in zip(points[1:], forwards[1:], strict=True):
        if ((point - kept[-1]) / forward).real > 0:  # inside a sharp bend, the edge would loop
            kept.append(point)
    return shapely.LineString([(x.real, x.imag) for x in kept] if len(kept) > 1 else None)


def make_stop_lines(graph: LaneGraph, dashes: int, thinnest: float = 0.0) -> list[shapely.Polygon]:
    """Returns a solid line at each sign or signal, and so many `dashes` where a lane gives way."""
    shapes, ahead = [], _find_line_extent(thinnest)
    for source, ways in _group_by_source(graph).items():
        lane = graph.lanes[source]
        if any(way.sign != "none" or way.signal != NO_SIGNAL for way in ways):
            shapes.append(_make_end_bar(lane, 0.0, 1.0, ahead))
        elif all(_yields_to_side_traffic(graph, way) for way in ways):
            starts = (np.arange(dashes) + 0.2) / dashes
            shapes += [_make_end_bar(lane, at, at + 0.6 / dashes, ahead) for at in starts]
    return shapes


def make_crossing(crossing: Crossing) -> shapely.Polygon:
    """Returns the rectangle that a pedestrian crossing covers."""
    return _make_crossing_bar(crossing, 0.0, _find_axis(crossing)[2])


def make_zebra(crossing: Crossing) -> list[shapely.Polygon]:
    """Returns the stripes of a pedestrian crossing."""
    length = _find_axis(crossing)[2]
    count = max(1, int(length / (2 * STRIPE)))
    middles = length / 2 + 2 * STRIPE * (np.arange(count) - (count - 1) / 2)
    return [_make_crossing_bar(crossing, at - STRIPE / 2, at + STRIPE / 2) for at in middles]


def make_lamps(graph: LaneGraph, thinnest: float = 0.0) -> list[Lamp]:
    """Returns a bar at each kerb of a signalled crossing, and one for each signalled connection.

    Paint them in this order, so that a pedestrian's lamp never hides a driver's.
    """
    found, thickness = [], max(LAMP, thinnest)
    for crossing in graph.crossings:
        if crossing.signal != NO_SIGNAL:
            for kerb in (-thickness, _find_axis(crossing)[2]):
                bar = _make_crossing_bar(crossing, kerb, kerb + thickness)
                found.append(Lamp(bar, crossing.signal, crossing.link))
    # It covers the line and reaches past it, where a waiting car does not hide it.
    (near, far), ways = _find_line_extent(thinnest), list_signalled_ways(graph)
    for source, shift in _separate_lamps(graph, set(ways)).items():
        lane, ahead = graph.lanes[source], (shift + near, shift + max(far, LAMP - LINE))
        for place, way in enumerate(lit := ways[source]):
            bar = _make_end_bar(lane, place / len(lit), (place + 1) / len(lit), ahead)
            found.append(Lamp(bar, way.signal, way.link))
    return found


def list_signalled_ways(graph: LaneGraph) -> dict[int, list[Connection]]:
    """Returns the signalled ways out of each lane that has any, from the rightmost turn."""
    found: dict[int, list[Connection]] = {}
    lit = [way for way in graph.connections if way.signal != NO_SIGNAL]
    for way in sorted(lit, key=lambda way: _measure_turn(graph, way)):
        found.setdefault(way.source, []).append(way)
    return found


def _separate_lamps(graph: LaneGraph, sources: set[int]) -> dict[int, float]:
    """Returns how far forward each lane's bar of lamps must go, so as not to hide another.

    Real maps have lanes of a few centimetres with a signal at both ends. The shorter lane's moves.
    """
    order = sorted(sources, key=lambda source: (-graph.lanes[source].length, source))
    lanes = [graph.lanes[source] for source in order]
    ends = shapely.STRtree([shapely.Point(lane.centreline[-1]) for lane in lanes])
    bars, shifts = np.full(len(lanes), shapely.Polygon()), {}
    for number, lane in enumerate(lanes):
        near = ends.query(ends.geometries[number], "dwithin", lane.widths[-1] + 2 * MOST_SHIFT)
        for shift in np.arange(0, MOST_SHIFT, LAMP):
            bar = _make_end_bar(lane, 0.0, 1.0, (shift - LINE, shift + LAMP - LINE))
            if shapely.area(shapely.intersection(bar, bars[near])).sum() <= OVERLAP * bar.area:
                break
        bars[number], shifts[order[number]] = bar, float(shift)
    return shifts


def _find_line_extent(thinnest: float) -> tuple[float, float]:
    """Returns where a stop line starts and ends, in metres past the end of its lane."""
    extra = max(thinnest - LINE, 0.0) / 2
    return -LINE - extra, extra


def _group_by_source(graph: LaneGraph) -> dict[int, list[Connection]]:
    found: dict[int, list[Connection]] = {}
    for way in graph.connections:
        found.setdefault(way.source, []).append(way)
    return found


def find_heading(lane: Lane) -> float:
    """Returns the heading at the end of a lane."""
    return float(segment_headings(lane.centreline[-2:])[0])


def _measure_turn(graph: LaneGraph, way: Connection) -> float:
    """Returns the radians that a connection turns left. A U-turn goes towards the road's middle."""
    onward = segment_headings(graph.lanes[way.target].centreline[:2])[0]
    lean = -0.3 if graph.left_hand else 0.3
    return float(wrap(onward - find_heading(graph.lanes[way.source]) - lean)) + lean


def _yields_to_side_traffic(graph: LaneGraph, way: Connection) -> bool:
    """Says whether a connection gives way to any but oncoming traffic, and so needs a line."""
    heading = find_heading(graph.lanes[way.source])
    others = [graph.lanes[graph.connections[other].source] for other in way.yields_to]
    return any(abs(wrap(find_heading(other) - heading)) < ONCOMING for other in others)


def _make_end_bar(
    lane: Lane, right: float, left: float, ahead: tuple[float, float]
) -> shapely.Polygon:
    """Returns a bar at the lane's end, between two shares of its width from its right edge."""
    sides = ((right - 0.5) * lane.widths[-1], (left - 0.5) * lane.widths[-1])
    return _make_box(lane.centreline[-1], direction(find_heading(lane)), ahead, sides)


def _make_crossing_bar(crossing: Crossing, near: float, far: float) -> shapely.Polygon:
    """Returns a crossing's full width, between two distances from its first kerb."""
    start, along, _ = _find_axis(crossing)
    return _make_box(start, along, (near, far), (-crossing.width / 2, crossing.width / 2))


def _find_axis(crossing: Crossing) -> tuple[Vector, Vector, float]:
    span = np.subtract(crossing.end, crossing.start)
    length = float(np.hypot(*span))
    return np.array(crossing.start), span / length, length


def _make_box(
    origin: Vector, forward: Vector, ahead: tuple[float, float], sides: tuple[float, float]
) -> shapely.Polygon:
    corners = [(ahead[i], sides[j]) for i, j in ((0, 0), (1, 0), (1, 1), (0, 1))]
    return shapely.Polygon(origin + np.array(corners) @ np.stack([forward, left_of(forward)]))
