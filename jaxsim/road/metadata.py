"""The part of a `RoadMap` that stays on the host."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice

import numpy as np
from jaxtyping import Float, Int

from jaxsim.errors import unknown_name
from jaxsim.maps import LaneGraph
from jaxsim.road.tables import Lanes, Tables

MOST_TURNS = 1024  # lanes; a walk that could visit more has no fixed bound, and loops until it ends
Metres = Float[np.ndarray, " lanes"]
ROOMY = 30.0  # metres of road between junctions, in which a car can slow down and wait


class Reach:
    """Bounds on how many lanes a path of a given length can take, from anywhere on a map."""

    def __init__(self, lanes: Lanes) -> None:
        self._length = np.asarray(lanes.length, float)
        self._successors = np.asarray(lanes.successors)
        self._left, self._right = (np.asarray(x)[:, None] for x in (lanes.left, lanes.right))
        self._abreast = lanes.abreast.shape[1]
        self._entered = np.unique(self._successors[self._successors >= 0])
        self._counts: dict[tuple[float, bool], int | None] = {}

    def count_hops(self, metres: float) -> int | None:
        """Returns the most lane ends that a path can cross, or None if that is very many."""
        return self._count_within(metres, False)

    def count_moves(self, metres: float) -> int | None:
        """Returns the most lanes that a path can visit if lane changes cost nothing, or None."""
        later = self._count_within(metres, True)
        return None if later is None else self._abreast + later

    def _count_within(self, metres: float, changes_lanes: bool) -> int | None:
        if (key := (metres, changes_lanes)) not in self._counts:
            runs = enumerate(islice(self._find_shortest_runs(changes_lanes), MOST_TURNS + 1))
            too_long = (n for n, run in runs if run[self._entered].min(initial=np.inf) > metres)
            self._counts[key] = next(too_long, None)
        return self._counts[key]

    def _find_shortest_runs(self, changes_lanes: bool) -> Iterator[Metres]:
        """Yields, for each n from 0, the fewest metres from each lane's start that n moves take.

        On one road, a path changes lanes towards one side only.
        """
        run = leftward = rightward = np.zeros(len(self._length))
        while True:
            yield run
            run = self._length + _min_over_links(run, self._successors)
            if changes_lanes:
                leftward = np.minimum(run, _min_over_links(leftward, self._left))
                rightward = np.minimum(run, _min_over_links(rightward, self._right))
                run = np.minimum(leftward, rightward)


class MapMetadata:
    """Names, origins and source graphs. JAX compares it on every call, so it compares by digest."""

    def __init__(
        self,
        graphs: Sequence[LaneGraph],
        origins: Sequence[np.ndarray],
        digest: str,
        tables: Tables,
    ) -> None:
        self.graphs = tuple(graphs)
        self.origins = np.array(origins, np.float64)
        self.origins.flags.writeable = False
        self.lane_ids = tuple(lane.id for graph in graphs for lane in graph.lanes)
        self.reach = Reach(tables.lanes)
        self.has_signals = any(graph.signals for graph in graphs)
        self.is_open = bool(np.any(tables.lanes.leaves_map))  # some lane leads off the map
        # Only a SUMO network names its roads' ends, and it gives each turn a limit of its own.
        self.limits_allow_for_turns = tuple(bool(graph.road_ends) for graph in graphs)
        self.has_shared_lanes = bool(np.any(np.asarray(tables.lanes.section) >= 0))
        self.has_unsafe_changes = bool(np.any(tables.bins.no_change))
        self.has_waiting_places = bool(np.any(tables.movements.waiting_place))
        self.movements_in_view = _count_movements_in_view(tables)
        self.digest = digest
        self._identity = (digest, self.origins.tobytes())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, MapMetadata) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    def __repr__(self) -> str:
        return f"MapMetadata(maps={len(self.graphs)}, lanes={len(self.lane_ids)})"

    def lane_index(self, lane_id: str, map: int) -> int:
        """Returns the index, across all the maps, of the lane with this id in one of them."""
        if lane_id not in self._indices[map]:
            raise unknown_name("lane", lane_id, self._indices[map])
        return self._indices[map][lane_id]

    @cached_property
    def _indices(self) -> list[dict[str, int]]:
        first = np.cumsum([0, *(len(graph.lanes) for graph in self.graphs)]).tolist()
        return [
            {lane.id: start + i for i, lane in enumerate(graph.lanes)}
            for start, graph in zip(first, self.graphs, strict=False)
        ]


def _count_movements_in_view(tables: Tables) -> int:
    """Returns how many movements a driver must plan for at once: more where junctions are close."""
    lanes = tables.lanes
    ruled = np.asarray(lanes.movements) >= 0
    entered = np.asarray(lanes.exit_lane)[np.asarray(lanes.successors)[ruled]]
    onward = entered[(np.asarray(lanes.successors)[entered] >= 0).any(axis=1)]
    if not len(onward):
        return int(ruled.any())
    return 2 if np.asarray(lanes.length)[onward].min() >= ROOMY else 3


def _min_over_links(metres: Metres, links: Int[np.ndarray, "lanes most"]) -> Metres:
    return np.where(links >= 0, metres[links], np.inf).min(axis=1)
