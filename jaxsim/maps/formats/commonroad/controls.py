"""CommonRoad's traffic signs, lights and stop lines."""

from collections.abc import Mapping
from xml.etree.ElementTree import Element

from jaxsim.errors import InputError, unknown_name
from jaxsim.logs.commonroad.shapes import read_time_step
from jaxsim.maps.formats.commonroad.values import read_points, read_refs, read_value
from jaxsim.maps.formats.lanelets.lanelet import DARK, TURNS, Light, Rule, Turn
from jaxsim.maps.formats.lanelets.signs import SPEED_LIMIT, Signs
from jaxsim.maps.formats.lanelets.speeds import parse_speed
from jaxsim.reading.polyline import Points
from jaxsim.reading.report import Report
from jaxsim.reading.xml_values import describe, get_word, index_by_id

LETTERS = {"red": "r", "redYellow": "u", "green": "G", "yellow": "y", "inactive": DARK}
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
SHOW_SPEED = {*SPEED_LIMIT, "274.1"}
SUSPECT = 50.0  # m/s; no country posts so high a limit, so its writer may have meant km/h


class Controls:
    """Looks up what holds on a lanelet for one kind of road user."""

    def __init__(self, root: Element, user: str, report: Report) -> None:
        self._user, self._report = user, report
        self._signs = index_by_id(root.findall("trafficSign"), "traffic signs", report)
        lights = index_by_id(root.findall("trafficLight"), "traffic lights", report)
        self._lights: dict[str, Light | None] = dict.fromkeys(lights)
        for name, element in lights.items():
            with report.dropping("traffic lights", name):
                self._lights[name] = self._read_light(name, element, root)

    def read_signs(self, lanelet: Element) -> Signs:
        """Returns a lanelet's signs. 2018b states a limit in the lanelet, and 2020a on a sign."""
        found = Signs(self._user)
        if limit := self._read_speed(get_word(lanelet, "speedLimit"), lanelet):
            found.limits.append(limit)
        for name in read_refs(lanelet, ".//trafficSignRef", self._signs, self._report):
            shown = {}
            for element in self._signs[name].findall("trafficSignElement"):
                code = get_word(element, "trafficSignID")
                given = get_word(element, "additionalValue") if code in SHOW_SPEED else ""
                shown[code] = self._read_speed(given, self._signs[name])
            found.add_post(name, shown, self._report)
        return found

    def read_rule(self, lanelet: Element, signs: Signs) -> Rule | None:
        """Returns what a lanelet's lights and `signs` ask at its stop line, if anything."""
        names = read_refs(lanelet, ".//trafficLightRef", self._lights, self._report)
        lights = tuple(light for name in names if (light := self._lights[name]))
        lines: tuple[Points, ...] = ()
        with self._report.dropping("stop lines", lanelet.get("id", "")):
            line = read_points(lanelet, "stopLine")[:, :2]
            lines = (line,) if len(line) > 1 else ()
        rule = signs.to_rule(lights, lines)
        if rule is None and lanelet.find("stopLine") is not None:
            self._report.ignored["stop lines with no light or sign"].add(lanelet.get("id", ""))
        return rule

    def _read_speed(self, given: str, owner: Element) -> float | None:
        """Parses a speed. A bare number is in m/s, but files made from Lanelet2 keep its units."""
        name, speed = owner.get("id", ""), None
        with self._report.dropping("speed limits", name):
            speed = parse_speed(given, describe(owner), 1.0) if given else None
        if speed and speed >= SUSPECT:
            kind = f"speed limits of {SUSPECT:g} m/s or more, which may be meant as km/h"
            self._report.warnings[kind].add(name)
        return speed

    def _read_light(self, name: str, light: Element, root: Element) -> Light | None:
        if get_word(light, "active").lower() in ("false", "0"):
            self._report.ignored["traffic lights that are switched off"].add(name)
            return None
        cycle = [
            (_read_steps(x, "duration", light), LETTERS[_read_choice(x, "color", LETTERS, light)])
            for x in light.findall("cycle/cycleElement")
        ]
        if any(steps < 0 for steps, _ in cycle):
            raise InputError(f"{describe(light)} has a negative <duration>")
        turns = TURNS
        with self._report.dropping("directions of traffic lights", name):
            turns = DIRECTIONS[_read_choice(light, "direction", DIRECTIONS, light, "all")]
        return Light(
            id=name,
            cycle=tuple(element for element in cycle if element[0]),
            offset=_read_steps(light, "cycle/timeOffset", light, 0),
            step=read_time_step(root),
            turns=turns,
        )


def _read_steps(element: Element, path: str, light: Element, default: int | None = None) -> int:
    steps = read_value(element, path, light, default)
    if steps % 1 or abs(steps) > MOST_STEPS:
        raise InputError(f"{describe(light)}: <{path}> is {steps:g}, not a count of time steps")
    return int(steps)


def _read_choice(
    element: Element, path: str, known: Mapping[str, object], light: Element, default: str = ""
) -> str:
    if (found := get_word(element, path, default)) not in known:
        raise InputError(f"{describe(light)}: {unknown_name(path, found, known)}")
    return found
