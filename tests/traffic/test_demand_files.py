import gzip
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest

from jaxsim import InputError
from jaxsim.maps import read_map
from jaxsim.traffic.demand.sumo_files import read_demand
from tests.support import SUMO, TINY_NET, needs_maps, vehicle_class, write

AB = '<route id="ab" edges="a b"/>'


def routes(folder, body, name="demand.rou.xml"):
    return write(folder, f"<routes>{body}</routes>", name)


def departures(folder, body, begin=0.0, end=None, seed=0, net=TINY_NET):
    demand = read_demand([routes(folder, AB + body)])
    graph = read_map(write(folder, net), other_classes=demand.vehicle_classes)
    return demand.draw_departures(graph, begin, end, seed)


def flow(attributes):
    return f'<flow id="f" route="ab" {attributes}/>'


def vehicle(attributes="", name="v"):
    return f'<vehicle id="{name}" route="ab" depart="0" {attributes}/>'


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ('departPos="30" arrivalPos="-9"', {"position": 0.2, "arrival": 0.9}),  # "a" states 150 m
        ('departPos="-30" arrivalPos="45"', {"position": 0.8, "arrival": 0.5}),
        ('departPos="999" arrivalPos="center"', {"position": 1, "arrival": 0.5}),
        ("", {"position": None, "speed": "avg", "arrival": 1, "lanes": (3,)}),
        ('departLane="2" departSpeed="max"', {"lanes": (4,), "speed": "max"}),
        ('departLane="free" departSpeed="7.5"', {"lanes": (3, 4), "speed": 7.5}),
        ('departLane="allowed" departSpeed="speedLimit"', {"lanes": (3,), "speed": 13.89}),
        ('speedFactor="2" departSpeed="desired"', {"speed_factor": 2, "speed": 27.78}),
        ('departEdge="1" color="red"', {"route": ("b",)}),
    ],
)
def test_where_and_how_fast_a_vehicle_starts(tmp_path, attributes, expected):
    (found,) = departures(tmp_path, vehicle(attributes))
    assert {name: getattr(found, name) for name in expected} == expected


def test_random_keywords_are_uniform_and_follow_the_seed(tmp_path):
    body = flow('number="2000" departLane="random" departPos="random" departSpeed="random"')
    found = departures(tmp_path, body)
    assert np.mean([x.lanes == (3,) for x in found]) == pytest.approx(0.5, abs=0.04)
    assert np.mean([x.position for x in found]) == pytest.approx(0.5, abs=0.03)
    assert np.mean([x.speed for x in found]) == pytest.approx(13.89 / 2, abs=0.4)
    assert found == departures(tmp_path, body) != departures(tmp_path, body, seed=1)


@pytest.mark.parametrize(
    ("rate", "variance"), [('probability="0.25"', 0.75 / 0.25**2), ('period="exp(0.25)"', 16)]
)
def test_random_flows_have_their_mean_and_variance(tmp_path, rate, variance):
    gaps = np.diff([x.time for x in departures(tmp_path, flow(rate), 100, 40_100)])
    assert gaps.sum() == pytest.approx(40_000, abs=60)
    assert (gaps.mean(), gaps.var()) == pytest.approx((4, variance), rel=0.08)
    assert len(departures(tmp_path, flow(f'{rate} number="7"'))) == 7


@pytest.mark.parametrize(
    ("attributes", "mean", "deviation"),
    [
        ("", 1, 0.1),
        ('vClass="bus"', 1, 0),
        ('speedFactor="1.2" speedDev="0.05"', 1.2, 0.05),
        ('speedFactor="norm(3, 0.5)"', 3, 0.5),
        (
            'speedFactor="normc(1,0.2,1,9)"',
            1 + 0.2 * np.sqrt(2 / np.pi),
            0.2 * np.sqrt(1 - 2 / np.pi),
        ),
    ],
)
def test_speed_factors(tmp_path, attributes, mean, deviation):
    found = departures(tmp_path, f'<vType id="t" {attributes}/>' + flow('type="t" number="3000"'))
    factors = np.array([x.speed_factor for x in found])
    assert (factors.mean(), factors.std()) == pytest.approx((mean, deviation), abs=deviation / 15)


