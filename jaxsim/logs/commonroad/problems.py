"""CommonRoad's planning problems: where an agent starts, and the goals that it may meet."""

from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from jaxsim.errors import InputError
from jaxsim.logs.commonroad import shapes
from jaxsim.logs.tracks import GoalState, Problem
from jaxsim.reading.polyline import Points, Vector
from jaxsim.reading.report import Report
from jaxsim.reading.xml_values import inside, text

POINT_RADIUS = 1.0  # metres round a goal that is a bare point, which no car could hit


def read_problem(root: Element, problem: Element, step: float, report: Report) -> Problem:
    """Any one goal will do, so a faulty one is left out as long as another remains."""
    start = shapes.child(problem, "initialState")
    x, y = here = shapes.position(start)
    goals: list[tuple[Vector | None, GoalState]] = []
    for goal in problem.findall("goalState"):
        areas: list[Element | None] = [*goal.findall("position/*")]
        for shape in areas or [None]:
            with (
                report.dropping("goals of planning problems", text(problem, "id")),
                inside(problem),
            ):
                goals.append(_goal(root, goal, shape, step))
    if not goals and problem.find("goalState") is not None:
        raise InputError("none of its goals can be used")
    places = [place for place, _ in goals if place is not None]
    place = min(places, key=lambda place: np.hypot(*(place - here)), default=None)
    return Problem(
        time=step * shapes.mean(start, "time"),
        x=x,
        y=y,
        heading=shapes.mean(start, "orientation"),
        speed=shapes.mean(start, "velocity"),
        goal=None if place is None else (place[0], place[1]),  # the route leads to the nearest
        deadline=max((goal.time[1] for _, goal in goals if goal.time), default=None),
        goal_states=tuple(goal for _, goal in goals),
    )


def _goal(
    root: Element, goal: Element, shape: Element | None, step: float
) -> tuple[Vector | None, GoalState]:
    """Returns a goal's middle, and the goal. One of a time alone is to last until its end."""
    tags = {"speed": "velocity", "heading": "orientation"}
    given: dict[str, Any] = {
        name: shapes.interval(goal, tag) for name, tag in tags.items() if goal.find(tag) is not None
    }
    first, last = (step * steps for steps in shapes.interval(goal, "time"))
    if shape is None:
        return None, GoalState(time=(first if given else last, last), **given)
    place, outline = _lanelet_area(root, shape) if shape.tag == "lanelet" else _area(shape)
    return place, GoalState(outline=tuple(outline.tolist()), time=(first, last), **given)


def _area(shape: Element) -> tuple[Vector, Points]:
    """Returns the middle and the outline of a shape."""
    import shapely

    middle = shapes.middle(outline := shapes.corners(shape))
    if shape.tag in ("circle", "point"):
        radius = shapes.number(shape, "radius") if shape.tag == "circle" else POINT_RADIUS
        outline = shapely.get_coordinates(shapely.Point(middle).buffer(radius))
    if len(outline) < 3:
        raise InputError(f"its goal, a <{shape.tag}>, has no area")
    return middle, outline


def _lanelet_area(root: Element, reference: Element) -> tuple[Vector, Points]:
    import shapely

    name = text(reference, "ref").strip()
    named = [x for x in root.findall("lanelet") if x.get("id", "").strip() == name]
    if not named:
        raise InputError(f"its goal is lanelet {name!r}, which is not in the map")
    left, right = (shapes.outline(shapes.child(named[0], x)) for x in ("leftBound", "rightBound"))
    if min(len(left), len(right)) < 2:
        raise InputError(f"its goal, lanelet {name!r}, has no length")
    middles = [shapely.LineString(x).interpolate(0.5, normalized=True) for x in (left, right)]
    return shapely.get_coordinates(middles).mean(axis=0), np.r_[left, right[::-1]]
