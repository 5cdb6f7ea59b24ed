"""The bounded measures that the lane view gives in place of distances."""

import jax.numpy as jnp

from jaxsim.ops import Values
from jaxsim.vehicles.following import find_braking

HALF_NEAR = 10.0  # metres at which nearness is a half
MOST_NEARNESS, MOST_BRAKING = 2.0, 8.0  # the second is in m/s²
CLOSE, MOST_CLOSENESS = 5.0, 1.2  # the first is in metres


def to_nearness(metres: Values) -> Values:
    """Returns 10 / (10 + metres): 0 at no distance that matters, 1 at contact, and 2 at most."""
    return HALF_NEAR / (HALF_NEAR + jnp.maximum(metres, HALF_NEAR / MOST_NEARNESS - HALF_NEAR))


def to_closeness(metres: Values) -> Values:
    """Returns 1 - metres / 5, from 0 to 1.2. It tells apart the last metres of a stop."""
    return jnp.clip(1 - metres / CLOSE, 0, MOST_CLOSENESS)


def to_braking(speed: Values, metres: Values) -> Values:
    """Returns the steady deceleration that sheds `speed` in so many metres, up to 8 m/s²."""
    needed = find_braking(jnp.maximum(speed, 0), jnp.maximum(metres, 0.2))
    return jnp.minimum(needed, MOST_BRAKING)
