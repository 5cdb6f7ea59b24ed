"""Works out who gives way to whom at a junction, from ranks and geometry."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from jaxsim.maps.graph import Lane
from jaxsim.reading.polyline import Points, segment_headings, wrap

ONCOMING = np.radians(135)  # approaches whose headings differ by more than this face each other
ABREAST = np.radians(10)  # and by less than this, run side by side
CLEARANCE = 2.6  # metres between two paths below which wide vehicles on them would touch
SAME_TURN = np.radians(1)
_PRECEDENCE = {"G": 2, "O": 2, "g": 1, "o": 1, "s": 0}  # of the letters that let traffic go

Yields = list[tuple[int, ...]]  # for each movement, those that it gives way to


@dataclass(frozen=True, eq=False, kw_only=True)
class Movement:
    """One way through a junction, from the end of a lane to the start of another."""

    approach: str  # the road that it comes from
    path: Points
    entry_heading: float
    exit_heading: float
    speed_limit: float  # on the approach
    rank: int = 0  # a higher one goes first

    @classmethod
    def from_lanes(
        cls, source: Lane, target: Lane, via: Sequence[Lane], rank: int = 0
    ) -> "Movement":
        """Returns the movement from `source` to `target` over the junction lanes `via`."""
        inside = [lane.centreline for lane in via]
        return cls(
            approach=source.road,
            path=np.concatenate([source.centreline[-1:], *inside, target.centreline[:1]]),
            entry_heading=float(segment_headings(source.centreline[-2:])[0]),
            exit_heading=float(segment_headings(target.centreline[:2])[0]),
            speed_limit=source.speed_limit,
            rank=rank,
        )

    @cached_property
    def turn(self) -> float:
        """The angle turned, in radians, which is positive to the left."""
        return float(wrap(self.exit_heading - self.entry_heading))


def find_conflicts(movements: Sequence[Movement]) -> list[tuple[int, int]]:
    """Returns the pairs that cross, merge or pass too close, each once, the lower index first."""
    import shapely

    paths = np.array([shapely.LineString(movement.path) for movement in movements])
    first, second = np.triu_indices(len(paths), 1)
    close = shapely.dwithin(paths[first], paths[second], CLEARANCE)
    return [
        (a, b)
        for a, b in zip(first[close].tolist(), second[close].tolist(), strict=True)
        if movements[a].approach != movements[b].approach
        or np.array_equal(movements[a].path[-1], movements[b].path[-1])
    ]


def find_yields(
    movements: Sequence[Movement],
    *,
    left_hand: bool = False,
    kerb_side_first: bool = True,
    states: Sequence[str] | None = None,
) -> Yields:
    """Returns for each movement those that it yields to. No two yield to each other.

    Of two that conflict, the lower rank yields. At equal rank a turn across oncoming traffic
    yields to it, and with `kerb_side_first` traffic yields to the right (to the left, if
    `left_hand`). Lanes of one road that merge take turns.

    `states` are a signal's phases, with a letter for each movement. Then only movements that
    may go at the same time yield to each other, and their letters count before their ranks.
    """
    yields: list[list[int]] = [[] for _ in movements]
    for a, b in find_conflicts(movements):
        order = 0
        if states is not None:
            together = [s for s in states if s[a] in _PRECEDENCE and s[b] in _PRECEDENCE]
            if not together:
                continue
            order = sum({int(np.sign(_PRECEDENCE[s[a]] - _PRECEDENCE[s[b]])) for s in together})
        order = order or _compare(movements[a], movements[b], left_hand, kerb_side_first)
        if order > 0:
            yields[b].append(a)
        elif order < 0:
            yields[a].append(b)
    return [tuple(sorted(others)) for others in yields]


def _compare(a: Movement, b: Movement, left_hand: bool, kerb_side_first: bool) -> int:
    """Returns more than 0 if `a` goes first, less if `b` does, and 0 if they take turns."""
    if a.rank != b.rank:
        return a.rank - b.rank
    if a.approach == b.approach:
        return 0
    mirror = -1 if left_hand else 1
    between = mirror * float(wrap(b.entry_heading - a.entry_heading))
    if abs(between) > ONCOMING:
        # Two opposed turns that cut each other's path are alike, so the first listed goes first.
        return -1 if mirror * (a.turn - b.turn) > SAME_TURN else 1
    if not kerb_side_first:
        return 0
    if abs(between) < ABREAST:
        dx, dy = b.path[0] - a.path[0]
        between = mirror * (dx * np.sin(a.entry_heading) - dy * np.cos(a.entry_heading))
    return -1 if between > 0 else 1
