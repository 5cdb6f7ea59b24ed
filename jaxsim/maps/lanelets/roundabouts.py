"""Finds roundabouts, which lanelet formats do not mark."""

import heapq
from collections.abc import Mapping

import numpy as np

from jaxsim.maps.lanelets.lanelet import Lanelet, predecessors

LONGEST = 400.0  # metres round
ROUNDNESS = 0.95  # area over that of a circle as long; a square with round corners has about 0.87
CHANGE = 20.0  # metres that a change of lane counts as, so that a loop has few of them


def on_roundabouts(lanelets: Mapping[str, Lanelet], left_hand: bool) -> set[str]:
    """The names of lanelets on a nearly circular loop that turns the way that traffic circles."""
    found: set[str] = set()
    for key, before in predecessors(lanelets).items():
        if len(before) > 1 and (loop := _shortest_loop(key, lanelets)):
            points = np.concatenate([lanelets[step].centre for step in loop]) @ [1, 1j]
            points -= points[0]
            area = (points[:-1].conjugate() * points[1:]).imag.sum() / (-2 if left_hand else 2)
            if 4 * np.pi * area > ROUNDNESS * sum(lanelets[step].length for step in loop) ** 2:
                found.update(loop)
    for key in list(found):  # the other lanes of the ring may spiral out
        for side in ("left", "right"):
            at = getattr(lanelets[key], side)
            while at in lanelets and at not in found:
                found.add(at)
                at = getattr(lanelets[at], side)
    return {lanelets[key].name for key in found}


def _shortest_loop(start: str, lanelets: Mapping[str, Lanelet]) -> tuple[str, ...]:
    """It may change lanes, since no one lane goes all the way round a spiral roundabout."""
    queue: list[tuple[float, tuple[str, ...]]] = [(0.0, (start,))]
    seen = set()
    while queue and queue[0][0] < LONGEST:
        metres, steps = heapq.heappop(queue)
        *behind, at = steps
        if at == start and behind:
            return tuple(behind)
        if at in seen:
            continue
        seen.add(at)
        for after in lanelets[at].successors:
            heapq.heappush(queue, (metres + lanelets[at].length, (*steps, after)))
        for side in (lanelets[at].left, lanelets[at].right) if behind else ():
            if side is not None and side in lanelets:
                heapq.heappush(queue, (metres + CHANGE, (*behind, side)))
    return ()
