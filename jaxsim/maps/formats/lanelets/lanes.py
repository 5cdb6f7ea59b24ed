"""Strings pieces of lanelets into lanes: long ones on roads, and one for each way across."""

import heapq
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise, permutations

import numpy as np
import shapely

from jaxsim.maps.formats.lanelets.lanelet import (
    CENTRE,
    LEFT,
    RIGHT,
    Lanelet,
    Ribs,
    Values,
    find_predecessors,
    find_rows,
)
from jaxsim.maps.formats.lanelets.overlaps import SLANT
from jaxsim.maps.formats.lanelets.sides import NARROWEST_SHARE
from jaxsim.maps.graph import NO_LANE, Lane
from jaxsim.maps.linking import link
from jaxsim.maps.searches import follow_chains
from jaxsim.reading.limits import MAX_WIDTH

SAME_END = 0.5  # metres; the ends of linked lanelets that are this close count as one point
SAME_STRETCH = 5.0  # metres between the ends of the two directions of one stretch of road
NARROWEST = 0.01  # metres, where a lanelet comes to a point


@dataclass
class Layout:
    """The lanes of the graph, and the pieces of lanelets that each was made from."""

    lanes: list[Lane] = field(default_factory=list)
    pieces: list[list[Lanelet]] = field(default_factory=list)  # lanes that bridge gaps have none

    def add(self, lane: Lane, pieces: list[Lanelet]) -> int:
        """Appends a lane with its pieces, and returns its index."""
        self.lanes.append(lane)
        self.pieces.append(pieces)
        return len(self.lanes) - 1


def lay_out(pieces: Mapping[str, Lanelet], junction: Mapping[str, str], left_hand: bool) -> Layout:
    """Strings the pieces into linked lanes. `junction` names that of each piece inside one."""
    layout = Layout()
    has_heights = any(piece.ribs[..., 2].any() for piece in pieces.values())
    for road in _join_rows(pieces, junction):
        road = road[::-1] if left_hand else road
        first = len(layout.lanes)
        for number, chain in enumerate(road):
            outer = first + number - 1 if number else NO_LANE
            inner = first + number + 1 if number + 1 < len(road) else NO_LANE
            left, right = (outer, inner) if left_hand else (inner, outer)
            lane = replace(
                _build_lane(chain[0].id, road[0][0].id, chain, has_heights),
                left=left if chain[0].may_go_left else NO_LANE,
                right=right if chain[0].may_go_right else NO_LANE,
            )
            layout.add(lane, chain)

    _mark_shared_ground(layout)
    starting_with = {chain[0].id: index for index, chain in enumerate(layout.pieces)}
    links: list[tuple[int, int]] = []
    for source in range(len(layout.lanes)):
        for via, reached in _find_ways(layout.pieces[source][-1], pieces, junction):
            target = starting_with[reached]
            stops = [source, target]
            if via:
                a, b = layout.lanes[source], layout.lanes[target]
                lane = _build_lane(f":{a.id}>{b.id}", f":{a.road}>{b.road}", via, has_heights)
                stops.insert(1, layout.add(replace(lane, junction=junction[via[0].id]), via))
            links += pairwise(stops)
    for pair in links:
        link(layout.lanes, *pair)
    return layout


def _mark_shared_ground(layout: Layout) -> None:
    """Pairs the two directions of each two-way road that is too narrow for cars to pass on."""
    by_names: dict[frozenset[str], list[int]] = {}
    for index, chain in enumerate(layout.pieces):
        if all(piece.two_way for piece in chain):
            by_names.setdefault(frozenset(piece.name for piece in chain), []).append(index)
    for a, b in (pair for members in by_names.values() for pair in permutations(members, 2)):
        there, back = layout.lanes[a].centreline, layout.lanes[b].centreline
        gaps = [np.hypot(*(there[[0, -1]] - back[ends]).T).max() for ends in ([-1, 0], [0, -1])]
        is_opposite = gaps[0] < min(gaps[1], SAME_STRETCH)
        apart = shapely.LineString(there).distance(shapely.LineString(back))
        if is_opposite and round(apart, 1) < NARROWEST_SHARE:
            layout.lanes[a] = replace(layout.lanes[a], shared_with=b)


