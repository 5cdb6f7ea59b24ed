"""Makes signal programs that were written for control by hand run by themselves."""

import warnings
from dataclasses import replace

from jaxsim.maps.graph import LaneGraph
from jaxsim.maps.rules import AMBER, RED, Signal

HELD = 600.0  # seconds; a longer phase is waiting for someone to end it
INSTEAD = 30.0


def retime(graph: LaneGraph) -> LaneGraph:
    """Shortens the phases that are held, and lets a movement that is never green give way."""
    used: list[set[int]] = [set() for _ in graph.signals]
    for way in graph.connections:
        if way.signal >= 0:
            used[way.signal].add(way.link)
    signals = tuple(map(_retime_signal, graph.signals, used))
    if changed := [new.id for old, new in zip(graph.signals, signals, strict=True) if new != old]:
        warnings.warn(
            f"signals that would stay red for over {HELD:g} s are retimed: {', '.join(changed)}; "
            "retime_signals=False keeps them as they are",
            stacklevel=2,
        )
    return replace(graph, signals=signals) if changed else graph


def _retime_signal(signal: Signal, links: set[int]) -> Signal:
    if signal.actuation is not None:
        return signal
    number = 0
    visited = []
    for _ in range(2 * len(signal.phases)):
        visited.append(number := signal.get_next(number))
    cycle = [signal.phases[number] for number in visited[len(signal.phases) :]]
    shut = {link for link in links if all(phase.state[link] in RED + AMBER for phase in cycle)}
    phases = []
    for phase in signal.phases:
        state = "".join("o" if link in shut else x for link, x in enumerate(phase.state))
        held = phase.duration > HELD and any(state[link] in RED for link in links)
        phases.append(replace(phase, state=state, duration=INSTEAD if held else phase.duration))
    return replace(signal, phases=tuple(phases))
