"""Reads a ScenarioNet scenario, and mends what its converters are known to get wrong."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from jaxsim.errors import InputError, PastLimit
from jaxsim.files import open_file
from jaxsim.logs.documents import parse_document
from jaxsim.logs.frames import (
    Column,
    check_frame_count,
    describe_guesses,
    describe_left_out,
    flag_measured,
    make_clock,
    make_track,
)
from jaxsim.logs.scenarionet.schema import Object, Scenario
from jaxsim.logs.scenarionet.unpickling import load_plain
from jaxsim.logs.scenarionet.vector_map import read_map
from jaxsim.logs.scene import Scene
from jaxsim.logs.tracks import Recording
from jaxsim.reading.limits import MAX_FILE_BYTES

LISTS = ("dataset_summary.pkl", "dataset_mapping.pkl")
COORDINATES = ("right-handed", "waymo", "metadrive")  # three names for the same axes
KINDS = {"VEHICLE": "car", "PEDESTRIAN": "pedestrian", "CYCLIST": "bicycle"}
THINGS = ("TRAFFIC_CONE", "TRAFFIC_BARRIER", "TRAFFIC_OBJECT")
# By the first two words of nuScenes' own category, which a track keeps.
FINER_KINDS = {
    "vehicle.truck": "truck",
    "vehicle.trailer": "truck",
    "vehicle.construction": "truck",
    "vehicle.bus": "bus",
    "vehicle.motorcycle": "motorcycle",
}


def list_parts(path: Path) -> list[int]:
    """Returns the one part, since a file holds one scene."""
    return [0]


def read_scenes(path: Path, part: int) -> Iterator[Scene | InputError]:
    """Yields the scene of one file."""
    if path.name.lower() in LISTS:
        raise InputError("it only lists the scenes of a data set; name the folder that holds it")
    # Not unzipped, because a file of a few kilobytes could then hold millions of values.
    with open_file(path) as file:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise PastLimit(f"holds more than the limit of {MAX_FILE_BYTES >> 20} MB")
        scenario = parse_document(Scenario, load_plain(file.read()), "ScenarioNet scenario")
    if (axes := scenario.metadata.coordinate) not in COORDINATES:
        raise InputError(f"its coordinates are {axes!r}, and only right-handed ones are read")
    time, step = make_clock(_as_array("its times", scenario.metadata.ts).ravel())
    yield Scene(scenario.id, read_map(scenario, step), _read_recording(scenario, time))


def _read_recording(scenario: Scenario, time: Column) -> Recording:
    about = scenario.metadata
    check_frame_count(len(scenario.tracks), len(time))
    tracks, left_out, unknown, unsized = {}, Counter[str](), 0, 0
    for id, given in scenario.tracks.items():
        if given.type in THINGS:
            left_out[given.type] += 1
            continue
        seen, pose, size = _read_states(id, given, len(time))
        # Only Waymo gives the tracks and the map heights that can be compared.
        if about.dataset != "waymo" or about.metadrive_processed:
            pose[:, 2] = np.nan
        category = ".".join((given.metadata.type or "").split(".")[:2])
        kind = FINER_KINDS.get(category, KINDS.get(given.type, "car"))
        if track := make_track(id, kind, time, seen, pose, size):
            tracks[id] = track
            unknown += given.type not in KINDS
            unsized += not flag_measured(seen, size).any()
    derived = describe_guesses(unknown, unsized) + describe_left_out(left_out)
    ego = tracks.get(about.sdc_id or "")
    if ego and about.dataset == "nuscenes" and ego.width > ego.length:
        tracks[ego.id] = replace(ego, length=ego.width, width=ego.length)
        derived += ("the recording car's length and width, which the file has swapped",)
    if (now := about.current_time_index) is not None and not 0 <= now < len(time):
        raise InputError(f"its current frame is {now}, of only {len(time)}")
    return Recording(
        tuple(tracks.values()),
        begin=0.0,
        ego=ego.id if ego else None,
        to_predict=tuple(id for id in about.tracks_to_predict if id in tracks),
        history_ends=None if now is None else float(time[now]),
        derived=derived,
    )


def _read_states(id: str, given: Object, frames: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns whether an object was seen, its pose and its size, as `make_track` takes them."""

    def read(name: str, *widths: int) -> Float[np.ndarray, "frames width"]:
        values = _as_array(f"the {name} of track {id!r}", getattr(given.state, name))
        if values.shape[:1] != (frames,) or values.size // frames not in widths:
            raise InputError(f"track {id!r} needs one {name} for each of the {frames} frames")
        return values.reshape(frames, -1)

    pose, size = np.full((frames, 4), np.nan), np.zeros((frames, 3))
    position = read("position", 2, 3)
    pose[:, : position.shape[1]], pose[:, 3:] = position, read("heading", 1)
    if all(getattr(given.state, name) is not None for name in ("length", "width", "height")):
        size = np.hstack([read(name, 1) for name in ("length", "width", "height")])
    return read("valid", 1)[:, 0] > 0, pose, size


def _as_array(what: str, given: Any) -> np.ndarray:
    """Returns floats that need not be finite, since a frame that is not valid may hold anything."""
    try:
        with np.errstate(invalid="ignore"):
            return np.asarray(given, np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{what} must be numbers, in rows of one length") from None
