"""Reads SUMO demand from route, trip and additional files."""

import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from operator import attrgetter, index
from pathlib import Path
from random import Random
from xml.etree.ElementTree import Element

from jaxsim.errors import InputError, PastLimit, blaming
from jaxsim.files import FileName, as_paths
from jaxsim.maps.formats.sumo.additional import read_elements
from jaxsim.maps.formats.sumo.roadworks import MAP_ELEMENTS
from jaxsim.maps.graph import LaneGraph
from jaxsim.reading.limits import MAX_TIME, MAX_VEHICLES
from jaxsim.reading.xml_values import describe
from jaxsim.traffic.demand.records import DemandOptions, Departure
from jaxsim.traffic.demand.sumo_catalogue import locate_error
from jaxsim.traffic.demand.sumo_places import FileStop, Places
from jaxsim.traffic.demand.sumo_placing import PLACING, Placer, Placing, read_placing
from jaxsim.traffic.demand.sumo_routes import FileRoute, Routes
from jaxsim.traffic.demand.sumo_times import RATES, Flow, read_flow, read_time
from jaxsim.traffic.demand.sumo_types import FileType, Types
from jaxsim.traffic.demand.sumo_values import Attributes, Choice

VEHICLES = ("vehicle", "trip", "flow")
TRIGGERED = ("triggered", "containerTriggered", "split")  # departures that wait for something else
# Elements that only measure or decorate, and attributes that are read or cannot change a drive.
NO_EFFECT = re.compile(
    "param|location|type|pol?[yi]|(edge|lane)Data|e[123]Detector|(instantI|i)nductionLoop"
    "|(laneArea|entryExit)Detector|(route|vType)Probe|timedEvent"
)
UNDERSTOOD = re.compile(
    f"id|type|route|depart|begin|end|number|{'|'.join((*RATES, *PLACING))}|viaJunctions"
    "|(from|via|to)(Taz|Junction|XY|LonLat)?|color|line|(person|container)Number"
    "|(depart|arrival)PosLat|arrival|routeLength|{.*"
)


@dataclass(frozen=True, slots=True)
class Entry:
    """Holds a vehicle, a trip or a flow as its file gives it."""

    file: Path
    tag: str
    id: str
    begin: float | None  # None is whenever the run begins
    flow: Flow | None
    types: Choice[FileType | None]
    routes: Choice[FileRoute]
    stops: tuple[FileStop, ...]
    placing: Placing


