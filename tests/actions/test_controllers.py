import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxsim
from benchmarks.validation.manoeuvres import car
from jaxsim.actions import (
    DiscreteActions,
    JerkActions,
    LaneActions,
    LaneSpeedActions,
    PedalActions,
    PoseActions,
    SteeringRateActions,
    TrajectoryActions,
)
from jaxsim.vehicles import SingleTrack
from tests.actions.rig import DT, KINEMATIC, TICKS, TIME, on_intent, run
from tests.support import KEY, play

LEFT = 1
ONCE = {"period": TICKS}
DYNAMIC = SingleTrack()
PEDALS, RATE, JERK, LANE = PedalActions(), SteeringRateActions(), JerkActions(), LaneSpeedActions()
POSE, RELATIVE, TRAJECTORY = PoseActions(), PoseActions(relative=True), TrajectoryActions(points=8)
SPACES = {"pedals": PEDALS, "steering-rate": RATE, "jerk": JERK, "lane-speed": LANE}
SPACES |= {"pose": POSE, "relative-pose": RELATIVE, "trajectory": TRAJECTORY}
KNOTS = np.arange(1, 9) * 0.5


def pose_at(vehicle, tick):
    return [vehicle.x[tick], vehicle.y[tick], vehicle.heading[tick]]


def as_action(points):
    return np.c_[points.real, points.imag].ravel()


@pytest.mark.parametrize("name", SPACES)
def test_speed_matches_displacement_and_the_limits_hold(name):
    spec, random = SPACES[name].spec, np.random.default_rng(0)
    actions = random.uniform(spec.low, spec.high, (TICKS, *spec.shape))
    actions[:, : len(spec.branches)] = actions[:, : len(spec.branches)].round()
    vehicle = run(SPACES[name], actions, 15, period=3, x=10)
    covered = np.hypot(np.diff(vehicle.x), np.diff(vehicle.y))
    assert covered.sum() > 20
    np.testing.assert_allclose(
        covered / DT, (vehicle.speed[1:] + vehicle.speed[:-1]) / 2, atol=0.11
    )
    assert vehicle.acceleration.min() > -8.001
    assert vehicle.acceleration.max() < 3.001


@pytest.mark.parametrize("name", SPACES)
def test_the_autopilots_action_works_when_held(name):
    for speed, period in ((4, 1), (4, 5), (15, 1), (15, 5), (28, 5)):
        vehicle = on_intent(SPACES[name], float(speed), 0.8 * speed, period=period, x=10, y=1)
        assert np.abs(vehicle.y[-30:]).max() < 0.02
        assert vehicle.y.min() > -0.3
        np.testing.assert_allclose(vehicle.speed[-30:], speed, atol=0.02)
    assert on_intent(SPACES[name], 0.0, 10, period=5, x=10).speed[-1] < 0.01


@pytest.mark.parametrize("name", [name for name in SPACES if name != "pedals"])
def test_before_its_first_decision_a_car_carries_on(name):
    vehicle = run(SPACES[name], SPACES[name].spec.high, 10, first=20, x=10)
    np.testing.assert_allclose(pose_at(vehicle, 19), [30, 0, 0], atol=1e-3)
    assert abs(vehicle.speed[25] - 10) > 1


def test_coasting_follows_drag_and_rolling_resistance():
    rolling, drag = 0.012 * 9.81, 2.6e-4
    scale = np.sqrt(rolling / drag)
    expected = scale * np.tan(np.arctan(30 / scale) - np.sqrt(rolling * drag) * TIME)
    np.testing.assert_allclose(run(PEDALS, [0, 0, 0], 30).speed, expected, atol=0.01)
    assert run(PEDALS, [0, 0, 0], 1).speed[-1] == pytest.approx(0, abs=1e-9)


