"""Speed limits: the signs of several countries, their plates, and how far each one holds."""

import numpy as np
import pytest

from tests.maps.opendrive_files import (
    FAULTS,
    by_id,
    crossroads,
    cubic,
    geometry,
    graph_in,
    graph_of,
    lane,
    link,
    road,
    section,
    signal,
    tag,
)

MILE = 1.609344
RURAL = tag("type", tag("speed", max=100, unit="km/h"), s=0, type="rural")


def limits(graph):
    """Returns the km/h of the eastbound lanes, from the west."""
    eastbound = [x for x in graph.lanes if x.centreline[-1, 0] > x.centreline[0, 0]]
    eastbound.sort(key=lambda x: x.centreline[0, 0])
    return pytest.approx([x.speed_limit * 3.6 for x in eastbound if not x.closed_to])


def chain(*inners):
    """Returns roads of 100 m that follow one another eastwards."""
    lanes = section(lane(1, before=1, after=1), lane(-1, before=-1, after=-1))
    return "".join(
        road(
            str(i),
            lanes,
            plan=geometry(at=100 * i + 0j),
            inner=inner,
            links=link("successor", i + 1, "start") * (i + 1 < len(inners)),
        )
        for i, inner in enumerate(inners)
    )


def semantics(*entries):
    return tag("semantics", "".join(entries))


@pytest.mark.parametrize(
    ("name", "vehicle_class", "wanted"),
    [
        ("two_road_types", "passenger", [120, 30]),
        ("lorries_only_sign", "passenger", [100]),
        ("lorries_only_sign", "truck", [100, 60]),
        ("zone_30_sign", "passenger", [100, 30]),
        ("default_regulations", "passenger", [100]),
    ],
)
def test_sample_files(name, vehicle_class, wanted):
    graph = graph_in(FAULTS / f"{name}.xodr", vehicle_class)
    assert wanted == limits(graph)
    assert not graph.warnings


@pytest.mark.parametrize(
    ("type", "attributes", "wanted"),
    [
        ("274", {"subtype": 57, "value": -1}, 70),
        ("274", {"subtype": 70}, 70),
        ("274-60", {}, 60),
        ("274", {"subtype": 60, "countryRevision": 2013, "country": "DEU"}, 100),
        ("274.1", {}, 30),
        ("274.1", {"subtype": 20}, 20),
        ("325.1", {}, 10),
        ("310", {}, 50),
        ("R2-1", {"value": 35}, 35 * MILE),
        ("R2", {"subtype": 1, "value": 35, "country": "US"}, 35 * MILE),
        ("670", {"value": 40, "country": "GB"}, 40 * MILE),
        ("c", {"subtype": 31, "value": 7, "country": "se"}, 70),
        ("B14", {"value": 70, "country": "FRA"}, 70),
        ("EB10", {"country": "FR"}, 50),
        ("R-301", {"value": 60, "country": "ES"}, 60),
        ("1010203800001413", {"subtype": 40, "country": "CN"}, 40),
        ("", {"name": "Speed_60"}, 60),
        ("1", {"inner": semantics(tag("speed", type="maximum", value=20, unit="m/s"))}, 72),
        ("274", {"value": 60, "lanes": (0, 0), "t": -5, "orientation": "-"}, 60),
        ("380", {"value": 60, "unit": "km/h"}, 100),  # only advised
        ("274", {"value": 60, "invalidated": "true"}, 100),
    ],
)
def test_signs_of_several_countries(type, attributes, wanted):
    graph = graph_of(road(inner=RURAL + signal(type, 50, **attributes)))
    assert list(dict.fromkeys([100, wanted])) == limits(graph)
    assert not graph.warnings
    assert by_id(graph)["-r_0"].speed_limit == pytest.approx(100 / 3.6)


def test_an_unknown_sign_that_shows_a_speed_is_a_limit_and_is_named():
    graph = graph_of(road(inner=RURAL + signal("R-19", 50, country="BR", value=40, unit="km/h")))
    assert limits(graph) == [100, 40]
    assert "read as limits" in graph.warnings[0]


def test_a_board_and_an_object_carry_signs():
    board = tag("staticBoard", tag("sign", id="b", type="274", value=80, unit="km/h"))
    item = tag("objects", tag("object", id="o", name="Speed_30", s=60, t=-5, hdg=0))
    graph = graph_of(road(inner=RURAL + signal("staticBoard", 30, inner=board) + item))
    assert limits(graph) == [100, 80, 30]


