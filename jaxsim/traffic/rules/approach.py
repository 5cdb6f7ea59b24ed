"""How soon each driver gets to a movement, and what the signal there lets it do.

A movement is one way through a junction or over a crossing. A reservation is the tick on which a
driver was let into it.
"""

from typing import NamedTuple

import jax.numpy as jnp

from jaxsim.maps.rules import AMBER, RED
from jaxsim.ops import Flags, Indices, Values, choose, materialise, take, take_each
from jaxsim.road import comfort, conflicts
from jaxsim.road.tables import ENDLESS, Tables
from jaxsim.signals import programs
from jaxsim.state import Drivers, State
from jaxsim.vehicles.following import (
    AT_THE_LINE,
    MARGIN,
    STILL_SPEED,
    estimate_time,
    find_braking,
    has_stopped,
)
from jaxsim.vehicles.limits import find_max_braking
from jaxsim.vehicles.sight import Line

UNRESERVED = 2**31 - 2
WAITING = UNRESERVED - 1  # the reservation of a driver that is past its line, but lets others go
VISIBILITY = 4.5  # metres from a give-way line at which SUMO's drivers see whether they can go
LAST_MOMENT = 5.0  # m/s²; a driver that would need to brake harder comes in regardless
TAILS = (3.0, 9.0)  # metres that a car, and a long vehicle, can reach back from the line
BEFORE_RED = 0.4  # seconds by which a driver wants to beat the red


class Approach(NamedTuple):
    """Describes how each driver stands with respect to one of the movements ahead of it."""

    movement: Indices
    junction: Indices  # -1 if there is no movement
    past_line: Values  # of the vehicle's centre; negative on the way there
    room: Values  # to the waiting place
    reservation: Indices  # that it held on the last step
    arrival: Values  # seconds to the line
    line_speed: Values  # when it gets there
    top_speed: Values  # in the movement
    inside: Flags  # it is past the waiting place, or can no longer stop there
    near: Flags  # it must be let in now, or start to brake
    close: Flags  # a tail that has yet to clear the line could be in its way
    halted: Flags  # by the signal
    must_stop_first: Flags  # a stop sign that it has yet to obey
    at_sign: Flags  # it is near enough to that sign for a stop to count
    protected: Flags  # it need not give way
    span: Values  # metres past the line that it must have time to cover, to take a gap


def measure_approach(
    tables: Tables,
    state: State,
    drivers: Drivers,
    desired: Values,
    is_agent: Flags,
    as_sumo: Flags | bool,
    line: Line,
) -> Approach:
    """Returns each driver's approach to the movement that begins at its stop `line`."""
    vehicles, style = state.vehicles, drivers.style
    exists = (line.movement >= 0) & vehicles.active
    way = take_each(tables.movements, line.movement)
    speed, to_line = jnp.maximum(vehicles.speed, 0), line.distance - vehicles.length / 2
    setback = take(tables.movements.setback, (line.movement, int(state.layout.long_vehicles)))
    top = jnp.minimum(way.speed * style.cornering, desired + 3)
    top = choose(as_sumo, jnp.minimum(desired + 3, way.speed_limit * style.speed_factor), top)
    room, top = materialise((to_line - setback - MARGIN, top))
    reservation = jnp.full_like(line.movement, UNRESERVED)
    for movement, held in zip(drivers.movements[::-1], drivers.reservations[::-1], strict=True):
        reservation = jnp.where(movement == line.movement, held, reservation)

    reached = jnp.sqrt(speed**2 + 2 * style.acceleration * jnp.maximum(to_line, 0) + 1e-9)
    slowing = jnp.maximum(speed - top, 0) ** 2 / (2 * comfort.BRAKING * jnp.maximum(speed, 1))
    slowing = jnp.minimum(slowing, jnp.maximum(to_line, 0) / top / 2)
    arrival = estimate_time(to_line, speed, 0.8 * style.acceleration, desired + 0.1) + slowing

    # The coarse speeds of the lane actions bring an agent to rest further back.
    slack = AT_THE_LINE + jnp.where(is_agent, (vehicles.speed_limit / 4) ** 2 / 3, 0)
    light = programs.read_light(tables, state, line.movement)
    needed = find_braking(speed, to_line - MARGIN / 2)
    # One that has waited for a gap through the green goes on amber, as the other stream stops.
    last_through = light.shows(AMBER) & (drivers.waited > 2) & (room < slack)
    # SUMO's drivers never begin to stop for an amber by braking harder than usual.
    eager = jnp.where(as_sumo & ~is_agent & (reservation < WAITING), 1, jnp.float32(1.3))
    halted = light.shows(AMBER) & ~last_through
    to_rest = jnp.where(speed > 1, room + MARGIN / 2, to_line)
    halted &= find_braking(speed, to_rest) < eager * style.braking
    halted |= (arrival + BEFORE_RED > light.until_red) & (needed < find_max_braking(vehicles))
    halted = (halted | light.shows(RED)) & (to_line >= 0) & exists

    sign = jnp.where(light.shows("Gg" + AMBER), 0, way.sign)  # signs apply if signals are off
    sign = jnp.where(light.shows("s"), conflicts.SIGNS.index("stop"), sign)
    stopped = (speed < STILL_SPEED) & (room < slack)
    if state.drivers is None:  # no reservation remembers the stop once it moves off
        stopped = has_stopped(vehicles, slack - room)
    to_halt = find_braking(speed, room + MARGIN)
    unstoppable = to_halt > jnp.maximum(LAST_MOMENT, 1.4 * style.braking)
    braking_from = speed**2 / (1.2 * style.braking) + slack
    near, span = exists & (room < braking_from), jnp.full_like(room, -ENDLESS)
    if as_sumo is not False:
        # SUMO's drivers slow for every line where they give way, and want the whole movement clear.
        looks = way.gives_way & ~light.shows("G") & (way.waiting_place[:, 0] == 0) & ~is_agent
        theirs = near & ~(looks & (room > VISIBILITY)), jnp.where(is_agent, span, way.length)
        near, span = choose(as_sumo, theirs, (near, span))
    return materialise(
        Approach(
            movement=jnp.where(exists, line.movement, -1),
            junction=jnp.where(exists, way.junction, -1),
            past_line=-line.distance,
            room=jnp.where(exists, room, ENDLESS),
            reservation=jnp.where(exists, reservation, UNRESERVED),
            arrival=arrival,
            line_speed=jnp.minimum(reached, top),
            top_speed=top,
            inside=exists & ((room < -MARGIN) | unstoppable & (speed > 2) & ~halted),
            near=near,
            close=exists & (room < braking_from + TAILS[state.layout.long_vehicles]),
            halted=halted,
            must_stop_first=(sign > 0) & ~stopped,
            at_sign=exists & (sign > 0) & ~stopped & (room < slack),
            protected=light.shows("G")
            | last_through
            | light.shows(RED + AMBER) & (to_line < 0)
            | (sign == conflicts.SIGNS.index("all_way_stop")),
            span=span,
        )
    )