def test_the_brake_stops_a_car_either_way_and_holds_it_against_the_throttle():
    for speed in (10, -3):
        vehicle = run(PEDALS, [0, 0.25, 0], speed, max_reverse_speed=5)
        assert vehicle.x[-1] == pytest.approx(speed * abs(speed) / (2 * 2.13), rel=0.01)
    assert not run(PEDALS, [1, 0.5, 0], 0, max_reverse_speed=5).x.any()
    assert run(PEDALS, [0.5, -9, 0], 0).speed[9] == pytest.approx(1.5 - 0.012 * 9.81, abs=1e-3)


def test_a_steering_rate_adds_up_and_a_lapse_holds_the_angle():
    vehicle = run(RATE, [0, -0.2], 3)
    np.testing.assert_allclose(vehicle.steering, np.maximum(-0.2 * TIME, -0.6), atol=1e-5)
    np.testing.assert_allclose(run(RATE, [0, 0.5], 3, lapse=True, **ONCE).steering, 0.05)


def test_jerk_adds_up_and_does_not_wind_up():
    vehicle = run(JERK, [0.05, 0.1], 10)
    np.testing.assert_allclose(vehicle.acceleration, np.minimum(0.5 * TIME, 3), atol=2e-3)
    turning = KINEMATIC.turning(vehicle, None)
    np.testing.assert_allclose(turning.lateral_acceleration[:50], TIME[:50], rtol=2e-3)
    stop_then_go = np.where(TIME[:, None] < 6.05, [-1, 0], [1, 0])
    assert run(JERK, stop_then_go, 10).speed[59:61] == pytest.approx([0, 0.1], abs=1e-6)


@pytest.mark.parametrize("lapse", [False, True])
@pytest.mark.parametrize(("space", "choice", "speed"), [(LANE, 17.3, 17.3), (LaneActions(), 2, 15)])
def test_a_lane_command_acts_once_and_a_lapse_holds_the_speed(space, choice, speed, lapse):
    vehicle = run(space, [LEFT, choice], 10, x=10, y=-3.5, lapse=lapse, **ONCE)
    assert vehicle.y[-1] == pytest.approx(0, abs=0.01)
    assert vehicle.speed[-1] == pytest.approx(10.3 if lapse else speed, abs=0.01)


@pytest.mark.parametrize("speed", [5, 15, 25, 30])
def test_a_lane_change_is_gentle_on_real_tyres(speed):
    vehicle = run(LANE, [LEFT, speed], speed, model=DYNAMIC, x=10, **ONCE)
    assert vehicle.y[-1] == pytest.approx(3.5, abs=0.01)
    assert vehicle.y.max() < 3.7
    assert np.abs(np.diff(vehicle.y, 2)).max() / DT**2 < 3


@pytest.mark.parametrize(
    ("target", "speed", "reverse"),
    [
        ((30, 3.5, 0), 0, 0),
        ((30, 3.5, 0), 10, 0),
        ((20, 20, np.pi / 2), 5, 0),
        ((0, 14, 3.1), 0, 0),
        ((100, -40, -1), 20, 0),
        ((-10, 2, 0), 5, 3),
    ],
)
def test_a_pose_that_is_named_again_and_again_is_reached_and_kept(target, speed, reverse):
    vehicle = run(POSE, target, speed, max_reverse_speed=reverse)
    np.testing.assert_allclose(pose_at(vehicle, -1), target, atol=0.05)
    assert np.abs(vehicle.speed[-10:]).max() < 1e-3


@pytest.mark.parametrize("lapse", [False, True])
@pytest.mark.parametrize(("target", "speed"), [((10.5, 0.5, 0.1), 10), ((29, -1, -0.07), 30)])
def test_a_relative_pose_stays_where_it_was_named_and_is_met_on_time(target, speed, lapse):
    vehicle = run(RELATIVE, target, speed, x=5, y=7, heading=2, lapse=lapse, **ONCE)
    point = 5 + 7j + np.exp(2j) * complex(*target[:2])
    np.testing.assert_allclose(
        pose_at(vehicle, 9), [point.real, point.imag, 2 + target[2]], atol=0.03
    )


