"""The map as a picture in sparse tiles, for sensors that look down on it.

Each texel holds a code: a kind of surface or marking, or which lamp is there.
"""

from math import ceil, hypot
from typing import Any

import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float, Int, UInt

from jaxsim.maps import LaneGraph
from jaxsim.ops import Index, Scalar, cos_sin, cut, take, take_each
from jaxsim.road import cache
from jaxsim.road.joining import points_to
from jaxsim.road.roadmap import RoadMap
from jaxsim.road.tables import TEXELS_PER_PIXEL, TILE_BITS, TILE_SIDE, make_table

FRACTION_BITS = 16  # of a texel, in fixed point; it leaves room for an image 8,000 pixels square
FAR = 2.0**28  # texels; beyond any map


class Sheets(struct.PyTreeNode):
    """Where each map's rectangle of tiles lies. Its outermost tiles are blank."""

    x: Float[Array, " maps"]  # the south-west corner, in texels
    y: Float[Array, " maps"]
    columns: Int[Array, " maps"]
    rows: Int[Array, " maps"]
    links: Int[Array, " maps"]  # the most that a signal has, by which lamps are numbered
    first_tile: Int[Array, " maps"] = points_to("first_texel")


class Ground(struct.PyTreeNode, kw_only=True):
    """The pictures of all the maps at one scale."""

    sheets: Sheets
    # Equal tiles, such as the blank ones, are stored once.
    first_texel: UInt[Array, " tiles"] = points_to("texels")
    texels: UInt[Array, " texels"]
    letters: UInt[Array, "phases links"]  # `Lights.letter`, as one block for each row of `Phases`
    texel: float = struct.field(pytree_node=False)  # metres
    links_vary: bool = struct.field(pytree_node=False, default=False)  # from sheet to sheet


def build_ground(road: RoadMap, scale: float, marked: bool) -> Ground:
    """Builds the picture for pixels `scale` metres across. Unless `marked`, all road is `ROAD`."""
    links = max((signal.links for graph in road.graphs for signal in graph.signals), default=1)
    maps = [_load_painting(graph, scale, links if marked else None) for graph in road.graphs]
    tiles = np.cumsum([0] + [one["first_texel"].size for one in maps])
    texels = np.cumsum([0] + [one["texels"].size for one in maps])
    x, y = np.transpose([one["corner"] for one in maps])
    rows, columns = np.transpose([one["first_texel"].shape for one in maps])
    first_texel = [one["first_texel"].ravel() + n for one, n in zip(maps, texels, strict=False)]
    # A signal with fewer links gets some of the next phase's letters too, which no texel names.
    lights = np.asarray(road.tables.phases.first_light)[:, None] + np.arange(links)
    arrays: dict[str, Any] = {
        "sheets": make_table(
            Sheets,
            x=x,
            y=y,
            columns=columns,
            rows=rows,
            links=[links] * len(maps),
            first_tile=tiles[:-1],
        ),
        "first_texel": np.concatenate(first_texel).astype(np.uint32),
        "texels": np.concatenate([one["texels"] for one in maps]),
        "letters": np.asarray(road.tables.lights.letter).take(lights, mode="clip").astype(np.uint8),
    }
    return Ground(**arrays, texel=scale / TEXELS_PER_PIXEL)


def sample_codes(
    ground: Ground, map: Index, x: Scalar, y: Scalar, heading: Scalar, size: tuple[int, int]
) -> UInt[Array, "height width"]:
    """Returns the code at each pixel's centre, for an image centred on (x, y) with `heading` up.

    Pixels are placed in a small window of tiles, so they need no test against the map's bounds,
    and their coordinates fit in fixed point.
    """
    reach = ceil((hypot(*size) / 2 * TEXELS_PER_PIXEL + 1) / TILE_SIDE)
    sheet = take_each(ground.sheets, map)
    columns, x = _find_window(x / ground.texel - sheet.x, reach, sheet.columns)
    rows, y = _find_window(y / ground.texel - sheet.y, reach, sheet.rows)
    tiles = sheet.first_tile + rows[:, None] * sheet.columns + columns[None]
    first_texel = cut(take(ground.first_texel, tiles.ravel()))

    cos, sin = cos_sin(heading)
    ahead, left = (((n - 1) / 2 - np.arange(n, dtype="f4")) * TEXELS_PER_PIXEL for n in size)
    column, row = _add_outer(x + ahead * cos, -left * sin), _add_outer(y + ahead * sin, left * cos)
    tile = (row >> TILE_BITS) * len(columns) + (column >> TILE_BITS)
    # The cut keeps this arithmetic vectorised. An unsigned index costs half as much to clamp.
    place = (tile << TILE_BITS | row & TILE_SIDE - 1) << TILE_BITS | column & TILE_SIDE - 1
    place = cut(place.astype(jnp.uint32))
    first = take(first_texel, place >> 2 * TILE_BITS)
    return cut(take(ground.texels, first + (place & TILE_SIDE**2 - 1)).astype(jnp.uint32))


def _find_window(texel: Scalar, reach: int, tiles: Index) -> tuple[Int[Array, " across"], Scalar]:
    """Returns the tiles within `reach` of a place on one axis, and the place in their texels."""
    tile = jnp.clip(jnp.nan_to_num(texel, nan=-FAR), -FAR, FAR) / TILE_SIDE
    first = jnp.floor(tile) - reach
    found = first.astype(jnp.int32) + jnp.arange(2 * reach + 1, dtype=jnp.int32)
    return jnp.clip(found, 0, tiles - 1), (tile - first) * TILE_SIDE


def _add_outer(
    by_row: Float[Array, " height"], by_column: Float[Array, " width"]
) -> Int[Array, "height width"]:
    """Returns each row's value plus each column's, rounded down.

    It adds in fixed point, since converting every pixel's float is slow on a CPU.
    """
    rows, columns = cut([(x * 2**FRACTION_BITS).astype(jnp.int32) for x in (by_row, by_column)])
    return (rows[:, None] + columns[None]) >> FRACTION_BITS


def _load_painting(graph: LaneGraph, scale: float, links: int | None) -> cache.Arrays:
    def build() -> cache.Arrays:
        from jaxsim.road.painting import paint

        return paint(graph, scale, links)

    return cache.load_or_build(f"ground/{graph.digest()[:32]}-{scale!r}-{links}", build)
