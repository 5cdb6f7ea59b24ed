"""The sparse grid: which tiles are stored, and lists of things for their cells."""

from collections.abc import Iterator

import numpy as np
import shapely
from jaxtyping import Float, Int

from jaxsim.road.compiler.centrelines import Centrelines, Indices, expand, runs
from jaxsim.road.tables import CELL, TILE

SIDE = TILE * CELL
CELLS = TILE * TILE
WITHIN_TILE = CELL * np.c_[np.arange(CELLS) % TILE, np.arange(CELLS) // TILE]
HALF_DIAGONAL = CELL / np.sqrt(2)
VECTOR = 8  # lists are padded to whole SIMD vectors
PAIRS_AT_ONCE = 2000  # (tile, segment) pairs; bounds the memory of a large map

Points = Float[np.ndarray, "n 2"]


class Tiling:
    """Stored tile `i` owns cells `CELLS * (i + 1)` onwards. The block before them is blank."""

    def __init__(self, lines: Centrelines, paved: shapely.Geometry, reach: float) -> None:
        margin = reach + 2 * CELL
        extremes = np.concatenate([lines.start, lines.end, np.reshape(paved.bounds, (2, 2))])
        # The outermost tiles stay blank, so a point beyond the rectangle can be clamped into it.
        self.corner = (np.floor((extremes.min(axis=0) - margin) / SIDE) - 1) * SIDE
        self.columns, self.rows = self._tile_of(extremes.max(axis=0) + margin) + 2
        self.tiles = np.union1d(
            self._near(lines.start, lines.end, margin)[0], self._paved_tiles(paved)
        )
        row, column = np.divmod(self.tiles, self.columns)
        self._tile_corners = self.corner + SIDE * np.c_[column, row]
        self.cell_count = CELLS * (len(self.tiles) + 1)

    def first_cell_of_tiles(self) -> Indices:
        first = np.zeros(self.columns * self.rows, np.int32)
        first[self.tiles] = CELLS * (np.arange(len(self.tiles)) + 1)
        return first

    def cell_corners(self, cell: Int[np.ndarray, "*batch"]) -> Float[np.ndarray, "*batch 2"]:
        """The south-west corner of each stored cell."""
        block, within = np.divmod(cell, CELLS)
        return self._tile_corners.take(block - 1, axis=0) + WITHIN_TILE.take(within, axis=0)

    def cells_near(
        self, start: Points, end: Points, radius: float
    ) -> Iterator[tuple[Indices, Indices]]:
        """Chunks of (cell, segment) pairs, sorted, where the cell's centre is within `radius`."""
        tile, segment = self._near(start, end, radius)
        stored = np.isin(tile, self.tiles)
        block, segment = np.searchsorted(self.tiles, tile[stored]) + 1, segment[stored]
        x, y = WITHIN_TILE.T + CELL / 2
        cuts = np.unique(np.searchsorted(block, block[::PAIRS_AT_ONCE]))[1:]
        for blocks, segments in zip(np.split(block, cuts), np.split(segment, cuts), strict=True):
            corner = self.cell_corners(blocks * CELLS) - start[segments]
            step = (end - start)[segments]
            away = away_from(corner[:, :1] + x, corner[:, 1:] + y, step[:, :1], step[:, 1:])
            pair, within = np.nonzero(away[0] ** 2 + away[1] ** 2 <= radius**2)
            cell = blocks[pair] * CELLS + within
            order = np.argsort(cell, kind="stable")
            yield cell[order], segments[pair][order]

    def shared_lists(self, cell: Indices, item: Indices) -> tuple[Indices, np.ndarray]:
        """Each cell's row in a table of distinct lists, padded with -1. Row 0 is the empty list."""
        span = item.max(initial=0) + 1
        cell, item = np.divmod(np.sort(cell * span + item), span)
        starts, counts = runs(cell)
        # Name each list by its growing prefix, which is exact and much faster than unique(axis=0).
        name = np.zeros(len(starts), np.int64)
        for column in range(counts.max(initial=0)):
            longer = np.flatnonzero(counts > column)
            prefix = name[longer] * span + item[starts[longer] + column]
            name[longer] = name.max() + 1 + np.unique(prefix, return_inverse=True)[1]
        _, example, row = np.unique(name, return_index=True, return_inverse=True)
        lists = np.full((len(example) + 1, -(-counts.max(initial=1) // VECTOR) * VECTOR), -1)
        which, place = expand(counts[example])
        lists[which + 1, place] = item[starts[example][which] + place]
        row_of_cell = np.zeros(self.cell_count, np.int32)
        row_of_cell[cell[starts]] = row + 1
        return row_of_cell, lists

    def _tile_of(self, points: Float[np.ndarray, "*batch 2"]) -> Int[np.ndarray, "*batch 2"]:
        return np.floor((points - self.corner) / SIDE).astype(int)

    def _near(self, start: Points, end: Points, radius: float) -> tuple[Indices, Indices]:
        """Sorted (tile, segment) pairs that include all within `radius` of each other."""
        pieces = (np.hypot(*(end - start).T) / (SIDE / 2)).astype(int) + 1
        segment, number = expand(pieces)
        step = ((end - start) / pieces[:, None])[segment]
        a = start[segment] + number[:, None] * step
        piece, tile = self._in_boxes(
            np.minimum(a, a + step) - radius, np.maximum(a, a + step) + radius
        )
        return np.divmod(np.unique(tile * len(start) + segment[piece]), len(start))

    def _in_boxes(self, low: Points, high: Points) -> tuple[Indices, Indices]:
        """(box, tile) for every tile that a box touches."""
        first = self._tile_of(low)
        size = self._tile_of(high) - first + 1
        box, number = expand(size.prod(axis=1))
        row, column = np.divmod(number, size[box, 0])
        return box, (first[box, 1] + row) * self.columns + first[box, 0] + column

    def _paved_tiles(self, paved: shapely.Geometry) -> Indices:
        """Tiles on the surface, since a wide junction can reach far from every lane."""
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


def away_from(
    x: np.ndarray, y: np.ndarray, step_x: np.ndarray, step_y: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The vector to (x, y) from the nearest point of the segment from (0, 0) to `step`."""
    part = np.clip((x * step_x + y * step_y) / np.maximum(step_x**2 + step_y**2, 1e-18), 0, 1)
    return x - part * step_x, y - part * step_y
