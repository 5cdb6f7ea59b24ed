"""One faulty element costs only itself, and is named."""

import numpy as np
import pytest

from jaxsim.maps import read_map
from jaxsim.maps.faults import find_faults
from tests.maps.opendrive_files import (
    FAULTS,
    PUBLIC,
    by_id,
    crossroads,
    cubic,
    following,
    geometry,
    graph_in,
    graph_of,
    lane,
    link,
    needs_public,
    road,
    section,
    signal,
    tag,
)


@pytest.mark.parametrize(
    ("name", "lanes", "ways", "words"),
    [
        ("dangling_junction_connection", 3, 1, r"road '8' is missing\): 1 \(connection '1' of"),
        ("junction_lane_no_width", 3, 1, r"no width, given one: 1 \(lane -1 of road '3'"),
        ("no_road_ids", 2, 0, "no id of their own, renamed: 2"),
    ],
)
def test_sample_files_load_with_one_warning(name, lanes, ways, words):
    with pytest.warns(UserWarning, match=words) as caught:
        graph = read_map(FAULTS / f"{name}.xodr")
    assert (len(caught), len(graph.lanes), len(graph.connections)) == (1, lanes, ways)
    assert all((x.widths == 3.5).all() for x in graph.lanes)


@needs_public
def test_a_public_map_loads_without_its_broken_connections():
    graph = graph_in(PUBLIC / "newmarket.xodr")
    assert len(graph.lanes) == 748
    assert "is missing): 3 (" in graph.warnings[0]


def with_lane(inner):
    return road(lanes=section(lane(1), lane(-1, inner)))


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (road() + road(), "in the file twice"),
        (road() + road("x", plan=geometry(heading="nan")), "hdg='nan'"),
        (road() + road("x", section(lane(-1, width=80))), "over 50 m wide"),
        (road(length="", plan=geometry()), "'length' attributes"),
        (road(rule="right"), "'rule' attributes"),
        (road(lanes=section(lane(1), lane(-1), lane(-1))), "two have the id -1"),
        (road(lanes=section(lane(1), lane(-1)) + section(lane(-1), s=500)), "s=500"),
        (road(lanes=section(lane(1), lane(-1), lane(-2, width=None))), "no width, left out"),
        (road(lanes=cubic("laneOffset", 100, "nan") + section(lane(1), lane(-1))), "laneOffset"),
        (with_lane(tag("speed", max=9, unit="knots")), "'knots'"),
        (with_lane(tag("roadMark", laneChange="yes")), "<roadMark>"),
        (with_lane(tag("access", rule="ban", restriction="bus")), "<access>"),
        (road(links=link("successor", "gone", "start")), "road 'gone' is missing"),
        (road(inner=tag("signals", tag("signalReference", id="7", s=0))), "signalReference '7'"),
        (road(inner=signal("274", "here", value=30)), "s='here'"),
        (road(inner=signal("101", 5, inner=tag("dependency", id="7"))), "<dependency>"),
        (road(inner=tag("objects", tag("object", id="o", height=1))), "object 'o' has no 's'"),
        (road(inner=tag("objects", tag("object", type="crosswalk"))), "crosswalks"),
        (tag("header", tag("offset", x="east")) + road(), "<offset>"),
    ],
    ids=lambda value: value[:20],
)
def test_the_rest_of_a_road_is_as_without_the_fault(content, words):
    graph = graph_of(content)
    assert graph.digest() == graph_of(road()).digest()
    assert words in "".join(graph.warnings)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (crossroads().replace('<junction id="J"', '<junction id="K"'), "no record"),
        (crossroads(records=tag("priority", high="x", low="east")), "<priority>"),
        (crossroads().replace('from="-1"', 'from="kerb"', 1), "lane links"),
    ],
    ids=["no record", "priority", "lane link"],
)
def test_a_junction_keeps_its_ways(content, words):
    graph = graph_of(content)
    assert graph.digest() == graph_of(crossroads()).digest()
    assert any(words in line for line in graph.warnings)


def test_no_way_leads_to_a_road_that_was_left_out():
    graph = graph_of(crossroads().replace('x="110.0"', 'x="nan"'))
    assert len(graph.connections) == 6
    assert not find_faults(graph)
    assert all(x.successors for x in graph.lanes if x.junction and not x.closed_to)


def test_a_link_to_a_far_lane_is_left_out():
    first = road("a", section(lane(-1, after=-1)), links=link("successor", "b", "start"))
    graph = graph_of(first, road("b", plan=geometry(at=900j)))
    assert following(graph, "a_0") == []
    assert "ends 905" in graph.warnings[0]


def test_a_link_to_a_repeated_id_means_the_road_that_is_there():
    first = road("a", section(lane(-1, after=-1)), links=link("successor", "b", "start"))
    twins = (road("b", section(lane(-1)), plan=geometry(at=at)) for at in (100 + 50j, 100 + 0j))
    assert [round(x.length) for x in graph_of(first, *twins).lanes] == [200, 100]


def test_a_lane_with_no_width_runs_from_that_before_it_to_that_after():
    lanes = section(lane(-1, width=3)) + section(lane(-1, width=None, before=-1, after=-1), s=40)
    (found,) = by_id(graph_of(road(lanes=lanes + section(lane(-1, width=4), s=60)))).values()
    widths = np.interp([20, 50, 80], found.centreline[:, 0], found.widths)
    np.testing.assert_allclose(widths, [3, 3.5, 4], atol=0.01)
