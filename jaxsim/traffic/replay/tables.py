"""Lays recordings out for the device, once and on the host, and looks tracks up in those tables."""

import heapq
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Float, Int

from jaxsim.errors import InputError
from jaxsim.logs.tracks import KINDS, GoalState, Recording, Track
from jaxsim.ops import Index, Indices, cos_sin, materialise, mix, take, take_each
from jaxsim.road import RoadMap, conflicts, tracking
from jaxsim.road.tables import Tables
from jaxsim.signals import programs
from jaxsim.sim import spawning
from jaxsim.traffic.replay.goal_states import GoalStates, tabulate
from jaxsim.traffic.replay.resampling import (
    FOR_EVER,
    WHEELBASE,
    Resampled,
    Ticks,
    derive_motion,
    is_drivable,
)
from jaxsim.vehicles import Vehicles, population

MOST_CELLS = 1 << 27
WORTH_TAKING = (1.0, 5.0)  # the least seconds and metres of a track that is drawn for an agent
OWN_ROWS, ROW_KEPT = 128, 30.0  # reactive tracks that each get a row; or seconds that one is kept
ALSO = ("metres_left", "worth_taking")
AT_ONCE = 4096  # points


@dataclass(frozen=True, eq=False)
class TrackNames:
    """The ids of each map's tracks. JAX hashes it on every call, so the hash is cheap."""

    ids: tuple[tuple[str, ...], ...]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TrackNames) and (self is other or self.ids == other.ids)

    def __hash__(self) -> int:
        return len(self.ids)


class Tracks(struct.PyTreeNode):
    """What stays the same over each track of all the recordings."""

    first_point: Int[Array, " tracks"]
    points: Int[Array, " tracks"]
    first_tick: Int[Array, " tracks"]
    last_tick: Int[Array, " tracks"]
    length: Float[Array, " tracks"]
    width: Float[Array, " tracks"]
    kind: Int[Array, " tracks"]
    destination: Int[Array, " tracks"]  # the road that it ends on
    speed_factor: Float[Array, " tracks"]  # its most, of the limit; at least 1
    drivable: Bool[Array, " tracks"]  # on wheels, and not parked


class ReplayTables(struct.PyTreeNode):
    """Every recording of every map. A map with no recording has an empty one."""

    first_recording: Int[Array, " maps+1"]
    points: dict[str, Array]  # by track and tick: fields of `Vehicles`, and those of `ALSO`
    tracks: Tracks
    # The track in each row on each tick, or -1. A recording's last frame holds only the parked.
    schedule: Int[Array, "frames rows"]
    first_frame: Int[Array, " recordings"]
    frames: Int[Array, " recordings"]
    end: Int[Array, " recordings"]  # the last tick on which anything moves
    first_track: Int[Array, " recordings+1"]
    is_empty: Bool[Array, " recordings"]
    cycle_positions: Int[Array, "recordings signals"]  # of the signals, on its tick 0
    offers: Int[Array, " offers"]  # the tracks that are worth taking, recording by recording
    first_offer: Int[Array, " recordings"]
    offer_count: Int[Array, " recordings"]
    given: Int[Array, "recordings agents"]  # the track that the scenario gives each agent, or -1
    problems: dict[
        str, Float[Array, "recordings agents"]
    ]  # NaN where there is none; times are ticks
    goals: GoalStates | None
    goal_row: Int[Array, "recordings agents"]  # of each agent's problem in `goals`, or -1
    draws: Bool[Array, " recordings"]  # agents with no given track draw one
    names: TrackNames = struct.field(pytree_node=False)
    wheeled: int = struct.field(pytree_node=False)  # of the rows; the rest are pedestrians
    most_recordings: int = struct.field(pytree_node=False)  # of one map
    long_vehicles: bool = struct.field(pytree_node=False)
    reactive: float = struct.field(pytree_node=False)  # metres from an agent; 0 for never


