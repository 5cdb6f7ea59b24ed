import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import shapely

import jaxsim
from tests import support
from tests.support import KEY, assert_trees_close, play, repeat


@pytest.fixture(scope="module")
def env():
    return jaxsim.make("straight", num_agents=3, action="continuous", max_steps=5)


def test_the_time_limit_truncates_on_the_last_step_with_its_observation(env):
    state, ts = env.reset(KEY, jaxsim.Start(x=[10, 40, 70], y=0, speed=10))
    assert ts.first.all()
    assert ts.active.all()
    assert not ts.reward.any()
    states, ts = play(env, state, repeat([1.0, 0.0], 7, 3))
    assert ts.truncated[:, 0].tolist() == [0, 0, 0, 0, 1, 0, 0]
    assert not ts.terminated.any()
    assert ts.active[:, 0].tolist() == [1, 1, 1, 1, 0, 0, 0] == (~states.done).tolist()
    np.testing.assert_allclose(
        ts.obs["ego.speed"][:, 0], [10.3, 10.6, 10.9, 11.2, 11.5, 0, 0], atol=1e-4
    )
    assert not ts.first.any()
    assert not ts.reward[5:].any()
    np.testing.assert_allclose(states.time, np.arange(1, 8) / 10, atol=1e-6)


def test_finished_agents_are_seen_once_and_then_affect_nothing(env):
    state, _ = env.reset(KEY, jaxsim.Start(x=[20, 21, 8], y=0, speed=[0, 0, 30]))
    states, ts = play(env, state, repeat([0.0, 0.0], 7, 3))
    assert ts.events.collision.sum(axis=0).tolist() == [1, 1, 0]
    assert states.vehicles.x[4, 2] > 21
    assert ts.obs["neighbours.valid"][:2].sum(axis=-1).tolist() == [[2, 2, 2], [0, 0, 0]]


def test_a_start_can_fix_some_agents_and_draw_the_rest(env):
    start = jaxsim.Start(
        x=[100, np.nan, np.nan], y=[3.4, np.nan, np.nan], speed=[np.nan, 2, np.nan]
    )
    state, ts = jaxsim.VecEnv(env, 2000).reset(KEY, start)
    cars = jax.device_get(state.vehicles)
    assert ts.active.all()
    assert (cars.x[:, 0] == 100).all()
    assert len(set(cars.x[:, 1])) > 20
    assert not cars.speed[:, 0].any()
    assert (cars.speed[:, 1] == 2).all()
    assert cars.speed[:, 2].mean() > 5
    shapes = support.boxes_of(cars)
    assert shapely.distance(shapes, np.roll(shapes, 1, axis=1)).min() > 0.5


def test_a_chosen_position_faces_along_its_lane():
    env = jaxsim.make(support.road_of("crossroads"), sensors=[])
    assert env.reset(KEY, {"x": 1.75, "y": 50})[0].vehicles.heading[0] == pytest.approx(np.pi / 2)
    for start, cause in (
        ({"x": 1}, "both x and y"),
        ({"sped": 1}, "'speed'"),
        ({"speed": [1, 2]}, "shape"),
    ):
        with pytest.raises(jaxsim.InputError, match=cause):
            env.reset(KEY, start)


def test_place_moves_one_vehicle_and_its_controller():
    env = jaxsim.make("straight", num_agents=2, action="lane")
    before, _ = env.reset(KEY)
    state = jax.jit(lambda state, i: env.place(state, i, x=1500, y=3.2, heading=0, speed=9))(
        before, 1
    )
    assert env.road.lane_ids[state.vehicles.lane[1]] == "road_2"
    assert state.vehicles.s[1] == 1500
    assert_trees_close(*(jax.tree.map(lambda x: x[0], s.vehicles) for s in (state, before)))
    assert play(env, state, repeat([0, 1], 60, 2))[0].vehicles.y[-1, 1] == pytest.approx(
        3.5, abs=0.01
    )
    assert env.place(state, 1, x=np.nan, speed=1).vehicles.x[1] == 1500
    with pytest.raises(jaxsim.InputError, match="no vehicle 2"):
        env.place(state, 2, x=0)

    lost, ts = env.step(env.place(state, 1, y=900), np.int32([[0, 4], [1, 4]]))
    assert lost.vehicles.lane[1] == -1
    assert ts.events.off_road[1]
    assert np.isfinite(jaxsim.flatten(ts.obs)).all()