def _join_rows(
    pieces: Mapping[str, Lanelet], junction: Mapping[str, str]
) -> list[list[list[Lanelet]]]:
    """Returns each road's lanes from the right, as pieces. Rows that just go on are joined."""
    before = find_predecessors(pieces)
    found = list(map(tuple, find_rows({k: x for k, x in pieces.items() if k not in junction})))
    known = set(found)

    def traits(row: Sequence[str]) -> list[tuple[float, bool, bool]]:
        return [
            (x.speed_limit, x.may_go_left and x.id != row[-1], x.may_go_right and x.id != row[0])
            for x in (pieces[key] for key in row)
        ]

    following = {}
    for row in found:
        onward = tuple(after for key in row for after in pieces[key].successors)
        plain = all(len(pieces[key].successors) == 1 for key in row) and onward in known
        if plain and all(len(before[key]) == 1 for key in onward) and traits(row) == traits(onward):
            following[row] = onward
    roads = []
    for chain in follow_chains(found, following):
        # A ring is halved, as a lane that is its own successor leaves nowhere to be bound for.
        middle = len(chain) // 2 if following.get(chain[-1]) == chain[0] else 0
        for half in filter(None, (chain[:middle], chain[middle:])):
            roads.append([[pieces[key] for key in lane] for lane in zip(*half, strict=True)])
    return roads


def _find_ways(
    source: Lanelet, pieces: Mapping[str, Lanelet], junction: Mapping[str, str]
) -> Iterator[tuple[list[Lanelet], str]]:
    """Yields the shortest run of junction pieces to each free piece that `source` leads to."""
    queue: list[tuple[float, str, tuple[str, ...]]] = [(0.0, key, ()) for key in source.successors]
    heapq.heapify(queue)
    seen = set()
    while queue:
        metres, key, via = heapq.heappop(queue)
        if key in seen:
            continue
        seen.add(key)
        if key not in junction:
            yield [pieces[step] for step in via], key
            continue
        for after in pieces[key].successors:
            heapq.heappush(queue, (metres + pieces[key].length, after, (*via, key)))


def _build_lane(name: str, road: str, chain: Sequence[Lanelet], has_heights: bool) -> Lane:
    parts = [chain[0].ribs]
    for earlier, later in pairwise(chain):
        gap = np.hypot(*(later.centre[0] - earlier.centre[-1]))
        parts.append(later.ribs[1:] if gap < SAME_END else later.ribs)
    ribs = np.concatenate(parts)
    return Lane(
        id=name,
        road=road,
        centreline=ribs[:, CENTRE, :2],
        widths=_measure_widths(ribs),
        speed_limit=min(piece.speed_limit for piece in chain),
        heights=ribs[:, CENTRE, 2] if has_heights else None,
    )


def _measure_widths(ribs: Ribs) -> Values:
    """Measures widths square to the centre, since ribs are often skewed, and within the bounds."""
    centre = ribs[:, CENTRE, :2]
    along = np.exp(1j * np.angle(np.gradient(centre @ [1, 1j])))
    square = abs(((ribs[:, LEFT] - ribs[:, RIGHT])[:, :2] @ [1, 1j] / along).imag)
    bounds = shapely.MultiLineString([ribs[:, LEFT, :2], ribs[:, RIGHT, :2]])
    to_bound = shapely.distance(shapely.points(centre), bounds)
    for end, inner in ((0, 1), (-1, -2)):  # a skewed end leaves one bound short of the centre
        tips, before = (ribs[i, [LEFT, RIGHT], :2] @ [1, 1j] for i in (end, inner))
        onward = np.exp(1j * np.angle(tips - before))
        to_lines = abs(((tips - centre[end] @ [1, 1j]) / onward).imag)
        in_line = abs((onward / along[end]).imag) < SLANT
        to_bound[end] = to_lines[in_line].min(initial=to_bound[end])
    return np.minimum(square, 2 * to_bound).clip(NARROWEST, MAX_WIDTH)
