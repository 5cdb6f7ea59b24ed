"""Lays out the detectors of an actuated program, and finds those that may hold each green."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from xml.etree.ElementTree import Element

from jaxsim.maps.formats.sumo.layout import FileLane, Way
from jaxsim.maps.formats.sumo.permissions import MOTOR_CLASSES, is_open
from jaxsim.maps.formats.sumo.values import Parameters, read_next, read_time
from jaxsim.maps.graph import Lane
from jaxsim.maps.rules import AMBER, Actuation, Choice, Detector, Interval, Signal
from jaxsim.reading.xml_values import get_number

GREEN = "Gg"
QUEUED_CAR = 7.5  # metres
NO_DETECTOR = "NO_DETECTOR"


class Approaches:
    """Finds the lanes that lead up to a network's signals, and places detectors on them."""

    def __init__(self, ways: Sequence[Way], lanes: Sequence[Lane]) -> None:
        self._lanes, self._index = lanes, {lane.id: n for n, lane in enumerate(lanes)}
        self._feeders: defaultdict[int, list[int]] = defaultdict(list)
        for index, lane in enumerate(lanes):
            for successor in lane.successors:
                self._feeders[successor].append(index)
        self._ways: defaultdict[str, dict[FileLane, dict[Way, int]]] = defaultdict(dict)
        for way in ways:
            name, link = way.element.get("tl"), way.element.get("linkIndex", "")
            if name and link.isdecimal() and way.source.id in self._index:
                self._ways[name].setdefault(way.source, {})[way] = int(link)

    def get_lanes(self, signal: Signal) -> dict[FileLane, dict[Way, int]]:
        """Returns each lane that a signal controls, with the link of each of its ways."""
        lanes = self._ways[signal.id].items()
        return {lane: {k: x for k, x in ways.items() if x < signal.links} for lane, ways in lanes}

    def place_loop(self, lane: FileLane, metres: float, max_gap: float) -> Detector:
        """Returns a loop so far before the stop line, on an earlier lane if only one leads here."""
        index = self._index[lane.id]
        passed = {index}
        while metres > self._get_length(index) and len(feeders := self._feeders[index]) == 1:
            if feeders[0] in passed:
                break
            metres, index = metres - self._get_length(index), feeders[0]
            passed.add(index)
        s = self._lanes[index].length * max(1 - metres / max(self._get_length(index), 0.1), 0)
        return Detector(index, s, s, max_gap)

    def place_zone(self, lane: FileLane, metres: float, max_gap: float) -> Detector:
        """Returns a detector that covers the last `metres` before the stop line."""
        length = self._lanes[index := self._index[lane.id]].length
        return Detector(index, max(length - metres, 0), length, max_gap)

    def _get_length(self, index: int) -> float:
        return self._lanes[index].stated_length or self._lanes[index].length


def read_gap_control(logic: Element, signal: Signal, approaches: Approaches) -> Actuation | None:
    """Returns SUMO's gap-based control of a program, or None if no phase of it can vary."""
    given, elements, lanes = Parameters(logic), logic.findall("phase"), approaches.get_lanes(signal)
    limits = [_read_limits(x, signal.phases[n].duration) for n, x in enumerate(elements)]
    onward = [read_next(x) or [signal.get_next(n)] for n, x in enumerate(elements)]
    varies = [least != most or len(x) > 1 for (least, most), x in zip(limits, onward, strict=True)]
    if not any(varies):
        return None

    # A loop lies no further back than the queue that the shortest green can clear.
    detectors: dict[FileLane, Detector] = {}
    for lane, ways in lanes.items():
        greens = [
            least
            for phase, (least, _), actuated in zip(signal.phases, limits, varies, strict=True)
            if actuated and any(phase.state[link] in GREEN for link in ways.values())
        ]
        if greens and given.get(lane.id) != NO_DETECTOR:
            cleared = (min(greens) / given.get_number("passing-time", 1.9, 0.01) + 0.5) * QUEUED_CAR
            metres = given.get_number("detector-gap", 2.0) * get_number(lane.element, "speed")
            max_gap = given.get_number(f"max-gap:{lane.id}", given.get_number("max-gap", 3.0))
            detectors[lane] = approaches.place_loop(lane, min(metres, cleared), max_gap)

    sensed = {lane: lanes[lane] for lane in detectors}
    holding = [
        _find_holding(signal, phase.state, sensed) if actuated else ()
        for phase, actuated in zip(signal.phases, varies, strict=True)
    ]
    ring = tuple(
        Interval(
            least=least,
            most=most,
            detectors=own if _is_green(phase.state) else (),
            choices=tuple(Choice(x, holding[_find_green(signal, x)]) for x in following),
        )
        for phase, (least, most), own, following in zip(
            signal.phases, limits, holding, onward, strict=True
        )
    )
    return Actuation(
        detectors=tuple(detectors.values()),
        rings=(ring,),
        intervals=tuple((n,) for n in range(len(ring))),
        longest_wait=given.get_number("inactive-threshold", 180.0),
    )


def _read_limits(phase: Element, duration: float) -> tuple[float, float]:
    """Returns a phase's least and most seconds. A `minDur` with no `maxDur` has no upper bound."""
    least = read_time(phase, "minDur", duration)
    most = read_time(phase, "maxDur", float("inf") if "minDur" in phase.attrib else duration)
    return min(least, most), most


def _find_holding(
    signal: Signal, state: str, lanes: Mapping[FileLane, Mapping[Way, int]]
) -> tuple[int, ...]:
    """Returns the detectors of the lanes that no car can block by waiting for another phase."""

    def flows(lane: FileLane) -> bool:
        links = lanes[lane]
        roadway = [x for x in lane.edge if any(is_open(x, name) for name in MOTOR_CLASSES)]
        is_alone = sum(x.tag == "lane" for x in roadway) == 1
        has_priority = any(state[link] == "G" for link in links.values())

        def is_served(way: Way, link: int) -> bool:
            no_better = all(phase.state[link] != "G" for phase in signal.phases)
            is_minor = has_priority and (no_better or way.element.get("dir") in ("t", "T"))
            return state[link] == "G" or (state[link] == "g" and (is_alone or is_minor))

        return all(is_served(way, link) for way, link in links.items())

    def flows_on(lane: FileLane) -> bool:  # a joined signal has further stop lines
        return all(flows(way.target) for way in lanes[lane] if way.target in lanes)

    return tuple(n for n, lane in enumerate(lanes) if flows(lane) and flows_on(lane))


def _is_green(state: str) -> bool:
    return bool(set(state) & set(GREEN)) and not set(state) & set(AMBER)


def _find_green(signal: Signal, phase: int) -> int:
    for _ in signal.phases:
        if _is_green(signal.phases[phase].state):
            break
        phase = signal.get_next(phase)
    return phase
