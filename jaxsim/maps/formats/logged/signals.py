"""Turns recorded lights into signal programs, and settles who gives way under them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from jaxsim.logs.scene import FLASHING_RED, GREEN, RED, UNKNOWN, LoggedLight
from jaxsim.maps.derived_rules import Way, group_ways
from jaxsim.maps.formats.lanelets.assembly import Assembly
from jaxsim.maps.formats.logged.lights import bridge_gaps
from jaxsim.maps.right_of_way import ONCOMING, Movement, find_yields
from jaxsim.maps.rules import LONGEST_PHASE, Phase, Signal
from jaxsim.maps.signal_programs import STRAIGHT_ON
from jaxsim.reading.polyline import wrap
from jaxsim.reading.report import Report

STOP_THEN_GO, YIELDING_GREEN = FLASHING_RED, "g"
U_TURN = np.radians(150)

Timelines = Mapping[int, tuple[str, float]]  # by way, a letter for each frame and a frame's seconds


def add_signals(assembly: Assembly, lights: Mapping[str, LoggedLight], report: Report) -> None:
    """Puts each way under the first light on it. `lights` go by the id of a lanelet."""
    layout, rules = assembly.layout, assembly.rules
    inside = {
        piece.id
        for lane, pieces in zip(layout.lanes, layout.pieces, strict=False)
        for piece in (pieces if lane.junction is not None else ())
    }
    of_piece = {
        next((x for x in assembly.parts.get(key, ()) if x in inside), None): light
        for key, light in lights.items()
    }
    number = {(way.source, way.target): i for i, way in enumerate(rules.connections)}
    used = set()
    for ways in group_ways(layout.lanes) if lights else ():
        found = []
        for way in ways:
            pieces = [x for i in way.via if i < len(layout.pieces) for x in layout.pieces[i]]
            found.append(next((of_piece[x.id] for x in pieces if x.id in of_piece), None))
        if any(found):
            used |= {light.lane for light in found if light}
            numbers = [number[way.source, way.target] for way in ways]
            _add_signal(assembly, ways, numbers, found, report)
    unused = {light.lane for light in lights.values()} - used
    report.ignored["lights that are not the first on any way through a junction"] |= unused


def _add_signal(
    assembly: Assembly,
    ways: Sequence[Way],
    numbers: Sequence[int],
    lights: Sequence[LoggedLight | None],
    report: Report,
) -> None:
    """Appends one junction's program, and rewrites its connections, which `numbers` index."""
    lanes, rules = assembly.layout.lanes, assembly.rules
    movements = [way.to_movement(lanes) for way in ways]
    stops = [rules.connections[number].sign != "none" for number in numbers]
    lit = [way for way, light in enumerate(lights) if light]
    timelines = {
        way: (_read_letters(light, movements[way], assembly.left_hand, report), light.step)
        for way, light in enumerate(lights)
        if light
    }
    times, shown = _list_states(timelines)
    states = [
        "".join(state.get(way, STOP_THEN_GO if stop else UNKNOWN) for way, stop in enumerate(stops))
        for state in shown
    ]
    movements = _rank(movements, timelines)
    yields = _find_yields(movements, sorted(set(states)), stops, assembly.left_hand)

    def show(state: str, way: int) -> str:
        waits = state[way] == GREEN and any(state[other] != RED for other in yields[way])
        return YIELDING_GREEN if waits else state[way]

    durations = [*np.diff(times).tolist(), LONGEST_PHASE]
    phases = [
        Phase(duration, "".join(show(state, way) for way in lit))
        for duration, state in zip(durations, states, strict=True)
    ]
    phases[-1] = replace(phases[-1], next=len(phases) - 1)
    for way, number in enumerate(numbers):
        connection = replace(
            rules.connections[number],
            yields_to=tuple(numbers[other] for other in sorted(yields[way])),
            sign="stop" if stops[way] else "none",
        )
        if way in timelines:
            connection = replace(connection, signal=len(rules.signals), link=lit.index(way))
        rules.connections[number] = connection
    name = lanes[ways[lit[0]].via[0]].junction or ""
    rules.signals.append(Signal(name, tuple(phases)))
    report.derived["signal programs from recorded lights, which keep their last state"].add(name)


def _read_letters(light: LoggedLight, movement: Movement, left_hand: bool, report: Report) -> str:
    """Returns what a light means for one movement in each frame."""
    letters = bridge_gaps(light.letters, light.step)
    if letters != light.letters:
        report.derived["lights whose unseen states were filled in"].add(light.lane)
    if UNKNOWN in letters:
        report.derived["lights that are at times unknown, when traffic gives way"].add(light.lane)
    # The data sets that keep right were recorded in the United States, where this is the rule.
    if not left_hand and -U_TURN < movement.turn < -STRAIGHT_ON and RED in letters:
        report.derived["lights at which traffic may turn right on red, after a stop"].add(
            light.lane
        )
        return letters.replace(RED, STOP_THEN_GO)
    return letters


def _list_states(
    timelines: Timelines,
) -> tuple[list[float], list[dict[int, str]]]:
    """Returns the times at which any light changes, from 0, and each way's letter from then."""
    changes: dict[float, dict[int, str]] = {}
    for way, (letters, step) in timelines.items():
        for frame, letter in enumerate(letters):
            if not frame or letter != letters[frame - 1]:
                changes.setdefault(round(frame * step, 4), {})[way] = letter
    states: list[dict[int, str]] = [{}]
    for time in sorted(changes):
        states.append(states[-1] | changes[time])
    return sorted(changes), states[1:]


def _rank(movements: Sequence[Movement], timelines: Timelines) -> list[Movement]:
    """Ranks the movements for when their lights are unknown. Straight on goes before a turn.

    Before that counts what the other lights suggest: traffic along the same street as a green, or
    across a red, is most likely on green itself.
    """
    # Doubling a heading makes the two directions of a street alike, and those across it opposite.
    streets = np.exp(2j * np.array([x.entry_heading for x in movements]))
    flowing = sum(
        streets[way] * (letters.count(GREEN) - letters.count(RED)) * step
        for way, (letters, step) in timelines.items()
        if _is_straight(movements[way])
    )
    return [
        replace(x, rank=2 * int((street.conjugate() * flowing).real > 0) + _is_straight(x))
        for x, street in zip(movements, streets, strict=True)
    ]


def _is_straight(movement: Movement) -> bool:
    return bool(abs(movement.turn) < STRAIGHT_ON)


def _find_yields(
    movements: Sequence[Movement], states: Sequence[str], stops: Sequence[bool], left_hand: bool
) -> list[set[int]]:
    """Returns whom each movement gives way to: green goes before unknown, and that before a stop.

    But a turn across oncoming traffic gives way to it even on green. The recording car seldom sees
    the oncoming light, which is most often green too.
    """
    yields = [set(x) for x in find_yields(movements, left_hand=left_hand, states=states)]
    for way, own in enumerate(movements):
        turning = [other for other in yields[way] if not _is_straight(movements[other])]
        for other in turning if _is_straight(own) and not stops[way] else ():
            if abs(wrap(own.entry_heading - movements[other].entry_heading)) > ONCOMING:
                yields[way].remove(other)
                yields[other].add(way)
    return yields
