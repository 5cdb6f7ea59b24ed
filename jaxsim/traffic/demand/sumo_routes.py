"""SUMO's routes, their distributions, and trips that still need a route."""

from dataclasses import dataclass
from xml.etree.ElementTree import Element

from jaxsim.errors import InputError
from jaxsim.maps.limits import MAX_ROUTE
from jaxsim.traffic.demand.sumo_catalogue import Catalogue
from jaxsim.traffic.demand.sumo_values import Choice, whole

PLACES = ("Taz", "Junction", "XY", "LonLat")  # SUMO's other ways to say where a trip runs


@dataclass(frozen=True, eq=False)
class FileRoute:
    roads: tuple[str, ...]
    laps: int
    is_trip: bool  # its roads are waypoints, with a router to find what lies between


class Routes(Catalogue[FileRoute]):
    tag = "route"

    def __init__(self) -> None:
        super().__init__()
        # Vehicles that spell out the same route share it, so it is checked once.
        self._shared: dict[tuple[str, int, bool], Choice[FileRoute]] = {}

    def of(self, vehicle: Element) -> Choice[FileRoute]:
        """The routes that a vehicle, a trip or a flow may take."""
        for child in vehicle:
            if child.tag in ("route", "routeDistribution"):
                return self.written(child)
        if (name := vehicle.get("route")) is not None:
            return self.named(name)
        start, via, goal = (vehicle.get(key, "").strip() for key in ("from", "via", "to"))
        if start and goal:
            return self._share(f"{start} {via} {goal}", 0, is_trip=True)
        for key in (side + place for side in ("from", "to") for place in PLACES):
            if key in vehicle.attrib:
                raise InputError(f"{key} is not supported; make routes with SUMO's duarouter")
        raise InputError("it needs a route, or both 'from' and 'to'")

    def _single(self, element: Element) -> Choice[FileRoute]:
        if (name := element.get("refId")) is not None:
            return self.named(name)
        repeat = whole(element.attrib["repeat"], "repeat") if "repeat" in element.attrib else 0
        return self._share(element.get("edges", ""), repeat, is_trip=False)

    def _share(self, edges: str, repeat: int, *, is_trip: bool) -> Choice[FileRoute]:
        if (key := (edges, repeat, is_trip)) not in self._shared:
            if not (roads := tuple(edges.split())):
                raise InputError("the route has no edges")
            if (length := len(roads) * (repeat + 1)) > MAX_ROUTE:
                raise InputError(f"the route has {length:,} edges; the limit is {MAX_ROUTE:,}")
            self._shared[key] = Choice([(FileRoute(roads, repeat + 1, is_trip), 1.0)])
        return self._shared[key]
