"""Where rays meet vehicles. Arguments broadcast: give scalars, or arrays of one rank."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxsim.arrays import cos_sin, into_frame
from jaxsim.road.tables import ENDLESS
from jaxsim.vehicles import Vehicles

Values = Float[Array, "*#n"]
TINY = 1e-15  # stands in for a zero divisor; the square of its inverse still fits a float32


def box_entry(x: Values, y: Values, dx: Values, dy: Values, vehicles: Vehicles) -> Values:
    """The least t ≥ 0 for which (x, y) + t (dx, dy) is in each vehicle's box, or `ENDLESS`."""
    cos, sin = cos_sin(vehicles.heading)
    centre = into_frame(vehicles.x - x, vehicles.y - y, cos, sin)
    return aligned_entry(*centre, *into_frame(dx, dy, cos, sin), vehicles.length, vehicles.width)


def aligned_entry(
    x: Values, y: Values, dx: Values, dy: Values, length: Values, width: Values
) -> Values:
    """`box_entry` for a ray from the origin, and a box at (x, y) whose length lies along x."""
    (in_x, out_x), (in_y, out_y) = _between(x, length / 2, dx), _between(y, width / 2, dy)
    enters, leaves = jnp.maximum(jnp.maximum(in_x, in_y), 0), jnp.minimum(out_x, out_y)
    return jnp.where((enters <= leaves) & (enters < ENDLESS), enters, ENDLESS)


def _between(centre: Values, half: Values, rate: Values) -> tuple[Values, Values]:
    """The first and last t for which t × `rate` is within `half` of `centre`."""
    inverse = 1 / jnp.where(abs(rate) < TINY, TINY, rate)
    half = jnp.where(inverse < 0, -half, half)
    return (centre - half) * inverse, (centre + half) * inverse
