from math import pi

import numpy as np
import pytest

from jaxsim import InputError, RoadBuilder
from jaxsim.maps import read_map
from tests.maps.test_sumo import by_id, exits
from tests.support import crossroads


def test_the_lanes_of_an_arc_are_concentric():
    builder = RoadBuilder()
    road = builder.road("bend", lanes=2, opposite_lanes=1, lane_width=4).arc(50, pi / 2, climb=3)
    lanes = by_id(builder.build())
    assert road.end == pytest.approx((50, 50))
    assert road.end_heading == pytest.approx(pi / 2)
    for name, radius in (("bend_0", 56), ("bend_1", 52), ("-bend_0", 48)):
        np.testing.assert_allclose(np.hypot(*(lanes[name].centreline - [0, 50]).T), radius)
        assert lanes[name].length == pytest.approx(radius * pi / 2, abs=0.01)
    assert lanes["bend_0"].heights[[0, -1]].tolist() == [0, 3]
    assert lanes["-bend_0"].heights[[0, -1]].tolist() == [3, 0]


@pytest.mark.parametrize("left_hand", [False, True])
def test_turns_use_the_lane_on_their_side(left_hand):
    graph = crossroads(left_hand=left_hand)
    lanes = by_id(graph)
    near, far = ("north", "south") if left_hand else ("south", "north")
    assert exits(graph, lanes["-west_0"]) == {"east_0", f"{near}_0"}
    assert exits(graph, lanes["-west_1"]) == {"east_1", f"{far}_1"}
    assert lanes["-west_0"].centreline[0, 1] == pytest.approx(5.25 if left_hand else -5.25)


@pytest.mark.parametrize("name", ["loop", "figure-eight"])
def test_closed_maps_close(name):
    graph = read_map(name)
    for lane in graph.lanes:
        (following,) = lane.successors
        np.testing.assert_allclose(
            graph.lanes[following].centreline[0], lane.centreline[-1], atol=1e-6
        )
    assert name != "loop" or len(graph.lanes) == 6  # no gap had to be bridged


def test_a_gap_is_bridged_by_something_close_to_an_arc():
    builder = RoadBuilder()
    builder.road("a", (-10, 0)).straight(10)
    builder.road("b", (20, 20), pi / 2).straight(10)
    builder.connect("a", "b")
    bridge = builder.build().lanes[-1]
    np.testing.assert_allclose(np.hypot(*(bridge.centreline - [0, 20]).T), 20, atol=0.01)


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda b: b.road("x").arc(1, 1), "radius above 1.75"),
        (lambda b: b.road("x").straight(-1), "length above 0"),
        (lambda b: b.road("x", lanes=2.0), "whole numbers"),
        (lambda b: (b.road("x", (10, 0), pi).straight(5), b.connect("a", "x")), "double back"),
        (lambda b: b.road("x"), "no straight or arc"),
        (lambda b: b.road("a").straight(5), "two lanes have the id 'a_0'"),
        (lambda b: b.connect("a", "aa"), "did you mean 'a'"),
        (lambda b: b.connect("a", "a", lanes=[(0, 3)]), "a_3: no such lane"),
        (lambda b: b.junction("j", ["a"], ["a"], turns=["left"]), "none of its roads"),
    ],
)
def test_mistakes_are_named(mistake, cause):
    builder = RoadBuilder()
    builder.road("a").straight(10)
    with pytest.raises(InputError, match=cause):
        mistake(builder)
        builder.build()
