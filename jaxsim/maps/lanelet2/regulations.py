"""Lanelet2's regulatory elements: lights, signs, speed limits and right of way."""

import re
from dataclasses import dataclass, field

from jaxsim.errors import InputError
from jaxsim.maps.lanelet2.elements import Elements, Relation
from jaxsim.maps.lanelet2.tags import flag, speed
from jaxsim.maps.lanelets import Light, Report, Rule, signs
from jaxsim.maps.polyline import Points

# Autoware's, which guide its own planner or repeat what lanelets say.
ADVISORY = {
    *("crosswalk", "road_marking", "detection_area", "no_stopping_area", "no_parking_area"),
    *("speed_bump", "bus_stop_area", "roundabout"),
}
SIGN_NAMES = {"stop_sign": "206", "yield_sign": "205"}
SPEED_SIGNS = {"274": 30, "274.1": 30, "274.1-20": 20, "310": 50}  # km/h, unless the code has it


@dataclass
class Regulations:
    """All that one lanelet's regulatory elements say."""

    speed_limits: list[float] = field(default_factory=list)
    yields_to: list[str] = field(default_factory=list)
    lights: list[Light] = field(default_factory=list)
    codes: set[str] = field(default_factory=set)  # of signs
    light_lines: list[Points] = field(default_factory=list)
    sign_lines: list[Points] = field(default_factory=list)

    def rule(self) -> Rule | None:
        rule = Rule(
            lines=tuple(self.light_lines if self.lights else self.sign_lines),
            lights=tuple(self.lights),
            stop=bool(self.codes & signs.STOP),
            rank=signs.rank(self.codes),
        )
        return rule if rule.halts or rule.rank else None


def read_regulations(
    lanelets: list[Relation], elements: Elements, report: Report
) -> dict[str, Regulations]:
    found = {lanelet.id: Regulations() for lanelet in lanelets}
    users: dict[str, list[str]] = {}
    for lanelet in lanelets:
        for element in elements.relations_of(lanelet, "regulatory_element"):
            users.setdefault(element.id, []).append(lanelet.id)
    for element in elements.relations.values():
        if element.id not in users and element.tags.get("type") != "regulatory_element":
            continue
        kind = element.tags.get("subtype", "")
        # These two name their lanelets, which do not always name them in return.
        by_role = kind in ("right_of_way", "all_way_stop")
        names = (
            [lanelet.id for lanelet in elements.relations_of(element, "yield")]
            if by_role
            else users.get(element.id, [])
        )
        ruled = [found[name] for name in names if name in found]
        if kind in ADVISORY:
            report.ignored[f"regulatory elements {kind!r}"].add(element.id)
        elif not ruled:
            report.ignored["regulatory elements of no lanelet that is driven"].add(element.id)
        elif flag(element.tags, "dynamic", element.name):
            report.warnings["dynamic regulatory elements, which are not obeyed"].add(element.id)
        elif by_role or kind in ("traffic_light", "traffic_sign", "speed_limit"):
            for regulations in ruled:
                _apply(kind, element, regulations, elements, report)
        else:
            report.warnings[f"regulatory elements {kind!r}, which are not obeyed"].add(element.id)
    return found


def _apply(
    kind: str, element: Relation, to: Regulations, elements: Elements, report: Report
) -> None:
    lines = [elements.points(way)[:, :2] for way in elements.ways_of(element, "ref_line")]
    lines = [line for line in lines if len(line) > 1]
    if kind == "traffic_light":
        to.lights.append(Light(id=element.id))
        to.light_lines += lines
        return
    shown = [way.tags.get("subtype", "") for way in elements.ways_of(element, "refers")]
    shown = [element.tags["sign_type"]] if "sign_type" in element.tags else shown
    if kind == "speed_limit" and shown and shown[0][:1].isdigit():
        to.speed_limits.append(speed(shown[0], element.name))
        return
    codes = set(map(_code, shown))
    if kind == "all_way_stop":
        codes = {SIGN_NAMES["stop_sign"]}
    elif kind == "right_of_way":
        to.yields_to += [first.id for first in elements.relations_of(element, "right_of_way")]
        codes &= signs.STOP  # it refers to the signs of both roads
    elif kind == "speed_limit" and not shown:
        raise InputError(f"{element.name} has neither a sign nor a sign_type")
    for code in sorted(codes):
        if limit := _sign_speed(code):
            to.speed_limits.append(limit)
        elif kind == "speed_limit" or code in signs.SPEED_LIMIT:
            report.warnings["speed signs whose limit is not known"].add(element.id)
        else:
            to.codes.add(code)
            signs.note_unused(code, element.id, report)
    if codes & signs.STOP:
        to.sign_lines += lines


def _code(subtype: str) -> str:
    """A sign's national code, from a subtype such as `de274_1` or `usR1-1`."""
    return SIGN_NAMES.get(subtype) or re.sub(r"^(de|us)(?=\d|R)", "", subtype).replace("_", ".")


def _sign_speed(code: str) -> float | None:
    if match := re.fullmatch(r"274-(\d{1,3})", code):
        return int(match[1]) / 3.6
    return SPEED_SIGNS[code] / 3.6 if code in SPEED_SIGNS else None
