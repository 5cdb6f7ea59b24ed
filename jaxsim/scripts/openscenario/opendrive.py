"""Turns the roads of an OpenDRIVE file into frames."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaxsim.errors import InputError, blaming
from jaxsim.maps.formats.opendrive.header import Header
from jaxsim.maps.formats.opendrive.links import END, START, TAGS, find_junction, find_link
from jaxsim.maps.formats.opendrive.mending import read_roads
from jaxsim.maps.formats.opendrive.roads import Road
from jaxsim.reading.checks import check_total_length
from jaxsim.reading.report import Report
from jaxsim.reading.xml_file import read_xml
from jaxsim.scripts.network import ABSENT, Frame, Network, space_evenly


def frame_opendrive(path: Path, origin: Sequence[float]) -> Network:
    """Returns a frame for each road of an OpenDRIVE file, with all its lanes, less the `origin`."""
    root, report = read_xml(path), Report()
    with blaming(path):
        roads = read_roads(root, Header(root, report), "passenger", report)
        if not roads:
            raise InputError("it is no OpenDRIVE file with a <road>")
        check_total_length(sum(road.length for road in roads))
        ids = [id for road in roads for section in road.sections for id in section.lanes]
        left, right = (_count_lanes(ids, side) for side in (1, -1))
        network = Network([_frame_road(x, right, left + right, origin) for x in roads], right)
    for number, road in enumerate(roads):
        for end in (START, END):
            _link_road(network, number, road, end)
    for connection in root.iterfind("junction/connection[@linkedRoad]"):
        _link_directly(network, roads, connection)
    return network


def _count_lanes(ids: list[int], side: int) -> int:
    if (count := max([0, *(id * side for id in ids)])) > 64:
        raise InputError(f"it has a lane with the id {count * side}; a script takes up to ±64")
    return count


def _to_column(id: int, right_lanes: int) -> int:
    return id + right_lanes - (id > 0)


def _find_column(network: Network, id: str | None) -> int | None:
    """Returns the column of the lane that a link names, or None if no road has such a lane."""
    right, count = network.right_lanes, len(network.frames[0].directions)
    ids = [str(x) for x in range(-right, count - right + 1) if x]
    return ids.index(id) if id in ids else None


def _frame_road(road: Road, right_lanes: int, columns: int, origin: Sequence[float]) -> Frame:
    s = space_evenly(max(road.length, 1e-3))
    points, headings = road.line(s)
    centres, widths = np.full((len(s), columns), ABSENT), np.zeros((len(s), columns))
    owner = np.maximum(np.searchsorted([x.start for x in road.sections], s, side="right") - 1, 0)
    for number in np.unique(owner):
        section, rows = road.sections[number], np.flatnonzero(owner == number)
        right, left = road.find_edges(section, s[rows])
        cells = np.ix_(rows, np.array([_to_column(id, right_lanes) for id in section.lanes], int))
        centres[cells], widths[cells] = (right + left) / 2, left - right
    directions = np.where((np.arange(columns) < right_lanes) != road.left_hand, 1, -1)
    local = np.stack([points.real - origin[0], points.imag - origin[1]], axis=1)
    return Frame(road.id, float(s[-1]), local, np.unwrap(headings), centres, widths, directions)


def _link_road(network: Network, number: int, road: Road, end: int) -> None:
    """Joins one end of a road to the road that it names, and that road's lanes to it."""
    link = find_link(road, end)
    if link is None or find_junction(road, end) or link.get("elementId") not in network.numbers:
        return
    other = network.find_frame(link.get("elementId", ""))
    contact, frames = END if link.get("contactPoint") == "end" else START, network.frames
    for column in range(len(frames[number].directions)):
        frames[number].exits[end, column].append((other, -contact))
    for lane in road.sections[0 if end == START else -1].lanes.values():
        for linked in lane.element.iterfind(f"link/{TAGS[end]}"):
            if (found := _find_column(network, linked.get("id"))) is not None:
                frames[other].exits[contact, found].append((number, -end))


def _link_directly(network: Network, roads: list[Road], connection: Any) -> None:
    """Joins two roads that meet in a direct junction, which has no roads of its own."""
    names = [connection.get(x) for x in ("incomingRoad", "linkedRoad")]
    if not set(names) <= network.numbers.keys():
        return
    one, other = map(network.find_frame, names)
    contact = END if connection.get("contactPoint") == "end" else START
    junction = find_junction(roads[other], contact)
    end = END if find_junction(roads[one], END) == junction else START
    for link in connection.iterfind("laneLink"):
        for frame, leaves, key, way in (
            (one, end, "from", (other, -contact)),
            (other, contact, "to", (one, -end)),
        ):
            if (x := _find_column(network, link.get(key))) is not None:
                network.frames[frame].exits[leaves, x].append(way)
