"""Reads the two meta files that lie beside each tracks file of highD, inD, rounD and exiD."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path

from jaxsim.errors import InputError, blaming
from jaxsim.logs.csv.data_sets import find_file, refuse_companion
from jaxsim.logs.csv.motion import Rows
from jaxsim.logs.csv.rows import check_filled, group_rows
from jaxsim.logs.tracks import Recording, Track, parse_kind
from jaxsim.reading.columns import Column, Table, read_table
from jaxsim.reading.limits import MAX_LOG_TABLE
from jaxsim.reading.report import Report

RECORDING = {"frameRate": Column(("framerate",), {"hz": 1.0})}
TRACKS = {"class": Column(("class",)), "numFrames": Column(("numframes",), {})}
FRAME_RATES = (0.1, 1000.0)


def get_number(path: Path) -> str:
    """Returns what a recording's files have before their "_tracks" or "_recordingMeta"."""
    return re.split(r"(?i)_?(?:tracks|recordingmeta)|\.", path.name)[0]


def check_is_tracks(path: Path) -> None:
    """Refuses a meta file, and says which file to name."""
    refuse_companion(path, f"{get_number(path)}_tracks.csv")


def read_recording_meta(path: Path, columns: Mapping[str, Column]) -> Table:
    """Reads the `columns` and the frame rate from the one row that describes a tracks file."""
    check_is_tracks(path)
    with blaming(file := _find_meta(path, "recordingMeta")):
        meta = _read_filled(file, {**RECORDING, **columns})
        if len(meta.lines) > 1:
            raise InputError(f"it has {len(meta.lines)} rows, but a recording has one")
        if not FRAME_RATES[0] <= (rate := meta.numbers["frameRate"][0]) <= FRAME_RATES[1]:
            raise InputError(f"its frame rate is {rate:g} a second")
    return meta


class TracksMeta:
    """The row that describes each track of a tracks file."""

    def __init__(self, path: Path, columns: Mapping[str, Column]) -> None:
        self._file = _find_meta(path, "tracksMeta")
        with blaming(self._file):
            self.table = _read_filled(self._file, {**TRACKS, **columns})
        self.rows = {id: int(rows[0]) for id, rows in group_rows(self.table, "id").items()}

    def compare(self, tracks: Mapping[str, Rows], report: Report) -> None:
        """Refuses tracks that are not described, and reports those that lack rows."""
        for id in tracks:
            if id not in self.rows:
                raise InputError(f"track {id!r} is not in {self._file}, which may be cut short")
        short = f"tracks with fewer rows than {self._file.name} gives, as if the file were cut"
        for id, row in self.rows.items():
            if len(tracks.get(id, ())) < self.table.numbers["numFrames"][row]:
                report.warnings[short].add(id)

    def find_kind(self, id: str, report: Report) -> str:
        """Returns the kind of road user that a track's class stands for."""
        if (kind := parse_kind(name := self.table.texts["class"][self.rows[id]])) is None:
            report.derived[f"tracks of the class {name!r}, which count as cars"].add(id)
        return kind or "car"


def _find_meta(path: Path, kind: str) -> Path:
    name = f"{get_number(path)}_{kind}.csv".removeprefix("_")
    if (file := find_file(path.parent, name)) is None:
        raise InputError(f"its meta file {name} is missing from {path.parent.absolute()}")
    return file


def _read_filled(file: Path, columns: Mapping[str, Column]) -> Table:
    table = read_table(file, columns)
    check_filled(table, *(key for key, column in columns.items() if column.required))
    return table


def read_drone_recording(
    path: Path,
    columns: Mapping[str, Column],
    meta_columns: Mapping[str, Column],
    build_track: Callable[[Table, str, Rows, float, TracksMeta, Report], Track],
    derived: tuple[str, ...] = (),
) -> Recording:
    """Reads a tracks file with its meta files. `build_track` gets each id's rows, and the rate."""
    rate = read_recording_meta(path, {}).numbers["frameRate"][0]
    meta, report = TracksMeta(path, meta_columns), Report()
    table = read_table(path, columns, limits=MAX_LOG_TABLE)
    check_filled(table, *columns)
    groups = group_rows(table, "id")
    meta.compare(groups, report)
    tracks = tuple(build_track(table, *group, rate, meta, report) for group in groups.items())
    return Recording(
        tracks,
        begin=float(table.numbers["frame"].min() / rate),
        warnings=report.warnings.to_lines(),
        derived=(*derived, *report.derived.to_lines()),
    )
