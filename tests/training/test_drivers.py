"""Any driver in an evaluation: planners, objects with memory, stored policies, and one by group."""

import json
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxsim
from jaxsim import InputError, training
from jaxsim.cli import main
from jaxsim.training.evaluation.drivers import PolicyRunner
from tests.support import KEY, write

STRAIGHT = {"action": "continuous", "sensors": ["ego"], "max_steps": 40}


def test_a_planner_is_scored_by_the_states_that_it_drives_and_is_never_stale():
    env, push = jaxsim.make("straight", **STRAIGHT, start={"speed": 0.0}), 0.1

    def planner(state, ts, key):
        return jnp.array([[push if name != "steering" else 0.0 for name in env.action_spec.names]])

    first = training.evaluate(env, planner, episodes=4)
    speeds = training.record(env, planner).states.vehicles.speed[1:, 0]
    assert first["mean_metres"] == pytest.approx(speeds.sum() * env.dt, rel=1e-4)
    push = 0.2
    again = training.evaluate(env, planner, episodes=4)
    assert again["mean_metres"] == pytest.approx(2 * first["mean_metres"], rel=1e-3)


def test_each_group_has_its_driver_its_period_and_its_scores():
    """The policy must act as it would alone at its own period, beside a driver of every tick."""
    own = jaxsim.make("straight", **STRAIGHT, decision_period=3)
    policy = training.Policy.untrained(own, KEY, hidden=[8])
    policy = jax.tree.map(lambda x: x + 0.01, policy)

    class Counts:
        def initial_memory(self, ts):
            return jnp.float32(0)

        def step(self, ts, memory, key=None):
            return jnp.full(
                (len(ts.obs["ego.speed"]), 2), 0.02 * memory + 0 * ts.reward[:, None]
            ), memory + 1

    groups = {"ego": {"count": 1, "action": "continuous"}, "others": {"count": 1}}
    env = jaxsim.make("straight", groups=groups, max_steps=40, ends={"collision": False})
    drivers = {"ego": Counts(), "others": policy}
    failure, *_ = training.record_failures(env, drivers, episodes=2, most=1, group="ego")
    assert "agent 0: off road" in failure.title
    ego, others = (failure.actions[name][1:10, 0] for name in groups)
    np.testing.assert_allclose(ego[:, 0], 0.02 * np.arange(9), atol=1e-6)
    assert (others.reshape(3, 3, 2) == others[::3, None]).all()
    assert (others[0] != others[3]).any()

    state = jax.tree.map(lambda x: x[3], failure.states.vehicles)
    alone, ts = own.reset(KEY, {name: getattr(state, name)[1:] for name in ("x", "y", "heading")})
    alone = alone.replace(vehicles=jax.tree.map(lambda x: jnp.asarray(x[1:]), state))
    expected = policy.act(ts.replace(obs=own.observe(alone)))
    np.testing.assert_allclose(others[3], expected[0], atol=1e-5)


def test_a_shipped_policy_brings_its_senses_and_the_time_limit_stays():
    home, plain = training.load_env("town", map="loop"), jaxsim.make("loop", action="continuous")
    env = PolicyRunner.create(plain, "town").env
    assert env.observation_spec == home.observation_spec
    assert env.action_spec == home.action_spec
    assert env.decision_period == 3
    assert env.max_steps == 167
    both = jaxsim.make("loop", groups={"ego": {"count": 1}, "others": {"count": 1}})
    assert (
        PolicyRunner.create(both, {"ego": "autopilot", "others": "town"}).env.decision_period == 1
    )
    with pytest.raises(InputError, match="the policy gives"):
        PolicyRunner.create(plain, "town", as_trained=False)


@pytest.mark.parametrize(
    ("driver", "cause"),
    [
        ("autopilt", "did you mean 'autopilot'"),
        ("no_such_module:planner", "No module named 'no_such_module'"),
        (lambda ts, key: 0, r"must take \(state, ts, key\)"),
        (3, "a driver is a name"),
        ({"ego": "random"}, "the env has"),
        (lambda state, ts, key: jnp.zeros(5), "the driver's action does not fit"),
    ],
)
def test_a_bad_driver_is_refused(driver, cause):
    with pytest.raises(InputError, match=cause):
        training.evaluate(jaxsim.make("straight", **STRAIGHT), driver, episodes=1)


def test_the_command_line_finds_a_planner_in_the_working_folder(tmp_path, monkeypatch, capsys):
    code = "import jax.numpy as jnp\ndef swerve(state, ts, key): return jnp.full((1, 2), 0.5)"
    write(tmp_path, code, "my_planners.py")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    groups = ["--set", "groups.ego.count=1", "--set", "groups.rest.count=1"]
    drivers = ["--policy", "ego=my_planners:swerve", "--policy", "rest=autopilot"]
    more = ["--set", "action=continuous", "--episodes", "4", "--group", "ego", "--json"]
    assert main(["run", "straight", *groups, *drivers, *more]) == 0
    scores = json.loads(capsys.readouterr().out)
    assert (scores["episodes"], scores["off_road_rate"]) == (4, 1)
