"""The obstacles and planning problems of a CommonRoad scenario."""

from xml.etree.ElementTree import Element

import numpy as np
from jaxtyping import Float

from jaxsim.errors import InputError
from jaxsim.logs.commonroad import shapes
from jaxsim.logs.commonroad.problems import read_problem
from jaxsim.logs.commonroad.shapes import time_step
from jaxsim.logs.tracks import Recording, Track, kind_named
from jaxsim.reading.limits import MAX_TRACK_SIZE
from jaxsim.reading.polyline import Points, left_of
from jaxsim.reading.report import Report
from jaxsim.reading.xml_values import first_by_id, inside, word

OBSTACLES = ("obstacle", "dynamicObstacle", "staticObstacle")
UNSUPPORTED = {
    "phantomObstacle": "phantom obstacles, which are left out",
    "environmentObstacle": "environment obstacles, which are left out",
    "*/occupancySet/..": "obstacles with an occupancy set, which stay only for their first step",
}
LEAST_MOVE = 0.01  # metres between two states; less shows no direction


def read_recording(root: Element) -> Recording:
    """An uncertain state counts as the middle of its interval or shape."""
    step, report = time_step(root), Report()
    for path, kind in UNSUPPORTED.items():
        for number, element in enumerate(root.findall(path), 1):
            report.warnings[kind].add(element.get("id", f"number {number}"))
    tracks, problems = [], []
    obstacles = (element for element in root if element.tag in OBSTACLES)
    for name, element in first_by_id(obstacles, "obstacles", report).items():
        with report.dropping("obstacles", name), inside(element):
            if _fits_a_box(name, element, report):
                tracks.append(_track(name, element, step, report))
    given = first_by_id(root.findall("planningProblem"), "planning problems", report)
    for name, element in given.items():
        with report.dropping("planning problems", name), inside(element):
            problems.append(read_problem(root, element, step, report))
    return Recording(tuple(tracks), tuple(problems), begin=0.0, warnings=report.warnings.lines())


def _fits_a_box(name: str, obstacle: Element, report: Report) -> bool:
    """Returns whether a vehicle's box can stand for an obstacle, and reports what is lost."""
    kind, shape = word(obstacle, "type"), shapes.child(obstacle, "shape")
    if kind == "roadBoundary" or np.ptp(shapes.outline(shape), axis=0).max() > MAX_TRACK_SIZE:
        report.warnings[f"{kind} obstacles left out, as no vehicle's box fits them"].add(name)
        return False
    if len(shape) > 1 or shape[0].tag in ("polygon", shapes.SEMI_TRAILER):
        report.warnings["obstacles of another shape, which count as the box round them"].add(name)
    elif not kind_named(kind):
        report.warnings[f"obstacles of the type {kind!r}, which count as cars"].add(name)
    return True


def _track(name: str, obstacle: Element, step: float, report: Report) -> Track:
    states = _states(name, obstacle, report)
    steps, origins = states[:, 0], states[:, 1:3]
    heading = _filled_headings(states[:, 3], origins)
    # The box round its shape, in its own frame.
    outline = shapes.outline(shapes.child(obstacle, "shape"))
    (length, width), (ahead, left) = np.ptp(outline, axis=0), shapes.middle(outline)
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
        kind=kind_named(word(obstacle, "type")) or "car",
        parked=obstacle.tag == "staticObstacle" or word(obstacle, "role") == "static",
    )


def _states(name: str, obstacle: Element, report: Report) -> Float[np.ndarray, "states 4"]:
    """Returns the step, x, y and heading of each state, in order. A heading not given is NaN."""
    found: dict[float, list[float]] = {}
    for state in (*obstacle.findall("initialState"), *obstacle.findall("trajectory/state")):
        with report.dropping("states of obstacles", name), inside(obstacle):
            at, place = shapes.mean(state, "time"), shapes.position(state)
            has_heading = state.find("orientation") is not None
            heading = shapes.mean(state, "orientation") if has_heading else np.nan
            # Trajectories from SUMO begin with the initial state again, which is no fault.
            if np.hypot(*(place - found.setdefault(at, [at, *place, heading])[1:3])) > LEAST_MOVE:
                raise InputError(f"it is in two places at step {at:g}")
    if not found:
        raise InputError("it has no state that can be used")
    return np.array([found[at] for at in sorted(found)])


def _filled_headings(
    given: Float[np.ndarray, " states"], places: Points
) -> Float[np.ndarray, " states"]:
    """A point mass has no heading, so it faces the way that it moves, or that it last did."""
    moves = np.gradient(places @ [1, 1j]) if len(places) > 1 else np.zeros(1)
    found = np.where(np.isnan(given) & (abs(moves) > LEAST_MOVE), np.angle(moves), given)
    if not len(known := np.flatnonzero(~np.isnan(found))):
        raise InputError("it has no <orientation>, and does not move")
    return found[known[(np.searchsorted(known, np.arange(len(found)), "right") - 1).clip(0)]]
