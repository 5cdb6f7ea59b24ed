"""The map as a picture in sparse tiles, for sensors that look down on it.

Each texel holds a code: a kind of surface or marking, or which lamp is there.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float, Int, UInt

from jaxsim.arrays import Index, take, take_each
from jaxsim.maps import LaneGraph
from jaxsim.road import cache
from jaxsim.road.roadmap import RoadMap
from jaxsim.road.tables import table

# Later codes are painted over earlier ones. Link l of signal s is FIRST_LAMP + s * links + l,
# where `links` is the most that one signal has.
OFF_ROAD, ROAD, CROSSING, DIVIDER, LINE, FIRST_LAMP = range(6)
TEXELS_PER_PIXEL = 2
TILE_BITS = 6  # a tile is 2**6 texels square
TILE_SIDE = 1 << TILE_BITS


class Sheets(struct.PyTreeNode):
    """Where each map's rectangle of tiles lies. Its outermost tiles are blank."""

    x: Float[Array, " maps"]  # the south-west corner, in texels
    y: Float[Array, " maps"]
    columns: Int[Array, " maps"]
    rows: Int[Array, " maps"]
    first_tile: Int[Array, " maps"]


class Ground(struct.PyTreeNode):
    sheets: Sheets
    first_texel: Int[Array, " tiles"]  # equal tiles, such as the blank ones, are stored once
    texels: UInt[Array, " texels"]
    letters: UInt[Array, "phases links"]  # `Lights.letter`, as one block for each row of `Phases`
    texel: float = struct.field(pytree_node=False)  # metres


def ground_layer(road: RoadMap, scale: float, marked: bool) -> Ground:
    """For pixels `scale` metres across. Unless `marked`, it holds only `OFF_ROAD` and `ROAD`."""
    links = max((signal.links for graph in road.graphs for signal in graph.signals), default=1)
    maps = [_painted(graph, scale, links if marked else None) for graph in road.graphs]
    tiles = np.cumsum([0] + [one["first_texel"].size for one in maps])
    texels = np.cumsum([0] + [one["texels"].size for one in maps])
    x, y = np.transpose([one["corner"] for one in maps])
    rows, columns = np.transpose([one["first_texel"].shape for one in maps])
    first_texel = [one["first_texel"].ravel() + n for one, n in zip(maps, texels, strict=False)]
    # A signal with fewer links gets some of the next phase's letters too, which no texel names.
    lights = np.asarray(road.tables.phases.first_light)[:, None] + np.arange(links)
    arrays: dict[str, Any] = {
        "sheets": table(Sheets, x=x, y=y, columns=columns, rows=rows, first_tile=tiles[:-1]),
        "first_texel": np.concatenate(first_texel).astype(np.int32),
        "texels": np.concatenate([one["texels"] for one in maps]),
        "letters": np.asarray(road.tables.lights.letter).take(lights, mode="clip").astype(np.uint8),
    }
    return Ground(**arrays, texel=scale / TEXELS_PER_PIXEL)


def codes_at(
    ground: Ground, x: Float[Array, "*points"], y: Float[Array, "*points"], map: Index
) -> UInt[Array, "*points"]:
    """Anywhere outside the stored tiles it is `OFF_ROAD`."""
    sheet = take_each(ground.sheets, map)

    def steps(metres: Array, corner: Array, tiles: Index) -> Array:
        texel = metres * (1 / ground.texel) - corner
        inside = (texel > 0) & (texel < (tiles * TILE_SIDE).astype(texel.dtype))  # not for NaN
        return jnp.where(inside, texel, 0).astype(jnp.int32)

    column, row = steps(x, sheet.x, sheet.columns), steps(y, sheet.y, sheet.rows)
    tile = sheet.first_tile + (row >> TILE_BITS) * sheet.columns + (column >> TILE_BITS)
    within = ((row & TILE_SIDE - 1) << TILE_BITS) + (column & TILE_SIDE - 1)
    return take(ground.texels, take(ground.first_texel, tile) + within)


def _painted(graph: LaneGraph, scale: float, links: int | None) -> cache.Arrays:
    def build() -> cache.Arrays:
        from jaxsim.road.painting import paint

        return paint(graph, scale, links)

    version = cache.source_version("ground", "painting", "markings")
    entry = f"ground/{graph.digest()[:32]}-{scale!r}-{links}-{version}"
    return cache.stored(entry, ["corner", "first_texel", "texels"], build)
