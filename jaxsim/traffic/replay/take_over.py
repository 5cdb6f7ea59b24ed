"""Decides which recording a world replays, when it starts, and whose place each agent takes."""

from collections.abc import Iterable
from typing import Any

import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Float, Int

from jaxsim.ops import (
    Flags,
    Index,
    Indices,
    Seed,
    Values,
    find_first,
    find_smallest,
    mix,
    take,
    take_each,
    to_uniform,
)
from jaxsim.road import tracking
from jaxsim.sim import starts
from jaxsim.sim.starts import Start
from jaxsim.state import State
from jaxsim.traffic.replay.resampling import FOR_EVER
from jaxsim.traffic.replay.tables import (
    ReplayTables,
    find_points,
    look_up_schedule,
    look_up_vehicles,
)
from jaxsim.vehicles import Vehicles

TRACK_SALT, RECORDING_SALT = 5, 6
SHORT_CUT = (0.2, 5.0)  # the share and the metres of a track that an agent may save
TAKEN_OVER = ("length", "width", "wheelbase", "kind")  # an agent keeps its own limits
POSE = ("x", "y", "heading", "speed", *tracking.LanePosition.__annotations__)


class Replaying(struct.PyTreeNode):
    """How a world stands against its recording, in whose ticks it counts. It is `state.replay`."""

    recording: Index  # counted across all the maps
    begin: Index  # the tick on which the world started
    until: Int[Array, " agents"]  # the tick on which each agent's episode is cut short
    track: Int[Array, " agents"]  # the track that it has taken over, across all the maps; or -1
    displacement: Float[Array, " agents"]  # its metres from that track, when last `on_record`
    on_record: Bool[Array, " agents"]  # its track is still going
    aimless: Bool[Array, " agents"]  # its planning problem names no place
    posed: Bool[Array, " agents"]  # it is to reach one of its planning problem's goal states
    shown: Int[Array, " rows"]  # the track that is in each of the source's rows, or last was
    taken: Int[Array, " rows"]  # the last track of that row whose place an agent took, or -1
    driven: Bool[Array, " rows"]  # the rules drive it, not the recording
    next_track: Int[Array, " agents"] | None = None  # in a cast, the one that each waits for, or -1
    seats: Any = None  # what a policy at the wheel of the rows that are `driven` remembers


def cast_agents(
    replay: ReplayTables, state: State, seed: Seed, start: Start
) -> tuple[Replaying, Start]:
    """Returns the first replay state of a world, and `start` with the agents' poses filled in."""
    recording, chosen = choose_recording(replay, state.map, seed, start)
    track = jnp.where(chosen >= 0, chosen, take(replay.recordings.given, recording))
    problem = {name: take(x, recording) for name, x in replay.recordings.problems.items()}
    is_open = ~jnp.broadcast_to(starts.has_position(start), track.shape)
    is_open &= np.arange(len(track)) < state.layout.starters
    track, begin = _draw_first_tracks(replay, recording, seed, track, is_open)
    posed = is_open & (track < 0) & starts.is_given(problem["x"])
    posed_at = jnp.where(posed, problem["tick"], 0).max(initial=0).astype(jnp.int32)
    begin = jnp.where((track >= 0).any(), begin, posed_at)

    now, last = (look_up_vehicles(replay, track, tick) for tick in (begin, jnp.int32(FOR_EVER)))
    repeats = jnp.tril(track[:, None] == track[None], -1).any(axis=1)
    track = jnp.where(now.present & take(replay.tracks.drivable, track) & ~repeats, track, -1)
    recorded = vars(now) | {"goal_x": last.x, "goal_y": last.y}
    filled = {}
    for name in ("x", "y", "heading", "speed", "goal_x", "goal_y"):
        own = jnp.where(track >= 0, recorded[name], jnp.where(posed, problem[name], jnp.nan))
        filled[name] = starts.fill_missing(getattr(start, name), own)
    has_deadline, end = (
        posed & starts.is_given(problem["deadline"]),
        take(replay.recordings.end, recording),
    )
    has_states = replay.goal_row is not None and take(replay.goal_row, recording) >= 0
    there = look_up_schedule(replay, recording, begin)
    is_taken = (there[:, None] == track[None]).any(axis=1)
    return Replaying(
        recording=recording,
        begin=begin,
        until=jnp.where(has_deadline, problem["deadline"].astype(jnp.int32), end),
        track=track,
        displacement=jnp.zeros(track.shape, jnp.float32),
        on_record=track >= 0,
        aimless=posed & ~starts.is_given(filled["goal_x"]),
        posed=posed & has_states & ~starts.has_goal(start),
        shown=jnp.where(is_taken, -1, there),
        taken=jnp.where(is_taken, there, -1),
        driven=jnp.zeros(there.shape, bool),
    ), start.replace(**filled)


