from types import SimpleNamespace as Bunch

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from jaxsim import MultiCategorical
from jaxsim.policies.distributions import Gaussian, Hybrid
from jaxsim.policies.inputs import Moments
from jaxsim.training import Recipe, SampleBatch
from jaxsim.training.algorithms.cloning import balance_choices
from jaxsim.training.algorithms.ppo import (
    compute_actor_losses,
    compute_critic_losses,
    compute_split_losses,
    estimate_advantages,
)


@pytest.mark.parametrize("ending", ["terminated", "truncated"])
def test_only_truncation_bootstraps_and_nothing_leaks_across_a_restart(ending):
    # Step 1 ends the episode, value[2] is of its last observation, and step 2 is the restart.
    flags = dict.fromkeys(("terminated", "truncated"), jnp.zeros(4, bool)) | {
        ending: jnp.array([0, 1, 0, 0], bool)
    }
    reward, value = jnp.array([1.0, 2, 99, 3]), jnp.array([10.0, 20, 30, 40, 50])
    found = estimate_advantages(
        reward, value, **flags, valid=jnp.array([1, 1, 0, 1], bool), discount=0.9, gae_lambda=0.5
    )
    last = 2 + 0.9 * 30 * (ending == "truncated") - 20
    np.testing.assert_allclose(found, [1 + 18 - 10 + 0.45 * last, last, 0, 3 + 45 - 40], rtol=1e-6)


def test_the_loss_clips_and_stays_finite_for_inactive_agents():
    samples = SampleBatch(
        {
            "actions": jnp.array([[0], [0], [9]]),
            "action_logp": jnp.log(jnp.array([0.25, 0.25, 1e-30])),
            "advantages": jnp.array([1.0, -1.0, 1e9]),
            "value_targets": jnp.array([1.0, 3.0, 1e9]),
            "loss_mask": jnp.array([True, True, False]),
        }
    )
    hyper = Recipe(scenario="loop").hyperparameters(1, {"entropy_weight": 0.1})

    def loss(logits):
        each = compute_actor_losses(MultiCategorical(logits, (2,)), samples, hyper)["loss"]
        each += compute_critic_losses(jnp.zeros(3), samples, hyper)["loss"]
        return each.mean(where=samples["loss_mask"])

    value, slope = jax.value_and_grad(loss)(jnp.zeros((3, 2)))
    assert value == pytest.approx((-1.2 + 2) / 2 + 0.5 * 5 - 0.1 * np.log(2))
    np.testing.assert_allclose(slope, [[0, 0], [0.5, -0.5], [0, 0]], atol=1e-6)


def test_gaussian_matches_scipy():
    dist, theirs = (
        Gaussian(jnp.array([0.5, -1]), jnp.log(jnp.array([2.0, 0.3]))),
        stats.norm([0.5, -1], [2, 0.3]),
    )
    assert dist.log_prob(jnp.array([1.0, 0])) == pytest.approx(theirs.logpdf([1, 0]).sum())
    assert dist.entropy() == pytest.approx(theirs.entropy().sum())
    both = Hybrid(MultiCategorical(jnp.log(jnp.array([0.2, 0.8])), (2,)), dist)
    wanted = np.log(0.8) + theirs.logpdf([1, 0]).sum()
    assert both.log_prob(jnp.array([1.0, 1, 0])) == pytest.approx(wanted)


def test_moments_match_numpy():
    random = np.random.default_rng(0)
    values, valid = (
        np.float32(random.normal(5, 3, (3, 50, 2))),
        random.random((3, 50)) < [[0], [0.5], [0.9]],
    )
    moments = Moments.initial((2,))
    for rows, keep in zip(values, valid, strict=True):
        moments = moments.update(jnp.asarray(rows), jnp.asarray(keep))
    np.testing.assert_allclose(moments.mean, values[valid].mean(axis=0), rtol=1e-5)
    np.testing.assert_allclose(moments.variance, values[valid].var(axis=0), rtol=1e-5)


def test_a_teachers_action_adds_its_surprise_where_it_has_one():
    columns = {"actions": jnp.zeros((2, 1), int), "action_logp": jnp.log(jnp.full(2, 0.2))}
    columns |= {"advantages": jnp.zeros(2), "loss_mask": jnp.ones(2, bool)}
    columns |= {"taught": jnp.ones((2, 1), int), "is_taught": jnp.array([True, False])}
    columns |= {"lesson_weight": jnp.full(2, 0.5)}
    hyper = Recipe(scenario="loop").hyperparameters(1, {"entropy_weight": 0, "teacher_weight": 3})
    dist = MultiCategorical(jnp.log(jnp.array([[0.2, 0.8]] * 2)), (2,))
    loss = compute_actor_losses(dist, SampleBatch(columns), hyper)["loss"]
    np.testing.assert_allclose(loss, [-1.5 * np.log(0.8), 0], rtol=1e-6)


def test_floats_that_are_cloned_get_no_gradient_from_the_reward():
    columns = {"actions": jnp.array([[1, 0.7]]), "action_logp": jnp.log(jnp.array([0.5]))}
    columns |= {"advantages": jnp.full(1, 5.0), "lesson_weight": jnp.ones(1)}
    columns |= dict.fromkeys(("loss_mask", "is_taught"), jnp.ones(1, bool))
    batch = SampleBatch(columns | {"taught": jnp.array([[0, -0.25]])})
    weights = {"entropy_weight": 0, "float_teacher_weight": 2}
    hyper = Recipe(scenario="loop").hyperparameters(1, weights)

    def loss(logits, mean):
        dist = Hybrid(MultiCategorical(logits, (2,)), Gaussian(mean, jnp.zeros((1, 1))))
        return compute_split_losses(dist, batch, hyper)["loss"].sum()

    logits, mean = jax.grad(loss, (0, 1))(jnp.zeros((1, 2)), jnp.zeros((1, 1)))
    np.testing.assert_allclose(logits, [[2.5, -2.5]], rtol=1e-5)
    np.testing.assert_allclose(mean, [[2 * 0.25]], rtol=1e-5)


def test_rare_choices_weigh_more_and_the_mean_weight_is_one():
    taught = jnp.array([0] * 79 + [1] * 19 + [2] * 2).reshape(1, 1, -1, 1)
    batch = {"actions": taught, "loss_mask": taught[..., 0] < 2}
    devices = Bunch(total=lambda x: x, mean=lambda x, valid: x.mean(where=valid))
    experience = Bunch(batch=batch, devices=devices, hyper=Bunch(balance=0.5))
    state = Bunch(actor=Bunch(policy_spec=Bunch(branches=(3,))))
    weight = balance_choices(state, experience, "actions")["lesson_weight"].ravel()
    assert weight[79] / weight[0] == pytest.approx(2)  # each count is taken as one more
    assert weight[:98].mean() == pytest.approx(1)
