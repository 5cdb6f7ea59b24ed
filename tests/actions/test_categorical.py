import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

from jaxsim import InputError, MultiCategorical
from tests.support import KEY

DRAWS = 200_000


def draws(logits, branches, mask=None):
    rows = jnp.broadcast_to(jnp.float32(logits), (DRAWS, len(logits)))
    return np.asarray(
        jax.jit(lambda rows: MultiCategorical(rows, branches, mask).sample(KEY))(rows)
    )


@pytest.mark.parametrize("branches", [(3, 2), (7, 13), (91,), (1, 4)])
@pytest.mark.parametrize("shift", [0, -1000])
def test_frequencies_match_the_softmax_and_branches_are_independent(branches, shift):
    logits = np.float32(np.random.default_rng(0).normal(size=sum(branches)) + shift)
    parts = [special.softmax(np.float64(x)) for x in np.split(logits, np.cumsum(branches)[:-1])]
    joint = parts[0] if len(parts) == 1 else np.outer(*parts).ravel()
    cells = np.ravel_multi_index(tuple(draws(logits, branches).T), branches)
    assert stats.chisquare(np.bincount(cells, minlength=len(joint)), joint * DRAWS).pvalue > 1e-3


def test_masked_and_impossible_choices_are_never_drawn():
    mask = np.array([0, 1, 0, 1, 0, 1, 1, 1], bool)
    drawn = draws([500, 0, 500, 0, 500, -np.inf, -1000, -np.inf], (5, 3), mask)
    assert set(drawn[:, 0]) == {1, 3}
    assert set(drawn[:, 1]) == {1}


@pytest.mark.parametrize("uniform", [0.0, 1.0])
def test_the_extremes_of_the_uniform_land_on_allowed_choices(monkeypatch, uniform):
    monkeypatch.setattr(
        jax.random, "uniform", lambda key, shape, dtype: jnp.full(shape, uniform, dtype)
    )
    dist = MultiCategorical(jnp.zeros(4), (4,), np.array([0, 1, 1, 0], bool))
    assert dist.sample(KEY).tolist() == [1 + uniform]


def test_log_prob_entropy_and_mode_match_scipy():
    random = np.random.default_rng(1)
    logits, mask = (
        np.float32(random.normal(size=(4, 6, 20)) * 3 - 1000),
        random.random((4, 6, 20)) < 0.7,
    )
    mask[..., [0, 7]] = True
    dist = MultiCategorical(logits, (7, 13), mask)
    action = np.asarray(dist.sample(KEY))
    parts = [
        special.log_softmax(x, -1)
        for x in np.split(np.where(mask, np.float64(logits), -np.inf), [7], -1)
    ]
    chosen = sum(
        np.take_along_axis(x, action[..., i, None], -1)[..., 0] for i, x in enumerate(parts)
    )
    np.testing.assert_allclose(dist.log_prob(action), chosen, atol=1e-5)
    np.testing.assert_allclose(
        dist.entropy(), sum(stats.entropy(np.exp(x), axis=-1) for x in parts), atol=1e-5
    )
    np.testing.assert_array_equal(dist.mode(), np.stack([x.argmax(-1) for x in parts], -1))


def test_gradients_are_exact_under_masks():
    logits, mask = (
        jnp.array([1.0, 1.0, 7.0, -jnp.inf, 2.0, 3.0]),
        np.array([1, 1, 0, 1, 0, 0], bool),
    )
    log_prob = jax.grad(lambda x: MultiCategorical(x, (4, 2), mask).log_prob(jnp.array([0, 0])))
    np.testing.assert_allclose(log_prob(logits), [0.5, -0.5, 0, 0, 0, 0])
    np.testing.assert_allclose(
        jax.grad(lambda x: MultiCategorical(x, (4, 2), mask).entropy())(logits), 0, atol=1e-7
    )


def test_a_fully_masked_branch_gives_choice_zero_and_adds_nothing():
    dist = MultiCategorical(jnp.array([0.0, 5, 1, 1]), (2, 2), np.array([0, 0, 1, 1], bool))
    assert dist.sample(KEY)[0] == dist.mode()[0] == 0
    assert dist.entropy() == pytest.approx(np.log(2)) == -dist.log_prob(jnp.array([0, 1]))


def test_forbidden_actions_have_no_probability():
    dist = MultiCategorical(jnp.zeros(3), (3,), {"only": jnp.array([True, False, True])})
    assert dist.log_prob(jnp.array([[1], [3], [-1]])).tolist() == [-np.inf] * 3


def test_shapes_are_checked():
    with pytest.raises(InputError, match="do not fit branches"):
        MultiCategorical(jnp.zeros(4), (3, 2))
    with pytest.raises(InputError, match="mask has shape"):
        MultiCategorical(jnp.zeros(5), (3, 2), np.ones(4, bool))
    with pytest.raises(InputError, match="does not fit branches"):
        MultiCategorical(jnp.zeros(5), (3, 2), {"a": np.ones(2, bool), "z": np.ones(3, bool)})


def test_a_nan_logit_draws_nothing_masked_and_shows_in_log_prob():
    dist = MultiCategorical(jnp.array([0, jnp.nan, 0, 0]), (4,), np.array([0, 1, 1, 0], bool))
    assert dist.sample(KEY)[0] in (1, 2)
    assert np.isnan(dist.log_prob(jnp.array([2])))


def test_a_wide_branch_draws_as_a_narrow_one_does_in_as_few_operations():
    def drawn(logits):
        return MultiCategorical(logits, logits.shape[-1:]).sample(KEY)

    narrow = np.float32(np.random.default_rng(0).normal(size=(500, 4)))
    narrow[::3, 0], narrow[::5, 1], narrow[::7, 2] = -np.inf, -np.inf, np.nan
    wide = np.pad(narrow, [(0, 0), (0, 2000)], constant_values=-np.inf)
    np.testing.assert_array_equal(jax.jit(drawn)(wide), jax.jit(drawn)(narrow))
    assert len(jax.make_jaxpr(drawn)(wide).eqns) < 100
