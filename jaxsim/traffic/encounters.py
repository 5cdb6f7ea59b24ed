"""Compares each driver's passage with everyone else's in the same junction."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array

from jaxsim.arrays import Flags, Indices, Values, lowest, materialise, take, take_each
from jaxsim.road import conflicts
from jaxsim.road.conflicts import AFTER, APART, CROSS, FOLLOW, QUEUE
from jaxsim.road.tables import ENDLESS, Tables
from jaxsim.traffic.approach import MARGIN, NO_TICKET, Approach, time_to_cover
from jaxsim.vehicles import Vehicles
from jaxsim.world import Drivers

# Seconds after which a driver edges past a standing vehicle in a junction, and may touch it. Where
# junctions overlap, cars can each stand in the way of the next, and nothing else would free them.
SQUEEZE_PAST = 150.0
NOT_YET = NO_TICKET + 1  # in place of a ticket: it has still to be let into an earlier passage


class Claim(NamedTuple):
    """What the others know of a driver's passage."""

    junction: Indices
    column: Indices  # in its junction's conflict table
    past_line: Values
    ticket: Indices
    arrival: Values  # endless for one that is not coming soon


class Verdict(NamedTuple):
    room: Values  # metres in which it must be able to stop, for those that go before it
    gives_way: Flags  # someone with priority is too close
    held_up: Flags  # the car ahead has not been let in, or one that merges will fill the exit


def claim(
    tables: Tables,
    vehicles: Vehicles,
    passage: Indices,
    past_line: Values,
    ticket: Indices,
    arrival: Values,
) -> Claim:
    way = take_each(tables.passages, passage)
    long = conflicts.is_long(vehicles.length, vehicles.width).astype(jnp.int32)
    junction = jnp.where((passage >= 0) & vehicles.active, way.junction, -2)
    column = way.number * conflicts.SIZE_PAIRS + long
    return materialise(Claim(junction, column, past_line, ticket, arrival))


def judged(
    tables: Tables,
    vehicles: Vehicles,
    drivers: Drivers,
    own: Approach,
    ticket: Indices,
    claims: list[Claim],
) -> Verdict:
    """Arrays here are [drivers, others]."""

    def mine(value: Array) -> Array:
        return value[:, None]

    def claimed(field: str, otherwise: float) -> Array:
        found = jnp.asarray(otherwise, getattr(claims[0], field).dtype)
        for one in reversed(claims):
            found = jnp.where(
                mine(own.junction) == one.junction[None], getattr(one, field)[None], found
            )
        return found

    style, way = drivers.style, take_each(tables.passages, own.passage)
    long = conflicts.is_long(vehicles.length, vehicles.width).astype(jnp.int32)
    row, unit, keep_clear = materialise((way.first_conflict + 2 * long, way.unit, way.keep_clear))
    index = jnp.arange(len(row), dtype=jnp.int32)
    column = claimed("column", -1)
    # Entry 0 of the table is a pair that never meets.
    entry = materialise(
        jnp.where((column >= 0) & (mine(index) != index[None]), mine(row) + column, 0)
    )
    meet = conflicts.unpacked(materialise(take(tables.conflicts.packed, entry)), mine(unit))

    speed, half = jnp.maximum(vehicles.speed, 0), vehicles.length / 2
    at, their_at = mine(own.past_line), claimed("past_line", 0)
    their_speed, their_half, their_ticket = speed[None], half[None], claimed("ticket", NOT_YET)
    to_zone, their_to_zone = meet.start - at - mine(half), meet.their_start - their_at - their_half
    their_way_out = meet.their_end - their_at + their_half
    live = (meet.kind != APART) & (at - mine(half) < meet.end) & (their_way_out > 0)
    queueing, following = meet.kind == QUEUE, meet.kind == FOLLOW
    lead = their_at - at + jnp.where(queueing, 0, meet.end - meet.their_end)
    let_in = their_ticket < NO_TICKET
    earlier = let_in & (their_ticket - (index[None] < mine(index)).astype(jnp.int32) < mine(ticket))

    # Tickets set the order, but one that is already in the zone cannot be waited for outside it.
    we_are_in, they_are_in = to_zone < 0, their_to_zone < 0
    alone_in = we_are_in ^ they_are_in
    merges_first = jnp.where(
        we_are_in, (lead > 0) & (they_are_in | earlier), earlier | they_are_in & (lead > 0)
    )
    first = let_in & jnp.where(following, merges_first, jnp.where(alone_in, they_are_in, earlier))
    first = jnp.where(queueing, (lead > 0) & (their_at > 0) & ~meet.yields, first)

    gap = lead - mine(half) - their_half
    behind = gap - mine(0.7 * (style.min_gap + speed * style.headway))
    behind += their_speed**2 * mine(0.5 / style.braking)
    outside = to_zone - MARGIN
    # If they will be gone in time, it is enough that hard braking could still stop us.
    gone = their_way_out * mine(speed) < (outside - mine(0.5 * speed)) * their_speed
    outside = jnp.where(
        gone, outside * mine(jnp.clip(0.8 * vehicles.max_braking / style.braking, 1, 2)), outside
    )
    room = jnp.where((meet.kind == CROSS) | (gap < 0), outside, jnp.maximum(outside, behind))
    first &= ~(mine(drivers.waited > SQUEEZE_PAST) & (their_speed < 0.1))
    room = lowest(jnp.where(live & first, room, ENDLESS))

    # A merge is over at the exit, where ordinary following takes over.
    through = jnp.where(following, meet.end - AFTER, meet.end + mine(vehicles.length))
    cleared = mine(own.arrival + style.time_gap) + time_to_cover(
        through, mine(own.line_speed), mine(style.acceleration), mine(own.top_speed)
    )
    cleared += jnp.where(following, jnp.maximum(their_speed - mine(own.top_speed), 0) / 4, 0)
    entered = mine(own.arrival + 0.5) + jnp.maximum(meet.start, 0) / mine(
        jnp.maximum(own.line_speed, 3)
    )
    their_way_in = jnp.minimum(jnp.maximum(meet.their_start, 0), their_to_zone)
    they_enter = claimed("arrival", ENDLESS) + their_way_in / jnp.maximum(their_speed, 5)
    their_way_past = jnp.where(following, their_to_zone + 2 * their_half, their_way_out)
    patience = jnp.maximum(1 - (drivers.waited / style.patience) ** 2, 0)
    too_close = (jnp.maximum(they_enter, 0) < cleared * mine(patience)) & (
        their_way_past > entered * their_speed
    )
    gives_way = meet.yields & ~queueing & too_close

    unadmitted = queueing & (lead > 0) & (their_at < 0) & (their_ticket != NOT_YET)
    unadmitted &= (their_ticket == NO_TICKET) | (their_ticket > mine(ticket))
    fills_exit = drivers.free[None] < their_way_out - AFTER + mine(vehicles.length + style.min_gap)
    held_up = unadmitted | following & earlier & mine(keep_clear & (patience > 0)) & fills_exit
    worst = jnp.where(live, jnp.where(held_up, 2, gives_way.astype(jnp.int32)), 0).max(axis=1)
    worst = materialise(worst)
    return Verdict(materialise(room), worst == 1, worst == 2)
