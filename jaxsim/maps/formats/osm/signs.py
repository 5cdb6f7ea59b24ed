"""Changes the right of way at the junctions that have stop, give-way or priority signs."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from xml.etree.ElementTree import Element

import numpy as np

from jaxsim.maps.formats.osm.approaches import GIVE_WAY, PRIORITY, REACH, STOP, Approach, Approaches
from jaxsim.maps.formats.osm.extract import Extract
from jaxsim.maps.formats.osm.netconvert import edges_by_way
from jaxsim.maps.formats.osm.roads import Road
from jaxsim.maps.graph import LaneGraph
from jaxsim.maps.right_of_way import ONCOMING
from jaxsim.maps.rules import NO_SIGNAL, Sign
from jaxsim.reading.polyline import segment_headings, wrap
from jaxsim.reading.report import Report

RANKS = {STOP: -1, GIVE_WAY: -1, PRIORITY: 1}


def obey_signs(
    graph: LaneGraph,
    net: Element,
    extract: Extract,
    roads: Sequence[Road],
    project: Callable[[str], complex],
    report: Report,
) -> LaneGraph:
    """Returns the graph with its signs. `project` places a node in the network's coordinates."""
    centres = {
        x.get("id"): complex(float(x.attrib["x"]), float(x.attrib["y"]))
        for x in net.iterfind("junction")
    }
    left = {graph.lanes[way.source].road for way in graph.connections}
    ends = {x.attrib["id"]: x.attrib["to"] for x in net.iterfind("edge") if x.get("id") in left}
    edges = edges_by_way(net)

    def find_edge(approach: Approach) -> str | None:
        point = project(approach.junction)
        heading = np.angle(point - project(approach.before))
        near = [
            (distance, edge)
            for edge in edges.get(approach.road.street.id, set()) & left
            if (distance := abs(centres[ends[edge]] - point)) < REACH
            and abs(wrap(_heading(graph, edge) - heading)) < np.pi / 2
        ]
        return min(near)[1] if near else None

    signs: dict[str, str] = {}
    for node, kind, approaches in Approaches(extract, roads).find_signs(report):
        placed = [edge for edge in map(find_edge, approaches) if edge]
        signs |= {x: kind for x in placed if signs.get(x) in (None, PRIORITY) or kind == STOP}
        if node and not placed:
            report.warnings[f"{kind} signs that guard no junction, which are not obeyed"].add(node)
    return _with_signs(graph, signs, ends)


def _heading(graph: LaneGraph, road: str) -> float:
    return float(segment_headings(graph.lanes[graph.roads[road][0]].centreline[-2:])[0])


def _with_signs(graph: LaneGraph, signs: dict[str, str], junctions: dict[str, str]) -> LaneGraph:
    """Keeps netconvert's conflicts, and turns round those that the signs decide otherwise."""
    ways = graph.connections
    roads = [graph.lanes[way.source].road for way in ways]
    own = [
        signs.get(x, "") if way.signal == NO_SIGNAL else ""
        for x, way in zip(roads, ways, strict=True)
    ]
    entries: dict[str, dict[str, str]] = {}
    for road, sign in zip(roads, own, strict=True):
        entries.setdefault(junctions[road], {})[road] = sign
    all_way = {x for x, y in entries.items() if len(y) > 1 and set(y.values()) == {STOP}}

    yields: list[set[int]] = [set() for _ in ways]
    for low, high in ((low, high) for low, way in enumerate(ways) for high in way.yields_to):
        if junctions[roads[low]] in all_way:
            # They take turns, but a turn across oncoming traffic still waits for it.
            if abs(wrap(_heading(graph, roads[low]) - _heading(graph, roads[high]))) > ONCOMING:
                yields[low].add(high)
        elif RANKS.get(own[low], 0) > RANKS.get(own[high], 0):
            yields[high].add(low)
        else:
            yields[low].add(high)
    connections = []
    for way, road, sign, others in zip(ways, roads, own, yields, strict=True):
        stop: Sign = "all_way_stop" if junctions[road] in all_way else "stop"
        connections.append(
            replace(way, yields_to=tuple(sorted(others)), sign=stop if sign == STOP else way.sign)
        )
    return replace(graph, connections=tuple(connections))
