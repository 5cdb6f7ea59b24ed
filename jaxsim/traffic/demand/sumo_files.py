"""The reader for SUMO demand: route, trip and additional files."""

import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from operator import attrgetter, index
from pathlib import Path
from random import Random
from xml.etree.ElementTree import Element

from jaxsim.errors import InputError
from jaxsim.files import FileName, as_paths
from jaxsim.maps.graph import LaneGraph
from jaxsim.maps.limits import MAX_TIME, MAX_VEHICLES
from jaxsim.maps.sumo.additional import read_elements
from jaxsim.maps.xml_values import describe
from jaxsim.traffic.demand.records import Departure
from jaxsim.traffic.demand.sumo_catalogue import located
from jaxsim.traffic.demand.sumo_placing import PLACING, Placer, Placing, read_placing
from jaxsim.traffic.demand.sumo_routes import FileRoute, Routes
from jaxsim.traffic.demand.sumo_times import Flow, read_flow, read_time
from jaxsim.traffic.demand.sumo_types import FileType, Types
from jaxsim.traffic.demand.sumo_values import Attributes, Choice

VEHICLES = ("vehicle", "trip", "flow")
TRIGGERED = ("triggered", "containerTriggered", "split")  # departures that wait for something else
UNREMARKED = ("tlLogic", "param", "location")  # for the map, or of no effect


@dataclass(frozen=True, slots=True)
class Entry:
    """A vehicle, a trip or a flow."""

    file: Path
    tag: str
    id: str
    begin: float | None  # None is whenever the run begins
    flow: Flow | None
    types: Choice[FileType | None]
    routes: Choice[FileRoute]
    placing: Placing


