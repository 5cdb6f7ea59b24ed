"""The rules of a map: who gives way to whom, signals, pedestrian crossings and roadworks."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from math import dist
from typing import Literal

import numpy as np

from jaxsim.errors import InputError, PastLimit
from jaxsim.reading.checks import as_number, as_point
from jaxsim.reading.limits import MAX_CROSSING, MAX_PHASES, MAX_TIME
from jaxsim.reading.polyline import SAME_POINT, Points

NO_SIGNAL = -1
# Red, amber (two spellings), green, green that yields, stop then go, red and amber, blinking, off.
LETTERS = "ryYGgsuoO"
RED, AMBER = "ru", "yY"
# The lamp that each letter lights.
LAMP_COLOURS = dict.fromkeys("rus", "red") | dict.fromkeys("yYo", "amber")
LAMP_COLOURS |= {"G": "green", "g": "green", "O": "unlit"}
LONGEST_PHASE = 100_000.0  # seconds; a reader shortens a longer one, which is as good as endless

# "stop" halts at the line and then gives way. "all_way_stop" halts and then takes its turn.
Sign = Literal["none", "stop", "all_way_stop"]


@dataclass(frozen=True)
class Detector:
    """An induction loop, or a stretch of lane that senses any vehicle over it."""

    lane: int  # an index into the graph
    start: float  # metres along it
    end: float
    max_gap: float  # seconds for which a vehicle that has passed still holds the green


@dataclass(frozen=True)
class Choice:
    """An interval that may come next, and the detectors that call for it."""

    interval: int
    detectors: tuple[int, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Interval:
    """One step of a ring. After its minimum time, it goes on only while its detectors are busy."""

    least: float  # seconds
    most: float
    detectors: tuple[int, ...] = ()
    choices: tuple[Choice, ...]  # the one with most calls follows, or with no calls the first
    barrier: bool = False  # it ends only together with the other ring's


@dataclass(frozen=True, kw_only=True)
class Actuation:
    """An actuated controller: one ring with an interval for each phase, or NEMA's two rings."""

    detectors: tuple[Detector, ...]
    rings: tuple[tuple[Interval, ...], ...]
    intervals: tuple[tuple[int, ...], ...]  # each ring's interval in each of the signal's phases
    decision_time: float = 1.0  # seconds between looks at the detectors; 0 is every tick
    longest_wait: float = 180.0  # seconds after which a call comes before all others


@dataclass(frozen=True, kw_only=True)
class Connection:
    """The rules for going from the end of one road's lane, through a junction, to another's.

    Where two ways cross or merge and neither gives way, the first to come goes first, as in a
    zipper merge. So does any way that has no `Connection`.
    """

    source: int  # lanes outside the junction, as indices into the graph
    target: int
    yields_to: tuple[int, ...] = ()  # other connections; under a signal, only on g, s and o
    sign: Sign = "none"
    signal: int = NO_SIGNAL  # an index into the graph's signals
    link: int = NO_SIGNAL  # its place in that signal's `Phase.state`
    keep_clear: bool = True  # a driver enters only with room beyond, if it could block others
    waits_inside: bool = False  # it waits for a gap inside the junction, not at the line


@dataclass(frozen=True)
class Phase:
    """One step of a signal program, during which no light changes."""

    duration: float  # seconds
    state: str  # one of `LETTERS` for each link
    next: int | None = None  # the phase that follows, if not the one listed after it


@dataclass(frozen=True)
class Signal:
    """A signal program. At time t it is (t − offset) mod cycle into its list of phases.

    With `actuation`, that only gives the phase that it starts in, and traffic does the rest.
    """

    id: str
    phases: tuple[Phase, ...]
    offset: float | None = 0.0  # None starts the first phase whenever the world starts
    actuation: Actuation | None = None

    def __post_init__(self) -> None:
        if not self.phases:
            raise InputError(f"signal {self.id!r} has no phases")
        if len(self.phases) > MAX_PHASES:
            raise PastLimit(f"signal {self.id!r} has more than the limit of {MAX_PHASES} phases")
        if self.offset is not None:
            as_number(f"signal {self.id!r}: its offset", self.offset, MAX_TIME)
        for number, phase in enumerate(self.phases):
            name = f"signal {self.id!r}, phase {number}"
            if not 0 < phase.duration <= LONGEST_PHASE:
                raise InputError(
                    f"{name}: the duration must be above 0 and at most {LONGEST_PHASE:g} s, "
                    f"not {phase.duration:g}"
                )
            if not phase.state or set(phase.state) - set(LETTERS):
                raise InputError(f"{name}: the state {phase.state!r} must be letters of {LETTERS}")
            if len(phase.state) != self.links:
                raise InputError(f"{name} has {len(phase.state)} letters, not {self.links}")
            if phase.next is not None and not 0 <= phase.next < len(self.phases):
                raise InputError(f"{name} is followed by phase {phase.next}, which is not there")
        for ring in self.actuation.rings if self.actuation else ():
            for choice in (choice for interval in ring for choice in interval.choices):
                if not 0 <= choice.interval < len(ring):
                    raise InputError(f"signal {self.id!r} has no phase {choice.interval} to go to")

    @property
    def links(self) -> int:
        return len(self.phases[0].state)

    def get_next(self, number: int) -> int:
        """Returns the index of the phase that follows phase `number`."""
        following = self.phases[number].next
        return (number + 1) % len(self.phases) if following is None else following


@dataclass(frozen=True, kw_only=True)
class Crossing:
    """A straight pedestrian crossing, from kerb to kerb."""

    id: str
    junction: str  # as in `Lane.junction`
    start: tuple[float, float]
    end: tuple[float, float]
    width: float = 4.0
    signal: int = NO_SIGNAL
    link: int = NO_SIGNAL

    def __post_init__(self) -> None:
        name = f"crossing {self.id!r}"
        length = dist(*(as_point(f"{name}: each end", end) for end in (self.start, self.end)))
        if not (SAME_POINT < length <= MAX_CROSSING and 0 < self.width <= MAX_CROSSING):
            raise (PastLimit if max(length, self.width) > MAX_CROSSING else InputError)(
                f"{name} is {length:g} × {self.width:g} m; "
                f"its length and width must be above 0 and at most {MAX_CROSSING:g}"
            )


@dataclass(frozen=True)
class LimitChange:
    """The moment at which a speed sign gives a lane a new limit."""

    time: float  # seconds, on the files' clock
    lane: int
    speed_limit: float


@dataclass(frozen=True, kw_only=True)
class Closure:
    """Lanes that are closed for a time. A driver that passes a sign for it finds another way."""

    lanes: tuple[int, ...]
    begin: float
    end: float
    open_to: tuple[str, ...]  # vehicle classes
    signed_on: tuple[str, ...]  # roads
    barred: bool  # nobody may pass; if False, drivers with no other way or who saw no sign do
    heeded: float  # the share of drivers who follow the sign


def move_crossings(
    crossings: Iterable[Crossing], move: Callable[[Points], Points]
) -> tuple[Crossing, ...]:
    """Returns the crossings with `move` applied to their ends."""
    moved = []
    for crossing in crossings:
        start, end = map(tuple, move(np.array([crossing.start, crossing.end])).tolist())
        moved.append(replace(crossing, start=start, end=end))
    return tuple(moved)
