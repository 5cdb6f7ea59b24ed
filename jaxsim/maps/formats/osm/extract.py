"""Reads the ways and nodes of a plain OpenStreetMap file, mended so that every way is whole."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from itertools import count, groupby
from math import cos, radians
from xml.etree.ElementTree import Element

import numpy as np
from jaxtyping import Complex

from jaxsim.errors import InputError
from jaxsim.maps.formats.lanelet2.elements import Elements, Tags, Way
from jaxsim.reading.checks import check_extent
from jaxsim.reading.report import Report
from jaxsim.reading.xml_values import get_number

METRES_A_DEGREE = 111_200.0
STOP_SHORT = 1.0  # metres between a barrier and the end of a road that it closes
_WHOLE = re.compile("-?[1-9][0-9]{0,17}")  # an id that netconvert can read


@dataclass(frozen=True)
class Street(Way):
    """Holds a way with a `highway` or `railway` tag, or a piece of one, under a numeric id."""

    name: str  # the way's id in the file


class Extract:
    """Holds a file's streets, nodes and relations. `places` are longitude + i·latitude."""

    def __init__(self, root: Element, report: Report) -> None:
        nodes = _find_nodes(root)
        tidy = Element("osm")
        tidy.extend([*nodes, *root.iterfind("way"), *root.iterfind("relation")])
        elements = Elements(tidy, heights=False, report=report)
        self.ways, self.relations = elements.ways, elements.relations
        self.node_tags: dict[str, Tags] = dict(elements.node_tags)
        first = {node.get("id", "").strip(): node for node in reversed(nodes)}
        self.places = report.read_each(
            "nodes", ((x, first[x]) for x in self.node_tags), _read_place
        )
        taken = {name.lstrip("-") for name in (*self.ways, *self.node_tags)}
        self._spare_ids = (name for name in map(str, count(10**17)) if name not in taken)

        ways = [way for way in self.ways.values() if {"highway", "railway"} & way.tags.keys()]
        self.streets = [street for way in ways for street in self._clip_way(way, report)]
        if not self.streets:
            cause = "whose nodes it holds" if ways else "at all"
            raise InputError(f"it has no lanelets, and no ways with a highway tag {cause}")
        places = [self.places[node] for street in self.streets for node in street.nodes]
        self.centre = sorted(places, key=lambda place: place.real)[len(places) // 2]
        for remark in root.iterfind("remark"):
            if "error" in (said := remark.text or ""):
                report.warnings["Overpass errors, so data may be missing"].add(said.strip())

    def to_points(self, nodes: Collection[str]) -> Complex[np.ndarray, " nodes"]:
        """Returns the nodes that the file places, as metres east + i·north of the `centre`."""
        offsets = np.array([self.places[x] for x in nodes if x in self.places]) - self.centre
        east = ((offsets.real + 180) % 360 - 180) * cos(radians(self.centre.imag))
        return METRES_A_DEGREE * (east + 1j * offsets.imag)

    def check_size(self, streets: Collection[Street]) -> None:
        """Raises an error if the streets span more than a map may."""
        points = self.to_points([node for street in streets for node in street.nodes])
        check_extent("the map", np.c_[points.real, points.imag])

    def cut(self, street: Street, barriers: Collection[str]) -> list[Street]:
        """Returns the pieces of a street between barriers, each ending just short of them."""
        pieces: list[list[str]] = [[]]
        for index, node in enumerate(street.nodes):
            if node not in barriers:
                pieces[-1].append(node)
                continue
            pieces[-1] += [self._add_node(node, x) for x in street.nodes[max(index - 1, 0) : index]]
            pieces.append([self._add_node(node, x) for x in street.nodes[index + 1 : index + 2]])
        return list(self._make_pieces(street, pieces))

    def _add_node(self, node: str, towards: str) -> str:
        distance = abs(np.diff(self.to_points([node, towards]))[0])
        share, name = STOP_SHORT / max(distance, 3 * STOP_SHORT), next(self._spare_ids)
        self.places[name] = self.places[node] + share * (self.places[towards] - self.places[node])
        self.node_tags[name] = {}
        return name

    def _clip_way(self, way: Way, report: Report) -> Iterator[Street]:
        """Yields the pieces of a way that the file holds. To join them would invent a road."""
        nodes = [node for node, _ in groupby(way.nodes)]
        runs = [list(run) for is_held, run in groupby(nodes, self.places.__contains__) if is_held]
        if all(len(run) < 2 for run in runs):
            report.drop("ways", way.id, f"way {way.id!r} has no two nodes in a row that are there")
        elif runs != [nodes]:
            report.warnings["ways that end early, at nodes missing from the file"].add(way.id)
        # netconvert names the far side of way 7 "-7", and editors number new ways from -1 down.
        is_usable = _WHOLE.fullmatch(way.id) and not (way.id[0] == "-" and way.id[1:] in self.ways)
        id = way.id if is_usable else next(self._spare_ids)
        return self._make_pieces(Street(id, way.nodes, way.tags, way.id), runs)

    def _make_pieces(self, street: Street, runs: list[list[str]]) -> Iterator[Street]:
        for later, run in enumerate(run for run in runs if len(run) > 1):
            yield replace(street, id=next(self._spare_ids) if later else street.id, nodes=(*run,))


def _find_nodes(root: Element) -> list[Element]:
    """Returns the nodes, with those that Overpass's `out geom` places only inside their ways.

    Overpass repeats a node without its tags when it lists a way's, so those with tags come first.
    """
    nodes = [x for x in root.iterfind("node") if x.get("action") != "delete"]
    nodes = [x for x in nodes if x.get("visible") != "false"]
    tagged = {(x.get("id"), x.get("lat"), x.get("lon")) for x in nodes if len(x)}
    nodes = [x for x in nodes if len(x) or (x.get("id"), x.get("lat"), x.get("lon")) not in tagged]
    inline = {x.get("ref", ""): x for x in root.iterfind("way/nd[@lat]")}
    for node in nodes:
        inline.pop(node.get("id", ""), None)
    return nodes + [Element("node", {**x.attrib, "id": name}) for name, x in inline.items()]


def _read_place(node: Element) -> complex:
    if not _WHOLE.fullmatch(name := node.get("id", "").strip()) and name != "0":
        raise InputError(f"the id of node {name!r} is not a whole number")
    return complex(get_number(node, "lon", limit=180), get_number(node, "lat", limit=90))
