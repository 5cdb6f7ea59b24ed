"""What OpenStreetMap's tags mean. None of these tests needs netconvert."""

from pathlib import Path

import numpy as np
import pytest

from jaxsim.errors import InputError
from jaxsim.maps.formats.osm import access
from jaxsim.maps.formats.osm.approaches import Approaches
from jaxsim.maps.formats.osm.document import write_document
from jaxsim.maps.formats.regions import find_left_hand_countries
from tests.maps.osm_files import node, osm, plan, street, way

FAULTS = Path(__file__).parent / "faults" / "osm"
MPH = 1.609344
LONDON, BERLIN = (-0.12, 51.5), (13.4, 52.5)


def sample(name):
    return (FAULTS / f"{name}.osm").read_text()


def test_the_samples():
    for name, left_hand, limit in (
        ("london", True, 20 * MPH),
        ("london_tagged_left", True, 60 * MPH),
        ("city_primary", False, 50),
        ("node_twice", False, 50),
    ):
        _, roads, side, report = plan(sample(name))
        assert (side, len(roads), report.warnings.to_lines()) == (left_hand, 2, ())
        assert [x for road in roads for x in road.limits.values()] == pytest.approx([limit] * 4)
    assert "urban area: 2 (10, 11)" in plan(sample("city_primary"))[3].derived.to_lines()[0]
    with pytest.raises(InputError, match=r"allows the class 'passenger'.*: bicycle, scooter$"):
        plan(sample("no_motor_vehicles"))


# Towns that face each other over a border or a strait: the first keeps left, the second right.
NEIGHBOURS = {
    "Dover, Calais": (1.31, 51.13, 1.86, 50.95),
    "St Helier, Cherbourg": (-2.1, 49.19, -1.62, 49.64),
    "Valletta, Pozzallo": (14.51, 35.9, 14.85, 36.73),
    "Kyrenia, Anamur": (33.32, 35.34, 32.84, 36.08),
    "Oshakati, Ondjiva": (15.7, -17.79, 15.73, -17.07),
    "Ndola, Lubumbashi": (28.64, -12.96, 27.48, -11.66),
    "Kabale, Kigali": (29.99, -1.25, 30.06, -1.95),
    "Port Louis, Saint-Denis": (57.5, -20.16, 55.45, -20.88),
    "Peshawar, Jalalabad": (71.58, 34.01, 70.45, 34.43),
    "Kathmandu, Lhasa": (85.32, 27.7, 91.1, 29.65),
    "Mae Sot, Myawaddy": (98.57, 16.71, 98.51, 16.69),
    "Nong Khai, Vientiane": (102.74, 17.88, 102.6, 17.97),
    "Kowloon, Shenzhen": (114.18, 22.32, 114.07, 22.55),
    "Macau, Zhuhai": (113.545, 22.2, 113.57, 22.28),
    "Fukuoka, Busan": (130.42, 33.6, 129.03, 35.1),
    "Manado, Davao": (124.85, 1.49, 125.61, 7.07),
    "Sydney, Nouméa": (151.21, -33.87, 166.45, -22.27),
    "Suva, Port Vila": (178.44, -18.14, 168.31, -17.74),
    "Apia, Pago Pago": (-171.77, -13.83, -170.7, -14.28),
    "Nassau, Miami": (-77.34, 25.06, -80.19, 25.77),
    "Roseau, Fort-de-France": (-61.39, 15.3, -61.07, 14.6),
    "Paramaribo, Cayenne": (-55.17, 5.87, -52.33, 4.93),
}


def test_the_outlines_part_neighbours():
    for name, places in NEIGHBOURS.items():
        assert find_left_hand_countries(*places[:2]), name
        assert not find_left_hand_countries(*places[2:]), name


