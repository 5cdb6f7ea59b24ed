import numpy as np
import pytest

from jaxsim.actions import SmoothActions
from tests.actions.rig import DT, on_intent, run

SPACE, COAST = SmoothActions(), 7


@pytest.mark.parametrize("speed", [6, 15, 35])
def test_an_action_means_the_same_sideways_acceleration_at_any_speed(speed):
    car = run(SPACE, [COAST, 0.5], speed)
    assert speed * np.diff(np.unwrap(car.heading))[-1] / DT == pytest.approx(3, rel=1e-3)


def test_the_levels_span_the_vehicles_limits_and_are_fine_near_coasting():
    pushes = [run(SPACE, [level, 0], 20).acceleration[0] for level in (-1, *range(15))]
    assert np.take(pushes, [0, 1, 1 + COAST, -1]) == pytest.approx([0, -8, 0, 3], abs=1e-3)
    assert (np.diff(pushes[1:]) > 0).all()
    assert np.abs(np.diff(pushes[COAST : COAST + 3])).max() < 0.6


def test_the_wheels_stay_still_at_a_standstill():
    flicks = np.c_[np.zeros(120), np.resize([1, -1], 120)]
    assert (run(SPACE, flicks, 0, steering=0.1).steering == np.float32(0.1)).all()


def test_the_autopilot_reaches_its_lane_and_speed_and_stands_on_the_brake():
    car = on_intent(SPACE, 12.0, 8, period=3, y=1.0)
    assert (car.speed[-1], car.y[-1]) == pytest.approx((12, 0), abs=0.25)
    assert on_intent(SPACE, 0.0, 5, period=3).speed[-1] == 0
