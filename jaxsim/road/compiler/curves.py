"""Works out how fast each piece of lane can be driven in comfort."""

import numpy as np
from jaxtyping import Float, Int

from jaxsim.maps import LaneGraph
from jaxsim.reading.polyline import wrap
from jaxsim.road.comfort import BRAKING, CORNERING, SMOOTHING_TIME
from jaxsim.road.compiler.centrelines import Centrelines

WINDOWS = (3.0, 4.5, 7.0, 10.0, 15.0, 22.0, 33.0, 50.0)  # metres
UNLIMITED = 100.0  # m/s


def compute_curve_speeds(graph: LaneGraph, lines: Centrelines) -> Float[np.ndarray, " bins"]:
    """Returns each bin's top speed for comfortable cornering and braking up to its lane's end.

    A polyline turns only at its vertices. A car rounds each over the distance that it covers in
    `SMOOTHING_TIME`, so curvature is measured over a window that grows with the speed tried.
    """
    lane, s = lines.bin_lane, lines.bin_s
    heading = np.unwrap(lines.heading)
    before = heading[lines.first_segment]
    after = heading[lines.last_segment]
    # A kink between two lanes counts as a curve of a lane whose traffic cannot avoid it.
    for index, one in enumerate(graph.lanes):
        if len(feeders := graph.predecessors[index]) == 1:
            before[index] += wrap(heading[lines.last_segment[feeders[0]]] - before[index])
        if len(one.successors) == 1:
            after[index] += wrap(heading[lines.first_segment[one.successors[0]]] - after[index])

    def heading_at(at: Float[np.ndarray, " bins"]) -> Float[np.ndarray, " bins"]:
        inside = heading[lines.segment_at(lane, at)]
        return np.where(
            at < 0, before[lane], np.where(at > lines.lane_length[lane], after[lane], inside)
        )

    speed = np.full(len(s), UNLIMITED)
    passed = 0.0
    for window in WINDOWS:
        turn = np.abs(heading_at(s + window / 2) - heading_at(s - window / 2))
        allowed = np.sqrt(CORNERING * window / np.maximum(turn, 1e-9))
        fails = allowed < window / SMOOTHING_TIME
        speed = np.where(fails, np.minimum(speed, np.maximum(allowed, passed)), speed)
        passed = window / SMOOTHING_TIME

    # To leave room for braking at b, v² + 2 b s may not rise towards the start of a lane.
    # An offset for each lane stops the running minimum from carrying over into another.
    climb = 2 * BRAKING * s + lane * (UNLIMITED**2 + 2 * BRAKING * (s.max() + 1))
    return np.sqrt(np.maximum(np.minimum.accumulate((speed**2 + climb)[::-1])[::-1] - climb, 0))


def limit_entry_speeds(
    entry_speed: Float[np.ndarray, " lanes"],
    length: Float[np.ndarray, " lanes"],
    turns: Int[np.ndarray, "lanes choices"],
) -> Float[np.ndarray, " lanes"]:
    """Returns lane entry speeds from which a car can slow for whatever follows, even a dead end."""
    safe = entry_speed
    while True:
        at_exit = np.where(turns >= 0, safe[turns], 0.0).min(axis=1)
        lowered = np.minimum(safe, np.sqrt(at_exit**2 + 2 * BRAKING * length))
        if np.allclose(lowered, safe, rtol=0, atol=1e-6):
            return lowered
        safe = lowered
