"""Finds what looks wrong in a lane graph."""

import numpy as np
from jaxtyping import Bool, Float
from scipy.sparse import coo_array
from scipy.sparse.csgraph import breadth_first_order, connected_components
from scipy.spatial import KDTree

from jaxsim.maps.graph import NO_LANE, LaneGraph
from jaxsim.maps.polyline import segment_headings, wrap

NEAR_MISS = 2.0  # metres
WIDE_GAP = 0.3  # metres; a narrower one is only rounding
ALIGNED, REVERSED = np.radians(45), np.radians(135)
NARROW = 1.8  # metres
TRUSTED_LENGTH = 5.0  # a shorter lane may be drawn in any direction
EXAMPLES = 3


def faults(graph: LaneGraph) -> list[str]:
    """A line for each kind of fault, with a count and some of the lanes."""
    lanes = graph.lanes
    found = {
        f"lanes end within {NEAR_MISS:g} m of another's start, with no link": _near_misses(graph),
        f"gaps of over {WIDE_GAP:g} m between linked lanes were closed": [
            lane.seam and lane.length > WIDE_GAP for lane in lanes
        ],
        "lanes cannot be reached, by a link or a lane change": _unreachable(graph),
        "lanes are cut off from the main network": _cut_off(graph),
        "lanes lead into one that points the other way": _reversals(graph),
        f"lanes are nowhere {NARROW:g} m wide": [
            lane.widths.max() < NARROW and lane.length > TRUSTED_LENGTH for lane in lanes
        ],
    }
    lines = []
    for fault, flags in found.items():
        if names := [lanes[index].id for index in np.flatnonzero(np.array(flags))]:
            more = ", …" * (len(names) > EXAMPLES)
            lines.append(f"{len(names)} {fault}: {', '.join(names[:EXAMPLES])}{more}")
    return lines


def _end_headings(graph: LaneGraph) -> Float[np.ndarray, "2 lanes"]:
    return np.array([segment_headings(lane.centreline)[[0, -1]] for lane in graph.lanes]).T


def _near_misses(graph: LaneGraph) -> Bool[np.ndarray, " lanes"]:
    """Dead ends where a lane that nothing leads to carries on."""
    (first, last), lanes = _end_headings(graph), graph.lanes
    starts = KDTree([lane.centreline[0] for lane in lanes])
    found = np.zeros(len(lanes), bool)
    for index in (index for index, lane in enumerate(lanes) if not lane.successors):
        found[index] = any(
            other != index
            and not graph.predecessors[other]
            and abs(wrap(first[other] - last[index])) < ALIGNED
            for other in starts.query_ball_point(lanes[index].centreline[-1], NEAR_MISS)
        )
    return found


def _reversals(graph: LaneGraph) -> list[bool]:
    (first, last), lanes = _end_headings(graph), graph.lanes
    return [
        any(
            min(lane.length, lanes[other].length) > TRUSTED_LENGTH
            and abs(wrap(first[other] - last[index])) > REVERSED
            for other in lane.successors
        )
        for index, lane in enumerate(lanes)
    ]


def _ways(graph: LaneGraph, entrances: list[int]) -> coo_array:
    """Links and lane changes, and one more node that leads to the entrances."""
    count = len(graph.lanes)
    pairs = [(count, lane) for lane in entrances] + [
        (index, other)
        for index, lane in enumerate(graph.lanes)
        for other in (*lane.successors, lane.left, lane.right)
        if other != NO_LANE
    ]
    ends = np.array(pairs, np.int32).reshape(-1, 2).T
    return coo_array((np.ones(len(pairs)), tuple(ends)), shape=(count + 1, count + 1))


def _unreachable(graph: LaneGraph) -> Bool[np.ndarray, " lanes"]:
    """From where a road enters the map, or from a circuit."""
    lanes = graph.lanes
    part = connected_components(_ways(graph, []), connection="strong")[1]
    sources = [i for i, x in enumerate(lanes) if any(part[i] == part[s] for s in x.successors)]
    for members in graph.roads.values():
        if lanes[members[0]].junction is None and not any(graph.predecessors[i] for i in members):
            sources += members
    reached = breadth_first_order(_ways(graph, sources), len(lanes), return_predecessors=False)
    return ~np.isin(np.arange(len(lanes)), reached)


def _cut_off(graph: LaneGraph) -> Bool[np.ndarray, " lanes"]:
    part = connected_components(_ways(graph, []), connection="weak")[1][:-1]
    return part != np.bincount(part, [lane.length for lane in graph.lanes]).argmax()
