"""The dynamic single-track model: saturating tyres, a friction circle and load transfer."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import ceil

import jax.numpy as jnp
from flax import struct

from jaxsim.ops import Index, Scalar, Values, cos_sin, materialise, repeat, take, wrap_angle
from jaxsim.vehicles import bicycle, limits
from jaxsim.vehicles.dynamics import Dynamics, Turning
from jaxsim.vehicles.limits import GRAVITY
from jaxsim.vehicles.state import Control, Vehicles

LONGEST_SUBSTEP = 0.025  # seconds
LEAST_LOAD = 0.02  # of the weight; no axle lifts off
CRAWL = 1e-4  # m/s; below about this, the direction of travel is the one that the wheels point in
STIFFEST = 1e-4  # seconds; the least compliance, which keeps gradients finite at rest
PARAMETERS = (
    "mass",
    "friction",
    "power",
    "cornering_stiffness",
    "front_load",
    "mass_height",
    "dynamic_index",
    "understeer",
)


class Chassis(struct.PyTreeNode):
    """What the dynamic model knows beyond `Vehicles`. In `state.chassis`, each is `[agents]`."""

    yaw_rate: Values
    slip: Values  # from the heading to the line that the centre of the box moves along; within ±π/2
    lateral_acceleration: Values  # of the centre of the box
    load_shift: Values  # the share of the weight that has moved to the rear axle

    mass: Values  # kg
    friction: Values
    power: Values  # W
    cornering_stiffness: Values  # N/rad, of both axles together at rest
    front_load: Values  # the front axle's share of the weight at rest
    mass_height: Values
    dynamic_index: Values  # yaw inertia over (mass × the distances from its centre to each axle)
    understeer: Values  # how much stiffer the rear tyres are than the front, for the same load


class _Motion(struct.PyTreeNode):
    """How the centre of the box moves: at `speed` along (cos, sin) in the vehicle's frame."""

    speed: Values
    cos: Values
    sin: Values
    yaw_rate: Values
    lateral_acceleration: Values
    load_shift: Values


class _Axle(struct.PyTreeNode):
    """An axle in its wheels' own frame. Its forces are for each kilogram of the vehicle."""

    rolling_speed: Values
    sliding_speed: Values  # to the left
    stiffness: Values  # m/s² for each radian of slip
    grip: Values  # m/s²: the radius of the friction circle


class _Progress(struct.PyTreeNode):
    """Sums over a step. They start from zero, so that large coordinates cost no precision."""

    x: Values
    y: Values
    heading: Values
    speed: Values


@dataclass(frozen=True)
class SingleTrack(Dynamics):
    """A rigid body on two axles, which slides when its tyres run out of grip."""

    def initial_chassis(self, vehicle: Vehicles, drawn: Mapping[str, Scalar]) -> Chassis:
        """Returns the steady turn that the speed and steering give, as far as the grip allows."""
        speed, zero = vehicle.speed, jnp.zeros_like(vehicle.speed)
        parameters = {name: zero + drawn[name] for name in PARAMETERS}
        chassis = Chassis(zero, zero, zero, zero, **parameters)
        front, rear = _split_stiffness(chassis)
        cos, sin = cos_sin(vehicle.steering)
        squared = speed * jnp.abs(speed)
        length = jnp.maximum(
            vehicle.wheelbase + (1 / front - 1 / rear) * squared, vehicle.wheelbase / 2
        )
        most = chassis.friction * GRAVITY / jnp.maximum(speed**2, 1e-6)
        curvature = limits.clamp(sin / cos / length, -most, most)
        slip = jnp.arctan(curvature * (vehicle.wheelbase / 2 - squared / rear))
        forward = speed * cos_sin(slip)[0]
        return chassis.replace(
            yaw_rate=forward * curvature, slip=slip, lateral_acceleration=forward**2 * curvature
        )

    def advance(
        self, vehicle: Vehicles, chassis: Chassis, control: Control, dt: float
    ) -> tuple[Vehicles, Chassis]:
        count = ceil(dt / LONGEST_SUBSTEP - 1e-6)
        steering = limits.limit_steering(vehicle, control, dt)
        push = limits.limit_acceleration(vehicle, control.acceleration)
        steering, push = materialise((steering, push))

        def substep(number: Index, carry: tuple[_Motion, _Progress]) -> tuple[_Motion, _Progress]:
            (before, progress), part = carry, take(parts, number)
            wheels = vehicle.steering + part * (steering - vehicle.steering)
            after = _accelerate(vehicle, chassis, before, wheels, push, dt / count)
            return after, _integrate(progress, vehicle.heading, before, after, dt / count)

        zero = jnp.zeros_like(vehicle.speed)
        cos, sin = cos_sin(chassis.slip)
        start = _Motion(vehicle.speed, cos, sin, chassis.yaw_rate, zero, chassis.load_shift)
        parts = jnp.arange(1, count + 1, dtype=zero.dtype) / count
        end, gained = repeat(substep, (start, _Progress(zero, zero, zero, zero)), count)
        moved = vehicle.replace(
            x=vehicle.x + gained.x,
            y=vehicle.y + gained.y,
            heading=wrap_angle(vehicle.heading + gained.heading),
            speed=end.speed,
            acceleration=gained.speed / dt,
            steering=steering,
        )
        return moved, chassis.replace(
            yaw_rate=end.yaw_rate,
            slip=jnp.arctan2(end.sin, end.cos),
            lateral_acceleration=end.lateral_acceleration,
            load_shift=end.load_shift,
        )

    def turning(self, vehicle: Vehicles, chassis: Chassis) -> Turning:
        lateral_speed = vehicle.speed * cos_sin(chassis.slip)[1]
        return Turning(chassis.yaw_rate, lateral_speed, chassis.lateral_acceleration)


