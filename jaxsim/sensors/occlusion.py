"""Who is hidden behind another vehicle."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int

from jaxsim.arrays import Index, materialise, rows, take
from jaxsim.road.levels import on_different_levels
from jaxsim.sensors.rays import box_entry
from jaxsim.vehicles import Vehicles
from jaxsim.vehicles.state import corners
from jaxsim.world import State


def in_sight(
    state: State, index: Index, ego: Vehicles, targets: Int[Array, " count"]
) -> Bool[Array, " count"]:
    """Whether a line from the agent's centre reaches the centre or a corner of each target row.

    Vehicles on the agent's level block a line. Pedestrians do not.
    """
    everyone, ego = jax.lax.stop_gradient((state.vehicles, ego))
    points = zip((everyone.x, everyone.y), *corners(everyone), strict=True)
    x, y = (jnp.stack([take(field, targets) for field in fields]) for fields in points)
    dx, dy = materialise((x - ego.x, y - ego.y))

    screens = rows(everyone, 0, state.roles.wheeled)
    row = jnp.arange(state.roles.wheeled, dtype=jnp.int32)
    blocks = screens.present & (row != index) & ~on_different_levels(ego.deck, screens.deck)
    screens = jax.tree.map(lambda field: field[None, None], screens)
    crossed = box_entry(ego.x, ego.y, dx[..., None], dy[..., None], screens) < 1
    crossed &= blocks[None, None] & (row[None] != targets[:, None])[None]
    return materialise(~crossed.any(axis=2).all(axis=0))
