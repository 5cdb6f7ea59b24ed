"""The road and its users, measured along the agent's own path."""

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxsim.config import Settings
from jaxsim.ops import Index, take
from jaxsim.road import RoadMap
from jaxsim.road.tables import ENDLESS
from jaxsim.sensors.base import Feature
from jaxsim.sensors.lane_view import conflicts, course, lines, others
from jaxsim.state import State
from jaxsim.vehicles import Vehicles, shared_lanes, sight
from jaxsim.vehicles.population import AUTOPILOT

SIGHT = 120.0  # metres of path, unless its lanes are very short
LONGEST_WAIT = 60.0  # seconds of standing that are told apart


class LaneViewSensor(Settings):
    """Observes the path, its stop lines, and the road users who matter to it, each in its own slot.

    Everything is in the Frenet frame of the path, and is scaled by the agent's speed. So a bend, a
    queue or a gap looks the same on any map, and a small MLP can drive by it.
    """

    def spec(self) -> dict[str, Feature]:
        waited = {"waited": Feature(low=0, high=LONGEST_WAIT)}
        return course.SPEC | lines.SPEC | others.SPEC | conflicts.SPEC | waited

    def observe(self, road: RoadMap, state: State, index: Index, ego: Vehicles) -> dict[str, Array]:
        paths = sight.find_path(road, state.vehicles, SIGHT)
        path = jax.tree.map(lambda field: take(field, index), paths)
        points = course.sample_path(road.tables, ego, path)
        around, free = others.observe(state, index, ego, path, points, paths[0].move)
        barred = jnp.float32(ENDLESS)
        if road.traits.has_shared_lanes:
            given = (state.vehicles, paths, state.layout.long_vehicles, AUTOPILOT["braking"])
            barred = take(shared_lanes.take_turns(road.tables, *given).room, index)
        waited = take(state.still, index).astype(jnp.float32) * state.dt
        return (
            course.observe(road, ego, path, points)
            | lines.observe(road.tables, state, ego, path, free, barred)
            | around
            | conflicts.observe(road, state, index, ego, paths)
            | {"waited": jnp.minimum(waited, LONGEST_WAIT)}
        )
