"""The default model, measured from the positions that it gives."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxsim
from jaxsim import training
from jaxsim.actions import DiscreteActions
from jaxsim.policies.policy import check_fits
from jaxsim.vehicles import Control, FrictionCircle, KinematicBicycle
from tests.support import KEY, on_autopilot, play, repeat

G = 9.81


@pytest.fixture(scope="module")
def env():
    return jaxsim.make("straight", action="continuous", sensors=[], ends={"off_road": False})


def at(env, speed):
    return env.reset(KEY, jaxsim.Start(x=50.0, y=0.0, heading=0.0, speed=float(speed)))[0]


def car(env, speed, friction=1.0):
    one = jax.tree.map(lambda x: x[0], at(env, speed).vehicles)
    return one.replace(x=jnp.float32(0), friction=jnp.float32(friction))


def accelerations(x, y, axis=0):
    return np.abs(np.diff(np.float64(x) + 1j * np.float64(y), 2, axis=axis)) / 0.1**2


@jax.jit(static_argnums=0)
@lambda f: jax.vmap(f, (None, None, 0))
def driven(model, vehicle, controls):
    def step(vehicle, control):
        vehicle = model.advance(vehicle, None, Control(*control), 0.1)[0]
        return vehicle, vehicle

    return jax.lax.scan(step, vehicle, controls)[1]


@pytest.mark.parametrize("friction", [1.0, 0.4])
def test_full_lock_at_25_metres_a_second_runs_wide_on_the_circle(env, friction):
    env = env.replace(params=env.params.replace(vehicle={"friction": friction}))
    cars = play(env, at(env, 25), repeat([0.0, 1.0], 60))[0].vehicles
    np.testing.assert_allclose(accelerations(cars.x, cars.y), friction * G, rtol=0.003)
    turned = np.unwrap(cars.heading[:, 0])[-1]
    assert 25 * 6 / turned == pytest.approx(25**2 / (friction * G), rel=0.02)


@pytest.mark.parametrize("friction", [1.0, 0.2])
@pytest.mark.parametrize("speed", [3, 7, 25, 48])
def test_no_controls_leave_the_circle(env, speed, friction):
    choices = np.random.default_rng(0).choice([-1, 0, 0.1, 1], (200, 12, 2))
    controls = np.float32(np.repeat(choices, 4, axis=1) * [8, 0.6])
    cars = driven(FrictionCircle(), car(env, speed, friction), controls)
    assert 0.97 < accelerations(cars.x, cars.y, axis=1).max() / (friction * G) < 1.005


def test_within_the_grip_it_is_the_kinematic_bicycle(env):
    time = np.arange(48) / 10
    controls = np.float32([np.c_[np.cos(time), 0.08 * np.sin(time)]])
    ours, theirs = (driven(x(), car(env, 10), controls) for x in (FrictionCircle, KinematicBicycle))
    np.testing.assert_allclose([ours.x, ours.y], [theirs.x, theirs.y], atol=1e-5)


def test_a_swerve_leaves_grip_for_the_brakes(env):
    cars = driven(FrictionCircle(), car(env, 25), np.float32([[[-8, 0.6]] * 48]))
    np.testing.assert_allclose(cars.acceleration[0, :15], -8 * G / np.hypot(8, G), rtol=1e-3)


@pytest.mark.parametrize("control", [(0.0, 0.0), (1.0, 0.01), (-6.0, 0.5)])
@pytest.mark.parametrize("speed", [0, 20])
def test_gradients_match_differences_at_the_limit_too(env, speed, control):
    def reach(control):
        end = driven(FrictionCircle(), start, jnp.tile(control, (1, 12, 1)))
        return end.x[0, -1] + end.y[0, -1]

    start, control = car(env, speed), np.float32(control)
    slope = jax.grad(reach)(control)
    assert np.isfinite(slope).all()
    for size, step, found in zip((2e-2, 1e-3), np.eye(2, dtype="f4"), slope, strict=True):
        difference = (reach(control + size * step) - reach(control - size * step)) / (2 * size)
        assert not speed or float(found) == pytest.approx(float(difference), rel=0.02, abs=0.02)


@pytest.mark.parametrize("speed", [2, 14, 36])
def test_discrete_steering_is_fine_and_full_at_any_speed(env, speed):
    vehicle = car(env, speed)
    angles = np.array(
        [
            DiscreteActions().to_control(None, vehicle, None, jnp.array([3, x]), 0.1)[0].steering
            for x in range(7, 13)
        ]
    )
    sideways = speed**2 * np.tan(angles) / 2.7
    assert sideways[0] < 0.15
    assert (sideways < 4).sum() >= 4
    assert angles[-1] == pytest.approx(0.6) if speed == 2 else sideways[-1] >= G


def test_the_kinematic_model_keeps_bins_that_span_the_lock():
    env = jaxsim.make("straight", dynamics="kinematic", sensors=[])
    assert env.action_space == DiscreteActions(speed_sensitive=False)
    policy = training.Policy.untrained(env := jaxsim.make("straight", dynamics="kinematic"), KEY)
    with pytest.warns(UserWarning, match="action.speed_sensitive = false, not true"):
        check_fits(policy, jaxsim.make("straight"))


@pytest.mark.parametrize("action", ["discrete", "lane"])
def test_the_autopilot_and_the_lane_controller_slow_down_on_ice(action):
    env = jaxsim.make("figure-eight", action=action, sensors=[], vehicle={"friction": [0.1, 0.3]})
    cars, events = on_autopilot(env, 32, 500)
    assert not events.off_road.any()
    assert not events.wrong_way.any()
    assert np.abs(cars.offset).max() < 1
    assert cars.speed.mean(axis=1).min() > 3