TIED = tag("dependency", id="p")
FOR_TRUCKS = tag("supplementaryProhibits", tag("vehicle", "<type>heavyTruck</type>"))


@pytest.mark.parametrize(
    ("inner", "plate", "bound"),
    [
        (TIED, signal("1010", 20, "p", subtype=51), {"truck"}),
        (
            "",
            signal("1049", 20, "p", subtype=13, inner=tag("dependency", id="s")),
            {"truck", "bus"},
        ),
        ("", signal("1048", 50, "p", subtype=16, zOffset=1.5), {"bus"}),
        ("", signal("1048", 50, "p", subtype=16, zOffset=3), {"passenger", "truck", "bus"}),
        (TIED, signal("1024", 50, "p", subtype=10), {"truck", "bus"}),
        (TIED, signal("1053", 50, "p", subtype=35), set()),  # when wet
        (TIED, signal("1", 50, "p", inner=semantics(FOR_TRUCKS)), {"truck"}),
    ],
)
def test_a_plate_says_whom_a_sign_binds(inner, plate, bound):
    content = road(inner=RURAL + signal("274", 50, value=60, zOffset=2, inner=inner) + plate)
    for name in ("passenger", "truck", "bus"):
        graph = graph_of(content, vehicle_class=name)
        assert limits(graph) == [100] + [60] * (name in bound)
        assert not graph.warnings


def test_a_limit_for_some_hours_always_holds_and_is_named():
    signs = signal("274", 50, value=60, inner=TIED) + signal("1040", 50, "p", subtype=30)
    graph = graph_of(road(inner=RURAL + signs))
    assert limits(graph) == [100, 60]
    assert "always in force" in graph.warnings[0]


SIXTY, EIGHTY = signal("274", 50, value=60), tag("type", tag("speed", max=80, unit="km/h"), s=0)


@pytest.mark.parametrize(
    ("roads", "wanted"),
    [
        ([RURAL + SIXTY, RURAL], [100, 60]),
        ([RURAL + signal("274", 100, value=60), RURAL], [100, 60]),
        ([RURAL + SIXTY, RURAL + signal("278", 50)], [100, 60, 100]),
        ([RURAL + SIXTY, EIGHTY], [100, 60, 80]),
        ([RURAL + signal("274.1", 50), EIGHTY + signal("274.2", 50)], [100, 30, 80]),
        (
            [RURAL + signal(x, 50) for x in ("310", "274.1", "274.2")]
            + [RURAL + x for x in (SIXTY, signal("282", 50), signal("311", 50))],
            [100, 50, 30, 50, 60, 50, 100],
        ),
        ([signal("311", 50, country="FR"), ""], [50, 80]),
        ([tag("type", s=0, type="rural", country="DE"), ""], [100]),
    ],
)
def test_how_far_a_limit_holds(roads, wanted):
    assert limits(graph_of(chain(*roads))) == wanted


def test_a_zone_holds_past_a_junction_and_a_sign_does_not():
    for sign, beyond in ((signal("274.1", 50), 30), (signal("274", 50, value=30), 50)):
        lanes = by_id(graph_of(crossroads({"east": sign})))
        found = [lanes[x].speed_limit * 3.6 for x in ("east#1_0", "-north_0", "-west_0")]
        np.testing.assert_allclose(found, [30, beyond, beyond])


def test_a_limit_covers_a_lane_that_opens_after_it():
    opening = lane(-2, cubic("width", 0, 0, 0.1) + cubic("width", 35, 3.5), width=None)
    lanes = section(lane(-1, after=-1)) + section(lane(-1), opening, s=40)
    graph = graph_of(road(lanes=lanes, inner=RURAL + signal("274", 20, value=60)))
    assert limits(graph) == [100, 60, 60, 60]


def test_the_header_gives_limits_to_types_of_road_and_of_sign():
    def maximum(value):
        return semantics(tag("speed", type="maximum", value=value, unit="km/h"))

    rules = tag("roadRegulations", maximum(40), type="town")
    rules += tag("signalRegulations", maximum(70), type="X", subtype="2")
    roads = chain(tag("type", s=0, type="townArterial"), signal("X", 50, subtype=2))
    assert limits(graph_of(tag("header", tag("defaultRegulations", rules)), roads)) == [40, 70]
