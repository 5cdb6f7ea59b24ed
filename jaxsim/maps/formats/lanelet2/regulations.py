"""Lanelet2's regulatory elements: lights, signs, speed limits and right of way."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import shapely

from jaxsim.errors import InputError
from jaxsim.maps.formats.lanelet2.bounds import Strip
from jaxsim.maps.formats.lanelet2.elements import Elements, Relation, Way
from jaxsim.maps.formats.lanelet2.tags import read_flag
from jaxsim.maps.formats.lanelets.lanelet import CENTRE, Light, Rule
from jaxsim.maps.formats.lanelets.signs import (
    GIVE_WAY,
    PRIORITY,
    SPEED_LIMIT,
    STOP,
    ZONES,
    Signs,
    note_unused,
)
from jaxsim.maps.formats.lanelets.speeds import KMH, parse_speed
from jaxsim.reading.polyline import Points
from jaxsim.reading.report import Report

# These elements of Autoware's guide its own planner, or repeat what lanelets say.
ADVISORY = {
    *("crosswalk", "road_marking", "detection_area", "no_stopping_area", "no_parking_area"),
    *("speed_bump", "bus_stop_area", "roundabout"),
}
BY_ROLE = ("right_of_way", "all_way_stop")  # their lanelets do not always name them in return
SIGN_NAMES = {"stop_sign": "206", "yield_sign": "205", "de274": "274-30"}
NEAR_END = 5.0  # metres; a limit that begins or ends this near a lanelet's end does so there


@dataclass
class Regulations:
    """All that one lanelet's regulatory elements say."""

    signs: Signs
    yields_to: list[str] = field(default_factory=list)
    lights: list[Light] = field(default_factory=list)
    light_lines: list[Points] = field(default_factory=list)
    sign_lines: list[Points] = field(default_factory=list)

    def to_rule(self) -> Rule | None:
        """Returns what holds at the stop line, which is that of the lights if there are any."""
        lines = self.light_lines if self.lights else self.sign_lines
        return self.signs.to_rule(tuple(self.lights), tuple(lines))


