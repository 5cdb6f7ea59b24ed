import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxsim
from jaxsim import training
from jaxsim.training.ppo import PPO
from tests.support import KEY, assert_trees_close

pytestmark = pytest.mark.usefixtures("lax_promotion")


@pytest.mark.parametrize("space", ["discrete", "continuous"])
def test_ppo_learns_to_drive_the_loop(space):
    policy = training.train(
        training.load_recipe("quickstart", steps=600_000, env={"action": space})
    )
    env = jaxsim.make("loop", action=space)
    learned, random = (training.evaluate(env, x, episodes=200, seed=7) for x in (policy, "random"))
    assert learned["off_road_rate"] <= 0.02 and learned["speed_ratio"] >= 0.7
    assert learned["success_rate"] >= 0.98 and random["success_rate"] == 0


def test_a_whole_chunk_of_training_is_one_program_with_no_callback():
    recipe = training.load_recipe("quickstart")
    batch = jaxsim.VecEnv(jaxsim.make("loop", num_agents=3, action="lane"), 8, respawn=True)
    ppo = PPO(recipe.ppo, (8,), 10)
    text = PPO.run.lower(ppo, batch, jax.eval_shape(ppo.start, batch, KEY), 10).as_text()
    assert "stablehlo.while" in text and "dot_general" in text and "_callback" not in text


def test_a_loss_that_is_not_finite_stops_the_run():
    broken = {"reward_terms": {"broken": lambda *_: jnp.nan}, "sensors": ["ego"]}
    with pytest.raises(jaxsim.InputError, match="not finite"):
        training.train(training.load_recipe("quickstart", steps=1, num_envs=8, env=broken))


def test_a_policy_survives_its_file_and_knows_what_it_fits(tmp_path):
    env = jaxsim.make("loop")
    policy = training.Policy.untrained(env, (8,), KEY)
    policy.save(tmp_path / "policy.npz")
    assert_trees_close(training.load_policy(tmp_path), policy)
    for changes, cause in (
        ({"action": "lane"}, "the env takes"),
        ({"sensors": ["ego"]}, "neighbours"),
    ):
        with pytest.raises(jaxsim.InputError, match=cause):
            training.evaluate(jaxsim.make("loop", **changes), policy)
    np.savez(tmp_path / "policy.npz", about=np.array([print], object))
    with pytest.raises(jaxsim.InputError, match="not a jaxsim policy"):
        training.load_policy(tmp_path)


def test_success_needs_half_the_speed_limit_and_batching_changes_nothing():
    env = jaxsim.make("straight", action="continuous", max_steps=100, start={"speed": 0.1})
    slow = env.replace(params=env.params.replace(vehicle={"max_speed": 3.0}))
    scores = training.evaluate(slow, "autopilot", episodes=10)
    expected = {
        "success_rate": 0,
        "off_road_rate": 0,
        "speed_ratio": 0.1,
        "mean_steps": 100,
        "mean_metres": 30,
    }
    assert {key: scores[key] for key in expected} == pytest.approx(expected, abs=1e-3)
    mixed = env.replace(
        params=env.params.replace(vehicle={"max_speed": [5.0, 30.0]}, start_speed=0.3)
    )
    whole, parts = (training.evaluate(mixed, "autopilot", episodes=10, num_envs=n) for n in (10, 4))
    assert 0 < whole["success_rate"] < 1 and parts == pytest.approx(whole, rel=1e-4)
