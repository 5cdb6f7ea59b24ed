"""Speed limits that change during a run, as variable speed signs set them."""

from collections.abc import Sequence
from itertools import pairwise

import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float, Int

from jaxsim.errors import PastLimit
from jaxsim.ops import Index, Scalar, take
from jaxsim.road import RoadMap
from jaxsim.road.tables import make_table
from jaxsim.signals.programs import to_ticks

MOST_LIMITS = 1 << 26  # times at which any sign changes, times the lanes that have one


class SpeedSigns(struct.PyTreeNode):
    """The limit on each lane that has a sign, between one change and the next."""

    ticks: Int[Array, " changes"]  # those on which any limit changes, in order
    limits: Float[Array, "changes+1 signed"]  # before the first change, and after each
    column: Int[Array, " lanes"]  # in `limits`, or -1 for a lane with no sign

    def apply(self, road: RoadMap, tick: Index) -> RoadMap:
        """Returns the map with the limits that hold on one world's `tick`."""
        lanes, row = road.tables.lanes, jnp.searchsorted(self.ticks, tick, side="right")
        signed = take(self.limits, (jnp.full_like(self.column, row), self.column))
        lanes = lanes.replace(speed_limit=jnp.where(self.column >= 0, signed, lanes.speed_limit))
        return road.replace(tables=road.tables.replace(lanes=lanes))


def replace_limits(road: RoadMap, limit: Scalar) -> RoadMap:
    """Returns the map with one limit on every lane, or as it is for a limit of 0."""
    lanes = road.tables.lanes
    lanes = lanes.replace(speed_limit=jnp.where(limit > 0, limit, lanes.speed_limit))
    return road.replace(tables=road.tables.replace(lanes=lanes))


def tabulate(road: RoadMap, begins: Sequence[float], dt: float) -> SpeedSigns | None:
    """Returns the table of the signs, if any changes. Each map's clock starts at its `begins`."""
    first_lanes = np.cumsum([0, *(len(graph.lanes) for graph in road.graphs)])
    changes = [
        (to_ticks(x.time - begin, dt), first + x.lane, x.speed_limit)
        for first, graph, begin in zip(first_lanes, road.graphs, begins, strict=False)
        for x in graph.limit_changes
    ]
    if not changes:
        return None
    when, lane, limit = np.transpose(sorted(changes, key=lambda change: change[0]))
    ticks, rows = np.unique(when.astype(int), return_inverse=True)
    signed, columns = np.unique(lane.astype(int), return_inverse=True)
    if len(ticks) * len(signed) > MOST_LIMITS:
        raise PastLimit(
            f"speed signs change at {len(ticks)} times on {len(signed)} lanes; "
            f"the limit on their product is {MOST_LIMITS:,}"
        )
    limits = np.full((len(ticks) + 1, len(signed)), np.nan, np.float32)
    limits[0], limits[rows + 1, columns] = np.asarray(road.tables.lanes.speed_limit)[signed], limit
    for before, row in pairwise(limits):
        np.copyto(row, before, where=np.isnan(row))
    column = np.full(first_lanes[-1], -1)
    column[signed] = range(len(signed))
    return make_table(SpeedSigns, ticks=ticks, limits=limits, column=column)
