import pickle
import warnings
from dataclasses import dataclass

import gymnasium
import jax
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.wrappers.vector import DictInfoToList, RecordEpisodeStatistics

import jaxsim
from jaxsim import config
from jaxsim.adapters.gymnasium import GymEnv
from jaxsim.adapters.spaces import Spaces
from jaxsim.sensors import Feature
from jaxsim.viz import scene

LOOP = "jaxsim.adapters.gymnasium:jaxsim/loop-v0"
COAST = np.array([3, 6])


def test_it_passes_gymnasiums_checker_with_no_warning():
    env = gymnasium.make(LOOP, max_steps=5, render_mode="rgb_array")
    with warnings.catch_warnings(action="error"):
        check_env(env.unwrapped)
    assert tuple(env.unwrapped.render()[210, 280]) == scene.AGENT
    assert pickle.loads(pickle.dumps(env.unwrapped)).scenario.max_steps == 5


def test_every_built_in_scenario_has_an_id():
    specs = [x for x in gymnasium.registry.values() if x.namespace == "jaxsim"]
    assert {x.kwargs["source"] for x in specs} == set(config.find_shipped("envs"))
    assert gymnasium.spec("jaxsim/intersection-v0").kwargs == {"source": "intersection"}


@pytest.mark.parametrize(("limit", "steps"), [(None, 500), (-1, 500), (20, 20), (800, 800)])
def test_the_time_limit_of_make_is_the_scenarios(limit, steps):
    env = gymnasium.make("jaxsim/loop-v0", max_episode_steps=limit, disable_env_checker=True)
    assert env.unwrapped.scenario.max_steps == steps
    for twin in (pickle.loads(pickle.dumps(env.unwrapped)), gymnasium.make(env.spec).unwrapped):
        assert twin.scenario.max_steps == steps


def test_an_episode_is_that_of_the_functional_env():
    env = gymnasium.make(LOOP, max_steps=5)
    env.reset(seed=1, options={"start": {"x": 5, "y": 0, "speed": 12}})
    scenario, state = env.unwrapped.scenario, env.unwrapped.state
    assert state.vehicles.speed[0] == 12
    for step in range(1, 6):
        obs, reward, terminated, truncated, info = env.step(COAST)
        state, ts = scenario.step(state, COAST[None])
        np.testing.assert_allclose(obs, jaxsim.flatten(ts.obs)[0], atol=1e-4)
        assert reward == pytest.approx(sum(info["reward_terms"].values())) == pytest.approx(1.2)
        assert (terminated, truncated, info.get("is_success")) == (
            False,
            step == 5,
            step == 5 or None,
        )
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(COAST)

    env.reset(options={"start": {"x": 5, "y": 0, "speed": 30, "heading": -1.5}})
    while not (result := env.step(COAST))[2]:
        assert not result[3]
    assert result[4]["events"]["off_road"]
    assert not result[4]["is_success"]


def test_the_vector_env_restarts_on_the_next_step_and_fits_gymnasiums_wrappers():
    envs = gymnasium.make_vec(LOOP, 3, max_steps=5, render_mode="rgb_array")
    wrapped = DictInfoToList(RecordEpisodeStatistics(envs))
    first, _ = wrapped.reset(seed=0)
    assert first in envs.observation_space
    assert len({row.tobytes() for row in first}) == 3
    steps = [wrapped.step(np.tile(COAST, (3, 1))) for _ in range(6)]
    assert [x[3].tolist() for x in steps] == [[n == 4] * 3 for n in range(6)]
    total = sum(x[1] for x in steps[:5])
    assert [x["episode"]["r"] for x in steps[4][4]] == pytest.approx(total.tolist())
    assert "is_success" in steps[4][4][0]
    assert "is_success" not in steps[3][4][0]
    assert not steps[5][1].any()
    assert not np.array_equal(steps[5][0], first)

    some, _ = envs.reset(options={"reset_mask": np.array([False, True, False])})
    assert (some == steps[5][0]).all(axis=1).tolist() == [True, False, True]
    assert len(envs.render()) == 3
    assert np.array_equal(envs.reset(seed=0)[0], first)


