"""Turns a plain OpenStreetMap extract into a lane graph, by way of a SUMO network."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from xml.etree.ElementTree import Element

import numpy as np

from jaxsim.maps.formats import lanelet2
from jaxsim.maps.formats.osm.access import RAILS
from jaxsim.maps.formats.osm.document import write_document
from jaxsim.maps.formats.osm.extract import Extract
from jaxsim.maps.formats.osm.netconvert import convert, edges_by_way
from jaxsim.maps.formats.osm.roads import Road, find_roads
from jaxsim.maps.formats.osm.signs import obey_signs
from jaxsim.maps.formats.sumo import read_sumo
from jaxsim.maps.graph import LaneGraph
from jaxsim.reading.report import Report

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
    if lanelet2.is_lanelet2(root):
        return lanelet2.read(root, vehicle_class, report)
    extract = Extract(root, report)
    roads, left_hand, reason = find_roads(extract, vehicle_class, report)
    document = write_document(extract, roads, vehicle_class, report)
    net, warned = convert(document, _choose_options(roads, vehicle_class, left_hand))
    lost = obey_lost_restrictions(net, document, warned)
    report.warnings["turn restrictions that netconvert dropped"] |= {
        name for number, name in enumerate(extract.relations) if str(number) in lost
    }
    graph = read_sumo(net, vehicle_class if vehicle_class in RAILS else "passenger", report)
    project = _find_projection(net, extract)
    graph = obey_signs(graph, net, extract, roads, project, report)

    _note_lights_and_crossings(graph, extract, roads, project, report)
    report.derived["signal programs, by netconvert"] |= {signal.id for signal in graph.signals}
    side = f"traffic keeps {'left' if left_hand else 'right'}, {reason}"
    return replace(
        graph,
        vehicle_class=vehicle_class,
        ignored=report.ignored.lines(),
        derived=(side, "lanes, junctions and right of way, by netconvert", *report.derived.lines()),
        warnings=report.warnings.lines(),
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
    edges = edges_by_way(net)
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
