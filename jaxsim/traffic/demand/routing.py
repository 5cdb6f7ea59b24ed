"""Routes over a lane graph's roads, for one class of vehicle."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from heapq import heappop, heappush
from itertools import islice, pairwise
from math import cos, radians

from jaxsim.errors import InputError, unknown_name
from jaxsim.maps.graph import Lane, LaneGraph
from jaxsim.maps.limits import MAX_ROUTE
from jaxsim.maps.polyline import segment_headings

U_TURN = radians(160)
U_TURN_COST = 1e7  # seconds: more than any detour
SLOWEST = 0.1  # m/s; gives a lane with a limit of 0 a finite cost
REMEMBERED_ROADS = 4_000_000  # over all the searches that are kept for later trips


class Router:
    """The roads that a class may drive on, and the fastest ways over them when they are empty."""

    def __init__(self, graph: LaneGraph, vehicle_class: str, top_speed: float) -> None:
        self._graph, self._class, self._top_speed = graph, vehicle_class, top_speed
        self._lanes: dict[str, tuple[int, ...]] = {}
        self._exits: dict[int, dict[str, set[int]]] = {}  # the lanes that follow, by their road
        self._turns: dict[str, dict[str, float]] = {}  # seconds to the end of each next road
        for index, lane in enumerate(graph.lanes):
            if lane.junction is None and vehicle_class not in lane.closed_to:
                self._add(index, lane)
        searches = max(1, REMEMBERED_ROADS // (len(self._lanes) + 1))
        self._search = lru_cache(searches)(self._start_search)

    def lanes(self, road: str) -> tuple[int, ...]:
        """The road's lanes that are open to the class, from the kerb inwards."""
        if road in self._lanes:
            return self._lanes[road]
        graph = self._graph
        if road in graph.roads and graph.lanes[graph.roads[road][0]].junction is not None:
            raise InputError(f"edge {road!r} is inside a junction; routes list only normal edges")
        if road in graph.roads or road in graph.omitted_roads:
            raise InputError(f"edge {road!r} is closed to the class {self._class!r}")
        raise unknown_name("edge", road, self._lanes)

    def check(self, route: Sequence[str]) -> None:
        self.lanes(route[0])
        for road, following in pairwise(route):
            if following not in self._turns[road]:
                self.lanes(following)
                raise InputError(
                    f"the route does not connect: no lane leads from edge {road!r} to "
                    f"{following!r} for the class {self._class!r}"
                )

    def fastest(self, waypoints: Sequence[str]) -> tuple[str, ...]:
        """The route through the given roads, in their order."""
        for road in waypoints:
            self.lanes(road)
        route = [waypoints[0]]
        for start, goal in pairwise(waypoints):
            came_from, search = self._search(start)
            while goal not in came_from:
                if next(search, None) is None:
                    raise InputError(
                        f"no route leads from edge {start!r} to {goal!r} "
                        f"for the class {self._class!r}"
                    )
            leg = [goal]
            while leg[-1] != start:
                leg.append(came_from[leg[-1]])
            route += reversed(leg[:-1])
            if len(route) > MAX_ROUTE:
                raise InputError(f"the route has more than the limit of {MAX_ROUTE:,} edges")
        return tuple(route)

    def best_lanes(self, route: Sequence[str]) -> tuple[int, ...]:
        """The first road's lanes that follow the route furthest without a lane change."""
        reached = {lane: {lane} for lane in self.lanes(route[0])}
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
            if current in seen or self._class in ahead.closed_to:
                continue
            seen.add(current)
            length = ahead.stated_length or ahead.length
            time += length / max(min(ahead.speed_limit, self._top_speed), SLOWEST)
            if ahead.junction is not None:
                pending += [(successor, time) for successor in ahead.successors]
                continue
            exits.setdefault(ahead.road, set()).add(current)
            time += U_TURN_COST * _turns_back(lane, ahead)
            turns[ahead.road] = min(time, turns.get(ahead.road, time))

    def _start_search(self, start: str) -> tuple[dict[str, str], Iterator[str]]:
        """Dijkstra's search, which fills in the road before each road only as far as it is run."""
        came_from: dict[str, str] = {}

        def settle() -> Iterator[str]:
            frontier = [(0.0, start, start)]
            while frontier:
                time, road, before = heappop(frontier)
                if road not in came_from:
                    came_from[road] = before
                    for following, cost in self._turns[road].items():
                        if following not in came_from:
                            heappush(frontier, (time + cost, following, road))
                    yield road

        return came_from, settle()


def _turns_back(before: Lane, after: Lane) -> bool:
    leaving = segment_headings(before.centreline[-2:])[0]
    return cos(segment_headings(after.centreline[:2])[0] - leaving) < cos(U_TURN)
