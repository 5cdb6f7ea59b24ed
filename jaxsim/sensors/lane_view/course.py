"""The shape of the path ahead, the speed that the map advises on it, and the route's lanes."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxsim.ops import Values, cos_sin, materialise, take, take_each, wrap_angle
from jaxsim.road import RoadMap, comfort, moves, paths
from jaxsim.road.tables import ENDLESS, Tables
from jaxsim.sensors.base import Feature, describe_flags
from jaxsim.sensors.lane_view.scales import MOST_BRAKING, MOST_NEARNESS, to_braking, to_nearness
from jaxsim.vehicles import Vehicles, bicycle, lane_following, sight

TIMES = np.array([0, 0.35, 0.7, 1.2, 1.8, 2.6, 3.6, 5.0], np.float32)  # seconds ahead
BENDS = slice(1, 7)  # the points whose bends are shown
ADVICE = slice(0, 5, 2)  # those at which the advisory speed is
CRAWL = 5.0  # m/s; a slower vehicle looks as far ahead as it would at this speed
MOST_BEND, MOST_EXCESS, MOST_RATIO = 10.0, 8.0, 2.0  # m/s², m/s, and times the speed
LONGEST_LANE = 30.0  # seconds

_bends, _side = Feature((6,), low=-MOST_BEND, high=MOST_BEND), Feature(low=-1, high=1)
SPEC = {
    "own_bend": Feature(low=-MOST_BEND, high=MOST_BEND),
    "bend": _bends,
    "turn": _bends,
    "over_limit": Feature(low=-MOST_EXCESS, high=MOST_EXCESS),
    "over_advice": Feature((3,), low=-MOST_EXCESS, high=MOST_EXCESS),
    "advice_ratio": Feature((3,), low=0, high=MOST_RATIO),
    "change": _side,
    "next_change": _side,
    "more_changes": _side,
    "leads_on": describe_flags((2,)),
    "lane_time": Feature(low=0, high=LONGEST_LANE),
    "end_nearness": Feature(low=0, high=MOST_NEARNESS),
    "end_braking": Feature(low=0, high=MOST_BRAKING),
}

Each = Float[Array, " points"]


class Points(NamedTuple):
    """Points on the path, the first of them beside the vehicle. `x` and `y` are from its centre."""

    metres: Each
    x: Each
    y: Each
    heading: Each
    cos: Each
    sin: Each
    aside: Each  # metres to the left that traffic keeps, where lanes overlap
    top_speed: Each  # for the limit of that lane, and for the rest of its curves


def sample_path(tables: Tables, ego: Vehicles, path: sight.Path) -> Points:
    """Returns the centreline at each of `TIMES`. Past its end, it runs straight on."""
    metres = jnp.maximum(ego.speed, CRAWL) * TIMES
    lane, s = sight.find_place(path, metres)
    lane = jnp.broadcast_to(lane, s.shape)
    inside = materialise(jnp.clip(s, 0, take(tables.lanes.length, lane)))
    segment = take_each(tables.segments, paths.find_segment(tables, lane, inside))
    bins = take_each(tables.bins, materialise(paths.find_bin(tables, lane, inside)))
    x, y = paths.find_point(segment, s)
    curves = bins.curve_speed * comfort.find_speed_scale(ego.friction)
    top = jnp.minimum(curves, take(tables.lanes.speed_limit, lane))
    found = Points(
        metres, x - ego.x, y - ego.y, segment.heading, segment.cos, segment.sin, bins.aside, top
    )
    # Far from any lane, the path is the way that the vehicle faces.
    cos, sin = cos_sin(ego.heading)
    straight: Any = (metres, metres * cos, metres * sin, ego.heading, cos, sin, 0.0, 0.0)
    pairs = zip(found, straight, strict=True)
    return materialise(Points(*(jnp.where(ego.lane >= 0, a, b) for a, b in pairs)))


def observe(road: RoadMap, ego: Vehicles, path: sight.Path, points: Points) -> dict[str, Array]:
    """Returns the features of `SPEC`."""
    advice = _find_advice(road.tables, ego, path, points)
    excess = {"over_limit": ego.speed - ego.speed_limit, "over_advice": ego.speed - advice}
    return (
        _measure_bends(ego, Points(*(field[BENDS] for field in points)))
        | {name: jnp.clip(x, -MOST_EXCESS, MOST_EXCESS) for name, x in excess.items()}
        | {"advice_ratio": jnp.clip(ego.speed / jnp.maximum(advice, 0.1), 0, MOST_RATIO)}
        | _read_route(road, ego, path)
    )


def _measure_bends(ego: Vehicles, points: Points) -> dict[str, Array]:
    """Returns curvatures as the sideways accelerations that they give at the vehicle's speed."""
    within_lane = jnp.maximum(ego.lane_width - ego.width, 0) / 2
    aside = jnp.clip(points.aside, -within_lane, within_lane)
    place = (points.x - aside * points.sin, points.y + aside * points.cos)
    ahead, left = lane_following.find_aim_point(
        place, (points.cos, points.sin), cos_sin(ego.heading), jnp.minimum(points.metres, CRAWL)
    )
    ahead += ego.wheelbase / 2  # it is the rear axle that moves the way the vehicle faces
    curvatures = {
        "own_bend": bicycle.to_curvature(ego, ego.steering),
        "bend": 2 * left / jnp.maximum(ahead**2 + left**2, 1e-6),
        "turn": wrap_angle(points.heading - ego.heading) / (points.metres + ego.wheelbase / 2),
    }
    squared = jnp.maximum(ego.speed, CRAWL) ** 2
    return {name: jnp.clip(squared * x, -MOST_BEND, MOST_BEND) for name, x in curvatures.items()}


