"""Reads tracks from a CSV file with a row for each road user at each time."""

import re

import numpy as np

from jaxsim.errors import InputError, PastLimit
from jaxsim.logs.csv.headings import RADIANS, mend_headings
from jaxsim.logs.csv.identities import split_road_users
from jaxsim.logs.csv.motion import Rows
from jaxsim.logs.csv.scales import METRES, SECONDS, SPEEDS, check_sizes, mend_scales, points_of
from jaxsim.logs.tracks import KINDS, Recording, Track, check_track_count, kind_named
from jaxsim.reading.columns import Column, Table, read_table
from jaxsim.reading.limits import MAX_TIME
from jaxsim.reading.report import Report

COLUMNS = {
    "id": Column(("id", "trackid", "track", "vehicleid", "agentid", "objectid")),
    "time": Column(("time", "t", "timestamp"), SECONDS),
    "x": Column(("x", "xcenter", "xcentre", "positionx"), METRES),
    "y": Column(("y", "ycenter", "ycentre", "positiony"), METRES),
    "heading": Column(("heading", "yaw", "psi", "orientation"), RADIANS),
    "length": Column(("length",), METRES),
    "width": Column(("width",), METRES),
    "kind": Column(("kind", "type", "class", "agenttype", "objecttype"), required=False),
}
# Replay takes its speeds from the positions, so these serve only to check the units.
SPEED_COLUMNS = {
    "speed": Column(("speed", "velocity", "v", "vel"), SPEEDS),
    **{f"v{x}": Column((f"v{x}", f"{x}velocity", f"velocity{x}"), SPEEDS) for x in "xy"},
}
POSE = ("time", "x", "y", "heading")
PERSON = 1.2  # metres long at most


def read_tracks(content: bytes) -> Recording:
    """Reads the tracks. What the positions showed to be wrong is mended, and in the warnings."""
    table, report = read_table(content, COLUMNS, SPEED_COLUMNS), Report()
    tracks = _rows_by_id(table)
    check_sizes(table, list(tracks.values()))
    remarks = mend_scales(table, list(tracks.values()))
    if (time := np.abs(table.numbers["time"])).max() > MAX_TIME:
        raise PastLimit(
            f"line {table.lines[time.argmax()]}: a time of {time.max():g} s is past the limit of "
            f'{MAX_TIME:g}; if it is not seconds, name the unit, as in "time (ms)"'
        )
    on_foot = [
        _kind(table, *x) == "pedestrian" or _size(table, x[1]) < PERSON for x in tracks.items()
    ]
    remarks += mend_headings(table, tracks, np.array(on_foot), report)

    found, points = [], points_of(table)
    for id, rows in tracks.items():
        whole = _track(table, id, rows, rows)  # so that no split hides a fault
        for number, own in enumerate(split_road_users(table, points, id, rows, report), 1):
            name = id
            while number > 1 and name in tracks:
                name += f"#{number}"
            found.append(whole if len(own) == len(rows) else _track(table, name, own, rows))
    return Recording(tuple(found), warnings=(*remarks, *report.warnings.lines()))


def _rows_by_id(table: Table) -> dict[str, Rows]:
    if not table.lines:
        raise InputError("there are no rows below the header")
    empty = {"id": np.array(table.texts["id"]) == ""}
    for key, flags in (empty | {key: np.isnan(table.numbers[key]) for key in POSE}).items():
        if flags.any():
            raise InputError(f"line {table.lines[flags.argmax()]} has no {key}")
    rows: dict[str, list[int]] = {}
    for row, id in enumerate(table.texts["id"]):
        rows.setdefault(re.sub(r"^(\d+)[.,]0+$", r"\1", " ".join(id.split())), []).append(row)
    check_track_count(len(rows))
    return {id: _in_order(table, id, np.array(own)) for id, own in rows.items()}


def _in_order(table: Table, id: str, rows: Rows) -> Rows:
    """Sorts one id's rows by time, and keeps one of those that repeat a pose."""
    rows = rows[np.argsort(table.numbers["time"][rows], kind="stable")]
    changes = np.diff([table.numbers[key][rows] for key in POSE]) != 0
    for clash in np.flatnonzero(~changes[0] & changes.any(axis=0)):
        lines = f"lines {table.lines[rows[clash]]} and {table.lines[rows[clash + 1]]}"
        raise InputError(
            f"{lines} put track {id!r} in two places at one time; each road user needs its own "
            f"{table.titles['id']!r}"
        )
    rows = rows[np.r_[True, changes[0]]]
    for key in ("length", "width"):
        if np.isnan(table.numbers[key][rows]).all():
            raise InputError(f"track {id!r}, from line {table.lines[rows[0]]}, has no {key}")
    return rows


def _size(table: Table, rows: Rows, key: str = "length") -> float:
    """Returns the median of the rows that give it, or NaN if none does."""
    given = table.numbers[key][rows]
    return float(np.median(known)) if len(known := given[~np.isnan(given)]) else np.nan


def _kind(table: Table, id: str, rows: Rows) -> str | None:
    """Returns the first kind that the rows name, if any."""
    kinds = table.texts.get("kind")
    if not kinds or not (named := next((kinds[row] for row in rows if kinds[row]), "")):
        return None
    if (kind := kind_named(named)) is None:
        raise InputError(f"track {id!r} is a {named!r}, not one of: {', '.join(KINDS)}")
    return kind


def _track(table: Table, id: str, rows: Rows, of_id: Rows) -> Track:
    """Builds one road user. What its own rows leave out comes from the others `of_id`."""
    time, x, y, heading = (table.numbers[key][rows] for key in POSE)
    length, width = (
        _size(table, of_id, key) if np.isnan(own := _size(table, rows, key)) else own
        for key in ("length", "width")
    )
    kind = _kind(table, id, rows) or _kind(table, id, of_id) or "car"
    return Track(id=id, time=time, x=x, y=y, heading=heading, length=length, width=width, kind=kind)
