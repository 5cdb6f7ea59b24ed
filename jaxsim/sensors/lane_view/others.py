"""The road users on and beside the path, by their projection onto it."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxsim.ops import Index, Indices, Scalar, Values, cos_sin, cut, find_cheapest, into_frame, take
from jaxsim.road import moves
from jaxsim.road.levels import on_different_levels
from jaxsim.road.tables import ENDLESS
from jaxsim.sensors.base import Feature
from jaxsim.sensors.lane_view.course import Points
from jaxsim.sensors.lane_view.scales import (
    MOST_BRAKING,
    MOST_CLOSENESS,
    MOST_NEARNESS,
    to_braking,
    to_closeness,
    to_nearness,
)
from jaxsim.state import State
from jaxsim.vehicles import Vehicles, sight

SLOTS = ("ahead", "entering", "left_ahead", "left_behind", "right_ahead", "right_behind", "nearest")
IS_BEHIND = np.array([name.endswith("behind") for name in SLOTS])
IN_THE_WAY = 0.2  # metres between two sides, under which one cannot pass the other
FORESIGHT = 3.0  # seconds for which a drift towards the path is carried on
BESIDE = (1.6, 6.2)  # metres from the centreline, between which a vehicle is in the next lane
SAME_WAY = 0.3  # the cosine of the angle to the path
SIGHT, REACH, CLOSE = 250.0, 100.0, 8.0  # metres ahead, along the next lanes, and around the body
MOST_CLEARANCE, MOST_SPEED, MOST_DRIFT, MOST_RATE = 3.0, 20.0, 5.0, 4.0  # m, m/s, m/s and 1/s


def _describe(low: float, high: float) -> Feature:
    return Feature((len(SLOTS),), low=low, high=high)


SPEC = {
    "other_nearness": _describe(0, MOST_NEARNESS),
    "ahead_closeness": Feature(low=0, high=MOST_CLOSENESS),
    "other_intrusion": _describe(0, 2 * MOST_CLEARANCE),
    "other_offset": _describe(-BESIDE[1], BESIDE[1]),
    "other_closing": _describe(-MOST_SPEED, MOST_SPEED),
    "other_drift": _describe(-MOST_DRIFT, MOST_DRIFT),
    "other_braking": _describe(0, MOST_BRAKING),
    "other_rate": _describe(0, MOST_RATE),
    "other_acceleration": _describe(-MOST_BRAKING, MOST_BRAKING),
    "other_cos": _describe(-1.001, 1.001),
    "other_indicator": _describe(0, 1),
}


class _Frenet(NamedTuple):
    """Where each road user is in the frame of the path."""

    s: Values  # metres along it from the agent's centre
    offset: Values  # metres to its left
    cos: Values  # of the heading against the path's
    sin: Values


def observe(
    state: State, index: Index, ego: Vehicles, path: sight.Path, points: Points, move: Indices
) -> tuple[dict[str, Array], Scalar]:
    """Returns the features of `SPEC`, and the metres that the one ahead will soon leave free.

    Args:
        move: What each road user's route asks of it on its present lane.
    """
    others = state.vehicles
    s, offset, cos, sin = _locate(ego, others, path, points)
    gap = jnp.abs(s) - (ego.length + others.length * abs(cos) + others.width * abs(sin)) / 2
    # The agent sweeps from its own offset back to the centreline, which it will have regained soon.
    astray = ego.offset * jnp.clip(1 - s / (8 + 1.5 * jnp.abs(ego.speed)), 0, 1)
    half = (ego.width + others.length * abs(sin) + others.width * abs(cos)) / 2
    swept = jnp.abs(offset - astray / 2) - jnp.abs(astray) / 2 - half
    drift = -jnp.sign(offset - astray) * others.speed * sin
    gap, swept, clearance, drift = cut((gap, swept, jnp.abs(offset - astray) - half, drift))

    seen = others.present & (jnp.arange(len(s), dtype=jnp.int32) != index)
    seen &= ~on_different_levels(ego.deck, others.deck)
    in_the_way, in_front = swept < IN_THE_WAY, s > 0
    enters = ~in_the_way & (swept - FORESIGHT * drift < IN_THE_WAY) & (gap < REACH)
    alongside = (cos > SAME_WAY) & (abs(offset) > BESIDE[0]) & (abs(offset) < BESIDE[1])
    alongside &= gap < REACH
    apart = jnp.maximum(gap, 0) + 2 * jnp.maximum(clearance, 0)
    wanted = [in_the_way & in_front & (gap < SIGHT), enters & (in_front | (gap < 0))]
    wanted += [alongside & x & y for x in (offset > 0, offset < 0) for y in (in_front, ~in_front)]
    wanted.append((apart < CLOSE) & ~wanted[0] & (in_front | (gap < 1)))
    costs = [jnp.abs(s)] * (len(SLOTS) - 1) + [apart]
    costs = [jnp.where(seen & x, y, ENDLESS) for x, y in zip(wanted, costs, strict=True)]
    row, cost = cut(jax.vmap(find_cheapest)(cut(jnp.stack(costs))))
    found = cost < ENDLESS / 2

    each = (gap, clearance, offset, cos, drift, others.speed, others.acceleration)
    gap, clearance, offset, cos, drift, speed, push = cut([take(x, row) for x in each])
    speed, move = speed * cos, take(move, row)
    wants_in = moves.to_side(move).astype(jnp.float32) * offset * cos < 0
    follower = jnp.where(IS_BEHIND, speed, ego.speed)
    leader = jnp.where(IS_BEHIND, ego.speed, speed)
    features = {
        "nearness": to_nearness(gap),
        "intrusion": MOST_CLEARANCE - jnp.clip(clearance, -MOST_CLEARANCE, MOST_CLEARANCE),
        "offset": jnp.clip(offset, -BESIDE[1], BESIDE[1]),
        "closing": jnp.clip(follower - leader, -MOST_SPEED, MOST_SPEED),
        "drift": jnp.clip(drift, -MOST_DRIFT, MOST_DRIFT),
        "braking": to_braking(follower - leader, gap - 1),
        "rate": jnp.clip(follower / (jnp.maximum(gap, 0) + 2), 0, MOST_RATE),
        "acceleration": jnp.clip(push, -MOST_BRAKING, MOST_BRAKING),
        "cos": cos,
        "indicator": jnp.where(wants_in, jnp.where(move & moves.BINDING > 0, 1, 0.5), 0),
    }
    free = jnp.where(found[0], gap[0] + FORESIGHT * jnp.maximum(speed[0], 0), ENDLESS)
    features = {f"other_{name}": jnp.where(found, x, 0) for name, x in features.items()}
    return features | {"ahead_closeness": jnp.where(found[0], to_closeness(gap[0]), 0)}, free


def _locate(ego: Vehicles, others: Vehicles, path: sight.Path, points: Points) -> _Frenet:
    """Returns each road user's place in the frame of the path, which is also carried on behind."""
    x, y, (cos, sin) = others.x - ego.x, others.y - ego.y, cut(cos_sin(others.heading))
    s, offset, path_cos, path_sin, is_behind = _project(points, x, y)

    # The chord between two places on one curve runs midway between their headings.
    lane_cos, lane_sin = along_lane = cut(cos_sin(others.lane_heading))
    follows = (others.lane >= 0) & (lane_cos * points.cos[0] + lane_sin * points.sin[0] > 0.5)
    lane_cos = jnp.where(follows, lane_cos, points.cos[0])
    lane_sin = jnp.where(follows, lane_sin, points.sin[0])
    mean_cos, mean_sin = lane_cos + points.cos[0], lane_sin + points.sin[0]
    scale = jax.lax.rsqrt(mean_cos**2 + mean_sin**2)
    back = into_frame(x - points.x[0], y - points.y[0], mean_cos * scale, mean_sin * scale)
    s, offset = jnp.where(is_behind, back[0], s), jnp.where(is_behind, back[1], offset)
    path_cos = jnp.where(is_behind, lane_cos, path_cos)
    path_sin = jnp.where(is_behind, lane_sin, path_sin)

    # Far ahead, the points lie too far apart to follow a corner. One on the path needs none.
    along = sight.find_distance(path, others.lane, others.s)
    exact = (along < ENDLESS / 2) & ~is_behind & (along > points.metres[3])
    own = into_frame(cos, sin, *along_lane)
    projected = (s, offset, *into_frame(cos, sin, path_cos, path_sin))
    pairs = zip((along, others.offset, *own), projected, strict=True)
    return cut(_Frenet(*(jnp.where(exact, a, b) for a, b in pairs)))


def _project(points: Points, x: Values, y: Values) -> tuple[Array, ...]:
    """Returns the `s`, offset and direction of the nearest place, and whether that is the start."""
    dx, dy = jnp.diff(points.x), jnp.diff(points.y)
    length = jnp.sqrt(dx**2 + dy**2 + 1e-6)
    cos, sin, length = cut((dx / length, dy / length, length))
    least, is_behind, best = jnp.full_like(x, ENDLESS), jnp.zeros(x.shape, bool), [x] * 4
    for n in range(len(length)):
        ahead, left = into_frame(x - points.x[n], y - points.y[n], cos[n], sin[n])
        inside = jnp.clip(ahead, 0, length[n])
        squared = (ahead - inside) ** 2 + left**2
        here = (points.metres[n] + inside, left, cos[n], sin[n])
        best = [jnp.where(squared < least, a, b) for a, b in zip(here, best, strict=True)]
        is_behind = jnp.where(squared < least, (ahead < 0) & (n == 0), is_behind)
        least = jnp.minimum(least, squared)
    s, left, cos, sin = best
    return cut((s, jnp.copysign(jnp.sqrt(least + 1e-9), left), cos, sin, is_behind))
