"""Who goes first at each junction: by the file's rules, and where it has none, by the layout."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from jaxsim.maps.derived_rules import Control, Rules, Way, derive_rules, junction_ways
from jaxsim.maps.formats.lanelets.lanelet import Lanelet, Light, Rule, Turn
from jaxsim.maps.formats.lanelets.lanes import Layout
from jaxsim.maps.formats.lanelets.timed_lights import with_fallback, with_timed_lights
from jaxsim.maps.right_of_way import Movement, conflicts
from jaxsim.maps.rules import Crossing
from jaxsim.maps.signal_programs import STRAIGHT_ON
from jaxsim.reading.polyline import wrap
from jaxsim.reading.report import Report

SIGNED, ON_RING = 100, 10  # what a sign and a roundabout add to a rank; the layout adds 0 or 1


def junction_rules(
    layout: Layout,
    parts: Mapping[str, list[str]],
    ring: set[str],
    crossings: Sequence[Crossing],
    left_hand: bool,
    report: Report,
) -> Rules:
    """`parts` has the pieces of each lanelet, and `ring` the names of those on roundabouts."""
    junctions = [_Junction(layout, ways) for ways in junction_ways(layout.lanes)]
    controls = {
        way.via[0]: control
        for junction in junctions
        for way, control in zip(junction.ways, junction.controls(ring), strict=True)
        if way.via
    }
    priorities = _priorities(layout, parts)
    rules = derive_rules(
        layout.lanes, controls, priorities=priorities, crossings=crossings, left_hand=left_hand
    )
    report.derived["signal programs, for lights without timing"] |= {x.id for x in rules.signals}
    number = {(way.source, way.target): i for i, way in enumerate(rules.connections)}
    stated = {lane for pair in priorities for lane in pair}
    for junction in junctions:
        if junction.is_timed:
            kind = "lights without timing among timed ones, whose traffic gives way instead"
            report.warnings[kind] |= {x.id for x in junction.lights if x and not x.cycle}
            junction.time(rules, [number[x.source, x.target] for x in junction.ways], left_hand)
        elif not junction.has_rules(stated) and conflicts(junction.movements):
            report.derived["junctions with right of way from their layout"].add(junction.name)
            for way in junction.ways if junction.holds_whole(ring) else ():
                at = number[way.source, way.target]
                rules.connections[at] = replace(rules.connections[at], yields_to=())
    return rules


class _Junction:
    def __init__(self, layout: Layout, ways: list[Way]) -> None:
        lanes = layout.lanes
        self.ways, self.layout = ways, layout
        names = (lanes[i].junction for way in ways for i in way.via)
        self.name = next(names, None) or lanes[ways[0].source].id
        self.movements = [
            Movement.between(lanes[x.source], lanes[x.target], [lanes[i] for i in x.via])
            for x in ways
        ]
        self.inside = [
            [piece for i in way.via if i < len(layout.pieces) for piece in layout.pieces[i]]
            for way in ways
        ]
        self.turns = list(map(_turn, self.movements, self.inside))
        self.rules = [
            _rules(layout.pieces[way.source], inside)
            for way, inside in zip(ways, self.inside, strict=True)
        ]
        self.lights = list(map(_light, self.rules, self.turns))
        self.is_timed = any(light and light.cycle for light in self.lights)

    def holds_whole(self, ring: set[str]) -> bool:
        """A roundabout so small that nobody waits on it is entered in order of arrival."""
        passes = any(piece.name in ring for inside in self.inside for piece in inside)
        return passes and not any(self._comes_from(way, ring) for way in self.ways)

    def _comes_from(self, way: Way, ring: set[str]) -> bool:
        return self.layout.pieces[way.source][-1].name in ring

    def has_rules(self, stated: set[int]) -> bool:
        return any(self.rules) or any(stated.intersection(x.controlled_by) for x in self.ways)

    def controls(self, ring: set[str]) -> list[Control]:
        # Under lights, a turn gives way by the phases, and the signs are for when they are off.
        ranks = [0] * len(self.ways) if any(self.lights) else self._ranks(ring)
        return [
            Control(
                rank=rank,
                stop=any(rule.stop for rule in rules),
                light=light is not None and not self.is_timed,
            )
            for rank, rules, light in zip(ranks, self.rules, self.lights, strict=True)
        ]

    def _ranks(self, ring: set[str]) -> list[int]:
        headings = np.array([movement.entry_heading for movement in self.movements])
        if any(rule.kerb_side_first for rules in self.rules for rule in rules):
            leads = [False] * len(self.ways)
        elif np.ptp(wrap(headings - headings[0])) < STRAIGHT_ON:  # a merge: the wider road leads
            lanes = self.layout.lanes
            count = Counter(lanes[source].road for source in {way.source for way in self.ways})
            leads = [count[x.approach] == max(count.values()) for x in self.movements]
        else:
            leads = [turn == "straight" for turn in self.turns]
        return [
            SIGNED * min((rule.rank for rule in rules if rule.rank), default=0)
            + ON_RING * self._comes_from(way, ring)
            + lead
            for way, rules, lead in zip(self.ways, self.rules, leads, strict=True)
        ]

    def time(self, rules: Rules, numbers: list[int], left_hand: bool) -> None:
        kerb_turn = "left" if left_hand else "right"
        on_red = [
            turn == kerb_turn and any(rule.turn_on_red for rule in found)
            for turn, found in zip(self.turns, self.rules, strict=True)
        ]
        lights = [light if light and light.cycle else None for light in self.lights]
        connections = [rules.connections[number] for number in numbers]
        timed = with_timed_lights(
            self.name, connections, self.movements, lights, on_red, rules.signals, left_hand
        )
        for number, way in zip(numbers, timed, strict=True):
            yields_to = tuple(numbers[other] for other in way.yields_to)
            rules.connections[number] = replace(way, yields_to=yields_to)


def _rules(approach: Sequence[Lanelet], inside: Sequence[Lanelet]) -> list[Rule]:
    return [piece.rule for piece in (*approach, *inside) if piece.rule is not None]


def _turn(movement: Movement, inside: Sequence[Lanelet]) -> Turn:
    if stated := [piece.turn for piece in inside if piece.turn]:
        return stated[0]
    if abs(movement.turn) < STRAIGHT_ON:
        return "straight"
    # Summed along the way, since the headings at its ends do not tell the side of a U-turn.
    steps = np.diff(movement.path @ [1, 1j])
    steps = steps[abs(steps) > 0.01]
    return "left" if np.angle(steps[1:] / steps[:-1]).sum() > 0 else "right"


def _light(rules: Sequence[Rule], turn: Turn) -> Light | None:
    """The first light on the way. An arrow that is lit counts before a full light beside it."""
    for rule in rules:
        if fitting := [light for light in rule.lights if turn in light.turns]:
            return reduce(with_fallback, sorted(fitting, key=lambda light: len(light.turns)))
    return None


def _priorities(layout: Layout, parts: Mapping[str, list[str]]) -> set[tuple[int, int]]:
    """Pairs of a lane that goes first and a lane that waits for it."""
    lanes_over: dict[str, set[int]] = {}
    for lane, pieces in enumerate(layout.pieces):
        for piece in pieces:
            lanes_over.setdefault(piece.id, set()).add(lane)
    return {
        (first, lane)
        for lane, pieces in enumerate(layout.pieces)
        for piece in pieces
        for other in piece.yields_to
        for part in parts.get(other, ())
        for first in lanes_over.get(part, ())
        if first != lane
    }
