"""Lays recordings out as `ReplayTables`, once and on the host."""

import heapq
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Int

from jaxsim.errors import InputError
from jaxsim.logs import facts
from jaxsim.logs.tracks import KINDS, GoalState, Recording
from jaxsim.maps import Signal
from jaxsim.road import RoadMap, conflicts
from jaxsim.road.joining import join_tables, measure_tables
from jaxsim.road.tables import Tables, make_table
from jaxsim.signals import programs
from jaxsim.traffic.replay import casting
from jaxsim.traffic.replay.goal_states import tabulate
from jaxsim.traffic.replay.placing import Placer, find_heights
from jaxsim.traffic.replay.resampling import FOR_EVER, Resampled, Ticks, derive_motion, is_drivable
from jaxsim.traffic.replay.tables import MOTION, Points, Recordings, ReplayTables, Tracks

MOST_CELLS = 1 << 27
ROW_KEPT = 30.0  # seconds for which a shared row waits for a vehicle that the rules drive on

TrackIds = tuple[tuple[str, ...], ...]  # of each map


class ReplayOptions(NamedTuple):
    """The settings that shape the tables."""

    dt: float
    agents: int
    starters: int  # the agents that do not wait for a hand-over zone
    take_over: str | tuple[str, ...]
    keeps_rows: bool  # a vehicle may be driven on after its track, so it needs its row for longer

    @property
    def has_cast(self) -> bool:
        return self.take_over in (*casting.CASTS, casting.PRESENT)


def build_replay_tables(
    road: RoadMap,
    of_maps: Sequence[Sequence[Recording]],
    begin: float | None,
    options: ReplayOptions,
) -> tuple[ReplayTables, TrackIds]:
    """Returns the tables of the recordings that each map has, on the device, and their tracks' ids.

    Args:
        begin: The time on their clocks at tick 0. By default, each begins with its first track.
    """
    tables, parts, ids = jax.device_get(road.tables), list[ReplayTables](), []
    placer = Placer(road.tables, find_heights(road.graphs, tables))
    goals: list[list[GoalState]] = []
    goal_row = np.full((sum(map(len, of_maps)), options.agents), -1, np.int32)
    for map_number, own in enumerate(of_maps):
        origin, signals = road.origins[map_number], road.graphs[map_number].signals
        sampled = [Resampled(x, begin, origin, options.dt) for x in own]
        ids.append(tuple(track.source.id for one in sampled for track in one.tracks))
        for one in sampled:
            for agent, states in enumerate(one.goal_states(_count_posed(options))):
                goal_row[len(parts), agent] = len(goals) if states else -1
                goals += [states] * bool(states)
            parts.append(tabulate_recording(one, tables, placer, map_number, signals, options))
    shapes = [measure_tables(part)[0] for part in parts]
    rows = sum(max(x[name][1] for x in shapes) for name in ("schedule", "walkers"))
    _check_cells(sum(x["schedule"][0] for x in shapes) * rows)
    counts = np.array([len(own) for own in of_maps], np.int32)
    replay = join_tables(parts, avoid_empty(shapes[0], rows)).replace(
        first_recording=np.cumsum(counts, dtype=np.int32) - counts,
        recording_count=counts,
        goals=tabulate(goals, options.dt) if goals else None,
        goal_row=goal_row if goals else None,
    )
    return jax.device_put(replay), tuple(ids)


def avoid_empty(shapes: dict[str, tuple[int, ...]], rows: int) -> dict[str, tuple[int, ...]]:
    """Returns the shapes with a row in each table, and if it has no `rows`, one in the schedule.

    An empty array cannot be read, even by a gather whose result is not used.
    """
    least = {name: (max(shape[0], 1), *shape[1:]) for name, shape in shapes.items()}
    return least | ({} if rows else {"schedule": (least["schedule"][0], 1)})


