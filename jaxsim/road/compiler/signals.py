"""Compiles the programs of a map's traffic signals into tables."""

from typing import Any

import numpy as np

from jaxsim.maps import LaneGraph
from jaxsim.maps.rules import LETTERS, RED, Phase, Signal
from jaxsim.road.tables import CLOCK, Lights, Phases, Programs, make_table

FORESIGHT = 60.0  # seconds; a red that is further off is of no concern to a driver
LONGEST_CYCLE = 2**30  # in `CLOCK`; a world starts no further than this into a cycle
UNUSED = Signal("", (Phase(1.0, "O"),))  # a table needs a row, even if nothing reads it


def build_signal_tables(graph: LaneGraph) -> dict[str, Any]:
    """Returns the `programs`, `phases` and `lights` tables of a map, keyed by those names."""
    signals = graph.signals or (UNUSED,)
    counts = [len(signal.phases) for signal in signals]
    ends = np.full((len(signals), max(counts)), -1)
    letters: list[int] = []
    durations, following, then_open, first_light = [], [], [], []
    for row, signal in enumerate(signals):
        ticks = [max(1, round(phase.duration / CLOCK)) for phase in signal.phases]
        ends[row, : len(ticks)] = np.minimum(np.cumsum(ticks), LONGEST_CYCLE)
        durations += ticks
        for number, phase in enumerate(signal.phases):
            following.append(signal.get_next(number))
            first_light.append(len(letters))
            letters += [LETTERS.index(letter) for letter in phase.state]
            then_open += [_measure_until_red(signal, number, link) for link in range(signal.links)]
    first_phase = np.cumsum(counts) - counts
    return {
        "programs": make_table(
            Programs, cycle=ends.max(axis=1), ends=ends, first_phase=first_phase
        ),
        "phases": make_table(Phases, duration=durations, next=following, first_light=first_light),
        "lights": make_table(Lights, letter=letters, then_open=then_open),
    }


def _measure_until_red(signal: Signal, number: int, link: int) -> float:
    """Returns the seconds from the end of phase `number` until `link` is red, up to `FORESIGHT`."""
    seconds = 0.0
    for _ in signal.phases:
        number = signal.get_next(number)
        if seconds >= FORESIGHT or signal.phases[number].state[link] in RED:
            return min(seconds, FORESIGHT)
        seconds += signal.phases[number].duration
    return FORESIGHT
