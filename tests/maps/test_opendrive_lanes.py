"""Which lanes there are, how they link, and what the reader refuses or reports."""

from math import pi

import numpy as np
import pytest

from jaxsim import InputError
from jaxsim.maps import read_map
from tests.maps.opendrive_files import (
    by_id,
    changes,
    cubic,
    following,
    geometry,
    graph_of,
    lane,
    link,
    road,
    section,
    signal,
    tag,
)


def ends(found):
    return found.centreline[[0, -1]].round(2).tolist()


@pytest.mark.parametrize(("rule", "side"), [("RHT", -1), ("LHT", 1)])
def test_lanes_run_on_their_side_and_count_from_the_kerb(rule, side):
    graph = graph_of(road(lanes=section(*map(lane, (2, 1, -1, -2))), rule=rule))
    kerb, inner = (graph.lanes[i] for i in graph.roads["r"])
    assert graph.left_hand == (rule == "LHT")
    assert ends(kerb) == [[0, 5.25 * side], [100, 5.25 * side]]
    assert ends(by_id(graph)["-r_1"]) == [[100, -1.75 * side], [0, -1.75 * side]]
    assert graph.lanes[kerb.right if graph.left_hand else kerb.left] is inner


@pytest.mark.parametrize(("rule", "y"), [(None, 1.75), ("RHT", -1.75)])
def test_roadrunner_tells_the_driving_side_where_the_road_has_no_rule(rule, y):
    left, right = (tag("userData", tag("vectorLane", travelDir=x)) for x in ("forward", "backward"))
    graph = graph_of(road(lanes=section(lane(1, left), lane(-1, right)), rule=rule))
    assert graph.left_hand == (y > 0)
    assert ends(by_id(graph)["r_0"]) == [[0, y], [100, y]]


def test_sections_and_roads_that_simply_continue_are_one_lane():
    both = lane(1, before=1, after=1), lane(-1, before=-1, after=-1)
    sections = "".join(section(*both, s=s) for s in (0, 0, 0.001, 50))
    back = geometry(at=200 + 0j, heading=pi)
    lanes = section(lane(1, after=-1), lane(-1, after=1))
    graph = graph_of(
        road("a", sections), road("b", lanes, plan=back, links=link("successor", "a", "end"))
    )
    assert [ends(x) for x in graph.lanes] == [[[0, -1.75], [200, -1.75]], [[200, 1.75], [0, 1.75]]]


def test_no_link_joins_lanes_that_point_in_opposite_directions():
    first = road("a", section(lane(-1, after=1)), links=link("successor", "b", "start"))
    graph = graph_of(first, road("b", section(lane(1)), plan=geometry(at=100 - 3.5j)))
    assert [x.successors for x in graph.lanes] == [(), ()]
    assert "opposite directions" in graph.warnings[0]


def test_a_section_for_one_side_keeps_the_other():
    later = section(lane(-1), lane(-2), s=50, singleSide="true")
    lanes = by_id(graph_of(road(lanes=section(lane(1), lane(-1)) + later)))
    assert ends(lanes["-r_0"]) == [[100, 1.75], [0, 1.75]]
    assert len(lanes) == 4


def test_a_road_that_loops_has_two_halves():
    plan = geometry(tag("arc", curvature=2 * pi / 100))
    links = link("successor", "r", "start")
    graph = graph_of(road(lanes=section(lane(-1, after=-1)), plan=plan, links=links))
    assert [x.successors for x in graph.lanes] == [(1,), (0,)]


def test_a_lane_that_tapers_starts_and_ends_where_a_car_fits():
    sizes = [(0, 0, 0), (20, 0, 0.1), (55, 3.5, 0), (145, 3.5, -0.1), (180, 0, 0)]
    outer = lane(-2, "".join(cubic("width", *size) for size in sizes), width=None)
    graph = graph_of(road("r", section(lane(-1, tag("roadMark", type="solid")), outer), 200))
    lanes = by_id(graph)
    assert ends(lanes["r#1_0"]) == [[42, -4.6], [158, -4.6]]
    assert following(graph, "r#1_0") == []
    assert following(graph, "r_0") == ["r#1_1"]
    assert changes(graph) == {("r#1_0", "r#1_1"), ("r#1_1", "r#1_0")}
    tapers = [x.centreline[[0, -1], 0] for x in graph.lanes if x.closed_to == ("passenger",)]
    np.testing.assert_allclose(tapers, [[20, 42], [158, 180]], atol=0.15)


def test_a_lane_that_is_only_narrow_carries_on():
    widths = cubic("width", 0, 3, -0.03) + cubic("width", 50, 1.5, 0.03)
    (found,) = graph_of(road(lanes=section(lane(-1, widths, width=None)))).lanes
    assert found.length == pytest.approx(100, abs=0.1)
    assert not found.closed_to


def test_an_end_with_no_width_links_to_nothing():
    taper = lane(-2, cubic("width", 0, 3.5, -0.07), width=None, after=-1)
    graph = graph_of(road(lanes=section(lane(-1, after=-1), taper) + section(lane(-1), s=50)))
    assert [x.id for x in graph.lanes if x.successors] == ["r_1"]


