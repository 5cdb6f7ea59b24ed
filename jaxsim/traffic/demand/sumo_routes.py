"""Reads SUMO's routes, their distributions, and trips that still need a route."""

from dataclasses import dataclass
from functools import cache
from xml.etree.ElementTree import Element

from jaxsim.errors import InputError, PastLimit
from jaxsim.maps.formats.sumo.values import parse_time
from jaxsim.reading.limits import MAX_ROUTE
from jaxsim.traffic.demand.sumo_catalogue import Catalogue
from jaxsim.traffic.demand.sumo_places import FileStop, Places, Waypoint
from jaxsim.traffic.demand.sumo_values import Choice, to_int


@dataclass(frozen=True, eq=False)
class FileRoute:
    """Holds a route's roads, or for a trip, the waypoints that a router must join."""

    roads: tuple[str, ...] = ()
    laps: int = 1
    waypoints: tuple[Waypoint | None, ...] = ()  # from, via and to; None leaves an end to the stops
    stops: tuple[FileStop, ...] = ()


class Routes(Catalogue[FileRoute]):
    """Keeps the files' routes and route distributions."""

    tag = "route"

    def __init__(self, places: Places) -> None:
        super().__init__()
        self._places = places
        # Vehicles that spell out the same route share it, so it is checked once.
        self._share = cache(lambda *fields: Choice([(FileRoute(*fields), 1.0)]))

    def find(self, vehicle: Element) -> Choice[FileRoute]:
        """Returns the routes that a vehicle, a trip or a flow may take."""
        for child in vehicle:
            if child.tag in ("route", "routeDistribution"):
                return self.read(child)
        if (name := vehicle.get("route")) is not None:
            return self.look_up(name)
        start, *via, goal = self._places.read_waypoints(vehicle)
        if not (start or via or goal or vehicle.find("stop") is not None):
            raise InputError("it needs a route, or 'from' and 'to'")
        return self._share((), 1, (start, *via, goal))

    def _read_one(self, element: Element) -> Choice[FileRoute]:
        if (name := element.get("refId")) is not None:
            return self.look_up(name)
        laps = 1 + to_int(element.get("repeat", "0"), "repeat")
        if not (roads := tuple(element.get("edges", "").split())):
            raise InputError("the route has no edges")
        stops = self._places.read_stops(element)
        if (length := max(len(roads), len(stops)) * laps) > MAX_ROUTE:
            raise PastLimit(f"the route has {length:,} edges; the limit is {MAX_ROUTE:,}")
        cycle = parse_time(element.get("cycleTime", "0"), "cycleTime")
        every = [stop.shift(lap * cycle) for lap in range(laps * bool(stops)) for stop in stops]
        return self._share(roads, laps, (), tuple(every))
