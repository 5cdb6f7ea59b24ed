"""Counts the parts of a lane graph, and finds what looks wrong in it."""

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.sparse import coo_array
from scipy.sparse.csgraph import breadth_first_order, connected_components
from scipy.spatial import KDTree

from jaxsim.maps.graph import NO_LANE, Lane, LaneGraph
from jaxsim.reading.polyline import resample, segment_headings, stations, wrap

NEAR_MISS = 2.0  # metres
WIDE_GAP = 0.3  # metres; a narrower one is only rounding
ALIGNED, REVERSED = np.radians(45), np.radians(135)
NARROW = 1.8  # metres
TRUSTED_LENGTH = 5.0  # a shorter lane may be drawn in any direction
BESIDE, STEP = 30.0, 10.0  # metres between a road's carriageways at most, and between samples
EXAMPLES = 3


def count_parts(graph: LaneGraph) -> dict[str, int]:
    """Counts the roads, junctions, lanes and other parts as a map's author would.

    Tapers that are only paved do not count, and nor does a lane that bridges a gap make a junction.
    """
    lanes = [lane for lane in graph.lanes if _is_driven(lane, graph)]
    roads, junctions = graph.source_counts or (
        len({lane.road for lane in lanes if lane.junction is None}),
        len({lane.junction for lane in lanes if lane.junction not in (None, lane.id)}),
    )
    return {
        "roads": roads,
        "junctions": junctions,
        "lanes": len(graph.lanes),
        "junction_lanes": sum(lane.junction is not None for lane in lanes),
        "signals": len(graph.signals),
        "crossings": len(graph.crossings),
        "dead_ends": int(_flag_dead_ends(graph).sum()),
    }


def find_faults(graph: LaneGraph) -> list[str]:
    """Returns a line for each kind of fault, with a count and some of the lanes."""
    lanes = graph.lanes
    found = {
        f"lanes end within {NEAR_MISS:g} m of another's start, with no link": _flag_misses(graph),
        f"gaps of over {WIDE_GAP:g} m between linked lanes were closed": [
            lane.seam and lane.length > WIDE_GAP for lane in lanes
        ],
        "lanes cannot be reached, by a link or a lane change": _flag_unreachable(graph),
        "lanes are cut off from the main network": _flag_cut_off(graph),
        "lanes lead into one that points the other way": _flag_reversals(graph),
        f"lanes are nowhere {NARROW:g} m wide": [
            lane.widths.max() < NARROW and lane.length > TRUSTED_LENGTH for lane in lanes
        ],
    }
    lines, driven = [], _flag_driven(graph)
    for fault, flags in found.items():
        if names := [lanes[index].id for index in np.flatnonzero(driven & flags)]:
            more = ", …" * (len(names) > EXAMPLES)
            lines.append(f"{len(names)} {fault}: {', '.join(names[:EXAMPLES])}{more}")
    return lines


def _is_driven(lane: Lane, graph: LaneGraph) -> bool:
    return graph.vehicle_class not in lane.closed_to


def _flag_driven(graph: LaneGraph) -> Bool[np.ndarray, " lanes"]:
    return np.array([_is_driven(lane, graph) for lane in graph.lanes])


def _flag_dead_ends(graph: LaneGraph) -> Bool[np.ndarray, " lanes"]:
    """Finds the lanes from which there is no way on, not even by changing lanes."""
    onward = [index for index, lane in enumerate(graph.lanes) if lane.successors]
    return _flag_driven(graph) & ~_flag_reached(_build_adjacency(graph, onward, backwards=True))


def _get_end_headings(graph: LaneGraph) -> Float[np.ndarray, "2 lanes"]:
    return np.array([segment_headings(lane.centreline)[[0, -1]] for lane in graph.lanes]).T


def _flag_misses(graph: LaneGraph) -> Bool[np.ndarray, " lanes"]:
    """Finds the dead ends where a lane that nothing leads to carries on."""
    (first, last), lanes = _get_end_headings(graph), graph.lanes
    starts = KDTree([lane.centreline[0] for lane in lanes])
    found = np.zeros(len(lanes), bool)
    for index in (index for index, lane in enumerate(lanes) if not lane.successors):
        found[index] = any(
            other != index
            and _is_driven(lanes[other], graph)
            and not graph.predecessors[other]
            and abs(wrap(first[other] - last[index])) < ALIGNED
            for other in starts.query_ball_point(lanes[index].centreline[-1], NEAR_MISS)
        )
    return found


