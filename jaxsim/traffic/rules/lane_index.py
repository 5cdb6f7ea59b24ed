"""Vehicles in order along each lane, so that a crowded world need not compare every pair.

It only offers candidates, and may offer ones that are elsewhere. The caller measures each, in the
same way as if it had been offered everyone. It has no capacity, so nothing can overflow.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeVar

import jax.numpy as jnp
from jaxtyping import Array, Int

from jaxsim.ops import Flags, Indices, Values, by_crowding, cut, take
from jaxsim.ops.ordering import argsort, find_spans
from jaxsim.ops.select import LARGEST, make_mask, to_sort_keys
from jaxsim.vehicles.sight import Path

MOST_UNINDEXED = 160  # vehicles; with fewer, a CPU is quicker to compare every pair

Tree = TypeVar("Tree")
Rows = Int[Array, "vehicles candidates"]


def run_search(vehicles: int, search: Callable[[bool], Tree]) -> Tree:
    """Runs `search(indexed)`, with an index only if that suits the device and the crowd."""
    paired, indexed = partial(search, False), partial(search, True)
    return by_crowding(vehicles, vehicles > MOST_UNINDEXED, paired=paired, indexed=indexed)


class LaneIndex(NamedTuple):
    """Lists the vehicles' rows and their `s`, sorted by lane and then by distance along it."""

    rows: Indices
    s: Values
    first: Int[Array, " lanes"]  # the place in `rows` at which each lane starts
    end: Int[Array, " lanes"]

    @staticmethod
    def of(lane: Indices, s: Values, lanes: int, by_s: Indices) -> "LaneIndex":
        """Builds the index, without those on a negative lane. `by_s` is `ordered(s)`."""
        lane = jnp.where(lane >= 0, lane, lanes)
        rows = argsort(lane, by_s, bits=lanes.bit_length())
        return cut(LaneIndex(rows, take(s, rows), *find_spans(take(lane, rows), lanes)))

    def find_around(self, lane: Indices, s: Values, before: int, after: int) -> Rows:
        """Returns the rows `before` and `after` a place. One level with it counts as after."""
        return self._take_rows(self._search(lane, s, strictly=False) - before, before + after)

    def find_first(self, lane: Indices) -> Rows:
        """Returns the row of the vehicle that is nearest to the start of each lane."""
        return self._take_rows(take(self.first, lane), 1)

    def find_along(self, path: Path) -> Rows:
        """Returns the first two rows on each vehicle's path, since one may be its own."""
        own = jnp.arange(len(self.rows), dtype=jnp.int32)
        place = self._search(path[0].lane, -path[0].start, strictly=True)
        found = self._has_another(path[0].lane, place, own)
        for stretch in path[1:]:
            first = cut(take(self.first, stretch.lane))
            place = jnp.where(found, place, first)
            found |= self._has_another(stretch.lane, first, own)
        return self._take_rows(place, 2)

    def _has_another(self, lane: Indices, place: Indices, own: Indices) -> Flags:
        end, first = cut((take(self.end, lane), take(self.rows, place)))
        return (lane >= 0) & (end - place > (first == own).astype(jnp.int32))

    def _search(self, lane: Indices, s: Values, strictly: bool) -> Indices:
        """Returns the first place in `rows` on the lane that is beyond `s`, by bisection."""
        low, end = cut((take(self.first, lane), take(self.end, lane)))
        for power in reversed(range(len(self.rows).bit_length())):
            middle = low + (1 << power)
            there = take(self.s, middle - 1)
            low = jnp.where((middle <= end) & (there <= s if strictly else there < s), middle, low)
        return cut(low)

    def _take_rows(self, place: Indices, count: int) -> Rows:
        return take(self.rows, place[:, None] + jnp.arange(count, dtype=jnp.int32)[None])


def find_approaching(path: Path, active: Flags, lane: Indices, lanes: int) -> Rows:
    """Returns, for each of `lane`, the two vehicles whose paths enter it soonest."""
    if len(path) == 1:
        return jnp.zeros((len(lane), 0), jnp.int32)
    count, row = len(active), jnp.arange(len(active), dtype=jnp.int32)
    entered = jnp.concatenate([jnp.where(active & (x.lane >= 0), x.lane, lanes) for x in path[1:]])
    keys = jnp.concatenate([to_sort_keys(jnp.maximum(x.start, 0), row) for x in path[1:]])
    found = []
    for _ in range(2):
        best = jnp.full(lanes, LARGEST).at[entered].min(keys, mode="drop")
        found.append(take(best, lane) & make_mask(count))
        keys = jnp.where((keys ^ take(best, entered)) & make_mask(count) == 0, LARGEST, keys)
    return jnp.minimum(jnp.stack(found, axis=1), count - 1)
