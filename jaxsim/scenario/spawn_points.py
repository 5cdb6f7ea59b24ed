"""Places where a vehicle can start. They are found once, and no two of them overlap."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxsim.errors import DoesNotFit
from jaxsim.reading.polyline import box_corners
from jaxsim.road import RoadMap, comfort, lookup
from jaxsim.road.survey import Survey
from jaxsim.road.tables import Tables
from jaxsim.sim.spawning import SpawnPoints

GAP = 3.0  # metres between bumpers
SPARE_LENGTH, SPARE_WIDTH = 2.5, 0.6  # by which a vehicle may outgrow the size planned for
CORNER_SPEED = 4.0  # m/s; where a curve allows less, it is too late to turn in from straight wheels
CHOICE = 4  # a map offers this many points for each agent if it can, even near dead ends
NEARLY_AS_GOOD = 0.1  # a point whose merit is within this of the best is offered too
HOPELESS = -100.0  # the merit of a place to use only if there is no other

Merit = Callable[[Int[np.ndarray, " n"], Float[np.ndarray, " n"]], Float[np.ndarray, " n"]]


@dataclass(frozen=True)
class Pool:
    """The agents that draw their starts from the same places."""

    agents: tuple[int, ...]
    merit: Merit  # of a lane and `s`: 1 is good enough, and -inf cannot be used
    where: str = ""  # names its places in an error message
    exact: tuple[tuple[int, float], ...] = ()  # each lane and `s` at which it needs a point
    strict: bool = False  # it would rather have few points than some that are not good enough


def find_spawn_points(
    road: RoadMap,
    survey: Survey,
    names: tuple[str, ...],
    pools: Sequence[Pool],
    traffic: Sequence[int],
    size: tuple[float, float],
    has_demand: bool,
) -> SpawnPoints:
    """Returns spawn points up to this `size`, for the agents and for each map's drawn `traffic`.

    A demand needs the traffic's pool too, by which to measure the room that its clearance leaves.
    """
    length, width = size
    exact = np.array([place for pool in pools for place in pool.exact]).reshape(-1, 2)
    lane, s = _space_along_lanes(survey, length)
    lane, s = np.r_[exact[:, 0].astype(int), lane], np.r_[exact[:, 1], s]
    is_exact = np.arange(len(s)) < len(exact)
    x, y, heading = survey.find_pose(lane, s)
    map, to_line = survey.find_map(lane), (survey.lanes.length + survey.measure_to_line())[lane] - s
    fits = _is_on_road(road, box_corners(x, y, heading, length, width), map)
    fits = is_exact | fits & (survey.find_curve_speed(lane, s) >= CORNER_SPEED) & (
        to_line > length / 2
    )
    boxes = box_corners(x, y, heading, length + SPARE_LENGTH, width + SPARE_WIDTH)
    merits = [np.minimum(pool.merit(lane, s), 1) for pool in pools]
    best = np.max([np.full(len(s), -1e9), *merits], axis=0) + 2 * is_exact

    chosen, counts, random = [], [], np.random.default_rng(0)
    for index, name in enumerate(names):
        free = random.permutation(np.flatnonzero(fits & (map == index)))
        free = free[np.argsort(-best[free], kind="stable")]
        free = everywhere = free[_keep_apart(boxes[free])]
        if len(free) < (needed := traffic[index] + sum(len(pool.agents) for pool in pools)):
            cause = f"{needed} vehicles of {length:g} × {width:g} m do not fit; {len(free)} do"
            raise DoesNotFit(f"{name}: {cause}", "vehicles", needed, len(free))
        own = {}
        # The pools that can start in the fewest places choose first.
        usable = [np.isfinite(merit[free]).sum() for merit in merits]
        for number in np.argsort(usable, kind="stable"):
            own[number] = random.permutation(
                _pick_points(name, pools[number], merits[number], free)
            )
            free = free[~np.isin(free, own[number])]
        parts = [own[number] for number in range(len(pools))]
        parts.append(
            random.permutation(everywhere if has_demand or any(traffic) else everywhere[:1])
        )
        chosen += parts
        counts.append([len(part) for part in parts])

    count, keep = np.array(counts), np.concatenate(chosen)
    return SpawnPoints(
        x=jnp.asarray(x[keep], jnp.float32),
        y=jnp.asarray(y[keep], jnp.float32),
        lane=jnp.asarray(lane[keep], jnp.int32),
        s=jnp.asarray(s[keep], jnp.float32),
        safe_speed=jnp.asarray(
            _find_safe_speed(survey, lane, s, to_line, length)[keep], jnp.float32
        ),
        first=jnp.asarray(np.cumsum(count).reshape(count.shape) - count, jnp.int32),
        count=jnp.asarray(count, jnp.int32),
        pools=tuple(pool.agents for pool in pools),
        fewest=tuple(count.min(axis=0).tolist()),
        size=(length + SPARE_LENGTH, width + SPARE_WIDTH),
    )


def _pick_points(name: str, pool: Pool, merit: np.ndarray, free: np.ndarray) -> np.ndarray:
    """Returns the best of the `free` points for a pool, and refuses a pool that does not fit."""
    usable, agents = free[np.isfinite(merit[free])], len(pool.agents)
    usable = usable[np.argsort(-merit[usable], kind="stable")]
    if len(usable) < agents:
        cause = f"{name}: {agents} agents do not fit{pool.where}; {len(usable)} do"
        raise DoesNotFit(cause, "mission" if pool.where else "vehicles", agents, len(usable))
    good = int((merit[usable] >= 1).sum())
    if pool.strict and good >= agents:
        return usable[:good]
    if not pool.strict:
        return usable[: max(good, CHOICE * agents, len(usable) // 4)]
    # A small map should offer every arm, and not just the longest.
    nearly_best = int((merit[usable] >= merit[usable[0]] - NEARLY_AS_GOOD).sum())
    hopeful = int((merit[usable] > HOPELESS).sum())
    return usable[: max(agents, nearly_best, min(CHOICE * agents, hopeful))]


def _space_along_lanes(survey: Survey, length: float) -> tuple[np.ndarray, np.ndarray]:
    """Returns the lane and `s` of points spaced evenly along the open lanes outside junctions."""
    lanes = survey.lanes
    closed = lanes.in_junction | lanes.reserved | (lanes.speed_limit <= 0)
    # Oncoming cars use a shared lane, so a car starts beside it where it can.
    closed |= (lanes.section >= 0) & ((lanes.left >= 0) | (lanes.right >= 0))
    counts = np.where(closed, 0, lanes.length // (length + GAP)).astype(int)
    lane = np.repeat(np.arange(len(counts)), counts)
    number = np.arange(len(lane)) - (np.cumsum(counts) - counts)[lane]
    return lane, (number + 0.5) * lanes.length[lane] / counts[lane]


@jax.jit
def _are_all_on_road(
    tables: Tables, corners: Float[Array, "points 4 2"], map: Int[Array, " points"]
) -> Array:
    def box(points: Array, map: Array) -> Array:
        return jax.vmap(lambda point: lookup.is_on_road(tables, point[0], point[1], map))(
            points
        ).all()

    return jax.vmap(box)(corners, map)


def _is_on_road(road: RoadMap, corners: np.ndarray, map: np.ndarray) -> np.ndarray:
    if not len(corners):
        return np.zeros(0, bool)
    return np.asarray(_are_all_on_road(road.tables, jnp.float32(corners), jnp.int32(map)))


def _keep_apart(boxes: Float[np.ndarray, "points 4 2"]) -> np.ndarray:
    """Keeps each box that touches none of those kept before it."""
    import shapely

    shapes = shapely.polygons(boxes)
    first, second = shapely.STRtree(shapes).query(shapes, predicate="intersects")
    keep = np.ones(len(boxes), bool)
    for earlier, later in sorted(zip(first[first < second], second[first < second], strict=True)):
        keep[later] &= ~keep[earlier]
    return keep


def _find_safe_speed(
    survey: Survey, lane: np.ndarray, s: np.ndarray, to_line: np.ndarray, length: float
) -> np.ndarray:
    lanes = survey.lanes
    turns = lanes.turns[lane]
    at_exit = np.where(turns >= 0, lanes.safe_entry_speed[turns], 0).min(axis=1)
    squared = np.minimum(
        at_exit**2 + 2 * comfort.BRAKING * np.maximum(lanes.length[lane] - s - length, 0),
        2 * comfort.BRAKING * np.maximum(to_line - length, 0),
    )
    return np.minimum(survey.find_curve_speed(lane, s), np.sqrt(squared))
