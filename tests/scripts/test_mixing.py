"""Scripts among other traffic, before the sensors, and in training."""

import jax
import numpy as np
import pytest

import jaxsim
from jaxsim import training
from jaxsim.maps import Recording, Track

pytestmark = pytest.mark.long


def test_drawn_and_recorded_cars_stop_for_a_scripted_blockage():
    time = np.arange(0, 40.0, 0.5)
    track = Track(
        id="a",
        time=time,
        x=250 + 15 * time,
        y=0 * time - 1.75,
        heading=0 * time,
        length=4.6,
        width=1.8,
    )
    wall = {"kind": "obstacle", "start": {"road": "road", "at": 500}}
    keys = {"num_traffic": 12, "tracks": Recording((track,)), "replay": {"take_over": "none"}}
    env = jaxsim.make(
        jaxsim.load_map("two-way"), num_agents=0, script={"actors": {"wall": wall}}, **keys
    )
    states = training.record(env, "autopilot", seconds=38).states
    cars, (row,) = states.vehicles, states.layout.find_rows("script")
    ahead, beside = cars.x - cars.x[:, [row]], np.abs(cars.y - cars.y[:, [row]])
    in_lane = cars.present & (beside < 1.4) & (np.arange(cars.x.shape[1]) != row)
    assert (np.abs(ahead[in_lane]) > 2.8).all()
    queue = in_lane[-1] & (ahead[-1] < 0) & (ahead[-1] > -60) & (cars.speed[-1] < 0.5)
    assert queue[states.layout.find_rows("replay")].all()
    assert queue[states.layout.find_rows("drawn")].any()


def test_the_truck_hides_the_pedestrian_until_they_step_out(lax_promotion):
    values = {"speed": 10, "walking": 1.5, "warning": 3}
    sensors = {"pedestrians": {"count": 1, "occlusion": True}, "neighbours": {}}
    env = jaxsim.make("safety/hidden-pedestrian", script={"parameters": values}, sensors=sensors)

    def step(state, _):
        state, ts = env.step(state, env.autopilot(state))
        return state, (
            state.vehicles.y[-1],
            ts.obs["pedestrians.valid"][0, 0],
            ts.obs["neighbours.valid"][0, 0],
        )

    y, sees_walker, sees_truck = jax.lax.scan(step, env.reset(jax.random.key(0))[0], length=40)[1]
    assert sees_truck[5:].all()
    assert not sees_walker[y < y[0] + 0.3].any()
    assert sees_walker[y > y[0] + 1.5].all()
    assert y[-1] > y[0] + 1.5


def test_a_script_is_trained_on_and_its_run_folder_holds_it(tmp_path, lax_promotion):
    recipe = training.load_recipe(
        "straight", scenario="safety/hard-braking", steps=4096, num_envs=16
    )
    training.train(recipe, out=tmp_path / "run")
    stored, source = training.load_env(tmp_path / "run"), jaxsim.make("safety/hard-braking")
    assert stored.model.get_part("script").script == source.model.get_part("script").script
    np.testing.assert_array_equal(stored.params.script["braking"], [3, 10])
