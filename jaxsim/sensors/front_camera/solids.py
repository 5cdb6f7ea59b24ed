"""What stands on the road or hangs over it, as upright boxes."""

from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array

from jaxsim.logs.tracks import KINDS, USUAL_SIZES
from jaxsim.maps.rules import LAMP_COLOURS, LETTERS
from jaxsim.ops import Flags, Index, Indices, Values, cut, into_frame, join_rows, mix, take
from jaxsim.road.levels import on_different_levels
from jaxsim.road.nearby import Listing
from jaxsim.road.signal_heads import Heads
from jaxsim.road.tables import SURFACES, Tables
from jaxsim.sensors.visibility import is_other_on_level
from jaxsim.signals import programs
from jaxsim.state import State
from jaxsim.vehicles import Vehicles
from jaxsim.vehicles.collisions import to_boxes

LAMPS = ("green", "amber", "red")  # from the bottom of a head
CLASSES = ("sky", *SURFACES, *KINDS, "signal", *LAMPS)
PAINTS = 8  # that a car, a truck or a motorcycle may have
CLEARANCE, HOUSING, LENS = 3.8, 0.4, 0.1  # metres: under a head; its thickness; and a lamp's
VISOR = 0.5  # the cosine of the angle from a head's axis within which its lamps can be seen


class Boxes(NamedTuple):
    """Upright boxes on the map."""

    x: Values
    y: Values
    cos: Values
    sin: Values
    half_length: Values
    half_width: Values
    bottom: Values
    top: Values
    kind: Indices  # an index into `CLASSES`
    paint: Indices  # below `PAINTS`
    shown: Flags


def box_road_users(state: State, index: Index, ego: Vehicles) -> Boxes:
    """Returns every other road user on the agent's level, as tall as its kind usually is."""
    others = state.vehicles
    heights = jnp.array([USUAL_SIZES[name][2] for name in KINDS], jnp.float32)
    return Boxes(
        **vars(to_boxes(others)),
        bottom=jnp.zeros_like(others.x),
        top=take(heights, others.kind),
        kind=others.kind + CLASSES.index(KINDS[0]),
        paint=(mix(others.id.astype(jnp.uint32), 1) % PAINTS).astype(jnp.int32),
        shown=is_other_on_level(others, index, ego),
    )


def box_signals(
    tables: Tables,
    state: State,
    deck: Index,
    eye: tuple[Array, Array],
    near: Listing,
    lamp: float,
    reach: float,
) -> Boxes:
    """Returns each head within `reach` of the `eye`, and then those lit lamps that face it."""
    heads = Heads(*cut([near.read(name) for name in Heads.__dataclass_fields__]))
    ahead, left = into_frame(heads.x - eye[0], heads.y - eye[1], heads.cos, heads.sin)
    squared, aside = ahead**2 + left**2, heads.place * lamp
    shown = near.listed & (heads.signal >= 0) & (squared < reach**2)
    full = partial(jnp.full_like, heads.x)
    housings = Boxes(
        heads.x - aside * heads.sin,
        heads.y + aside * heads.cos,
        heads.cos,
        heads.sin,
        half_length=full(HOUSING / 2),
        half_width=full(lamp / 2),
        bottom=full(CLEARANCE),
        top=full(CLEARANCE + len(LAMPS) * lamp),
        kind=jnp.full_like(heads.link, CLASSES.index("signal")),
        paint=jnp.zeros_like(heads.link),
        shown=shown & ~on_different_levels(deck, heads.deck),
    )
    places = [LAMPS.index(x) if (x := LAMP_COLOURS[letter]) in LAMPS else -1 for letter in LETTERS]
    letter = programs.read_link(tables, state, heads.signal, heads.link).letter
    lit, proud = take(jnp.array(places, jnp.int32), letter), (HOUSING + LENS) / 2
    bottom = CLEARANCE + lit.astype(jnp.float32) * lamp
    lamps = housings._replace(
        x=housings.x - proud * heads.cos,
        y=housings.y - proud * heads.sin,
        half_length=full(LENS / 2),
        bottom=bottom,
        top=bottom + lamp,
        kind=CLASSES.index(LAMPS[0]) + lit,
        shown=housings.shown & (lit >= 0) & (ahead > VISOR * jnp.sqrt(squared)),
    )
    return join_rows(housings, lamps)
