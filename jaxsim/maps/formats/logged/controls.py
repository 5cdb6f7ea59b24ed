"""Places a scene's stop signs, stop lines and crosswalks on its lanes."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import shapely

from jaxsim.errors import InputError
from jaxsim.logs.scene import Line, LoggedLight, StopSign
from jaxsim.maps.formats.lanelets.lanelet import Lanelet, Rule
from jaxsim.maps.formats.logged.courses import Course, check_lines, index_names
from jaxsim.maps.formats.logged.lights import check_light
from jaxsim.maps.formats.logged.splitting import Place, Split, make_ribs
from jaxsim.reading.checks import as_point
from jaxsim.reading.report import Report

# These are in metres.
ON_LANE = 3.0  # from a lane's centre to a stop point that is on it
SAME_START = 1.0  # between the starts of the branches of a fork
LONG_LANE = 40.0  # a longer lane is a road, and a shorter one may be a way through a junction
NARROWEST_CROSSWALK = 0.5


class PlacedLight(NamedTuple):
    """A recorded light, its stop line, and the place from which ways are under it."""

    light: LoggedLight
    line: Place
    governs: Place


def place_lights(
    lights: Iterable[LoggedLight], courses: Sequence[Course], report: Report
) -> list[PlacedLight]:
    """Finds each light's stop point on its own lane, or on one that leads to it."""
    index, found = index_names(courses), []
    for light in lights:
        if light.lane not in index:
            report.ignored["lights of lanes that are not in the graph"].add(light.lane)
        with report.dropping("lights", light.lane):
            check_light(light)
            for own in index.get(light.lane, ()):
                line = _find_stop_point(light, own, courses, report)
                found.append(PlacedLight(light, line, line if line[0] == own else (own, 0.0)))
    return found


def _find_stop_point(
    light: LoggedLight, own: int, courses: Sequence[Course], report: Report
) -> Place:
    if light.stop_point is not None:
        point = shapely.Point(as_point("a light's stop point", light.stop_point))
        for number in (own, *courses[own].predecessors):
            path = shapely.LineString(courses[number].line)
            if path.distance(point) <= ON_LANE:
                return number, path.project(point)
        kind = "lights whose stop point is off their lane, and is moved to its start"
        report.derived[kind].add(light.lane)
    return own, 0.0


def place_stop_signs(
    signs: Iterable[StopSign], courses: Sequence[Course], report: Report
) -> list[Place]:
    """Returns the stop line of each lane that a sign governs, at one of that lane's ends.

    A sign may name the lane that leads up to it, the ways through the junction, or both.
    """
    index, found = index_names(courses), []
    for count, sign in enumerate(signs):
        named = list(dict.fromkeys(x for lane in sign.lanes for x in index.get(lane, ())))
        if not named:
            report.ignored["stop signs for no lane of the graph"].add(str(count))
        with report.dropping("stop signs", str(count)):
            position = as_point("a stop sign's position", sign.position)
            starts = [courses[number].line[0, :2] for number in named]
            lines = []
            for number in named:
                course = courses[number]
                to_start, to_end = np.hypot(*(course.line[[0, -1], :2] - position).T)
                forks = sum(np.hypot(*(x - course.line[0, :2])) < SAME_START for x in starts) > 1
                inside = (course.lane.in_junction or forks) and course.length < LONG_LANE
                lines.append((number, 0.0 if inside or to_start < to_end else course.length))
            # Of several lanes in a row, only the first that is past the line starts at it.
            found += [
                (number, s)
                for number, s in lines
                if not any((x, 0.0) in lines for x in courses[number].predecessors)
            ]
    return found


def add_stop_lines(
    lanelets: dict[str, Lanelet], split: Split, places: Iterable[Place], **rule: Any
) -> None:
    """Gives the `rule`, as fields of a `Rule`, to the lanelets that end at each place."""
    for place in places:
        at = place[0], split.find_cut(place)
        if arriving := split.list_arriving(*at):
            for key in arriving:
                known = lanelets[key].rule or Rule()
                lanelets[key] = replace(lanelets[key], rule=replace(known, lines=(), **rule))
        elif (first := lanelets[split.get_id(*at)]).rule is None:  # the map begins at the line
            lanelets[first.id] = replace(first, rule=Rule(lines=(first.ribs[0, :, :2],), **rule))


def make_crosswalks(outlines: Iterable[Line], report: Report) -> list[Lanelet]:
    """Returns for each outline the smallest rectangle round it, which is walked lengthways."""
    found = []
    for number, outline in enumerate(check_lines("crosswalk", outlines, 3, report)):
        with report.dropping("crosswalks", name := f"crosswalk{number}"):
            # Far from the origin, GEOS loses the rectangle's angle to rounding.
            box = shapely.oriented_envelope(shapely.multipoints((outline - outline[0])[:, :2]))
            corners = shapely.get_coordinates(box)[:4] + outline[0, :2]
            sides = np.hypot(*np.diff(corners[:3], axis=0).T)
            if len(corners) < 4 or sides.min() < NARROWEST_CROSSWALK:
                raise InputError(f"{name} has no area")
            corners = np.roll(corners, -int(sides.argmin()), axis=0)
            line = np.c_[corners.reshape(2, 2, 2).mean(axis=1), [outline[:, 2].mean()] * 2]
            found.append(
                Lanelet(id=name, name=name, ribs=make_ribs(line, sides.min()), speed_limit=0.0)
            )
    return found
