"""Finds roundabouts, which lanelet formats do not mark."""

from collections.abc import Mapping

from jaxsim.maps.lanelets.lanelet import Lanelet, predecessors
from jaxsim.maps.searches import roundness, shortest_ring

ROUNDNESS = 0.95  # below that of a drawn ring, since these are surveyed


def on_roundabouts(lanelets: Mapping[str, Lanelet], left_hand: bool) -> set[str]:
    """The names of lanelets on a nearly circular loop that turns the way that traffic circles."""

    def neighbours(key: str) -> list[str]:  # no one lane goes all the way round a spiral
        return [x for x in (lanelets[key].left, lanelets[key].right) if x and x in lanelets]

    found: set[str] = set()
    for key in (key for key, before in predecessors(lanelets).items() if len(before) > 1):
        ring = shortest_ring(
            key, lambda x: lanelets[x].length, lambda x: lanelets[x].successors, neighbours
        )
        if roundness([lanelets[x].centre for x in ring]) * (-1 if left_hand else 1) > ROUNDNESS:
            found.update(ring)
    for key in list(found):  # the other lanes of the ring may spiral out
        for side in ("left", "right"):
            at = getattr(lanelets[key], side)
            while at in lanelets and at not in found:
                found.add(at)
                at = getattr(lanelets[at], side)
    return {lanelets[key].name for key in found}
