"""Turns the outlines in ScenarioNet's maps into lane boundaries and drivable areas."""

import numpy as np
import shapely

from jaxsim.errors import InputError, PastLimit
from jaxsim.logs.scene import Line
from jaxsim.reading.polyline import resample, stations

MARGIN = 30.0  # metres of drivable area that are kept round the lanes; a file has a whole district
SPACING, MOST_POINTS = 2.0, 64  # metres between the points of a boundary
SHORTEST, NEAREST_SIDE = 0.1, 0.8  # metres
MOST_CORNERS = 10_000  # of a lane's outline
MOST_CROSSINGS = 50_000  # of outlines with each other, beyond one for each of their sides
TOLERANCE = 0.01  # metres by which a lane's outline is simplified
SMALLEST_ISLAND = 1.0  # m²; a smaller hole is a crack between two outlines


def find_bounds(outline: Line, centre: Line) -> tuple[Line, Line] | None:
    """Returns a lane's left and right boundary, or None if its outline does not show them.

    They are measured square to the centre line, because in nuScenes that ends short of the outline.
    """
    if not 3 <= len(outline) <= MOST_CORNERS or (along := stations(centre))[-1] < SHORTEST:
        return None
    at = np.linspace(0, along[-1], min(int(along[-1] / SPACING) + 4, MOST_POINTS))
    points = resample(centre, along, at)
    ahead = np.gradient(points[:, :2], axis=0) @ [1, 1j]
    forward = np.exp(1j * np.angle(ahead))[:, None]
    # Each corner as seen from each point: ahead is real, and to the left is imaginary.
    corners = (outline[:, :2] @ [1, 1j] - (points[:, :2] @ [1, 1j])[:, None]) / forward
    following = np.roll(corners, -1, axis=1)
    crosses = (corners.real < 0) != (following.real < 0)
    share = corners.real / np.where(crosses, corners.real - following.real, 1)
    aside = corners.imag + share * (following.imag - corners.imag)
    left, right = (np.where(crosses & (x > 0), x, np.inf).min(axis=1) for x in (aside, -aside))
    # Near a slanting end of the outline, it is that end that is met and not a side.
    if (sound := np.isfinite(left + right) & (np.minimum(left, right) > NEAREST_SIDE)).sum() < 2:
        return None
    normal = np.c_[-forward.imag, forward.real, np.zeros(len(at))]
    left, right = (np.interp(at, at[sound], x[sound])[:, None] for x in (left, right))
    return points + left * normal, points - right * normal


def make_drivable_areas(
    rim: list[Line], paved: list[Line], centres: list[Line]
) -> tuple[Line, ...]:
    """Returns outlines without holes that together are the road, or none if there is no `rim`.

    Args:
        rim: The rings round the road and round its islands, with nothing to tell which is which.
            A ring may come as several pieces in a row.
        paved: The lanes' own outlines. nuPlan's rings leave out some lanes.
        centres: The lanes' centre lines.
    """
    if not (centres and (rings := _join_rings(rim))):
        return ()
    points = np.concatenate(centres)[:, :2]
    window = shapely.box(*points.min(axis=0) - MARGIN, *points.max(axis=0) + MARGIN)
    rims = [shapely.LinearRing(x[:, :2]) for x in rings]
    lanes = [shapely.LinearRing(x[:, :2]) for x in paved if 3 < len(x) <= MOST_CORNERS]
    lanes = list(shapely.simplify(lanes, TOLERANCE, preserve_topology=False)) if lanes else []
    _check_crossings([*rims, *lanes])
    try:
        # The road is what lies inside an odd number of rings.
        parts = _fill(rims, window)
        while len(parts) > 1:
            pairs = shapely.symmetric_difference(parts[:-1:2], parts[1::2])
            parts = [*map(_keep_areas, pairs), *parts[2 * len(pairs) :]]
        road = shapely.union_all([*parts, *_fill(lanes, window)])
        pieces = [piece for part in shapely.get_parts(road) for piece in _cut_open(part)]
    except shapely.errors.GEOSException as error:
        raise InputError(f"the outline of its drivable area is broken ({error})") from None
    corners = (shapely.get_coordinates(x.exterior)[:-1] for x in pieces)
    return tuple(np.c_[x, np.zeros(len(x))] for x in corners)


def _join_rings(pieces: list[Line]) -> list[Line]:
    rings, begun = [], []
    for piece in pieces:
        begun.append(piece)
        if (piece[-1] == begun[0][0]).all():
            rings.append(np.concatenate(begun))
            begun = []
    return [ring for ring in rings if len(ring) > 3]


def _check_crossings(lines: list[shapely.LineString]) -> None:
    """Refuses a tangle, since overlaying lines takes time for each pair of sides that are near."""
    points, line = shapely.get_coordinates(lines, return_index=True)
    sides = shapely.linestrings(np.stack([points[:-1], points[1:]], 1)[line[:-1] == line[1:]])
    tree, budget = shapely.STRtree(sides), MOST_CROSSINGS + len(sides)
    for start in range(0, len(sides), 64):
        some = sides[start : start + 64]
        # Sides that only lie near each other cost far less than those that cross.
        budget -= tree.query(some).shape[1] // 50 + tree.query(some, "crosses").shape[1] // 2
        if budget < 0:
            raise PastLimit("the outlines of its map cross each other too often to be a road")


def _fill(rings: list[shapely.LinearRing], window: shapely.Polygon) -> list[shapely.Geometry]:
    areas = [
        shapely.make_valid(shapely.Polygon(ring.coords)) for ring in rings if len(ring.coords) > 3
    ]
    return [_keep_areas(_keep_areas(area) & window) for area in areas]


def _keep_areas(shape: shapely.Geometry) -> shapely.MultiPolygon:
    parts = shapely.get_parts(shapely.get_parts(shape))
    return shapely.MultiPolygon(list(parts[shapely.area(parts) > 0]))


def _cut_open(area: shapely.Polygon) -> list[shapely.Polygon]:
    """Cuts an area from south to north through each island, which leaves pieces with no holes."""
    if area.is_empty:
        return []
    islands = [x for x in map(shapely.Polygon, area.interiors) if x.area > SMALLEST_ISLAND]
    area = shapely.Polygon(area.exterior, [x.exterior for x in islands])
    _, south, _, north = area.bounds
    inside = shapely.get_x(shapely.point_on_surface(islands)) if islands else ()
    cuts = [shapely.LineString([(x, south - 1), (x, north + 1)]) for x in inside]
    _check_crossings([*shapely.get_rings(area), *cuts])
    faces = shapely.get_parts(shapely.polygonize([shapely.union_all([area.boundary, *cuts])]))
    shapely.prepare(area)
    return list(faces[shapely.contains(area, shapely.point_on_surface(faces))])
