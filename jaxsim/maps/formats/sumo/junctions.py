"""Reads the rules at a network's junctions: right of way, signs, signal links and crossings."""

from collections import defaultdict
from xml.etree.ElementTree import Element

from jaxsim.errors import InputError
from jaxsim.maps.formats.sumo.layout import FileLane, Way
from jaxsim.maps.formats.sumo.signals import Programs
from jaxsim.maps.formats.sumo.values import TRUE, read_shape
from jaxsim.maps.rules import NO_SIGNAL, Connection, Crossing, Sign
from jaxsim.reading.report import Report
from jaxsim.reading.xml_values import describe, get_attr, get_number

SIGNS: dict[str, Sign] = {"s": "stop", "w": "all_way_stop"}
ZIPPER = "Z"
UNREGULATED = ("unregulated", "traffic_light_unregulated")
CROSSING_WIDTH = 3.2  # as for any lane, when the file gives none


def read_connections(
    net: Element,
    ways: list[Way],
    kept: list[Way],
    index: dict[str, int],
    programs: Programs,
    report: Report,
) -> tuple[Connection, ...]:
    """Returns the rules of each kept way. `index` gives the graph's lanes by their ids."""
    priority = _read_priorities(net, ways, report)
    numbers = {way: position for position, way in enumerate(kept)}
    connections = []
    for way in kept:
        signal, link = programs.find_link(way.element)
        others = (numbers[other] for other in priority.get(way, ()) if other in numbers)
        connections.append(
            Connection(
                source=index[way.source.id],
                target=index[way.target.id],
                yields_to=tuple(sorted(others)),
                sign=SIGNS.get(way.element.get("state", ""), "none"),
                signal=signal,
                link=link,
                # It waits at its internal junction, unless a U-turn would block the lane beside it.
                waits_inside=len(way.via) > 1 and way.element.get("dir") not in ("t", "T"),
                keep_clear=(way.element.get("keepClear") or "true").lower() in TRUE,
            )
        )
    return tuple(connections)


def _read_priorities(net: Element, ways: list[Way], report: Report) -> dict[Way, list[Way]]:
    """Returns, for each way, those that it yields to."""
    # Requests are numbered by incoming lane, then in the file's order. A step from a sidewalk
    # to a walking area has none, and those of the crossings come after all the others.
    leaving = defaultdict(list)
    for way in ways:
        if {way.source.function, way.target.function} <= {"normal", "connector"}:
            leaving[way.source.id].append(way)
    found: dict[Way, list[Way]] = {}
    for junction in net.findall("junction"):
        if junction.find("request") is not None and junction.get("type") not in UNREGULATED:
            order = [way for lane in junction.get("incLanes", "").split() for way in leaving[lane]]
            with report.dropping("tables of right of way", junction.get("id", "?")):
                found |= _read_requests(junction, order)
    return found


def _read_requests(junction: Element, order: list[Way]) -> dict[Way, list[Way]]:
    requests = {
        get_number(x, "index"): get_attr(x, "response") for x in junction.findall("request")
    }
    found = {}
    for position, way in enumerate(order):
        response = requests.get(position, "")
        if len(response) < len(order) or set(response) - {"0", "1"}:
            raise InputError(
                f"{describe(junction)} has {len(order)} connections, so it needs a request "
                f"{position} whose response has a 0 or 1 for each"
            )
        if way.element.get("state") != ZIPPER:
            bits = zip(order, reversed(response), strict=False)
            found[way] = [other for other, bit in bits if bit == "1" and other is not way]
    return found


def read_crossings(
    lanes: list[FileLane],
    ways: list[Way],
    junctions: set[str | None],
    programs: Programs,
    report: Report,
) -> tuple[Crossing, ...]:
    """Returns the pedestrian crossings at `junctions`."""
    entries = {way.target: way.element for way in ways if way.element.get("tl")}
    crossings = []
    for lane in lanes:
        if lane.function != "crossing" or not lane.junction or lane.junction not in junctions:
            continue
        signal, link = programs.find_link(entries[lane]) if lane in entries else (NO_SIGNAL,) * 2
        with report.dropping("crossings", name := get_attr(lane.edge, "id")):
            start, end = map(tuple, read_shape(lane.element)[[0, -1], :2].tolist())
            if start != end:
                crossings.append(
                    Crossing(
                        id=name,
                        junction=lane.junction,
                        start=start,
                        end=end,
                        width=get_number(lane.element, "width", CROSSING_WIDTH),
                        signal=signal,
                        link=link,
                    )
                )
    return tuple(crossings)