class Foreign:
    """An array of another library."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def test_arrays_pass_both_ways_through_dlpack():
    plain, on_device = (
        gymnasium.make_vec(LOOP, 3, max_steps=5, arrays=x) for x in ("numpy", "jax")
    )
    actions = np.int32([[0, 0], [3, 6], [6, 12]])
    plain.reset(seed=0), on_device.reset(seed=0)
    obs = on_device.step(Foreign(actions))[0]
    assert isinstance(obs, jax.Array)
    assert np.from_dlpack(obs).ctypes.data == obs.unsafe_buffer_pointer()
    np.testing.assert_array_equal(obs, plain.step(actions)[0])


def test_pytorch_gives_and_takes_tensors():
    torch = pytest.importorskip("torch")
    plain, envs = (gymnasium.make_vec(LOOP, 3, max_steps=5, arrays=x) for x in ("numpy", "torch"))
    plain.reset(seed=0), envs.reset(seed=0)
    actions = torch.tensor([[0, 3, 6], [0, 6, 12]]).T
    for ours, theirs in zip(plain.step(actions.numpy())[:4], envs.step(actions), strict=False):
        assert torch.equal(torch.from_numpy(ours), theirs)


def test_the_autopilot_drives_the_others_and_the_first_agent_alone_ends_a_world():
    scenario = jaxsim.make("straight", num_agents=2, action="continuous", sensors=["ego"])
    envs = gymnasium.make_vec(LOOP, 2, source=scenario)
    heading = [[-1.5, 0], [0, 0]]
    envs.reset(options={"start": {"x": [50, 100], "y": 0, "speed": [20, 0], "heading": heading}})
    while not (ended := envs.step(np.zeros((2, 2)))[2]).any():
        pass
    speed = envs.state.vehicles.speed
    assert ended.tolist() == [True, False]
    assert (speed[:, 0] == 20).all()
    assert (speed[:, 1] > 0).all()
    envs.step(np.zeros((2, 2)))
    assert envs.state.tick[0] == 0 < envs.state.tick[1]


@pytest.mark.parametrize("flat", [True, False])
def test_images_stay_images(flat):
    sensors = {"ego": {}, "camera": {"size": (16, 16)}, "waypoints": False, "neighbours": False}
    env = jaxsim.make("straight", sensors=sensors)
    spaces = Spaces(env.model.agent_groups.groups[0], flat)
    space = spaces.observation_space()
    obs = jax.eval_shape(lambda key: spaces.observe(env.reset(key)[1]), jax.random.key(0))
    assert {k: (x.shape[1:], x.dtype) for k, x in obs.items()} == {
        k: (x.shape, x.dtype) for k, x in space.items()
    }
    assert space["camera_image"] == gymnasium.spaces.Box(0, 255, (16, 16, 3), np.uint8)
    assert space["vector"].shape == (12,) if flat else len(space) == 13


@dataclass(frozen=True)
class Gauge:
    dtype: type

    def spec(self):
        return {"offset": Feature(dtype=self.dtype)}

    def observe(self, road, state, index, ego):
        return {"offset": ego.offset}


def test_a_users_feature_of_any_type_has_a_space_and_a_name_of_its_own():
    kinds = {"half": np.float16, "double": float, "long": int, "byte": np.uint8}
    sensors = {name: Gauge(dtype) for name, dtype in kinds.items()}
    space = GymEnv("loop", flat=False, sensors=sensors).observation_space
    found = [space[f"{name}_offset"].dtype for name in kinds]
    assert found == [np.float32, np.float32, np.int32, np.uint8]
    with pytest.raises(jaxsim.InputError, match="would both be ego_lane_offset"):
        GymEnv("loop", flat=False, sensors={"ego_lane": Gauge(float)})


def test_mistakes_are_named():
    env = GymEnv("loop", max_steps=5)
    env.reset()
    for mistake, cause in (
        (lambda: env.step([1, 2, 3]), "has shape"),
        (lambda: env.step([0.5, 1]), "whole-number"),
        (lambda: env.step("left"), "must be numbers"),
        (lambda: env.reset(options={"strat": {}}), "did you mean 'start'"),
        (lambda: env.reset(options=[1]), "must be a dict"),
        (lambda: GymEnv("loop", flat="no"), "True or False"),
        (lambda: GymEnv("loop", render_mode="human"), "rgb_array"),
        (lambda: GymEnv("loop", sensors=[]), "no sensors"),
        (lambda: GymEnv(env.scenario, max_steps=3), "give max_steps to jaxsim.make"),
        (lambda: gymnasium.make_vec(LOOP, 2, arrays="troch"), "did you mean 'torch'"),
    ):
        with pytest.raises(jaxsim.InputError, match=cause):
            mistake()
