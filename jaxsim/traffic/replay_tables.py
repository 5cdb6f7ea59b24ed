"""Resamples recordings to the tick, and lays them out for the device. It runs once, on the host."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil, floor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Float, Int

from jaxsim.arrays import cos_sin
from jaxsim.errors import InputError, unknown_name
from jaxsim.maps.polyline import wrap
from jaxsim.maps.tracks import KINDS, Problem, Recording, Track
from jaxsim.road import RoadMap, tracking
from jaxsim.road.tables import Tables

MOST_POINTS, MOST_CELLS = 1 << 25, 1 << 27
ON_A_TICK = 1e-3  # the part of a tick by which a time in a file may be off
WHEELBASE = 0.6  # of the length
WORTH_TAKING = (1.0, 5.0)  # the least seconds and metres of a track that is drawn for an agent
OWN_ROWS, ROW_KEPT = 128, 30.0  # reactive tracks that each get a row; or seconds that one is kept
AT_ONCE = 4096  # points
FOR_EVER = 1 << 30


@dataclass(frozen=True, eq=False)
class TrackNames:
    """The ids of each map's tracks. JAX hashes it on every call, so the hash is cheap."""

    ids: tuple[tuple[str, ...], ...]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TrackNames) and (self is other or self.ids == other.ids)

    def __hash__(self) -> int:
        return len(self.ids)


class Tracks(struct.PyTreeNode):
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
    worth_taking: Bool[Array, " tracks"]


class Replay(struct.PyTreeNode):
    points: dict[str, Array]  # the fields of `Vehicles` that change, for every tick of every track
    tracks: Tracks
    # Which track each row shows on each tick, or -1. A map's last frame holds only the parked.
    schedule: Int[Array, "frames rows"]
    first_frame: Int[Array, " maps"]
    frames: Int[Array, " maps"]
    first_track: Int[Array, " maps"]
    track_count: Int[Array, " maps"]
    offers: Int[Array, " offers"]  # the tracks that are worth taking, map by map
    first_offer: Int[Array, " maps"]
    offer_count: Int[Array, " maps"]
    given: Int[Array, "maps agents"]  # the track that the scenario gives each agent, or -1
    problems: dict[str, Float[Array, "maps agents"]]  # NaN where there is none; times are ticks
    draws: Bool[Array, " maps"]  # agents with no given track draw one
    names: TrackNames = struct.field(pytree_node=False)
    wheeled: int = struct.field(pytree_node=False)  # of the rows; the rest are pedestrians
    reactive: float = struct.field(pytree_node=False)  # metres from an agent; 0 for never


def laid_out(
    road: RoadMap,
    recordings: Sequence[Recording],
    begins: Sequence[float],
    dt: float,
    agents: int,
    take_over: str | Sequence[str],
    reactive: float,
) -> Replay:
    """One recording for each map, and the time on its clock at tick 0."""
    maps = [_Resampled(*one, dt) for one in zip(recordings, begins, road.origins, strict=True)]
    tracks = [track for one in maps for track in one.tracks]
    if not tracks:
        raise InputError("no track is there on any tick from begin on")
    counts = np.array([len(one.tracks) for one in maps])
    first_track = np.cumsum(counts) - counts
    points, columns = _points_and_tracks(road, tracks, np.repeat(np.arange(len(maps)), counts), dt)
    schedules, wheeled = _schedules(maps, first_track, round(ROW_KEPT / dt) if reactive else 0)
    offers = np.flatnonzero(columns["worth_taking"])
    first_offer, last_offer = (np.searchsorted(offers, first_track + x) for x in (0, counts))
    frames = np.array([len(x) for x in schedules])
    given = np.array([one.given(take_over, agents) for one in maps]).reshape(len(maps), agents)
    problems = [one.problems(agents if take_over == "auto" else 0, agents) for one in maps]
    draws = [take_over == "any" or (take_over == "auto" and not x.problems) for x in recordings]
    arrays: dict[str, Any] = {
        "points": points,
        "tracks": Tracks(**columns),
        "schedule": np.concatenate(schedules),
        "first_frame": np.cumsum(frames) - frames,
        "frames": frames,
        "first_track": first_track,
        "track_count": counts,
        "offers": np.r_[offers, -1],
        "first_offer": first_offer,
        "offer_count": last_offer - first_offer,
        "given": np.where(given >= 0, given + first_track[:, None], -1),
        "problems": {name: np.array([x[name] for x in problems]) for name in problems[0]},
        "draws": np.array(draws),
    }
    narrow = {"f": np.float32, "i": np.int32, "b": np.bool_}
    arrays = jax.tree.map(lambda x: jnp.asarray(x.astype(narrow[x.dtype.kind])), arrays)
    names = TrackNames(tuple(tuple(x.source.id for x in one.tracks) for one in maps))
    return Replay(**arrays, names=names, wheeled=wheeled, reactive=reactive)


