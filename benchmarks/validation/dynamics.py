"""The dynamic model against CommonRoad and the friction limit, and gradients through both models.

python -m benchmarks.validation.dynamics
"""

import jax
import numpy as np

from benchmarks.validation import gradients
from benchmarks.validation.manoeuvres import (
    COMMONROAD_CARS,
    MANOEUVRES,
    Manoeuvre,
    against_commonroad,
    drive,
    mass_acceleration,
)
from jaxsim.vehicles import SingleTrack
from jaxsim.vehicles.single_track import GRAVITY


def linear_range() -> None:
    print(f"Widest gap to CommonRoad in 5 s, over the distance: {', '.join(COMMONROAD_CARS)}")
    for name, manoeuvre in MANOEUVRES.items():
        gaps, peaks = zip(
            *(against_commonroad(number, manoeuvre) for number in COMMONROAD_CARS.values()),
            strict=True,
        )
        shown = "  ".join(f"{gap:.3%}" for gap in gaps)
        print(f"  {name:23} {shown}  at up to {max(peaks) / GRAVITY:.2f} g")


def friction_limit() -> None:
    print("Peak acceleration over friction × g, from positions; stopping distance over v² / 2a")
    for friction in (0.1, 0.3, 0.7, 1.0):
        grip = friction * GRAVITY

        def run(manoeuvre: Manoeuvre, friction: float = friction) -> tuple:
            changes = {"speed": float(manoeuvre.speed), "friction": friction}
            return jax.device_get(drive(SingleTrack(), manoeuvre.controls(), changes))

        sideways = np.abs(mass_acceleration(*run(Manoeuvre(25, 0, 0.15))).imag).max() / grip
        total = np.abs(mass_acceleration(*run(Manoeuvre(25, -8, 0.15)))).max() / grip
        braking = min(grip, 8)
        stop = run(Manoeuvre(4 * braking, -8, 0))[0].x[-1] / (8 * braking)
        print(
            f"  friction {friction}: sideways {sideways:.4f}, braking in a turn {total:.4f}, "
            f"stopping {stop:.4f}"
        )


def through_a_rollout(dynamics: str) -> None:
    env = gradients.two_cars(dynamics)
    error, cars = gradients.against_finite_differences(env), gradients.descend(env)
    print(
        f"{dynamics}: gradients differ from finite differences by {error:.3%}; descent ends "
        f"{abs(cars.y[-1, 0] - gradients.LANE):.3f} m and {abs(cars.heading[-1, 0]):.4f} rad "
        "from the next lane's centreline"
    )


if __name__ == "__main__":
    linear_range()
    friction_limit()
    through_a_rollout("kinematic")
    through_a_rollout("dynamic")
