from xml.etree import ElementTree

import numpy as np
import pytest
import shapely

from jaxsim.errors import InputError
from jaxsim.maps import read_map
from jaxsim.road.compiler.centrelines import Centrelines
from jaxsim.road.compiler.surface import build_drivable_area
from tests.maps import lanelet_checks as checks
from tests.maps.checks import assert_signals_are_safe, yields
from tests.maps.lanelet_checks import (
    FAULTS,
    PUBLIC,
    SHARED,
    lanes_by_id,
    letter_at,
    needs_public,
    needs_shared,
    ways,
)


def points(line):
    return "".join(f"<point><x>{z.real}</x><y>{z.imag}</y></point>" for z in line)


def lanelet(name, centre, *more, after=(), sides=None, marks=("", "")):
    left, right = (
        points(line) + (mark and f"<lineMarking>{mark}</lineMarking>")
        for line, mark in zip(sides or checks.bounds(centre), marks, strict=True)
    )
    links = "".join(f'<successor ref="{other}"/>' for other in after)
    return (
        f'<lanelet id="{name}"><leftBound>{left}</leftBound><rightBound>{right}</rightBound>'
        f"{links}{''.join(more)}</lanelet>"
    )


def beside(side, name):
    return f'<adjacent{side} ref="{name}" drivingDir="same"/>'


def sign(name, code, value="", plate=""):
    value = value and f"<additionalValue>{value}</additionalValue>"
    parts = [f"<trafficSignID>{code}</trafficSignID>{value}"]
    parts += [f"<trafficSignID>{plate}</trafficSignID>"] if plate else []
    elements = "".join(f"<trafficSignElement>{part}</trafficSignElement>" for part in parts)
    return f'<trafficSign id="{name}">{elements}</trafficSign>'


def light(name, offset=0, more="", **steps):
    cycle = "".join(
        f"<cycleElement><duration>{count}</duration><color>{colour}</color></cycleElement>"
        for colour, count in steps.items()
    )
    cycle = f"<cycle>{cycle}<timeOffset>{offset}</timeOffset></cycle>"
    return f'<trafficLight id="{name}">{cycle}{more}</trafficLight>'


def refer(kind, *names):
    return "".join(f'<traffic{kind}Ref ref="{name}"/>' for name in names)


def crossroads(left_hand=False, **extras):
    lines, found = checks.crossroads(left_hand), []
    for name, centre in lines.items():
        after = [other for other, line in lines.items() if abs(line[0] - centre[-1]) < 1e-6]
        found.append(lanelet(name, centre, extras.get(name, ""), after=after))
    return "".join(found)


@pytest.fixture
def read(tmp_path):
    def read(*parts, country="ZAM", **options):
        head = f'commonRoadVersion="2020a" timeStepSize="0.2" benchmarkID="{country}_Test-1"'
        (tmp_path / "map.xml").write_text(f"<commonRoad {head}>{''.join(parts)}</commonRoad>")
        return read_map(tmp_path / "map.xml", **options)

    return read


def two_lanes(marks=("dashed",) * 3):
    """Three lanelets of 10 m in each of the lanes `a` and `b`, with `b` on the left."""
    found = []
    for i, mark in enumerate(marks):
        x, last = np.array([10 * i, 10 * i + 10]), i == 2
        a, b = ([] if last else [f"{lane}{i + 1}"] for lane in "ab")
        found.append(lanelet(f"a{i}", x, beside("Left", f"b{i}"), after=a, marks=(mark, "")))
        found.append(lanelet(f"b{i}", x + 3.5j, after=b, marks=("", mark)))
    return found


@pytest.mark.parametrize(("country", "order"), [("DEU", ["a0", "b0"]), ("GBR", ["b0", "a0"])])
def test_short_lanelets_join_into_one_road_listed_from_the_kerb(read, country, order):
    graph = read(*two_lanes(), country=country)
    assert [lane.id for lane in graph.lanes] == order
    assert len(graph.roads) == 1
    a, b = (lanes_by_id(graph)[name] for name in ("a0", "b0"))
    assert (graph.lanes[a.left], graph.lanes[b.right], a.right, b.left) == (b, a, -1, -1)
    assert a.length == pytest.approx(30)
    assert a.widths == pytest.approx(3.5)


