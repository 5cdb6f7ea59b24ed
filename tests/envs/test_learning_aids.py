"""The features and the reward term that the shipped recipes add."""

import jax
import numpy as np
import pytest

import jaxsim
from tests.support import KEY, play, repeat


def test_the_nearest_approach_matches_a_search_over_time():
    random = np.random.default_rng(0)
    x, y, heading, speed = random.uniform([40, -4, -3, 0], [90, 4, 3, 15], (6, 4)).T
    env = jaxsim.make(
        "straight", num_agents=6, sensors={"neighbours": {"count": 5, "approach": True}}
    )
    _, ts = env.reset(KEY, jaxsim.Start(x=x, y=y, heading=heading, speed=speed))
    seen = {
        name.removeprefix("neighbours."): np.asarray(value[0]) for name, value in ts.obs.items()
    }
    time = np.linspace(0, 5, 5001)[:, None]
    places = x + 1j * y + time * speed * np.exp(1j * heading)
    apart = (places[:, 1:] - places[:, :1]) * np.exp(-1j * heading[0])
    apart = apart[:, np.argsort(abs(apart[0]))]
    nearest = abs(apart).argmin(axis=0)
    assert 0 < np.count_nonzero(nearest) < 5
    np.testing.assert_allclose(seen["meet_time"], time[nearest, 0], atol=2e-3)
    np.testing.assert_allclose(
        seen["meet_x"] + 1j * seen["meet_y"], apart[nearest, range(5)], atol=0.03
    )
    np.testing.assert_allclose(seen["vx"] + 1j * seen["vy"], apart[1000] - apart[0], atol=1e-3)


def test_route_lane_pays_for_the_way_to_the_line_and_only_towards_the_route():
    builder = jaxsim.RoadBuilder()
    builder.road("wide", (0, 0), lanes=3).straight(400)
    builder.road("narrow", (400, -3.5)).straight(100)
    builder.connect("wide", "narrow")
    task = {"mission": {"goal": "narrow"}, "reward": {"route_lane": 1}, "num_agents": 3}
    env = jaxsim.make(builder.build(), action="lane", sensors=[], **task)
    state, _ = env.reset(KEY, jaxsim.Start(x=[20, 60, 100], y=[0, 0, -3.5], speed=10))
    actions = np.array(repeat([0, 3], 60, 3))
    actions[0, :, 0] = [2, 1, 0]  # right, left, and keep
    paid = jax.device_get(play(env, state, actions)[1].reward_terms["route_lane"]).sum(axis=0)
    assert paid == pytest.approx([1.75, -3.5, 0], abs=0.3)
