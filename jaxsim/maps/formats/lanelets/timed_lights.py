"""Signal programs from lights whose cycles a file gives."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise, product
from math import lcm

import numpy as np

from jaxsim.maps.formats.lanelets.lanelet import DARK, Light
from jaxsim.maps.right_of_way import Movement, give_way
from jaxsim.maps.rules import LONGEST_PHASE, Connection, Phase, Signal

MOST_STATES = 4096
MOST_REPEATS = 64  # of a cycle, until it is in step with another again


def with_fallback(arrow: Light, other: Light) -> Light:
    """Returns a light that shows what `arrow` does, and while that is dark what `other` does."""
    if not other.cycle or all(letter != DARK for _, letter in arrow.cycle):
        return arrow
    period = lcm(_period(arrow), _period(other))
    if period > MOST_REPEATS * min(_period(arrow), _period(other)):
        return other
    both = [replace(x, cycle=x.cycle * (period // _period(x))) for x in (arrow, other)]
    timeline = _timeline(period, dict(enumerate(both)), [False, False])
    cycle = tuple((steps, state[1] if state[0] == DARK else state[0]) for steps, state in timeline)
    return replace(arrow, cycle=cycle, offset=0)


def _period(light: Light) -> int:
    return sum(steps for steps, _ in light.cycle)


def with_timed_lights(
    name: str,
    connections: Sequence[Connection],
    movements: Sequence[Movement],
    lights: Sequence[Light | None],
    on_red: Sequence[bool],
    signals: list[Signal],
    left_hand: bool,
) -> list[Connection]:
    """One junction's connections under their lights, with `yields_to` counted among them.

    Lights whose cycles are equally long make one program, which is appended to `signals`.
    """
    by_period: dict[int, dict[int, Light]] = {}
    for way, light in enumerate(lights):
        if light is not None:
            by_period.setdefault(_period(light), {})[way] = light
    timelines = [_timeline(period, members, on_red) for period, members in by_period.items()]

    states = []  # programs of different periods drift through every combination
    for _, together in zip(range(MOST_STATES), product(*timelines), strict=False):
        letters = {way: letter for _, state in together for way, letter in state.items()}
        states.append("".join(letters.get(way, "s") for way in range(len(lights))))
    yields = give_way(movements, left_hand=left_hand, states=states)

    found = [replace(way, yields_to=yields[i]) for i, way in enumerate(connections)]
    for number, (members, timeline) in enumerate(zip(by_period.values(), timelines, strict=True)):
        step = next(iter(members.values())).step
        phases = []
        for steps, state in timeline:
            letters = {
                way: "g" if letter == "G" and _meets(state, members, yields[way]) else letter
                for way, letter in state.items()
            }
            phases.append(Phase(min(steps * step, LONGEST_PHASE), "".join(letters.values())))
        for link, way in enumerate(members):
            found[way] = replace(found[way], signal=len(signals), link=link, sign="none")
        signals.append(Signal(f"{name}.{number}" if number else name, tuple(phases)))
    return found


def _meets(state: dict[int, str], members: dict[int, Light], others: Sequence[int]) -> bool:
    """Whether any of the ways that one yields to may be moving."""
    return any(other not in members or state[other] not in "ru" for other in others)


def _timeline(
    period: int, lights: dict[int, Light], on_red: Sequence[bool]
) -> list[tuple[int, dict[int, str]]]:
    """From step 0, the steps for which each state lasts, with a letter for each way."""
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
