import warnings

import jax
import numpy as np
import pytest

import jaxsim
from jaxsim import training
from jaxsim.policies import encoders, inputs
from jaxsim.policies.policy import Actor, check_fits, list_shipped
from jaxsim.training.algorithms.ppo import PPO
from tests.support import KEY, assert_trees_close


def test_a_policy_survives_its_file_and_knows_what_it_fits(tmp_path):
    policy = training.Policy.untrained(jaxsim.make("loop"), KEY, hidden=[8], sets=["neighbours"])
    policy.save(tmp_path / "policy.npz")
    assert_trees_close(training.load_policy(tmp_path), policy)
    for changes, cause in (
        ({"action": "lane"}, "the env takes"),
        ({"sensors": ["ego", "neighbours"]}, "waypoints"),
        ({"sensors": ["ego", "waypoints"]}, "neighbours"),
    ):
        with pytest.raises(jaxsim.InputError, match=cause):
            training.evaluate(jaxsim.make("loop", **changes), policy, as_trained=False)
    other = jaxsim.make("loop", sensors={"waypoints": {"spacing": 3.0}}, decision_period=2)
    with pytest.warns(UserWarning, match="period = 1, not 2; sensors.waypoints.spacing = 2.0, not"):
        check_fits(policy, other)
    with warnings.catch_warnings(action="error"):  # as when a release adds features
        check_fits(policy, jaxsim.make("loop", sensors={"neighbours": {}, "motion": {}}))


def test_order_means_nothing_and_only_the_critic_sees_hidden_entities():
    env = jaxsim.make("loop", sensors={"neighbours": {"count": 4}}, entities=True)
    policy_spec = training.Policy.untrained(env, KEY, hidden=[8]).actors[0].policy_spec
    train_state, blank = (
        PPO().init(Actor.untrained(policy_spec, KEY), KEY),
        inputs.make_blank(policy_spec),
    )
    features = np.random.default_rng(0).normal(size=(1, 4, 6)).astype(np.float32)
    mask, visible = np.array([[[1, 1, 1, 0]], [[1, 1, 0, 0]]], bool)
    memory, first = np.zeros((1, 0), np.float32), np.ones(1, bool)

    @jax.jit
    def judged(features, mask, visible):
        cars = blank["entities"]["vehicle"].replace(features=features, mask=mask, visible=visible)
        seen = blank | {"entities": blank["entities"] | {"vehicle": cars}}
        dist, _ = train_state.actor.distribution(seen, memory, first, None)
        return dist.log_prob(np.array([[0, 0]], np.int32)), train_state.predict_value(
            seen, memory, first
        )[0]

    def changes(*others):
        pairs = zip(judged(features, mask, visible), judged(*others), strict=True)
        return [bool(abs(a - b)[0] > 2e-6) for a, b in pairs]

    def moved(place):
        return features + np.float32(5) * (np.arange(4) == place)[None, :, None], mask, visible

    assert changes(*(x[:, ::-1] for x in (features, mask, visible))) == [False, False]
    assert [changes(*moved(x)) for x in (0, 2, 3)] == [[True, True], [False, True], [False, False]]


@pytest.mark.parametrize("name", ["intersection", "merge", "roundabout", "town"])
def test_a_shipped_policy_is_small_and_is_the_network_of_its_recipe(name):
    recipe, policy = training.load_recipe(name), training.load_policy(name)
    assert list_shipped()[name].stat().st_size < 2e6
    assert policy.actors[0].policy_spec.network == recipe.network
    with warnings.catch_warnings(action="error"):
        check_fits(policy, training.load_env(name))


@pytest.mark.parametrize(("size", "stride"), [(4, 4), (3, 2)])
def test_windows_make_a_convolution(size, stride):
    random = np.random.default_rng(0)
    image, kernel = (random.random(x, np.float32) for x in ((2, 21, 18, 3), (size, size, 3, 5)))
    layout = {"dimension_numbers": ("NHWC", "HWIO", "NHWC")}
    theirs = jax.lax.conv_general_dilated(image, kernel, (stride, stride), "SAME", **layout)
    ours = encoders._extract_patches(image, size, stride) @ kernel.reshape(-1, 5)
    np.testing.assert_allclose(ours, theirs, rtol=1e-5)


def test_a_misspelt_set_or_feature_is_named():
    for settings, cause in (
        ({"sets": ["neighbors"]}, "did you mean 'neighbours'"),
        ({"sets": ["ego"]}, "'ego' gives no list"),
        ({"ignore": ["ego.sped"]}, "did you mean 'ego.speed'"),
    ):
        with pytest.raises(jaxsim.InputError, match=cause):
            training.Policy.untrained(jaxsim.make("loop"), KEY, **settings)