def test_a_solid_line_forbids_changes_along_its_own_length(read):
    lanes = lanes_by_id(read(*two_lanes(("dashed", "dashed", "solid"))))
    assert (lanes["a0"].length, lanes["a2"].length) == (20, 10)
    assert lanes["a0"].left >= 0
    assert lanes["a2"].left == lanes["b2"].right == -1
    assert lanes["a2"].road == lanes["b2"].road


def test_speed_limits_of_both_versions(read):
    graph = read(
        lanelet("old", [0, 50], "<speedLimit>20</speedLimit>"),
        lanelet("new", [9j, 50 + 9j], refer("Sign", 1)),
        lanelet("none", [18j, 50 + 18j], "<laneletType>country</laneletType>"),
        sign(1, "R2-1", "11.5"),
    )
    assert [lane.speed_limit for lane in graph.lanes] == pytest.approx([20, 11.5, 100 / 3.6])
    assert "speed limits, by the type of lanelet: 1 (none)" in graph.derived


@pytest.mark.parametrize("left_hand", [False, True])
def test_an_unmarked_crossroads_is_found_with_its_side_and_right_of_way(read, left_hand):
    graph = read(crossroads(left_hand), country="DEU" if left_hand else "GBR")
    checks.assert_sound(graph)
    assert graph.left_hand == left_hand
    assert len(graph.connections) == 12
    assert len({lane.junction for lane in graph.lanes} - {None}) == 1
    kerb_side, far_turn = ("n_in>s_out", "s_out") if left_hand else ("s_in>n_out", "n_out")
    assert yields(graph)["w_in>e_out"] == {kerb_side}
    assert "e_in>w_out" in yields(graph)[f"w_in>{far_turn}"]


def test_signs_give_the_right_of_way(read):
    signed = crossroads(s_in=refer("Sign", 1), n_in=refer("Sign", 2))
    graph = read(signed, sign(1, "205"), sign(2, "206"))
    assert not yields(graph)["w_in>e_out"]
    assert {"w_in>e_out", "e_in>w_out"} <= yields(graph)["s_in>n_out"]
    stopping = {name[0] for name, way in ways(graph).items() if way.sign == "stop"}
    assert stopping == {"n"}


def test_lights_keep_the_timing_of_the_file(read):
    line = f"<stopLine>{points([-14, -14 - 3.5j])}{refer('Light', 1)}</stopLine>"
    graph = read(
        crossroads(
            w_in=line,
            e_in=refer("Light", 1),
            s_in=refer("Light", 2, 3) + refer("Sign", 4),
            n_in=refer("Light", 2),
        ),
        light(1, 10, green=40, yellow=10, red=50),
        light(2, 60, green=40, yellow=10, red=50),
        light(3, 90, "<direction>left</direction>", green=10, red=90),
        sign(4, "720"),
    )
    assert_signals_are_safe(graph)
    assert lanes_by_id(graph)["w_in"].centreline[-1] == pytest.approx([-14, -1.75])
    expected = {  # a letter for every 2 s
        "w_in>e_out": "rGGGGyrrrr",
        "w_in>n_out": "rggggyrrrr",
        "s_in>n_out": "yrrrrrGGGG",
        "s_in>w_out": "rrrrrrrrrg",
        "s_in>e_out": "ysssssGGGG",
    }
    for name, letters in expected.items():
        seen = "".join(letter_at(graph, ways(graph)[name], t + 0.1) for t in range(0, 40, 2))
        assert seen == 2 * letters, name


def test_lights_on_a_plain_road_with_cycles_of_their_own(read):
    graph = read(
        lanelet("a", [0, 40], refer("Light", 1), beside("Left", "c"), after=["b"]),
        lanelet("b", [40, 80], beside("Left", "d")),
        lanelet("c", [3.5j, 40 + 3.5j], refer("Light", 2), after=["d"]),
        lanelet("d", [40 + 3.5j, 80 + 3.5j]),
        light(1, green=5, red=5),
        light(2, green=5, red=10),
    )
    seen = ["".join(letter_at(graph, x, t + 0.5) for t in range(6)) for x in graph.connections]
    assert seen == ["GrGrGr", "GrrGrr"]
    assert [graph.lanes[x.source].centreline[-1, 0] for x in graph.connections] == [40, 40]


