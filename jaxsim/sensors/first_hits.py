"""How far each ray of a fan goes before it meets a road edge, or a vehicle."""

from functools import partial
from math import prod
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxsim.arrays import Flags, Scalar, materialise
from jaxsim.road.nearby import GROUP, Outline
from jaxsim.road.tables import ENDLESS
from jaxsim.sensors.rays import box_entry
from jaxsim.vehicles import Vehicles

QUARTER_TURN, HALF_TURN = 1 << 30, np.int32(-(1 << 31))  # as bearings
EDGE_ON = 2e-5  # radians; across an edge that looks thinner, rounding would decide the distance
TINY = 1e-9

Rays = Float[Array, " rays"]
PER_RAY = (slice(None), None, None, None)  # lines a ray's value up with `_grouped` targets


def to_vehicles(x: Scalar, y: Scalar, dx: Rays, dy: Rays, vehicles: Vehicles, seen: Flags) -> Rays:
    """The distance from (x, y) along each unit vector to the first box, or `ENDLESS`."""
    if not len(seen):
        return jnp.full_like(dx, ENDLESS)
    vehicles, seen = _grouped((vehicles, seen))
    entry = box_entry(x, y, dx[PER_RAY], dy[PER_RAY], vehicles)
    return _extreme(jnp.where(seen, entry, ENDLESS), jnp.min)


def to_edges(
    x: Scalar, y: Scalar, dx: Rays, dy: Rays, outline: Outline, listed: Bool[Array, " vertices"]
) -> Rays:
    """The distance from (x, y) along each unit vector to the first edge, or `ENDLESS`.

    Each vertex is on one side of a ray or the other, so no ray slips between two edges.
    """
    vertex_x, vertex_y = materialise((outline.x - x, outline.y - y))
    bearing = materialise(_bearing(vertex_x, vertex_y))
    a, b = _lines(vertex_x, vertex_y, (outline.continues & listed)[:-1])
    a, b, start, end = _grouped((a, b, bearing[:-1], bearing[1:]))
    ray = materialise(_bearing(dx, dy))[PER_RAY]
    crosses = (ray - start) ^ (ray - end) < 0  # ahead or behind; behind, the inverse is negative
    inverse = _extreme(jnp.where(crosses, a * dx[PER_RAY] + b * dy[PER_RAY], 0), jnp.max)
    return 1 / jnp.maximum(inverse, 1 / ENDLESS)


def _bearing(x: Float[Array, " n"], y: Float[Array, " n"]) -> Int[Array, " n"]:
    """A number that grows with the angle of (x, y), and overflows after exactly one turn."""
    x, y = lax.stop_gradient((x, y))
    part = (y / (abs(x) + abs(y) + TINY) * QUARTER_TURN).astype(jnp.int32)
    return jnp.where(x < 0, HALF_TURN - part, part)


def _lines(
    x: Float[Array, " vertices"], y: Float[Array, " vertices"], real: Bool[Array, " edges"]
) -> tuple[Float[Array, " edges"], Float[Array, " edges"]]:
    """Each edge as a x + b y = 1, so a unit vector meets it at 1 / distance = a dx + b dy.

    An edge that is seen end on becomes a line through its nearer end, square to the ray.
    """
    x0, y0, x1, y1 = x[:-1], y[:-1], x[1:], y[1:]
    area = x0 * (y1 - y0) - y0 * (x1 - x0)
    end_on = abs(area) < EDGE_ON * (x0 * x1 + y0 * y1)
    nearer = x0**2 + y0**2 < x1**2 + y1**2
    near_x, near_y = jnp.where(nearer, x0, x1), jnp.where(nearer, y0, y1)
    scale = jnp.where(end_on, near_x**2 + near_y**2, area)
    scale = jnp.where(abs(scale) < TINY, TINY, scale)
    a, b = jnp.where(end_on, near_x, y1 - y0), jnp.where(end_on, near_y, x0 - x1)
    return jnp.where(real, a, 0) / scale, jnp.where(real, b, 0) / scale


def _grouped(targets: Any) -> Any:
    """Each array as `[1, blocks, groups, GROUP]`, padded with zeros, so that no axis is long."""

    def fold(field: Array) -> Array:
        blocks = -(-len(field) // GROUP**2)
        groups = -(-len(field) // (blocks * GROUP))
        shape = (1, blocks, groups, min(GROUP, len(field)))
        return jnp.pad(field, (0, prod(shape) - len(field))).reshape(shape)

    return jax.tree.map(fold, targets)


@partial(jax.custom_jvp, nondiff_argnums=(1,))
def _extreme(values: Float[Array, "rays blocks groups group"], reduce: Any) -> Rays:
    """`jnp.min` or `jnp.max` for each ray, if that is not negative. Integers fuse far better."""
    bits = reduce(lax.bitcast_convert_type(values, jnp.int32), axis=(1, 2, 3))
    return lax.bitcast_convert_type(jnp.maximum(bits, 0), jnp.float32)


@_extreme.defjvp
def _extreme_jvp(reduce: Any, primals: Any, tangents: Any) -> tuple[Rays, Rays]:
    _, tangent = jax.jvp(partial(reduce, axis=(1, 2, 3)), primals, tangents)
    return _extreme(primals[0], reduce), tangent
