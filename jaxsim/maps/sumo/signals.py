"""The signal programs of a network and of its additional files."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from xml.etree.ElementTree import Element

from jaxsim.errors import InputError, blaming, unknown_name
from jaxsim.maps.rules import LONGEST_PHASE, NO_SIGNAL, Phase, Signal
from jaxsim.maps.sumo.additional import read_elements
from jaxsim.maps.sumo.values import seconds
from jaxsim.maps.xml_values import describe, inside, number, text

SWITCHED_OFF = "off"  # the programID that needs no phases
UNPROGRAMMED_JUNCTIONS = ("rail_signal", "rail_crossing")


class Programs:
    """The program that each signal runs: the last that was loaded for it."""

    def __init__(self, net: Element, additional: Sequence[Path]) -> None:
        self._loaded: dict[tuple[str, str], Signal | None] = {}  # None is switched off
        self._running: dict[str, tuple[str, Path | None]] = {}  # its programID, and its file
        self._unprogrammed = {
            junction.get("id")
            for junction in net.findall("junction")
            if junction.get("type") in UNPROGRAMMED_JUNCTIONS
        }
        for logic in net.findall("tlLogic"):
            self._load(logic, None)
        for path in additional:
            for file, element in read_elements(path):
                if element.tag == "tlLogic":
                    with blaming(file):
                        self._load(element, file)
        running = (self._loaded[name, program] for name, (program, _) in self._running.items())
        self.signals = tuple(signal for signal in running if signal is not None)
        self._index = {signal.id: index for index, signal in enumerate(self.signals)}

    def control(self, connection: Element) -> tuple[int, int]:
        """The signal that a connection obeys and its link there, or `NO_SIGNAL` twice."""
        name = connection.get("tl")
        if not name or (link := number(connection, "linkIndex")) == -1:
            return NO_SIGNAL, NO_SIGNAL
        if name not in self._index:
            if name in self._running or name in self._unprogrammed:
                return NO_SIGNAL, NO_SIGNAL
            raise InputError(f"a connection obeys signal {name!r}, which has no <tlLogic>")
        if link < 0 or not link.is_integer():
            raise InputError(f"a connection of signal {name!r} has a linkIndex of {link:g}")
        if link >= (letters := self.signals[self._index[name]].links):
            with blaming(self._running[name][1]):
                raise InputError(
                    f"signal {name!r} has a link {link:g}, but its phases have {letters} letters"
                )
        return self._index[name], int(link)

    def _load(self, logic: Element, file: Path | None) -> None:
        name, program = text(logic, "id"), logic.get("programID", "")
        if file is not None and name not in self._running:
            if name in self._unprogrammed:
                return
            raise unknown_name("signal", name, self._running)
        phases = tuple(_phase(phase, logic) for phase in logic.findall("phase"))
        if phases or program == SWITCHED_OFF:
            self._loaded[name, program] = Signal(name, phases, _offset(logic)) if phases else None
            self._running[name] = (program, file)
        elif (earlier := self._loaded.get((name, program))) is None:
            raise InputError(f"signal {name!r} has no phases, and no earlier program {program!r}")
        elif "offset" in logic.attrib:
            self._loaded[name, program] = replace(earlier, offset=_offset(logic))


def _offset(logic: Element) -> float | None:
    value = logic.get("offset", "0")
    return None if value == "begin" else seconds(value, f"{describe(logic)}: offset")


def _phase(phase: Element, logic: Element) -> Phase:
    with inside(logic):
        duration = seconds(text(phase, "duration"), "duration")
        following = (phase.get("next", "").split() or ["-1"])[0]
        if following != "-1" and not (following.isdecimal() and len(following) < 10):
            raise InputError(f"next={phase.get('next')!r} is not a list of phase numbers")
        after = None if following == "-1" else int(following)
        return Phase(min(duration, LONGEST_PHASE), text(phase, "state"), after)