def test_a_ramp_gives_way_and_only_its_overlap_is_a_junction(read):
    graph = read(
        lanelet("a", [0, 200], beside("Left", "b"), after=["c"]),
        lanelet("b", [3.5j, 200 + 3.5j], after=["d"]),
        lanelet("ramp", [-20j, 200], after=["c"]),
        lanelet("c", [200, 300], beside("Left", "d")),
        lanelet("d", [200 + 3.5j, 300 + 3.5j]),
    )
    checks.assert_sound(graph)
    assert yields(graph) == {"a>c": set(), "b>d": set(), "ramp>c": {"a>c"}}
    assert 170 < lanes_by_id(graph)["a"].length < 180  # the two are 2.5 m apart at 175 m


def test_traffic_on_a_roundabout_goes_first(read):
    parts = []
    for i in range(4):
        arc = np.exp(1j * np.pi / 2 * (i + np.linspace(0, 1, 16)))
        parts.append(lanelet(f"ring{i}", 30 * arc, after=[f"ring{(i + 1) % 4}"]))
    entry = 50 - 20 * np.exp(1j * np.linspace(np.pi / 2, 0, 12))
    graph = read(*parts, lanelet("entry", entry, after=["ring0"]))
    checks.assert_sound(graph)
    waiting = [name for name, others in yields(graph).items() if others]
    assert [name.split(">")[0] for name in waiting] == ["entry"]


@pytest.mark.parametrize(("limit", "in_junction"), [(14, True), (33, False)])
def test_an_unlinked_crossing_is_a_bridge_only_on_a_fast_road(read, limit, in_junction):
    across = lanelet("b", [-50j, 50j], f"<speedLimit>{limit}</speedLimit>")
    graph = read(lanelet("a", [-50, 50]), across)
    assert any(lane.junction for lane in graph.lanes) == in_junction


def test_the_surface_is_a_skewed_and_flared_lanelet(read):
    left, right = np.array([3 + 2j, 20 + 6j, 46 + 2j]), np.array([-2j, 20 - 2j, 40 - 2j])
    graph = read(lanelet("a", None, sides=(left, right)))
    ring = np.r_[left, right[::-1]]
    true = shapely.Polygon(np.c_[ring.real, ring.imag])
    paved = build_drivable_area(graph, Centrelines(graph))
    assert true.difference(paved).area < 0.05
    assert paved.difference(true).area < 0.03 * true.area  # the corners of its square ends


def test_users_and_crosswalks(read):
    parts = (
        lanelet("a", [0, 60]),
        lanelet("bus", [-3.5j, 60 - 3.5j], "<laneletType>busLane</laneletType>"),
        lanelet("walk", [30 - 6j, 30 + 3j], "<laneletType>crosswalk</laneletType>"),
    )
    graph = read(*parts)
    assert "bus" not in lanes_by_id(graph)
    assert "lanelets closed to passenger: 1 (bus)" in graph.ignored
    (crossing,) = graph.crossings
    assert (crossing.start, crossing.end) == ((30, -6), (30, 3))
    assert crossing.junction in {lane.junction for lane in graph.lanes}
    assert "bus" in lanes_by_id(read(*parts, vehicle_class="bus"))


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ([lanelet("a", [0, 9], refer("Sign", 7)), sign(7, "276")], r"signs '276'.*: 1 \(7\)"),
        ([lanelet("a", [0, 9], refer("Sign", 7)), sign(7, "267")], r"no-entry.*: 1 \(a\)"),
        ([lanelet("a", [0, 9], refer("Sign", 7)), sign(7, "274", "80")], r"meant as km/h: 1"),
        ([lanelet("a", [0, 9], refer("Sign", 7)), sign(7, "274", "9", "1053-35")], "condition"),
        ([lanelet("a", [0, 9], after=["b"]), lanelet("b", [9, 0])], r"straight back: 1 \(a>b\)"),
        ([lanelet("a", [0, 9], after=["b"]), lanelet("b", [19, 30])], r"jump a gap.*a>b"),
        ([lanelet("a", [0, 9]), '<area id="5"/>'], r"<area> elements.*\(5\)"),
    ],
)
def test_what_is_not_supported_is_named(read, parts, message):
    with pytest.warns(UserWarning, match=message):
        read(*parts)


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ([], "no lanelets"),
        ([lanelet("a", [0, 9]).replace("9.0", "NaN")], "lanelet 'a': x='NaN' is not a finite"),
        ([lanelet("a", None, sides=([1j], [0, 9]))], "lanelet 'a' has a bound with fewer"),
        ([lanelet("a", None, sides=([1j, 9 + 1j], [9, 0]))], "lanelet 'a' has no length"),
        ([lanelet("a", [0, 9], "<userOneWay>bus</userOneWay>")], "allows the class 'passenger'"),
    ],
)
def test_a_map_with_nothing_usable_is_refused_with_the_cause(read, parts, message):
    with pytest.raises(InputError, match=message):
        read(*parts)


