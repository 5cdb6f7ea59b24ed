"""Goals to draw from, for a vehicle on each lane. They are found once, on the host."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxsim.road import moves
from jaxsim.road.journeys import SHORTEST_CHANGE, measure_pace, plan_journeys
from jaxsim.road.survey import Survey
from jaxsim.road.tables import ENDLESS, make_table
from jaxsim.state import Stops

CHOICES, TRIES = 8, 24  # the goals that each lane keeps, and the candidates that it tries
SHORT_OF_END = 15.0  # metres between a goal and the end of its road, where the road allows
ROOMY = 35.0  # metres; on a shorter road, a driver learns its next turn too late to plan for it
# Penalties for a candidate goal, on the scale of the metres by which a route is too short.
NO_JUNCTION, NO_ROUTE = 150.0, 1e6
AS_GOOD = 20.0  # a candidate is kept if its penalty is within this of the lane's best


class Prospects(NamedTuple):
    """What each lane's goals ask of a car that starts on it."""

    worth: Float[np.ndarray, " lanes"]  # metres of the worst route, less `NO_JUNCTION` for none
    seconds: Float[np.ndarray, "lanes choices"]  # to each goal, from the lane's end
    # Beyond this `s`, a car is past the goal or too late to change lanes for it.
    latest: Float[np.ndarray, "lanes choices"]
    leads_on: Bool[np.ndarray, "lanes choices"]  # the goal is on another road

    def find_earliest(self, survey: Survey, seconds: float) -> Float[np.ndarray, "lanes choices"]:
        """Returns the `s` behind which each goal is more than `seconds` away."""
        return (
            survey.lanes.length[:, None] - (seconds - self.seconds) / measure_pace(survey)[:, None]
        )


def choose_goals(survey: Survey, shortest: float, longest: float) -> tuple[Stops, Prospects]:
    """Returns `[lanes, CHOICES]` goals, and what they ask of a car.

    Where the map allows, a route from the lane's end passes a junction and is from `shortest` to
    `longest` metres. A lane from which a car can reach no other road has a goal near its own end.
    """
    lanes, random = survey.lanes, np.random.default_rng(0)
    origin = np.flatnonzero(~lanes.in_junction)
    start = np.repeat(origin, TRIES)
    wanted = random.uniform(shortest, longest, len(start))
    reach = wanted * random.uniform(1, 1.8, len(start))
    road = lanes.exit_road[_wander(survey, start, reach, random)]
    way = plan_journeys(survey, start, road)
    metres, junction = np.where(way.cramped, np.inf, way.metres), way.junction
    length = lanes.length[road]
    last = np.maximum(length - SHORT_OF_END, length / 2)
    s = np.clip(wanted - metres, np.minimum(SHORT_OF_END, last), last)
    own = np.isinf(metres) | (road == lanes.exit_road[start]) | lanes.in_junction[road]
    total = metres + s
    fault = np.where(total < shortest, AS_GOOD + 1 + shortest - total, 0) + NO_JUNCTION * ~junction
    fault += np.minimum(np.maximum(total - longest, 0) / 4, NO_JUNCTION / 2)
    fault = np.where(own, NO_ROUTE, fault + (AS_GOOD + 0.5) * (length < ROOMY))
    road = np.where(own, lanes.exit_road[start], road)
    length = np.maximum(lanes.length[road], 1e-3)
    s = np.where(own, np.maximum(length - SHORT_OF_END, length / 2), s)
    worth = np.where(own, s - length, total) - NO_JUNCTION * (own | ~junction)
    seconds = (s - own * length) * measure_pace(survey)[road] + np.where(own, 0, way.seconds)
    latest = lanes.length[start] * np.where(own, s / length, 1)
    latest -= ~own * way.first_changes * SHORTEST_CHANGE

    fault = fault.reshape(-1, TRIES)
    good = fault <= fault.min(axis=1, keepdims=True) + AS_GOOD
    order = np.argsort(~good, axis=1, kind="stable")
    pick = np.take_along_axis(order, np.arange(CHOICES) % good.sum(axis=1, keepdims=True), axis=1)
    pick += TRIES * np.arange(len(origin))[:, None]
    # A junction lane has the goals of the lane that it leads to.
    pick = pick[np.minimum(np.searchsorted(origin, lanes.exit_lane), len(origin) - 1)]
    latest = np.where(lanes.in_junction[:, None], ENDLESS, latest[pick])
    prospects = Prospects(worth[pick].min(axis=1), seconds[pick], latest, ~own[pick])
    return make_stops(survey, road[pick], s[pick]), prospects


def draw_goals_ahead(
    survey: Survey, lane: np.ndarray, metres: np.ndarray, random: np.random.Generator
) -> tuple[Stops, Bool[np.ndarray, " n"]]:
    """Returns a goal so many metres past the end of each lane, and which of them have a route.

    None needs a change of lane, since a car's lane is the best sign of where it means to turn.
    """
    road = survey.lanes.exit_road[_wander(survey, lane, metres, random, changes_lanes=False)]
    length = survey.lanes.length[road]
    is_ahead = (road != survey.lanes.exit_road[lane]) & (survey.find_move(lane, road) < moves.LOST)
    return make_stops(survey, road, np.maximum(length - SHORT_OF_END, length / 2)), is_ahead


def make_stops(survey: Survey, lane: Int[np.ndarray, "*n"], s: Float[np.ndarray, "*n"]) -> Stops:
    """Returns the stops that lie `s` metres along these lanes."""
    x, y, _ = survey.find_pose(lane, s)
    fraction = s / np.maximum(survey.lanes.length[lane], 1e-3)
    return make_table(Stops, road=survey.lanes.exit_road[lane], fraction=fraction, x=x, y=y)


def _wander(
    survey: Survey,
    lane: np.ndarray,
    metres: np.ndarray,
    random: np.random.Generator,
    changes_lanes: bool = True,
) -> np.ndarray:
    """Returns the lanes that random turns reach in these distances."""
    lanes, lane, metres = survey.lanes, lane.copy(), metres.copy()
    going = np.arange(len(lane))
    while len(going):
        at = lane[going]
        abreast = np.where(
            lanes.in_junction[at, None] | (not changes_lanes), at[:, None], lanes.abreast[at]
        )
        options = np.where(abreast[..., None] >= 0, lanes.successors[abreast], -1)
        options = options.reshape(len(at), -1)
        choice = (random.random(options.shape) + (options >= 0)).argmax(axis=1)
        to = options[np.arange(len(at)), choice]
        going, to = going[to >= 0], to[to >= 0]
        lane[going] = to
        metres[going] -= np.maximum(lanes.length[to], 0.5)
        going = going[metres[going] > 0]
    return lane
