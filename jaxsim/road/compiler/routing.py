"""The first move of the fastest route from every lane to every road, compressed.

Seen from one lane, roads that lie together are nearly all reached by the same move. So the table
is cut into blocks of about √roads neighbours, and each distinct block is stored once.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int, UInt8
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra

from jaxsim.road import moves
from jaxsim.road.compiler.centrelines import Centrelines
from jaxsim.road.tables import Blocks, Destinations, Moves, table

Costs = Float[np.ndarray, "lanes goals"]
MoveBlock = UInt8[np.ndarray, "lanes goals"]
Links = dict[str, np.ndarray]
CHANGE_TIME = 2.0  # seconds that a lane change counts for, on a long lane
EASY_CHANGE = 80.0  # metres of lane on which it counts for one more; on shorter ones, much more


def route_tables(
    lines: Centrelines,
    links: Links,
    can_take: Bool[np.ndarray, "lanes most"],
    speed_limit: Float[np.ndarray, " lanes"],
) -> dict[str, Any]:
    count, road = len(speed_limit), links["abreast"][:, 0]
    network = Network(lines.lane_length, speed_limit, links, can_take, links["reserved"])
    roads = np.unique(road[~lines.in_junction])
    size = max(8, int(np.sqrt(len(roads))))
    groups = _neighbourhoods(roads, lines.start[lines.first_segment[roads]], size)

    first, column = np.zeros(count, int), np.zeros(count, int)
    for number, group in enumerate(groups):
        first[group], column[group] = number * count, range(len(group))
    blocks, stored = compressed(network.moves(network.times_to(group)) for group in groups)
    target = links["exit_road"]
    return {
        "destinations": table(
            Destinations,
            column=column[target],
            first=first[target],
            first_lane=np.zeros(count, int),
            road=target,
            then=np.full(count, moves.NOWHERE),
        ),
        "blocks": table(Blocks, first_move=blocks),
        "moves": table(Moves, move=stored),
    }


def change_times(length: Float[np.ndarray, " lanes"]) -> Float[np.ndarray, " lanes"]:
    return CHANGE_TIME + (EASY_CHANGE / np.maximum(length, 4)) ** 2


class Network:
    """The lanes that are not `closed`, with the time that each takes."""

    def __init__(
        self,
        length: Float[np.ndarray, " lanes"],
        speed_limit: Float[np.ndarray, " lanes"],
        links: Links,
        can_take: Bool[np.ndarray, "lanes most"],
        closed: Bool[np.ndarray, " lanes"],
    ) -> None:
        self.links, self.closed = links, closed
        self.time = length.astype(float) / np.maximum(speed_limit, 0.1) + 1e-3
        self.change = change_times(length.astype(float))
        self.successors = np.where(can_take, links["successors"], -1)[:, : moves.END]

        # Edges run backwards. Each road has an extra node, which leads to all its lanes.
        count = len(length)
        onward = np.column_stack([self.successors, links["left"], links["right"]])
        lane, place = np.nonzero((onward >= 0) & ~closed[:, None])
        weight = np.where(place < self.successors.shape[1], self.time[lane], self.change[lane])
        open_lanes = np.flatnonzero(~closed)
        sources = np.concatenate([onward[lane, place], count + links["abreast"][open_lanes, 0]])
        ends = (sources.astype(np.int32), np.concatenate([lane, open_lanes]).astype(np.int32))
        weight = np.concatenate([weight, np.full(len(open_lanes), 1e-3)])
        self._backwards = coo_array((weight, ends), shape=(2 * count,) * 2).tocsr()

    def times_to(self, roads: Int[np.ndarray, " goals"]) -> Costs:
        """From the start of each lane to the start of each road."""
        count = len(self.time)
        return np.ascontiguousarray(dijkstra(self._backwards, indices=count + roads)[:, :count].T)

    def moves(self, times: Costs) -> MoveBlock:
        """On a goal's own road, these lead round to it again."""
        links = self.links
        stay = np.full(times.shape, np.inf)
        move = np.full(times.shape, moves.NO_BRANCH, np.uint8)
        onto = np.full(times.shape, -1, np.int32)
        for place, successor in enumerate(self.successors.T):
            lane = np.flatnonzero((successor >= 0) & ~self.closed)
            cost = self.time[lane, None] + times[successor[lane]]
            better = cost < stay[lane]
            stay[lane] = np.where(better, cost, stay[lane])
            move[lane] = np.where(better, place, move[lane])
            onto[lane] = np.where(better, links["exit_road"][successor[lane], None], onto[lane])

        best, best_onto, side = stay.copy(), onto.copy(), np.zeros(times.shape, np.uint8)
        for _ in range(links["abreast"].shape[1] - 1):
            for bit, other in ((moves.LEFT, links["left"]), (moves.RIGHT, links["right"])):
                lane = np.flatnonzero((other >= 0) & ~self.closed)
                cost = self.change[lane, None] + best[other[lane]]
                better = cost < best[lane]
                best[lane] = np.where(better, cost, best[lane])
                best_onto[lane] = np.where(better, best_onto[other[lane]], best_onto[lane])
                side[lane] = np.where(better, bit, side[lane])
        move |= side | (best_onto != onto) * np.uint8(moves.BINDING)
        return np.where(np.isinf(best), np.uint8(moves.LOST), move)


def compressed(
    blocks: Iterable[MoveBlock],
) -> tuple[Int[np.ndarray, " rows"], UInt8[np.ndarray, " moves"]]:
    """Where each block's row for each lane starts, and the distinct rows laid end to end."""
    starts: dict[bytes, int] = {}
    first, stored = [], 0
    for block in blocks:
        content, width = block.tobytes(), block.shape[1]
        for at in range(0, len(content), width):
            first.append(start := starts.setdefault(content[at : at + width], stored))
            stored += width * (start == stored)
    return np.array(first), np.frombuffer(b"".join(starts), np.uint8)


def _neighbourhoods(
    roads: Int[np.ndarray, " roads"], places: Float[np.ndarray, "roads 2"], size: int
) -> list[Int[np.ndarray, " size"]]:
    """Halves the roads along their longer side until each part fits a block."""
    if len(roads) <= size:
        return [roads]
    order = np.argsort(places[:, np.ptp(places, axis=0).argmax()], kind="stable")
    halves = np.split(order, [-(-len(roads) // size) // 2 * size])
    return [part for half in halves for part in _neighbourhoods(roads[half], places[half], size)]
