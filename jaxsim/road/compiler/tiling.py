"""Lays out the sparse lookup grid: which tiles are stored, and which cells lie in a shape."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import shapely
from jaxtyping import Bool, Float, Int

from jaxsim.reading.limits import MAX_GROUND, MAX_PAVED
from jaxsim.road.compiler.centrelines import Centrelines, Indices, Values, expand, find_runs
from jaxsim.road.compiler.size import check_area
from jaxsim.road.tables import CELL, TILE

SIDE = TILE * CELL
CELLS = TILE * TILE
TILE_BITS = TILE.bit_length() - 1
HALF_DIAGONAL = CELL / np.sqrt(2)
PAIRS_AT_ONCE = 50_000  # about as many (cell, strip) pairs as stay in the CPU's cache

Points = Float[np.ndarray, "n 2"]
Flags = Bool[np.ndarray, " cells"]


class Strips(NamedTuple):
    """Holds rectangles, each from `behind` to `ahead` along a line and `aside` to either side."""

    start: Points
    direction: Points  # unit vectors
    behind: Values  # negative where it is before `start`
    ahead: Values
    aside: Values


class Pairs(NamedTuple):
    """Pairs cells with strips. Each cell's pairs are adjacent, in the order of their strips."""

    cell: Indices
    strip: Indices
    x: Values  # of the cell's centre
    y: Values


