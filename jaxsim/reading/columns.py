"""Finds named columns in a CSV file, and reads their numbers in SI units."""

import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

import numpy as np
from jaxtyping import Float, Int

from jaxsim.errors import InputError
from jaxsim.reading.csv_cells import (
    BLANKS,
    Block,
    Layout,
    Source,
    Strings,
    count_lines,
    flag_filled,
    flag_matches,
    read_blocks,
    read_text,
    split_rows,
)
from jaxsim.reading.csv_numbers import Lines, find_mark, parse_numbers
from jaxsim.reading.limits import MAX_TRACKS_TABLE, TableLimits

DELIMITERS = ",;\t|"
TITLE_ROWS, HEAD = 50, 1 << 16  # the header is within this many rows and characters
LONGEST_NAME = 100  # characters in a cell that may name a column
_SUMMARY = r"(?i)^(grand )?(totals?|sum|average|mean):?$"
_UNIT = re.compile(r"(.*?)\s*(?:[(\[](.*)[)\]])?")


@dataclass(frozen=True)
class Column:
    """A column to look for in a CSV file."""

    names: Sequence[str]  # what a header may call it, in lower case with no spaces
    units: Mapping[str, float] | None = None  # each unit's factor to SI; None for text
    required: bool = True


@dataclass(frozen=True)
class Labels:
    """A column of text, in which each row has the index of its text in `names`."""

    names: list[str]  # in the order in which they first appear
    codes: Int[np.ndarray, " rows"]

    def __getitem__(self, row: int | np.integer) -> str:
        return self.names[self.codes[row]]


@dataclass(frozen=True)
class Table:
    """The columns that were found in a CSV file, each under the key that it was asked for by."""

    lines: Lines  # each row's line number in the file
    texts: dict[str, Labels]
    numbers: dict[str, Float[np.ndarray, " rows"]]  # in SI units; NaN for an empty cell
    units: dict[str, str]  # as the header gives them, or ""
    titles: dict[str, str]  # the header's own cells


def read_table(
    source: Source,
    columns: Mapping[str, Column],
    extras: Mapping[str, Column] | None = None,
    limits: TableLimits = MAX_TRACKS_TABLE,
    titles: Sequence[str] = (),
) -> Table:
    """Reads `columns` from a CSV file, and any of the numeric `extras` that it holds intact.

    Args:
        titles: The header of a file that has none, and whose cells are parted by blanks.
    """
    layout = Layout(BLANKS, 0, list(titles)) if titles else _find_layout(source, columns)
    places, extras = _find_places(layout, columns), extras or {}
    spare = [x for x in _match_names(layout.titles, extras) if _is_unit(extras[x[0]], x[2])]
    factors = {
        place: _get_factor(key, columns[key], unit, layout.header_line)
        for key, (place, unit) in places.items()
        if columns[key].units is not None
    }
    most = count_lines(source, layout.delimiter, limits)
    keys = {place: key for key, (place, _) in places.items()}
    lines, values = _read_columns(source, layout, keys, list(factors), [x[1] for x in spare], most)
    for key, place, unit in spare:
        if place in values and key not in places:
            places[key] = (place, unit)
            factors[place] = _get_factor(key, extras[key], unit, layout.header_line)
    texts, numbers = {}, {}
    for key, (place, _) in places.items():
        if isinstance(found := values[place], Labels):
            texts[key] = found
        else:
            numbers[key] = np.multiply(found, factors[place], out=found)
    return Table(
        lines=lines,
        texts=texts,
        numbers=numbers,
        units={key: unit for key, (_, unit) in places.items()},
        titles={key: layout.titles[place] for key, (place, _) in places.items()},
    )


def parse_title(cell: str) -> tuple[str, str]:
    """Returns the letters and digits of a column's name in lower case, and any unit in brackets."""
    match = _UNIT.fullmatch(" ".join(cell.lower().split()))
    assert match is not None
    return re.sub(r"[\W_]", "", match[1]), (match[2] or "").strip()


def names_all(row: list[str], columns: Mapping[str, Column]) -> bool:
    """Says whether a row is a header with each of the `columns` that is required."""
    named = {key for key, _, _ in _match_names(row, columns)}
    return all(key in named for key, column in columns.items() if column.required)


def _find_layout(source: Source, columns: Mapping[str, Column]) -> Layout:
    """Finds the delimiter and the row that together name the most columns."""
    head = unicodedata.normalize("NFC", next(read_text(source))[:HEAD])
    if not head or head.isspace():
        raise InputError("the file is empty")
    return max(
        (Layout(x, *row) for x in DELIMITERS for row in islice(split_rows(head, x), TITLE_ROWS)),
        key=lambda layout: len({named[0] for named in _match_names(layout.titles, columns)}),
    )


