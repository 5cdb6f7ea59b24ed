"""Turns departures into tables, with a queue for each choice of lanes that vehicles start in."""

from collections.abc import Mapping, Sequence
from math import sqrt
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float, Int

from jaxsim.road import RoadMap, comfort, conflicts
from jaxsim.road.survey import Survey
from jaxsim.road.tables import make_table
from jaxsim.signals.programs import NEVER, to_ticks
from jaxsim.traffic.demand.records import Departure, Stop, VehicleType
from jaxsim.vehicles import KINDS, population
from jaxsim.vehicles.following import MARGIN, Style

PACES = {"max": -1.0, "avg": -2.0, "last": -3.0}  # in place of a speed
CORNERING = 8.0  # m/s², on a map that is no SUMO network, and so has no limits for turns
PATIENCE = 180.0  # seconds; SUMO's time-to-impatience


class Departures(struct.PyTreeNode):
    """Lists queue after queue, each in order of time and closed by a row that is never due."""

    tick: Int[Array, " rows"]
    type: Int[Array, " rows"]
    speed_factor: Float[Array, " rows"]
    destination: Int[Array, " rows"]
    detour: Int[Array, " rows"]  # the destination that it takes if it misses a turn
    road: Int[Array, " rows"]
    lanes: Int[Array, " rows"]  # a bit for each place in `Lanes.abreast` that it may start in
    position: Float[Array, " rows"]  # of its front, as a fraction of the lane
    speed: Float[Array, " rows"]  # or one of `PACES`
    arrival: Float[Array, " rows"]


class Halts(struct.PyTreeNode):
    """Describes the stop with which each destination ends."""

    short_of_end: Float[Array, " destinations"]  # metres from the bumper to the lane's end, or -1
    reach: Float[Array, " destinations"]
    ticks: Int[Array, " destinations"]
    until: Int[Array, " destinations"]  # ticks after the vehicle was due to depart


class Timetable(struct.PyTreeNode):
    """Holds the departures, vehicle types and stops of all the maps, as arrays."""

    departures: Departures
    first: Int[Array, " queues"]  # each queue's first row of `departures`
    map: Int[Array, " queues"]
    ticks: Int[Array, "maps most"]  # of each map's departures, sorted, and padded with `NEVER`
    kind: Int[Array, " types"]
    bodies: dict[str, Float[Array, " types"]]
    styles: Style  # [types]
    halts: Halts | None
    class_limits: Float[Array, "classes lanes"] | None  # negative where the lane's own holds
    vehicle_class: Int[Array, " types"]
    long_vehicles: bool = struct.field(pytree_node=False)
    unroutable: int = struct.field(pytree_node=False, default=0)  # vehicles that were left out


class MapDemand(NamedTuple):
    """Holds the departures of one map."""

    road: RoadMap  # of that map alone
    departures: Sequence[Departure]
    begin: float  # the time on its files' clock at a reset


