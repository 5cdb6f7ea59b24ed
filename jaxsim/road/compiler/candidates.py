"""The segments that a lookup must consider in each cell."""

import numpy as np
from jaxtyping import Bool, Float

from jaxsim.road.compiler.centrelines import Centrelines, Indices, Values, runs
from jaxsim.road.compiler.tiling import HALF_DIAGONAL, Points, Tiling, away_from
from jaxsim.road.tables import CELL, Covering, Nearest, table

TIE = 0.001  # metres; a segment that is never nearer than another by more than this is dropped
SHORT_LIST = 8  # every lookup pays for the longest list, so only longer ones are refined
REFINEMENTS = 3
CORNERS = np.array([[-1, -1], [1, -1], [-1, 1], [1, 1]])


def lists(
    tiling: Tiling, lines: Centrelines, entry_road: Indices, reach: float
) -> tuple[tuple[Indices, Nearest], tuple[Indices, Covering]]:
    """Each cell's row in the `Nearest` table with that table, and the same for `Covering`."""
    real = np.flatnonzero(~lines.is_seam[lines.lane])
    nearest, covering = [], []
    for cell, found in tiling.cells_near(lines.start[real], lines.end[real], reach + HALF_DIAGONAL):
        segment = real[found]
        centre = tiling.cell_corners(cell) + CELL / 2
        distance = _norm(*_away(lines, segment, centre))
        best = _first_minimum(cell, distance)

        close = np.flatnonzero(distance <= distance[best] + 2 * HALF_DIAGONAL)
        kept = close[_nearest_somewhere(lines, cell[close], segment[close], centre[close])]
        nearest.append((cell[kept], segment[kept]))

        # Segments are in lane order, so within a cell each lane's segments are together.
        best_of_lane = _first_minimum(cell * len(lines.lane) + lines.lane[segment], distance)
        of_lane = np.flatnonzero(best_of_lane == np.arange(len(cell)))
        covers = _covers(lines, segment[of_lane], centre[of_lane], distance[of_lane])
        kept = of_lane[covers | (of_lane == best[of_lane])]
        covering.append((cell[kept], segment[kept]))

    nearest_row, near = tiling.shared_lists(*map(np.concatenate, zip(*nearest, strict=True)))
    covering_row, cover = tiling.shared_lists(*map(np.concatenate, zip(*covering, strict=True)))
    return (nearest_row, _nearest(lines, near)), (covering_row, _covering(lines, cover, entry_road))


def _nearest(lines: Centrelines, segment: Indices) -> Nearest:
    (x, y), (dx, dy) = lines.start.T[:, segment], lines.direction.T[:, segment]
    return table(Nearest, x=x, y=y, dx=dx, dy=dy, length=lines.length[segment], segment=segment)


def _covering(lines: Centrelines, segment: Indices, entry_road: Indices) -> Covering:
    cos, sin, lane = np.cos(lines.heading), np.sin(lines.heading), lines.lane[segment]
    return table(
        Covering,
        x=(lines.start[:, 0] - lines.s * cos)[segment],
        y=(lines.start[:, 1] - lines.s * sin)[segment],
        cos=cos[segment],
        sin=sin[segment],
        length=lines.lane_length[lane],
        width=np.where(lines.in_junction[lane], -1, 1) * lines.width[segment],
        entry_road=np.where(segment >= 0, entry_road[lane], -1),
        segment=segment,
    )


def _norm(x: Values, y: Values) -> Values:
    return np.sqrt(x * x + y * y)  # several times faster than np.hypot


def _away(lines: Centrelines, segment: Indices, points: Points) -> tuple[Values, Values]:
    start = lines.start.take(segment, axis=0)
    return away_from(*(points - start).T, *(lines.end.take(segment, axis=0) - start).T)


def _first_minimum(group: Indices, values: Values) -> Indices:
    """For each item, the position of the smallest value in its run of `group`."""
    starts, counts = runs(group)
    lowest = np.repeat(np.minimum.reduceat(values, starts), counts)
    position = np.where(values == lowest, np.arange(len(values)), len(values))
    return np.repeat(np.minimum.reduceat(position, starts), counts)


def _covers(
    lines: Centrelines, segment: Indices, centre: Points, distance: Values
) -> Bool[np.ndarray, " n"]:
    along = lines.s[segment] + ((centre - lines.start[segment]) * lines.direction[segment]).sum(1)
    past_ends = np.maximum(-along, along - lines.lane_length[lines.lane[segment]])
    return (distance <= lines.width[segment] / 2 + HALF_DIAGONAL) & (past_ends <= HALF_DIAGONAL)


def _nearest_somewhere(
    lines: Centrelines, cell: Indices, segment: Indices, centre: Points
) -> Indices:
    """The pairs whose segment may be the nearest at some point of its cell."""
    half = CELL / 2
    pair = np.flatnonzero(_may_win(lines, cell, segment, centre, half))
    counts = runs(cell[pair])[1]
    crowded = np.repeat(counts > SHORT_LIST, counts)
    settled, pair = pair[~crowded], pair[crowded]
    square, centre = cell[pair], centre[pair]
    for _ in range(REFINEMENTS if len(pair) else 0):  # the test tightens as the squares shrink
        half /= 2
        square = np.concatenate([square * 4 + quarter for quarter in range(4)])
        centre = np.concatenate([centre + half * corner for corner in CORNERS])
        pair = np.tile(pair, 4)
        alive = _may_win(lines, square, segment[pair], centre, half)
        pair, square, centre = pair[alive], square[alive], centre[alive]
    return np.union1d(settled, pair)


def _may_win(
    lines: Centrelines, square: Indices, segment: Indices, centre: Points, half: float
) -> Bool[np.ndarray, " n"]:
    """False where the segment nearest to a square's centre is as near all over the square.

    Distance to a segment is convex, so it never falls below its tangent plane. The winner's
    distance minus that plane is convex too, so it is largest at a corner.
    """
    away: Float[np.ndarray, "2 n"] = np.array(_away(lines, segment, centre))
    distance = _norm(*away)
    slope = away / np.maximum(distance, 1e-12)
    winner = _first_minimum(square, distance)
    alive = winner == np.arange(len(segment))
    rivals = np.flatnonzero(~alive)
    distance, slope, centre = distance[rivals], slope[:, rivals], centre.take(rivals, axis=0)
    against = segment[winner[rivals]]
    for corner in half * CORNERS:
        floor = distance + corner[0] * slope[0] + corner[1] * slope[1]
        alive[rivals] |= floor < _norm(*_away(lines, against, centre + corner)) - TIE
    return alive
