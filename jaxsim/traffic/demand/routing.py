"""Finds routes over a lane graph's roads, for one class of vehicle."""

from collections.abc import Container, Iterator, Sequence
from functools import cached_property, lru_cache
from heapq import heappop, heappush
from itertools import accumulate, chain, islice, pairwise

import shapely

from jaxsim.errors import InputError, PastLimit, unknown_name
from jaxsim.maps.graph import Lane, LaneGraph
from jaxsim.reading.limits import MAX_ROUTE

MINOR_PENALTY = 1.5  # seconds that SUMO's router adds for giving way
SLOWEST = 0.1  # m/s; gives a lane with a limit of 0 a finite cost
REMEMBERED_ROADS = 4_000_000  # over all the searches that are kept for later trips

Roads = tuple[str, ...]
Place = tuple[str, ...]  # roads, of which any one will do


class Router:
    """Finds the fastest routes for a class over empty roads, keeping off the `closed` lanes."""

    def __init__(
        self, graph: LaneGraph, vehicle_class: str, top_speed: float, closed: frozenset[int]
    ) -> None:
        self._shut = closed | {n for n, x in enumerate(graph.lanes) if vehicle_class in x.closed_to}
        self._minor = {
            (way.source, way.target)
            for way in graph.connections
            if way.signal < 0 and (way.yields_to or way.sign != "none")
        }
        self._graph, self._class, self._top_speed = graph, vehicle_class, top_speed
        self._lanes: dict[str, tuple[int, ...]] = {}
        self._exits: dict[int, dict[str, set[int]]] = {}  # the lanes that follow, by their road
        self._turns: dict[str, dict[str, float]] = {}  # seconds to the end of each next road
        for index, lane in enumerate(graph.lanes):
            if lane.junction is None and index not in self._shut:
                self._add(index, lane)
        searches = max(1, REMEMBERED_ROADS // (len(self._lanes) + 1))
        self._search = lru_cache(searches)(self._start_search)

    def get_lanes(self, road: str) -> tuple[int, ...]:
        """Returns the road's lanes that are open to the class, from the kerb inwards."""
        if road in self._lanes:
            return self._lanes[road]
        graph = self._graph
        if road in graph.roads and graph.lanes[graph.roads[road][0]].junction is not None:
            raise InputError(f"edge {road!r} is inside a junction; routes list only normal edges")
        if road in graph.roads or road in graph.omitted_roads:
            raise InputError(f"edge {road!r} is closed to the class {self._class!r}")
        raise unknown_name("edge", road, self._lanes)

    def check(self, route: Sequence[str]) -> None:
        """Raises an `InputError` unless the class can drive from each road to the next."""
        self.get_lanes(route[0])
        for road, following in pairwise(route):
            if following not in self._turns[road]:
                self.get_lanes(following)
                raise InputError(
                    f"the route does not connect: no lane leads from edge {road!r} to "
                    f"{following!r} for the class {self._class!r}"
                )

    def find_route(self, waypoints: Sequence[Place], round_again: Container[int] = ()) -> Roads:
        """Returns the route through one road of each place, in their order.

        A waypoint whose number is in `round_again` lies behind the one before it, if both are on
        one road, so the route must leave that road and come back.
        """
        for road in (road for place in waypoints if len(place) == 1 for road in place):
            self.get_lanes(road)
        route: list[str] = []
        starts = tuple(x for x in waypoints[0] if x in self._lanes)
        for number, goals in enumerate(waypoints[1:], start=1):
            if number in round_again and starts == goals:
                leg = [*starts, *self._find_leg(tuple(self._turns[starts[0]]), goals, starts)]
            else:
                leg = self._find_leg(starts, goals, starts or waypoints[0])
            route += leg[bool(route) :]
            starts = (route[-1],)
            if len(route) > MAX_ROUTE:
                raise PastLimit(f"the route has more than the limit of {MAX_ROUTE:,} edges")
        return tuple(route)

    def _find_leg(self, starts: Place, goals: Place, named: Place) -> list[str]:
        came_from, search = self._search(starts)
        settled = (
            (x for x in came_from if x in goals) if len(goals) > 1 else {*goals} & came_from.keys()
        )
        leg = list(islice(chain(settled, (x for x in search if x in goals)), 1))
        if not leg:
            raise InputError(
                f"no route leads from edge {named[0]!r} to {goals[0]!r} "
                f"for the class {self._class!r}"
            )
        while came_from[leg[-1]] != leg[-1]:
            leg.append(came_from[leg[-1]])
        return leg[::-1]

    def find_road(self, point: tuple[float, float]) -> str:
        """Returns the road nearest to a point, of those that are open to the class."""
        lanes = [self._graph.lanes[index] for index in self._exits]
        return lanes[self._centrelines.nearest(shapely.Point(point))].road

    @cached_property
    def _centrelines(self) -> shapely.STRtree:
        lines = [self._graph.lanes[index].centreline for index in self._exits]
        return shapely.STRtree(list(map(shapely.LineString, lines)))

    def time_route(self, route: Sequence[str]) -> list[float]:
        """Returns when a vehicle that nothing holds up comes to the end of each road."""
        return list(accumulate((self._turns[a][b] for a, b in pairwise(route)), initial=0.0))

    def find_best_lanes(self, route: Sequence[str]) -> tuple[int, ...]:
        """Returns the first road's lanes that follow the route furthest without a lane change."""
        reached = {lane: {lane} for lane in self.get_lanes(route[0])}
        for road in islice(route, 1, None):
            onward = {
                first: following
                for first, lanes in reached.items()
                if (following := {x for lane in lanes for x in self._exits[lane].get(road, ())})
            }
            reached = onward or reached
            if len(onward) <= 1:
                break
        return tuple(reached)

    def _add(self, index: int, lane: Lane) -> None:
        self._lanes[lane.road] = (*self._lanes.get(lane.road, ()), index)
        exits, turns = self._exits.setdefault(index, {}), self._turns.setdefault(lane.road, {})
        pending, seen = [(successor, 0.0) for successor in lane.successors], set()
        while pending:
            current, time = pending.pop()
            ahead = self._graph.lanes[current]
            if current in seen or current in self._shut:
                continue
            seen.add(current)
            length = ahead.stated_length or ahead.length
            time += length / max(min(ahead.speed_limit, self._top_speed), SLOWEST)
            if ahead.junction is not None:
                pending += [(successor, time) for successor in ahead.successors]
                continue
            exits.setdefault(ahead.road, set()).add(current)
            time += MINOR_PENALTY * ((index, current) in self._minor)
            turns[ahead.road] = min(time, turns.get(ahead.road, time))

    def _start_search(self, starts: Place) -> tuple[dict[str, str], Iterator[str]]:
        """Starts Dijkstra's search, which fills in the predecessors only as far as it is run."""
        came_from: dict[str, str] = {}

        def settle() -> Iterator[str]:
            frontier = sorted((0.0, start, start) for start in starts)
            while frontier:
                time, road, before = heappop(frontier)
                if road not in came_from:
                    came_from[road] = before
                    for following, cost in self._turns[road].items():
                        if following not in came_from:
                            heappush(frontier, (time + cost, following, road))
                    yield road

        return came_from, settle()
