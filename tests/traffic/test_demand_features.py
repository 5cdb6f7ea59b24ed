"""What a SUMO scenario can ask for, driven. The nets lie side by side, and share one compile."""

from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import jax
import numpy as np
import pytest

import jaxsim
from benchmarks.validation import against_sumo
from benchmarks.validation.audit import FIELDS, overlaps
from tests.support import KEY, write

FAULTS = Path(__file__).parents[1] / "maps" / "faults" / "sumo"
NETS = {"m": "motorway", "r": "restriction", "f": "fork", "n": "nema", "v": "line", "b": "line"}
NETS |= {"t": "single_track", "x": "cross"}
NAMING = ("id", "from", "to", "via", "tl", "incLanes", "intLanes", "bidi")
SECONDS, DT = 300, 0.2
ROUTES = """<routes>
  <vType id="even" speedDev="0" sigma="0"/> <vType id="bus" vClass="bus" sigma="0"/>
  <vType id="truck" vClass="truck" speedDev="0" sigma="0"/>
  <flow id="busy" from="me" to="me" end="60" vehsPerHour="3600"/>
  <trip id="truck" type="truck" depart="0" from="re" to="re" departSpeed="desired"/>
  <trip id="car" type="even" depart="150" from="re" to="re" departSpeed="desired"/>
  <flow id="queue" from="ffeed" to="fleft" departLane="1" end="30" number="13"/>
  <flow id="late" from="fshort" to="fleft" departLane="0" begin="40" end="60" number="2"/>
  <flow id="W" from="nWC" to="nCE" end="200" period="8"/>
  <flow id="N" from="nNC" to="nCS" end="200" period="8"/>
  <flow id="signed" type="even" from="vout" to="vout" end="250" period="100"/>
  <trip id="bus" type="bus" depart="0" from="bin" to="bout" departLane="1">
    <stop busStop="first" duration="20"/> <stop lane="bout_0" endPos="60" duration="1" until="120"/>
  </trip>
  <flow id="east" from="tab" to="tcd" end="200" period="23"/>
  <flow id="west" from="tdc" to="tba" end="200" period="19"/>
  <vehicle id="diverted" depart="0"><route edges="xWC xCN xNC xCE"/></vehicle>
</routes>"""
ADDITIONAL = """<additional>
  <tlLogic id="fc" programID="p"><phase duration="90" state="Gr"/><phase duration="60" state="GG"/>
    <phase duration="3" state="Gy"/></tlLogic>
  <tlLogic id="bb" programID="off"/> <busStop id="first" lane="bin_0" startPos="105" endPos="120"/>
  <variableSpeedSign id="s" lanes="vout_0 vout_1">
    <step time="90" speed="5"/> <step time="190" speed="-1"/></variableSpeedSign>
  <rerouter id="r" edges="xWC"><interval><closingReroute id="xCN"/></interval></rerouter>
</additional>"""


def side_by_side():
    """Returns one network. Each name gains the letter of the net that it comes from."""
    whole = ElementTree.Element("net")
    for number, (letter, name) in enumerate(NETS.items()):
        for part in ElementTree.parse(FAULTS / f"{name}.net.xml").getroot():
            whole.append(part)
            for element in part.iter() if part.tag != "type" else ():
                for key in set(NAMING) & set(element.attrib):
                    names = element.get(key).split()
                    renamed = (":" * x.startswith(":") + letter + x.lstrip(":") for x in names)
                    element.set(key, " ".join(renamed))
                if points := [x.split(",") for x in element.get("shape", "").split()]:
                    element.set(
                        "shape", " ".join(f"{x},{float(y) + 450 * number}" for x, y in points)
                    )
    return ElementTree.tostring(whole, encoding="unicode")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("features")
    files = {
        "demand": write(folder, ROUTES, "a.rou.xml"),
        "additional": write(folder, ADDITIONAL, "a.add.xml"),
    }
    env = jaxsim.make(
        write(folder, side_by_side()), num_agents=0, num_traffic=64, dt=DT, sensors=[], **files
    )

    @jax.jit
    def drive(env, state):
        def tick(now, _):
            now = env.step(now, env.sample_action(KEY))[0]
            return now, ({x: getattr(now.vehicles, x) for x in (*FIELDS, "id")}, now.signals.phase)

        return jax.lax.scan(tick, state, length=round(SECONDS / DT))

    end, (track, phase) = jax.device_get(drive(env, env.reset(KEY)[0]))
    graph = env.road.graphs[0]
    road = np.where(track["active"], np.array([x.road for x in graph.lanes])[track["lane"]], "")
    time = np.broadcast_to((np.arange(len(road))[:, None] + 1) * DT, road.shape)
    return SimpleNamespace(
        **track, track=track, road=road, time=time, phase=phase, graph=graph, demand=end.demand
    )


