"""Reads a road as the file gives it: a reference line, and sections of lanes beside it."""

from bisect import bisect_right
from dataclasses import dataclass
from itertools import pairwise
from xml.etree.ElementTree import Element

import numpy as np
from jaxtyping import Float

from jaxsim.errors import InputError, PastLimit
from jaxsim.maps.formats.opendrive import lane_use, values
from jaxsim.maps.formats.opendrive.courses import Courses
from jaxsim.maps.formats.opendrive.header import Header
from jaxsim.maps.formats.opendrive.reference_line import Places, ReferenceLine
from jaxsim.maps.formats.opendrive.values import Records, Steps, Values
from jaxsim.reading.limits import MAX_ABREAST, MAX_HEIGHT, MAX_WIDTH
from jaxsim.reading.report import Report
from jaxsim.reading.xml_values import get_number, naming

FURTHEST_OFFSET = 1000.0  # metres
OVERRUN = 1.0  # metres by which rounding may put a section outside its road
Edges = Float[np.ndarray, "points lanes"]


class FileLane:
    """Holds a <lane>: its width, access, marks and speed along the road, and its direction."""

    def __init__(
        self, element: Element, start: float, vehicle_class: str, records: Records
    ) -> None:
        self.element, self.id = element, values.read_int(element, "id")
        self.type = lane_use.read_type(element)
        self.is_open = lane_use.read_access(element, start, vehicle_class, records)
        self.by_border = element.find("width") is None and element.find("border") is not None
        sizes = element.findall("border" if self.by_border else "width")
        self.size = records.read_cubics(sizes, "sOffset", start)
        self.has_size = self.size.is_stated
        self.by_border &= self.has_size
        self.marks = lane_use.read_marks(element, start, records)
        limits = records.read(
            element.findall("speed"),
            lambda x: (start + get_number(x, "sOffset", 0.0), values.read_speed(x)),
        )
        self.speed: Steps[float | None] = Steps(None, limits)
        direction = records.read_enum(element, "direction", ("standard", "reversed", "both"))
        self.two_way = direction == "both" or self.type == "bidirectional"
        self.reversed = direction == "reversed"
        # RoadRunner's own record, which is all that tells the driving side in its older files.
        vector = element.find("userData/vectorLane")
        travel = None if vector is None or direction else vector.get("travelDir")
        self.travel = {"forward": 1, "backward": -1}.get(travel or "")


@dataclass(frozen=True, eq=False)
class Section:
    """Holds the lanes of a <laneSection>, and the stretch of the road that it covers."""

    start: float
    end: float
    lanes: dict[int, FileLane]  # from right to left, without the centre


