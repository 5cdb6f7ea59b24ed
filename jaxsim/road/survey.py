"""Reads the tables on the host, in NumPy, to plan starts and goals before anything compiles."""

import jax
import numpy as np
from jaxtyping import Float, Int

from jaxsim.road.roadmap import RoadMap
from jaxsim.road.tables import BINS_PER_METRE, ENDLESS

Lanes = Int[np.ndarray, "*n"]
Metres = Float[np.ndarray, "*n"]


class Survey:
    def __init__(self, road: RoadMap) -> None:
        self.tables = jax.device_get(road.tables)
        self.lanes = self.tables.lanes
        segments = self.tables.segments
        self._stride = float(np.max(segments.s + segments.length)) + 1
        self._odometer = segments.lane.astype(float) * self._stride + segments.s

    def map_of(self, lane: Lanes) -> Lanes:
        return np.searchsorted(self.tables.maps.first_lane, lane, side="right") - 1

    def pose(self, lane: Lanes, s: Metres) -> tuple[Metres, Metres, Metres]:
        """x, y and heading."""
        index = np.searchsorted(self._odometer, lane * self._stride + s, side="right") - 1
        segments = self.tables.segments
        along = s - segments.s[index]
        x, y = segments.x[index], segments.y[index]
        return (
            x + along * segments.dx[index],
            y + along * segments.dy[index],
            segments.heading[index],
        )

    def nearest(self, x: float, y: float) -> tuple[int, float, float]:
        """The nearest lane outside a junction, `s` on it, and the distance to it."""
        segments = self.tables.segments
        dx, dy = x - segments.x, y - segments.y
        along = np.clip(dx * segments.dx + dy * segments.dy, 0, segments.length)
        distance = np.hypot(dx - along * segments.dx, dy - along * segments.dy)
        best = np.where(self.lanes.in_junction[segments.lane], np.inf, distance).argmin()
        return (
            int(segments.lane[best]),
            float(segments.s[best] + along[best]),
            float(distance[best]),
        )

    def curve_speed(self, lane: Lanes, s: Metres) -> Metres:
        bins = self.lanes.first_bin[lane] + (s * BINS_PER_METRE).astype(int)
        return self.tables.bins.curve_speed[bins]

    def to_next_line(self) -> Float[np.ndarray, " lanes"]:
        """From the end of each lane to the nearest place where a car may have to wait."""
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

    def move(self, lane: Lanes, destination: Lanes) -> Int[np.ndarray, "*n"]:
        goals = self.tables.destinations
        row = goals.first[destination] + lane - goals.first_lane[destination]
        return self.tables.moves.move[
            self.tables.blocks.first_move[row] + goals.column[destination]
        ]
