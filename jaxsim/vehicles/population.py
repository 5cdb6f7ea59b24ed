"""The kinds of road user, and the drivers in them."""

from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxsim.ops import Indices, Scalar, Seed, Values, mix, take, to_uniform
from jaxsim.road import comfort
from jaxsim.vehicles import KINDS
from jaxsim.vehicles.following import Style

BODY_FIELDS = ("length", "width", "wheelbase", "max_speed", "max_acceleration", "max_braking")
BODIES = {
    "car": (4.6, 1.8, 2.7, 50.0, 3.0, 8.0),
    "truck": (8.0, 2.4, 4.6, 25.0, 1.3, 6.0),
    "bus": (12.0, 2.5, 6.0, 25.0, 1.2, 6.0),
    "motorcycle": (2.2, 0.8, 1.5, 55.0, 5.0, 8.0),
    "bicycle": (1.7, 0.65, 1.1, 6.0, 1.2, 6.0),
    "pedestrian": (0.4, 0.5, 0.3, 1.4, 2.0, 6.0),
    "obstacle": (1.0, 1.0, 0.6, 0.1, 0.1, 6.0),
}
OTHER_LIMITS = {
    "max_reverse_speed": 0.0,
    "max_steering": 0.6,
    "max_steering_rate": 1.0,
    "friction": 1.0,
}
# What an agent of each kind has beside its body. A pedestrian turns nearly on the spot.
AGENT_FIELDS = ("max_steering", "max_steering_rate", "mass", "power", "cornering_stiffness")
AGENT_LIMITS = {
    "truck": (0.6, 0.7, 9000.0, 220e3, 900e3),
    "bus": (0.7, 0.7, 13000.0, 240e3, 1300e3),
    "motorcycle": (0.6, 1.5, 260.0, 55e3, 45e3),
    "bicycle": (0.8, 2.0, 90.0, 400.0, 12e3),
    "pedestrian": (1.4, 8.0, 75.0, 250.0, 12e3),
}
# A bold driver is at the low end of these ranges, and at the high end of the others.
LOW_IS_BOLD = ("headway", "min_gap", "politeness", "time_gap", "patience", "wavering")
AUTOPILOT = {
    "speed_factor": 1.0,
    "headway": 1.2,
    "min_gap": 2.0,
    "acceleration": 2.5,
    "braking": 2.5,
    "cornering": 1.0,
    "wavering": 0.0,
    "politeness": 0.5,
    "imposed_braking": 2.0,
    "time_gap": 1.0,
    "patience": 15.0,
}
# The share of each of those that a cautious character has, and an assertive one.
CHARACTER_SHARES = {
    "speed_factor": (0.85, 1.0),
    "headway": (1.7, 0.7),
    "min_gap": (1.5, 0.8),
    "acceleration": (0.6, 1.2),
    "braking": (0.8, 1.2),
    "cornering": (0.85, 1.15),
    "imposed_braking": (0.6, 1.5),
    "time_gap": (1.8, 0.5),
}


def look_up_bodies(kind: Indices) -> dict[str, Values]:
    """Returns the size and the limits of each kind of road user, as fields of `Vehicles`."""
    columns = np.array([BODIES[name] for name in KINDS], np.float32).T
    own = {name: take(jnp.asarray(x), kind) for name, x in zip(BODY_FIELDS, columns, strict=True)}
    return own | {name: jnp.full(kind.shape, x, jnp.float32) for name, x in OTHER_LIMITS.items()}


def fit_to_kinds(car: Mapping[str, Values], kind: Indices) -> dict[str, Values]:
    """Returns agents' parameters: a car keeps those drawn, and another kind has its own."""
    fitted = {**car, "kind": kind}
    for name, limits in AGENT_LIMITS.items():
        for field, value in zip(BODY_FIELDS + AGENT_FIELDS, BODIES[name] + limits, strict=True):
            fitted[field] = jnp.where(kind == KINDS.index(name), value, fitted[field])
    return fitted


def draw_kinds(shares: Mapping[str, Scalar | float], seeds: Seed) -> Indices:
    """Draws an index into `KINDS` for each seed, in proportion to the `shares`."""
    names = [name for name in KINDS if name in shares]
    point = to_uniform(mix(seeds, 0)) * sum(shares.values())
    kind, below = jnp.zeros(seeds.shape, jnp.int32), jnp.float32(0)
    for name in names:
        kind = jnp.where((point >= below) & (shares[name] > 0), KINDS.index(name), kind)
        below += shares[name]
    return kind


def draw_styles(
    ranges: Mapping[str, Float[Array, "2"]], body: Mapping[str, Values], seeds: Seed
) -> Style:
    """Draws a style for each seed. One boldness sets three quarters of its place in every range."""
    boldness = to_uniform(mix(seeds, 1))
    drawn = {}
    for salt, (name, (low, high)) in enumerate(sorted(ranges.items()), start=2):
        part = 0.75 * boldness + 0.25 * to_uniform(mix(seeds, salt))
        drawn[name] = low + (high - low) * (1 - part if name in LOW_IS_BOLD else part)
    return _fit_to_body(drawn, body)


def make_autopilot_style(body: Mapping[str, Values]) -> Style:
    """Returns the autopilot's fixed style, within what each vehicle and its tyres can do."""
    style = {name: jnp.full_like(body["length"], x) for name, x in AUTOPILOT.items()}
    return heed_friction(_fit_to_body(style, body), body["friction"])


def give_character(style: Style, body: Mapping[str, Values], boldness: Values) -> Style:
    """Returns a style that is more cautious where `boldness` is below 0, and bolder above."""
    changed = {
        name: getattr(style, name) * (1 + jnp.where(boldness < 0, 1 - shy, bold - 1) * boldness)
        for name, (shy, bold) in CHARACTER_SHARES.items()
    }
    return _fit_to_body(vars(style) | changed, body)


def heed_friction(style: Style, friction: Values) -> Style:
    """Returns the style of a driver who keeps grip in reserve on a slippery road."""
    pace = comfort.find_speed_scale(friction)

    def capped(value: Values, name: str, scale: Values) -> Values:
        return jnp.where(pace < 1, jnp.minimum(value, AUTOPILOT[name] * scale), value)

    return style.replace(
        acceleration=capped(style.acceleration, "acceleration", pace**2),
        braking=capped(style.braking, "braking", pace**2),
        cornering=capped(style.cornering, "cornering", pace),
    )


def _fit_to_body(style: dict[str, Any], body: Mapping[str, Values]) -> Style:
    """Returns a style that asks no more than the vehicle can do, and keeps braking in reserve."""
    style["acceleration"] = jnp.minimum(style["acceleration"], body["max_acceleration"])
    style["braking"] = jnp.minimum(style["braking"], 0.5 * body["max_braking"])
    return Style(**style)
