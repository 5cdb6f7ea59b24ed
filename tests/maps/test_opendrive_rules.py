"""Junctions: their lanes, right of way, lights and crosswalks."""

from math import pi

import numpy as np
import pytest
import shapely

from jaxsim.maps.faults import find_faults
from jaxsim.road.compiler.centrelines import Centrelines
from jaxsim.road.compiler.surface import build_drivable_area
from tests.maps.checks import assert_signals_are_safe, assert_smooth, lane_of, name_of, yields
from tests.maps.opendrive_files import (
    ARMS,
    FAULTS,
    PUBLIC,
    by_id,
    crossroads,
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

FROM_EAST, FROM_NORTH = "east_0>-west_0", "north_0>-south_0"
LIGHT = "1000001"
LIGHTS = {arm: signal(LIGHT, 97, id=arm) for arm in ARMS}


def letters(graph, name):
    """What a connection's light shows in each phase."""
    (way,) = [way for way in graph.connections if name_of(graph, way) == name]
    return "".join(phase.state[way.link] for phase in graph.signals[way.signal].phases)


def green_together(graph, one, other):
    pairs = zip(letters(graph, one), letters(graph, other), strict=True)
    return any(a in "Gg" and b in "Gg" for a, b in pairs)


def controllers(*groups):
    return "".join(
        tag("controller", "".join(tag("control", signalId=x) for x in group), id=number)
        for number, group in enumerate(groups)
    )


@pytest.mark.parametrize("rule", ["RHT", "LHT"])
def test_every_turn_is_one_lane_and_the_space_between_is_paved(rule):
    graph = graph_of(crossroads(rule=rule))
    assert len(graph.connections) == 12
    assert not graph.warnings
    assert {lane_of(graph, way).junction for way in graph.connections} == {"J"}
    assert_smooth(graph)
    assert build_drivable_area(graph, Centrelines(graph)).contains(shapely.Point(0, 0).buffer(5))


@pytest.mark.parametrize(
    ("junction", "waits"),
    [
        ({}, FROM_EAST),
        ({"rule": "LHT"}, FROM_NORTH),
        ({"on": {"north": signal("205", 80)}}, FROM_NORTH),
        ({"on": {"north": signal("205", 80, orientation="-")}}, FROM_EAST),
        ({"on": {"north": signal("206", 99)}}, FROM_NORTH),
        ({"on": {"east": signal("306", 90)}}, FROM_NORTH),
        ({"on": {"north>south": signal("205", 0)}}, FROM_NORTH),
        ({"records": tag("priority", high="east>west", low="north>south")}, FROM_NORTH),
        ({"on": {"east": tag("type", tag("speed", max=25), s=0)}}, FROM_NORTH),
    ],
)
def test_who_gives_way(junction, waits):
    found = yields(graph_of(crossroads(**junction)))
    (goes,) = {FROM_EAST, FROM_NORTH} - {waits}
    assert goes in found[waits]
    assert waits not in found[goes]


def test_the_road_that_ends_at_a_tee_gives_way():
    graph = graph_of(crossroads(arms=("east", "north", "west")))
    assert FROM_EAST in yields(graph)["north_0>-west_0"]
    assert any("a major road: 1 (junction 'J')" in line for line in graph.derived)


def test_entries_give_way_to_a_roundabout():
    arc, ring = tag("arc", curvature=1 / 20), section(lane(-1, after=-1))
    fast = tag("type", tag("speed", max=30), s=0)
    graph = graph_of(
        road(
            "ring", ring, 40 * pi, geometry(arc, 40 * pi), links=link("successor", "ring", "start")
        ),
        road("entry", ring, 100, geometry(at=-100 + 0j), fast, link("successor", "ring", "start")),
    )
    assert [graph.lanes[x.source].road for x in graph.connections if x.yields_to] == ["entry"]


def test_a_stop_sign_holds_only_its_own_road():
    graph = graph_of(crossroads({"north": signal("R1-1", 95)}))
    assert {graph.lanes[x.source].road for x in graph.connections if x.sign == "stop"} == {"north"}


@pytest.mark.parametrize(
    ("groups", "facing_roads_share"),
    [
        ((), True),
        ((ARMS,), True),
        ((("east", "west"), ("north", "south")), True),
        ([[arm] for arm in ARMS], False),
    ],
)
def test_controllers_group_the_lights(groups, facing_roads_share):
    graph = graph_of(crossroads(LIGHTS), controllers(*groups))
    assert_signals_are_safe(graph)
    assert green_together(graph, FROM_EAST, "west_0>-east_0") == facing_roads_share
    assert not green_together(graph, FROM_EAST, FROM_NORTH)
    for name in yields(graph):
        assert "gyr" in letters(graph, name).lower()


def test_a_reference_puts_a_light_on_one_turn():
    reference = tag("signals", tag("signalReference", id="s", s=0, t=0, orientation="+"))
    graph = graph_of(crossroads({"east": signal(LIGHT, 99, lanes=(0, 0)), "east>south": reference}))
    assert [name_of(graph, x) for x in graph.connections if x.signal >= 0] == ["east_0>-south_0"]
    assert not graph.warnings


def test_a_light_along_a_road_stops_its_own_lanes_beside_it():
    lanes = section(lane(1), lane(-1), lane(-2))
    graph = graph_of(road(lanes=lanes, inner=signal(LIGHT, 60, lanes=(-2, -2))))
    (way,) = [way for way in graph.connections if way.signal >= 0]
    np.testing.assert_allclose(graph.lanes[way.source].centreline[-1], [60, -5.25])
    assert [(x.state, x.duration) for x in graph.signals[0].phases][1:] == [("y", 3), ("r", 15)]
    assert by_id(graph)["-r_0"].length == pytest.approx(100)


def lit_roads(graph):
    return {graph.lanes[x.source].road for x in graph.connections if x.signal >= 0}


@needs_public
@pytest.mark.parametrize(
    ("name", "signals", "stops"),
    [("Town01", 12, 0), ("Town10HD", 5, 3), ("FourWaySignal", 1, 0), ("cubetown", 1, 3)],
)
def test_public_maps_keep_their_lights_and_stop_signs(name, signals, stops):
    graph = graph_in(PUBLIC / f"{name}.xodr")
    assert len(graph.signals) == signals
    assert not graph.warnings
    assert len({x.source for x in graph.connections if x.sign != "none"}) == stops
    lit = {x.source for x in graph.connections if x.signal >= 0}
    assert len(lit) >= 3 * signals
    assert all(x.signal >= 0 for x in graph.connections if x.source in lit)


def test_the_lanes_of_a_reference_count_before_its_orientation():
    graph = graph_in(FAULTS / "roadrunner_signal_reference.xodr")
    assert [x.signal for x in graph.connections] == [0]
    assert not graph.warnings


@pytest.mark.parametrize(("rule", "kerb"), [("RHT", -5), ("LHT", 5)])
def test_a_light_that_faces_away_is_for_the_traffic_whose_side_it_is_on(rule, kerb):
    for t, lit in ((kerb, "east"), (-kerb, "west")):
        on = {"east": signal(LIGHT, 99, orientation="-", t=t)}
        assert lit_roads(graph_of(crossroads(on, rule=rule))) == {lit}


@pytest.mark.parametrize(
    "sign",
    [
        signal("206", 100, orientation="-", t=-5),
        signal("206", 95, orientation="-", t=-5, lanes=(0, 0)),
        signal("R1", 95, subtype=1, country="USA"),
        signal("B2", 95, country="SE"),
        signal("AB4", 95, country="FR"),
        signal("", 95, name="Sign_Stop"),
        signal("7", 95, inner=tag("semantics", tag("priority", type="stop"))),
        tag("objects", tag("object", id="o", name="Stencil_STOP", s=95, t=-2, hdg=0)),
    ],
)
def test_stop_signs_as_tools_and_countries_write_them(sign):
    graph = graph_of(crossroads({"north": sign}))
    assert {graph.lanes[x.source].road for x in graph.connections if x.sign == "stop"} == {"north"}
    assert not graph.warnings


def test_a_number_means_what_its_country_says():
    found = yields(graph_of(crossroads({"east": signal("206", 95, country="NO")})))
    assert FROM_EAST in found[FROM_NORTH]  # in Norway it marks the priority road


@pytest.mark.parametrize(
    ("type", "is_light"), [("1.000.001", True), ("1000020", True), ("1000008", False)]
)
def test_an_amber_lamp_alone_is_no_light(type, is_light):
    graph = graph_of(crossroads({"east": signal(type, 99, dynamic="yes")}))
    assert bool(graph.signals) == is_light
    assert not graph.warnings


def test_an_arrow_gives_its_turn_a_stage_of_its_own():
    on = LIGHTS | {"east": signal("1000011", 97, id="arrow", subtype=10) + LIGHTS["east"]}
    graph = graph_of(crossroads(on), controllers(("east", "west"), ("arrow",), ("north", "south")))
    assert_signals_are_safe(graph)
    assert green_together(graph, FROM_EAST, "west_0>-east_0")
    assert not green_together(graph, "east_0>-south_0", "west_0>-east_0")


def test_the_header_or_a_sign_can_leave_a_tee_with_no_major_road():
    rule = tag("semantics", tag("priority", type="priorityToTheRightRule"))
    header = tag("header", tag("defaultRegulations", tag("roadRegulations", rule, type="town")))
    for on in (tag("type", s=0, type="town"), signal("102", 90)):
        graph = graph_of(header, crossroads({"east": on}, arms=("east", "north", "west")))
        assert "north_0>-west_0" in yields(graph)[FROM_EAST]


@pytest.mark.parametrize(
    ("on", "vehicle_class", "lost"),
    [
        (signal("209", 90, subtype=30), "passenger", {"east_0>-north_0", "east_0>-south_0"}),
        (signal("R3-2", 90, country="US"), "passenger", {"east_0>-south_0"}),
        (signal("272", 90), "passenger", set()),
        (signal("253", 95, orientation="-"), "passenger", set()),
        (signal("253", 95, orientation="-"), "truck", {f"{x}_0>-east_0" for x in list(ARMS)[1:]}),
    ],
)
def test_signs_forbid_turns_and_close_roads(on, vehicle_class, lost):
    graph = graph_of(crossroads({"east": on}), vehicle_class=vehicle_class)
    assert set(yields(graph)) == set(yields(graph_of(crossroads()))) - lost
    assert not graph.warnings
    assert not find_faults(graph)


def test_no_entry_does_not_close_a_one_way_road():
    graph = graph_of(road(lanes=section(lane(-1)), inner=signal("267", 5)))
    assert [x.closed_to for x in graph.lanes] == [()]
    assert "bans" in graph.warnings[0]


def corners(name, keys, points):
    return tag("outline", "".join(tag(name, **dict(zip(keys, x, strict=True))) for x in points))


@pytest.mark.parametrize(
    ("outline", "box"),
    [
        ("", {"length": 4, "width": 7}),
        ("", {"length": 7, "width": 4, "hdg": pi / 2}),
        ("", {}),
        (corners("cornerRoad", "st", [(48, -3.5), (52, -3.5), (52, 3.5), (48, 3.5)]), {}),
        (
            corners("cornerLocal", "uv", [(-3.5, -2), (3.5, -2), (3.5, 2), (-3.5, 2)]),
            {"hdg": pi / 2},
        ),
    ],
)
def test_a_crosswalk_along_a_road_is_a_small_junction(outline, box):
    item = tag("object", outline, id="z", type="crosswalk", s=50, t=0, **box)
    graph = graph_of(road(inner=tag("objects", item)))
    (crossing,) = graph.crossings
    kerbs = sorted([crossing.start, crossing.end], key=lambda point: point[1])
    np.testing.assert_allclose(kerbs, [[50, -3.5], [50, 3.5]], atol=1e-6)
    assert crossing.width == pytest.approx(4)
    over = [ends for x in graph.lanes if x.junction == crossing.junction for ends in x.centreline]
    np.testing.assert_allclose(np.array(over)[:, 0], [47, 53, 53, 47], atol=1e-6)


@pytest.mark.parametrize("groups", [(), [[arm] for arm in ARMS]])
def test_crosswalks_at_a_junction_lie_past_its_stop_lines_and_share_its_lights(groups):
    on = {arm: LIGHTS[arm] + signal("1000003", 96, id="z", value=4) for arm in ARMS}
    graph = graph_of(crossroads(on), controllers(*groups))
    assert [(x.junction, x.signal) for x in graph.crossings] == [("J", 0)] * 4
    assert by_id(graph)["east_0"].length == pytest.approx(95)
    assert len(graph.connections) == 12
    assert {x.signal for x in graph.connections} == {0}
    assert_signals_are_safe(graph)


def test_crosswalks_that_touch_share_the_lanes_over_them():
    graph = graph_of(road(inner=signal("1000003", 40) + signal("1000003", 45)))
    (name,) = {x.junction for x in graph.lanes} - {None}
    assert [x.junction for x in graph.crossings] == [name, name]


def test_a_sign_for_traffic_that_leaves_over_a_crosswalk_is_not_for_the_junction():
    south = signal("1000003", 96, id="z") + signal("205", 98, orientation="-")
    graph = graph_of(crossroads({"south": south}))
    assert FROM_NORTH in yields(graph)[FROM_EAST]
    assert "give way" in graph.warnings[0]
