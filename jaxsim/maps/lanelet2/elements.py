"""The nodes, ways and relations of an `.osm` file, with positions in metres."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from xml.etree.ElementTree import Element

import numpy as np

from jaxsim.errors import InputError
from jaxsim.maps.lanelets.lanelet import Line
from jaxsim.maps.limits import MAX_COORDINATE
from jaxsim.maps.xml_values import by_id, describe, parse_number

Tags = Mapping[str, str]

NULL_ISLAND = 0.1  # degrees; data sets put maps of no real place around latitude and longitude 0


@dataclass(frozen=True)
class Way:
    id: str
    nodes: tuple[str, ...]
    tags: Tags


@dataclass(frozen=True)
class Relation:
    id: str
    members: tuple[tuple[str, str, str], ...]  # role, type and id
    tags: Tags

    @property
    def name(self) -> str:
        return f"{self.tags.get('type', 'relation').replace('_', ' ')} {self.id!r}"


def is_lanelet2(root: Element) -> bool:
    found = root.iterfind("relation/tag[@k='type']")
    return any(tag.get("v", "").strip() == "lanelet" for tag in found)


class Elements:
    """Ids stay strings, since they reach 19 digits. What an editor marked as deleted is absent."""

    def __init__(self, root: Element, *, heights: bool = True) -> None:
        nodes = _by_id(root, "node")
        self._row = {name: row for row, name in enumerate(nodes)}
        self.node_tags = {name: _tags(node) for name, node in nodes.items()}
        self._positions = _positions(list(nodes.values()), list(self.node_tags.values()), heights)
        self.ways = {
            name: Way(name, tuple(_ref(node, way) for node in way.findall("nd")), _tags(way))
            for name, way in _by_id(root, "way").items()
        }
        self.relations = {
            name: Relation(name, _members(relation), _tags(relation))
            for name, relation in _by_id(root, "relation").items()
        }

    def points(self, way: Way) -> Line:
        for node in way.nodes:
            if node not in self._row:
                raise InputError(f"way {way.id!r} names node {node!r}, which is missing")
        return self._positions[[self._row[node] for node in way.nodes]]

    def ways_of(self, owner: Relation, role: str) -> list[Way]:
        return [self.ways[name] for name in _named(owner, role, "way", self.ways)]

    def relations_of(self, owner: Relation, role: str) -> list[Relation]:
        return [self.relations[name] for name in _named(owner, role, "relation", self.relations)]


def _named(owner: Relation, role: str, kind: str, known: Mapping[str, object]) -> list[str]:
    names = [member[2] for member in owner.members if member[:2] == (role, kind)]
    for name in names:
        if name not in known:
            raise InputError(f"{owner.name} names {kind} {name!r} as {role!r}, which is missing")
    return names


def _by_id(root: Element, tag: str) -> dict[str, Element]:
    return by_id((x for x in root.findall(tag) if x.get("action") != "delete"), strip=True)


def _tags(element: Element) -> dict[str, str]:
    return {tag.get("k", "").strip(): tag.get("v", "").strip() for tag in element.findall("tag")}


def _ref(child: Element, owner: Element) -> str:
    if not (ref := child.get("ref", "").strip()):
        raise InputError(f"{describe(owner)} has a <{child.tag}> with no 'ref'")
    return ref


def _members(relation: Element) -> tuple[tuple[str, str, str], ...]:
    return tuple(
        (member.get("role", "").strip(), member.get("type", "").strip(), _ref(member, relation))
        for member in relation.findall("member")
    )


def _positions(nodes: Sequence[Element], tags: Sequence[Tags], heights: bool) -> Line:
    """`local_x` and `local_y` where all nodes have them, and otherwise UTM."""
    fields = [{**own, **node.attrib} for node, own in zip(nodes, tags, strict=True)]

    def column(name: str, limit: float = MAX_COORDINATE, default: str = "") -> np.ndarray:
        given = (field.get(name) or default for field in fields)
        return np.array([_number(*pair, name, limit) for pair in zip(nodes, given, strict=True)])

    is_local = [bool(field.get("local_x") and field.get("local_y")) for field in fields]
    if all(is_local) or (any(is_local) and not all(field.get("lat") for field in fields)):
        x, y = column("local_x"), column("local_y")
    else:
        x, y = _utm(column("lon", 180), column("lat", 90))
        if not (is_placed := np.isfinite(x)).all():
            raise InputError(f"{describe(nodes[is_placed.argmin()])} is far from the other nodes")
    return np.c_[x, y, column("ele", default="0") if heights else np.zeros(len(x))]


def _number(node: Element, given: str, name: str, limit: float) -> float:
    if not given:
        raise InputError(f"{describe(node)} has no {name}")
    return parse_number(given, node, name, limit)


def _utm(lon: np.ndarray, lat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    from pyproj import Proj

    if max(abs(lon).max(), abs(lat).max()) < NULL_ISLAND:
        project = Proj(proj="utm", zone=31, ellps="WGS84")
        (x, y), (x0, y0) = project(lon, lat), project(0, 0)
        return x - x0, y - y0
    middle = np.argsort(lon)[len(lon) // 2]
    zone = int((lon[middle] + 180) // 6) % 60 + 1
    return Proj(proj="utm", zone=zone, south=bool(lat[middle] < 0), ellps="WGS84")(lon, lat)
