"""Gathers the contested pieces of lanelets into junctions."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

from jaxsim.maps.lanelets import overlaps
from jaxsim.maps.lanelets.cutting import Pieces
from jaxsim.maps.lanelets.lanelet import Lanelet, groups, predecessors, rows

# The metres of free lane that a junction swallows.
WITHIN_ONE = 20.0  # between two of its own parts
AFTER_LINE = 25.0  # from a stop line or a crosswalk up to it
BEFORE_CROSSWALK = 10.0
BETWEEN_TWO = 1.0


def junction_of(pieces: Pieces, crosswalks: Sequence[Lanelet]) -> dict[str, str]:
    """For each piece in a junction, that junction's name."""
    lanelets = pieces.lanelets
    before = predecessors(lanelets)
    after = {key: lanelet.successors for key, lanelet in lanelets.items()}
    inside = {key for key, lanelet in lanelets.items() if lanelet.in_junction}
    contested = [(found.first, found.second) for found in overlaps.between_lanelets(lanelets)]
    for siblings in (*before.values(), *after.values()):
        contested += pairwise(siblings)
    crossed: dict[str, list[str]] = {}
    for crosswalk, key, _ in overlaps.under_crosswalks(lanelets, crosswalks):
        crossed.setdefault(crosswalk.id, []).append(key)
    abreast = rows(lanelets)
    touching = [(key, other) for key in lanelets for other in after[key]]
    touching += [pair for row in (*abreast, *crossed.values()) for pair in pairwise(row)]

    def walk(key: str, links: Mapping[str, Sequence[str]]) -> tuple[float, Sequence[str]]:
        """The free metres beyond a piece, and the junction pieces that end them."""
        metres = 0.0
        while metres < AFTER_LINE and len(links[key]) == 1 and links[key][0] not in inside:
            key = links[key][0]
            metres += lanelets[key].length
        return metres, [other for other in links[key] if other in inside]

    while True:
        pairs = [pair for pair in (*contested, *touching) if inside.issuperset(pair)]
        junction = groups((key for key in lanelets if key in inside), pairs)
        real = {junction[key] for pair in contested for key in pair if key in inside}
        swallowed: set[str] = set()
        for row in (row for row in abreast if row[0] not in inside):
            gaps = [(key, *walk(key, before), *walk(key, after)) for key in row]
            if any(pieces.past_lines.intersection(ahead) for *_, ahead in gaps):
                continue
            for key, back, behind, forth, ahead in gaps:
                ends = [{junction[other] for other in side} for side in (behind, ahead)]
                if back + lanelets[key].length + forth < _longest_gap(ends[0], ends[1], real):
                    swallowed.update(x for x in row if before[x] and after[x])
        if swallowed <= inside:
            return junction
        inside |= swallowed
        abreast = rows({key: x for key, x in lanelets.items() if key not in inside})


def _longest_gap(behind: set[str], ahead: set[str], real: set[str]) -> float:
    """`real` are the junctions where lanes meet, unlike those of a stop line or a crosswalk."""
    if not (behind and ahead):
        return 0.0
    if behind & ahead:
        return WITHIN_ONE
    if not behind & real:
        return AFTER_LINE
    return BETWEEN_TWO if ahead & real else BEFORE_CROSSWALK
