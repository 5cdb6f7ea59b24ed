"""The obstacles and planning problems of a CommonRoad scenario."""

from typing import Any
from xml.etree.ElementTree import Element

import numpy as np
import shapely
from jaxtyping import Float

from jaxsim.errors import InputError
from jaxsim.logs.commonroad import shapes
from jaxsim.logs.tracks import GoalState, Problem, Recording, Track, parse_kind
from jaxsim.reading.limits import MAX_TRACK_SIZE
from jaxsim.reading.polyline import Points, Vector, left_of
from jaxsim.reading.report import Report
from jaxsim.reading.xml_values import get_attr, get_word, index_by_id, naming

OBSTACLES = ("obstacle", "dynamicObstacle", "staticObstacle")
UNSUPPORTED = {
    "phantomObstacle": "phantom obstacles, which are left out",
    "environmentObstacle": "environment obstacles, which are left out",
    "*/occupancySet/..": "obstacles with an occupancy set, which stay only for their first step",
}
LEAST_MOVE = 0.01  # metres between two states; less shows no direction
POINT_RADIUS = 1.0  # metres round a goal that is a bare point, which no car could hit


def read_recording(root: Element) -> Recording:
    """Reads a scenario's recording. An uncertain state counts as the middle of its range."""
    step, report = shapes.read_time_step(root), Report()
    for path, kind in UNSUPPORTED.items():
        for number, element in enumerate(root.findall(path), 1):
            report.warnings[kind].add(element.get("id", f"number {number}"))
    tracks, problems = [], []
    obstacles = (element for element in root if element.tag in OBSTACLES)
    for name, element in index_by_id(obstacles, "obstacles", report).items():
        with report.dropping("obstacles", name), naming(element):
            if _fits_a_box(name, element, report):
                tracks.append(_read_track(name, element, step, report))
    given = index_by_id(root.findall("planningProblem"), "planning problems", report)
    for name, element in given.items():
        with report.dropping("planning problems", name), naming(element):
            problems.append(_read_problem(root, element, step, report))
    return Recording(tuple(tracks), tuple(problems), begin=0.0, warnings=report.warnings.to_lines())


def _fits_a_box(name: str, obstacle: Element, report: Report) -> bool:
    """Says whether a vehicle's box can stand for an obstacle, and reports what is lost."""
    kind, shape = get_word(obstacle, "type"), shapes.get_child(obstacle, "shape")
    if kind == "roadBoundary" or np.ptp(shapes.read_outline(shape), axis=0).max() > MAX_TRACK_SIZE:
        report.warnings[f"{kind} obstacles left out, as no vehicle's box fits them"].add(name)
        return False
    if len(shape) > 1 or shape[0].tag in ("polygon", shapes.SEMI_TRAILER):
        report.warnings["obstacles of another shape, which count as the box round them"].add(name)
    elif not parse_kind(kind):
        report.warnings[f"obstacles of the type {kind!r}, which count as cars"].add(name)
    return True


def _read_track(name: str, obstacle: Element, step: float, report: Report) -> Track:
    states = _read_states(name, obstacle, report)
    steps, origins = states[:, 0], states[:, 1:3]
    heading = _fill_headings(states[:, 3], origins)
    # The track's box is the one round the obstacle's shape, in the obstacle's own frame.
    outline = shapes.read_outline(shapes.get_child(obstacle, "shape"))
    (length, width), (ahead, left) = np.ptp(outline, axis=0), shapes.find_middle(outline)
    facing = np.c_[np.cos(heading), np.sin(heading)]
    x, y = (origins + ahead * facing + left * left_of(facing)).T
    return Track(
        id=name,
        time=step * steps,
        x=x,
        y=y,
        heading=heading,
        length=length,
        width=width,
        kind=parse_kind(get_word(obstacle, "type")) or "car",
        parked=obstacle.tag == "staticObstacle" or get_word(obstacle, "role") == "static",
    )


def _read_states(name: str, obstacle: Element, report: Report) -> Float[np.ndarray, "states 4"]:
    """Returns the step, x, y and heading of each state, in order. A heading not given is NaN."""
    found: dict[float, list[float]] = {}
    for state in (*obstacle.findall("initialState"), *obstacle.findall("trajectory/state")):
        with report.dropping("states of obstacles", name), naming(obstacle):
            at, place = shapes.read_mean(state, "time"), shapes.read_position(state)
            has_heading = state.find("orientation") is not None
            heading = shapes.read_mean(state, "orientation") if has_heading else np.nan
            # Trajectories from SUMO begin with the initial state again, which is no fault.
            if np.hypot(*(place - found.setdefault(at, [at, *place, heading])[1:3])) > LEAST_MOVE:
                raise InputError(f"it is in two places at step {at:g}")
    if not found:
        raise InputError("it has no state that can be used")
    return np.array([found[at] for at in sorted(found)])


