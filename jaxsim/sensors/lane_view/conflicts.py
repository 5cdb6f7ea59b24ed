"""The road users whose way through a junction meets the agent's, by the map's conflict zones.

Another's way is known as far as its indicators would tell it: the movements that it will drive.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxsim.maps.rules import AMBER, RED
from jaxsim.ops import (
    Flags,
    Index,
    Indices,
    Values,
    cut,
    find_cheapest,
    take,
    take_each,
    where_each,
)
from jaxsim.road import RoadMap, conflicts
from jaxsim.road.tables import ENDLESS
from jaxsim.sensors.base import Feature
from jaxsim.sensors.lane_view.scales import MOST_BRAKING, MOST_NEARNESS, to_braking, to_nearness
from jaxsim.signals import programs
from jaxsim.state import State
from jaxsim.vehicles import Vehicles, sight
from jaxsim.vehicles.following import STALLED, estimate_time

SLOTS = ("priority", "next_priority", "committed", "other")
MOVEMENTS = 3  # of each vehicle, from the one that it is in
PUSH, FIRM = 1.5, 2.0  # m/s²: at which anyone may speed up, and over which one will hardly stop
HORIZON, MOST_SPARE, MOST_LEAD = 9.0, 4.0, 15.0  # seconds, seconds and metres
MOST_SPEED, MOST_FURTHER = 40.0, 6.0  # m/s and metres


def _describe(low: float, high: float) -> Feature:
    return Feature((len(SLOTS),), low=low, high=high)


SPEC = {
    "zone_nearness": _describe(0, MOST_NEARNESS),
    "zone_braking": _describe(0, MOST_BRAKING),
    "rival_nearness": _describe(0, MOST_NEARNESS),
    "rival_braking": _describe(0, MOST_BRAKING),
    "rival_speed": _describe(0, MOST_SPEED),
    "rival_acceleration": _describe(-MOST_BRAKING, MOST_BRAKING),
    "rival_priority": _describe(-1, 1),
    "rival_merges": _describe(0, 1),
    "rival_lead": _describe(-MOST_LEAD, MOST_LEAD),
    "rival_further": _describe(-MOST_FURTHER, MOST_FURTHER),
    "lack_before": _describe(0, 2 * MOST_SPARE),
    "lack_after": _describe(0, 2 * MOST_SPARE),
}


class _Way(NamedTuple):
    """A vehicle's approach to one movement."""

    junction: Indices  # -1 if there is none
    row: Indices  # in the conflict tables
    column: Indices
    unit: Values
    top_speed: Values  # that its curves and limits allow
    at: Values  # metres by which its centre is past the line
    halted: Flags  # by a red light or an amber for which it can stop; or it has long stood there
    protected: Flags  # by its light; or at an all-way stop, where nobody has priority


class _Meeting(NamedTuple):
    """How the agent ("we") and another ("they") stand to a zone that both need."""

    to_zone: Values  # metres from our bumper
    their_to_zone: Values
    lead: Values  # metres by which they are ahead, if the two ways merge
    soon: Values  # seconds until both could be there
    before: Values  # seconds to spare, if we go first
    after: Values  # and if we keep our speed, and they go first
    merges: Flags
    yields: Flags
    matters: Flags


def observe(
    road: RoadMap, state: State, index: Index, ego: Vehicles, paths: sight.Path
) -> dict[str, Array]:
    """Returns the features of `SPEC`, given every vehicle's path."""
    if not road.traits.movements_in_view:
        return {name: jnp.zeros(x.shape, x.dtype) for name, x in SPEC.items()}
    others, ways = state.vehicles, _list_ways(road, state, paths)
    ours = jax.tree.map(lambda *x: jnp.stack([take(one, index) for one in x])[:, None], *ways)
    theirs = jax.tree.map(lambda x: x[None], ways[-1])
    for way in ways[-2::-1]:
        way = jax.tree.map(lambda x: x[None], way)
        theirs = where_each(way.junction == ours.junction, way, theirs)
    ours, theirs = cut((ours, theirs))
    met = _meet(road, ego, others, ours, theirs)

    count = len(others.x)
    matters = met.matters & (others.present & (jnp.arange(count, dtype=jnp.int32) != index))[None]
    speed = jnp.maximum(others.speed, 0)[None]
    committed = (met.their_to_zone < 0) | (speed**2 > 2 * FIRM * met.their_to_zone)
    committed &= ~(met.merges & (met.lead < 0) & (met.to_zone < 0))
    first = met.yields & ~theirs.halted
    # The most pressing is the soonest, unless one will be well clear before the other comes.
    cost = met.soon + 2 * jnp.clip(jnp.maximum(met.before, met.after), 0, MOST_SPARE)
    cost += jnp.where(theirs.halted, jnp.float32(HORIZON), 0)
    kinds = (first, committed & ~first, ~committed & ~first)
    costs = cut(jnp.stack([jnp.where(matters & x, cost, ENDLESS).ravel() for x in kinds]))
    place, least = cut(jax.vmap(find_cheapest)(costs))
    rest = jnp.where(jnp.arange(costs.shape[1], dtype=jnp.int32) == place[0], ENDLESS, costs[0])
    both = zip((place, least), find_cheapest(rest), strict=True)
    place, least = (jnp.stack([x[0], second, x[1], x[2]]) for x, second in both)

    place = cut(place)
    own, row = place // count, place % count
    met, theirs = cut(jax.tree.map(lambda x: take(x.ravel(), place), (met, theirs)))
    column = take(ours.column[:, 0], own)
    back = conflicts.unpack(take(road.tables.conflicts.packed, theirs.row + column), theirs.unit)
    they_yield = back.yields & ~theirs.protected | theirs.halted
    speed = jnp.clip(take(others.speed, row), 0, MOST_SPEED)
    features = {
        "zone_nearness": to_nearness(met.to_zone),
        "zone_braking": to_braking(ego.speed, met.to_zone),
        "rival_nearness": to_nearness(met.their_to_zone),
        "rival_braking": to_braking(speed, met.their_to_zone),
        "rival_speed": speed,
        "rival_acceleration": jnp.clip(take(others.acceleration, row), -MOST_BRAKING, MOST_BRAKING),
        "rival_priority": jnp.where(
            met.yields & ~theirs.halted, 1, -they_yield.astype(jnp.float32)
        ),
        "rival_merges": met.merges.astype(jnp.float32),
        "rival_lead": jnp.where(met.merges, jnp.clip(met.lead, -MOST_LEAD, MOST_LEAD), 0),
        "rival_further": jnp.clip(
            theirs.at - take(ours.at[:, 0], own), -MOST_FURTHER, MOST_FURTHER
        ),
        "lack_before": MOST_SPARE - jnp.clip(met.before, -MOST_SPARE, MOST_SPARE),
        "lack_after": MOST_SPARE - jnp.clip(met.after, -MOST_SPARE, MOST_SPARE),
    }
    return {name: jnp.where(least < ENDLESS / 2, x, 0) for name, x in features.items()}


