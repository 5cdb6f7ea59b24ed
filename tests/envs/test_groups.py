import jax
import numpy as np
import pytest

import jaxsim
from jaxsim.scenario.reading import load_scenario
from tests.support import KEY, assert_trees_close, play, write

GROUPS = {
    "trucks": {"count": 2, "action": "lane", "vehicle": {"length": 9}, "sensors": ["neighbours"]},
    "cars": {"count": 3, "dynamics": "dynamic", "vehicle": {"mass": [1000, 2000]}},
}
SHARED = {"action": "continuous", "sensors": ["ego", "motion"]}
START = {"x": [20, 120, 220, 320, 420], "y": 0, "speed": 12}


@pytest.fixture(scope="module")
def env():
    return jaxsim.make("straight", groups=GROUPS, **SHARED)


def test_each_group_has_its_own_vehicle_sensors_and_actions(env):
    state, ts = env.reset(KEY, START)
    assert {name: x.tolist() for name, x in env.groups.items()} == {
        "trucks": [0, 1],
        "cars": [2, 3, 4],
    }
    np.testing.assert_allclose(state.vehicles.length, [9, 9, 4.6, 4.6, 4.6])
    assert state.chassis["trucks"] is None
    assert np.ptp(state.chassis["cars"].mass) > 50
    assert jaxsim.flatten(ts.obs["trucks"]).shape == (2, 56)
    assert ts.reward.shape == (5,)
    assert list(ts.action_mask["trucks"]) == ["lane", "speed"]
    assert not ts.action_mask["cars"]
    assert ts.obs["trucks"]["neighbours.length"][1, :2].tolist() == pytest.approx([9, 4.6])
    some = env.observe(state, only="ego.speed")
    assert not some["trucks"]
    assert some["cars"]["ego.speed"].tolist() == [12] * 3


def test_a_group_drives_as_it_would_in_an_env_of_its_own(env):
    actions = jax.vmap(env.sample_action)(jax.random.split(KEY, 8))
    actions["cars"] *= 0.2
    states, steps = play(env, env.reset(KEY, START)[0], actions)
    own = {key: x for key, x in GROUPS["cars"].items() if key != "count"}
    alone = jaxsim.make("straight", num_agents=5, **SHARED, **own)
    padded = np.pad(actions["cars"], ((0, 0), (2, 0), (0, 0)))
    alone_states, alone_steps = play(alone, alone.reset(KEY, START)[0], padded)
    assert_trees_close(
        (steps.obs["cars"], steps.reward[:, 2:], states.vehicles.y[:, 2:]),
        jax.tree.map(
            lambda x: x[:, 2:], (alone_steps.obs, alone_steps.reward, alone_states.vehicles.y)
        ),
        atol=1e-3,
    )
    assert np.abs(states.vehicles.y[-1, :2]).max() > 0.01  # a truck has begun to change lanes


def test_a_groups_ranges_change_without_compiling(env):
    changed = env.replace(params=env.params.replace(groups={"cars": {"mass": 900}}))
    assert jax.tree.structure(changed) == jax.tree.structure(env)
    assert changed.reset(KEY, START)[0].chassis["cars"].mass.tolist() == [900] * 3
    with pytest.raises(jaxsim.InputError, match="length of up to"):
        env.replace(params=env.params.replace(groups={"trucks": {"length": 30}}))


def test_a_staggered_time_step_has_its_own_rows_for_each_group():
    groups = {"a": {"count": 2}, "b": {"count": 4}}
    env = jaxsim.make("straight", groups=groups, sensors=["ego"], decision_period=2)
    wrapper = jaxsim.Staggered(jaxsim.VecEnv(env, 1))
    state, ts = wrapper.reset(KEY)
    assert ts.agent[0, wrapper.groups["b"]].tolist() == [2, 4]
    assert (ts.obs["b"]["ego.speed"] == state.worlds.vehicles.speed[:, 2::2]).all()


def test_groups_are_written_out_and_read_back(tmp_path):
    more = {"noise": {"ego.speed": 0.1}, "reward": dict(jaxsim.make("straight").params.reward)}
    scenario = load_scenario("straight", {"groups": GROUPS, **SHARED, **more})
    again = load_scenario(write(tmp_path, scenario.as_toml(), "copy.toml"), {})
    assert again.as_toml() == scenario.as_toml()
    assert again.groups == scenario.groups
    assert list(again.groups) == ["trucks", "cars"]


def test_wrong_use_is_named(env):
    state, ts = env.reset(KEY, START)
    action = env.sample_action(KEY)
    with pytest.raises(jaxsim.InputError, match=r"dict with the groups \['trucks', 'cars'\]"):
        env.step(state, action["cars"])
    with pytest.raises(jaxsim.InputError, match=r"trucks: the action has shape \(3, 2\)"):
        env.step(state, action | {"trucks": action["cars"]})
    with pytest.raises(jaxsim.InputError, match="one group at a time"):
        jaxsim.flatten(ts.obs)
    with pytest.raises(jaxsim.InputError, match="num_agents is 4, but the groups hold 5"):
        jaxsim.make("straight", groups=GROUPS, num_agents=4)
    with pytest.raises(jaxsim.InputError, match=r"groups\.a\.vehicle: .*'length'"):
        jaxsim.make("straight", groups={"a": {"count": 1, "vehicle": {"lenght": 4}}})
    with pytest.raises(jaxsim.InputError, match=r"groups\.a\.count: this key is required"):
        jaxsim.make("straight", groups={"a": {}})
