"""The road's surface and its paint, in enough detail for a camera that looks along it.

A tile is a square of cells, and a cell a square of texels. A map has few distinct cells, since
most hold one colour or one straight edge, so this takes far less memory than a whole picture.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float, Int, UInt8

from jaxsim.maps import LaneGraph
from jaxsim.ops import Index, cut, take, take_each
from jaxsim.ops.pixels import round_down
from jaxsim.road import cache
from jaxsim.road.joining import join_tables, points_to
from jaxsim.road.roadmap import RoadMap
from jaxsim.road.tables import CELL_BITS, TILE_BITS, TILE_SIDE, make_table

CELL_MASK = (1 << CELL_BITS) - 1


class Extents(struct.PyTreeNode):
    """Where each map's rectangle of tiles lies. Its outermost tiles are blank."""

    x: Float[Array, " maps"]  # the south-west corner, in texels
    y: Float[Array, " maps"]
    columns: Int[Array, " maps"]
    rows: Int[Array, " maps"]
    first_tile: Int[Array, " maps"] = points_to("first_cell")


class Pavement(struct.PyTreeNode, kw_only=True):
    """The surfaces of all the maps. Equal tiles and equal cells are stored once."""

    extents: Extents
    # In a pool of scenes, "tiles" and "cells" would name the lookup grid's tables.
    first_cell: Int[Array, " tiles"] = points_to("first_texel")
    first_texel: Int[Array, " cells"] = points_to("texels")
    texels: UInt8[Array, " texels"]  # codes, from `OFF_ROAD` to `LINE`
    texel: float = struct.field(pytree_node=False)  # metres


def build_pavement(road: RoadMap, texel: float) -> Pavement:
    """Builds the surfaces of a road's maps, in texels that are so many metres across."""
    return join_tables([_load_map(graph, texel) for graph in road.graphs])


def sample_codes(
    pavement: Pavement,
    map: Index,
    middle: tuple[Float[Array, " rows"], Float[Array, " rows"]],
    step: tuple[Float[Array, " rows"], Float[Array, " rows"]],
    along: Float[Array, " columns"],
) -> UInt8[Array, "rows columns"]:
    """Returns the codes on some straight lines: at the (x, y) of `middle + along × step`."""
    own, places = take_each(pavement.extents, map), []
    for at, by, corner, tiles in zip(
        middle, step, (own.x, own.y), (own.columns, own.rows), strict=True
    ):
        at, by = cut((at / pavement.texel - corner, by / pavement.texel))
        place = round_down(at[:, None] + by[:, None] * along[None])
        places.append(jnp.clip(place, 0, tiles * TILE_SIDE - 1))
    column, row = places

    def find_within(shift: int) -> Int[Array, "rows columns"]:
        return (row >> shift & CELL_MASK) << CELL_BITS | column >> shift & CELL_MASK

    # The cuts keep the arithmetic vectorised. An unsigned index costs half as much to clamp.
    tile = own.first_tile + (row >> TILE_BITS) * own.columns + (column >> TILE_BITS)
    within = find_within(CELL_BITS) << 2 * CELL_BITS | find_within(0)
    tile, within = cut((tile.astype(jnp.uint32), within.astype(jnp.uint32)))
    cell = take(pavement.first_cell, tile).astype(jnp.uint32) + (within >> 2 * CELL_BITS)
    first = take(pavement.first_texel, cell).astype(jnp.uint32)
    return take(pavement.texels, first + (within & (1 << 2 * CELL_BITS) - 1))


def _load_map(graph: LaneGraph, texel: float) -> Pavement:
    def build() -> cache.Arrays:
        from jaxsim.road.painting import pave

        return pave(graph, texel)

    found = cache.load_or_build(f"pavement/{graph.digest(programs=False)[:32]}-{texel!r}", build)
    (x, y), (rows, columns) = found["corner"], found["first_cell"].shape
    tables: dict[str, Any] = {name: np.ravel(x) for name, x in found.items() if name != "corner"}
    return Pavement(
        extents=make_table(Extents, x=[x], y=[y], columns=[columns], rows=[rows], first_tile=[0]),
        **tables,
        texel=texel,
    )