def build_timetable(
    road: RoadMap, demands: Mapping[int, MapDemand], dt: float
) -> tuple[RoadMap, Timetable]:
    """Returns the maps with the demands' routes added, and their timetable. `demands` go by map."""
    from jaxsim.traffic.demand import legs  # it brings in scipy, which is slow

    every = (x.type for demand in demands.values() for x in demand.departures)
    types = {kind: n for n, kind in enumerate(dict.fromkeys(every))}
    classes = list(dict.fromkeys(kind.vehicle_class for kind in types))
    first_lanes = np.asarray(road.tables.maps.first_lane).tolist()
    ticks = np.full((len(road.graphs), max(len(x.departures) for x in demands.values())), NEVER)
    queues: dict[tuple[int, tuple[int, ...]], list[tuple]] = {}
    stops: dict[int, Stop] = {}
    for index, (alone, departures, begin) in demands.items():
        routes = [
            legs.Route(x.route, legs.Access(x.type.vehicle_class, x.closed), x.stops)
            for x in departures
        ]
        routed = legs.add_routes(road, first_lanes[index], alone, list(dict.fromkeys(routes)))
        road, stops = routed.road, stops | routed.stops
        number = np.asarray(alone.tables.lanes.number).tolist()
        ticks[index, : len(departures)] = [to_ticks(x.time - begin, dt) for x in departures]
        for x, route, tick in zip(departures, routes, ticks[index].tolist(), strict=False):
            queues.setdefault((index, x.lanes), []).append(
                (
                    tick,
                    types[x.type],
                    x.speed_factor,
                    routed.first[route],
                    routed.detour[x.route[-1], route.access],
                    first_lanes[index] + alone.graphs[0].roads[x.route[0]][0],
                    sum(1 << number[lane] for lane in x.lanes if number[lane] < 31),
                    x.position or 0.0,
                    PACES[x.speed] if isinstance(x.speed, str) else float(x.speed),
                    float(x.arrival),
                )
            )
    closing = (NEVER, 0, 1.0, -1, 0, 0, 0, 0.0, 0.0, 0.0)
    rows = [row for queue in queues.values() for row in (*queue, closing)]
    columns = dict(zip(Departures.__dataclass_fields__, zip(*rows, strict=True), strict=True))
    sizes = np.array([len(queue) + 1 for queue in queues.values()])

    def by_type(values: list[dict[str, float]]) -> dict[str, Array]:
        return {name: jnp.asarray([one[name] for one in values], jnp.float32) for name in values[0]}

    return road, jax.device_put(
        Timetable(
            departures=make_table(Departures, **columns),
            first=jnp.asarray(np.cumsum(sizes) - sizes, jnp.int32),
            map=jnp.asarray([index for index, _ in queues], jnp.int32),
            ticks=jnp.asarray(np.sort(ticks), jnp.int32),
            kind=jnp.asarray([KINDS.index(kind.kind) for kind in types], jnp.int32),
            bodies=by_type(list(map(_make_body, types))),
            styles=Style(**by_type(list(map(_make_style, types)))),
            halts=_tabulate_halts(Survey(road), stops, dt) if stops else None,
            class_limits=_tabulate_limits(road, classes),
            vehicle_class=jnp.asarray([classes.index(x.vehicle_class) for x in types], jnp.int32),
            long_vehicles=any(conflicts.is_long(kind.length, kind.width) for kind in types),
        )
    )


def _tabulate_halts(survey: Survey, stops: dict[int, Stop], dt: float) -> Halts:
    count, to_line = len(survey.tables.destinations.road), survey.measure_to_line()
    short, reach, (ticks, until) = np.full(count, -1.0), np.zeros(count), np.zeros((2, count), int)
    for leg, stop in stops.items():
        before_the_line = max(MARGIN - to_line[stop.lane], 0)
        short[leg] = max((1 - stop.position) * survey.lanes.length[stop.lane], before_the_line)
        reach[leg], ticks[leg] = stop.reach, to_ticks(stop.duration, dt)
        until[leg] = to_ticks(stop.until, dt)
    return make_table(Halts, short_of_end=short, reach=reach, ticks=ticks, until=until)


def _tabulate_limits(road: RoadMap, classes: list[str]) -> Float[Array, "classes lanes"] | None:
    lanes = [lane for graph in road.graphs for lane in graph.lanes]
    limits = [[dict(lane.class_limits).get(name, -1) for lane in lanes] for name in classes]
    return jnp.asarray(limits, jnp.float32) if np.max(limits) >= 0 else None


def _make_body(kind: VehicleType) -> dict[str, float]:
    return population.OTHER_LIMITS | {
        "length": kind.length,
        "width": kind.width,
        "wheelbase": 0.58 * kind.length,
        "max_speed": kind.max_speed,
        "max_acceleration": kind.acceleration,
        "max_braking": max(kind.max_braking, kind.braking),
    }


def _make_style(kind: VehicleType) -> dict[str, float]:
    """Returns a type's driving style."""
    return {
        "speed_factor": 1.0,
        "headway": kind.headway,
        "min_gap": max(kind.min_gap, 0.8),
        # On average, SUMO's driver loses half of sigma times its acceleration to dawdling.
        "acceleration": kind.acceleration * (1 - kind.imperfection / 2),
        "braking": min(kind.braking, 0.5 * max(kind.max_braking, kind.braking)),
        "cornering": sqrt(CORNERING / comfort.CORNERING),
        "wavering": 0.0,
        "politeness": 0.3,
        "imposed_braking": min(kind.braking, 3.0),
        "time_gap": kind.time_gap,
        "patience": max(2.0, PATIENCE * (1 - kind.impatience)),
    }
