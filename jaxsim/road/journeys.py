"""Follows routes on the host, to find what driving each would take."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxsim.road import moves
from jaxsim.road.survey import Survey

SHORTEST_CHANGE = 6.5  # metres in which a car, from lock to lock, gets over by one 3.2 m lane
SLOWEST = 0.1  # m/s


class Journeys(NamedTuple):
    """Trips from the end of a lane to the start of a road. With no route, `metres` is infinite."""

    metres: Float[np.ndarray, " n"]
    seconds: Float[np.ndarray, " n"]  # if there is nothing to wait for
    junction: Bool[np.ndarray, " n"]  # it passes through a junction
    cramped: Bool[np.ndarray, " n"]  # it must change lanes where a car has no room to
    first_changes: Int[np.ndarray, " n"]  # lane changes needed before the first lane ends


def measure_pace(survey: Survey) -> Float[np.ndarray, " lanes"]:
    """Returns each lane's mean seconds for a metre, at the limit or at what the curves allow."""
    first, curve_speed = survey.lanes.first_bin, survey.tables.bins.curve_speed
    bins = np.diff(first, append=len(curve_speed))
    speed = np.minimum(curve_speed, np.repeat(survey.lanes.speed_limit, bins))
    return np.add.reduceat(1 / np.maximum(speed, SLOWEST), first, dtype=float) / bins


def plan_journeys(
    survey: Survey, lane: Int[np.ndarray, " n"], road: Int[np.ndarray, " n"]
) -> Journeys:
    """Follows the route from the end of each `lane` to the start of its `road`, and measures it."""
    lanes, lane, count = survey.lanes, lane.copy(), len(lane)
    metres, seconds = np.zeros((2, count))
    junction, cramped, under_way = np.zeros((3, count), bool)
    changes, first_changes = np.zeros((2, count), int)
    going, through = np.arange(count), lanes.length * measure_pace(survey)
    while len(going):
        at = lane[going]
        move = survey.find_move(at, road[going])
        lost, left, right = move >= moves.LOST, move & moves.LEFT > 0, move & moves.RIGHT > 0
        place = np.minimum(move & moves.NO_BRANCH, lanes.successors.shape[1] - 1)
        onward = ~lost & ~left & ~right
        lane[going] = to = np.select(
            [left, right], [lanes.left[at], lanes.right[at]], lanes.successors[at, place]
        )
        changes[going] = np.where(onward, 0, changes[going] + (move & moves.BINDING > 0))
        cramped[going] |= changes[going] * SHORTEST_CHANGE > lanes.length[at]
        first_changes[going] += ~under_way[going] & ~onward & (move & moves.BINDING > 0)
        under_way[going] |= onward
        junction[going] |= onward & (lanes.movements[at, place] >= 0)
        arrived = onward & (lanes.abreast[to, 0] == road[going])
        entered = onward & ~arrived
        metres[going[lost]] = np.inf
        metres[going[entered]] += lanes.length[to[entered]]
        seconds[going[entered]] += through[to[entered]]
        going = going[~lost & ~arrived]
    return Journeys(metres, seconds, junction, cramped, first_changes)


def measure_route(
    survey: Survey,
    lane: Int[np.ndarray, " n"],
    s: Float[np.ndarray, " n"],
    road: Int[np.ndarray, " n"],
    fraction: Float[np.ndarray, " n"],
) -> Float[np.ndarray, " n"]:
    """Returns the metres from `s` on `lane` to a `fraction` of `road`, or infinity if no route."""
    lanes, known = survey.lanes, (lane >= 0) & (road >= 0)
    to_line, between = fraction * lanes.length[road], np.full(len(lane), np.inf)
    between[known] = plan_journeys(survey, lane[known], road[known]).metres
    ahead = known & ~lanes.in_junction[lane] & (lanes.exit_road[lane] == road) & (to_line > s)
    return to_line - s + np.where(ahead, 0, lanes.length[lane] + between)
