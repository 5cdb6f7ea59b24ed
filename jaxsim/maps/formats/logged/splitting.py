"""Splits lanes into lanelets, so that neighbours begin and end together."""

from bisect import bisect, insort
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from jaxsim.logs.scene import Line
from jaxsim.maps.formats.lanelets.lanelet import CLOSEST_RIBS, Lanelet, Ribs
from jaxsim.maps.formats.logged.abreast import Stretch
from jaxsim.maps.formats.logged.courses import Course
from jaxsim.reading.polyline import resample

# These are in metres.
STAGGER = 3.0  # by which the ends of two neighbours may differ
AT_LINE = 0.5  # a cut this near a stop line serves for it
WAY_OUT = 4.0  # of a lane that leaves the map alone, which are a road of their own

Place = tuple[int, float]  # a course, and metres along it
Span = tuple[float, float]


class Split:
    """Holds where each course is cut, and makes the lanelets between those cuts."""

    def __init__(
        self, courses: Sequence[Course], stretches: Sequence[Stretch], lines: Iterable[Place]
    ) -> None:
        self.courses = courses
        self._mark = "~" * (1 + max(x.lane.id.count("~") for x in courses))  # no lane's id has it
        self.stretches = [x for stretch in stretches for x in _free_ways_out(stretch, courses)]
        self.cuts = [[0.0, course.length] for course in courses]
        across: list[list[tuple[Span, int, Span]]] = [[] for _ in courses]
        waiting = deque((*place, AT_LINE) for place in lines)
        for x in self.stretches:
            across[x.right].append((x.right_span, x.left, x.left_span))
            across[x.left].append((x.left_span, x.right, x.right_span))
            waiting += [(x.right, s, STAGGER) for s in x.right_span]
            waiting += [(x.left, s, STAGGER) for s in x.left_span]
        while waiting:
            course, s, tolerance = waiting.popleft()
            if abs(self.cuts[course][self.find_cut((course, s))] - s) > tolerance:
                insort(self.cuts[course], s)
                waiting += [
                    (other, _carry(s, span, theirs), STAGGER)
                    for span, other, theirs in across[course]
                    if span[0] < s < span[1]
                ]

    def find_cut(self, place: Place) -> int:
        """Returns the number of the cut that is nearest to a place, counting the start as 0."""
        cuts, s = self.cuts[place[0]], place[1]
        after = bisect(cuts, s, 1, len(cuts) - 1)
        return after - (s - cuts[after - 1] <= cuts[after] - s)

    def get_id(self, course: int, part: int) -> str:
        """Returns the id of one of a course's lanelets. The first has the lane's own."""
        return self.courses[course].lane.id + (f"{self._mark}{part}" if part else "")

    def list_arriving(self, course: int, cut: int) -> list[str]:
        """Returns the lanelets that end at one of a course's cuts."""
        if cut:
            return [self.get_id(course, cut - 1)]
        return [self.get_id(x, len(self.cuts[x]) - 2) for x in self.courses[course].predecessors]

    def list_leaving(self, course: int, cut: int) -> list[str]:
        """Returns the lanelets that begin at one of a course's cuts."""
        if cut < len(self.cuts[course]) - 1:
            return [self.get_id(course, cut)]
        return [self.get_id(x, 0) for x in self.courses[course].successors]

    def make_lanelets(
        self, widths: Sequence[float], limits: Sequence[float], narrow: Sequence[bool]
    ) -> dict[str, Lanelet]:
        """Returns the lanelets by id, linked to those ahead of them and beside them."""
        found = {}
        for number, course in enumerate(self.courses):
            for part, line in enumerate(_cut_line(course, self.cuts[number])):
                found[self.get_id(number, part)] = Lanelet(
                    id=self.get_id(number, part),
                    name=course.lane.id,
                    ribs=make_ribs(line, widths[number]),
                    speed_limit=limits[number],
                    successors=tuple(self.list_leaving(number, part + 1)),
                    narrow_street=narrow[number],
                    in_junction=bool(course.lane.in_junction),
                )
        for stretch in self.stretches:
            for right, left in self._pair_parts(stretch):
                if found[right].left is None and found[left].right is None:
                    found[right] = replace(found[right], left=left, may_go_left=stretch.may_go_left)
                    found[left] = replace(
                        found[left], right=right, may_go_right=stretch.may_go_right
                    )
        return found

    def _pair_parts(self, stretch: Stretch) -> Iterator[tuple[str, str]]:
        """Yields the lanelets of a stretch, right and then left, that begin and end together."""
        (start, end), theirs = stretch.right_span, self.cuts[stretch.left]
        for part, span in enumerate(pairwise(self.cuts[stretch.right])):
            if not start < (middle := sum(span) / 2) < end:
                continue
            across = _carry(middle, stretch.right_span, stretch.left_span)
            other = bisect(theirs, across, 1, len(theirs) - 1) - 1
            ends = [_carry(s, stretch.right_span, stretch.left_span) for s in span]
            if max(abs(ends[i] - theirs[other + i]) for i in (0, 1)) < 2 * STAGGER:
                yield self.get_id(stretch.right, part), self.get_id(stretch.left, other)


def make_ribs(line: Line, width: float) -> Ribs:
    """Returns the ribs of a strip of even width along a line."""
    steps = np.diff(line[:, 0] + 1j * line[:, 1])
    steps = np.exp(1j * np.angle(steps))
    along = np.concatenate([steps[:1], steps[1:] + steps[:-1], steps[-1:]])
    left = 0.5j * width * np.exp(1j * np.angle(along))
    ribs = np.repeat(line[:, None], 3, axis=1)
    ribs[..., 0] += left.real[:, None] * [1, 0, -1]
    ribs[..., 1] += left.imag[:, None] * [1, 0, -1]
    return ribs


def _cut_line(course: Course, cuts: Sequence[float]) -> Iterator[Line]:
    if len(cuts) == 2:
        yield course.line
        return
    ends, along = resample(course.line, course.stations, np.array(cuts)), course.stations
    for part, (start, end) in enumerate(pairwise(cuts)):
        inner = course.line[(along > start + CLOSEST_RIBS) & (along < end - CLOSEST_RIBS)]
        yield np.concatenate([ends[part : part + 1], inner, ends[part + 1 : part + 2]])


def _carry(s: float, span: Span, theirs: Span) -> float:
    """Returns the place on a neighbour that is abreast of `s`, given their common stretch."""
    inside = min(max(s, span[0]), span[1])
    share = (inside - span[0]) / (span[1] - span[0])
    return theirs[0] + share * (theirs[1] - theirs[0]) + s - inside


def _free_ways_out(stretch: Stretch, courses: Sequence[Course]) -> Iterator[Stretch]:
    """Ends a stretch early where only one of its lanes leaves the map.

    A lane that ends beside one that goes on would otherwise count as merging into it.
    """
    sides = (courses[stretch.right], stretch.right_span), (courses[stretch.left], stretch.left_span)
    ending = [not x.successors and span[1] > x.length - STAGGER for x, span in sides]
    if all(ending) or not any(end and x.cut_off for end, (x, _) in zip(ending, sides, strict=True)):
        yield stretch
    elif min(end - start for _, (start, end) in sides) > WAY_OUT + STAGGER:
        right, left = ((start, end - WAY_OUT) for _, (start, end) in sides)
        yield stretch._replace(right_span=right, left_span=left)
