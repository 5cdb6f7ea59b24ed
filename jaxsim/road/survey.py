"""Reads the tables on the host, in NumPy, to plan starts and goals before anything compiles."""

import jax
import numpy as np
from jaxtyping import Float, Int

from jaxsim.road.roadmap import RoadMap
from jaxsim.road.tables import BINS_PER_METRE, ENDLESS

Lanes = Int[np.ndarray, "*n"]
Metres = Float[np.ndarray, "*n"]


class Survey:
    """A copy of a `RoadMap`'s tables on the host, with queries that take arrays of lanes."""

    def __init__(self, road: RoadMap) -> None:
        self.tables = jax.device_get(road.tables)
        self.lanes = self.tables.lanes
        segments = self.tables.segments
        self._stride = float(np.max(segments.s + segments.length)) + 1
        self._odometer = segments.lane.astype(float) * self._stride + segments.s
        self._odometer[np.argmax(self._odometer) + 1 :] = np.inf  # a pool's spare rows

    def find_map(self, lane: Lanes) -> Lanes:
        """Returns the map that each lane belongs to."""
        return np.searchsorted(self.tables.maps.first_lane, lane, side="right") - 1

    def find_pose(self, lane: Lanes, s: Metres) -> tuple[Metres, Metres, Metres]:
        """Returns the x, y and heading of the centreline at `s` on each lane."""
        index = np.searchsorted(self._odometer, lane * self._stride + s, side="right") - 1
        segments = self.tables.segments
        along = s - segments.s[index]
        x = segments.x[index] + along * segments.dx[index]
        y = segments.y[index] + along * segments.dy[index]
        return x, y, segments.heading[index]

    def find_nearest_lane(self, x: float, y: float) -> tuple[int, float, float]:
        """Returns the nearest lane outside a junction, `s` on it, and the distance to it."""
        segments = self.tables.segments
        dx, dy = x - segments.x, y - segments.y
        along = np.clip(dx * segments.dx + dy * segments.dy, 0, segments.length)
        distance = np.hypot(dx - along * segments.dx, dy - along * segments.dy)
        best = np.where(self.lanes.in_junction[segments.lane], np.inf, distance).argmin()
        s = segments.s[best] + along[best]
        return int(segments.lane[best]), float(s), float(distance[best])

    def find_curve_speed(self, lane: Lanes, s: Metres) -> Metres:
        """Returns the speed that is comfortable for the curves from `s` to the end of each lane."""
        bins = self.lanes.first_bin[lane] + (s * BINS_PER_METRE).astype(int)
        return self.tables.bins.curve_speed[bins]

    def measure_to_line(self) -> Float[np.ndarray, " lanes"]:
        """Returns the metres from each lane's end to the nearest place where a car may wait."""
        lanes = self.lanes
        ruled = lanes.movements >= 0
        setback = self.tables.movements.setback[lanes.movements, 1]
        distance = np.where(ruled, -setback, ENDLESS).min(axis=1)
        for _ in range(8):
            onward = np.where(
                lanes.successors >= 0, (lanes.length + distance)[lanes.successors], ENDLESS
            )
            distance = np.minimum(distance, onward.min(axis=1))
        return distance

    def find_move(self, lane: Lanes, destination: Lanes) -> Int[np.ndarray, "*n"]:
        """Returns the move (see `road.moves`) to make on each lane to reach its destination."""
        goals = self.tables.destinations
        row = goals.first[destination] + lane - goals.first_lane[destination]
        return self.tables.moves.move[
            self.tables.blocks.first_move[row] + goals.column[destination]
        ]