def test_tags_override_the_place_unless_they_mark_an_exception():
    assert plan(street("highway=primary,driving_side=left", at=BERLIN))[2]
    assert not plan(street("highway=primary,driving_side=right", at=LONDON))[2]
    assert plan(street("highway=primary", "addr:country=DE", at=LONDON))[2]
    others = "".join(way(id, (1, 3), "highway=primary") for id in range(11, 16))
    *_, left_hand, report = plan(street("highway=primary,driving_side=right", "", LONDON, others))
    assert left_hand
    assert report.warnings.to_lines()[0].endswith("like the rest: 1 (10)")


@pytest.mark.parametrize("sense", [1, -1])
def test_at_a_border_roundabouts_decide(sense):
    ring = 20 * np.exp(1j * sense * np.arange(6))
    nodes = (node(i, x.real, x.imag, at=(114.11, 22.53)) for i, x in enumerate(ring, 1))
    text = osm(*nodes, way(10, (1, 2, 3, 4, 5, 6, 1), "highway=primary,junction=roundabout"))
    assert plan(text)[2] == (sense < 0)


CLASSES = ("passenger", "taxi", "bus", "delivery", "truck", "motorcycle", "moped", "bicycle")
ALL = " ".join(CLASSES)


@pytest.mark.parametrize(
    ("tags", "users"),
    [
        ("highway=primary,access=destination", ALL),
        ("highway=primary,motor_vehicle=no", "bicycle"),
        ("highway=primary,motorcar=no", "bus motorcycle moped bicycle"),
        ("highway=primary,vehicle=no", ""),
        ("highway=primary,access=private", ""),
        ("highway=primary,access=no,psv=yes", "taxi bus"),
        (
            "highway=primary,access=no,motor_vehicle=yes,hgv=no,moped=no,psv=no",
            "passenger delivery motorcycle",
        ),
        ("highway=primary,motor_vehicle=agricultural;delivery", "delivery bicycle"),
        ("highway=motorway,access=yes", ALL.removesuffix(" moped bicycle")),
        ("highway=pedestrian,access=yes,bus=yes", "bus"),
        ("highway=track,motor_vehicle=yes", ALL),
        ("highway=residential,area=yes", ""),
        ("highway=construction", ""),
    ],
)
def test_the_narrowest_access_tag_counts(tags, users):
    tags = dict(pair.split("=") for pair in tags.split(","))
    assert [x for x in CLASSES if access.is_open(tags, x, "forward")] == users.split()


@pytest.mark.parametrize(
    ("tags", "vehicle_class", "forward", "backward"),
    [
        ("lanes=3", "passenger", "11", "1"),
        ("lanes=5,lanes:both_ways=1", "passenger", "11", "11"),
        ("lanes=two,oneway=-1", "passenger", "", "1"),
        ("motor_vehicle:backward=no", "passenger", "1", "0"),
        ("oneway=yes,oneway:bus=no", "passenger", "1", ""),
        ("oneway=yes,oneway:bus=no", "bus", "1", "1"),
        (
            "oneway=yes,lanes=3,motor_vehicle:lanes=no||,hov:lanes=designated||",
            "passenger",
            "011",
            "",
        ),
        ("oneway=yes,lanes=3,motor_vehicle:lanes=no||,hov:lanes=designated||", "hov", "111", ""),
        ("lanes=4,bus:lanes:forward=|designated", "taxi", "10", "11"),
        ("lanes=4,lanes:psv:backward=1", "passenger", "11", "10"),
        ("lanes=4,busway:left=lane", "passenger", "11", "10"),
        ("lanes=4,busway:left=lane,driving_side=left", "passenger", "01", "11"),
        (
            "oneway=yes,lanes=2,access:lanes=yes|no|yes,bicycle:lanes=|designated|",
            "truck",
            "11",
            "",
        ),
    ],
)
def test_lanes_open_by_direction_and_class(tags, vehicle_class, forward, backward):
    (road,) = plan(street(f"highway=secondary,{tags}"), vehicle_class)[1]
    flags = ["".join(str(int(x)) for x in road.lanes.get(y, ())) for y in ("forward", "backward")]
    assert flags == [forward, backward]


