"""Draws each agent's mission, and follows its progress."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float, Int

from jaxsim.ops import (
    Flags,
    Index,
    Indices,
    Seed,
    Values,
    cut,
    materialise,
    mix,
    take,
    take_each,
    where_each,
)
from jaxsim.road import lookup, moves
from jaxsim.road.tables import ENDLESS, Tables
from jaxsim.state import Missions, State, Stops
from jaxsim.vehicles import Vehicles
from jaxsim.vehicles.sight import Path

GIVEN, DRAWN, AT_START = range(3)
TOLERANCE = 2.0  # metres to either side of a stop's line
STOP_SALT = 64


class MissionTables(struct.PyTreeNode):
    """The plan of each agent's mission, from which every episode draws its stops."""

    given: Stops  # [agents, stops, options]
    options: Int[Array, "agents stops"]  # how many places each stop is drawn from
    source: Int[Array, "agents stops"]  # GIVEN, DRAWN or AT_START
    count: Int[Array, " agents"]  # as in `Missions`
    total: Int[Array, " agents"]
    endless: Bool[Array, " agents"]
    # The range of `s` on each lane from which a car can reach each of that lane's drawn goals.
    windows: Float[Array, "lanes 2 choices"] | None
    # Where goals renew: ample seconds along each lane, and from its end to each of its goals.
    ample: tuple[Float[Array, " lanes"], Float[Array, "lanes choices"]] | None
    aimless: bool = struct.field(pytree_node=False)  # some agent has no goal
    renews: bool = struct.field(pytree_node=False)  # some agent is endless
    vias: int = struct.field(pytree_node=False)  # the most via points that an agent has


def draw_goal(
    choices: Stops, lane: Indices, bits: Seed, possible: Bool[Array, "n choices"] | None = None
) -> Stops:
    """Draws one of each lane's goals. One that is not `possible` gives way to any next that is."""
    count = choices.road.shape[1]
    choice = (bits >> 8).astype(jnp.int32) % count
    if possible is not None:
        on = (jnp.arange(count, dtype=jnp.int32)[None] + (count - choice)[:, None]) % count
        choice = materialise((choice + jnp.where(possible, on, count).min(axis=1)) % count)
    return jax.tree.map(lambda field: take(field, (lane, choice)), choices)


def find_stop_near(tables: Tables, map: Index, x: Values, y: Values) -> Stops:
    """Returns a stop on each point's nearest road; in a junction, at the next road's start."""
    at = jax.vmap(lookup.locate, (None, 0, 0, None))(tables, x, y, map)
    lane = take_each(tables.lanes, at.lane)
    fraction = jnp.where(lane.in_junction, 0, at.s / jnp.maximum(lane.length, 1e-3))
    return Stops(jnp.where(at.lane >= 0, lane.exit_road, -1), fraction, x, y)


def draw_missions(
    tables: Tables,
    plans: MissionTables,
    choices: Stops | None,
    agents: Vehicles,
    chosen: list[tuple[Bool[Array, " agents"], Stops]],
) -> Missions:
    """Draws each agent's stops for a new episode.

    `chosen` has the stops that a `Start` gives, the goal last, and which agents have each.
    """
    index = jnp.arange(len(agents.x), dtype=jnp.int32)
    lane = take_each(tables.lanes, agents.lane)
    fraction = jnp.where(lane.in_junction, 0, agents.s / jnp.maximum(lane.length, 1e-3))
    start = Stops(lane.exit_road, fraction, agents.x, agents.y)
    goal_number = plans.count - 1 - plans.endless.astype(jnp.int32)
    stops, origin = [], agents.lane
    for number in range(plans.source.shape[1]):
        bits = mix(agents.turn_seed, STOP_SALT + number)
        option = (bits >> 8).astype(jnp.int32) % plans.options[:, number]
        stop = jax.tree.map(lambda x, n=number, k=option: take(x[:, n], (index, k)), plans.given)
        stop = where_each(plans.source[:, number] == AT_START, start, stop)
        if choices is not None:
            drawn = draw_goal(
                choices, origin, bits, None if number else _find_possible(plans, agents)
            )
            stop = where_each(plans.source[:, number] == DRAWN, drawn, stop)
        for place, (has, given) in enumerate(chosen):
            is_goal = place == len(chosen) - 1
            here = goal_number == number if is_goal else (place == number) & (number < goal_number)
            stop = where_each(has & here, given, stop)
        stops.append(stop := materialise(stop))
        origin = stop.road
    return Missions(
        stops=jax.tree.map(lambda *fields: jnp.stack(fields, axis=1), *stops),
        passed=jnp.zeros_like(index),
        count=plans.count,
        total=jnp.maximum(plans.total, chosen[-1][0].astype(jnp.int32)) if chosen else plans.total,
        at_stop=plans.source[:, 0] == AT_START,
        strayed=jnp.zeros(len(index), bool),
        time_allowed=jnp.full(len(index), ENDLESS, jnp.float32) if plans.renews else None,
    )


