"""Departures as tables: a queue for each choice of lanes that vehicles start in."""

from collections.abc import Sequence
from math import sqrt

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float, Int

from jaxsim.road import RoadMap, comfort, conflicts
from jaxsim.road.survey import Survey
from jaxsim.road.tables import table
from jaxsim.traffic import population
from jaxsim.traffic.demand.records import Departure, VehicleType
from jaxsim.vehicles import KINDS
from jaxsim.world import Style

NEVER = 2**31 - 1
# SUMO's drivers follow Krauss's model, which accelerates in full until it must not. IDM eases off
# long before that, so these bring its queue discharge up to SUMO's.
HEADWAY, ACCELERATION = 0.75, 1.5
CORNERING = 8.0  # m/s²; SUMO slows for a curve only where the net gives it a lower limit
PATIENCE = 60.0  # seconds, for a type with no impatience


class Departures(struct.PyTreeNode):
    """Queue after queue, each in order of time and closed by a row that is never due."""

    tick: Int[Array, " rows"]
    type: Int[Array, " rows"]
    speed_factor: Float[Array, " rows"]
    destination: Int[Array, " rows"]
    last_road: Int[Array, " rows"]
    road: Int[Array, " rows"]
    lanes: Int[Array, " rows"]  # a bit for each place in `Lanes.abreast` that it may start in
    position: Float[Array, " rows"]  # of its front, as a fraction of the lane
    speed: Float[Array, " rows"]  # negative for as fast as is safe
    arrival: Float[Array, " rows"]


class Timetable(struct.PyTreeNode):
    departures: Departures
    first: Int[Array, " queues"]
    ticks: Int[Array, " rows"]  # of all departures, sorted
    kind: Int[Array, " types"]
    bodies: dict[str, Float[Array, " types"]]
    styles: Style  # [types]
    long_vehicles: bool = struct.field(pytree_node=False)


def timetable(
    road: RoadMap, survey: Survey, departures: Sequence[Departure], begin: float, dt: float
) -> tuple[RoadMap, Timetable]:
    """Also gives the map with the departures' routes in it."""
    from jaxsim.traffic.demand.legs import with_routes  # it brings in scipy, which is slow

    (graph,) = road.graphs
    types = {kind: n for n, kind in enumerate(dict.fromkeys(x.type for x in departures))}
    routes = list(dict.fromkeys((x.route, x.type.vehicle_class) for x in departures))
    road, starts = with_routes(road, survey, routes)
    destinations = dict(zip(routes, starts, strict=True))
    number = survey.lanes.number.tolist()

    queues: dict[tuple[int, ...], list[tuple]] = {}
    for x in departures:
        queues.setdefault(x.lanes, []).append(
            (
                min(NEVER, int(np.ceil((x.time - begin) / dt - 1e-6))),
                types[x.type],
                x.speed_factor,
                destinations[x.route, x.type.vehicle_class],
                graph.roads[x.route[-1]][0],
                graph.roads[x.route[0]][0],
                sum(1 << number[lane] for lane in x.lanes if number[lane] < 31),
                x.position or 0.0,
                -1.0 if x.speed is None else float(x.speed),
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
            departures=table(Departures, **columns),
            first=jnp.asarray(np.cumsum(sizes) - sizes, jnp.int32),
            ticks=jnp.asarray(np.sort(columns["tick"]), jnp.int32),
            kind=jnp.asarray([KINDS.index(kind.kind) for kind in types], jnp.int32),
            bodies=by_type(list(map(_body, types))),
            styles=Style(**by_type(list(map(_style, types)))),
            long_vehicles=any(conflicts.is_long(kind.length, kind.width) for kind in types),
        )
    )


def _body(kind: VehicleType) -> dict[str, float]:
    return population.OTHER_LIMITS | {
        "length": kind.length,
        "width": kind.width,
        "wheelbase": 0.58 * kind.length,
        "max_speed": kind.max_speed,
        "max_acceleration": kind.acceleration,
        "max_braking": max(kind.max_braking, kind.braking),
    }


def _style(kind: VehicleType) -> dict[str, float]:
    """On average, SUMO's driver loses half of sigma times its acceleration to dawdling."""
    return {
        "speed_factor": 1.0,
        "headway": HEADWAY * kind.headway,
        "min_gap": max(kind.min_gap, 0.8),
        "acceleration": ACCELERATION * kind.acceleration * (1 - kind.imperfection / 2),
        "braking": min(kind.braking, 0.5 * max(kind.max_braking, kind.braking)),
        "cornering": sqrt(CORNERING / comfort.CORNERING),
        "wavering": 0.06 * kind.imperfection,
        "politeness": 0.3,
        "imposed_braking": min(kind.braking, 3.0),
        "time_gap": kind.time_gap,
        "patience": max(2.0, PATIENCE * (1 - kind.impatience)),
    }
