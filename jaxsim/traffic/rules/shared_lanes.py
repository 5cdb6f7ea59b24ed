"""Keeps drivers out of a section where cars cannot pass, while oncoming traffic is in it."""

from itertools import pairwise

import jax.numpy as jnp

from jaxsim.ops import Flags, Indices, Values, take, where_each
from jaxsim.road.tables import ENDLESS, Tables
from jaxsim.state import Drivers, State
from jaxsim.traffic.rules.approach import AT_THE_LINE, MARGIN
from jaxsim.vehicles import Vehicles
from jaxsim.vehicles.following import find_braking
from jaxsim.vehicles.sight import Path


def take_turns(
    tables: Tables, state: State, drivers: Drivers, path: Path, beside: Indices
) -> tuple[Values, Flags]:
    """Decides who may enter a shared section. If two come at once, the lower-numbered way goes.

    Returns:
        The metres in which each driver must stop, and whether its lane `beside` is barred to it.
    """
    lanes, vehicles, braking = tables.lanes, state.vehicles, drivers.style.braking
    size = int(state.layout.long_vehicles)
    own, half = _get_section(tables, vehicles.lane), vehicles.length / 2
    start, end = take(lanes.section_span, vehicles.lane).T
    wanted, line = jnp.full_like(own, -1), jnp.full_like(vehicles.s, ENDLESS)
    for before, stretch in reversed(list(pairwise(path))):
        section = _get_section(tables, stretch.lane)
        enters = (section >= 0) & (section != _get_section(tables, before.lane))
        setback = take(tables.movements.setback, (jnp.maximum(before.movement, 0), size))
        begins = before.end + jnp.maximum(take(lanes.section_span, (stretch.lane, 0)), -setback)
        wanted, line = where_each(enters, (section, begins), (wanted, line))
    is_ahead = (own >= 0) & (vehicles.s + half < start)
    wanted, line = where_each(is_ahead, (own, start - vehicles.s), (wanted, line))
    own = jnp.where(is_ahead | (vehicles.s - half > end), -1, own)
    room = line - half - MARGIN
    committed = (room < -MARGIN) | (find_braking(vehicles.speed, room + MARGIN) > 1.5 * braking)
    near = room < vehicles.speed**2 / braking + AT_THE_LINE

    def marked(*sections: Indices) -> Flags:
        rows = jnp.where(vehicles.active[None], jnp.stack(sections), -1)
        count = len(lanes.section)
        return jnp.zeros(count, bool).at[jnp.where(rows < 0, count, rows)].set(True, mode="drop")

    taken = marked(own, _get_section(tables, drivers.leaving), jnp.where(committed, wanted, -1))
    asked = marked(jnp.where(near, wanted, -1))

    def is_barred(section: Indices, yields: Flags | bool) -> Flags:
        against = take(lanes.oncoming_section, section)
        return (section >= 0) & (take(taken, against) | take(asked, against) & yields)

    waits = is_barred(wanted, take(lanes.oncoming_section, wanted) < wanted) & ~committed
    return jnp.where(waits, room, ENDLESS), is_barred(_get_section(tables, beside), True)


def has_oncoming(tables: Tables, vehicles: Vehicles, lane: Indices) -> Flags:
    """Says whether anyone is coming the other way on the shared section of each of the lanes."""
    section = _get_section(tables, lane)
    against = jnp.where(section >= 0, take(tables.lanes.oncoming_section, section), -2)
    there = _get_section(tables, vehicles.lane)[None] == against[:, None]
    return (there & vehicles.active[None]).any(axis=1)


def _get_section(tables: Tables, lane: Indices) -> Indices:
    return jnp.where(lane >= 0, take(tables.lanes.section, lane), -1)
