"""Whether a new vehicle fits in at a place on a lane, and how fast it may go there."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxsim.ops import (
    Indices,
    Values,
    cos_sin,
    cut,
    find_cheapest,
    into_frame,
    materialise,
    none_of,
    take,
)
from jaxsim.road import RoadMap
from jaxsim.road.levels import on_different_levels
from jaxsim.road.tables import ENDLESS
from jaxsim.state import State
from jaxsim.traffic.rules.planning import Plan
from jaxsim.vehicles import Vehicles, following, shared_lanes, sight
from jaxsim.vehicles.following import Style

SIDE_BY_SIDE = 0.3  # metres between boxes
LANE_AHEAD = 2.2  # metres to either side within which a car ahead counts, on whatever lane


class Fit(NamedTuple):
    """Says whether each vehicle on offer fits in, at what speed, and behind whom."""

    fits: Bool[Array, " offers"]
    speed: Float[Array, " offers"]
    leader: following.Other


def find_mean_speed(others: Vehicles, lane: Indices, otherwise: Values) -> Values:
    """Returns the mean speed on each of these lanes, or `otherwise` where one is empty."""
    there = others.active[None] & (others.lane[None] == lane[:, None])
    count = there.sum(axis=1, dtype=jnp.int32).astype(jnp.float32)
    total = jnp.where(there, others.speed[None], 0).sum(axis=1)
    return jnp.where(count > 0, total / jnp.maximum(count, 1), otherwise)


def find_room(
    road: RoadMap, state: State, plan: Plan, offer: Vehicles, style: Style, clearance: Array
) -> Fit:
    """Says which of the vehicles on offer fit in, and at what speed. Arrays are [offers, vehicles].

    Args:
        state: The state that `plan` was made for, so a tick's travel is allowed for.
        offer: The new vehicles, each at the highest speed that it wants.
        clearance: The metres from an agent within which none may appear.
    """
    others = state.vehicles
    speed = jnp.maximum(others.speed, 0)
    dx, dy = others.x[None] - offer.x[:, None], others.y[None] - offer.y[:, None]
    ahead, left = into_frame(dx, dy, *(value[:, None] for value in cos_sin(offer.lane_heading)))
    there = others.active[None] & ~on_different_levels(offer.deck[:, None], others.deck[None])
    same_lane = others.lane[None] == offer.lane[:, None]
    same_lane |= plan.beside.overlaps[None] & (plan.beside.lane[None] == offer.lane[:, None])
    halves = (offer.length[:, None] + others.length[None]) / 2

    in_front = there & (ahead > 0) & (same_lane | (jnp.abs(left) < LANE_AHEAD))
    gaps = jnp.where(in_front, jnp.maximum(ahead - halves, 0), ENDLESS)
    index, gap = materialise(jax.vmap(find_cheapest)(gaps))
    leader = following.Other(index, gap, take(speed, index))
    safe = following.find_safe_speed(style, gap - style.min_gap, leader.speed, style.headway)
    own_speed = materialise(jnp.minimum(offer.speed, safe))

    theirs = plan.drivers.style
    paths = jax.tree.map(lambda field: field[None], plan.path)
    to_offer = sight.find_distance(paths, offer.lane[:, None], offer.s[:, None])
    to_offer = jnp.where(same_lane & (ahead <= 0), -ahead, to_offer)
    needs = theirs.min_gap + speed * (theirs.headway + state.dt)
    slowing = jnp.maximum(speed[None] ** 2 - own_speed[:, None] ** 2, 0)
    slowing *= (0.5 / theirs.braking)[None]
    blocked = to_offer - halves < needs[None] + slowing
    # Where lanes overlap, a vehicle on another one can be in the way too.
    turned = jnp.abs(cos_sin(others.heading[None] - offer.lane_heading[:, None])[1])
    across = (offer.width[:, None] + others.width[None] + turned * others.length[None]) / 2
    blocked |= (jnp.abs(ahead) < halves + 1) & (jnp.abs(left) < across + SIDE_BY_SIDE)
    watched = jnp.arange(len(speed), dtype=jnp.int32) < state.layout.starters
    blocked |= watched[None] & (dx**2 + dy**2 < clearance**2)
    fits = cut(none_of(there & blocked))
    if road.traits.has_shared_lanes:
        fits &= ~shared_lanes.has_oncoming(road.tables, others, offer.lane)
    return Fit(materialise(fits & (gap > style.min_gap)), own_speed, leader)