def _flag_reversals(graph: LaneGraph) -> list[bool]:
    (first, last), lanes = _get_end_headings(graph), graph.lanes
    return [
        any(
            min(lane.length, lanes[other].length) > TRUSTED_LENGTH
            and abs(wrap(first[other] - last[index])) > REVERSED
            for other in lane.successors
        )
        for index, lane in enumerate(lanes)
    ]


def _build_adjacency(graph: LaneGraph, entrances: list[int], backwards: bool = False) -> coo_array:
    """Builds the graph of links and lane changes, with a last node that leads to `entrances`."""
    count = len(graph.lanes)
    pairs = [(count, lane) for lane in entrances] + [
        (other, index) if backwards else (index, other)
        for index, lane in enumerate(graph.lanes)
        for other in (*lane.successors, lane.left, lane.right)
        if other != NO_LANE
    ]
    ends = np.array(pairs, np.int32).reshape(-1, 2).T
    return coo_array((np.ones(len(pairs)), tuple(ends)), shape=(count + 1, count + 1))


def _flag_unreachable(graph: LaneGraph) -> Bool[np.ndarray, " lanes"]:
    """Finds the lanes that cannot be reached from a road into the map, or from a circuit."""
    lanes = graph.lanes
    part = connected_components(_build_adjacency(graph, []), connection="strong")[1]
    sources = [i for i, x in enumerate(lanes) if any(part[i] == part[s] for s in x.successors)]
    for members in graph.roads.values():
        if lanes[members[0]].junction is None and not any(graph.predecessors[i] for i in members):
            sources += members
    return ~_flag_reached(_build_adjacency(graph, sources))


def _flag_reached(ways: coo_array) -> Bool[np.ndarray, " lanes"]:
    count = ways.shape[0] - 1
    return np.isin(np.arange(count), breadth_first_order(ways, count, return_predecessors=False))


def _flag_cut_off(graph: LaneGraph) -> Bool[np.ndarray, " lanes"]:
    """Finds the lanes outside the longest network.

    Parts with no link between them are one network if they cross in a junction, or if one runs
    beside the other, as the two directions of a road do.
    """
    part = connected_components(_build_adjacency(graph, []), connection="weak")[1][:-1]
    first: dict[str, int] = {}
    pairs = [
        (own, first.setdefault(lane.junction, own))
        for lane, own in zip(graph.lanes, part, strict=True)
        if lane.junction is not None
    ]
    pairs += _pair_abreast(graph, part) if part.any() else []
    ends = np.array(pairs, np.int32).reshape(-1, 2).T
    joins = coo_array((np.ones(len(pairs)), tuple(ends)), shape=(part.max() + 1,) * 2)
    network = connected_components(joins, connection="weak")[1][part]
    metres = _flag_driven(graph) * [lane.length for lane in graph.lanes]
    return network != np.bincount(network, metres).argmax()


def _pair_abreast(graph: LaneGraph, part: Int[np.ndarray, " lanes"]) -> list[tuple[int, int]]:
    """Returns the pairs of parts of which the first lies beside the second for half its length."""
    samples = []
    for lane in graph.lanes:
        along = np.linspace(0, lane.length, int(lane.length // STEP) + 2)
        samples.append(resample(lane.centreline, stations(lane.centreline), along) @ [1, 1j])
    owner = np.repeat(part, [len(line) - 1 for line in samples])
    middle = np.concatenate([(line[1:] + line[:-1]) / 2 for line in samples])
    step = np.concatenate([np.diff(line) for line in samples])
    tree, forwards = KDTree(np.c_[middle.real, middle.imag]), np.exp(-1j * np.angle(step))
    near = tree.query_pairs(BESIDE, output_type="ndarray")
    near = near[owner[near[:, 0]] != owner[near[:, 1]]]
    own, other = np.r_[near, near[:, ::-1]].T
    abreast = abs(((middle[other] - middle[own]) * forwards[own]).real) <= STEP / 2
    parallel = abs((forwards[own] / forwards[other]).real) > np.cos(ALIGNED)
    own, beside = np.unique(np.c_[own, owner[other]][abreast & parallel], axis=0).T
    pairs, which = np.unique(np.c_[owner[own], beside], axis=0, return_inverse=True)
    shared = np.bincount(which.ravel(), abs(step[own]), len(pairs))
    return [(a, b) for a, b in pairs[shared >= np.bincount(owner, abs(step))[pairs[:, 0]] / 2]]
