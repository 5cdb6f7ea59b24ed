import re

import pytest

from jaxsim.errors import InputError
from jaxsim.maps import read_map
from jaxsim.maps.faults import find_faults
from jaxsim.maps.formats.osm import netconvert, reader
from tests.maps.lanelet_checks import SHARED, needs_shared
from tests.maps.osm_files import needs_netconvert, node, osm, street, tagged, way

# A signalled crossroads at 45° N, 9° E, whose arms are about 150 m long, with an open gate in one.
CROSSROADS = """<osm version="0.6">
<node id="1" lat="45" lon="9"><tag k="highway" v="traffic_signals"/></node>
<node id="2" lat="45" lon="8.998"/><node id="3" lat="45" lon="9.002"/>
<node id="4" lat="44.9986" lon="9"/><node id="5" lat="45.0014" lon="9"/>
<node id="6" lat="45.001" lon="9"><tag k="barrier" v="gate"/></node>
<way id="10"><nd ref="2"/><nd ref="1"/><nd ref="3"/>
<tag k="highway" v="primary"/><tag k="lanes" v="2"/><tag k="maxspeed" v="54"/></way>
<way id="11"><nd ref="4"/><nd ref="1"/><nd ref="6"/><nd ref="5"/><nd ref="99"/>
<tag k="highway" v="residential"/><tag k="maxspeed:type" v="IT:urban"/></way>
<way id="12"><nd ref="2"/><nd ref="4"/><tag k="highway" v="footway"/></way>
</osm>"""


@pytest.fixture
def read(tmp_path):
    def read(old="", new=""):
        (tmp_path / "map.osm").write_text(re.sub(old, new, CROSSROADS))
        return read_map(tmp_path / "map.osm")

    return read


@needs_netconvert
@pytest.mark.parametrize(("country", "side"), [("IT", -1), ("GB", 1)])
def test_a_crossroads_converts_with_nothing_on_the_path(read, monkeypatch, country, side):
    monkeypatch.setenv("PATH", "")
    with pytest.warns(UserWarning, match="map.osm"):
        graph = read("IT", country)
    assert graph.left_hand == (side > 0)
    assert len(graph.connections) == 12
    assert {way.signal for way in graph.connections} == {0}
    eastbound = graph.lanes[graph.roads["10#0"][0]]
    assert eastbound.speed_limit == pytest.approx(15)
    assert eastbound.centreline[-1, 1] == pytest.approx(4_982_950.4 + 1.6 * side, abs=0.05)
    assert [line.rpartition(": ")[2] for line in graph.warnings] == ["1 (11)"]
    assert any(line.startswith("footway ways") for line in graph.ignored)


def test_a_map_closed_to_the_class_names_those_that_fit(read):
    with pytest.raises(InputError, match=r"set vehicle_class to one of: .*bicycle"):
        read("primary|residential", "cycleway")


@needs_netconvert
def test_a_failure_of_netconvert_is_one_line(read, monkeypatch):
    monkeypatch.setattr(reader, "OPTIONS", ("--no-such-option",))
    with pytest.raises(InputError, match=r"netconvert failed: .*no-such-option") as caught:
        read()
    assert "\n" not in str(caught.value)


@needs_netconvert
def test_netconvert_has_a_time_limit(read, monkeypatch):
    monkeypatch.setattr(netconvert, "TIME_LIMIT", 1e-4)
    with pytest.raises(InputError, match="netconvert took over"):
        read()


