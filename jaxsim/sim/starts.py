"""Poses and goals that the user chooses."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, ArrayLike, Bool, Float

from jaxsim.errors import InputError, unknown_name
from jaxsim.ops import Index, as_array, take, take_each, where_each, wrap_angle
from jaxsim.road import RoadMap, lookup, moves, paths, tracking
from jaxsim.road.tables import Covering, Tables
from jaxsim.sim.missions import find_stop_near
from jaxsim.state import Stops
from jaxsim.vehicles import Vehicles
from jaxsim.vehicles.state import to_pose

FURTHEST = 1e6  # metres or m/s; a larger value counts as not given, so squares stay finite


class Start(struct.PyTreeNode):
    """What to fix at a reset, each as `[agents]` or one value for all. NaN or None leaves it open.

    An agent without `x` and `y` starts in a drawn place. One with them faces along the nearest
    lane unless it has a `heading`, and stands still unless it has a `speed`.
    """

    x: ArrayLike | None = None
    y: ArrayLike | None = None
    heading: ArrayLike | None = None
    speed: ArrayLike | None = None
    map: ArrayLike | None = None  # one for the world
    goal_x: ArrayLike | None = None  # in place of the mission's goal
    goal_y: ArrayLike | None = None
    via_x: ArrayLike | None = None  # [agents, points], in place of its via points
    via_y: ArrayLike | None = None
    track: ArrayLike | None = None  # the index in `env.track_ids[map]` to take over, or -1
    recording: ArrayLike | None = None  # one for the world, among those of its map; or -1


def conform_start(start: Any, shape: tuple[int, ...], maps: int, vias: int | None) -> Start:
    """Checks a `Start`, or a dict of its fields, and returns it as arrays for agents of `shape`.

    `vias` is the most via points that a mission has, or None if there are no missions.
    """
    if start is None:
        return Start()
    if isinstance(start, Mapping):
        for name in sorted(start.keys() - Start.__dataclass_fields__.keys()):
            raise unknown_name("start field", name, Start.__dataclass_fields__)
        start = Start(**start)
    if not isinstance(start, Start):
        raise InputError(f"start must be a jaxsim.Start or a dict, not a {type(start).__name__}")
    for x, y in (("x", "y"), ("goal_x", "goal_y"), ("via_x", "via_y")):
        if (getattr(start, x) is None) != (getattr(start, y) is None):
            raise InputError(f"start needs both {x} and {y}, or neither")
    if start.goal_x is not None and vias is None:
        raise InputError('start: this env has no goals; make it with mission={"goal": "random"}')
    if start.via_x is not None and not vias:
        raise InputError(
            'start: this env has no via points; make it with mission={"random_via": 1}'
        )
    if isinstance(start.map, int | np.integer | np.ndarray):  # one on the device is clipped
        for absent in np.setdiff1d(start.map, np.arange(maps)):
            raise InputError(f"start: there is no map {absent}; this env has {maps}")

    def array(name: str, value: Any) -> Array | None:
        wanted = shape[:-1] if name in ("map", "recording") else shape
        dtype = jnp.int32 if name in ("map", "recording", "track") else jnp.float32
        wanted = (*shape, vias or 0) if name.startswith("via") else wanted
        return None if value is None else as_array(f"start.{name}", value, dtype, wanted)

    return Start(**{name: array(name, value) for name, value in vars(start).items()})


def is_given(value: Any) -> Any:
    """Says where a field of a `Start` has a value, and is not None, NaN or out of range."""
    return False if value is None else jnp.abs(value) < FURTHEST


def fill_missing(value: Any, otherwise: Float[Array, "*n"]) -> Float[Array, "*n"]:
    """Returns a field of a `Start` where it is given, and `otherwise` elsewhere."""
    return otherwise if value is None else jnp.where(is_given(value), value, otherwise)


def has_position(start: Start) -> Bool[Array, " agents"]:
    """Says which agents are given both `x` and `y`."""
    return is_given(start.x) & is_given(start.y)


def has_goal(start: Start) -> Bool[Array, "*agents"]:
    """Says which agents are given both `goal_x` and `goal_y`."""
    return jnp.asarray(is_given(start.goal_x) & is_given(start.goal_y))


def find_stops(
    tables: Tables, map: Index, start: Start
) -> list[tuple[Bool[Array, " agents"], Stops]]:
    """Returns the chosen via points and then the goal, each with which agents have it."""
    if start.goal_x is None and start.via_x is None:
        return []
    given: Any = start
    points = [] if start.via_x is None else list(zip(given.via_x.T, given.via_y.T, strict=True))
    goal = (given.goal_x, given.goal_y)
    points.append((jnp.full_like(points[0][0], jnp.nan),) * 2 if start.goal_x is None else goal)
    found = []
    for x, y in points:
        zero = jnp.zeros_like(x)
        has = is_given(x) & is_given(y)
        found.append(
            (has, find_stop_near(tables, map, fill_missing(x, zero), fill_missing(y, zero)))
        )
    return found


def set_pose(
    road: RoadMap, map: Index, vehicle: Vehicles, pose: Start, towards: Index | None = None
) -> Vehicles:
    """Returns one vehicle with the given parts of `pose`, straight wheels, and its lane afresh.

    Where the turns of a junction overlap, it prefers one that leads `towards` that road.
    """

    def astray(options: Covering) -> Array:
        lanes = take(road.tables.segments.lane, options.segment)
        lane = take_each(road.tables.lanes, lanes)
        lost = moves.make_guide(road.tables, towards, vehicle.turn_seed)(lanes) >= moves.LOST
        lost &= lane.in_junction & (lane.exit_road != towards)
        return tracking.TO_ANY_OTHER_LANE * lost.astype(jnp.float32)

    x, y = fill_missing(pose.x, vehicle.x), fill_missing(pose.y, vehicle.y)
    heading = wrap_angle(fill_missing(pose.heading, vehicle.heading))
    zero = jnp.zeros_like(x)
    speed = fill_missing(pose.speed, vehicle.speed)
    vehicle = vehicle.replace(
        x=x, y=y, heading=heading, speed=speed, acceleration=zero, steering=zero
    )
    penalty = None if towards is None else astray
    return vehicle.replace(
        **vars(tracking.find_best_fit(road.tables, to_pose(vehicle), map, penalty))
    )


def place_vehicles(road: RoadMap, map: Index, vehicles: Vehicles, start: Start) -> Vehicles:
    """Moves the vehicles that `start` gives a position."""

    def one(vehicle: Vehicles, pose: Start, towards: Index | None) -> Vehicles:
        x, y = fill_missing(pose.x, vehicle.x), fill_missing(pose.y, vehicle.y)
        at = lookup.locate(road.tables, x, y, map)
        segment = paths.find_segment(road.tables, at.lane, at.s)
        along = take_each(road.tables.segments, segment).heading
        heading = jnp.where(at.lane >= 0, along, 0)
        standing = vehicle.replace(heading=heading, speed=jnp.zeros_like(along))
        return set_pose(road, map, standing, pose, towards)

    first = [jnp.where(has, stop.road, -1) for has, stop in find_stops(road.tables, map, start)[:1]]
    pose = Start(start.x, start.y, start.heading, start.speed)
    chosen = jax.vmap(one)(vehicles, pose, first[0] if first else None)
    return where_each(has_position(start), chosen, vehicles)
