"""Finds the boxes that touch at any moment of a step."""

from functools import reduce
from operator import or_
from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import struct

from jaxsim.ops import (
    Circles,
    Flags,
    Index,
    Indices,
    Values,
    collide,
    cos_sin,
    cut,
    into_frame,
    materialise,
    stage,
)
from jaxsim.road.levels import on_different_levels
from jaxsim.vehicles.state import Vehicles

AT_ONCE = 256  # vehicles that are measured against all the others together


class Boxes(struct.PyTreeNode):
    """The oriented rectangle of each vehicle."""

    x: Values
    y: Values
    cos: Values
    sin: Values
    half_length: Values
    half_width: Values


class Closing(NamedTuple):
    """How each vehicle stands to the others."""

    seconds: Values  # until it touches one if all keep their speed and heading, up to a horizon
    other: Indices  # the row of the nearest
    ahead: Values  # the cosine of the angle from its heading to the side that faced that one
    other_ahead: Values  # and the same of that one


@stage("collisions")
def detect_collisions(before: Vehicles, after: Vehicles, first: int | None = None) -> Flags:
    """Says which vehicles, or which of the `first` few, hit another while moving to `after`."""
    count = len(after.x)
    if count == 1:
        return jnp.zeros(1, bool)
    before, after = jax.lax.stop_gradient((before, after))
    start, end = to_boxes(before), to_boxes(after)
    travel = jnp.sqrt((end.x - start.x) ** 2 + (end.y - start.y) ** 2)
    radius = jnp.sqrt(end.half_length**2 + end.half_width**2) + travel / 2
    middle = materialise(((start.x + end.x) / 2, (start.y + end.y) / 2, radius))
    row = jnp.where(before.active, jnp.arange(count, dtype=jnp.int32), -1)
    deck = after.deck
    if first is not None and first < count:  # or each pair would join the sources' rows anew
        deck, row = cut((deck, row))
    return collide(
        Circles(*middle, deck, row),  # each holds its box all through the step
        (start, end),
        count if first is None else first,
        lambda own, other: _touch(*own, *other),
        on_different_levels,
    )


def measure_closing(before: Vehicles, after: Vehicles, first: int, horizon: float) -> Closing:
    """Measures how the `first` few vehicles stand to the others, after a step."""
    start, end = to_boxes(before), to_boxes(after)
    reach = after.speed * horizon
    later = _move_on(end, reach)
    row = jnp.arange(len(reach), dtype=jnp.int32)

    def one(index: Index) -> Closing:
        own_start, own, own_later = jax.tree.map(lambda x: x[index], (start, end, later))
        there = before.active & (row != index) & ~on_different_levels(after.deck[index], after.deck)
        earliest, latest = _find_overlap(own, own_later, end, later)
        share = jnp.where(there & (earliest <= latest), earliest, 1).min()
        gaps = jnp.stack([jnp.abs(apart) - touch for apart, touch in _project_boxes(own, end)])
        nearest = jnp.where(there, gaps.max(axis=0), jnp.inf).argmin()
        other = jax.tree.map(lambda x: x[nearest], start)
        # Two boxes meet across the side that kept them furthest apart.
        apart, touch = map(jnp.stack, zip(*_project_boxes(own_start, other), strict=True))
        cos, sin = into_frame(other.cos, other.sin, own_start.cos, own_start.sin)
        axis, along, across = (jnp.abs(apart) - touch).argmax(), jnp.ones_like(cos), 0 * cos
        ahead = jnp.sign(apart) * jnp.stack([along, across, -cos, sin])
        theirs = jnp.sign(apart) * jnp.stack([-cos, -sin, along, across])
        return Closing(share * horizon, nearest.astype(jnp.int32), ahead[axis], theirs[axis])

    if first <= AT_ONCE:
        return jax.vmap(one)(row[:first])
    return jax.lax.map(one, row[:first], batch_size=AT_ONCE)


