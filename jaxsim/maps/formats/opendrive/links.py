"""Finds which strip follows which: within a road, from road to road, and through junctions."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import pairwise, product
from xml.etree.ElementTree import Element

import numpy as np

from jaxsim.errors import InputError
from jaxsim.maps.formats.opendrive.roads import Road
from jaxsim.maps.formats.opendrive.strips import NO_WIDTH, Slice, Strip
from jaxsim.maps.formats.opendrive.values import read_enum, read_int
from jaxsim.maps.linking import LONGEST_SEAM
from jaxsim.reading.report import Report
from jaxsim.reading.xml_values import describe, get_attr

START, END = -1, 1  # of a road or a slice; each is also the direction that leaves by it
TAGS = {START: "predecessor", END: "successor"}
MEETING = 0.5  # metres between two lane ends that are linked although the file does not say so
LONGEST_GAP = 100.0  # metres between linked lanes
Face = tuple[Slice, int]  # one end of a slice


def find_link(road: Road, end: int) -> Element | None:
    """Returns the <predecessor> or <successor> at one end of a road, if it has one."""
    return road.element.find(f"link/{TAGS[end]}")


def find_junction(road: Road, end: int) -> str | None:
    """Returns the id of the junction that one end of a road links to, if any."""
    link = find_link(road, end)
    is_junction = link is not None and link.get("elementType") == "junction"
    return link.get("elementId") if link is not None and is_junction else None


class Linker:
    """Fills in the successors and predecessors of strips, and reports faulty links."""

    def __init__(
        self, slices: Mapping[str, list[Slice]], junctions: Sequence[Element], report: Report
    ) -> None:
        self.broken: list[Strip] = []  # those beside a faulty link that was left out
        self._slices, self._junctions, self._report = slices, junctions, report
        self._recorded = {junction.get("id") for junction in junctions}
        self._with_roads = {own[0].road.junction for own in slices.values()}
        self._by_stated_id: dict[str | None, list[list[Slice]]] = {}
        for own in slices.values():
            self._by_stated_id.setdefault(own[0].road.element.get("id"), []).append(own)
        self._unstated: list[tuple[Face, Face]] = []

    def link_all(self) -> None:
        """Makes the links that the file states, and then links the loose lane ends that meet."""
        for slices in self._slices.values():
            road = slices[0].road
            self._link_slices(slices)
            for face in _get_ends(slices, (START, END)):
                with self._dropping("road links", road.name, [face]):
                    self._link_road(face)
        for junction in self._junctions:
            for connection in junction.findall("connection"):
                name = f"{describe(connection)} of {describe(junction)}"
                onward = self._slices.get(connection.get("connectingRoad", ""))
                faces = _get_ends(onward, (START, END)) if onward else []
                with self._dropping("junction connections", name, faces):
                    self._link_connection(junction, connection)
        for one, other in self._unstated:
            self._link_nearby(one, other)
            self._link_nearby(other, one)

    @contextmanager
    def _dropping(self, kind: str, name: str, faces: Sequence[Face]) -> Iterator[None]:
        """Leaves a faulty link out, and notes the strips that may be stranded without it."""
        with self._report.dropping(kind, name):
            try:
                yield
            except InputError:
                self.broken += [strip for piece, _ in faces for strip in piece.strips]
                raise

    def _link_slices(self, slices: list[Slice]) -> None:
        for before, after in pairwise(slices):
            one, other = (before, END), (after, START)
            # A lane runs on through a cut, and through a section that is for the other side only.
            for number, lane in before.section.lanes.items():
                if after.section.lanes.get(number) is lane:
                    self._link_ends(one, number, other, number)
            if before.section is not after.section:
                self._link_stated(one, other)
                self._link_stated(other, one)

    def _link_road(self, own: Face) -> None:
        road, end = own[0].road, own[1]
        if (link := find_link(road, end)) is None:
            return
        name = get_attr(link, "elementId")
        if read_enum(link, "elementType", ("road", "junction"), "road") == "junction":
            if name not in self._recorded and name in self._with_roads:
                what = "junctions with no record, linked by their connecting roads"
                self._report.warnings[what].add(f"junction {name!r}")
            elif name not in self._recorded:  # netconvert writes a dead end in this way
                what = "dead ends, at a link to a junction that has no roads and no record"
                self._report.derived[what].add(f"junction {name!r}")
        elif "elementS" in link.attrib:
            what = "links to the middle of a road, which cars cannot take"
            self._report.warnings[what].add(road.name)
        else:
            self._link_stated(own, self._find_end(link, name, own))

    def _link_connection(self, junction: Element, connection: Element) -> None:
        if "virtual" in (junction.get("type"), connection.get("type")):
            return  # its connecting roads have links of their own
        incoming = get_attr(connection, "incomingRoad")
        onward = connection.get("linkedRoad") or get_attr(connection, "connectingRoad")
        faces = self._find_faces(incoming, (START, END))
        here = [x for x in faces if find_junction(x[0].road, x[1]) == junction.get("id")] or faces
        pairs = [(face, self._find_end(connection, onward, face)) for face in here]
        one, other = min(pairs, key=lambda pair: _measure_apart(*pair))
        for link in connection.findall("laneLink"):
            with self._report.dropping("lane links", other[0].road.name):
                self._link_ends(one, read_int(link, "from"), other, read_int(link, "to"))
        self._unstated.append((one, other))

    def _find_faces(self, road: str, ends: Sequence[int]) -> list[Face]:
        """Returns those ends of every road that has this id in the file."""
        if road not in self._by_stated_id:
            raise InputError(f"road {road!r} is missing")
        return [face for slices in self._by_stated_id[road] for face in _get_ends(slices, ends)]

    def _find_end(self, link: Element, road: str, origin: Face) -> Face:
        """Returns the end of `road` that a link means: its `contactPoint`, or else the nearer."""
        point = link.get("contactPoint", "").strip().lower()
        faces = self._find_faces(road, {"start": (START,), "end": (END,)}.get(point, (START, END)))
        faces = [x for x in faces if x[0] is not origin[0] or x[1] != origin[1]] or faces
        return faces[0] if len(faces) == 1 else min(faces, key=lambda x: _measure_apart(origin, x))

    def _link_stated(self, own: Face, other: Face) -> None:
        for number, lane in own[0].section.lanes.items():
            if own[0].section is other[0].section or other[0].section.lanes.get(number) is not lane:
                for link in lane.element.findall(f"link/{TAGS[own[1]]}"):
                    with self._report.dropping("lane links", own[0].road.name):
                        self._link_ends(own, number, other, read_int(link, "id"))
        self._unstated.append((own, other))

    def _link_ends(self, one: Face, lane: int, other: Face, other_lane: int) -> None:
        """Links two lane ends that meet, in whichever directions they are driven."""
        ours, theirs = list(_find_at(one, lane)), list(_find_at(other, other_lane))
        for (face, number), strips in (((one, lane), theirs), ((other, other_lane), ours)):
            if strips and number not in face[0].section.lanes:
                where = f"lane {number} of {face[0].road.name}"
                self._report.warnings["links to a lane that is not there, left out"].add(where)
        for a, b in product(ours, theirs):
            leaves, arrives = a.direction == one[1], b.direction != other[1]
            if leaves == arrives:
                self._add_link(*((a, b) if leaves else (b, a)))
            elif not (a.lane.two_way or b.lane.two_way):
                what = "links between lanes that run in opposite directions, left out"
                self._report.warnings[what].add(a.road.name)

    def _link_nearby(self, one: Face, other: Face) -> None:
        """Links the lanes of linked roads or sections that meet and would otherwise both end."""
        ending = [x for x in _find_at(one) if x.direction == one[1] and not x.successors]
        starting = [x for x in _find_at(other) if x.direction != other[1] and not x.predecessors]
        for a, b in product(ending, starting):
            if measure_gap(a, b) < MEETING and not (a.successors or b.predecessors):
                self._add_link(a, b)
                self._report.derived["links between lanes whose ends meet"].add(a.road.name)

    def _add_link(self, source: Strip, target: Strip) -> None:
        if target in source.successors:
            return
        if (metres := measure_gap(source, target)) > LONGEST_GAP:
            cause = (
                f"lane {source.lane.id} of {source.road.name} ends {metres:.6g} m from "
                f"its successor, lane {target.lane.id} of {target.road.name}"
            )
            self._report.drop("lane links", source.road.name, cause)
            self.broken += [source, target]
            return
        if metres >= LONGEST_SEAM:
            what = f"gaps of {LONGEST_SEAM:g} m or more between linked lanes, bridged"
            self._report.warnings[what].add(source.road.name)
        source.successors.append(target)
        target.predecessors.append(source)


def measure_gap(source: Strip, target: Strip) -> float:
    """Returns the metres from the end of `source` to the start of `target`."""
    return float(np.hypot(*(target.course[0, :2] - source.course[-1, :2])))


def _get_ends(slices: list[Slice], ends: Sequence[int]) -> list[Face]:
    return [(slices[0 if end == START else -1], end) for end in ends]


def _find_at(face: Face, lane: int | None = None) -> Iterator[Strip]:
    """Yields the strips that have a width at this end, since an end with none links to nothing."""
    for strip in face[0].strips:
        width = strip.widths[-1 if strip.direction == face[1] else 0]
        if lane in (None, strip.lane.id) and width > NO_WIDTH:
            yield strip


def _measure_apart(*faces: Face) -> float:
    """Returns the metres between the ends of two roads' reference lines."""
    first, second = (
        piece.road.line(np.array([0.0 if end == START else piece.road.length]))[0][0]
        for piece, end in faces
    )
    return abs(first - second)
