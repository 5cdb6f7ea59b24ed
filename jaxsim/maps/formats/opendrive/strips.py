"""Cuts roads into strips: pieces of one lane, in one direction, along which no rule changes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import pairwise

import numpy as np
from jaxtyping import Float

from jaxsim.maps.formats.opendrive.courses import WIDTH, Budget, Course, drop_reversals, sample
from jaxsim.maps.formats.opendrive.roads import FileLane, Road, Section
from jaxsim.maps.formats.opendrive.values import Values
from jaxsim.reading.polyline import segment_lengths

NO_WIDTH = 0.02  # metres
SAME_CUT = 0.05  # metres; cuts and knots that are closer are one
STRIP_COST = 20  # points that take as much memory as a strip
INSIDE = 1e-7  # metres before a section's end, so that the next one's records are not read


@dataclass(frozen=True)
class Zone:
    """Marks a part of an ordinary road that counts as part of a junction."""

    start: float
    end: float
    junction: str


@dataclass(eq=False, kw_only=True)
class Strip:
    """Holds a piece of one lane, in one direction, along which no rule changes."""

    road: Road
    lane: FileLane
    direction: int  # 1 along the reference line, or -1
    start: float  # along the reference line, whichever the direction
    end: float
    course: Course  # in the direction of travel
    junction: str | None
    speed: float | None
    successors: list["Strip"] = field(default_factory=list)
    predecessors: list["Strip"] = field(default_factory=list)
    spare: bool = False  # paved, but on no route
    ends_at_line: bool = False  # traffic may have to stop at its end

    @cached_property
    def length(self) -> float:
        return float(segment_lengths(self.course[:, :2]).sum())

    @property
    def middle(self) -> float:
        return (self.start + self.end) / 2

    @property
    def widths(self) -> Values:
        return self.course[:, WIDTH]


@dataclass(frozen=True, eq=False)
class Slice:
    """Holds a road's strips from one cut to the next."""

    road: Road
    section: Section
    start: float
    end: float
    strips: list[Strip]  # from right to left
    widths: dict[int, float]  # of every lane, half way along


def cut(
    road: Road, cuts: Sequence[float], zones: Sequence[Zone], usable: float, budget: Budget
) -> list[Slice]:
    """Slices a road at `cuts`, `zones` and changes of rule, and at widths of `usable` or 0."""
    cuts = [*cuts, *road.speed.starts, *(s for zone in zones for s in (zone.start, zone.end))]
    if road.id in (link.get("elementId") for link in road.element.iterfind("link/*")):
        cuts.append(road.length / 2)  # so that no lane has to follow itself
    knots = [x.starts for x in (road.line, road.offset, road.elevation, road.roll)]
    every_cut, every_knot = np.sort(cuts), np.sort(np.concatenate(knots))
    slices: list[Slice] = []
    for section in road.sections:
        ends = (section.start, section.end)
        own_cuts, own_knots = (
            x[slice(*np.searchsorted(x, ends))].tolist() for x in (every_cut, every_knot)
        )
        slices += _cut_section(road, section, own_cuts, own_knots, zones, usable, budget)
    return slices


def _cut_section(
    road: Road,
    section: Section,
    cuts: list[float],
    knots: list[float],
    zones: Sequence[Zone],
    usable: float,
    budget: Budget,
) -> Iterator[Slice]:
    lanes = list(section.lanes.values())
    columns = [
        i for i, x in enumerate(lanes) if any(map(x.is_open, [section.start, *x.is_open.starts]))
    ]
    if not columns:
        yield Slice(road, section, section.start, section.end, [], {})
        return
    for lane in lanes:
        knots += lane.size.starts.tolist()
        cuts += lane.is_open.starts + lane.speed.starts
        cuts += lane.marks.starts if road.junction is None else []
    courses = partial(road.trace_lanes, section, columns)
    ends = (section.start, max(section.start, section.end - INSIDE))
    s, sampled = sample(courses, _space_out(knots, *ends), len(lanes), budget)
    for level in (NO_WIDTH / 2, usable):
        cuts += _find_zeros(s, sampled[..., WIDTH] - level)

    bounds = _space_out(cuts, *ends)
    budget.spend(STRIP_COST * (len(bounds) - 1) * len(lanes))
    at_bounds, middles = courses(bounds), (bounds[1:] + bounds[:-1]) / 2
    headings, headings_at_bounds = road.line(s)[1], road.line(bounds)[1]
    right, left = road.find_edges(section, middles)
    for number, (start, end) in enumerate(pairwise(bounds.tolist())):
        within = slice(*np.searchsorted(s, [start + SAME_CUT / 2, end - SAME_CUT / 2]))
        points = np.concatenate([at_bounds[[number]], sampled[within], at_bounds[[number + 1]]])
        facing = np.r_[headings_at_bounds[number], headings[within], headings_at_bounds[number + 1]]
        middle = middles[number]
        zone = next((x.junction for x in zones if x.start <= middle <= x.end), None)
        widths = dict(zip(section.lanes, (left - right)[number].tolist(), strict=True))
        strips = [
            Strip(
                road=road,
                lane=lane,
                direction=direction,
                start=start,
                end=end,
                course=drop_reversals(course, facing)[::direction],
                junction=road.junction or zone,
                speed=lane.speed(middle) or road.speed(middle),
            )
            for lane, course in zip([lanes[i] for i in columns], points.swapaxes(0, 1), strict=True)
            if lane.is_open(middle) and course[:, WIDTH].max() > NO_WIDTH
            for direction in road.get_directions(lane)
        ]
        yield Slice(road, section, start, end, strips, widths)


def _space_out(places: list[float], start: float, end: float) -> Values:
    """Returns the two ends, and the `places` between them that are at least `SAME_CUT` apart."""
    kept = [start]
    for s in sorted(places):
        if kept[-1] + SAME_CUT <= s <= end - SAME_CUT:
            kept.append(s)
    return np.array([*kept, end])


def _find_zeros(s: Values, excess: Float[np.ndarray, "n lanes"]) -> list[float]:
    """Returns the distances at which a column of `excess` changes its sign."""
    row, column = np.nonzero((excess[1:] > 0) != (excess[:-1] > 0))
    before, after = excess[row, column], excess[row + 1, column]
    return (s[row] + (s[row + 1] - s[row]) * before / (before - after)).tolist()
