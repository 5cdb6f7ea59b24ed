"""The course of a town's street: a line through waypoints, with an arc at each."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from jaxsim.maps.builder.roads import Road
from jaxsim.maps.towns.grid import Grid, Street
from jaxsim.reading.polyline import (
    Points,
    direction,
    left_of,
    segment_headings,
    segment_lengths,
    wrap,
)

TIGHTEST = {1: 47.0, 2: 75.0}  # metres of radius at the divider, by the lanes each way
WIDEST = (80.0, 250.0)
BOW, BOWED_SHARE = 16.0, 0.4  # metres by which the middle of a block's side may be pushed aside
SHORTEST_PIECE = 0.2  # metres of straight between two arcs
SMALLEST_TURN = 1e-6


@dataclass(frozen=True, eq=False)
class Course:
    """A street's line. Its end waypoints leave room for the largest junction that may be there."""

    waypoints: Points
    radii: Float[np.ndarray, " points-2"]

    def get_heading(self, at_start: bool) -> float:
        """Returns the heading away from the junction at one end."""
        headings = segment_headings(self.waypoints)
        return float(headings[0] if at_start else headings[-1] + np.pi)

    def draw(self, road: Road, before: float, after: float) -> None:
        """Draws it from `before` metres short of the first waypoint to `after` past the last."""
        turns = _find_turns(self.waypoints)
        straights = segment_lengths(self.waypoints) - _sum_tangents(self.radii, turns)
        straights[0] += before
        straights[-1] += after
        road.straight(straights[0])
        for radius, turn, straight in zip(self.radii, turns, straights[1:], strict=True):
            if abs(turn) > SMALLEST_TURN:
                road.arc(radius, turn)
            road.straight(straight)


def plan_direct(grid: Grid, street: Street, rooms: tuple[float, float]) -> Course | None:
    """Returns the course that bends only at the street's nodes, or None if it cannot fit.

    `rooms` are the metres that the junctions at its two ends take up.
    """
    waypoints = _place_waypoints(grid, street, rooms, (0.0, 0.0), 0.0)
    return _fit_arcs(waypoints, TIGHTEST[street.lanes], WIDEST[0])


def plan_curved(
    rng: np.random.Generator,
    grid: Grid,
    street: Street,
    rooms: tuple[float, float],
    twists: tuple[float, float],
) -> Course:
    """Returns a course whose ends turn from the direct one by as much of `twists` as fits."""
    bow = rng.uniform(-BOW, BOW) * (rng.random() < BOWED_SHARE and len(street.nodes) == 2)
    widest = rng.uniform(*WIDEST)
    for share in (1.0, 0.7, 0.4):
        waypoints = _place_waypoints(
            grid, street, rooms, (share * twists[0], share * twists[1]), share * bow
        )
        if course := _fit_arcs(waypoints, TIGHTEST[street.lanes], widest):
            return course
    course = plan_direct(grid, street, rooms)
    assert course is not None, "the grid's spacing leaves room for a corner beside any junction"
    return course


def _place_waypoints(
    grid: Grid, street: Street, rooms: tuple[float, float], twists: tuple[float, float], bow: float
) -> Points:
    nodes = np.array([grid.positions[node] for node in street.nodes])
    lengths, headings = segment_lengths(nodes), segment_headings(nodes)
    # Beside a bend at a node, which needs most of the block, a street straightens out early.
    lead = (lengths[0] - sum(rooms)) / 5 if len(nodes) == 2 else 10.0
    ends = []
    for end, heading in ((0, headings[0]), (-1, headings[-1] + np.pi)):
        distances = [rooms[end], rooms[end] + lead] if any(twists) or bow else [rooms[end]]
        ends.append(nodes[end] + np.outer(distances, direction(heading + twists[end])))
    middle = nodes[1:-1]
    if bow:
        middle = (ends[0][-1:] + ends[1][-1:]) / 2 + bow * left_of(direction(headings[0]))
    return np.concatenate([ends[0], middle, ends[1][::-1]])


def _fit_arcs(waypoints: Points, tightest: float, widest: float) -> Course | None:
    """Returns the course with the widest arcs that fit, or None if one is under `tightest`."""
    turns = _find_turns(waypoints)
    taken = np.maximum(_sum_tangents(np.ones_like(turns), turns), 1e-9)
    allowed = (segment_lengths(waypoints) - SHORTEST_PIECE) / taken
    if allowed.min() < tightest:
        return None
    return Course(waypoints, np.minimum(np.minimum(allowed[:-1], allowed[1:]), widest))


def _find_turns(waypoints: Points) -> Float[np.ndarray, " turns"]:
    return wrap(np.diff(segment_headings(waypoints)))


def _sum_tangents(
    radii: Float[np.ndarray, " turns"], turns: Float[np.ndarray, " turns"]
) -> Float[np.ndarray, " turns+1"]:
    """Returns how much of each leg the arcs at its two ends take up."""
    tangents = np.pad(radii * np.tan(abs(turns) / 2), 1)
    return tangents[:-1] + tangents[1:]
