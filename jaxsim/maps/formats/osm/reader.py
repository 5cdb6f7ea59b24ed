"""Turns a plain OpenStreetMap extract into a lane graph, by correcting netconvert's network."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from xml.etree.ElementTree import Element

import numpy as np

from jaxsim.maps.formats import lanelet2
from jaxsim.maps.formats.osm.access import RAILS
from jaxsim.maps.formats.osm.approaches import GIVE_WAY, PRIORITY, REACH, STOP, Approach, Approaches
from jaxsim.maps.formats.osm.document import write_document
from jaxsim.maps.formats.osm.extract import Extract
from jaxsim.maps.formats.osm.netconvert import convert, group_edges
from jaxsim.maps.formats.osm.roads import Road, find_roads
from jaxsim.maps.formats.sumo import read_sumo
from jaxsim.maps.graph import LaneGraph
from jaxsim.maps.right_of_way import ONCOMING
from jaxsim.maps.rules import NO_SIGNAL, Sign
from jaxsim.reading.polyline import segment_headings, wrap
from jaxsim.reading.report import Report

RANKS = {STOP: -1, GIVE_WAY: -1, PRIORITY: 1}
LIGHT_REACH = 50.0  # metres from a light to the junction that it controls
OPTIONS = (
    "--geometry.remove",  # one road from junction to junction
    "--junctions.join",  # one junction where dual carriageways meet
    "--junctions.corner-detail=5",
    "--junctions.internal-link-detail=10",
    "--roundabouts.guess",
    "--no-turnarounds",  # they are drawn tighter than a car can turn
    "--osm.turn-lanes",
    "--osm.lane-access",
    "--tls.guess-signals",  # lights are often mapped at the stop lines, not at the junction
    f"--tls.guess-signals.dist={LIGHT_REACH:g}",
    "--tls.guess-signals.slack=1",  # a side road may have none
    "--tls.discard-simple",
    "--tls.join",
    "--tls.default-type=static",
    "--offset.disable-normalization",  # keeps UTM coordinates
    "--output.original-names",
)


def read(root: Element, vehicle_class: str, report: Report) -> LaneGraph:
    """Returns the lane graph of a Lanelet2 or a plain OpenStreetMap file, for one vehicle class."""
    if lanelet2.is_lanelet2(root):
        return lanelet2.read(root, vehicle_class, report)
    extract = Extract(root, report)
    roads, left_hand, reason = find_roads(extract, vehicle_class, report)
    document = write_document(extract, roads, vehicle_class, report)
    net, warned = convert(document, _choose_options(roads, vehicle_class, left_hand))
    lost = obey_lost_restrictions(net, document, warned)
    dropped = {name for number, name in enumerate(extract.relations) if str(number) in lost}
    report.warnings["turn restrictions that netconvert dropped"] |= dropped
    graph = read_sumo(net, vehicle_class if vehicle_class in RAILS else "passenger", report)
    project = _find_projection(net, extract)
    graph = obey_signs(graph, net, extract, roads, project, report)

    _note_lights_and_crossings(graph, extract, roads, project, report)
    report.derived["signal programs, by netconvert"] |= {signal.id for signal in graph.signals}
    side = f"traffic keeps {'left' if left_hand else 'right'}, {reason}"
    return replace(
        graph,
        vehicle_class=vehicle_class,
        ignored=report.ignored.to_lines(),
        derived=(
            side,
            "lanes, junctions and right of way, by netconvert",
            *report.derived.to_lines(),
        ),
        warnings=report.warnings.to_lines(),
    )


def _choose_options(roads: Sequence[Road], vehicle_class: str, left_hand: bool) -> list[str]:
    # A road whose lanes are all closed to cars still allows deliveries, and a footway does not.
    kept = vehicle_class if vehicle_class in RAILS else "passenger,delivery"
    has_ramps = all(road.street.tags.get("highway") != "raceway" for road in roads)
    optional = [*["--lefthand"] * left_hand, *["--ramps.guess"] * has_ramps]
    return [*OPTIONS, *optional, f"--keep-edges.by-vclass={kept}"]


def _find_projection(net: Element, extract: Extract) -> Callable[[str], complex]:
    """Returns a function that places a node in the network, as x + iy."""
    from pyproj import Proj

    projection = Proj(next(net.iter("location")).attrib["projParameter"])
    return lambda node: complex(*projection(extract.places[node].real, extract.places[node].imag))


def _note_lights_and_crossings(
    graph: LaneGraph,
    extract: Extract,
    roads: Sequence[Road],
    project: Callable[[str], complex],
    report: Report,
) -> None:
    lit = [graph.lanes[way.source].centreline[-1] for way in graph.connections if way.signal >= 0]
    stops = np.reshape(lit, (-1, 2)) @ [1, 1j]
    for node in {node for road in roads if road.is_open for node in road.street.nodes}:
        mark = extract.node_tags[node].get("highway")
        if mark == "crossing":
            report.ignored["highway=crossing nodes"].add(node)
        elif mark == "traffic_signals" and not (abs(stops - project(node)) < LIGHT_REACH).any():
            report.warnings["traffic lights away from any signal, left out"].add(node)


def obey_lost_restrictions(net: Element, document: Element, warned: Sequence[str]) -> set[str]:
    """Closes the forbidden connections of `net`, and returns the relations that remain unheeded.

    Most such roads are the few metres across a central reserve. Once they lie inside a joined
    junction, the forbidden manoeuvre is one connection.
    """
    lost = {x for line in warned if "restriction relation" in line for x in line.split("'")[1::2]}
    edges = group_edges(net)
    leaving: dict[str, list[Element]] = {}
    for connection in net.iterfind("connection"):
        leaving.setdefault(connection.attrib["from"], []).append(connection)
    for relation in (x for x in document.iterfind("relation") if x.get("id") in lost):
        ways = [x for x in relation.iterfind("member") if x.get("type") == "way"]
        source, via, target = (
            [edges.get(x.attrib["ref"], set()) for x in ways if x.get("role") == role]
            for role in ("from", "via", "to")
        )
        if not via or any(via) or not any(source) or not any(target):
            continue
        named = [x for edge in source[0] for x in leaving.get(edge, ()) if x.get("to") in target[0]]
        if any(tag.attrib["v"].startswith("only_") for tag in relation.iterfind("tag")):
            others = (x for y in named for x in leaving[y.attrib["from"]])
            named = [x for x in others if x.get("to") not in target[0]]
        for connection in named:
            connection.attrib.pop("allow", None)
            connection.set("disallow", "all")
        lost.remove(relation.attrib["id"])
    return lost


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
    edges = group_edges(net)

    def find_edge(approach: Approach) -> str | None:
        point = project(approach.junction)
        heading = np.angle(point - project(approach.before))
        near = [
            (distance, edge)
            for edge in edges.get(approach.road.street.id, set()) & left
            if (distance := abs(centres[ends[edge]] - point)) < REACH
            and abs(wrap(_get_heading(graph, edge) - heading)) < np.pi / 2
        ]
        return min(near)[1] if near else None

    signs: dict[str, str] = {}
    for node, kind, approaches in Approaches(extract, roads).find_signs(report):
        placed = [edge for edge in map(find_edge, approaches) if edge]
        signs |= {x: kind for x in placed if signs.get(x) in (None, PRIORITY) or kind == STOP}
        if node and not placed:
            report.warnings[f"{kind} signs that guard no junction, which are not obeyed"].add(node)
    return _apply_signs(graph, signs, ends)


def _get_heading(graph: LaneGraph, road: str) -> float:
    return float(segment_headings(graph.lanes[graph.roads[road][0]].centreline[-2:])[0])


def _apply_signs(graph: LaneGraph, signs: dict[str, str], junctions: dict[str, str]) -> LaneGraph:
    """Keeps netconvert's conflicts, and turns round those that the signs decide otherwise."""
    ways = graph.connections
    roads = [graph.lanes[way.source].road for way in ways]
    own = [signs.get(roads[n], "") if x.signal == NO_SIGNAL else "" for n, x in enumerate(ways)]
    entries: dict[str, dict[str, str]] = {}
    for road, sign in zip(roads, own, strict=True):
        entries.setdefault(junctions[road], {})[road] = sign
    all_way = {x for x, y in entries.items() if len(y) > 1 and set(y.values()) == {STOP}}

    yields: list[set[int]] = [set() for _ in ways]
    for low, high in ((low, high) for low, way in enumerate(ways) for high in way.yields_to):
        if junctions[roads[low]] in all_way:
            # They take turns, but a turn across oncoming traffic still waits for it.
            angle = _get_heading(graph, roads[low]) - _get_heading(graph, roads[high])
            if abs(wrap(angle)) > ONCOMING:
                yields[low].add(high)
        elif RANKS.get(own[low], 0) > RANKS.get(own[high], 0):
            yields[high].add(low)
        else:
            yields[low].add(high)
    connections = []
    for way, road, sign, others in zip(ways, roads, own, yields, strict=True):
        stop: Sign = "all_way_stop" if junctions[road] in all_way else "stop"
        shown = stop if sign == STOP else way.sign
        connections.append(replace(way, yields_to=tuple(sorted(others)), sign=shown))
    return replace(graph, connections=tuple(connections))
