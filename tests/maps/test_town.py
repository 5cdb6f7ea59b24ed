import os
import subprocess
import sys

import numpy as np
import pytest
import shapely
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

import jaxsim
from jaxsim import InputError
from jaxsim.maps import read_map, town
from jaxsim.maps.builtin import build_builtin, is_builtin_map
from tests.maps import checks


def is_street(lane):
    return lane.road.lstrip("-").startswith("street")


def assert_closed(graph):
    """Every lane leads to every other, by driving on and by changing lanes."""
    assert all(lane.successors for lane in graph.lanes)
    assert all(graph.predecessors)
    moves = [
        (index, other)
        for index, lane in enumerate(graph.lanes)
        for other in (*lane.successors, lane.left, lane.right)
        if other >= 0
    ]
    matrix = coo_array((np.ones(len(moves)), tuple(np.transpose(moves))))
    assert connected_components(matrix, connection="strong")[0] == 1
    for way in graph.connections:
        source, target = graph.lanes[way.source].road, graph.lanes[way.target].road
        assert source.lstrip("-") != target.lstrip("-"), "a U-turn"


def assert_roads_are_apart(graph):
    roads = [lane for lane in graph.lanes if lane.junction is None]
    lines = np.array([shapely.LineString(lane.centreline) for lane in roads])
    first, second = shapely.STRtree(lines).query(lines, "dwithin", 3.4)
    assert [(roads[a].id, roads[b].id) for a, b in zip(first, second, strict=True) if a != b] == []


def assert_sound(graph):
    assert_closed(graph)
    assert_roads_are_apart(graph)
    assert len(graph.signals) >= 2
    for lane in filter(is_street, graph.lanes):
        assert lane.length >= 45, lane.id
        assert checks.tightest_radius(lane) >= 45, lane.id


def kinds_of(graph):
    ways = {}
    for way in graph.connections:
        ways.setdefault(checks.lane_of(graph, way).junction, []).append(way)
    for name, members in ways.items():
        signs = {way.sign for way in members} - {"none"}
        roads = {graph.lanes[way.source].road for way in members}
        waiting = {  # roads on which even going straight on or turning right must wait
            road
            for road in roads
            if all(way.yields_to for way in members if graph.lanes[way.source].road == road)
        }
        if ":" in name:
            yield "roundabout"
        elif members[0].signal >= 0:
            yield "signals"
        else:
            yield signs.pop() if signs else "priority" if waiting else "right_before_left"


def test_every_seed_gives_a_sound_town():
    sizes = set()
    for seed in range(100):
        graph = town(seed, columns=3 + (seed % 5 == 0), rows=3 + (seed % 4 == 0))
        assert_sound(graph)
        sizes.add(len(graph.lanes))
    assert len(sizes) > 15


@pytest.mark.parametrize(
    ("seed", "size", "left_hand"), [(0, 4, False), (1, 7, False), (2, 5, True)]
)
def test_paths_are_smooth_and_rules_are_complete(seed, size, left_hand):
    graph = town(seed, columns=size, rows=size, left_hand=left_hand)
    assert_sound(graph)
    checks.assert_smooth(graph)
    checks.assert_signals_are_safe(graph)
    for a, b in checks.meeting_pairs(graph):
        one, other = graph.connections[a], graph.connections[b]
        count = (b in one.yields_to) + (a in other.yields_to)
        assert count == 1 or (count == 0 and (one.signal >= 0 or one.sign == "all_way_stop"))
    assert all(40 <= sum(p.duration for p in signal.phases) <= 52 for signal in graph.signals)


def test_the_default_town_has_some_of_everything():
    graph = read_map("town")
    kinds = {"signals", "priority", "stop", "all_way_stop", "right_before_left", "roundabout"}
    assert set(kinds_of(graph)) == kinds
    streets = list(filter(is_street, graph.lanes))
    assert {len(graph.roads[lane.road]) for lane in streets} == {1, 2}
    assert len({lane.speed_limit for lane in streets}) >= 3
    assert {crossing.signal >= 0 for crossing in graph.crossings} == {True, False}
    assert graph.origin == (0, 0)


def test_a_seed_gives_the_same_town_in_another_process():
    code = (  # an empty package in place of jaxsim saves importing JAX
        "import sys, types; sys.modules['jaxsim'] = package = types.ModuleType('jaxsim');"
        f"package.__path__ = {list(jaxsim.__path__)};"
        "from jaxsim.maps import town; print(town(7).digest())"
    )
    environment = {**os.environ, "PYTHONHASHSEED": "123"}
    printed = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert printed.strip() == read_map("town:7").digest() != read_map("town").digest()


def test_names_tell_built_in_maps_from_files():
    assert is_builtin_map("town:7")
    assert is_builtin_map("merge")
    assert not is_builtin_map("town.net.xml")
    assert build_builtin("town.net.xml") is None


@pytest.mark.parametrize("name", ["town:", "town:-1", "town:x", "town:1.5", "town:²"])
def test_a_bad_seed_is_named(name):
    with pytest.raises(InputError, match="seed is a whole number"):
        read_map(name)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"seed": -1}, "seed is a whole number"),
        ({"seed": 0.5}, "seed is a whole number"),
        ({"columns": 2}, "3 to 75 columns and rows"),
        ({"rows": 4.0}, "3 to 75 columns and rows"),
    ],
)
def test_bad_arguments_are_named(arguments, cause):
    with pytest.raises(InputError, match=cause):
        town(**arguments)
