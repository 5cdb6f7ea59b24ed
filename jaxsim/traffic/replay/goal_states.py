"""The goal states of planning problems: a shape, a time, a speed and a heading to meet at once."""

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Float

from jaxsim.logs.tracks import GoalState
from jaxsim.ops import Flags, Index, Indices, take_each, wrap_angle
from jaxsim.road.tables import ENDLESS, make_table
from jaxsim.vehicles import Vehicles

SLACK = 1e-4  # for rounding, in m/s and radians


class GoalStates(struct.PyTreeNode):
    """A row for each problem. Times are ticks, and a state that pads a row is never in time."""

    x: Float[Array, "problems states corners"]  # of a closed outline, whose last corner repeats
    y: Float[Array, "problems states corners"]
    anywhere: Bool[Array, "problems states"]
    ticks: Float[Array, "problems states 2"]
    speed: Float[Array, "problems states 2"]
    heading: Float[Array, "problems states 2"]


def tabulate(problems: Sequence[Sequence[GoalState]], dt: float) -> GoalStates:
    """Lays out goal states that are in local coordinates and on the world's clock."""
    shape = (len(problems), max(map(len, problems)))
    corners = 2 + max(len(goal.outline) for goals in problems for goal in goals)
    points, anywhere = np.zeros((*shape, corners, 2)), np.zeros(shape, bool)
    spans = {name: np.full((*shape, 2), -ENDLESS) for name in ("time", "speed", "heading")}
    for row, goals in enumerate(problems):
        for column, goal in enumerate(goals):
            anywhere[row, column] = not goal.outline
            if goal.outline:
                points[row, column] = goal.outline[0]
                points[row, column, : len(goal.outline)] = goal.outline
            for name, span in spans.items():
                span[row, column] = getattr(goal, name) or (-ENDLESS, ENDLESS)
    ticks = np.round(spans.pop("time") / dt)
    x, y = np.moveaxis(points, -1, 0)
    return make_table(GoalStates, x=x, y=y, anywhere=anywhere, ticks=ticks, **spans)


def is_met(goals: GoalStates, row: Indices, before: Vehicles, now: Vehicles, tick: Index) -> Flags:
    """Returns which vehicles meet a goal state of their problem, or drove through one since."""
    own = take_each(goals, row)
    x, y = own.x - now.x[:, None, None], own.y - now.y[:, None, None]
    (x0, x1), (y0, y1) = ((v[..., :-1], v[..., 1:]) for v in (x, y))
    # A ray from a point inside a shape crosses its outline an odd number of times.
    side = x0 * y1 - x1 * y0
    inside = (((y0 > 0) != (y1 > 0)) & ((side > 0) == (y1 > y0))).sum(-1, dtype=jnp.int32) % 2 == 1
    dx, dy = (before.x - now.x)[:, None, None], (before.y - now.y)[:, None, None]
    straddles = (dx * y0 - dy * x0 > 0) != (dx * y1 - dy * x1 > 0)
    crossed = (straddles & (side * (side + dx * (y0 - y1) - dy * (x0 - x1)) < 0)).any(axis=-1)

    time, (first, last) = tick.astype(jnp.float32), jnp.moveaxis(own.ticks, -1, 0)
    there = (own.anywhere | inside) & (time >= first) | crossed & (time > first)
    speed, (slowest, fastest) = now.speed[:, None], jnp.moveaxis(own.speed, -1, 0)
    off_middle = wrap_angle(now.heading[:, None] - own.heading.mean(axis=-1))
    faces = jnp.abs(off_middle) <= (own.heading[..., 1] - own.heading[..., 0]) / 2 + SLACK
    paced = (speed >= slowest - SLACK) & (speed <= fastest + SLACK)
    return (there & (time <= last) & paced & faces).any(axis=1)