class DemandFiles:
    """What the files ask for, before it meets a map."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self._entries = tuple(entries)
        used = {kind for types in {entry.types for entry in entries} for kind in types.options}
        self.vehicle_classes: tuple[str, ...] = tuple(
            sorted({kind.type.vehicle_class for kind in used if kind})
        )
        # The `begin` of a flow counts, even if chance decides when its first vehicle comes.
        self.first_departure: float | None = min((x.begin or 0.0 for x in entries), default=None)

    def departures(
        self, graph: LaneGraph, begin: float, end: float | None, seed: int = 0
    ) -> list[Departure]:
        """The vehicles from `begin` until just before `end`, in order of time."""
        if not 0 <= begin <= MAX_TIME or not (end is None or begin <= end):
            raise InputError(f"demand needs 0 <= begin <= end, not begin={begin} and end={end}")
        end = None if end is None or end > MAX_TIME else float(end)
        random = Random(index(seed))
        placer, found = Placer(graph, random), []
        for entry, times in self._times(float(begin), end, random):
            try:
                for number, time in enumerate(times):
                    if kind := entry.types.draw(random):
                        name = f"{entry.id}.{number}" if entry.flow else entry.id
                        route = entry.routes.draw(random)
                        found.append(placer.departure(name, time, kind, route, entry.placing))
            except InputError as error:
                raise located(error, entry.file, f"{entry.tag} {entry.id!r}") from None
        return sorted(found, key=attrgetter("time"))

    def _times(
        self, begin: float, end: float | None, random: Random
    ) -> list[tuple[Entry, Sequence[float]]]:
        found, room = [], MAX_VEHICLES
        for entry in self._entries:
            if entry.flow:
                times = entry.flow.times(begin, end, random, room + 1)
            else:
                time = begin if entry.begin is None else entry.begin
                times = (time,) if begin <= time and (end is None or time < end) else ()
            if (room := room - len(times)) < 0:
                raise InputError(
                    f"{entry.file}: {entry.tag} {entry.id!r} takes the demand past the limit of "
                    f"{MAX_VEHICLES:,} departures; choose a later begin or an earlier end"
                )
            found.append((entry, times))
        return found


def read_demand(paths: Sequence[FileName]) -> DemandFiles:
    """Read route, trip and additional files, plain or gzipped, in any order."""
    files = list({path.absolute(): path for path in as_paths(paths)}.values())
    reader = _Reader()
    for path in files:
        reader.gather(read_elements(path))
    entries = list(reader.entries())
    for remark in reader.remarks(has_vehicles=bool(entries)) if files else ():
        warnings.warn(f"{', '.join(map(str, files))}: {remark}", stacklevel=2)
    return DemandFiles(entries)


class _Reader:
    def __init__(self) -> None:
        self._types, self._routes = Types(), Routes()
        self._vehicles: list[tuple[Path, Element, Attributes]] = []
        self._placings: dict[tuple[str | None, ...], Placing] = {}
        self._ignored: Counter[str] = Counter()
        self._has_signals = False

    def gather(self, elements: Iterable[tuple[Path, Element]]) -> None:
        for file, outer in elements:
            is_interval = outer.tag == "interval"  # gives its times to the flows inside it
            times = {k: v for k, v in outer.items() if k in ("begin", "end")} if is_interval else {}
            for element in outer if is_interval else (outer,):
                self._sort(file, element, times)

    def _sort(self, file: Path, element: Element, times: dict[str, str]) -> None:
        if element.tag in VEHICLES:
            self._vehicles.append((file, element, times | element.attrib))
        elif element.tag in ("vType", "vTypeDistribution"):
            self._types.define(file, element)
        elif element.tag in ("route", "routeDistribution"):
            self._routes.define(file, element)
        else:
            self._has_signals |= element.tag == "tlLogic"
            self._ignored[f"<{element.tag}>"] += element.tag not in UNREMARKED
            return
        self._ignored["<stop>"] += len(list(element.iter("stop")))

    def entries(self) -> Iterator[Entry]:
        for catalogue in (self._types, self._routes):  # a mistake counts even where it is unused
            for name in catalogue.definitions:
                catalogue.named(name)
        seen: dict[tuple[bool, str], Path] = {}
        for file, element, given in self._vehicles:
            try:
                if not (name := given.get("id", "")):
                    raise InputError("it has no 'id' attribute")
                if (key := (element.tag == "flow", name)) in seen:
                    raise InputError(f"its id is already used in {seen[key]}")
                seen[key] = file
                if entry := self._entry(file, element, given):
                    yield entry
            except InputError as error:
                raise located(error, file, describe(element)) from None

    def _entry(self, file: Path, element: Element, given: Attributes) -> Entry | None:
        is_flow = element.tag == "flow"
        if given.get("begin" if is_flow else "depart") in TRIGGERED:
            self._ignored[f"triggered <{element.tag}>"] += 1
            return None
        types = self._types.named(given.get("type") or "DEFAULT_VEHTYPE")
        if not all(types.options):
            self._ignored[f"<{element.tag}> of a class that keeps off roads"] += 1
            if not any(types.options):
                return None
        if not is_flow and "depart" not in given:
            raise InputError("it has no 'depart' attribute")
        flow = read_flow(given) if is_flow else None
        if flow and flow.number == 0:
            return None
        if (key := tuple(map(given.get, PLACING))) not in self._placings:
            self._placings[key] = read_placing(given)
        begin = flow.begin if flow else read_time(given, "depart")
        routes = self._routes.of(element)
        return Entry(
            file, element.tag, given["id"], begin, flow, types, routes, self._placings[key]
        )

    def remarks(self, *, has_vehicles: bool) -> Iterator[str]:
        if guessed := self._types.guessed:
            listed = [f"{name!r} as {guess}" for name, guess in islice(guessed.items(), 12)]
            listed += [f"{len(guessed) - 12} more"] if len(guessed) > 12 else []
            yield (
                "some vehicle types are not defined, so their names decide their class: "
                f"{', '.join(listed)}; add the file that defines them"
            )
        if ignored := sorted((+self._ignored).items()):
            yield "ignored " + ", ".join(f"{count} {what}" for what, count in ignored)
        routes = len(self._routes.definitions)
        if not has_vehicles and (routes or not self._has_signals):
            yield "no vehicles, trips or flows" + (f" use the {routes} routes" if routes else "")
