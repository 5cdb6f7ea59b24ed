"""Finds the lanelets that share a way, and splits those that are neighbours for only a stretch."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import shapely

from jaxsim.maps.formats.lanelet2.bounds import Directed
from jaxsim.maps.formats.lanelet2.tags import may_cross
from jaxsim.maps.formats.lanelets.lanelet import LEFT, RIGHT, Lanelet
from jaxsim.reading.polyline import Vector, stations
from jaxsim.reading.report import Report

SHORTEST_PART = 2.0  # metres
ACROSS = {LEFT: RIGHT, RIGHT: LEFT}


class _Beside(NamedTuple):
    """What lies across one way of a bound."""

    neighbour: str | None
    may_cross: bool


@dataclass
class _Sides:
    """One lanelet's surroundings. Each mapping is by side, and places are metres along it."""

    lanelet: Lanelet
    beside: dict[int, list[_Beside]] = field(default_factory=dict)  # for each way
    joints: dict[int, list[float]] = field(default_factory=dict)  # between those ways
    cuts: list[float] = field(default_factory=list)  # in order, with both of its ends

    def get_beside(self, side: int, s: float) -> _Beside:
        """Returns what lies on one side, `s` metres along the lanelet."""
        return self.beside[side][np.searchsorted(self.joints[side], s)]

    def get_point(self, side: int, s: float) -> Vector:
        """Returns the point on one bound, `s` metres along the lanelet."""
        return self.lanelet.get_ribs(np.array([s]))[0, side, :2]

    def locate(self, side: int, point: Vector) -> float:
        """Returns how far along the lanelet a point on one of its bounds lies."""
        line = self.lanelet.ribs[:, side, :2]
        along = shapely.LineString(line).project(shapely.Point(point))
        return float(np.interp(along, stations(line), self.lanelet.stations))

    def name_part(self, number: int) -> str:
        """Returns the id of one of the parts that the lanelet is cut into."""
        return f"{self.lanelet.id}.{number}" if number else self.lanelet.id


def add_neighbours(directed: Sequence[Directed], report: Report) -> list[Lanelet]:
    """Returns the lanelets, in parts where what lies beside them changes along their length."""
    owners = {
        (side, nodes): lanelet.id
        for lanelet, *bounds in directed[::-1]  # so that the first to have a way keeps it
        for side, bound in zip(ACROSS, bounds, strict=True)
        for nodes in bound.nodes_by_way
        if not lanelet.two_way
    }
    found = {}
    for lanelet, *bounds in directed:
        sides = found[lanelet.id] = _Sides(lanelet, cuts=[0.0, lanelet.length])
        for side, bound in zip(ACROSS, bounds, strict=True):
            others = [
                None if lanelet.two_way else owners.get((ACROSS[side], nodes))
                for nodes in bound.nodes_by_way
            ]
            sides.joints[side] = [sides.locate(side, joint) for joint in bound.joints]
            sides.beside[side] = [
                _Beside(other, bool(other) and may_cross(way, (side == LEFT) != against, report))
                for other, (way, against) in zip(others, bound.ways, strict=True)
            ]
    _cut(found)
    return [part for sides in found.values() for part in _split(sides, found)]


def _cut(found: Mapping[str, _Sides]) -> None:
    """Adds a cut wherever a neighbour changes, across all lanelets abreast so that parts pair."""
    waiting = [
        (sides, s)
        for sides in found.values()
        for side in ACROSS
        for s, (a, b) in zip(sides.joints[side], pairwise(sides.beside[side]), strict=True)
        if a != b
    ]
    for sides, s in waiting:
        if min(abs(s - cut) for cut in sides.cuts) >= SHORTEST_PART:
            sides.cuts = sorted([*sides.cuts, s])
            waiting += [x for side in ACROSS if (x := _look_across(sides, side, s, found))]


def _look_across(
    sides: _Sides, side: int, s: float, found: Mapping[str, _Sides]
) -> tuple[_Sides, float] | None:
    if (name := sides.get_beside(side, s).neighbour) is None:
        return None
    return found[name], found[name].locate(ACROSS[side], sides.get_point(side, s))


def _split(sides: _Sides, found: Mapping[str, _Sides]) -> Iterator[Lanelet]:
    def neighbour(side: int, s: float) -> str | None:
        if (across := _look_across(sides, side, s, found)) is None:
            return None
        other, there = across
        return other.name_part(int(np.searchsorted(other.cuts[1:-1], there)))

    whole, spans = sides.lanelet, list(pairwise(sides.cuts))
    others = [found[name] for name in whole.yields_to if name in found]
    ruled = _find_ruled_part(whole, sides.cuts)
    for number, (start, end) in enumerate(spans):
        middle, is_last = (start + end) / 2, number == len(spans) - 1
        yield replace(
            whole,
            id=sides.name_part(number),
            ribs=whole.cut_ribs(start, end) if len(spans) > 1 else whole.ribs,
            successors=whole.successors if is_last else (sides.name_part(number + 1),),
            left=neighbour(LEFT, middle),
            right=neighbour(RIGHT, middle),
            may_go_left=sides.get_beside(LEFT, middle).may_cross,
            may_go_right=sides.get_beside(RIGHT, middle).may_cross,
            no_entry=whole.no_entry and not number,
            rule=whole.rule if number == ruled else None,
            yields_to=tuple(x.name_part(i) for x in others for i in range(len(x.cuts) - 1)),
        )


def _find_ruled_part(lanelet: Lanelet, cuts: Sequence[float]) -> int:
    """Returns the number of the part with the stop line, or else of the last."""
    s = lanelet.length
    if lanelet.rule and lanelet.rule.lines:
        nearest = shapely.shortest_line(lanelet.path, shapely.MultiLineString(lanelet.rule.lines))
        s = lanelet.path.project(shapely.get_point(nearest, 0))
    return int(np.searchsorted(cuts[1:-1], s))
