import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxsim


@pytest.fixture(scope="module")
def env():
    return jaxsim.make("straight", sensors=["ego"], entities=True)


def test_a_sound_env_passes(env):
    assert jaxsim.check_env(env) is None


class Faulty:
    """A wrapper that passes each result through `spoil`. It holds its results, to compile less."""

    def __init__(self, env, spoil):
        self.sample_action, self.action_spec = env.sample_action, env.action_spec
        self.observation_spec, self._spoil = env.observation_spec, spoil
        self.entity_spec = env.entity_spec
        self._start = env.reset(jnp.zeros(2, jnp.uint32))[1]

    def reset(self, key):
        return jnp.float32(0), self._start

    def step(self, state, action):
        return self._spoil(state, self._start)


def with_length(value):
    def spoil(state, ts):
        ts = jax.tree.map(lambda x: x, ts)
        ts.obs["ego.length"] = jnp.full(1, value, jnp.float32)
        return state, ts

    return spoil


def with_ego(**changes):
    def spoil(state, ts):
        ts = jax.tree.map(lambda x: x, ts)
        ts.all_entities["ego"] = ts.all_entities["ego"].replace(**changes)
        return state, ts

    return spoil


COUNTER = itertools.count()
FAULTS = {
    "ego.length is -2, outside 0 to inf": with_length(-2),
    r"ts.obs\['ego.length'\] is not finite": with_length(np.nan),
    r"state is float32\[\] and then int32\[\]": lambda state, ts: (jnp.int32(0), ts),
    "another result in a second call": lambda state, ts: (state + float(next(COUNTER)), ts),
    "step fails in jit": lambda state, ts: (state + 1 if state > 5 else state, ts),
    "-1 in an empty place": with_ego(mask=jnp.zeros((1, 1), bool)),
    "do not add up": lambda state, ts: (state, ts.replace(reward=ts.reward + 1)),
    "still active": lambda state, ts: (state, ts.replace(terminated=ts.active)),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_each_fault_is_found(env, cause):
    with pytest.raises(jaxsim.InputError, match=cause):
        jaxsim.check_env(Faulty(env, FAULTS[cause]), steps=1)


def test_a_spec_that_does_not_fit_is_found(env):
    wrapper = Faulty(env, lambda *same: same)
    jaxsim.check_env(wrapper, steps=1)
    wrapper.observation_spec["ego.speed"] = jaxsim.sensors.Feature((2,))
    with pytest.raises(jaxsim.InputError, match=r"ego.speed is float32\[1\], not float32\[1, 2\]"):
        jaxsim.check_env(wrapper)
    wrapper = Faulty(env, lambda *same: same)
    wrapper.entity_spec = {"driver": env.entity_spec["ego"]}
    with pytest.raises(jaxsim.InputError, match="differ from entity_spec"):
        jaxsim.check_env(wrapper)
    with pytest.raises(jaxsim.InputError, match="a str is not an env"):
        jaxsim.check_env("loop")
