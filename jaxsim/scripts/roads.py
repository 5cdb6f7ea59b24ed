"""The frames of a script as tables, and how one actor is found on them and moves along them.

Most functions are jitted, so that each is traced once, however many actions use it.
"""

from itertools import product
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float, Int

from jaxsim.ops import (
    Flag,
    Index,
    Scalar,
    cos_sin,
    cut,
    into_frame,
    repeat,
    take,
    where_each,
    wrap_angle,
)
from jaxsim.road import RoadMap, paths, tracking
from jaxsim.road.tables import Tables
from jaxsim.road.tracking import LanePosition
from jaxsim.scripts.network import ABSENT, Network

JUMP = 0.5  # metres between two samples of a lane's centre, beyond which they are different lanes
NARROWEST = 0.05  # metres; a lane that has tapered to less is gone


class Frames(struct.PyTreeNode):
    """The frames of a `Network`, end to end, and where the map's own lanes lie on them."""

    first: Int[Array, " frames"]  # sample
    steps: Int[Array, " frames"]  # between its samples
    length: Float[Array, " frames"]
    directions: Float[Array, "frames columns"]
    # The way on from each lane, as 2 × its frame, plus 1 if it is against that frame; or -1.
    exits: Int[Array, "routes frames 2 columns"]
    route_ends: Int[Array, " routes"]  # the frame on which each ends
    line: Float[Array, "samples 3"]  # x, y and heading
    centres: Float[Array, "samples columns"]
    widths: Float[Array, "samples columns"]
    segment_frame: Int[Array, " segments"]  # of the map's lanes
    segment_start: Float[Array, " segments"]  # where its lane's s of 0 would lie on that frame
    segment_direction: Float[Array, " segments"]


class Spot(struct.PyTreeNode):
    """Where an actor's reference point is, in the plane and on a frame."""

    x: Scalar
    y: Scalar
    heading: Scalar
    frame: Index  # -1 far from any road
    s: Scalar
    s_error: Scalar  # what rounding has taken from `s`; over kilometres it would add up
    lane: Index  # a column of the frame
    facing: Scalar  # 1 along the frame, or -1 against it
    offset: Scalar  # from the lane's centre, to the left as it faces
    yaw: Scalar  # from the way that it faces on the frame

    @staticmethod
    def off_road(x: Scalar, y: Scalar, heading: Scalar) -> "Spot":
        """Returns a spot that is on no frame."""
        zero, none = jnp.zeros_like(x), jnp.full_like(x, -1, jnp.int32)
        return Spot(x, y, heading, none, zero, zero, none + 1, zero + 1, zero, zero)


def tabulate(network: Network, road: RoadMap) -> Frames:
    """Returns the tables of a network, whose roads are those of `road`."""
    frames, columns = network.frames, max(len(x.directions) for x in network.frames)

    def widen(name: str, fill: float) -> np.ndarray:
        tables = (np.atleast_2d(getattr(x, name)) for x in frames)
        pads = (
            np.pad(x, [(0, 0), (0, columns - x.shape[1])], constant_values=fill) for x in tables
        )
        return np.concatenate(list(pads)).astype(np.float32)

    exits = np.full((len(network.routes), len(frames), 2, columns), -1, np.int32)
    for number, frame in enumerate(frames):
        for direction, column in product((1, -1), range(len(frame.directions))):
            if way := network.find_straightest((number, direction), column):
                exits[:, number, int(direction < 0), column] = 2 * way[0] + (way[1] < 0)
    for route, (turns, _) in enumerate(network.routes):
        for (number, direction), way in turns.items():
            exits[route, number, int(direction < 0)] = 2 * way[0] + (way[1] < 0)
    counts, widths = np.array([len(x.points) for x in frames], np.int32), widen("widths", 0)
    fields: Any = (
        (np.cumsum(counts) - counts).astype(np.int32),
        counts - 1,
        np.array([x.length for x in frames], np.float32),
        widen("directions", 1),
        exits,
        np.array([end for _, end in network.routes], np.int32),
        np.float32(np.concatenate([np.column_stack([x.points, x.headings]) for x in frames])),
        np.where(widths > NARROWEST, widen("centres", ABSENT), np.float32(ABSENT)),
        widths,
        *_match_segments(network, road),
    )
    return jax.device_put(Frames(*fields))


