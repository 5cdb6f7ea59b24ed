import jax
import pytest

import jaxsim
from jaxsim import config
from jaxsim.scenario.reading import load_scenario
from jaxsim.sim.rewards import DEFAULT_WEIGHTS
from tests.support import KEY, write


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.long] * name.startswith("safety/"))
        for name in sorted(config.find_shipped("envs"))
    ],
)
def test_every_built_in_scenario_starts(name):
    env = jaxsim.make(name, **{"map": "scenes:1", "num_agents": 8} if "logs" in name else {})
    state, ts = jax.jit(lambda env: env.reset(KEY))(env)
    assert ts.active[0]
    assert not state.unless_expected(~ts.active).any()


def test_the_loop_file_spells_out_the_real_defaults(tmp_path):
    bare = write(tmp_path, 'map = "loop"', "bare.toml")
    assert load_scenario("loop", {}).as_toml() == load_scenario(bare, {}).as_toml()


def test_paths_are_relative_to_the_file_and_keywords_override_it(tmp_path):
    write(tmp_path)
    text = '\ufeffmap = "tiny.net.xml"\r\nnum_agents = 2\r\n[reward]\r\ncollision = -7\r\n'
    env = jaxsim.make(write(tmp_path, text, "MINE.TOML"), action="lane", reward={"progress": 3})
    assert (env.num_agents, env.action_spec.branches, len(env.road.lane_ids)) == (2, (3, 5), 7)
    assert (env.params.reward["collision"], env.params.reward["progress"]) == (-7, 3)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("num_agents = 2", "map: this key is required"),
        ('map = "loop"\nnum_agent = 2', "did you mean 'num_agents'"),
        ('map = "loop"\nnum_agents = 0', "num_agents: .*at least 1"),
        ('map = "loop"\ndt = nan', "dt: "),
        ('map = "loop"\naction = "lanes"', "did you mean 'lane'"),
        ('map = "loop"\nends.colision = true', "ends: .*'collision'"),
        ('map = "loop"\nreward.progres = 1', "did you mean 'progress'"),
        ('map = "loop"\nvehicle.length = [5, 4]', "vehicle.length: a range"),
        ('map = "loop"\nsensors.radar = {}', "unknown sensor 'radar'"),
        ('map = "loop"\nsensors.waypoints.cont = 4', "waypoints: .*'count'"),
        ('map = "loop"\nversion = 3', "version 3"),
        ("map = ", "not valid TOML"),
    ],
)
def test_a_bad_scenario_names_the_file_and_the_cause(tmp_path, text, cause):
    with pytest.raises(jaxsim.InputError, match=f"bad.toml: .*{cause}"):
        jaxsim.make(write(tmp_path, text, "bad.toml"))


def test_a_sensor_setting_changes_only_itself():
    sensors = load_scenario(
        "straight", {"sensors": {"waypoints": {"count": 4}, "ego": False}}
    ).sensors
    assert list(sensors) == ["waypoints", "neighbours"]
    assert (sensors["waypoints"].count, sensors["waypoints"].spacing) == (4, 4.0)


@pytest.mark.parametrize("name", sorted(config.find_shipped("envs")))
def test_a_scenario_that_is_written_out_reads_back_the_same(tmp_path, name):
    scenario = load_scenario(name, {"reward": dict(DEFAULT_WEIGHTS)})
    assert load_scenario(write(tmp_path, scenario.as_toml(), "copy.toml"), {}) == scenario
