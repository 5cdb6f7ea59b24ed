"""Reads a file's roads, and supplies the ids, widths and types that some lack."""

from collections import Counter
from collections.abc import Iterator
from xml.etree.ElementTree import Element

import numpy as np

from jaxsim.maps.formats.opendrive.header import Header
from jaxsim.maps.formats.opendrive.links import END, START, TAGS, find_link
from jaxsim.maps.formats.opendrive.roads import FileLane, Road
from jaxsim.maps.formats.opendrive.values import Cubics, Steps
from jaxsim.reading.report import Report

USUAL_WIDTH = 3.5  # metres


def read_roads(root: Element, header: Header, vehicle_class: str, report: Report) -> list[Road]:
    """Returns the sound roads, each under an id of its own."""
    elements = root.findall("road")
    stated, uses = {x.get("id") for x in elements}, Counter[str]()
    roads: dict[str, Road] = {}
    for element in elements:
        name = wanted = element.get("id") or "road"
        while name in roads or (name != element.get("id") and name in stated):
            uses[wanted] += 1
            name = f"{wanted}~{uses[wanted]}"
        if wanted in roads and _is_copy(element, roads[wanted].element):
            report.drop("roads", f"road {name!r}", f"road {wanted!r} is in the file twice")
            continue
        with report.dropping("roads", f"road {name!r}"):
            roads[name] = Road(element, name, header, vehicle_class, report)
            if name != element.get("id"):
                report.warnings["roads with no id of their own, renamed"].add(f"road {name!r}")
    for road in roads.values():
        _mend_widths(road, roads, report)
    _pass_types_on(roads)
    return list(roads.values())


def _pass_types_on(roads: dict[str, Road]) -> None:
    """Gives a road with no type that of a road which links to it, unless that one has a speed."""
    untyped = {x for x in roads.values() if not x.type.starts and x.junction is None}
    givers = [x for x in roads.values() if x.type.starts and x.junction is None]
    for road in givers:
        for end, s in ((START, 0.0), (END, road.length)):
            other = _find_linked(road, end, roads)
            if other is not None and other in untyped and road.speed(s) is None:
                other.type = Steps(road.type(s))
                untyped.remove(other)
                givers.append(other)


def _find_linked(road: Road, end: int, roads: dict[str, Road]) -> Road | None:
    link = find_link(road, end)
    if link is None or link.get("elementType") == "junction":
        return None
    return roads.get(link.get("elementId", ""))


def _is_copy(one: Element, other: Element) -> bool:
    ours, theirs = ([(x.tag, x.attrib) for x in road.iter()] for road in (one, other))
    return ours == theirs


def _mend_widths(road: Road, roads: dict[str, Road], report: Report) -> None:
    """Gives each lane with no width that of the lanes that it links to.

    With no links it stays empty, so as not to shift its neighbours, unless it has none.
    """
    for index, section in enumerate(road.sections):
        driven = [x for x in section.lanes.values() if x.is_open(section.start)]
        for lane in (x for x in driven if not x.has_size):
            ends = (_find_widths(road, index, lane, end, roads) for end in (START, END))
            widths = [width for own in ends for width in own]
            widths = widths or [USUAL_WIDTH] * (not any(x.has_size for x in driven))
            what = "given one" if widths else "left out"
            report.warnings[f"lanes with no width, {what}"].add(f"lane {lane.id} of {road.name}")
            if widths:
                slope = (widths[-1] - widths[0]) / max(section.end - section.start, 1e-3)
                lane.size = Cubics([(section.start, widths[0], slope, 0.0, 0.0)])


def _find_widths(
    road: Road, index: int, lane: FileLane, end: int, roads: dict[str, Road]
) -> Iterator[float]:
    if 0 <= index + end < len(road.sections):
        section, at_start = road.sections[index + end], end == END
    elif (other := _find_linked(road, end, roads)) is not None:
        at_start = road.element.find(f"link/{TAGS[end]}[@contactPoint='end']") is None
        section = other.sections[0 if at_start else -1]
    else:
        return
    linked = [x.get("id") for x in lane.element.findall(f"link/{TAGS[end]}")]
    for found in section.lanes.values():
        if str(found.id) in linked and found.has_size and not found.by_border:
            yield float(found.size(np.array([section.start if at_start else section.end]))[0])
