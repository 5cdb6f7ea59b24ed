"""Reads and checks an OpenDRIVE file's attributes, and its values that vary along a road."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from typing import Generic, TypeVar
from xml.etree.ElementTree import Element

import numpy as np
from jaxtyping import Float

from jaxsim.errors import InputError, PastLimit
from jaxsim.reading.limits import MAX_LANE_LENGTH
from jaxsim.reading.report import Report
from jaxsim.reading.xml_values import describe, get_number

Values = Float[np.ndarray, " n"]
Value = TypeVar("Value")
Cubic = tuple[float, float, float, float, float]  # where it starts, and its coefficients

SPEED_UNITS = {"m/s": 1.0, "km/h": 1 / 3.6, "mph": 0.44704}
FASTEST = 200.0  # m/s
UNLIMITED = 130 / 3.6  # stands for "no limit"


def read_length(element: Element, name: str = "length", default: float | None = None) -> float:
    """Returns an attribute in metres, which must be from 0 to `MAX_LANE_LENGTH`."""
    value = get_number(element, name, default)
    if value > MAX_LANE_LENGTH:
        error = PastLimit if element.tag == "road" else InputError
        given = f"{describe(element)}: {name}={element.get(name)!r}"
        raise error(f"{given} is over the limit of {MAX_LANE_LENGTH:g} m")
    if value < 0:
        raise InputError(f"{describe(element)}: {name}={element.get(name)!r} is below 0")
    return value


def read_int(element: Element, name: str) -> int:
    """Returns an attribute that must be a whole number."""
    value = get_number(element, name)
    if not value.is_integer():
        raise InputError(f"{describe(element)}: {name}={element.get(name)!r} is not a whole number")
    return int(value)


def read_enum(element: Element, name: str, known: Sequence[str], default: str | None = None) -> str:
    """Returns the one of `known` that an attribute spells, in whichever case."""
    value = element.get(name) or default
    for option in known:
        if value is not None and value.strip().lower() == option.lower():
            return option
    given = f"has no {name!r}" if value is None else f"has {name}={value!r}"
    raise InputError(f"{describe(element)} {given}; it must be one of: {', '.join(known)}")


def read_speed(element: Element, name: str = "max", default_unit: str = "m/s") -> float | None:
    """Returns an attribute in m/s, or None where the file leaves it undefined."""
    if (word := element.get(name)) in ("no limit", "undefined"):
        return UNLIMITED if word == "no limit" else None
    unit = read_enum(element, "unit", list(SPEED_UNITS), default_unit)
    value = get_number(element, name) * SPEED_UNITS[unit]
    if value > FASTEST:
        raise InputError(f"{describe(element)}: {name}={word!r} {unit} is over {FASTEST:g} m/s")
    return value if value > 0 else None


class Records:
    """Reads the small parts of a road or of the header, so that a faulty one costs only itself."""

    def __init__(self, report: Report, owner: str) -> None:
        self._report, self._owner = report, owner

    def read(self, elements: Iterable[Element], read: Callable[[Element], Value]) -> list[Value]:
        """Returns what `read` makes of each sound element."""
        found = []
        for element in elements:
            with self._report.dropping(f"<{element.tag}> elements", self._owner):
                found.append(read(element))
        return found

    def drop(self, element: Element, cause: str) -> None:
        """Reports a faulty element that is left out."""
        self._report.drop(f"<{element.tag}> elements", self._owner, cause)

    def read_enum(self, element: Element, name: str, known: Sequence[str]) -> str | None:
        """Returns an optional attribute, or None if it is absent or not one of `known`."""
        with self._report.dropping(f"{name!r} attributes", self._owner):
            return read_enum(element, name, known) if element.get(name) else None
        return None

    def read_cubics(
        self, elements: Iterable[Element], start: str = "s", origin: float = 0.0
    ) -> "Cubics":
        """Returns the elements' cubics, each from `origin` plus its attribute named `start`."""

        def cubic(x: Element) -> Cubic:
            a, b, c, d = get_number(x, "a"), *(get_number(x, name, 0.0) for name in "bcd")
            return origin + get_number(x, start, 0.0), a, b, c, d

        return Cubics(self.read(elements, cubic))


class Steps(Generic[Value]):
    """Gives a value that holds from each of some distances to the next."""

    def __init__(self, before: Value, steps: Iterable[tuple[float, Value]] = ()) -> None:
        ordered = sorted(steps, key=lambda step: step[0])
        self.starts = [start for start, _ in ordered]
        self._values = [before, *(value for _, value in ordered)]

    def __call__(self, s: float) -> Value:
        return self._values[bisect_right(self.starts, s)]


class Cubics:
    """Gives a cubic from each record's start to the next. With no records it is zero."""

    def __init__(self, rows: Sequence[Cubic]) -> None:
        self.is_stated = bool(rows)
        table = np.array(sorted(rows, key=lambda row: row[0]) or [(0, 0, 0, 0, 0)], float)
        self.starts, self._coefficients = table[:, 0], table[:, 1:]

    def __call__(self, s: Values) -> Values:
        """Returns the value at each distance. Before the first record, it is that at its start."""
        record = np.maximum(np.searchsorted(self.starts, s, side="right") - 1, 0)
        ds = np.maximum(s - self.starts[record], 0)
        a, b, c, d = self._coefficients[record].T
        return a + ds * (b + ds * (c + ds * d))