class DemandFiles:
    """Holds what the files ask for, and turns it into departures on a map."""

    def __init__(self, entries: Sequence[Entry], options: DemandOptions) -> None:
        self._entries, self._options = tuple(entries), options
        self.unroutable = 0  # vehicles that the last call of `departures` left out
        used = {kind for types in {entry.types for entry in entries} for kind in types.options}
        self.vehicle_classes = tuple(sorted({kind.type.vehicle_class for kind in used if kind}))
        # The `begin` of a flow counts, even if chance decides when its first vehicle comes.
        self.first_departure: float | None = min((x.begin or 0.0 for x in entries), default=None)

    def draw_departures(
        self,
        graph: LaneGraph,
        begin: float,
        end: float | None,
        seed: int = 0,
        origin: Sequence[float] = (0.0, 0.0),
    ) -> list[Departure]:
        """Returns the vehicles from `begin` until just before `end`, in order of time.

        `origin` is what was taken off the file's coordinates to give the graph's.
        """
        if not 0 <= begin <= MAX_TIME or not (end is None or begin <= end):
            raise InputError(f"demand needs 0 <= begin <= end, not begin={begin} and end={end}")
        end = None if end is None or end > MAX_TIME else float(end)
        random = Random(index(seed))
        placer, found, faults = Placer(graph, origin, random), [], []
        for entry, name, time, kind in self._draw_vehicles(float(begin), end, random):
            route = entry.routes.draw(random)
            # A flow's timetable is that of its first vehicle, and moves on with each.
            due = entry.begin if entry.flow and entry.begin is not None else time
            stops = tuple(stop.shift(-due) for stop in (*route.stops, *entry.stops))
            try:
                found.append(placer.place(name, time, kind, route, stops, entry.placing))
            except InputError as error:
                faults.append(locate_error(error, entry.file, f"{entry.tag} {entry.id!r}"))
                if isinstance(error, PastLimit) or not self._options.ignore_route_errors:
                    raise faults[-1] from None
        self.unroutable = len(faults)
        if faults:
            cause = f"vehicles with no valid route are left out: {len(faults)} (first, {faults[0]})"
            warnings.warn(cause, stacklevel=2)
        return sorted(found, key=attrgetter("time"))

    def _draw_vehicles(
        self, begin: float, end: float | None, random: Random
    ) -> Iterator[tuple[Entry, str, float, FileType]]:
        """Yields each vehicle. Flows scale by their spacing; others repeat or drop out evenly."""
        owed: dict[float, float] = {}
        count = 0
        for entry, times in self._draw_times(begin, end, random):
            for number, time in enumerate(times):
                if not (kind := entry.types.draw(random)):
                    continue
                scale = self._options.scale * kind.scale / self._get_scale(entry)
                owed[scale] = owed.get(scale, 1 - 1e-9) + scale
                copies, owed[scale] = divmod(owed[scale], 1)
                if (count := count + int(copies)) > MAX_VEHICLES:
                    raise _make_limit_error(entry)
                name = f"{entry.id}.{number}" if entry.flow else entry.id
                for copy in range(int(copies)):
                    yield entry, f"{name}.{copy}" if copy else name, time, kind

    def _get_scale(self, entry: Entry) -> float:
        most = max(kind.scale for kind in entry.types.options if kind)
        is_spaced = entry.flow is not None and entry.flow.spacing != "probability"
        return (self._options.scale * most if is_spaced else 0) or 1.0

    def _draw_times(
        self, begin: float, end: float | None, random: Random
    ) -> list[tuple[Entry, Sequence[float]]]:
        found, room = [], MAX_VEHICLES
        for entry in self._entries:
            if entry.flow:
                flow = entry.flow.scale(self._get_scale(entry))
                times = flow.draw_times(begin, end, random, room + 1)
            else:
                time = begin if entry.begin is None else entry.begin
                times = (time,) if begin <= time and (end is None or time < end) else ()
            if (room := room - len(times)) < 0:
                raise _make_limit_error(entry)
            found.append((entry, times))
        return found


def _make_limit_error(entry: Entry) -> InputError:
    return PastLimit(
        f"{entry.file}: {entry.tag} {entry.id!r} takes the demand past the limit of "
        f"{MAX_VEHICLES:,} departures; choose a later begin or an earlier end"
    )


def read_demand(paths: Sequence[FileName], options: DemandOptions | None = None) -> DemandFiles:
    """Reads route, trip and additional files, plain or gzipped, in any order."""
    files = list({path.absolute(): path for path in as_paths(paths)}.values())
    reader = _Reader(options := options or DemandOptions())
    for path in files:
        reader.gather(read_elements(path))
    entries = list(reader.read_entries())
    for remark in reader.list_warnings(has_vehicles=bool(entries)) if files else ():
        warnings.warn(f"{', '.join(map(str, files))}: {remark}", stacklevel=2)
    return DemandFiles(entries, options)


