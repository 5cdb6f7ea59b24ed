"""Reads the numbers in a CSV file's cells, with either decimal mark and any grouping of digits."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int

from jaxsim.errors import InputError
from jaxsim.reading.csv_cells import Strings, flag_filled, flag_matches
from jaxsim.reading.xml_values import LARGEST

Lines = Int[np.ndarray, " rows"]
OTHER = {".": ",", ",": "."}
_SIGN, _GAP = "[-+−–]?", r"[\pZ\s'’]"


@dataclass(frozen=True)
class Mark:
    """A file's decimal mark, and a cell that shows it."""

    sign: str
    example: str = ""


def find_mark(columns: Iterable[tuple[Lines, Strings]], delimiter: str) -> Mark:
    """Returns the file's decimal mark. "1,234" proves nothing, but "1,23" and "1.234,5" do."""
    unsure: dict[str, tuple[int, str]] = {}
    for lines, cells in columns:
        for sign in OTHER:
            is_last, is_proof = _flag_marks(cells, sign)
            if is_proof.any():
                return Mark(sign, _cite(lines, cells, is_proof.argmax()))
            if is_last.any():
                unsure.setdefault(sign, (lines[is_last.argmax()], cells[is_last.argmax()].as_py()))
    usual = "," if delimiter == ";" else "."
    if OTHER[usual] not in unsure:
        return Mark(usual)
    line, cell = unsure[OTHER[usual]]
    raise InputError(
        f"line {line}: the mark in {cell!r} may be for decimals or thousands; "
        "save the file with commas between cells, a decimal point and no thousands separator"
    )


def parse_numbers(name: str, cells: Strings, lines: Lines, mark: Mark) -> Float[np.ndarray, "rows"]:
    """Returns the number in each cell, or NaN if it is empty. An error calls the column `name`."""
    import pyarrow as pa
    import pyarrow.compute as pc

    filled, values = flag_filled(cells), np.full(len(cells), np.nan)
    if not filled.all():
        cells, lines = cells.filter(filled), lines[filled]
    found = None
    if mark.sign == "." or not pc.any(pc.match_substring(cells, ".")).as_py():
        with suppress(pa.ArrowInvalid):
            found = _cast(cells, mark.sign)
    if found is None:
        found = _parse_dressed(cells, mark.sign)
    if not (is_number := abs(found) <= LARGEST).all():
        row = is_number.argmin()
        if mark.example and _flag_marks(cells[row : row + 1], OTHER[mark.sign])[1][0]:
            both = f"{mark.example} and {_cite(lines, cells, row)}"
            raise InputError(f"the numbers use both decimal marks: {both}")
        raise InputError(f"line {lines[row]}: the {name} {cells[row].as_py()!r} is not a number")
    values[filled] = found
    return values


def _cast(cells: Strings, sign: str) -> Float[np.ndarray, " rows"]:
    import pyarrow.compute as pc

    pointed = cells if sign == "." else pc.replace_substring(cells, sign, ".")
    return pointed.cast("float64").to_numpy()


def _parse_dressed(cells: Strings, sign: str) -> Float[np.ndarray, " rows"]:
    """Reads numbers with grouped digits or a typeset minus. Any other cell gives NaN."""
    import pyarrow.compute as pc

    if not pc.all(pc.string_is_ascii(cells)).as_py():  # such as full-width digits
        cells = pc.utf8_normalize(cells, "NFKC")
    spaced = rf"\d+({_GAP}\d{{3}})*"
    whole = rf"({spaced}|[1-9]\d{{0,2}}(\{OTHER[sign]}\d{{3}})+)"
    number = rf"^{_SIGN}({whole}(\{sign}({spaced})?)?|\{sign}{spaced})([eE]{_SIGN}\d+)?$"
    is_number, values = flag_matches(cells, number), np.full(len(cells), np.nan)
    plain = pc.replace_substring(cells.filter(is_number), OTHER[sign], "")
    if flag_matches(plain, r"[^-\d.,eE]").any():
        plain = pc.replace_substring_regex(plain, rf"{_GAP}|\+", "")
        plain = pc.replace_substring_regex(plain, "[−–]", "-")
    values[is_number] = _cast(plain, sign)
    return values


def _flag_marks(cells: Strings, sign: str) -> tuple[np.ndarray, np.ndarray]:
    """Flags the cells whose last mark is `sign`, and those in which it cannot group thousands."""
    is_last = flag_matches(cells, rf"\{sign}[^.,]*$")
    return is_last, is_last & ~flag_matches(cells, rf"^{_SIGN}[1-9]\d{{0,2}}(\{sign}\d{{3}})+$")


def _cite(lines: Lines, cells: Strings, row: int | np.integer) -> str:
    return f"{cells[row].as_py()!r} on line {lines[row]}"
