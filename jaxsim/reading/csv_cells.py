"""Splits a CSV file into cells a block of lines at a time, so that it is never in memory whole."""

import codecs
import csv
import io
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Bool, Int

from jaxsim.errors import InputError, PastLimit
from jaxsim.reading.input_files import CHUNK, read_chunks
from jaxsim.reading.limits import MAX_LINE_LENGTH, TableLimits

Source = Path | bytes  # a file, which may be gzipped, or its content
Strings = Any  # an Arrow array of strings
Row = tuple[int, list[str]]  # its line in the file, and its cells
BLANKS = " "  # as a delimiter, any run of blanks and commas
QUOTED_LINES = 100  # that one cell may span


@dataclass(frozen=True)
class Layout:
    """How the lines of a file divide into cells."""

    delimiter: str
    header_line: int  # the rows start below it; 0 if the file has no header
    titles: list[str]


@dataclass(frozen=True)
class Block:
    """Some rows of a file, with the trimmed cells of the columns that were asked for."""

    lines: Int[np.ndarray, " rows"]
    cells: dict[int, Strings]  # by their place in the header
    widths: Int[np.ndarray, " rows"]  # how many cells each row has
    overflows: Bool[np.ndarray, " rows"]  # it has text beyond the header's last cell
    is_ended: bool  # its last line has a line end


def read_text(source: Source, size: int = CHUNK) -> Iterator[str]:
    """Yields the text of a file in pieces of `size` bytes, with each line end as a newline."""
    if isinstance(source, Path):
        chunks = read_chunks(source, size)
    else:
        chunks = (source[start : start + size] for start in range(0, len(source), size))
    first = next(chunks, b"")
    decoder = codecs.getincrementaldecoder(json.detect_encoding(first))("backslashreplace")
    newlines = io.IncrementalNewlineDecoder(decoder, translate=True)
    yield from map(newlines.decode, chain([first], chunks))
    yield newlines.decode(b"", final=True)


def count_lines(source: Source, delimiter: str, limits: TableLimits) -> int:
    """Returns the number of lines in a file, and refuses one that is past the `limits`."""
    lines = cells = size = 0
    for text in read_text(source):
        lines, size = lines + text.count("\n"), size + len(text)
        cells += 0 if delimiter == BLANKS else text.count(delimiter)
        if lines > limits.lines or cells > limits.cells or size > limits.size:
            raise PastLimit(
                f"holds more than the limit of {limits.lines:,} lines, {limits.cells:,} cells "
                f"or {limits.size >> 30} GB"
            )
    return lines + 1


def split_rows(text: str, delimiter: str, lines_before: int = 0) -> Iterator[Row]:
    """Yields each row of a text with its trimmed cells, however many it has."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            yield lines_before + reader.line_num, [cell.strip() for cell in row]
    except csv.Error as error:
        raise InputError(f"line {lines_before + reader.line_num}: {error}") from None


def read_blocks(source: Source, layout: Layout, places: Sequence[int]) -> Iterator[Block]:
    """Yields the rows below the header, with the cells at `places`."""
    for lines_before, text in _read_lines(source, layout.header_line):
        delimiter, width = layout.delimiter, len(layout.titles)
        if delimiter == BLANKS:
            rows = text.replace(",", " ").split("\n")
            text, delimiter = "\n".join([",".join(row.split()) for row in rows]), ","
        if text:
            arguments = (text, delimiter, lines_before, places, width)
            yield _split_even(*arguments) or _split_ragged(*arguments)


def _read_lines(source: Source, skipped: int) -> Iterator[tuple[int, str]]:
    """Yields runs of whole rows, each after the number of lines that come before it."""
    rest, lines_before = "", 0
    for piece, following in pairwise(chain(filter(None, read_text(source)), [""])):
        text = rest + piece
        if lines_before < skipped:
            text, lines_before = "".join(text.split("\n", skipped)[skipped:]), skipped
        end = _find_end(text) if following else len(text)
        text, rest = text[:end], text[end:]
        yield lines_before, text
        lines_before += text.count("\n")
        if len(rest) > MAX_LINE_LENGTH:
            raise PastLimit(
                f"line {lines_before + 1} is longer than the limit of {MAX_LINE_LENGTH >> 20} MB"
            )


def _find_end(text: str) -> int:
    """Returns the index after the last line end that is not within quotation marks."""
    end = last = text.rfind("\n") + 1
    quotes = text.count('"', 0, end) if '"' in text else 0
    for _ in range(QUOTED_LINES):
        if quotes % 2 == 0:
            return end or last
        start = text.rfind("\n", 0, end - 1) + 1
        quotes, end = quotes - text.count('"', start, end), start
    return last


def _split_even(
    text: str, delimiter: str, lines_before: int, places: Sequence[int], width: int
) -> Block | None:
    """Splits lines that are each one row of the same length. For any others, it returns None."""
    import pyarrow as pa
    import pyarrow.compute as pc
    from pyarrow import csv as arrow_csv

    _, first = next(split_rows(text.partition("\n")[0] + "\n", delimiter, lines_before))
    # To Arrow, a quotation mark after a blank is part of the cell.
    if not width <= len(first) <= 2 * width or ('"' in text and ' "' in text):
        return None
    wanted, content = [*places, *range(width, len(first))], text.encode()
    names = [str(place) for place in range(len(first))]
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(content),
            arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=len(content)),
            arrow_csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False),
            arrow_csv.ConvertOptions(
                include_columns=[names[place] for place in wanted],
                column_types=dict.fromkeys(names, pa.string()),
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid:
        return None
    is_ended = text.endswith("\n")
    if (count := len(table)) != text.count("\n") + (not is_ended):
        return None
    cells = {x: pc.utf8_trim_whitespace(table[names[x]].combine_chunks()) for x in wanted}
    overflows = np.zeros(count, bool)
    for place in range(width, len(first)):
        overflows |= flag_filled(cells.pop(place))
    lines = lines_before + 1 + np.arange(count)
    return Block(lines, cells, np.full(count, len(first)), overflows, is_ended)


def _split_ragged(
    text: str, delimiter: str, lines_before: int, places: Sequence[int], width: int
) -> Block:
    """Splits rows that differ in length or span lines, which Arrow's reader does not allow."""
    import pyarrow as pa

    lines, rows = zip(*split_rows(text, delimiter, lines_before), strict=True)
    return Block(
        np.array(lines),
        {x: pa.array([row[x] if x < len(row) else "" for row in rows]) for x in places},
        np.array([len(row) for row in rows]),
        np.array([any(row[width:]) for row in rows]),
        text.endswith("\n"),
    )


def flag_filled(cells: Strings) -> Bool[np.ndarray, " rows"]:
    """Flags the cells that are not empty."""
    import pyarrow.compute as pc

    return pc.binary_length(cells).to_numpy() > 0


def flag_matches(cells: Strings, pattern: str) -> Bool[np.ndarray, " rows"]:
    """Flags the cells in which a regular expression, in RE2's syntax, finds a match."""
    import pyarrow.compute as pc

    return pc.match_substring_regex(cells, pattern).to_numpy(zero_copy_only=False)
