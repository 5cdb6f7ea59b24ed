"""Turns a scenario's missions into tables, and refuses those whose routes do not connect."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, product

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxsim.errors import InputError, unknown_name
from jaxsim.road import RoadMap, moves
from jaxsim.road.journeys import measure_pace
from jaxsim.road.survey import Survey
from jaxsim.road.tables import ENDLESS
from jaxsim.scenario import goals
from jaxsim.scenario.settings import MissionSettings, Place
from jaxsim.scenario.spawn_points import HOPELESS, Pool
from jaxsim.sim.missions import AT_START, DRAWN, GIVEN, MissionTables

ROOM_TO_CHANGE = 45.0  # metres of road that a start needs, in case its route wants another lane
AT_FULL_PACE = 0.8  # the share of the time limit for driving; the rest is to pull away and wait
AMPLE_TIME = (1.5, 10.0)  # a factor on the time that limits and curves allow, and spare seconds
OFF_THE_MAP = 10.0  # metres from every lane, beyond which a place is refused


@dataclass(frozen=True)
class _Spot:
    """A place on the map: from `low` to `high` metres along any of these lanes."""

    name: str
    lanes: tuple[int, ...]
    low: float
    high: float


def build_mission_tables(
    road: RoadMap,
    survey: Survey,
    missions: Sequence[MissionSettings],
    count: int,
    prospects: goals.Prospects | None,
    seconds: float,
) -> tuple[MissionTables | None, list[Pool]]:
    """Returns the tables, or None if no agent has a goal, and the pools that agents start from.

    There are `count` agents, of which the first have `missions`, and an episode lasts `seconds`.
    `prospects` come from `choose_goals`, if goals are drawn.
    """
    plans = {mission: _plan_stops(road, survey, mission) for mission in missions}
    pools = []
    for start in dict.fromkeys(mission.start for mission in missions):
        agents = tuple(i for i, mission in enumerate(missions) if mission.start == start)
        own = {missions[i]: plans[missions[i]] for i in agents}
        pools.append(_make_pool(road, survey, agents, own, prospects, seconds))
    if all(mission.goal == "none" for mission in missions):
        return None, pools

    missions = [*missions, *[MissionSettings()] * (count - len(missions))]
    plans[MissionSettings()] = []
    shape = (len(missions), max(map(len, plans.values())))
    most = max([1, *(len(x) for plan in plans.values() for x in plan if isinstance(x, list))])
    lane, s = np.zeros((*shape, most), int), np.zeros((*shape, most))
    options, source = np.ones(shape, np.int32), np.full(shape, GIVEN, np.int32)
    for agent, mission in enumerate(missions):
        for number, stop in enumerate(plans[mission]):
            if isinstance(stop, int):
                source[agent, number] = stop
                continue
            options[agent, number] = len(stop)
            lane[agent, number, : len(stop)] = [spot.lanes[0] for spot in stop]
            s[agent, number, : len(stop)] = [spot.low for spot in stop]
    stops = np.array([len(plans[mission]) for mission in missions])
    endless = np.array([mission.endless for mission in missions])
    total = (stops - endless) * [mission.laps for mission in missions]
    windows = None
    if prospects is not None and (source[:, 0] == DRAWN).any():
        earliest = prospects.find_earliest(survey, AT_FULL_PACE * seconds)
        windows = np.stack([earliest, prospects.latest], axis=1)
    return MissionTables(
        given=jax.device_put(goals.make_stops(survey, lane, s)),
        options=jnp.asarray(options),
        source=jnp.asarray(source),
        count=jnp.asarray(np.maximum(stops, 1), jnp.int32),
        total=jnp.asarray(total, jnp.int32),
        endless=jnp.asarray(endless),
        windows=None if windows is None else jnp.asarray(windows, jnp.float32),
        ample=_find_ample_times(survey, prospects)
        if prospects is not None and endless.any()
        else None,
        aimless=bool((total == 0).any()),
        renews=bool(endless.any()),
        vias=int((stops - endless).max()) - 1,
    ), pools


def check_places(road: RoadMap, survey: Survey, mission: MissionSettings) -> None:
    """Refuses bad places in a mission that no agent was dealt, and that so is never built."""
    _plan_stops(road, survey, mission)
    for place in mission.start:
        _find_spot(road, survey, place, "start")


def _find_ample_times(survey: Survey, prospects: goals.Prospects) -> tuple[Array, Array]:
    """Returns `MissionTables.ample`. The time is endless where no other road can be reached."""
    factor, spare = AMPLE_TIME
    onward = np.where(prospects.leads_on, factor * prospects.seconds + spare, ENDLESS)
    return jnp.float32(factor * survey.lanes.length * measure_pace(survey)), jnp.float32(onward)


def _plan_stops(road: RoadMap, survey: Survey, mission: MissionSettings) -> list[list[_Spot] | int]:
    """Returns, for each stop, the spots to draw it from, or else `DRAWN` or `AT_START`."""
    if mission.goal == "none":
        return []
    stops: list[list[_Spot] | int] = [
        [_find_spot(road, survey, place, "via")] for place in mission.via
    ]
    stops += [DRAWN] * mission.random_via
    if isinstance(mission.goal, str):
        stops.append(DRAWN if mission.goal == "random" else AT_START)
    else:
        stops.append([_find_spot(road, survey, place, "goal") for place in mission.goal])
    for before, after in pairwise(stops + stops[:1] * (mission.laps > 1)):
        if isinstance(before, list) and isinstance(after, list):
            for a, b in product(before, after):
                lanes = np.array(a.lanes)
                if not _can_reach(survey, lanes, np.full(len(lanes), a.low), b).any():
                    raise InputError(f"mission: no route leads from {a.name} to {b.name}")
    return stops + [DRAWN] * mission.endless


def _find_spot(road: RoadMap, survey: Survey, place: Place, role: str) -> _Spot:
    if len(road.graphs) > 1:
        raise InputError(f"mission: the {role} {place} needs a single map; with a list, draw it")
    (graph,) = road.graphs
    if place.road is None:
        assert place.x is not None
        assert place.y is not None
        lane, s, distance = survey.find_nearest_lane(place.x, place.y)
        if distance > OFF_THE_MAP:
            raise InputError(
                f"mission: the {role} {place} is {distance:.0f} m from any road; "
                "places are in local coordinates, which are the file's less road.origin"
            )
        return _Spot(str(place), (lane,), s, s)
    known = {x.id: (i,) for i, x in enumerate(graph.lanes)} | graph.roads
    known = {name: x for name, x in known.items() if graph.lanes[x[0]].junction is None}
    if place.road not in known:
        raise InputError(f"mission: {role}: {unknown_name('road', place.road, known)}")
    lanes = known[place.road]
    length = graph.lanes[lanes[0]].length
    middle, last = length / 2, max(length - goals.SHORT_OF_END, length / 2)
    at = place.at or {"start": (0, np.inf), "via": (middle, middle), "goal": (last, last)}[role]
    low, high = (metres + length * (metres < 0) for metres in at)
    high = length if at[0] < 0 == at[1] else high
    if not 0 <= low <= min(high, length):
        raise InputError(
            f"mission: {role}: {place} is {length:.1f} m long, so at={list(at)} is off it"
        )
    if role != "start" and low != high:
        raise InputError(f"mission: {role}: at must be one number; only a start takes a range")
    return _Spot(str(place), lanes, low, high)


def _can_reach(survey: Survey, lane: np.ndarray, s: np.ndarray, spot: _Spot) -> np.ndarray:
    road = survey.lanes.exit_road[spot.lanes[0]]
    ahead = (survey.lanes.exit_road[lane] == road) & (s < spot.low)
    return ahead | (survey.find_move(lane, road) < moves.LOST)


def _rate_for_drawn(
    survey: Survey,
    prospects: goals.Prospects,
    lane: np.ndarray,
    s: np.ndarray,
    length: tuple[float, float],
    seconds: float,
) -> np.ndarray:
    """Rates starts by whether a drawn route is long enough, and can be driven in the time."""
    lanes = survey.lanes
    left = lanes.length[lane] - s
    merit = np.minimum((left + prospects.worth[lane]) / length[0], 1)
    cornered = (left < ROOM_TO_CHANGE) & ((lanes.left[lane] >= 0) | (lanes.right[lane] >= 0))
    in_time = s[:, None] >= prospects.find_earliest(survey, AT_FULL_PACE * seconds)[lane]
    # Only a start far back on a long lane is to blame; otherwise the limit is meant to be short.
    in_time |= (left <= length[1])[:, None]
    possible = (in_time & (s[:, None] <= prospects.latest[lane])).any(axis=1)
    return np.where(possible, np.minimum(merit, np.where(cornered, 0.9, 1)), HOPELESS)


def _make_pool(
    road: RoadMap,
    survey: Survey,
    agents: tuple[int, ...],
    plans: dict[MissionSettings, list[list[_Spot] | int]],
    prospects: goals.Prospects | None,
    seconds: float,
) -> Pool:
    """Returns the pool of agents that share a start, and refuses a start with no route onward."""
    lanes, places = survey.lanes, next(iter(plans)).start
    starts = [_find_spot(road, survey, place, "start") for place in places]

    def suits(mission: MissionSettings, lane: np.ndarray, s: np.ndarray) -> np.ndarray:
        """How well each start suits the mission's first leg, and its way back if it has one."""
        if not (stops := plans[mission]):
            ahead = (lanes.range[lane] - s) / np.maximum(lanes.speed_limit[lane], 1)
            return np.ones(len(lane)) if starts else ahead / seconds
        if stops[0] == DRAWN:
            assert prospects is not None
            return _rate_for_drawn(survey, prospects, lane, s, mission.length, seconds)
        works = np.ones(len(lane), bool)
        for spot in stops[0] if isinstance(stops[0], list) else ():
            works &= _can_reach(survey, lane, s, spot)
        if AT_START in stops:
            last = stops[max(0, stops.index(AT_START) - 1)]
            origin = np.full(len(lane), last[0].lanes[0]) if isinstance(last, list) else lane
            works &= survey.find_move(origin, lanes.exit_road[lane]) < moves.LOST
        return np.where(works, 1.0, -np.inf)

    def first_leg(mission: MissionSettings) -> str:
        stop = plans[mission][0]
        leg = " and ".join(spot.name for spot in stop) if isinstance(stop, list) else "the start"
        return leg + " and back" * (isinstance(stop, list) and AT_START in plans[mission])

    for mission, spot in product(plans, starts):
        origin = np.array(spot.lanes)
        if np.isinf(suits(mission, origin, np.full(len(origin), spot.low))).all():
            raise InputError(f"mission: no route leads from {spot.name} to {first_leg(mission)}")

    def merit(lane: np.ndarray, s: np.ndarray) -> np.ndarray:
        inside = [np.isin(lane, x.lanes) & (s >= x.low) & (s <= x.high) for x in starts]
        found = np.min([suits(mission, lane, s) for mission in plans], axis=0)
        if not starts and len(found) and np.isinf(found).all():
            legs = ", ".join(first_leg(mission) for mission in plans if plans[mission])
            raise InputError(f"mission: no route leads from any start to {legs}")
        return np.where(np.any(inside, axis=0) if starts else True, found, -np.inf)

    exact = tuple((lane, x.low) for x in starts if x.low == x.high for lane in x.lanes)
    where = f" at {', '.join(map(str, places))}" if places else ""
    return Pool(agents, merit, where, exact, strict=any(plans.values()))
