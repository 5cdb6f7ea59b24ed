"""The rules between two drivers whose ways through a junction meet."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array

from jaxsim.ops import Indices, take_each
from jaxsim.road import conflicts
from jaxsim.road.conflicts import AFTER, CROSS, FOLLOW, QUEUE, Conflict
from jaxsim.road.tables import ENDLESS, Tables
from jaxsim.state import Drivers
from jaxsim.traffic.rules.approach import UNRESERVED, WAITING, Approach
from jaxsim.vehicles import Vehicles
from jaxsim.vehicles.following import MARGIN, estimate_time

# Seconds after which a driver edges past a standing vehicle in a junction, and may touch it. Where
# junctions overlap, cars can each stand in the way of the next, and nothing else would free them.
SQUEEZE_PAST = 150.0
NOT_YET = UNRESERVED + 1  # in place of a reservation, until it is let into an earlier movement
TYPICAL_CROSSING = 15.0  # metres, over which a driver's pace through a junction is worked out


class Contender(NamedTuple):
    """Holds what a driver brings to each comparison, worked out once. Fields are [drivers, 1]."""

    vehicle: Array
    junction: Array
    first_conflict: Array
    unit: Array
    at: Array  # metres by which its centre is past the line
    reservation: Array
    speed: Array
    half: Array  # of its length
    least_gap: Array
    headway_gap: Array
    per_braking: Array  # turns a squared speed into a stopping distance
    reserve: Array  # how many times its usual braking it could call on
    arrival: Array
    time_gap: Array
    pace: Array  # seconds for each metre through the junction
    top_speed: Array
    span: Array
    patience: Array  # 1 at first, and 0 when it will force its way in
    needs_exit: Array  # metres that it needs free beyond the junction, or -ENDLESS
    squeezes: Array  # it has waited for over `SQUEEZE_PAST` seconds


class Pair(NamedTuple):
    """Compares a driver ("we") with each other one ("they"). Fields are [drivers, others]."""

    meet: Conflict
    their_at: Array
    their_reservation: Array
    their_speed: Array
    their_half: Array
    lead: Array  # metres by which their centre is ahead, with the two paths lined up
    earlier: Array  # their reservation comes before ours
    to_zone: Array  # from our front bumper
    their_to_zone: Array
    their_way_out: Array  # until their tail is clear


def make_contender(
    tables: Tables, vehicles: Vehicles, drivers: Drivers, own: Approach, reservation: Indices
) -> Contender:
    """Returns what each driver brings to the comparisons at the movement that it approaches."""
    way = take_each(tables.movements, own.movement)
    long = conflicts.is_long(vehicles.length, vehicles.width).astype(jnp.int32)
    style, speed = drivers.style, jnp.maximum(vehicles.speed, 0)
    patience = jnp.maximum(1 - (drivers.waited / style.patience) ** 2, 0)
    across = estimate_time(
        jnp.float32(TYPICAL_CROSSING), own.line_speed, style.acceleration, own.top_speed
    )
    return Contender(
        vehicle=jnp.arange(len(speed), dtype=jnp.int32),
        junction=own.junction,
        first_conflict=way.first_conflict + 2 * long,
        unit=way.unit,
        at=own.past_line,
        reservation=reservation,
        speed=speed,
        half=vehicles.length / 2,
        least_gap=0.7 * style.min_gap,
        headway_gap=0.7 * speed * style.headway,
        per_braking=0.5 / style.braking,
        reserve=jnp.clip(0.8 * vehicles.max_braking / style.braking, 1, 2),
        arrival=own.arrival,
        time_gap=style.time_gap,
        pace=across / TYPICAL_CROSSING,
        top_speed=own.top_speed,
        span=own.span,
        patience=patience,
        needs_exit=jnp.where(
            way.keep_clear & (patience > 0), vehicles.length + style.min_gap, -ENDLESS
        ),
        squeezes=drivers.waited > SQUEEZE_PAST,
    )


def they_go_first(me: Contender, pair: Pair) -> Array:
    """Says whether we wait for them: by reservation, unless one is already in the zone."""
    we_are_in, they_are_in, ahead = pair.to_zone < 0, pair.their_to_zone < 0, pair.lead > 0
    merging = jnp.where(
        we_are_in, ahead & (they_are_in | pair.earlier), pair.earlier | they_are_in & ahead
    )
    crossing = jnp.where(we_are_in ^ they_are_in, they_are_in, pair.earlier)
    first = pair.their_reservation < UNRESERVED
    first &= jnp.where(pair.meet.kind == FOLLOW, merging, crossing)
    forking = ahead & (pair.their_at >= 0) & ~pair.meet.yields
    first &= ~(me.squeezes & (pair.their_speed < 0.1))
    return jnp.where(pair.meet.kind == QUEUE, forking, first)


def find_room_behind(me: Contender, pair: Pair) -> Array:
    """Returns the metres in which we must stop: short of the zone, or behind them in a merge."""
    gap = pair.lead - me.half - pair.their_half
    # Too short a headway is made up by ordinary braking; only too short a gap needs more.
    spare = gap - me.least_gap + pair.their_speed**2 * me.per_braking
    behind = jnp.minimum(spare, jnp.maximum(spare - me.headway_gap, me.speed**2 * me.per_braking))
    outside = pair.to_zone - MARGIN
    # If they will be gone in time, it is enough that hard braking could still stop us.
    gone = pair.their_way_out * me.speed < (outside - 0.5 * me.speed) * pair.their_speed
    outside = jnp.where(gone, outside * me.reserve, outside)
    outside = jnp.where(pair.meet.kind == QUEUE, 0, outside)  # their tail may be before the zone
    return jnp.where((pair.meet.kind == CROSS) | (gap < 0), outside, jnp.maximum(outside, behind))


def they_have_priority(me: Contender, pair: Pair, their_arrival: Array, their_pace: Array) -> Array:
    """Says whether they have priority, and would be in the zone while we need it."""
    meet, merging = pair.meet, pair.meet.kind == FOLLOW
    # A merge is over at the exit, but a faster car then needs time to close up.
    catching_up = jnp.maximum(pair.their_speed - me.top_speed, 0) / 4 - AFTER * me.pace
    covered = jnp.maximum(me.at + me.half, 0)
    cleared = me.arrival + me.time_gap + (jnp.maximum(meet.end, me.span) - covered) * me.pace
    cleared += jnp.where(merging, catching_up, 2 * me.half * me.pace)
    entered = me.arrival + 0.5 + jnp.maximum(meet.start - covered, 0) * me.pace
    their_way_in = jnp.minimum(jnp.maximum(meet.their_start, 0), pair.their_to_zone)
    # SUMO's drivers measure a gap between the lines, and take it only once it has begun.
    by_the_lines = (me.span > 0) & (covered == 0)
    their_way_in = jnp.where(by_the_lines, 0, their_way_in)
    they_enter = jnp.maximum(their_arrival + their_way_in * their_pace, 0)
    way_past = jnp.where(merging, pair.their_to_zone + 2 * pair.their_half, pair.their_way_out)
    in_the_way = way_past > entered * pair.their_speed
    in_the_way |= by_the_lines & (pair.their_at + pair.their_half < 0)
    too_close = (they_enter < cleared * me.patience) & in_the_way
    return meet.yields & (meet.kind != QUEUE) & too_close


def they_wait_across(pair: Pair) -> Array:
    """Says whether they wait inside the junction, in our way. To follow them in could lock it."""
    inside = (pair.their_at + pair.their_half > 0) & (pair.their_to_zone < 0)
    return (pair.meet.kind != QUEUE) & (pair.their_reservation == WAITING) & inside


def they_wait_in_front(pair: Pair) -> Array:
    """Says whether they have come by our lane, and are waiting where we cannot pass."""
    return (pair.meet.kind == QUEUE) & (pair.lead > 0) & (pair.their_reservation == WAITING)


def they_hold_up(me: Contender, pair: Pair, their_free: Array) -> Array:
    """Says whether they are queued ahead and not let in before us, or will fill our exit."""
    in_front = (pair.meet.kind == QUEUE) & (pair.lead > 0) & (pair.their_at < 0)
    unadmitted = (pair.their_reservation == UNRESERVED) | (pair.their_reservation > me.reservation)
    fills_exit = pair.earlier & (their_free < pair.their_way_out - AFTER + me.needs_exit)
    blocks_queue = in_front & unadmitted & (pair.their_reservation != NOT_YET)
    return blocks_queue | (pair.meet.kind == FOLLOW) & fills_exit
