"""Puts vehicles on the road. A `VecEnv` runs this on every step, so it never retries."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, UInt32

from jaxsim.arrays import (
    Index,
    Seed,
    cos_sin,
    into_frame,
    materialise,
    mix,
    take,
    take_each,
    unit_interval,
)
from jaxsim.envs.params import EnvParams, Range
from jaxsim.envs.slots import Slots
from jaxsim.road import RoadMap, tracking
from jaxsim.vehicles import Vehicles

BRAKING = 3.0  # m/s² that is enough for any vehicle to stop in time after a start
MARGIN = 0.6  # metres
# Primes. Stepping through n slots by a prime that does not divide n never repeats a slot.
STRIDES = np.array(
    [n for n in range(1009, 3000) if all(n % k for k in range(2, 55))][:256], np.int32
)
SLOT_SALT, STRIDE_SALT, VEHICLE_SALT = 1, 2, 16

Flags = Bool[Array, " agents"]


def distinct_slots(slots: Slots, map: Index, seed: Seed, count: int) -> Int[Array, " count"]:
    total = take(slots.count, map)
    start = (mix(seed, SLOT_SALT) >> 1).astype(jnp.int32) % total
    stride = take(jnp.asarray(STRIDES), (mix(seed, STRIDE_SALT) % len(STRIDES)).astype(jnp.int32))
    start, stride = materialise((start, jnp.where(total % stride == 0, 1, stride)))
    steps = start + jnp.arange(count, dtype=jnp.int32) * stride
    return materialise(take(slots.first, map) + jax.lax.rem(steps, total))


def free_slots(
    slots: Slots, candidates: Int[Array, " candidates"], others: Vehicles, wanted: Flags
) -> tuple[Int[Array, " agents"], Flags]:
    """Hands the candidates that have room to the agents that want one, and says who got one."""
    slot = take_each(slots, candidates)
    x, y = materialise((slot.x, slot.y))
    ahead, left = into_frame(
        x[:, None] - others.x[None],
        y[:, None] - others.y[None],
        *(v[None] for v in cos_sin(others.heading)),
    )
    # A circle round the new vehicle must clear each box, and the road that it needs to stop in.
    clearance = float(np.hypot(*slots.size)) / 2
    stopping = others.speed * jnp.abs(others.speed) / (2 * _braking(others))
    front, rear, side = materialise(
        (
            others.length / 2 + clearance + jnp.maximum(stopping, 0),
            others.length / 2 + clearance - jnp.minimum(stopping, 0),
            others.width / 2 + clearance,
        )
    )
    # The road may bend, so the area widens with distance.
    taken = (
        (ahead < front[None])
        & (-ahead < rear[None])
        & (jnp.abs(left) < side[None] + jnp.abs(ahead) / 4)
    )
    free = materialise((taken & others.active[None]).astype(jnp.int32).max(axis=1) == 0)

    queue, offer = materialise((_places(wanted), _places(free)))
    slot_of_agent = jnp.where(queue[:, None] == offer[None], candidates[None], -1).max(axis=1)
    return slot_of_agent, materialise(wanted & (slot_of_agent >= 0))


def new_vehicles(
    road: RoadMap, slots: Slots, params: EnvParams, slot: Int[Array, " agents"], seed: Seed
) -> Vehicles:
    """A vehicle in each slot, with its parameters and speed drawn."""
    seeds = materialise(mix(seed, VEHICLE_SALT + jnp.arange(len(slot), dtype=jnp.int32)))
    place = take_each(slots, slot)
    zero, yes = jnp.zeros(len(slot), jnp.float32), jnp.ones(len(slot), bool)
    position = jax.vmap(tracking.position_on, (None, 0, 0, 0))(
        road.tables, *materialise((place.lane, place.s)), zero
    )
    drawn = {
        name: _draw(params.vehicle[name], mix(seeds, salt))
        for salt, name in enumerate(sorted(params.vehicle), start=1)
    }
    speed = _draw(params.start_speed, mix(seeds, 0)) * position.speed_limit
    return Vehicles(
        x=place.x,
        y=place.y,
        heading=position.lane_heading,
        speed=jnp.minimum(speed, jnp.minimum(materialise(place.safe_speed), drawn["max_speed"])),
        acceleration=zero,
        steering=zero,
        against_traffic=~yes,
        missed_turn=~yes,
        turn_seed=seeds,
        active=yes,
        present=yes,
        **vars(position),
        **drawn,
    )


def slowed_for_those_ahead(vehicles: Vehicles, new: Flags, params: EnvParams) -> Vehicles:
    """Lowers the speed of each new vehicle until it could stop short of everyone in front."""
    if len(new) == 1:
        return vehicles
    x, y, active = materialise((vehicles.x, vehicles.y, vehicles.active))
    ahead, left = into_frame(
        x[None] - x[:, None], y[None] - y[:, None], *(v[:, None] for v in cos_sin(vehicles.heading))
    )
    in_front = active[None] & (ahead > 0) & (jnp.abs(left) < vehicles.width[:, None] + ahead / 2)
    squared = jnp.where(in_front, ahead**2 + left**2, 1e12)
    # Non-negative floats sort as their bits do, and XLA fuses an integer minimum better.
    nearest = jax.lax.bitcast_convert_type(
        jax.lax.bitcast_convert_type(jax.lax.stop_gradient(squared), jnp.int32).min(axis=1),
        jnp.float32,
    )
    room = jnp.sqrt(nearest) - (vehicles.length + params.vehicle["length"][1]) / 2 - MARGIN
    safe = jnp.sqrt(2 * _braking(vehicles) * jnp.maximum(room, 1e-12))
    return vehicles.replace(speed=jnp.where(new, jnp.minimum(vehicles.speed, safe), vehicles.speed))


def _braking(vehicles: Vehicles) -> Float[Array, " vehicles"]:
    return jnp.minimum(BRAKING, vehicles.max_braking)


def _places(flags: Bool[Array, " n"]) -> Int[Array, " n"]:
    """How many true flags come before each true one; a false one gets a place that none has."""
    index = jnp.arange(len(flags), dtype=jnp.int32)
    before = (flags[None] & (index[None] < index[:, None])).sum(axis=1, dtype=jnp.int32)
    return jnp.where(flags, before, -1)


def _draw(bounds: Range, bits: UInt32[Array, " agents"]) -> Float[Array, " agents"]:
    return bounds[0] + (bounds[1] - bounds[0]) * unit_interval(bits)
