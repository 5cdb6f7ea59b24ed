"""Measures how road users really move, in a way that noise in their positions does not upset."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Complex, Int

Rows = Int[np.ndarray, " samples"]  # one track's rows of the table, in order of time
Points = Complex[np.ndarray, " rows"]  # x + iy

SHORTEST_LEG, LONGEST_STRIDE = 2.0, 20.0  # metres
# A stride of this many times a track's jitter gives its direction to about 0.08 radians.
JITTERS = 6.0


@dataclass(frozen=True)
class Legs:
    """Stretches of tracks that are long enough to show a direction and a speed."""

    track: Int[np.ndarray, " legs"]
    start: Int[np.ndarray, " legs"]  # rows of the table
    end: Int[np.ndarray, " legs"]
    steps: Int[np.ndarray, " legs"]

    def __len__(self) -> int:
        return len(self.track)

    def __getitem__(self, kept: np.ndarray) -> "Legs":
        return Legs(self.track[kept], self.start[kept], self.end[kept], self.steps[kept])

    def diff(self, column: np.ndarray) -> np.ndarray:
        """Returns how much a column of the table changes over each leg."""
        return column[self.end] - column[self.start]

    def get_speeds(self, points: Points, time: np.ndarray) -> np.ndarray:
        """Returns the mean speed over each leg."""
        return abs(self.diff(points)) / np.maximum(self.diff(time), 1e-12)


def find_median(values: np.ndarray) -> float:
    """Returns the median of the values that are not NaN, or NaN. NumPy's own is slow to start."""
    if not len(known := np.sort(values[~np.isnan(values)])):
        return np.nan
    return float(known[(len(known) - 1) // 2] + known[len(known) // 2]) / 2


def find_stride(points: Points) -> float:
    """Returns a distance that the noise in one track's positions does not reach."""
    jitter = find_median(abs(np.diff(points, 2))) if len(points) > 2 else 0.0
    return min(max(JITTERS * jitter, SHORTEST_LEG), LONGEST_STRIDE)


def find_cuts(points: Points, stride: float) -> Int[np.ndarray, " cuts"]:
    """Returns a track's first sample, and each that has got `stride` away from the last of them."""
    cuts, last = [0], complex(points[0])
    for sample, point in enumerate(points.tolist()):
        if abs(point - last) >= stride:
            cuts.append(sample)
            last = point
    return np.array(cuts, np.int32)


def find_legs(points: Points, tracks: Sequence[Rows]) -> Legs:
    """Cuts each track wherever it has got a stride away from the last cut."""
    found = [np.empty((4, 0), np.int32)]
    for number, rows in enumerate(tracks):
        cuts = find_cuts(own := points[rows], find_stride(own))
        parts = (np.full(len(cuts) - 1, number), rows[cuts[:-1]], rows[cuts[1:]], np.diff(cuts))
        found.append(np.array(parts, np.int32))
    return Legs(*np.concatenate(found, axis=1))
