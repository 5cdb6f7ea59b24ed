"""The step as a program: pure, traced once, portable and repeatable."""

import gc
import os
import re
import subprocess
import sys
from operator import itemgetter

import jax
import numpy as np
import pytest

import jaxsim
from jaxsim.ops import memory
from jaxsim.scenario.padding import pad_to_size_class
from tests import support
from tests.support import KEY, assert_trees_close

SPACES = ["continuous", "discrete", "lane"]


def step(batch, state, actions):
    return batch.step(state, actions)


@pytest.mark.parametrize("space", SPACES)
@pytest.mark.parametrize("respawn", [False, True])
def test_lowers_for_every_platform_with_no_callback(space, respawn):
    batch = jaxsim.VecEnv(jaxsim.make("figure-eight", num_agents=4, action=space), 2, respawn)
    start = jax.eval_shape(batch.reset, KEY)
    arguments = (batch, start[0], batch.sample_action(KEY))
    assert jax.eval_shape(step, *arguments) == start  # the same tree, shapes and types as a reset

    leaves, tree = jax.tree.flatten(arguments)
    flat = jax.jit(lambda *leaves: jax.tree.leaves(step(*jax.tree.unflatten(tree, leaves))))
    for platform in ("cuda", "tpu"):
        exported = jax.export.export(flat, platforms=[platform])(*leaves)
        text = exported.mlir_module()
        assert exported.platforms == (platform,)
        assert "stablehlo.gather" in text
        assert not re.findall(
            r"@\w*callback|stablehlo\.(?:outfeed|send|dot_general)|[<x]f64>", text
        )


def test_traces_once_whatever_the_params_and_the_copy_of_the_map():
    traces = []

    @jax.jit
    def counted(batch, state, actions):
        traces.append(None)
        return batch.step(state, actions)

    for weight in (1, 2.5, np.float64(4)):
        batch = jaxsim.VecEnv(jaxsim.make("straight", num_agents=2), 3)
        batch = batch.replace(
            params=batch.params.replace(reward={"progress": weight}, start_speed=0.5)
        )
        state, _ = batch.reset(KEY, {"x": [9, 90], "y": 0, "speed": 10})
        for _ in range(3):
            state, ts = counted(batch, state, support.repeat([3, 6], 3, 2))
        np.testing.assert_allclose(ts.reward, weight, atol=1e-4)
    assert len(traces) == 1


@pytest.mark.skipif(sys.platform != "linux", reason="the limit is Linux's")
def test_a_new_env_drops_old_programs_only_when_mappings_run_short(monkeypatch):
    def trace_new_env(agents):
        jax.eval_shape(jaxsim.make("straight", sensors=["ego"], num_agents=agents).reset, KEY)

    dropped = []
    monkeypatch.setattr(jax, "clear_caches", lambda: dropped.append(None))
    free = int(memory.MOST_MAPPINGS.read_text()) - len(memory.MAPPINGS.read_bytes().splitlines())
    monkeypatch.setattr(memory, "SPARE_MAPPINGS", free - 2000)
    trace_new_env(5)
    assert not dropped
    monkeypatch.setattr(memory, "SPARE_MAPPINGS", free + 2000)
    trace_new_env(7)
    assert dropped


def test_another_time_limit_compiles_nothing():
    traces = []

    @jax.jit
    def count_steps(env):
        def step(state, _):
            state, ts = env.step(state, env.action_spec.neutral[None])
            return state, ts.active[0]

        traces.append(None)
        return 1 + jax.lax.scan(step, env.reset(KEY, {"x": 20, "y": 0})[0], length=50)[1].sum()

    limits = [11, 23, 37]
    envs = [jaxsim.make("straight", sensors=["ego"], max_steps=n) for n in limits]
    assert [count_steps(env) for env in envs] == limits
    assert len(traces) == 1


def test_a_program_that_reads_or_returns_the_time_limit_gets_each_ones_own():
    hand_on = jax.jit(lambda env: env)
    read = jax.jit(lambda env: np.zeros(hand_on(env).max_steps))
    envs = [jaxsim.make("straight", max_steps=n) for n in (12, 13, 14, 15)]
    assert [len(read(env)) for env in envs[:2]] == [12, 13]
    assert [hand_on(env).max_steps for env in envs[::-1]] == [15, 14, 13, 12]