def _match_segments(network: Network, road: RoadMap) -> tuple[np.ndarray, ...]:
    """Returns the last fields of `Frames`, from the lane centre that best fits each segment."""
    from scipy.spatial import KDTree

    def describe(x: np.ndarray, y: np.ndarray, heading: np.ndarray, map: np.ndarray) -> np.ndarray:
        return np.stack([x, y, 3 * np.cos(heading), 3 * np.sin(heading), 1e6 * map], axis=1)

    keys, found = [], []
    for number, frame in enumerate(network.frames):
        row, column = np.nonzero((frame.centres < ABSENT) & (frame.directions != 0))
        t, heading, way = frame.centres[row, column], frame.headings[row], frame.directions[column]
        x, y = (
            frame.points[row, 0] - t * np.sin(heading),
            frame.points[row, 1] + t * np.cos(heading),
        )
        keys.append(describe(x, y, heading + np.pi * (way < 0), np.full(len(x), frame.map)))
        s = row * frame.length / (len(frame.points) - 1)
        found.append(np.stack([np.full(len(s), number), s, heading], axis=1))
    own = jax.device_get(road.tables.segments)
    half = own.length / 2
    maps = np.searchsorted(np.cumsum([len(x.lanes) for x in road.graphs]), own.lane, side="right")
    middles = describe(own.x + half * own.dx, own.y + half * own.dy, own.heading, maps)
    nearest = KDTree(np.concatenate(keys), balanced_tree=False).query(middles)[1]
    frame, s, heading = np.concatenate(found)[nearest].T
    direction = np.where(np.cos(heading - own.heading) < 0, -1, 1)
    return frame.astype("i4"), (s - direction * (own.s + half)).astype("f4"), direction.astype("f4")


def _find_row(frames: Frames, frame: Index, s: Scalar) -> tuple[Index, Scalar, Scalar]:
    """Returns the sample before `s`, the share of the way to the next, and any overrun."""
    length, steps = take(frames.length, frame), take(frames.steps, frame)
    inside = jnp.clip(s, 0, length)
    along = inside / length * steps.astype(jnp.float32)
    step = jnp.minimum(along.astype(jnp.int32), steps - 1)
    return cut((take(frames.first, frame) + step, along - step.astype(jnp.float32), s - inside))


@jax.jit
def trace(frames: Frames, frame: Index, s: Scalar, t: Scalar | float) -> tuple[Scalar, ...]:
    """Returns x and y at `t` left of a frame, and its heading. Past its ends it is straight."""
    row, share, beyond = _find_row(frames, frame, s)
    before, after = take(frames.line, row), take(frames.line, row + 1)
    x, y, heading = before + share * (after - before)
    cos, sin = cos_sin(heading)
    return cut((x + beyond * cos - t * sin, y + beyond * sin + t * cos, heading))


@jax.jit
def find_centres(frames: Frames, frame: Index, s: Scalar) -> Float[Array, " columns"]:
    """Returns how far left of a frame the centre of each of its lanes is."""
    row, share, _ = _find_row(frames, frame, s)
    before, after = take(frames.centres, row), take(frames.centres, row + 1)
    return before + jnp.where(jnp.abs(after - before) < JUMP, share, 0) * (after - before)


def find_lane(centres: Float[Array, " columns"], t: Scalar) -> tuple[Index, Scalar]:
    """Returns the lane whose centre is nearest, and that centre. With no lanes, it is the line."""
    lane = jnp.abs(centres - t).argmin().astype(jnp.int32)
    return lane, jnp.where(take(centres, lane) < ABSENT, take(centres, lane), 0)


@jax.jit
def find_lane_centre(frames: Frames, frame: Index, s: Scalar, lane: Scalar) -> Scalar:
    """Returns the centre of a column. Past the last lane, it goes on in lanes as wide as that."""
    centres = find_centres(frames, frame, s)
    apart = jnp.round(lane) - jnp.arange(len(centres), dtype=jnp.float32)
    last = jnp.where(centres < ABSENT, jnp.abs(apart), ABSENT).argmin().astype(jnp.int32)
    width = take(frames.widths, (_find_row(frames, frame, s)[0], last))
    centre = take(centres, last)
    return jnp.where(centre < ABSENT, centre + take(apart, last) * width, 0)


def count_lanes(frames: Frames, frame: Index, s: Scalar, t: Scalar) -> Scalar:
    """Returns the column that holds `t`, as `find_lane_centre` counts them."""
    lane, centre = find_lane(find_centres(frames, frame, s), t)
    width = take(frames.widths, (_find_row(frames, frame, s)[0], lane))
    return lane.astype(jnp.float32) + jnp.round(0.999 * (t - centre) / jnp.maximum(width, 2))


def find_side(frames: Frames, spot: Spot) -> Scalar:
    """Returns how far left of its frame a spot is."""
    centre = take(find_centres(frames, spot.frame, spot.s), spot.lane)
    return jnp.where(centre < ABSENT, centre, 0) + spot.facing * spot.offset


@jax.jit(static_argnames="turns")
def project(
    frames: Frames, frame: Index, s: Scalar, x: Scalar, y: Scalar, turns: int = 3
) -> tuple[Scalar, ...]:
    """Returns the s and t of a point, and the frame's heading there, from a guess of that s."""

    def improve(_: Index, found: tuple[Scalar, ...]) -> tuple[Scalar, ...]:
        near_x, near_y, heading = trace(frames, frame, found[0], 0.0)
        ahead, left = into_frame(x - near_x, y - near_y, *cos_sin(heading))
        return found[0] + ahead, left, heading

    return repeat(improve, (s, jnp.zeros_like(x), jnp.zeros_like(x)), turns)


