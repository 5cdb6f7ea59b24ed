"""Gathers the contested pieces of lanelets into junctions."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise, product
from typing import NamedTuple

from jaxsim.maps.formats.lanelets import overlaps
from jaxsim.maps.formats.lanelets.cutting import Pieces
from jaxsim.maps.formats.lanelets.lanelet import Lanelet, find_predecessors, find_rows
from jaxsim.maps.searches import find_groups

# A junction swallows free lane that is shorter than these, in metres.
WITHIN_ONE = 20.0  # between two of its own parts, or two that several roads link one way
AFTER_LINE = 25.0  # from a stop line or a crosswalk up to it
BEFORE_CROSSWALK = 10.0
BETWEEN_TWO = 1.0


class _Gap(NamedTuple):
    """A row of free pieces on the way from one junction to another."""

    row: tuple[str, ...]
    behind: str
    ahead: str
    leaves: str  # the last piece of the junction behind
    metres: float


def find_junctions(pieces: Pieces, crosswalks: Sequence[Lanelet]) -> dict[str, str]:
    """Returns the name of the junction of each piece that is in one."""
    lanelets = pieces.lanelets
    before = find_predecessors(lanelets)
    after = {key: lanelet.successors for key, lanelet in lanelets.items()}
    inside = {key for key, lanelet in lanelets.items() if lanelet.in_junction}
    contested = [(found.first, found.second) for found in overlaps.find_overlaps(lanelets)]
    for siblings in (*before.values(), *after.values()):
        contested += pairwise(siblings)
    crossed: dict[str, list[str]] = {}
    for crosswalk, key, _ in overlaps.find_crossed(lanelets, crosswalks):
        crossed.setdefault(crosswalk.id, []).append(key)
    abreast = find_rows(lanelets)
    touching = [(key, other) for key in lanelets for other in after[key]]
    touching += [pair for row in (*abreast, *crossed.values()) for pair in pairwise(row)]

    def walk(key: str, links: Mapping[str, Sequence[str]]) -> tuple[float, Sequence[str]]:
        """Returns the free metres beyond a piece, and the junction pieces that end them."""
        metres = 0.0
        while metres < AFTER_LINE and len(links[key]) == 1 and links[key][0] not in inside:
            key = links[key][0]
            metres += lanelets[key].length
        return metres, [other for other in links[key] if other in inside]

    road = {key: row[0] for row in abreast for key in row}
    while True:
        pairs = [pair for pair in (*contested, *touching) if inside.issuperset(pair)]
        junction = find_groups((key for key in lanelets if key in inside), pairs)
        approaches: defaultdict[str, set[str]] = defaultdict(set)
        for key, name in junction.items():
            approaches[name].update(road[other] for other in before[key] if other not in inside)
        # Lanes that only fan out past a stop line are still on their way to the junction proper.
        preludes = {junction[key] for key in pieces.past_lines & inside}
        proper = {junction[key] for pair in contested for key in pair if key in inside}
        proper -= {name for name in preludes if len(approaches[name]) == 1}

        gaps = []
        for row in find_rows({key: x for key, x in lanelets.items() if key not in inside}):
            walks = [(key, *walk(key, before), *walk(key, after)) for key in row]
            if not any(pieces.past_lines.intersection(ahead) for *_, ahead in walks):
                gaps += [
                    _Gap(tuple(row), junction[a], junction[b], a, back + lanelets[key].length + on)
                    for key, back, behind, on, ahead in walks
                    for a, b in product(behind, ahead)
                ]
        swallowed = {key for row in _find_swallowed(gaps, proper, road) for key in row}
        if not (swallowed := {key for key in swallowed if before[key] and after[key]}):
            return junction
        inside |= swallowed


def _find_swallowed(
    gaps: Sequence[_Gap], proper: set[str], road: Mapping[str, str]
) -> Iterator[tuple[str, ...]]:
    """Yields the rows too short to stay outside. In `proper` junctions, lanes meet.

    Any other junction is only that of a stop line or a crosswalk.
    """
    routes: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
    for gap in gaps:
        if gap.metres < WITHIN_ONE:
            routes[gap.behind, gap.ahead].add(road[gap.leaves])
    for gap in gaps:
        if gap.behind not in proper:
            longest = AFTER_LINE
        elif gap.behind == gap.ahead or len(routes[gap.behind, gap.ahead]) > 1:
            longest = WITHIN_ONE
        else:
            longest = BETWEEN_TWO if gap.ahead in proper else BEFORE_CROSSWALK
        if gap.metres < longest:
            yield gap.row
