import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxsim
from jaxsim import training
from jaxsim.adapters.brax import BraxEnv, fresh_starts
from tests.support import KEY

pytestmark = pytest.mark.usefixtures("lax_promotion")


def test_it_steps_as_the_env_does_and_every_start_is_new():
    from brax import envs

    env = jaxsim.make("loop", max_steps=3, sensors=["ego"])
    adapted = fresh_starts(BraxEnv(env), 3)
    assert isinstance(adapted, envs.Env)
    assert (adapted.observation_size, adapted.action_size) == (
        12,
        2,
    )
    state, step, states = adapted.reset(jax.random.PRNGKey(0)[None]), jax.jit(adapted.step), []
    for _ in range(9):
        states.append(state := step(state, jnp.array([[1.0, 0.0]])))
    assert [x.done[0] for x in states] == [x.info["truncation"][0] for x in states] == [0, 0, 1] * 3
    assert len({float(x.obs[0, 0]) for x in states[2::3]}) == 3

    world, _ = env.reset(KEY)
    for state in states[:3]:
        world, ts = env.step(world, jnp.array([[6, 6]]))
        assert state.reward[0] == pytest.approx(float(ts.reward[0]), abs=1e-5)
        assert state.done[0] or np.allclose(state.obs, jaxsim.flatten(ts.obs), atol=1e-5)
    for mistake, cause in (
        (lambda: BraxEnv(jaxsim.make("loop", num_agents=2)), "this scenario has 2"),
        (lambda: BraxEnv("loop"), "what jaxsim.make gives"),
        (lambda: BraxEnv(env).reset(0), "PRNG key"),
        (lambda: BraxEnv(env).step(world, jnp.zeros(2)), "reset or step gave"),
        (lambda: adapted.step(state, jnp.zeros((1, 3))), r"shape \(3,\), not \(2,\)"),
        (lambda: fresh_starts(env, 3), "wraps a BraxEnv"),
    ):
        with pytest.raises(jaxsim.InputError, match=cause):
            mistake()


@pytest.mark.long
def test_its_ppo_learns_and_leaves_a_policy_that_drives_as_well(tmp_path):
    task = {"action": "continuous", "max_steps": 100}
    recipe = training.load_recipe("quickstart", trainer="brax", steps=400_000, env=task)
    rows = []
    training.train(recipe, tmp_path, progress=rows.append)
    assert not hasattr(jax, "device_put_replicated")
    scores = training.evaluate(jaxsim.make("loop", **task), training.load_policy(tmp_path))
    assert rows[0]["mean_return"] < 0
    assert rows[-1]["mean_return"] > 80
    assert scores["mean_return"] == pytest.approx(rows[-1]["mean_return"], rel=0.15)
