"""The whole step, as an accelerator runs it, and as several devices share it."""

import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import Mesh, PartitionSpec

import jaxsim
from benchmarks.validation import forms
from jaxsim.envs import vec_env
from jaxsim.road.metadata import Reach
from jaxsim.sensors.route_line import trace_route
from tests.support import KEY, assert_trees_close, needs_maps, road_of

pytestmark = pytest.mark.as_shipped


@pytest.mark.slow
def test_the_forms_agree_in_crowded_traffic():
    sensors = {"ego": {}, "waypoints": {}, "neighbours": {}, "camera": {"size": 16}}
    env = jaxsim.make("town", sensors=sensors, **forms.CROWD | {"num_agents": 16})
    found = forms.compare(jaxsim.VecEnv(env, 2), agent_steps=5000)
    assert found["collisions"] > 5
    assert found["restarts"] > 20
    assert [name for name in found if name.startswith("differs")] == []


def test_the_comparison_notices_a_difference():
    ours = {"x": np.float32([[1], [2], [3]]), "lane": np.int32([1, 2, 3])}
    theirs = {"x": np.float32([[1.0001], [2.01], [np.nan]]), "lane": np.int32([0, 2, 3])}
    found = jax.tree.map(np.flatnonzero, forms.find_differences(ours, theirs))
    assert (list(found["x"]), list(found["lane"])) == ([1, 2], [0])


def test_a_map_with_its_bounds_can_be_sent_to_another_process():
    road = jaxsim.load_map("loop")
    assert road.count_hops(500.0) == pickle.loads(pickle.dumps(road)).count_hops(500.0) > 0


def test_whole_worlds_restart_alike():
    batch = jaxsim.VecEnv(jaxsim.make("straight", sensors=[]), vec_env.WORTH_SKIPPING)
    state, action = batch.reset(KEY)[0], batch.sample_action(KEY)
    done = np.arange(batch.num_envs) % 3 == 0
    state = state.replace(vehicles=state.vehicles.replace(active=~done[:, None]))
    with jaxsim.use_forms("cpu"):
        on_cpu = batch.step(state, action)
    with jaxsim.use_forms("accelerator"):
        assert_trees_close(batch.step(state, action), on_cpu, atol=1e-4)
    assert (on_cpu[1].first[:, 0] == done).all()


@pytest.mark.parametrize(
    "name", ["town", pytest.param("bs3d/bs.net.xml", marks=[needs_maps, pytest.mark.slow])]
)
def test_a_route_line_of_fixed_turns_is_one_that_walks_to_its_end(name, monkeypatch):
    road = jaxsim.load_map(name) if name == "town" else road_of(name)
    env = jaxsim.make(road, mission={"goal": "random"}, sensors=[])
    state, _ = jaxsim.VecEnv(env, 500).reset(KEY)

    def draw():
        def line(state):
            ego = jax.tree.map(lambda x: x[0], state.vehicles)
            return trace_route(road, state.missions, jnp.int32(0), ego, 20, 2.0)

        return jax.jit(jax.vmap(line))(state)

    with jaxsim.use_forms("accelerator"):
        bounded = draw()
        monkeypatch.setattr(Reach, "count_moves", lambda *_: None)
        assert_trees_close(bounded, draw(), atol=1e-3)


@pytest.mark.parametrize(
    "settings",
    [
        {
            "num_agents": 8,
            "num_traffic": 0,
            "respawn": True,
            "sensors": ["camera", "front_camera", "neighbours"],
        },
        {"num_agents": 2, "num_traffic": 6, "num_pedestrians": 2, "decision_period": 2},
    ],
    ids=["self-play", "traffic"],
)
@pytest.mark.slow  # CI runs it with `make test-newest`
def test_shard_map_accepts_a_batch_with_its_checks_on(settings):
    """The types are checked on a mesh of any size, and in both forms of every op."""
    batch = jaxsim.VecEnv(jaxsim.make("town", **settings), vec_env.WORTH_SKIPPING // 8)

    def drive(batch, keys):
        def step(now, _):
            return batch.step(now[0], batch.autopilot(now[0])), None

        return jax.lax.scan(step, batch.reset(keys[0]), length=2)[0]

    whole, split, mesh = PartitionSpec(), PartitionSpec("d"), Mesh(jax.devices()[:1], "d")
    shared = jax.shard_map(drive, mesh=mesh, in_specs=(whole, split), out_specs=split)
    with jaxsim.use_forms("auto"):
        _, ts = jax.eval_shape(shared, batch, KEY[None])
    assert ts.reward.shape == (batch.num_envs, settings["num_agents"])
