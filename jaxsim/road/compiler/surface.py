"""The drivable surface: one exact outline, and the edges of it that pass through each cell."""

import numpy as np
import shapely

from jaxsim.maps import Lane, LaneGraph
from jaxsim.maps.polyline import direction, left_of, segment_headings
from jaxsim.road.compiler.centrelines import Centrelines, Indices
from jaxsim.road.compiler.tiling import CELLS, HALF_DIAGONAL, Points, Tiling
from jaxsim.road.tables import ANCHOR, CELL, Surface, table

CRACK = 0.15  # metres; old SUMO nets leave 0.1 m between lanes, which is not off the road
POTHOLE = 5.0  # m²; a smaller hole, as between two lanes round a sharp corner, is no island
TOLERANCE = 0.003  # metres that simplifying may move the outline
ROUNDING = 0.002  # metres by which float32 can misplace a point across a cell's border


def drivable_area(graph: LaneGraph, lines: Centrelines) -> shapely.Geometry:
    """The union of the lanes and the junction areas."""
    pieces = [_strip(lane) for lane in graph.lanes if lane.length > 0 and not lane.seam]
    for junction in graph.junctions:
        if len(junction.outline) >= 3:
            outline = shapely.Polygon(junction.outline)
            pieces.append(shapely.make_valid(outline, method="structure", keep_collapsed=False))
    for index, lane in enumerate(
        graph.lanes
    ):  # the wedge that opens where two lanes meet at an angle
        leaving = lines.heading[lines.last_segment[index]]
        for successor in lane.successors:
            arriving = lines.heading[lines.first_segment[successor]]
            width = min(lane.widths[-1], graph.lanes[successor].widths[0])
            if abs(np.sin((arriving - leaving) / 2)) * width > CRACK / 2:
                pieces.append(_wedge(lane.centreline[-1], width, leaving, arriving))
    exact = shapely.union_all(pieces)
    sharp = {"join_style": "mitre", "mitre_limit": 50}
    closed = exact.buffer(CRACK / 2, **sharp).buffer(-CRACK / 2, **sharp)
    # Shrinking can cut a slit into the real surface where a crack narrows, so that is put back.
    areas = shapely.get_parts(shapely.union(exact, closed))
    paved = shapely.union_all([_without_potholes(area) for area in areas if area.area > 0])
    paved = shapely.orient_polygons(paved.simplify(TOLERANCE))
    shapely.prepare(paved)
    return paved


def _without_potholes(area: shapely.Polygon) -> shapely.Polygon:
    holes = [ring for ring in area.interiors if shapely.Polygon(ring).area > POTHOLE]
    return shapely.Polygon(area.exterior, holes)


def _strip(lane: Lane) -> shapely.Geometry:
    if np.ptp(lane.widths) < TOLERANCE:
        line = shapely.LineString(lane.centreline)
        return line.buffer(lane.widths[0] / 2, cap_style="flat", quad_segs=12)
    points, widths, headings = lane.centreline, lane.widths, segment_headings(lane.centreline)
    parts = [
        _hull(_across(points[i], widths[i], h), _across(points[i + 1], widths[i + 1], h))
        for i, h in enumerate(headings)
    ]
    parts += [
        _wedge(points[i], widths[i], *headings[i - 1 : i + 1]) for i in range(1, len(headings))
    ]
    return shapely.union_all([part for part in parts if part.area > 0])


def _across(point: np.ndarray, width: float, heading: float) -> Points:
    return point + np.outer([-0.5, 0.5], width * left_of(direction(heading)))


def _wedge(
    point: np.ndarray, width: float, heading: float, next_heading: float
) -> shapely.Geometry:
    return _hull(_across(point, width, heading), _across(point, width, next_heading))


def _hull(*points: Points) -> shapely.Geometry:
    return shapely.multipoints(np.concatenate(points)).convex_hull


def lists(tiling: Tiling, paved: shapely.Geometry) -> tuple[Indices, Surface]:
    """Each cell's row in the `Surface` table, and that table."""
    rings = shapely.get_rings(shapely.get_parts(paved))
    points, ring = shapely.get_coordinates(rings, return_index=True)
    points = points.astype(np.float32).astype(np.float64)  # what the device will see
    follows = ring[1:] == ring[:-1]
    start, end = points[:-1][follows], points[1:][follows]

    pairs = []
    for cell, edge in tiling.cells_near(start, end, HALF_DIAGONAL + ROUNDING):
        centre = tiling.cell_corners(cell) + CELL / 2
        touches = _touches(start[edge] - centre, end[edge] - centre, CELL / 2 + ROUNDING)
        pairs.append((cell[touches], edge[touches]))
    cell, edge = map(np.concatenate, zip(*pairs, strict=True))

    outline = shapely.set_coordinates(shapely.from_wkb(paved.wkb), points)
    shapely.prepare(outline)
    anchor = tiling.cell_corners(np.arange(CELLS, tiling.cell_count)) + np.multiply(ANCHOR, CELL)
    on_road = np.concatenate([np.zeros(CELLS, bool), shapely.contains_xy(outline, *anchor.T)])

    # The device is told which side of each edge the anchor is on, by the edge's direction. Working
    # it out in float32 could disagree with `on_road` and turn a whole cell inside out.
    to_anchor = anchor[cell - CELLS] - start[edge]
    on_right = (left_of((end - start)[edge]) * to_anchor).sum(axis=1) < 0
    row, edges = tiling.shared_lists(cell, edge + on_right * len(start))
    kinds, row = np.unique(row * 2 + on_road, return_inverse=True)
    both_ways = np.concatenate([np.c_[start, end], np.c_[end, start], np.zeros((1, 4))])
    x0, y0, x1, y1 = both_ways.T[:, edges[kinds // 2]]
    return row, table(Surface, anchor_on_road=kinds % 2 == 1, x0=x0, y0=y0, x1=x1, y1=y1)


def _touches(start: Points, end: Points, half: float) -> np.ndarray:
    """Whether each segment meets the square of half side `half` around the origin."""
    boxes_meet = (np.minimum(start, end) <= half) & (np.maximum(start, end) >= -half)
    normal = left_of(end - start)
    return boxes_meet.all(axis=1) & (abs((normal * start).sum(1)) <= half * abs(normal).sum(1))