def test_users_can_bring_a_reward_term():
    def effort(before, action, after, events):
        return jnp.abs(action[:, 0]) + after.agents.speed - before.agents.speed

    env = jaxsim.make(
        "straight",
        action="continuous",
        sensors=[],
        reward_terms={"effort": effort},
        reward={"effort": -2},
    )
    _, ts = env.step(env.reset(KEY)[0], np.float32([[0.5, 0]]))
    assert ts.reward_terms["effort"][0] == pytest.approx(-2 * (0.5 + 0.15), abs=1e-4)
    env = jaxsim.make("straight", sensors=[], reward_terms={"odd": lambda *_: jnp.zeros(3)})
    with pytest.raises(jaxsim.InputError, match=r"'odd' must give a number for each.*\(3,\)"):
        jax.eval_shape(lambda: env.step(env.reset(KEY)[0], env.sample_action(KEY)))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"reward": {"progres": 1}}, "did you mean 'progress'"),
        ({"reward": {"progress": np.nan}}, "finite"),
        ({"vehicle": {"length": 12}}, "up to 7.1 m"),
        ({"vehicle": {"wheelbase": 0}}, "wheelbase.*greater than or equal to 0.01"),
        ({"start_speed": [1, 2, 3]}, "shape"),
    ],
)
def test_bad_params_are_refused(env, changes, cause):
    with pytest.raises(jaxsim.InputError, match=cause):
        env.replace(params=env.params.replace(**changes))


def test_a_map_moved_by_5000_km_gives_the_same_rollout(tmp_path):
    def moved(match):
        return f"{float(match[1]) + 5e6},{float(match[2]) + 5e6}"

    far = support.write(
        tmp_path, re.sub(r"(-?[\d.]+),(-?[\d.]+)", moved, support.TINY_NET), "far.xml"
    )
    envs = [
        jaxsim.make(path, num_agents=3, action="lane") for path in (support.write(tmp_path), far)
    ]
    np.testing.assert_array_equal(envs[1].road.origin - envs[0].road.origin, [5e6, 5e6])
    assert_trees_close(*(play(env, env.reset(KEY)[0], repeat([0, 4], 100, 3)) for env in envs))


def test_each_world_draws_or_is_given_its_map():
    env = jaxsim.make(["straight", support.crossroads()], num_agents=2)
    batch = jaxsim.VecEnv(env, 64)
    state, _ = batch.reset(KEY)
    assert len(env.maps) == 2
    assert 16 < state.map.sum() < 48
    state, ts = batch.step(state, batch.autopilot(state))
    np.testing.assert_array_equal(state.vehicles.lane[:, 0] >= 3, state.map == 1)
    assert not ts.events.off_road.any()
    assert (batch.reset(KEY, {"map": 1})[0].map == 1).all()


def test_placing_only_a_speed_disturbs_nothing_else(env):
    before, _ = env.step(env.reset(KEY)[0], np.ones((3, 2)))
    after = env.place(before, 1, speed=2)
    assert after.vehicles.speed[1] == 2
    assert after.vehicles.steering[1] > 0
    assert_trees_close(after.vehicles.replace(speed=before.vehicles.speed), before.vehicles)


def test_misuse_is_named(env):
    state, _ = env.reset(KEY)
    per_world = env.replace(params=env.params.replace(reward={"progress": [[1], [2], [3]]}))
    for call, cause in (
        (lambda: per_world.step(state, np.zeros((3, 2))), "only a VecEnv"),
        (lambda: env.reset(0), "PRNG key"),
        (lambda: env.place(state, 1.0, x=5), "index must be whole"),
        (lambda: env.place(state, np.array([1, 0]), x=5), "one number"),
        (lambda: env.place(state, 0, x="east"), "x must be numbers"),
        (lambda: env.replace(params=env.params.replace(reward=3)), "in a dict"),
        (lambda: env.replace(params=env.params.replace(start_speed=[[1, 0], [0, 1]])), "lowest"),
        (lambda: jaxsim.VecEnv("loop", 3), "takes an env"),
    ):
        with pytest.raises(jaxsim.InputError, match=cause):
            call()
