"""Turns the outlines in ScenarioNet's maps into lane boundaries and drivable areas."""

import numpy as np
import shapely

from jaxsim.errors import InputError
from jaxsim.logs.scene import Line
from jaxsim.reading.polyline import resample, stations

MARGIN = 30.0  # metres of drivable area that are kept round the lanes; a file has a whole district
SPACING, MOST_POINTS = 2.0, 64  # metres between the points of a boundary
SHORTEST, NEAREST_SIDE = 0.1, 0.8  # metres
SMALLEST_ISLAND = 1.0  # m²; a smaller hole is a crack between two outlines


def find_bounds(outline: Line, centre: Line) -> tuple[Line, Line] | None:
    """Returns a lane's left and right boundary, or None if its outline does not show them.

    They are measured square to the centre line, because in nuScenes that ends short of the outline.
    """
    if len(outline) < 3 or (along := stations(centre))[-1] < SHORTEST:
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
    try:
        # The road is what lies inside an odd number of rings.
        parts = _fill(rings, window)
        while len(parts) > 1:
            pairs = shapely.symmetric_difference(parts[:-1:2], parts[1::2])
            parts = [*map(_keep_areas, pairs), *parts[2 * len(pairs) :]]
        road = shapely.union_all([*parts, *_fill([x for x in paved if len(x) > 3], window)])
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


def _fill(rings: list[Line], window: shapely.Polygon) -> list[shapely.Geometry]:
    areas = [shapely.make_valid(shapely.Polygon(ring[:, :2])) for ring in rings]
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
    faces = shapely.get_parts(shapely.polygonize([shapely.union_all([area.boundary, *cuts])]))
    shapely.prepare(area)
    return list(faces[shapely.contains(area, shapely.point_on_surface(faces))])
