"""Turns a file's route or trip into roads and stops on one map, around whatever is closed."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from math import inf
from random import Random

from jaxsim.errors import InputError, unknown_name
from jaxsim.maps.graph import LaneGraph
from jaxsim.maps.rules import Closure
from jaxsim.traffic.demand.routing import Place, Roads, Router
from jaxsim.traffic.demand.sumo_classes import DEFAULTS
from jaxsim.traffic.demand.sumo_places import FileStop, Waypoint
from jaxsim.traffic.demand.sumo_routes import FileRoute

NOTHING_CLOSED: frozenset[int] = frozenset()


@dataclass(frozen=True)
class Diversion:
    """Holds a vehicle's way past the closures."""

    roads: Roads
    closed: frozenset[int]  # lanes that it keeps off
    not_before: float  # with no way round, it departs when the road opens again


class Wayfinder:
    """Finds routes on one map, and works each of them out only once."""

    def __init__(self, graph: LaneGraph, origin: Sequence[float]) -> None:
        self._graph, self._origin = graph, origin
        self.find_roads = cache(self._find_roads)
        self._routers: dict[tuple[str, frozenset[int]], Router] = {}
        self._at_junction: defaultdict[tuple[str, bool], list[str]] = defaultdict(list)
        for road, start, end in graph.road_ends:
            self._at_junction[start, True].append(road)
            self._at_junction[end, False].append(road)

    def to_fraction(self, metres: float, road: str) -> float:
        """Returns a position as a fraction of its road. Negative metres count from the end."""
        lane = self._graph.lanes[self._graph.roads[road][0]]
        length = lane.stated_length or lane.length or 1.0
        return min(max(metres / length + (metres < 0), 0.0), 1.0)

    def divert(
        self, roads: Roads, vehicle_class: str, time: float, kept: Sequence[str], random: Random
    ) -> Diversion:
        """Returns a vehicle's way past the closures, which still takes in the `kept` roads."""
        found = Diversion(roads, NOTHING_CLOSED, time)
        met = [x for x in self._graph.closures if vehicle_class not in x.open_to and x.end > time]
        seen: list[Closure] = []
        for _ in met:  # a detour can lead to a further closure
            signs = [(self._find_sign(x, found, vehicle_class), x) for x in met if x not in seen]
            due = [(place, x) for place, x in signs if place is not None]
            if not due:
                break
            place, closure = min(due, key=lambda pair: pair[0])
            seen.append(closure)
            if closure.barred or random.random() < closure.heeded:
                found = self._go_round(closure, place, found, vehicle_class, kept)
        return found

    def _find_sign(self, closure: Closure, way: Diversion, vehicle_class: str) -> int | None:
        """Returns where on its route a driver learns of a closure that is in its way."""
        shut = {self._graph.lanes[lane].road for lane in closure.lanes}
        if shut.isdisjoint(way.roads):
            return None
        last = max(n for n, road in enumerate(way.roads) if road in shut)
        places = [n for n in range(last) if way.roads[n] in closure.signed_on]
        times = self.get_router(vehicle_class).time_route(way.roads)
        for place in [*places, last] if closure.barred else places:
            if closure.begin <= way.not_before + times[place] < closure.end:
                return 0 if place == last else place
        return None

    def _go_round(
        self, closure: Closure, place: int, way: Diversion, vehicle_class: str, kept: Sequence[str]
    ) -> Diversion:
        closed = way.closed | {*closure.lanes}
        passed, ahead = way.roads[:place], way.roads[place:]
        router = self.get_router(vehicle_class, closed)
        with suppress(InputError):
            router.check(ahead)  # another lane of the road may be open
            return Diversion(way.roads, closed, way.not_before)
        with suppress(InputError):
            waypoints = [ahead[0], *(road for road in kept if road in ahead), ahead[-1]]
            detour = router.find_route([(road,) for road in waypoints])
            return Diversion(passed + detour, closed, way.not_before)
        return Diversion(way.roads, way.closed, closure.end if closure.barred else way.not_before)

    def get_router(self, vehicle_class: str, closed: frozenset[int] = NOTHING_CLOSED) -> Router:
        """Returns the router for a class that keeps off the `closed` lanes."""
        if (key := (vehicle_class, closed)) not in self._routers:
            speed = DEFAULTS[vehicle_class].desired_speed or DEFAULTS[vehicle_class].max_speed
            self._routers[key] = Router(self._graph, vehicle_class, speed, closed)
        return self._routers[key]

    def _find_roads(
        self,
        route: FileRoute,
        stops: tuple[FileStop, ...],
        vehicle_class: str,
        start: float | None,
        arrival: float | None,
    ) -> Roads:
        """Returns a route's roads. `start` and `arrival` are in metres, if the file gives them."""
        router = self.get_router(vehicle_class)
        if route.roads:
            router.check(roads := route.roads * route.laps)
            return roads
        first, *via, last = route.waypoints
        marks: list[tuple[Waypoint | None, float | None]] = [(first, start or 0.0)]
        marks += [(waypoint, None) for waypoint in via]
        marks += [(Waypoint((x.road,)), x.position or inf) for x in stops if not via]
        marks += [(last, arrival)]
        known = [(waypoint, metres) for waypoint, metres in marks if waypoint is not None]
        places = [self._find_place(x, number == 0, router) for number, (x, _) in enumerate(known)]
        behind = set()
        for number in range(1, len(known)):
            before, now = known[number - 1][1], known[number][1]
            if places[number - 1] == places[number] and None not in (before, now):
                router.get_lanes(road := places[number][0])
                if self.to_fraction(now or 0, road) < self.to_fraction(before or 0, road):
                    behind.add(number)
        return router.find_route(places * (2 if len(places) == 1 else 1), behind)

    def _find_place(self, waypoint: Waypoint, leaves: bool, router: Router) -> Place:
        if waypoint.junction is not None:
            if not (roads := self._at_junction.get((waypoint.junction, leaves))):
                known = {name for name, side in self._at_junction if side == leaves}
                raise unknown_name("district or junction", waypoint.junction, known)
            return tuple(roads)
        if waypoint.point is None:
            return waypoint.roads
        (x, y), (east, north) = waypoint.point, self._origin
        return (router.find_road((x - east, y - north)),)