@jax.jit
def make_spot(frames: Frames, frame: Index, s: Scalar, t: Scalar, heading: Scalar) -> Spot:
    """Returns the spot at `s` and `t` on a frame, in the nearest lane, with a heading from east."""
    x, y, along = trace(frames, frame, s, t)
    facing = jnp.where(cos_sin(heading - along)[0] < -1e-3, jnp.float32(-1), 1)
    lane, centre = find_lane(find_centres(frames, frame, s), t)
    yaw = wrap_angle(heading - along - (1 - facing) * np.pi / 2)
    offset = facing * (t - centre)
    return Spot(x, y, wrap_angle(heading), frame, s, jnp.zeros_like(s), lane, facing, offset, yaw)


@jax.jit
def find_spot(
    frames: Frames, tables: Tables, map: Index, x: Scalar, y: Scalar, heading: Scalar
) -> Spot:
    """Returns the spot of a pose, on the road that fits it best."""
    cos, sin = cos_sin(heading)
    near = tracking.find_best_fit(tables, (x, y, cos, sin), map)
    return anchor(frames, tables, Spot.off_road(x, y, heading), near)


def anchor(frames: Frames, tables: Tables, spot: Spot, near: LanePosition) -> Spot:
    """Returns a spot with the same pose, on the frame of the map's lane that it is `near`."""
    segment, found = paths.find_segment(tables, near.lane, near.s), near.lane >= 0
    s = take(frames.segment_start, segment) + take(frames.segment_direction, segment) * near.s
    frame = jnp.where(found, take(frames.segment_frame, segment), spot.frame)
    s, t, _ = project(frames, frame, jnp.where(found, s, spot.s), spot.x, spot.y)
    return make_spot(frames, frame, s, t, spot.heading).replace(x=spot.x, y=spot.y)


@jax.jit(static_argnames="hops")
def advance(frames: Frames, spot: Spot, route: Index, metres: Scalar, hops: int) -> Spot:
    """Moves a spot along its lane as it faces, over up to `hops` ends of frames."""
    t, start = find_side(frames, spot), trace(frames, spot.frame, spot.s, 0.0)[2]
    travel = jnp.where(metres < 0, -spot.facing, spot.facing)
    along = metres * spot.facing

    def allow_for_bend(_: Index, ds: Scalar) -> Scalar:
        return along + t * (trace(frames, spot.frame, spot.s + ds, 0.0)[2] - start)

    ds = repeat(allow_for_bend, along, 3) + spot.s_error
    s = cut(spot.s + ds)
    moved = spot.replace(s=s, s_error=ds - (s - spot.s))
    moved, t, _ = repeat(lambda _, now: _hop(frames, route, *now), (moved, t, travel), hops)
    wanted = t - moved.facing * moved.offset
    lane, centre = find_lane(find_centres(frames, moved.frame, moved.s), wanted)
    # Where its lane ends, it keeps its line rather than jump into the next lane.
    is_lost = jnp.abs(centre - wanted) > JUMP + 0.3 * jnp.abs(metres)
    offset = jnp.where(is_lost, moved.facing * (t - centre), moved.offset)
    x, y, heading = trace(frames, moved.frame, moved.s, centre + moved.facing * offset)
    heading = wrap_angle(heading + (1 - moved.facing) * np.pi / 2 + moved.yaw)
    return moved.replace(x=x, y=y, heading=heading, lane=lane, offset=offset)


def _hop(
    frames: Frames, route: Index, spot: Spot, t: Scalar, travel: Scalar
) -> tuple[Spot, Scalar, Scalar]:
    """Takes a spot that has run off its frame onto the next, with its `t` and its direction."""
    end = jnp.where(travel > 0, take(frames.length, spot.frame), 0)
    _, count, _, columns = frames.exits.shape
    row = (route * count + spot.frame) * 2 + (travel < 0).astype(jnp.int32)
    lane, _ = find_lane(find_centres(frames, spot.frame, end), t - spot.facing * spot.offset)
    way = take(frames.exits.reshape(-1), row * columns + lane)
    frame, onward = way // 2, 1 - 2 * (way % 2).astype(jnp.float32)
    entry = jnp.where(onward > 0, 0, take(frames.length, frame))
    (x, y, _), (at_x, at_y, heading) = (
        trace(frames, spot.frame, end, t),
        trace(frames, frame, entry, 0.0),
    )
    ahead, left = into_frame(x - at_x, y - at_y, *cos_sin(heading))
    beyond = (spot.s - end) * travel
    s = entry + ahead + beyond * onward
    there = spot.replace(frame=frame, s=s, facing=spot.facing * travel * onward)
    hops: Flag = (beyond > 0) & (way >= 0) & (spot.frame >= 0)
    return where_each(hops, (there, left, onward), (spot, t, travel))
