import runpy
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxsim
from benchmarks.validation import learning
from jaxsim import config, training
from jaxsim.maps import Recording, Track
from jaxsim.training.algorithms.loop import Loop
from tests.support import KEY

pytestmark = pytest.mark.usefixtures("lax_promotion")


@pytest.mark.parametrize("space", ["discrete", pytest.param("continuous", marks=pytest.mark.slow)])
def test_ppo_learns_to_drive_the_loop(space):
    policy = training.train(
        training.load_recipe("quickstart", steps=600_000, env={"action": space})
    )
    env = jaxsim.make("loop", action=space)
    learned, random = (training.evaluate(env, x, episodes=200, seed=7) for x in (policy, "random"))
    assert learned["off_road_rate"] <= 0.02
    assert learned["speed_ratio"] >= 0.7
    assert learned["success_rate"] >= 0.98
    assert random["success_rate"] == 0


@pytest.mark.long
def test_a_recurrent_policy_remembers_a_cue():
    recipe = learning.remembering(16)
    env, policy = jaxsim.make(recipe.scenario, **recipe.env), training.train(recipe)
    # With no memory, the best is the first step and half of the other nine: 0.55.
    assert training.evaluate(env, policy, episodes=100, seed=7)["mean_return"] > 0.95


@pytest.mark.slow
def test_a_policy_learns_to_select_an_entity_by_its_features():
    _, first, last, _ = learning.curve_ends(learning.selecting())
    assert first < 0.4
    assert last > 0.85


@pytest.mark.slow
def test_cloning_learns_what_a_recording_does():
    time = np.arange(0, 8, 0.25)
    braking = Track(
        id="7",
        time=time,
        x=20 + 20 * time - time**2,
        y=0 * time,
        heading=0 * time,
        length=4.5,
        width=1.8,
    )
    task = {"tracks": Recording([braking]), "action": "continuous", "sensors": ["ego"]}
    recipe = training.load_recipe(
        "cloning", scenario="straight", steps=60_000, num_envs=16, cloning={"teacher": "recording"}
    ).model_copy(update={"env": task})
    scores = training.evaluate(jaxsim.make("straight", **task), training.train(recipe), episodes=1)
    assert scores["mean_displacement"] < 1  # coasting would be 20 m off, on average


@pytest.mark.slow
def test_runs_map_over_seeds_and_hyperparameters_with_a_policy_for_each_group():
    camera = {"camera": {"size": 16, "stack": 2}}
    groups = {
        "hybrid": {"count": 2, "action": "lane-speed", "sensors": ["ego"]},
        "pixels": {"count": 1, "action": "pedals", "sensors": camera},
    }
    env = {"groups": groups, "decision_period": 2, "max_steps": 5, "respawn": True}
    ppo = {"rollout_steps": 8, "minibatches": 2, "epochs": 1}
    recipe = training.Recipe(
        scenario="loop", env=env, steps=192, num_envs=4, ppo=ppo, network={"hidden": [8]}
    )
    train = training.make_train(recipe)
    keys, rates = jax.random.split(KEY)[np.array([0, 0, 1])], jnp.array([0, 0.01, 0.01])
    policies, curves = jax.jit(jax.vmap(lambda k, x: train(k, learning_rate=x)))(keys, rates)
    assert curves["pixels/loss"].shape == (3, 2)
    assert np.isfinite(jax.tree.leaves(curves)).all()
    for actor in policies.actors:
        still, moved, other = np.asarray(actor.weights["params"]["out"]["bias"])
        assert not still.any()
        assert moved.any()
        assert (moved != other).any()
    with pytest.raises(jaxsim.InputError, match="did you mean 'discount'"):
        train(KEY, discont=0.9)


def test_a_whole_chunk_of_training_is_one_program_with_no_callback():
    recipe = training.load_recipe("quickstart", num_envs=8)
    env = jaxsim.make("loop", num_agents=3, action="lane", respawn=True)
    loop, hyper = Loop.create(recipe, env), recipe.hyperparameters(10, {})
    text = Loop.run.lower(loop, env, jax.eval_shape(loop.start, env, KEY), hyper, 10).as_text()
    assert "stablehlo.while" in text
    assert "dot_general" in text
    assert "_callback" not in text


def test_every_scenario_has_a_recipe():
    recipes = [training.load_recipe(name) for name in config.find_shipped("training")]
    scenarios = {name for name in config.find_shipped("envs") if "/" not in name}
    assert {recipe.scenario for recipe in recipes} == scenarios


@pytest.mark.long
def test_the_single_file_loop_learns():
    script = runpy.run_path(str(Path(__file__).parents[2] / "training" / "train_loop.py"))
    with jax.numpy_rank_promotion("allow"):
        _, rewards = script["train"](jaxsim.VecEnv(jaxsim.make("loop"), 128), KEY, updates=60)
    assert rewards[0] < 0
    assert rewards[-1] > 0.5


def test_training_goes_on_from_an_initial_policy(tmp_path):
    recipe = training.load_recipe("quickstart", steps=1, num_envs=8, env={"max_steps": 20})
    env = jaxsim.make(recipe.scenario, **recipe.env)
    initial = training.Policy.untrained(env, jax.random.key(5), hidden=[64, 64])
    initial.save(tmp_path / "first.npz")
    (tmp_path / "recipe.toml").write_text('scenario = "loop"\ninitial_policy = "first.npz"')
    with pytest.raises(jaxsim.InputError, match=r"first.npz needs network.hidden = \[64, 64\]"):
        training.train(training.load_recipe(tmp_path / "recipe.toml"))

    recipe = recipe.model_copy(update={"initial_policy": str(tmp_path / "first.npz")})
    before, after = (
        jax.tree.leaves(x.actors[0].weights) for x in (initial, training.train(recipe))
    )
    moved = max(np.abs(a - b).max() for a, b in zip(before, after, strict=True))
    assert 0 < moved < 2 * 16 * recipe.ppo.learning_rate  # 16 steps of Adam
