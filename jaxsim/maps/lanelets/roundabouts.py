"""Finds roundabouts, which lanelet formats do not mark."""

import heapq
from collections.abc import Mapping

import numpy as np

from jaxsim.maps.lanelets.lanelet import Lanelet, predecessors

LONGEST = 400.0  # metres round
ROUNDNESS = 0.95  # area over that of a circle as long; a square with round corners has about 0.87


def on_roundabouts(lanelets: Mapping[str, Lanelet], left_hand: bool) -> set[str]:
    """The names of lanelets on a nearly circular loop that turns the way that traffic circles."""
    found: set[str] = set()
    for key, before in predecessors(lanelets).items():
        if len(before) > 1 and (loop := _shortest_loop(key, lanelets)):
            points = np.concatenate([lanelets[step].centre for step in loop]) @ [1, 1j]
            points -= points[0]
            area = (points[:-1].conjugate() * points[1:]).imag.sum() / (-2 if left_hand else 2)
            if 4 * np.pi * area > ROUNDNESS * abs(np.diff(points)).sum() ** 2:
                found.update(loop)
    for key in list(found):  # the other lanes of the ring may spiral out
        for side in ("left", "right"):
            at = getattr(lanelets[key], side)
            while at in lanelets and at not in found:
                found.add(at)
                at = getattr(lanelets[at], side)
    return {lanelets[key].name for key in found}


def _shortest_loop(start: str, lanelets: Mapping[str, Lanelet]) -> tuple[str, ...]:
    queue: list[tuple[float, tuple[str, ...]]] = [(lanelets[start].length, (start,))]
    seen = set()
    while queue and queue[0][0] < LONGEST:
        metres, steps = heapq.heappop(queue)
        for after in lanelets[steps[-1]].successors:
            if after == start:
                return steps
            if after not in seen:
                seen.add(after)
                heapq.heappush(queue, (metres + lanelets[after].length, (*steps, after)))
    return ()