def draw_rows(
    replay: ReplayTables, there: Indices, tick: Index, seed: Seed, wants: Flags
) -> tuple[Indices, Flags]:
    """Draws a row for each agent that `wants` one, among those whose tracks are worth taking.

    Args:
        there: The track in each row, or -1 for a row that is not on offer.

    Returns:
        The rows, and which agents have one.
    """
    fits = (there >= 0) & take(replay.points.worth_taking, find_points(replay, there, tick))
    row, found = find_smallest(to_uniform(mix(mix(seed, TRACK_SALT), there)), fits, len(wants))
    place = jnp.cumsum(wants, dtype=jnp.int32) - 1
    return row[place], wants & found[place]


def measure_to_go(
    replay: ReplayTables, track: Indices, tick: Index, goal: Indices | None = None
) -> Values:
    """Returns the metres that each agent must drive before its track's end, or `goal`, counts."""
    metres = take(replay.points.metres_left, find_points(replay, track, tick))
    if goal is not None:
        metres -= take(replay.points.metres_left, goal)
    return jnp.where(track >= 0, metres * (1 - SHORT_CUT[0]) - SHORT_CUT[1], 0)


def take_fields(state: State, which: Flags, recorded: Vehicles, names: Iterable[str]) -> State:
    """Returns the state with these fields of some agents as they are in `recorded`."""
    agents = state.agents
    return state.replace_agents(
        **{x: jnp.where(which, getattr(recorded, x), getattr(agents, x)) for x in names}
    )


def choose_recording(
    replay: ReplayTables, map: Index, seed: Seed, start: Start
) -> tuple[Index, Indices]:
    """Returns one of the map's recordings, and the tracks in it that `start` chooses, or -1."""
    first, count = take(replay.first_recording, map), take(replay.recording_count, map)
    number = (mix(seed, RECORDING_SALT) >> 1).astype(jnp.int32) % count
    if start.recording is not None:
        given = jnp.asarray(start.recording)
        number = jnp.where((given >= 0) & (given < count), given, number)
    recording, track = first + number, jnp.full(replay.recordings.given.shape[1], -1, jnp.int32)
    if start.track is None or not len(track):
        return recording, track
    last = take_each(replay.recordings, first + count - 1)
    track = take(replay.recordings.first_track, first) + jnp.asarray(start.track)
    known = (jnp.asarray(start.track) >= 0) & (track < last.first_track + last.tracks)
    own = take(replay.tracks.recording, track)
    recording = jnp.where(known.any(), take(own, find_first(known)), recording)
    return recording, jnp.where(known & (own == recording), track, -1)


def _draw_first_tracks(
    replay: ReplayTables, recording: Index, seed: Seed, track: Indices, is_open: Flags
) -> tuple[Indices, Index]:
    """Lets the first agent draw any track, and the others those on the road as that one starts."""
    track, count = jnp.where(is_open, track, -1), take(replay.recordings.offers, recording)
    wants = is_open & (track < 0) & take(replay.recordings.draws, recording) & (count > 0)
    choice = (mix(seed, TRACK_SALT) >> 1).astype(jnp.int32) % jnp.maximum(count, 1)
    leads = wants & (jnp.cumsum(wants, dtype=jnp.int32) == 1) & (track < 0).all()
    offer = take(replay.offers, take(replay.recordings.first_offer, recording) + choice)
    track = jnp.where(leads, offer, track)
    begin = jnp.where(track >= 0, take(replay.tracks.first_tick, track), 0).max(initial=0)
    if len(track) < 2:
        return track, begin
    there = look_up_schedule(replay, recording, begin)
    there = jnp.where((there[:, None] == track[None]).any(axis=1), -1, there)
    row, found = draw_rows(replay, there, begin, seed, wants & ~leads)
    return jnp.where(found, take(there, row), track), begin
