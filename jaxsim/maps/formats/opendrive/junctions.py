"""Works out the paved area and the rules of each junction."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from xml.etree.ElementTree import Element

import numpy as np
import shapely

from jaxsim.errors import InputError
from jaxsim.maps.derived_rules import Control, Rules, Way, derive_rules, group_ways
from jaxsim.maps.formats.opendrive.header import Header
from jaxsim.maps.formats.opendrive.network import Network
from jaxsim.maps.formats.opendrive.signs import Sign
from jaxsim.maps.formats.opendrive.strips import Slice, Strip
from jaxsim.maps.graph import Junction, Lane
from jaxsim.maps.right_of_way import ONCOMING, Movement
from jaxsim.maps.rules import Crossing
from jaxsim.maps.searches import find_groups, find_ring, roundness
from jaxsim.maps.signal_programs import STRAIGHT_ON
from jaxsim.reading.report import Report
from jaxsim.reading.xml_values import describe, get_attr

ROUNDNESS = 0.97  # a ring of lanes that is rounder than this is a roundabout
RANKS = {"priority": 1, "no priority": 0, "give way": -1}
ISLAND = 100.0  # m²; a smaller space that a junction's lanes enclose is paved


def merge_touching(slices: Sequence[Slice], crossings: Sequence[Crossing]) -> list[Crossing]:
    """Gives one name to junctions with no lane between them, and returns the crossings so named."""
    strips = [strip for piece in slices for strip in piece.strips]
    links = ((strip.junction, after.junction) for strip in strips for after in strip.successors)
    pairs = [(a, b) for a, b in links if a is not None and b is not None]
    merged = find_groups(sorted({name for pair in pairs for name in pair}), pairs)
    for strip in strips:
        strip.junction = strip.junction and merged.get(strip.junction, strip.junction)
    return [replace(x, junction=merged.get(x.junction, x.junction)) for x in crossings]


def find_paved_areas(lanes: Sequence[Lane]) -> Iterator[Junction]:
    """Yields the spaces between the lanes of each junction, which the format leaves undescribed."""
    members: dict[str, list[Lane]] = {}
    for lane in lanes:
        if lane.junction is not None and not lane.seam:
            members.setdefault(lane.junction, []).append(lane)
    for name, own in members.items():
        lines = [shapely.LineString(lane.centreline) for lane in own]
        strips = shapely.buffer(lines, [lane.widths.min() / 2 for lane in own], cap_style="flat")
        parts = shapely.get_parts(shapely.union_all(strips)) if len(own) > 1 else ()
        holes = [shapely.Polygon(ring) for part in parts for ring in part.interiors]
        for number, hole in enumerate(x for x in holes if 1 < x.area < ISLAND):
            yield Junction(f"{name}#{number}", shapely.get_coordinates(hole.buffer(0.2, 1)))


def build_rules(
    network: Network,
    signs: Sequence[tuple[Sign, Strip]],
    priorities: set[tuple[int, int]],
    crossings: Sequence[Crossing],
    left_hand: bool,
    header: Header,
    report: Report,
) -> Rules:
    """Returns the right of way and the signals, from signs, priorities or else the layout."""
    lanes = network.lanes
    controls: dict[int, Control] = {}
    for sign, strip in signs:
        for lane in network.lanes_of.get(strip, ()):
            controls[lane] = _apply_sign(sign, controls.get(lane, Control()))
    unranked = {strip for sign, strip in signs if sign.order.meaning == "no priority"}
    ruled = {lane for lane, control in controls.items() if control.rank or control.stop}
    ruled |= {
        lane
        for strip, own in network.lanes_of.items()
        for lane in own
        if strip in unranked or strip.road.type(strip.middle).get("type") in header.kerb_side_first
    }
    ruled |= {lane for pair in priorities for lane in pair}
    guessed: dict[int, tuple[str, str]] = {}  # for each lane into a junction with no rules
    for ways in group_ways(lanes):
        via = [lanes[i].junction for way in ways for i in way.via]
        name = f"junction {via[0]!r}" if via else f"lane {lanes[ways[0].target].id!r}"
        along = {lane for way in ways for lane in way.controlled_by}
        major = find_major(lanes, ways) if along.isdisjoint(ruled) else set()
        controls |= {x: replace(controls.get(x, Control()), rank=1) for x in major}
        lit = [any(controls[x].light for x in way.controlled_by if x in controls) for way in ways]
        if any(lit):
            report.derived["fixed-time signal programs"].add(name)
            if not all(lit):
                report.derived["signalled junctions where ways with no light give way"].add(name)
        elif along.isdisjoint(ruled):
            side = "left" if left_hand else "right"
            rule = "a major road" if major else f"priority to the {side}"
            guessed |= {way.source: (rule, name) for way in ways}
    rules = derive_rules(
        lanes, controls, priorities=priorities, crossings=crossings, left_hand=left_hand
    )
    waiting = (way.source for way in rules.connections if way.yields_to)
    for rule, name in dict.fromkeys(guessed[lane] for lane in waiting if lane in guessed):
        report.derived[f"junctions with no right of way, given {rule}"].add(name)
    return rules


def _apply_sign(sign: Sign, control: Control) -> Control:
    if sign.order.meaning == "light":
        return replace(control, light=True, group=sign.controller)
    if sign.order.meaning == "stop":
        return replace(control, stop=True)
    return replace(control, rank=RANKS[sign.order.meaning])


def read_priorities(
    junctions: Sequence[Element],
    slices: Mapping[str, list[Slice]],
    network: Network,
    report: Report,
) -> set[tuple[int, int]]:
    """Returns pairs of a lane that goes first and one that waits for it."""

    def lanes(record: Element, name: str) -> set[int]:
        if (road := get_attr(record, name)) not in slices:
            raise InputError(f"road {road!r} is missing")
        strips = [strip for piece in slices[road] for strip in piece.strips]
        return {i for strip in strips for i in network.lanes_of.get(strip, ())}

    pairs: set[tuple[int, int]] = set()
    for junction in junctions:
        for record in junction.findall("priority"):
            with report.dropping("<priority> elements", describe(junction)):
                pairs.update(product(lanes(record, "high"), lanes(record, "low")))
    return pairs


def find_major(lanes: Sequence[Lane], ways: Sequence[Way]) -> set[int]:
    """Returns the lanes into a junction that go first, or none if all its roads are equal.

    A roundabout's ring goes first, then a road that goes straight on, then the one with more
    lanes, then the faster. The best of the roads that face it shares its rank.
    """
    approaches: dict[str, list[Way]] = {}
    for way in ways:
        approaches.setdefault(lanes[way.source].road, []).append(way)
    if len(approaches) < 2:
        return set()
    merit, heading = {}, {}
    for road, own in approaches.items():
        movements = [Movement.from_lanes(lanes[x.source], lanes[x.target], ()) for x in own]
        sources = {way.source for way in own}
        heading[road] = movements[0].entry_heading
        merit[road] = (
            any(_is_on_ring(lanes, source) for source in sources),
            any(abs(movement.turn) < STRAIGHT_ON for movement in movements),
            len(sources),
            max(movement.speed_limit for movement in movements),
        )
    best = max(merit, key=merit.__getitem__)
    major = {best}
    if merit[best][0]:
        major = {road for road in merit if merit[road][0]}
    else:
        # On a bend, a ramp may face a road more squarely than its own other carriageway does.
        against = {road: -np.cos(heading[road] - heading[best]) for road in heading}
        if facing := [road for road in heading if against[road] > -np.cos(ONCOMING)]:
            major.add(max(facing, key=lambda road: (merit[road], against[road])))
    if any(merit[road] == merit[best] for road in merit.keys() - major):
        return set()
    return {way.source for road in major for way in approaches[road]}


def _is_on_ring(lanes: Sequence[Lane], first: int) -> bool:
    ring = find_ring(first, lambda i: lanes[i].length, lambda i: lanes[i].successors)
    return abs(roundness([lanes[i].centreline for i in ring])) > ROUNDNESS
