"""Pedestrians who walk to and fro over one crossing each, and reserve it as a vehicle would."""

from typing import ClassVar

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import PRNGKeyArray

from jaxsim.ops import (
    Index,
    Indices,
    Seed,
    Values,
    cos_sin,
    mix,
    stage,
    take,
    take_each,
    to_uniform,
)
from jaxsim.road.tables import Tables
from jaxsim.sim.model import Model
from jaxsim.sim.starts import Start
from jaxsim.state import State
from jaxsim.traffic.rules import motion
from jaxsim.traffic.sources.rule_based import RuleBasedSource, make_default_drivers
from jaxsim.vehicles import Vehicles
from jaxsim.vehicles.following import MARGIN

PACE = (1.1, 1.6)  # m/s
PAUSE = (10.0, 50.0)  # seconds that one stands on the pavement between crossings


class Pedestrians(RuleBasedSource):
    """Each one's `destination` is its way over a crossing, and `s` the metres past the kerb."""

    count: int = struct.field(pytree_node=False)
    keeps_clear: ClassVar[bool] = True

    def count_rows(self) -> tuple[int, int]:
        return 0, self.count

    def reset(self, model: Model, state: State, key: PRNGKeyArray, start: Start) -> State:
        tables, walkers = model.road.tables, self.read(state)
        seeds, ways = walkers.turn_seed, 2 * take(tables.maps.crossings, state.map)
        choice = (mix(seeds, 0) >> 1).astype(jnp.int32) % jnp.maximum(ways, 1)
        crossing = jnp.where(ways > 0, take(tables.maps.first_crossing, state.map) + choice, -1)
        pace = PACE[0] + (PACE[1] - PACE[0]) * to_uniform(mix(seeds, 2))
        walkers = walkers.replace(
            destination=crossing,
            active=crossing >= 0,
            present=crossing >= 0,
            speed_limit=pace,
            max_speed=pace,
            s=-_find_kerb(tables, walkers, crossing, state.layout.long_vehicles),
        )
        rest = _draw_pause(seeds, jnp.int32(0)) - PAUSE[0]
        drivers = make_default_drivers(model, walkers).replace(rest=rest)
        return self.write_driven(state, _set_poses(tables, state.map, walkers), drivers)

    @stage("traffic")
    def step(self, model: Model, before: State, state: State) -> State:
        tables, plan = model.road.tables, self.read_plan(state)
        walkers, drivers = jax.lax.stop_gradient(self.read(before)), plan.drivers
        first, movement = take(tables.maps.first_crossing, state.map), walkers.destination
        back_again, length = (
            first + ((movement - first) ^ 1),
            take(tables.movements.length, movement),
        )
        walked = motion.accelerate(walkers, plan.acceleration, model.dt)
        speed, metres = (jnp.where(drivers.rest > 0, 0, value) for value in walked)
        s = walkers.s + metres
        over = s - length >= _find_kerb(tables, walkers, back_again, state.layout.long_vehicles)
        walkers = walkers.replace(
            destination=jnp.where(over, back_again, movement),
            s=jnp.where(over, length - s, s),
            speed=jnp.where(over, 0, speed),
        )
        rest = jnp.where(over, _draw_pause(walkers.turn_seed, before.tick), drivers.rest)
        walkers = _set_poses(tables, state.map, walkers)
        return self.write_driven(state, walkers, drivers.replace(rest=rest))


def _draw_pause(seeds: Seed, tick: Index) -> Values:
    return PAUSE[0] + (PAUSE[1] - PAUSE[0]) * to_uniform(mix(seeds, ~tick))


def _find_kerb(tables: Tables, walkers: Vehicles, movement: Indices, long_vehicles: bool) -> Values:
    setback = take(tables.movements.setback, (movement, int(long_vehicles)))
    return setback + MARGIN + walkers.length / 2


def _set_poses(tables: Tables, map: Index, walkers: Vehicles) -> Vehicles:
    way = take_each(tables.movements, walkers.destination)
    cos, sin = cos_sin(way.heading)
    # Each keeps to its own strip of the crossing, whichever way it walks.
    returning = (walkers.destination - take(tables.maps.first_crossing, map)) & 1 == 1
    left = (to_uniform(mix(walkers.turn_seed, 1)) - 0.5) * way.width / 2
    left = jnp.where(returning, -left, left)
    x, y = way.x + walkers.s * cos - left * sin, way.y + walkers.s * sin + left * cos
    return walkers.replace(x=x, y=y, heading=way.heading, lane_heading=way.heading)