def test_service_roads_open_only_for_want_of_others():
    assert len(plan(street("highway=service"))[1]) == 1
    _, roads, _, _ = plan(street("highway=service", more=way(11, (1, 3), "highway=residential")))
    assert [road.street.name for road in roads] == ["11"]


@pytest.mark.parametrize(
    ("barrier", "vehicle_class", "pieces"),
    [
        ("barrier=bollard", "passenger", 2),
        ("barrier=bollard", "bicycle", 1),
        ("barrier=bollard,bus=yes", "bus", 1),
        ("barrier=gate", "passenger", 1),
        ("barrier=gate,access=private", "passenger", 2),
        ("barrier=toll_booth", "passenger", 1),
    ],
)
def test_a_road_ends_a_metre_short_of_a_barrier(barrier, vehicle_class, pieces):
    extract, roads, _, _ = plan(street("highway=residential", barrier), vehicle_class)
    lengths = [np.ptp(extract.to_points(road.street.nodes).real) for road in roads]
    assert lengths == pytest.approx([200] if pieces == 1 else [99, 99], rel=0.004)


@pytest.mark.parametrize(
    ("tags", "forward", "backward", "is_derived"),
    [
        ("maxspeed=30 mph,maxspeed:type=GB:nsl_single", 30 * MPH, 30 * MPH, False),
        ("maxspeed:forward=70,maxspeed=50;60", 70, 50, False),
        ("maxspeed=80,maxspeed:hgv=60,maxspeed:motorcar:backward=40", 80, 40, False),
        ("maxspeed=DE:urban", 50, 50, True),
        ("maxspeed=RU:urban", 60, 60, True),
        ("source:maxspeed=BE-VLG:rural,lit=yes", 70, 70, True),
        ("maxspeed:type=GB:nsl_dual", 70 * MPH, 70 * MPH, True),
        ("maxspeed:type=GB:zone20", 20 * MPH, 20 * MPH, True),
        ("zone:maxspeed=DE:30", 30, 30, True),
        ("zone:traffic=FR:rural", 80, 80, True),
        ("maxspeed=walk", 7, 7, True),
        ("maxspeed=signals,sidewalk:left=separate", 50, 50, True),
        ("lit=no,sidewalk=no", 100, 100, True),
        ("addr:country=IT", 90, 90, True),
    ],
)
def test_speed_limits(tags, forward, backward, is_derived):
    _, (road,), _, report = plan(street(f"highway=primary,{tags}"))
    assert road.limits == pytest.approx({"forward": forward, "backward": backward})
    assert (bool(report.derived.to_lines()), report.warnings.to_lines()) == (is_derived, ())


def test_a_road_with_no_limit_takes_it_from_its_surroundings():
    def limit(*arguments, **options):
        return plan(street(*arguments, **options))[1][0].limits["forward"]

    houses = "".join(node(x, 10 * x, 30) + way(x, (x,), "building=yes") for x in range(4, 10))
    assert limit("highway=primary", more=houses) == 50
    assert limit("highway=motorway,lit=yes", more=houses) == 130
    assert limit("highway=primary,lit=yes", at=LONDON) == pytest.approx(30 * MPH)


@pytest.mark.parametrize(
    ("tags", "words"),
    [
        ("maxspeed=fast", "not understood"),
        ("maxspeed:conditional=30 @ (22:00-06:00)", "by time or condition"),
        ("motor_vehicle=destination", "local traffic"),
        ("maxweight=7.5", "weight or size"),
        ("lanes=2,hgv:lanes:forward=no|no|yes", "does not fit"),
    ],
)
def test_what_is_not_simulated_is_named(tags, words):
    (line,) = plan(street(f"highway=primary,{tags}"), "truck")[3].warnings.to_lines()
    assert words in line
    assert line.endswith("1 (10)")


