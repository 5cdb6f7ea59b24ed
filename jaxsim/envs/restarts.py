"""Starts episodes: for a whole world, or for single agents in a world that goes on."""

from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, PRNGKeyArray

from jaxsim.arrays import Flag, Seed, materialise, mix, where_each, wrap_angle
from jaxsim.envs import spawning, starts
from jaxsim.envs.starts import Start
from jaxsim.vehicles import Vehicles
from jaxsim.world import State

if TYPE_CHECKING:
    from jaxsim.envs.env import Env

MAP_SALT = 0
FEWEST_OFFERS = 16  # slots tried on each step for the agents that wait
OFFERS_PER_AGENT = 32  # at a reset where chosen poses may be in the way


def new_world(env: "Env", key: PRNGKeyArray, start: Start) -> State:
    key, seed = _draw_seed(key)
    agents, maps = env.num_agents, len(env.maps)
    map = (mix(seed, MAP_SALT) % maps).astype(jnp.int32)
    map = map if start.map is None else jnp.clip(start.map, 0, maps - 1)

    def draw(slot: Array) -> Vehicles:
        return spawning.new_vehicles(env.road, env.slots, env.params, slot, seed)

    vehicles = draw(spawning.distinct_slots(env.slots, map, seed, agents))
    drawn = jnp.ones(agents, bool)
    if start.x is not None:
        drawn = ~starts.has_position(start)
        chosen = starts.positioned(env.road, map, vehicles, start)
        count = min(env.slots.fewest, agents + OFFERS_PER_AGENT * min(agents, 8))
        offers = spawning.distinct_slots(env.slots, map, seed, count)
        slot, room = spawning.free_slots(env.slots, offers, chosen.replace(active=~drawn), drawn)
        vehicles = where_each(drawn, draw(slot).replace(active=room, present=room), chosen)
    vehicles = spawning.slowed_for_those_ahead(_pinned(vehicles), drawn, env.params)
    if start.heading is not None:
        vehicles = vehicles.replace(
            heading=wrap_angle(starts.or_else(start.heading, vehicles.heading))
        )
    vehicles = vehicles.replace(speed=starts.or_else(start.speed, vehicles.speed))

    zero = jnp.zeros(agents, jnp.int32)
    memory = jax.vmap(env.action_space.initial_memory)(vehicles)
    return State(key, jnp.int32(0), map, vehicles, zero, zero, memory, env.dt)


def restart_world(env: "Env", state: State, restart: Flag, start: Start) -> State:
    """A new world if `restart`. The key moves on either way, so the two share one draw."""
    fresh = new_world(env, state.key, start)
    return where_each(restart, fresh.replace(key=None), state.replace(key=None)).replace(
        key=fresh.key
    )


def respawn(
    env: "Env", state: State, waiting: Bool[Array, " agents"]
) -> tuple[State, Bool[Array, " agents"]]:
    """Starts each waiting agent for which there is room, and says which did start."""
    key, seed = _draw_seed(state.key)
    alone = len(state.vehicles.x) == 1
    count = 1 if alone else min(env.slots.fewest, max(env.num_agents, FEWEST_OFFERS))
    slot, started = spawning.distinct_slots(env.slots, state.map, seed, count), waiting
    if not alone:
        slot, started = spawning.free_slots(env.slots, slot, state.vehicles, waiting)
    new = spawning.new_vehicles(env.road, env.slots, env.params, slot, seed)
    vehicles = _pinned(where_each(started, new, state.vehicles))
    state = state.replace(
        key=key,
        vehicles=spawning.slowed_for_those_ahead(vehicles, started, env.params),
        steps=jnp.where(started, 0, state.steps),
        still=jnp.where(started, 0, state.still),
        memory=where_each(started, jax.vmap(env.action_space.initial_memory)(new), state.memory),
    )
    return state, started


def _pinned(vehicles: Vehicles) -> Vehicles:
    """Materialises the fields that sensors read again and again."""
    names = ("x", "y", "heading", "lane", "s", "deck", "length", "width", "turn_seed", "present")
    return vehicles.replace(**materialise({name: getattr(vehicles, name) for name in names}))


def _draw_seed(key: PRNGKeyArray) -> tuple[PRNGKeyArray, Seed]:
    key, spent = jax.random.split(key)
    return key, materialise(jax.random.key_data(spent)[0])
