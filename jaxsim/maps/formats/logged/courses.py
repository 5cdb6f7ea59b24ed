"""Checks a scene's lanes, thins their points, and links them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from scipy.spatial import KDTree

from jaxsim.errors import InputError, PastLimit
from jaxsim.logs.scene import Line, LoggedLane
from jaxsim.maps.formats.lanelets.lanelet import REVERSAL, Values
from jaxsim.reading.checks import as_floats, as_number, check_extent
from jaxsim.reading.limits import MAX_ABREAST, MAX_HEIGHT, MAX_LANES, MAX_SPEED
from jaxsim.reading.polyline import stations
from jaxsim.reading.report import Report

# These are in metres.
TOLERANCE, HEIGHT_TOLERANCE = 0.05, 0.3  # by which thinning may move a line
SHORTEST = 0.05  # a shorter lane has no direction, so its links pass through it
SAME_END = 1.0  # between two ends that are linked, where the format has no links
LONGEST_JUMP = 5.0  # a stated link over a wider gap is a fault
MOST_LENGTH = 500_000.0  # of a scene's lanes or road edges, which are sampled every few metres
ALIGNED = np.radians(45)


@dataclass(eq=False)
class Course:
    """A usable lane of the scene. Its links are indices into the list of courses."""

    lane: LoggedLane
    line: Line  # its centre, thinned
    stations: Values
    given_stations: Values  # of the points of `lane.centre`, which its neighbours' spans count
    successors: tuple[int, ...] = ()
    predecessors: tuple[int, ...] = ()
    cut_off: bool = False  # it goes on only beyond the scene's border
    stands_for: tuple[str, ...] = ()  # lanes of no length that lead into it

    @property
    def length(self) -> float:
        return float(self.stations[-1])


def as_line(what: str, given: Line, least: int) -> Line:
    """Returns a checked line of at least so many points. `what` names it in an error."""
    line = as_floats(f"{what}: its coordinates", given)
    if line.ndim != 2 or line.shape[1] != 3 or len(line) < least:
        raise InputError(f"{what} needs {least} or more points of x, y and height")
    if np.abs(line[:, 2]).max() > MAX_HEIGHT:
        raise InputError(f"{what} is over {MAX_HEIGHT:g} m high")
    return line


def check_lines(kind: str, lines: Iterable[Line], least: int, report: Report) -> list[Line]:
    """Returns the sound lines, and counts the others. `kind` is what one of them is called."""
    named = ((str(number), line) for number, line in enumerate(lines))
    return list(report.read_each(f"{kind}s", named, lambda x: as_line(kind, x, least)).values())


def check_length(what: str, metres: float) -> None:
    """Raises `PastLimit` if a scene has too many metres of some kind of line."""
    if metres > MOST_LENGTH:
        raise PastLimit(
            f"the map has {metres / 1e3:.6g} km of {what}; the limit is {MOST_LENGTH / 1e3:g} km"
        )


def thin(line: Line, tolerance: float = TOLERANCE) -> Line:
    """Returns the points that are needed to keep a line's plan and its rise and fall."""
    if len(line) < 3:
        return line
    # GEOS ignores a third coordinate, but keeps it, so it can carry each point's index.
    views = np.empty((2, len(line), 3))
    views[0, :, :2], views[..., 2] = line[:, :2], np.arange(len(line))
    views[1, :, 0], views[1, :, 1] = stations(line), line[:, 2]
    tolerances = [tolerance, HEIGHT_TOLERANCE]
    kept = shapely.simplify(shapely.linestrings(views), tolerances, preserve_topology=False)
    indices = shapely.get_coordinates(kept, include_z=True)[:, 2].astype(int)
    return line[sorted({0, len(line) - 1, *indices.tolist()})]


def find_courses(lanes: Sequence[LoggedLane], vehicle_class: str, report: Report) -> list[Course]:
    """Returns the sound lanes that `vehicle_class` may use, linked to each other."""
    if len(lanes) > MAX_LANES:
        raise PastLimit(f"the map has {len(lanes)} lanes; the limit is {MAX_LANES}")
    courses: dict[str, Course] = {}
    specks: dict[str, LoggedLane] = {}
    for lane in lanes:
        if lane.use == ("motorway" if vehicle_class == "bicycle" else "bicycle"):
            report.ignored[f"{lane.use} lanes"].add(lane.id)
            continue
        with report.dropping("lanes", lane.id):
            if lane.id in courses:
                raise InputError(f"two lanes have the id {lane.id!r}")
            if course := _make_course(lane):
                courses[lane.id] = course
            else:
                specks[lane.id] = lane
    if not (found := list(courses.values())):
        raise InputError(f"the map has no lanes that the class {vehicle_class!r} can drive on")
    check_extent("the map", np.concatenate([x.line[:, :2] for x in found]))
    check_length("lanes", sum(x.length for x in found))
    report.ignored["lanes of no length, whose links are kept"].update(specks)
    report.derived["bus lanes, which are open to all"] |= {
        x.lane.id for x in found if x.lane.use == "bus"
    }
    _follow_links(found, specks, {lane.id for lane in lanes}, report)
    _derive_links(found, report)
    for number, course in enumerate(found):
        for after in course.successors:
            found[after].predecessors += (number,)
    return found