def test_distributions_mix_by_their_weights(tmp_path):
    found = departures(
        tmp_path,
        """<flow id="f" route="either" number="6000"/>
        <vTypeDistribution id="DEFAULT_VEHTYPE" vTypes="heavy small" probabilities="1 1"/>
        <vTypeDistribution id="heavy" vTypes="long">
          <vType id="lorry" vClass="transport"/> <vType id="never" vClass="bus" probability="0"/>
        </vTypeDistribution>
        <vType id="long" refId="lorry" length="18" probability="3"/> <vType id="small"/>
        <routeDistribution id="either">
          <route refId="ab" probability="4"/> <route edges="a c"/>
        </routeDistribution>""",
    )
    types = Counter((x.type.kind, x.type.length) for x in found)
    expected = {("car", 5): 3000, ("truck", 18): 2250, ("truck", 7.1): 750}
    assert types == pytest.approx(expected, abs=120)
    assert Counter(x.route[1] for x in found) == pytest.approx({"b": 4800, "c": 1200}, abs=120)
    assert read_demand([tmp_path / "demand.rou.xml"]).vehicle_classes == ("passenger", "truck")


def test_files_may_be_zipped_and_in_any_order(tmp_path):
    body = """<routes><vehicle id="late" depart="1:00:01.5" route="ab" type="t"/>
        <trip id="early" depart="70" from="a" to="c"/></routes>"""
    (zipped := tmp_path / "a.gz").write_bytes(gzip.compress(body.encode()))
    types = routes(
        tmp_path, AB + '<vType id="t" guiShape="bus/flexible"/><vType id="u" vClass="bus"/>'
    )
    demand = read_demand([zipped, types, str(types), routes(tmp_path, "<tlLogic/>", "tls.xml")])
    assert (demand.first_departure, demand.vehicle_classes) == (70, ("passenger",))
    graph = read_map(write(tmp_path))
    found = [(x.id, x.time, x.type.kind) for x in demand.draw_departures(graph, 70, None)]
    assert found == [("early", 70, "car"), ("late", 3601.5, "bus")]
    assert demand.draw_departures(graph, 70.1, 3601.5) == []


def test_a_built_in_map_takes_demand(tmp_path):
    graph = read_map("straight")
    road = graph.lanes[0].road
    body = f'<trip id="t" depart="0" from="{road}" to="{road}" departLane="0" departPos="10"/>'
    (found,) = read_demand([routes(tmp_path, body)]).draw_departures(graph, 0, None)
    assert (found.lanes, found.position) == ((0,), 10 / graph.lanes[0].length)


@pytest.mark.parametrize("word", ["false", "0", "no", "Off"])
def test_a_stop_that_is_not_triggered_is_waited_at(tmp_path, word):
    stop = f'<stop lane="b_0" duration="9" triggered="{word}"/>'
    (found,) = departures(tmp_path, f'<vehicle id="s" depart="0" route="ab">{stop}</vehicle>')
    assert len(found.stops) == 1


