"""Agents that differ: in the weights of their rewards, and in their kind."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxsim
from jaxsim import InputError
from jaxsim.vehicles import KINDS, population
from tests.support import KEY

ONE = {"alive": lambda before, action, after, events: 1.0}


def test_a_ranged_weight_is_drawn_for_each_agent_and_episode_shown_paid_and_fixed():
    env = jaxsim.make(
        "straight",
        num_agents=3,
        max_steps=2,
        reward_terms=ONE,
        reward={"alive": [-300, -100]},
        sensors=["reward_weights"],
    )
    traces = []

    @jax.jit
    def play(env):
        def step(state, _):
            state, ts = batch.step(state, jnp.zeros((64, 3, 2), jnp.int32))
            return state, (ts.obs["reward_weights.alive"], ts.reward_terms["alive"])

        traces.append(batch := jaxsim.VecEnv(env, 64))
        return jax.lax.scan(step, batch.reset(KEY)[0], length=4)[1]

    shown, paid = map(np.asarray, play(env))
    assert list(env.observation_spec) == ["reward_weights.alive"]
    np.testing.assert_allclose(shown[[0, 1, 3]], paid[[0, 1, 3]], rtol=1e-6)
    assert (shown[0] == shown[1]).all()
    assert len(np.unique(shown[[0, 3]])) == 2 * 64 * 3
    assert np.quantile(shown, [0, 0.5, 1]) == pytest.approx([-300, -200, -100], abs=15)

    for given in (-7, np.array([[1, 2, 3]])):
        fixed = env.replace(params=env.params.replace(reward={"alive": given}))
        assert all((np.asarray(x[0]) == given).all() for x in play(fixed))
    assert len(traces) == 1


def test_a_vector_of_weights_is_never_taken_for_the_wrong_axis():
    env = jaxsim.make("straight", num_agents=3)
    with pytest.raises(InputError, match=r"give \[envs, 1\]"):
        env.replace(params=env.params.replace(reward={"progress": np.arange(3)}))
    with pytest.raises(InputError, match=r"make reward\.progress a range"):
        env.replace(params=env.params.replace(reward={"progress": np.ones((1, 3))}))
    with pytest.raises(InputError, match=r"only jaxsim\.make can give it a range"):
        env.replace(params=env.params.replace(reward={"progress": [0, 1]}))
    by_world = env.replace(params=env.params.replace(reward={"progress": np.arange(3)[:, None]}))
    again = by_world.replace(params=by_world.params.replace(density=0.5))
    assert again.params.reward["progress"].tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"reward": {"collision": [0, -1]}}, "lowest, highest"),
        ({"reward": {"collision": [0, 1, 2]}}, "not 3 numbers"),
        ({"sensors": ["reward_weights"]}, "none is"),
        ({"sensors": {"reward_weights": {"terms": ["colision"]}}}, "did you mean"),
        ({"vehicle": {"mix": {"car": 0}}}, "at least one kind"),
    ],
)
def test_bad_settings_are_refused(given, cause):
    with pytest.raises(InputError, match=cause):
        jaxsim.make("straight", **given)


def test_each_kind_has_its_share_and_its_own_body():
    vehicle = {"mix": {"car": 2, "bus": 1, "bicycle": 1}, "length": [2, 5], "wheelbase": 3}
    env = jaxsim.make("straight", vehicle=vehicle, sensors=[])
    agents = jax.device_get(jaxsim.VecEnv(env, 2000).reset(KEY)[0].agents)
    assert (agents.wheelbase < agents.length).all()
    assert np.ptp(agents.length[agents.kind == 0]) > 2.9
    for kind in ("bus", "bicycle"):
        own = agents.kind == KINDS.index(kind)
        assert own.mean() == pytest.approx(0.25, abs=0.04)
        for name, value in zip(population.BODY_FIELDS, population.BODIES[kind], strict=True):
            assert getattr(agents, name)[own] == pytest.approx(value)


def test_a_pedestrian_agent_walks_off_the_road_and_is_seen_as_a_pedestrian():
    walkers = {"count": 1, "vehicle": {"mix": {"car": 0, "pedestrian": 1}}}
    env = jaxsim.make(
        "straight",
        groups={"cars": {"count": 1}, "walkers": walkers},
        action="continuous",
        sensors=["neighbours", "pedestrians", "lidar"],
    )
    x, y = env.road.graphs[0].lanes[0].centreline[0]
    start = {"x": [x + 20, x + 26], "y": [y, y], "heading": [0, -np.pi / 2], "speed": [0, 1.4]}
    state, ts = env.reset(KEY, start)
    car, walker = ts.obs["cars"], ts.obs["walkers"]
    assert car["pedestrians.x"][0, 0] == pytest.approx(6, abs=1e-3)
    assert (car["neighbours.valid"].sum(), car["pedestrians.valid"].sum()) == (0, 1)
    assert (walker["neighbours.valid"].sum(), walker["pedestrians.valid"].sum()) == (1, 0)
    assert (car["lidar.pedestrian"].any(), car["lidar.vehicle"].any()) == (True, False)
    still = dict.fromkeys(env.groups, np.zeros((1, 2), np.float32))
    state, steps = jax.lax.scan(lambda state, _: env.step(state, still), state, length=80)
    assert state.agents.y[1] == pytest.approx(y - 1.4 * 8, abs=0.01)
    assert state.agents.active[1]
    assert not (steps.events.off_road | steps.events.on_shoulder | steps.events.wrong_way).any()