class Road:
    """Holds a <road>: its reference line, profiles, types, speeds and lane sections."""

    def __init__(
        self, element: Element, id: str, header: Header, vehicle_class: str, report: Report
    ) -> None:
        self.element, self.id, self.name = element, id, f"road {id!r}"
        junction = element.get("junction", "-1").strip()
        self.junction = None if junction in ("-1", "") else junction
        records = Records(report, self.name)
        self.length = 0.0
        with report.dropping("'length' attributes", self.name):
            self.length = values.read_length(element)
        with naming(element):
            self.line = ReferenceLine(element, header.shift, header.heading)
            self.length = self.length or float(self.line.starts[-1] + self.line.lengths[-1])
            layers = [x for x in element.findall("lanes") if x.get("layer") != "temporary"]
            self.sections = self._read_sections(layers[0], vehicle_class, records) if layers else []
            if not self.sections:
                raise InputError("it has no <laneSection> along its length")
        self.offset = records.read_cubics(layers[0].findall("laneOffset"))
        self.elevation = records.read_cubics(element.findall("elevationProfile/elevation"))
        self.roll = records.read_cubics(element.findall("lateralProfile/superelevation"))
        self._height = header.height
        types = records.read(element.findall("type"), lambda x: (get_number(x, "s", 0.0), x))
        self.type = Steps(Element("type"), types)
        limits = [
            (s, records.read(x.findall("speed"), values.read_speed) or [None]) for s, x in types
        ]
        self.speed: Steps[float | None] = Steps(None, [(s, own[0]) for s, own in limits])
        self._rule = records.read_enum(element, "rule", ("RHT", "LHT"))
        lanes = [x for section in self.sections for x in section.lanes.values() if x.travel]
        keeps_left = {x.travel == np.sign(x.id) for x in lanes if x.type in lane_use.ROADWAY}
        self.left_hand = self._rule == "LHT" if self._rule else keeps_left == {True}

    def _read_sections(self, lanes: Element, vehicle_class: str, records: Records) -> list[Section]:
        def place(element: Element) -> tuple[float, Element]:
            if not -OVERRUN <= (s := get_number(element, "s")) <= self.length + OVERRUN:
                raise InputError(f"one starts at s={s:g}, off its road of {self.length:g} m")
            return s, element

        placed = sorted(records.read(lanes.findall("laneSection"), place), key=lambda x: x[0])
        sections: list[Section] = []
        for (start, element), (end, _) in pairwise([*placed, (self.length, lanes)]):
            found: dict[int, FileLane] = {}
            for side, sign in (("left", 1), ("right", -1)):
                if sections and element.get("singleSide") == "true" and element.find(side) is None:
                    found |= {id: x for id, x in sections[-1].lanes.items() if id * sign > 0}
            # A lane's id tells its side, wherever the file lists it.
            own = element.findall("left/lane") + element.findall("right/lane")
            if len(own) > MAX_ABREAST:
                raise PastLimit(f"it has {len(own)} lanes abreast; the limit is {MAX_ABREAST}")
            for lane in (FileLane(x, start, vehicle_class, records) for x in own):
                if lane.id and found.setdefault(lane.id, lane) is not lane:
                    records.drop(lane.element, f"two have the id {lane.id} at s={start:g}")
            sections.append(Section(start, max(start, end), dict(sorted(found.items()))))
        return sections

    def find_section(self, s: float) -> Section:
        """Returns the section that covers the distance `s`."""
        return self.sections[max(bisect_right(self.sections, s, key=lambda x: x.start) - 1, 0)]

    def get_directions(self, lane: FileLane) -> tuple[int, ...]:
        """Returns how a lane is driven: 1 along the reference line, -1 against it, or both."""
        if lane.travel and not (self._rule or lane.two_way):
            return (lane.travel,)
        along = ((lane.id < 0) != self.left_hand) != lane.reversed
        return (1, -1) if lane.two_way else (1,) if along else (-1,)

    def find_edges(self, section: Section, s: Values) -> tuple[Edges, Edges]:
        """Returns each lane's right and left edge, in metres to the left of the reference line."""
        centre, found = self.offset(s), {}
        for side in (1, -1):
            inner = centre
            for lane in [x for x in section.lanes.values() if x.id * side > 0][::side]:
                size = lane.size(s)
                if lane.by_border:  # files differ on the sign of a border on the right
                    size = np.abs(size) - side * (inner - centre)
                outer = inner + side * np.maximum(size, 0)
                found[lane.id] = (inner, outer)[::side]
                inner = outer
        edges = np.array([found[id] for id in section.lanes]).reshape(-1, 2, len(s))
        if not np.abs(edges).max(initial=0) <= FURTHEST_OFFSET:
            raise InputError(f"its lanes lie over {FURTHEST_OFFSET:g} m from its reference line")
        return edges[:, 0].T, edges[:, 1].T

    def place(self, s: Values, t: Values) -> Places:
        """Returns the points `s` metres along the reference line and `t` to the left of it."""
        points, headings = self.line(s)
        return points + 1j * t * np.exp(1j * headings)

    def trace_lanes(self, section: Section, columns: list[int], s: Values) -> Courses:
        """Returns the lanes' courses at `s`. Banking changes a lane's height, but not its width."""
        right, left = (edge[:, columns] for edge in self.find_edges(section, s))
        points, headings = self.line(s)
        t = (right + left) / 2
        centres = points[:, None] + 1j * t * np.exp(1j * headings)[:, None]
        heights = self._height + self.elevation(s)[:, None] + t * np.sin(self.roll(s))[:, None]
        if (left - right).max() > MAX_WIDTH:
            raise InputError(f"it has a lane that is over {MAX_WIDTH:g} m wide")
        if np.abs(heights).max() > MAX_HEIGHT:
            raise InputError(f"its <elevation> is beyond ±{MAX_HEIGHT:g} m")
        return np.stack([centres.real, centres.imag, heights, left - right], axis=-1)
