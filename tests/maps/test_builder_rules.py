from math import cos, pi, radians, sin

import numpy as np
import pytest
import shapely

from jaxsim import InputError, RoadBuilder
from jaxsim.maps import Phase, Signal, SignalTiming, read_map
from jaxsim.road.compiler.centrelines import Centrelines
from jaxsim.road.compiler.surface import build_drivable_area
from tests.maps import checks

CROSS = {"east": 0, "north": 90, "west": 180, "south": 270}
TEE = {"east": 0, "north": 90, "west": 180}
SKEWED = {"east": 0, "north": 70, "west": 170, "south": 265}
STAR = {"east": 0, "north": 120, "west": 240}
RULED_MAPS = ["highway", "merge", "intersection", "signals", "roundabout", "platoon", "town"]


def arms_of(arms, setback, left_hand=False, lanes=1, **road):
    builder = RoadBuilder(left_hand=left_hand)
    for name, degrees in arms.items():
        heading = radians(degrees)
        start = (setback * cos(heading), setback * sin(heading))
        builder.road(name, start, heading, lanes=lanes, opposite_lanes=lanes, **road).straight(50)
    return builder, [f"-{name}" for name in arms], list(arms)


def junction(arms=CROSS, *, setback=20, left_hand=False, lanes=1, speed_limit=13.89, **rules):
    builder, incoming, outgoing = arms_of(arms, setback, left_hand, lanes, speed_limit=speed_limit)
    builder.junction("j", incoming, outgoing, **rules)
    return builder.build()


def roundabout(arms=CROSS, *, setback=50, left_hand=False, lanes=1, centre=(0, 0), **ring):
    builder, incoming, outgoing = arms_of(arms, setback, left_hand, lanes, height=3.0)
    builder.roundabout("r", centre, incoming, outgoing, **ring)
    return builder.build()


def merge(*yields):
    builder = RoadBuilder()
    builder.road("on", (30, 0)).straight(50)
    for name, y, gives_way in zip("abc", (0, -8, 8), yields, strict=False):
        builder.road(name, (-50, y)).straight(50)
        builder.connect(name, "on", yields=gives_way)
    return builder.build()


@pytest.mark.parametrize("left_hand", [False, True])
@pytest.mark.parametrize("lanes", [1, 2])
@pytest.mark.parametrize("arms", [CROSS, TEE, SKEWED, STAR])
@pytest.mark.parametrize("major", [[], ["east", "west"], ["-east", "-north"]])
def test_of_two_ways_that_meet_exactly_one_yields(major, arms, lanes, left_hand):
    control = "priority" if major else "right_before_left"
    graph = junction(arms, control=control, major=major, lanes=lanes, left_hand=left_hand)
    ways, first = graph.connections, {name.lstrip("-") for name in major}
    pairs = checks.meeting_pairs(graph)
    assert pairs
    for a, b in pairs:
        assert (b in ways[a].yields_to) != (a in ways[b].yields_to)
    for number, way in enumerate(ways):
        for other in (ways[i] for i in way.yields_to):
            assert number not in other.yields_to
            own, theirs = (graph.lanes[x.source].road[1:] in first for x in (way, other))
            assert theirs >= own


@pytest.mark.parametrize("left_hand", [False, True])
def test_equals_yield_to_the_kerb_side_and_turns_to_oncoming_traffic(left_hand):
    yields = checks.yields(junction(control="right_before_left", left_hand=left_hand))
    near, far = ("north", "south") if left_hand else ("south", "north")
    assert yields["-west_0>east_0"] == {f"-{near}_0>{to}_0" for to in ("east", far, "west")}
    assert yields[f"-west_0>{near}_0"] == set()
    assert yields[f"-west_0>{far}_0"] >= {"-east_0>west_0", f"-east_0>{far}_0"}


def test_opposed_turns_that_cross_do_not_wait_for_each_other():
    yields = checks.yields(junction(setback=4, major=["east", "west"]))
    one, other = "-east_0>south_0", "-west_0>north_0"
    assert (one in yields[other]) != (other in yields[one])


def test_stop_signs_stand_on_the_minor_roads():
    graph = junction(control="stop", major=["east", "west"])
    signs = {(graph.lanes[way.source].road, way.sign) for way in graph.connections}
    assert signs == {("-east", "none"), ("-west", "none"), ("-north", "stop"), ("-south", "stop")}
    assert checks.yields(graph) == checks.yields(junction(major=["east", "west"]))


