"""The roads of a script, on the host: reference lines with lanes beside them, and routes.

Scripts have their own, since OpenSCENARIO counts along a road's reference line, and puts actors on
borders and verges that a lane graph leaves out.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from math import ceil
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from jaxsim.errors import InputError, unknown_name
from jaxsim.maps.graph import LaneGraph
from jaxsim.reading import polyline
from jaxsim.reading.polyline import Points

SPACING = 0.5  # the most metres between the samples of a frame
ENDLESS = -2  # the last frame of a route that comes round to itself
SPARE = 2  # columns on each side of a lane graph's road, for the oncoming lanes and the verge
ABSENT = 1e4  # the offset of a lane where there is none

Way = tuple[int, int]  # a frame, and 1 for driving along it or -1 for driving against it


@dataclass(eq=False)
class Frame:
    """A line that is sampled evenly, and its lanes, which are in columns from right to left."""

    name: str
    length: float
    points: Points
    headings: Float[np.ndarray, " samples"]  # with no jump at ±π
    centres: Float[np.ndarray, "samples columns"]  # metres left of the line, or `ABSENT`
    widths: Float[np.ndarray, "samples columns"]
    directions: Int[np.ndarray, " columns"]  # in which each lane is driven, as in `Way`; or 0
    map: int = 0
    # The ways on from a lane, by the direction in which it is left and by its column.
    exits: dict[tuple[int, int], list[Way]] = field(default_factory=lambda: defaultdict(list))


@dataclass(eq=False)
class Network:
    """Frames, and the routes over them that a script has asked for."""

    frames: list[Frame]
    right_lanes: int = 0  # in OpenDRIVE, the columns that have negative ids
    # Each route's turns, and the frame on which it ends, or `ENDLESS`. The first has no turns.
    routes: list[tuple[dict[Way, Way], int]] = field(default_factory=lambda: [({}, ENDLESS)])

    @cached_property
    def numbers(self) -> dict[str, int]:
        """The index of each frame, by its road's id."""
        return {frame.name: number for number, frame in enumerate(self.frames)}

    def find_frame(self, name: str) -> int:
        """Returns the index of the frame of the road with this id."""
        if self.frames[-1].map:
            raise InputError("a script that names roads needs a single map")
        if name not in self.numbers:
            raise unknown_name("road", name, self.numbers)
        return self.numbers[name]

    def add_route(self, stops: Sequence[Way]) -> tuple[int, list[Way]]:
        """Returns the number and the ways of the shortest route through `stops`.

        A stop with a direction of 0 may be driven either way. An actor that is off the route heads
        for its first stop, or else for the first that it can reach.
        """
        turns: dict[Way, Way] = {}
        for stop in reversed(stops):
            turns |= self._search(stop)[1]
        ways = [stops[0]]
        for stop in stops[1:]:
            costs, onward = self._search(stop)
            ways[-1] = min(_list_ways(ways[-1]), key=lambda way: costs[_to_node(way)])
            if np.isinf(costs[_to_node(ways[-1])]):
                names = (self.frames[frame].name for frame, _ in (ways[-1], stop))
                raise InputError("no route leads from road {!r} to road {!r}".format(*names))
            while ways[-1] not in _list_ways(stop):
                ways.append(onward[ways[-1]])
        for way in _list_ways(ways[-1]):
            turns.pop(way, None)
        turns |= dict(pairwise(ways))
        if (route := (turns, ENDLESS if ways[-1] in turns else ways[-1][0])) not in self.routes:
            self.routes.append(route)
        return self.routes.index(route), ways

    def find_straightest(self, way: Way, column: int) -> Way | None:
        """Returns the way on from a lane that turns the least, if it has any."""
        frame = self.frames[way[0]]
        if not frame.directions[column]:  # a spare column goes the way of the nearest lane
            column = min(max(column, SPARE), len(frame.directions) - SPARE - 1)
        options = frame.exits.get((way[1], column), [])
        return min(options, key=lambda x: np.ptp(self.frames[x[0]].headings), default=None)

    def _search(self, goal: Way) -> tuple[Float[np.ndarray, " ways"], dict[Way, Way]]:
        """Returns the metres from each way to the goal, and the way that comes next."""
        from scipy.sparse.csgraph import dijkstra

        ends = list(map(_to_node, _list_ways(goal)))
        costs, after, _ = dijkstra(self._links, True, ends, True, min_only=True)
        return costs, {_to_way(node): _to_way(x) for node, x in enumerate(after.tolist()) if x >= 0}

    @cached_property
    def _links(self) -> Any:
        """Holds the length of each way, in the row of each way that may follow it."""
        from scipy.sparse import dok_array

        links = dok_array((2 * len(self.frames),) * 2)
        for number, frame in enumerate(self.frames):
            for (direction, column), onward in frame.exits.items():
                for way in onward if frame.directions[column] == direction else ():
                    links[_to_node(way), _to_node((number, direction))] = frame.length
        return links.tocsr()


