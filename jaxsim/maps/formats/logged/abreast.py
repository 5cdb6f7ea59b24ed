"""Finds which lanes run side by side and where, and from that their widths and speed limits."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import shapely
from jaxtyping import Complex, Int
from scipy.spatial import KDTree

from jaxsim.errors import PastLimit
from jaxsim.logs.scene import Neighbour
from jaxsim.maps.formats.lanelets.lanelet import Values
from jaxsim.maps.formats.lanelets.overlaps import HEADROOM
from jaxsim.maps.formats.lanelets.speeds import KMH, MOTORWAY, URBAN
from jaxsim.maps.formats.logged.courses import Course, as_line
from jaxsim.reading.limits import MAX_OVERLAPS
from jaxsim.reading.report import Report

# These are in metres.
SPACING = 2.0  # between the points that are compared
CLOSEST, FURTHEST = 2.4, 5.2  # between the centres of two neighbours
SHORTEST = 4.0  # of a stretch, unless it is most of both lanes
SAME_STRIP = 0.5  # between the two directions of an undivided street
NARROWEST, USUAL, WIDEST = 2.0, 3.6, 4.6  # of a lane
UNDIVIDED, WIDEST_UNDIVIDED = 5.0, 9.0  # of both directions of such a street
NARROW_STREET = 20.0  # along which oncoming lanes overlap, if they do not throughout
PARALLEL = np.cos(np.radians(20))
MAIN_ROAD = 70 * KMH

Indices = Int[np.ndarray, " n"]


class Samples(NamedTuple):
    """Points at even steps along every course, in order."""

    course: Indices
    s: Values
    place: Complex[np.ndarray, " n"]
    height: Values
    facing: Complex[np.ndarray, " n"]  # unit vectors


class Pairs(NamedTuple):
    """Samples of parallel lanes that lie abreast on one level. Each pair comes both ways round."""

    own: Indices
    other: Indices
    offset: Complex[np.ndarray, " n"]  # metres ahead, and to the left
    oncoming: np.ndarray


class Stretch(NamedTuple):
    """Where one course has another on its left, in metres along each."""

    right: int
    left: int
    right_span: tuple[float, float]
    left_span: tuple[float, float]
    may_go_left: bool
    may_go_right: bool


def take_samples(courses: Sequence[Course]) -> Samples:
    """Returns the middles of even steps of at most `SPACING` metres along each course."""
    length = np.array([x.length for x in courses])
    counts = np.ceil(length / SPACING).astype(int)
    course = np.repeat(np.arange(len(courses)), counts)
    number = np.arange(len(course)) - (np.cumsum(counts) - counts)[course]
    s = (number + 0.5) * (length / counts)[course]
    starts = np.cumsum(length + 1) - length - 1  # all courses are laid end to end, 1 m apart
    along = np.concatenate([x.stations + start for x, start in zip(courses, starts, strict=True)])
    points, at = np.concatenate([x.line for x in courses]), starts[course] + s
    flat, segment = points[:, 0] + 1j * points[:, 1], np.searchsorted(along, at) - 1
    facing = np.exp(1j * np.angle(np.diff(flat)[segment]))
    return Samples(
        course, s, np.interp(at, along, flat), np.interp(at, along, points[:, 2]), facing
    )


def find_pairs(samples: Samples) -> Pairs:
    """Returns the samples that have one of a parallel lane beside them."""
    tree = KDTree(np.c_[samples.place.real, samples.place.imag])
    if tree.query_ball_point(tree.data[::8], SPACING, return_length=True).max() > MAX_OVERLAPS:
        raise PastLimit(f"over {MAX_OVERLAPS} of the map's lanes lie on top of each other")
    near = tree.query_pairs(np.hypot(FURTHEST, SPACING / 2), output_type="ndarray")
    own, other = np.concatenate([near, near[:, ::-1]]).T
    offset = (samples.place[other] - samples.place[own]) / samples.facing[own]
    alike = (samples.facing[other] / samples.facing[own]).real
    keep = (samples.course[own] != samples.course[other]) & (abs(alike) > PARALLEL)
    keep &= abs(offset.real) <= 0.6 * SPACING
    keep &= abs(samples.height[own] - samples.height[other]) < HEADROOM
    return Pairs(own[keep], other[keep], offset[keep], alike[keep] < 0)


def find_stretches(
    courses: Sequence[Course], samples: Samples, pairs: Pairs, report: Report
) -> list[Stretch]:
    """Returns where lanes are neighbours: a lane's width apart, and named so if the format can."""
    aside = pairs.offset.imag
    beside = np.flatnonzero(~pairs.oncoming & (aside > CLOSEST) & (aside < FURTHEST))
    # In whole decimetres, so that of two branches of a fork the same one is always the nearer.
    nearness = (samples.course[pairs.other[beside]], aside[beside].round(1), pairs.own[beside])
    beside = beside[np.lexsort(nearness)]
    beside = beside[np.unique(pairs.own[beside], return_index=True)[1]]
    own, other = pairs.own[beside], pairs.other[beside]
    right, left = samples.course[own], samples.course[other]
    shift = samples.s[other] - pairs.offset.real[beside] - samples.s[own]
    breaks = (np.diff(own) > 2) | (np.diff(right) != 0) | (np.diff(left) != 0)
    found: list[Stretch] = []
    for run in np.split(np.arange(len(own)), np.flatnonzero(breaks) + 1) if len(own) else ():
        a, b, ends = int(right[run[0]]), int(left[run[0]]), run[[0, -1]]
        span = (samples.s[own[ends]] + [-SPACING / 2, SPACING / 2]).clip(0, courses[a].length)
        theirs = (span + shift[ends]).clip(0, courses[b].length)
        found += _confirm(courses, a, b, tuple(span.tolist()), tuple(theirs.tolist()))
    report.derived["lanes given the neighbours that run beside them"] |= {
        courses[number].lane.id
        for x in found
        for number in (x.right, x.left)
        if courses[number].lane.left is None
    }
    return found