def test_at_an_all_way_stop_only_turns_across_oncoming_traffic_yield():
    graph = junction(control="all_way_stop")
    assert {way.sign for way in graph.connections} == {"all_way_stop"}
    yields = checks.yields(graph)
    assert yields["-west_0>north_0"] == {"-east_0>west_0", "-east_0>north_0"}
    assert sum(map(bool, yields.values())) == 4


def test_a_junction_has_no_rules_unless_it_is_given_some():
    assert junction().connections == () == read_map("figure-eight").connections


@pytest.mark.parametrize("left_hand", [False, True])
@pytest.mark.parametrize("lanes", [1, 2])
@pytest.mark.parametrize("arms", [CROSS, TEE, SKEWED, STAR, {"east": 0, "west": 180}])
def test_generated_programs_are_safe(arms, lanes, left_hand):
    graph = junction(
        arms, control="signals", crossings=True, rounded=True, lanes=lanes, left_hand=left_hand
    )
    checks.assert_signals_are_safe(graph)
    (signal,) = graph.signals
    assert 40 <= sum(phase.duration for phase in signal.phases) <= (55 if arms is STAR else 50)
    seconds = [phase.state for phase in signal.phases for _ in range(int(phase.duration))] * 2
    history = ["".join(letters).replace("g", "G") for letters in zip(*seconds, strict=True)]
    for way in graph.connections:
        assert "Gyyyrr" in history[way.link]
        assert "Gr" not in history[way.link]
    assert len(graph.crossings) == len(arms)
    for crossing in graph.crossings:  # a walker who leaves last is across before new traffic starts
        last = history[crossing.link].index("Gr") + 1
        starts = [history[way.link].find("rG", last - 1) + 1 for way in graph.connections]
        length = np.hypot(*np.subtract(crossing.end, crossing.start))
        assert min(start for start in starts if start) - last >= length / 1.2


def test_left_turns_on_green_yield_to_oncoming_traffic_only():
    graph = read_map("signals")
    assert checks.yields(graph)["-west_1>north_1"] == {"-east_0>west_0", "-east_1>west_1"}
    state = graph.signals[0].phases[0].state
    letters = {checks.name_of(graph, way): state[way.link] for way in graph.connections}
    names = ("-west_1>north_1", "-west_1>east_1", "-north_0>south_0")
    assert [letters[name] for name in names] == ["g", "G", "r"]


def test_timing_can_be_set_and_amber_grows_with_speed():
    timing = SignalTiming(green=[30, 10], amber=4, all_red=1, offset=5)
    graph = junction(signal=timing, major=["north", "south"])
    (signal,) = graph.signals
    assert [phase.duration for phase in signal.phases] == [30, 4, 1, 10, 4, 1]
    green = [way for way in graph.connections if signal.phases[0].state[way.link] != "r"]
    assert {graph.lanes[way.source].road for way in green} == {"-north", "-south"}
    assert signal.offset == 5
    assert junction(control="signals", speed_limit=25).signals[0].phases[1].duration == 5


def test_the_letters_of_your_own_signal_decide_who_yields():
    signal = Signal("mine", (Phase(20, "GGsrrG"), Phase(20, "rrGGrr")))
    graph = junction(TEE, signal=signal)
    assert graph.signals == (signal,)
    assert [checks.name_of(graph, way) for way in graph.connections if way.link in (0, 1, 2)] == [
        "-east_0>north_0",
        "-east_0>west_0",
        "-north_0>east_0",
    ]
    assert checks.yields(graph)["-north_0>east_0"] >= {"-east_0>west_0"}
    assert checks.yields(graph)["-east_0>west_0"] == set()


@pytest.mark.parametrize("rounded", [False, True])
def test_a_crossing_runs_from_kerb_to_kerb_just_past_the_stop_line(rounded):
    graph = junction(setback=14, crossings=["north"], rounded=rounded)
    (crossing,) = graph.crossings
    assert crossing.junction == "j"
    assert crossing.signal == -1
    assert 0 < 14 - (crossing.start[1] + crossing.width / 2) <= 1.01
    assert crossing.start == pytest.approx((-crossing.end[0], crossing.end[1]))
    kerb = shapely.LineString(graph.junctions[0].outline)
    assert kerb.distance(shapely.Point(crossing.start)) < 1e-6


def test_a_merge_is_a_zipper_unless_one_way_yields():
    assert merge(False, False).connections == ()
    assert checks.yields(merge(False, True)) == {"a_0>on_0": set(), "b_0>on_0": {"a_0>on_0"}}
    assert checks.yields(merge(False, True, True))["c_0>on_0"] == {"a_0>on_0"}
    assert not any(checks.yields(merge(True, True)).values())


