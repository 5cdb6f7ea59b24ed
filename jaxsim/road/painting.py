"""Paints a map for `road.ground` and `road.pavement`, on the host, only on a cache miss."""

from typing import NamedTuple

import numpy as np
import shapely

from jaxsim.errors import InputError
from jaxsim.maps import LaneGraph
from jaxsim.road import markings
from jaxsim.road.compiler.centrelines import Indices, expand
from jaxsim.road.compiler.surface import get_drivable_area
from jaxsim.road.tables import (
    CELL_BITS,
    CROSSING,
    DIVIDER,
    FIRST_LAMP,
    LINE,
    ROAD,
    TEXELS_PER_PIXEL,
    TILE_BITS,
    TILE_SIDE,
)

THINNEST_LINE = 1.5  # pixels; a thinner one could fall between their centres
GIVE_WAY_DASHES = 2  # more would blur at the default scale
LANE_LINE = 0.15  # metres thick
MOST_BYTES = 1 << 29
RUNS_AT_ONCE = 1 << 15  # bounds the memory that a large map needs on the way

Layers = list[tuple[shapely.Geometry, int]]  # shapes, each with its code


class Runs(NamedTuple):
    """Horizontal stretches of texels, each within one row."""

    row: Indices
    start: Indices
    stop: Indices
    shape: Indices  # the shape that each run is part of


def paint(graph: LaneGraph, scale: float, links: int | None) -> dict[str, np.ndarray]:
    """Returns one map's corner, directory of tiles and texels. With no `links`, it is unmarked."""
    layers = [(get_drivable_area(graph), ROAD)]
    if links is not None:
        layers += _list_marks(graph, scale, links)
    return _paint_layers(layers, scale / TEXELS_PER_PIXEL, f"scale: at {scale:g} m a pixel")


def pave(graph: LaneGraph, texel: float) -> dict[str, np.ndarray]:
    """Returns one map's corner, tiles, cells and texels, with its paint at its real size."""
    stripes = [x for crossing in graph.crossings for x in markings.make_zebra(crossing)]
    layers = [(get_drivable_area(graph), ROAD), *((x, CROSSING) for x in stripes)]
    layers += _list_lines(graph, markings.GIVE_WAY_DASHES, thinnest=0.0)
    found, side = _paint_layers(layers, texel, f"texel: at {texel:g} m"), 1 << CELL_BITS
    cells = found["texels"].reshape(-1, side, side, side, side).swapaxes(2, 3)
    first_texel, texels = _store_once(cells.reshape(-1, side**2))
    first_cell = found["first_texel"] // side**2
    return found | {"first_cell": first_cell, "first_texel": first_texel, "texels": texels}


def _paint_layers(layers: Layers, texel: float, setting: str) -> dict[str, np.ndarray]:
    """Paints shapes in order. A map that is too large is refused in the name of `setting`."""
    shapes, owner = shapely.get_parts([shape for shape, _ in layers], return_index=True)
    codes = np.array([code for _, code in layers])[owner]
    codes = codes.astype(np.min_scalar_type(codes.max()))

    low, high = np.floor(shapely.total_bounds(shapes).reshape(2, 2) / texel / TILE_SIDE)
    corner, (columns, rows) = (low - 1) * TILE_SIDE, (high - low + 3).astype(int)
    _check_size(setting, 4.0 * rows * columns + layers[0][0].area / texel**2 * codes.itemsize)
    runs = _cut_at_tiles(
        _find_runs(shapely.transform(shapes, lambda xy: xy / texel - corner - 0.5))
    )
    tile = (runs.row >> TILE_BITS) * columns + (runs.start >> TILE_BITS)
    used, block = np.unique(tile, return_inverse=True)
    _check_size(setting, 4.0 * rows * columns + len(used) * TILE_SIDE**2 * codes.itemsize)

    blocks = np.zeros((len(used) + 1, TILE_SIDE**2), codes.dtype)  # the first stays blank
    first = ((block + 1) * TILE_SIDE + runs.row % TILE_SIDE) * TILE_SIDE + runs.start % TILE_SIDE
    for start in range(0, len(first), RUNS_AT_ONCE):
        chunk = slice(start, start + RUNS_AT_ONCE)
        run, step = expand((runs.stop - runs.start)[chunk])
        # The runs are in the order of their shapes, and of two writes to a texel the last stays.
        blocks.reshape(-1)[first[chunk][run] + step] = codes[runs.shape[chunk]][run]

    starts, texels = _store_once(blocks)
    first_texel = np.zeros(rows * columns, np.int32)
    first_texel[used] = starts[1:]
    return {"corner": corner, "first_texel": first_texel.reshape(rows, columns), "texels": texels}


