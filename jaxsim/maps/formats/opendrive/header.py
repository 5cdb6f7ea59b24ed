"""Reads what a file's <header> says about all its roads."""

from xml.etree.ElementTree import Element

from jaxsim.maps.formats.opendrive.countries import get_limit, read_country
from jaxsim.maps.formats.opendrive.values import Records, read_speed
from jaxsim.reading.limits import MAX_COORDINATE, MAX_HEIGHT
from jaxsim.reading.report import Report
from jaxsim.reading.xml_values import get_number


class Header:
    """Holds the offset of a file's roads, and the default rules for its roads and signals."""

    def __init__(self, root: Element, report: Report) -> None:
        records = Records(report, "the header")
        offsets = records.read(root.findall("header/offset"), _read_offset)
        # A point of the file is turned by `heading` about (0, 0), and then moved.
        self.shift, self.heading, self.height = offsets[0] if offsets else (0j, 0.0, 0.0)
        self.kerb_side_first: set[str] = set()  # types of road whose junctions have no major road
        self._limits: dict[str, float] = {}
        for rules in root.iterfind("header/defaultRegulations/roadRegulations"):
            kind = rules.get("type", "unknown")
            maxima = rules.findall("semantics/speed[@type='maximum']")
            speeds = records.read(maxima, lambda x: read_speed(x, "value", "km/h"))
            if limits := list(filter(None, speeds)):
                self._limits[kind] = min(limits)
            if rules.find("semantics/priority[@type='priorityToTheRightRule']") is not None:
                self.kerb_side_first.add(kind)
        self._semantics = {
            _read_code(rules): rules.findall("semantics/*")
            for rules in root.iterfind("header/defaultRegulations/signalRegulations")
        }

    def get_stated(self, road_type: str) -> float | None:
        """Returns the header's limit for a type of road. That for "town" covers its subtypes."""
        general = "town" if road_type.startswith("town") else road_type
        if road_type in self._limits or general not in self._limits:
            return self._limits.get(road_type)
        is_slower = get_limit(road_type) < get_limit(general)
        return None if is_slower else self._limits[general]

    def find_limit(self, road_type: str, owner: Element) -> float:
        """Returns the limit on a type of road, in the country that `owner` names."""
        return self.get_stated(road_type) or get_limit(road_type, read_country(owner))

    def get_semantics(self, signal: Element) -> list[Element]:
        """Returns a signal's own <semantics>, or else those that the header gives its type."""
        general = self._semantics.get((signal.get("type"), "-1"), [])
        return signal.findall("semantics/*") or self._semantics.get(_read_code(signal), general)


def _read_offset(element: Element) -> tuple[complex, float, float]:
    x, y = (get_number(element, name, 0.0, MAX_COORDINATE) for name in "xy")
    return complex(x, y), get_number(element, "hdg", 0.0), get_number(element, "z", 0.0, MAX_HEIGHT)


def _read_code(element: Element) -> tuple[str | None, str]:
    subtype = element.get("subtype") or element.get("subType") or "-1"
    return element.get("type"), "-1" if subtype == "none" else subtype
