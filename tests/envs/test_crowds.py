"""A crowded world is searched through indexes, and a large batch restarts only the worlds that need
it. Each must give what the plain way does."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxsim
from jaxsim.envs import vec_env
from jaxsim.ops import blocks
from jaxsim.sensors import NeighbourSensor
from jaxsim.sim.step import advance
from jaxsim.state import RowLayout
from jaxsim.traffic.rules import lane_index
from tests.support import KEY, assert_trees_close

pytestmark = pytest.mark.as_shipped


@pytest.mark.parametrize("spread", [0.01, 30, 500], ids=["pile-up", "dense", "sparse"])
def test_neighbours_are_those_of_all_pairs(spread, monkeypatch):
    count, random = blocks.CROWD + 77, np.random.default_rng(0)
    blank = jax.eval_shape(jaxsim.make("straight").reset, KEY)[0]
    cars = jax.tree.map(lambda x: np.zeros(count, x.dtype), blank.vehicles)
    x, y = np.float32(random.standard_t(3, (2, count)) * spread)
    deck, present = random.integers(0, 3, count, np.int32), random.random(count) < 0.8
    cars = cars.replace(x=x, y=y, deck=deck, present=present, id=np.arange(count, dtype=np.int32))

    def seen():
        def observe(cars):
            state = blank.replace(vehicles=cars, layout=RowLayout(count, 0, (), False))
            each = jax.vmap(lambda *own: NeighbourSensor().observe(None, state, *own))
            return jnp.where((found := each(cars.id, cars))["valid"], found["id"], -1)

        return np.asarray(jax.jit(observe)(cars))

    by_index = seen()
    monkeypatch.setattr(blocks, "CROWD", 10**6)
    assert (by_index >= 0).sum() > 20
    np.testing.assert_array_equal(by_index, seen())


@pytest.mark.slow  # CI runs it with `make test-newest`
def test_traffic_drives_as_it_does_with_all_pairs(monkeypatch):
    env = jaxsim.make(
        "town", num_agents=0, num_traffic=lane_index.MOST_UNINDEXED + 40, num_pedestrians=8
    )

    def driven(state):
        def step(state, _):
            state = advance(env.model, state, jnp.zeros((0, 2), jnp.int32), None)[0]
            return state, (state.vehicles.x, state.vehicles.speed, state.drivers.leaving)

        return jax.device_get(jax.jit(lambda x: jax.lax.scan(step, x, length=300)[1])(state))

    state, _ = env.reset(KEY)
    by_index = driven(state)
    monkeypatch.setattr(lane_index, "MOST_UNINDEXED", 10**6)
    assert (by_index[2] >= 0).any(axis=0).sum() > 10
    assert (by_index[1] < 0.1).mean() > 0.05
    assert_trees_close(by_index, driven(state), atol=1e-3)


@pytest.mark.slow  # CI runs it with `make test-newest`
def test_restarting_only_where_needed_is_restarting_everywhere(monkeypatch):
    worlds = vec_env.WORTH_SKIPPING // 2
    batch = jaxsim.VecEnv(jaxsim.make("straight", num_agents=2, sensors=[]), worlds)
    speeds = np.linspace(0.1, 0.2, worlds)[:, None].repeat(2, axis=1)
    batch = batch.replace(params=batch.params.replace(start_speed=speeds))
    state, action = batch.reset(KEY)[0], batch.sample_action(KEY)
    done = np.arange(worlds) % 3 == 0  # more than one turn of the loop takes
    state = state.replace(vehicles=state.vehicles.replace(active=~done[:, None].repeat(2, axis=1)))

    def stepped():
        return jax.jit(lambda *given: vec_env._step.__wrapped__(*given))(batch, state, action)

    def total_speed(speeds):
        return (
            batch.replace(params=batch.params.replace(start_speed=speeds))
            .step(state, action)[0]
            .vehicles.speed.sum()
        )

    sparse, slopes = stepped(), jax.jit(jax.grad(total_speed))(np.float32(speeds))
    monkeypatch.setattr(vec_env, "WORTH_SKIPPING", 10**9)
    assert_trees_close(sparse, stepped())
    assert (sparse[1].first.all(axis=1) == done).all()
    assert np.median(slopes[done].sum(axis=1)) == pytest.approx(2 * 30)
    assert not slopes[~done].any()
