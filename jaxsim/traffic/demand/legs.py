"""Adds a demand file's routes to the route tables, so that they are followed like any other."""

import dataclasses
from collections.abc import Sequence
from itertools import chain, islice
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, UInt8

from jaxsim.road import RoadMap, moves
from jaxsim.road.compiler.routing import Network, compress_moves, estimate_change_times
from jaxsim.road.survey import Survey
from jaxsim.road.tables import Blocks, Destinations, Moves, make_table
from jaxsim.traffic.demand.records import Stop

BLOCK = 16
NO_ROOM_LATER = 100.0  # in `change_times`: putting a change off would leave it under 8 m of lane
SHARED_LANE_TIME = 30.0  # seconds that a lane counts for if oncoming traffic may hold it
Column = UInt8[np.ndarray, " lanes"]  # the move on each lane


class Access(NamedTuple):
    """Says which lanes a vehicle may use."""

    vehicle_class: str
    closed: frozenset[int]  # the lanes that roadworks close to it


class Route(NamedTuple):
    """Holds the roads and stops that one or more vehicles follow."""

    roads: tuple[str, ...]
    access: Access
    stops: tuple[Stop, ...]


class Leg(NamedTuple):
    """Holds a part of a route that has no road twice, and a stop only at its end."""

    roads: tuple[str, ...]
    access: Access
    last_lane: int | None  # that of the stop at its end
    goal: str  # where the whole route ends


class Routed(NamedTuple):
    """Holds the maps with their new routes, and the destinations (table rows) for those."""

    road: RoadMap
    first: dict[Route, int]  # the first leg of each route
    detour: dict[tuple[str, Access], int]  # to a last road, from anywhere
    stops: dict[int, Stop]  # by the leg that ends with it


def add_routes(maps: RoadMap, first_lane: int, road: RoadMap, routes: Sequence[Route]) -> Routed:
    """Returns the `maps` with these routes added, and the destinations that stand for them.

    Args:
        first_lane: Where the lanes of the routes' own map begin among those of all the maps.
        road: That map alone.
    """
    (graph,), survey, old = road.graphs, Survey(road), jax.device_get(maps.tables)
    detours = _find_detours(road, survey, routes)
    columns: dict[object, int] = {key: column for column, key in enumerate(detours)}
    rows = [(columns[key], graph.roads[key[0]][0], moves.NOWHERE) for key in detours]
    known, first = len(old.destinations.road), {}
    stops: dict[int, Stop] = {}
    for route in routes:
        then = moves.NOWHERE
        for roads, stop in reversed(_cut_into_legs(route)):
            leg = Leg(roads, route.access, stop.lane if stop else None, route.roads[-1])
            rows.append((columns.setdefault(leg, len(columns)), graph.roads[roads[-1]][0], then))
            then = known + len(rows) - 1
            stops |= {then: dataclasses.replace(stop, lane=first_lane + stop.lane)} if stop else {}
        first[route] = then

    legs = [key for key in columns if isinstance(key, Leg)]
    along = (_plan_moves(road, survey, leg, detours[leg.goal, leg.access]) for leg in legs)
    pending = chain(detours.values(), along)
    blocks, stored = compress_moves(
        np.stack(list(islice(pending, BLOCK)), axis=1) for _ in range(0, len(columns), BLOCK)
    )
    column, last, then = np.array(rows).T
    added = old.replace(
        destinations=make_table(
            Destinations,
            column=column % BLOCK,
            first=len(old.blocks.first_move) + column // BLOCK * len(graph.lanes),
            first_lane=np.full_like(column, first_lane),
            road=first_lane + last,
            then=then,
        ),
        blocks=make_table(Blocks, first_move=blocks + len(old.moves.move)),
        moves=make_table(Moves, move=stored),
    )
    longer = {
        name: jax.tree.map(lambda *x: np.concatenate(x), getattr(old, name), getattr(added, name))
        for name in ("destinations", "blocks", "moves")
    }
    maps = maps.replace(tables=maps.tables.replace(**jax.device_put(longer)))
    return Routed(maps, first, {key: known + columns[key] for key in detours}, stops)