def test_what_is_guessed_or_ignored_is_said_once(tmp_path):
    body = """<person id="p"/><person id="q"/><vehicle id="w" depart="triggered" route="ab"/>
        <vehicle id="s" depart="0" route="ab" type="cityBus2" arrivalLane="0">
        <stop lane="b_0" parking="true" duration="9"/></vehicle><vType id="t" lcSpeedGain="2"/>"""
    body += vehicle('type="business"') + vehicle('type="DEFAULT_PEDTYPE"', "walker")
    with pytest.warns(UserWarning) as caught:
        found = departures(tmp_path, body)
    guessed, ignored = (str(warning.message) for warning in caught)
    assert "'cityBus2' as bus, 'business' as passenger" in guessed
    assert ignored.endswith(
        "not simulated: 2 <person>, 1 <stop> that parks, and is not waited at, 1 <vehicle> of a "
        "class that keeps off roads, 1 arrivalLane, 1 triggered <vehicle>, 1 vType lcSpeedGain"
    )
    assert [x.type.length for x in found] == [12, 5]
    with pytest.warns(UserWarning, match="no vehicles"):
        assert read_demand([routes(tmp_path, AB)]).first_departure is None


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ('<trip id="v" depart="0" from="b" to="a"/>', "'v': no route leads from edge 'b' to 'a'"),
        ('<trip id="v" depart="0" from="a" to="z"/>', "'v': unknown edge 'z'"),
        ('<trip id="v" depart="0" from="a" to=":J_0"/>', "'v': .*inside a junction"),
        ('<trip id="v" depart="0" from="a" to="c"/>', "'v': edge 'c' is closed to .*'passenger'"),
        (
            '<trip id="v" depart="0" fromTaz="a" toTaz="c"/>',
            "'v': unknown district or junction 'a'",
        ),
        ('<trip id="v" depart="0" fromLonLat="1,2" to="c"/>', "'v': fromLonLat is not supported"),
        (
            vehicle().replace("/>", '><stop lane="c_0"/></vehicle>'),
            "'v': .*'c' is not on its route",
        ),
        (vehicle().replace("/>", '><stop busStop="s"/></vehicle>'), "'v': unknown busStop 's'"),
        ('<trip id="v" depart="0"/>', "'v': it needs a route"),
        ('<trip id="v" from="a" to="b"/>', "'v': .*no 'depart'"),
        ('<trip id="v" depart="1:30" from="a" to="b"/>', "'v': depart='1:30' is not a time"),
        ('<flow id="f" number="1"><route edges="b a"/></flow>', "'f': .*does not connect"),
        ('<flow id="f" number="1" route="ba"/>', "'f': unknown route 'ba'"),
        ('<route id="r" edges="a" repeat="1e9"/>', "'r': .*limit"),
        ('<route id="r" edges=""/>', "'r': .*no edges"),
        (AB, "'ab' is already defined"),
        (vehicle() * 2, "'v': its id is already used"),
        (vehicle('departLane="0"'), "'v': departLane=0.*closed"),
        (vehicle('departLane="left"'), "'v': departLane='left' is not a number or first"),
        (vehicle('departSpeed="-1"'), "'v': departSpeed='-1' must be at least 0"),
        (vehicle('departPos="1,5"'), "'v': departPos='1,5' is not a number"),
        (vehicle('arrivalEdge="2"'), "'v': .*below 2"),
        (flow(""), "'f': it needs one of"),
        (flow('period="0"'), "'f': period='0'"),
        (flow('probability="2"'), "'f': probability='2' must be at most 1"),
        (flow('period="1" perHour="1"'), "'f': it has both"),
        (flow('period="1" end="9" number="1"'), "'f': .*not both"),
        (flow('begin="9" end="1" number="1"'), "'f': end='1' is before"),
        (flow('period="0.001"'), "'f' takes the demand past the limit of 1,000,000"),
        ('<vType id="t" length="nan"/>', "'t': length='nan' is not a number"),
        ('<vType id="t" accel="0"/>', "'t': accel='0' must be above 0"),
        ('<vType id="t" vClass="truk"/>', "'t': unknown vClass 'truk'.*'truck'"),
        ('<vType id="t" speedFactor="3"/>', "'t': .*outside its range"),
        ('<vType id="t" refId="t"/>', "'t': it refers to itself"),
        ('<vTypeDistribution id="t" vTypes="t"/>', "'t': it refers to itself"),
        ('<vTypeDistribution id="t"/>', "'t': it has no member"),
    ],
    ids=lambda value: value[-14:],
)
def test_a_mistake_is_named_with_its_file_and_element(tmp_path, body, cause):
    with pytest.raises(InputError, match=rf"^[^']*demand\.rou\.xml: \w+ {cause}"):
        departures(tmp_path, body, net=TINY_NET.replace('id="c_0"', 'id="c_0" allow="bus"'))


def test_a_network_is_not_demand(tmp_path):
    with pytest.raises(InputError, match=r"tiny\.net\.xml: not a route or additional file"):
        read_demand([write(tmp_path)])


def real_scenario(pattern):
    files = sorted(SUMO.glob(pattern))
    (net,) = [file for file in files if ".net." in file.name]
    files.remove(net)
    demand = read_demand(files)
    classes = {"vehicle_class": vehicle_class(net.name), "other_classes": demand.vehicle_classes}
    graph = read_map(net, additional=files, **classes)
    begin = demand.first_departure or 0
    return graph, demand.draw_departures(graph, begin, begin + 300)


@needs_maps
@pytest.mark.filterwarnings("ignore:.*(not defined|no vehicles|not simulated)")
@pytest.mark.parametrize(
    "pattern",
    [
        *(f"{name}/*" for name in ("a10kw", "bologna_acosta", "bs3d", "dublin_n7", "fkk_in")),
        *(f"{name}/*" for name in ("fokr_bs", "spreewaldring", "two_way")),
        *(f"small/{name}.*" for name in ("arterial_grid_6lane", "tee_2lane_ultra", "tee_4lane")),
    ],
)
def test_real_demand_loads(pattern):
    graph, found = real_scenario(pattern)
    assert bool(found) == ("dublin" not in pattern)
    assert all(a.time <= b.time for a, b in pairwise(found))
    for departure in found:
        lanes = [graph.lanes[index] for index in departure.lanes]
        assert {lane.road for lane in lanes} == {departure.route[0]}
        assert not any(departure.type.vehicle_class in lane.closed_to for lane in lanes)


@needs_maps
def test_demand_for_an_older_network_is_refused_as_sumo_refuses_it():
    with pytest.raises(InputError, match=r"flows_2\.rou\.xml: flow 'f_0': .*'178028204#3'"):
        real_scenario("doerpfeldstr/*")
