"""Keeps cars apart where a map draws lanes on top of each other, or winds them tightly."""

import numpy as np
import shapely
from jaxtyping import Float, Int
from scipy.ndimage import maximum_filter1d
from scipy.spatial import KDTree

from jaxsim.maps import LaneGraph
from jaxsim.road import moves
from jaxsim.road.compiler.centrelines import Centrelines
from jaxsim.road.levels import on_different_levels
from jaxsim.road.tables import BINS_PER_METRE

APART = 2.4  # metres between the centres of two cars that pass
FURTHEST = 1.2
EVERY = 2  # metres between the points that are compared
LEAD_IN = 6  # metres before and after an overlap for which a car is moved over
FAST, FAST_LEAD_IN = 17.0, 30  # m/s, and the metres where the limit is above that
PARALLEL = 0.9  # a cosine
PARTED = 2.0  # lane widths between two centrelines
WIDE = 5.0  # metres; a change between narrower lanes is over before a bend can matter
TIGHT = 0.8  # radians of bend in two lane widths
CHANGE_RUN = 8.0  # lane widths that a change takes


def keep_aside(
    graph: LaneGraph, lines: Centrelines, deck: Int[np.ndarray, " bins"]
) -> Float[np.ndarray, " bins"]:
    """Returns the metres to the left that traffic keeps at each bin, to clear overlapping lanes."""
    alone = np.array([len(graph.roads[x.road]) == 1 for x in graph.lanes])
    # A shared lane between other lanes leaves no room to move over, so cars take turns on it.
    stays = lines.in_junction | ~alone & [lane.shared_with >= 0 for lane in graph.lanes]
    bins = np.flatnonzero(~stays[lines.bin_lane] & (lines.bin_s % EVERY == 0))
    lane, s = lines.bin_lane[bins], lines.bin_s[bins]
    points = lines.point_at(lane, s)
    facing = np.exp(1j * lines.heading[lines.segment_at(lane, s)])
    pairs = KDTree(points).query_pairs(np.hypot(APART, EVERY / 2), output_type="ndarray")
    own, other = np.concatenate([pairs, pairs[:, ::-1]]).T
    offset = (points[other] - points[own]) @ [1, 1j] / facing[own]
    alike = (facing[other] / facing[own]).real

    near_end, near_start = s > lines.lane_length[lane] - 2 * EVERY, s < 2 * EVERY
    end_to_end = near_end[own] & near_start[other] | near_start[own] & near_end[other]
    overlap = (lane[own] != lane[other]) & (np.abs(alike) > PARALLEL) & ~(end_to_end & (alike > 0))
    overlap &= (np.abs(offset.real) <= EVERY / 2) & ~on_different_levels(*deck[bins[[own, other]]])
    own, other, left, alike = own[overlap], other[overlap], offset.imag[overlap], alike[overlap]

    # Where two lanes are drawn crossed, each keeps to the side that it is mostly on, and oncoming
    # cars keep to the map's driving side.
    pair = np.unique(lane[own] * len(graph.lanes) + lane[other], return_inverse=True)[1]
    is_crossed = np.abs(left) < FURTHEST
    away = -np.sign(np.where(is_crossed, np.bincount(pair, left)[pair], left))
    away = np.where((alike < 0) & is_crossed, 1 if graph.left_hand else -1, away)
    needed = APART + away * left
    # A ramp has nothing beside it, so it can make up what the other lane cannot.
    makes_up = alone[lane[own]] & ~alone[lane[other]] & (alike > 0)
    amount = np.where(
        makes_up, np.maximum(needed / 2, needed - FURTHEST), np.minimum(needed / 2, FURTHEST)
    )

    # Lanes are spread out, so that the filter does not carry one's values into the next.
    is_fast = np.array([x.speed_limit > FAST for x in graph.lanes])[lane[own]]
    place = np.arange(len(lines.bin_s)) + FAST_LEAD_IN * BINS_PER_METRE * lines.bin_lane
    aside = np.zeros((2, len(place)))
    for row, side in zip(aside, (1, -1), strict=True):
        for lead_in, applies in ((LEAD_IN, ~is_fast), (FAST_LEAD_IN, is_fast)):
            chosen, wanted = applies & (away == side), np.zeros(place[-1] + 1)
            np.maximum.at(wanted, place[bins[own[chosen]]], amount[chosen])
            np.maximum(
                row, maximum_filter1d(wanted, 2 * lead_in * BINS_PER_METRE + 1)[place], out=row
            )
    return aside[0] - aside[1]


def find_no_change(graph: LaneGraph, lines: Centrelines) -> Int[np.ndarray, " bins"]:
    """Returns the sides, as bits of `moves`, to which a lane change must not begin.

    Before it was over, the lanes would part, or bend more tightly than they are apart. A car that
    is between them there has no one place on either, so others would misjudge it.
    """
    found = np.zeros(len(lines.bin_s), int)
    bounds, heading = np.append(lines.first_bin, len(found)), np.unwrap(lines.heading)
    for index, lane in enumerate(graph.lanes):
        for bit, other in ((moves.LEFT, lane.left), (moves.RIGHT, lane.right)):
            if other < 0:
                continue
            bins = slice(bounds[index], bounds[index + 1])
            coarse = slice(bins.start, bins.stop, EVERY * BINS_PER_METRE)
            lanes, s = lines.bin_lane[coarse], lines.bin_s[coarse]
            width = (lane.widths.max() + graph.lanes[other].widths.max()) / 2
            points = shapely.points(lines.point_at(lanes, s))
            is_bad = shapely.distance(points, lines.shapes[other]) > PARTED * width
            if width > WIDE:
                before, after = (heading[lines.segment_at(lanes, s + x * width)] for x in (-1, 1))
                is_bad |= np.abs(after - before) > TIGHT
            bad, s = np.append(s[is_bad], np.inf), lines.bin_s[bins]
            found[bins] |= bit * (bad[np.searchsorted(bad, s - width)] - s < CHANGE_RUN * width)
    return found
