"""Where on its route a vehicle enters and leaves the map, and how fast it enters."""

from dataclasses import dataclass
from functools import cache
from random import Random

from jaxsim.errors import InputError
from jaxsim.maps.graph import LaneGraph
from jaxsim.maps.limits import MAX_ROADS_DRIVEN
from jaxsim.traffic.demand.records import Departure
from jaxsim.traffic.demand.routing import Router
from jaxsim.traffic.demand.sumo_classes import DEFAULTS
from jaxsim.traffic.demand.sumo_routes import FileRoute
from jaxsim.traffic.demand.sumo_types import SPEED_FACTORS, FileType
from jaxsim.traffic.demand.sumo_values import LARGEST, Attributes, bounded, whole

KEYWORDS = {
    "departLane": ("first", "free", "random", "allowed", "best", "best_prob"),
    "departPos": (
        *("base", "random", "random_free", "random_location", "free", "last", "stop"),
        "splitFront",
    ),
    "departSpeed": ("max", "random", "desired", "speedLimit", "last", "avg"),
    "arrivalPos": ("max", "random", "center"),
}
PLACING = (*KEYWORDS, "speedFactor", "departEdge", "arrivalEdge")


@dataclass(frozen=True)
class Placing:
    """A vehicle's attributes, each a keyword or a number in the file's units."""

    lane: int | str
    position: float | str
    speed: float | str
    arrival: float | str
    speed_factor: float | None
    first_edge: int  # places in the route
    last_edge: int | None


def read_placing(given: Attributes) -> Placing:
    def read(name: str, default: str, low: float = 0.0) -> float | str:
        if (value := given.get(name, default)) in KEYWORDS[name]:
            return value
        if value.strip()[:1].isalpha() or not value.strip():
            raise InputError(f"{name}={value!r} is not a number or {', '.join(KEYWORDS[name])}")
        return bounded(value, name, low)

    lane, factor = read("departLane", "first"), given.get("speedFactor")
    return Placing(
        lane if isinstance(lane, str) else whole(given["departLane"], "departLane"),
        read("departPos", "base", -LARGEST),
        read("departSpeed", "0"),
        read("arrivalPos", "max", -LARGEST),
        None if factor is None else bounded(factor, "speedFactor", *SPEED_FACTORS),
        whole(given.get("departEdge", "0"), "departEdge"),
        whole(given["arrivalEdge"], "arrivalEdge") if "arrivalEdge" in given else None,
    )


class Placer:
    """Makes departures on one graph, and works out each route and choice of lanes only once."""

    def __init__(self, graph: LaneGraph, random: Random) -> None:
        self._graph, self._random, self._roads_driven = graph, random, 0
        self._router, self._start = cache(self._make_router), cache(self._find_start)

    def departure(
        self, name: str, time: float, kind: FileType, route: FileRoute, placing: Placing
    ) -> Departure:
        random, vehicle = self._random, kind.type
        roads, lanes = self._start(
            route, vehicle.vehicle_class, placing.lane, placing.first_edge, placing.last_edge
        )
        self._roads_driven += max(len(roads), len(route.roads) * route.laps)
        if self._roads_driven > MAX_ROADS_DRIVEN:
            raise InputError(
                f"it takes the departures past the limit of {MAX_ROADS_DRIVEN:,} edges in all"
            )
        if placing.lane == "random":
            lanes = (random.choice(lanes),)
        factor = placing.speed_factor or kind.speed_factors.draw(random)
        speed = self._speed(placing.speed, lanes[0], factor, vehicle.max_speed)
        arrival = self._fraction(placing.arrival, roads[-1])
        return Departure(
            id=name,
            time=time,
            type=vehicle,
            speed_factor=factor,
            route=roads,
            lanes=lanes,
            position=self._fraction(placing.position, roads[0]),
            speed=speed,
            arrival=1.0 if arrival is None else arrival,
        )

    def _make_router(self, vehicle_class: str) -> Router:
        usual = DEFAULTS[vehicle_class]
        return Router(self._graph, vehicle_class, usual.desired_speed or usual.max_speed)

    def _find_start(
        self, route: FileRoute, vehicle_class: str, lane: int | str, first: int, last: int | None
    ) -> tuple[tuple[str, ...], tuple[int, ...]]:
        """The roads to drive, and the lanes of the first to choose from."""
        router = self._router(vehicle_class)
        roads = router.fastest(route.roads) if route.is_trip else route.roads * route.laps
        last = len(roads) - 1 if last is None else last
        if not first <= last < len(roads):
            raise InputError(
                f"departEdge and arrivalEdge must be in order and below {len(roads)}, "
                "the number of edges in the route"
            )
        roads = roads[first : last + 1]
        if not route.is_trip:
            router.check(roads)
        lanes = router.lanes(roads[0])
        if isinstance(lane, int):
            if (index := self._numbered_lane(roads[0], lane)) not in lanes:
                raise InputError(
                    f"departLane={lane}: edge {roads[0]!r} has no such lane, "
                    f"or it is closed to the class {vehicle_class!r}"
                )
            return roads, (index,)
        if lane in ("best", "best_prob", "allowed"):
            return roads, router.best_lanes(roads[:2] if lane == "allowed" else roads)
        return roads, lanes[:1] if lane == "first" else lanes

    def _numbered_lane(self, road: str, number: int) -> int:
        """The lane with this index in its file, which counts lanes that the graph leaves out."""
        by_id = {self._graph.lanes[index].id: index for index in self._graph.roads[road]}
        if all(name.rpartition("_")[0] == road for name in by_id):
            return by_id.get(f"{road}_{number}", -1)
        return dict(enumerate(by_id.values())).get(number, -1)

    def _fraction(self, position: float | str, road: str) -> float | None:
        if isinstance(position, str):
            if position.startswith("random"):
                return self._random.random()
            return 0.5 if position == "center" else None
        lane = self._graph.lanes[self._graph.roads[road][0]]
        fraction = position / (lane.stated_length or lane.length or 1.0)
        return min(max(fraction + (position < 0), 0.0), 1.0)

    def _speed(self, speed: float | str, lane: int, factor: float, top: float) -> float | None:
        if not isinstance(speed, str):
            return min(speed, top)
        limit = self._graph.lanes[lane].speed_limit
        if speed == "speedLimit":
            return min(limit, top)
        if speed in ("desired", "random"):
            return min(limit * factor, top) * (self._random.random() if speed == "random" else 1)
        return None
