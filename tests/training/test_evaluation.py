from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jaxsim
from jaxsim import training
from jaxsim.actions import ContinuousActions
from jaxsim.training.evaluation.evaluator import Evaluator
from jaxsim.training.evaluation.scoring import (
    compute_scores,
    estimate_mean,
    estimate_rate,
    estimate_spacing,
)
from jaxsim.training.evaluation.watching import replay_failures


def test_success_needs_half_the_speed_limit_and_batching_changes_nothing():
    env = jaxsim.make("straight", action="continuous", max_steps=100, start={"speed": 0.1})
    slow = env.replace(params=env.params.replace(vehicle={"max_speed": 3.0}))
    found = training.evaluate(slow, "autopilot", episodes=10)
    expected = {
        "success_rate": 0,
        "off_road_rate": 0,
        "other_failure_rate": 1,
        "speed_ratio": 0.1,
        "mean_steps": 100,
        "mean_metres": 30,
        "comfort_ratio": 1,
        "km_between_incidents_low": 0.3 / -np.log(0.025),
    }
    assert {key: found[key] for key in expected} == pytest.approx(expected, abs=1e-3)
    assert "driving_score" not in found
    mixed = env.replace(
        params=env.params.replace(vehicle={"max_speed": [5.0, 30.0]}, start_speed=0.3)
    )
    whole, parts = (training.evaluate(mixed, "autopilot", episodes=10, num_envs=n) for n in (10, 4))
    assert 0 < whole["success_rate"] < 1
    assert parts == pytest.approx(whole, rel=1e-4, abs=1e-6)


@dataclass(frozen=True)
class FlatOut(ContinuousActions):
    def from_control(self, road, vehicle, memory, intent):
        return jnp.array([1.0, 0.0], jnp.float32)


@pytest.mark.parametrize("push", [1.0, 3.0])
def test_the_costs_of_a_car_that_only_accelerates_have_closed_forms(push):
    builder = jaxsim.RoadBuilder()
    builder.road("a", (0, 0), speed_limit=10).straight(100)
    builder.road("b", (100, 0), speed_limit=10).straight(200)
    builder.connect("a", "b")
    mission = {"start": {"road": "a", "at": 20}, "goal": {"road": "b", "at": 120}}
    task = {"mission": mission, "start": {"speed": 1.0}, "vehicle": {"max_acceleration": push}}
    env = jaxsim.make(builder.build(), action=FlatOut(), sensors=[], max_steps=100, **task)
    found = training.evaluate(env, "autopilot", episodes=2)

    time = np.arange(1, 101) / 10
    time = time[: (10 * time + push * time**2 / 2 < 198).sum() + 1]
    arrives = push == 3
    jerkiness = push / time[-1] / 5  # its acceleration changes once
    wanted = {
        "route_cost": 0 if arrives else 50 / 200,
        "time_cost": len(time) / 100,
        "humanness_cost": jerkiness / 3,
        "rules_cost": (np.minimum(push * time / 5, 1) ** 2).mean() / 2,
    }
    wanted["driving_score"] = (1 - sum(wanted.values()) / 4) / 2  # it speeds
    wanted |= {
        "success_rate": 0,
        "speeding_rate": 1,
        "goal_rate": int(arrives),
        "out_of_time_rate": 1 - arrives,
        "mean_acceleration": push,
        "comfort_ratio": 1 - arrives,
    }
    assert {key: found[key] for key in wanted} == pytest.approx(wanted, abs=2e-3)


def test_intervals_agree_with_scipy():
    hits, values = np.arange(40) < 37, np.random.default_rng(0).normal(size=40)
    wilson = stats.binomtest(37, 40).proportion_ci(method="wilson")
    assert estimate_rate(hits * 1.0, np.ones(40))[1:] == pytest.approx(tuple(wilson))
    student = stats.ttest_1samp(values, 0).confidence_interval()
    assert estimate_mean(values, np.ones(40))[1:] == pytest.approx(tuple(student))
    _, low, high = estimate_spacing(100.0, 4)
    tails = stats.poisson.cdf(4, 100 / low), stats.poisson.sf(3, 100 / high)
    assert tails == pytest.approx((0.025, 0.025))


def test_agents_that_fail_together_count_as_one():
    hits = (np.arange(40) < 30) * 1.0
    crowded, alone = estimate_rate(32 * hits, np.full(40, 32.0)), estimate_rate(hits, np.ones(40))
    assert crowded == pytest.approx(alone, abs=0.003)


def test_the_recorded_failures_are_exactly_those_that_were_scored():
    vehicle = {"max_speed": [3.0, 30.0]}
    env = jaxsim.make("straight", action=FlatOut(), max_steps=100, sensors=[], vehicle=vehicle)
    evaluator = Evaluator(env, "autopilot", 12, 0, num_envs=6, watched=12)
    failed = replay_failures(evaluator, 12, seconds=2.5)
    assert 0 < len(failed) == round(12 * (1 - compute_scores(evaluator)["success_rate"])) < 12
    worlds = [int(x.title.split()[1][:-1]) for x in failed]
    assert min(worlds) < 6 <= max(worlds)  # from both rounds
    for world, rollout in zip(worlds, failed, strict=True):
        first, _ = env.reset(jax.random.fold_in(jax.random.key(0), world))
        assert rollout.states.vehicles.max_speed[0, 0] == first.vehicles.max_speed[0]
        ticks, events = rollout.states.tick, rollout.steps.events
        assert (np.diff(ticks) == 1).all()
        assert len(ticks) == min(ticks[-1], 25) + 1
        assert rollout.steps.terminated[-1, 0] or ticks[-1] == 100
        assert rollout.title.endswith(": off road" if events.off_road[-1, 0] else ": too slow")
