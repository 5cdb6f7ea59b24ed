"""SAC with its replay buffer, and what PPO adds: advantage filtering and a reference policy."""

import os
import subprocess
import sys

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jaxsim
from jaxsim import InputError, MultiCategorical, training
from jaxsim.policies.distributions import Gaussian, Hybrid, compute_kl
from jaxsim.training import ReplayBuffer, SampleBatch
from jaxsim.training.algorithms.sac import to_transitions
from tests.support import KEY

NOTHING = dict.fromkeys(jaxsim.sim.rewards.DEFAULT_WEIGHTS, 0)
SIZES = {"num_envs": 16, "network": {"hidden": [32]}}


def test_the_buffer_keeps_the_latest_steps_in_their_order():
    steps = SampleBatch({"x": np.arange(14, dtype=np.int32).reshape(7, 2)})
    buffer = ReplayBuffer.create(SampleBatch({"x": steps["x"][0]}), 5).add(steps[:4]).add(steps[4:])
    runs = np.asarray(buffer.sample(KEY, 200, steps=2)["x"])
    assert set(runs[:, 0]) == set(range(4, 12))
    assert (runs[:, 1] == runs[:, 0] + 2).all()
    with pytest.raises(InputError, match="holds 5 steps"):
        buffer.add(steps)


def test_a_transition_stops_where_its_episode_does():
    def flags(*rows):
        return np.array([[x == "1" for x in row] for row in rows])

    seen = np.tile(np.arange(4, dtype=np.float32), (5, 1))
    runs = {"obs": seen, "action_mask": None, "actions": seen, "rewards": 10**seen}
    runs["terminateds"] = flags("0000", "0100", "0000", "0000", "0010")
    runs["truncateds"] = flags("0000", "0000", "1000", "0000", "0000")
    runs["loss_mask"] = flags("1111", "1101", "1011", "0111", "1110")
    runs["first"] = flags("0010", "0001", "0010", "0100", "0000")
    assert not to_transitions(SampleBatch(runs), 0.5)["loss_mask"][0]  # its world was restarted
    runs["first"][0] = False
    found = to_transitions(SampleBatch(runs), 0.5)
    assert found["loss_mask"].tolist() == [True, True, True, False, True]
    kept = found[np.array([0, 1, 2, 4])]
    assert kept["rewards"] == pytest.approx([31, 6, 1, 31])
    assert kept["discounts"] == pytest.approx([0.125, 0, 0.5, 0])
    assert kept["new_obs"].tolist() == [3, 2, 1, 3]


def test_the_divergence_is_the_closed_form():
    mask = np.array([[1, 0, 1, 1, 1]], bool)
    logits, means, stds = np.random.default_rng(0).uniform(0.5, 2, (3, 2, 1, 5)).astype(np.float32)
    ours, theirs = (
        Hybrid(MultiCategorical(x, (3, 2), mask), Gaussian(mean[:, :1], np.log(std[:, :1])))
        for x, mean, std in zip(logits, means, stds, strict=True)
    )
    expected = sum(stats.entropy(*np.exp(logits[:, 0, own])) for own in ([0, 2], [3, 4]))
    p, q = (stats.norm(means[n, 0, 0], stds[n, 0, 0]) for n in range(2))
    expected += p.expect(lambda x: p.logpdf(x) - q.logpdf(x))
    assert compute_kl(ours, theirs)[0] == pytest.approx(expected, abs=1e-5)


def near_two(before, action, after, events):
    return -jnp.abs(after.agents.acceleration - 2)


def learn_to_accelerate(action, **keys):
    """Returns the acceleration that is learnt where 2 m/s² pays best, and the last metrics."""
    env = {"action": action, "sensors": ["ego"], "reward": NOTHING, "max_steps": 8}
    env |= {"reward_terms": {"near_two": near_two}, "start": {"speed": 0.1}}
    ppo = {"rollout_steps": 8, "minibatches": 4, "learning_rate": 0.01, "discount": 0.5}
    recipe = training.load_recipe(
        "straight", **SIZES | keys | {"ppo": ppo | keys.get("ppo", {})}, env=env
    )
    policy, metrics = jax.jit(training.make_train(recipe))(KEY)
    env = jaxsim.make("straight", **env)
    state, ts = env.reset(KEY)
    return env.step(state, policy.act(ts))[0].agents.acceleration[0], metrics


class ByName(nn.Module):
    @nn.compact
    def __call__(self, x, features):
        return nn.Dense(8)(features["ego.speed"][:, None])


