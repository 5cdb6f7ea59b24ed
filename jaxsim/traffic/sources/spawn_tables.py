"""Where traffic comes from. The tables are made once, on the host."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float, Int

from jaxsim.ops import Index, Indices, Values, take
from jaxsim.road import RoadMap
from jaxsim.road.survey import Survey
from jaxsim.road.tables import ENDLESS
from jaxsim.sim.spawning import ALL, SpawnPoints

CELLS_ACROSS = 5  # in the radius
POINTS_PER_VEHICLE = 3
KEPT_OPEN, SAMPLE = 0.25, 1024


class Nearby(struct.PyTreeNode):
    """For each coarse cell of each map, a shuffled sample of the points within the radius."""

    points: Int[Array, "lists sample"]  # padded with -1
    list: Int[Array, " cells"]
    first_cell: Int[Array, " maps"]
    corner: Float[Array, "maps 2"]
    shape: Int[Array, "maps 2"]
    radius: float = struct.field(pytree_node=False)

    def around(self, map: Index, x: Values, y: Values, number: Indices) -> Indices:
        """Returns the point of each `number` in the sample around each place, or -1."""
        corner, shape = take(self.corner, map), take(self.shape, map)
        column, row = (
            jnp.clip(
                ((metres - corner[axis]) * (CELLS_ACROSS / self.radius)).astype(jnp.int32),
                0,
                shape[axis] - 1,
            )
            for axis, metres in enumerate((x, y))
        )
        sample = take(self.list, take(self.first_cell, map) + column * shape[1] + row)
        return take(self.points, (sample, number % self.points.shape[1]))


class SpawnTables(struct.PyTreeNode):
    """Where drawn traffic and a demand's departures may appear."""

    entrances: Int[Array, "maps most"]  # points where a lane enters the map, repeated; or -1
    nearby: Nearby | None
    to_line: Float[Array, " lanes"]  # see `Survey.measure_to_line`
    clearance: Float[Array, " maps"]  # the scenario's, or less on a map that is too small for it


def build_spawn_tables(
    road: RoadMap,
    survey: Survey,
    points: SpawnPoints,
    agents: int,
    traffic: int,
    clearance: float,
    radius: float | None,
) -> SpawnTables:
    """Returns the tables for so many starting `agents`, and so much drawn `traffic`."""
    points, lanes = jax.device_get(points), survey.lanes
    of_map = [
        first + np.arange(count)
        for first, count in zip(points.first[:, ALL], points.count[:, ALL], strict=True)
    ]
    unfed = ~np.isin(lanes.abreast[:, 0], lanes.exit_road[lanes.successors[lanes.successors >= 0]])
    is_entrance = unfed[points.lane] & (points.s < points.size[0] * 1.2)
    found = [own[is_entrance[own]] for own in of_map]
    most = max(1, *map(len, found))
    entrances = jnp.asarray(
        [np.resize(own, most) if len(own) else np.full(most, -1) for own in found], jnp.int32
    )
    nearby = (
        None
        if radius is None
        else _list_nearby(road, points, of_map, radius, POINTS_PER_VEHICLE * traffic + 32)
    )
    to_line = jnp.asarray(survey.measure_to_line(), jnp.float32)
    most_clear = [_find_most_clearance(points, own, agents) for own in of_map]
    clearances = jnp.minimum(jnp.asarray(most_clear, jnp.float32), clearance)
    return jax.device_put(SpawnTables(entrances, nearby, to_line, clearances))


def _find_most_clearance(points: SpawnPoints, own: np.ndarray, agents: int) -> float:
    """Returns the clearance that leaves `KEPT_OPEN` of a map's points for traffic to enter by.

    That holds wherever one agent stands, and on average when they all stand at random.
    """
    if not agents:
        return ENDLESS
    if len(own) < 2:
        return 0.0
    places = (points.x + 1j * points.y)[own[:SAMPLE]]  # they are in shuffled order
    apart = np.abs(places[:, None] - places[None])
    from_one = np.quantile(apart, 1 - KEPT_OPEN, axis=1).min()
    between = apart[~np.eye(len(places), dtype=bool)]
    return min(from_one, np.quantile(between, 1 - KEPT_OPEN ** (1 / agents)))


def _list_nearby(
    road: RoadMap, points: SpawnPoints, of_map: list[np.ndarray], radius: float, sample: int
) -> Nearby:
    from scipy.spatial import KDTree

    size, random = radius / CELLS_ACROSS, np.random.default_rng(0)
    lists, cells, corners, shapes = [np.full(sample, -1)], [], [], []
    for graph, own in zip(road.graphs, of_map, strict=True):
        corners.append(graph.bounds[0])
        shapes.append((np.ptp(graph.bounds, axis=0) // size).astype(int) + 1)
        centres = corners[-1] + (np.indices(shapes[-1]).reshape(2, -1).T + 0.5) * size
        tree = KDTree(np.c_[points.x[own], points.y[own]])
        near_a_road = np.flatnonzero(
            tree.query(centres, distance_upper_bound=radius / 2)[0] < np.inf
        )
        cells.append(np.zeros(len(centres), int))
        cells[-1][near_a_road] = len(lists) + np.arange(len(near_a_road))
        # Anywhere in the cell is less than its size from the centre.
        for found in tree.query_ball_point(centres[near_a_road], radius - size):
            chosen = random.permutation(own[found])[:sample]
            lists.append(np.pad(chosen, (0, sample - len(chosen)), constant_values=-1))
    counts = np.array([len(x) for x in cells])
    return Nearby(
        jnp.asarray(lists, jnp.int32),
        jnp.asarray(np.concatenate(cells), jnp.int32),
        jnp.asarray(np.cumsum(counts) - counts, jnp.int32),
        jnp.asarray(corners, jnp.float32),
        jnp.asarray(shapes, jnp.int32),
        radius,
    )
