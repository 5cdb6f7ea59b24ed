"""Lists the centreline segments that a lookup must consider in each cell of the grid."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool

from jaxsim.road.compiler import cell_lists
from jaxsim.road.compiler.centrelines import Centrelines, Indices, Values, find_runs
from jaxsim.road.compiler.tiling import HALF_DIAGONAL, Pairs, Strips, Tiling
from jaxsim.road.tables import CELL, ROW, Covering, Nearest, make_table

TIE = 0.001  # metres; a segment that is never nearer than another by more than this is dropped
REFINEMENTS = 3
CORNERS = ((-1, -1), (1, -1), (-1, 1), (1, 1))


class _Seen(NamedTuple):
    """Holds points, each paired with a segment and measured from that segment's start."""

    x: Values
    y: Values
    dx: Values
    dy: Values
    length: Values

    def of(self, chosen: Indices) -> "_Seen":
        """Returns only the chosen pairs."""
        return _Seen(*(field[chosen] for field in self))

    def moved(self, east: float, north: float) -> "_Seen":
        """Returns the same pairs, with every point moved by the given metres."""
        return self._replace(x=self.x + east, y=self.y + north)

    def along(self) -> Values:
        """Returns how far each point lies along the direction of its segment."""
        return self.x * self.dx + self.y * self.dy

    def away(self) -> tuple[Values, Values]:
        """Returns the vector to each point from the nearest point of its segment."""
        along = np.minimum(np.maximum(self.along(), 0), self.length)
        return self.x - along * self.dx, self.y - along * self.dy


def build_lists(
    tiling: Tiling, lines: Centrelines, entry_road: Indices, reach: float, compact: bool = False
) -> tuple[tuple[Indices, Nearest], tuple[Indices, Covering]]:
    """Returns each cell's row in `Nearest` with that table, and then the same for `Covering`.

    With `compact`, cells share longer lists of `Nearest`, which takes time and saves memory.
    """
    real = np.flatnonzero(~lines.is_seam[lines.lane])
    strips = Strips(*(field[real] for field in _make_strips(lines, reach)))
    nearest, covering = zip(
        *(
            _make_patches(lines, pairs._replace(strip=real[pairs.strip]), reach)
            for pairs in tiling.cells_in(strips)
        ),
        strict=True,
    )
    nearest_row, near = cell_lists.merge_patches(nearest, tiling.cell_count)
    if compact:
        number, near = near.widened()
        nearest_row = number[nearest_row]
    covering_row, cover = cell_lists.merge_patches(covering, tiling.cell_count)
    return (nearest_row, _build_nearest(lines, near)), (
        covering_row,
        _build_covering(lines, cover, entry_road),
    )


def _make_strips(lines: Centrelines, reach: float) -> Strips:
    """Returns a strip per segment, over the centres of cells where it can be its lane's nearest.

    The nearest point of a lane is square across from a segment, or is an end of the lane, or is a
    vertex, seen from the wedge outside the bend. That wedge goes to the segment before it.
    """
    heading = lines.direction @ [1, 1j]
    turn = np.abs(np.angle(np.roll(heading, -1) / heading))
    turn[lines.last_segment] = np.pi
    behind = np.zeros(len(turn))
    behind[lines.first_segment] = -reach
    ahead = lines.length + reach * np.sin(np.minimum(turn, np.pi / 2))
    slack = np.abs(lines.direction).sum(axis=1) * CELL / 2 + 1e-6  # a cell's extent along it
    return Strips(lines.start, lines.direction, behind - slack, ahead + slack, reach + slack)


def _make_patches(
    lines: Centrelines, pairs: Pairs, reach: float
) -> tuple[cell_lists.Patch, cell_lists.Patch]:
    """Returns the segment lists of `Nearest` and of `Covering` for the cells in `pairs`."""
    cell, segment, x, y = pairs
    start, direction = (field.take(segment, axis=0).T for field in (lines.start, lines.direction))
    seen = _Seen(x - start[0], y - start[1], direction[0], direction[1], lines.length[segment])
    distance = _norm(*seen.away())
    best = _spread_run_minima(cell, distance)
    in_reach = distance <= reach + HALF_DIAGONAL

    close = np.flatnonzero(in_reach & (distance <= distance[best] + 2 * HALF_DIAGONAL))
    nearest = close[_prune_pairs(cell[close], seen.of(close))]

    # Segments are in lane order, so within a cell each lane's segments are together.
    lane = lines.lane[segment]
    of_lane = _find_run_minima(cell * len(lines.lane) + lane, distance)[0]
    along = lines.s[segment[of_lane]] + seen.along()[of_lane]
    covers = distance[of_lane] <= lines.width[segment[of_lane]] / 2 + HALF_DIAGONAL
    covers &= np.maximum(-along, along - lines.lane_length[lane[of_lane]]) <= HALF_DIAGONAL
    covering = of_lane[covers | (of_lane == best[of_lane]) & in_reach[of_lane]]
    return (
        cell_lists.make_patch(cell[nearest], segment[nearest]),
        cell_lists.make_patch(cell[covering], segment[covering]),
    )


