"""Reads the INTERACTION data set: its recordings, and the files of cases from its challenge."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from jaxsim.errors import InputError, blaming
from jaxsim.logs.csv import read_tracks
from jaxsim.logs.csv.data_sets import choose_map, find_file, read_head, refuse_companion
from jaxsim.logs.csv.headings import RADIANS
from jaxsim.logs.csv.motion import Rows
from jaxsim.logs.csv.rows import SEVERAL_SCENES, check_filled, find_gaps, group_rows, sort_rows
from jaxsim.logs.csv.scales import METRES, SPEEDS
from jaxsim.logs.scene import MapFile, Scene
from jaxsim.logs.tracks import KINDS, USUAL_SIZES, Recording, Track, parse_kind
from jaxsim.reading.columns import Column, Table, parse_title, read_table
from jaxsim.reading.limits import MAX_LOG_TABLE
from jaxsim.reading.report import Report

PEDESTRIAN_COLUMNS = {
    "id": Column(("trackid",)),
    "time": Column(("timestamp",), {"ms": 1e-3}),
    "kind": Column(("agenttype",)),
    **{axis: Column((axis,), METRES) for axis in "xy"},
    **{f"v{axis}": Column((f"v{axis}",), SPEEDS) for axis in "xy"},
}
CASE_COLUMNS = PEDESTRIAN_COLUMNS | {
    "case": Column(("caseid",)),
    "heading": Column(("psi",), RADIANS),
    **{size: Column((size,), METRES) for size in ("length", "width")},
    "to_predict": Column(("tracktopredict",), {}, required=False),
    "ego": Column(("interestingagent",), {}, required=False),
}
FRAME = 0.1  # seconds
HISTORY = 10  # frames of a case
CASES_IN_PART = 100
MOVING, CYCLING = 0.2, 3.5  # m/s
LAYOUT_DEPTH = 4  # folders between a tracks file and the one that holds "maps"
_CASES_NAME = re.compile(r"(.*?)(?:_(train|val|test|obs))?(?:\..*)?", re.IGNORECASE)


def list_parts(path: Path) -> list[int]:
    """Returns one part for a recording, and for a file of cases, the first case of each part."""
    _refuse_pedestrians(path)
    return list(range(0, len(_read_cases(path)[1]), CASES_IN_PART)) if _has_cases(path) else [0]


def read_scenes(path: Path, part: int) -> Iterator[Scene | InputError]:
    """Yields the scene of a recording, or a scene for each case from the one at `part`."""
    _refuse_pedestrians(path)
    path = Path(os.path.normpath(path.absolute()))
    if not _has_cases(path):
        file, location = _find_map(path, [path.parent.name, path.parent.parent.name])
        # The makers' script splits a location's recordings into the folders "train" and "val".
        folders = dict.fromkeys([location, path.parent.name])
        number = re.sub(r"(?i)^vehicle_tracks_|\..*", "", path.name)
        yield Scene("/".join([*folders, number]), MapFile(file), read_recording(path))
        return
    named = _CASES_NAME.fullmatch(path.name)
    assert named is not None
    (file, location), (table, cases) = _find_map(path, [named[1]]), _read_cases(path)
    # Each track of the challenge has a folder of test files, with the same names in all.
    split = path.parent.name if (named[2] or "").lower() == "obs" else named[2]
    for case in list(cases)[part : part + CASES_IN_PART]:
        try:
            recording = _build_case(table, cases[case])
        except InputError as error:
            yield InputError(f"case {case}: {error}")
        else:
            id = "/".join(filter(None, [location, split, f"case {case}"]))
            yield Scene(id, MapFile(file), recording)


def read_recording(path: Path) -> Recording:
    """Reads the vehicles of a file, with the pedestrians that lie beside it, or its only case."""
    _refuse_pedestrians(path)
    if _has_cases(path):
        table, cases = _read_cases(path)
        if len(cases) > 1:
            raise InputError(SEVERAL_SCENES.format(len(cases)))
        return _build_case(table, *cases.values())
    found, report, name = read_tracks(path), Report(), path.name.lower().removesuffix(".gz")
    beside = name.replace("vehicle_tracks", "pedestrian_tracks")
    if beside != name and (file := find_file(path.parent, beside)):
        with blaming(file):
            table = read_table(file, PEDESTRIAN_COLUMNS)
            if len(table.lines):
                check_filled(table, *PEDESTRIAN_COLUMNS)
                people = (_build_track(table, *x, report) for x in group_rows(table, "id").items())
                found = replace(found, tracks=(*found.tracks, *people))
    return replace(found, begin=found.first_time, derived=report.derived.to_lines())


def _refuse_pedestrians(path: Path) -> None:
    refuse_companion(path, re.sub("(?i)pedestrian", "vehicle", path.name))


def _has_cases(path: Path) -> bool:
    return any(
        parse_title(cell)[0] == "caseid" for x in read_head(path) for cell in re.split("[,;\t|]", x)
    )


def _find_map(path: Path, locations: list[str]) -> tuple[Path, str]:
    """Returns the map of a tracks file, and which of the `locations` it is of."""
    folders = [path.parent, *(x / "maps" for x in path.parents[:LAYOUT_DEPTH])]
    for location in locations:
        for folder in folders:
            if file := find_file(folder, f"{location}.osm"):
                return file, location
    root = path.parent.parent if len(locations) == 1 else path.parent.parent.parent
    return choose_map(path, (), root / "maps" / f"{locations[0]}.osm"), locations[0]


def _read_cases(path: Path) -> tuple[Table, dict[str, Rows]]:
    status = path.stat()
    return _read_cases_once(path.resolve(), status.st_mtime_ns, status.st_size)


@lru_cache(maxsize=1)
def _read_cases_once(path: Path, modified: int, size: int) -> tuple[Table, dict[str, Rows]]:
    """Keeps the last file's table, since each of its many parts needs it."""
    table = read_table(path, CASE_COLUMNS, limits=MAX_LOG_TABLE)
    check_filled(table, "case", *PEDESTRIAN_COLUMNS)
    return table, group_rows(table, "case")