def _cut_into_legs(route: Route) -> list[tuple[tuple[str, ...], Stop | None]]:
    """Cuts a route at stops and before repeats, since a leg has only one move for each lane."""
    legs: list[tuple[tuple[str, ...], Stop | None]] = []
    roads: list[str] = []
    stops = list(reversed(route.stops))
    for place, name in enumerate(route.roads):
        if name in roads:
            legs.append((tuple(roads), None))
            roads = roads[-1:]
        roads.append(name)
        while stops and stops[-1].place == place:
            legs.append((tuple(roads), stops.pop()))
            roads = roads[-2:]  # a long vehicle's centre may still be in the junction before
    return [*legs, (tuple(roads), None)]


def _find_shut(road: RoadMap, access: Access) -> Bool[np.ndarray, " lanes"]:
    lanes = enumerate(road.graphs[0].lanes)
    return np.array([n in access.closed or access.vehicle_class in x.closed_to for n, x in lanes])


def _find_detours(
    road: RoadMap, survey: Survey, routes: Sequence[Route]
) -> dict[tuple[str, Access], Column]:
    """Returns the fastest way to each last road from every lane, for a driver who misses a turn.

    It ends with any lane from which the last road could not be reached, so the driver waits there.
    """
    (graph,), lanes, found = road.graphs, survey.lanes, {}
    for access in dict.fromkeys(route.access for route in routes):
        last_roads = {x.roads[-1] for x in routes if x.access == access}
        names = sorted(last_roads, key=graph.roads.__getitem__)
        goals, shut = np.array([graph.roads[name][0] for name in names]), _find_shut(road, access)
        links = vars(lanes) | {"reserved": shut}
        network = Network(lanes.length, lanes.speed_limit, links, lanes.successors >= 0, goals)
        for start in range(0, len(goals), BLOCK):
            block = network.moves(network.times_to(goals[start : start + BLOCK]))
            block[block & moves.NO_BRANCH == moves.NO_BRANCH] -= moves.NO_BRANCH - moves.END
            for name, column in zip(names[start:], block.T, strict=False):
                column[list(graph.roads[name])] = moves.END
                found[name, access] = column
    return found


def _plan_moves(road: RoadMap, survey: Survey, leg: Leg, detour: Column) -> Column:
    """Returns each lane's move on a leg, working back from its end to the easiest lane changes."""
    (graph,), lanes = road.graphs, survey.lanes
    column = np.full(len(graph.lanes), moves.LOST, np.uint8)

    def is_open(lane: int) -> bool:
        shut = graph.lanes[lane].closed_to
        return leg.access.vehicle_class not in shut and lane not in leg.access.closed

    onward: dict[int, float] = {}
    for name in reversed(leg.roads):
        members = list(filter(is_open, graph.roads[name]))
        best = dict.fromkeys(members, (np.inf, moves.NO_BRANCH))
        if not onward:
            best = {x: (0.0 if leg.last_lane in (None, x) else np.inf, moves.END) for x in members}
        for lane in members if onward else ():
            for place, inside in enumerate(lanes.successors[lane, : moves.END].tolist()):
                if inside >= 0 and is_open(inside) and (exit := lanes.exit_lane[inside]) in onward:
                    best[lane] = min(best[lane], (onward[exit], place))
                    while lanes.in_junction[inside]:
                        column[inside], inside = 0, lanes.successors[inside, 0]
        for lane in (x for x in members if graph.lanes[x].shared_with >= 0 and x != leg.last_lane):
            best[lane] = (best[lane][0] + SHARED_LANE_TIME, best[lane][1])
        staying = dict(best)
        for lane in members * len(members):
            for bit, other in ((moves.LEFT, lanes.left[lane]), (moves.RIGHT, lanes.right[lane])):
                cost = best.get(other, (np.inf,))[0] + estimate_change_times(lanes.length[lane])
                if cost < best[lane][0]:
                    place = best[lane][1] & moves.NO_BRANCH
                    best[lane] = (cost, place | bit | moves.BINDING * (place == moves.NO_BRANCH))
        onward = {lane: cost for lane, (cost, _) in best.items() if cost < np.inf}
        for lane in onward:
            move = best[lane][1]
            if move & moves.BINDING:  # if the change fails, it takes the detour's branch
                move = move - moves.NO_BRANCH + (detour[lane] & moves.NO_BRANCH)
            elif staying[lane][0] > best[lane][0] + NO_ROOM_LATER and staying[lane][0] < np.inf:
                move |= moves.BINDING
            column[lane] = move
    return column
