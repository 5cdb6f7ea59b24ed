"""Makes a freeway's lanes from where the vehicles in each of them drove, along +x."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from jaxtyping import Float

from jaxsim.errors import InputError, PastLimit
from jaxsim.logs.csv.motion import Points
from jaxsim.logs.scene import Line, LoggedLane, Neighbour, VectorMap
from jaxsim.reading.checks import check_extent
from jaxsim.reading.limits import MAX_ABREAST

# These are in metres.
STEP = 5.0  # between the points of a lane
WIDTH = 3.66  # the standard 12 feet
SHORTEST = 20.0  # of a lane
ENDS = 30.0  # a lane that comes this near to an end of the section reaches it
HOLE = 50.0  # of a lane in which nobody was seen
BESIDE = (1.8, 5.5)  # between the centres of neighbours
SPEED_LIMIT = 65 * 0.44704  # m/s; the usual one on California's freeways
SMOOTHING = 5  # points
RARE = 0.05  # of a lane's usual number of samples at a point; fewer are mislabelled


@dataclass
class _Course:
    """Where one lane runs. Its points are numbered along the whole section."""

    first: int
    y: Float[np.ndarray, " points"]

    @property
    def last(self) -> int:
        return self.first + len(self.y) - 1

    def get_span(self, first: int, last: int) -> Float[np.ndarray, " points"]:
        return self.y[first - self.first : last + 1 - self.first]

    def set_ends(self, first: int, last: int) -> None:
        known = np.arange(self.first, self.last + 1)
        self.first, self.y = first, np.interp(np.arange(first, last + 1), known, self.y)


def build_freeway(lane_ids: Float[np.ndarray, " rows"], fronts: Points, start: float) -> VectorMap:
    """Returns lanes through the median position of each lane id, from x = `start` on.

    All are cut wherever one begins or ends, so that neighbours run side by side throughout.
    """
    check_extent("the road", np.c_[fronts.real, fronts.imag])
    if len(ids := np.unique(lane_ids[lane_ids > 0])) > MAX_ABREAST:
        raise PastLimit(f"it has {len(ids):,} lane ids; the limit is {MAX_ABREAST}")
    end = int(np.ceil((fronts.real.max() - start) / STEP))
    traced = {f"{id:g}": _trace(fronts[lane_ids == id] - start, end) for id in ids}
    if not (courses := {id: course for id, course in traced.items() if course}):
        raise InputError(f"no lane is driven for {SHORTEST:g} m, so no map can be made")
    links = _join(courses)
    links |= _merge(courses, [id for id in courses if id not in links])
    cuts = sorted({x for course in courses.values() for x in (course.first, course.last)})
    lanes = []
    for piece, span in enumerate(pairwise(cuts)):
        here = {id: x.get_span(*span) for id, x in courses.items() if x.first <= span[0] < x.last}
        x = start + STEP * np.arange(span[0], span[1] + 1)
        for id in here:
            onward = id if courses[id].last > span[1] else links.get(id)
            lanes.append(_build_lane(id, piece, x, here, onward))
    derived = (
        "lanes, their widths and their links, from the positions with each Lane_ID",
        "a speed limit of 65 mph",
    )
    return VectorMap(lanes=tuple(lanes), derived=derived)


def _trace(points: Points, end: int) -> _Course | None:
    """Returns the course of a lane's longest stretch, or None if that is too short."""
    stations = np.round(points.real / STEP).astype(int)
    order = np.lexsort((points.imag, stations))
    seen, starts, counts = np.unique(stations[order], return_index=True, return_counts=True)
    is_usual = counts >= RARE * np.quantile(counts, 0.9)
    seen, medians = seen[is_usual], points.imag[order[(starts + counts // 2)[is_usual]]]
    run = max(np.split(seen, np.flatnonzero(np.diff(seen) > HOLE / STEP) + 1), key=len)
    if (run[-1] - run[0]) * STEP < SHORTEST:
        return None
    y = np.interp(np.arange(run[0], run[-1] + 1), seen, medians)
    padded = np.pad(y, SMOOTHING // 2, mode="reflect", reflect_type="odd")
    course = _Course(int(run[0]), np.convolve(padded, np.ones(SMOOTHING) / SMOOTHING, "valid"))
    course.set_ends(
        0 if course.first * STEP <= ENDS else course.first,
        end if (end - course.last) * STEP <= ENDS else course.last,
    )
    return course


def _join(courses: dict[str, _Course]) -> dict[str, str]:
    """Makes a lane that starts where another ends meet it, and returns where each then leads."""
    links: dict[str, str] = {}
    for id, before in courses.items():
        for other, after in courses.items():
            is_next = before.first < after.first and before.last < after.last
            is_near = abs(after.first - before.last) * STEP <= ENDS
            if not (is_next and is_near) or id in links or other in links.values():
                continue
            meeting = (before.last + after.first) // 2
            ys = [np.interp(meeting, np.arange(x.first, x.last + 1), x.y) for x in (before, after)]
            if abs(ys[0] - ys[1]) < WIDTH:
                before.set_ends(before.first, meeting)
                after.set_ends(meeting, after.last)
                _bend(before.y[::-1], (ys[1] - ys[0]) / 2)
                _bend(after.y, (ys[0] - ys[1]) / 2)
                links[id] = other
    return links


def _merge(courses: dict[str, _Course], ending: list[str]) -> dict[str, str]:
    """Leads each lane that ends within another into it, and returns which that is."""
    links = {}
    for id in ending:
        own = courses[id]
        for other, through in courses.items():
            if through.first <= own.last < through.last:
                miss = through.y[own.last - through.first] - own.y[-1]
                if abs(miss) < BESIDE[0] and id not in links:
                    _bend(own.y[::-1], miss)
                    links[id] = other
    return links


def _bend(y: Float[np.ndarray, " points"], miss: float) -> None:
    """Moves a lane's first point sideways by `miss`, and the next few by less."""
    count = min(SMOOTHING, len(y))
    y[:count] += miss * np.linspace(1, 0, count)


def _build_lane(
    id: str, piece: int, x: np.ndarray, here: dict[str, np.ndarray], onward: str | None
) -> LoggedLane:
    """Builds one piece of a lane. `here` has the y of each lane that runs along that piece."""

    def to_line(y: np.ndarray) -> Line:
        return np.c_[x, y, np.zeros(len(x))]

    bounds, neighbours = [], []
    for side in (1, -1):
        gaps = {other: side * (y - here[id]) for other, y in here.items()}
        beyond = [other for other, gap in gaps.items() if np.median(gap) > 0]
        nearest = min(beyond, key=lambda other: np.median(gaps[other]), default=None)
        gap = np.full(len(x), np.inf) if nearest is None else gaps[nearest]
        is_beside = (gap > BESIDE[0]) & (gap < BESIDE[1])
        bounds.append(to_line(here[id] + side * np.where(is_beside, gap, WIDTH) / 2))
        found = Neighbour(lane=f"{nearest}_{piece}")
        if len(points := np.flatnonzero(is_beside)) < len(x) and len(points) > 1:
            span = (int(points[0]), int(points[-1]))
            found = Neighbour(lane=found.lane, own_span=span, other_span=span)
        neighbours.append((found,) * (len(points) > 1))
    return LoggedLane(
        id=f"{id}_{piece}",
        centre=to_line(here[id]),
        bounds=(bounds[0], bounds[1]),
        speed_limit=SPEED_LIMIT,
        use="motorway",
        successors=(f"{onward}_{piece + 1}",) if onward else (),
        left=neighbours[0],
        right=neighbours[1],
        in_junction=False,
    )
