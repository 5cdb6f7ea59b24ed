"""Moves the actors for a tick, as their actions have asked."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxsim.ops import (
    Flag,
    Flags,
    Index,
    Scalar,
    Values,
    cos_sin,
    cut,
    into_frame,
    repeat,
    shrink,
    take,
    where_each,
    wrap_angle,
)
from jaxsim.road.levels import on_different_levels
from jaxsim.scripts import roads
from jaxsim.scripts.cast import ActorState, Cast, stack, unstack
from jaxsim.scripts.roads import Frames, Spot
from jaxsim.state import State
from jaxsim.vehicles import Vehicles, collisions
from jaxsim.vehicles.collisions import Boxes
from jaxsim.vehicles.limits import GRAVITY

HOPS = 2  # ends of roads that an actor can cross in a tick; past more, it catches up later
ACROSS = 0.1  # the sine of the angle to its road, beyond which an actor walks or drives across it
ALARM = 10.0  # seconds to a collision, at which the braking reference brakes
WIDEST = 30.0  # metres from a frame's line, within which a road user is beside that road
STRIDE, STRIDES = 100.0, 7  # the most metres, and the steps, in which a way is searched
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

    wishes = [jnp.stack([cast.find_pace(number) for number in range(len(cast.actors))])]
    wishes += [cast.gather(x, jnp.float32) for x in ("jump", "sideways", "yaw")]
    spots = jax.vmap(move)(cut(stack(cast.actors)), wishes, cast.gather("is_steered"))
    for number, spot in enumerate(unstack(cut(spots))):
        own = cast.actors[number]
        has_arrived = spot.frame == take(cast.frames.route_ends, own.route)
        cast.change(number, own.active, spot=spot, route=jnp.where(has_arrived, 0, own.route))


def is_loose(cast: Cast, spot: Spot) -> Flags:
    """Says whether an actor goes the way that it faces, and not along a lane."""
    is_across = jnp.abs(cos_sin(spot.yaw)[1]) > ACROSS
    return (spot.frame < 0) | is_across & (not cast.script.keeps_to_road)


def brake_if_alarmed(cast: Cast, before: State, where: Flag) -> None:
    """Has the script's agents brake fully, from when one is first on course for a collision."""
    cars, agents = before.vehicles, cast.script.agents
    for number, agent in agents.items():
        cast.is_alarmed |= where & _is_on_course(cast.frames, cast.actors[number], cars, agent)
    for number, agent in agents.items():
        braking = jnp.minimum(cars.max_braking[agent], cars.friction[agent] * GRAVITY)
        speed, motion = shrink(cars.speed[agent], braking * cast.model.dt), cast.motions[number]
        motion.pace = jnp.where(cast.is_alarmed, (cars.speed[agent] + speed) / 2, motion.pace)
        motion.has_pace, motion.brakes = motion.has_pace | cast.is_alarmed, cast.is_alarmed
        cast.change(number, cast.is_alarmed, speed=speed)


def _is_on_course(frames: Frames, own: ActorState, cars: Vehicles, agent: int) -> Flag:
    """Says whether an agent would hit someone within `ALARM`, if all kept their speeds.

    Those beside its way are measured as if that were straight, so they follow its bends.
    """
    boxes = collisions.to_boxes(cars)
    s, t, along, error = jax.vmap(partial(_project_on_way, frames, own))(cars.x, cars.y)
    cos, sin = cos_sin(cars.heading - along)
    is_beside = (own.spot.frame >= 0) & (jnp.abs(t) < WIDEST) & (jnp.abs(error) < 1)

    def measure(boxes: Boxes) -> Values:
        own = jax.tree.map(lambda field: field[agent], boxes)
        return collisions.measure_time_to_collision(
            own, cars.speed[agent], boxes, cars.speed, ALARM
        )

    straightened = boxes.replace(x=s, y=t, cos=cos, sin=sin)
    seconds = jnp.where(is_beside, measure(straightened), measure(boxes))
    there = (
        cars.active
        & (np.arange(len(s)) != agent)
        & ~on_different_levels(cars.deck[agent], cars.deck)
    )
    return (there & (seconds < ALARM)).any()


def _project_on_way(frames: Frames, own: ActorState, x: Scalar, y: Scalar) -> tuple[Scalar, ...]:
    """Returns a point's metres along and left of an actor's way, the heading, and the error."""

    def improve(_: Index, found: tuple[Any, ...]) -> tuple[Any, ...]:
        spot, s = found
        ahead = into_frame(x - spot.x, y - spot.y, *cos_sin(spot.heading))[0]
        ahead = jnp.clip(ahead, -STRIDE, STRIDE)
        return roads.advance(frames, spot, own.route, ahead, HOPS), s + ahead

    spot = own.spot.replace(heading=own.spot.heading - own.spot.yaw, yaw=jnp.zeros_like(x))
    spot, s = repeat(improve, (spot, jnp.zeros_like(x)), STRIDES)
    error, t = into_frame(x - spot.x, y - spot.y, *cos_sin(spot.heading))
    return s + error, t, spot.heading, error


def tally(cast: Cast) -> None:
    """Adds the tick to each actor's acceleration, its distance and its time at a standstill."""
    dt = cast.model.dt
    for number, now in enumerate(cast.actors):
        pace = now.speed if number in cast.script.agents else cast.find_pace(number)
        cast.actors[number] = now.replace(
            acceleration=(now.speed - cast.last_speeds[number]) / dt,
            travelled=now.travelled + jnp.where(now.active, jnp.abs(pace) * dt, 0),
            stood=jnp.where(jnp.abs(now.speed) < STANDING, now.stood + dt, 0),
        )
