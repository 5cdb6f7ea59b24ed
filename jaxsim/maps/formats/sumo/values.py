"""Parses the times, shapes and parameters of SUMO's files."""

from contextlib import suppress
from math import isfinite, nan
from xml.etree.ElementTree import Element

import numpy as np
from jaxtyping import Float

from jaxsim.errors import InputError
from jaxsim.maps.rules import LONGEST_PHASE
from jaxsim.reading.limits import MAX_COORDINATE
from jaxsim.reading.xml_values import describe, get_attr, parse_number

CLOCK_UNITS = (1, 60, 3600, 86400)
TRUE = ("true", "1", "yes", "on", "t", "x")  # SUMO takes them in any case
FALSE = ("false", "0", "no", "off", "f", "-")


def parse_time(value: str, name: str) -> float:
    """Returns the seconds of a time that is written as seconds, as h:m:s or as d:h:m:s."""
    time = nan
    with suppress(ValueError):
        if ":" not in value:
            time = float(value)
        elif len(parts := value.split(":")) in (3, 4):
            time = sum(abs(float(x)) * u for x, u in zip(parts[::-1], CLOCK_UNITS, strict=False))
            time = -time if value.lstrip().startswith("-") else time
    if not isfinite(time):
        raise InputError(f"{name}={value!r} is not a time in seconds or h:m:s")
    return time


def read_time(phase: Element, name: str, default: float) -> float:
    """Returns one of a signal phase's times. SUMO writes -1 for one that is not set."""
    time = parse_time(phase.get(name, "-1"), name)
    return min(default if time == -1 else time, LONGEST_PHASE)


def read_next(phase: Element) -> list[int]:
    """Returns the phases that may follow this one, if it names any."""
    words = [word for word in phase.get("next", "").split() if word != "-1"]
    if not all(word.isdecimal() and len(word) < 10 for word in words):
        raise InputError(f"next={phase.get('next')!r} is not a list of phase numbers")
    return list(map(int, words))


class Parameters:
    """Reads the `<param>` children of an element."""

    def __init__(self, owner: Element) -> None:
        self._given = {x.get("key", ""): x for x in owner.findall("param")}

    def list_keys(self) -> list[str]:
        """Returns the keys that have a value."""
        return [key for key in self._given if self.get(key)]

    def get(self, key: str, default: str = "") -> str:
        """Returns a parameter's text, or `default` if it is absent."""
        return self._given[key].get("value", "").strip() if key in self._given else default

    def get_list(self, key: str, default: str = "") -> list[str]:
        """Returns the names that a parameter lists, between commas or spaces."""
        return self.get(key, default).replace(",", " ").split()

    def get_number(self, key: str, default: float, least: float = 0.0) -> float:
        """Returns a parameter as a number of at least `least`, or `default` if it is empty."""
        if not self.get(key):
            return default
        return max(parse_number(self.get(key), self._given[key], key, LONGEST_PHASE), least)


def read_shape(element: Element) -> Float[np.ndarray, "points 2_or_3"]:
    """Returns the points of an element's `shape`, with heights if any point has one."""
    words = get_attr(element, "shape").split()
    try:
        points = [[float(x) for x in word.split(",")] for word in words]
    except ValueError:
        points = []
    if not points or any(len(point) not in (2, 3) for point in points):
        raise InputError(f"{describe(element)}: the shape is not a list of x,y or x,y,z points")
    if not all(abs(x) <= MAX_COORDINATE for point in points for x in point):
        raise InputError(
            f"{describe(element)}: the shape needs finite numbers within ±{MAX_COORDINATE:g}"
        )
    size = max(map(len, points))
    return np.array([[*point, 0.0][:size] for point in points])
