"""Reads the places that SUMO's demand names: edges, districts, junctions, points and stops."""

from collections import Counter
from dataclasses import dataclass, replace
from xml.etree.ElementTree import Element

from jaxsim.errors import InputError, unknown_name
from jaxsim.maps.formats.sumo.values import FALSE, TRUE
from jaxsim.reading.xml_values import get_attr
from jaxsim.traffic.demand.sumo_times import read_time
from jaxsim.traffic.demand.sumo_values import LARGEST, to_float

PLATFORMS = ("busStop", "trainStop", "containerStop", "chargingStation", "parkingArea")


@dataclass(frozen=True)
class Waypoint:
    """Names where a trip goes: any of some roads, a junction's roads, or the road at a point."""

    roads: tuple[str, ...] = ()
    junction: str | None = None
    point: tuple[float, float] | None = None  # in the network's coordinates


@dataclass(frozen=True)
class FileStop:
    """Holds a `<stop>` as its file gives it, before it is placed on a map."""

    road: str
    lane: int | None  # as the file numbers it
    position: float | None  # metres, from the end if negative; None is the end
    length: float  # of its platform
    duration: float
    until: float | None

    def shift(self, seconds: float) -> "FileStop":
        """Returns the stop with its `until` so many seconds later."""
        return self if self.until is None else replace(self, until=self.until + seconds)


class Places:
    """Keeps the districts and platforms of all the files. `unsimulated` counts stops not made."""

    def __init__(self, unsimulated: Counter[str]) -> None:
        self._unsimulated = unsimulated
        self._defined: dict[str, dict[str, Element]] = {x: {} for x in ("taz", *PLATFORMS)}
        self._defined["trainStop"] = self._defined["busStop"]

    def define(self, element: Element) -> bool:
        """Keeps an element if it is a place, and returns whether it is."""
        if is_place := element.tag in self._defined:
            self._defined[element.tag][get_attr(element, "id")] = element
        return is_place

    def read_waypoints(self, trip: Element) -> list[Waypoint | None]:
        """Returns where a trip starts, what it passes and where it ends. An end may be None."""
        for key in (f"{side}LonLat" for side in ("from", "via", "to")):
            if key in trip.attrib:
                raise InputError(f"{key} is not supported; make routes with SUMO's duarouter")
        via = [Waypoint((road,)) for road in trip.get("via", "").split()]
        via += [Waypoint(junction=name) for name in trip.get("viaJunctions", "").split()]
        via += [_parse_point(point, "viaXY") for point in trip.get("viaXY", "").split()]
        start = self._read_end(trip, "from", "tazSource")
        return [start, *via, self._read_end(trip, "to", "tazSink")]

    def read_stops(self, owner: Element) -> tuple[FileStop, ...]:
        """Returns the stops of a vehicle or a route, in their order."""
        return tuple(stop for x in owner.findall("stop") if (stop := self._read_stop(x)))

    def _read_end(self, trip: Element, side: str, role: str) -> Waypoint | None:
        if road := trip.get(side, "").strip():
            return Waypoint((road,))
        if point := trip.get(f"{side}XY"):
            return _parse_point(point, f"{side}XY")
        name = trip.get(f"{side}Taz")
        if name in self._defined["taz"]:
            district = self._defined["taz"][name]
            roads = district.get("edges", "").split() + [
                get_attr(x, "id") for x in district.iter(role)
            ]
            if not roads:
                raise InputError(f"taz {name!r} has no edges and no <{role}>")
            return Waypoint(tuple(roads))
        name = name or trip.get(f"{side}Junction")  # SUMO can make a district of each junction
        return Waypoint(junction=name) if name else None

    def _read_stop(self, stop: Element) -> FileStop | None:
        place = stop
        for kind in (kind for kind in PLATFORMS if stop.get(kind)):
            if stop.get(kind) not in self._defined[kind]:
                raise unknown_name(kind, stop.get(kind), self._defined[kind])
            place = self._defined[kind][stop.attrib[kind]]
        road, _, lane = place.get("lane", "").rpartition("_")
        if not (lane.isdecimal() and len(lane) < 10):
            road, lane = get_attr(place, "edge"), ""
        position = place.get("endPos")
        duration, until = read_time(stop.attrib, "duration") or 0.0, read_time(stop.attrib, "until")
        if place.tag == "parkingArea" or stop.get("parking", "").lower() in TRUE:
            self._unsimulated["<stop> that parks, and is not waited at"] += 1
            duration, until = 0.0, None
        elif stop.get("triggered", "false").lower() not in FALSE or "speed" in stop.attrib:
            self._unsimulated["<stop> with a trigger or a speed, which is not waited at"] += 1
            duration, until = 0.0, None
        metres = None if position is None else to_float(position, "endPos", -LARGEST)
        start = to_float(place.get("startPos", position or "0"), "startPos", -LARGEST)
        length = abs(metres - start) if metres is not None and metres * start >= 0 else 0.0
        return FileStop(road, int(lane) if lane else None, metres, length, duration, until)


def _parse_point(written: str, name: str) -> Waypoint:
    if len(parts := written.split(",")) not in (2, 3):
        raise InputError(f"{name}={written!r} is not a point x,y")
    return Waypoint(point=(to_float(parts[0], name, -LARGEST), to_float(parts[1], name, -LARGEST)))
