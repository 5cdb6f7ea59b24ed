import jax
import jax.numpy as jnp
import numpy as np
import pytest

from benchmarks.validation.manoeuvres import (
    COMMONROAD_CARS,
    DEFAULTS,
    DT,
    MANOEUVRES,
    STEPS,
    Manoeuvre,
    against_commonroad,
    car,
    drive,
    mass_acceleration,
)
from jaxsim.vehicles import Control, KinematicBicycle, SingleTrack

G = 9.81
TIME = np.arange(1, STEPS + 1) * DT
DYNAMIC, KINEMATIC = SingleTrack(), KinematicBicycle()


def run(speed, push, angle, model=DYNAMIC, **changes):
    """With `steering=angle` it starts in the turn; otherwise the wheels take a second."""
    controls = Manoeuvre(speed, push, angle).controls()
    if "steering" in changes:
        controls = controls.replace(steering=jnp.full(STEPS, angle, jnp.float32))
    values = DEFAULTS | {"speed": speed, "steering": 0} | changes
    return jax.device_get(drive(model, controls, {k: float(x) for k, x in values.items()}))


@pytest.mark.parametrize("name", MANOEUVRES)
@pytest.mark.parametrize("make", COMMONROAD_CARS)
def test_matches_commonroad_in_the_linear_range(make, name):
    gap, sideways = against_commonroad(COMMONROAD_CARS[make], MANOEUVRES[name])
    assert gap < 0.01
    assert 0.25 * G < sideways < 0.41 * G


@pytest.mark.parametrize(("mass", "understeer"), [(1500, 0), (1500, 0.5), (3000, 0.5)])
def test_a_steady_turn_follows_the_understeer_gradient(mass, understeer):
    vehicle, chassis = run(25, 0, 0.01, mass=mass, understeer=understeer, mass_height=0)
    front = 250e3 / (0.55 + 0.45 * (1 + understeer))
    gradient = mass / front * (1 - 1 / (1 + understeer))
    yaw_rate = 25 * 0.01 / (2.7 + gradient * 25**2)
    assert chassis.yaw_rate[-1] == pytest.approx(yaw_rate, rel=2e-3)
    assert chassis.lateral_acceleration[-1] == pytest.approx(25 * yaw_rate, rel=2e-3)
    np.testing.assert_allclose(vehicle.speed, 25, atol=1e-4)


@pytest.mark.parametrize("friction", [0.1, 0.4, 0.8])
def test_it_slides_at_the_friction_limit(friction):
    turning = mass_acceleration(*run(25, 0, 0.15, friction=friction)) / (friction * G)
    assert 0.97 < turning.imag.max() <= np.abs(turning).max() < 1.01
    braking = mass_acceleration(*run(25, -8, 0.15, friction=friction)) / (friction * G)
    assert 0.99 < np.abs(braking).max() < 1.01
    assert braking.imag.max() > 0.3
    assert braking.real.min() < -0.7


@pytest.mark.parametrize(("speed", "friction"), [(4, 0.1), (13, 0.3), (30, 1.0)])
def test_it_stops_in_the_textbook_distance(speed, friction):
    vehicle, _ = run(speed, -8, 0, friction=friction)
    assert vehicle.x[-1] == pytest.approx(speed**2 / (2 * min(8, friction * G)), rel=1e-3)
    assert vehicle.speed[-1] == 0 == vehicle.speed.min()


def test_grip_and_power_limit_acceleration():
    np.testing.assert_allclose(run(0, 3, 0, friction=0.1)[0].speed, 0.1 * G * TIME, rtol=1e-3)
    vehicle, _ = run(20, 3, 0, power=50e3, mass=2000)
    np.testing.assert_allclose(2000 * (vehicle.speed**2 - 20**2) / 2, 50e3 * TIME, rtol=2e-3)


def test_the_vehicles_limits_hold():
    vehicle, _ = run(1, 9, 9, max_speed=4, max_steering_rate=0.5)
    np.testing.assert_allclose(vehicle.speed, np.minimum(1 + 3 * TIME, 4), atol=1e-4)
    np.testing.assert_allclose(vehicle.steering, np.minimum(0.5 * TIME, 0.6), atol=1e-5)


