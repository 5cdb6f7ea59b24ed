"""Finds the junction that each stop sign, give-way sign or light along a road guards."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from jaxsim.maps.formats.lanelet2.elements import Tags
from jaxsim.maps.formats.osm.extract import Extract
from jaxsim.maps.formats.osm.lanes import BACKWARD, FORWARD
from jaxsim.maps.formats.osm.roads import Road, count_arms
from jaxsim.reading.report import Report

STOP, GIVE_WAY, PRIORITY = "stop", "give_way", "priority"
CODES = {STOP: "stop|DE:206|US:R1-1", GIVE_WAY: "give_way|DE:205|US:R1-2"}
HIGHWAYS = ("residential", "unclassified", "tertiary", "secondary", "primary", "trunk", "motorway")
_SIGNED = ("designated", "yes", "yes_unposted")  # values of priority_road
STOP_LINE = 40.0  # metres at most from a light to its junction
REACH = 60.0  # metres from a sign to its junction, and from there to the middle of a joined one


@dataclass(frozen=True)
class Approach:
    """Names the last stretch of a road before a junction."""

    road: Road
    before: str  # the node before the junction
    junction: str  # the junction's node


class Approaches:
    """Follows roads from their signs and lights to the junctions ahead."""

    def __init__(self, extract: Extract, roads: Sequence[Road]) -> None:
        self._extract, self._arms = extract, count_arms([road.street for road in roads])
        # From each node, the stretches that lead away: direction, road, next node.
        self._onward: dict[str, list[tuple[str, Road, str]]] = {}
        for road in roads:
            for a, b in zip(road.street.nodes, road.street.nodes[1:], strict=False):
                self._onward.setdefault(a, []).append((FORWARD, road, b))
                self._onward.setdefault(b, []).append((BACKWARD, road, a))

    def find_signs(self, report: Report) -> Iterator[tuple[str, str, list[Approach]]]:
        """Yields each sign's node, its kind, and the approaches that it stands on."""
        for node, stretches in self._onward.items():
            if not any(road.is_open for _, road, _ in stretches):
                continue
            tags = self._extract.node_tags[node]
            if self._arms[node] > 2:
                arriving = self._find_arriving(node)
                major = [
                    x for x in arriving if x.road.street.tags.get("priority_road", "no") in _SIGNED
                ]
                yield from [("", PRIORITY, major)] * bool(major)
            if tags.get("highway") == "mini_roundabout":
                report.warnings["mini-roundabouts, which are driven as junctions"].add(node)
            if not (kind := _read_sign(tags)):
                continue
            if self._arms[node] <= 2:
                ahead = self._find_ahead(node, tags)
                if kind == STOP and tags.get("stop") == "all":
                    ahead = [arm for x in ahead for arm in self._find_arriving(x.junction)]
                yield node, kind, ahead
            elif kind == STOP and tags.get("stop") != "minor":
                yield node, kind, arriving
            else:
                yield node, kind, _find_minor(arriving)

    def find_lit_junctions(self) -> set[str]:
        """Returns the junctions that a light at a stop line guards, rather than a crossing's."""
        found = set()
        for node in (node for node in self._onward if self._arms[node] <= 2):
            tags = self._extract.node_tags[node]
            is_plain = tags.get("traffic_signals", "signal") in ("signal", "traffic_lights")
            is_light = tags.get("highway") == "traffic_signals"
            if is_light and is_plain and tags.get("crossing", "no") == "no":
                found |= {x.junction for x in self._find_ahead(node, tags, STOP_LINE)}
        return found

    def _find_arriving(self, node: str) -> list[Approach]:
        return [
            Approach(road, other, node)
            for direction, road, other in self._onward[node]
            if any(road.lanes.get(BACKWARD if direction == FORWARD else FORWARD, ()))
        ]

    def _find_ahead(self, node: str, tags: Tags, reach: float = REACH) -> list[Approach]:
        """Follows the road in the sign's direction, or with none given, to the nearer junction."""
        keys = [key for key in tags if key.rpartition(":")[2] == "direction"]
        stated = next((tags[key] for key in keys if tags.get(key) in (FORWARD, BACKWARD)), None)
        found = []
        for direction, road, after in self._onward[node]:
            if stated not in (None, direction) or not any(road.lanes.get(direction, ())):
                continue
            before, distance = node, abs(np.diff(self._extract.to_points([node, after]))[0])
            while self._arms[after] == 2 and distance < reach and after != node:
                turns = [x for x in self._onward[after] if x[2] != before] or self._onward[after]
                before, (_, road, after) = after, turns[0]
                distance += max(abs(np.diff(self._extract.to_points([before, after]))[0]), 0.1)
            if self._arms[after] > 2 and distance < reach:
                found.append((distance, Approach(road, before, after)))
        return [min(found, key=lambda x: x[0])[1]] if found else []


def _read_sign(tags: Tags) -> str | None:
    signs = [tags.get("highway", ""), *re.split("[;,]", tags.get("traffic_sign", ""))]
    kinds = (x for x, codes in CODES.items() if any(re.fullmatch(codes, y) for y in signs))
    return next(kinds, None)


def _find_minor(arriving: list[Approach]) -> list[Approach]:
    """Returns those of a lesser kind of highway, or among equals, those whose street ends here."""

    def name(approach: Approach) -> str:
        return approach.road.street.tags.get("name", approach.road.street.name)

    def rank(approach: Approach) -> tuple[int, int]:
        kind = approach.road.street.tags.get("highway", "")
        goes_on = sum(name(other) == name(approach) for other in arriving) > 1
        return HIGHWAYS.index(kind) if kind in HIGHWAYS else -1, goes_on

    return [x for x in arriving if rank(x) < max(map(rank, arriving))]
