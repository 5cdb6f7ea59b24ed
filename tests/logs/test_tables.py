"""A table reads the same wherever its blocks end, and only a data set's table is a log."""

import numpy as np
import pytest

from jaxsim import InputError
from jaxsim.logs.formats import find_format
from jaxsim.reading.columns import Column, read_table
from jaxsim.reading.input_files import CHUNK

COLUMNS = {"id": Column(("id",)), "x": Column(("x",), {})}
NOTE = "é" * 500
COUNT = 3 * CHUNK // 1000


def make_text(row):
    return "A title\nid,x,note\n" + "".join(row.format(n % 7, n + 0.5) for n in range(COUNT))


@pytest.mark.parametrize(
    ("row", "lines"),
    [
        (f"{{}},{{}},{NOTE}\n", 1),
        (f"{{}},{{}},{NOTE},,\r\n", 1),
        (f"{{}},{{}},{NOTE}\n\n", 2),
        (f'{{}}, "{{:,}}", "{NOTE}, and more"\r', 1),
        (f'{{}},{{}},"a ""note""\n{NOTE}"\n', 2),
    ],
    ids=["plain", "wide", "empty rows", "quoted", "two lines"],
)
def test_rows_and_their_lines_carry_over_from_block_to_block(row, lines):
    table = read_table(make_text(row).encode(), COLUMNS)
    np.testing.assert_array_equal(table.numbers["x"], np.arange(COUNT) + 0.5)
    np.testing.assert_array_equal(np.diff(table.lines), lines)
    assert [table.texts["id"][n] for n in range(COUNT)] == [str(n % 7) for n in range(COUNT)]


@pytest.mark.parametrize(
    ("last", "cause"),
    [
        ("1,far,\n", f"line {COUNT + 3}: the x 'far'"),
        ('1,"2,5",\n', f"'0.5' on line 3 and '2,5' on line {COUNT + 3}"),
        ("1,2,3,4\n", f"line {COUNT + 3} has 4 cells"),
        ("1,2", f"line {COUNT + 3} ends after 2 of 3 cells"),
        ("x" * 3 * CHUNK, f"line {COUNT + 3} is longer than the limit"),
    ],
    ids=["text", "mark", "long", "cut", "endless"],
)
def test_a_fault_far_down_names_its_line(last, cause):
    with pytest.raises(InputError, match=cause):
        read_table((make_text(f"{{}},{{}},{NOTE}\n") + last).encode(), COLUMNS)


def test_a_cell_far_down_settles_the_decimal_mark():
    text = "id;x;note\n" + f"1;1.500;{NOTE}\n" * COUNT
    assert read_table(f"{text}1;0,5;\n".encode(), COLUMNS).numbers["x"][0] == 1500
    assert read_table(f"{text}1;0.5;\n".encode(), COLUMNS).numbers["x"][0] == 1.5


@pytest.mark.parametrize("name", ["tracks.csv", "01_tracks.csv", "vehicle_tracks_000.csv", "a.txt"])
def test_a_plain_table_is_no_log_whatever_its_name(tmp_path, name):
    (tmp_path / name).write_text("track_id,timestamp_ms,x,y,psi_rad,length,width\n1,0,0,0,0,4,2\n")
    assert find_format(tmp_path / name) is None
