"""Compares each driver's passage with everyone else's in the same junction."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from jaxsim.arrays import (
    Flags,
    Indices,
    Values,
    cut,
    joined,
    minimum,
    take,
    take_each,
    where_needed,
)
from jaxsim.arrays.ordering import ordered, spans
from jaxsim.road import conflicts
from jaxsim.road.conflicts import AFTER, APART, CROSS, FOLLOW, QUEUE, Conflict
from jaxsim.road.tables import ENDLESS, Tables
from jaxsim.traffic import lane_index
from jaxsim.traffic.approach import MARGIN, NO_TICKET, Approach, time_to_cover
from jaxsim.vehicles import Vehicles
from jaxsim.world import Drivers

# Seconds after which a driver edges past a standing vehicle in a junction, and may touch it. Where
# junctions overlap, cars can each stand in the way of the next, and nothing else would free them.
SQUEEZE_PAST = 150.0
NOT_YET = NO_TICKET + 1  # in place of a ticket: it has still to be let into an earlier passage
MOST_AT_ONCE = 128
WINDOW = 32  # claims that a driver in a crowded world meets at a time
GIVES_WAY, HELD_UP = 1, 2
TYPICAL_CROSSING = 15.0  # metres, over which a driver's pace through a junction is worked out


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


class _Self(NamedTuple):
    """What a driver brings to each comparison, worked out once. Fields are [drivers, 1]."""

    vehicle: Array
    junction: Array
    first_conflict: Array
    unit: Array
    at: Array
    ticket: Array
    speed: Array
    half: Array
    least_gap: Array
    headway_gap: Array
    per_braking: Array  # turns a squared speed into a stopping distance
    reserve: Array  # how many times its usual braking it could call on
    arrival: Array
    time_gap: Array
    pace: Array  # seconds for each metre through the junction
    top_speed: Array
    patience: Array  # 1 at first, and 0 when it will force its way in
    needs_exit: Array  # metres that it needs free beyond the junction, or -ENDLESS
    squeezes: Array


class _Others(NamedTuple):
    row: Array
    speed: Array
    pace: Array  # seconds for each metre
    half: Array
    free: Array


class _Pair(NamedTuple):
    """Fields are [drivers, others]."""

    meet: Conflict
    their_at: Array
    their_ticket: Array
    their_speed: Array
    their_half: Array
    lead: Array  # of their centre on ours, where the two paths are lined up
    earlier: Array  # their ticket is
    to_zone: Array  # from our front bumper
    their_to_zone: Array
    their_way_out: Array  # until their tail is clear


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
    return Claim(junction, column, past_line, ticket, arrival)


def verdicts(
    tables: Tables,
    vehicles: Vehicles,
    drivers: Drivers,
    claims: list[Claim],
    ahead: list[Approach],
    tickets: list[Indices],
) -> list[Verdict]:
    """For each passage ahead. Most are too far off to matter yet, and are not looked into."""
    needed = [ahead[0].close | (tickets[0] < NO_TICKET)]
    for before, own, ticket in zip(ahead, ahead[1:], tickets[1:], strict=False):
        soon_after = (
            own.room
            < take(tables.passages.length, before.passage) - before.past_line + vehicles.length
        )
        needed.append(own.close | (ticket < NO_TICKET) | needed[-1] & soon_after)
    own, ticket = jax.tree.map(lambda *fields: jnp.stack(fields), *zip(ahead, tickets, strict=True))
    selves = jax.vmap(partial(_prepared, tables, vehicles, drivers))(own, ticket)
    speed = jnp.maximum(vehicles.speed, 0)
    row, pace = jnp.arange(len(speed), dtype=jnp.int32), 1 / jnp.maximum(speed, 5)
    others = _Others(row, *cut((speed, pace, vehicles.length / 2, drivers.free)))
    if len(speed) > lane_index.CROWD:
        judged = _by_junction(tables, claims, others)
    else:
        judged = partial(_judged, tables, *jax.tree.map(lambda x: x[None], (claims, others)))
    found = where_needed(
        jnp.concatenate(needed),
        judged,
        jax.tree.map(jnp.ravel, selves),
        otherwise=jnp.full(ticket.size, _packed(jnp.float32(ENDLESS), jnp.int32(0))),
        at_once=min(len(speed), max(MOST_AT_ONCE, len(speed) // 4)),
    )
    return [
        Verdict(
            lax.bitcast_convert_type(both, jnp.float32), both & 3 == GIVES_WAY, both & 3 == HELD_UP
        )
        for both in found.reshape(ticket.shape)
    ]


def _packed(room: Array, objection: Array) -> Array:
    """One integer, which sorts by the room, carries both."""
    return lax.bitcast_convert_type(room, jnp.int32) & 0x7FFFFFFC | objection


def _by_junction(
    tables: Tables, claims: list[Claim], others: _Others
) -> Callable[[_Self], Indices]:
    """As `_judged` against everyone, but each driver meets only the claims on its own junction."""
    junctions, counted = len(tables.passages.junction), []
    for number, one in enumerate(claims):  # of a vehicle's claims on one junction, the first counts
        junction = one.junction
        for earlier in claims[:number]:
            junction = jnp.where(one.junction == earlier.junction, -2, junction)
        counted.append((one._replace(junction=junction), others))
    every = joined(*counted)
    key = jnp.where(every[0].junction >= 0, every[0].junction, junctions)
    order = ordered(key, bits=junctions.bit_length())
    first, end = spans(take(key, order), junctions)
    in_rows = jnp.pad(order, (0, -len(order) % WINDOW), mode="edge").reshape(-1, WINDOW)
    every = cut(jax.tree.map(lambda field: take(field, in_rows), every))

    def judged(selves: _Self) -> Indices:
        start, stop = (take(x, selves.junction) for x in (first, end))

        def meet_more(loop: tuple[Indices, Indices]) -> tuple[Indices, Indices]:
            row, so_far = loop
            claim, them = jax.tree.map(lambda field: take(field, row), every)
            return row + 1, _worst(jnp.stack([so_far, _judged(tables, [claim], them, selves)], 1))

        clear = jnp.full_like(start, _packed(jnp.float32(ENDLESS), jnp.int32(0)))
        loop = (start // WINDOW, clear)
        return lax.while_loop(lambda loop: (loop[0] * WINDOW < stop).any(), meet_more, loop)[1]

    return judged


def _worst(both: Array) -> Indices:
    """The least room and the strongest objection in each row."""
    return minimum(both) & ~3 | ~minimum(~(both & 3))


def _judged(tables: Tables, claims: list[Claim], them: _Others, selves: _Self) -> Indices:
    """The claims and the others are `[drivers, others]`, or `[1, others]`."""
    me = _Self(*(field[:, None] for field in selves))

    def claimed(field: str, otherwise: float) -> Array:
        found = jnp.asarray(otherwise, getattr(claims[0], field).dtype)
        for one in reversed(claims):
            found = jnp.where(me.junction == one.junction, getattr(one, field), found)
        return found

    index, column = them.row, claimed("column", -1)
    # Entry 0 of the table is a pair that never meets.
    entry = jnp.where((column >= 0) & (me.vehicle != index), me.first_conflict + column, 0)
    meet = conflicts.unpacked(cut(take(tables.conflicts.packed, cut(entry))), me.unit)
    their_at, their_ticket = claimed("past_line", 0), claimed("ticket", NOT_YET)
    tie = (index < me.vehicle).astype(jnp.int32)
    pair = _Pair(
        meet=meet,
        their_at=their_at,
        their_ticket=their_ticket,
        their_speed=them.speed,
        their_half=them.half,
        lead=their_at - me.at + jnp.where(meet.kind == QUEUE, 0, meet.end - meet.their_end),
        earlier=(their_ticket < NO_TICKET) & (their_ticket - tie < me.ticket),
        to_zone=meet.start - me.at - me.half,
        their_to_zone=meet.their_start - their_at - them.half,
        their_way_out=meet.their_end - their_at + them.half,
    )
    live = (meet.kind != APART) & (me.at - me.half < meet.end) & (pair.their_way_out > 0)
    room = jnp.where(live & _goes_first(me, pair), jnp.maximum(_room_behind(me, pair), 0), ENDLESS)
    gives_way = _has_priority(me, pair, claimed("arrival", ENDLESS), them.pace)
    objection = jnp.where(_holds_up(me, pair, them.free), HELD_UP, gives_way.astype(jnp.int32))
    return _worst(cut(_packed(room, jnp.where(live, objection, 0))))


def _prepared(
    tables: Tables, vehicles: Vehicles, drivers: Drivers, own: Approach, ticket: Indices
) -> _Self:
    way = take_each(tables.passages, own.passage)
    long = conflicts.is_long(vehicles.length, vehicles.width).astype(jnp.int32)
    style, speed = drivers.style, jnp.maximum(vehicles.speed, 0)
    patience = jnp.maximum(1 - (drivers.waited / style.patience) ** 2, 0)
    across = time_to_cover(
        jnp.float32(TYPICAL_CROSSING), own.line_speed, style.acceleration, own.top_speed
    )
    return _Self(
        vehicle=jnp.arange(len(speed), dtype=jnp.int32),
        junction=own.junction,
        first_conflict=way.first_conflict + 2 * long,
        unit=way.unit,
        at=own.past_line,
        ticket=ticket,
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
        patience=patience,
        needs_exit=jnp.where(
            way.keep_clear & (patience > 0), vehicles.length + style.min_gap, -ENDLESS
        ),
        squeezes=drivers.waited > SQUEEZE_PAST,
    )


def _goes_first(me: _Self, pair: _Pair) -> Array:
    """Tickets set the order, but one that is already in the zone cannot be made to wait for it."""
    we_are_in, they_are_in, ahead = pair.to_zone < 0, pair.their_to_zone < 0, pair.lead > 0
    merging = jnp.where(
        we_are_in, ahead & (they_are_in | pair.earlier), pair.earlier | they_are_in & ahead
    )
    crossing = jnp.where(we_are_in ^ they_are_in, they_are_in, pair.earlier)
    first = (pair.their_ticket < NO_TICKET) & jnp.where(pair.meet.kind == FOLLOW, merging, crossing)
    forking = ahead & (pair.their_at > 0) & ~pair.meet.yields
    first &= ~(me.squeezes & (pair.their_speed < 0.1))
    return jnp.where(pair.meet.kind == QUEUE, forking, first)


def _room_behind(me: _Self, pair: _Pair) -> Array:
    """Stop short of the zone; or, where the paths run together, follow as if on one lane."""
    gap = pair.lead - me.half - pair.their_half
    # Too short a headway is made up by ordinary braking; only too short a gap needs more.
    spare = gap - me.least_gap + pair.their_speed**2 * me.per_braking
    behind = jnp.minimum(spare, jnp.maximum(spare - me.headway_gap, me.speed**2 * me.per_braking))
    outside = pair.to_zone - MARGIN
    # If they will be gone in time, it is enough that hard braking could still stop us.
    gone = pair.their_way_out * me.speed < (outside - 0.5 * me.speed) * pair.their_speed
    outside = jnp.where(gone, outside * me.reserve, outside)
    return jnp.where((pair.meet.kind == CROSS) | (gap < 0), outside, jnp.maximum(outside, behind))


def _has_priority(me: _Self, pair: _Pair, their_arrival: Array, their_pace: Array) -> Array:
    """They have, and would be in the zone at some time while we need it."""
    meet, merging = pair.meet, pair.meet.kind == FOLLOW
    # A merge is over at the exit, but a faster car then needs time to close up.
    catching_up = jnp.maximum(pair.their_speed - me.top_speed, 0) / 4 - AFTER * me.pace
    cleared = me.arrival + me.time_gap + meet.end * me.pace
    cleared += jnp.where(merging, catching_up, 2 * me.half * me.pace)
    entered = me.arrival + 0.5 + jnp.maximum(meet.start, 0) * me.pace
    their_way_in = jnp.minimum(jnp.maximum(meet.their_start, 0), pair.their_to_zone)
    they_enter = jnp.maximum(their_arrival + their_way_in * their_pace, 0)
    way_past = jnp.where(merging, pair.their_to_zone + 2 * pair.their_half, pair.their_way_out)
    too_close = (they_enter < cleared * me.patience) & (way_past > entered * pair.their_speed)
    return meet.yields & (meet.kind != QUEUE) & too_close


def _holds_up(me: _Self, pair: _Pair, their_free: Array) -> Array:
    """Tickets must keep the order of a queue, and a merge must leave room for both."""
    in_front = (pair.meet.kind == QUEUE) & (pair.lead > 0) & (pair.their_at < 0)
    unadmitted = (pair.their_ticket == NO_TICKET) | (pair.their_ticket > me.ticket)
    fills_exit = pair.earlier & (their_free < pair.their_way_out - AFTER + me.needs_exit)
    return (
        in_front & unadmitted & (pair.their_ticket != NOT_YET)
        | (pair.meet.kind == FOLLOW) & fills_exit
    )
