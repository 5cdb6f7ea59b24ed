"""Works out the ground that vehicles may use, from whatever a scene's map has of it."""

from collections.abc import Sequence

import numpy as np
import shapely

from jaxsim.logs.scene import Line, VectorMap
from jaxsim.maps.formats.logged.abreast import Samples
from jaxsim.maps.formats.logged.courses import check_lines
from jaxsim.maps.formats.logged.kerbs import fill_between
from jaxsim.maps.graph import Lane
from jaxsim.reading.checks import check_extent
from jaxsim.reading.polyline import Points
from jaxsim.reading.report import Report

# These are in metres.
TOLERANCE = 0.05  # by which thinning may move the outline
CRACK = 0.3  # a narrower gap between two outlines is closed
DRIVEWAY_GAP = 2.0  # and so is one between a driveway and its kerb
SHOULDER = 0.5  # beside each lane of a map that has nothing else to tell the road from
HALF_A_CAR, ROOM = 0.9, 1.6  # a lane with less than the first beside its centre gets the second
POTHOLE = 1.0  # m²; a smaller hole is no island, and a smaller patch no road
LANE_POTHOLE = 20.0  # m², where holes are only what lanes leave uncovered


def build_surface(
    map: VectorMap, lanes: Sequence[Lane], samples: Samples, report: Report
) -> tuple[tuple[tuple[Points, ...], ...], tuple[str, ...]]:
    """Returns `LaneGraph.drivable_area`, and a line that says how it was derived, if it was."""
    areas = check_lines("drivable area", map.drivable_areas, 3, report)
    edges = [] if areas else check_lines("road edge", map.road_edges, 2, report)
    driveways = check_lines("driveway", map.driveways, 3, report)
    lines = [*areas, *edges, *driveways, *(lane.centreline for lane in lanes)]
    check_extent("the map", np.concatenate([line[:, :2] for line in lines]))
    paths = np.array([shapely.linestrings(lane.centreline) for lane in lanes])
    half = np.array([lane.widths.max() / 2 for lane in lanes])

    derived, pothole = "", POTHOLE
    if areas:
        road = _close(shapely.union_all(_to_polygons(areas)), CRACK)
    elif edges:
        road, derived = fill_between(edges, samples), "the road is what lies between its edges"
    else:
        road = _close(shapely.union_all(_widen(paths, half + SHOULDER)), CRACK)
        derived = f"the road is its lanes and {SHOULDER:g} m beside them, for want of outlines"
        pothole = LANE_POTHOLE
    road = _make_valid(shapely.simplify(road, TOLERANCE))
    # A lane is road even where the outlines stop short of it, as they do at the scene's border.
    shapely.prepare(inner := _widen(road, -HALF_A_CAR))
    bare = ~shapely.covers(inner, paths)
    beyond = _widen(shapely.difference(paths[bare], inner), np.minimum(half[bare], ROOM))
    more = [*beyond, *(_attach(x, road) for x in _to_polygons(driveways))]
    road = shapely.union(road, shapely.union_all(more)) if more else road
    return _to_outlines(road, pothole), (derived,) * bool(derived)


def _attach(driveway: shapely.Geometry, road: shapely.Geometry) -> shapely.Geometry:
    """Returns a driveway with the strip of kerb that lies between it and the road."""
    near = shapely.intersection(road, _widen(driveway, DRIVEWAY_GAP))
    closed = _close(shapely.union(driveway, _make_valid(near)), DRIVEWAY_GAP)
    return _widen(shapely.union(driveway, _make_valid(closed)), TOLERANCE)


def _to_polygons(outlines: Sequence[Line]) -> np.ndarray:
    return _make_valid(np.array([shapely.Polygon(x[:, :2]) for x in outlines], object))


def _make_valid(shapes: np.ndarray | shapely.Geometry) -> np.ndarray | shapely.Geometry:
    return shapely.make_valid(shapes, method="structure", keep_collapsed=False)


def _widen(shapes: np.ndarray, metres: np.ndarray | float) -> np.ndarray:
    return shapely.buffer(shapes, metres, cap_style="square", join_style="mitre", mitre_limit=2)


def _close(area: shapely.Geometry, gap: float) -> shapely.Geometry:
    """Returns an area with the cracks filled that are narrower than `gap`."""
    return _widen(_widen(area, gap / 2), -gap / 2)


def _to_outlines(road: shapely.Geometry, pothole: float) -> tuple[tuple[Points, ...], ...]:
    found = []
    for part in shapely.get_parts(road):
        if part.area > POTHOLE:
            outline, *holes = shapely.get_rings(part)
            rings = [outline, *(x for x in holes if shapely.Polygon(x).area > pothole)]
            found.append(tuple(shapely.get_coordinates(ring)[:-1] for ring in rings))
    return tuple(found)
