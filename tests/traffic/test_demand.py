"""Demand files, driven."""

import json
from dataclasses import replace

import jax
import numpy as np
import pytest

import jaxsim
from benchmarks.validation import against_sumo
from jaxsim import training
from jaxsim.cli import main
from jaxsim.scenario.reading import load_scenario
from jaxsim.signals import programs
from jaxsim.training.recipe import read_scenario
from tests import support
from tests.support import KEY, needs_maps, write

DEMAND = """<routes>
  <vType id="lorry" vClass="truck" speedDev="0" sigma="0"/>
  <vType id="car" speedDev="0" sigma="0"/>
  <vehicle id="round" type="car" depart="54000" departSpeed="max" arrivalPos="100">
    <route edges="east west east west"/>
  </vehicle>
  <trip id="short" type="lorry" depart="54002.5" from="-east" to="-west"
    departPos="50" departLane="first"/>
  <flow id="late" type="car" begin="54010" end="54013" number="3" from="-west" to="-east"/>
</routes>"""


def test_departures_keep_their_times_and_routes_and_wait_for_a_slot(tmp_path):
    write(tmp_path, DEMAND, "day.rou.xml")
    scenario = 'map = "figure-eight"\ndemand = "day.rou.xml"\nnum_agents = 0\nnum_traffic = 3'
    env = jaxsim.make(write(tmp_path, scenario, "day.toml"))
    states, _ = support.play(env, env.reset(KEY)[0], np.zeros((1500, 0, 2), np.int32))
    vehicles, demand, lanes = states.vehicles, states.demand, env.road.graphs[0].lanes

    assert [int(vehicles.active[:, row].argmax()) + 1 for row in range(3)] == [1, 25, 100]
    assert env.road.lane_ids[vehicles.lane[24, 1]] == "-east_0"
    assert vehicles.s[24, 1] == pytest.approx(50 - 7.1 / 2, abs=0.01)
    assert vehicles.kind[24, 1] == 1
    last = int((~vehicles.active[:, 0]).argmax()) - 1
    roads = [lanes[i].road for i in vehicles.lane[: last + 1, 0] if lanes[i].junction is None]
    assert [x for x, before in zip(roads, [None, *roads], strict=False) if x != before] == [
        "east",
        "west",
    ] * 2
    assert vehicles.s[last, 0] + 2.5 == pytest.approx(100, abs=6)

    freed = np.flatnonzero(np.diff(demand.arrived))[:2] + 2  # the ticks of the first two arrivals
    assert (demand.waiting[120 : freed[0] - 1] == 2).all()
    assert demand.waiting[-1] == 0
    assert demand.wait_time[-1] == pytest.approx((freed.sum() - 110 - 120) / 10, abs=0.5)
    assert demand.departed[-1] == demand.arrived[-1] == 5
    assert demand.travel_time[-1] == pytest.approx(vehicles.active.sum() / 10, abs=0.01)


def test_a_departure_waits_while_an_agent_is_within_the_clearance(tmp_path):
    road = jaxsim.load_map("straight").graphs[0].lanes[0].road
    trip = f'<routes><trip id="t" depart="0" from="{road}" to="{road}" departPos="10"/></routes>'
    env = jaxsim.make("straight", demand=write(tmp_path, trip, "one.rou.xml"), num_traffic=1)
    state, _ = env.reset(KEY)
    start, clearance = env.road.graphs[0].lanes[0].centreline[0], 30.0
    assert env.model.get_part("demand").tables.clearance[0] > clearance
    for ahead, departed in ((clearance, 0), (100.0, 1)):
        placed = env.place(state, 0, x=start[0] + ahead, y=start[1], speed=0.0)
        assert env.step(placed, env.autopilot(placed))[0].demand.departed == departed


@pytest.mark.parametrize(
    ("edges", "cause"), [("east -east", "does not connect"), ("east wets", "unknown edge 'wets'")]
)
def test_a_bad_route_is_refused_on_the_command_line(tmp_path, capsys, edges, cause):
    path = write(tmp_path, DEMAND.replace("east west east west", edges), "bad.rou.xml")
    assert main(["run", "figure-eight", "--demand", str(path)]) == 2
    error = capsys.readouterr().err
    assert "bad.rou.xml" in error
    assert cause in error


