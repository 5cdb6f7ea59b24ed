import jax
import jax.numpy as jnp
import numpy as np
import pytest

from benchmarks.validation import gradients
from benchmarks.validation.manoeuvres import DT, STEPS, drive
from jaxsim.vehicles import Control, KinematicBicycle, SingleTrack

MODELS = [KinematicBicycle(), SingleTrack()]


@jax.jit(static_argnames="model")
@jax.value_and_grad
def reach(given, model):
    push, angle, speed, friction = given
    controls = Control(jnp.full(STEPS, push), jnp.full(STEPS, angle))
    vehicle, _ = drive(model, controls, {"speed": speed, "friction": friction})
    return vehicle.x[-1] + vehicle.y[-1]


@pytest.mark.parametrize("model", MODELS, ids=str)
@pytest.mark.parametrize(
    "given",
    [(0.5, 0.03, 12, 1), (-2, 0.25, 6, 1), (-0.5, 0.08, 15, 0.3)],
    ids=["gripping", "stopping", "sliding"],
)
def test_a_models_gradient_matches_finite_differences(model, given):
    given, nudges = np.float32(given), np.diag(np.float32([0.02, 0.001, 0.05, 0.003]))
    changes = [reach(given + x, model)[0] - reach(given - x, model)[0] for x in nudges]
    differences = np.array(changes) / 2 / nudges.diagonal()
    np.testing.assert_allclose(reach(given, model)[1], differences, rtol=0.01, atol=0.02)


@pytest.mark.parametrize("model", MODELS, ids=str)
def test_a_car_at_rest_has_the_gradient_of_one_that_sets_off(model):
    seconds = STEPS * DT
    slope = reach(np.float32([0, 0, 0, 1]), model)[1]
    np.testing.assert_allclose(slope, [seconds**2 / 2, 0, seconds, 0], atol=1e-3)
    assert np.isfinite(reach(np.float32([-8, 0.6, 0, 1]), model)[1]).all()


@pytest.fixture(scope="module")
def env():
    return gradients.two_cars("dynamic")


def test_a_rollouts_gradient_matches_finite_differences(env):
    assert gradients.against_finite_differences(env) < 0.005


def test_it_is_finite_at_rest_and_zero_once_an_agent_has_finished(env):
    state = gradients.started(env, speed=0, leaving=True)
    actions = np.zeros((gradients.STEPS, 2, 2), np.float32)
    (_, cars), gradient = jax.device_get(gradients.cost_and_gradient(actions, env, state, 1.0))
    last = cars.active[:, 1].sum()
    assert not cars.speed[:, 0].any()
    assert 0 < last < 10
    assert np.isfinite(gradient).all()
    assert (gradient[:, 0, 0] < 0).all()
    assert gradient[:last, 1].all()
    assert not gradient[last + 1 :, 1].any()


def test_gradient_descent_changes_lane(env):
    cars = gradients.descend(env)
    assert cars.active[:, 0].all()
    assert env.road.lane_ids[cars.lane[-1, 0]] == "road_2"
    np.testing.assert_allclose(cars.y[-10:, 0], gradients.LANE, atol=0.1)
    assert abs(cars.heading[-1, 0]) < 0.01
