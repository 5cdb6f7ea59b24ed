"""Whole SUMO configurations as they are read, against what libsumo makes of the same files."""

import shutil
from contextlib import contextmanager
from pathlib import Path

import libsumo
import pytest

import jaxsim
from jaxsim.maps import read_map
from jaxsim.maps.formats.sumo import read_sumocfg
from jaxsim.scenario.reading import load_scenario
from jaxsim.traffic.demand.records import DemandOptions
from jaxsim.traffic.demand.sumo_files import read_demand
from tests.support import write

FAULTS = Path(__file__).parents[1] / "maps" / "faults" / "sumo"
LATEST = 1000  # seconds


def configuration(folder, net, routes="", additional="", options=""):
    shutil.copy(FAULTS / f"{net}.net.xml", folder / "a.net.xml")
    write(folder, f"<routes>{routes}</routes>", "a.rou.xml")
    write(folder, f"<additional>{additional}</additional>", "a.add.xml")
    files = '<n v="a.net.xml"/><r v="a.rou.xml"/>' + '<a v="a.add.xml"/>' * bool(additional)
    return write(folder, f"<configuration>{files}{options}</configuration>", "a.sumocfg")


def departures(path):
    scenario = load_scenario(path, {})
    options = DemandOptions(**scenario.sumo.model_dump(exclude={"seed", "signals_off"}))
    demand = read_demand([*scenario.additional, *scenario.demand], options)
    graph = read_map(path, other_classes=demand.vehicle_classes)
    return demand.draw_departures(graph, scenario.begin or 0, scenario.end)


@contextmanager
def sumo(path):
    libsumo.start(["sumo", "-c", str(path), "-W", "--no-step-log", "-X", "never"])
    try:
        yield
    finally:
        libsumo.close()


def driven_in_sumo(path):
    """Returns when each vehicle was due, and the edges that it drove."""
    found, car = {}, libsumo.vehicle
    with sumo(path):
        while libsumo.simulation.getTime() < LATEST:
            libsumo.simulationStep()
            for x in car.getIDList():
                found[x] = (round(car.getDeparture(x) - car.getDepartDelay(x), 3), car.getRoute(x))
    return sorted(found.values())


def assert_as_in_sumo(path, count):
    ours = sorted((round(x.time, 3), x.route) for x in departures(path))
    assert ours == driven_in_sumo(path)
    assert len(ours) == count


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("scale", 30),
        ("flow_in_interval", 3),
        ("flow_from_only", 1),
        ("flow_before_begin", 0),
        ("round_the_block", 1),
    ],
)
def test_the_vehicles_of_a_configuration_are_sumos(name, count):
    assert_as_in_sumo(FAULTS / f"{name}.sumocfg", count)


def test_a_trip_with_no_route_is_counted_if_errors_are_ignored():
    with pytest.warns(UserWarning, match="no valid route are left out: 1 .*'lost'.*'island'"):
        assert [x.id for x in departures(FAULTS / "unroutable.sumocfg")] == ["good"]
    with pytest.raises(jaxsim.InputError, match="'lost': no route leads"):
        jaxsim.make(FAULTS / "unroutable.sumocfg", sumo={"ignore_route_errors": False})


TRIPS = "".join(f'<trip id="{n}" type="t" depart="{9 * n}" from="in" to="out"/>' for n in range(10))
FLOW = '<flow id="f" type="t" from="in" to="out" begin="0" {}/>'


@pytest.mark.parametrize(
    ("vehicles", "own", "whole", "count"),
    [
        (TRIPS, 1, 2, 20),
        (TRIPS, 0.5, 1, 5),
        (TRIPS, 6, 0.5, 30),
        (TRIPS, 0, 1, 0),
        (FLOW.format('end="100" period="10"'), 2, 1, 20),
        (FLOW.format('end="100" number="10"'), 0.5, 4, 20),
        (FLOW.format('end="100" period="10"'), 0, 1, 0),
    ],
    ids=lambda x: str(x)[-14:],
)
def test_a_type_and_the_run_each_have_a_scale(tmp_path, vehicles, own, whole, count):
    routes = f'<vType id="t" scale="{own}"/>{vehicles}'
    path = configuration(tmp_path, "line", routes, options=f'<scale value="{whole}"/>')
    assert len(departures(path)) == len(driven_in_sumo(path)) == count


@pytest.mark.parametrize(
    "ends",
    [
        'fromTaz="west" toTaz="others"',
        'fromJunction="W" toJunction="N"',
        'fromJunction="S" viaJunctions="N" to="CE"',
        'fromXY="20,195" toXY="203,350"',
    ],
)
def test_trips_between_districts_junctions_and_points(tmp_path, ends):
    districts = '<taz id="west" edges="WC"/><taz id="others"><tazSink id="CE" weight="1"/>'
    districts += '<tazSink id="CN" weight="1"/></taz>'
    trip = f'<trip id="t" depart="0" {ends}/>'
    assert_as_in_sumo(
        configuration(tmp_path, "cross", trip, districts, '<junction-taz v="true"/>'), 1
    )


