"""The tables that recordings are laid out in, and the lookups that a step makes in them."""

import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float, Int

from jaxsim.ops import Flags, Index, Indices, materialise, mix, take, take_each
from jaxsim.road import tracking
from jaxsim.road.joining import points_to
from jaxsim.sim import spawning
from jaxsim.traffic.replay.goal_states import GoalStates
from jaxsim.traffic.replay.resampling import WHEELBASE
from jaxsim.vehicles import Vehicles, population

MOTION = ("x", "y", "heading", "speed", "acceleration", "steering")


class Points(struct.PyTreeNode, kw_only=True):
    """Each track on each of its ticks. All but the last three are fields of `Vehicles`."""

    x: Float[Array, " points"]
    y: Float[Array, " points"]
    heading: Float[Array, " points"]
    speed: Float[Array, " points"]
    acceleration: Float[Array, " points"]
    steering: Float[Array, " points"]
    lane: Int[Array, " points"] = points_to("lanes")
    s: Float[Array, " points"]
    offset: Float[Array, " points"]
    lane_heading: Float[Array, " points"]
    lane_width: Float[Array, " points"]
    speed_limit: Float[Array, " points"]
    deck: Int[Array, " points"]
    metres_left: Float[Array, " points"]
    seen: Bool[Array, " points"]  # it is false where a gap in the track has been bridged
    worth_taking: Bool[Array, " points"]  # an agent may start here


class Tracks(struct.PyTreeNode, kw_only=True):
    """What stays the same over each track."""

    recording: Int[Array, " tracks"] = points_to("recordings")
    first_point: Int[Array, " tracks"] = points_to("points")
    points: Int[Array, " tracks"]
    first_tick: Int[Array, " tracks"]
    last_tick: Int[Array, " tracks"]
    length: Float[Array, " tracks"]
    width: Float[Array, " tracks"]
    kind: Int[Array, " tracks"]
    speed_factor: Float[Array, " tracks"]  # its most, of the limit; at least 1
    drivable: Bool[Array, " tracks"]  # on wheels, and not parked
    reacts: Bool[Array, " tracks"]  # it may leave the recording, and be driven
    destination: Int[Array, " tracks"] = points_to("lanes")  # the road that it ends on
    # The rest are for the tracks of a cast: see `traffic.replay.casting`.
    goal_point: Int[Array, " tracks"] = points_to("points")  # -1 if it is to have no goal
    first_entry: Int[Array, " tracks"]  # the first and last ticks on which its agent may start
    last_entry: Int[Array, " tracks"]
    next: Int[Array, " tracks"] = points_to("tracks")  # the one that its agent takes afterwards


class Recordings(struct.PyTreeNode, kw_only=True):
    """What holds for each whole recording."""

    first_frame: Int[Array, " recordings"] = points_to("schedule")
    frames: Int[Array, " recordings"]
    end: Int[Array, " recordings"]  # the last tick on which anything moves
    first_track: Int[Array, " recordings"] = points_to("tracks")
    tracks: Int[Array, " recordings"]
    is_empty: Bool[Array, " recordings"]
    cycle_positions: Int[Array, "recordings signals"]  # of the signals, on its tick 0
    first_offer: Int[Array, " recordings"] = points_to("offers")
    offers: Int[Array, " recordings"]
    draws: Bool[Array, " recordings"]  # agents with no given track draw one
    given: Int[Array, "recordings agents"] = points_to("tracks")  # each agent's first, or -1
    problems: dict[str, Float[Array, "recordings agents"]]  # NaN for none; times are ticks


class ReplayTables(struct.PyTreeNode, kw_only=True):
    """Every recording of every map. A map with no recording has an empty one."""

    first_recording: Int[Array, " maps"] = points_to("recordings")
    recording_count: Int[Array, " maps"]
    recordings: Recordings
    tracks: Tracks
    points: Points
    # The track in each row on each tick, or -1. A recording's last frame holds only the parked.
    schedule: Int[Array, "frames vehicles"] = points_to("tracks")
    walkers: Int[Array, "frames pedestrians"] = points_to("tracks")
    offers: Int[Array, " offers"] = points_to("tracks")  # those that are worth taking
    long_vehicles: bool = struct.field(pytree_node=False)
    has_gaps: bool = struct.field(pytree_node=False)
    goals: GoalStates | None = None
    goal_row: Int[Array, "recordings agents"] | None = None  # of each agent's problem, or -1


def look_up_vehicles(replay: ReplayTables, track: Indices, tick: Index) -> Vehicles:
    """Returns each track's vehicle on a tick. Outside the track, it is at an end and absent."""
    own = take_each(replay.tracks, track := materialise(track))
    point = find_points(replay, track, tick)
    at = take_each(replay.points, point)
    now = {name: getattr(at, name) for name in MOTION}
    position = tracking.LanePosition(
        *(getattr(at, x) for x in tracking.LanePosition.__annotations__)
    )
    size = {"length": own.length, "width": own.width, "wheelbase": WHEELBASE * own.length}
    body, seeds = population.look_up_bodies(own.kind) | size, mix(jnp.uint32(0), track)
    there = (track >= 0) & (tick >= own.first_tick) & (tick <= own.last_tick)
    return spawning.make_standing(position, now["x"], now["y"], body, seeds).replace(
        **now, kind=own.kind, destination=own.destination, active=there, present=there
    )


def find_points(replay: ReplayTables, track: Indices, tick: Index) -> Indices:
    """Returns the row of `ReplayTables.points` for each track on a tick."""
    own = take_each(replay.tracks, track)
    return materialise(own.first_point + jnp.clip(tick - own.first_tick, 0, own.points - 1))


def is_seen(replay: ReplayTables, track: Indices, tick: Index) -> Flags:
    """Says which tracks are not in a gap on a tick."""
    if not replay.has_gaps:
        return jnp.ones(track.shape, bool)
    return take(replay.points.seen, find_points(replay, track, tick))


def look_up_schedule(replay: ReplayTables, recording: Index, tick: Index) -> Indices:
    """Returns the track that each row shows on a tick, or -1."""
    own = take_each(replay.recordings, recording)
    frame = own.first_frame + jnp.minimum(tick, own.frames - 1)
    return jnp.concatenate([take(x, frame) for x in (replay.schedule, replay.walkers) if x.size])