def _fill_headings(
    given: Float[np.ndarray, " states"], places: Points
) -> Float[np.ndarray, " states"]:
    """Fills in missing headings, as of a point mass, with the way that it moves or last moved."""
    moves = np.gradient(places @ [1, 1j]) if len(places) > 1 else np.zeros(1)
    found = np.where(np.isnan(given) & (abs(moves) > LEAST_MOVE), np.angle(moves), given)
    if not len(known := np.flatnonzero(~np.isnan(found))):
        raise InputError("it has no <orientation>, and does not move")
    return found[known[(np.searchsorted(known, np.arange(len(found)), "right") - 1).clip(0)]]


def _read_problem(root: Element, problem: Element, step: float, report: Report) -> Problem:
    """Reads a planning problem. Any goal will do, so a faulty one is left out if others remain."""
    start = shapes.get_child(problem, "initialState")
    x, y = here = shapes.read_position(start)
    goals: list[tuple[Vector | None, GoalState]] = []
    for goal in problem.findall("goalState"):
        areas: list[Element | None] = [*goal.findall("position/*")]
        for shape in areas or [None]:
            with (
                report.dropping("goals of planning problems", get_attr(problem, "id")),
                naming(problem),
            ):
                goals.append(_read_goal(root, goal, shape, step))
    if not goals and problem.find("goalState") is not None:
        raise InputError("none of its goals can be used")
    places = [place for place, _ in goals if place is not None]
    place = min(places, key=lambda place: np.hypot(*(place - here)), default=None)
    return Problem(
        time=step * shapes.read_mean(start, "time"),
        x=x,
        y=y,
        heading=shapes.read_mean(start, "orientation"),
        speed=shapes.read_mean(start, "velocity"),
        goal=None if place is None else (place[0], place[1]),  # the route leads to the nearest
        deadline=max((goal.time[1] for _, goal in goals if goal.time), default=None),
        goal_states=tuple(goal for _, goal in goals),
    )


def _read_goal(
    root: Element, goal: Element, shape: Element | None, step: float
) -> tuple[Vector | None, GoalState]:
    """Returns a goal's middle and the goal. A goal of only a time is met when that time ends."""
    tags = {"speed": "velocity", "heading": "orientation"}
    stated = {name: tag for name, tag in tags.items() if goal.find(tag) is not None}
    given: dict[str, Any] = {name: shapes.read_interval(goal, tag) for name, tag in stated.items()}
    first, last = (step * steps for steps in shapes.read_interval(goal, "time"))
    if shape is None:
        return None, GoalState(time=(first if given else last, last), **given)
    place, outline = _read_lanelet(root, shape) if shape.tag == "lanelet" else _read_area(shape)
    return place, GoalState(outline=tuple(outline.tolist()), time=(first, last), **given)


def _read_area(shape: Element) -> tuple[Vector, Points]:
    """Returns the middle and the outline of a shape."""
    middle = shapes.find_middle(outline := shapes.read_corners(shape))
    if shape.tag in ("circle", "point"):
        radius = shapes.read_number(shape, "radius") if shape.tag == "circle" else POINT_RADIUS
        outline = shapely.get_coordinates(shapely.Point(middle).buffer(radius))
    if len(outline) < 3:
        raise InputError(f"its goal, a <{shape.tag}>, has no area")
    return middle, outline


def _read_lanelet(root: Element, reference: Element) -> tuple[Vector, Points]:
    name = get_attr(reference, "ref").strip()
    named = [x for x in root.findall("lanelet") if x.get("id", "").strip() == name]
    if not named:
        raise InputError(f"its goal is lanelet {name!r}, which is not in the map")
    bounds = (shapes.get_child(named[0], side) for side in ("leftBound", "rightBound"))
    left, right = map(shapes.read_outline, bounds)
    if min(len(left), len(right)) < 2:
        raise InputError(f"its goal, lanelet {name!r}, has no length")
    middles = [shapely.LineString(x).interpolate(0.5, normalized=True) for x in (left, right)]
    return shapely.get_coordinates(middles).mean(axis=0), np.r_[left, right[::-1]]
