"""Draws maps in code, from straights, arcs and junctions."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from numbers import Integral
from typing import Literal, Self

import numpy as np
from jaxtyping import Float

from jaxsim.errors import InputError, unknown_name
from jaxsim.maps.graph import NO_LANE, Junction, Lane, LaneGraph
from jaxsim.maps.linking import LONGEST_SEAM, link
from jaxsim.maps.polyline import CHORD_ERROR, Points, direction, left_of, wrap

Turn = Literal["left", "straight", "right"]
TURNS: tuple[Turn, ...] = ("left", "straight", "right")
NEAR_ORIGIN = 4000.0  # metres within which float32 needs no recentring


@dataclass
class Road:
    """A road being drawn. Each call extends it from its end, and returns it for chaining."""

    name: str
    lanes: int
    opposite_lanes: int
    lane_width: float
    speed_limit: float
    _poses: list[tuple[float, float, float, float]] = field(repr=False)  # x, y, heading, height

    @property
    def end(self) -> tuple[float, float]:
        return self._poses[-1][:2]

    @property
    def end_heading(self) -> float:
        return self._poses[-1][2]

    def straight(self, length: float, *, climb: float = 0.0) -> Self:
        """Go on for `length` metres, rising by `climb`."""
        if not 0 < length < np.inf:
            raise InputError(f"road {self.name!r}: a straight needs a length above 0, not {length}")
        x, y, heading, z = self._poses[-1]
        dx, dy = length * direction(heading)
        self._poses.append((x + dx, y + dy, heading, z + climb))
        return self

    def arc(self, radius: float, angle: float, *, climb: float = 0.0) -> Self:
        """Turn by `angle` radians, to the left if it is positive, rising by `climb`."""
        two_way = self.opposite_lanes > 0
        side = self.lane_width * (
            max(self.lanes, self.opposite_lanes) if two_way else self.lanes / 2
        )
        if not side < radius < np.inf or not 0 < abs(angle) < np.inf:
            raise InputError(
                f"road {self.name!r}: an arc needs an angle other than 0 and a radius above "
                f"{side:g} m, the road's half width; got radius {radius}, angle {angle}"
            )
        x, y, heading, z = self._poses[-1]
        to_centre = np.sign(angle) * radius
        centre = np.array([x, y]) + to_centre * left_of(direction(heading))
        pieces = int(np.ceil(abs(angle) / np.sqrt(8 * CHORD_ERROR / (radius + side))))
        for done in np.linspace(0, 1, pieces + 1)[1:]:
            now = heading + done * angle
            x, y = centre - to_centre * left_of(direction(now))
            self._poses.append((x, y, now, z + done * climb))
        return self


@dataclass(frozen=True)
class _Carriageway:
    """The lanes of one direction of a road, from the kerb inwards."""

    lanes: range
    start_heading: float
    end_heading: float


class RoadBuilder:
    """Collects roads and the links between them; `build` gives the `LaneGraph`.

    The line that you draw is the middle of a one-way road, and the divider of a two-way road.
    The lanes of road "a" are "a_0", "a_1", ... from the kerb. Its other direction is road "-a".
    """

    def __init__(self, *, left_hand: bool = False) -> None:
        self._left_hand = left_hand
        self._roads: list[Road] = []
        self._connections: list[tuple[str, str, Sequence[tuple[int, int]] | None]] = []
        self._junctions: list[tuple[str, Sequence[str], Sequence[str], Sequence[Turn]]] = []

    def road(
        self,
        name: str,
        start: tuple[float, float] = (0.0, 0.0),
        heading: float = 0.0,
        *,
        lanes: int = 1,
        opposite_lanes: int = 0,
        lane_width: float = 3.5,
        speed_limit: float = 13.89,
        height: float = 0.0,
    ) -> Road:
        """Begin a road; draw it with `straight` and `arc`."""
        whole = isinstance(lanes, Integral) and isinstance(opposite_lanes, Integral)
        if not whole or lanes < 1 or opposite_lanes < 0:
            raise InputError(f"road {name!r} needs whole numbers: lanes >= 1, opposite_lanes >= 0")
        pose = (float(start[0]), float(start[1]), heading, height)
        self._roads.append(Road(name, lanes, opposite_lanes, lane_width, speed_limit, [pose]))
        return self._roads[-1]

    def connect(
        self, source: str, target: str, *, lanes: Sequence[tuple[int, int]] | None = None
    ) -> None:
        """Let `target` follow `source`, in that direction only. A gap is bridged with a curve.

        `lanes` lists (source lane, target lane) pairs; by default equal numbers are joined.
        """
        self._connections.append((source, target, lanes))

    def junction(
        self,
        name: str,
        incoming: Sequence[str],
        outgoing: Sequence[str],
        *,
        turns: Sequence[Turn] = TURNS,
    ) -> None:
        """Pave the area between these road ends, with a lane for each of `turns`. No U-turns."""
        for turn in set(turns) - set(TURNS):
            raise unknown_name("turn", turn, TURNS)
        self._junctions.append((name, incoming, outgoing, turns))

    def build(self) -> LaneGraph:
        lanes: list[Lane] = []
        ways: dict[str, _Carriageway] = {}
        for road in self._roads:
            if len(road._poses) < 2:
                raise InputError(f"road {road.name!r} has no straight or arc")
            forward = np.array(road._poses)
            self._lay(road, road.name, forward, road.lanes, lanes, ways)
            if road.opposite_lanes:
                backward = forward[::-1] + np.array([0, 0, np.pi, 0])
                self._lay(road, f"-{road.name}", backward, road.opposite_lanes, lanes, ways)
        if not any(np.any(lane.heights) for lane in lanes if lane.heights is not None):
            lanes = [replace(lane, heights=None) for lane in lanes]

        def way(name: str) -> _Carriageway:
            if name not in ways:
                raise unknown_name("road", name, ways)
            return ways[name]

        for source, target, pairs in self._connections:
            before, after = way(source).lanes, way(target).lanes
            for i, j in pairs or [(n, n) for n in range(min(len(before), len(after)))]:
                if not (0 <= i < len(before) and 0 <= j < len(after)):
                    raise InputError(f"cannot connect {source}_{i} to {target}_{j}: no such lane")
                gap = np.hypot(*(lanes[after[j]].centreline[0] - lanes[before[i]].centreline[-1]))
                turn = way(target).start_heading - way(source).end_heading
                if gap < LONGEST_SEAM and np.cos(turn) < -0.5:
                    raise InputError(f"cannot connect {source} to {target}: it would double back")
                link(lanes, before[i], after[j])
        areas = []
        for name, incoming, outgoing, turns in self._junctions:
            entries, exits = [way(x) for x in incoming], [way(x) for x in outgoing]
            links = [p for a, b in product(entries, exits) for p in self._turn_lanes(a, b, turns)]
            if not links:
                raise InputError(f"junction {name!r}: none of its roads meet in such a turn")
            for i, j in links:
                link(lanes, i, j, name)
            areas.append(Junction(name, _outline(lanes, entries, exits)))
        graph = LaneGraph(tuple(lanes), tuple(areas), self._left_hand)
        return replace(graph, origin=(0.0, 0.0)) if abs(graph.bounds).max() < NEAR_ORIGIN else graph

    def _lay(
        self,
        road: Road,
        name: str,
        poses: Float[np.ndarray, "points 4"],
        count: int,
        lanes: list[Lane],
        ways: dict[str, _Carriageway],
    ) -> None:
        """Append the lanes of one direction."""
        first = len(lanes)
        normals = left_of(np.stack([np.cos(poses[:, 2]), np.sin(poses[:, 2])], axis=-1))
        inwards = -normals if self._left_hand else normals
        kerb = -count if road.opposite_lanes else -count / 2
        for number in range(count):
            inner = first + number + 1 if number + 1 < count else NO_LANE
            outer = first + number - 1 if number else NO_LANE
            lanes.append(
                Lane(
                    id=f"{name}_{number}",
                    road=name,
                    centreline=poses[:, :2] + (kerb + number + 0.5) * road.lane_width * inwards,
                    widths=np.array(road.lane_width),
                    speed_limit=road.speed_limit,
                    heights=poses[:, 3],
                    left=outer if self._left_hand else inner,
                    right=inner if self._left_hand else outer,
                )
            )
        ways[name] = _Carriageway(range(first, len(lanes)), poses[0, 2], poses[-1, 2])

    def _turn_lanes(
        self, entry: _Carriageway, exit: _Carriageway, turns: Sequence[Turn]
    ) -> list[tuple[int, int]]:
        """Every lane goes straight on; a turn uses the lane on its own side."""
        angle = np.degrees(wrap(exit.start_heading - entry.end_heading))
        turn = "straight" if abs(angle) < 45 else "left" if angle > 0 else "right"
        if abs(angle) > 160 or turn not in turns:
            return []
        if turn == "straight":
            return [(i, exit.lanes[min(n, len(exit.lanes) - 1)]) for n, i in enumerate(entry.lanes)]
        side = 0 if (turn == "left") == self._left_hand else -1
        return [(entry.lanes[side], exit.lanes[side])]


def _outline(lanes: list[Lane], entries: list[_Carriageway], exits: list[_Carriageway]) -> Points:
    """The convex hull of the road ends."""
    import shapely

    ends = [(i, -1, way.end_heading) for way in entries for i in way.lanes]
    ends += [(i, 0, way.start_heading) for way in exits for i in way.lanes]
    corners = [
        lanes[i].centreline[end] + side * lanes[i].widths[end] * left_of(direction(heading))
        for i, end, heading in ends
        for side in (-0.5, 0.5)
    ]
    return shapely.get_coordinates(shapely.MultiPoint(corners).convex_hull)