@pytest.mark.parametrize("left_hand", [False, True])
@pytest.mark.parametrize(("arms", "radius"), [(CROSS, 22), (CROSS, 20), (TEE, 28), (STAR, 15)])
def test_entries_yield_to_the_ring(arms, radius, left_hand):
    graph = roundabout(arms, radius=radius, setback=radius + 28, left_hand=left_hand)
    checks.assert_smooth(graph)
    inside = [lane.junction for lane in graph.lanes if lane.junction]
    assert sorted(inside) == sorted(2 * [area.id for area in graph.junctions])
    assert len(graph.junctions) == 2 * len(arms)
    entries = [way for way in graph.connections if way.yields_to]
    assert sorted(graph.lanes[way.source].road for way in entries) == sorted(f"-{a}" for a in arms)
    for way in entries:
        (first,) = (graph.connections[i] for i in way.yields_to)
        ring = graph.lanes[first.source]
        assert first.target == way.target
        assert ring.junction is None
        assert ring.length >= 10
        np.testing.assert_allclose(np.hypot(*ring.centreline.T), radius)
        (x0, y0), (x1, y1) = ring.centreline[:2]
        assert (x0 * y1 < x1 * y0) == left_hand
        assert np.hypot(*graph.lanes[way.source].centreline[-1]) > radius + 3.5
    assert all((lane.heights == 3).all() for lane in graph.lanes)


@pytest.mark.parametrize("name", RULED_MAPS)
def test_built_in_maps_are_smooth_and_paved(name):
    graph = read_map(name)
    checks.assert_smooth(graph)
    assert graph.origin == (0, 0)
    assert {w for lane in graph.lanes for w in lane.widths} == {3.5}
    paved = build_drivable_area(graph, Centrelines(graph)).buffer(0.05)
    shapely.prepare(paved)
    for lane in graph.lanes:
        assert paved.contains(shapely.LineString(lane.centreline).buffer(1.7, cap_style="flat"))


def test_the_ramps_lane_ends():
    graph = read_map("merge")
    following = {lane.id: [graph.lanes[i].id for i in lane.successors] for lane in graph.lanes}
    assert following["ramp_0"] == ["weave_0"]
    assert following["weave_0"] == []
    assert following["approach_0"] == ["weave_1"]
    assert following["weave_1"] == ["onward_0"]


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda: junction(control="signal"), "did you mean 'signals'"),
        (lambda: junction(control="stop"), "needs major="),
        (lambda: junction(major=["eats"]), "did you mean '-east'"),
        (lambda: junction(major="east"), "a list of names"),
        (lambda: junction(control="all_way_stop", major=["east"]), "has no major road"),
        (lambda: junction(crossings=["nort"]), "did you mean 'north'"),
        (lambda: junction(setback=7, crossings=["north"]), "no room for a crossing over 'north'"),
        (lambda: junction(control="first_come", signal=SignalTiming()), "needs control='signals'"),
        (lambda: junction(signal=30), "a Signal or a SignalTiming"),
        (lambda: junction(signal=Signal("s", (Phase(9, "Gr"),))), "12 connections and 0 crossings"),
        (lambda: junction(signal=SignalTiming(green=[9, 9, 9])), "2 stages, but 3 green times"),
        (lambda: junction(signal=SignalTiming(green=2), crossings=True), "too short"),
        (lambda: SignalTiming(amber=0), "amber must be above 0"),
        (lambda: SignalTiming(all_red=-1), "all_red must be 0 s or more"),
        (lambda: merge(True), "nothing else leads to that lane"),
        (lambda: roundabout(lanes=2), "one lane each way"),
        (lambda: roundabout(radius=5), "radius of 15 m or more"),
        (lambda: roundabout(setback=30), "42 m or more"),
        (lambda: roundabout(setback=70, centre=(0, 25)), "in line with the centre"),
        (lambda: roundabout({"east": 0, "north": 50}), "too close together"),
    ],
)
def test_mistakes_are_named(mistake, cause):
    with pytest.raises(InputError, match=cause):
        mistake()


def test_junction_names_are_unique():
    builder = RoadBuilder()
    builder.road("a", heading=pi).straight(10)
    builder.junction("j", ["a"], ["a"])
    with pytest.raises(InputError, match="two junctions have the name 'j'"):
        builder.roundabout("j", (0, 0), ["a"], ["a"])
