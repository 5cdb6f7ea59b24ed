"""Sizes that follow the device, bfloat16, and running out of memory."""

import logging
import re
import tomllib

import jax
import numpy as np
import pytest

import jaxsim
from jaxsim import config, training
from jaxsim.ops import memory
from jaxsim.training import budget
from jaxsim.training.algorithms.loop import Loop
from jaxsim.training.recipe import count_updates
from jaxsim.training.run import host_loop, trainer
from tests.support import KEY, assert_trees_close

pytestmark = pytest.mark.usefixtures("lax_promotion")

H100, T4 = 63_000_000_000, 11_800_000_000  # what JAX may use of each
SMALL = {
    "env": {"sensors": ["ego"], "max_steps": 12},
    "network": {"hidden": [8]},
    "ppo": {"rollout_steps": 2, "minibatches": 2, "epochs": 1},
    "num_envs": 2,
    "scale_up": True,
    "steps": 2 * 2 * 4 * budget.FEWEST_UPDATES,
}


def sizes(recipe, env, memory, devices=1):
    scaled = budget.scale_up(recipe, env, memory, devices)
    assert not scaled.scale_up
    return scaled.num_envs, scaled.ppo.minibatches


def test_a_recipe_grows_until_the_device_is_busy_or_full_or_the_run_is_too_short():
    env = jaxsim.make("bench/self-play")
    long = training.load_recipe("quickstart", steps=10**12)
    assert sizes(long, env, None) == (256, 8)
    assert sizes(long, env, H100) == (8192, 64)
    assert sizes(long, env, H100, 4) == (32768, 128)
    assert 256 < sizes(long, env, T4)[0] < 8192
    short = training.load_recipe("quickstart", steps=150_000_000)
    assert sizes(short, env, H100) == (1024, 32)
    assert count_updates(budget.multiply(short, 8), 32) < budget.FEWEST_UPDATES
    assert sizes(training.load_recipe("quickstart"), env, H100) == (256, 8)


def test_a_number_of_worlds_that_is_given_is_kept(tmp_path):
    assert all(training.load_recipe(name).scale_up for name in config.find_shipped("training"))
    assert not training.load_recipe("quickstart", num_envs=64).scale_up
    for lines, scales in (("", True), ("num_envs = 8", False)):
        (tmp_path / "own.toml").write_text(f'scenario = "loop"\n{lines}')
        assert training.load_recipe(tmp_path / "own.toml").scale_up == scales
    exact = training.load_recipe("quickstart", num_envs=64, steps=10**12)
    assert sizes(exact, jaxsim.make("loop"), H100) == (64, 8)


def test_a_resumed_run_keeps_its_sizes_on_another_device(tmp_path, monkeypatch, caplog):
    class Stop(Exception):
        pass

    def stop_early(row):
        if row["updates"] > 10:
            raise Stop

    monkeypatch.setattr("jaxsim.viz.curves.save_curves", lambda *given: given[-1].write_bytes(b""))
    recipe = training.load_recipe("quickstart", **SMALL)
    with monkeypatch.context() as on_gpu, jax.log_compiles(), caplog.at_level(logging.WARNING):
        for module in (trainer, host_loop):
            on_gpu.setattr(module, "find_device_memory", lambda: H100)
        unbroken = training.train(recipe)
        with pytest.raises(Stop):
            training.train(recipe, tmp_path, progress=stop_early)
    assert caplog.text.count("Finished XLA compilation of jit(run)") == 1  # the check costs none
    stored = tomllib.loads((tmp_path / "recipe.toml").read_text())
    assert (stored["num_envs"], stored["ppo"]["minibatches"], stored["scale_up"]) == (8, 8, False)
    assert_trees_close(training.train(recipe, tmp_path, resume=True), unbroken)
    other = training.load_recipe("quickstart", **SMALL | {"ppo": SMALL["ppo"] | {"minibatches": 1}})
    with pytest.raises(jaxsim.InputError, match="minibatches = 8, not 4"):
        training.train(other, tmp_path, resume=True)

    # The compiler's own figure refuses a run before the device's allocator does.
    monkeypatch.setattr(trainer, "find_device_memory", lambda: H100)
    monkeypatch.setattr(host_loop, "find_device_memory", lambda: H100)
    monkeypatch.setattr(host_loop, "count_peak_bytes", lambda _: 10**15)
    with pytest.raises(jaxsim.InputError, match=r"^an update needs.*8 worlds; .*--envs\) to 1$"):
        training.train(recipe)
    with pytest.raises(jaxsim.InputError, match="a resumed run keeps its sizes"):
        training.train(recipe, tmp_path, resume=True)


