"""Places where a vehicle can start. They are found once, and no two of them overlap."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float, Int

from jaxsim.errors import InputError
from jaxsim.road import RoadMap, comfort, lookup
from jaxsim.road.tables import BINS_PER_METRE, Segments, Tables

GAP = 3.0  # metres between bumpers
SPARE_LENGTH, SPARE_WIDTH = 2.5, 0.6  # by which a vehicle may outgrow the size planned for
CORNER_SPEED = 4.0  # m/s; where a curve allows less, it is too late to turn in from straight wheels
CHOICE = 4  # a map offers this many slots for each agent if it can, even near dead ends


class Slots(struct.PyTreeNode):
    x: Float[Array, " slots"]
    y: Float[Array, " slots"]
    lane: Int[Array, " slots"]
    s: Float[Array, " slots"]
    safe_speed: Float[Array, " slots"]  # for the curves and dead ends ahead
    first: Int[Array, " maps"]  # each map's slots are together, in shuffled order
    count: Int[Array, " maps"]
    fewest: int = struct.field(pytree_node=False)  # the lowest `count`
    size: tuple[float, float] = struct.field(pytree_node=False)  # of the largest vehicle that fits


def find_slots(
    road: RoadMap, names: tuple[str, ...], agents: int, length: float, width: float, seconds: float
) -> Slots:
    """Slots for vehicles of this size, favouring those with `seconds` of driving ahead of them."""
    tables = jax.device_get(road.tables)
    lanes = tables.lanes
    lane, s = _along_lanes(tables, length)
    x, y, heading = _poses(tables.segments, lane, s)
    map = np.searchsorted(tables.maps.first_lane, lane, side="right") - 1
    fits = _on_road(road, _corners(x, y, heading, length, width), map)
    fits = fits & (_curve_speed(tables, lane, s) >= CORNER_SPEED)
    boxes = _corners(x, y, heading, length + SPARE_LENGTH, width + SPARE_WIDTH)
    time_ahead = (lanes.range[lane] - s) / np.maximum(lanes.speed_limit[lane], 1)

    chosen, random = [], np.random.default_rng(0)
    for index, name in enumerate(names):
        slots = random.permutation(np.flatnonzero(fits & (map == index)))
        slots = slots[np.argsort(-np.minimum(time_ahead[slots], seconds), kind="stable")]
        slots = slots[_apart(boxes[slots])]
        if len(slots) < agents:
            raise InputError(
                f"{name}: {agents} vehicles of {length:g} × {width:g} m do not fit; {len(slots)} do"
            )
        wanted = max((time_ahead[slots] >= seconds).sum(), CHOICE * agents, len(slots) // 4)
        chosen.append(random.permutation(slots[:wanted]))

    count, keep = np.array([len(slots) for slots in chosen]), np.concatenate(chosen)
    return Slots(
        x=jnp.asarray(x[keep], jnp.float32),
        y=jnp.asarray(y[keep], jnp.float32),
        lane=jnp.asarray(lane[keep], jnp.int32),
        s=jnp.asarray(s[keep], jnp.float32),
        safe_speed=jnp.asarray(_safe_speed(tables, lane[keep], s[keep], length), jnp.float32),
        first=jnp.asarray(np.cumsum(count) - count, jnp.int32),
        count=jnp.asarray(count, jnp.int32),
        fewest=int(count.min()),
        size=(length + SPARE_LENGTH, width + SPARE_WIDTH),
    )


def _along_lanes(tables: Tables, length: float) -> tuple[np.ndarray, np.ndarray]:
    """Evenly along every lane outside the junctions."""
    pitch, lanes = length + GAP, tables.lanes
    counts = np.where(
        lanes.in_junction | (lanes.speed_limit <= 0), 0, lanes.length // pitch
    ).astype(int)
    lane = np.repeat(np.arange(len(counts)), counts)
    number = np.arange(len(lane)) - (np.cumsum(counts) - counts)[lane]
    return lane, (number + 0.5) * lanes.length[lane] / counts[lane]


def _poses(segments: Segments, lane: np.ndarray, s: np.ndarray) -> tuple[np.ndarray, ...]:
    stride = float(np.max(segments.s + segments.length)) + 1
    index = (
        np.searchsorted(segments.lane.astype(float) * stride + segments.s, lane * stride + s) - 1
    )
    along = s - segments.s[index]
    x, y = (
        segments.x[index] + along * segments.dx[index],
        segments.y[index] + along * segments.dy[index],
    )
    return x, y, np.asarray(segments.heading[index])


def _corners(
    x: np.ndarray, y: np.ndarray, heading: np.ndarray, length: float, width: float
) -> Float[np.ndarray, "slots 4 2"]:
    offsets = np.array([1 + 1j, -1 + 1j, -1 - 1j, 1 - 1j])
    turned = np.exp(1j * heading)[:, None] * (offsets.real * length + 1j * offsets.imag * width) / 2
    return np.stack([x[:, None] + turned.real, y[:, None] + turned.imag], axis=-1)


@jax.jit
def _all_on_road(
    tables: Tables, corners: Float[Array, "slots 4 2"], map: Int[Array, " slots"]
) -> Array:
    def box(points: Array, map: Array) -> Array:
        return jax.vmap(lambda point: lookup.on_road(tables, point[0], point[1], map))(points).all()

    return jax.vmap(box)(corners, map)


def _on_road(road: RoadMap, corners: np.ndarray, map: np.ndarray) -> np.ndarray:
    if not len(corners):
        return np.zeros(0, bool)
    return np.asarray(_all_on_road(road.tables, jnp.float32(corners), jnp.int32(map)))


def _apart(boxes: Float[np.ndarray, "slots 4 2"]) -> np.ndarray:
    """Keeps each box that touches none of those kept before it."""
    import shapely

    shapes = shapely.polygons(boxes)
    first, second = shapely.STRtree(shapes).query(shapes, predicate="intersects")
    keep = np.ones(len(boxes), bool)
    for earlier, later in sorted(zip(first[first < second], second[first < second], strict=True)):
        keep[later] &= ~keep[earlier]
    return keep


def _safe_speed(tables: Tables, lane: np.ndarray, s: np.ndarray, length: float) -> np.ndarray:
    lanes = tables.lanes
    turns = lanes.turns[lane]
    at_exit = np.where(turns >= 0, lanes.safe_entry_speed[turns], 0).min(axis=1)
    room = np.maximum(lanes.length[lane] - s - length, 0)
    return np.minimum(
        _curve_speed(tables, lane, s), np.sqrt(at_exit**2 + 2 * comfort.BRAKING * room)
    )


def _curve_speed(tables: Tables, lane: np.ndarray, s: np.ndarray) -> np.ndarray:
    bins = tables.lanes.first_bin[lane] + (s * BINS_PER_METRE).astype(int)
    return np.asarray(tables.bins.curve_speed[bins])