def tabulate_recording(
    sampled: Resampled,
    tables: Tables,
    placer: Placer,
    map: int,
    signals: Sequence[Signal],
    options: ReplayOptions,
) -> ReplayTables:
    """Returns the tables of one recording, on the host. It lies on this `map` among `tables`."""
    recording, tracks, take_over = sampled.recording, sampled.tracks, options.take_over
    counts = np.array([track.pose.shape[1] for track in tracks], int)
    first = np.cumsum(counts) - counts
    points = _tabulate_points(tracks, counts, placer, map, options.dt)
    if take_over != casting.PRESENT:  # a forecast needs every scene
        drivable = np.repeat([is_drivable(x.source) for x in tracks], counts).astype(bool)
        _check_near_lanes(points["lane"][drivable] < 0, map)
    columns = _tabulate_tracks(tracks, points, first, counts, tables)
    last_shown = columns["last_tick"].copy()
    if options.has_cast:
        own = [
            {k: x[a : a + n] for k, x in points.items()} for a, n in zip(first, counts, strict=True)
        ]
        cast = casting.cast_tracks(sampled, own, str(take_over), options.starters, options.dt)
        given = np.pad(cast.given, (0, options.agents - options.starters), constant_values=-1)
        _add_cast(cast, points, columns, tables)
        columns["reacts"] &= np.array([facts.is_moving(x.source) for x in tracks], bool)
        for part in cast.parts:  # it is replayed on its way to the road
            last_shown[part.track] = part.first_entry - 1
    else:
        given = np.array(sampled.given(take_over, options.agents), int)
    kept = round(ROW_KEPT / options.dt) if options.keeps_rows else 0
    walks = columns["kind"] == KINDS.index("pedestrian")
    spans = np.c_[columns["first_tick"], last_shown]
    offers = np.flatnonzero(points["worth_taking"][first])
    problems = sampled.problems(_count_posed(options), options.agents)
    recordings = make_table(
        Recordings,
        first_frame=[0],
        frames=[sampled.frames],
        end=[sampled.end],
        first_track=[0],
        tracks=[len(tracks)],
        is_empty=[not recording.tracks and not recording.problems],
        cycle_positions=programs.find_cycle_positions([signals], [sampled.begin]),
        first_offer=[0],
        offers=[len(offers)],
        draws=[take_over == "any" or (take_over == "auto" and not recording.problems)],
        given=given[None],
        problems=[0],
    )
    largest = (columns[name].max(initial=0) for name in ("length", "width"))
    arrays: dict[str, Any] = {
        "first_recording": np.zeros(1, np.int32),
        "recording_count": np.ones(1, np.int32),
        "schedule": _make_schedule(spans, ~walks, sampled.frames, kept),
        "walkers": _make_schedule(spans, walks, sampled.frames, 0),
        "offers": offers.astype(np.int32),
    }
    return ReplayTables(
        **arrays,
        recordings=recordings.replace(
            problems={k: np.array([x], "f4") for k, x in problems.items()}
        ),
        tracks=make_table(Tracks, **columns),
        points=make_table(Points, **{name: points[name] for name in Points.__annotations__}),
        long_vehicles=bool(conflicts.is_long(*largest)),
        has_gaps=not points["seen"].all(),
    )


def _count_posed(options: ReplayOptions) -> int:
    return options.agents if options.take_over == "auto" else 0


def _tabulate_points(
    tracks: list[Ticks], counts: np.ndarray, placer: Placer, map: int, dt: float
) -> dict[str, Any]:
    motions = [derive_motion(x, dt) | {"z": x.z, "seen": x.seen} for x in tracks]
    names = (*MOTION, "metres_left", "z", "seen")
    points = {name: np.concatenate([[], *(x[name] for x in motions)]) for name in names}
    points |= placer.place(points, map) | {"seen": points["seen"] > 0}
    walks = np.repeat([x.source.kind == "pedestrian" for x in tracks], counts).astype(bool)
    drivable = np.repeat([is_drivable(x.source) for x in tracks], counts).astype(bool)
    # A pedestrian is on no lane, but is on one level of an overpass if its height shows which.
    points["deck"] = np.where(walks & np.isnan(points["z"]), 0, points["deck"])
    for name in ("lane", "s", "offset", "lane_heading", "lane_width", "speed_limit"):
        points[name] = np.where(walks, -1 if name == "lane" else 0, points[name])
    seconds_left = (np.repeat(np.cumsum(counts) - 1, counts) - np.arange(counts.sum())) * dt
    seconds, metres = facts.WORTH_TAKING
    long_enough = (seconds_left >= seconds) & (points["metres_left"] >= metres)
    return points | {
        "worth_taking": drivable & long_enough & points["seen"] & (points["lane"] >= 0)
    }


