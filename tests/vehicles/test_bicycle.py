import jax
import numpy as np
import pytest
from scipy.integrate import solve_ivp
from vehiclemodels.parameters_vehicle2 import parameters_vehicle2
from vehiclemodels.utils.vehicle_dynamics_ks_cog import vehicle_dynamics_ks_cog

import jaxsim
from tests.support import KEY, play, repeat


@pytest.fixture(scope="module")
def env():
    return jaxsim.make(
        "straight", action="continuous", dynamics="kinematic", ends={"off_road": False}
    )


def begin(env, speed):
    return env.reset(KEY, jaxsim.Start(x=50, y=0, heading=0, speed=speed))[0]


@pytest.mark.parametrize(
    ("speed", "push", "lock"), [(3, 0.2, 1.0), (12, 0.1, 0.2), (30, -0.3, 0.03)]
)
def test_matches_commonroad(env, speed, push, lock):
    time = np.arange(50) * env.dt
    actions = np.c_[np.full(50, push), lock * np.sin(1.5 * time)]
    ours = play(env, begin(env, speed), np.float32(actions)[:, None])[0].vehicles

    car = parameters_vehicle2()
    car.a = car.b = 2.7 / 2
    car.steering.v_min, car.steering.v_max = -1.0, 1.0
    state, theirs = np.array([50, 0, 0, speed, 0.0]), []
    for push, steer in actions:
        inputs = [(steer * 0.6 - state[2]) / env.dt, push * (3 if push > 0 else 8)]
        slope = lambda _, x, inputs=inputs: vehicle_dynamics_ks_cog(x, inputs, car)  # noqa: E731
        state = solve_ivp(slope, (0, env.dt), state, rtol=1e-9, atol=1e-9).y[:, -1]
        theirs.append(state)
    x, y, steering, speed, heading = np.transpose(theirs)
    assert np.abs(y).max() > 5
    assert np.hypot(ours.x[:, 0] - x, ours.y[:, 0] - y).max() < 0.02
    np.testing.assert_allclose(ours.steering[:, 0], steering, atol=1e-5)
    np.testing.assert_allclose(ours.speed[:, 0], speed, atol=1e-3)
    np.testing.assert_allclose(np.unwrap(ours.heading[:, 0]), heading, atol=2e-3)


def test_limits_hold(env):
    env = env.replace(
        params=env.params.replace(vehicle={"max_speed": 12.0, "max_steering_rate": 0.5})
    )
    vehicles = play(env, begin(env, 10), repeat([9.0, 9.0], 50))[0].vehicles
    time = np.arange(1, 51) * env.dt
    np.testing.assert_allclose(vehicles.speed[:, 0], np.minimum(10 + 3 * time, 12), atol=1e-4)
    np.testing.assert_allclose(vehicles.steering[:, 0], np.minimum(0.5 * time, 0.6), atol=1e-5)


def test_braking_stops_in_the_textbook_distance_and_reverses_only_if_allowed(env):
    vehicles = play(env, begin(env, 10.3), repeat([-1.0, 0.0], 50))[0].vehicles
    assert vehicles.x[-1, 0] - 50 == pytest.approx(10.3**2 / 16, abs=1e-3)
    assert vehicles.speed.min() == 0
    env = env.replace(params=env.params.replace(vehicle={"max_reverse_speed": 2.0}))
    vehicles = play(env, begin(env, 0), repeat([-1.0, 0.0], 50))[0].vehicles
    assert vehicles.x[-1, 0] - 50 == pytest.approx(-(2 * 5 - 2**2 / 16), abs=1e-3)


def test_gradients_flow_through_a_step_even_at_rest(env):
    def reach(action, state):
        return env.step(state, action)[0].vehicles.x[0]

    slope = jax.jit(jax.grad(reach))
    assert slope(np.float32([[0.5, 0]]), begin(env, 5))[0, 0] == pytest.approx(
        3 * env.dt**2 / 2, rel=1e-3
    )
    assert np.isfinite(slope(np.float32([[0, 0]]), begin(env, 0))).all()