def _find_advice(tables: Tables, ego: Vehicles, path: sight.Path, points: Points) -> Values:
    """Returns the speeds from which gentle braking meets the curves and the limits further on."""
    metres, squared = points.metres[ADVICE], points.top_speed[ADVICE] ** 2
    for stretch in path[1:]:
        lane = take_each(tables.lanes, stretch.lane)
        entry = jnp.minimum(
            lane.entry_speed * comfort.find_speed_scale(ego.friction), lane.speed_limit
        )
        later = lane_following.find_squared_speed(entry, stretch.start - metres)
        is_later = (stretch.lane >= 0) & (stretch.start >= metres)
        squared = jnp.where(is_later, jnp.minimum(squared, later), squared)
    return jnp.minimum(jnp.sqrt(squared + 1e-9), ego.max_speed)


def _read_route(road: RoadMap, ego: Vehicles, path: sight.Path) -> dict[str, Array]:
    """Returns the lane changes that the route needs, and how far the lane will do without them."""
    tables, upcoming, end = road.tables, jnp.int32(0), jnp.float32(ENDLESS)
    for stretch in reversed(path):
        side, is_lane = moves.to_side(stretch.move), stretch.lane >= 0
        upcoming = jnp.where(is_lane & (side != 0), side, upcoming)
        dead_end = take(tables.lanes.successors, (stretch.lane, 0)) < 0
        dead_end &= stretch.move & moves.NO_BRANCH != moves.END
        dead_end &= ~lane_following.may_drive_off(tables, ego, stretch.lane)
        ends = is_lane & (dead_end | (stretch.move & moves.BINDING > 0))
        end = jnp.where(ends, stretch.line - ego.length / 2, end)
    side, own = moves.to_side(path[0].move), take_each(tables.lanes, ego.lane)
    beside = materialise(jnp.where(side > 0, own.left, own.right))
    wanted = (ego.lane >= 0) & (side != 0) & (beside >= 0)
    adjoins = lane_following.is_adjacent(
        tables, ego, beside, jnp.maximum(ego.speed, CRAWL) * TIMES[2]
    )
    sides, neighbours = np.array([1, -1], np.int32), materialise(jnp.stack([own.left, own.right]))
    theirs = moves.make_guide(tables, ego.destination, ego.turn_seed)(neighbours)
    again = moves.to_side(jnp.where(side > 0, theirs[0], theirs[1])) == side
    leads_on = (neighbours >= 0) & (moves.to_side(theirs) != -sides) & (ego.lane >= 0)
    leads_on &= (theirs < moves.LOST) | (path[0].move >= moves.LOST)
    return {
        "change": jnp.where(wanted & adjoins, side, 0),
        "next_change": upcoming,
        "more_changes": jnp.where(wanted & again, side, 0),
        "leads_on": leads_on,
        "lane_time": jnp.clip(path[0].end / jnp.maximum(ego.speed, CRAWL), 0, LONGEST_LANE),
        "end_nearness": to_nearness(end),
        "end_braking": to_braking(ego.speed, end),
    }
