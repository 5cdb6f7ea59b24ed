"""What a file brings runs under any scenario, recipe or policy, and those give way to the map."""

import warnings
from pathlib import Path

import numpy as np
import pytest

import jaxsim
from jaxsim import training
from jaxsim.policies.policy import check_fits
from jaxsim.scenario.reading import load_scenario
from jaxsim.training.evaluation.drivers import PolicyRunner
from jaxsim.training.evaluation.traffic_report import report_traffic
from jaxsim.training.recipe import read_scenario
from tests.support import KEY, write

SAMPLES = Path(__file__).parents[1] / "maps" / "samples"
COMMONROAD, RUN = SAMPLES / "commonroad.xml", Path(__file__).parents[1] / "formats" / "v1" / "run"


@pytest.mark.parametrize("policy", ["town", "intersection", RUN])
def test_recorded_cars_stay_under_any_policy(policy):
    env = training.load_env(policy, map=COMMONROAD)
    assert env.track_ids == (("Zoë 2", "31"),)
    assert env.num_agents == 1


@pytest.mark.parametrize("recipe", ["town", "quickstart"])
def test_recorded_cars_stay_under_any_recipe(recipe):
    scenario = read_scenario(training.load_recipe(recipe, env={"map": COMMONROAD}))
    assert scenario.tracks == (COMMONROAD,)
    assert scenario.mission[0].goal == "random"


def test_tracks_stay_with_a_mission_and_among_other_maps(tmp_path):
    drawn = load_scenario(COMMONROAD, {"mission": {"goal": "random"}})
    assert drawn.tracks
    assert drawn.replay.take_over == "none"
    assert jaxsim.make([write(tmp_path), COMMONROAD]).track_ids == ((), ("Zoë 2", "31"))


def test_a_commonroad_goal_has_the_files_shape_time_speed_and_heading(tmp_path):
    goal = (
        "<goalState><position><circle><radius>2</radius><center><x>70</x><y>1</y></center>"
        "</circle></position><time><exact>100</exact></time><velocity><intervalStart>1"
        "</intervalStart><intervalEnd>3</intervalEnd></velocity><orientation><intervalStart>-0.1"
        "</intervalStart><intervalEnd>0.2</intervalEnd></orientation></goalState></planningProblem>"
    )
    text = COMMONROAD.read_text(encoding="utf-8").replace("</planningProblem>", goal)
    (problem,) = jaxsim.maps.read_recording(write(tmp_path, text, "two.xml")).problems
    lanelet, circle = problem.goal_states
    assert lanelet.outline == ((60, 2), (100, 2), (100, -2), (60, -2))
    assert lanelet.time == (0, 18)
    assert (circle.time, circle.speed, circle.heading) == ((20, 20), (1, 3), (-0.1, 0.2))
    np.testing.assert_allclose(np.hypot(*(np.array(circle.outline) - (70, 1)).T), 2)
    assert problem.deadline == 20


@pytest.mark.parametrize("policy", ["town", "intersection", "merge", "roundabout"])
def test_a_shipped_policy_gets_an_env_on_a_tiny_map(policy, tmp_path):
    with pytest.warns(UserWarning, match="becomes .* on this map"):
        env = training.load_env(policy, map=write(tmp_path, TINY))
    check_fits(training.load_policy(policy), env)
    assert 1 <= env.num_agents <= env.model.layout.total <= np.ceil(120 / (4.6 + 3) / 2)


TINY = """<net version="1.20"><edge id="a" from="W" to="E">
<lane id="a_0" index="0" speed="13.89" length="120" shape="0,0 120,0"/></edge></net>"""


def test_only_what_the_user_did_not_set_gives_way(tmp_path):
    net = write(tmp_path, TINY)
    with pytest.warns(UserWarning) as said:
        env = jaxsim.make("town", map=net, num_agents=2)
    assert (env.num_agents, env.model.layout.pedestrians) == (2, 0)
    assert 0 < env.num_traffic < 48
    assert {str(x.message).split()[0] for x in said} == {"num_pedestrians", "num_traffic"}
    for setting, cause in (
        ({"num_agents": 32}, "do not fit"),
        ({"num_pedestrians": 1}, "crossing"),
    ):
        with pytest.raises(jaxsim.InputError, match=cause):
            training.load_env("town", map=net, **setting)


def test_a_small_map_keeps_its_traffic_round_a_parked_agent(tmp_path):
    env = jaxsim.make(write(tmp_path, TINY), num_traffic=4, sensors=[], action="continuous")
    wide = jaxsim.make("intersection", sensors=[])
    small, usual = (x.model.get_part("drawn").tables.clearance[0] for x in (env, wide))
    assert 20 < small < 55
    assert usual == 60
    state, _ = env.reset(KEY, jaxsim.Start(x=-5, y=3.2))  # beside the road, and near all of it
    state = state.replace(vehicles=state.vehicles.replace(active=np.arange(5) < 1))
    state, _ = env.step(state, np.zeros((1, 2), np.float32))
    assert state.vehicles.active[1:].any()


def rush(folder):
    road = TINY.replace("120", "4000").replace("13.89", "10")
    flow = '<routes><flow id="f" from="a" to="a" end="900" period="3" departSpeed="max"/></routes>'
    return {"map": write(folder, road), "demand": write(folder, flow, "rush.rou.xml")}


def test_demand_sizes_its_own_rows(tmp_path):
    files = rush(tmp_path)
    with warnings.catch_warnings(action="error"):
        whole = jaxsim.make("loop", **files, num_agents=0)
        short = training.load_env("intersection", **files, mission=[{}], max_steps=100)
    assert 4000 / 10 / 3 < whole.num_traffic <= 304
    assert short.num_traffic == 16


def test_a_cap_that_keeps_cars_waiting_is_named(tmp_path):
    with pytest.warns(UserWarning, match="num_traffic is 2, but the demand has about 13"):
        env = jaxsim.make("loop", **rush(tmp_path), num_agents=0, num_traffic=2, max_steps=200)
    with pytest.warns(UserWarning, match="departures waited because num_traffic allows only 2"):
        report = report_traffic(PolicyRunner.create(env, "autopilot"))
    assert report["departed"] == 2
    assert report["seconds_at_num_traffic"] == pytest.approx(20 - 6, abs=0.15)


def test_a_recipe_for_the_loop_sees_the_lights_of_another_map():
    own, moved = (training.load_recipe("quickstart", env=x) for x in ({}, {"map": "signals"}))
    assert read_scenario(moved).sensors.keys() - read_scenario(own).sensors.keys() == {"signal"}


def test_a_zone_can_follow_any_row_that_the_demand_is_given(tmp_path):
    def following(row):
        zones = {"agents": 1, "zones": [{"radius": 20, "follow": row}]}
        return jaxsim.make("loop", **rush(tmp_path), num_agents=2, handover=zones)

    rows = following(5).model.layout.wheeled
    with pytest.raises(jaxsim.InputError, match=f"no vehicle {rows} to follow"):
        following(rows)


@pytest.mark.parametrize("setting", [{"num_traffic": 2}, {"respawn": True}])
def test_what_the_user_asks_for_runs_with_the_files_tracks(setting):
    for source, more in ((COMMONROAD, {}), ("town", {"map": COMMONROAD})):
        scenario = load_scenario(source, setting | more)
        assert scenario.tracks == (COMMONROAD,)
        assert scenario.model_dump(include=set(setting)) == setting
        assert not load_scenario(source, setting | more | {"tracks": []}).tracks
