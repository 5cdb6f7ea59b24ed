"""Sorts the rows of a table into road users, each in order of time."""

import re
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from jaxsim.errors import InputError
from jaxsim.logs.csv.motion import Rows
from jaxsim.logs.tracks import check_track_count
from jaxsim.reading.columns import Table

SEVERAL_SCENES = "it holds {:,} scenes, not one recording; give the file as the map, not as tracks"
_WHOLE = re.compile(r"^(\d+)[.,]0+$")


def check_filled(table: Table, *keys: str) -> None:
    """Refuses a table that has no rows, or an empty cell in one of the columns `keys`."""
    if not len(table.lines):
        raise InputError("there are no rows below the header")
    for key in keys:
        if (labels := table.texts.get(key)) is None:
            is_empty = np.isnan(table.numbers[key])
        else:
            is_empty = np.array([not name for name in labels.names])[labels.codes]
        if is_empty.any():
            raise InputError(f"line {table.lines[is_empty.argmax()]} has no {key}")


def tidy_id(text: str) -> str:
    """Returns an id as it was before a spreadsheet made 7 into 7.0."""
    return _WHOLE.sub(r"\1", " ".join(text.split()))


def group_rows(table: Table, key: str, rows: Rows | None = None) -> dict[str, Rows]:
    """Returns the rows that have each id in the column `key`, of all or of the `rows` given."""
    labels = table.texts[key]
    codes = labels.codes if rows is None else labels.codes[rows]
    used = np.flatnonzero(np.bincount(codes))
    check_track_count(len(used))
    ids: dict[str, int] = {}
    groups = np.zeros(len(labels.names), np.int32)
    groups[used] = [ids.setdefault(tidy_id(labels.names[code]), len(ids)) for code in used]
    order = np.argsort(codes := groups[codes], kind="stable").astype(np.int32)
    found = np.split(order if rows is None else rows[order], np.bincount(codes).cumsum()[:-1])
    return dict(zip(ids, found, strict=True))


def sort_rows(table: Table, id: str, rows: Rows, pose: Sequence[str]) -> Rows:
    """Sorts one id's rows by the first column of `pose`, and keeps one of those that repeat."""
    rows = rows[np.argsort(table.numbers[pose[0]][rows], kind="stable")]
    changes = np.diff([table.numbers[key][rows] for key in pose]) != 0
    for clash in np.flatnonzero(~changes[0] & changes.any(axis=0)):
        lines = f"lines {table.lines[rows[clash]]} and {table.lines[rows[clash + 1]]}"
        raise InputError(
            f"{lines} put track {id!r} in two places at one time; each road user needs its own "
            f"{table.titles['id']!r}"
        )
    return rows[np.r_[True, changes[0]]]


def find_gaps(time: Float[np.ndarray, " samples"], frame: float) -> tuple[tuple[float, float], ...]:
    """Returns the pairs of a track's times between which a frame, of `frame` seconds, is absent."""
    before = np.flatnonzero(np.diff(time) > 1.5 * frame)
    return tuple(zip(time[before].tolist(), time[before + 1].tolist(), strict=True))
