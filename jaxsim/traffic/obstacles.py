"""Finds agents in a driver's way by geometry, since they may be anywhere and face any way."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxsim.arrays import Values, cos_sin, cut, into_frame, lowest, materialise, take, take_each
from jaxsim.road import paths
from jaxsim.road.levels import on_different_levels
from jaxsim.road.tables import ENDLESS, Tables
from jaxsim.traffic import sight
from jaxsim.world import State, Style

POINTS = 10
SPACING = (1.0, 3.4)  # metres; with more, a car that stands across the path could fall between
CLEARANCE = 0.15
STANDING_GAP = 1.0


def room_before_agents(tables: Tables, state: State, style: Style, path: sight.Path) -> Values:
    """The metres in which each driver must be able to stop."""
    vehicles, agents = state.vehicles, state.agents
    needed = vehicles.speed * style.headway + vehicles.speed**2 / (2 * style.braking) + 6
    spacing = materialise(jnp.clip(needed / POINTS, *SPACING))
    radius = vehicles.width / 2 + CLEARANCE
    first = vehicles.length / 2 - radius  # a disc here covers the bumper

    def point(number: Float[Array, ""]) -> tuple[Values, Values]:
        lane, s = cut(sight.place_at(path, first + number * spacing))
        inside = jnp.clip(s, 0, take(tables.lanes.length, lane))
        segment = take_each(tables.segments, paths.segment_at(tables, lane, inside))
        x, y = cut(paths.point_on(segment, s))
        return x, y

    # Axes are [points, agents, vehicles], which keeps the long one last.
    number = jnp.arange(POINTS + 1, dtype=jnp.float32)
    x, y = (value[:, None] for value in jax.vmap(point)(number))
    cos, sin = cos_sin(agents.heading)

    def each(value: Values) -> Array:
        return value[None, :, None]

    ahead, left = into_frame(x - each(agents.x), y - each(agents.y), each(cos), each(sin))
    beyond = jnp.maximum(jnp.abs(ahead) - each(agents.length) / 2, 0)
    aside = jnp.maximum(jnp.abs(left) - each(agents.width) / 2, 0)
    clear = cut(jnp.sqrt(beyond**2 + aside**2 + 1e-9) - radius[None, None])
    # The last clear point's own clearance makes the distance change smoothly between points.
    free = number[:-1, None, None] * spacing[None, None] + jnp.maximum(clear[:-1], 0)
    free = lowest(jnp.where(clear[1:] < 0, free, ENDLESS), axis=0)

    own_cos, own_sin = cos_sin(vehicles.heading)
    with_us = agents.speed[:, None] * (cos[:, None] * own_cos[None] + sin[:, None] * own_sin[None])
    room = free - STANDING_GAP + with_us * jnp.abs(with_us) / (2 * style.braking[None])
    index = jnp.arange(len(vehicles.x), dtype=jnp.int32)
    seen = agents.active[:, None] & (index[: len(agents.x), None] != index[None])
    seen &= ~on_different_levels(agents.deck[:, None], vehicles.deck[None])
    return materialise(lowest(jnp.where(seen, room, ENDLESS), axis=0))
