"""Whether each driver changes lanes.

A change must be safe, and must serve the route or pass MOBIL's test (Kesting, Treiber and Helbing,
2007). The gain of the follower that it leaves behind is not counted.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from jaxsim.ops import (
    Flags,
    Index,
    Indices,
    Values,
    cos_sin,
    cut,
    materialise,
    take,
    take_each,
    wrap_angle,
)
from jaxsim.road import moves, paths
from jaxsim.road.tables import ENDLESS, Tables
from jaxsim.state import Drivers, State
from jaxsim.traffic.rules.precedence import SQUEEZE_PAST
from jaxsim.traffic.rules.surroundings import Around, Beside
from jaxsim.vehicles import Vehicles
from jaxsim.vehicles.following import MARGIN, Other, Style, find_braking, idm
from jaxsim.vehicles.sight import Path, Stretch

WORTH_IT = 0.3  # m/s² that a change must gain
KERB_BIAS = 0.4  # m/s² added for a change towards the kerb
FORESIGHT = 1.7  # lanes are compared at this many headways, so a driver leaves in good time
LEAST_GAP = 0.4  # metres between bumpers
CRAWL = 2.0  # m/s
STUCK = 5.0  # seconds


def choose_side_lane(
    tables: Tables, state: State, drivers: Drivers, path: Path, is_agent: Flags
) -> Beside:
    """Returns the lane beside each driver that it overlaps, or else is looking to move into."""
    vehicles, here = state.vehicles, path[0]
    own = take_each(tables.lanes, vehicles.lane)
    left, right = cut((own.left, own.right))
    advice = moves.to_side(here.move)
    for_route = (advice != 0) & (here.end < 200 + 10 * vehicles.speed) & ~drivers.gave_up
    asking_range = jnp.where(here.move & moves.BINDING > 0, 60 + 6 * vehicles.speed, 40)

    # The autopilot has no memory to hold a change by, so it only overtakes, and on one side.
    turn = _get_turn_side(state)
    side = jnp.where(for_route, advice, jnp.where(is_agent, jnp.where(left >= 0, 1, -1), turn))
    cos, sin = cos_sin(vehicles.heading - vehicles.lane_heading)
    reach = (vehicles.width * jnp.abs(cos) + vehicles.length * jnp.abs(sin)) / 2
    straddles = jnp.abs(vehicles.offset) + reach > vehicles.lane_width / 2
    aside = cut(take(tables.bins.aside, paths.find_bin(tables, vehicles.lane, vehicles.s)))
    astray = jnp.abs(vehicles.offset - aside)
    agent_astray = jnp.minimum(astray, jnp.abs(vehicles.offset)) > 0.4
    straddles &= jnp.where(is_agent, agent_astray, astray > 0.9)
    straddles &= jnp.where(vehicles.offset > 0, left, right) >= 0
    # A driver with no road left to finish one change in looks now and then for a gap for the next.
    looks_on = _is_cornered(here, drivers, STUCK) & ~is_agent & (state.tick & 14 == 0)
    straddles &= ~looks_on
    side = materialise(jnp.where(straddles, jnp.where(vehicles.offset > 0, 1, -1), side))

    leaving = (drivers.leaving >= 0) & ~looks_on
    lane = jnp.where(leaving, drivers.leaving, jnp.where(side > 0, left, right))
    lane = materialise(jnp.where(vehicles.active & (vehicles.lane >= 0), lane, -1))
    other = take_each(tables.lanes, lane)
    segment = paths.find_segment(tables, vehicles.lane, vehicles.s)
    shift = take(tables.segments.shift, (segment, other.number))
    s = vehicles.s + shift
    s, same_road = cut((s, ~own.in_junction & (other.entry_road == own.entry_road)))
    for_route &= (side == advice) & ~leaving
    return materialise(
        Beside(
            lane=lane,
            s=jnp.where(same_road, s, drivers.leaving_s),
            side=side,
            overlaps=(leaving | straddles) & (lane >= 0),
            for_route=for_route,
            asks=for_route & (here.end < asking_range) & (lane >= 0),
        )
    )


def _is_cornered(here: Stretch, drivers: Drivers, seconds: float) -> Flags:
    """Says who has stood for `seconds` on a lane that it must leave, and that has no way on."""
    return (here.move & moves.BINDING > 0) & (here.next < 0) & (drivers.waited > seconds)


def _get_turn_side(state: State) -> Index:
    """Returns 1 (left) or -1 on alternate ticks, so that no two enter a lane from both sides."""
    return 1 - 2 * (state.tick & 1)


def keep_distance(
    follow: Callable[[Style, Values, Values, Values], Values],
    style: Style,
    speed: Values,
    other: Beside,
    near: Around,
) -> Values:
    """Returns the acceleration that keeps behind those ahead, lets others in, and finds a gap."""

    def behind(them: Other) -> Values:
        return follow(style, speed, them.gap, them.speed)

    push = jnp.minimum(behind(near.leader), behind(near.intruder))
    asker = near.asker
    room = asker.gap - 0.5 * style.min_gap + asker.speed**2 / (2 * style.braking)
    obliging = (asker.gap > 2 * LEAST_GAP) & (find_braking(speed, room) < 1.2 * style.braking)
    push = jnp.where(obliging, jnp.minimum(push, jnp.maximum(behind(asker), -style.braking)), push)
    # One that asks drops back behind the car alongside, unless that would halt it beside a queue.
    dropping = other.asks & (speed > 4) & (near.side_leader.speed > 0.6 * speed - 2)
    gently = jnp.where(other.overlaps, -ENDLESS, -0.5 * style.braking)
    beside_it = jnp.minimum(push, jnp.maximum(behind(near.side_leader), gently))
    return jnp.where(other.overlaps | dropping, beside_it, push)


def decide_changes(
    tables: Tables,
    state: State,
    drivers: Drivers,
    path: Path,
    other: Beside,
    move: Indices,
    near: Around,
    cruise: Values,
    is_agent: Flags,
) -> tuple[Flags, Flags]:
    """Says whether each driver moves over to its `other` lane now, and whether it safely could."""
    vehicles, style, here = state.vehicles, drivers.style, path[0]
    speed, ahead, follower = vehicles.speed, near.side_leader, near.side_follower
    own, target = take_each(tables.lanes, vehicles.lane), take_each(tables.lanes, other.lane)
    to_kerb, reserved = cut((target.number < own.number, target.reserved))
    their_style = cut(jax.tree.map(lambda field: take(field, follower.row), style))
    theirs = idm(their_style, follower.speed, follower.gap, speed)
    ours = idm(style, speed, ahead.gap, ahead.speed)
    # IDM would have a crawling car brake for a gap under its minimum, though it need only stand.
    theirs, ours = (
        jnp.where(pace < CRAWL, jnp.maximum(push, -2 * find_braking(pace, gap - LEAST_GAP)), push)
        for push, pace, gap in ((theirs, follower.speed, follower.gap), (ours, speed, ahead.gap))
    )
    turned = wrap_angle(vehicles.heading - vehicles.lane_heading)
    under_way = is_agent & (vehicles.offset * other.side.astype(jnp.float32) > 0.4)
    under_way &= (turned * vehicles.offset > 0.01) & (other.for_route | (vehicles.s > 20))
    urgency = jnp.where(under_way, 2.5, jnp.where(other.asks, 1.4, jnp.float32(1)))
    bearable = style.imposed_braking * urgency
    safe = jnp.minimum(ahead.gap, follower.gap) > LEAST_GAP
    safe &= jnp.minimum(ours, theirs) > -bearable

    def comfort_behind(them: Other) -> Values:
        return jnp.clip(idm(style, speed, them.gap, them.speed, FORESIGHT), -8, cruise)

    gain = comfort_behind(ahead) - comfort_behind(near.leader)
    gain += style.politeness * jnp.minimum(theirs, 0)
    gain += jnp.where(to_kerb & ~is_agent, KERB_BIAS, jnp.float32(0))
    # A change needs road to finish in, a way round the leader, and a route that goes on from there.
    has_room = here.end > 3.5 * speed + 2 * vehicles.length + 6
    has_room &= near.leader.gap + 3 * near.leader.speed > 1.5 * vehicles.length + 1
    leads_on = jnp.where(move >= moves.LOST, (here.move >= moves.LOST) & ~reserved, True)
    leads_on &= (moves.to_side(move) != -other.side) | (here.end > 350 + 10 * speed)
    by_choice = (gain > WORTH_IT) & has_room & (drivers.rest <= 0) & ~other.overlaps
    in_time = (here.end > 2 * speed + vehicles.length) | (here.move & moves.BINDING > 0) | under_way
    wanted = other.for_route & in_time | (by_choice | under_way) & leads_on
    in_turn = is_agent | (other.side == _get_turn_side(state))
    safe |= _is_cornered(here, drivers, SQUEEZE_PAST) & ~is_agent
    could = safe & in_turn & (other.lane >= 0) & (other.lane != drivers.leaving)
    return materialise(wanted & could), could


def is_unsafe_here(tables: Tables, vehicles: Vehicles, path: Path, other: Beside) -> Flags:
    """Says whether the shape of the lanes rules out a change that can still be put off."""
    sides = take(tables.bins.no_change, paths.find_bin(tables, vehicles.lane, vehicles.s))
    ruled_out = sides.astype(jnp.int32) & jnp.where(other.side > 0, moves.LEFT, moves.RIGHT) > 0
    return ruled_out & ~(other.asks & (path[0].next < 0))


def find_last_chance(
    vehicles: Vehicles, drivers: Drivers, path: Path, moving_over: Flags, is_agent: Flags
) -> tuple[Values, Values]:
    """Returns the metres to where each waits to leave a lane that it must, and to its end."""
    wait, end = (jnp.full_like(vehicles.s, ENDLESS),) * 2
    nose = vehicles.length / 2 + MARGIN
    for number, stretch in reversed(list(enumerate(path))):
        # Where the lane leads on, a driver with no road left to change in follows it.
        lost = stretch.end - stretch.start < nose + 1
        lost |= is_agent & (stretch.end < nose + 2) | drivers.gave_up & (number == 0)
        binding = (stretch.lane >= 0) & (stretch.move & moves.BINDING > 0)
        binding &= (stretch.next < 0) | ~lost
        early = jnp.maximum(stretch.end - nose - 2 * vehicles.length - 3, stretch.start + nose)
        if number == 0:  # of two who stand side by side and want to swap, one pulls forward
            swaps = _is_cornered(stretch, drivers, STUCK) & (stretch.move & moves.LEFT > 0)
            early = jnp.where(moving_over | swaps & ~is_agent, ENDLESS, early)
        last = jnp.maximum(stretch.end - nose, jnp.minimum(stretch.start + 1, stretch.end))
        wait = jnp.where(binding, jnp.minimum(early, last), wait)
        end = jnp.where(binding, stretch.end, end)
    return materialise((wait, end))