def test_faulty_elements_are_dropped_and_no_road_is_invented():
    nodes = [node(x, 50 * x, 0) for x in (1, 2, 4, 5)] + ['<node id="3" lat="NaN" lon="9"/>']
    ways = [way(10, range(1, 7), "highway=primary"), way(11, (8, 9), "highway=primary")]
    _, roads, _, report = plan(osm(*nodes, *ways))
    assert [road.street.nodes for road in roads] == [("1", "2"), ("4", "5")]
    assert [line.rpartition(": ")[2] for line in report.warnings.to_lines()] == [
        *("1 (3)", "1 (11)", "1 (10)")
    ]
    with pytest.raises(InputError, match="no ways with a highway tag"):
        plan(street("building=yes"))


def test_what_overpass_and_josm_write():
    inline = '<nd ref="1" lat="45" lon="9"/><nd ref="2" lat="45" lon="9.001"/>'
    text = osm(
        "<note>The data is from OpenStreetMap.</note><meta/>",
        f'<way id="7"><bounds/>{inline}<tag k="highway" v="primary"/></way>',
        way(-7, (2, -3), "highway=primary"),
        way(8, (1, -3), "highway=primary").replace("id=", 'action="delete" id='),
        node(-3, 0, 90),
        node(-3, 0, 90, "highway=traffic_signals"),
        "<remark>runtime error: Query timed out</remark>",
    )
    extract, roads, _, report = plan(text)
    document = write_document(extract, roads, "passenger", report)
    assert [x.tag for x in document] == ["node"] * 3 + ["way"] * 2
    assert len({x.get("id").lstrip("-") for x in document.iter("way")}) == 2
    assert document.find("node[@id='-3']/tag").get("v") == "traffic_signals"
    assert [line[:15] for line in report.warnings.to_lines()] == ["Overpass errors"]


def test_a_turn_restriction_binds_only_its_classes():
    tags = {"type": "restriction", "restriction": "no_left_turn", "except": "psv; bicycle"}
    assert [x for x in CLASSES if not access.find_restriction(tags, x)] == [
        "taxi",
        "bus",
        "bicycle",
    ]
    tags = {"type": "restriction", "restriction:hgv": "no_left_turn"}
    assert [x for x in CLASSES if access.find_restriction(tags, x)] == ["truck"]


@pytest.mark.parametrize(
    ("centre", "arm", "signed"),
    [
        ("", "highway=stop", {"5"}),
        ("", "highway=stop,direction=backward", set()),
        ("", "traffic_sign=DE:205,direction=forward", {"5"}),
        ("", "highway=stop,stop=all", {"1", "3", "5"}),
        ("highway=stop", "", {"1", "3", "5"}),
        ("highway=give_way", "", {"5"}),
    ],
)
def test_a_sign_finds_its_approaches(centre, arm, signed):
    side = node(4, 100, -90) + node(5, 100, -9, arm) + way(11, (4, 5, 2), "highway=residential")
    extract, roads, _, report = plan(street("highway=primary", centre, more=side))
    ((_, _, approaches),) = Approaches(extract, roads).find_signs(report)
    assert {(x.before, x.junction) for x in approaches} == {(x, "2") for x in signed}


@pytest.mark.parametrize(("more", "lit"), [("", ["2", "5"]), (",crossing=traffic_signals", ["5"])])
def test_a_light_at_a_stop_line_lights_its_junction(more, lit):
    side = node(4, 100, -90) + node(5, 100, -9, "highway=traffic_signals" + more)
    text = street("highway=primary", more=side + way(11, (4, 5, 2), "highway=residential"))
    extract, roads, _, report = plan(text)
    document = write_document(extract, roads, "passenger", report)
    assert [x.get("id") for x in document.iterfind("node/tag[@k='highway']/..")] == lit