def test_a_sumocfg_runs_from_the_command_line(tmp_path, capsys):
    write(tmp_path)
    write(
        tmp_path, '<routes><flow id="f" end="20" period="4" from="a" to="b"/></routes>', "r.rou.xml"
    )
    inputs = '<net-file value="tiny.net.xml"/><route-files value="r.rou.xml"/>'
    path = write(tmp_path, f"<configuration><input>{inputs}</input></configuration>", "x.sumocfg")
    assert (
        main(["run", str(path), "--json", "--set", "num_agents=0", "--set", "num_traffic=4"]) == 0
    )
    report = json.loads(capsys.readouterr().out)["traffic"]
    assert (report["departed"], report["arrived"], report["waiting_to_depart"]) == (5, 5, 0)
    assert 200 / 20 < report["mean_travel_seconds"] < 25


@pytest.mark.parametrize("recipe", ["quickstart", "town", "stored"])
def test_a_sumocfg_brings_its_own_traffic_under_any_recipe(tmp_path, recipe):
    flow = '<routes><flow id="f" end="20" period="4" from="a" to="b"/></routes>'
    net, old, rush = (
        write(tmp_path),
        *(write(tmp_path, flow, x) for x in ("o.rou.xml", "r.rou.xml")),
    )
    inputs = '<net-file value="tiny.net.xml"/><route-files value="r.rou.xml"/><begin value="8"/>'
    cfg = write(tmp_path, f"<configuration>{inputs}</configuration>", "rush.sumocfg")
    if recipe == "stored":
        own = load_scenario(str(net), {"demand": str(old), "num_traffic": 2, "begin": 0, "end": 5})
        write(tmp_path, own.as_toml(), "scenario.toml")
        recipe = write(tmp_path, 'scenario = "scenario.toml"', "recipe.toml")
    found = read_scenario(training.load_recipe(recipe, env={"map": str(cfg)}))
    assert (found.demand, found.begin, found.end, found.retime_signals) == ((rush,), 8, None, False)
    assert found.num_traffic == "auto"
    given = {"map": str(net), "demand": str(rush)}
    assert read_scenario(training.load_recipe(recipe, env=given)).num_traffic == "auto"
    with pytest.raises(jaxsim.InputError, match="demand needs num_traffic"):
        training.load_recipe(recipe, env=given | {"num_traffic": 0})


@needs_maps
def test_two_way_agrees_with_libsumo():
    pytest.importorskip("libsumo")
    case = replace(against_sumo.CASES["two_way"], seconds=430, slots=96).under(support.SUMO)
    ours = against_sumo.in_jaxsim(against_sumo.env_of(case), case.seconds)
    theirs = against_sumo.in_sumo(case)
    assert ours.lights == theirs.lights
    assert len({str(x) for x in ours.lights}) == 8
    assert ours.arrived == pytest.approx(theirs.arrived, rel=0.03)
    assert ours.travel_time == pytest.approx(theirs.travel_time, rel=0.05)


@needs_maps
def test_signals_from_an_additional_file_agree_with_libsumo_at_every_second():
    pytest.importorskip("libsumo")
    case = replace(against_sumo.CASES["bologna_acosta"], seconds=250).under(support.SUMO)
    env = against_sumo.env_of(case)
    tables, (graph,) = env.road.tables, env.road.graphs

    def second(now, _):
        return jax.lax.fori_loop(
            0, 10, lambda n, x: programs.advance_signals(tables, 0, x, n, 0.1), now
        ), now.phase

    phases = jax.lax.scan(
        second, programs.start_signals(tables, 0, env.model.signals.cycle_positions[0]), length=250
    )[1]
    ours = [
        {x.id: x.phases[i].state for x, i in zip(graph.signals, row, strict=True)}
        for row in phases.tolist()
    ]
    assert ours == against_sumo.in_sumo(case).lights


def test_demand_with_no_departures_cannot_run_alone(tmp_path):
    with pytest.raises(jaxsim.InputError, match="no departures"):
        jaxsim.make(
            "figure-eight", demand=write(tmp_path, DEMAND, "a.rou.xml"), begin=9e4, num_agents=0
        )
