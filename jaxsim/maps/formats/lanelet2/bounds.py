"""A lanelet's bounds, each chained from its ways and turned to the direction of travel."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from jaxsim.errors import InputError
from jaxsim.maps.formats.lanelet2.elements import Elements, Relation, Way
from jaxsim.maps.formats.lanelets.lanelet import Lanelet, Line, Ribs, build_ribs
from jaxsim.reading.polyline import Vector
from jaxsim.reading.report import Report

WIDEST_JOINT = 0.5  # metres between two ways of one bound that share no node


@dataclass(frozen=True, eq=False)
class Bound:
    """One side of a lanelet, or its centre line, made of one or more ways end to end."""

    nodes: tuple[str, ...]
    points: Line
    ways: tuple[tuple[Way, bool], ...]  # in order, each with whether it is drawn the other way
    joints: tuple[Vector, ...] = ()  # where one of them ends and the next begins

    @property
    def nodes_by_way(self) -> list[tuple[str, ...]]:
        return [way.nodes[:: -1 if against else 1] for way, against in self.ways]

    def reverse(self) -> "Bound":
        """Returns the same bound, run from its end to its start."""
        ways = tuple((way, not against) for way, against in self.ways[::-1])
        return Bound(self.nodes[::-1], self.points[::-1], ways, self.joints[::-1])

    def join(self, other: "Bound") -> "Bound":
        """Returns this bound followed by `other`, which starts where it ends."""
        points = np.concatenate([self.points, other.points[1:]])
        joints = (*self.joints, self.points[-1, :2], *other.joints)
        return Bound(self.nodes + other.nodes[1:], points, self.ways + other.ways, joints)


@dataclass(frozen=True, eq=False)
class Strip:
    """The shape of a lanelet: its two bounds, and the ribs between them."""

    left: Bound
    right: Bound
    ribs: Ribs


class Directed(NamedTuple):
    """A lanelet, with its bounds in its direction of travel."""

    lanelet: Lanelet
    left: Bound
    right: Bound

    @property
    def start(self) -> tuple[str, str]:
        return self.left.nodes[0], self.right.nodes[0]

    @property
    def end(self) -> tuple[str, str]:
        return self.left.nodes[-1], self.right.nodes[-1]


def read_strip(relation: Relation, elements: Elements, report: Report) -> Strip:
    """Reads a lanelet's shape. However it is drawn, it runs with its left bound on its left."""
    left, right = (_read_bound(relation, role, elements, report) for role in ("left", "right"))
    right = _align(right, left)
    ring = np.concatenate([right.points, left.points[::-1]])[:, :2] @ [1, 1j]
    ring -= ring[0]
    if (ring[:-1].conjugate() * ring[1:]).imag.sum() < 0:
        left, right = left.reverse(), right.reverse()
    if any(role == "centerline" for role, _, _ in relation.members):
        with report.dropping("centre lines", relation.id):
            centre = _align(_read_bound(relation, "centerline", elements, report), left).points
            return Strip(left, right, build_ribs(relation.id, left.points, right.points, centre))
    return Strip(left, right, build_ribs(relation.id, left.points, right.points))


def _align(bound: Bound, other: Bound) -> Bound:
    def apart(ends: list[int]) -> float:
        return float(np.hypot(*(bound.points[ends, :2] - other.points[[0, -1], :2]).T).sum())

    return bound.reverse() if apart([-1, 0]) < apart([0, -1]) else bound


def _read_bound(relation: Relation, role: str, elements: Elements, report: Report) -> Bound:
    """Chains the ways of one role end to end, in whatever order and direction they are listed."""
    ways = {way.id: way for way in elements.get_ways(relation, role)}
    if not ways:
        raise InputError(f"{relation.name} has no way with the role {role!r}")
    chain, *rest = (_from_way(way, elements, report) for way in ways.values())
    while rest:
        joints = [
            (float(np.hypot(*(first.points[-1] - second.points[0])[:2])), first, second, part)
            for part in rest
            for drawn in (part, part.reverse())
            for first, second in ((chain, drawn), (drawn, chain))
        ]
        gap, first, second, part = min(joints, key=lambda joint: joint[0])
        if gap > WIDEST_JOINT:
            raise InputError(f"{relation.name}: its {role} ways do not join end to end")
        chain = first.join(second)
        rest.remove(part)
    return chain


def _from_way(way: Way, elements: Elements, report: Report) -> Bound:
    """Returns a way as a bound. It can do without a node between its ends, but not either end."""
    if len(way.nodes) < 2:
        raise InputError(f"way {way.id!r} has fewer than two nodes")
    inner = (node for node in way.nodes[1:-1] if node in elements.node_tags)
    nodes = (way.nodes[0], *inner, way.nodes[-1])
    points = elements.get_points(Way(way.id, nodes, way.tags))
    if nodes != way.nodes:
        report.warnings["ways drawn straight past nodes that are missing"].add(way.id)
    return Bound(nodes, points, ((way, False),))
