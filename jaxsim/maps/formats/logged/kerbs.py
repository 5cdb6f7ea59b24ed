"""Finds the road between road edges, which are open lines with gaps, on one level or several.

The ground is cut into triangles whose corners are points of the edges and of the lanes. An edge
has the road on its left, so each corner can say whether its triangle is road. No line needs to be
closed: where one ends, the triangles that reach round its end have corners that disagree.
"""

from collections.abc import Sequence

import numpy as np
import shapely
from jaxtyping import Bool, Complex, Int
from scipy.spatial import Delaunay, KDTree

from jaxsim.logs.scene import Line
from jaxsim.maps.formats.lanelets.overlaps import HEADROOM
from jaxsim.maps.formats.logged.abreast import Samples
from jaxsim.maps.formats.logged.courses import check_length, thin
from jaxsim.reading.polyline import stations

# These are in metres.
TOLERANCE = 0.03  # by which thinning may move an edge
SPACING = 2.5  # at most, between the points of an edge
SAME_POINT = 0.01
WIDEST = 40.0  # of open ground between two edges
BETWEEN_LANES = 25.0  # of open ground between two lanes
OVER_ROAD = 4.0  # an edge this near a lane of another level passes over or under its road
EVERY = 2  # of the lanes' samples are corners
ATTEMPTS = 4  # at triangles that follow the edges, whose missed steps are halved each time
STEEPEST = 0.25  # a point that is higher than this slope allows is on another level
FRAME = 100.0  # metres from the map to four outer corners, so that points never lie in one line

Places = Complex[np.ndarray, " points"]
Triangles = Int[np.ndarray, "triangles 3"]
Steps = Int[np.ndarray, "steps 2"]  # from one point of an edge to the next


def fill_between(edges: Sequence[Line], lanes: Samples) -> shapely.Geometry:
    """Returns the ground that has no edge between it and the road."""
    check_length("road edges", sum(stations(edge)[-1] for edge in edges))
    origin = lanes.place.mean()  # Qhull squares the coordinates, so they must be small
    points, steps = _drop_stacked(*_list_edge_points(edges), lanes)
    if not len(steps):
        return shapely.MultiPolygon()
    points = points - [origin.real, origin.imag, 0]
    centres = np.c_[(lanes.place - origin).real, (lanes.place - origin).imag, lanes.height][::EVERY]
    # A corner close to an edge would get triangles that reach across it.
    centres = centres[KDTree(points).query(centres, distance_upper_bound=SPACING)[0] > SPACING]
    size = np.abs(np.concatenate([points, centres])[:, :2]).max() + FRAME
    frame = size * np.array([[1, 1, 0], [1, -1, 0], [-1, 1, 0], [-1, -1, 0]])
    for attempt in range(ATTEMPTS):
        corners = np.concatenate([points, centres, frame])
        mesh = Delaunay(corners[:, :2])
        missed = _flag_missed(mesh.simplices, steps)
        if attempt == ATTEMPTS - 1 or not missed.any():
            break
        middle = len(points) + np.arange(missed.sum())
        points = np.concatenate([points, points[steps[missed]].mean(axis=1)])
        halves = np.c_[steps[missed, 0], middle], np.c_[middle, steps[missed, 1]]
        steps = np.concatenate([steps[~missed], *halves])

    place = corners[:, 0] + 1j * corners[:, 1]
    inner = (mesh.simplices < len(corners) - len(frame)).all(axis=1)
    is_road = np.zeros(len(inner), bool)
    is_road[inner] = _judge(mesh.simplices[inner], place, corners[:, 2], steps, len(points))

    # Side i of a triangle is opposite its corner i.
    triangle, side = np.nonzero(is_road[:, None] & ~is_road[mesh.neighbors])
    sides = corners[mesh.simplices[triangle[:, None], (side[:, None] + [1, 2]) % 3], :2]
    faces = shapely.get_parts(shapely.polygonize(shapely.linestrings(sides)))
    within = shapely.get_coordinates(shapely.point_on_surface(faces))
    road = shapely.multipolygons(faces[is_road[mesh.find_simplex(within)]])
    return shapely.transform(road, lambda xy: xy + np.array([origin.real, origin.imag]))


def _flag_missed(triangles: Triangles, steps: Steps) -> Bool[np.ndarray, " steps"]:
    """Flags the steps along edges that are no triangle's side."""
    sides = triangles.astype(np.int64) << 32 | np.roll(triangles, 1, axis=1)
    return ~np.isin(steps[:, 0] << 32 | steps[:, 1], sides)


def _list_edge_points(edges: Sequence[Line]) -> tuple[Line, Steps]:
    """Returns the edges' points, and the steps between them. Edges that meet share a point."""
    lines = [thin(edge, TOLERANCE) for edge in edges]
    start, end = np.concatenate([x[:-1] for x in lines]), np.concatenate([x[1:] for x in lines])
    counts = np.ceil(np.hypot(*(end - start)[:, :2].T) / SPACING).astype(int)
    segment = np.repeat(np.arange(len(counts)), counts)
    number = np.arange(len(segment)) - (np.cumsum(counts) - counts)[segment]
    share = ((number + np.array([[0], [1]])) / counts[segment])[..., None]
    points = ((1 - share) * start[segment] + share * end[segment]).reshape(-1, 3)
    flat = points[:, 0] + 1j * points[:, 1]
    _, kept, index = np.unique(np.round(flat / SAME_POINT), return_index=True, return_inverse=True)
    steps = index.reshape(2, -1).T.astype(np.int64)
    return points[kept], steps[steps[:, 0] != steps[:, 1]]


def _drop_stacked(points: Line, steps: Steps, lanes: Samples) -> tuple[Line, Steps]:
    """Leaves out the edges above or below another road, since from above it is all one surface."""
    centres = KDTree(np.c_[lanes.place.real, lanes.place.imag])
    near = KDTree(points[:, :2]).sparse_distance_matrix(centres, OVER_ROAD, output_type="ndarray")
    kept = np.ones(len(points), bool)
    kept[near["i"][abs(points[near["i"], 2] - lanes.height[near["j"]]) >= HEADROOM]] = False
    return points[kept], (np.cumsum(kept) - 1)[steps[kept[steps].all(axis=1)]]


def _judge(
    triangles: Triangles, place: Places, height: np.ndarray, steps: Steps, first_of_lanes: int
) -> Bool[np.ndarray, " triangles"]:
    """Says which triangles are road: those with a corner for it, and none on its level against."""
    corners, on_lane = place[triangles], triangles >= first_of_lanes
    to_neighbours, (first, second) = np.zeros((2, len(place)), complex), steps.T
    to_neighbours[0, second] = place[first] - place[second]
    to_neighbours[1, first] = place[second] - place[first]
    behind, ahead = to_neighbours[:, triangles]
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
