"""The routes, waypoints and signals of a rollout, worked out again from its states."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import shapely
from jaxtyping import Float, Int, Shaped

from jaxsim.ops import take, take_each
from jaxsim.road import RoadMap
from jaxsim.sensors import WaypointSensor
from jaxsim.sensors.route_line import trace_route
from jaxsim.state import Missions, Stops
from jaxsim.vehicles import Vehicles, sight
from jaxsim.viz.rollout import Rollout

ROUTE_POINTS, ROUTE_SPACING = 200, 3.0
AT_ONCE = 1024  # queries; one size, so that rollouts of any length share a compiled program
SIGNAL_RANGE = 100.0  # metres
REDRAWN_EVERY = 100.0  # metres along one lane

Line = Float[np.ndarray, "points 2"]


def trace_routes(rollout: Rollout) -> tuple[list[Line], Int[np.ndarray, "steps vehicles"]]:
    """Returns lines to the next stop or the destination, and which each vehicle is on, or -1."""
    cars, road = rollout.states.vehicles, rollout.env.road
    if cars.destination is None:
        return [], np.full(cars.x.shape, -1)
    stops = _find_next_stops(rollout)
    routed = cars.present & (cars.lane >= 0) & (stops.road >= 0)
    marks = [cars.id, cars.lane, cars.s // REDRAWN_EVERY, cars.destination, stops.road, routed]
    fresh = routed & (np.diff(np.stack(marks), axis=1, prepend=-2) != 0).any(axis=0)
    if not fresh.any():
        return [], np.full(cars.x.shape, -1)
    points = call_in_batches(_trace_lines, road, *jax.tree.map(lambda x: x[fresh], (cars, stops)))
    lines = shapely.simplify(shapely.linestrings(np.stack(points, axis=-1)), 0.05)
    number = np.where(fresh, np.cumsum(fresh).reshape(fresh.shape) - 1, -1)
    latest = np.where(routed, np.maximum.accumulate(number, axis=0), -1)
    return [shapely.get_coordinates(line) for line in lines], latest


def find_waypoints(rollout: Rollout) -> list[Float[np.ndarray, "steps members points 2"]]:
    """Returns each group's waypoints without noise, by its own sensor or else the default.

    They are in each agent's frame, and zero where they are not valid.
    """
    found = []
    for group in (group for group in rollout.env.model.agent_groups if group.rows):
        own = [sensor for _, sensor in group.sensors if isinstance(sensor, WaypointSensor)]
        observed = partial(_observe_waypoints, sensor=own[0] if own else WaypointSensor())
        members = jax.tree.map(lambda x, g=group: x[:, g.rows].ravel(), rollout.states.vehicles)
        points = np.stack(call_in_batches(observed, rollout.env.road, members), axis=-1)
        found.append(points.reshape(len(rollout), len(group.rows), -1, 2))
    return found


def find_signals(rollout: Rollout) -> dict[str, Shaped[np.ndarray, "steps vehicles"]]:
    """Returns each vehicle's next `signal`, or -1, with its `link` and the `metres` to its line.

    Inside a junction, `within` and `within_link` are those of the way that it is on.
    """
    cars = rollout.states.vehicles
    drives = cars.present & (cars.lane >= 0) & ~cars.walks
    names, found = (
        ("signal", "link", "metres", "within", "within_link"),
        np.full((5, *drives.shape), -1.0),
    )
    if drives.any():
        own = jax.tree.map(lambda x: x[drives], cars)
        found[:, drives] = call_in_batches(_find_signals, rollout.env.road, own)
    return dict(zip(names, found, strict=True))


def _find_next_stops(rollout: Rollout) -> Stops:
    """Returns `[steps, vehicles]` stops. Without a mission, that is the destination's end."""
    cars, plans = rollout.states.vehicles, rollout.states.missions
    roads: Any = np.asarray(rollout.env.road.tables.destinations.road)[cars.destination]
    roads, fractions = np.where(cars.destination < 0, -1, roads), np.ones_like(cars.x)
    if plans is not None:
        agents, on_its_way = rollout.env.num_agents, plans.passed < plans.total
        place = (plans.passed % np.maximum(plans.count, 1))[..., None]
        for field, stops in ((roads, plans.stops.road), (fractions, plans.stops.fraction)):
            own = np.take_along_axis(stops, place, -1)[..., 0]
            field[:, :agents] = np.where(on_its_way, own, field[:, :agents])
    return Stops(roads, fractions, cars.x, cars.y)


def call_in_batches(function: Any, tables: Any, *arguments: Any) -> list[np.ndarray]:
    """Returns the arrays of `function(tables, *arguments)`, from calls on `AT_ONCE` rows each."""
    count, results = len(jax.tree.leaves(arguments)[0]), []
    for first in range(0, count, AT_ONCE):
        rows = np.minimum(np.arange(first, first + AT_ONCE), count - 1)
        results.append(function(tables, *jax.tree.map(lambda x, rows=rows: x[rows], arguments)))
    return [np.concatenate(parts)[:count] for parts in zip(*results, strict=True)]


@jax.jit
def _trace_lines(road: RoadMap, cars: Vehicles, stops: Stops) -> tuple[jax.Array, jax.Array]:
    def one(car: Vehicles, stop: Stops) -> tuple[jax.Array, jax.Array]:
        zero: Any = np.zeros(1, np.int32)
        only = jax.tree.map(lambda x: x[None, None], stop)
        mission = Missions(
            only,
            passed=zero,
            count=zero + 1,
            total=zero + 1,
            at_stop=zero > 0,
            strayed=zero > 0,
            time_allowed=None,
        )
        return trace_route(road, mission, zero[0], car, ROUTE_POINTS, ROUTE_SPACING)

    return jax.vmap(one)(cars, stops)


@jax.jit
def _find_signals(road: RoadMap, cars: Vehicles) -> list[jax.Array]:
    line = sight.find_signal(road, cars, SIGNAL_RANGE)
    way = take_each(road.tables.movements, line.movement)
    own = (way.signal, way.link, line.distance)
    movement = take(road.tables.lanes.movement, cars.lane)
    within = take_each(road.tables.movements, movement)
    ahead = [jnp.where(line.movement >= 0, x, -1) for x in own]
    return ahead + [jnp.where(movement >= 0, x, -1) for x in (within.signal, within.link)]


@partial(jax.jit, static_argnames="sensor")
def _observe_waypoints(road: RoadMap, cars: Vehicles, sensor: Any) -> tuple[jax.Array, jax.Array]:
    seen = jax.vmap(lambda car: sensor.observe(road, None, None, car))(cars)
    return seen["x"], seen["y"]
