"""Works out where on its route a vehicle enters and leaves the map, and how fast it enters."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from math import inf
from random import Random
from typing import cast

from jaxsim.errors import InputError, PastLimit
from jaxsim.maps.graph import LaneGraph
from jaxsim.reading.limits import MAX_ROADS_DRIVEN
from jaxsim.traffic.demand.records import DemandOptions, Departure, Pace, Stop, VehicleType
from jaxsim.traffic.demand.routing import Roads
from jaxsim.traffic.demand.sumo_places import FileStop
from jaxsim.traffic.demand.sumo_routes import FileRoute
from jaxsim.traffic.demand.sumo_types import SPEED_FACTORS, FileType
from jaxsim.traffic.demand.sumo_values import LARGEST, Attributes, to_float, to_int
from jaxsim.traffic.demand.sumo_wayfinding import Diversion, Wayfinder

KEYWORDS = {
    "departLane": ("first", "free", "random", "allowed", "best", "best_prob"),
    "departPos": (
        *("base", "random", "random_free", "random_location", "free", "last", "stop"),
        "splitFront",
    ),
    "departSpeed": ("max", "random", "desired", "speedLimit", "last", "avg"),
    "arrivalPos": ("max", "random", "center"),
}
BEST = ("best", "best_prob")
PLACING = (*KEYWORDS, "speedFactor", "departEdge", "arrivalEdge")


@dataclass(frozen=True)
class Placing:
    """Says how a vehicle departs and arrives, each by a keyword or a number in the file's units."""

    lane: int | str
    position: float | str
    speed: float | str
    arrival: float | str
    speed_factor: float | None
    first_edge: int  # this and the next are indices into the route
    last_edge: int | None


def read_placing(own: Attributes, options: DemandOptions) -> Placing:
    """Returns a vehicle's `Placing`, from its `own` attributes or else from the options."""
    given = {"departLane": options.depart_lane, "departSpeed": options.depart_speed, **own}

    def read(name: str, default: str, low: float = 0.0) -> float | str:
        if (value := given.get(name, default)) in KEYWORDS[name]:
            return value
        if value.strip()[:1].isalpha() or not value.strip():
            raise InputError(f"{name}={value!r} is not a number or {', '.join(KEYWORDS[name])}")
        return to_float(value, name, low)

    lane, factor = read("departLane", ""), given.get("speedFactor")
    return Placing(
        lane if isinstance(lane, str) else to_int(given["departLane"], "departLane"),
        read("departPos", "base", -LARGEST),
        read("departSpeed", ""),
        read("arrivalPos", "max", -LARGEST),
        None if factor is None else to_float(factor, "speedFactor", *SPEED_FACTORS),
        to_int(given.get("departEdge", "0"), "departEdge"),
        to_int(given["arrivalEdge"], "arrivalEdge") if "arrivalEdge" in given else None,
    )


