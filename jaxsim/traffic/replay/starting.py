"""Starts each agent of a cast on its track, once that is on the road and its place is free."""

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxsim.ops import (
    Flags,
    Index,
    Indices,
    Seed,
    cut,
    materialise,
    minimum,
    take,
    take_each,
    where_each,
)
from jaxsim.sim import spawning, starts
from jaxsim.sim.model import Model
from jaxsim.sim.reset import assign_missions
from jaxsim.sim.starts import Start
from jaxsim.state import State, Stops
from jaxsim.traffic.replay import reactions
from jaxsim.traffic.replay.tables import (
    ReplayTables,
    find_points,
    look_up_schedule,
    look_up_vehicles,
)
from jaxsim.traffic.replay.take_over import (
    POSE,
    TAKEN_OVER,
    Replaying,
    choose_recording,
    measure_to_go,
    take_fields,
)
from jaxsim.vehicles import Vehicles

BOX = ("x", "y", "length", "width", "active")
ALSO_TAKEN = ("steering", "acceleration", "against_traffic", "missed_turn", "active", "present")


def await_cast(replay: ReplayTables, map: Index, seed: Seed, start: Start) -> Replaying:
    """Returns the first replay state of a world, in which no agent has yet taken its track."""
    recording, none = choose_recording(replay, map, seed, start)
    track = take(replay.recordings.given, recording)
    begin = jnp.where(track[:1] >= 0, take(replay.tracks.first_entry, track[:1]), 0).sum()
    there, no = look_up_schedule(replay, recording, begin), none >= 0
    return Replaying(
        recording=recording,
        begin=begin.astype(jnp.int32),
        until=jnp.broadcast_to(take(replay.recordings.end, recording), none.shape),
        track=none,
        displacement=jnp.zeros(none.shape, jnp.float32),
        on_record=no,
        aimless=no,
        posed=no,
        shown=there,
        taken=jnp.full_like(there, -1),
        driven=jnp.zeros(there.shape, bool),
        next_track=jnp.where(starts.has_position(start), -1, track),
    )


def start_agents(
    model: Model, replay: ReplayTables, state: State, due: Flags, start: Start | None = None
) -> tuple[State, Replaying, Flags]:
    """Puts the agents that are `due`, and whose time has come, on their tracks.

    Args:
        start: At a reset, what its caller fixed. Everyone is then where the recording has them, so
            nobody waits for room.

    Returns:
        The state, the replay's own state, and which agents have started.
    """
    assert state.expected is not None
    now, agents = state.replay, state.agents
    track, tick = jnp.where(state.expected, now.next_track, -1), now.begin + state.tick
    own, recorded = take_each(replay.tracks, track), look_up_vehicles(replay, track, tick)
    enters = due & ~agents.present & recorded.present & (tick >= own.first_entry)
    enters &= take(replay.points.worth_taking, find_points(replay, track, tick))
    if start is None:
        enters &= ~_is_blocked(state, recorded)
        ids = jnp.where(enters, spawning.renew_ids(agents.id, state.layout), agents.id)
        state = state.replace_agents(id=ids)
    state = take_fields(state, enters, recorded, (*TAKEN_OVER, *POSE, *ALSO_TAKEN))
    state = _give_missions(model, replay, state, track, tick, enters, start or Start())

    is_over = enters | (track >= 0) & (tick >= own.last_entry)
    waiting = jnp.where(is_over, own.next, track)
    # An agent that is late gives up its row to the next track.
    end = take(replay.recordings.end, now.recording)
    needed = jnp.where(waiting >= 0, take(replay.tracks.first_entry, waiting) - 1, end)
    now = now.replace(
        until=jnp.where(enters, needed, now.until),
        track=jnp.where(enters, track, now.track),
        displacement=jnp.where(enters, 0, now.displacement),
        on_record=now.on_record | enters,
        next_track=waiting,
    )
    return state.replace(expected=waiting >= 0), now, enters


def look_up_goals(model: Model, replay: ReplayTables, point: Indices) -> Stops:
    """Returns the stop at each of some points. In a junction, it is at the next road's start."""
    at = take_each(replay.points, point)
    lane = take_each(model.road.tables.lanes, at.lane)
    fraction = jnp.where(lane.in_junction, 0, at.s / jnp.maximum(lane.length, 1e-3))
    return Stops(jnp.where(at.lane >= 0, lane.exit_road, -1), fraction, at.x, at.y)


def _is_blocked(state: State, recorded: Vehicles) -> Flags:
    """Says whose place is taken, or too near, by somebody who does not keep to the recording."""
    others = state.agents
    if state.drivers is not None:
        everyone, own = state.vehicles, state.layout.read_rows("replay", state.vehicles.active)
        active = state.layout.write_rows("replay", everyone.active, own & state.replay.driven)
        others = everyone.replace(active=active)
    entering, others = (
        x.replace(**cut({name: getattr(x, name) for name in BOX}))
        for x in (recorded, jax.lax.stop_gradient(others))
    )
    touches = reactions.is_touched(reactions.measure_gaps(entering, others)) & others.active[None]
    return minimum(materialise(jnp.where(touches, 0, 1).astype(jnp.int32))) == 0


def _give_missions(
    model: Model,
    replay: ReplayTables,
    state: State,
    track: Indices,
    tick: Index,
    which: Flags,
    start: Start,
) -> State:
    if state.missions is None:
        return state
    point, is_chosen = take(replay.tracks.goal_point, track), starts.has_goal(start)
    goal = (point >= 0, look_up_goals(model, replay, point))
    state = assign_missions(model, state, start, which, goal)
    assert state.missions is not None
    missions = state.missions
    total: Array = jnp.where(which & (point < 0) & ~is_chosen, 0, missions.total)
    to_go = jnp.where(is_chosen, 0, measure_to_go(replay, track, tick, point))
    destination = jnp.where(which & (total == 0), -1, state.agents.destination)
    missions = missions.replace(total=total, to_go=where_each(which, to_go, missions.to_go))
    return state.replace(missions=missions).replace_agents(destination=destination)
