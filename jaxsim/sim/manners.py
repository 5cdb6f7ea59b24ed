"""Reward terms for driving well among others. Only those that a scenario weighs are computed."""

import jax.numpy as jnp

from jaxsim.ops import cos_sin, into_frame, min_float, take_each
from jaxsim.road.levels import on_different_levels
from jaxsim.road.tables import ENDLESS
from jaxsim.sim.events import Events, measure_travel
from jaxsim.sim.model import Model
from jaxsim.sim.rewards import Actions, Amount
from jaxsim.state import State

SAFE_HEADWAY, SAFE_GAP = 2.0, 3.0  # seconds and metres, which add up
STANDING = 0.5  # m/s


def delay(before: State, action: Actions, after: State, events: Events) -> Amount:
    """Returns the seconds lost against driving along the lane at its limit, or at top speed."""
    own = after.agents
    pace = own.speed * cos_sin(own.heading - own.lane_heading)[0]
    top = jnp.maximum(jnp.minimum(own.speed_limit, own.max_speed), STANDING)
    return jnp.where(own.lane >= 0, 1 - jnp.minimum(pace / top, 1), 1) * after.dt


def effort(before: State, action: Actions, after: State, events: Events) -> Amount:
    """Returns the square of the acceleration, along and sideways together, times the tick."""
    along, sideways = after.accelerations
    return (along**2 + sideways**2) * after.dt


def steering(before: State, action: Actions, after: State, events: Events) -> Amount:
    """Returns the radians by which the wheels turned."""
    return jnp.abs(after.agents.steering - before.agents.steering)


def tailgating(before: State, action: Actions, after: State, events: Events) -> Amount:
    """Returns the squared share of a safe gap that is missing to the one ahead, times the tick."""
    own, others = after.agents, after.vehicles
    dx, dy = others.x[None] - own.x[:, None], others.y[None] - own.y[:, None]
    (cos, sin), (their_cos, their_sin) = cos_sin(own.heading), cos_sin(others.heading)
    # On a curve, the line between two vehicles runs midway between their headings.
    mean = ((cos[:, None] + their_cos[None]) / 2, (sin[:, None] + their_sin[None]) / 2)
    ahead, left = into_frame(dx, dy, *mean)
    leads = (ahead > 0) & (2 * jnp.abs(left) < own.width[:, None] + others.width[None])
    leads &= (mean[0] ** 2 + mean[1] ** 2 > 0.8) & others.active[None]
    leads &= ~on_different_levels(own.deck[:, None], others.deck[None])
    gap = ahead - (own.length[:, None] + others.length[None]) / 2
    gap = min_float(jnp.where(leads, jnp.maximum(gap, 0), ENDLESS))
    safe = SAFE_GAP + SAFE_HEADWAY * jnp.abs(own.speed)
    return jnp.maximum(1 - gap / safe, 0) ** 2 * after.dt


def blocking(before: State, action: Actions, after: State, events: Events, model: Model) -> Amount:
    """Returns the seconds for which it stood inside a junction."""
    own = after.agents
    inside = (own.lane >= 0) & take_each(model.road.tables.lanes, own.lane).in_junction
    return jnp.where(inside & (jnp.abs(own.speed) < STANDING), jnp.float32(after.dt), 0)


def rolling_stop(
    before: State, action: Actions, after: State, events: Events, model: Model
) -> Amount:
    """Returns the speed, in m/s, at which it passed the waiting place of a stop sign."""
    own, passes = before.agents, jnp.zeros_like(before.agents.active)
    path, moved = measure_travel(model.road, own, after.agents, model.dt)
    for stretch in path:
        way = take_each(model.road.tables.movements, stretch.movement)
        room = stretch.line - own.length / 2 - way.setback[:, int(after.layout.long_vehicles)]
        signed = (stretch.movement >= 0) & (way.sign > 0) & (way.signal < 0)
        passes |= signed & (room >= 0) & (room < moved)
    return jnp.where(passes, after.agents.speed, 0)


OPTIONAL_TERMS = {
    term.__name__: term for term in (delay, effort, steering, tailgating, blocking, rolling_stop)
}
