"""Reads pedestrian crossings, from objects and from road markings."""

from collections.abc import Collection
from xml.etree.ElementTree import Element

import numpy as np
import shapely

from jaxsim.errors import InputError, PastLimit
from jaxsim.maps.formats.opendrive.catalogue import CROSSWALK, read_code
from jaxsim.maps.formats.opendrive.links import END, START, find_junction
from jaxsim.maps.formats.opendrive.objects import find_corners, is_crosswalk
from jaxsim.maps.formats.opendrive.reference_line import Places
from jaxsim.maps.formats.opendrive.roads import Road
from jaxsim.maps.formats.opendrive.strips import Zone
from jaxsim.maps.rules import Crossing
from jaxsim.reading.report import Report
from jaxsim.reading.xml_values import get_number

MAX_CROSSWALKS = 500  # on one road
WIDTH = 4.0  # metres along the road, where the file gives none
SMALLEST, LARGEST = 0.5, 100.0  # metres, of either side
STOP_LINE_GAP = 1.0  # metres before a crossing
AT_JUNCTION = 8.0  # a crossing with less room than this between it and a junction is part of it


def read_crosswalks(
    road: Road, paved: Collection[str], report: Report
) -> list[tuple[Crossing, Zone]]:
    """Returns each crossing and its part of the road. `paved` names the ordinary junctions."""
    objects = [x for x in road.element.iterfind("objects/object") if is_crosswalk(x)]
    marks = [x for x in road.element.iterfind("signals/signal") if read_code(x)[0] == CROSSWALK]
    if (count := len(objects + marks)) > MAX_CROSSWALKS:
        raise PastLimit(f"it has {count} crosswalks; the limit is {MAX_CROSSWALKS}")
    found = []
    for index, element in enumerate(objects + marks):
        with report.dropping("crosswalks", road.name):
            found.append(_read_crosswalk(road, element, f"{road.id}:{index}", paved))
    return found


def _read_crosswalk(
    road: Road, element: Element, name: str, paved: Collection[str]
) -> tuple[Crossing, Zone]:
    s = min(max(get_number(element, "s"), 0), road.length)
    corners = find_corners(road, element, s) if element.tag == "object" else None
    corners = _span_road(road, element, s) if corners is None else corners
    (origin,), (heading,) = road.line(np.array([s]))
    if corners is None or (axis := _find_axis(corners, heading)) is None:
        raise InputError("one has no usable size")
    along = s + ((corners - origin) * np.exp(-1j * heading)).real
    zone = _make_zone(road, along.min() - STOP_LINE_GAP, along.max() + STOP_LINE_GAP, name, paved)
    start, end = ((float(point.real), float(point.imag)) for point in axis[:2])
    return Crossing(id=name, junction=zone.junction, start=start, end=end, width=axis[2]), zone


def _span_road(road: Road, element: Element, s: float) -> Places | None:
    """Returns the corners of a crossing from kerb to kerb, or None if no lane is open there.

    A marking starts at `s` and runs for its `value`, the way that it faces.
    """
    width = max(get_number(element, "value", 0.0), 0) or WIDTH
    shift = {"+": 0.5, "-": -0.5}.get(element.get("orientation", ""), 0) * (element.tag == "signal")
    middle = np.clip([s + shift * width], 0, road.length)
    section = road.find_section(middle[0])
    columns = [i for i, lane in enumerate(section.lanes.values()) if lane.is_open(middle[0])]
    if not columns:
        return None
    right, left = road.find_edges(section, middle)
    kerbs = road.place(middle, np.array([right[0, columns[0]], left[0, columns[-1]]]))
    half = width / 2 * np.exp(1j * road.line(middle)[1])
    return np.concatenate([kerbs - half, kerbs + half])


def _find_axis(corners: Places, heading: float) -> tuple[complex, complex, float] | None:
    """Returns the two ends and the width of the box around the corners, as it is walked."""
    local = corners - corners[0]
    box = shapely.oriented_envelope(shapely.multipoints(np.c_[local.real, local.imag]))
    if box.geom_type != "Polygon":
        return None
    points = shapely.get_coordinates(box)[:4] @ [1, 1j] + corners[0]
    # Beside a turn the road's heading says little, so the longer side counts too.
    walk, side = sorted(
        np.diff(points[:3]), key=lambda x: -abs(x) - 2 * abs((x * np.exp(-1j * heading)).imag)
    )
    if not SMALLEST <= min(abs(walk), abs(side)) <= max(abs(walk), abs(side)) <= LARGEST:
        return None
    return points.mean() - walk / 2, points.mean() + walk / 2, float(abs(side))


def _make_zone(road: Road, start: float, end: float, name: str, paved: Collection[str]) -> Zone:
    if road.junction is not None:
        return Zone(start, end, road.junction)
    for room, side in sorted([(start, START), (road.length - end, END)]):
        if room < AT_JUNCTION and (junction := find_junction(road, side)) and junction in paved:
            return Zone(0, end, junction) if side == START else Zone(start, road.length, junction)
    return Zone(start, end, f"crosswalk {name}")
