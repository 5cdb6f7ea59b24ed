"""A map's edges and centrelines as short straight pieces, on the host."""

from typing import NamedTuple

import numpy as np
import shapely

from jaxsim.maps import LaneGraph
from jaxsim.road.compiler.centrelines import Centrelines, Indices, Values, expand
from jaxsim.road.compiler.surface import get_drivable_area
from jaxsim.road.compiler.tiling import Points
from jaxsim.road.packed_pieces import JUNCTION_LANE, LANE, ROAD_EDGE

SHORTEST = 1e-6  # metres; less has no direction


class Pieces(NamedTuple):
    """Straight pieces of centrelines or road edges. An edge has no width and no speed limit."""

    start: Points
    end: Points
    width: Values
    speed_limit: Values
    kind: Indices
    lane: Indices  # within its map; -1 for an edge


def cut_edges(graph: LaneGraph, longest: float, tolerance: float = 0.0) -> Pieces:
    """Returns the outline of the surface that `is_on_road` tests, with the road on its left."""
    rings = shapely.get_rings(shapely.get_parts(get_drivable_area(graph)))
    points, ring = shapely.get_coordinates(rings, return_index=True)
    # As lines, because simplifying a ring can drop its first vertex too, and exceed the tolerance.
    start, end, _ = _cut_up(shapely.linestrings(points, indices=ring), longest, tolerance)
    nothing, no_lane = np.zeros(len(start)), np.full(len(start), -1)
    return Pieces(start, end, nothing, nothing, np.full(len(start), ROAD_EDGE), no_lane)


def cut_road(graph: LaneGraph, longest: float, tolerance: float) -> Pieces:
    """Returns the centrelines and then the edges, in pieces of at most `longest` metres."""
    return join_pieces(_cut_lanes(graph, longest, tolerance), cut_edges(graph, longest, tolerance))


def _cut_lanes(graph: LaneGraph, longest: float, tolerance: float) -> Pieces:
    """Returns the centrelines in driving order, but for seams, which have no surface."""
    lines = Centrelines(graph)
    real = np.flatnonzero(~lines.is_seam)
    start, end, line = _cut_up(lines.shapes[real], longest, tolerance)
    lane = real[line]
    backwards = lines.backwards()[lane, None]
    s = shapely.line_locate_point(lines.shapes[lane], shapely.points((start + end) / 2))
    return Pieces(
        start=np.where(backwards, end, start),
        end=np.where(backwards, start, end),
        width=lines.width[lines.segment_at(lane, s)],
        speed_limit=np.array([one.speed_limit for one in graph.lanes], float)[lane],
        kind=np.where(lines.in_junction[lane], JUNCTION_LANE, LANE),
        lane=lane,
    )


def join_pieces(*parts: Pieces) -> Pieces:
    """Concatenates sets of pieces."""
    return Pieces(*map(np.concatenate, zip(*parts, strict=True)))


def _cut_up(lines: np.ndarray, longest: float, tolerance: float) -> tuple[Points, Points, Indices]:
    """Cuts lines into pieces, and returns the start, the end and the line of each."""
    points, line = shapely.get_coordinates(
        shapely.simplify(lines, tolerance) if tolerance else lines, return_index=True
    )
    length = np.hypot(*np.diff(points, axis=0).T)
    real = (line[1:] == line[:-1]) & (length > SHORTEST)
    parts = np.where(real, np.ceil(length / longest), 0).astype(int)
    segment, number = expand(parts)
    # In this form, pieces that meet share their vertex to the last bit.
    along = (np.stack([number, number + 1]) / parts[segment])[..., None]
    start, end = (1 - along) * points[segment] + along * points[segment + 1]
    return start, end, line[segment]