def _build_case(table: Table, rows: Rows) -> Recording:
    groups, report = group_rows(table, "id", rows), Report()

    def list_marked(key: str) -> list[str]:
        marks = table.numbers.get(key)
        return [id for id, own in groups.items() if marks is not None and (marks[own] > 0).any()]

    begin = float(table.numbers["time"][rows].min())
    return Recording(
        tuple(_build_track(table, *group, report) for group in groups.items()),
        begin=begin,
        derived=report.derived.to_lines(),
        ego=next(iter(list_marked("ego")), None),
        to_predict=tuple(list_marked("to_predict")),
        history_ends=round(begin + (HISTORY - 1) * FRAME, 6),
    )


def _build_track(table: Table, id: str, rows: Rows, report: Report) -> Track:
    rows = sort_rows(table, id, rows, ("time", "x", "y"))
    own = {key: column[rows] for key, column in table.numbers.items()}
    velocity, named = own["vx"] + 1j * own["vy"], table.texts["kind"][rows[0]]
    if (kind := parse_kind(named)) is None:
        raise InputError(f"track {id!r} is a {named!r}, not one of: {', '.join(KINDS)}")
    if "/" in named and np.quantile(abs(velocity), 0.9) > CYCLING:
        kind = "bicycle"
        report.derived[f"{named} tracks taken as bicycles, since they pass {CYCLING} m/s"].add(id)
    given = np.array([own.get(key, np.nan * own["x"]) for key in ("heading", "length", "width")])
    if np.isnan(given).all():
        heading, size = _face_motion(velocity), USUAL_SIZES[kind][:2]
        report.derived["tracks that face the way they move, with the usual size"].add(id)
    elif np.isnan(given).any():
        line = table.lines[rows[np.isnan(given).any(axis=0).argmax()]]
        raise InputError(f"line {line} lacks a heading, length or width that its track has")
    else:
        heading, size = given[0], np.median(given[1:], axis=1).tolist()
    return Track(
        id=id,
        time=own["time"],
        x=own["x"],
        y=own["y"],
        heading=heading,
        length=size[0],
        width=size[1],
        kind=kind,
        gaps=find_gaps(own["time"], FRAME),
    )


def _face_motion(velocity: np.ndarray) -> np.ndarray:
    """Returns the direction of each velocity. One who stands keeps facing as they last moved."""
    is_moving = abs(velocity) > MOVING
    latest = np.maximum.accumulate(
        np.where(is_moving, np.arange(len(velocity)), is_moving.argmax())
    )
    return np.angle(velocity[latest])
