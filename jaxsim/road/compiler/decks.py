"""Finds overpasses, so that vehicles on different levels can ignore each other.

Each stretch of road that passes over or under another is a *deck*, and decks that cross belong to
one *site*. A bin stores `site << DECK_BITS | deck`, or 0 away from any overpass.
"""

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import connected_components, dijkstra
from scipy.spatial import KDTree

from jaxsim.maps import LaneGraph
from jaxsim.road.compiler.centrelines import Centrelines, expand
from jaxsim.road.levels import DECK_BITS

SPACING = 2.0  # metres between the nodes that stand for a lane
HEADROOM = 2.5  # metres of height between two levels
AT_GRADE = 40.0  # without heights, lanes that cross this close along the network share a level
PARALLEL = np.sin(np.radians(10))
MARGIN = 15.0  # a deck runs this far past the crossing, for the length of a vehicle
ALONGSIDE = 8.0  # parallel lanes this close share a deck, whichever way they run
SEARCHES_AT_ONCE = 500

Pairs = Int[np.ndarray, "pairs 2"]


def find_decks(graph: LaneGraph, lines: Centrelines) -> Int[np.ndarray, " bins"]:
    """Returns each bin's packed site and deck, or 0 for a bin away from any overpass."""
    nodes = _Nodes(graph, lines)
    stacked = nodes.stacked_pairs()
    if not len(stacked):
        return np.zeros(len(lines.bin_s), int)
    seeds = np.unique(stacked)
    away = dijkstra(nodes.network, directed=False, indices=seeds, min_only=True, limit=MARGIN)
    near = np.flatnonzero(np.isfinite(away))

    linked = np.stack(nodes.network.nonzero(), axis=1)
    beside = near[KDTree(nodes.xy[near]).query_pairs(ALONGSIDE, output_type="ndarray")]
    level = nodes.is_parallel(beside) & (nodes.rise(beside) < HEADROOM)
    same_deck = np.concatenate([linked[np.isin(linked, near).all(axis=1)], beside[level]])
    deck = nodes.components(same_deck)[near]
    site = nodes.components(np.concatenate([same_deck, stacked]))[near]

    label = np.zeros(len(nodes.xy), int)
    site = np.unique(site, return_inverse=True)[1] + 1
    deck = np.unique(site * len(nodes.xy) + deck, return_inverse=True)[1]
    label[near] = site << DECK_BITS | deck % (1 << DECK_BITS)
    return label[nodes.at(lines.bin_lane, lines.bin_s / nodes.lane_length[lines.bin_lane])]


class _Nodes:
    """Holds points along every lane, and the undirected network that joins them."""

    def __init__(self, graph: LaneGraph, lines: Centrelines) -> None:
        lanes = graph.lanes
        self.lane_length = np.maximum(lines.lane_length, 1e-6)
        self.count = np.ceil(self.lane_length / SPACING).astype(int) + 1
        self.first = np.cumsum(self.count) - self.count
        lane, number = expand(self.count)
        fraction = number / (self.count[lane] - 1)
        s = fraction * self.lane_length[lane]
        segment = lines.segment_at(lane, s)
        self.xy, self.heading = lines.point_at(lane, s), lines.heading[segment]

        self.has_heights = any(x.heights is not None and np.any(x.heights) for x in lanes)
        z = [np.zeros(len(x.centreline)) if x.heights is None else x.heights for x in lanes]
        z0, z1 = np.concatenate([x[:-1] for x in z]), np.concatenate([x[1:] for x in z])
        part = (s - lines.s[segment]) / np.maximum(lines.length[segment], 1e-6)
        self.z = z0[segment] + part * (z1 - z0)[segment]

        hubs: dict[str, int] = {}
        hub = [hubs.setdefault(x.junction, i) if x.junction else i for i, x in enumerate(lanes)]
        self.place = np.array(hub)[lane]  # the same for all lanes of one junction

        along = np.flatnonzero(number > 0)
        left = np.array([x.left for x in lanes])[lane]
        across = np.flatnonzero(left >= 0)
        joints = [(i, j) for i, x in enumerate(lanes) for j in x.successors]
        source, target = np.array(joints, int).reshape(-1, 2).T
        a = np.concatenate([along - 1, across, (self.first + self.count - 1)[source]])
        b = np.concatenate([along, self.at(left[across], fraction[across]), self.first[target]])
        metres = np.hypot(*(self.xy[a] - self.xy[b]).T)
        a, b = np.concatenate([a, self.first]), np.concatenate([b, self.first[hub]])
        self.network = self._matrix(a, b, np.concatenate([metres, np.zeros(len(lanes))]) + 1e-3)

    def at(self, lane: Int[np.ndarray, " n"], fraction: Float[np.ndarray, " n"]) -> np.ndarray:
        """Returns the node nearest to the given fraction of each lane's length."""
        steps = np.round(np.minimum(fraction, 1) * (self.count[lane] - 1))
        return self.first[lane] + steps.astype(int)

    def rise(self, pairs: Pairs) -> np.ndarray:
        """Returns the difference in height between the nodes of each pair, in metres."""
        return np.abs(self.z[pairs[:, 0]] - self.z[pairs[:, 1]])

    def is_parallel(self, pairs: Pairs) -> np.ndarray:
        """Returns whether the nodes of each pair head the same way or opposite ways."""
        return np.abs(np.sin(self.heading[pairs[:, 0]] - self.heading[pairs[:, 1]])) < PARALLEL

    def components(self, pairs: Pairs) -> np.ndarray:
        """Returns a label for each node, which is the same for nodes that `pairs` connect."""
        matrix = self._matrix(pairs[:, 0], pairs[:, 1], np.ones(len(pairs)))
        return connected_components(matrix, directed=False)[1]

    def stacked_pairs(self) -> Pairs:
        """Returns the pairs of nodes that lie one above the other."""
        pairs = KDTree(self.xy).query_pairs(SPACING, output_type="ndarray")
        if self.has_heights:
            return pairs[self.rise(pairs) >= HEADROOM]
        a, b = pairs.T
        pairs = pairs[~self.is_parallel(pairs) & (self.place[a] != self.place[b])]
        # A search gives a distance to every node, so each batch gets only the network around it.
        network = (self.network + self.network.T).tocsr()
        pairs = pairs[np.argsort(pairs[:, 0], kind="stable")]
        cuts = np.unique(pairs[:, 0], return_index=True)[1][SEARCHES_AT_ONCE::SEARCHES_AT_ONCE]
        return np.concatenate(
            [some[_are_far_apart(network, some)] for some in np.split(pairs, cuts)]
        )

    def _matrix(self, a: np.ndarray, b: np.ndarray, weight: np.ndarray) -> csr_array:
        ends = (a.astype(np.int32), b.astype(np.int32))
        return coo_array((weight, ends), shape=(len(self.xy),) * 2).tocsr()


def _are_far_apart(network: csr_array, pairs: Pairs) -> Bool[np.ndarray, " pairs"]:
    """Returns whether each pair of nodes is more than `AT_GRADE` metres apart along the network."""
    if not len(pairs):
        return np.zeros(0, bool)
    sources, row = np.unique(pairs[:, 0], return_inverse=True)
    around = np.isfinite(dijkstra(network, indices=sources, min_only=True, limit=AT_GRADE))
    around[pairs[:, 1]] = True
    nodes = np.flatnonzero(around)
    metres = dijkstra(network[nodes][:, nodes], indices=nodes.searchsorted(sources), limit=AT_GRADE)
    return np.isinf(metres[row, nodes.searchsorted(pairs[:, 1])])
