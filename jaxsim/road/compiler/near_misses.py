"""Gives room to turns that a SUMO network draws so close that cars with a width would touch."""

from collections.abc import Iterator
from itertools import combinations
from typing import Any

import numpy as np
from jaxtyping import Float

from jaxsim.maps import LaneGraph
from jaxsim.road.compiler import sweeps
from jaxsim.road.compiler.centrelines import Centrelines
from jaxsim.road.compiler.overlaps import FURTHEST
from jaxsim.road.compiler.ways import (
    Way,
    check_size,
    group_by_junction,
)

SWERVE = (4.0, 9.0)  # metres from a near miss at which a car is fully aside, and not at all


def make_room(ways: list[Way], graph: LaneGraph, lines: Centrelines) -> Float[np.ndarray, " bins"]:
    """Returns the metres to the left that cars move at each bin to clear their near misses."""
    bounds, moved = np.append(lines.first_bin, len(lines.bin_s)), np.zeros((2, len(lines.bin_s)))
    for members in group_by_junction(ways):
        check_size(group := [ways[i] for i in members], graph)
        for i, j, overlap, swerves in _find_near_misses(group):
            if not 0 < overlap < 2 * FURTHEST:
                continue
            metres = min(overlap / 2 + sweeps.CLEARANCE, FURTHEST)
            for way, (along, side) in zip((group[i], group[j]), swerves, strict=True):
                start = -lines.lane_length[way.entry]
                for lane in (way.entry, *way.inside, way.exit):
                    bins = slice(bounds[lane], bounds[lane + 1])
                    off = np.abs(start + lines.bin_s[bins] - along)
                    row = moved[int(side < 0), bins]
                    # Outside the junction, nobody swerves towards oncoming cars.
                    if lane in way.inside or (side > 0) == graph.left_hand:
                        np.maximum(row, metres * np.interp(off, SWERVE, (1, 0)), out=row)
                    start += lines.lane_length[lane]
    return moved[0] - moved[1]


def tighten_zones(ways: list[Way], road: np.ndarray, start: Float[np.ndarray, "ways ways"]) -> None:
    """Refines the starts of the conflict zones between cars, changing `start` in place.

    Cars that pass clear of each other lose their zone. A zone that starts before a stop line is cut
    back to where a car that waits there could be touched.
    """
    for i, j, overlap, _ in _find_near_misses(ways):
        if overlap <= 0:
            start[[i, j], [j, i]] = np.inf
    for i, j in np.argwhere(start < 0):
        a, b = ways[i], ways[j]
        if min(a.entry, b.entry) >= 0 and road[a.entry] != road[b.entry]:
            start[i, j] = max(start[i, j], sweeps.find_first_touch(a.sweep, b.sweep))


def _find_near_misses(ways: list[Way]) -> Iterator[tuple[int, int, float, list[Any]]]:
    """Yields each pair of separate ways of which neither gives way, and how close they come."""
    for (i, a), (j, b) in combinations(enumerate(ways), 2):
        meet = a.rule_index in b.rule.yields_to or b.rule_index in a.rule.yields_to
        pass_by = (
            min(a.entry, b.entry) >= 0 and a.entry != b.entry and a.exit != b.exit and not meet
        )
        if pass_by and (found := sweeps.find_near_miss(a.sweep, b.sweep)):
            yield i, j, *found