def build_replay_tables(
    road: RoadMap,
    of_maps: Sequence[Sequence[Recording]],
    begin: float | None,
    dt: float,
    agents: int,
    take_over: str | Sequence[str],
    reactive: float,
    keeps_rows: bool,
) -> ReplayTables:
    """Returns the tables of the recordings that each map has.

    Args:
        begin: The time on their clocks at tick 0. By default, each begins with its first track.
        keeps_rows: The rules may drive a vehicle on after its track, so it needs its row longer.
    """
    recordings = [recording for own in of_maps for recording in own]
    map_of = np.repeat(np.arange(len(of_maps)), [len(own) for own in of_maps])
    begins = [x.first_time if begin is None else begin for x in recordings]
    sampled = [
        Resampled(*one, dt) for one in zip(recordings, begins, road.origins[map_of], strict=True)
    ]
    tracks = [track for one in sampled for track in one.tracks]
    counts = np.array([len(one.tracks) for one in sampled])
    first_track = np.cumsum(counts) - counts
    of_map = np.repeat(map_of, counts)
    points, columns = (
        _tabulate_tracks(road, tracks, of_map, dt) if tracks else _make_empty(road, dt)
    )
    schedules, wheeled = _make_schedules(
        sampled, first_track, round(ROW_KEPT / dt) if keeps_rows else 0
    )
    offers = np.flatnonzero(points["worth_taking"][columns["first_point"]])
    first_offer, last_offer = (np.searchsorted(offers, first_track + x) for x in (0, counts))
    frames = np.array([len(x) for x in schedules])
    given = np.array([one.given(take_over, agents) for one in sampled], int)
    posed = agents if take_over == "auto" else 0
    problems = [one.problems(posed, agents) for one in sampled]
    goals: list[list[GoalState]] = []
    goal_row = np.full((len(sampled), agents), -1)
    for number, one in enumerate(sampled):
        for agent, states in enumerate(one.goal_states(posed)):
            if states:
                goal_row[number, agent] = len(goals)
                goals.append(states)
    draws = [take_over == "any" or (take_over == "auto" and not x.problems) for x in recordings]
    arrays: dict[str, Any] = {
        "points": points,
        "tracks": Tracks(**columns),
        "schedule": np.concatenate(schedules),
        "first_frame": np.cumsum(frames) - frames,
        "frames": frames,
        "end": np.array([one.end for one in sampled]),
        "first_recording": np.searchsorted(map_of, np.arange(len(of_maps) + 1)),
        "first_track": np.r_[first_track, len(tracks)],
        "is_empty": np.array([not x.tracks and not x.problems for x in recordings]),
        "cycle_positions": programs.find_cycle_positions([road.graphs[n] for n in map_of], begins),
        "offers": np.r_[offers, -1],
        "first_offer": first_offer,
        "offer_count": last_offer - first_offer,
        "given": np.where(given >= 0, given + first_track[:, None], -1),
        "problems": {name: np.array([x[name] for x in problems]) for name in problems[0]},
        "goals": tabulate(goals, dt) if goals else None,
        "goal_row": goal_row,
        "draws": np.array(draws),
    }
    narrow = {"f": np.float32, "i": np.int32, "b": np.bool_}
    arrays = jax.tree.map(lambda x: jnp.asarray(x.astype(narrow[x.dtype.kind])), arrays)
    ids = np.array([track.source.id for track in tracks], object)
    names = TrackNames(tuple(tuple(ids[of_map == n]) for n in range(len(of_maps))))
    is_long = bool(conflicts.is_long(columns["length"].max(), columns["width"].max()))
    return ReplayTables(
        **arrays,
        names=names,
        wheeled=wheeled,
        most_recordings=max(map(len, of_maps)),
        long_vehicles=is_long,
        reactive=reactive,
    )


def _tabulate_tracks(
    road: RoadMap, tracks: list[Ticks], map: np.ndarray, dt: float
) -> tuple[dict[str, Any], dict[str, Any]]:
    motions = [derive_motion(track, dt) for track in tracks]
    points = {name: np.concatenate([x[name] for x in motions]) for name in motions[0]}
    counts = np.array([track.pose.shape[1] for track in tracks])
    first, sources = np.cumsum(counts) - counts, [track.source for track in tracks]
    lanes = _place_on_lanes(road.tables, points, np.repeat(map, counts))
    walks = np.repeat([source.kind == "pedestrian" for source in sources], counts)
    drivable = np.array([is_drivable(source) for source in sources])
    moving = np.repeat(drivable, counts)
    _check_near_lanes(lanes["lane"][moving] < 0, np.repeat(map, counts)[moving])
    points |= {k: np.where(walks, -1 if k == "lane" else 0, x) for k, x in lanes.items()}
    last_lane = points["lane"][first + counts - 1]
    ratio = points["speed"] / np.where(points["speed_limit"] > 0, points["speed_limit"], np.inf)
    seconds_left = (np.repeat(first + counts - 1, counts) - np.arange(counts.sum())) * dt
    long_enough = (seconds_left >= WORTH_TAKING[0]) & (points["metres_left"] >= WORTH_TAKING[1])
    points["worth_taking"] = moving & long_enough & (points["lane"] >= 0)
    return points, {
        "first_point": first,
        "points": counts,
        "first_tick": np.array([track.first for track in tracks]),
        "last_tick": np.array([track.last for track in tracks]),
        "length": np.array([source.length for source in sources], float),
        "width": np.array([source.width for source in sources], float),
        "kind": np.array([KINDS.index(source.kind) for source in sources]),
        "destination": np.where(
            last_lane < 0, -1, np.asarray(road.tables.lanes.exit_road)[last_lane]
        ),
        "speed_factor": np.maximum(np.maximum.reduceat(ratio, first), 1),
        "drivable": drivable,
    }