def _confirm(
    courses: Sequence[Course], a: int, b: int, span: tuple[float, ...], theirs: tuple[float, ...]
) -> Iterator[Stretch]:
    """Yields the stretch on which `b` is left of `a`, if it is long enough and the map agrees."""
    right, left = courses[a], courses[b]
    metres = min(span[1] - span[0], theirs[1] - theirs[0])
    if metres < min(SHORTEST, 0.7 * max(right.length, left.length)):
        return
    rights = (
        _may_change(right, right.lane.left, left, span),
        _may_change(left, left.lane.right, right, theirs),
    )
    if rights != (None, None):
        # Where only one of the two names the other, its word holds both ways.
        to_left, to_right = (
            all(x is not False for x in rights) if y is None else y for y in rights
        )
        yield Stretch(a, b, (span[0], span[1]), (theirs[0], theirs[1]), to_left, to_right)


def _may_change(
    course: Course, named: Sequence[Neighbour] | None, other: Course, span: tuple[float, ...]
) -> bool | None:
    """Says whether the map allows a change to `other` in a span, or None if it is no neighbour."""
    if named is None:
        return True
    allowed = []
    for neighbour in (x for x in named if x.lane == other.lane.id):
        given = course.given_stations
        start, end = given.take(neighbour.own_span or (0, len(given)), mode="clip")
        if start <= span[1] and end >= span[0]:
            allowed.append(neighbour.may_change)
    return any(allowed) if allowed else None


def find_widths(
    courses: Sequence[Course], samples: Samples, pairs: Pairs, report: Report
) -> list[float]:
    """Returns a width for each course: between its bounds, or else the room that others leave."""
    apart = abs(pairs.offset.imag)
    room, shares = np.full(len(samples.s), USUAL), np.zeros(len(samples.s), bool)
    clear = apart > np.where(pairs.oncoming, SAME_STRIP, CLOSEST)  # not a branch of one fork
    np.minimum.at(room, pairs.own[clear], apart[clear])
    shares[pairs.own[pairs.oncoming & ~clear]] = True
    counts = np.bincount(samples.course)
    middles = np.cumsum(counts) - counts + counts // 2
    typical = room[np.lexsort((room, samples.course))][middles].tolist()
    undivided = np.bincount(samples.course, shares) > 0.8 * counts
    widths = []
    for course, width, is_shared in zip(courses, typical, undivided, strict=True):
        width = UNDIVIDED if is_shared else width
        if course.lane.bounds is None:
            report.derived["lanes as wide as those beside them allow"].add(course.lane.id)
        else:
            with report.dropping("lane bounds", course.lane.id):
                width = _measure_width(course)
        widths.append(min(max(width, NARROWEST), WIDEST_UNDIVIDED if is_shared else WIDEST))
    return widths


def flag_narrow_streets(courses: Sequence[Course], samples: Samples, pairs: Pairs) -> list[bool]:
    """Flags the courses that overlap an oncoming lane for further than a junction would."""
    close = np.unique(pairs.own[pairs.oncoming & (abs(pairs.offset.imag) < CLOSEST)])
    share = np.bincount(samples.course[close], minlength=len(courses)) / np.bincount(samples.course)
    return [
        not x.lane.in_junction and (part > 0.9 or part * x.length > NARROW_STREET)
        for x, part in zip(courses, share.tolist(), strict=True)
    ]


def _measure_width(course: Course) -> float:
    name = f"a bound of lane {course.lane.id!r}"
    left, right = (shapely.linestrings(as_line(name, x, 2)) for x in course.lane.bounds or ())
    middle = shapely.line_interpolate_point(shapely.linestrings(course.line), course.length / 2)
    return float(shapely.distance(middle, [left, right]).sum())


def find_limits(
    courses: Sequence[Course], stretches: Sequence[Stretch], report: Report
) -> list[float]:
    """Returns each course's speed limit: its own, a linked lane's, or that of its kind of road."""
    limits = {n: x.lane.speed_limit for n, x in enumerate(courses) if x.lane.speed_limit}
    waiting = sorted(limits, key=lambda number: -limits[number])
    for number in waiting if len(limits) < len(courses) else ():
        for other in (*courses[number].successors, *courses[number].predecessors):
            if other not in limits:
                limits[other] = limits[number]
                waiting.append(other)
                kind = "lanes with the speed limit of the nearest linked lane that has one"
                report.derived[kind].add(courses[other].lane.id)
    wide = {number for x in stretches for number in (x.right, x.left)}
    for number, course in enumerate(courses):
        if number not in limits:
            between = all(wide.intersection(x) for x in (course.predecessors, course.successors))
            street = MAIN_ROAD if number in wide or between else URBAN
            limits[number] = MOTORWAY if course.lane.use == "motorway" else street
            kind = f"lanes given a speed limit of {limits[number] / KMH:.0f} km/h"
            report.derived[kind].add(course.lane.id)
    return [float(limits[number]) for number in range(len(courses))]
