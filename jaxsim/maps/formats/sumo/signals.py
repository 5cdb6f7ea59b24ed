"""Reads the signal programs of a network and of its additional files."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from xml.etree.ElementTree import Element

from jaxsim.errors import InputError, blaming, unknown_name
from jaxsim.maps.formats.sumo.additional import Additional
from jaxsim.maps.formats.sumo.detectors import NO_DETECTOR, Approaches, read_gap_control
from jaxsim.maps.formats.sumo.nema import read_nema
from jaxsim.maps.formats.sumo.values import Parameters, parse_time, read_next, read_time
from jaxsim.maps.rules import LONGEST_PHASE, NO_SIGNAL, Phase, Signal
from jaxsim.reading.report import Report
from jaxsim.reading.xml_values import describe, get_attr, get_number, naming

SWITCHED_OFF = "off"  # the programID that needs no phases
UNPROGRAMMED_JUNCTIONS = ("rail_signal", "rail_crossing")
UNREAD_PHASE_RULES = ("earliestEnd", "latestEnd", "earlyTarget", "finalTarget")
UNREAD_PARAMETERS = (
    "linkMaxDur",
    "linkMinDur",
    "jam-threshold",
    "crossPhase",
    "latching",
    "vTypes",
)


class Programs:
    """Finds the program that each signal runs at `begin`: its WAUT's, or else the last loaded."""

    def __init__(
        self,
        net: Element,
        additional: Additional,
        approaches: Approaches,
        begin: float,
        all_off: bool,
        report: Report,
    ) -> None:
        self._approaches, self._report = approaches, report
        self._loaded: dict[tuple[str, str], tuple[Element, Path | None]] = {}
        self._running: dict[str, str] = {}
        self._unprogrammed = {
            junction.get("id")
            for junction in net.findall("junction")
            if junction.get("type") in UNPROGRAMMED_JUNCTIONS
        }
        for logic in net.findall("tlLogic"):
            with report.dropping("signal programs", logic.get("id", "?")):
                self._load(logic, None)
        for file, element in additional:
            if element.tag == "tlLogic":
                with blaming(file):
                    self._load(element, file)
        self._follow_wauts(additional, begin)
        self.signals = () if all_off else tuple(self._read_running())
        self._index = {signal.id: index for index, signal in enumerate(self.signals)}

    def find_link(self, connection: Element) -> tuple[int, int]:
        """Returns the signal that a connection obeys and its link there, or `NO_SIGNAL` twice."""
        name = connection.get("tl")
        if not name or connection.get("linkIndex") == "-1":
            return NO_SIGNAL, NO_SIGNAL
        if name not in self._index:
            if name not in self._running and name not in self._unprogrammed:
                self._report.warnings["signals with no <tlLogic>, which are off"].add(name)
            return NO_SIGNAL, NO_SIGNAL
        letters, file = self.signals[self._index[name]].links, self._get_source(name)[1]
        # A program from another file that does not fit the network is that file's fault.
        with blaming(file) if file else self._report.dropping("signal links", name):
            if (link := get_number(connection, "linkIndex")) not in range(letters):
                raise InputError(
                    f"signal {name!r} has a link {link:g}, but its phases have {letters} letters"
                )
            return self._index[name], int(link)
        return NO_SIGNAL, NO_SIGNAL

    def _get_source(self, name: str) -> tuple[Element, Path | None]:
        return self._loaded[name, self._running[name]]

    def _load(self, logic: Element, file: Path | None) -> None:
        name, program = get_attr(logic, "id"), logic.get("programID", "")
        if file is not None and name not in self._running:
            if name in self._unprogrammed:
                return
            raise unknown_name("signal", name, self._running)
        if logic.find("phase") is not None or program == SWITCHED_OFF:
            self._loaded[name, program], self._running[name] = (logic, file), program
        elif (name, program) not in self._loaded:
            raise InputError(f"signal {name!r} has no phases, and no earlier program {program!r}")
        else:
            earlier = self._loaded[name, program][0]
            earlier.attrib |= {key: x for key, x in logic.items() if key == "offset"}
            earlier.extend(logic.findall("param"))

    def _follow_wauts(self, additional: Additional, begin: float) -> None:
        """Gives each signal under a WAUT, which is a timetable of programs, the one for `begin`."""
        wauts = {x.get("id", ""): x for _, x in additional if x.tag == "WAUT"}
        for file, link in additional:
            if link.tag != "wautJunction":
                continue
            with blaming(file):
                name, chosen = get_attr(link, "junctionID"), get_attr(link, "wautID")
                if chosen not in wauts:
                    raise unknown_name("WAUT", chosen, wauts)
                program, changes = _find_program(wauts[chosen], begin)
                if program == SWITCHED_OFF:
                    self._loaded.setdefault((name, program), (Element("tlLogic"), file))
                if (name, program) not in self._loaded:
                    raise InputError(f"WAUT {chosen!r}: signal {name!r} has no program {program!r}")
            self._running[name] = program
            if changes is not None:
                kind = f"WAUTs that keep the program that they have at {begin:g} s"
                self._report.warnings[kind].add(f"{chosen} past {changes:g} s")

    def _read_running(self) -> Iterator[Signal]:
        for name in self._running:
            logic, file = self._get_source(name)
            if logic.find("phase") is not None:
                with blaming(file) if file else self._report.dropping("signal programs", name):
                    yield self._read(logic)

    def _read(self, logic: Element) -> Signal:
        name, kind = get_attr(logic, "id"), logic.get("type", "static")
        offset = logic.get("offset", "0")
        with naming(logic):
            phases = tuple(map(_read_phase, logic.findall("phase")))
        start = None if offset == "begin" else parse_time(offset, f"{describe(logic)}: offset")
        signal, warnings = Signal(name, phases, start), self._report.warnings
        if kind not in ("actuated", "delay_based", "NEMA"):
            if kind != "static":
                warnings[f"signal programs of type {kind!r}, which run as fixed ones"].add(name)
            return signal
        if kind == "delay_based":
            warnings["delay_based signal programs, which run as gap-based ones"].add(name)
        for rule in self._find_unread(logic, signal):
            warnings[f"signal programs with {rule}, which is not simulated"].add(name)
        with naming(logic):
            if kind == "NEMA":
                return read_nema(logic, signal, self._approaches, self._report)
            return replace(signal, actuation=read_gap_control(logic, signal, self._approaches))

    def _find_unread(self, logic: Element, signal: Signal) -> set[str]:
        given = Parameters(logic)
        found = {key for x in logic.findall("phase") for key in x.attrib} & set(UNREAD_PHASE_RULES)
        found |= {x for x in UNREAD_PARAMETERS for key in given.list_keys() if key.startswith(x)}
        lanes = self._approaches.get_lanes(signal)
        if any(given.get(lane.id, NO_DETECTOR) != NO_DETECTOR for lane in lanes):
            found.add("a detector of their own")
        return found


def _find_program(waut: Element, begin: float) -> tuple[str, float | None]:
    """Returns the program in force at `begin`, and the time of the next switch, if there is one."""
    with naming(waut):
        zero, period = (parse_time(waut.get(key, "0"), key) for key in ("refTime", "period"))
        switches = sorted(
            (zero + parse_time(get_attr(x, "time"), "time"), get_attr(x, "to"))
            for x in waut.findall("wautSwitch")
        )
        if period > 0:
            lap = (begin - zero) // period
            laps = [n * period for n in (lap - 1, lap, lap + 1) if n >= 0]
            switches = [(time + shift, to) for shift in laps for time, to in switches]
        program = [get_attr(waut, "startProg"), *(to for time, to in switches if time <= begin)][-1]
    return program, next((time for time, to in switches if time > begin and to != program), None)


def _read_phase(phase: Element) -> Phase:
    get_attr(phase, "duration")  # refuses a phase that has none
    following = read_next(phase)
    duration = read_time(phase, "duration", LONGEST_PHASE)
    return Phase(duration, get_attr(phase, "state"), following[0] if following else None)