def _build_nearest(lines: Centrelines, lists: cell_lists.Lists) -> Nearest:
    segment, more = lists.in_rows()
    (x, y), (dx, dy) = lines.start.T, lines.direction.T
    blocks = _gather_blocks(segment, x=x, y=y, dx=dx, dy=dy, length=lines.length)
    return make_table(Nearest, **blocks, segment=segment, more=more)


def _build_covering(lines: Centrelines, lists: cell_lists.Lists, entry_road: Indices) -> Covering:
    segment, more = lists.in_rows()
    cos, sin = np.cos(lines.heading), np.sin(lines.heading)
    blocks = _gather_blocks(
        segment,
        x=lines.start[:, 0] - lines.s * cos,
        y=lines.start[:, 1] - lines.s * sin,
        cos=cos,
        sin=sin,
        length=lines.lane_length[lines.lane],
        width=np.where(lines.in_junction[lines.lane], -1, 1) * lines.width,
    )
    entered_from = np.append(entry_road[lines.lane], -1).astype(np.int32)[segment]
    return make_table(Covering, **blocks, entry_road=entered_from, segment=segment, more=more)


def _gather_blocks(segment: Indices, **columns: Values) -> dict[str, np.ndarray]:
    return {name: column.astype(np.float32)[segment] for name, column in columns.items()}


def _norm(x: Values, y: Values) -> Values:
    return np.sqrt(x * x + y * y)  # this is several times faster than np.hypot


def _find_run_minima(group: Indices, values: Values) -> tuple[Indices, Indices]:
    """Returns the index of the first smallest value in each run of `group`, and the run lengths."""
    starts, counts = find_runs(group)
    run = np.repeat(np.arange(len(starts)), counts)
    lowest = np.full(len(starts), np.inf)
    np.minimum.at(lowest, run, values)  # for short runs, this is faster than `reduceat`
    found = np.flatnonzero(values == lowest[run])
    return found[find_runs(run[found])[0]], counts


def _spread_run_minima(group: Indices, values: Values) -> Indices:
    """Returns, for each item, the index of the first smallest value in its run of `group`."""
    return np.repeat(*_find_run_minima(group, values))


def _prune_pairs(cell: Indices, centre: _Seen) -> Indices:
    """Returns the indices of the pairs whose segment may be the nearest somewhere in its cell."""
    half = CELL / 2
    kept = _can_be_nearest(cell, centre, half)
    pair = np.flatnonzero(kept)
    counts = find_runs(cell[pair])[1]
    pair = pair[np.repeat(counts > ROW, counts)]  # a shorter list would be no cheaper to read
    kept[pair] = False
    square, centre = cell[pair], centre.of(pair)
    for _ in range(REFINEMENTS if len(pair) else 0):  # the test tightens as the squares shrink
        half /= 2
        square = np.concatenate([square * 4 + quarter for quarter in range(4)])
        quarters = [centre.moved(half * east, half * north) for east, north in CORNERS]
        centre = _Seen(*map(np.concatenate, zip(*quarters, strict=True)))
        alive = np.flatnonzero(_can_be_nearest(square, centre, half))
        pair, square, centre = np.tile(pair, 4)[alive], square[alive], centre.of(alive)
    kept[pair] = True
    return np.flatnonzero(kept)


def _can_be_nearest(square: Indices, centre: _Seen, half: float) -> Bool[np.ndarray, " n"]:
    """Returns whether each segment may be the nearest one at some point of its square.

    A segment is ruled out if the winner, which is the one nearest to the square's centre, is as
    near all over the square. Distance to a segment is convex, so it never falls below its tangent
    plane. The winner's distance minus that plane is convex too, so it is largest at a corner.
    """
    away_x, away_y = centre.away()
    distance = _norm(away_x, away_y)
    slope_x, slope_y = (half * away / np.maximum(distance, 1e-12) for away in (away_x, away_y))
    winners, counts = _find_run_minima(square, distance)
    alive, winner = np.zeros(len(square), bool), centre.of(winners)
    alive[winners] = True
    for east, north in CORNERS:
        to_beat = _norm(*winner.moved(half * east, half * north).away()) - TIE
        alive |= distance + east * slope_x + north * slope_y < np.repeat(to_beat, counts)
    return alive