@pytest.mark.parametrize("action", ["discrete", "continuous"])
@pytest.mark.long
def test_sac_finds_the_best_action(action):
    sac = {"buffer": 2000, "batch_size": 64, "replay_ratio": 8, "n_step": 2}
    network = {"network": ByName()} if action == "continuous" else {}
    found, metrics = learn_to_accelerate(action, trainer="sac", sac=sac, steps=6000, **network)
    assert found == pytest.approx(2, abs=0.55)
    assert metrics["reward/near_two"][-1] > metrics["reward/near_two"][0] / 2


def test_a_reference_holds_ppo_back_and_a_filter_does_not(tmp_path):
    env = jaxsim.make("straight", action="continuous", sensors=["ego"])
    training.Policy.untrained(env, KEY, hidden=[4]).save(path := tmp_path / "idle.npz")
    ppo = {"advantage_filter": 0.5, "reference": str(path)}
    free, metrics = learn_to_accelerate("continuous", ppo=ppo, steps=12_000)
    held, near = learn_to_accelerate("continuous", ppo=ppo | {"kl_weight": 30}, steps=12_000)
    assert free == pytest.approx(2, abs=0.3)
    assert abs(held) < 0.3
    assert near["reference_kl"][-1] < 0.05 * metrics["reference_kl"][-1]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"trainer": "sca"}, "did you mean 'sac'"),
        ({"trainer": "optax:adam"}, "is no training.Algorithm"),
        ({"optimiser": "adam"}, "module:name"),
        ({"ppo": {"kl_weight": 1}}, "needs a reference"),
        ({"ppo": {"advantage_filter": 0.01}}, "whole minibatches"),
        ({"frozen": {"rest": "town"}}, "unknown group in frozen"),
        ({"shared": [["a", "b"]]}, "name each group once"),
    ],
)
def test_bad_settings_are_refused(keys, cause):
    with pytest.raises(InputError, match=cause):
        training.make_train(training.load_recipe("straight", **keys))


RESUMED = """
import jax, optax, sys
from jaxsim import training
keys = {"num_envs": 4, "steps": 64, "sac": {"buffer": 40, "batch_size": 8, "n_step": 2}}
recipe = training.load_recipe("sac", **keys, env={"map": "straight", "sensors": ["ego"]})
whole = training.train(recipe)
try:
    training.train(recipe, sys.argv[1], callback=lambda row, _: 1 / (row["updates"] - 2))
except ZeroDivisionError:
    resumed = training.train(recipe, sys.argv[1], resume=True)
print(jax.device_count(), optax.tree.allclose(whole, resumed, 0, 0))
"""


@pytest.mark.slow
def test_sac_resumes_with_its_buffer_on_two_devices(tmp_path):
    command = [sys.executable, "-c", RESUMED, str(tmp_path / "run")]
    variables = os.environ | {"JAX_NUM_CPU_DEVICES": "2"}
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert done.stdout.split() == ["2", "True"], done.stderr


@pytest.mark.long
def test_ppo_with_no_reward_learns_from_its_teacher_in_worlds_that_are_renewed():
    env = {"reward": NOTHING, "action": "smooth", "respawn": True, "max_steps": 40}
    ppo = {"teacher_weight": 1.0, "rollout_steps": 16, "learning_rate": 0.01}
    keys = {"steps": 16 * 16 * 50, "optimiser": "muon", "world_steps": 32, **SIZES}
    rows = []
    training.train(
        training.load_recipe("quickstart", env=env, ppo=ppo, **keys), progress=rows.append
    )
    assert rows[-1]["teacher_loss"] < rows[0]["teacher_loss"] - 1
    assert max(row["mean_steps"] or 0 for row in rows) <= 32  # none lasts to its time limit


def test_a_recipe_extends_a_built_in_one_and_scores_without_its_training_env(tmp_path):
    small, large = training.load_recipe("town"), training.load_recipe("town-large")
    assert (large.ppo, large.env["reward"]) == (small.ppo, small.env["reward"])
    assert large.network.ignore == small.network.ignore
    home = training.load_env("town")
    assert small.env["num_traffic"] > home.num_traffic == 0
    assert training.load_recipe("town", env={"map": "loop"}).env["num_pedestrians"] == 0
    assert "off_route" not in home.model.endings
    actor = jax.eval_shape(lambda: training.Policy.untrained(home, KEY, **dict(large.network)))
    assert 2.9e6 < sum(x.size for x in jax.tree.leaves(actor)) < 3.2e6
    (tmp_path / "mine.toml").write_text('extends = "twon"')
    with pytest.raises(InputError, match=r"extends.*did you mean 'town'"):
        training.load_recipe(tmp_path / "mine.toml")
