"""Finds the ways through a map's junctions and over its crossings, and groups them by junction."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from jaxsim.errors import InputError
from jaxsim.maps import LaneGraph
from jaxsim.maps.graph import NO_LANE
from jaxsim.maps.rules import Connection, Crossing
from jaxsim.reading.limits import MAX_JUNCTION_LENGTH, MAX_WAYS
from jaxsim.road.compiler import sweeps
from jaxsim.road.compiler.centrelines import Centrelines
from jaxsim.road.conflicts import AFTER, BEFORE

WALKING_SPEED = 1.4
SHORTEST_APPROACH = 3.0  # metres
HOOK_SWING = 0.5  # metres


@dataclass(frozen=True, kw_only=True)
class Way:
    """Describes one movement through a junction, or one direction over a pedestrian crossing.

    A vehicle's way leads from the end of lane `entry`, along the lanes `inside`, to lane `exit`.
    """

    entry: int = NO_LANE
    place: int = 0  # its index among the successors of `entry`
    inside: tuple[int, ...] = ()
    exit: int = NO_LANE
    meets: tuple[Any, ...]  # ways that share any of these are in one junction
    rule: Connection
    rule_index: int = -1
    points: np.ndarray  # its line as complex points, with the lanes before and after it
    line: float  # metres along `points` to the stop line
    length: float
    speed: float
    speed_limit: float = WALKING_SPEED
    entry_heading: complex = 0j  # a unit vector
    width: float = 0.0  # of a crossing
    swing: float = 0.0  # metres by which cars stray further than their sweep shows

    @cached_property
    def sweep(self) -> sweeps.Sweep:
        """Returns the ground that the vehicles or pedestrians on this way cover."""
        if self.entry == NO_LANE:
            return sweeps.sweep_crossing(self.points[0], self.points[1], self.width)
        swept = sweeps.sweep_path(self.points, self.line, self.length)
        return replace(swept, radii=tuple(radius + self.swing for radius in swept.radii))


def find_tracks(graph: LaneGraph, lines: Centrelines, aside: np.ndarray) -> list[np.ndarray]:
    """Returns the line that traffic takes along each lane, as complex points."""
    tracks = [lane.centreline @ [1, 1j] for lane in graph.lanes]
    bounds = np.append(lines.first_bin, len(aside))
    for lane in np.unique(lines.bin_lane[aside != 0]):
        bins = slice(bounds[lane], bounds[lane + 1])
        place = (lines.bin_lane[bins], lines.bin_s[bins])
        left = 1j * np.exp(1j * lines.heading[lines.segment_at(*place)])
        tracks[lane] = lines.point_at(*place) @ [1, 1j] + aside[bins] * left
    return tracks


def find_driven(
    graph: LaneGraph,
    lines: Centrelines,
    successors: np.ndarray,
    speed: np.ndarray,
    tracks: list[np.ndarray],
) -> list[Way]:
    """Returns a way for each successor of each lane that is outside a junction."""
    rules = {(way.source, way.target): index for index, way in enumerate(graph.connections)}
    ways = []
    for entry, place in zip(
        *np.nonzero((successors >= 0) & ~lines.in_junction[:, None]), strict=True
    ):
        inside, lane = [], successors[entry, place]
        while lines.in_junction[lane] and successors[lane, 0] >= 0 and lane not in inside:
            inside.append(lane)
            lane = successors[lane, 0]
        chain = [graph.lanes[i] for i in (entry, *inside, lane)]
        index = rules.get((entry, lane), -1)
        names = [("junction", x.junction) for x in chain[1:-1]]
        # A car that waits on a very short lane stands on the ground before it.
        heading = np.exp(1j * lines.heading[lines.last_segment[entry]])
        approach, lacking = tracks[entry], SHORTEST_APPROACH - lines.lane_length[entry]
        if lacking > 0:
            approach = np.append(approach[0] - lacking * heading, approach)
        onto = complex(*lines.direction[lines.first_segment[successors[entry, place]]]) / heading
        turn = np.exp(1j * lines.heading[lines.first_segment[lane]]) / heading
        is_hook = onto.real < -0.5 and turn.real < 0.5  # the lanes overshoot a sharp corner
        ways.append(
            Way(
                entry=entry,
                place=place,
                inside=tuple(inside),
                exit=lane,
                meets=(("from", chain[0].road), ("to", chain[-1].road), *names),
                rule=graph.connections[index]
                if index >= 0
                else Connection(source=entry, target=lane),
                rule_index=index,
                points=np.concatenate([approach, *(tracks[i] for i in (*inside, lane))]),
                line=np.abs(np.diff(approach)).sum(),
                length=sum(x.length for x in chain[1:-1]),
                speed=max(1.0, speed[[*inside, lane]].min()),
                speed_limit=max(1.0, min(x.speed_limit for x in chain[1:])),
                entry_heading=heading,
                swing=HOOK_SWING * is_hook,
            )
        )
    return ways


def find_walked(crossing: Crossing) -> list[Way]:
    """Returns the two ways over a pedestrian crossing, one in each direction."""
    ends = np.array([crossing.start, crossing.end]) @ [1, 1j]
    return [
        Way(
            meets=(("junction", crossing.junction),),
            rule=Connection(
                source=NO_LANE, target=NO_LANE, signal=crossing.signal, link=crossing.link
            ),
            points=points,
            line=0.0,
            length=abs(ends[1] - ends[0]),
            speed=WALKING_SPEED,
            width=crossing.width,
        )
        for points in (ends, ends[::-1])
    ]


def group_by_junction(ways: list[Way]) -> list[np.ndarray]:
    """Returns the indices into `ways` of each junction's ways."""
    if not ways:
        return []
    first: dict[Any, int] = {}
    pairs = [(i, first.setdefault(key, i)) for i, way in enumerate(ways) for key in way.meets]
    matrix = coo_array(
        (np.ones(len(pairs)), tuple(np.array(pairs, np.int32).T)), shape=(len(ways),) * 2
    )
    label = connected_components(matrix, directed=False)[1]
    order = np.argsort(label, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(label[order])) + 1)


def check_size(ways: list[Way], graph: LaneGraph) -> None:
    """Raises `InputError` if a junction's ways are too many, or too long in all, to compile."""
    length = sum(BEFORE + way.length + AFTER for way in ways)
    if len(ways) > MAX_WAYS or length > MAX_JUNCTION_LENGTH:
        entry = max(ways, key=lambda way: way.length).entry
        place = "a crossing" if entry == NO_LANE else f"lane {graph.lanes[entry].id!r}"
        raise InputError(
            f"the junction at {place} has {len(ways)} ways, {length / 1e3:.4g} km in all; "
            f"the limits are {MAX_WAYS} and {MAX_JUNCTION_LENGTH / 1e3:g} km"
        )