def test_a_pose_out_of_reach_is_approached_at_the_limits():
    np.testing.assert_allclose(run(RELATIVE, [100, 0, 0], 0).speed, 3 * TIME, rtol=1e-4)
    assert run(RELATIVE, [0, 0, 0], 16).x[-1] == pytest.approx(16, abs=0.01)
    vehicle = run(RELATIVE, [20, 20, 1.5], 25)
    assert 5.5 < (vehicle.speed[1:] * np.diff(np.unwrap(vehicle.heading)) / DT).max() < 6.3


@pytest.mark.parametrize(
    ("model", "speed", "error"),
    [(KINEMATIC, 3, 0.05), (KINEMATIC, 20, 0.05), (DYNAMIC, 12, 0.15)],
    ids=str,
)
def test_a_trajectory_stays_where_it_was_named_and_is_followed_in_time(model, speed, error):
    def path(time):
        return speed * time + 0.4 * time**2 + 1j * speed / 8 * (1 - np.cos(0.9 * time))

    options = {"x": 5, "y": 7, "heading": 2, "lapse": True, "model": model}
    vehicle = run(TRAJECTORY, as_action(path(KNOTS)), speed, **options, **ONCE)
    gap = vehicle.x + 1j * vehicle.y - (5 + 7j + np.exp(2j) * path(TIME))
    assert np.abs(gap[:40]).max() < error
    assert abs(vehicle.speed[-1]) < 1e-6


def test_a_trajectory_can_stop_and_can_reverse():
    braking = np.minimum(KNOTS, 2.5)
    vehicle = run(TRAJECTORY, as_action(10 * braking - 2 * braking**2 + 0j), 10, **ONCE)
    assert vehicle.x[-1] == pytest.approx(12.5, abs=0.03)
    driven = run(RATE, [0, 0.05], -1.5, max_reverse_speed=3)
    path = (driven.x + 1j * driven.y)[:40]
    vehicle = run(TRAJECTORY, as_action(path[4::5]), -1.5, max_reverse_speed=3, **ONCE)
    gap = (vehicle.x + 1j * vehicle.y)[:40] - path
    assert abs(driven.heading[39]) > 0.2
    assert np.abs(gap).max() < 0.1


@pytest.mark.parametrize("space", [RELATIVE, TRAJECTORY], ids=["pose", "trajectory"])
def test_a_target_under_a_parked_car_has_a_finite_gradient(space):
    def asked(action):
        vehicle, _ = car()
        memory = space.begin(None, vehicle, space.initial_memory(vehicle), action)
        control, _ = space.to_control(None, vehicle, memory, action, DT)
        return control.acceleration + control.steering

    assert np.isfinite(jax.jit(jax.grad(asked))(jnp.zeros(space.spec.shape))).all()


def test_choices_have_labels_that_tell_them_apart():
    for space in (DiscreteActions(), LaneActions(), LANE):
        assert tuple(len(set(labels)) for labels in space.spec.labels) == space.spec.branches
    acceleration, steering = DiscreteActions().spec.labels
    assert (acceleration[0], steering[6], steering[12]) == ("brake 100%", "straight", "left 100%")


def test_bad_settings_are_refused_by_name():
    for name, key in (("trajectory", "points"), ("pose", "horizon"), ("jerk", "max_jerk")):
        with pytest.raises(jaxsim.InputError, match=key):
            jaxsim.make("straight", action={"name": name, key: 0})


def test_the_env_follows_a_plan_through_a_decision_period():
    env = jaxsim.make("straight", action=RELATIVE, decision_period=10, sensors=[])
    state, _ = env.reset(KEY, jaxsim.Start(x=50, y=0, speed=10))
    vehicles = play(env, state, np.float32([[[10, 0.3, 0]]] * 3))[0].vehicles
    places, headings = np.r_[50, (vehicles.x + 1j * vehicles.y)[:, 0]], vehicles.heading[:-1, 0]
    moves = np.diff(places) * np.exp(-1j * np.r_[0, headings])
    np.testing.assert_allclose(moves, 10 + 0.3j, atol=0.05)