def _read_columns(
    source: Source,
    layout: Layout,
    keys: Mapping[int, str],
    numeric: list[int],
    spare: list[int],
    most: int,
) -> tuple[Lines, dict[int, Labels | np.ndarray]]:
    """Reads up to `most` rows of each column. A `spare` one is left out unless it is numbers."""
    places = sorted({0, *keys, *spare})
    rows = _read_data(source, layout, places, len(keys))
    mark = find_mark(((x, cells[p]) for x, cells in rows for p in numeric), layout.delimiter)
    lines, count = np.empty(most, np.int32), 0
    numbers = {place: np.empty(most) for place in (*numeric, *spare)}
    codes = {place: np.empty(most, np.int32) for place in keys if place not in numbers}
    names: dict[int, dict[str, int]] = {place: {} for place in codes}
    for own_lines, cells in _read_data(source, layout, places, len(keys)):
        span = slice(count, count := count + len(own_lines))
        lines[span] = own_lines
        for place in codes:
            codes[place][span] = _encode(cells[place], names[place])
        for place in numeric:
            numbers[place][span] = parse_numbers(keys[place], cells[place], own_lines, mark)
        for place in numbers.keys() - keys:
            values = numbers.pop(place)
            with suppress(InputError):
                values[span] = parse_numbers("", cells[place], own_lines, mark)
                numbers[place] = values
    labels = {place: Labels(list(names[place]), x[:count]) for place, x in codes.items()}
    return lines[:count], {**labels, **{place: x[:count] for place, x in numbers.items()}}


def _encode(cells: Strings, names: dict[str, int]) -> Int[np.ndarray, " rows"]:
    """Returns the index of each cell's text in `names`, to which it adds the new ones."""
    encoded = cells.dictionary_encode()
    texts = (unicodedata.normalize("NFC", x) for x in encoded.dictionary.to_pylist())
    codes = np.array([names.setdefault(text, len(names)) for text in texts], np.int32)
    return codes[encoded.indices.to_numpy()]


def _read_data(
    source: Source, layout: Layout, places: list[int], named: int
) -> Iterator[tuple[Lines, dict[int, Strings]]]:
    """Yields the lines and cells of the rows that hold data, a block at a time."""
    width = len(layout.titles)
    for block in read_blocks(source, layout, places):
        is_data = _flag_data(block, layout, named)
        lines, widths = block.lines[is_data], block.widths[is_data]
        for row in np.flatnonzero(block.overflows[is_data]):
            raise InputError(f"line {lines[row]} has {widths[row]} cells, but the header {width}")
        is_open = not block.is_ended and is_data[-1]
        if is_open and widths[-1] < width and (widths[:-1] >= width).all():
            raise InputError(
                f"line {lines[-1]} ends after {widths[-1]} of {width} cells; the file is cut short"
            )
        if is_data.all():
            yield lines, block.cells
        elif len(lines):
            yield lines, {place: cells.filter(is_data) for place, cells in block.cells.items()}


def _flag_data(block: Block, layout: Layout, named: int) -> np.ndarray:
    """Flags the rows that are not empty, totals, a comment or the header again."""
    import pyarrow.compute as pc

    filled = np.sum([flag_filled(cells) for cells in block.cells.values()], axis=0)
    is_header = np.ones(len(filled), bool)
    for place, cells in block.cells.items():
        if is_header.any():
            is_header &= pc.equal(cells, layout.titles[place]).to_numpy(zero_copy_only=False)
    # A full row that starts with "#" is data.
    is_comment = pc.starts_with(block.cells[0], "#").to_numpy(zero_copy_only=False)
    is_aside = (is_comment & (filled < named - 2)) | flag_matches(block.cells[0], _SUMMARY)
    return ((filled > 0) | block.overflows) & ~is_header & ~is_aside


def _is_unit(column: Column, unit: str) -> bool:
    return not unit or unit in (column.units or ())


def _find_places(layout: Layout, columns: Mapping[str, Column]) -> dict[str, tuple[int, str]]:
    """Returns the index of each column in the header, and its unit."""
    line, cells, named = layout.header_line, layout.titles, _match_names(layout.titles, columns)
    # Beside "track_id", a plain "id" numbers the rows.
    plain = [x for x in named if cells[x[1]].lower() == "id"]
    if sum(key == "id" for key, _, _ in named) == 2 and len(plain) == 1:
        named.remove(plain[0])
    places: dict[str, tuple[int, str]] = {}
    for key, place, unit in named:
        if key in places:
            both = f"{cells[places[key][0]]!r} and {cells[place]!r}"
            raise InputError(f"line {line}: the columns {both} both give the {key}")
        places[key] = (place, unit)
    needed = [key for key, column in columns.items() if column.required]
    if missing := ", ".join(key for key in needed if key not in places):
        raise InputError(f"there is no column for {missing}; a header needs: {', '.join(needed)}")
    return places


def _get_factor(key: str, column: Column, unit: str, line: int) -> float:
    if unit not in (units := {"": 1.0, **(column.units or {})}):
        known = ", ".join(filter(None, units))
        raise InputError(f"line {line}: the {key} is in {unit!r}, not one of: {known}")
    return units[unit]


def _match_names(row: list[str], columns: Mapping[str, Column]) -> list[tuple[str, int, str]]:
    """Returns (key, place, unit) for each cell that names a column. A unit follows the name."""
    found = []
    for place, cell in enumerate(row):
        if not 0 < len(cell) <= LONGEST_NAME:
            continue
        name, unit = parse_title(cell)
        for key, column in columns.items():
            endings = {"": unit} | {x: x for x in column.units or () if x.isalpha()}
            units = [endings[x] for x in endings for n in column.names if name == n + x]
            found += [(key, place, unit) for unit in units[:1]]
    return found