def _split_stiffness(chassis: Chassis) -> tuple[Values, Values]:
    """Returns each axle's stiffness, in m/s² per radian of slip, if it bore the whole weight."""
    both = chassis.cornering_stiffness / chassis.mass
    front = both / (1 + chassis.understeer * (1 - chassis.front_load))
    return front, front * (1 + chassis.understeer)


def _find_wanted_speed(
    vehicle: Vehicles, chassis: Chassis, speed: Values, push: Values, dt: float
) -> Values:
    """Returns the speed after `dt` seconds, if there were grip enough."""
    most = chassis.power / chassis.mass / jnp.maximum(jnp.abs(speed), 0.1)
    driven = jnp.where(push * speed > 0, limits.clamp(push, -most, most), push)
    wanted = limits.limit_speed(vehicle, speed, speed + driven * dt)
    # A spin can leave it rolling backwards faster than it can reverse. The brakes still work then.
    braked = jnp.minimum(speed - push * dt, -vehicle.max_reverse_speed)
    return jnp.where((speed < -vehicle.max_reverse_speed) & (push < 0), braked, wanted)


def _accelerate(
    vehicle: Vehicles, chassis: Chassis, motion: _Motion, steering: Values, push: Values, dt: float
) -> _Motion:
    """Returns the motion one substep later. The centre of mass moves at u ahead and v left."""
    mass_ahead = vehicle.wheelbase * (chassis.front_load - 0.5)  # of the centre of the box
    r = motion.yaw_rate
    u, v = motion.speed * motion.cos, motion.speed * motion.sin + mass_ahead * r
    wanted = materialise(_find_wanted_speed(vehicle, chassis, motion.speed, push, dt))
    push = (wanted - motion.speed) / dt
    share = chassis.front_load - motion.load_shift
    ahead, left, yaw, spare = _solve_forces(vehicle, chassis, (u, v, r), share, steering, push, dt)

    # The trapezoid rule for the turning of the frame, so that a spin gains no energy.
    mean_r = r + yaw * dt / 2
    du, dv, half = (ahead + mean_r * v) * dt, (left - mean_r * u) * dt, mean_r * dt / 2
    r += yaw * dt
    u += (du + half * dv) / (1 + half**2)
    v += (dv - half * du) / (1 + half**2) - mass_ahead * r
    u, v, r = materialise((u, v, r))

    rolling_cos, rolling_sin = bicycle.compute_slip(steering)
    sign = jnp.where(u < 0, -1, 1).astype(u.dtype)
    cos, sin = sign * u + CRAWL * rolling_cos, sign * v + CRAWL * rolling_sin
    scale = 1 / jnp.sqrt(cos**2 + sin**2 + 1e-16)
    cos, sin = materialise((cos * scale, sin * scale))

    # Spare grip makes up for the drag of cornering, so a control means the same in both models.
    dragged = u * cos + v * sin
    wanted = jnp.where(_has_swung_round(motion, cos, sin), -wanted, wanted)
    speed = limits.clamp(wanted, dragged - spare * dt, dragged + spare * dt)
    ahead += (speed - dragged) / dt * cos
    load_shift = jnp.clip(
        ahead * chassis.mass_height / (GRAVITY * vehicle.wheelbase),
        chassis.front_load - 1 + LEAST_LOAD,
        chassis.front_load - LEAST_LOAD,
    )
    return materialise(_Motion(speed, cos, sin, r, left - mass_ahead * yaw, load_shift))


