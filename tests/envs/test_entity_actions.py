"""Entity actions at both levels: ids and labels on the host, and indices in a batch."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxsim
from jaxsim.actions import Allowed, Categorical, EntityActions, Global, Select
from jaxsim.vehicles import Control
from tests.support import KEY, play

SENSORS = {"neighbours": {"count": 3, "radius": 60}, "waypoints": {"count": 2}}
START = {"x": [100, 130, 80, 400], "y": 0, "speed": 5}


@dataclass(frozen=True)
class Judge(EntityActions):
    """Every kind of head. Its memory is what was chosen."""

    def heads(self, types):
        return {
            "mood": Global(["calm", "brisk", "rash"]),
            "rating": Categorical(["safe", "risky"], actors="vehicle"),
            "watch": Select(actors=["ego", ("vehicle", 2)], among=["vehicle", "waypoint"]),
            "anything": Select(),
        }

    def allowed(self, road, state, ego, memory, seen):
        ahead = seen["vehicle"].feature("x") > 0
        return {
            "mood": Allowed(choices=jnp.array([True, True, False])),
            "anything": Allowed(actors=("ego", ego.id), among=("vehicle", ahead)),
        }

    def initial_memory(self, vehicle):
        none = jnp.int32(-1)
        return none, jnp.full((2, 3), none), jnp.full((2, 4), none), jnp.zeros((2, 4), jnp.float32)

    def control(self, road, state, ego, memory, chosen, dt):
        rating, watch = chosen["rating"], chosen["watch"]
        target, is_there = watch.vehicle(state)
        return Control(0 * ego.speed, 0 * ego.speed), (
            chosen["mood"].choice,
            jnp.stack([rating.actor, rating.choice]),
            jnp.stack([watch.type, watch.choice]),
            jnp.stack([watch.features["x"], jnp.where(is_there, target.x, 0)]),
        )


@pytest.fixture(scope="module")
def world():
    return jaxsim.HostEnv(jaxsim.make("straight", num_agents=4, sensors=SENSORS, action=Judge()))


def test_heads_become_branches_and_masks(world):
    seen = world.reset(0, START)
    assert world.env.action_spec.branches == (3, 2, 2, 2, *[6] * 4, *[7] * 6)
    ahead, behind, points = ("vehicle", 1), ("vehicle", 2), [("waypoint", 0), ("waypoint", 1)]
    assert seen[0].options == {
        "mood": ["calm", "brisk"],
        "rating": {behind: ["safe", "risky"], ahead: ["safe", "risky"]},
        "watch": {("ego", 0): [None, *points, behind, ahead], behind: [None, *points, ahead]},
        "anything": {("ego", 0): [None, ahead]},
    }
    assert "rating" not in seen[3].options
    assert "> watch for vehicle 2: None, waypoint 0, waypoint 1, vehicle 1" in str(seen[0])
    logits = jnp.zeros((500, 4, sum(world.env.action_spec.branches)))
    mask = jaxsim.flatten(world.ts.action_mask)[None]
    drawn = jaxsim.MultiCategorical(logits, world.env.action_spec.branches, mask).sample(KEY)
    assert set(drawn[:, 0, 8].tolist()) == {0, 5}  # none, or the second nearest vehicle


def test_ids_and_labels_reach_the_controller(world):
    world.reset(0, START)
    wanted = {
        "mood": "brisk",
        "rating": {("vehicle", 1): "risky"},
        "watch": {("ego", 0): ("vehicle", 1), ("vehicle", 2): ("waypoint", 1)},
    }
    assert world.to_labels(world.to_indices({0: wanted})) == {0: wanted, 1: {}, 2: {}, 3: {}}
    world.step({0: wanted})
    mood, rating, watch, x = jax.tree.map(lambda x: x[0].tolist(), world.state.memory)
    assert mood == 1
    assert rating == [[2, 1, -1], [-1, 1, -1]]
    assert list(world.env.entity_spec) == ["ego", "waypoint", "vehicle"]
    assert watch == [[2, 1, -1, -1], [1, 1, -1, -1]]
    assert x[0] == [30, 4, 0, 0]
    assert x[1] == [130, 0, 0, 0]


def test_a_masked_choice_selects_nothing(world):
    world.reset(0, START)
    action = np.full((4, 14), 5, np.int32)  # the empty third place, or out of range
    action[:, 0] = 2
    mood, rating, watch, _ = world.env.step(world.state, action)[0].memory
    assert (mood == -1).all()
    assert (rating[:, 1] == -1).all()
    assert (watch == -1).all()


@pytest.mark.parametrize(
    ("action", "cause"),
    [
        ({7: {}}, "agent 7 cannot act"),
        ({0: {"mod": "calm"}}, "no 'mod' to choose now, only: mood"),
        ({0: {"mood": "rash"}}, "agent 0: 'rash' is not among the choices of mood: calm, brisk"),
        ({0: {"rating": "safe"}}, "takes {actor: choice}"),
        ({0: {"rating": {("vehicle", 3): "safe"}}}, "the actors are vehicle 2, vehicle 1"),
        ({0: {"watch": {("ego", 0): ("vehicle", 3)}}}, "not among the choices"),
    ],
)
def test_a_wrong_choice_is_named_and_changes_nothing(world, action, cause):
    world.reset(0, START)
    with pytest.raises(jaxsim.InputError, match=cause):
        world.step(action)
    assert world.state.tick == 0


def test_the_host_checks_floats_and_wants_a_reset():
    world = jaxsim.HostEnv(jaxsim.make("straight", action="continuous", sensors=[]))
    with pytest.raises(jaxsim.InputError, match="call reset first"):
        world.step({})
    assert world.reset(KEY)[0].options == {"acceleration": (-1, 1), "steering": (-1, 1)}
    assert world.to_indices({0: {"steering": 0.25}}).tolist() == [[0, 0.25]]
    for wrong in (50, np.nan):
        with pytest.raises(jaxsim.InputError, match="acceleration: -1 to 1"):
            world.step({0: {"acceleration": wrong}})


def test_a_head_needs_its_types_among_the_sensors():
    with pytest.raises(jaxsim.InputError, match="head 'leader': unknown entity type 'vehicle'"):
        jaxsim.make("straight", action="follow", sensors=["ego"])


def test_a_car_stops_behind_the_one_that_it_follows_and_no_other():
    sensors = {"neighbours": {"count": 1}, "waypoints": False}
    env = jaxsim.make("straight", num_agents=4, action="follow", sensors=sensors, decision_period=2)
    start = {"x": [100, 190, 500, 590], "y": 0, "speed": [15, 0, 15, 0]}
    action = np.array([[0, 2, 1], [0, 0, 0], [0, 2, 0], [0, 0, 0]], np.int32)
    states, steps = play(env, env.reset(KEY, start)[0], np.broadcast_to(action, (150, 4, 3)))
    assert steps.events.collision.any(axis=0).tolist() == [False, False, True, True]
    assert states.vehicles.speed[-1, 0] < 0.05
    assert 190 - states.vehicles.x[-1, 0] - 4.6 == pytest.approx(2, abs=0.2)  # IDM's standing gap
