"""Turns lanelets into a lane graph."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jaxsim.errors import InputError
from jaxsim.maps.derived_rules import Rules
from jaxsim.maps.formats.lanelets import overlaps
from jaxsim.maps.formats.lanelets.cutting import cut
from jaxsim.maps.formats.lanelets.junctions import find_junctions
from jaxsim.maps.formats.lanelets.lanelet import (
    LEFT,
    LONGEST_TURN,
    REVERSAL,
    RIGHT,
    Lanelet,
    find_predecessors,
    to_outline,
)
from jaxsim.maps.formats.lanelets.lanes import Layout, lay_out
from jaxsim.maps.formats.lanelets.priorities import build_rules
from jaxsim.maps.formats.lanelets.sides import keeps_left, split_two_way
from jaxsim.maps.formats.lanelets.two_way import pair_shared_strips
from jaxsim.maps.graph import Junction, LaneGraph
from jaxsim.maps.linking import LONGEST_SEAM
from jaxsim.maps.rules import Crossing
from jaxsim.maps.searches import find_ring, roundness
from jaxsim.reading.checks import check_extent, check_total_length
from jaxsim.reading.polyline import wrap
from jaxsim.reading.report import Report

ROUNDNESS = 0.95  # below that of a drawn ring, since these are surveyed
HEADING_OVER = 0.5  # metres from a lanelet's end at which its heading is trusted


@dataclass(frozen=True)
class Assembly:
    """The lanes and rules that were made of some lanelets, to which a reader may still add."""

    layout: Layout
    parts: Mapping[str, list[str]]  # the pieces of each lanelet, in order
    rules: Rules
    left_hand: bool
    side_line: str  # says how the side of the road was told

    def to_graph(self, report: Report, **more: Any) -> LaneGraph:
        """Returns the lane graph, with `more` of its fields given by name."""
        return LaneGraph(
            tuple(self.layout.lanes),
            left_hand=self.left_hand,
            connections=tuple(self.rules.connections),
            signals=tuple(self.rules.signals),
            crossings=tuple(self.rules.crossings),
            ignored=report.ignored.to_lines(),
            derived=(self.side_line, *more.pop("derived", ()), *report.derived.to_lines()),
            warnings=report.warnings.to_lines(),
            **more,
        )


def build_graph(
    lanelets: Sequence[Lanelet],
    crosswalks: Sequence[Lanelet],
    report: Report,
    *,
    vehicle_class: str,
    left_hand_country: bool = False,
) -> LaneGraph:
    """Builds the lane graph of the lanelets that `vehicle_class` may use.

    A link to a lanelet that is not given is dropped, as leading to where the class may not go.
    `left_hand_country` counts only on a map with no oncoming lanes to tell the side from.
    """
    assembly = assemble(lanelets, crosswalks, report, left_hand_country)
    # A lane is a strip with square ends, so each lanelet's own shape is paved too.
    shapes = {x.name if x.two_way else x.id: x.ribs for x in lanelets}
    junctions = tuple(Junction(name, to_outline(ribs)) for name, ribs in shapes.items())
    return assembly.to_graph(report, junctions=junctions, vehicle_class=vehicle_class)


def assemble(
    lanelets: Sequence[Lanelet],
    crosswalks: Sequence[Lanelet],
    report: Report,
    left_hand_country: bool,
) -> Assembly:
    """Finds the junctions among the lanelets, and makes the lanes and rules of `build_graph`."""
    check_extent("the map", np.concatenate([lanelet.centre for lanelet in lanelets]))
    check_total_length(sum(lanelet.length for lanelet in lanelets))
    overlaps.check_overlaps([*lanelets, *crosswalks])
    whole = _prune_links({x.id: x for x in pair_shared_strips(lanelets)}, report)
    seen = keeps_left(whole)
    left_hand = left_hand_country if seen is None else seen
    sided = split_two_way(whole, left_hand, report)
    pieces = cut(sided, crosswalks, report)
    junction = find_junctions(pieces, crosswalks)
    layout = lay_out(pieces.lanelets, junction, left_hand)
    used = {piece.name for chain in layout.pieces for piece in chain}
    kind = "lanelets in junctions that are only paved, being dead ends or detours"
    report.warnings[kind] |= {lanelet.name for lanelet in whole.values()} - used

    crossings = _build_crossings(pieces.lanelets, crosswalks, junction, report)
    ring = _find_roundabouts(sided, left_hand)
    rules = build_rules(layout, pieces.parts, ring, crossings, left_hand, report)
    kind = "junctions found from forks, merges, crossings and stop lines"
    report.derived[kind].update(junction.values())
    side = "left" if left_hand else "right"
    reason = "for want of oncoming lanes, by the country" if seen is None else "as lanes show"
    return Assembly(layout, pieces.parts, rules, left_hand, f"traffic keeps {side}, {reason}")


def no_lanelets_error(count: int, vehicle_class: str) -> InputError:
    """Returns the error for a map with nothing to drive on but `count` closed lanelets."""
    if not count:
        return InputError("the map has no lanelets that can be used")
    return InputError(
        f"none of its {count} lanelets allows the class {vehicle_class!r}; change vehicle_class"
    )


def _build_crossings(
    pieces: Mapping[str, Lanelet],
    crosswalks: Sequence[Lanelet],
    junction: Mapping[str, str],
    report: Report,
) -> list[Crossing]:
    found = {}
    for crosswalk, key, _ in overlaps.find_crossed(pieces, crosswalks):
        start, end = map(tuple, crosswalk.centre[[0, -1]].tolist())
        if key in junction and start != end:
            across = (crosswalk.ribs[:, LEFT] - crosswalk.ribs[:, RIGHT])[:, :2]
            with report.dropping("crosswalks", crosswalk.name):
                found[crosswalk.name] = Crossing(
                    id=crosswalk.name,
                    junction=junction[key],
                    start=start,
                    end=end,
                    width=float(np.hypot(*across.T).mean()),
                )
    report.ignored["crosswalks over no lane"] |= {x.name for x in crosswalks} - set(found)
    return list(found.values())


def _find_roundabouts(lanelets: Mapping[str, Lanelet], left_hand: bool) -> set[str]:
    """Returns the names of lanelets on a near circle that turns the way that traffic circles."""

    def neighbours(key: str) -> list[str]:  # no one lane goes all the way round a spiral
        return [x for x in (lanelets[key].left, lanelets[key].right) if x and x in lanelets]

    found: set[str] = set()
    for key in (key for key, before in find_predecessors(lanelets).items() if len(before) > 1):
        ring = find_ring(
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


def _prune_links(lanelets: Mapping[str, Lanelet], report: Report) -> dict[str, Lanelet]:
    """Drops links that turn back or are barred, and the turnings that lead only to those barred.

    A link is barred if it leads past a no-entry sign, or to a lanelet that is not given.
    """
    linked = {key for lanelet in lanelets.values() for key in lanelet.successors}
    kind = "no-entry signs where traffic enters the map, which are not obeyed, on lanelets"
    report.warnings[kind] |= {
        x.name for x in lanelets.values() if x.no_entry and x.id not in linked
    }
    found, barred = {}, []
    for key, lanelet in lanelets.items():
        onward = [lanelets[x] for x in dict.fromkeys(lanelet.successors) if x in lanelets]
        onward = [after for after in onward if not after.no_entry]
        if lanelet.successors and not onward:
            barred.append(key)
        kept = tuple(after.id for after in onward if _goes_on(lanelet, after, report))
        found[key] = replace(lanelet, successors=kept)

    before = find_predecessors(found)
    for key in barred:
        if turning := _find_turning(key, found, before):
            fork = found[before[turning[0]][0]]
            others = tuple(after for after in fork.successors if after != turning[0])
            found[fork.id] = replace(fork, successors=others)
            report.ignored["lanelets that only turn into a closed one"] |= {
                found.pop(part).name for part in turning
            }
    return found


def _goes_on(lanelet: Lanelet, after: Lanelet, report: Report) -> bool:
    name = f"{lanelet.id}>{after.id}"
    leaving = lanelet.get_heading(lanelet.length - HEADING_OVER)
    if abs(wrap(after.get_heading(HEADING_OVER) - leaving)) > REVERSAL:
        report.warnings["links dropped because they turn straight back"].add(name)
        return False
    if np.hypot(*(after.centre[0] - lanelet.centre[-1])) > LONGEST_SEAM:
        report.warnings[f"links that jump a gap of over {LONGEST_SEAM:g} m"].add(name)
    return True


def _find_turning(
    key: str, lanelets: Mapping[str, Lanelet], before: Mapping[str, list[str]]
) -> list[str]:
    """Returns the lanelets from a fork up to `key`, or none if they are more than a turning."""
    turning, metres = [key], 0.0
    while len(before[turning[0]]) == 1:
        first, earlier = lanelets[turning[0]], lanelets[before[turning[0]][0]]
        metres += first.length
        if metres > LONGEST_TURN or first.left in lanelets or first.right in lanelets:
            break
        if len(earlier.successors) > 1:
            return turning
        turning.insert(0, earlier.id)
    return []
