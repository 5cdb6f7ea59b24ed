"""What `jaxsim map` counts, suspects and draws."""

import numpy as np
import pytest
import shapely

import jaxsim
from jaxsim.maps.faults import count_parts, find_faults
from jaxsim.road.markings import make_lane_lines
from tests.maps.opendrive_files import (
    PUBLIC,
    cubic,
    geometry,
    graph_in,
    graph_of,
    lane,
    needs_public,
    road,
    section,
    signal,
)


def counts(graph):
    found = count_parts(graph)
    return found["roads"], found["junctions"], found["dead_ends"]


@needs_public
@pytest.mark.parametrize(
    ("name", "junctions", "dead_ends"), [("Roundabout8Course", 4, 0), ("FourWaySignal", 1, 6)]
)
def test_public_maps_have_their_own_junctions_and_no_faults(name, junctions, dead_ends):
    graph = graph_in(PUBLIC / f"{name}.xodr")
    assert counts(graph)[1:] == (junctions, dead_ends)
    assert find_faults(graph) == []


def test_tapers_crosswalks_and_lanes_that_merge_are_no_junctions_or_dead_ends():
    taper = lane(-2, cubic("width", 0, 3.5) + cubic("width", 50, 3.5, -0.1), width=None)
    graph = graph_of(road(lanes=section(lane(1), lane(-1), taper), inner=signal("1000003", 20)))
    assert counts(graph) == (1, 0, 2)
    assert find_faults(graph) == []


def test_a_bridged_gap_is_no_junction():
    builder = jaxsim.RoadBuilder()
    builder.road("a", (0, 0), 0).straight(50)
    builder.road("b", (60, 0), 0).straight(50)
    builder.connect("a", "b")
    assert counts(builder.build()) == (2, 0, 1)


@pytest.mark.parametrize(
    ("at", "heading", "is_cut_off"), [(20j, 0, False), (200j, 0, True), (50 - 40j, np.pi / 2, True)]
)
def test_only_a_road_that_runs_beside_another_belongs_with_it(at, heading, is_cut_off):
    other = road("b", length=80, plan=geometry(length=80, at=at, heading=heading))
    wanted = ["2 lanes are cut off from the main network: b_0, -b_0"]
    assert find_faults(graph_of(road(), other)) == wanted * is_cut_off


def test_lines_follow_the_edges_of_lanes_whose_width_varies():
    widening = lane(-1, cubic("width", 0, 3, 0.03), width=None)
    dashes, dividers = make_lane_lines(graph_of(road(lanes=section(widening, lane(-2, width=3)))))
    assert np.abs(shapely.get_coordinates(dividers)[:, 1]).max() < 0.01
    x, y = shapely.get_coordinates(dashes).T
    np.testing.assert_allclose(y, -3 - 0.03 * x, atol=0.01)
