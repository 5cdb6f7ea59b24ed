"""A lanelet: a stretch of one lane between two bounds, with its links and rules."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from jaxtyping import Float

from jaxsim.errors import InputError
from jaxsim.reading.limits import MAX_EXTENT
from jaxsim.reading.polyline import Points, resampled, segment_headings, stations

Line = Float[np.ndarray, "points 3"]  # x, y and height
Ribs = Float[np.ndarray, "ribs 3 3"]  # each has a point on the left, the centre and the right
Values = Float[np.ndarray, " n"]
Turn = Literal["left", "straight", "right"]

LEFT, CENTRE, RIGHT = range(3)
TURNS: frozenset[Turn] = frozenset(("left", "straight", "right"))
CLOSEST_RIBS = 0.02  # metres
REVERSAL = np.radians(100)  # a sharper kink turns back
SAMPLES = 33  # along a bound, to find the points abreast
BY_LENGTH = 0.05  # the part that length keeps in that, so that no two points fall together
LONGEST_TURN = 60.0  # metres; a longer lanelet is a road, even if its file puts it in a junction
DARK = "o"  # the letter of a light that shows nothing, at which traffic gives way as usual


@dataclass(frozen=True, kw_only=True)
class Light:
    id: str
    cycle: tuple[tuple[int, str], ...] = ()  # steps and signal letter; empty if it has no timing
    offset: int = 0  # the step at which a cycle begins
    step: float = 1.0  # seconds
    turns: frozenset[Turn] = TURNS


@dataclass(frozen=True, eq=False, kw_only=True)
class Rule:
    """What holds at a lanelet's stop line, or else at its end."""

    lines: tuple[Points, ...] = ()  # the one that crosses the lanelet counts
    lights: tuple[Light, ...] = ()
    stop: bool = False  # a sign
    rank: int = 0  # −1 gives way, and 1 has priority
    kerb_side_first: bool = False  # a sign says so, whoever goes straight on
    turn_on_red: bool = False  # towards the kerb, after a stop

    @property
    def halts(self) -> bool:
        return bool(self.lights) or self.stop


@dataclass(frozen=True, eq=False, kw_only=True)
class Lanelet:
    """Links are by id. A two-way lanelet is given twice, with one `name`."""

    id: str
    name: str  # its id in the file
    ribs: Ribs
    speed_limit: float
    successors: tuple[str, ...] = ()
    left: str | None = None  # neighbours that run the same way
    right: str | None = None
    may_go_left: bool = True
    may_go_right: bool = True
    two_way: bool = False
    no_entry: bool = False  # a sign bars the way into it
    in_junction: bool = False  # where the file says so
    turn: Turn | None = None
    rule: Rule | None = None
    yields_to: tuple[str, ...] = ()

    @property
    def centre(self) -> Points:
        return self.ribs[:, CENTRE, :2]

    @cached_property
    def stations(self) -> Values:
        """Metres along the centre, at each rib."""
        return stations(self.centre)

    @property
    def length(self) -> float:
        return float(self.stations[-1])

    @cached_property
    def headings(self) -> Values:
        return segment_headings(self.centre)

    @cached_property
    def path(self) -> Any:
        import shapely

        return shapely.LineString(self.centre)

    def heading_at(self, s: float) -> float:
        return float(self.headings[np.searchsorted(self.stations[1:-1], s)])

    def ribs_at(self, s: Values) -> Ribs:
        return resampled(self.ribs, self.stations, s)

    def stretch(self, start: float, end: float) -> Ribs:
        within = (self.stations > start + CLOSEST_RIBS) & (self.stations < end - CLOSEST_RIBS)
        return self.ribs_at(np.r_[start, self.stations[within], end])


def outline(ribs: Ribs) -> Points:
    return np.concatenate([ribs[:, RIGHT, :2], ribs[::-1, LEFT, :2]])


