"""How an actuated signal responds to traffic: its detectors, and when each interval ends."""

from dataclasses import dataclass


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
