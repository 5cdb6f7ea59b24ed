"""Estimates how many of a demand's vehicles are on the road at one time."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from jaxsim.maps import LaneGraph
from jaxsim.traffic.demand.records import Departure

MOST_TRAFFIC = 1 << 13
ROUND = 16  # so that demands of about the same size share a compiled program
DELAYED = (2.5, 60.0)  # the factor and the seconds by which signals and queues lengthen a trip


def count_peaks(graph: LaneGraph, departures: Sequence[Departure], until: float) -> tuple[int, int]:
    """Returns the peak if nobody is ever delayed, and a number of rows that allows for delays."""

    @cache
    def seconds(route: tuple[str, ...], top: float) -> float:
        lanes = [graph.lanes[graph.roads[road][0]] for road in route]
        return sum(lane.length / max(min(lane.speed_limit, top), 0.1) for lane in lanes)

    due = [x for x in departures if x.time <= until]
    starts = np.array([x.time for x in due])
    trips = np.array([seconds(x.route, x.type.max_speed) for x in due])

    def peak(durations: np.ndarray) -> int:
        ended = np.searchsorted(np.sort(starts + durations), np.sort(starts))
        return int((np.arange(1, len(due) + 1) - ended).max(initial=1))

    ample = -(-peak(DELAYED[0] * trips + DELAYED[1]) // ROUND) * ROUND
    return peak(trips), min(ample, MOST_TRAFFIC)