def _make_empty(road: RoadMap, dt: float) -> tuple[dict[str, Any], dict[str, Any]]:
    """Tables cannot be empty, so these hold one track that no row ever shows."""
    zero = np.zeros(1)
    track = Track(id="", time=zero, x=zero, y=zero, heading=zero, length=1, width=1, parked=True)
    return _tabulate_tracks(road, [Ticks(track, 0, np.zeros((3, 1)))], np.zeros(1, int), dt)


def _check_near_lanes(astray: Bool[np.ndarray, " points"], map: Int[np.ndarray, " points"]) -> None:
    hint = "positions must be in the coordinates of the map's file"
    for number in np.unique(map):
        if (share := astray[map == number].mean()) == 1:
            raise InputError(f"no track comes near a lane of map {number}; {hint}")
        if share > 0.5:
            far = f"{share:.0%} of the tracks' points are far from the lanes of map {number}"
            warnings.warn(f"{far}; {hint}", stacklevel=2)


@jax.jit
def _find_best_fits(tables: Tables, x: Array, y: Array, heading: Array, map: Array) -> Any:
    fit = jax.vmap(tracking.find_best_fit, (None, 0, 0))
    cos, sin = cos_sin(heading)
    return vars(fit(tables, (x, y, cos, sin), map))


def _place_on_lanes(
    tables: Tables, points: dict[str, Any], map: np.ndarray
) -> dict[str, np.ndarray]:
    columns = [*(np.float32(points[name]) for name in ("x", "y", "heading")), np.int32(map)]
    chunks = [np.resize(x, (-(-len(map) // AT_ONCE), AT_ONCE)) for x in columns]
    found = jax.device_get([_find_best_fits(tables, *chunk) for chunk in zip(*chunks, strict=True)])
    return {name: np.concatenate([x[name] for x in found])[: len(map)] for name in found[0]}


def _make_schedules(
    maps: list[Resampled], first_track: np.ndarray, kept: int
) -> tuple[list[Int[np.ndarray, "frames rows"]], int]:
    """Returns each recording's track for each tick and row, and how many rows are for vehicles."""
    walks = [np.array([x.source.kind == "pedestrian" for x in one.tracks], bool) for one in maps]
    rows = [np.zeros(len(one.tracks), int) for one in maps]
    counts = [int(not any(one.tracks for one in maps)), 0]
    for on_foot in (False, True):
        for one, walkers, row in zip(maps, walks, rows, strict=True):
            own = np.flatnonzero(walkers == on_foot)
            gap = 0 if on_foot else FOR_EVER if kept and len(own) <= OWN_ROWS else kept
            taken = _deal_rows([one.tracks[number] for number in own], gap)
            row[own] = taken + counts[0] * on_foot
            counts[on_foot] = max(counts[on_foot], int(taken.max(initial=-1)) + 1)
    if sum(one.frames for one in maps) * sum(counts) > MOST_CELLS:
        raise InputError(f"the tracks need over {MOST_CELLS} ticks × rows; use a part of them")
    schedules = [np.full((one.frames, sum(counts)), -1, np.int32) for one in maps]
    for one, schedule, row, first in zip(maps, schedules, rows, first_track, strict=True):
        for number, track in enumerate(one.tracks):
            schedule[track.first : track.last + 1, row[number]] = first + number
    return schedules, counts[0]


def _deal_rows(tracks: list[Ticks], gap: int) -> Int[np.ndarray, " tracks"]:
    """Deals tracks into as few rows as will do. A row stays empty for `gap` ticks and one more."""
    rows = np.zeros(len(tracks), int)
    busy: list[tuple[int, int]] = []
    for number in np.argsort([track.first for track in tracks], kind="stable").tolist():
        is_free = busy and busy[0][0] < tracks[number].first
        rows[number] = heapq.heappop(busy)[1] if is_free else len(busy)
        heapq.heappush(busy, (tracks[number].last + 1 + gap, int(rows[number])))
    return rows


def look_up_vehicles(replay: ReplayTables, track: Indices, tick: Index) -> Vehicles:
    """Returns each track's vehicle on a tick. Outside the track, it is at an end and absent."""
    own = take_each(replay.tracks, track := materialise(track))
    point = find_points(replay, track, tick)
    now = {name: take(x, point) for name, x in replay.points.items() if name not in ALSO}
    position = tracking.LanePosition(
        **{x: now.pop(x) for x in tracking.LanePosition.__annotations__}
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


def look_up_schedule(replay: ReplayTables, recording: Index, tick: Index) -> Indices:
    """Returns the track that each row shows on a tick, or -1."""
    last = take(replay.frames, recording) - 1
    return take(replay.schedule, take(replay.first_frame, recording) + jnp.minimum(tick, last))
