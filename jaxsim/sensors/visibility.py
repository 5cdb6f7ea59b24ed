"""Whom an agent can see: those on its level, unless another vehicle hides them."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxsim.ops import Flags, Index, cos_sin, into_frame, materialise, take
from jaxsim.road.levels import on_different_levels
from jaxsim.road.tables import ENDLESS
from jaxsim.state import State
from jaxsim.vehicles import Vehicles
from jaxsim.vehicles.state import find_corners

Broadcast = Float[Array, "*#n"]
TINY = 1e-15  # stands in for a zero divisor; the square of its inverse still fits a float32


def is_other_on_level(everyone: Vehicles, index: Index, ego: Vehicles) -> Flags:
    """Says which rows, other than the agent's own, are present and on its level."""
    others = jnp.arange(len(everyone.x), dtype=jnp.int32) != index
    return others & everyone.present & ~on_different_levels(ego.deck, everyone.deck)


def is_in_sight(
    state: State, index: Index, ego: Vehicles, targets: Int[Array, " count"]
) -> Bool[Array, " count"]:
    """Says whether a line from the agent's centre reaches the centre or a corner of each target.

    Vehicles on the agent's level block a line. Pedestrians do not.
    """
    everyone, ego = jax.lax.stop_gradient((state.vehicles, ego))
    points = zip((everyone.x, everyone.y), *find_corners(everyone), strict=True)
    x, y = (jnp.stack([take(field, targets) for field in fields]) for fields in points)
    dx, dy = materialise((x - ego.x, y - ego.y))

    screens, present = state.split_on_foot(everyone, everyone.present)[0]
    row = jnp.arange(state.layout.wheeled, dtype=jnp.int32)
    blocks = present & (row != index) & ~on_different_levels(ego.deck, screens.deck)
    screens = jax.tree.map(lambda field: field[None, None], screens)
    crossed = _find_box_entry(ego.x, ego.y, dx[..., None], dy[..., None], screens) < 1
    crossed &= blocks[None, None] & (row[None] != targets[:, None])[None]
    return materialise(~crossed.any(axis=2).all(axis=0))


def _find_box_entry(
    x: Broadcast, y: Broadcast, dx: Broadcast, dy: Broadcast, vehicles: Vehicles
) -> Broadcast:
    """Returns the least t ≥ 0 for which (x, y) + t (dx, dy) is in each box, or `ENDLESS`."""
    cos, sin = cos_sin(vehicles.heading)
    x, y = into_frame(vehicles.x - x, vehicles.y - y, cos, sin)
    dx, dy = into_frame(dx, dy, cos, sin)
    in_x, out_x = _find_span(x, vehicles.length / 2, dx)
    in_y, out_y = _find_span(y, vehicles.width / 2, dy)
    enters, leaves = jnp.maximum(jnp.maximum(in_x, in_y), 0), jnp.minimum(out_x, out_y)
    return jnp.where((enters <= leaves) & (enters < ENDLESS), enters, ENDLESS)


def _find_span(centre: Broadcast, half: Broadcast, rate: Broadcast) -> tuple[Broadcast, Broadcast]:
    """Returns the first and last t for which t × `rate` is within `half` of `centre`."""
    inverse = 1 / jnp.where(abs(rate) < TINY, TINY, rate)
    half = jnp.where(inverse < 0, -half, half)
    return (centre - half) * inverse, (centre + half) * inverse
