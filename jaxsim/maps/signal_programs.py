"""Generates a fixed-time signal program for a junction that has none."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil, dist, inf

import numpy as np

from jaxsim.errors import InputError
from jaxsim.maps.right_of_way import ONCOMING, Movement, find_conflicts, find_yields
from jaxsim.maps.rules import Crossing, Phase, Signal
from jaxsim.reading.polyline import wrap

CYCLE = 46.0  # seconds, unless many stages or long crossings need more
SHORTEST_GREEN, SHORTEST_AMBER = 8.0, 3.0
SHORTEST_WALK, SHORTEST_CLEARANCE = 5.0, 3.0
REACTION, BRAKING = 1.0, 3.5  # s and m/s²; amber lasts until whoever cannot stop has passed
WALKING_SPEED = 1.2  # m/s
STRAIGHT_ON = np.radians(45)


@dataclass(frozen=True, kw_only=True)
class SignalTiming:
    """The seconds that a generated program gives each stage. None fits them to the junction."""

    green: float | Sequence[float] | None = None  # for all stages, or for each, the major first
    amber: float | None = None
    all_red: float = 2.0
    offset: float | None = 0.0  # as in `Signal`

    def __post_init__(self) -> None:
        for name in ("green", "amber"):
            given = getattr(self, name)
            if given is not None and not all(0 < seconds < inf for seconds in np.ravel(given)):
                raise InputError(f"signal timing: {name} must be above 0 s, not {given}")
        if not 0 <= self.all_red < inf:
            raise InputError(f"signal timing: all_red must be 0 s or more, not {self.all_red}")


def build_program(
    name: str,
    movements: Sequence[Movement],
    crossings: Sequence[Crossing] = (),
    timing: SignalTiming | None = None,
    *,
    left_hand: bool = False,
) -> Signal:
    """Builds a fixed-time program whose links are `movements` and then `crossings`.

    Each stage serves one approach and the one that faces it, the highest rank first. A movement
    that must yield, to oncoming traffic or to a crossing that is green, gets `g` and not `G`.
    """
    timing = timing or SignalTiming()
    over = [_find_passing(crossing, movements) for crossing in crossings]
    stages = [(x, _find_walks(x, movements, crossings, over)) for x in _find_stages(movements)]
    if unserved := [i for i in range(len(crossings)) if not any(i in walk for _, walk in stages)]:
        stages.append(([], unserved))
    greens = [None] * len(stages) if timing.green is None else np.ravel(timing.green).tolist()
    if len(greens) not in (1, len(stages)):
        raise InputError(f"signal {name!r} has {len(stages)} stages, but {len(greens)} green times")

    phases = []
    for number, (stage, walk) in enumerate(stages):
        fastest = max((movements[i].speed_limit for i in stage), default=0.0)
        amber = timing.amber or max(SHORTEST_AMBER, ceil(REACTION + fastest / (2 * BRAKING)))
        change = amber + timing.all_red
        clearance = 0.0
        if walk:  # whoever steps out last must be across before the next stage
            longest = max(dist(crossings[i].start, crossings[i].end) for i in walk)
            clearance = max(SHORTEST_CLEARANCE, ceil(longest / WALKING_SPEED - change))
        green = greens[number % len(greens)] or max(
            round(CYCLE / len(stages) - change), SHORTEST_GREEN, SHORTEST_WALK + clearance
        )
        if green <= clearance:
            raise InputError(
                f"signal {name!r}: a green of {green:g} s is too short, "
                f"since its crossings take {clearance:g} s of it to clear"
            )
        yielding = _find_yielding(stage, movements, left_hand).union(*(over[i] for i in walk))
        go = "".join(
            "r" if i not in stage else "g" if i in yielding else "G" for i in range(len(movements))
        )
        walking = "".join("G" if i in walk else "r" for i in range(len(crossings)))
        waiting = "r" * len(crossings)
        steps = (
            (green - clearance, go + walking),
            (clearance, go + waiting),
            (amber, go.lower().replace("g", "y") + waiting),
            (timing.all_red, "r" * len(movements) + waiting),
        )
        phases += [Phase(float(seconds), state) for seconds, state in steps if seconds > 0]
    return Signal(name, tuple(phases), timing.offset)


def _find_stages(movements: Sequence[Movement]) -> list[list[int]]:
    """Returns the sets of movements that are green together."""
    by_rank = sorted(movements, key=lambda movement: -movement.rank)
    headings = {movement.approach: movement.entry_heading for movement in by_rank}
    stages = []
    while headings:
        served = [next(iter(headings))]
        heading = headings.pop(served[0])
        apart = {road: abs(float(wrap(other - heading))) for road, other in headings.items()}
        if apart and max(apart.values()) > ONCOMING:
            served.append(max(apart, key=apart.__getitem__))
            del headings[served[1]]
        stages.append([i for i, movement in enumerate(movements) if movement.approach in served])
    return stages


def _find_yielding(stage: list[int], movements: Sequence[Movement], left_hand: bool) -> set[int]:
    """Returns the movements of a stage that meet another which does not give way to them."""
    green = [movements[i] for i in stage]
    if not green:
        return set()
    yields = find_yields(green, left_hand=left_hand)
    pairs = [pair for a, b in find_conflicts(green) for pair in ((a, b), (b, a))]
    return {stage[a] for a, b in pairs if a not in yields[b]}


def _find_passing(crossing: Crossing, movements: Sequence[Movement]) -> set[int]:
    import shapely

    line = shapely.LineString([crossing.start, crossing.end])
    paths = [shapely.LineString(movement.path) for movement in movements]
    return set(np.flatnonzero(shapely.intersects(line, paths)).tolist())


def _find_walks(
    stage: list[int],
    movements: Sequence[Movement],
    crossings: Sequence[Crossing],
    over: Sequence[set[int]],
) -> list[int]:
    """Returns the crossings that the stage's traffic passes only on its way out of a turn."""

    def turns_into(movement: Movement, crossing: Crossing) -> bool:
        dx, dy = np.subtract(crossing.end, crossing.start)
        along = abs(np.cos(np.arctan2(dy, dx) - movement.entry_heading))
        return abs(movement.turn) > STRAIGHT_ON and along > np.cos(STRAIGHT_ON)

    return [
        number
        for number, crossing in enumerate(crossings)
        if all(turns_into(movements[i], crossing) for i in over[number].intersection(stage))
    ]
