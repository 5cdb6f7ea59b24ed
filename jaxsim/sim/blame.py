"""Says who is at fault in a collision. Both may be, or neither."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxsim.ops import Flags, Indices, Values, slice_rows, take
from jaxsim.road.tables import Tables
from jaxsim.vehicles import Vehicles
from jaxsim.vehicles.collisions import Closing
from jaxsim.vehicles.following import STILL_SPEED

HEAD_ON = 0.7  # the cosine of the angle within which a contact is at the front or the rear


class Blame(NamedTuple):
    """How a collision of each agent with the road user nearest to it would be judged."""

    other: Indices  # that one's row
    at_fault: Flags
    other_at_fault: Flags  # by the same rule, which is one for drivers; never for a pedestrian


def assign_blame(tables: Tables, before: Vehicles, closing: Closing) -> Blame:
    """Judges the first few rows, by how they and the others stood before a tick."""
    others = jax.tree.map(lambda field: take(field, closing.other), before)
    return Blame(
        closing.other,
        _is_to_blame(tables, slice_rows(before, 0, len(closing.other)), closing.ahead),
        _is_to_blame(tables, others, closing.other_ahead) & ~others.walks,
    )


def _is_to_blame(tables: Tables, cars: Vehicles, ahead: Values) -> Flags:
    leading = ahead * jnp.sign(cars.speed)
    astride = (jnp.abs(cars.offset) + cars.width / 2 > cars.lane_width / 2) | cars.against_traffic
    crossing = take(tables.lanes.in_junction, cars.lane) & (leading > -HEAD_ON)
    return (jnp.abs(cars.speed) >= STILL_SPEED) & ((leading > HEAD_ON) | astride | crossing)