@pytest.mark.long
def test_towns_of_one_size_class_give_one_program_and_the_same_results():
    batches = [jaxsim.VecEnv(jaxsim.make("town", map=f"town:{n}"), 2) for n in (1, 4)]
    padded = [x.replace(env=jaxsim.Env(pad_to_size_class(x.model))) for x in batches]
    start, actions = batches[0].reset(KEY), support.random_actions(batches[0], 60)
    texts = [jax.jit(step).lower(x, start[0], actions[0]).as_text() for x in padded]
    assert hash(texts[0]) == hash(texts[1])
    assert len(batches[0].env.road.lane_ids) != len(batches[1].env.road.lane_ids)
    ours, theirs = (support.play(x, start[0], actions) for x in (padded[0], batches[0]))
    assert_trees_close(ours, theirs, atol=0)


def in_every_space(count):
    return {space: {"count": count, "action": space} for space in SPACES}


def test_batched_equals_unbatched():
    env = jaxsim.make(support.road_of("crossroads"), groups=in_every_space(12))
    batch = jaxsim.VecEnv(env, 3)
    actions = support.random_actions(batch, 25)
    state, _ = batch.reset(KEY)
    together = support.play(batch, state, actions)
    assert not together[0].done.any()
    reset = jax.jit(env.reset)
    for world, key in enumerate(jax.random.split(KEY, 3)):
        own, expected = jax.tree.map(itemgetter(np.s_[:, world]), (actions, together))
        assert_trees_close(support.play(env, reset(key)[0], own), expected, atol=1e-3)


def test_runs_with_x64_and_old_style_keys():
    specs = jaxsim.make("figure-eight", groups=in_every_space(2)).action_spec
    with jax.enable_x64(), jax.numpy_dtype_promotion("standard"):
        batch = jaxsim.VecEnv(jaxsim.make("figure-eight", groups=in_every_space(2)), 2)
        x = [20.0, np.nan, 28.0, np.nan, 36.0, np.nan]
        start = batch.reset(jax.random.PRNGKey(0), {"x": x, "y": -1.75})
        action = jax.eval_shape(batch.autopilot, start[0])
        assert all(action[space].dtype == specs[space].dtype for space in SPACES)
        for respawn in (False, True):
            after = jax.eval_shape(batch.replace(respawn=respawn).step, start[0], action)
            assert after == jax.eval_shape(lambda: start)
            assert {x.dtype.itemsize for x in jax.tree.leaves(after)} == {1, 4}


FINGERPRINT = """
import hashlib, sys, jax, jaxsim
batch = jaxsim.VecEnv(jaxsim.make(sys.argv[1], num_agents=3, max_steps=9), 4)
state, ts = batch.reset(jax.random.PRNGKey(0))
for step in range(30):
    state, ts = batch.step(state, batch.sample_action(jax.random.key(step)))
leaves = jax.device_get(jax.tree.leaves((batch, state, ts)))
print(hashlib.sha256(b"".join(x.tobytes() for x in leaves)).hexdigest(), batch.env.road.lane_ids)
"""


def test_two_processes_give_identical_maps_and_rollouts(tmp_path):
    def run(seed):
        variables = os.environ | {"PYTHONHASHSEED": seed, "JAXSIM_CACHE_DIR": str(tmp_path / seed)}
        command = [sys.executable, "-c", FINGERPRINT, support.write(tmp_path)]
        return subprocess.run(command, env=variables, capture_output=True, check=True).stdout

    first = run("1")
    assert b"a_1" in first
    assert first == run("2")


def test_fifty_envs_leave_nothing_behind():
    def held_after(count):
        for _ in range(count):
            env = jaxsim.make("straight")
            jax.block_until_ready(env.step(env.reset(KEY)[0], env.sample_action(KEY)))
        del env
        gc.collect()
        graphs = sum(isinstance(x, jaxsim.LaneGraph) for x in gc.get_objects())
        return sum(x.nbytes for x in jax.live_arrays()), graphs

    assert held_after(3) == held_after(50)
