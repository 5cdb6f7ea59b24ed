"""Writes the roads of one vehicle class as a document that netconvert reads rightly for a car.

netconvert heeds few access tags and implicit limits, so it is given only their outcome.
"""

import re
from collections.abc import Mapping, Sequence
from xml.etree.ElementTree import Element, SubElement

from jaxsim.maps.formats.lanelet2.elements import Relation, Tags
from jaxsim.maps.formats.osm import access
from jaxsim.maps.formats.osm.approaches import Approaches
from jaxsim.maps.formats.osm.extract import Extract, Street
from jaxsim.maps.formats.osm.lanes import BACKWARD, FORWARD
from jaxsim.maps.formats.osm.roads import Road
from jaxsim.reading.report import Report

# Kinds of highway that netconvert opens to cars, of the same rank. Any other has the lowest.
STAND_INS = {"raceway": "trunk", "road": "unclassified"}
LOWEST, CLOSED = "unsurfaced", {"highway": "footway"}
LIGHT = {"highway": "traffic_signals"}
PATH_WIDTH, LANE_WIDTHS = 2.0, (2.2, 8.0)  # metres; a `width` beyond these is not of the lanes
_KEPT = re.compile(
    r"junction|name|ref|layer|placement|(turn|change|width):lanes(:\w+)?|change(:\w+)?"
)
_NODE_KEYS = re.compile(r"highway|crossing|noexit|(railway|traffic_signals)(:.*)?")


def write_document(
    extract: Extract, roads: Sequence[Road], vehicle_class: str, report: Report
) -> Element:
    """Returns the document. Other ways stay as footways, so that edges keep their usual names."""
    opened = {road.street.name for road in roads}
    ways = [(road.street, _make_tags(road, vehicle_class)) for road in roads]
    ways += [(street, CLOSED) for street in extract.streets if street.name not in opened]
    # netconvert guesses a signal only where nearly every approach to one node has a light.
    root, lit = Element("osm"), Approaches(extract, roads).find_lit_junctions()
    for node in dict.fromkeys(node for street, _ in ways for node in street.nodes):
        place, tags = extract.places[node], LIGHT if node in lit else extract.node_tags[node]
        element = SubElement(root, "node", id=node, lon=str(place.real), lat=str(place.imag))
        _add_tags(element, {key: tags[key] for key in filter(_NODE_KEYS.fullmatch, tags)})
    for street, tags in ways:
        element = SubElement(root, "way", id=street.id)
        element.extend(Element("nd", ref=node) for node in street.nodes)
        _add_tags(element, tags)
    pieces: dict[str, list[Street]] = {}
    for road in (road for road in roads if road.is_open):
        pieces.setdefault(road.street.name, []).append(road.street)
    for number, relation in enumerate(extract.relations.values()):
        if members := _find_members(relation, pieces, vehicle_class, report):
            element = SubElement(root, "relation", id=str(number))
            element.extend(Element("member", role=x, type=kind, ref=id) for x, kind, id in members)
            rule = access.find_restriction(relation.tags, vehicle_class)
            _add_tags(element, {"type": "restriction", "restriction": rule})
    return root


def _add_tags(element: Element, tags: Tags) -> None:
    element.extend(Element("tag", k=key, v=value) for key, value in tags.items() if value)


def _make_tags(road: Road, vehicle_class: str) -> Tags:
    given, lanes = road.street.tags, road.lanes
    if not lanes:
        return given
    kind, total = given["highway"], sum(map(len, lanes.values()))
    tags = {key: given[key] for key in filter(_KEPT.fullmatch, given)} | {
        "highway": STAND_INS.get(kind, kind if kind in access.PUBLIC_ROADS else LOWEST),
        "oneway": "no" if len(lanes) == 2 else "yes" if FORWARD in lanes else "-1",
        "lanes": str(total),
        "lanes:forward": str(len(lanes[FORWARD])) if len(lanes) == 2 else "",
        "maxspeed": str(road.limits.get(FORWARD) or road.limits[BACKWARD]),
        "maxspeed:backward": str(road.limits.get(BACKWARD, "")),
    }
    for direction, own in lanes.items():
        if not all(own):
            tags[f"vehicle:lanes:{direction}"] = "|".join("yes" if x else "no" for x in own)
    width = re.fullmatch(r"([0-9]+\.?[0-9]*) ?m?", given.get("width", ""))
    if width and LANE_WIDTHS[0] <= float(width[1]) / total <= LANE_WIDTHS[1]:
        tags["width"] = width[1]
    elif kind in access.PATHS and vehicle_class in access.CYCLES:
        tags["width"] = str(PATH_WIDTH * total)
    return tags


def _find_members(
    relation: Relation, pieces: Mapping[str, list[Street]], vehicle_class: str, report: Report
) -> list[tuple[str, str, str]]:
    """Returns the members of a turn restriction that binds the class on open roads, or none."""
    if not relation.tags.get("type", "").startswith("restriction"):
        return []
    members = [member for member in relation.members if member[0] in ("from", "via", "to")]
    if not all(name in pieces for _, kind, name in members if kind == "way"):
        return []
    if any(key.endswith(":conditional") for key in relation.tags):
        report.warnings["restrictions by time or condition, which are not obeyed"].add(relation.id)
    if not access.find_restriction(relation.tags, vehicle_class):
        return []
    via = {name for _, kind, name in members if kind == "node"}
    via_ways = [name for role, kind, name in members if (role, kind) == ("via", "way")]
    via |= {node for name in via_ways for node in pieces[name][0].nodes}
    found = []
    for role, kind, name in members:
        ids = [x.id for x in pieces[name] if via & set(x.nodes)] if kind == "way" else [name]
        if not (ids and re.fullmatch("-?[0-9]{1,18}", ids[0])):
            report.drop("turn restrictions", relation.id, f"its {kind} {name!r} misses its via")
            return []
        found.append((role, kind, ids[0]))
    return found