def test_everyone_departs_and_arrives_and_nobody_touches(run):
    assert (run.demand.departed, run.demand.arrived, run.demand.removed) == (152, 152, 0)
    assert not run.active[-1].any()
    assert not overlaps(run.track)


def test_by_default_cars_enter_at_speed_and_on_every_lane(run):
    on_it = run.road == "me"
    assert len(set(run.id[on_it & (run.time < 61)])) == 60
    assert len(set(run.lane[on_it])) == len(run.graph.roads["me"])
    assert run.speed[on_it].min() > 15


def test_a_driver_who_cannot_change_lanes_waits_to_be_let_in(run):
    assert len(set(run.id[run.road == "fleft"])) == 15
    assert not (run.road == "fstraight").any()


def test_each_class_has_its_own_limit(run):
    truck, car = (run.speed[(run.road == "re") & (run.kind == kind)] for kind in (1, 0))
    assert (truck.min(), truck.max(), car.min()) == pytest.approx((22, 22, 36), abs=0.01)


def test_a_speed_sign_changes_the_limit_and_lifts_it_again(run):
    laps = [run.speed[(run.road == "vout") & (abs(run.time - x) < 3)] for x in (6, 106, 206)]
    assert [x.max() for x in laps] == pytest.approx([13.9, 5, 13.9], abs=0.01)


@pytest.mark.parametrize("sensor", ["waypoints", "segments"])
def test_observing_again_sees_the_signed_limit(tmp_path, sensor):
    sign = '<variableSpeedSign id="s" lanes="in_0 in_1 out_0 out_1"><step time="1" speed="5"/>'
    additional = write(tmp_path, f"<additional>{sign}</variableSpeedSign></additional>", "a.xml")
    env = jaxsim.make(FAULTS / "line.net.xml", sensors=[sensor], additional=additional)
    state = env.reset(KEY)[0]
    before, after = (
        env.observe(state.replace(tick=state.tick + ticks))[f"{sensor}.speed_limit"].max()
        for ticks in (0, 100)
    )
    assert (before, after) == pytest.approx((13.9, 5), abs=0.02)


def test_a_bus_pulls_over_and_waits_for_its_duration_and_its_time(run):
    first, second = (run.road == x for x in ("bin", "bout"))
    first, second = first & (run.speed < 0.1), second & (run.speed < 0.1)
    assert first.sum() * DT == pytest.approx(20, abs=0.7)
    assert run.time[second].max() == pytest.approx(120, abs=0.3)
    for stands, lane, front in ((first, "bin_0", 120), (second, "bout_0", 60)):
        assert {run.graph.lanes[x].id for x in run.lane[stands]} == {lane}
        assert run.s[stands] + 6 == pytest.approx(front, abs=0.5)


def test_the_two_directions_take_turns_on_a_shared_lane(run):
    east, west = ((run.road == x).any(axis=1) for x in ("tbc", "tcb"))
    assert not (east & west).any()
    assert (run.speed[(run.road == "tab") | (run.road == "tdc")] < 0.1).any()


def test_a_closed_edge_is_driven_round(run):
    assert (run.road == "xCE").any()
    assert not (run.road == "xCN").any()


def test_traffic_holds_an_actuated_green_and_goes_without_a_stop(run):
    number = [x.id for x in run.graph.signals].index("nC")
    changes = np.flatnonzero(np.diff(run.phase[:, number]))
    greens = np.diff(changes)[run.phase[changes[1:], number] % 3 == 0] * DT
    assert greens.min() == pytest.approx(5)
    assert greens.max() > 6
    slowest = [
        run.speed[(run.id == x) & (run.road == "nWC")].min() for x in set(run.id[run.road == "nWC"])
    ]
    assert max(slowest) > 5  # the net's all-way stop holds only if the signal is off


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "seconds"),
    [("departure_defaults", 400), ("blocked_lane_change", 300), ("nema", 800), ("speed_sign", 300)],
)
def test_a_whole_configuration_fares_as_in_sumo(name, seconds):
    config = jaxsim.maps.sumo.read_sumocfg(FAULTS / f"{name}.sumocfg")
    case = against_sumo.Case(config.net, config.routes[0], config.additional, seconds)
    ours = against_sumo.in_jaxsim(jaxsim.make(FAULTS / f"{name}.sumocfg", num_agents=0), seconds)
    theirs = against_sumo.in_sumo(case)
    assert (ours.arrived, ours.removed) == (theirs.arrived, 0)
    assert ours.travel_time == pytest.approx(theirs.travel_time, rel=0.1)
