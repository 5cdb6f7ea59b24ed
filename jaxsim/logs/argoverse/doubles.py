"""Finds where Argoverse 2's tracker saw one object twice.

It often starts a second track on a car before it ends the first, and sees people inside cars. The
data set has no boxes, so that does no harm there. With ours, it would count as a collision.
"""

import numpy as np
import shapely
from jaxtyping import Bool, Float, Int
from scipy.spatial import KDTree

from jaxsim.errors import PastLimit
from jaxsim.reading.polyline import box_corners

DEEP = 0.25  # the share of the smaller box that must be covered; a wrong size covers less
MOST_PAIRS = 1_000_000  # of boxes that are near each other


def flag_doubles(
    frame: Int[np.ndarray, " rows"],
    rank: Int[np.ndarray, " rows"],
    boxes: Float[np.ndarray, "rows 5"],
) -> Bool[np.ndarray, " rows"]:
    """Flags the rows that touch a better track, where those two tracks ever overlap deeply.

    Args:
        rank: A number for the row's track, which is higher for a better one.
        boxes: The x, y, heading, length and width.
    """
    radius = np.hypot(boxes[:, 3], boxes[:, 4]) / 2
    reach = 2 * radius.max(initial=1.0)
    tree = KDTree(np.c_[boxes[:, :2], 2 * reach * frame])
    if tree.count_neighbors(tree, reach) > 2 * MOST_PAIRS:
        raise PastLimit(f"more than the limit of {MOST_PAIRS:,} pairs of its boxes lie together")
    pairs = tree.query_pairs(reach, output_type="ndarray")
    pairs = np.take_along_axis(pairs, rank[pairs].argsort(axis=1), axis=1)
    apart = np.hypot(*(boxes[pairs[:, 0], :2] - boxes[pairs[:, 1], :2]).T)
    pairs = pairs[apart < radius[pairs].sum(axis=1)]
    worse, better = (shapely.polygons(box_corners(*boxes[rows].T)) for rows in pairs.T)
    smaller = np.minimum(shapely.area(worse), shapely.area(better))
    covered = shapely.area(shapely.intersection(worse, better)) / smaller
    couple = rank[pairs] @ [rank.max(initial=0) + 1, 1]
    doubles = np.zeros(len(frame), bool)
    doubles[pairs[(covered > 0) & np.isin(couple, couple[covered > DEEP]), 0]] = True
    return doubles
