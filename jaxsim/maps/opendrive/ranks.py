"""Picks the major road of a junction for which the file gives no right of way."""

from collections.abc import Sequence

import numpy as np

from jaxsim.maps.derived_rules import Way
from jaxsim.maps.graph import Lane
from jaxsim.maps.right_of_way import ONCOMING, Movement
from jaxsim.maps.searches import roundness, shortest_ring
from jaxsim.maps.signal_programs import STRAIGHT_ON

ROUNDNESS = 0.97


def major_lanes(lanes: Sequence[Lane], ways: Sequence[Way]) -> set[int]:
    """The lanes into a junction that go first. With none, all roads are equal.

    A roundabout's ring goes first, then a road that goes straight on, then the one with more
    lanes, then the faster. The best of the roads that face it shares its rank.
    """
    approaches: dict[str, list[Way]] = {}
    for way in ways:
        approaches.setdefault(lanes[way.source].road, []).append(way)
    if len(approaches) < 2:
        return set()
    merit, heading = {}, {}
    for road, own in approaches.items():
        movements = [Movement.between(lanes[x.source], lanes[x.target], ()) for x in own]
        sources = {way.source for way in own}
        heading[road] = movements[0].entry_heading
        merit[road] = (
            any(_is_on_ring(lanes, source) for source in sources),
            any(abs(movement.turn) < STRAIGHT_ON for movement in movements),
            len(sources),
            max(movement.speed_limit for movement in movements),
        )
    best = max(merit, key=merit.__getitem__)
    major = {best}
    if merit[best][0]:
        major = {road for road in merit if merit[road][0]}
    else:
        # On a bend, a ramp may face a road more squarely than its own other carriageway does.
        against = {road: -np.cos(heading[road] - heading[best]) for road in heading}
        if facing := [road for road in heading if against[road] > -np.cos(ONCOMING)]:
            major.add(max(facing, key=lambda road: (merit[road], against[road])))
    if any(merit[road] == merit[best] for road in merit.keys() - major):
        return set()
    return {way.source for road in major for way in approaches[road]}


def _is_on_ring(lanes: Sequence[Lane], first: int) -> bool:
    ring = shortest_ring(first, lambda i: lanes[i].length, lambda i: lanes[i].successors)
    return abs(roundness([lanes[i].centreline for i in ring])) > ROUNDNESS
