"""A user's own rewards, maps, networks, optimisers and learners, which keep their run folder."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import onnxruntime
import optax
import pytest

import jaxsim
from jaxsim import InputError, training
from jaxsim.cli import main
from jaxsim.scenario.reading import load_scenario
from tests.support import KEY, write

MINE = """
import flax.linen as nn
from jaxsim.maps import read_map
from jaxsim.sensors import EgoSensor

def road():
    return read_map("straight")

def hurry(before, action, after, events, model):
    return 0 * model.road.tables.lanes.length[after.agents.lane] + 2

class Own(EgoSensor):
    pass

class Net(nn.Module):
    @nn.compact
    def __call__(self, x):
        return nn.tanh(nn.LayerNorm()(nn.Dense(8)(x)))
"""
SMALL = {"num_envs": 8, "steps": 128, "ppo": {"rollout_steps": 4, "epochs": 1, "minibatches": 2}}
OF_THE_ENV = {
    "map": "mine:road",
    "reward_terms.hurry": "mine:hurry",
    "sensors.own": "mine:Own",
}


def as_flags(keys):
    return [word for key, x in keys.items() for word in ("--set", f"{key}={x}")]


@pytest.fixture
def mine(tmp_path, monkeypatch):
    write(tmp_path, MINE, "mine.py")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    sys.modules.pop("mine", None)


@pytest.mark.long
def test_own_parts_are_interrupted_resumed_scored_and_never_imported_unasked(mine, capsys):
    env = {"map": "mine:road", "reward_terms": {"hurry": "mine:hurry"}, "max_steps": 6}
    env["sensors"] = {"own": "mine:Own", "waypoints": False, "neighbours": False}
    recipe = training.load_recipe("quickstart", **SMALL, env=env, optimiser="optax:lion")
    network, seen = sys.modules["mine"].Net(), []
    whole = training.train(recipe, network=network, callback=lambda *x: seen.append(x))
    assert [row["reward/hurry"] for row, _ in seen] == [2] * 4
    assert not np.array_equal(*(jax.tree.leaves(seen[n][1])[0] for n in (0, -1)))

    with pytest.raises(ZeroDivisionError):
        training.train(recipe, "run", network=network, callback=lambda x, _: 1 / (x["updates"] - 2))
    assert (Path("run") / "checkpoints" / "2.npz").is_file()
    del sys.modules["mine"]
    opened = [["train", "run", "--resume"], ["eval", "run"], ["export", "run"]]
    opened += [["run", "run/scenario.toml"], ["train", "run/recipe.toml", "--out", "other"]]
    for command in opened:
        assert main(command) == 2
        assert "is never imported unasked; pass " in capsys.readouterr().err
    assert "mine" not in sys.modules

    given = as_flags(OF_THE_ENV | {"network": "mine:Net"})
    assert main(["train", "run", "--resume", *given]) == 2
    assert "--set optimiser=optax:lion" in capsys.readouterr().err
    assert main(["train", "run", "--resume", *given, "--set", "optimiser=optax:adam"]) == 2
    assert "was trained with optimiser = optax:lion" in capsys.readouterr().err
    assert main(["train", "run", "--resume", *given, "--set", "optimiser=optax:lion"]) == 0
    resumed = training.load_policy("run", network=network)
    with pytest.raises(InputError, match="its network is mine:Net, not"):
        training.load_policy("run", network=Everything())
    for ours, theirs in zip(*map(jax.tree.leaves, (resumed, whole)), strict=True):
        np.testing.assert_array_equal(ours, theirs)
    capsys.readouterr()
    assert main(["eval", "run", *given, "--episodes", "2", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["episodes"] == 2


@pytest.mark.parametrize("is_marked", [True, False])
def test_a_run_folder_cannot_import_by_way_of_another_file(mine, tmp_path, is_marked):
    (run := tmp_path / "run").mkdir()
    own = 'map = "straight"\nreward_terms.x = "mine:hurry"'
    write(tmp_path, own, "outside.toml")
    write(run, own, "scenario.toml")
    if is_marked:
        write(run, '{"kind": "jaxsim run", "version": 1}', "run.json")
    for recipe in ('scenario = "../outside.toml"', 'scenario = "loop"\nenv.hooks.x = "mine:Own"'):
        write(run, recipe, "recipe.toml")
        with pytest.raises(InputError, match="never imported unasked"):
            training.load_recipe(run)
    with pytest.raises(InputError, match="never imported unasked"):
        training.load_env(run)
    write(tmp_path, "raise SystemExit", "towns.py")
    write(run, 'scenario = "towns:x"', "recipe.toml")
    with pytest.raises(InputError, match="towns"):
        training.load_recipe(run)
    assert "mine" not in sys.modules
    assert "x" in load_scenario("outside.toml", {}).reward_terms


class Everything(nn.Module):
    @nn.compact
    def __call__(self, x, features, images, entities):
        pixels = nn.max_pool(nn.Conv(3, (3, 3), 2)(images["camera.image"]), (2, 2), (2, 2))
        pixels = nn.avg_pool(nn.gelu(pixels), (2, 2)).reshape(len(x), -1, order="F")
        cars, there = entities["neighbours"]
        cars = nn.MultiHeadAttention(2, qkv_features=4)(cars, mask=there[:, None, None])
        parts = [x, pixels, nn.elu(cars).mean(axis=1), features["ego.speed"][:, None] ** 3]
        left, right = jnp.split(nn.Dense(8)(jnp.concatenate(parts, axis=1)), 2, axis=1)
        return nn.LayerNorm()(nn.silu(left) * nn.softplus(right))


@pytest.mark.parametrize("encoder", [Everything(), nn.Sequential((nn.Dense(8), nn.relu))])
@pytest.mark.long
def test_an_own_encoder_exports_for_any_batch(tmp_path, encoder):
    sensors = {"waypoints": False, "neighbours": {"count": 2}, "camera": {"size": [16, 16]}}
    env = jaxsim.make("straight", num_agents=5, action="continuous", sensors=sensors)
    policy = training.Policy.untrained(env, KEY, encoder=encoder, sets=["neighbours"], hidden=[])
    policy = jax.tree.map(lambda x: x + 0.1 * jax.random.uniform(KEY, x.shape), policy)
    (file,), ts = training.export_onnx(policy, env, tmp_path / "own.onnx"), env.reset(KEY)[1]
    flat = [np.reshape(x, (5, -1)) for name, x in ts.obs.items() if name != "camera.image"]
    given = {"obs_0": np.hstack(flat, dtype=np.float32)}
    given["obs_1"] = np.moveaxis(np.float32(ts.obs["camera.image"]) / 255, -1, 1)
    session, expected = onnxruntime.InferenceSession(file), policy.act(ts)
    assert np.ptp(expected, axis=0).min() > 1e-3
    for rows in (1, 5):
        found = session.run(
            ["deterministic_continuous_actions"], {k: x[:rows] for k, x in given.items()}
        )
        np.testing.assert_allclose(found[0], expected[:rows], rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(
    ("encoder", "cause"),
    [
        (nn.Dense, "give an instance"),
        (np.tanh, "flax.linen.Module"),
        (nn.Dropout(0.1, deterministic=False), "no random key"),
        (nn.BatchNorm(use_running_average=False), "try LayerNorm"),
        (nn.Sequential((jnp.sum,)), r"must return \[rows, features\]"),
        (nn.Sequential((jnp.sort,)), "uses JAX's sort"),
    ],
)
def test_an_encoder_that_cannot_serve_is_refused(tmp_path, encoder, cause):
    env = jaxsim.make("straight", sensors=["ego"])
    with pytest.raises(InputError, match=cause):
        policy = training.Policy.untrained(env, KEY, encoder=encoder)
        training.export_onnx(policy, env, tmp_path / "own.onnx")


@dataclass(frozen=True)
class Shrink(training.Algorithm):
    """Its loss is half the squared norm of the weights, so plain descent has a closed form."""

    def update(self, train_state, experience):
        def loss(train_state, batch):
            norm = optax.tree.norm(train_state.actor.weights, squared=True)
            return {"loss": jnp.full(len(batch), norm / 2)}

        return experience.descend(train_state, loss)


def test_an_own_learner_with_groups_that_are_frozen_shared_and_swapped(tmp_path):
    groups = {name: {"count": 1} for name in ("a", "others", "b")}
    home = jaxsim.make("straight", sensors=["ego"], action="continuous")
    first, second = (training.Policy.untrained(home, x, hidden=[4]) for x in jax.random.split(KEY))
    first.save(path := tmp_path / "first.npz")
    recipe = training.load_recipe(
        "straight",
        **SMALL | {"steps": 3 * 96, "ppo": SMALL["ppo"] | {"max_gradient_norm": 1e6}},
        env={"groups": groups, "sensors": ["ego"]},
        **{"trainer": Shrink(), "frozen": {"others": str(path)}, "shared": [["a", "b"]]},
    )
    seen = []

    def swap(metrics, policy):
        seen.append(jax.tree.map(np.asarray, policy.actors))
        return {"others": second}

    training.train(recipe, tmp_path / "run", optimiser=optax.sgd(0.1), callback=swap)
    for (a, others, b), frozen in zip(seen, (first, second, second), strict=True):
        assert optax.tree.allclose(a.weights, b.weights, 0, 0)
        assert optax.tree.allclose(others.weights, frozen.actors[0].weights, 0, 0)
    shrunk = optax.tree.scale(0.9**2, seen[0][0].weights)
    assert optax.tree.allclose(seen[1][0].weights, shrunk, 1e-5, 1e-8)
    assert training.load_env(tmp_path / "run").action_spec["others"] == home.action_spec
    assert training.load_recipe(tmp_path / "run").frozen["others"].startswith(str(tmp_path / "run"))
