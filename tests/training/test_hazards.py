"""The scores of harsh and dangerous driving, on scripted drives with closed forms."""

from dataclasses import dataclass
from functools import cache

import jax.numpy as jnp
import numpy as np
import pytest

import jaxsim
from jaxsim import training
from jaxsim.actions import ContinuousActions
from jaxsim.maps import Problem, Recording, Track
from jaxsim.training.evaluation import scoring
from jaxsim.training.evaluation.drivers import PolicyRunner
from jaxsim.training.evaluation.evaluator import Evaluator
from jaxsim.training.evaluation.traffic_report import report_traffic
from jaxsim.training.evaluation.watching import record_first_world
from jaxsim.viz import origins, page_data

TIME = np.arange(0, 12.1, 0.5)


def track(id, x, y=0.0, speed=0.0, drift=0.0, kind="car", size=(4.6, 1.8), heading=0.0):
    path = {"x": x + speed * TIME, "y": y + drift * TIME, "heading": heading + 0 * TIME}
    return Track(id=id, time=TIME, kind=kind, length=size[0], width=size[1], **path)


def scene(speed, *tracks, y=0):
    problem = Problem(time=0, x=100, y=y, heading=0, speed=speed, goal=(200, y), deadline=12)
    return Recording([track("far", 1500), *tracks], [problem])


SCENES = {
    "runs into a standing car": scene(10, track("a", 150)),
    "is hit from behind": scene(10, track("a", 70, speed=20)),
    "is hit from the side": scene(10, track("a", 100, 3.5, speed=10, drift=-1)),
    "closes in": scene(10, track("a", 145, speed=7)),
    "others collide": scene(10, track("a", 300, speed=20), track("b", 340, speed=10)),
    "pedestrian": scene(26, track("a", 195, 0.5, kind="pedestrian", size=(0.4, 0.5))),
    "walker": scene(
        14, track("a", 170, -7, drift=1.3, kind="pedestrian", size=(0.4, 0.5), heading=1.57)
    ),
    "between lanes": scene(26, track("a", 195, 1.8, heading=0.5)),
}


@dataclass(frozen=True)
class Coasts(ContinuousActions):
    def from_control(self, road, vehicle, memory, intent):
        return jnp.zeros(2, jnp.float32)


@cache
def every_scene(action):
    maps, options = ["straight"] * len(SCENES), {"sensors": [], "decision_period": 4}
    return jaxsim.make(maps, tracks=list(SCENES.values()), action=action, **options)


def env_of(name, action):
    env = every_scene(action)
    weights = np.float32([name == one for one in SCENES])
    return env.replace(params=env.params.replace(map_weights=weights))


def scores(name, action=Coasts()):
    return training.evaluate(env_of(name, action), "autopilot", episodes=2)


@pytest.mark.parametrize(
    ("name", "blamed"),
    [("runs into a standing car", 1), ("is hit from behind", 0), ("is hit from the side", 0)],
)
def test_a_collision_is_put_down_to_the_one_that_caused_it(name, blamed):
    found = scores(name)
    assert (found["collision_rate"], found["at_fault_collision_rate"]) == (1, blamed)
    assert (found["least_ttc"], found["driving_score"], found["humanness_cost"]) == (0, 0, 1)


def test_the_least_time_to_collision_is_the_gap_over_the_closing_speed():
    found = scores("closes in")
    assert found["least_ttc"] == pytest.approx((45 - 4.6) / 3 - 9.85, abs=0.06)
    assert found["success_rate"] == 1
    assert found["traffic_contacts"] == 0
    assert found["driving_score_high"] <= 1
    assert found["humanness_cost"] < 0.01


def test_contacts_between_others_are_counted_once():
    assert scores("others collide")["traffic_contacts"] == 1
    assert (
        report_traffic(PolicyRunner.create(env_of("others collide", Coasts()), "autopilot"))[
            "contacts"
        ]
        == 1
    )


@pytest.mark.parametrize("name", ["pedestrian", "walker", "between lanes"])
def test_the_autopilot_brakes_for_anything_in_its_way(name):
    assert scores(name)["collision_rate"] == 1
    assert scores(name, "discrete")["collision_rate"] == 0


def test_a_reactive_driver_brakes_for_a_standing_pedestrian():
    walker = track("w", 400, 0.3, kind="pedestrian", size=(0.4, 0.5))
    tracks = Recording([track("a", 290, speed=26), walker])
    for reactive, contacts in ((False, 1), (True, 0)):
        env = jaxsim.make("straight", tracks=tracks, num_agents=0, replay={"reactive": reactive})
        assert report_traffic(PolicyRunner.create(env, "autopilot"))["contacts"] == contacts


@dataclass(frozen=True)
class Weaves(ContinuousActions):
    """Steers back across its lane at every chance, and brakes in full from x = 150 on."""

    def from_control(self, road, vehicle, memory, intent):
        side = jnp.where(vehicle.heading + vehicle.y / 20 <= 0, 1.0, -1.0)
        stops = vehicle.x > 150
        return jnp.stack([jnp.where(stops, -1.0, 0), jnp.where(stops, 0, side * 0.1)])


def test_swerves_and_hard_braking_are_measured_between_the_decisions_too():
    evaluator = Evaluator(env_of("others collide", Weaves()), "autopilot", 2, 0, watched=1)
    found, calm = scoring.compute_scores(evaluator), scores("others collide")
    sin_slip = np.sin(np.arctan(np.tan(0.06) / 2))
    assert found["peak_lateral_acceleration"] == pytest.approx(100 * 2 * sin_slip / 2.7, rel=1e-3)
    turns = np.sign(
        np.diff(record_first_world(evaluator, 12).states.vehicles.steering[:, 0]).round(3)
    )
    reversals = np.count_nonzero(np.diff(turns[turns != 0]))
    assert (found["hard_brakings"], found["steering_reversals"]) == (1, reversals)
    assert reversals > 4
    assert (calm["hard_brakings"], calm["steering_reversals"]) == (0, 0)
    assert found["humanness_cost"] > 0.3
    assert found["driving_score"] < calm["driving_score"] / 2


@pytest.mark.parametrize(
    ("name", "blamed"),
    [
        ("runs into a standing car", (1, 0)),
        ("is hit from behind", (0, 1)),
        ("is hit from the side", (0, 1)),
    ],
)
@pytest.mark.long
def test_a_replay_names_the_other_party_and_blames_as_the_scores_do(name, blamed):
    rollout = training.record(env_of(name, Coasts()), "autopilot")
    (found,) = page_data.describe_rollouts([rollout], "top")["episodes"][0]["collisions"]
    assert (found["at_fault"], found["other_at_fault"]) == blamed
    assert origins.name_vehicles(rollout)[found["step"], found["other"]] == "a"