def ribs_between(
    name: str, left: Line, right: Line, centre: Line | None = None, *, paired: bool = False
) -> Ribs:
    """Joins the points of two bounds that lie abreast, or if `paired`, that have one number."""
    lines = [left, right] if centre is None else [left, right, centre]
    if min(map(len, lines)) < 2:
        raise InputError(f"lanelet {name!r} has a bound with fewer than two points")
    if not np.ptp(np.concatenate(lines), axis=0).max() <= MAX_EXTENT:
        raise InputError(f"lanelet {name!r} is over {MAX_EXTENT / 1e3:g} km across")
    if not paired or len(left) != len(right):
        lines = _abreast(lines)
    middle = (lines[0] + lines[1]) / 2 if centre is None else lines[2]
    s = stations(middle)
    if s[-1] < CLOSEST_RIBS / 10:
        raise InputError(f"lanelet {name!r} has no length, or its bounds run in opposite ways")
    if np.abs(lines[0] - lines[1])[:, :2].max() < CLOSEST_RIBS:
        raise InputError(f"lanelet {name!r} has no width")
    keep = (np.diff(s, prepend=0) > CLOSEST_RIBS / 10) & (s < s[-1] - CLOSEST_RIBS / 10)
    keep[[0, -1]] = True
    return _without_backtracking(np.stack([lines[0], middle, lines[1]], axis=1)[keep])


def _without_backtracking(ribs: Ribs) -> Ribs:
    """Bounds that were drawn by hand sometimes take a small step back."""
    while True:
        steps = np.diff(ribs[:, CENTRE, :2] @ [1, 1j])
        back = np.flatnonzero(abs(np.angle(steps[1:] * steps[:-1].conjugate())) > REVERSAL)
        if not len(back):
            return ribs
        ribs = np.delete(ribs, back[0] + 1, axis=0)


def _abreast(lines: list[Line]) -> list[Line]:
    """The same lines, each with a point opposite every point of the others."""
    import shapely

    def shares(line: Line) -> Values:
        s = stations(line)
        return s / s[-1] if s[-1] else np.linspace(0, 1, len(s))

    own = [shares(line) for line in lines]
    fine = np.unique(np.concatenate([np.linspace(0, 1, SAMPLES), *own]))
    dense = [resampled(line, at, fine) for line, at in zip(lines, own, strict=True)]
    # Equal shares of length drift apart where one bound bulges, so go by a first centre line.
    progress = [fine] * len(lines)
    for _ in range(2):
        left, right = (resampled(dense[i], progress[i], fine)[:, :2] for i in (0, 1))
        guide = shapely.LineString((left + right) / 2)
        if guide.is_closed or not guide.is_simple:
            break
        for i, line in enumerate(dense):
            s = shapely.line_locate_point(guide, shapely.points(line[:, :2]), normalized=True)
            s = np.maximum.accumulate(np.r_[0, s[1:-1], 1])
            progress[i] = (1 - BY_LENGTH) * s + BY_LENGTH * fine
    corners = [np.interp(at, fine, along) for at, along in zip(own, progress, strict=True)]
    common = np.unique(np.concatenate(corners))
    return [resampled(line, along, common) for line, along in zip(dense, progress, strict=True)]


def predecessors(lanelets: Mapping[str, Lanelet]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {key: [] for key in lanelets}
    for key, lanelet in lanelets.items():
        for successor in lanelet.successors:
            found[successor].append(key)
    return found


def rows(lanelets: Mapping[str, Lanelet]) -> list[list[str]]:
    """The lanelets that run side by side, from the right. Only mutual neighbours count."""

    def beside(key: str, side: str, back: str) -> str | None:
        other = getattr(lanelets[key], side)
        return other if other in lanelets and getattr(lanelets[other], back) == key else None

    found, seen = [], set()
    rightmost = [key for key in lanelets if beside(key, "right", "left") is None]
    for first in (*rightmost, *lanelets):  # the rest are neighbours in a circle
        row: list[str] = []
        at: str | None = first
        while at is not None and at not in seen:
            seen.add(at)
            row.append(at)
            at = beside(at, "left", "right")
        if row:
            found.append(row)
    return found
