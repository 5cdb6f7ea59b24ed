"""Reads the `Scenario` records of the Waymo Open Motion data set."""

from collections.abc import Iterator, Sequence
from operator import attrgetter
from pathlib import Path
from typing import Any, Literal

import numpy as np

from jaxsim.errors import InputError
from jaxsim.logs.frames import (
    Column,
    check_frame_count,
    describe_guesses,
    flag_measured,
    make_clock,
    make_track,
)
from jaxsim.logs.scene import (
    AMBER,
    FLASHING_RED,
    GREEN,
    RED,
    UNKNOWN,
    Line,
    LoggedLane,
    LoggedLight,
    Neighbour,
    Scene,
    StopSign,
    VectorMap,
)
from jaxsim.logs.tracks import Recording
from jaxsim.logs.waymo import tfrecord
from jaxsim.logs.waymo.messages import load_messages
from jaxsim.reading.checks import as_floats, as_number, as_point
from jaxsim.reading.limits import MAX_SPEED

MPH = 0.44704
KINDS = {1: "car", 2: "pedestrian", 3: "bicycle"}
USES: dict[int, Literal["motorway", "bicycle"]] = {1: "motorway", 3: "bicycle"}
# By state: unknown, three for an arrow, three for a round light, and the two that flash.
LETTERS = dict(enumerate(UNKNOWN + 2 * (RED + AMBER + GREEN) + FLASHING_RED + UNKNOWN))
UNBROKEN = {3, 6, 7}  # double white and the solid yellow lines; a single white may be crossed

_read_point = attrgetter("x", "y", "z")
_read_state = attrgetter("x", "y", "z", "heading", "length", "width", "height", "valid")


def list_parts(path: Path) -> list[int]:
    """Returns the offset of each record, which holds one scene."""
    return tfrecord.list_offsets(path)


def read_scenes(path: Path, part: int) -> Iterator[Scene | InputError]:
    """Yields the scene of the record at the offset `part`."""
    scenario = load_messages()["Scenario"]()
    from google.protobuf.message import DecodeError

    try:
        scenario.ParseFromString(tfrecord.read_record(path, part))
    except DecodeError:
        scenario.Clear()
    if not (isinstance(scenario.id, str) and scenario.id and scenario.times):
        raise InputError(
            "its records are not `Scenario` messages; "
            "use the data set's scenario folder, and not tf_example"
        )
    time, step = make_clock(np.array(scenario.times))
    yield Scene(scenario.id, _read_map(scenario, step), _read_recording(scenario, time))


def _read_recording(scenario: Any, time: Column) -> Recording:
    check_frame_count(len(scenario.tracks), len(time))
    ids, tracks, unknown, unsized = [str(x.id) for x in scenario.tracks], [], 0, 0
    for id, track in zip(ids, scenario.tracks, strict=True):
        if len(track.states) != len(time):
            raise InputError(f"track {id} has {len(track.states)} states for {len(time)} frames")
        states, kind = np.array(list(map(_read_state, track.states))), KINDS.get(track.type, "car")
        seen, size = states[:, 7] > 0, states[:, 4:7]
        tracks.append(make_track(id, kind, time, seen, states[:, :4], size))
        if seen.any():
            unknown += track.type not in KINDS
            unsized += not flag_measured(seen, size).any()
    named = [scenario.sdc_index, *(x.track_index for x in scenario.to_predict)]
    if tracks and not all(0 <= index < len(tracks) for index in named):
        raise InputError("the recording car, or a track to predict, is not among its tracks")
    if not 0 <= scenario.current_index < len(time):
        raise InputError(f"its current frame is {scenario.current_index}, of only {len(time)}")
    return Recording(
        tuple(filter(None, tracks)),
        begin=0.0,
        ego=ids[named[0]] if tracks and tracks[named[0]] else None,
        to_predict=tuple(ids[index] for index in named[1:] if tracks and tracks[index]),
        history_ends=float(time[scenario.current_index]),
        derived=describe_guesses(unknown, unsized),
    )


def _read_map(scenario: Any, step: float) -> VectorMap:
    def find(kind: str) -> list[Any]:
        return [x for x in scenario.features if x.HasField(kind)]

    def read_lines(kind: str) -> tuple[Line, ...]:
        return tuple(_read_line(getattr(x, kind).points) for x in find(kind))

    signs = [x.stop_sign for x in find("stop_sign")]
    return VectorMap(
        lanes=tuple(_read_lane(str(x.id), x.lane) for x in find("lane")),
        road_edges=read_lines("road_edge"),
        road_lines=read_lines("road_line"),
        driveways=read_lines("driveway"),
        crosswalks=read_lines("crosswalk"),
        stop_signs=tuple(
            StopSign(lanes=tuple(map(str, x.lanes)), position=_read_place(x.position))
            for x in signs
        ),
        lights=_read_lights(scenario.frames, step),
    )


def _read_line(points: Sequence[Any]) -> Line:
    return as_floats("the map's coordinates", list(map(_read_point, points))).reshape(-1, 3)


def _read_place(point: Any) -> tuple[float, float]:
    return as_point("the position of a sign or light", (point.x, point.y))


def _read_lane(id: str, lane: Any) -> LoggedLane:
    limit = as_number(f"the speed limit of lane {id}", lane.limit_mph * MPH, MAX_SPEED)
    return LoggedLane(
        id=id,
        centre=_read_line(lane.points),
        speed_limit=limit if limit > 0 else None,
        use=USES.get(lane.type, "street"),
        successors=tuple(map(str, lane.exits)),
        left=tuple(map(_read_neighbour, lane.left)),
        right=tuple(map(_read_neighbour, lane.right)),
        in_junction=lane.interpolating or None,
    )


def _read_neighbour(given: Any) -> Neighbour:
    return Neighbour(
        lane=str(given.lane),
        own_span=(given.own_first, given.own_last),
        other_span=(given.other_first, given.other_last),
        may_change=not given.boundaries or any(x.type not in UNBROKEN for x in given.boundaries),
    )


def _read_lights(frames: Sequence[Any], step: float) -> tuple[LoggedLight, ...]:
    letters: dict[int, list[str]] = {}
    points = {}
    for number, frame in enumerate(frames):
        for light in frame.lights:
            if light.lane not in letters:
                check_frame_count(len(letters) + 1, len(frames))
                letters[light.lane] = [UNKNOWN] * len(frames)
            letters[light.lane][number] = LETTERS.get(light.state, UNKNOWN)
            if light.HasField("stop_point"):
                points[light.lane] = light.stop_point
    places = {lane: _read_place(point) for lane, point in points.items()}
    return tuple(
        LoggedLight(lane=str(lane), letters="".join(x), step=step, stop_point=places.get(lane))
        for lane, x in letters.items()
    )