def test_without_netconvert_the_error_says_what_to_install(read, monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(netconvert, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"pip install 'jaxsim-drive\[osm\]'"):
        read()


def test_a_file_with_nothing_usable_names_the_cause(read):
    with pytest.raises(InputError, match=r"no ways with a highway tag.*node '1': lon='190"):
        read('lon="[89]', 'lon="190')


@pytest.fixture
def load(tmp_path):
    def load(text, **options):
        (tmp_path / "map.osm").write_text(text)
        return read_map(tmp_path / "map.osm", **options)

    return load


def turns(graph):
    """Maps each (from, to) pair of roads to its sign, and the roads that it gives way to."""

    def road(lane):
        return graph.lanes[lane].road

    return {
        (road(x.source), road(x.target)): (
            x.sign,
            {road(graph.connections[other].source) for other in x.yields_to},
        )
        for x in graph.connections
    }


def crossroads(west="", east="", centre="", at=(9.0, 45.0)):
    """A primary road runs east as 10 and 11, and a residential one north as 12 and 13."""
    places = [(0, 0, centre), (-99, 0), (-12, 0, west), (12, 0, east), (99, 0), (0, -99), (0, 99)]
    return osm(
        *(node(id, *place, at=at) for id, place in enumerate(places, 1)),
        way(10, (2, 3, 1), "highway=primary,lanes=2"),
        way(11, (1, 4, 5), "highway=primary,lanes=2"),
        way(12, (6, 1), "highway=residential"),
        way(13, (1, 7), "highway=residential"),
    )


@needs_netconvert
@pytest.mark.parametrize("at", [(9.0, 45.0), (151.2, -33.9)])
def test_signs_outrank_the_kind_of_road(load, at):
    graph = load(crossroads("highway=stop", "highway=give_way,direction=backward", at=at))
    found = turns(graph)
    assert found["10", "11"] == ("stop", {"12", "-13"})
    assert found["-11", "-10"] == ("none", {"12", "-13"})
    assert found["12", "13"] == found["-13", "-12"] == ("none", set())
    assert (graph.warnings, graph.left_hand) == ((), at[1] < 0)


@needs_netconvert
def test_at_an_all_way_stop_only_a_turn_across_traffic_yields(load):
    found = turns(load(crossroads(centre="highway=stop")))
    assert {sign for sign, _ in found.values()} == {"all_way_stop"}
    assert (found["12", "13"][1], found["10", "13"][1]) == (set(), {"-11"})


@needs_netconvert
@pytest.mark.parametrize("side", ["right", "left"])
def test_a_bus_lane_is_left_out_on_its_own_side(load, side):
    tags = f"highway=primary,oneway=yes,lanes=3,bus:lanes=designated||,driving_side={side}"
    lanes = load(street(f"{tags},maxspeed=RU:urban")).lanes
    assert sorted(x.centreline[0, 1] - 4_982_950.4 for x in lanes) == pytest.approx(
        [-3.2, 0], abs=0.1
    )
    assert lanes[0].speed_limit == pytest.approx(60 / 3.6, abs=0.01)


@needs_netconvert
def test_each_class_gets_its_own_roads(load):
    text = crossroads().replace(
        'v="residential"/>', 'v="residential"/>' + tagged("access=no,bus=yes")
    )
    text = text.replace("</osm>", way(14, (2, 6), "railway=tram") + "</osm>")
    for name, ways in (("passenger", "10 11"), ("bus", "10 11 12 13"), ("tram", "14")):
        graph = load(text, vehicle_class=name)
        assert {x.road.strip("-") for x in graph.lanes if not x.junction} == set(ways.split())
        assert graph.vehicle_class == name


@needs_netconvert
def test_a_turn_restriction_across_a_central_reserve_is_obeyed(load):
    places = [(-99, 0), (0, 0), (99, 0), (99, 8), (0, 8), (-99, 8), (0, -99), (0, 99)]
    ways = {10: (1, 2), 11: (2, 3), 12: (4, 5), 13: (5, 6), 14: (7, 2), 15: (2, 5), 16: (5, 8)}
    parts = [node(id, *place) for id, place in enumerate(places, 1)]
    parts += [way(x, y, "highway=secondary" + ",oneway=yes" * (x < 14)) for x, y in ways.items()]
    roles = {"from": 10, "via": 15, "to": 16}
    members = "".join(f'<member type="way" ref="{y}" role="{x}"/>' for x, y in roles.items())
    tags = tagged("type=restriction,restriction=no_left_turn")
    rule = f'<relation id="9">{members}{tags}</relation>'
    free, bound = load(osm(*parts)), load(osm(*parts, rule))
    assert (turns(free).keys() - turns(bound).keys(), bound.warnings) == ({("10", "16")}, ())


@needs_shared
@needs_netconvert
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("name", "vehicle_class", "signals"), [("munich", "passenger", 5), ("spreewaldring", "vip", 0)]
)
def test_real_extracts(name, vehicle_class, signals):
    graph = read_map(SHARED / "osm" / f"{name}.osm", vehicle_class=vehicle_class)
    assert (len(graph.signals), graph.left_hand) == (signals, False)
    assert not any("points the other way" in fault for fault in find_faults(graph))
