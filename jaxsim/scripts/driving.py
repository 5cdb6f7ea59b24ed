"""Moves the actors for a tick, as their actions have asked."""

import jax
import jax.numpy as jnp
import numpy as np

from jaxsim.ops import Flag, Flags, Scalar, cos_sin, cut, shrink, where_each, wrap_angle
from jaxsim.scripts import roads
from jaxsim.scripts.cast import ActorState, Cast, stack, unstack
from jaxsim.scripts.roads import Spot
from jaxsim.state import State
from jaxsim.vehicles.collisions import measure_approach
from jaxsim.vehicles.limits import GRAVITY

HOPS = 2  # ends of roads that an actor can cross in a tick; past more, it catches up later
ACROSS = 0.1  # the sine of the angle to its road, beyond which an actor walks or drives across it
ALARM = 10.0  # seconds to a collision, at which the braking reference brakes
STANDING = 0.01  # m/s


def drive(cast: Cast) -> None:
    """Moves each actor along its lane, or the way that it faces if it is crossing the road."""

    def move(own: ActorState, wishes: list[Scalar], steers: Flag) -> Spot:
        (pace, jump, sideways, yaw), spot = wishes, own.spot
        stride, (cos, sin) = pace * cast.model.dt, cos_sin(spot.heading)
        forward = jnp.sign(stride) * jnp.sqrt(jnp.maximum(stride**2 - sideways**2, 1e-12)) + jump
        straight = spot.replace(x=spot.x + forward * cos, y=spot.y + forward * sin)
        along = roads.advance(cast.frames, spot, own.route, forward, HOPS)
        along = along.replace(heading=wrap_angle(along.heading + yaw))
        stays = (stride == 0) & (jump == 0) & ~steers
        return where_each(is_loose(cast, spot) | stays, straight, along)

    for own, motion in zip(cast.actors, cast.motions, strict=True):
        motion.pace = own.speed if motion.pace is None else motion.pace
    wishes = [cast.gather(x, jnp.float32) for x in ("pace", "jump", "sideways", "yaw")]
    spots = jax.vmap(move)(cut(stack(cast.actors)), wishes, cast.gather("is_steered"))
    for number, spot in enumerate(unstack(cut(spots))):
        cast.change(number, cast.actors[number].active, spot=spot)


def is_loose(cast: Cast, spot: Spot) -> Flags:
    """Says whether an actor goes the way that it faces, and not along a lane."""
    is_across = jnp.abs(cos_sin(spot.yaw)[1]) > ACROSS
    return (spot.frame < 0) | is_across & (not cast.script.keeps_to_road)


def brake_if_alarmed(cast: Cast, before: State, where: Flag) -> None:
    """Has the script's agents brake fully, from when one is first on course for a collision."""
    cars, agents = before.vehicles, cast.script.agents
    seconds, _ = measure_approach(cars, cars, before.layout.agents, ALARM)
    cast.is_alarmed |= where & (seconds[np.array([*agents.values()], np.int32)] < ALARM).any()
    for number, agent in agents.items():
        braking = jnp.minimum(cars.max_braking[agent], cars.friction[agent] * GRAVITY)
        speed, motion = shrink(cars.speed[agent], braking * cast.model.dt), cast.motions[number]
        pace = cast.actors[number].speed if motion.pace is None else motion.pace
        motion.pace = jnp.where(cast.is_alarmed, (cars.speed[agent] + speed) / 2, pace)
        motion.brakes = cast.is_alarmed
        cast.change(number, cast.is_alarmed, speed=speed)


def tally(cast: Cast) -> None:
    """Adds the tick to each actor's acceleration, its distance and its time at a standstill."""
    dt = cast.model.dt
    for number, (now, motion) in enumerate(zip(cast.actors, cast.motions, strict=True)):
        pace = now.speed if number in cast.script.agents or motion.pace is None else motion.pace
        cast.actors[number] = now.replace(
            acceleration=(now.speed - cast.last_speeds[number]) / dt,
            travelled=now.travelled + jnp.where(now.active, jnp.abs(pace) * dt, 0),
            stood=jnp.where(jnp.abs(now.speed) < STANDING, now.stood + dt, 0),
        )