@pytest.mark.parametrize("side", [-1, 1])
@pytest.mark.parametrize(
    ("mark", "inwards", "outwards"),
    [
        ({"type": "broken"}, True, True),
        ({"type": "solid"}, False, False),
        ({"type": "solid", "laneChange": "both"}, True, True),
        ({"type": "broken", "laneChange": "none"}, False, False),
        ({"type": "solid broken"}, True, False),
        ({"type": "broken solid"}, False, True),
        ({"laneChange": "increase"}, "right", "left"),
    ],
)
def test_road_marks_decide_lane_changes(side, mark, inwards, outwards):
    graph = graph_of(road(lanes=section(lane(side, tag("roadMark", **mark)), lane(2 * side))))
    kerb, inner = (x.id for x in graph.lanes)
    true = (True, "left" if side > 0 else "right")
    assert ((kerb, inner) in changes(graph)) == (inwards in true)
    assert ((inner, kerb) in changes(graph)) == (outwards in true)


@pytest.mark.parametrize(("solid_from", "lanes"), [(120, 4), (190, 2)])
def test_only_a_long_solid_line_splits_a_road(solid_from, lanes):
    marks = tag("roadMark", type="broken") + tag("roadMark", sOffset=solid_from, type="solid")
    graph = graph_of(road("r", section(lane(-1, marks), lane(-2)), 200))
    assert len(graph.lanes) == lanes
    assert changes(graph) == {("r_0", "r_1"), ("r_1", "r_0")}
    assert bool(graph.ignored) == (lanes == 2)


def test_no_lane_change_crosses_a_median():
    assert not changes(graph_of(road(lanes=section(lane(-1), lane(-2, type="median"), lane(-3)))))


@pytest.mark.parametrize(
    ("on_road", "on_lane", "limits"),
    [
        ("", "", [50 / 3.6]),
        (tag("type", s=0, type="motorway"), "", [120 / 3.6]),
        (tag("type", tag("speed", max=50, unit="mph"), s=0), "", [22.352]),
        (tag("type", tag("speed", max="no limit"), s=0), "", [130 / 3.6]),
        (
            tag("type", tag("speed", max=72, unit="km/h"), s=0),
            tag("speed", sOffset=40, max=9),
            [20, 9],
        ),
        (signal("274", 30, value=36, unit="km/h"), tag("speed", max=20), [20, 10]),
        (signal("274", 30, value=36, orientation="-"), tag("speed", max=20), [20]),
    ],
)
def test_speed_limits(on_road, on_lane, limits):
    graph = graph_of(road(lanes=section(lane(-1, on_lane)), inner=on_road))
    assert [x.speed_limit for x in graph.lanes] == pytest.approx(limits)


@pytest.mark.parametrize(
    ("vehicle_class", "numbers"),
    [("passenger", [1, 2]), ("truck", [1]), ("bus", [1, 2, 3, 4]), ("bicycle", [1, 2, 5])],
)
def test_types_and_access_pick_the_lanes(vehicle_class, numbers):
    lanes = section(
        lane(-1),
        lane(-2, tag("access", sOffset=0, rule="deny", restriction="truck"), type="onRamp"),
        lane(-3, tag("access", tag("restriction", type="bus"), sOffset=0, rule="allow")),
        *(lane(-4, type="bus"), lane(-5, type="biking"), lane(-6, type="sidewalk")),
    )
    graph = graph_of(road(lanes=lanes), vehicle_class=vehicle_class)
    assert sorted(0.5 - x.centreline[0, 1] / 3.5 for x in graph.lanes) == numbers


def test_a_two_way_lane_is_driven_both_ways_unless_it_is_a_spare_between_others():
    alone = graph_of(road(lanes=section(lane(-1, direction="both"))))
    assert [ends(x) for x in alone.lanes] == [
        [[0, -1.75], [100, -1.75]],
        [[100, -1.75], [0, -1.75]],
    ]
    assert "two-way" in alone.warnings[0]
    between = graph_of(road(lanes=section(lane(2), lane(1, type="bidirectional"), lane(-1))))
    assert [bool(x.closed_to) for x in between.lanes] == [False, False, True, True]
    assert not between.warnings
    assert not changes(between)


def test_a_direct_junction_links_roads_and_the_ramp_gives_way():
    into = link("successor", "J")
    main = road("main", section(lane(-1), lane(-2)), links=into)
    ramp_plan = geometry(at=100 - 3.5j - 100 * np.exp(0.01j), heading=0.01)
    ramp = road("ramp", section(lane(-1)), plan=ramp_plan, links=into)
    onward = road("on", section(lane(-1), lane(-2)), plan=geometry(at=100 + 0j))
    connections = "".join(
        tag(
            "connection",
            tag("laneLink", from_=a, to=b),
            incomingRoad=name,
            linkedRoad="on",
            contactPoint="start",
        )
        for name, a, b in (("main", -1, -1), ("main", -2, -2), ("ramp", -1, -2))
    )
    graph = graph_of(main, ramp, onward, tag("junction", connections, id="J", type="direct"))
    assert following(graph, "main_0") == following(graph, "ramp_0") == ["on_0"]
    assert [graph.lanes[x.source].id for x in graph.connections if x.yields_to] == ["ramp_0"]


