"""CommonRoad's traffic signs, lights and stop lines."""

from collections.abc import Mapping
from math import inf
from xml.etree.ElementTree import Element

from jaxsim.errors import InputError, unknown_name
from jaxsim.maps.commonroad.values import points, references, time_step, value, word
from jaxsim.maps.lanelets import Light, Report, Rule, signs
from jaxsim.maps.lanelets.lanelet import TURNS, Turn
from jaxsim.maps.xml_values import by_id, describe

LETTERS = {"red": "r", "redYellow": "u", "green": "G", "yellow": "y", "inactive": "O"}
DIRECTIONS: dict[str, frozenset[Turn]] = {
    "all": TURNS,
    "left": frozenset({"left"}),
    "straight": frozenset({"straight"}),
    "right": frozenset({"right"}),
    "leftStraight": TURNS - {"right"},
    "straightRight": TURNS - {"left"},
    "leftRight": TURNS - {"straight"},
}
MOST_STEPS = 10**9


class Controls:
    def __init__(self, root: Element, report: Report) -> None:
        self._report = report
        self._signs = by_id(root.findall("trafficSign"), strip=True)
        self._lights = {
            name: self._light(name, element, root)
            for name, element in by_id(root.findall("trafficLight"), strip=True).items()
        }

    def speed_limit(self, lanelet: Element) -> float | None:
        """2018b states it in the lanelet, and 2020a on a sign. Both are in m/s."""
        limits = [value(lanelet, "speedLimit", lanelet, inf)]
        for sign, element, code in self._signs_on(lanelet):
            if code in signs.SPEED_LIMIT:
                limits.append(value(element, "additionalValue", sign))
        if min(limits) <= 0:
            raise InputError(f"{describe(lanelet)} has a speed limit of {min(limits):g}")
        return min(limits) if min(limits) < inf else None

    def rule(self, lanelet: Element) -> Rule | None:
        codes = set()
        for sign, _, code in self._signs_on(lanelet):
            codes.add(code)
            signs.note_unused(code, sign.get("id", ""), self._report)
        names = references(lanelet, ".//trafficLightRef", self._lights)
        lights = tuple(light for name in names if (light := self._lights[name]))
        line = points(lanelet, "stopLine")[:, :2]
        rule = Rule(
            lines=(line,) if len(line) > 1 else (),
            lights=lights,
            stop=bool(codes & signs.STOP),
            rank=signs.rank(codes),
            turn_on_red=signs.TURN_ON_RED in codes,
        )
        if rule.halts or rule.rank:
            return rule
        if lanelet.find("stopLine") is not None:
            self._report.ignored["stop lines with no light or sign"].add(lanelet.get("id", ""))
        return None

    def _signs_on(self, lanelet: Element) -> list[tuple[Element, Element, str]]:
        return [
            (self._signs[name], element, word(element, "trafficSignID"))
            for name in references(lanelet, ".//trafficSignRef", self._signs)
            for element in self._signs[name].findall("trafficSignElement")
        ]

    def _light(self, name: str, light: Element, root: Element) -> Light | None:
        if word(light, "active").lower() in ("false", "0"):
            self._report.ignored["traffic lights that are switched off"].add(name)
            return None
        cycle = [
            (_steps(element, "duration", light), LETTERS[_one_of(element, "color", LETTERS, light)])
            for element in light.findall("cycle/cycleElement")
        ]
        if any(steps < 0 for steps, _ in cycle):
            raise InputError(f"{describe(light)} has a negative <duration>")
        return Light(
            id=name,
            cycle=tuple(element for element in cycle if element[0]),
            offset=_steps(light, "cycle/timeOffset", light, 0),
            step=time_step(root),
            turns=DIRECTIONS[_one_of(light, "direction", DIRECTIONS, light, "all")],
        )


def _steps(element: Element, path: str, light: Element, default: int | None = None) -> int:
    steps = value(element, path, light, default)
    if steps % 1 or abs(steps) > MOST_STEPS:
        raise InputError(f"{describe(light)}: <{path}> is {steps:g}, not a count of time steps")
    return int(steps)


def _one_of(
    element: Element, path: str, known: Mapping[str, object], light: Element, default: str = ""
) -> str:
    if (found := word(element, path, default)) not in known:
        raise InputError(f"{describe(light)}: {unknown_name(path, found, known)}")
    return found
