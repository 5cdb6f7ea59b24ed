from dataclasses import replace

import jax
import pytest

import jaxsim
import jaxsim.road.compiler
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
    assert len(compiles) == 2 and edited.tables.lanes.speed_limit.max() == 21
    assert jax.tree.structure(edited) != jax.tree.structure(first)


def test_other_signal_programs_compile_nothing_else(compiles):
    graph = jaxsim.maps.read_map("signals")
    (signal,) = graph.signals
    other = replace(graph, signals=(replace(signal, phases=signal.phases[2::-1]),))
    first, second, again = map(jaxsim.load_map, (graph, other, graph))
    assert len(compiles) == 1 and len(second.tables.phases.duration) == 3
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
