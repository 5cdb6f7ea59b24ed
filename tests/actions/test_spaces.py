import jax
import numpy as np
import pytest

import jaxsim
from jaxsim.actions import direct
from jaxsim.scenario.parts import ACTION_SPACES
from tests import support
from tests.actions.test_controllers import SPACES
from tests.support import KEY, play, repeat

KEEP, LEFT, RIGHT, HOLD = 0, 1, 2, -1


@pytest.fixture(scope="module")
def envs():
    return {
        x: jaxsim.make("straight", action=x, ends={"off_road": False})
        for x in ("continuous", "discrete", "lane")
    }


def begin(env, speed, y=0.0):
    return env.reset(KEY, jaxsim.Start(x=50, y=y, speed=speed))


def sideways_acceleration(vehicles, dt):
    velocity = np.diff(np.float64(vehicles.x) + 1j * vehicles.y, axis=0) / dt
    return np.abs((np.diff(velocity, axis=0) / dt * np.exp(-1j * np.angle(velocity[1:]))).imag)


def test_bins_are_symmetric_and_finer_near_zero():
    for bins in (direct.ACCELERATION_BINS, direct.STEERING_BINS):
        np.testing.assert_array_equal(bins, -bins[::-1])
        assert bins[len(bins) // 2] == 0
        assert bins[-1] == 1
    assert (np.diff(direct.STEERING_BINS[6:], 2) > 0).all()


@pytest.mark.parametrize("space", [x for x in ACTION_SPACES if x not in SPACES])
def test_speed_matches_displacement(envs, space):
    """In every space that test_controllers.py does not check."""
    env = envs.get(space) or jaxsim.make("straight", action=space, sensors=["ego", "neighbours"])
    actions = jax.vmap(env.sample_action)(jax.random.split(KEY, 100))
    vehicles = play(env, begin(env, 15)[0], actions)[0].vehicles
    covered = np.hypot(np.diff(vehicles.x[:, 0]), np.diff(vehicles.y[:, 0]))
    assert covered.sum() > 20
    np.testing.assert_allclose(
        covered / env.dt, (vehicles.speed[1:, 0] + vehicles.speed[:-1, 0]) / 2, atol=0.11
    )


@pytest.mark.parametrize("speed", [5, 10, 20, 30])
@pytest.mark.parametrize(("command", "side"), [(LEFT, 1), (RIGHT, -1)])
def test_one_command_changes_exactly_one_lane(envs, speed, command, side):
    env, actions = envs["lane"], repeat([KEEP, HOLD], 100).copy()
    actions[0, 0, 0] = command
    states, ts = play(env, begin(env, speed, y=-3.5 * side)[0], actions)
    y = states.vehicles.y[:, 0] * side
    assert abs(y[-1]) < 0.01
    assert y.max() < 0.2
    assert abs(y[50]) < 0.2
    assert sideways_acceleration(states.vehicles, env.dt).max() < 3
    np.testing.assert_allclose(states.vehicles.speed, speed, atol=1e-3)
    assert env.road.lane_ids[states.vehicles.lane[-1, 0]] == "road_1"
    assert not ts.action_mask["lane"][10, 0, 1:].any()
    assert ts.action_mask["lane"][-1].all()


def test_a_lane_that_is_not_there_is_masked_and_acts_as_keep(envs):
    env = envs["lane"]
    state, ts = begin(env, 10, y=3.5)
    assert ts.action_mask["lane"].tolist() == [[True, False, True]]
    np.testing.assert_allclose(
        play(env, state, repeat([LEFT, 2], 100))[0].vehicles.y, 3.5, atol=1e-4
    )


@pytest.mark.parametrize("level", range(5))
def test_the_target_speed_is_reached(envs, level):
    vehicles = play(envs["lane"], begin(envs["lane"], 12)[0], repeat([KEEP, level], 100))[
        0
    ].vehicles
    assert vehicles.speed[-1, 0] == pytest.approx(30 * level / 4, abs=0.01)


def test_the_controller_slows_for_a_curve_and_stops_at_a_dead_end():
    builder = jaxsim.RoadBuilder()
    builder.road("fast", speed_limit=25).straight(300)
    builder.road("bend", (300, 0), speed_limit=25).arc(20, np.pi).straight(150)
    builder.connect("fast", "bend")
    env = jaxsim.make(builder.build(), action="lane", ends={"left_map": False})
    states, ts = play(env, begin(env, 25)[0], repeat([KEEP, 4], 500))
    vehicles = states.vehicles
    in_bend = (vehicles.x > 310)[:, 0]
    np.testing.assert_allclose(vehicles.speed[in_bend], np.sqrt(2.5 * 20), rtol=0.1)
    assert np.abs(vehicles.offset).max() < 0.4
    assert vehicles.acceleration.min() > -3
    assert sideways_acceleration(vehicles, env.dt)[in_bend[2:]].max() < 3
    assert vehicles.speed[-1, 0] == 0
    assert 152.3 < vehicles.x[-1, 0] < 156
    assert not ts.events.on_shoulder.any()


def test_braking_at_rest_is_masked(envs):
    env = envs["discrete"]
    assert begin(env, 0)[1].action_mask["acceleration"][0].tolist() == [0, 0, 0, 1, 1, 1, 1]
    assert begin(env, 50)[1].action_mask["acceleration"][0].tolist() == [1, 1, 1, 1, 0, 0, 0]
    assert jaxsim.flatten(begin(env, 9)[1].action_mask).shape == (1, 20)


@pytest.mark.parametrize(
    ("space", "wild", "same"),
    [
        ("continuous", [np.nan, np.nan], [0.0, 0.0]),
        ("continuous", [np.inf, -1e30], [1.0, -1.0]),
        ("discrete", [7, -1], [3, 6]),
        ("discrete", [2**32, 2**32 + 1], [3, 6]),
        ("discrete", np.uint64([2**32, 2**32 + 1]), [3, 6]),
        ("lane", [99, 99], [KEEP, HOLD]),
    ],
)
def test_wild_actions_cannot_poison_the_state(envs, space, wild, same):
    env = envs[space]
    state, _ = begin(env, 10)
    support.assert_trees_close(env.step(state, np.array([wild])), env.step(state, np.array([same])))
    assert np.isfinite(jaxsim.flatten(env.step(state, np.array([wild]))[1].obs)).all()


def test_the_wrong_shape_or_type_is_refused(envs):
    env = envs["discrete"]
    state, _ = begin(env, 10)
    for action, cause in (
        ([3, 6], r"shape \(2,\), not \(1, 2\)"),
        ([[0.5, 0.5]], "whole-number"),
        (None, "must be numbers"),
        ([[1, 2], [3]], "must be numbers"),
    ):
        with pytest.raises(jaxsim.InputError, match=cause):
            env.step(state, action)


def test_a_change_that_runs_into_a_junction_keeps_to_one_connection():
    road = support.road_of("crossroads")
    batch = jaxsim.VecEnv(jaxsim.make(road, action="lane"), 64)
    x = np.linspace(-40, -15, 64)[:, None]  # the junction begins at -14
    state, _ = batch.reset(KEY, {"x": x, "y": -5.25, "speed": 7})
    actions = repeat([KEEP, 2], 120, 64, 1).copy()
    actions[0, ..., 0] = LEFT
    states, ts = play(batch, state, actions)
    assert not ts.reward_terms["missed_turn"].any()
    assert not ts.events.wrong_way.any()
    assert {road.lane_ids[i] for i in states.vehicles.lane[-1, :, 0]} == {"east_1", "north_1"}
    in_junction = np.asarray(road.tables.lanes.in_junction)
    for lanes in states.vehicles.lane[..., 0].T:
        # It may be on the old lane's successor for the one step on which it enters.
        assert len(set(lanes[in_junction[lanes]][1:])) == 1


def test_nan_from_a_trainer_of_floats_is_the_neutral_choice():
    spec = direct.DiscreteActions().spec
    assert spec.from_unit(np.float32([[np.nan, 1], [0, np.nan]])).tolist() == [[-1, 12], [3, -1]]