def _list_ways(stop: Way) -> list[Way]:
    return [stop] if stop[1] else [(stop[0], 1), (stop[0], -1)]


def _to_node(way: Way) -> int:
    return 2 * way[0] + (way[1] < 0)


def _to_way(node: int) -> Way:
    return node // 2, 1 - 2 * (node % 2)


def space_evenly(length: float) -> Float[np.ndarray, " samples"]:
    """Returns where a frame of this length is sampled."""
    return np.linspace(0, length, max(ceil(length / SPACING), 1) + 1)


def frame_graphs(graphs: Sequence[LaneGraph]) -> Network:
    """Returns a frame for each road of some lane graphs, along the lane at its kerb."""
    frames: list[Frame] = []
    for map, graph in enumerate(graphs):
        homes: dict[int, tuple[int, int]] = {}
        for name, lanes in graph.roads.items():
            if graph.lanes[lanes[0]].length > 0:
                columns = lanes[::-1] if graph.left_hand else lanes
                homes |= {lane: (len(frames), column) for column, lane in enumerate(columns, SPARE)}
                frames.append(_frame_lanes(graph, name, lanes[0], columns, map))
        for lane, (frame, column) in homes.items():
            onward = list(graph.lanes[lane].successors)
            for other in onward:  # a lane of no length has no frame, so its successors stand in
                if other not in homes:
                    onward += [x for x in graph.lanes[other].successors if x not in onward]
                    continue
                frames[frame].exits[1, column].append((homes[other][0], 1))
                frames[homes[other][0]].exits[-1, homes[other][1]].append((frame, -1))
    return Network(frames)


def _frame_lanes(graph: LaneGraph, name: str, kerb: int, lanes: Sequence[int], map: int) -> Frame:
    import shapely  # it is slow to import

    line = graph.lanes[kerb].centreline
    s = space_evenly(length := graph.lanes[kerb].length)
    points = np.stack([np.interp(s, polyline.stations(line), x) for x in line.T], axis=1)
    dx, dy = np.gradient(points, axis=0).T
    headings, centres, widths = np.unwrap(np.arctan2(dy, dx)), [], []
    for lane in (graph.lanes[x] for x in lanes):
        stations, along = polyline.stations(lane.centreline), s
        if lane is not graph.lanes[kerb]:
            own = shapely.LineString(
                lane.centreline[[0, *range(len(stations))]]
            )  # it may be a point
            along = shapely.line_locate_point(own, shapely.points(points))
        x, y = (np.interp(along, stations, lane.centreline[:, k]) - points[:, k] for k in range(2))
        centres.append(y * np.cos(headings) - x * np.sin(headings))
        widths.append(np.interp(along, stations, lane.widths))
    for _ in range(SPARE):
        centres = [centres[0] - widths[0], *centres, centres[-1] + widths[-1]]
        widths = [widths[0], *widths, widths[-1]]
    directions = np.pad(np.ones(len(lanes), int), SPARE)
    abreast = (np.stack(centres, axis=1), np.stack(widths, axis=1), directions)
    return Frame(name, length, points, headings, *abreast, map)
