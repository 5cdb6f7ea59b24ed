"""Measures built maps from their lanes alone, without the builder's own geometry."""

from itertools import combinations

import numpy as np
import shapely


def name_of(graph, way):
    return f"{graph.lanes[way.source].id}>{graph.lanes[way.target].id}"


def yields(graph):
    """For each connection by name, the names of those that it yields to."""
    return {
        name_of(graph, way): {name_of(graph, graph.connections[i]) for i in way.yields_to}
        for way in graph.connections
    }


def lane_of(graph, way):
    """The junction lane that carries a connection."""
    following = [graph.lanes[i] for i in graph.lanes[way.source].successors]
    (lane,) = [lane for lane in following if lane.successors == (way.target,)]
    return lane


def meeting_pairs(graph):
    """The pairs of connections from different lanes whose paths cross or merge."""
    junctions = {}
    for number, way in enumerate(graph.connections):
        lane = lane_of(graph, way)
        path = shapely.LineString(lane.centreline)
        junctions.setdefault(lane.junction, []).append((number, way, path))
    return [
        (a, b)
        for members in junctions.values()
        for (a, one, path), (b, other, other_path) in combinations(members, 2)
        if one.source != other.source
        and (one.target == other.target or path.intersects(other_path))
    ]


def turning(points):
    """The turn at each inner point of a line, and the length over which it is made."""
    steps = np.diff(points, axis=0) @ [1, 1j]
    return abs(np.angle(steps[1:] / steps[:-1])), (abs(steps[1:]) + abs(steps[:-1])) / 2


def tightest_radius(lane):
    turns, lengths = turning(lane.centreline)
    return (lengths / np.maximum(turns, 1e-12)).min(initial=np.inf)


def assert_smooth(graph):
    for lane in graph.lanes:
        assert tightest_radius(lane) >= 8, lane.id
        for following in (graph.lanes[i] for i in lane.successors):
            assert np.hypot(*(following.centreline[0] - lane.centreline[-1])) < 1e-6, lane.id
            joint = np.concatenate([lane.centreline[-2:], following.centreline[1:2]])
            assert turning(joint)[0][0] < np.radians(4), lane.id


def assert_signals_are_safe(graph):
    for a, b in meeting_pairs(graph):
        one, other = graph.connections[a], graph.connections[b]
        for phase in graph.signals[one.signal].phases if one.signal >= 0 else ():
            first, second = phase.state[one.link], phase.state[other.link]
            if first in "Gg" and second in "Gg":
                assert (first == "g" and b in one.yields_to) != (
                    second == "g" and a in other.yields_to
                )
    for crossing in (crossing for crossing in graph.crossings if crossing.signal >= 0):
        line = shapely.LineString([crossing.start, crossing.end])
        walks = [p.state for p in graph.signals[crossing.signal].phases]
        walks = [state for state in walks if state[crossing.link] == "G"]
        assert walks, crossing.id
        for way in (way for way in graph.connections if way.signal == crossing.signal):
            points = lane_of(graph, way).centreline
            if line.intersects(shapely.LineString(points)):
                leaving = line.distance(shapely.Point(points[-1])) < 4
                allowed = "rg" if leaving and turning(points)[0].sum() > 0.7 else "r"
                assert all(state[way.link] in allowed for state in walks), crossing.id
