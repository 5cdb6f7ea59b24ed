"""Links lanelets by the nodes that they share, and mends what was drawn a little wrongly."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from jaxsim.maps.formats.lanelet2.bounds import Directed
from jaxsim.maps.formats.lanelet2.elements import Elements, Relation
from jaxsim.maps.formats.lanelets.lanelet import CLOSEST_RIBS, LEFT, RIGHT, Lanelet, Ribs
from jaxsim.maps.linking import LONGEST_SEAM
from jaxsim.maps.signal_programs import STRAIGHT_ON
from jaxsim.reading.polyline import wrap
from jaxsim.reading.report import Report

NARROWEST_END = 2.0  # metres; a narrower end is a taper, which traffic leaves by changing lanes
BLEND = 10.0  # metres over which a loose end is bent to meet another lanelet


def link(
    directed: Sequence[Directed], closed: Iterable[Relation], elements: Elements, report: Report
) -> list[Directed]:
    """Gives each lanelet its successors, among which are those of `closed` that it leads to."""
    directed = _facing_the_traffic(directed, report)
    entrances = _entrances(closed, elements)
    starting_at: defaultdict[tuple[str, str], list[Lanelet]] = defaultdict(list)
    for one in directed:
        starting_at[one.start].append(one.lanelet)
    found = {}
    for one in directed:
        lanelet = one.lanelet
        onward = [x.id for x in starting_at[one.end] if x.name != lanelet.name or x is lanelet]
        onward += entrances.get(frozenset(one.end), [])
        found[lanelet.id] = replace(lanelet, successors=tuple(onward))
    _join_loose_ends(directed, found, report)
    return [one._replace(lanelet=found[one.lanelet.id]) for one in directed]


def _facing_the_traffic(directed: Sequence[Directed], report: Report) -> list[Directed]:
    """Turns round a lanelet that joins others only backwards, as its bounds' roles are swapped."""
    starts, ends = {x.start for x in directed}, {x.end for x in directed}
    strips = {(x.start, x.end) for x in directed}
    linked = [x for x in directed if x.start in ends or x.end in starts]
    ways_in, ways_on = {x.end for x in linked}, {x.start for x in linked}
    found = []
    for one in directed:
        start, end = one.end[::-1], one.start[::-1]
        is_alone = not (one.start in ends or one.end in starts or (start, end) in strips)
        bridges = start in ends and end in starts
        continues = (start in ways_in and start not in starts) or (
            end in ways_on and end not in ends
        )
        if is_alone and (bridges or continues):
            kind = "lanelets drawn against the traffic that they join, and turned round"
            report.warnings[kind].add(one.lanelet.name)
            turned = replace(one.lanelet, ribs=one.lanelet.ribs[::-1, ::-1])
            found.append(Directed(turned, one.right.turned(), one.left.turned()))
        else:
            found.append(one)
    return found


def _entrances(closed: Iterable[Relation], elements: Elements) -> dict[frozenset[str], list[str]]:
    """Maps the pairs of nodes at which closed lanelets may begin to their ids."""

    def ends(relation: Relation, role: str) -> list[str]:
        ways = (elements.ways.get(x[2]) for x in relation.members if x[:2] == (role, "way"))
        return [way.nodes[end] for way in ways if way and way.nodes for end in (0, -1)]

    return {
        frozenset(pair): [relation.id]
        for relation in closed
        for pair in product(ends(relation, "left"), ends(relation, "right"))
    }


def _join_loose_ends(
    directed: Sequence[Directed], lanelets: dict[str, Lanelet], report: Report
) -> None:
    """Links a dead end to the lanelets that carry on from only one of its two end nodes."""
    at_corner: defaultdict[tuple[int, str], list[str]] = defaultdict(list)
    for one in directed:
        for corner in enumerate(one.start):
            at_corner[corner].append(one.lanelet.id)
    entered = {after for lanelet in lanelets.values() for after in lanelet.successors}
    for one in (x for x in directed if not lanelets[x.lanelet.id].successors):
        key = one.lanelet.id
        gaps = _ways_on(
            key, [x for corner in enumerate(one.end) for x in at_corner[corner]], lanelets
        )
        if not gaps:
            continue
        # Its own end moves to the nearest that others lead to. The rest move their start to it.
        taken = sorted(gaps.keys() & entered, key=lambda name: (gaps[name], name))[:1]
        ribs = lanelets[key].ribs
        if taken:
            ribs = _bent_to(lanelets[taken[0]].ribs[0], replace(lanelets[key], ribs=ribs[::-1]))[
                ::-1
            ]
        free = [name for name in gaps if name not in entered]
        for name in free:
            lanelets[name] = replace(lanelets[name], ribs=_bent_to(ribs[-1], lanelets[name]))
        lanelets[key] = replace(lanelets[key], ribs=ribs, successors=(*taken, *free))
        entered.update(free)
        kind = "lanelets that share only one end node, and were joined"
        report.warnings[kind] |= {f"{key}>{name}" for name in (*taken, *free)}


def _ways_on(key: str, others: Iterable[str], lanelets: Mapping[str, Lanelet]) -> dict[str, float]:
    """Returns those of `others` that go on from a lanelet, with the gap between their centres."""
    lanelet, found = lanelets[key], {}
    for other in (lanelets[name] for name in others):
        gap = float(np.hypot(*(other.centre[0] - lanelet.centre[-1])))
        widths = [
            np.hypot(*(x[LEFT, :2] - x[RIGHT, :2])) for x in (lanelet.ribs[-1], other.ribs[0])
        ]
        is_in_line = abs(wrap(other.headings[0] - lanelet.headings[-1])) < STRAIGHT_ON
        is_other = other.name != lanelet.name
        if is_other and is_in_line and gap < LONGEST_SEAM and min(widths) > NARROWEST_END:
            found[other.id] = gap
    return found


def _bent_to(rib: Ribs, lanelet: Lanelet) -> Ribs:
    """Returns a lanelet's ribs, with its start moved onto `rib`."""
    blend = BLEND if lanelet.length > BLEND + CLOSEST_RIBS else lanelet.length
    ribs = np.concatenate(
        [lanelet.stretch(0, blend), lanelet.ribs[lanelet.stations > blend + CLOSEST_RIBS]]
    )
    weight = (1 - replace(lanelet, ribs=ribs).stations / blend).clip(0)
    return ribs + weight[:, None, None] * (rib - ribs[0])