def test_running_out_of_memory_is_one_line_that_says_what_to_lower(monkeypatch):
    monkeypatch.setattr(Loop, "start", lambda *_: jax.numpy.zeros(1 << 47).block_until_ready())
    with pytest.raises(jaxsim.InputError) as caught:
        training.train(training.load_recipe("quickstart", **SMALL))
    assert re.fullmatch(r"out of memory; lower num_envs .* from 2 or .*", str(caught.value))
    with pytest.raises(ValueError, match="another"), memory.explain_out_of_memory("less"):
        raise ValueError("another fault")


def test_bfloat16_reaches_the_layers_and_nothing_else():
    sensors = {"camera": {"size": 16}, "neighbours": {}, "ego": {}}
    env = jaxsim.make("loop", num_agents=2, sensors=sensors)
    network = {"sets": ["neighbours"], "recurrent": 8}
    recipe = training.load_recipe("quickstart", num_envs=8, precision="bfloat16", network=network)
    loop, hyper = Loop.create(recipe, env), recipe.hyperparameters(1, {})
    learner = jax.eval_shape(loop.start, env, KEY)
    traced = jax.jit(loop.update).trace(env, learner, hyper)
    assert jax.tree.leaves(traced.out_info[0]) == jax.tree.leaves(learner)
    assert "bfloat16" not in str(jax.tree.leaves(traced.out_info))

    def equations(jaxpr, scope=""):
        for one in jaxpr.eqns:
            yield one, (inside := f"{scope}/{one.source_info.name_stack}")
            for inner in jax.extend.core.jaxprs_in_params(one.params):
                yield from equations(inner, inside)

    halved = [
        (one.primitive.name, scope)
        for one, scope in equations(traced.jaxpr.jaxpr)
        if any("bfloat16" in str(x.aval) for x in one.outvars)
    ]
    assert sum(name == "dot_general" for name, _ in halved) > 20
    assert all(re.search("Network.*body", scope) for _, scope in halved)


@pytest.mark.slow
def test_bfloat16_learns_and_gives_float32_weights():
    policy = training.train(training.load_recipe("quickstart", steps=600_000, precision="bfloat16"))
    assert {x.dtype for x in jax.tree.leaves(policy)} == {np.dtype("float32")}
    scores = training.evaluate(jaxsim.make("loop"), policy, episodes=200, seed=7)
    assert scores["success_rate"] >= 0.98
    assert scores["speed_ratio"] >= 0.7


@pytest.mark.parametrize("recurrent", [0, 3])
def test_a_minibatch_holds_the_steps_that_its_rows_name(recurrent):
    steps = np.arange(40.0, dtype="f4").reshape(5, 4, 2)
    rollout = {"first": steps > 9, "obs": steps[..., None]}
    carried = {"actor": -steps[0, ..., None].repeat(recurrent, axis=-1)}
    experience = training.Experience(None, None, carried, lambda x: 2 * x, *[None] * 6)
    rows = np.int32(steps[0, 3] if recurrent else steps[:, 3].ravel())
    batch = experience._gather(rollout, recurrent > 0, jax.numpy.asarray(rows))
    expected = steps[:, 3].T if recurrent else steps[:, 3].ravel()
    np.testing.assert_array_equal(batch["obs"][..., 0], 2 * expected)
    np.testing.assert_array_equal(batch["first"], expected > 9)
    if recurrent:
        np.testing.assert_array_equal(batch["state_in"]["actor"], carried["actor"][3])