@pytest.mark.parametrize(
    ("inside", "beside_it", "message"),
    [
        ('<successor ref="b"/>', "", "lanelet 'a': <successor> names 'b'"),
        (beside("Left", "b"), "", "lanelet 'a': <adjacentLeft> names 'b'"),
        ('<adjacentLeft ref="a" drivingDir="up"/>', "", "drivingDir is 'up'"),
        ('<successor ref="b"/>', lanelet("b", None, sides=([1j], [0, 9])), r"fewer.*: 1 \(b\)"),
        (refer("Light", 3), "", "lanelet 'a': <trafficLightRef> names '3'"),
        (refer("Light", 1), light(1, blue=4), "trafficLight '1'.*'blue'"),
        (refer("Light", 1), light(1, red=0.5), "trafficLight '1': <duration> is 0.5"),
        (refer("Sign", 1), sign(1, "274", "fast"), "trafficSign '1': 'fast' is not a speed"),
        (refer("Sign", 1), sign(1, "274"), "speed signs whose limit is not known"),
        ("<speedLimit>-3</speedLimit>", "", "lanelet 'a': '-3' is not a speed"),
        ("<stopLine><point><x>1</x></point></stopLine>", "", "stop lines.*has no <y>"),
        ("", lanelet("a", [9j, 9 + 9j]), r"given more than once.*: 1 \(a\)"),
        ("", '<intersection><incoming><outgoingLeft ref="z"/></incoming></intersection>', "'z'"),
    ],
)
def test_a_faulty_part_costs_only_itself(read, inside, beside_it, message):
    with pytest.warns(UserWarning, match=message) as caught:
        (lane,) = read(lanelet("a", [0, 9], inside), beside_it).lanes
    assert len(caught) == 1
    assert lane.centreline.tolist() == [[0, 0], [9, 0]]
    assert lane.speed_limit == pytest.approx(50 / 3.6)


def test_a_missing_sign_leaves_both_lanes():
    with pytest.warns(UserWarning, match=r"<trafficSignRef> names '9'"):
        graph = read_map(FAULTS / "commonroad" / "missing_sign.xml")
    assert [lane.length for lane in graph.lanes] == [100, 100]


@pytest.mark.parametrize("name", ["speed_with_unit", "zone_30_sign"])
def test_signs_for_30_km_an_hour(name):
    graph = read_map(FAULTS / "commonroad" / f"{name}.xml")
    assert lanes_by_id(graph)["1"].speed_limit == pytest.approx(30 / 3.6)


# Each MAX_SPEED that commonroad-io 2026.1 knows.
@pytest.mark.parametrize(
    "code", ["274", "R2-1", "r301", "3.24", "R15", "C43", "B14", "Ρ-32", "B31"]
)
def test_every_country_s_speed_sign(read, code):
    graph = read(lanelet("a", [0, 9], refer("Sign", 1)), sign(1, code, "25 mph"))
    assert graph.lanes[0].speed_limit == pytest.approx(11.176)


