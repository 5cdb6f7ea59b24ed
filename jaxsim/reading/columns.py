"""Finds named columns in a CSV file, and reads their numbers in SI units."""

import csv
import io
import json
import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

import numpy as np
from jaxtyping import Float

from jaxsim.errors import InputError, PastLimit
from jaxsim.reading.limits import MAX_CELLS, MAX_ELEMENTS
from jaxsim.reading.xml_values import LARGEST

DELIMITERS = ",;\t|"
TITLE_ROWS, HEAD = 50, 1 << 16  # the header is within this many rows and characters
_SUMMARY = re.compile(r"(grand )?(totals?|sum|average|mean):?", re.IGNORECASE)
Row = tuple[int, list[str]]  # its line in the file, and its cells
LONGEST_NAME = 100  # characters in a cell that may name a column
_UNIT = re.compile(r"(.*?)\s*(?:[(\[](.*)[)\]])?")
_GROUPED = {mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}(?:\{mark}\d{{3}})+") for mark in ".,"}
_TIDY = str.maketrans({"−": "-", "–": "-", "'": None, "’": None})
_SPACED = re.compile(r"(?<=\d)\s(?=\d{3}(?!\d))")


@dataclass(frozen=True)
class Column:
    """A column to look for in a CSV file."""

    names: Sequence[str]  # what a header may call it, in lower case with no spaces
    units: Mapping[str, float] | None = None  # each unit's factor to SI; None for text
    required: bool = True


@dataclass(frozen=True)
class Table:
    """The columns that were found in a CSV file, each under the key that it was asked for by."""

    lines: list[int]  # each row's line number in the file
    texts: dict[str, list[str]]
    numbers: dict[str, Float[np.ndarray, " rows"]]  # in SI units; NaN for an empty cell
    units: dict[str, str]  # as the header gives them, or ""
    titles: dict[str, str]  # the header's own cells


def read_table(
    content: bytes, columns: Mapping[str, Column], extras: Mapping[str, Column]
) -> Table:
    """Reads `columns` from a CSV file, and any of the numeric `extras` that it holds intact."""
    delimiter, (header, *rows) = _read_rows(
        content, lambda x: len({n[0] for n in _match_names(x, columns)})
    )
    places, lines = _find_places(header, columns), [line for line, _ in rows]
    for line, row in rows:
        if any(row[len(header[1]) :]):
            raise InputError(f"line {line} has {len(row)} cells, but the header {len(header[1])}")

    def cells(place: int) -> list[str]:
        return [row[place] if place < len(row) else "" for _, row in rows]

    def figures(place: int) -> list[str]:
        return [_SPACED.sub("", cell.translate(_TIDY)) for cell in cells(place)]

    texts = {key: cells(place) for key, (place, _) in places.items() if not columns[key].units}
    given = {key: figures(place) for key, (place, _) in places.items() if key not in texts}
    mark = _find_mark(given, lines, delimiter)
    numbers = {}
    for key, own in given.items():
        factor = _get_factor(key, columns[key], places[key][1], header)
        numbers[key] = factor * _parse(key, own, lines, mark)
    for key, place, unit in reversed(_match_names(header[1], extras)):
        with suppress(InputError):
            factor = _get_factor(key, extras[key], unit, header)
            numbers[key] = factor * _parse(key, figures(place), lines, mark)
            places[key] = (place, unit)
    return Table(
        lines=lines,
        texts=texts,
        numbers=numbers,
        units={key: unit for key, (_, unit) in places.items()},
        titles={key: header[1][place] for key, (place, _) in places.items()},
    )


def _find_places(header: Row, columns: Mapping[str, Column]) -> dict[str, tuple[int, str]]:
    """Returns the index of each column in the header, and its unit."""
    (line, cells), named = header, _match_names(header[1], columns)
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


def _get_factor(key: str, column: Column, unit: str, header: Row) -> float:
    if unit not in (units := {"": 1.0, **(column.units or {})}):
        known = ", ".join(filter(None, units))
        raise InputError(f"line {header[0]}: the {key} is in {unit!r}, not one of: {known}")
    return units[unit]