def advance_missions(
    tables: Tables,
    plans: MissionTables,
    choices: Stops | None,
    before: State,
    agents: Vehicles,
    path: Path,
    moved: Values,
) -> tuple[Missions, Flags]:
    """Counts the stops that the agents passed, as they `moved` so many metres along `path`.

    Returns:
        The missions, and which agents reached a goal on this tick.
    """
    assert before.missions is not None
    missions, tick = before.missions, before.tick
    if missions.to_go is not None:
        agents = agents.replace(active=agents.active & (missions.to_go <= 0))
        missions = missions.replace(to_go=missions.to_go - jnp.abs(agents.speed) * before.dt)
    stop = _get_stop(missions, 0)
    here = _is_at(tables, agents, stop, before.dt) | _has_crossed(tables, agents, stop, path, moved)
    here &= (jnp.abs(agents.offset) < agents.lane_width) & ~agents.against_traffic
    passes = here & ~missions.at_stop & (missions.passed < missions.total) & agents.active
    passes = materialise(passes)
    reached = passes & (missions.passed + 1 == missions.total)
    stops, total, allowed = missions.stops, missions.total, missions.time_allowed
    # It was routed beyond the stop, and has gone by on the wrong side of the road.
    went_by = (before.agents.destination != stop.road) & ~_is_closing(
        tables, missions, agents, stop
    )
    strays = (agents.missed_turn | went_by) & (missions.passed < missions.total) & agents.active
    if plans.renews:  # the stop just passed becomes the one after the last
        assert choices is not None
        assert allowed is not None
        new = draw_goal(choices, _get_stop(missions, -1).road, mix(agents.turn_seed, ~tick))
        column = jnp.arange(stops.x.shape[1], dtype=jnp.int32)[None]
        spent = (passes & plans.endless)[:, None] & (
            column == (missions.passed % missions.count)[:, None]
        )
        stops = jax.tree.map(lambda a, b: jnp.where(spent, a[:, None], b), new, stops)
        total += (reached & plans.endless).astype(jnp.int32)
        ample = _find_ample_time(plans, choices, stop, _get_stop(missions, 1))
        allowed = jnp.where(reached & plans.endless, ample, allowed)
    return missions.replace(
        stops=stops,
        passed=missions.passed + passes.astype(jnp.int32),
        total=total,
        at_stop=here & (~passes | (missions.count == 1)),
        strayed=(missions.strayed | strays) & ~passes,
        time_allowed=allowed,
    ), reached


def find_destinations(
    tables: Tables, plans: MissionTables, missions: Missions, agents: Vehicles
) -> Indices:
    """Returns the road of each agent's next stop, or once that is straight ahead, the one after."""
    stop = _get_stop(missions, 0)
    closing = _is_closing(tables, missions, agents, stop)
    last = (missions.passed + 1 >= missions.total) & ~plans.endless
    after = jnp.where(last, moves.NOWHERE, _get_stop(missions, 1).road)
    destination = jnp.where(closing, after, stop.road)
    return materialise(jnp.where(missions.passed < missions.total, destination, moves.NOWHERE))