def _solve_forces(
    vehicle: Vehicles,
    chassis: Chassis,
    velocity: tuple[Values, Values, Values],
    share: Values,
    steering: Values,
    push: Values,
    dt: float,
) -> tuple[Values, Values, Values, Values]:
    """Returns the accelerations ahead, to the left and in yaw, and the grip that is left over.

    The front axle bears `share` of the weight, and does that share of the driving and braking.

    Tyres settle ever faster as a vehicle slows, so their sideways forces are found by backward
    Euler: each opposes its axle's sliding at the end of the substep. At rest that is the kinematic
    bicycle.
    """
    a, b = vehicle.wheelbase * (1 - chassis.front_load), vehicle.wheelbase * chassis.front_load
    inertia, grip = chassis.dynamic_index * a * b, chassis.friction * GRAVITY
    push = materialise(limits.clamp(push, -grip, grip))
    u, v, r = velocity

    cos, sin = cos_sin(steering)
    front_stiffness, rear_stiffness = _split_stiffness(chassis)
    front = _Axle(
        rolling_speed=u * cos + (v + a * r) * sin,
        sliding_speed=(v + a * r) * cos - u * sin,
        stiffness=front_stiffness * share,
        grip=grip * share,
    )
    rear = _Axle(u, v - b * r, rear_stiffness * (1 - share), grip * (1 - share))
    front_push, rear_push = push * share, push * (1 - share)

    # How fast each axle would slide with no sideways forces, and how those forces change that.
    drive_yaw = front_push * sin * a / inertia
    front_slide = front.sliding_speed + dt * (
        (a * drive_yaw - r * u) * cos - (rear_push + r * v) * sin
    )
    rear_slide = rear.sliding_speed + dt * (front_push * sin - b * drive_yaw - r * u)
    on_front = _find_compliance(front) + dt * (1 + (a * cos) ** 2 / inertia)
    on_rear = _find_compliance(rear) + dt * (1 + b**2 / inertia)
    across = dt * cos * (1 - 1 / chassis.dynamic_index)
    front_slide, rear_slide, on_front, on_rear = materialise(
        (front_slide, rear_slide, on_front, on_rear)
    )
    scale = 1 / (on_front * on_rear - across**2)
    front_side = (across * rear_slide - on_rear * front_slide) * scale
    rear_side = (across * front_slide - on_front * rear_slide) * scale

    front_push, front_side, front_spare = _limit_force(front, front_push, front_side)
    rear_push, rear_side, rear_spare = _limit_force(rear, rear_push, rear_side)
    front_left = front_side * cos + front_push * sin
    ahead, left = front_push * cos - front_side * sin + rear_push, front_left + rear_side
    yaw = (a * front_left - b * rear_side) / inertia
    return materialise((ahead, left, yaw, front_spare + rear_spare))


def _find_compliance(axle: _Axle) -> Values:
    """Returns an axle's sliding speed over its sideways force.

    The tyre curve is  F = C tan α / ⁴√(1 + (C tan α / μN)⁴). Unlike the slip angle α, this ratio is
    defined at rest and in reverse.
    """
    linear, saturated = axle.rolling_speed / axle.stiffness, axle.sliding_speed / axle.grip
    return jnp.sqrt(jnp.sqrt(linear**4 + saturated**4 + STIFFEST**4))


def _limit_force(axle: _Axle, ahead: Values, left: Values) -> tuple[Values, Values, Values]:
    """Returns a force, scaled back to lie within the friction circle, and the grip left over."""
    size = materialise(jnp.sqrt(ahead**2 + left**2 + 1e-12))
    scale = axle.grip / jnp.maximum(size, axle.grip)
    return ahead * scale, left * scale, jnp.maximum(axle.grip - size, 0)


def _has_swung_round(before: _Motion, cos: Values, sin: Values) -> Values:
    """Says whether a spinning vehicle has passed broadside, where `speed` changes its sign."""
    return before.cos * cos + before.sin * sin < 0


def _integrate(
    progress: _Progress, heading: Values, before: _Motion, after: _Motion, dt: float
) -> _Progress:
    turn = (before.yaw_rate + after.yaw_rate) * dt / 2
    ahead = (before.speed * before.cos + after.speed * after.cos) * dt / 2
    left = (before.speed * before.sin + after.speed * after.sin) * dt / 2
    cos, sin = cos_sin(heading + progress.heading + turn / 2)
    earlier = jnp.where(_has_swung_round(before, after.cos, after.sin), -before.speed, before.speed)
    return _Progress(
        x=progress.x + (ahead * cos - left * sin),
        y=progress.y + (ahead * sin + left * cos),
        heading=progress.heading + turn,
        speed=progress.speed + (after.speed - earlier),
    )
