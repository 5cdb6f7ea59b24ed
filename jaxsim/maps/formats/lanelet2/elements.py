"""The nodes, ways and relations of an `.osm` file, with positions in metres."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import compress
from xml.etree.ElementTree import Element

import numpy as np
from jaxtyping import Float

from jaxsim.errors import InputError
from jaxsim.maps.formats.lanelets.lanelet import Line
from jaxsim.reading.limits import MAX_COORDINATE, MAX_HEIGHT
from jaxsim.reading.report import Report
from jaxsim.reading.xml_values import describe, get_attr, index_by_id, parse_number

Tags = Mapping[str, str]

DEGREES = {"lon": 180.0, "lat": 90.0}  # with their limits
NULL_ISLAND = 0.1  # degrees; data sets put maps of no real place around latitude and longitude 0


@dataclass(frozen=True)
class Way:
    """An OSM way: a line through nodes, given by their ids."""

    id: str
    nodes: tuple[str, ...]
    tags: Tags


@dataclass(frozen=True)
class Relation:
    """An OSM relation, such as a lanelet or a regulatory element."""

    id: str
    members: tuple[tuple[str, str, str], ...]  # role, type and id
    tags: Tags

    @property
    def name(self) -> str:
        return f"{self.tags.get('type', 'relation').replace('_', ' ')} {self.id!r}"


def is_lanelet2(root: Element) -> bool:
    """Says whether an `.osm` file is a Lanelet2 map, which it is if it holds a lanelet."""
    found = root.iterfind("relation/tag[@k='type']")
    return any(tag.get("v", "").strip() == "lanelet" for tag in found)


class Elements:
    """A file's nodes, ways and relations, by ids that stay strings since they reach 19 digits.

    It omits what an editor marked as deleted. `report` counts what else it omits: any faulty
    element, and all but the first of those that share an id.
    """

    def __init__(self, root: Element, *, heights: bool = True, report: Report) -> None:
        nodes, ways, relations = (
            index_by_id(filter(_is_live, root.findall(tag)), f"{tag}s", report)
            for tag in ("node", "way", "relation")
        )
        positions = _place_nodes(nodes, heights, report)
        self._row = {name: row for row, name in enumerate(positions)}
        self._positions = np.reshape(list(positions.values()), (-1, 3))
        self.node_tags = {name: _read_tags(nodes[name]) for name in positions}
        self.ways = report.read_each("ways", ways.items(), _read_way)
        self.relations = report.read_each("relations", relations.items(), _read_relation)

    def get_points(self, way: Way) -> Line:
        """Returns the positions of a way's nodes, all of which must be there."""
        for node in way.nodes:
            if node not in self._row:
                raise InputError(f"way {way.id!r} names node {node!r}, which is missing")
        return self._positions[[self._row[node] for node in way.nodes]]

    def get_ways(self, owner: Relation, role: str) -> list[Way]:
        """Returns the ways that have a role in a relation, all of which must be there."""
        names = [member[2] for member in owner.members if member[:2] == (role, "way")]
        for name in names:
            if name not in self.ways:
                raise InputError(f"{owner.name} names way {name!r} as {role!r}, which is missing")
        return [self.ways[name] for name in names]


def _is_live(element: Element) -> bool:
    return element.get("action") != "delete" and element.get("visible") != "false"


def _read_tags(element: Element) -> dict[str, str]:
    return {tag.get("k", "").strip(): tag.get("v", "").strip() for tag in element.findall("tag")}


def _read_ref(child: Element, owner: Element) -> str:
    if not (ref := child.get("ref", "").strip()):
        raise InputError(f"{describe(owner)} has a <{child.tag}> with no 'ref'")
    return ref


def _read_way(way: Element) -> Way:
    name = get_attr(way, "id").strip()
    return Way(name, tuple(_read_ref(x, way) for x in way.findall("nd")), _read_tags(way))


def _read_relation(relation: Element) -> Relation:
    members = tuple(
        (x.get("role", "").strip(), x.get("type", "").strip(), _read_ref(x, relation))
        for x in relation.findall("member")
    )
    return Relation(get_attr(relation, "id").strip(), members, _read_tags(relation))


def _place_nodes(
    nodes: Mapping[str, Element], heights: bool, report: Report
) -> dict[str, Float[np.ndarray, "3"]]:
    """Places nodes by `local_x` and `local_y`, or in UTM if that tells more of them apart."""
    fields = {name: {**_read_tags(node), **node.attrib} for name, node in nodes.items()}
    local = sum(bool(x.get("local_x") and x.get("local_y")) for x in fields.values())
    is_local = local >= len({(x["lat"], x.get("lon")) for x in fields.values() if x.get("lat")})
    axes = dict.fromkeys(("local_x", "local_y"), MAX_COORDINATE) if local and is_local else DEGREES

    def read(name: str) -> list[float]:
        node, given = nodes[name], fields[name]
        place = [_parse(node, given.get(key, ""), key, limit) for key, limit in axes.items()]
        return [*place, _parse(node, (heights and given.get("ele")) or "0", "ele", MAX_HEIGHT)]

    found = report.read_each("nodes", ((name, name) for name in nodes), read)
    points = np.reshape(list(found.values()), (-1, 3))
    if found and axes is DEGREES:
        points[:, 0], points[:, 1] = _to_utm(points[:, 0], points[:, 1])
    placed = dict(zip(found, points, strict=True))
    for name in compress(found, ~np.isfinite(points).all(axis=1)):
        report.drop("nodes", name, f"node {name!r} is far from the other nodes")
        del placed[name]
    return placed


def _parse(node: Element, given: str, name: str, limit: float) -> float:
    if not given:
        raise InputError(f"{describe(node)} has no {name}")
    return parse_number(given, node, name, limit)


def _to_utm(lon: np.ndarray, lat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    from pyproj import Proj

    if np.median(np.maximum(abs(lon), abs(lat))) < NULL_ISLAND:
        project = Proj(proj="utm", zone=31, ellps="WGS84")
        (x, y), (x0, y0) = project(lon, lat), project(0, 0)
        return x - x0, y - y0
    middle = np.argsort(lon)[len(lon) // 2]
    zone = int((lon[middle] + 180) // 6) % 60 + 1
    return Proj(proj="utm", zone=zone, south=bool(lat[middle] < 0), ellps="WGS84")(lon, lat)
