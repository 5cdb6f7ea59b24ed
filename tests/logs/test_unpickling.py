"""A ScenarioNet pickle gives its plain data, and can neither run code nor ask for much."""

import os
import pickle
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest

from jaxsim.errors import InputError
from jaxsim.logs.formats import read_scenes
from jaxsim.logs.scenarionet.unpickling import load_plain

REBUILD = np.zeros(1).__reduce__()[0]


class Call:
    """Is pickled as a call of a function, with an optional state for what that returns."""

    def __init__(self, *reduced):
        self.reduced = reduced

    def __reduce__(self):
        return self.reduced


def nest(wrap, depth):
    value = wrap(0)
    for _ in range(depth):
        value = wrap(value)
    return value


@pytest.mark.parametrize("protocol", [3, 4, 5])
def test_plain_data_comes_back(protocol):
    grid = np.arange(6).reshape(2, 3)
    data = {
        "arrays": [grid, grid, grid.T, grid.astype(">f4"), grid > 2, np.zeros(0), np.array(2.5)],
        "scalars": (np.float32(1.5), np.int64(-3), np.True_, np.str_("é"), None, 2**40, b"x", ()),
        7: defaultdict(int, a=1),
    }
    found = load_plain(pickle.dumps(data | {"set": {"a"}}, protocol))
    np.testing.assert_equal(found, data | {"set": ["a"]})


def test_numpy_1_names_are_read():
    content = pickle.dumps([np.arange(3.0), np.float64(2)], 3)
    assert b"numpy._core" in content
    np.testing.assert_equal(load_plain(content.replace(b"._core", b".core")), [np.arange(3.0), 2])


@pytest.mark.parametrize("protocol", [2, 4])
@pytest.mark.parametrize(
    ("make", "named"),
    [
        (lambda marker: Call(os.mkdir, (marker,)), "mkdir"),
        (lambda marker: Call(eval, (f"open({marker!r}, 'w').close()",)), "builtins.eval"),
        (lambda marker: Call(np.savetxt, (marker, [1])), "numpy.savetxt"),
        (lambda marker: np.array([Call(os.mkdir, (marker,))]), "array of 'O8'|_codecs"),
        (lambda marker: Call(defaultdict, (Call(os.mkdir, (marker,)),)), "mkdir|defaultdict"),
    ],
)
def test_a_pickle_that_would_run_code_is_refused_by_name(tmp_path, make, named, protocol):
    path, marker = tmp_path / "sd.pkl", tmp_path / "marker"
    path.write_bytes(pickle.dumps({"id": make(str(marker))}, protocol, fix_imports=False))
    with pytest.raises(InputError, match=named):
        list(read_scenes(path))
    assert not marker.exists()
    pickle.loads(path.read_bytes())  # which shows that the file does what it is meant to
    assert marker.exists()


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (Path("x"), "pathlib"),
        (np.zeros(1, "f4,f4"), "array of 'V8'"),
        (np.array(["a"]), "array of text"),
        (Call(np.ndarray, ((10**12,),)), "calls ndarray"),
        (Call(int, ("9" * 100,)), "calls int"),
        (
            Call(REBUILD, (np.ndarray, (0,), b"b"), (1, (10**12,), np.dtype("f8"), False, b"")),
            "damaged",
        ),
        ({(1, 2): 3}, "keys"),
        (2**100, "64 bits"),
        (nest(lambda x: [x, x], 60), "repeats"),
        ([np.zeros(10_000)] * 1000, "repeats"),
        (nest(lambda x: [x], 150), "nested"),
    ],
    ids=lambda x: x if isinstance(x, str) else "",
)
def test_what_is_not_plain_or_would_grow_is_refused(data, cause):
    with pytest.raises(InputError, match=cause):
        load_plain(pickle.dumps(data))


def test_a_list_that_holds_itself_is_refused():
    loop = []
    loop.append(loop)
    with pytest.raises(InputError, match=r"repeats|holds itself"):
        load_plain(pickle.dumps(loop))


def test_numbers_in_the_file_reserve_no_memory():
    assert load_plain(b"\x80\x04K\x07r\xff\xff\xff\x7f.") == 7  # kept in slot 2,147,483,647
    assert load_plain(pickle.dumps(np.zeros((10**12, 0)))).shape == (0,)
    with pytest.raises(InputError, match="cut or damaged"):
        load_plain(b"\x80\x05\x96" + (10**13).to_bytes(8, "little"))