def solid(inner="", **attributes):
    return tag("objects", tag("object", inner, id="o", s=5, **attributes))


BARRIER = tag("repeat", s=5, length=50, tStart=-5, tEnd=-1, heightStart=1, heightEnd=1)
CORNERS = [(2, -9), (8, -9), (8, -1), (2, -1)]
ISLAND = tag("outline", "".join(tag("cornerRoad", s=s, t=t, height=0.2) for s, t in CORNERS))


@pytest.mark.parametrize(
    "item",
    [
        solid(t=-4.3, length=2, width=2, height=1),
        solid(t=-1, height=1, zOffset=5),
        solid(t=-1, length=2, width=2, height=0.02),
        solid(BARRIER.replace('"-1"', '"-4"'), t=-5),
    ],
    ids=["at the kerb", "overhead", "flat", "alongside"],
)
def test_an_object_that_is_out_of_the_way_is_only_listed(item):
    graph = graph_of(road(inner=item))
    assert not graph.warnings
    assert "objects" in graph.ignored[0]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (road(lanes=section(lane(-1), lane(-2, type="roadWorks"))), "'roadworks'.*road 'r'"),
        (road(inner=signal("276", 10)), "'276'.*signal 's'"),
        (road(inner=signal("9", 10, dynamic="yes")), "unknown type '9'"),
        (road(inner=signal("1000001", 50, lanes=(0, 0))), "light signals.*left out"),
        (road(inner=tag("objects", tag("object", id="o", s=5, t=-1, height=1))), "object 'o'"),
        (road(inner=solid(t=-5, length=2, width=6, height=1)), "object 'o'"),
        (road(inner=solid(t=-5, radius=3, height=1)), "object 'o'"),
        (road(inner=solid(BARRIER, t=-5)), "object 'o'"),
        (road(inner=solid(ISLAND, t=-9)), "object 'o'"),
        (road(inner=signal("206", 50) + signal("206", 99, lanes=(0, 0))), "stop signals.*: 1 "),
        (road(inner=signal("9", 5, inner="<semantics><lane/></semantics>")), "<lane> sem.*'s'"),
        (road(inner=signal("X9", 5, country="FR")), "signs of FR that are not known.*'s'"),
        (road(plan=geometry(length=50) + geometry(length=50, s=50, at=53 + 0j)), "jump"),
        (road() + tag("junction", id="V", type="virtual"), "'virtual'.*junction 'V'"),
        (road() + tag("include", file="more.xodr"), "more.xodr"),
        (road() + road("l", rule="LHT"), "other side"),
        (road(lanes=section(lane(-1, after=-4)) + section(lane(-1), s=50)), "lane -4 of road 'r'"),
    ],
    ids=lambda value: value[:20],
)
def test_what_is_not_supported_is_a_warning(tmp_path, content, words):
    (tmp_path / "map.xodr").write_text(tag("OpenDRIVE", content))
    with pytest.warns(UserWarning, match=words):
        read_map(tmp_path / "map.xodr")


WIDE = section(*(lane(-number) for number in range(1, 61)))


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "no <road>"),
        (road().replace(' hdg="0"', ""), "road 'r': a <geometry> has no 'hdg'"),
        (road(plan=geometry(heading="nan")), "road 'r'.*hdg='nan'"),
        (road(plan=geometry("<clothoid/>")), "road 'r'.*<clothoid>"),
        (road(length=1e12), "road 'r'.*length"),
        (road(length=-1), "road 'r'.*below 0"),
        (road(plan=geometry(tag("spiral", curvStart=0, curvEnd=1e9))), "road 'r'.*turns too often"),
        (road(lanes=section(lane(-1, width=80))), "road 'r'.*over 50 m wide"),
        (road(lanes=cubic("laneOffset", d=1e20) + section(lane(-1))), "road 'r'.*reference line"),
        (road(lanes=section(lane(-1), s=500)), "s=500.*road 'r'"),
        (road(lanes=section(lane(-1, type="sidewalk"))), "'passenger'.*sidewalk"),
        (road(lanes=section(*(lane(-n) for n in range(1, 102)))), "road 'r'.*101 lanes"),
        (road("r", WIDE, 99_000), "5940 km of lanes.*road 'r'"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_input_is_named(content, words):
    with pytest.raises(InputError, match=words):
        graph_of(content)


def test_the_points_of_a_file_are_limited(monkeypatch):
    monkeypatch.setattr("jaxsim.maps.formats.opendrive.courses.MAX_POINTS", 1000)
    with pytest.raises(InputError, match=r"road 'r'.*1000 points"):
        graph_of(road(lanes=WIDE, plan=geometry(tag("arc", curvature=0.01))))
