from dataclasses import replace

import pytest

from jaxsim.maps.builtin import build_builtin
from jaxsim.maps.derived_rules import Control, derive_rules
from tests.maps.checks import assert_signals_are_safe, yields

FROM_EAST, FROM_NORTH = "-east_0>west_0", "-north_0>south_0"


def derived(name, by_road, first=None):
    """A built-in map, with rules derived from the controls of some roads in place of its own."""
    graph = build_builtin(name)
    controls = {lane: control for road, control in by_road.items() for lane in graph.roads[road]}
    priorities = [tuple(graph.roads[road][0] for road in first)] if first else []
    bare = [replace(crossing, signal=-1, link=-1) for crossing in graph.crossings]
    rules = derive_rules(graph.lanes, controls, priorities=priorities, crossings=bare)
    return replace(graph, **{field: tuple(value) for field, value in vars(rules).items()})


def test_ranks_give_the_rules_of_a_major_road():
    graph = derived("intersection", dict.fromkeys(["-east", "-west"], Control(rank=1)))
    assert yields(graph) == yields(build_builtin("intersection"))


@pytest.mark.parametrize(
    ("by_road", "first", "waits"),
    [
        ({}, None, FROM_EAST),
        ({"-north": Control(rank=-1)}, None, FROM_NORTH),
        ({"-north": Control(rank=5, stop=True)}, None, FROM_NORTH),
        ({"-north": Control(rank=5)}, ("-east", "-north"), FROM_NORTH),
        ({"-east": Control(light=True), "-north": Control(rank=5)}, None, FROM_NORTH),
    ],
)
def test_who_waits(by_road, first, waits):
    found = yields(derived("intersection", by_road, first))
    (goes,) = {FROM_EAST, FROM_NORTH} - {waits}
    assert goes in found[waits]
    assert waits not in found[goes]


def test_stop_signs_on_every_road_make_an_all_way_stop():
    roads = ["-east", "-north", "-west", "-south"]
    for count, signs in ((4, {"all_way_stop"}), (3, {"stop", "none"})):
        graph = derived("intersection", dict.fromkeys(roads[:count], Control(stop=True)))
        assert {way.sign for way in graph.connections} == signs


def test_lights_get_a_safe_program_with_the_crossings():
    roads = ["-east", "-north", "-west", "-south"]
    graph = derived("signals", dict.fromkeys(roads, Control(light=True)))
    assert [item.signal for item in (*graph.connections, *graph.crossings)] == [0] * 20
    assert_signals_are_safe(graph)