def test_stops_lead_a_trip_and_keep_their_times(tmp_path):
    platform = '<busStop id="p" lane="CN_0" startPos="30" endPos="50"/>'
    line = """<flow id="f" from="WC" to="CE" begin="100" number="2" period="200">
        <stop busStop="p" duration="20"/><stop lane="NC_0" endPos="-20" until="190"/></flow>"""
    path = configuration(tmp_path, "cross", line, platform)
    assert_as_in_sumo(path, 2)
    for bus in departures(path):
        assert [(x.place, x.duration, x.until) for x in bus.stops] == [(1, 20, 0), (2, 0, 90)]
        assert bus.stops[0].reach == 20


def test_the_options_give_the_defaults_for_departing(tmp_path):
    trip, given = '<trip id="t" depart="0" from="in" to="out"/>', '<default.speeddev v="0"/>'
    (usual,) = departures(configuration(tmp_path, "line", trip))
    given += '<default.departlane v="first"/><default.departspeed v="3"/>'
    (other,) = departures(configuration(tmp_path, "line", trip, options=given))
    assert (len(usual.lanes), usual.speed) == (2, "avg")
    assert usual.speed_factor != 1
    assert (other.lanes, other.speed, other.speed_factor) == (usual.lanes[:1], 3, 1)


def test_options_that_change_the_traffic_and_are_not_simulated_are_named(tmp_path):
    harmless = '<tripinfo-output v="t.xml"/><verbose v="true"/><time-to-teleport v="-1"/>'
    assert read_sumocfg(configuration(tmp_path, "line", options=harmless)).unsimulated == ()
    others = '<max-depart-delay v="30"/><mesosim v="true"/>'
    path = configuration(tmp_path, "line", options=harmless + others)
    for read in (read_map, lambda x: load_scenario(x, {})):
        with pytest.warns(UserWarning, match="not simulated: max-depart-delay=30, mesosim=true$"):
            read(path)


@pytest.mark.parametrize("begin", [0, 79_000, 80_000, 90_000])
@pytest.mark.filterwarnings("ignore:.*WAUTs that keep")
def test_a_waut_picks_the_program(tmp_path, begin):
    waut = (FAULTS / "waut.add.xml").read_text().partition(">")[2].rpartition("<")[0]
    path = configuration(tmp_path, "line", additional=waut, options=f'<b v="{begin}"/>')
    with sumo(path):
        libsumo.simulationStep()
        running = libsumo.trafficlight.getProgram("b")
    assert read_map(path).signals[0].phases[0].duration == {"day": 50, "night": 10}[running]


def test_a_later_switch_of_a_waut_is_named():
    with pytest.warns(UserWarning, match=r"WAUTs that keep .* at 0 s: 1 \(w past 80000 s\)"):
        assert read_map(FAULTS / "day_program.sumocfg").signals[0].phases[0].duration == 50


def test_signals_can_be_off():
    assert read_map(FAULTS / "line.net.xml").signals
    assert not read_map(FAULTS / "signals_off.sumocfg").signals
    assert not jaxsim.make(FAULTS / "signals_off.sumocfg").road.graphs[0].signals


def test_limits_follow_the_class_and_the_signs():
    (truck,), (car,) = (
        read_map(FAULTS / "truck_limit.sumocfg", vehicle_class=own, other_classes=[other]).lanes
        for own, other in (("truck", "passenger"), ("passenger", "truck"))
    )
    assert (truck.speed_limit, truck.class_limits) == (22, (("passenger", 36),))
    assert (car.speed_limit, car.class_limits) == (36, (("truck", 22),))
    limits = {x.id: x.speed_limit for x in read_map(FAULTS / "speed_sign.sumocfg").lanes}
    assert (limits["in_0"], limits["out_0"], limits["out_1"]) == (13.9, 5, 5)


@pytest.mark.parametrize(
    ("signed", "closed", "until", "goes_round"),
    [
        ("WC", "CN", 500, True),
        ("WC", "CN", 50, False),
        ("SC", "CN", 500, False),
    ],
)
def test_a_driver_who_passes_the_sign_keeps_off_a_closed_edge(
    tmp_path, signed, closed, until, goes_round
):
    rule = f'<interval begin="0" end="{until}"><closingReroute id="{closed}"/></interval>'
    vehicle = '<vehicle id="v" depart="100"><route edges="WC CN NC CE"/></vehicle>'
    path = configuration(
        tmp_path, "cross", vehicle, f'<rerouter id="r" edges="{signed}">{rule}</rerouter>'
    )
    assert_as_in_sumo(path, 1)
    assert (departures(path)[0].route == ("WC", "CE")) == goes_round
    assert {x.road for x in read_map(path).lanes if x.closed} == {closed}


def test_with_no_way_round_a_barrier_a_vehicle_waits_until_it_opens(tmp_path):
    rule = '<interval begin="0" end="300"><closingReroute id="CE" allow="bus"/></interval>'
    trips = '<vType id="b" vClass="bus"/><trip id="bus" type="b" depart="5" from="WC" to="CE"/>'
    trips += '<trip id="car" depart="6" from="WC" to="CE"/>'
    path = configuration(tmp_path, "cross", trips, f'<rerouter id="r" edges="SC">{rule}</rerouter>')
    assert [(x.id, x.time) for x in departures(path)] == [("bus", 5), ("car", 300)]
