import warnings

import numpy as np
import pytest
from pettingzoo.test import parallel_api_test, parallel_seed_test

import jaxsim
from jaxsim.adapters.pettingzoo import parallel_env

GROUPS = {
    "cars": {"count": 2, "action": "continuous", "sensors": ["ego", "neighbours"]},
    "vans": {"count": 1, "action": "lane", "sensors": ["ego"]},
}


def mixed():
    return parallel_env("straight", groups=GROUPS, max_steps=12, render_mode="rgb_array")


def test_it_passes_pettingzoos_checkers_with_no_warning():
    with warnings.catch_warnings(action="error"):
        parallel_api_test(mixed(), num_cycles=20)
        parallel_seed_test(mixed, num_cycles=20)


def test_each_agent_gets_its_own_action_and_leaves_when_it_is_done():
    env = mixed()
    start = {"x": [20, 60, 100], "y": 0, "heading": [0, -1.5, 0], "speed": [10, 30, 10]}
    obs, infos = env.reset(seed=0, options={"start": start})
    assert env.agents == ["cars_0", "cars_1", "vans_0"]
    assert all(obs[agent] in env.observation_space(agent) for agent in env.agents)
    assert [x.dtype for x in infos["vans_0"]["action_mask"]] == [np.int8] * 2
    actions = {"cars_0": [1.0, 0.0], "cars_1": [0.0, 0.0], "vans_0": [0, 0]}
    with pytest.raises(jaxsim.InputError, match="cars_1 has no action"):
        env.step({"cars_0": [0.0, 0.0]})
    with pytest.raises(jaxsim.InputError, match="vans_0: the action must hold whole-number"):
        env.step(actions | {"vans_0": [0.5, 0]})
    with pytest.raises(jaxsim.InputError, match="did you mean 'vans_0'"):
        env.action_space("van_0")

    ends = {}
    for step in range(1, 13):
        obs, _, terminated, truncated, _ = env.step(actions)
        assert obs.keys() == {*env.agents, *(x for x in obs if x not in ends)}
        ends |= {x: (step, terminated[x]) for x in obs if terminated[x] or truncated[x]}
    assert ends["cars_0"] == ends["vans_0"] == (12, False)
    assert not env.agents
    assert ends["cars_1"][0] < 6
    assert ends["cars_1"][1]
    assert env.state()[:2, 3].tolist() == pytest.approx([10 + 3 * 1.2, 0], abs=1e-3)
    assert env.state() in env.state_space
    assert env.render().shape == (420, 560, 3)


def test_a_zone_agent_joins_when_it_is_handed_a_car_and_is_never_revived():
    zone = {"agents": 2, "zones": [{"centre": (100, 0), "radius": 20}]}
    env = parallel_env(
        "loop", num_agents=2, num_traffic=6, handover=zone, sensors=["ego"], action="lane"
    )
    obs, _ = env.reset(seed=0)
    assert env.agents
    assert set(obs) == set(env.agents)
    assert env.world.tick > 0
    finished = []
    while env.agents:
        _, _, terminated, truncated, _ = env.step(dict.fromkeys(env.agents, (0, 2)))
        finished += [x for x in terminated if terminated[x] or truncated[x]]
    assert sorted(finished) == env.possible_agents
