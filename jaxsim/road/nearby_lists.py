"""Fills the `Nearby` tables, on the host."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from jaxsim.errors import InputError
from jaxsim.road.compiler.centrelines import Indices, expand, find_runs
from jaxsim.road.compiler.tiling import Points, measure_offset
from jaxsim.road.nearby import Grids, Nearby, Outline
from jaxsim.road.packed_pieces import DIRECTION, SPEED, STEPS, WIDTH, PackedPieces, pack
from jaxsim.road.pieces import cut_edges, cut_road, join_pieces
from jaxsim.road.roadmap import RoadMap
from jaxsim.road.tables import ROW, make_table

ROUNDING = 0.02  # metres by which float32 can misplace a point across a cell's border
TOLERANCE = 0.1  # metres by which a piece may stray from the curve that it stands for
LONGEST_EDGE = 100.0  # metres; the box round a longer one would hold many cells that are not near
SMALLEST_CELL = 16.0  # for edges; half of it would triple the memory, for barely shorter lists
MOST_CELLS = 1 << 28
MOST_PAIRS = 1 << 25  # of a cell and a piece on one map; each takes about 100 bytes to sort


def list_edges(road: RoadMap, reach: float) -> Nearby:
    """Lists for each cell, as an `Outline`, every road edge within `reach` of any point of it."""
    maps = [cut_edges(graph, LONGEST_EDGE) for graph in road.graphs]
    pairs, edges = (
        _Pairs([x[:2] for x in maps], reach, max(SMALLEST_CELL, reach / 4)),
        join_pieces(*maps),
    )
    order = np.argsort(pairs.cell, kind="stable")  # which keeps each ring's edges in order
    cell, edge = pairs.cell[order], pairs.piece[order]
    start, end = edges.start[edge].astype(np.float32), edges.end[edge].astype(np.float32)

    # Each edge gives its start, and the last of a stretch gives its end as well.
    is_last = np.append((cell[1:] != cell[:-1]) | (start[1:] != end[:-1]).any(axis=1), True)
    pair, is_end = expand(1 + is_last)
    x, y = np.where(is_end[:, None], end[pair], start[pair]).T
    most_edges = int(find_runs(cell[pair])[1].max()) - 1
    outline = make_table(Outline, x=x, y=y, continues=is_end == 0)
    return pairs.tabulate(cell[pair], outline, -(-most_edges // ROW) * ROW + 1)


def list_pieces(
    road: RoadMap, count: int, radius: float, piece_length: float, cell: float
) -> Nearby:
    """Lists for each cell the `count` pieces of road that are nearest its centre, nearest first."""
    maps = [cut_road(graph, piece_length, TOLERANCE) for graph in road.graphs]
    pairs, pieces = _Pairs([x[:2] for x in maps], radius, cell), join_pieces(*maps)
    bits = pairs.distance.view(np.int32)  # these sort as the distances do
    order = np.argsort(pairs.cell << 32 | bits, kind="stable")
    order = order[expand(find_runs(pairs.cell[order])[1])[1] < count]

    (x, y), (dx, dy) = (pieces.start + pieces.end).T / 2, (pieces.end - pieces.start).T
    length = np.hypot(dx, dy)
    packed = make_table(
        PackedPieces,
        x=x,
        y=y,
        direction=pack(dx / length, dy / length, DIRECTION, DIRECTION),
        size=pack(length, pieces.width, piece_length / STEPS, WIDTH),
        rules=pack(pieces.speed_limit, pieces.kind, SPEED, 1),
        id=np.arange(len(x)),
    )
    piece = pairs.piece[order]
    return pairs.tabulate(
        pairs.cell[order], jax.tree.map(lambda field: field[piece], packed), count
    )


def list_points(maps: Sequence[Any], reach: float, cell: float) -> Nearby:
    """Lists for each cell the items within `reach` of it. Each map has a table with `x` and `y`."""
    points = [np.stack([one.x, one.y], axis=1).astype(float) for one in maps]
    pairs = _Pairs([(x, x + ROUNDING) for x in points], reach + 2 * ROUNDING, cell)
    order = np.argsort(pairs.cell, kind="stable")
    items = jax.tree.map(lambda *fields: np.concatenate(fields)[pairs.piece[order]], *maps)
    return pairs.tabulate(pairs.cell[order], items, int(np.bincount(pairs.cell).max()))


def find_signed_lanes(road: RoadMap, piece_length: float) -> Indices:
    """Returns the lane of each piece by its id, or -1. It is empty if no limit ever changes."""
    if not any(graph.limit_changes for graph in road.graphs):
        return np.zeros(0, np.int32)
    firsts = np.cumsum([0, *(len(graph.lanes) for graph in road.graphs[:-1])])
    lanes = [cut_road(graph, piece_length, TOLERANCE).lane for graph in road.graphs]
    found = [np.where(x < 0, x, first + x) for first, x in zip(firsts, lanes, strict=True)]
    return np.concatenate(found).astype(np.int32)


class _Pairs:
    """Each cell with each piece that is within `reach` of some point of it, sorted by piece.

    A map is the starts and the ends of its pieces. Cells and pieces are numbered
    across all the maps. `distance` is from the cell's centre.
    """

    def __init__(self, maps: Sequence[tuple[Any, ...]], reach: float, cell: float) -> None:
        self._reach, self._side = reach, cell
        self._grids: list[dict[str, Any]] = []
        self._cells = self._pieces = 0
        found = [self._add(start, end) for start, end in maps]
        self.cell, self.piece, self.distance = map(np.concatenate, zip(*found, strict=True))

    def tabulate(self, cell: Indices, items: Any, most: int) -> Nearby:
        """Returns the table of these items, which must be sorted by their `cell`."""
        grids = {name: [grid[name] for grid in self._grids] for name in self._grids[0]}
        starts: Any = np.bincount(cell + 1, minlength=self._cells + 1).cumsum(dtype=np.int32)
        return Nearby(
            grids=make_table(Grids, **grids),
            starts=starts,
            items=jax.tree.map(lambda x: np.pad(x, (0, most)), items),  # to read the last list
            cell=self._side,
            most=most,
        )

    def _add(self, start: Points, end: Points) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        side = self._side
        radius = self._reach + side / np.sqrt(2) + ROUNDING
        low = np.floor((np.minimum(start, end) - radius) / side).astype(int)
        size = np.floor((np.maximum(start, end) + radius) / side).astype(int) - low + 1
        corner = low.min(axis=0) - 1
        columns, rows = (low + size).max(axis=0) - corner
        if self._cells + columns * rows > MOST_CELLS or size.prod(axis=1).sum() > MOST_PAIRS:
            raise InputError(
                f"the map is too large to list the road within {self._reach:g} m of every "
                f"{side:g} m cell; let the sensor see less far, or give segments a larger `cell`"
            )
        piece, number = expand(size.prod(axis=1))
        row, column = np.divmod(number, size[piece, 0])
        column, row = column + low[piece, 0], row + low[piece, 1]
        x, y = (column + 0.5) * side - start[piece, 0], (row + 0.5) * side - start[piece, 1]
        distance = np.hypot(*measure_offset(x, y, *(end - start)[piece].T))
        cell = self._cells + (row - corner[1]) * columns + column - corner[0]
        near = distance <= radius
        found = cell[near], piece[near] + self._pieces, distance[near].astype(np.float32)

        x, y = corner.astype(float)
        self._grids.append(
            {"x": x, "y": y, "columns": columns, "rows": rows, "first_cell": self._cells}
        )
        self._cells, self._pieces = self._cells + columns * rows, self._pieces + len(start)
        return found
