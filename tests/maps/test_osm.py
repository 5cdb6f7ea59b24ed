import re
from importlib.util import find_spec

import pytest

from jaxsim.errors import InputError
from jaxsim.maps import netconvert, osm, read_map
from jaxsim.maps.faults import faults
from tests.maps.lanelet_checks import SHARED, needs_shared

needs_netconvert = pytest.mark.skipif(not find_spec("sumo"), reason="eclipse-sumo is absent")

# A signalled crossroads at 45° N, 9° E, whose arms are about 150 m long, with a gate in one.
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
    assert [line.rpartition(": ")[2] for line in graph.warnings] == ["1 (6)", "1 (11)"]
    assert any(line.startswith("footway ways") for line in graph.ignored)


@needs_netconvert
def test_a_map_closed_to_the_class_names_those_that_fit(read):
    with pytest.raises(InputError, match=r"set vehicle_class to one of: .*bicycle"):
        read("primary|residential", "cycleway")


@needs_netconvert
def test_a_failure_of_netconvert_is_one_line(read, monkeypatch):
    monkeypatch.setattr(osm, "OPTIONS", ("--no-such-option",))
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


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('<node id="6"', '<node id="7"', "way '11' names node '6', which is missing"),
        ('lat="44.9986"', 'lat="NaN"', "node '4': lat='NaN'"),
        ('lon="9.002"', 'lon="190"', "node '3': lon='190' is not a finite number within ±180"),
        ('k="highway"', 'k="building"', "no ways with a highway tag"),
    ],
)
def test_bad_input_names_the_element(read, old, new, message):
    with pytest.raises(InputError, match=message):
        read(old, new)


@needs_shared
@needs_netconvert
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("name", "vehicle_class", "signals"), [("munich", "passenger", 5), ("spreewaldring", "vip", 0)]
)
def test_real_extracts(name, vehicle_class, signals):
    graph = read_map(SHARED / "osm" / f"{name}.osm", vehicle_class=vehicle_class)
    assert (len(graph.signals), graph.left_hand) == (signals, False)
    assert not any("points the other way" in fault for fault in faults(graph))
