"""A lanelet: a stretch of one lane between two bounds, with its links and rules."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import shapely
from jaxtyping import Float

from jaxsim.errors import InputError
from jaxsim.maps.searches import follow_chains
from jaxsim.reading.limits import MAX_EXTENT
from jaxsim.reading.polyline import Points, resample, segment_headings, stations

Line = Float[np.ndarray, "points 3"]  # x, y and height
Ribs = Float[np.ndarray, "ribs 3 3"]  # cross-sections: a left, a centre and a right point each
Values = Float[np.ndarray, " n"]
Turn = Literal["left", "straight", "right"]

LEFT, CENTRE, RIGHT = range(3)
TURNS: frozenset[Turn] = frozenset(("left", "straight", "right"))
CLOSEST_RIBS = 0.02  # metres
REVERSAL = np.radians(100)  # a sharper kink turns back
SAMPLES = 33  # along a bound, to find the points abreast
BY_LENGTH = 0.05  # the weight of plain length in that search, so that no two points coincide
LONGEST_TURN = 60.0  # metres; a longer lanelet is a road, even if its file puts it in a junction
DARK = "o"  # the letter of a light that shows nothing, at which traffic gives way as usual


@dataclass(frozen=True, kw_only=True)
class Light:
    """A traffic light, with its cycle if the file gives one and the turns that it governs."""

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
    stop: bool = False  # it has a stop sign
    rank: int = 0  # −1 gives way, and 1 has priority
    kerb_side_first: bool = False  # a sign says so, whoever goes straight on
    turn_on_red: bool = False  # towards the kerb, after a stop
    lights_beyond: bool = False  # it halts for lights that its reader puts on the ways ahead

    @property
    def halts(self) -> bool:
        return bool(self.lights) or self.stop or self.lights_beyond


@dataclass(frozen=True, eq=False, kw_only=True)
class Lanelet:
    """A stretch of one lane, linked by id. A two-way one is given twice, with one `name`."""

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
    narrow_street: bool = False  # it overlaps an oncoming lane, which makes no junction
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
        """The metres along the centre at each rib."""
        return stations(self.centre)

    @property
    def length(self) -> float:
        return float(self.stations[-1])

    @cached_property
    def headings(self) -> Values:
        return segment_headings(self.centre)

    @cached_property
    def path(self) -> shapely.LineString:
        return shapely.LineString(self.centre)

    def get_heading(self, s: float) -> float:
        """Returns the heading of the centre, `s` metres along it."""
        return float(self.headings[np.searchsorted(self.stations[1:-1], s)])

    def get_ribs(self, s: Values) -> Ribs:
        """Returns ribs interpolated at the distances `s` along the centre."""
        return resample(self.ribs, self.stations, s)

    def cut_ribs(self, start: float, end: float) -> Ribs:
        """Returns the ribs of the stretch from `start` to `end` metres along the centre."""
        within = (self.stations > start + CLOSEST_RIBS) & (self.stations < end - CLOSEST_RIBS)
        if not start and end == self.length and within[1:-1].all():
            return self.ribs
        return self.get_ribs(np.r_[start, self.stations[within], end])


def to_outline(ribs: Ribs) -> Points:
    """Returns the outline round some ribs, up the right bound and back down the left."""
    return np.concatenate([ribs[:, RIGHT, :2], ribs[::-1, LEFT, :2]])


def build_ribs(
    name: str, left: Line, right: Line, centre: Line | None = None, *, paired: bool = False
) -> Ribs:
    """Builds ribs by joining points of the bounds that lie abreast, or by index if `paired`."""
    lines = [left, right] if centre is None else [left, right, centre]
    if min(map(len, lines)) < 2:
        raise InputError(f"lanelet {name!r} has a bound with fewer than two points")
    if not np.ptp(np.concatenate(lines), axis=0).max() <= MAX_EXTENT:
        raise InputError(f"lanelet {name!r} is over {MAX_EXTENT / 1e3:g} km across")
    if not paired or len(left) != len(right):
        lines = _pair_points(lines)
    middle = (lines[0] + lines[1]) / 2 if centre is None else lines[2]
    s = stations(middle)
    if s[-1] < CLOSEST_RIBS / 10:
        raise InputError(f"lanelet {name!r} has no length, or its bounds run in opposite ways")
    if np.abs(lines[0] - lines[1])[:, :2].max() < CLOSEST_RIBS:
        raise InputError(f"lanelet {name!r} has no width")
    keep = (np.diff(s, prepend=0) > CLOSEST_RIBS / 10) & (s < s[-1] - CLOSEST_RIBS / 10)
    keep[[0, -1]] = True
    return _drop_backtracks(np.stack([lines[0], middle, lines[1]], axis=1)[keep])


def _drop_backtracks(ribs: Ribs) -> Ribs:
    """Drops the ribs at which the centre turns back, as bounds drawn by hand sometimes do."""
    while True:
        steps = np.diff(ribs[:, CENTRE, :2] @ [1, 1j])
        back = np.flatnonzero(abs(np.angle(steps[1:] * steps[:-1].conjugate())) > REVERSAL)
        if not len(back):
            return ribs
        ribs = np.delete(ribs, back[0] + 1, axis=0)


def _pair_points(lines: list[Line]) -> list[Line]:
    """Returns the same lines, each with a point opposite every point of the others."""

    def shares(line: Line) -> Values:
        s = stations(line)
        return s / s[-1] if s[-1] else np.linspace(0, 1, len(s))

    own = [shares(line) for line in lines]
    fine = np.unique(np.concatenate([np.linspace(0, 1, SAMPLES), *own]))
    dense = [resample(line, at, fine) for line, at in zip(lines, own, strict=True)]
    # Equal shares of length drift apart where one bound bulges, so go by a first centre line.
    progress = [fine] * len(lines)
    for _ in range(2):
        left, right = (resample(dense[i], progress[i], fine)[:, :2] for i in (0, 1))
        guide = shapely.LineString((left + right) / 2)
        if guide.is_closed or not guide.is_simple:
            break
        for i, line in enumerate(dense):
            s = shapely.line_locate_point(guide, shapely.points(line[:, :2]), normalized=True)
            s = np.maximum.accumulate(np.r_[0, s[1:-1], 1])
            progress[i] = (1 - BY_LENGTH) * s + BY_LENGTH * fine
    corners = [np.interp(at, fine, along) for at, along in zip(own, progress, strict=True)]
    common = np.unique(np.concatenate(corners))
    return [resample(line, along, common) for line, along in zip(dense, progress, strict=True)]


def find_predecessors(lanelets: Mapping[str, Lanelet]) -> dict[str, list[str]]:
    """Returns the ids of the lanelets that lead into each lanelet."""
    found: dict[str, list[str]] = {key: [] for key in lanelets}
    for key, lanelet in lanelets.items():
        for successor in lanelet.successors:
            found[successor].append(key)
    return found


def find_rows(lanelets: Mapping[str, Lanelet]) -> list[list[str]]:
    """Returns the rows of lanelets abreast, from the right. Only mutual neighbours count."""
    left = {
        key: x.left
        for key, x in lanelets.items()
        if x.left is not None and x.left in lanelets and lanelets[x.left].right == key
    }
    return follow_chains(list(lanelets), left)
