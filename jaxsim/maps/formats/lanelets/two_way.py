"""Lanelets that are driven both ways, which files give as one lanelet or as two on one strip."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from jaxsim.maps.formats.lanelets.lanelet import LEFT, RIGHT, Lanelet, Ribs

BACK = "r"  # ends the id of a two-way lanelet's other direction
SAME_END = 0.2  # metres between the corners of two lanelets that count as shared
SAME_STRIP = 0.5  # metres between two centres


def make_two_way(lanelet: Lanelet) -> tuple[Lanelet, Lanelet]:
    """Returns a two-way lanelet as it is drawn, and its other direction, which has no links."""
    forward = replace(lanelet, two_way=True, left=None, right=None)
    back = replace(
        forward,
        id=lanelet.id + BACK,
        ribs=lanelet.ribs[::-1, ::-1],
        successors=(),
        turn=None,
        no_entry=False,
    )
    # A light or a sign faces one way: that of the end which its stop line is nearer to.
    if _is_ruled_at_start(lanelet):
        return replace(forward, rule=None), back
    return forward, replace(back, rule=None)


def _is_ruled_at_start(lanelet: Lanelet) -> bool:
    if lanelet.rule is None or not lanelet.rule.lines:
        return False
    points = np.concatenate(lanelet.rule.lines)
    start, end = (np.hypot(*(points - lanelet.centre[i]).T).min() for i in (0, -1))
    return bool(start < end)


def link_back_directions(lanelets: Sequence[Lanelet]) -> list[Lanelet]:
    """Links the other directions of two-way lanelets, for a format that states no such links."""
    backs = {x.id for x in lanelets if x.id != x.name}
    more: dict[str, list[str]] = {x.id: [] for x in lanelets}
    for lanelet in lanelets:
        for after in lanelet.successors:
            if {lanelet.id + BACK, after + BACK} <= backs:
                more[after + BACK].append(lanelet.id + BACK)
    for a, b in match_starts(lanelets, [x.ribs[-1] for x in lanelets]) if backs else ():
        if backs & {a.id, b.id}:
            more[a.id].append(b.id)
    return [replace(x, successors=(*x.successors, *more[x.id])) for x in lanelets]


def pair_shared_strips(lanelets: Sequence[Lanelet]) -> list[Lanelet]:
    """Makes one two-way lanelet of each two that cover the same strip in opposite directions."""
    found = {lanelet.id: lanelet for lanelet in lanelets}
    for a, b in match_starts(lanelets, [x.ribs[-1, ::-1] for x in lanelets]):
        is_free = a is not b and not (found[a.id].two_way or found[b.id].two_way)
        if is_free and a.path.hausdorff_distance(b.path) < SAME_STRIP:
            for one in (a, b):
                found[one.id] = replace(one, name=a.name, two_way=True, left=None, right=None)
    return list(found.values())


def match_starts(
    lanelets: Sequence[Lanelet], ribs: Sequence[Ribs]
) -> Iterator[tuple[Lanelet, Lanelet]]:
    """Pairs each lanelet with those that start on its rib in `ribs`."""
    starts = KDTree([x.ribs[0, [LEFT, RIGHT]].ravel() for x in lanelets])
    near = starts.query_ball_point([rib[[LEFT, RIGHT]].ravel() for rib in ribs], SAME_END)
    for lanelet, others in zip(lanelets, near, strict=True):
        yield from ((lanelet, lanelets[other]) for other in others)
