"""Finds the road between road edges, which are open lines with gaps, on one level or several.

The ground is cut into triangles whose corners are points of the edges and of the lanes. An edge
has the road on its left, so each corner can say whether its triangle is road. No line needs to be
closed: where one ends, the triangles that reach round its end have corners that disagree.
"""

from collections.abc import Sequence

import numpy as np
import shapely
from jaxtyping import Bool, Complex, Int
from scipy.spatial import Delaunay

from jaxsim.logs.scene import Line
from jaxsim.maps.formats.lanelets.overlaps import HEADROOM
from jaxsim.maps.formats.logged.abreast import Samples
from jaxsim.maps.formats.logged.courses import thin
from jaxsim.reading.checks import check_total_length
from jaxsim.reading.polyline import stations

# These are in metres.
TOLERANCE = 0.03  # by which thinning may move an edge
SPACING = 2.5  # at most, between the points of an edge
SAME_POINT = 0.01
WIDEST = 40.0  # of open ground between two edges
BETWEEN_LANES = 12.0  # of open ground between two lanes
EVERY = 2  # of the lanes' samples are corners
STEEPEST = 0.25  # a point that is higher than this slope allows is on another level
FRAME = 100.0  # metres from the map to four outer corners, so that points never lie in one line

Places = Complex[np.ndarray, " points"]
Triangles = Int[np.ndarray, "triangles 3"]


def fill_between(edges: Sequence[Line], lanes: Samples) -> shapely.Geometry:
    """Returns the ground that has no edge between it and the road."""
    check_total_length(sum(stations(edge)[-1] for edge in edges) / 2, " by its road edges")
    place, height, behind, ahead = _list_edge_points(edges)
    place, height = np.r_[place, lanes.place[::EVERY]], np.r_[height, lanes.height[::EVERY]]
    local = place - place.mean()
    frame = (abs(local).max() + FRAME) * np.array([1 + 1j, 1 - 1j, -1 + 1j, -1 - 1j])
    corners = np.r_[local, frame]
    mesh = Delaunay(np.c_[corners.real, corners.imag])
    inner = (mesh.simplices < len(place)).all(axis=1)
    is_road = np.zeros(len(inner), bool)
    is_road[inner] = _judge(mesh.simplices[inner], local, height, behind, ahead)

    # Side i of a triangle is opposite its corner i.
    triangle, side = np.nonzero(is_road[:, None] & ~is_road[mesh.neighbors])
    ends = place[mesh.simplices[triangle[:, None], (side[:, None] + [1, 2]) % 3]]
    sides = shapely.linestrings(np.stack([ends.real, ends.imag], axis=-1))
    faces = shapely.get_parts(shapely.polygonize(sides))
    within = shapely.get_coordinates(shapely.point_on_surface(faces)) @ [1, 1j] - place.mean()
    found = mesh.find_simplex(np.c_[within.real, within.imag])
    return shapely.multipolygons(faces[is_road[found]])


def _list_edge_points(edges: Sequence[Line]) -> tuple[Places, np.ndarray, Places, Places]:
    """Returns the edges' points and heights, and the steps to the points behind and ahead.

    A step is 0 at a loose end. Where one edge ends and another begins, they share a point.
    """
    lines = [thin(edge, TOLERANCE) for edge in edges]
    start, end = np.concatenate([x[:-1] for x in lines]), np.concatenate([x[1:] for x in lines])
    counts = np.ceil(np.hypot(*(end - start)[:, :2].T) / SPACING).astype(int)
    segment = np.repeat(np.arange(len(counts)), counts)
    number = np.arange(len(segment)) - (np.cumsum(counts) - counts)[segment]
    share = ((number + np.array([[0], [1]])) / counts[segment])[..., None]
    points = ((1 - share) * start[segment] + share * end[segment]).reshape(-1, 3)
    flat = points[:, 0] + 1j * points[:, 1]
    _, kept, index = np.unique(np.round(flat / SAME_POINT), return_index=True, return_inverse=True)
    place, (first, second) = flat[kept], index.reshape(2, -1)
    first, second = first[first != second], second[first != second]
    behind, ahead = np.zeros((2, len(place)), complex)
    behind[second], ahead[first] = place[first] - place[second], place[second] - place[first]
    return place, points[kept, 2], behind, ahead


def _judge(
    triangles: Triangles, place: Places, height: np.ndarray, behind: Places, ahead: Places
) -> Bool[np.ndarray, " triangles"]:
    """Says which triangles are road: those with a corner for it, and none on its level against."""
    corners, on_lane = place[triangles], triangles >= len(ahead)
    behind, ahead = (np.append(x, 0)[np.minimum(triangles, len(x))] for x in (behind, ahead))
    inwards = corners.mean(axis=1, keepdims=True) - corners
    # The road fills the angle from the step ahead, anticlockwise, to the step behind.
    to_middle, to_behind = (np.angle(x * ahead.conj()) % (2 * np.pi) for x in (inwards, behind))
    is_loose = (behind == 0) | (ahead == 0)
    in_favour = on_lane | ~is_loose & (to_middle < to_behind)
    against = ~in_favour & ~is_loose

    apart = abs(corners[:, :, None] - corners[:, None])
    rise = abs(height[triangles][:, :, None] - height[triangles][:, None])
    level = rise < np.maximum(HEADROOM, STEEPEST * apart)
    unopposed = in_favour & ~(level & against[:, None]).any(axis=2)
    longest = np.where(on_lane[:, :, None] & on_lane[:, None], BETWEEN_LANES, WIDEST)
    return unopposed.any(axis=1) & (apart <= longest).all(axis=(1, 2))