def is_lost(tables: Tables, missions: Missions, agents: Vehicles) -> Flags:
    """Says which agents have no route to their next stop."""
    stop = _get_stop(missions, 0)
    move = moves.make_guide(tables, stop.road, agents.turn_seed)(agents.lane)
    stranded = (move >= moves.LOST) & ~_is_closing(tables, missions, agents, stop)
    return stranded & (missions.passed < missions.total)


def has_missed_turn(tables: Tables, path: Path, after: Vehicles) -> Flags:
    """Says who has missed a turn, including by following a lane that the route had to leave."""
    move, following = path[0].move, path[0].next
    binding = (move & moves.BINDING > 0) & (move < moves.LOST)
    wrong_road = take(tables.lanes.exit_road, after.lane) == take(tables.lanes.exit_road, following)
    return jnp.where(binding, (following >= 0) & wrong_road, after.missed_turn)


def _is_at(tables: Tables, agents: Vehicles, stop: Stops, dt: float) -> Flags:
    on_road, to_go = _measure_to_stop(tables, agents, stop)
    on_line = on_road & (to_go < TOLERANCE) & (to_go > -TOLERANCE - jnp.abs(agents.speed) * dt)
    # A point in a junction or beside the lanes has no line, and is reached by coming close.
    lane = take_each(tables.lanes, agents.lane)
    no_line = (stop.road < 0) | lane.in_junction & (stop.fraction == 0)
    close = (agents.x - stop.x) ** 2 + (agents.y - stop.y) ** 2 < TOLERANCE**2
    return on_line | close & (no_line | (lane.exit_road == stop.road))


def _has_crossed(tables: Tables, agents: Vehicles, stop: Stops, path: Path, moved: Values) -> Flags:
    """Returns who has crossed the stop's line, though it may have left that road again."""
    crossed = jnp.zeros_like(agents.active)
    for stretch in path:
        own = (stretch.lane >= 0) & (take(tables.lanes.abreast[:, 0], stretch.lane) == stop.road)
        to_line = stretch.start + stop.fraction * (stretch.end - stretch.start)
        crossed |= own & (to_line > 0) & (to_line <= moved)
    return crossed & ~agents.missed_turn


def _find_ample_time(plans: MissionTables, choices: Stops, origin: Stops, goal: Stops) -> Values:
    """Returns the seconds allowed from a goal to the next, which was drawn for its road."""
    assert plans.ample is not None
    to_end, onward = (take(x, origin.road) for x in plans.ample)
    is_drawn = (take(choices.road, origin.road) == goal.road[:, None]) & (
        take(choices.fraction, origin.road) == goal.fraction[:, None]
    )
    return (1 - origin.fraction) * to_end + jnp.where(is_drawn, onward, ENDLESS).min(axis=1)


def _find_possible(plans: MissionTables, agents: Vehicles) -> Bool[Array, "agents choices"] | None:
    if plans.windows is None:
        return None
    low, high = cut([take(plans.windows[:, end], agents.lane) for end in (0, 1)])
    return (low <= agents.s[:, None]) & (agents.s[:, None] <= high)


def _get_stop(missions: Missions, later: int) -> Any:
    """Returns each agent's stop that comes `later` places after its next one."""
    index = jnp.arange(len(missions.passed), dtype=jnp.int32)
    if missions.stops.x.shape[1] == 1:
        return jax.tree.map(lambda field: field[:, 0], missions.stops)
    column = materialise((missions.passed + later) % missions.count)
    return jax.tree.map(lambda field: take(field, (index, column)), missions.stops)


def _measure_to_stop(tables: Tables, agents: Vehicles, stop: Stops) -> tuple[Flags, Values]:
    """Returns whether each agent is on the stop's road, and if so, the metres to its line."""
    lane = take_each(tables.lanes, agents.lane)
    on_road = (agents.lane >= 0) & ~lane.in_junction & (lane.exit_road == stop.road)
    return on_road, stop.fraction * lane.length - agents.s


def _is_closing(tables: Tables, missions: Missions, agents: Vehicles, stop: Stops) -> Flags:
    on_road, to_go = _measure_to_stop(tables, agents, stop)
    return on_road & (to_go > -TOLERANCE) & ~missions.at_stop
