"""Tells when a recorded vehicle has room to enter, and when it must leave its recording."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxsim.ops import (
    Flags,
    Index,
    Indices,
    Values,
    cos_sin,
    into_frame,
    materialise,
    take,
    where_each,
)
from jaxsim.traffic.replay.tables import ReplayTables, look_up_vehicles
from jaxsim.vehicles import Vehicles

ALIGNED = 0.9  # the cosine of the angle to its lane, within which the rules can drive a vehicle
ROOM_TO_ENTER = 1.0  # metres
LEAST_GAP, SIDE_GAP = 2.0, 0.3  # metres that it keeps from the vehicles of other sources
REACTION, BRAKING = 0.6, 3.0  # the seconds and m/s² with which a driver must be able to stop
FORESIGHT = (0.7, 1.5, 3.0)  # the seconds ahead at which its track is compared with their courses

Pairs = Float[Array, "recorded others"]


class Gaps(NamedTuple):
    """Where each other road user is, seen from each recorded one."""

    ahead: Pairs
    left: Pairs
    length: Pairs  # how far ahead or behind it is when the two touch
    width: Pairs  # and how far to the side
    speed: Pairs  # its speed in the recorded one's direction


def measure_gaps(own: Vehicles, others: Vehicles) -> Gaps:
    """Returns where the `others` are, seen from each of `own`."""
    cos, sin = (x[:, None] for x in materialise(cos_sin(own.heading)))
    dx, dy = others.x[None] - own.x[:, None], others.y[None] - own.y[:, None]
    other_cos, other_sin = materialise(cos_sin(others.heading))
    turned = into_frame(other_cos[None], other_sin[None], cos, sin)
    along, across = map(jnp.abs, turned)
    length = own.length[:, None] + others.length[None] * along + others.width[None] * across
    width = own.width[:, None] + others.width[None] * along + others.length[None] * across
    return Gaps(
        *into_frame(dx, dy, cos, sin), length / 2, width / 2, others.speed[None] * turned[0]
    )


def can_be_driven(replay: ReplayTables, track: Indices, recorded: Vehicles) -> Flags:
    """Says which recorded vehicles the rules could take over: those that drive along a lane."""
    can = take(replay.tracks.reacts, track) & (recorded.lane >= 0) & (recorded.speed >= 0)
    can &= cos_sin(recorded.heading - recorded.lane_heading)[0] > ALIGNED
    return can & (jnp.abs(recorded.offset) < recorded.lane_width)


def is_touched(gaps: Gaps) -> Pairs:
    """Says which pairs are too close for the recorded one to appear."""
    return (jnp.abs(gaps.ahead) < gaps.length + ROOM_TO_ENTER) & (jnp.abs(gaps.left) < gaps.width)


def is_too_close(gaps: Gaps, speed: Values) -> Pairs:
    """Says which pairs are in line, and so close that the one behind could not safely stop."""
    behind, in_front = where_each(
        gaps.ahead > 0, (speed[:, None], gaps.speed), (gaps.speed, speed[:, None])
    )
    closing = jnp.maximum(behind * jnp.abs(behind) - in_front * jnp.abs(in_front), 0)
    needed = LEAST_GAP + REACTION * jnp.maximum(behind, 0) + closing / (2 * BRAKING)
    in_line = jnp.abs(gaps.left) < gaps.width + SIDE_GAP
    return in_line & (jnp.abs(gaps.ahead) - gaps.length < needed)


def is_on_course(
    replay: ReplayTables, track: Indices, tick: Index, gaps: Gaps, others: Vehicles, dt: float
) -> Pairs:
    """Says which tracks will soon meet another road user, if that one holds its course.

    One that follows in line is left out, since it will brake by itself.
    """
    cos, sin = cos_sin(others.heading)
    meets = jnp.zeros(gaps.ahead.shape, bool)
    for ticks in (max(1, round(seconds / dt)) for seconds in FORESIGHT):
        later, metres = look_up_vehicles(replay, track, tick + ticks), others.speed * ticks * dt
        then = measure_gaps(
            later, others.replace(x=others.x + metres * cos, y=others.y + metres * sin)
        )
        meets |= is_touched(then._replace(width=then.width + SIDE_GAP)) & later.active[:, None]
    return meets & ~((gaps.ahead < -gaps.length) & (jnp.abs(gaps.left) < gaps.width))