def index_names(courses: Sequence[Course]) -> dict[str, list[int]]:
    """Returns the courses that the light or sign of a lane is for, by that lane's id."""
    found: dict[str, list[int]] = {}
    for number, course in enumerate(courses):
        for name in (course.lane.id, *course.stands_for):
            found.setdefault(name, []).append(number)
    return found


def _make_course(lane: LoggedLane) -> Course | None:
    """Returns a lane's course, or None if it is a mere point."""
    name = f"lane {lane.id!r}"
    given = as_line(name, lane.centre, 1)
    if (limit := lane.speed_limit) is not None and not 0 < limit <= MAX_SPEED:
        raise InputError(f"{name} has a speed limit of {as_number(name, limit, np.inf):g} m/s")
    line = _drop_kinks(thin(given))
    if (along := stations(line))[-1] < SHORTEST:
        return None
    return Course(lane, line, along, stations(given))


def _drop_kinks(line: Line) -> Line:
    """Drops the points that repeat, and those at which the line turns back."""
    while len(line) > 2:
        steps = np.diff(line[:, 0] + 1j * line[:, 1])
        bad = abs(np.angle(steps[1:] * steps[:-1].conjugate())) > REVERSAL
        bad |= abs(steps[:-1]) < SHORTEST
        bad[-1] |= abs(steps[-1]) < SHORTEST
        if not bad.any():
            break
        line = np.delete(line, np.flatnonzero(bad) + 1, axis=0)
    return line


def _follow_links(
    courses: Sequence[Course], specks: dict[str, LoggedLane], known: set[str], report: Report
) -> None:
    """Sets the successors that the format states."""
    index = {course.lane.id: number for number, course in enumerate(courses)}
    for name, speck in specks.items():
        for onto in index.keys() & set(speck.successors or ()) if name not in index else ():
            courses[index[onto]].stands_for += (name,)
    for course in courses:
        named = list(dict.fromkeys(course.lane.successors or ()))
        for name in named:
            if len(named) > MAX_ABREAST:
                raise PastLimit(f"lane {course.lane.id!r} has over {MAX_ABREAST} successors")
            if name in specks and name not in index:
                named += [x for x in specks[name].successors or () if x not in named]
        for after in (index[name] for name in named if name in index):
            gap = np.hypot(*(courses[after].line[0] - course.line[-1])[:2])
            if gap > LONGEST_JUMP or (courses[after] is course and gap > course.length / 10):
                name = f"{course.lane.id}>{courses[after].lane.id}"
                report.drop("links", name, f"the ends of {name} are {gap:.3g} m apart")
            else:
                course.successors += (after,)
        course.cut_off = not course.successors and not known.issuperset(named)


def _derive_links(courses: Sequence[Course], report: Report) -> None:
    """Links each lane whose successors are not stated to those that start where it ends."""
    if not (unlinked := [x for x in courses if x.lane.successors is None]):
        return
    starts = KDTree([x.line[0] for x in courses])
    for course in unlinked:
        leaving = complex(*(course.line[-1] - course.line[-2])[:2])
        if len(near := starts.query_ball_point(course.line[-1], SAME_END)) > MAX_ABREAST:
            raise PastLimit(f"over {MAX_ABREAST} lanes start where lane {course.lane.id!r} ends")
        for after in sorted(near):
            line = courses[after].line
            turn = np.angle(complex(*(line[1] - line[0])[:2]) / leaving)
            # The start of a very short lane is near the ends both before and after it.
            beyond = (complex(*(line[-1] - course.line[-1])[:2]) / leaving).real > 0
            if abs(turn) < ALIGNED and (beyond or courses[after].length > 2 * SAME_END):
                course.successors += (after,)
        report.derived["lanes linked to those that start where they end"].add(course.lane.id)
