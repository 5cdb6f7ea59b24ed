"""Finds where a road's <object> elements lie, and whether they stand on its lanes."""

from xml.etree.ElementTree import Element

import numpy as np
import shapely

from jaxsim.maps.formats.opendrive.reference_line import Places
from jaxsim.maps.formats.opendrive.roads import FURTHEST_OFFSET, Road
from jaxsim.maps.formats.opendrive.values import Values, read_length
from jaxsim.reading.xml_values import get_number

HEADROOM, KERB = 2.5, 0.1  # metres above the road, between which an object is in the way
PAINTED = ("crosswalk", "roadmark", "parkingspace", "patch", "roadsurface")
GRAZE = 0.5  # metres by which an object may overhang a lane's edge
PROBES = 9  # places that are tried along a repeated object


def is_crosswalk(item: Element) -> bool:
    """Says whether an object is a pedestrian crossing."""
    return _read_type(item) == "crosswalk"


def find_corners(road: Road, item: Element, s: float) -> Places | None:
    """Returns the corners of an object's outline or box, if it has either."""

    def metres(corners: list[Element], name: str) -> Values:
        return np.array([get_number(corner, name, limit=FURTHEST_OFFSET) for corner in corners])

    if on_road := item.findall(".//cornerRoad"):
        return road.place(np.array([get_number(x, "s") for x in on_road]), metres(on_road, "t"))
    if local := item.findall(".//cornerLocal"):
        corners = metres(local, "u") + 1j * metres(local, "v")
    elif (u := read_length(item, "length", 0.0)) and (v := read_length(item, "width", 0.0)):
        corners = (np.array([1, 1, -1, -1]) * u + np.array([1j, -1j, -1j, 1j]) * v) / 2
    else:
        return None
    heading = road.line(np.array([s]))[1] + get_number(item, "hdg", 0.0)
    return road.place(np.array([s]), metres([item], "t")) + corners * np.exp(1j * heading)


def is_in_the_way(item: Element, road: Road) -> bool:
    """Says whether a solid object, or a repeat of it, stands on a lane of its road."""
    sized = (x for x in item.iter() if x.tag in ("object", "repeat", "cornerRoad", "cornerLocal"))
    names = ("height", "heightStart", "heightEnd")
    height = max(get_number(part, name, 0.0) for part in sized for name in names)
    base = get_number(item, "zOffset", 0.0)
    if _read_type(item) in PAINTED or base > HEADROOM or base + height < KERB:
        return False
    s, t = get_number(item, "s"), get_number(item, "t")
    places = []
    for repeat in item.findall("repeat"):
        first = get_number(repeat, "s", s), get_number(repeat, "tStart", t)
        last = first[0] + read_length(repeat, default=0.0), get_number(repeat, "tEnd", t)
        places += np.linspace(first, last, PROBES).tolist()
    if places:
        return any(_is_on_lane(road, s, t, t) for s, t in places)
    return _is_on_lane(road, s, *_find_span(item, road, min(max(s, 0), road.length), t))


def _read_type(item: Element) -> str:
    return item.get("type", "").strip().lower()


def _find_span(item: Element, road: Road, s: float, t: float) -> tuple[float, float]:
    """Returns the least and the greatest offset that an object covers across the road at `s`."""
    if (corners := find_corners(road, item, s)) is not None:
        (origin,), (heading,) = road.line(np.array([s]))
        local = (corners - origin) * np.exp(-1j * heading)
        hull = shapely.multipoints(np.c_[local.real, local.imag]).convex_hull
        cut = hull & shapely.LineString([(0, -FURTHEST_OFFSET), (0, FURTHEST_OFFSET)])
        if not cut.is_empty:
            return cut.bounds[1], cut.bounds[3]
    radius = read_length(item, "radius", 0.0)
    return t - radius, t + radius


def _is_on_lane(road: Road, s: float, low: float, high: float) -> bool:
    s = min(max(s, 0), road.length)
    section = road.find_section(s)
    graze = min(GRAZE, (high - low) / 2)
    right, left = road.find_edges(section, np.array([s]))
    edges = zip(section.lanes.values(), right[0], left[0], strict=True)
    return any(x.is_open(s) and a < high - graze and low + graze < b for x, a, b in edges)
