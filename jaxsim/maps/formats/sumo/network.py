"""Turns a SUMO network into a lane graph."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from jaxsim.errors import InputError
from jaxsim.maps.formats.sumo.additional import read_elements
from jaxsim.maps.formats.sumo.detectors import Approaches
from jaxsim.maps.formats.sumo.junctions import read_connections, read_crossings
from jaxsim.maps.formats.sumo.layout import FileLane, Way, read_lanes, read_ways
from jaxsim.maps.formats.sumo.permissions import (
    IGNORING,
    VEHICLE_CLASSES,
    find_barred,
    is_wanted,
    may_change,
)
from jaxsim.maps.formats.sumo.roadworks import Roadworks
from jaxsim.maps.formats.sumo.signals import Programs
from jaxsim.maps.formats.sumo.values import TRUE, read_shape
from jaxsim.maps.graph import Junction, Lane, LaneGraph
from jaxsim.maps.linking import link
from jaxsim.reading.limits import MAX_SPEED
from jaxsim.reading.report import Report
from jaxsim.reading.xml_values import get_attr, get_number

DEFAULT_WIDTH = 3.2
SAME_GROUND = 1.0  # metres between the ends of two lanes
UNSIMULATED = {
    ".//stopOffset/..": "stop lines set back by <stopOffset>, which cars drive up to the end of",
    "edge/lane/neigh/..": "lanes that allow overtaking in the oncoming lane, which nobody does",
    "junction[@type='rail_crossing']": "level crossings, at which cars only give way",
}
ClassLimits = dict[str, dict[str, float]]  # m/s, by the type of edge and then the vehicle class


def read_sumo(
    net: Element,
    vehicle_class: str,
    report: Report,
    other_classes: Sequence[str] = (),
    additional: Sequence[Path] = (),
    begin: float = 0.0,
    signals_off: bool = False,
) -> LaneGraph:
    """Returns the lanes that any of the classes may use, with their links, junctions and rules.

    Signal programs, speed signs and closures are those in force at `begin`.
    """
    classes = {vehicle_class, *other_classes}
    extra = [element for path in additional for element in read_elements(path)]
    all_lanes = read_lanes(net, report)
    all_ways = read_ways(net, all_lanes, report)
    _check_open(all_lanes, vehicle_class)
    limits = _read_class_limits([*net, *(element for _, element in extra)], classes, report)

    wanted = [lane for lane in all_lanes if lane.is_road and is_wanted(lane.element, classes)]
    read: dict[FileLane, Lane] = {}
    for lane in wanted:
        with report.dropping("lanes", lane.id):
            own = limits.get(lane.edge.get("type", ""), {})
            barred = find_barred([lane.element], classes)
            read[lane] = _read_lane(lane, barred, own, classes, vehicle_class)
    ways = _find_usable(all_ways, set(read), classes)
    for way, barred in ways.items():
        ends = [limits.get(lane.edge.get("type", ""), {}) for lane in (way.source, way.target)]
        for lane in way.via:
            with report.dropping("lanes", lane.id):
                top = get_number(lane.element, "speed")
                own = {x: min(top, (ends[0][x] + ends[1][x]) / 2) for x in {*ends[0]} & {*ends[1]}}
                read[lane] = _read_lane(lane, barred, own, classes, vehicle_class)
    kept = [lane for lane in all_lanes if lane in read]

    lanes = [read[lane] for lane in kept]
    if any(lane.heights is not None for lane in lanes):  # SUMO leaves out a height of zero
        lanes = [replace(x, heights=np.zeros(())) if x.heights is None else x for x in lanes]
    left_hand = net.get("lefthand", "").lower() in TRUE
    _set_neighbours(lanes, kept, left_hand, vehicle_class)
    _pair_two_way_lanes(lanes, kept)

    index = {lane.id: position for position, lane in enumerate(kept)}
    for way, barred in ways.items():
        for before, after in pairwise(lane for lane in way.lanes if lane in read):
            link(lanes, index[before.id], index[after.id], before.edge.get("to"), barred)
    entered = {way.source.edge.get("to") for way in ways}
    outlined = [
        (name, x)
        for x in net.findall("junction")
        if (name := x.get("id", "")) in entered and len(x.get("shape", "").split()) >= 3
    ]
    areas = report.read_each(
        "junctions", outlined, lambda x: Junction(x.attrib["id"], read_shape(x)[:, :2])
    )
    programs = Programs(net, extra, Approaches(all_ways, lanes), begin, signals_off, report)
    connections = read_connections(net, all_ways, list(ways), index, programs, report)
    crossings = read_crossings(all_lanes, all_ways, entered, programs, report)
    works = Roadworks(lanes, all_lanes, extra, vehicle_class, begin, report)
    edges = {get_attr(lane.edge, "id"): lane.edge for lane in all_lanes if lane.is_road}
    roads = {lane.road for lane in lanes}
    for path, kind in UNSIMULATED.items():
        named = {element.get("id") for element in net.iterfind(path)}
        report.warnings[kind] |= {x for x in named & {*index, *roads, *entered} if x}
    return LaneGraph(
        tuple(lanes),
        tuple(areas.values()),
        left_hand,
        connections=connections,
        signals=programs.signals,
        crossings=crossings,
        vehicle_class=vehicle_class,
        omitted_roads=tuple(sorted(edges.keys() - roads)),
        limit_changes=works.limit_changes,
        closures=works.closures,
        road_ends=tuple(
            (name, x.get("from", ""), x.get("to", "")) for name, x in edges.items() if name in roads
        ),
        warnings=report.warnings.to_lines(),
    )


def _read_class_limits(elements: list[Element], classes: set[str], report: Report) -> ClassLimits:
    found: ClassLimits = {}
    for kind in (element for element in elements if element.tag == "type"):
        for rule in kind.findall("restriction"):
            with report.dropping("limits for a class", name := kind.get("id", "")):
                if (vehicle_class := get_attr(rule, "vClass")) in classes:
                    limit = abs(get_number(rule, "speed", None, MAX_SPEED))
                    found.setdefault(name, {})[vehicle_class] = limit
    return found


def _check_open(lanes: list[FileLane], vehicle_class: str) -> None:
    roads = [lane.element for lane in lanes if lane.is_road]

    def has_lanes(name: str) -> bool:
        return any(is_wanted(lane, [name]) for lane in roads)

    if not has_lanes(vehicle_class):
        others = [name for name in VEHICLE_CLASSES if name != IGNORING and has_lanes(name)]
        hint = f"; set vehicle_class to one of: {', '.join(others)}" if others else ""
        raise InputError(f"none of its {len(roads)} lanes allows the class {vehicle_class!r}{hint}")


def _find_usable(ways: list[Way], roads: set[FileLane], classes: set[str]) -> dict[Way, set[str]]:
    """Returns the ways between `roads` that some class may take, with the classes that may not."""
    usable = {}
    for way in ways:
        if way.source in roads and way.target in roads:
            barred = find_barred([way.element, *(lane.element for lane in way.lanes)], classes)
            if barred != classes:
                usable[way] = barred
    return usable


def _read_lane(
    lane: FileLane, barred: set[str], restricted: dict[str, float], classes: set[str], own: str
) -> Lane:
    limits = dict.fromkeys(sorted(classes), get_number(lane.element, "speed")) | restricted
    points = read_shape(lane.element)
    points = points if len(points) > 1 else points[[0, 0]]
    has_length = lane.is_road and "length" in lane.element.attrib
    return Lane(
        id=lane.id,
        road=get_attr(lane.edge, "id"),
        centreline=points[:, :2],
        widths=np.array(get_number(lane.element, "width", DEFAULT_WIDTH)),
        speed_limit=limits[own],
        class_limits=tuple((name, x) for name, x in limits.items() if x != limits[own]),
        heights=points[:, 2] if points.shape[1] == 3 else None,
        junction=lane.junction,
        closed_to=tuple(sorted(barred)),
        stated_length=get_number(lane.element, "length") if has_length else None,
    )


def _set_neighbours(
    lanes: list[Lane], kept: list[FileLane], left_hand: bool, vehicle_class: str
) -> None:
    """Links adjacent lanes of a road. Internal lanes of one edge can diverge, so they get none."""
    for (low, outer), (high, inner) in pairwise(enumerate(kept)):
        if inner.edge is not outer.edge or inner.position != outer.position + 1:
            continue
        right, left = (high, low) if left_hand else (low, high)
        if outer.is_road and may_change(kept[right].element, "changeLeft", vehicle_class):
            lanes[right] = replace(lanes[right], left=left)
        if outer.is_road and may_change(kept[left].element, "changeRight", vehicle_class):
            lanes[left] = replace(lanes[left], right=right)


def _pair_two_way_lanes(lanes: list[Lane], kept: list[FileLane]) -> None:
    """Pairs each lane with the oncoming one, if any, that its edge's `bidi` draws on top of it."""
    on_road: dict[str, list[int]] = {}
    for index, built in enumerate(lanes):
        on_road.setdefault(built.road, []).append(index)
    for index, lane in enumerate(kept):
        ends = lanes[index].centreline[[-1, 0]]
        for other in on_road.get(lane.edge.get("bidi", ""), ()) if lane.is_road else ():
            if np.abs(lanes[other].centreline[[0, -1]] - ends).max() < SAME_GROUND:
                lanes[index] = replace(lanes[index], shared_with=other)