def _tabulate_tracks(
    tracks: list[Ticks],
    points: dict[str, Any],
    first: np.ndarray,
    counts: np.ndarray,
    tables: Tables,
) -> dict[str, Any]:
    sources, none = [track.source for track in tracks], np.full(len(tracks), -1)
    ratio = points["speed"] / np.where(points["speed_limit"] > 0, points["speed_limit"], np.inf)
    drivable = np.array([is_drivable(source) for source in sources], bool)
    return {
        "recording": none + 1,
        "first_point": first,
        "points": counts,
        "first_tick": np.array([track.first for track in tracks], int),
        "last_tick": np.array([track.last for track in tracks], int),
        "length": np.array([source.length for source in sources], float),
        "width": np.array([source.width for source in sources], float),
        "kind": np.array([KINDS.index(source.kind) for source in sources], int),
        "speed_factor": np.maximum(np.maximum.reduceat(ratio, first), 1),
        "drivable": drivable,
        "reacts": drivable.copy(),
        "destination": _find_roads(tables, points["lane"][first + counts - 1]),
        **{name: none.copy() for name in ("goal_point", "first_entry", "last_entry", "next")},
    }


def _add_cast(
    cast: casting.Cast, points: dict[str, Any], columns: dict[str, Any], tables: Tables
) -> None:
    for part in cast.parts:
        track, first = part.track, columns["first_point"][part.track]
        points["worth_taking"][first : first + len(part.starts)] = part.starts
        own = {"first_entry": part.first_entry, "last_entry": part.last_entry, "reacts": False}
        own |= {"next": cast.next.get(track, -1)}
        if part.goal >= 0:
            road = _find_roads(tables, points["lane"][first + part.goal])
            own |= {"goal_point": first + part.goal, "destination": int(road)}
        for name, value in own.items():
            columns[name][track] = value


def _find_roads(tables: Tables, lanes: np.ndarray) -> np.ndarray:
    return np.where(lanes < 0, -1, np.asarray(tables.lanes.exit_road)[lanes])


def _check_near_lanes(astray: Bool[np.ndarray, " points"], map: int) -> None:
    hint = "positions must be in the coordinates of the map's file"
    if len(astray) and astray.all():
        raise InputError(f"no track comes near a lane of map {map}; {hint}")
    if len(astray) and (share := astray.mean()) > 0.5:
        far = f"{share:.0%} of the tracks' points are far from the lanes of map {map}"
        warnings.warn(f"{far}; {hint}", stacklevel=2)


def _check_cells(cells: int) -> None:
    if cells > MOST_CELLS:
        raise InputError(f"the tracks need over {MOST_CELLS} ticks × rows; use a part of them")


def _make_schedule(
    spans: Int[np.ndarray, "tracks 2"], chosen: Bool[np.ndarray, " tracks"], frames: int, kept: int
) -> Int[np.ndarray, "frames rows"]:
    """Deals tracks into as few rows as will do. A row stays empty for `kept` ticks and one more."""
    tracks = np.flatnonzero(chosen & (spans[:, 0] <= spans[:, 1]))
    gap = FOR_EVER if kept and len(tracks) <= facts.OWN_ROWS else kept
    rows: dict[int, int] = {}
    busy: list[tuple[int, int]] = []
    for track in tracks[np.argsort(spans[tracks, 0], kind="stable")].tolist():
        first, last = spans[track].tolist()
        rows[track] = heapq.heappop(busy)[1] if busy and busy[0][0] < first else len(busy)
        heapq.heappush(busy, (last + 1 + gap, rows[track]))
    _check_cells(frames * len(busy))
    schedule = np.full((frames, len(busy)), -1, np.int32)
    for track, row in rows.items():
        schedule[spans[track, 0] : spans[track, 1] + 1, row] = track
    return schedule
