"""Finds the lane of every point of a recording, with the functions that a step uses."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxsim.maps import LaneGraph
from jaxsim.ops import cos_sin, take
from jaxsim.reading.polyline import stations
from jaxsim.road import lookup, tracking
from jaxsim.road.tables import Covering, Tables

AT_ONCE = 4096  # points
# The tables that are read here, each with a number of rows that few scenes go over.
ROOM = {"maps": 1, "lanes": 1 << 10, "tiles": 1 << 12, "segments": 1 << 14, "bins": 1 << 18}
ROOM |= {"cells": 1 << 18, "covering": 1 << 14, "surface": 1 << 14}
WIDE = 8  # columns
ANOTHER_LEVEL, WRONG_LEVEL = 3.0, 1000.0  # metres above or below a lane, and what that costs


class Placer:
    """Places points on the lanes of some maps.

    Args:
        heights: Those of `find_heights`, if any map has an overpass.
        is_padded: Whether to pad the tables to sizes that many maps share, and so one program.
    """

    def __init__(self, tables: Tables, heights: np.ndarray, is_padded: bool = False) -> None:
        used: dict[str, Any] = dict.fromkeys(vars(tables))
        used |= {name: getattr(tables, name) for name in ROOM}
        if is_padded:
            used |= {
                name: jax.tree.map(lambda x, least=least: _pad(x, least), used[name])
                for name, least in ROOM.items()
            }
            heights = _pad(heights, ROOM["segments"])
        self._tables = jax.device_put((Tables(**used), heights))

    def place(self, points: dict[str, Any], map: int) -> dict[str, np.ndarray]:
        """Returns the `LanePosition` and "on_road" of points with an x, y, z and heading."""
        count, columns = len(points["x"]), [points[name] for name in ("x", "y", "z", "heading")]
        chunks = [
            np.resize(np.float32(x), (max(1, -(-count // AT_ONCE)), AT_ONCE)) for x in columns
        ]
        given = zip(*chunks, strict=True)
        found = jax.device_get([_place(*self._tables, np.int32(map), *chunk) for chunk in given])
        return {name: np.concatenate([x[name] for x in found])[:count] for name in found[0]}


def find_heights(graphs: Sequence[LaneGraph], tables: Tables) -> Float[np.ndarray, " segments"]:
    """Returns the height of each segment. It is NaN if its map has no heights or no overpass."""
    segments, heights = tables.segments, np.full(len(tables.segments.s), np.nan, np.float32)
    if not np.any(tables.bins.deck):
        return heights
    lanes = [lane for graph in graphs for lane in graph.lanes]
    ends = np.searchsorted(segments.lane, np.arange(len(lanes) + 1))
    middles = np.asarray(segments.s + segments.length / 2)
    for lane, first, end in zip(lanes, ends, ends[1:], strict=False):
        if lane.heights is not None:
            along = stations(lane.centreline)
            heights[first:end] = np.interp(middles[first:end], along, lane.heights)
    return heights


def _pad(table: np.ndarray, least: int) -> np.ndarray:
    def grow(size: int, room: int) -> int:
        return room if size <= room else grow(size, 4 * room)

    shape = (grow(len(table), least), *(grow(x, WIDE) for x in table.shape[1:]))
    padded = np.zeros(shape, table.dtype)
    if shape[1:] != table.shape[1:]:
        padded[: len(table)] = -1
    padded[tuple(map(slice, table.shape))] = table
    return padded


@jax.jit
def _place(tables: Tables, heights: Array, map: Array, *points: Array) -> dict[str, Array]:
    def place(x: Array, y: Array, z: Array, heading: Array) -> dict[str, Array]:
        def cost_level(options: Covering) -> Array:
            is_apart = jnp.abs(z - take(heights, options.segment)) > ANOTHER_LEVEL
            return jnp.where(is_apart, jnp.float32(WRONG_LEVEL), 0)

        cos, sin = cos_sin(heading)
        found = tracking.find_best_fit(tables, (x, y, cos, sin), map, cost_level)
        return vars(found) | {"on_road": lookup.is_on_road(tables, x, y, map)}

    return jax.vmap(place)(*points)
