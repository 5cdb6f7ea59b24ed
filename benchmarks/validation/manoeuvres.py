"""Drives a car with no road, and CommonRoad's single-track model beside it. Tests use it too."""

from dataclasses import fields
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy.integrate import solve_ivp
from vehiclemodels.vehicle_dynamics_st import vehicle_dynamics_st
from vehiclemodels.vehicle_parameters import setup_vehicle_parameters

from jaxsim.scenario.settings import VehicleSettings
from jaxsim.vehicles import Control, Dynamics, SingleTrack, Vehicles
from jaxsim.vehicles.single_track import GRAVITY

DT, STEPS = 0.1, 50
DEFAULTS = {name: low for name, (low, _) in VehicleSettings().model_dump(exclude={"mix"}).items()}
COMMONROAD_CARS = {"Ford Escort": 1, "BMW 320i": 2, "VW Vanagon": 3}  # its truck has no mass


class Manoeuvre(NamedTuple):
    speed: float
    acceleration: float
    steering: float  # the widest angle
    frequency: float = 0.0  # Hz; with none, the wheels turn over one second and stay there

    def controls(self, dt: float = DT) -> Control:
        time = np.arange(1, round(DT * STEPS / dt) + 1) * dt
        shape = np.sin(2 * np.pi * self.frequency * time) if self.frequency else np.minimum(time, 1)
        return Control(
            jnp.full(len(time), self.acceleration, jnp.float32),
            jnp.asarray(self.steering * shape, jnp.float32),
        )


# Each peaks at 0.3 to 0.4 g sideways, which is the top of the tyres' linear range.
MANOEUVRES = {
    "slow turn": Manoeuvre(6, 0, 0.18),
    "steady turn": Manoeuvre(15, 0, 0.04),
    "fast turn": Manoeuvre(30, 0, 0.01),
    "lane change": Manoeuvre(25, 0, 0.015, 0.25),
    "slalom": Manoeuvre(15, 0, 0.045, 0.5),
    "braking in a turn": Manoeuvre(20, -2.5, 0.022),
    "accelerating in a turn": Manoeuvre(10, 1.5, 0.033),
}


def car(**changes: Any) -> tuple[Vehicles, dict[str, jax.Array]]:
    """A default car at the origin, and its `[vehicle]` table. `changes` may be to either."""
    table = {name: jnp.asarray(x, jnp.float32) for name, x in (DEFAULTS | changes).items()}
    zero = jnp.zeros((), jnp.float32)
    return Vehicles(**{x.name: table.get(x.name, zero) for x in fields(Vehicles)}), table


@jax.jit(static_argnames=("model", "dt"))
def drive(
    model: Dynamics, controls: Control, changes: dict[str, Any], dt: float = DT
) -> tuple[Vehicles, Any]:
    """The vehicle and its chassis after each control."""

    def tick(now: tuple[Vehicles, Any], control: Control) -> tuple[Any, Any]:
        after = model.advance(*now, control, dt)
        return after, after

    vehicle, table = car(**changes)
    return jax.lax.scan(tick, (vehicle, model.initial_chassis(vehicle, table)), controls)[1]


def against_commonroad(number: int, manoeuvre: Manoeuvre, dt: float = DT) -> tuple[float, float]:
    """The widest gap between the two centres of mass, as a part of the distance travelled; and
    CommonRoad's highest lateral acceleration."""
    theirs = setup_vehicle_parameters(number)
    wheelbase = theirs.a + theirs.b
    same_car = {
        "speed": manoeuvre.speed,
        "wheelbase": wheelbase,
        "mass": theirs.m,
        "friction": theirs.tire.p_dy1,
        "power": theirs.m * theirs.longitudinal.a_max * theirs.longitudinal.v_switch,
        "cornering_stiffness": -theirs.tire.p_ky1 * theirs.m * GRAVITY,
        "front_load": theirs.b / wheelbase,
        "mass_height": theirs.h_s,
        "dynamic_index": theirs.I_z / (theirs.m * theirs.a * theirs.b),
        "understeer": 0,
        "max_steering_rate": theirs.steering.v_max,
    }
    controls = manoeuvre.controls(dt)
    ours, _ = jax.device_get(
        drive(SingleTrack(), controls, {name: float(x) for name, x in same_car.items()}, dt)
    )

    mass_ahead = wheelbase / 2 - theirs.a
    states, sideways = [np.array([mass_ahead, 0, 0, manoeuvre.speed, 0, 0, 0])], []
    for steering in np.asarray(controls.steering, float):
        inputs = [(steering - states[-1][2]) / dt, manoeuvre.acceleration]
        solved = solve_ivp(_slope, (0, dt), states[-1], args=(inputs, theirs), rtol=1e-9, atol=1e-9)
        states.append(solved.y[:, -1])
        slope = _slope(0, states[-1], inputs, theirs)
        sideways.append(states[-1][3] * (slope[4] + slope[6]))
    path = np.array([x + 1j * y for x, y, *_ in states])
    gap = np.abs(ours.x + 1j * ours.y + mass_ahead * np.exp(1j * ours.heading) - path[1:])
    return gap.max() / np.abs(np.diff(path)).sum(), np.abs(sideways).max()


def mass_acceleration(vehicles: Vehicles, chassis: Any, dt: float = DT) -> np.ndarray:
    """Of the centre of mass, from its positions alone: ahead + i × left, along the last axis."""
    facing = np.exp(1j * np.asarray(vehicles.heading, float))
    centre = np.asarray(vehicles.x, float) + 1j * np.asarray(vehicles.y, float)
    centre += np.asarray(vehicles.wheelbase * (chassis.front_load - 0.5)) * facing
    return np.diff(centre, 2) / dt**2 / facing[..., 1:-1]


def _slope(_: float, state: np.ndarray, inputs: list[float], parameters: Any) -> list[float]:
    return vehicle_dynamics_st(state, inputs, parameters)
