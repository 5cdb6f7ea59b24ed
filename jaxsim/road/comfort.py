"""What counts as comfortable driving. The speed tables are compiled from these."""

import jax.numpy as jnp

from jaxsim.ops import Values

CORNERING = 2.5  # m/s² sideways
BRAKING = 2.0  # m/s²
SMOOTHING_TIME = 1.0  # seconds over which a car rounds a corner of the centreline
LANE_CHANGE_SPEED = 0.9  # m/s sideways
PIVOT = 1.0  # metres behind its centre that a traffic vehicle turns about
AMPLE_FRICTION = 0.7  # twice what cornering and braking in comfort take together


def find_speed_scale(friction: Values) -> Values:
    """Returns the share of the tables' speeds that keeps their reserve of grip at this friction."""
    return jnp.sqrt(find_force_scale(friction))


def find_force_scale(friction: Values) -> Values:
    """Returns the share of the comfortable accelerations that this friction allows, up to 1."""
    return jnp.minimum(friction / AMPLE_FRICTION, 1)
