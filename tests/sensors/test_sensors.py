from dataclasses import dataclass

import jax
import numpy as np
import pytest

import jaxsim
from jaxsim.sensors import Feature
from tests.support import KEY, assert_trees_close, play


@pytest.fixture(scope="module")
def env():
    return jaxsim.make("figure-eight", num_agents=40, vehicle={"length": [3, 5], "width": [1.5, 2]})


def test_neighbours_match_a_sort_in_the_ego_frame(env):
    state, ts = env.reset(KEY)
    cars = jax.device_get(state.vehicles)
    position = np.float64(cars.x) + 1j * cars.y
    for ego in range(40):
        relative = (position - position[ego]) * np.exp(-1j * cars.heading[ego])
        order = np.argsort(np.abs(relative))[1:9]
        seen = {
            key.partition(".")[2]: np.asarray(x[ego])
            for key, x in ts.obs.items()
            if "neighbours" in key
        }
        assert seen["valid"].all()
        np.testing.assert_allclose(
            np.hypot(seen["x"], seen["y"]), np.abs(relative[order]), atol=1e-3
        )
        which = np.abs((seen["x"] + 1j * seen["y"])[:, None] - relative[None]).argmin(axis=1)
        np.testing.assert_allclose(seen["x"] + 1j * seen["y"], relative[which], atol=1e-3)
        for name in ("speed", "length", "width"):
            np.testing.assert_array_equal(seen[name], getattr(cars, name)[which])
        np.testing.assert_allclose(
            np.cos(seen["heading"] - cars.heading[which] + cars.heading[ego]), 1, atol=1e-6
        )


def test_ego_and_waypoints_for_a_known_pose():
    env = jaxsim.make("straight", num_agents=2)
    obs = env.reset(KEY, jaxsim.Start(x=[1970, 5], y=[4, 0], heading=[0.3, 0], speed=7))[1].obs
    ego = {key[4:]: float(x[0]) for key, x in obs.items() if key.startswith("ego.")}
    expected = {
        "speed": 7,
        "lane_offset": 0.5,
        "heading_error": 0.3,
        "lane_to_left": 0,
        "lane_to_right": 1,
    }
    assert {key: ego[key] for key in expected} == pytest.approx(expected, abs=1e-5)
    ahead = 4 * np.arange(16)
    exact = np.where(ahead <= 30, (ahead - 0.5j) * np.exp(-0.3j), 0)
    np.testing.assert_allclose(
        np.asarray(obs["waypoints.x"][0]) + 1j * np.asarray(obs["waypoints.y"][0]), exact, atol=1e-3
    )
    assert obs["waypoints.valid"][0].sum() == 8
    assert not obs["neighbours.valid"].any()


def test_every_observation_fits_its_spec(env):
    _, ts = play(env, env.reset(KEY)[0], jax.vmap(env.sample_action)(jax.random.split(KEY, 60)))
    assert list(ts.obs) == list(env.observation_spec)
    for name, feature in env.observation_spec.items():
        value = ts.obs[name]
        assert value.shape == (60, 40, *feature.shape)
        assert value.dtype == feature.dtype
        assert np.isfinite(value).all()
        assert feature.low <= value.min()
        assert value.max() <= feature.high


def test_observe_selects_sensors_and_features(env):
    state, ts = env.step(env.reset(KEY)[0], env.sample_action(KEY))
    assert_trees_close(env.observe(state), ts.obs, atol=1e-4)
    some = env.observe(state, only=["waypoints", "neighbours.x"])
    assert jaxsim.flatten(some).shape == (40, 6 * 16 + 8)
    with pytest.raises(jaxsim.InputError, match=r"did you mean 'ego\.speed'"):
        env.observe(state, only="ego.sped")


@dataclass(frozen=True)
class Compass:
    shape: tuple

    def spec(self):
        return {"north": Feature(self.shape)}

    def observe(self, road, state, index, ego):
        return {"north": ego.y}


def test_users_can_bring_a_sensor():
    _, ts = jaxsim.make(
        "straight",
        sensors={"compass": Compass(()), "ego": False, "waypoints": False, "neighbours": False},
    ).reset(KEY, {"x": 9, "y": 1.25})
    assert {name: x.tolist() for name, x in ts.obs.items()} == {"compass.north": [1.25]}
    with pytest.raises(jaxsim.InputError, match=r"'compass' gave shape \(\)"):
        jaxsim.make("straight", sensors={"compass": Compass((2,))}).reset(KEY)


def test_true_turns_a_sensor_on_and_a_sensor_made_by_hand_checks_its_settings():
    assert "motion.jerk" in jaxsim.make("straight", sensors={"motion": True}).observation_spec
    with pytest.raises(jaxsim.InputError, match="count: input should be greater"):
        jaxsim.sensors.NeighbourSensor(count=0)
