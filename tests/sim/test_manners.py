"""The optional reward terms, and the characters of the autopilot."""

import numpy as np
import pytest

import jaxsim
from jaxsim import InputError
from jaxsim.sim.manners import OPTIONAL_TERMS
from tests.support import KEY, play, repeat

COAST = 7


def test_each_term_is_its_closed_form_and_only_weighed_ones_are_computed():
    builder = jaxsim.RoadBuilder()
    builder.road("in", lanes=1, speed_limit=10).straight(100)
    builder.road("out", (120, 0), speed_limit=10).straight(200)
    builder.road("main", (110, -110), np.pi / 2).straight(100)
    builder.junction("tee", ["in", "main"], ["out"], control="stop", major=["main"])
    keys = {"action": "smooth", "sensors": [], "num_agents": 3}
    env = jaxsim.make(builder.build(), reward=dict.fromkeys(OPTIONAL_TERMS, 1), **keys)
    start = jaxsim.Start(x=[90, 200, 214.6], y=0, heading=0, speed=[4, 6, 6])
    actions = repeat([COAST, 0.0], 40, 3).copy()
    actions[20:, 2] = (COAST + 7, 0.05)
    states, ts = play(env, env.reset(KEY, start)[0], actions)
    terms = ts.reward_terms
    np.testing.assert_allclose(terms["delay"][0], [0.06, 0.04, 0.04], rtol=1e-4)
    np.testing.assert_allclose(terms["rolling_stop"].sum(axis=0), [4, 0, 0])
    np.testing.assert_allclose(terms["tailgating"][0], [0, 0.1 * (1 - 10 / 15) ** 2, 0], atol=1e-5)
    assert terms["effort"][25, 2] == pytest.approx(0.1 * (3**2 + (0.05 * 6) ** 2), rel=0.01)
    turned = np.abs(np.diff(states.vehicles.steering[:, 2])).sum()
    assert terms["steering"][:, 2].sum() == pytest.approx(turned, rel=1e-4)
    assert turned > 0.01
    assert not terms["blocking"].any()
    inside = env.reset(KEY, start.replace(x=np.float32([108, 200, 250]), speed=np.zeros(3, "f4")))
    np.testing.assert_allclose(
        play(env, inside[0], actions)[1].reward_terms["blocking"][0], [0.1, 0, 0]
    )
    assert OPTIONAL_TERMS.keys().isdisjoint(dict(jaxsim.make("straight").model.reward_terms))


def test_the_autopilot_drives_each_agent_in_character():
    names = {"shy": -1, "plain": None, "bold": 1}
    groups = {
        name: {"count": 1, "sensors": {} if x is None else {"character": {"boldness": x}}}
        for name, x in names.items()
    }
    env = jaxsim.make("straight", groups=groups, action="continuous")
    state, ts = env.reset(KEY, jaxsim.Start(x=[100, 600, 1100], y=0, speed=0))
    assert [ts.obs[x]["character.boldness"][0] for x in ("shy", "bold")] == [-1, 1]
    action = env.autopilot(state)
    np.testing.assert_allclose([3 * action[x][0, 0] for x in names], [1.5, 2.5, 3], atol=0.01)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"sensors": {"character": {"boldness": 2}}}, "boldness"),
        ({"sensors": {"character": {"boldness": [1, 0]}}}, "lowest, highest"),
        ({"traffic": {"character": "cautious"}}, "that of traffic.policy"),
        ({"traffic": {"policy": "town", "character": "mad"}}, "traffic.character"),
        ({"traffic": {"policy": "merge", "character": "cautious"}}, "no character sensor"),
    ],
)
def test_a_bad_character_is_refused(keys, cause):
    with pytest.raises(InputError, match=cause):
        jaxsim.make("loop", num_traffic=2, **keys)


@pytest.mark.parametrize(
    ("given", "range"), [(None, (0, 0)), ("cautious", (-1, -1)), ("mixed", (-1, 1))]
)
def test_traffic_has_its_own_character_whatever_the_agents_have(given, range):
    keys = {"traffic": {"policy": "town", "character": given}, "num_traffic": 2}
    env = jaxsim.make("loop", sensors={"character": {"boldness": 0.5}}, **keys)
    assert dict(env.model.get_part("drawn").pilot.group.sensors)["character"].boldness == range
