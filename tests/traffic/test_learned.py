"""Traffic that a frozen policy drives."""

import jax
import numpy as np
import pytest

import jaxsim
from jaxsim import InputError, training
from tests.support import KEY

SENSORS = {"sensors": {"neighbours": {"count": 2}}}


def test_learned_traffic_drives_exactly_as_an_agent_with_its_policy_would():
    home = jaxsim.make("straight", **SENSORS, action="continuous", decision_period=2)
    policy = training.Policy.untrained(home, KEY, hidden=[8], recurrent=4)
    policy = jax.tree.map(lambda x: x + 0.002, policy)
    env = jaxsim.make("straight", num_agents=0, num_traffic=1, traffic={"policy": policy})
    traces = []

    @jax.jit
    def drive(env, state):
        traces.append(env)
        none = np.zeros((0, 2), np.int32)
        return jax.lax.scan(lambda x, _: (env.step(x, none)[0],) * 2, state, length=12)[1].vehicles

    state, _ = env.reset(KEY)
    driven, own, (agent, ts) = drive(env, state), state.vehicles, home.reset(KEY)
    agent, memory = agent.replace(vehicles=own.replace(destination=None)), policy.initial_memory(ts)
    ts = ts.replace(obs=home.observe(agent))
    for _ in range(6):
        action, memory = policy.step(ts, memory)
        agent, ts = home.step(agent, action)
    driven, agent = jax.device_get((driven, agent.replace(key=None)))
    for name in ("x", "y", "heading", "speed"):
        assert getattr(driven, name)[-1] == pytest.approx(getattr(agent.vehicles, name), abs=1e-3)
    assert abs(driven.heading[-1] - own.heading) > 1e-3

    other = drive(env.replace(traffic_policy=jax.tree.map(lambda x: 2 * x, policy)), state)
    assert len(traces) == 1
    assert other.heading[-1] != driven.heading[-1]
    wider = training.Policy.untrained(home, KEY, hidden=[9])
    with pytest.raises(InputError, match="differ in network"):
        env.replace(traffic_policy=wider)


def test_a_share_is_learned_and_keeps_moving_on_the_road():
    traffic = {"policy": "town", "share": 0.5}
    env = jaxsim.make("loop", num_agents=0, num_traffic=8, traffic=traffic)
    none, start = np.zeros((0, 2), np.int32), env.reset(KEY)[0]
    seen = jax.lax.scan(lambda x, _: (env.step(x, none)[0],) * 2, start, length=200)[1].vehicles
    assert seen.active.all()
    assert (seen.id == start.vehicles.id[None]).all()
    assert (seen.speed.mean(axis=0) > 4).all()
    assert np.abs(seen.offset).max() < 3.6
    assert (~env.model.get_part("drawn").follows_rules(start)).tolist() == [True, False] * 4


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"traffic": {"policy": "town"}}, "no traffic to drive"),
        ({"traffic": {"policy": "absent.npz"}, "num_traffic": 2}, "traffic.policy: absent.npz"),
        ({"traffic": {"policy": "town", "share": 0}, "num_traffic": 2}, "traffic.share"),
    ],
)
def test_bad_settings_are_refused(given, cause):
    with pytest.raises(InputError, match=cause):
        jaxsim.make("loop", **given)