@dataclass
class RegulationReader:
    """Reads regulatory elements. One holds even if members are missing: a light stays a light."""

    elements: Elements
    strips: Mapping[str, Strip]  # of the lanelets that are driven
    user: str
    unit: float  # of a `sign_type` that is a bare number
    report: Report

    def read(self) -> dict[str, Regulations]:
        """Returns the regulations of each lanelet that is driven, by its id."""
        relations, report = self.elements.relations, self.report
        found = {name: Regulations(Signs(self.user)) for name in self.strips}
        users: dict[str, list[str]] = {}
        for name in self.strips:
            for member in self._get_members(relations[name], "regulatory_element", "relation"):
                users.setdefault(member, []).append(name)
        for element in relations.values():
            if element.id not in users and element.tags.get("type") != "regulatory_element":
                continue
            kind, names = element.tags.get("subtype", ""), users.get(element.id, [])
            if kind in BY_ROLE:
                names = [x for x in self._get_members(element, "yield", "relation") if x in found]
            if kind in ADVISORY:
                report.ignored[f"regulatory elements {kind!r}"].add(element.id)
            elif not names:
                report.ignored["regulatory elements of no lanelet that is driven"].add(element.id)
            elif read_flag(element, "dynamic", report):
                report.warnings["dynamic regulatory elements, which are not obeyed"].add(element.id)
            elif kind in (*BY_ROLE, "traffic_light", "traffic_sign", "speed_limit"):
                with report.dropping("regulatory elements", element.id):
                    for name in names:
                        self._apply(kind, element, self.strips[name], found[name])
            else:
                kind = f"regulatory elements {kind!r}, which are not obeyed"
                report.warnings[kind].add(element.id)
        return found

    def _apply(self, kind: str, element: Relation, strip: Strip, to: Regulations) -> None:
        lines = [line for _, line in self._get_lines(element, "ref_line") if len(line) > 1]
        if kind == "traffic_light":
            to.lights.append(Light(id=element.id))
            to.light_lines += lines
            return
        shown: dict[str, float | None]
        if kind == "all_way_stop":
            shown = {SIGN_NAMES["stop_sign"]: None}
        elif kind == "right_of_way":
            to.yields_to += self._get_members(element, "right_of_way", "relation")
            shown = dict.fromkeys(self._find_yield_sign(element, strip))
        else:
            shown = self._read_signs(kind, element)
        to.signs.add_post(element.id, shown, self.report)
        if shown.keys() & STOP:
            to.sign_lines += lines
        if kind == "speed_limit":
            lines += [line for _, line in self._get_lines(element, "cancel_line") if len(line) > 1]
            if _crosses_midway(lines, strip):
                outcome = "speed limits for part of a lanelet, which hold for all of it"
                self.report.warnings[outcome].add(element.id)

    def _read_signs(self, kind: str, element: Relation) -> dict[str, float | None]:
        """Returns the signs of a `traffic_sign` or `speed_limit`, with the speeds on them."""
        ways = (self.elements.ways[name] for name in self._get_members(element, "refers", "way"))
        subtypes = [way.tags.get("subtype", "") for way in ways]
        subtypes = [element.tags["sign_type"]] if element.tags.get("sign_type") else subtypes
        if not any(subtypes):
            raise InputError(f"{element.name} has neither a sign nor a sign_type")
        if kind == "speed_limit" and not subtypes[0][:1].isalpha():
            return {"274": parse_speed(subtypes[0], element.name, self.unit)}
        shown = dict(map(_parse_sign, subtypes))
        if kind == "speed_limit" and not shown.keys() & {*SPEED_LIMIT, *ZONES}:
            raise InputError(f"{element.name}: {subtypes[0]!r} is no speed sign that is known")
        return shown

    def _find_yield_sign(self, element: Relation, strip: Strip) -> list[str]:
        """Returns the nearest stop or give-way sign, as an element refers to those of every arm."""
        found = []
        for way, line in self._get_lines(element, "refers"):
            code, _ = _parse_sign(way.tags.get("subtype", ""))
            if code in STOP | GIVE_WAY and len(line):
                found.append((np.hypot(*(line - strip.ribs[-1, CENTRE, :2]).T).min(), code))
            elif code not in PRIORITY:
                note_unused(code, element.id, self.report)
        return [min(found)[1]] if found else []

    def _get_lines(self, element: Relation, role: str) -> list[tuple[Way, Points]]:
        found = []
        for way in (self.elements.ways[name] for name in self._get_members(element, role, "way")):
            with self.report.dropping("ways", way.id):
                found.append((way, self.elements.get_points(way)[:, :2]))
        return found

    def _get_members(self, owner: Relation, role: str, kind: str) -> list[str]:
        known = self.elements.ways if kind == "way" else self.elements.relations
        names = [member[2] for member in owner.members if member[:2] == (role, kind)]
        for name in names:
            if name not in known:
                cause = f"{owner.name} names {kind} {name!r} as {role!r}, which is missing"
                self.report.drop("references", f"{owner.id}>{name}", cause)
        return [name for name in dict.fromkeys(names) if name in known]


def _parse_sign(subtype: str) -> tuple[str, float | None]:
    """Returns the national code and the speed of a subtype such as `de274-70` or `usR1-1`."""
    code = SIGN_NAMES.get(subtype) or re.sub(r"^[a-z]{2}(?=[A-Zr]?\d)", "", subtype)
    code = code.replace("_", ".")
    if match := re.fullmatch(r"(274|274\.1)-(\d{1,3})", code):
        return match[1], int(match[2]) * KMH
    return code, None


def _crosses_midway(lines: list[Points], strip: Strip) -> bool:
    path = shapely.LineString(strip.ribs[:, CENTRE, :2])
    points = shapely.get_coordinates(path.intersection(shapely.MultiLineString(lines)))
    along = shapely.line_locate_point(path, shapely.points(points))
    return bool(((along > NEAR_END) & (along < path.length - NEAR_END)).any())
