"""Works out which lane leads where, and which turns a car with no route should take."""

from collections import deque
from itertools import cycle, islice

import numpy as np

from jaxsim.maps import LaneGraph
from jaxsim.maps.graph import NO_LANE
from jaxsim.reading.polyline import wrap
from jaxsim.road import moves
from jaxsim.road.compiler.centrelines import Centrelines
from jaxsim.road.tables import ENDLESS

TURN_CHOICES = 16
WORTH_CHANGING = 20.0  # metres by which another lane must go further
# A car needs about 8 m to turn round. SUMO draws U-turns between adjacent lanes, 3.2 m apart.
HAIRPIN_ANGLE, HAIRPIN_WIDTH = np.radians(120), 8.0


def build_links(graph: LaneGraph, lines: Centrelines) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Returns the network's columns of `Lanes`, and which successors a car can take."""
    lanes = graph.lanes
    reserved = np.array([lane.closed or graph.vehicle_class in lane.closed_to for lane in lanes])
    abreast = np.full((len(lanes), max(map(len, graph.roads.values()))), NO_LANE)
    number = np.zeros(len(lanes), int)
    for members in map(list, graph.roads.values()):
        abreast[members, : len(members)] = members
        number[members] = range(len(members))
    road = abreast[:, 0]
    exit_lane = _leave_junctions(lines, [lane.successors for lane in lanes])
    entry_lane = _leave_junctions(lines, list(graph.predecessors))

    def bend(lane: int, successor: int) -> float:
        leaving, arriving = lines.last_segment[lane], lines.first_segment[exit_lane[successor]]
        return abs(float(wrap(lines.heading[arriving] - lines.heading[leaving])))

    def is_hairpin(lane: int, successor: int) -> bool:
        across = lanes[exit_lane[successor]].centreline[0] - lanes[lane].centreline[-1]
        kink = (
            lines.heading[lines.first_segment[successor]] - lines.heading[lines.last_segment[lane]]
        )
        tight = bend(lane, successor) > HAIRPIN_ANGLE and np.hypot(*across) < HAIRPIN_WIDTH
        return tight or abs(float(wrap(kink))) > HAIRPIN_ANGLE

    successors = np.full((len(lanes), max(1, *(len(x.successors) for x in lanes))), NO_LANE)
    drivable, can_take = [], np.zeros(successors.shape, bool)
    for index, lane in enumerate(lanes):
        ordered = [s for _, s in sorted((round(bend(index, s), 6), s) for s in lane.successors)]
        successors[index, : len(ordered)] = ordered
        ordered = [
            s
            for s in ordered[: moves.END]
            if reserved[index] or not reserved[[s, exit_lane[s]]].any()
        ]
        drivable.append(
            [s for s in ordered if lines.in_junction[index] or not is_hairpin(index, s)]
        )
        can_take[index] = np.isin(successors[index], drivable[-1])
    lane_range, turns = _choose_turns(drivable, lines)
    branches = (turns[:, :, None] == successors[:, None]).argmax(axis=2)
    branches = np.where(turns >= 0, branches, moves.NO_BRANCH)
    onward = np.where(reserved, -1, lane_range - lines.lane_length * (lane_range < ENDLESS))
    columns = {
        "reserved": reserved,
        "leaves_map": ((abreast < 0) | (turns[:, 0] < 0)[abreast]).all(axis=1),
        "wandering": moves.LOST | branches | _find_escapes(graph, onward, turns[:, 0] < 0)[:, None],
        "successors": successors,
        "turns": turns,
        "range": lane_range,
        "abreast": abreast,
        "number": number,
        "left": np.array([lane.left for lane in lanes]),
        "right": np.array([lane.right for lane in lanes]),
        "entry_road": road[entry_lane],
        "exit_road": road[exit_lane],
        "exit_lane": exit_lane,
    }
    return columns, can_take


def _find_escapes(graph: LaneGraph, onward: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Returns the `moves` bits of the lane change that takes a car with no route further.

    `onward` is how far a car can go beyond the end of each lane, and `ends` marks the dead ends.
    """
    escape = np.zeros(len(onward), int)
    for index in range(len(onward)):
        best = onward[index] + (0 if ends[index] else WORTH_CHANGING)
        for side, bit in (("left", moves.LEFT), ("right", moves.RIGHT)):
            other = index
            for _ in graph.roads[graph.lanes[index].road]:
                other = getattr(graph.lanes[other], side)
                if other == NO_LANE:
                    break
                if onward[other] > best:
                    best, escape[index] = onward[other], bit | moves.BINDING * ends[index]
    return escape


def _leave_junctions(lines: Centrelines, onward: list[tuple[int, ...]]) -> np.ndarray:
    """Returns the first lane outside a junction along `onward` from each, which may be itself."""
    found = np.arange(len(onward))
    for lane in np.flatnonzero(lines.in_junction):
        seen = set()
        while lines.in_junction[at := found[lane]] and onward[at] and at not in seen:
            seen.add(at)
            found[lane] = onward[at][0]
    return found


def _choose_turns(drivable: list[list[int]], lines: Centrelines) -> tuple[np.ndarray, np.ndarray]:
    """Returns each lane's range, and its successors but for those ending far sooner than the best.

    The range is how far a car is sure to be able to drive from the start of the lane.
    """
    lane_range = np.full(len(drivable), ENDLESS)

    def worth_taking(lane: int) -> list[int]:
        best = max((lane_range[s] for s in drivable[lane]), default=0.0)
        return [s for s in drivable[lane] if lane_range[s] >= best / 2]

    # Peel lanes off from the dead ends. Those that remain can reach a cycle.
    feeders: list[list[int]] = [[] for _ in drivable]
    for lane, successors in enumerate(drivable):
        for successor in successors:
            feeders[successor].append(lane)
    unknown = [len(successors) for successors in drivable]
    ready = deque(lane for lane, count in enumerate(unknown) if count == 0)
    while ready:
        lane = ready.popleft()
        beyond = min((lane_range[s] for s in worth_taking(lane)), default=0.0)
        lane_range[lane] = lines.lane_length[lane] + beyond
        for feeder in feeders[lane]:
            unknown[feeder] -= 1
            if unknown[feeder] == 0:
                ready.append(feeder)

    choices = [worth_taking(lane) or [NO_LANE] for lane in range(len(drivable))]
    return lane_range, np.array([list(islice(cycle(x), TURN_CHOICES)) for x in choices])