def _list_ways(road: RoadMap, state: State, paths: sight.Path) -> list[_Way]:
    """Returns every road user's next few movements. A pedestrian has one while it walks."""
    tables, vehicles = road.tables, state.vehicles
    lines = [
        sight.find_line_behind(tables, paths),
        *(sight.Line(x.movement, x.line) for x in paths),
    ]
    lines = sight.pick_nearest(lines, [x.movement >= 0 for x in lines], MOVEMENTS)
    if state.layout.pedestrians and vehicles.destination is not None:
        lines[0] = sight.add_crossings(vehicles, state.layout.wheeled, vehicles.speed > 0, lines[0])
    movement, metres = cut(jax.tree.map(lambda *x: jnp.stack(x), *lines))
    way, light = take_each(tables.movements, movement), programs.read_light(tables, state, movement)
    long = conflicts.is_long(vehicles.length, vehicles.width).astype(jnp.int32)[None]
    to_line = metres - vehicles.length[None] / 2
    stops = light.shows(RED) | light.shows(AMBER) & (vehicles.speed[None] ** 2 < 2 * FIRM * to_line)
    stood = jnp.pad(state.still, (0, state.layout.total - state.layout.agents))
    stops |= (stood > round(STALLED / state.dt))[None]
    found = _Way(
        junction=jnp.where(movement >= 0, way.junction, -1),
        row=way.first_conflict + 2 * long,
        column=way.number * conflicts.SIZE_PAIRS + long,
        unit=way.unit,
        top_speed=way.speed,
        at=-metres,
        halted=stops & (to_line >= 0),
        protected=light.shows("G") | (way.sign == conflicts.SIGNS.index("all_way_stop")),
    )
    found = cut(found)
    return [jax.tree.map(lambda x, n=n: x[n], found) for n in range(MOVEMENTS)]


def _meet(road: RoadMap, ego: Vehicles, others: Vehicles, ours: _Way, theirs: _Way) -> _Meeting:
    """Compares each of our movements with each other's in that junction: `[movements, others]`."""
    shared = (ours.junction >= 0) & (theirs.junction == ours.junction)
    packed = take(road.tables.conflicts.packed, jnp.where(shared, ours.row + theirs.column, 0))
    zone = conflicts.unpack(cut(packed), ours.unit)
    half, speed = others.length[None] / 2, jnp.maximum(others.speed, 0)[None]
    own_speed = jnp.maximum(ego.speed, 0)
    to_zone, way_out = zone.start - ours.at - ego.length / 2, zone.end - ours.at + ego.length / 2
    their_to_zone, their_way_out = (
        zone.their_start - theirs.at - half,
        zone.their_end - theirs.at + half,
    )
    lead = (zone.end - ours.at) - (zone.their_end - theirs.at)
    merges = zone.kind == conflicts.FOLLOW
    # In a merge, the zone is free for the next once the first is wholly in it.
    clear = jnp.where(merges, to_zone + 2 * ego.length, way_out)
    their_clear = jnp.where(merges, their_to_zone + 4 * half, their_way_out)
    they_enter = estimate_time(their_to_zone, speed, PUSH)
    soon = jnp.maximum(estimate_time(to_zone, own_speed, PUSH), they_enter)
    at_pace = jnp.maximum(to_zone, 0) / jnp.maximum(own_speed, 1)
    to_line = jnp.maximum(-ours.at - ego.length / 2, 0)
    top = jnp.maximum(ours.top_speed, 1)
    in_turn = to_line / jnp.maximum(own_speed, top) + (clear - to_line) / top
    matters = shared & (merges | (zone.kind == conflicts.CROSS)) & (soon < HORIZON)
    return cut(
        _Meeting(
            to_zone=to_zone,
            their_to_zone=their_to_zone,
            lead=lead,
            soon=soon,
            before=they_enter - jnp.maximum(estimate_time(clear, own_speed, PUSH), in_turn),
            after=at_pace - jnp.maximum(their_clear, 0) / jnp.maximum(speed, 0.5),
            merges=merges,
            yields=zone.yields & ~ours.protected | others.walks[None],
            matters=matters & (way_out > 0) & (their_way_out > 0),
        )
    )