def test_braking_loads_the_front_and_tightens_a_turn():
    high, flat = (run(20, -3, 0.02, mass_height=x)[1] for x in (0.8, 0))
    assert high.load_shift[10] == pytest.approx(-3 * 0.8 / (G * 2.7), rel=0.01)
    assert high.yaw_rate[10] > 1.1 * flat.yaw_rate[10]


@pytest.mark.parametrize(("speed", "push"), [(0, 0.2), (0, -1), (1, -0.5), (0.01, 0)])
def test_at_a_crawl_and_in_reverse_it_is_the_kinematic_bicycle(speed, push):
    (ours, chassis), (theirs, _) = (
        run(speed, push, 0.5, model, max_reverse_speed=1) for model in (DYNAMIC, KINEMATIC)
    )
    for name in ("x", "y", "heading", "speed"):
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), atol=0.01)
    turning, expected = DYNAMIC.turning(ours, chassis), KINEMATIC.turning(theirs, None)
    np.testing.assert_allclose(turning.yaw_rate, expected.yaw_rate, atol=3e-3)
    np.testing.assert_allclose(turning.lateral_speed, expected.lateral_speed, atol=3e-3)


def test_a_parked_car_stays_put_while_its_wheels_turn():
    vehicle, _ = run(0, -8, 0.6)
    assert not (vehicle.x.any())
    assert not (vehicle.y.any())
    assert not (vehicle.heading.any())


@pytest.mark.parametrize(("speed", "angle"), [(5, 0.3), (25, 0.015), (-4, 0.3)])
def test_a_car_that_is_put_down_in_a_turn_carries_on_in_it(speed, angle):
    _, chassis = run(speed, 0, angle, steering=angle, max_reverse_speed=5)
    first = DYNAMIC.initial_chassis(*car(speed=speed, steering=angle))
    np.testing.assert_allclose(chassis.yaw_rate, first.yaw_rate, rtol=0.02)
    np.testing.assert_allclose(chassis.slip, first.slip, atol=3e-3)


def test_the_brakes_stop_a_car_that_has_spun():
    vehicle, _ = run(30, -8, 0.1, understeer=-0.3)
    assert vehicle.speed.min() < -5
    assert vehicle.speed[-1] == 0
    assert np.abs(vehicle.acceleration).max() < 1.1 * G


@pytest.mark.parametrize("dt", [0.03, 1.0])
def test_any_car_is_stable_under_any_steering(dt):
    random, count, steps = np.random.default_rng(0), 300, round(8 / dt)

    def drawn(low, high):
        return random.uniform(low, high, count).astype(np.float32)

    mass, wheelbase, friction = np.exp(drawn(5, 10.5)), drawn(1.3, 7), drawn(0.1, 1.5)
    start = drawn(-10, 40) * (drawn(0, 1) > 0.2)
    table = {"mass": mass, "wheelbase": wheelbase, "friction": friction, "speed": start}
    table |= {"cornering_stiffness": mass * drawn(30, 500), "front_load": drawn(0.25, 0.75)}
    table |= {"mass_height": wheelbase * drawn(0, 0.35), "dynamic_index": drawn(0.4, 2.5)}
    table |= {"understeer": drawn(-0.3, 1)}
    angles = random.uniform(-0.6, 0.6, (count, 8))[:, np.arange(steps) * 8 // steps]
    controls = Control(np.full((count, steps), -4, np.float32), np.float32(angles))
    vehicle, chassis = jax.device_get(
        jax.vmap(lambda *one: drive(DYNAMIC, *one, dt))(controls, table)
    )

    a, b = vehicle.wheelbase * (1 - chassis.front_load), vehicle.wheelbase * chassis.front_load
    velocity = vehicle.speed * np.exp(1j * chassis.slip) + 1j * (b - a) / 2 * chassis.yaw_rate
    energy = np.abs(velocity) ** 2 + chassis.dynamic_index * a * b * chassis.yaw_rate**2
    assert (np.diff(energy) < 1e-3).all()
    had_time = np.abs(start) / np.minimum(4, friction * G) < 4
    assert had_time.sum() > 100
    assert energy[had_time, -1].max() < 1e-8
    if dt < 0.1:
        covered = np.hypot(np.diff(vehicle.x), np.diff(vehicle.y))
        speed = np.abs(vehicle.speed)
        np.testing.assert_allclose(covered / dt, (speed[:, 1:] + speed[:, :-1]) / 2, atol=0.1)