@dataclass(frozen=True)
class _Ticks:
    """One track at each tick, in local coordinates."""

    source: Track
    first: int
    pose: Float[np.ndarray, "3 ticks"]

    @property
    def last(self) -> int:
        return FOR_EVER if self.source.parked else self.first + self.pose.shape[1] - 1


class _Resampled:
    def __init__(self, recording: Recording, begin: float, origin: np.ndarray, dt: float) -> None:
        self._recording, self._begin, self._origin, self._dt = recording, begin, origin, dt
        ticks = sum(np.ptp(track.time) / dt for track in recording.tracks)
        last = max((track.time[-1] for track in recording.tracks), default=begin)
        if max(ticks, (last - begin) / dt) > MOST_POINTS:
            raise InputError(
                f"the tracks cover {last - begin:.3g} s and need over {MOST_POINTS} ticks; "
                'if their times are not seconds, name the unit, as in "time (ms)"'
            )
        self.tracks = [x for track in recording.tracks if (x := self._ticks(track))]
        ends = [x.first if x.source.parked else x.last for x in self.tracks]
        self.frames = max(ends, default=0) + 2

    def given(self, take_over: str | Sequence[str], agents: int) -> list[int]:
        ids = [] if isinstance(take_over, str) else list(take_over)
        numbers = {track.source.id: number for number, track in enumerate(self.tracks)}
        for id in ids:
            if id not in numbers:
                raise unknown_name("track to take over", id, numbers)
            if not _drivable(self.tracks[numbers[id]].source):
                raise InputError(f"track {id!r} is parked or on foot, so no agent can drive it")
        chosen = [self.tracks[numbers[id]] for id in ids]
        if chosen and max(x.first for x in chosen) >= min(x.last for x in chosen):
            raise InputError(f"the tracks {', '.join(ids)} are never on the road together")
        return [numbers[id] for id in ids] + [-1] * (agents - len(ids))

    def problems(self, most: int, agents: int) -> dict[str, Float[np.ndarray, " agents"]]:
        names = ("tick", "x", "y", "heading", "speed", "goal_x", "goal_y", "deadline")
        table = np.full((agents, len(names)), np.nan)
        for row, problem in zip(table, self._recording.problems[:most], strict=False):
            row[:] = self._problem(problem)
        return dict(zip(names, table.T, strict=True))

    def _problem(self, problem: Problem) -> list[float]:
        deadline = np.nan if problem.deadline is None else problem.deadline
        tick, end = np.round((np.array([problem.time, deadline]) - self._begin) / self._dt)
        start, goal = (
            np.array([(problem.x, problem.y), problem.goal or (np.nan,) * 2]) - self._origin
        )
        return [max(tick, 0), *start, problem.heading, problem.speed, *goal, end]

    def _ticks(self, track: Track) -> _Ticks | None:
        from scipy.interpolate import PchipInterpolator

        times = (track.time - self._begin) / self._dt
        first, last = max(0, ceil(times[0] - ON_A_TICK)), floor(times[-1] + ON_A_TICK)
        pose = np.stack([track.x - self._origin[0], track.y - self._origin[1], track.heading])
        if track.parked or (len(times) == 1 and first == last):
            return _Ticks(track, first, pose[:, :1])
        if last < first:
            return None
        pose[2] = np.unwrap(pose[2])
        # It passes through every sample, and never overshoots between two.
        curve = PchipInterpolator(times, pose, axis=1)
        return _Ticks(track, first, curve(np.clip(np.arange(first, last + 1), *times[[0, -1]])))


def _drivable(track: Track) -> bool:
    return not track.parked and track.kind != "pedestrian"


def _motion(track: _Ticks, dt: float) -> dict[str, Float[np.ndarray, " ticks"]]:
    """Speed comes from the positions, so that it always matches them."""

    def rate(values: np.ndarray) -> np.ndarray:
        return np.gradient(values, dt) if len(values) > 1 else np.zeros(1)

    x, y, heading = track.pose
    velocity = rate(x + 1j * y)
    speed = np.copysign(abs(velocity), (velocity * np.exp(-1j * heading)).real)
    curvature = rate(heading) * speed / np.maximum(speed**2, 1)
    return {
        "x": x,
        "y": y,
        "heading": wrap(heading),
        "speed": speed,
        "acceleration": rate(speed),
        "steering": np.clip(np.arctan(WHEELBASE * track.source.length * curvature), -0.6, 0.6),
    }


