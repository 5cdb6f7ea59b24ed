"""Who goes first at each junction: by the file's rules, and where it has none, by the layout."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from itertools import pairwise, product
from math import lcm

import numpy as np

from jaxsim.maps.derived_rules import Control, Rules, Way, derive_rules, group_ways
from jaxsim.maps.formats.lanelets.lanelet import DARK, Lanelet, Light, Rule, Turn
from jaxsim.maps.formats.lanelets.lanes import Layout
from jaxsim.maps.right_of_way import Movement, find_conflicts, find_yields
from jaxsim.maps.rules import LONGEST_PHASE, Connection, Crossing, Phase, Signal
from jaxsim.maps.signal_programs import STRAIGHT_ON
from jaxsim.reading.polyline import wrap
from jaxsim.reading.report import Report

SIGNED, ON_RING = 100, 10  # what a sign and a roundabout add to a rank; the layout adds 0 or 1
MOST_STATES = 4096
MOST_REPEATS = 64  # of a cycle, until it is in step with another again


def build_rules(
    layout: Layout,
    parts: Mapping[str, list[str]],
    ring: set[str],
    crossings: Sequence[Crossing],
    left_hand: bool,
    report: Report,
) -> Rules:
    """Returns the connections, signals and crossings of every junction.

    `parts` has the pieces of each lanelet, and `ring` the names of lanelets on roundabouts.
    """
    junctions = [_Junction(layout, ways) for ways in group_ways(layout.lanes)]
    controls = {
        way.via[0]: control
        for junction in junctions
        for way, control in zip(junction.ways, junction.build_controls(ring), strict=True)
        if way.via
    }
    priorities = _find_priorities(layout, parts)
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
            junction.time_lights(
                rules, [number[x.source, x.target] for x in junction.ways], left_hand
            )
        elif not junction.has_rules(stated) and find_conflicts(junction.movements):
            report.derived["junctions with right of way from their layout"].add(junction.name)
            # A mini-roundabout is entered in order of arrival.
            for way in junction.ways if junction.is_mini_roundabout(ring) else ():
                at = number[way.source, way.target]
                rules.connections[at] = replace(rules.connections[at], yields_to=())
    return rules


class _Junction:
    """The ways of one junction, each with its turn and the rules and light that it passes."""

    def __init__(self, layout: Layout, ways: list[Way]) -> None:
        lanes = layout.lanes
        self.ways, self.layout = ways, layout
        names = (lanes[i].junction for way in ways for i in way.via)
        self.name = next(names, None) or lanes[ways[0].source].id
        self.movements = [way.to_movement(lanes) for way in ways]
        self.inside = [
            [piece for i in way.via if i < len(layout.pieces) for piece in layout.pieces[i]]
            for way in ways
        ]
        self.turns = list(map(_find_turn, self.movements, self.inside))
        self.rules = [
            _list_rules(layout.pieces[way.source], inside)
            for way, inside in zip(ways, self.inside, strict=True)
        ]
        self.lights = list(map(_find_light, self.rules, self.turns))
        self.is_timed = any(light and light.cycle for light in self.lights)

    def is_mini_roundabout(self, ring: set[str]) -> bool:
        """Says whether it is a roundabout so small that nobody waits on the ring."""
        passes = any(piece.name in ring for inside in self.inside for piece in inside)
        return passes and not any(self._comes_from(way, ring) for way in self.ways)

    def _comes_from(self, way: Way, ring: set[str]) -> bool:
        return self.layout.pieces[way.source][-1].name in ring

    def has_rules(self, stated: set[int]) -> bool:
        """Says whether any way has a sign, a light, or a lane whose priority is `stated`."""
        return any(self.rules) or any(stated.intersection(x.controlled_by) for x in self.ways)

    def build_controls(self, ring: set[str]) -> list[Control]:
        """Returns the rank, stop sign and untimed light of each way, for `derive_rules`."""
        # Under lights, a turn gives way by the phases, and the signs are for when they are off.
        ranks = [0] * len(self.ways) if any(self.lights) else self._rank(ring)
        return [
            Control(
                rank=rank,
                stop=any(rule.stop for rule in rules),
                light=light is not None and not self.is_timed,
            )
            for rank, rules, light in zip(ranks, self.rules, self.lights, strict=True)
        ]

    def _rank(self, ring: set[str]) -> list[int]:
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

    def time_lights(self, rules: Rules, numbers: list[int], left_hand: bool) -> None:
        """Puts the connections `numbers` of `rules` under the lights that the file times."""
        kerb_turn = "left" if left_hand else "right"
        on_red = [
            turn == kerb_turn and any(rule.turn_on_red for rule in found)
            for turn, found in zip(self.turns, self.rules, strict=True)
        ]
        lights = [light if light and light.cycle else None for light in self.lights]
        connections = [rules.connections[number] for number in numbers]
        timed = _apply_lights(
            self.name, connections, self.movements, lights, on_red, rules.signals, left_hand
        )
        for number, way in zip(numbers, timed, strict=True):
            yields_to = tuple(numbers[other] for other in way.yields_to)
            rules.connections[number] = replace(way, yields_to=yields_to)


def _list_rules(approach: Sequence[Lanelet], inside: Sequence[Lanelet]) -> list[Rule]:
    return [piece.rule for piece in (*approach, *inside) if piece.rule is not None]


def _find_turn(movement: Movement, inside: Sequence[Lanelet]) -> Turn:
    if stated := [piece.turn for piece in inside if piece.turn]:
        return stated[0]
    if abs(movement.turn) < STRAIGHT_ON:
        return "straight"
    # Summed along the way, since the headings at its ends do not tell the side of a U-turn.
    steps = np.diff(movement.path @ [1, 1j])
    steps = steps[abs(steps) > 0.01]
    return "left" if np.angle(steps[1:] / steps[:-1]).sum() > 0 else "right"


def _find_light(rules: Sequence[Rule], turn: Turn) -> Light | None:
    """Returns the first light on a way. A lit arrow counts before a full light beside it."""
    for rule in rules:
        if fitting := [light for light in rule.lights if turn in light.turns]:
            return reduce(_add_fallback, sorted(fitting, key=lambda light: len(light.turns)))
    return None


def _find_priorities(layout: Layout, parts: Mapping[str, list[str]]) -> set[tuple[int, int]]:
    """Returns the pairs of a lane that goes first and a lane that waits for it."""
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


def _add_fallback(arrow: Light, other: Light) -> Light:
    """Returns a light that shows what `arrow` does, and while that is dark what `other` does."""
    if not other.cycle or all(letter != DARK for _, letter in arrow.cycle):
        return arrow
    period = lcm(_get_period(arrow), _get_period(other))
    if period > MOST_REPEATS * min(_get_period(arrow), _get_period(other)):
        return other
    both = [replace(x, cycle=x.cycle * (period // _get_period(x))) for x in (arrow, other)]
    timeline = _list_states(period, dict(enumerate(both)), [False, False])
    cycle = tuple((steps, state[1] if state[0] == DARK else state[0]) for steps, state in timeline)
    return replace(arrow, cycle=cycle, offset=0)


def _get_period(light: Light) -> int:
    return sum(steps for steps, _ in light.cycle)


def _apply_lights(
    name: str,
    connections: Sequence[Connection],
    movements: Sequence[Movement],
    lights: Sequence[Light | None],
    on_red: Sequence[bool],
    signals: list[Signal],
    left_hand: bool,
) -> list[Connection]:
    """Returns a junction's connections under their lights. `yields_to` indexes that list.

    Lights whose cycles are equally long make one program, which is appended to `signals`.
    """
    by_period: dict[int, dict[int, Light]] = {}
    for way, light in enumerate(lights):
        if light is not None:
            by_period.setdefault(_get_period(light), {})[way] = light
    timelines = [_list_states(period, members, on_red) for period, members in by_period.items()]

    states = []  # programs of different periods drift through every combination
    for _, together in zip(range(MOST_STATES), product(*timelines), strict=False):
        letters = {way: letter for _, state in together for way, letter in state.items()}
        states.append("".join(letters.get(way, "s") for way in range(len(lights))))
    yields = find_yields(movements, left_hand=left_hand, states=states)

    found = [replace(way, yields_to=yields[i]) for i, way in enumerate(connections)]
    for number, (members, timeline) in enumerate(zip(by_period.values(), timelines, strict=True)):
        step = next(iter(members.values())).step
        phases = []
        for steps, state in timeline:
            letters = {
                way: "g" if letter == "G" and _must_yield(state, members, yields[way]) else letter
                for way, letter in state.items()
            }
            phases.append(Phase(min(steps * step, LONGEST_PHASE), "".join(letters.values())))
        for link, way in enumerate(members):
            found[way] = replace(found[way], signal=len(signals), link=link, sign="none")
        signals.append(Signal(f"{name}.{number}" if number else name, tuple(phases)))
    return found


def _must_yield(state: dict[int, str], members: dict[int, Light], others: Sequence[int]) -> bool:
    """Says whether any of `others`, the ways that one yields to, may be moving."""
    return any(other not in members or state[other] not in "ru" for other in others)


def _list_states(
    period: int, lights: dict[int, Light], on_red: Sequence[bool]
) -> list[tuple[int, dict[int, str]]]:
    """Returns each state from step 0 on: how many steps it lasts, and a letter for each way."""
    ends = {way: np.cumsum([steps for steps, _ in x.cycle]) for way, x in lights.items()}
    changes = {int(end + lights[way].offset) % period for way in lights for end in ends[way]}
    timeline = []
    for start, end in pairwise(sorted({0, period, *changes})):
        state = {}
        for way, light in lights.items():
            element = np.searchsorted(ends[way], (start - light.offset) % period, "right")
            letter = light.cycle[element][1]
            state[way] = "s" if letter == "r" and on_red[way] else letter
        timeline.append((end - start, state))
    return timeline
