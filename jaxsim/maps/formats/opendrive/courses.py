"""Samples, joins and thins the courses of lanes, which are rows of x, y, height and width."""

from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Float

from jaxsim.errors import PastLimit
from jaxsim.maps.formats.opendrive.values import Values
from jaxsim.reading.polyline import CHORD_ERROR, resample, stations

Course = Float[np.ndarray, "points 4"]
Courses = Float[np.ndarray, "points lanes 4"]
HEIGHT, WIDTH = 2, 3

TOLERANCE = np.array([CHORD_ERROR, CHORD_ERROR, 0.05, 0.01])  # metres, for each column
SHORTEST_STEP = 0.05  # metres; ends the search at a jump, where no step is short enough
MOST_PARTS = 64  # the most that one round of sampling splits a step into
AIM = 0.8  # of the tolerance; a step that only just missed it would have to be halved
MAX_POINTS, MAX_AT_ONCE = 8_000_000, 1_000_000  # for all lanes of a file, and of one section
WIDTH_STEP = 0.06  # metres; a compiled segment has one width, so it may change this much at most
BLEND = 10.0  # metres along a lane over which each metre of a sideways step is smoothed
SHORTEST_BLEND = 0.25  # metres


class Budget:
    """Bounds the points of a file, since a few numbers can describe any amount of road."""

    def __init__(self) -> None:
        self._left = MAX_POINTS

    def spend(self, points: int) -> None:
        """Counts `points` against the file's limits, and raises `PastLimit` beyond them."""
        self._left -= points
        if points > MAX_AT_ONCE:
            raise PastLimit(f"a section's lanes need more than the limit of {MAX_AT_ONCE} points")
        if self._left < 0:
            raise PastLimit(f"the map's lanes need more than the limit of {MAX_POINTS} points")


def sample(
    courses: Callable[[Values], Courses], knots: Values, lanes: int, budget: Budget
) -> tuple[Values, Courses]:
    """Returns distances and the courses there: `knots`, and more wherever a lane curves."""
    budget.spend(len(knots) * lanes)
    found, start, end = [knots], knots[:-1], knots[1:]
    # Two inner points, because the middle of an S lies on its chord.
    thirds = np.array([0, 1 / 3, 2 / 3, 1])
    while len(start):
        at = courses((start + np.outer(thirds, end - start)).ravel()).reshape(4, len(start), -1, 4)
        chord = at[0] + thirds[1:3, None, None, None] * (at[3] - at[0])
        excess = 9 / 8 * np.linalg.norm((at[1:3] - chord) / TOLERANCE, axis=-1).max(axis=(0, 2))
        most = np.clip((end - start) // SHORTEST_STEP, 1, MOST_PARTS)
        needed = np.ceil(np.sqrt(excess / AIM))
        parts = np.where(excess > 1, np.minimum(needed, most), 1).astype(int)
        start, end, parts = start[parts > 1], end[parts > 1], parts[parts > 1]
        budget.spend(int((parts - 1).sum()) * lanes)
        step = np.repeat((end - start) / parts, parts)
        number = np.arange(len(step)) - np.repeat(np.cumsum(parts) - parts, parts)
        start = np.repeat(start, parts) + number * step
        end = start + step
        found.append(start[number > 0])
    s = np.sort(np.concatenate(found))
    return s, courses(s)


def drop_reversals(course: Course, headings: Values) -> Course:
    """Returns a course without the points that fall back, as on the inside of a sharp corner."""
    points, forwards = course[:, :2] @ [1, 1j], np.exp(-1j * headings)
    if ((np.diff(points) * forwards[1:]).real > 0).all():
        return course
    keep = [0]
    for index in range(1, len(points) - 1):
        if ((points[index] - points[keep[-1]]) * forwards[index]).real > 0:
            keep.append(index)
    while len(keep) > 1 and ((points[-1] - points[keep[-1]]) * forwards[-1]).real <= 0:
        keep.pop()
    return course[[*keep, -1]]


def join_courses(courses: Sequence[Course]) -> Course:
    """Returns the courses end to end, and smooths any step from one to the next."""
    parts = [courses[0]]
    for course in courses[1:]:
        step = course[0] - parts[-1][-1]
        along = stations(course)
        skip = min(max(SHORTEST_BLEND, BLEND * np.hypot(*step[:2])), along[-1] / 2)
        if (np.abs(step) < TOLERANCE / 10).all():
            parts.append(course[1:])
        else:
            first = [np.interp(skip, along, column) for column in course.T]
            parts.append(np.vstack([first, course[along > skip]]))
    return np.concatenate(parts)


def simplify(course: Course) -> Course:
    """Returns a course with only the points that its shape and its width need."""
    along = stations(course)
    keep, spans = [0], [(0, len(course) - 1)]
    while spans:
        first, last = spans.pop()
        if last - first > 1:
            part = (along[first:last] - along[first]) / max(along[last] - along[first], 1e-9)
            chord = course[first] + part[:, None] * (course[last] - course[first])
            excess = np.linalg.norm((course[first:last] - chord) / TOLERANCE, axis=1)
            if excess.max() > 0.5:
                worst = first + int(excess.argmax())
                spans += [(worst, last), (first, worst)]
                continue
        keep.append(last)
    course = course[keep]
    parts = np.maximum(np.ceil(np.abs(np.diff(course[:, WIDTH])) / WIDTH_STEP), 1).astype(int)
    rows = np.concatenate([[0], np.cumsum(parts)])
    return resample(course, rows, np.arange(rows[-1] + 1))
