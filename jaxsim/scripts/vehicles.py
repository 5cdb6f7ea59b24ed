"""Keeps the actors of a script and the world's vehicles in step."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxsim.ops import Flag, cos_sin, cut, where_each
from jaxsim.road import tracking
from jaxsim.scripts import driving, roads
from jaxsim.scripts.cast import ActorState, Cast, stack, unstack
from jaxsim.scripts.expressions import Call, Expression
from jaxsim.scripts.program import UNLIMITED, Script
from jaxsim.sim.model import TrafficSource
from jaxsim.vehicles import KINDS

WALKER = KINDS.index("pedestrian")
SIZE = ("length", "width")


def list_values(expression: Expression) -> set[float]:
    """Returns the values that a choice among numbers can have. Any other call may be large."""
    if not isinstance(expression, Call):
        return {expression}
    if expression.name != "choose":
        return {UNLIMITED}
    return set().union(*map(list_values, expression.arguments[1:]))


def list_rows(script: Script) -> tuple[list[int], list[int]]:
    """Returns the actors that have a vehicle's row, and a pedestrian's. One may have both."""
    kinds = {n: list_values(x.kind) for n, x in enumerate(script.actors) if x.agent is None}
    return [n for n in kinds if kinds[n] - {WALKER}], [n for n in kinds if WALKER in kinds[n]]


def follow_agent(cast: Cast, number: int) -> ActorState:
    """Returns an actor where its agent is, and as large unless the script gives its size."""
    own, given = cast.actors[number], cast.script.actors[number]
    agent = jax.tree.map(lambda field: field[given.agent], cast.world.agents)
    (cos, sin), (ahead, left) = cos_sin(agent.heading), own.centre
    x, y = agent.x - ahead * cos + left * sin, agent.y - ahead * sin - left * cos
    size = {name: getattr(agent, name) for name in SIZE if getattr(given, name) is None}
    spot = own.spot.replace(x=x, y=y, heading=agent.heading)
    return own.replace(spot=spot, speed=agent.speed, active=agent.active, **size)


def equip_agents(cast: Cast, sets_speed: bool) -> None:
    """Gives the agents the sizes that the script names, its speed limit, and perhaps its speeds."""
    script, limit = cast.script, cast.world.speed_limit
    for number, agent in script.agents.items():
        names = [name for name in SIZE if getattr(script.actors[number], name) is not None]
        actions = [x for x in script.first_actions if x.actor == number and "speed" in x.controls]
        names += ["speed"] if sets_speed and actions else []
        own = {name: getattr(cast.actors[number], name) for name in names}
        _change_agent(cast, agent, jnp.bool_(True), own)
    if limit is not None and cast.model.layout.agents:
        limits = jnp.where(limit > 0, limit, cast.world.agents.speed_limit)
        cast.world = cast.world.replace_agents(speed_limit=limits)


def exchange(cast: Cast, source: TrafficSource, is_driven: Flag | None) -> None:
    """Writes the actors into the world. Agents go the other way, unless the script drives them."""
    tables, drives = cast.model.road.tables, jnp.bool_(False) if is_driven is None else is_driven
    for number, agent in cast.script.agents.items():
        keeps = drives & cast.world.agents.active[agent]
        cast.actors[number] = where_each(keeps, cast.actors[number], follow_agent(cast, number))
    actors = cut(stack(cast.actors))
    box, find_lane = actors.box, jax.vmap(partial(tracking.find_best_fit, tables), (0, None))
    near = find_lane(jax.lax.stop_gradient((box.x, box.y, box.cos, box.sin)), cast.world.map)
    is_loose = driving.is_loose(cast, actors.spot)
    is_loose |= cast.gather("on_trajectory")
    is_loose |= np.array([x.agent is not None for x in cast.script.actors]) & ~drives
    anchored = jax.vmap(partial(roads.anchor, cast.frames, tables))(actors.spot, near)
    actors = cut(actors.replace(spot=where_each(is_loose, anchored, actors.spot)))
    cast.actors[:] = unstack(actors)

    fields = vars(near) | {"x": box.x, "y": box.y, "heading": actors.spot.heading}
    fields |= {"speed": actors.speed, "steering": jnp.zeros_like(box.x)}
    gained = jnp.where(cast.world.tick > 0, actors.speed - cast.last_speeds, 0)
    fields["acceleration"] = gained / cast.model.dt
    if (limit := cast.world.speed_limit) is not None:
        fields["speed_limit"] = jnp.where(limit > 0, limit, near.speed_limit)
    for number, agent in cast.script.agents.items() if is_driven is not None else ():
        own = {name: x[number] for name, x in fields.items()}
        _change_agent(cast, agent, drives & cast.world.agents.active[agent], own)
    _write_rows(cast, source, actors, fields)


def _write_rows(
    cast: Cast, source: TrafficSource, actors: ActorState, fields: dict[str, Any]
) -> None:
    wheeled, walkers = list_rows(cast.script)
    if not len(rows := np.array(wheeled + walkers, np.int32)):
        return
    fields = fields | {name: getattr(actors, name) for name in ("kind", *SIZE)}
    new = source.read(cast.world).replace(**{name: x[rows] for name, x in fields.items()})
    is_for_walkers = np.arange(len(rows)) >= len(wheeled)
    there = actors.active[rows] & (new.walks == is_for_walkers)
    # The rules would take whoever has a lane for a car that drives along it.
    in_lane = jnp.abs(new.offset) < 0.55 * new.lane_width
    in_lane &= (cos_sin(new.heading - new.lane_heading)[0] > tracking.ALIGNED) & ~new.walks
    kind = jnp.where(is_for_walkers, WALKER, jnp.where(new.walks, 0, new.kind))
    new = new.replace(kind=kind, lane=jnp.where(in_lane, new.lane, -1), active=there, present=there)
    layout, jumped = cast.model.layout, cast.gather("is_teleported")[rows]
    teleported = layout.write_rows(source.name, jnp.zeros(layout.total, bool), jumped)
    cast.world = source.write(cast.world, new).replace(teleported=teleported)


def _change_agent(cast: Cast, agent: int, where: Flag, fields: dict[str, Any]) -> None:
    world = cast.world
    here = where & (np.arange(world.layout.agents) == agent)
    changed = {name: jnp.where(here, x, getattr(world.agents, name)) for name, x in fields.items()}
    cast.world = world.replace_agents(**changed)