@jax.jit
def measure_gap(a: Boxes, b: Boxes) -> Values:
    """Returns the metres between the nearest points of two boxes, which is 0 if they touch."""
    squares = []
    for own, other in ((a, b), (b, a)):
        x, y = into_frame(other.x - own.x, other.y - own.y, own.cos, own.sin)
        cos, sin = into_frame(other.cos, other.sin, own.cos, own.sin)
        for end, side in ((1, 1), (1, -1), (-1, 1), (-1, -1)):
            ahead, left = end * other.half_length, side * other.half_width
            beyond = jnp.abs(x + ahead * cos - left * sin) - own.half_length
            aside = jnp.abs(y + ahead * sin + left * cos) - own.half_width
            squares.append(jnp.maximum(beyond, 0) ** 2 + jnp.maximum(aside, 0) ** 2)
    is_apart = reduce(or_, (jnp.abs(apart) > touch for apart, touch in _project_boxes(a, b)))
    return jnp.where(is_apart, jnp.sqrt(reduce(jnp.minimum, squares) + 1e-12), 0)


def measure_time_to_collision(
    a: Boxes, a_speed: Values, b: Boxes, b_speed: Values, horizon: float
) -> Values:
    """Returns the seconds, up to `horizon`, until two boxes touch at their present velocities."""
    ends = [_move_on(box, speed * horizon) for box, speed in ((a, a_speed), (b, b_speed))]
    earliest, latest = _find_overlap(a, ends[0], b, ends[1])
    return jnp.where(earliest <= latest, earliest, 1) * horizon


def _move_on(boxes: Boxes, metres: Values) -> Boxes:
    return boxes.replace(x=boxes.x + metres * boxes.cos, y=boxes.y + metres * boxes.sin)


def to_boxes(vehicles: Vehicles) -> Boxes:
    """Returns the rectangle that each vehicle covers."""
    cos, sin = cos_sin(vehicles.heading)
    return Boxes(vehicles.x, vehicles.y, cos, sin, vehicles.length / 2, vehicles.width / 2)


def _project_boxes(a: Boxes, b: Boxes) -> list[tuple[Values, Values]]:
    """Returns the centres' distance, and that at first touch, on each of the boxes' four axes."""
    cos, sin = map(jnp.abs, into_frame(b.cos, b.sin, a.cos, a.sin))
    found = []
    for own, other in ((a, b), (b, a)):
        ahead, left = into_frame(other.x - own.x, other.y - own.y, own.cos, own.sin)
        found.append((ahead, own.half_length + other.half_length * cos + other.half_width * sin))
        found.append((left, own.half_width + other.half_length * sin + other.half_width * cos))
    return found


def _touch(a_start: Boxes, a_end: Boxes, b_start: Boxes, b_end: Boxes) -> Flags:
    earliest, latest = _find_overlap(a_start, a_end, b_start, b_end)
    return earliest <= latest


def _find_overlap(
    a_start: Boxes, a_end: Boxes, b_start: Boxes, b_end: Boxes
) -> tuple[Values, Values]:
    """Returns the shares of a step from which and until which two boxes touch.

    It is the separating-axis test, with each separation changing steadily over the step. That is
    exact at both ends of the step, and throughout if neither box turns.
    """
    earliest, latest = jnp.zeros_like(a_end.x), jnp.ones_like(a_end.x)
    for (distance0, touch0), (distance1, touch1) in zip(
        _project_boxes(a_start, b_start), _project_boxes(a_end, b_end), strict=True
    ):
        for side in (1, -1):
            gap0, gap1 = side * distance0 - touch0, side * distance1 - touch1
            closes_at = gap0 / jnp.where(gap0 == gap1, 1, gap0 - gap1)
            earliest = jnp.maximum(
                earliest, jnp.where(gap0 > 0, jnp.where(gap1 > 0, 2, closes_at), 0)
            )
            latest = jnp.minimum(latest, jnp.where(gap1 > 0, closes_at, 1))
    return earliest, latest
