"""Keeps drivers out of a section where cars cannot pass, while oncoming traffic is in it."""

from itertools import pairwise
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool

from jaxsim.ops import Flags, Indices, Values, take, where_each
from jaxsim.road.tables import ENDLESS, Tables
from jaxsim.vehicles import Vehicles
from jaxsim.vehicles.following import AT_THE_LINE, MARGIN, find_braking
from jaxsim.vehicles.sight import Path


class Turns(NamedTuple):
    """Says whose turn it is on the shared sections, which are named by their first lanes."""

    room: Values  # metres in which each driver must stop
    wanted: Bool[Array, " lanes"]  # someone is in the section, or is about to be

    def bars(self, tables: Tables, lane: Indices) -> Flags:
        """Says whether oncoming traffic keeps each driver from changing to a lane."""
        section = _get_section(tables, lane)
        return (section >= 0) & take(self.wanted, take(tables.lanes.oncoming_section, section))


def take_turns(
    tables: Tables,
    vehicles: Vehicles,
    path: Path,
    long_vehicles: bool,
    braking: Values | float,
    leaving: Indices | None = None,
) -> Turns:
    """Decides who may enter a shared section. If two come at once, the lower-numbered way goes.

    Args:
        long_vehicles: Whether any vehicle may be larger than a car.
        braking: Each driver's usual deceleration.
        leaving: The lane that each still overlaps in a lane change, where that is known.
    """
    lanes, size = tables.lanes, int(long_vehicles)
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

    overlapped = [] if leaving is None else [_get_section(tables, leaving)]
    taken = marked(own, *overlapped, jnp.where(committed, wanted, -1))
    asked, against = marked(jnp.where(near, wanted, -1)), take(lanes.oncoming_section, wanted)
    waits = take(taken, against) | take(asked, against) & (against < wanted)
    return Turns(jnp.where(waits & (wanted >= 0) & ~committed, room, ENDLESS), taken | asked)


def has_oncoming(tables: Tables, vehicles: Vehicles, lane: Indices) -> Flags:
    """Says whether anyone is coming the other way on the shared section of each of the lanes."""
    section = _get_section(tables, lane)
    against = jnp.where(section >= 0, take(tables.lanes.oncoming_section, section), -2)
    there = _get_section(tables, vehicles.lane)[None] == against[:, None]
    return (there & vehicles.active[None]).any(axis=1)


def _get_section(tables: Tables, lane: Indices) -> Indices:
    return jnp.where(lane >= 0, take(tables.lanes.section, lane), -1)