class Tiling:
    """Covers a map with square tiles of cells, and stores only those on or near a road.

    Stored tile `i` owns cells `CELLS * (i + 1)` onwards. The first `CELLS` cells are blank.
    """

    def __init__(self, lines: Centrelines, paved: shapely.Geometry, reach: float) -> None:
        check_area("lanes and junctions pave", paved.area, MAX_PAVED)
        margin = reach + 2 * CELL
        extremes = np.concatenate([lines.start, lines.end, np.reshape(paved.bounds, (2, 2))])
        # The outermost tiles stay blank, so a point beyond the rectangle can be clamped into it.
        self.corner = (np.floor((extremes.min(axis=0) - margin) / SIDE) - 1) * SIDE
        self.columns, self.rows = self._tile_of(extremes.max(axis=0) + margin) + 2
        self._tiles = np.union1d(
            self._near(lines.start, lines.end, margin), self._paved_tiles(paved)
        )
        check_area("the roads and their verges cover", len(self._tiles) * SIDE**2, MAX_GROUND)
        self.first_cell = np.zeros(self.columns * self.rows, np.int32)  # of each tile
        self.first_cell[self._tiles] = CELLS * (np.arange(len(self._tiles)) + 1)
        self.cell_count = CELLS * (len(self._tiles) + 1)

    def cells_in(self, strips: Strips) -> Iterator[Pairs]:
        """Yields each stored cell with each strip over its centre, a few tile rows at a time."""
        start, (dx, dy), behind, ahead, aside = strips._replace(direction=strips.direction.T)
        ends = start[:, 1] + np.array([behind, ahead]) * dy
        low, high = self._centres_between(
            ends.min(axis=0) - aside * abs(dx), ends.max(axis=0) + aside * abs(dx), axis=1
        )
        bands = np.maximum((high - 1 >> TILE_BITS) - (low >> TILE_BITS) + 1, 0)
        strip, number = expand(bands)
        band = (low >> TILE_BITS)[strip] + number
        order = np.argsort(band, kind="stable")
        strip, band = strip[order], band[order]
        pairs = np.cumsum(((ahead - behind) * 2 * aside / CELL**2)[strip] / bands[strip])
        cuts = np.unique(np.searchsorted(band, band[find_runs(pairs // PAIRS_AT_ONCE)[0]]))[1:]
        for some, their_band in zip(np.split(strip, cuts), np.split(band, cuts), strict=True):
            first = np.maximum(low[some], their_band * TILE)
            which, number = expand(np.minimum(high[some], (their_band + 1) * TILE) - first)
            yield self._along_rows(strips, some[which], first[which] + number)

    def enclosed(self, start: Points, end: Points, within: tuple[float, float]) -> Flags:
        """Returns whether a point in each cell is inside the rings that these edges make.

        `within` places the point, in fractions of a cell. It is inside if an odd number of edges
        cross its row to the west of it.
        """
        start, end = ((points - self.corner) / CELL - within for points in (start, end))
        first, last = np.sort(np.ceil([start[:, 1], end[:, 1]]).astype(int), axis=0)
        edge, number = expand(last - first)
        row, (x, y), (dx, dy) = first[edge] + number, start[edge].T, (end - start)[edge].T
        column = np.ceil(x + (row - y) / dy * dx).astype(int)
        flips = np.zeros(self.cell_count, bool)
        cell = self._cell(column, row)
        np.logical_xor.at(flips, cell[cell >= CELLS], True)

        # Each row of the grid is crossed an even number of times, so earlier rows do not count.
        width = self.columns * TILE
        tile_row, tile_column = np.divmod(self._tiles, self.columns)
        row_start = (TILE * tile_row[:, None] + np.arange(TILE)) * width + TILE * tile_column[
            :, None
        ]
        before = np.searchsorted(np.sort(row * width + column), row_start.ravel())
        flips[CELLS::TILE] ^= before % 2 == 1
        return np.logical_xor.accumulate(flips.reshape(-1, TILE), axis=1).ravel()

    def _along_rows(self, strips: Strips, strip: Indices, row: Indices) -> Pairs:
        """Returns the pairs of each strip with the stored cells that it holds in its given row."""
        (x, y), direction = strips.start[strip].T, strips.direction[strip].T
        dx, dy = np.where(abs(direction) < 1e-12, 1e-12, direction)
        north, aside = self.corner[1] + (row + 0.5) * CELL - y, strips.aside[strip]
        along = (np.array([strips.behind[strip], strips.ahead[strip]]) - north * dy) / dx
        across = (np.array([-aside, aside]) + north * dx) / dy
        first, beyond = self._centres_between(
            x + np.maximum(along.min(axis=0), across.min(axis=0)),
            x + np.minimum(along.max(axis=0), across.max(axis=0)),
            axis=0,
        )
        # Sorting one packed number is several times faster than an argsort.
        strip_bits, column_bits = (
            len(strips.start).bit_length(),
            int(self.columns * TILE).bit_length(),
        )
        which, number = expand(np.maximum(beyond - first, 0))
        packed = (row << column_bits | first) << strip_bits | strip
        place, strip = _split_bits(np.sort(packed[which] + (number << strip_bits)), strip_bits)
        row, column = _split_bits(place, column_bits)
        cell = self._cell(column, row)
        x, y = self.corner[0] + (column + 0.5) * CELL, self.corner[1] + (row + 0.5) * CELL
        stored = cell >= CELLS
        return Pairs(cell[stored], strip[stored], x[stored], y[stored])

    def _centres_between(self, low: Values, high: Values, axis: int) -> tuple[Indices, Indices]:
        """Returns the first column or row with its centre in a range, and the one past the last."""
        cells = TILE * (self.columns, self.rows)[axis]
        low, high = ((metres - self.corner[axis]) / CELL - 0.5 for metres in (low, high))
        first, beyond = np.clip([np.ceil(low), np.floor(high) + 1], 0, cells).astype(int)
        return first, beyond

    def _cell(self, column: Indices, row: Indices) -> Indices:
        first = self.first_cell[(row >> TILE_BITS) * self.columns + (column >> TILE_BITS)]
        return first + ((row & TILE - 1) << TILE_BITS) + (column & TILE - 1)

    def _tile_of(self, points: Float[np.ndarray, "*batch 2"]) -> Int[np.ndarray, "*batch 2"]:
        return np.floor((points - self.corner) / SIDE).astype(int)

    def _near(self, start: Points, end: Points, radius: float) -> Indices:
        """Returns tiles that cover everything within `radius` of the segments, with repeats."""
        pieces = (np.hypot(*(end - start).T) / (SIDE / 2)).astype(int) + 1
        segment, number = expand(pieces)
        step = ((end - start) / pieces[:, None])[segment]
        a = start[segment] + number[:, None] * step
        first = self._tile_of(np.minimum(a, a + step) - radius)
        size = self._tile_of(np.maximum(a, a + step) + radius) - first + 1
        box, number = expand(size.prod(axis=1))
        row, column = np.divmod(number, size[box, 0])
        return (first[box, 1] + row) * self.columns + first[box, 0] + column

    def _paved_tiles(self, paved: shapely.Geometry) -> Indices:
        """Returns the tiles on the surface, since a wide junction can reach far from every lane."""
        size = 1 << int(max(self.columns, self.rows)).bit_length()
        blocks = np.zeros((1, 2), int)
        while size > 1:  # descend a quadtree, so empty land costs nothing
            size //= 2
            blocks = (blocks[:, None] + size * np.array([[0, 0], [1, 0], [0, 1], [1, 1]])).reshape(
                -1, 2
            )
            low = self.corner + blocks * SIDE
            blocks = blocks[shapely.intersects(paved, shapely.box(*low.T, *(low + size * SIDE).T))]
        return blocks[:, 1] * self.columns + blocks[:, 0]


def _split_bits(packed: Indices, bits: int) -> tuple[Indices, Indices]:
    return packed >> bits, packed & (1 << bits) - 1


def measure_offset(
    x: np.ndarray, y: np.ndarray, step_x: np.ndarray, step_y: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the vector to (x, y) from the nearest point of the segment from (0, 0) to `step`."""
    part = np.clip((x * step_x + y * step_y) / np.maximum(step_x**2 + step_y**2, 1e-18), 0, 1)
    return x - part * step_x, y - part * step_y