def _store_once(blocks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns where each row starts in one array of the distinct rows, and that array."""
    distinct: dict[bytes, int] = {}
    places = (distinct.setdefault(one.tobytes(), len(distinct)) for one in blocks)
    starts = np.fromiter(places, np.int32, len(blocks)) * np.int32(blocks.shape[1])
    return starts, np.frombuffer(b"".join(distinct), blocks.dtype)


def _list_marks(graph: LaneGraph, scale: float, links: int) -> Layers:
    """Returns the markings that a camera above sees, in the order in which to paint them."""
    thinnest = THINNEST_LINE * scale
    lamps = markings.make_lamps(graph, thinnest)
    return [
        *((markings.make_crossing(crossing), CROSSING) for crossing in graph.crossings),
        *_list_lines(graph, GIVE_WAY_DASHES, thinnest),
        *((lamp.shape, FIRST_LAMP + lamp.signal * links + lamp.link) for lamp in lamps),
    ]


def _list_lines(graph: LaneGraph, give_way_dashes: int, thinnest: float) -> Layers:
    def strokes(lines: list[shapely.LineString]) -> list[shapely.Geometry]:
        return [line.buffer(max(LANE_LINE, thinnest) / 2, cap_style="flat") for line in lines]

    dashes, dividers = markings.make_lane_lines(graph)
    lines = strokes(dashes) + markings.make_stop_lines(graph, give_way_dashes, thinnest)
    return [(shape, DIVIDER) for shape in strokes(dividers)] + [(shape, LINE) for shape in lines]


def _find_runs(polygons: np.ndarray) -> Runs:
    """Returns the runs of whole coordinates in each polygon, from where its edges cross rows."""
    rings, polygon = shapely.get_rings(polygons, return_index=True)
    points, ring = shapely.get_coordinates(rings, return_index=True)
    follows = ring[1:] == ring[:-1]
    (x0, y0), (x1, y1) = points[:-1][follows].T, points[1:][follows].T
    lowest, beyond = np.ceil([np.minimum(y0, y1), np.maximum(y0, y1)]).astype(int)
    edge, step = expand(beyond - lowest)
    row, shape = lowest[edge] + step, polygon[ring[1:][follows]][edge]
    x = x0[edge] + (row - y0[edge]) * (x1 - x0)[edge] / (y1 - y0)[edge]
    column = np.ceil(x).astype(int)
    enters, leaves = np.lexsort((column, row, shape)).reshape(-1, 2).T
    found = Runs(row[enters], column[enters], column[leaves], shape[enters])
    return Runs(*(field[found.stop > found.start] for field in found))


def _cut_at_tiles(runs: Runs) -> Runs:
    first = runs.start >> TILE_BITS
    run, step = expand(((runs.stop - 1) >> TILE_BITS) - first + 1)
    border = (first[run] + step) * TILE_SIDE
    start, stop = (np.clip(x[run], border, border + TILE_SIDE) for x in (runs.start, runs.stop))
    return Runs(runs.row[run], start, stop, runs.shape[run])


def _check_size(setting: str, size: float) -> None:
    if size > MOST_BYTES:
        raise InputError(
            f"{setting}, this map's tiles need {size / 2**30:.3g} GiB or more; "
            f"the limit is {MOST_BYTES / 2**30:g}"
        )
