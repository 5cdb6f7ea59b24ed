import shutil
import sys
from dataclasses import replace
from subprocess import PIPE, Popen

import jax
import numpy as np
import pytest

import jaxsim
import jaxsim.road.compiler
from jaxsim.road import cache
from tests.support import TINY_NET, assert_trees_close, write


@pytest.fixture
def compiles(tmp_path, monkeypatch):
    monkeypatch.setenv("JAXSIM_CACHE_DIR", str(tmp_path / "cache"))
    calls, real = [], jaxsim.road.compiler.compile_tables
    monkeypatch.setattr(
        jaxsim.road.compiler, "compile_tables", lambda g: calls.append(g) or real(g)
    )
    return calls


def test_the_content_names_the_entry(tmp_path, compiles):
    first, copy = (jaxsim.load_map(write(tmp_path, name=name)) for name in ("a.xml", "b.xml"))
    assert len(compiles) == 1
    assert_trees_close(first, copy)
    edited = jaxsim.load_map(write(tmp_path, TINY_NET.replace('speed="20"', 'speed="21"'), "a.xml"))
    assert len(compiles) == 2
    assert edited.tables.lanes.speed_limit.max() == 21
    assert jax.tree.structure(edited) != jax.tree.structure(first)


def test_other_signal_programs_compile_nothing_else(compiles):
    graph = jaxsim.maps.read_map("signals")
    (signal,) = graph.signals
    other = replace(graph, signals=(replace(signal, phases=signal.phases[2::-1]),))
    first, second, again = map(jaxsim.load_map, (graph, other, graph))
    assert len(compiles) == 1
    assert len(second.tables.phases.duration) == 3
    assert_trees_close(again, first)
    assert_trees_close(second.tables, jaxsim.road.compiler.compile_tables(second.graphs[0]))


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[:-99], lambda b: b[:9000] + b"\xff" * 64 + b[9064:]]
)
def test_a_damaged_entry_is_rebuilt(tmp_path, compiles, damage):
    good = jaxsim.load_map(write(tmp_path))
    (entry,) = (tmp_path / "cache" / "maps").iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert_trees_close(jaxsim.load_map(write(tmp_path)), good)
    jaxsim.load_map(write(tmp_path))
    assert len(compiles) == 2


def test_an_unwritable_cache_is_bypassed(tmp_path, compiles):
    (tmp_path / "cache").write_text("a file, where the folder should be")
    assert len(jaxsim.load_map(write(tmp_path)).lane_ids) == 7


def test_an_entry_with_any_byte_changed_is_never_used(tmp_path, monkeypatch):
    monkeypatch.setenv("JAXSIM_CACHE_DIR", str(tmp_path))
    cache.load_or_build("entry", lambda: {"x": np.arange(3)})
    (entry,) = tmp_path.iterdir()
    good = entry.read_bytes()
    assert cache.load_or_build("entry", dict)["x"].tolist() == [0, 1, 2]
    for place in range(len(good)):
        entry.write_bytes(good[:place] + bytes([good[place] ^ 1]) + good[place + 1 :])
        assert cache.load_or_build("entry", dict) == {}, place


def test_an_entry_of_another_release_is_never_used(tmp_path, compiles, monkeypatch):
    jaxsim.load_map(write(tmp_path))
    (entry,) = (tmp_path / "cache" / "maps").iterdir()
    shutil.copy(entry, str(entry).replace(cache.hash_source(), "later"))
    monkeypatch.setattr(cache, "hash_source", lambda: "later")
    jaxsim.load_map(write(tmp_path))
    assert len(compiles) == 2


def test_two_processes_compile_one_map_at_once(tmp_path, compiles):
    """Each waits with its entry written but not yet in place, until the other is as far."""
    code = (
        "import os, sys, jaxsim\n"
        "os.fsync = lambda _: (print(flush=True), sys.stdin.read())\n"
        "assert len(jaxsim.load_map(sys.argv[1]).lane_ids) == 7"
    )
    command, pipes = [sys.executable, "-c", code, write(tmp_path)], {"stdin": PIPE, "stdout": PIPE}
    jobs = [Popen(command, **pipes) for _ in range(2)]
    assert [job.stdout.readline() for job in jobs] == [b"\n", b"\n"]
    assert len(list((tmp_path / "cache" / "maps").iterdir())) == 2
    for job in jobs:
        job.communicate()
    assert [job.returncode for job in jobs] == [0, 0]
    assert len(list((tmp_path / "cache" / "maps").iterdir())) == 1
    road = jaxsim.load_map(write(tmp_path))
    assert not compiles
    assert_trees_close(road.tables, jaxsim.road.compiler.compile_tables(road.graphs[0]))