@pytest.mark.parametrize(
    ("posts", "kmh"),
    [
        ({1: "274.1", 3: "274.2"}, [100, 30, 30, 30, 100, 100]),
        ({0: "310", 2: "325.1", 3: "325.2", 4: "311"}, [50, 50, 7, 7, 50, 100]),
        ({1: "310", 2: "310"}, [100, 50, 50, 100, 100, 100]),  # repeated as far as it holds
    ],
)
def test_a_zone_lasts_until_its_end(read, posts, kmh):
    parts = [sign(i, code) for i, code in posts.items()]
    for i in range(6):
        more = "<laneletType>country</laneletType>" + refer("Sign", i) * (i in posts)
        parts.append(lanelet(f"a{i}", [10 * i, 10 * i + 10], more, after=[f"a{i + 1}"] * (i < 5)))
    limits = {lane.centreline[0, 0]: lane.speed_limit * 3.6 for lane in read(*parts).lanes}
    assert [limits[max(x for x in limits if x <= 10 * i)] for i in range(6)] == pytest.approx(kmh)


@pytest.mark.parametrize(("vehicle_class", "limit"), [("passenger", 50 / 3.6), ("truck", 8)])
def test_a_plate_keeps_a_limit_to_lorries(read, vehicle_class, limit):
    parts = lanelet("a", [0, 9], refer("Sign", 1)), sign(1, "274", "8", plate="1048-12")
    assert read(*parts, vehicle_class=vehicle_class).lanes[0].speed_limit == pytest.approx(limit)


@pytest.mark.parametrize(
    ("code", "plate", "vehicle_class", "is_open"),
    [
        ("250", "", "passenger", False),
        ("250", "1024-10", "passenger", True),
        ("r106", "", "truck", False),
        ("r106", "", "passenger", True),
        ("245", "", "bus", True),
        ("R5-1", "", "passenger", False),
    ],
)
def test_signs_bar_the_way_into_a_road(read, code, plate, vehicle_class, is_open):
    parts = crossroads(n_out=refer("Sign", 1)), sign(1, code, plate=plate)
    graph = read(*parts, vehicle_class=vehicle_class)
    exits = {graph.lanes[way.target].id for way in graph.connections}
    assert exits == {"w_out", "s_out", "e_out", *["n_out"] * is_open}


def test_a_right_before_left_sign_holds_for_those_who_turn_too(read):
    assert "s_in>e_out" not in yields(read(crossroads()))["w_in>e_out"]
    signed = read(crossroads(w_in=refer("Sign", 1)), sign(1, "102"))
    assert "s_in>e_out" in yields(signed)["w_in>e_out"]


def test_the_full_light_holds_while_an_arrow_is_dark(read):
    graph = read(
        crossroads(w_in=refer("Light", 1, 2)),
        light(1, green=10, red=40),
        light(2, 30, "<direction>right</direction>", green=10, inactive=40),
    )
    turn = ways(graph)["w_in>s_out"]
    assert "".join(letter_at(graph, turn, t + 1) for t in range(0, 10, 2)) == "GrrGr"


def test_two_way_lanelets_are_driven_both_ways(read):
    both = "<userBidirectional>vehicle</userBidirectional>"
    sides = [checks.bounds(centre, 6) for centre in ([0, 40], [40, 80], [120, 80])]
    parts = [
        lanelet(name, None, both, after=after, sides=pair)
        for name, after, pair in zip("abc", (["b"], [], []), sides, strict=True)
    ]
    ends = [lane.centreline[[0, -1]].tolist() for lane in read(*parts).lanes]
    assert sorted(ends) == [[[0, -1.5], [120, -1.5]], [[120, 1.5], [0, 1.5]]]


def test_links_are_mended_to_fit_the_lanelets(read):
    with pytest.warns(UserWarning, match=r"lie apart: 1 \(a>c\).*turned round: 1 \(b>a\)"):
        (lane,) = read(
            lanelet("a", [0, 20], after=["c"]),
            lanelet("b", [20, 40], after=["a"]),
            lanelet("c", [40, 60]),
        ).lanes
    assert lane.centreline[[0, -1]].tolist() == [[0, 0], [60, 0]]