class _Reader:
    """Gathers the elements of all the files, and then reads them, so their order is free."""

    def __init__(self, options: DemandOptions) -> None:
        self._options, self._types = options, Types(options.speed_deviation)
        self._ignored = self._types.unsimulated
        self._places = Places(self._ignored)
        self._routes = Routes(self._places)
        self._vehicles: list[tuple[Path, Element, Attributes]] = []
        self._placings: dict[tuple[str | None, ...], Placing] = {}
        self._is_for_the_map = False

    def gather(self, elements: Iterable[tuple[Path, Element]]) -> None:
        """Sorts a file's elements into vehicles, types, routes and places."""
        for file, outer in elements:
            is_interval = outer.tag == "interval"  # gives its times to the flows inside it
            times = {k: v for k, v in outer.items() if k in ("begin", "end")} if is_interval else {}
            for element in outer if is_interval or outer.tag == "routes" else (outer,):
                with blaming(file):
                    self._sort(file, element, times)

    def _sort(self, file: Path, element: Element, times: dict[str, str]) -> None:
        if element.tag in VEHICLES:
            self._vehicles.append((file, element, times))
        elif element.tag in ("vType", "vTypeDistribution"):
            self._types.define(file, element)
        elif element.tag in ("route", "routeDistribution"):
            self._routes.define(file, element)
        elif element.tag in MAP_ELEMENTS:
            self._is_for_the_map = True
        elif not self._places.define(element) and not NO_EFFECT.fullmatch(element.tag):
            self._ignored[f"<{element.tag}>"] += 1

    def read_entries(self) -> Iterator[Entry]:
        """Yields the vehicles, trips and flows that are simulated."""
        for catalogue in (self._types, self._routes):  # a mistake counts even where it is unused
            for name in catalogue.definitions:
                catalogue.look_up(name)
        seen: dict[tuple[bool, str], Path] = {}
        for file, element, interval in self._vehicles:
            try:
                if not (name := element.get("id", "")):
                    raise InputError("it has no 'id' attribute")
                if (key := (element.tag == "flow", name)) in seen:
                    raise InputError(f"its id is already used in {seen[key]}")
                seen[key] = file
                if entry := self._read_entry(file, element, interval):
                    yield entry
            except InputError as error:
                raise locate_error(error, file, describe(element)) from None

    def _read_entry(self, file: Path, element: Element, interval: Attributes) -> Entry | None:
        is_flow, given = element.tag == "flow", element.attrib
        if given.get("begin" if is_flow else "depart") in TRIGGERED:
            self._ignored[f"triggered <{element.tag}>"] += 1
            return None
        types = self._types.look_up(given.get("type") or "DEFAULT_VEHTYPE")
        if not all(types.options):
            self._ignored[f"<{element.tag}> of a class that keeps off roads"] += 1
            if not any(types.options):
                return None
        if not is_flow and "depart" not in given:
            raise InputError("it has no 'depart' attribute")
        flow = read_flow(given, interval) if is_flow else None
        if flow and flow.number == 0:
            return None
        if (key := tuple(map(given.get, PLACING))) not in self._placings:
            self._placings[key] = read_placing(given, self._options)
        begin = flow.begin if flow else read_time(given, "depart")
        routes, stops = self._routes.find(element), self._places.read_stops(element)
        self._ignored.update(name for name in given if not UNDERSTOOD.fullmatch(name))
        return Entry(
            file, element.tag, given["id"], begin, flow, types, routes, stops, self._placings[key]
        )

    def list_warnings(self, *, has_vehicles: bool) -> Iterator[str]:
        """Yields a warning each for guessed types, for what is not simulated and for no demand."""
        if guessed := self._types.guessed:
            listed = [f"{name!r} as {guess}" for name, guess in islice(guessed.items(), 12)]
            listed += [f"{len(guessed) - 12} more"] if len(guessed) > 12 else []
            yield (
                "some vehicle types are not defined, so their names decide their class: "
                f"{', '.join(listed)}; add the file that defines them"
            )
        if ignored := sorted((+self._ignored).items()):
            yield "not simulated: " + ", ".join(f"{count} {what}" for what, count in ignored)
        routes = len(self._routes.definitions)
        if not has_vehicles and (routes or not self._is_for_the_map):
            yield "no vehicles, trips or flows" + (f" use the {routes} routes" if routes else "")