def _match_names(row: list[str], columns: Mapping[str, Column]) -> list[tuple[str, int, str]]:
    """Returns (key, place, unit) for each cell that names a column. A unit follows the name."""
    found = []
    for place, cell in enumerate(row):
        if not 0 < len(cell) <= LONGEST_NAME:
            continue
        match = _UNIT.fullmatch(" ".join(cell.lower().split()))
        assert match is not None
        name, unit = re.sub(r"[\W_]", "", match[1]), (match[2] or "").strip()
        for key, column in columns.items():
            endings = {"": unit} | {x: x for x in column.units or () if x.isalpha()}
            units = [endings[x] for x in endings for n in column.names if name == n + x]
            found += [(key, place, unit) for unit in units[:1]]
    return found


def _find_mark(figures: Mapping[str, list[str]], lines: list[int], delimiter: str) -> str:
    """Returns the file's decimal mark. "1,234" proves nothing, but "1,23" and "1.234,5" do."""
    proof: dict[str, tuple[int, str]] = {}
    unsure: dict[str, tuple[int, str]] = {}
    for cells in figures.values():
        for line, cell in zip(lines, cells, strict=True):
            if (last := max(cell.rfind("."), cell.rfind(","))) >= 0:
                grouped = _GROUPED[cell[last]].fullmatch(cell)
                (unsure if grouped else proof).setdefault(cell[last], (line, cell))
    if len(proof) > 1:
        both = " and ".join(f"{cell!r} on line {line}" for line, cell in proof.values())
        raise InputError(f"the numbers use both decimal marks: {both}")
    if proof or not unsure:
        return next(iter(proof), ".")
    if list(unsure) == [usual := "," if delimiter == ";" else "."]:
        return usual
    line, cell = unsure["." if usual == "," else ","]
    raise InputError(
        f"line {line}: the mark in {cell!r} may be for decimals or thousands; "
        "save the file with commas between cells, a decimal point and no thousands separator"
    )


def _parse(key: str, cells: list[str], lines: list[int], mark: str) -> Float[np.ndarray, " rows"]:
    other, values = "," if mark == "." else ".", np.full(len(cells), np.nan)
    for row, cell in enumerate(cells):
        whole, point, part = cell.partition(mark)
        if other in whole and _GROUPED[other].fullmatch(whole):
            whole = whole.replace(other, "")
        try:
            if cell:
                values[row] = float(whole + "." * bool(point) + part)
            if cell and (other in whole or "_" in cell or not abs(values[row]) <= LARGEST):
                raise ValueError
        except ValueError:
            raise InputError(f"line {lines[row]}: the {key} {cell!r} is not a number") from None
    return values


def _read_rows(content: bytes, count_names: Callable[[list[str]], int]) -> tuple[str, list[Row]]:
    """Returns the delimiter, and the header followed by the rows that hold data.

    The header is the row in which `count_names` finds the most names of columns.
    """
    text = content.decode(json.detect_encoding(content), "backslashreplace")
    if not text or text.isspace():
        raise InputError("the file is empty")
    delimiter, (first, header) = max(
        ((x, row) for x in DELIMITERS for row in islice(_split_rows(text[:HEAD], x), TITLE_ROWS)),
        key=lambda option: count_names(option[1][1]),
    )
    if max(map(text.count, "\r\n")) > MAX_ELEMENTS or text.count(delimiter) > MAX_CELLS:
        raise PastLimit(
            f"holds more than the limit of {MAX_ELEMENTS:,} lines or {MAX_CELLS:,} cells"
        )
    rows, names = [(first, header)], count_names(header)
    for line, row in _split_rows(text, delimiter):
        if line > first and any(row) and row != header and not _is_aside(row, names):
            rows.append((line, row))
    return delimiter, rows


def _is_aside(row: list[str], columns: int) -> bool:
    """Says whether a row holds totals or a comment. A full row that starts with "#" is data."""
    is_comment = row[0].startswith("#") and sum(map(bool, row)) < columns - 2
    return is_comment or _SUMMARY.fullmatch(row[0]) is not None


def _split_rows(text: str, delimiter: str) -> Iterator[Row]:
    lines = io.StringIO(unicodedata.normalize("NFC", text), newline="")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        yield from ((reader.line_num, [cell.strip() for cell in row]) for row in reader)
    except csv.Error as error:
        raise InputError(f"line {reader.line_num}: {error}") from None