class Placer:
    """Makes departures on one graph, and works out each choice of lanes only once."""

    def __init__(self, graph: LaneGraph, origin: Sequence[float], random: Random) -> None:
        self._graph, self._random, self._roads_driven = graph, random, 0
        self._wayfinder, self._lanes = Wayfinder(graph, origin), cache(self._find_lanes)

    def place(
        self,
        name: str,
        time: float,
        kind: FileType,
        route: FileRoute,
        stops: tuple[FileStop, ...],
        placing: Placing,
    ) -> Departure:
        """Returns one vehicle's departure. The stops' `until` counts from `time`."""
        random, vehicle = self._random, kind.type
        ends = (None if isinstance(x, str) else x for x in (placing.position, placing.arrival))
        uncut = self._wayfinder.find_roads(route, stops, vehicle.vehicle_class, *ends)
        self._roads_driven += len(uncut)
        if self._roads_driven > MAX_ROADS_DRIVEN:
            raise PastLimit(
                f"it takes the departures past the limit of {MAX_ROADS_DRIVEN:,} edges in all"
            )
        last = len(uncut) - 1 if placing.last_edge is None else placing.last_edge
        if not placing.first_edge <= last < len(uncut):
            raise InputError(
                f"departEdge and arrivalEdge must be in order and below {len(uncut)}, "
                "the number of edges in the route"
            )
        roads, kept = uncut[placing.first_edge : last + 1], [stop.road for stop in stops]
        way = self._wayfinder.divert(roads, vehicle.vehicle_class, time, kept, random)
        roads, halts = way.roads, self._place_stops(stops, way, vehicle.vehicle_class, uncut)
        position = self._choose_position(placing.position, roads[0])
        lanes = self._lanes(roads, vehicle.vehicle_class, placing.lane, way.closed)
        if halts and halts[0].place == 0:
            position = halts[0].position if placing.position == "stop" else position
            lanes = (halts[0].lane,) if placing.lane in BEST else lanes
        if placing.lane == "random":
            lanes = (random.choice(lanes),)
        factor = placing.speed_factor or kind.speed_factors.draw(random)
        speed = self._choose_speed(placing.speed, lanes[0], factor, vehicle)
        arrival = self._choose_position(placing.arrival, roads[-1])
        return Departure(
            id=name,
            time=way.not_before,
            type=vehicle,
            speed_factor=factor,
            route=roads,
            lanes=lanes,
            position=position,
            speed=speed,
            arrival=1.0 if arrival is None else arrival,
            stops=halts,
            closed=way.closed,
        )

    def _place_stops(
        self, stops: tuple[FileStop, ...], way: Diversion, vehicle_class: str, uncut: Roads
    ) -> tuple[Stop, ...]:
        """Places each stop where its road next comes, or on the next lap if it lies behind."""
        found, place, passed = [], 0, 0.0
        for stop in stops:
            if stop.road not in uncut:
                raise InputError(f"its stop on edge {stop.road!r} is not on its route")
            metres = inf if stop.position is None else stop.position
            position = self._wayfinder.to_fraction(metres, stop.road)
            first = place + (way.roads[place] == stop.road and position < passed)
            if stop.road not in way.roads[first:]:
                continue  # `departEdge` or `arrivalEdge` has cut it off
            place, passed = way.roads.index(stop.road, first), position
            lanes = self._wayfinder.get_router(vehicle_class).get_lanes(stop.road)
            lane = lanes[0] if stop.lane is None else self._get_lane(stop.road, stop.lane)
            if stop.duration or stop.until:
                lane = lane if lane in lanes else lanes[0]
                until = stop.until or 0.0
                found.append(Stop(place, lane, position, stop.length, stop.duration, until))
        return tuple(found)

    def _find_lanes(
        self, roads: Roads, vehicle_class: str, lane: int | str, closed: frozenset[int]
    ) -> tuple[int, ...]:
        """Returns the lanes of the first road that a vehicle may start in."""
        router = self._wayfinder.get_router(vehicle_class, closed)
        lanes = router.get_lanes(roads[0])
        if isinstance(lane, int):
            if (index := self._get_lane(roads[0], lane)) not in (*lanes, *closed):
                raise InputError(
                    f"departLane={lane}: edge {roads[0]!r} has no such lane, "
                    f"or it is closed to the class {vehicle_class!r}"
                )
            return lanes if index in closed else (index,)
        if lane in (*BEST, "allowed"):
            best = router.find_best_lanes(roads[:2] if lane == "allowed" else roads)
            return tuple(x for x in best if self._graph.lanes[x].shared_with < 0) or best
        return lanes[:1] if lane == "first" else lanes

    def _get_lane(self, road: str, number: int) -> int:
        """Returns the lane with this index in its file, which counts lanes left out too, or -1."""
        by_id = {self._graph.lanes[index].id: index for index in self._graph.roads[road]}
        if all(name.rpartition("_")[0] == road for name in by_id):
            return by_id.get(f"{road}_{number}", -1)
        return dict(enumerate(by_id.values())).get(number, -1)

    def _choose_position(self, position: float | str, road: str) -> float | None:
        if isinstance(position, str):
            if position.startswith("random"):
                return self._random.random()
            return 0.5 if position == "center" else None
        return self._wayfinder.to_fraction(position, road)

    def _choose_speed(
        self, speed: float | str, index: int, factor: float, vehicle: VehicleType
    ) -> float | Pace:
        lane, top = self._graph.lanes[index], vehicle.max_speed
        if not isinstance(speed, str):
            return min(speed, top)
        limit = dict(lane.class_limits).get(vehicle.vehicle_class, lane.speed_limit)
        if speed == "speedLimit":
            return min(limit, top)
        if speed in ("desired", "random"):
            return min(limit * factor, top) * (self._random.random() if speed == "random" else 1)
        return cast(Pace, speed)
