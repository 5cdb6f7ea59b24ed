"""Turns an OpenDRIVE file into a lane graph."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element

from jaxsim.errors import InputError
from jaxsim.maps.formats.opendrive import lane_use, unread
from jaxsim.maps.formats.opendrive.courses import Budget
from jaxsim.maps.formats.opendrive.crosswalks import read_crosswalks
from jaxsim.maps.formats.opendrive.header import Header
from jaxsim.maps.formats.opendrive.junctions import (
    build_rules,
    find_paved_areas,
    merge_touching,
    read_priorities,
)
from jaxsim.maps.formats.opendrive.links import Linker
from jaxsim.maps.formats.opendrive.mending import read_roads
from jaxsim.maps.formats.opendrive.network import Network
from jaxsim.maps.formats.opendrive.roads import Road
from jaxsim.maps.formats.opendrive.signs import Sign, read_signs
from jaxsim.maps.formats.opendrive.spare_lanes import apply_bans, close, set_aside
from jaxsim.maps.formats.opendrive.speed_limits import apply_limits
from jaxsim.maps.formats.opendrive.stop_lines import place_signs
from jaxsim.maps.formats.opendrive.strips import Slice, cut
from jaxsim.maps.graph import LaneGraph
from jaxsim.maps.rules import Crossing
from jaxsim.reading.checks import check_total_length
from jaxsim.reading.report import Report
from jaxsim.reading.xml_values import naming

USABLE_WIDTH, USABLE_BY_TWO_WHEELS = 2.2, 1.0  # metres, at which a tapering lane starts or ends


def read(root: Element, vehicle_class: str, report: Report) -> LaneGraph:
    """Returns the lanes that the class may use, with their links, junctions and rules."""
    usable = USABLE_BY_TWO_WHEELS if vehicle_class in lane_use.NARROW_CLASSES else USABLE_WIDTH
    header, budget, junctions = Header(root, report), Budget(), root.findall("junction")
    unread.note_file(root, report)
    roads = read_roads(root, header, vehicle_class, report)
    signs = read_signs(root, roads, header, vehicle_class, report)
    slices, crossings = _cut_roads(roads, signs, usable, budget, report)
    signs = [sign for sign in signs if sign.road.id in slices]
    every_slice = [piece for own in slices.values() for piece in own]
    _check_size(every_slice, vehicle_class)

    linker = Linker(slices, junctions, report)
    linker.link_all()
    crossings = merge_touching(every_slice, crossings)
    set_aside(every_slice, usable, report)
    close([], linker.broken)
    apply_bans(signs, slices, report)
    if all(strip.spare for piece in every_slice for strip in piece.strips):
        raise InputError(f"all its lanes are tapers, or are cut off or closed to {vehicle_class!r}")
    apply_limits(signs, slices, header, report)
    placed = place_signs(signs, slices, report)

    left_hand = _is_left_hand(every_slice, report)
    network = Network(every_slice, left_hand, vehicle_class, header, budget, report)
    priorities = read_priorities(junctions, slices, network, report)
    rules = build_rules(network, placed, priorities, crossings, left_hand, header, report)
    return LaneGraph(
        tuple(network.lanes),
        tuple(find_paved_areas(network.lanes)),
        left_hand,
        connections=tuple(rules.connections),
        signals=tuple(rules.signals),
        crossings=tuple(rules.crossings),
        vehicle_class=vehicle_class,
        ignored=report.ignored.to_lines(),
        derived=report.derived.to_lines(),
        warnings=report.warnings.to_lines(),
        source_counts=_count_parts(every_slice, junctions),
    )


def _cut_roads(
    roads: Sequence[Road], signs: Sequence[Sign], usable: float, budget: Budget, report: Report
) -> tuple[dict[str, list[Slice]], list[Crossing]]:
    """Returns the slices of each road whose lanes can be drawn, and the crossings on them."""
    paved = {road.junction for road in roads if road.junction is not None}
    cuts: dict[Road, list[float]] = {road: [] for road in roads}
    for sign in signs:
        cuts[sign.road].append(sign.s)
    slices, crossings = {}, []
    for road in roads:
        with report.dropping("roads", road.name), naming(road.element):
            crosswalks = read_crosswalks(road, paved, report)
            slices[road.id] = cut(road, cuts[road], [x for _, x in crosswalks], usable, budget)
            crossings += [crossing for crossing, _ in crosswalks]
            unread.note_road(road, report)
    return slices, crossings


def _is_left_hand(slices: Sequence[Slice], report: Report) -> bool:
    """Says whether traffic keeps left on most of the two-way road, or with none, of any road."""
    two_way = [x for x in slices if len({y.direction for y in x.strips if not y.lane.two_way}) > 1]
    left_hand = sum((x.end - x.start) * (2 * x.road.left_hand - 1) for x in two_way or slices) > 0
    what = "roads that drive on the other side than most; right of way suits one side"
    report.warnings[what] |= {x.road.name for x in two_way if x.road.left_hand != left_hand}
    return left_hand


def _count_parts(slices: Sequence[Slice], junctions: Sequence[Element]) -> tuple[int, int]:
    """Counts the file's ordinary roads and junctions that have a lane for the class."""
    roads = {piece.road for piece in slices if piece.strips}
    ids = {road.element.get("id") for road in roads}
    direct = {x.get("id") for x in junctions if any(y.get("linkedRoad") in ids for y in x)}
    names = {road.junction for road in roads} | direct
    return sum(road.junction is None for road in roads), len(names - {None})


def _check_size(slices: Sequence[Slice], vehicle_class: str) -> None:
    strips = [strip for piece in slices for strip in piece.strips]
    if not slices:
        raise InputError("it has no <road> to drive on")
    if not strips:
        types = sorted({lane.type for piece in slices for lane in piece.section.lanes.values()})
        raise InputError(
            f"no lane with a width allows the class {vehicle_class!r}; "
            f"the types of its lanes are: {', '.join(types[:20]) or 'none'}"
        )
    longest = max(strips, key=lambda strip: strip.length).road
    check_total_length(sum(strip.length for strip in strips), f", the longest on {longest.name}")
