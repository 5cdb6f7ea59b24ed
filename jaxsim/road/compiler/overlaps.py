"""Where a map draws lanes on top of each other, finds how far over to drive so that cars pass."""

import numpy as np
from jaxtyping import Float, Int
from scipy.ndimage import maximum_filter1d
from scipy.spatial import KDTree

from jaxsim.maps import LaneGraph
from jaxsim.road.compiler.centrelines import Centrelines
from jaxsim.road.levels import on_different_levels
from jaxsim.road.tables import BINS_PER_METRE

APART = 2.4  # metres between the centres of two cars that pass
FURTHEST = 1.2
EVERY = 2  # metres between the points that are compared
LEAD_IN = 6  # metres before and after an overlap for which a car is moved over
PARALLEL = 0.9  # a cosine


def keep_aside(
    graph: LaneGraph, lines: Centrelines, deck: Int[np.ndarray, " bins"]
) -> Float[np.ndarray, " bins"]:
    """Metres to the left of the centreline."""
    bins = np.flatnonzero(~lines.in_junction[lines.bin_lane] & (lines.bin_s % EVERY == 0))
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
    # Oncoming cars pass on their own side, even where the lanes are drawn slightly crossed.
    kerb = 1 if graph.left_hand else -1
    away = np.where((alike < 0) & (np.abs(offset.imag) < FURTHEST), kerb, -np.sign(offset.imag))
    amount = np.clip((APART + away * offset.imag) / 2, 0, FURTHEST)

    # Lanes are spread out, so that the filter does not carry one's values into the next.
    reach = LEAD_IN * BINS_PER_METRE
    place = np.arange(len(lines.bin_s)) + reach * lines.bin_lane
    aside = np.zeros(len(place))
    for side in (1, -1):
        chosen, wanted = overlap & (away == side), np.zeros(place[-1] + 1)
        np.maximum.at(wanted, place[bins[own[chosen]]], amount[chosen])
        aside += side * maximum_filter1d(wanted, 2 * reach + 1)[place]
    return aside