def _points_and_tracks(
    road: RoadMap, tracks: list[_Ticks], map: np.ndarray, dt: float
) -> tuple[dict[str, Any], dict[str, Any]]:
    motions = [_motion(track, dt) for track in tracks]
    points = {name: np.concatenate([x[name] for x in motions]) for name in motions[0]}
    counts = np.array([track.pose.shape[1] for track in tracks])
    first, sources = np.cumsum(counts) - counts, [track.source for track in tracks]
    lanes = _on_lanes(road.tables, points, np.repeat(map, counts))
    if (lanes["lane"] < 0).all():
        raise InputError(
            "no track comes near a lane; positions must be in the coordinates of the map's file"
        )
    walks = np.repeat([source.kind == "pedestrian" for source in sources], counts)
    points |= {k: np.where(walks, -1 if k == "lane" else 0, x) for k, x in lanes.items()}
    last_lane = points["lane"][first + counts - 1]
    ratio = points["speed"] / np.where(points["speed_limit"] > 0, points["speed_limit"], np.inf)
    drivable = np.array([_drivable(source) for source in sources])
    metres = np.add.reduceat(np.abs(points["speed"]) * dt, first)
    long_enough = ((counts - 1) * dt >= WORTH_TAKING[0]) & (metres >= WORTH_TAKING[1])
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
        "worth_taking": drivable & long_enough & (points["lane"][first] >= 0),
    }


@jax.jit
def _best_fits(tables: Tables, x: Array, y: Array, heading: Array, map: Array) -> Any:
    fit = jax.vmap(tracking.best_fit, (None, 0, 0))
    cos, sin = cos_sin(heading)
    return vars(fit(tables, (x, y, cos, sin), map))


def _on_lanes(tables: Tables, points: dict[str, Any], map: np.ndarray) -> dict[str, np.ndarray]:
    columns = [*(np.float32(points[name]) for name in ("x", "y", "heading")), np.int32(map)]
    chunks = [np.resize(x, (-(-len(map) // AT_ONCE), AT_ONCE)) for x in columns]
    found = jax.device_get([_best_fits(tables, *chunk) for chunk in zip(*chunks, strict=True)])
    return {name: np.concatenate([x[name] for x in found])[: len(map)] for name in found[0]}


def _schedules(
    maps: list[_Resampled], first_track: np.ndarray, kept: int
) -> tuple[list[Int[np.ndarray, "frames rows"]], int]:
    """Also gives the number of rows for vehicles. A row stays empty for `kept` ticks more."""
    walks = [np.array([x.source.kind == "pedestrian" for x in one.tracks], bool) for one in maps]
    rows = [np.zeros(len(one.tracks), int) for one in maps]
    counts = [0, 0]
    for on_foot in (False, True):
        for one, walkers, row in zip(maps, walks, rows, strict=True):
            own = np.flatnonzero(walkers == on_foot)
            gap = 0 if on_foot else FOR_EVER if kept and len(own) <= OWN_ROWS else kept
            taken = _rows([one.tracks[number] for number in own], gap)
            row[own] = taken + counts[0] * on_foot
            counts[on_foot] = max(counts[on_foot], int(taken.max(initial=-1)) + 1)
    if sum(one.frames for one in maps) * sum(counts) > MOST_CELLS:
        raise InputError(f"the tracks need over {MOST_CELLS} ticks × rows; use a part of them")
    schedules = [np.full((one.frames, sum(counts)), -1, np.int32) for one in maps]
    for one, schedule, row, first in zip(maps, schedules, rows, first_track, strict=True):
        for number, track in enumerate(one.tracks):
            schedule[track.first : track.last + 1, row[number]] = first + number
    return schedules, counts[0]


def _rows(tracks: list[_Ticks], gap: int) -> Int[np.ndarray, " tracks"]:
    """As few as will do. A row is empty between two tracks, so no vehicle seems to jump."""
    rows = np.zeros(len(tracks), int)
    busy: list[tuple[int, int]] = []
    for number in np.argsort([track.first for track in tracks], kind="stable").tolist():
        is_free = busy and busy[0][0] < tracks[number].first
        rows[number] = heapq.heappop(busy)[1] if is_free else len(busy)
        heapq.heappush(busy, (tracks[number].last + 1 + gap, int(rows[number])))
    return rows