def test_a_long_lanelet_is_a_road_whatever_its_type(read):
    graph = read(lanelet("a", [0, 300], "<laneletType>intersection</laneletType>"))
    assert [(lane.length, lane.junction) for lane in graph.lanes] == [(300, None)]


@needs_public
def test_roads_typed_as_an_intersection_keep_their_length():
    file = PUBLIC / "ZAM_OpenDrive-1_1_T-1.xml"
    lengths = [
        shapely.LineString([[float(x.text) for x in point] for point in bound.iter("point")]).length
        for element in ElementTree.parse(file).findall("lanelet")
        if "restricted" not in {x.text for x in element.findall("laneletType")}
        for bound in (element.find("leftBound"), element.find("rightBound"))
    ]
    assert checks.total_length(read_map(file)) == pytest.approx(sum(lengths) / 2, rel=0.01)


@needs_public
def test_a_roundabout_converted_from_lanelet2():
    with pytest.warns(UserWarning, match="ran backwards"):
        graph = read_map(PUBLIC / "USA_Roundabout-1.xml")
    checks.assert_sound(graph)
    assert [lane.speed_limit for lane in graph.lanes] == pytest.approx([11.176] * len(graph.lanes))
    entrances = [i for i, before in enumerate(graph.predecessors) if not before]
    exits = {i for i, lane in enumerate(graph.lanes) if not lane.successors}
    assert len(entrances) == len(exits) == 4
    assert all(exits <= set(checks.reached_from(graph, i)) for i in entrances)


@needs_shared
@pytest.mark.parametrize("name", ["ARG_Carc", "DEU_A9", "USA_Lanker", "USA_Peach", "USA_US101"])
def test_real_scenarios_keep_their_centres_links_and_lights(name):
    (file,) = (SHARED / "commonroad").glob(f"{name}*")
    graph, root = read_map(file), ElementTree.parse(file).getroot()
    checks.assert_sound(graph)
    checks.assert_meet_only_in_junctions(graph)
    assert not graph.left_hand

    def bound(element, side):
        found = element.findall(f"{side}Bound/point")
        return np.array([[float(point.findtext(axis)) for axis in "xy"] for point in found])

    elements = {element.get("id"): element for element in root.findall("lanelet")}
    centres = {key: (bound(x, "left") + bound(x, "right")) / 2 for key, x in elements.items()}
    if name == "USA_Peach":  # two lanelets end in the junction, facing oncoming ones
        assert graph.warnings[0].endswith(
            "only paved, being dead ends or detours: 2 (43620, 43634)"
        )
        del centres["43620"], centres["43634"]
    assert checks.distance_to_lanes(graph, np.concatenate(list(centres.values()))).max() < 0.01

    lines = shapely.STRtree([shapely.LineString(lane.centreline) for lane in graph.lanes])

    def lanes_at(key, s):
        place = shapely.LineString(centres[key]).interpolate(s)
        return set(lines.query(place, "dwithin", 0.01).tolist())

    for key, element in elements.items():
        for successor in (x for x in element.findall("successor") if x.get("ref") in centres):
            here = lanes_at(key, -0.2)
            onward = here.union(*(graph.lanes[lane].successors for lane in here))
            assert onward & lanes_at(successor.get("ref"), 0.2), key
        for reference in element.findall("trafficLightRef"):
            cycle = root.find(f"trafficLight[@id='{reference.get('ref')}']/cycle")
            colours = "".join(
                step.findtext("color")[0] * int(step.findtext("duration"))
                for step in cycle.findall("cycleElement")
            )
            lit = [way for way in graph.connections if way.source in lanes_at(key, -0.2)]
            assert lit
            for step in range(0, 1200, 7):
                wanted = colours[(step - int(cycle.findtext("timeOffset"))) % len(colours)]
                assert {letter_at(graph, x, step / 10 + 0.05).lower() for x in lit} == {wanted}
