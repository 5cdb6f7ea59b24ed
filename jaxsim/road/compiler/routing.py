"""Tabulates and compresses the first move of the fastest route from every lane to every road.

Seen from one lane, roads that lie together are nearly all reached by the same move. So the table
is cut into blocks of about √roads neighbours, and each distinct block is stored once.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int, UInt8
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from jaxsim.road import moves
from jaxsim.road.compiler.centrelines import Centrelines
from jaxsim.road.tables import Blocks, Destinations, Moves, make_table

Costs = Float[np.ndarray, "nodes goals"]
MoveBlock = UInt8[np.ndarray, "lanes goals"]
Links = dict[str, np.ndarray]
CHANGE_TIME = 2.0  # seconds that a lane change counts for, on a long lane
EASY_CHANGE = 80.0  # a change costs 1 s more on a lane of these metres, and far more if shorter


def build_route_tables(
    lines: Centrelines,
    links: Links,
    can_take: Bool[np.ndarray, "lanes most"],
    speed_limit: Float[np.ndarray, " lanes"],
) -> dict[str, Any]:
    """Returns the `destinations`, `blocks` and `moves` tables of a map, keyed by those names."""
    count, road = len(speed_limit), links["abreast"][:, 0]
    roads = np.unique(road[~lines.in_junction])
    network = Network(lines.lane_length, speed_limit, links, can_take, roads)
    size = max(8, int(np.sqrt(len(roads))))
    groups = _group_roads(roads, lines.start[lines.first_segment[roads]], size)

    first, column = np.zeros(count, int), np.zeros(count, int)
    for number, group in enumerate(groups):
        first[group], column[group] = number * count, range(len(group))
    blocks, stored = compress_moves(network.moves(network.times_to(group)) for group in groups)
    target = links["exit_road"]
    return {
        "destinations": make_table(
            Destinations,
            column=column[target],
            first=first[target],
            first_lane=np.zeros(count, int),
            road=target,
            then=np.full(count, moves.NOWHERE),
        ),
        "blocks": make_table(Blocks, first_move=blocks),
        "moves": make_table(Moves, move=stored),
    }


def estimate_change_times(length: Float[np.ndarray, " lanes"]) -> Float[np.ndarray, " lanes"]:
    """Returns the seconds that a lane change adds to a route, which are more on a shorter lane."""
    return CHANGE_TIME + (EASY_CHANGE / np.maximum(length, 4)) ** 2


class Network:
    """Finds the fastest routes over the lanes that are not reserved.

    Most lanes lie in a junction and offer no choice. The search leaves them out, and adds their
    time to the step that leads onto them. The other lanes are its nodes.
    """

    def __init__(
        self,
        length: Float[np.ndarray, " lanes"],
        speed_limit: Float[np.ndarray, " lanes"],
        links: Links,
        can_take: Bool[np.ndarray, "lanes most"],
        goals: Int[np.ndarray, " roads"],
    ) -> None:
        closed, road = links["reserved"], links["abreast"][:, 0]
        time = length.astype(float) / np.maximum(speed_limit, 0.1) + 1e-3
        successors = np.where(can_take & ~closed[:, None], links["successors"], -1)[:, : moves.END]
        sides = np.where(closed, -1, [links["left"], links["right"]])
        no_choice = (successors[:, 0] >= 0) & (successors[:, 1:] < 0).all(axis=1)
        no_choice &= (sides < 0).all(axis=0) & ~np.isin(road, goals)
        no_choice[sides[sides >= 0]] = False
        end, time_to_end = _find_chain_ends(no_choice, successors[:, 0], time)

        self._lanes = lanes = np.flatnonzero(end == np.arange(len(end)))
        self._node = np.searchsorted(lanes, end)  # the first node that each lane comes to
        self._goals, self._widest = goals, links["abreast"].shape[1]
        onward, node = successors[lanes], np.append(self._node, -1)
        self._successors, self._onto = node[onward], links["exit_road"][onward].astype(np.int32)
        self._time = time[lanes, None] + time_to_end[onward]
        self._sides, self._change = (
            node[sides[:, lanes]],
            estimate_change_times(length[lanes].astype(float)),
        )
        self._backwards = self._search_graph(np.where(closed, -1, road)[lanes])

    def times_to(self, roads: Int[np.ndarray, " goals"]) -> Costs:
        """Returns the seconds from the start of each node to the start of each of `roads`."""
        count = len(self._lanes)
        times = dijkstra(self._backwards, indices=count + np.searchsorted(self._goals, roads))
        return np.ascontiguousarray(times[:, :count].T)

    def moves(self, times: Costs) -> MoveBlock:
        """Returns every lane's best move towards each goal, given the result of `times_to`.

        On a goal's own road, the moves lead round to that road again.
        """
        best = np.full(times.shape, np.inf)
        move = np.full(times.shape, moves.NO_BRANCH, np.uint8)
        onto = np.full(times.shape, -1, np.int32)
        for place, successor in enumerate(self._successors.T):
            node = np.flatnonzero(successor >= 0)
            cost = self._time[node, place, None] + times[successor[node]]
            better = cost < (so_far := best[node])
            best[node] = np.minimum(cost, so_far)
            move[node] = np.where(better, place, move[node])
            onto[node] = np.where(better, self._onto[node, place, None], onto[node])

        best_onto, side = onto.copy(), np.zeros(times.shape, np.uint8)
        for _ in range(self._widest - 1):
            for bit, other in zip((moves.LEFT, moves.RIGHT), self._sides, strict=True):
                node = np.flatnonzero(other >= 0)
                cost = self._change[node, None] + best[other[node]]
                better = cost < (so_far := best[node])
                best[node] = np.minimum(cost, so_far)
                best_onto[node] = np.where(better, best_onto[other[node]], best_onto[node])
                side[node] = np.where(better, bit, side[node])
        move |= side | (best_onto != onto) * np.uint8(moves.BINDING)
        of_lanes = (np.isinf(times) * np.uint8(moves.LOST))[self._node]
        of_lanes[self._lanes] = np.where(np.isinf(best), np.uint8(moves.LOST), move)
        return of_lanes

    def _search_graph(self, road: Int[np.ndarray, " nodes"]) -> csr_array:
        """Returns the graph of travel times with its edges reversed, to search from the goals.

        Each goal has an extra node, which leads to its open lanes.
        """
        count, change = len(road), self._change
        goal = np.where(np.isin(road, self._goals), count + np.searchsorted(self._goals, road), -1)
        onward = np.column_stack([self._successors, *self._sides, goal])
        time = np.column_stack([self._time, change, change, np.full(count, 1e-3)])
        node, place = np.nonzero(onward >= 0)
        # Two ways can join the same nodes, and `coo_array` would add their times up.
        order = np.argsort(onward[node, place], kind="stable")
        node, place, size = node[order], place[order], count + len(self._goals)
        starts = np.searchsorted(onward[node, place], np.arange(size + 1))
        edges = (time[node, place], node.astype(np.int32), starts.astype(np.int32))
        return csr_array(edges, shape=(size, size))


def _find_chain_ends(
    passed: Bool[np.ndarray, " lanes"],
    successor: Int[np.ndarray, " lanes"],
    time: Float[np.ndarray, " lanes"],
) -> tuple[Int[np.ndarray, " lanes"], Float[np.ndarray, " lanes"]]:
    """Returns the first lane on from each that is not `passed`, and the time to its start.

    A lane from which there is none, since it leads into a ring, is its own end.
    """
    own = np.arange(len(passed))
    end, spent = np.where(passed, successor, own), np.where(passed, time, 0)
    for _ in range(len(own).bit_length()):  # each pass doubles the steps taken
        end, spent = end[end], spent + spent[end]
    return np.where(passed[end], own, end), np.where(passed[end], 0, spent)


def compress_moves(
    blocks: Iterable[MoveBlock],
) -> tuple[Int[np.ndarray, " rows"], UInt8[np.ndarray, " moves"]]:
    """Returns where each block's row for each lane starts, and the distinct rows end to end."""
    starts: dict[bytes, int] = {}
    first, stored = [], 0
    for block in blocks:
        content, width = block.tobytes(), block.shape[1]
        for at in range(0, len(content), width):
            first.append(start := starts.setdefault(content[at : at + width], stored))
            stored += width * (start == stored)
    return np.array(first), np.frombuffer(b"".join(starts), np.uint8)


def _group_roads(
    roads: Int[np.ndarray, " roads"], places: Float[np.ndarray, "roads 2"], size: int
) -> list[Int[np.ndarray, " size"]]:
    """Returns groups of at most `size` nearby roads, by halving them along their longer extent."""
    if len(roads) <= size:
        return [roads]
    order = np.argsort(places[:, np.ptp(places, axis=0).argmax()], kind="stable")
    halves = np.split(order, [-(-len(roads) // size) // 2 * size])
    return [part for half in halves for part in _group_roads(roads[half], places[half], size)]
