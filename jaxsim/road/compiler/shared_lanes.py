"""Finds where oncoming cars cannot pass: on a lane that they share, and at very sharp corners."""

import numpy as np
from jaxtyping import Float, Int
from scipy.spatial import KDTree

from jaxsim.maps import LaneGraph
from jaxsim.maps.graph import NO_LANE
from jaxsim.road.compiler import sweeps
from jaxsim.road.compiler.centrelines import Centrelines
from jaxsim.road.tables import ENDLESS

SHARP, WINDOW = np.radians(70), 2.0  # a turn within so many metres to either side
BESIDE = 5.5  # metres from a corner to the same corner of the oncoming lane
RUN_UP = 8.0  # metres before and after the corners that are swept
TOUCHING = 0.5  # metres; sweeps that overlap by less still leave the bodies apart
LONGEST = 40.0  # metres from a lane's first tight corner to its last


def find_sections(
    graph: LaneGraph, lines: Centrelines, exit_lane: Int[np.ndarray, " lanes"]
) -> dict[str, np.ndarray]:
    """Returns the columns of `Lanes` for the sections on which the two directions take turns.

    A shared lane's section runs on through junctions, and includes the ways into it.
    """
    twin = np.array([lane.shared_with for lane in graph.lanes])
    section, span = np.full(len(twin), NO_LANE), np.tile([-ENDLESS, ENDLESS], (len(twin), 1))
    for root in np.flatnonzero(twin >= 0).tolist():
        pending = [root]
        while pending:
            if section[lane := pending.pop()] < 0 and section[twin[lane]] < 0:
                section[lane], section[twin[lane]] = root, twin[root]
                ahead, behind = (
                    [x for x in exit_lane[list(graph.lanes[one].successors)] if twin[x] >= 0]
                    for one in (lane, twin[lane])
                )
                pending += [*ahead, *twin[behind]]
    section = np.where(lines.in_junction, section[exit_lane], section)
    for pair, spans in _find_tight_corners(graph, lines).items():
        if (section[both := list(pair)] < 0).all():
            section[both], twin[both], span[both] = both, both[::-1], spans
    oncoming = np.where(twin >= 0, section[twin], NO_LANE)
    return {"section": section, "oncoming_section": oncoming, "section_span": span}


def _find_tight_corners(
    graph: LaneGraph, lines: Centrelines
) -> dict[tuple[int, int], Float[np.ndarray, "2 2"]]:
    """Returns each pair of oncoming lanes whose cars would touch, and the stretch of each."""
    on_road = ~lines.in_junction[lines.lane] & (lines.s > 0)
    lane, s, points = lines.lane[on_road], lines.s[on_road], lines.start[on_road]
    before, after = (lines.heading[lines.segment_at(lane, s + x)] for x in (-WINDOW, WINDOW))
    sharp = np.flatnonzero(np.cos(after - before) < np.cos(SHARP))
    corners: dict[tuple[int, int], list[tuple[float, float]]] = {}
    for a, b in sharp[KDTree(points[sharp]).query_pairs(BESIDE, output_type="ndarray")]:
        if lane[a] != lane[b] and np.cos(before[a] - after[b]) < -0.5:
            corners.setdefault((lane[a], lane[b]), []).append((s[a], s[b]))
    found = {}
    for pair, places in corners.items():
        first, last = np.min(places, axis=0), np.max(places, axis=0)
        if (last - first).max() > LONGEST:
            continue
        swept = [
            sweeps.sweep_path(graph.lanes[x].centreline @ [1, 1j], start, end - start + RUN_UP)
            for x, start, end in zip(pair, first, last, strict=True)
        ]
        apart = np.abs(swept[0].snug[:, :, None, None] - swept[1].snug[None, None])
        touch = apart < swept[0].radii[0] + swept[1].radii[0] - TOUCHING
        if touch.any():
            along = (
                swept[0].along[touch.any(axis=(0, 2, 3))],
                swept[1].along[touch.any(axis=(0, 1, 2))],
            )
            found[pair] = first[:, None] + [(x.min() - RUN_UP / 2, x.max()) for x in along]
    return found
