"""Reads what additional files do to the lanes: speed signs and closures."""

from collections.abc import Iterator
from dataclasses import replace
from math import inf
from xml.etree.ElementTree import Element

from jaxsim.errors import blaming, unknown_name
from jaxsim.maps.formats.sumo.additional import Additional
from jaxsim.maps.formats.sumo.layout import FileLane
from jaxsim.maps.formats.sumo.permissions import VEHICLE_CLASSES, find_barred
from jaxsim.maps.formats.sumo.values import TRUE, parse_time
from jaxsim.maps.graph import Lane
from jaxsim.maps.rules import Closure, LimitChange
from jaxsim.reading.checks import as_number
from jaxsim.reading.limits import MAX_SPEED
from jaxsim.reading.report import Report
from jaxsim.reading.xml_values import get_attr, get_number, naming

CLOSINGS = ("closingReroute", "closingLaneReroute")
UNSIMULATED = ("calibrator", "vaporizer")
# The map's reader deals with these, so the reader of demand has nothing to say about them.
MAP_ELEMENTS = ("tlLogic", "WAUT", "wautJunction", "variableSpeedSign", "rerouter", *UNSIMULATED)


class Roadworks:
    """Reads the signs and closures, and puts those that are in force at `begin` on `lanes`."""

    def __init__(
        self,
        lanes: list[Lane],
        file_lanes: list[FileLane],
        additional: Additional,
        vehicle_class: str,
        begin: float,
        report: Report,
    ) -> None:
        self._lanes, self._begin, self._report = lanes, begin, report
        index = {lane.id: position for position, lane in enumerate(lanes)}
        # A name that the file has is known even if its lanes are not in the graph.
        self._named: dict[str, dict[str, list[int]]] = {"lane": {}, "edge": {}}
        for lane in file_lanes:
            for kind, name in (("lane", lane.id), ("edge", lane.edge.get("id", ""))):
                kept = self._named[kind].setdefault(name, [])
                kept += [index[lane.id]] if lane.id in index else []
        changes: list[LimitChange] = []
        closures: list[Closure] = []
        for file, element in additional:
            with blaming(file), naming(element):
                if element.tag == "variableSpeedSign":
                    changes += self._read_sign(element)
                elif element.tag == "rerouter":
                    closures += self._read_rerouter(element)
                elif element.tag in UNSIMULATED:
                    self._note(element.tag, element)
        changes.sort(key=lambda change: change.time)
        self.limit_changes = tuple(change for change in changes if change.time > begin)
        self.closures = tuple(closure for closure in closures if closure.end > begin)

        for change in changes[: len(changes) - len(self.limit_changes)]:
            signed, limit = lanes[change.lane], change.speed_limit
            lower = tuple((name, min(own, limit)) for name, own in signed.class_limits)
            lanes[change.lane] = replace(signed, speed_limit=limit, class_limits=lower)
        for closure in self.closures:
            if closure.begin > begin:
                kind = "closures that begin during the run, which only a demand's vehicles heed"
                report.warnings[kind].update(lanes[x].road for x in closure.lanes)
            elif vehicle_class not in closure.open_to:
                for position in closure.lanes:
                    lanes[position] = replace(lanes[position], closed=True)

    def _find(self, kind: str, names: str) -> Iterator[int]:
        for name in names.split():
            if name not in self._named[kind]:
                raise unknown_name(kind, name, self._named[kind])
            yield from self._named[kind][name]

    def _note(self, tag: str, owner: Element) -> None:
        name = owner.get("id", "?")
        self._report.warnings[f"<{tag}> elements, which are not simulated"].add(name)

    def _read_sign(self, sign: Element) -> Iterator[LimitChange]:
        if sign.get("file"):
            self._note("variableSpeedSign file=…", sign)
        for lane in self._find("lane", get_attr(sign, "lanes")):
            for step in sign.findall("step"):
                speed = as_number("its speed", get_number(step, "speed", -1), MAX_SPEED)
                limit = self._lanes[lane].speed_limit if speed < 0 else speed  # -1 lifts the sign
                yield LimitChange(parse_time(get_attr(step, "time"), "time"), lane, limit)

    def _read_rerouter(self, rerouter: Element) -> Iterator[Closure]:
        if rerouter.get("off", "").lower() in TRUE:
            return
        if rerouter.get("file") or rerouter.find("include") is not None:
            self._note("rerouter file=…", rerouter)
        edges = get_attr(rerouter, "edges").replace(";", " ")
        signed = tuple(dict.fromkeys(self._lanes[x].road for x in self._find("edge", edges)))
        for interval in rerouter.findall("interval"):
            begin = parse_time(interval.get("begin", "0"), "begin")
            end = parse_time(interval.attrib["end"], "end") if "end" in interval.attrib else inf
            for rule in interval:
                if rule.tag not in CLOSINGS:
                    self._note(rule.tag, rerouter)
                    continue
                is_lane = rule.tag == "closingLaneReroute"
                by_class = bool(rule.get("allow") or rule.get("disallow"))
                shut = find_barred([rule], VEHICLE_CLASSES) if by_class else set(VEHICLE_CLASSES)
                shut -= {"authority", "ignoring"} if is_lane and not by_class else set()
                yield Closure(
                    lanes=tuple(self._find("lane" if is_lane else "edge", get_attr(rule, "id"))),
                    begin=begin,
                    end=end,
                    open_to=tuple(name for name in VEHICLE_CLASSES if name not in shut),
                    signed_on=signed,
                    barred=is_lane or by_class,
                    heeded=get_number(rerouter, "probability", 1.0),
                )
