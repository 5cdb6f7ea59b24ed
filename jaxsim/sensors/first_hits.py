"""How far each ray of a fan goes before it meets a road edge, or a vehicle.

Everything that depends only on an edge is worked out first. That leaves eight cheap operations, and
no division, for each pair of a line and an edge. A line serves a ray and the one opposite to it.
"""

from functools import reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxsim.ops import Flags, Scalar, cos_sin, into_frame, materialise, slice_rows
from jaxsim.road.nearby import Outline
from jaxsim.road.tables import ENDLESS
from jaxsim.vehicles import Vehicles

NORTH, WEST = 1 << 30, np.int32(-(1 << 31))  # as bearings
END_ON = 2e-5  # radians; across an edge that looks thinner, rounding would decide the distance
TINY = 1e-9

Values = Float[Array, " n"]
BothWays = Float[Array, "2 rays"]  # along each ray, and opposite to it


class Sighted(NamedTuple):
    """Holds points or directions, as seen from the origin of the rays."""

    x: Values
    y: Values
    bearing: Int[Array, " n"]  # grows with the angle, and overflows after exactly one turn


class _Edges(NamedTuple):
    """Holds lines a x + b y = 1, which a unit vector meets at 1 / distance = a dx + b dy."""

    a: Values
    b: Values
    start: Int[Array, " n"]  # the bearings of its ends
    end: Int[Array, " n"]


def add_bearings(x: Values, y: Values) -> Sighted:
    """Returns the points with their bearings, which order them by angle with no trigonometry."""
    x, y = materialise((x, y))
    part = lax.stop_gradient(y / (abs(x) + abs(y) + TINY) * NORTH).astype(jnp.int32)
    return Sighted(x, y, materialise(jnp.where(x < 0, WEST - part, part)))


def cast_at_outline(x: Scalar, y: Scalar, rays: Sighted, outline: Outline) -> BothWays:
    """Returns the distance from (x, y) along each ray to the first edge, or `ENDLESS`."""
    vertices = add_bearings(outline.x - x, outline.y - y)
    start, end = slice_rows(vertices, 0, -1), slice_rows(vertices, 1)
    return _find_first_hit(rays, _make_edges(start, end, outline.continues[:-1]))


def cast_at_vehicles(
    x: Scalar, y: Scalar, rays: Sighted, vehicles: Vehicles, seen: Flags
) -> BothWays:
    """Returns the distance along each ray to the first box, `ENDLESS`, or 0 from inside one."""
    if not len(seen):
        return jnp.full((2, len(rays.x)), ENDLESS, jnp.float32)
    cos, sin = cos_sin(vehicles.heading)
    x, y = vehicles.x - x, vehicles.y - y
    ahead, left = into_frame(x, y, cos, sin)
    half_length, half_width = vehicles.length / 2, vehicles.width / 2
    along = jnp.where(ahead < 0, half_length, -half_length)
    across = jnp.where(left < 0, half_width, -half_width)
    nearest, *others = (  # only the two sides at the nearest corner can show
        add_bearings(x + a * cos - b * sin, y + a * sin + b * cos)
        for a, b in ((along, across), (-along, across), (along, -across))
    )
    inside = (seen & (abs(ahead) <= half_length) & (abs(left) <= half_width)).any()
    return jnp.where(
        inside, 0, _find_first_hit(rays, *(_make_edges(nearest, end, seen) for end in others))
    )


def _make_edges(start: Sighted, end: Sighted, real: Bool[Array, " n"]) -> _Edges:
    """Joins points. An edge seen end on becomes a line through its start, square to the ray."""
    (x0, y0, _), (x1, y1, _) = start, end
    area = x0 * (y1 - y0) - y0 * (x1 - x0)
    end_on = abs(area) < END_ON * (x0 * x1 + y0 * y1)
    scale = jnp.where(end_on, x0**2 + y0**2, area)
    scale = jnp.where(abs(scale) > TINY, scale, TINY)
    a, b = jnp.where(end_on, x0, y1 - y0), jnp.where(end_on, y0, x0 - x1)
    a, b = jnp.where(real, a, 0) / scale, jnp.where(real, b, 0) / scale
    return _Edges(a, b, start.bearing, end.bearing)


def _find_first_hit(rays: Sighted, *lists: _Edges) -> BothWays:
    """Returns the distance along each ray to the first edge that it meets, or `ENDLESS`."""
    # A vertex is on one side of a ray or the other, so no ray slips between two edges.
    dx, dy, ray = (field[:, None] for field in rays)
    inverses = [
        # The ends must be on opposite sides. If the edge is behind, the inverse is negative.
        jnp.where((ray - start) ^ (ray - end) < 0, a * dx + b * dy, 0)
        for a, b, start, end in (_Edges(*(field[None] for field in edges)) for edges in lists)
    ]
    return 1 / jnp.maximum(_find_extremes(inverses), 1 / ENDLESS)


@jax.custom_jvp
def _find_extremes(parts: list[Float[Array, "rays edges"]]) -> BothWays:
    """Returns the size of each ray's most positive and most negative value, or 0, in one pass.

    The first has the greatest bits as a signed integer, and the second as an unsigned one. XLA's
    CPU compiler fuses this, but would write out the whole input of a long reduction to one result.
    """
    kinds = (np.int32, np.uint32)
    signed, unsigned = lax.reduce(
        [reduce(jnp.maximum, [lax.bitcast_convert_type(x, kind) for x in parts]) for kind in kinds],
        [kind(0) for kind in kinds],
        lambda these, those: list(map(jnp.maximum, these, those)),
        (1,),
    )
    ahead, behind = (lax.bitcast_convert_type(bits, jnp.float32) for bits in (signed, unsigned))
    return jnp.stack([ahead, jnp.maximum(-behind, 0)])


@_find_extremes.defjvp
def _extremes_jvp(primals: Any, tangents: Any) -> tuple[BothWays, BothWays]:
    def plainly(parts: list[Array]) -> BothWays:
        values = jnp.concatenate(parts, axis=1)
        return jnp.stack([values.max(axis=1), -values.min(axis=1)])

    return _find_extremes(*primals), jax.jvp(plainly, primals, tangents)[1]
