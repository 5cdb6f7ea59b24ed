"""The attributes of an OpenDRIVE file, checked, and its values that vary along a road."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from typing import Generic, TypeVar
from xml.etree.ElementTree import Element

import numpy as np
from jaxtyping import Float

from jaxsim.errors import InputError
from jaxsim.maps.limits import MAX_LANE_LENGTH
from jaxsim.maps.xml_values import describe, number

Values = Float[np.ndarray, " n"]
Value = TypeVar("Value")

SPEED_UNITS = {"m/s": 1.0, "km/h": 1 / 3.6, "mph": 0.44704}
FASTEST = 200.0  # m/s
UNLIMITED = 130 / 3.6  # stands for "no limit"


def length(element: Element, name: str = "length", default: float | None = None) -> float:
    value = number(element, name, default, MAX_LANE_LENGTH)
    if value < 0:
        raise InputError(f"{describe(element)}: {name}={element.get(name)!r} is below 0")
    return value


def whole(element: Element, name: str) -> int:
    value = number(element, name)
    if not value.is_integer():
        raise InputError(f"{describe(element)}: {name}={element.get(name)!r} is not a whole number")
    return int(value)


def choice(element: Element, name: str, known: Sequence[str], default: str | None = None) -> str:
    """One of `known`, in whichever case the file spells it."""
    value = element.get(name) or default
    for option in known:
        if value is not None and value.strip().lower() == option.lower():
            return option
    given = f"has no {name!r}" if value is None else f"has {name}={value!r}"
    raise InputError(f"{describe(element)} {given}; it must be one of: {', '.join(known)}")


def speed(element: Element, name: str = "max", default_unit: str = "m/s") -> float | None:
    """In m/s, or None where the file leaves it undefined."""
    if (word := element.get(name)) in ("no limit", "undefined"):
        return UNLIMITED if word == "no limit" else None
    unit = choice(element, "unit", list(SPEED_UNITS), default_unit)
    value = number(element, name) * SPEED_UNITS[unit]
    if value > FASTEST:
        raise InputError(f"{describe(element)}: {name}={word!r} {unit} is over {FASTEST:g} m/s")
    return value if value > 0 else None


class Steps(Generic[Value]):
    """A value that holds from each of some distances to the next."""

    def __init__(self, before: Value, steps: Iterable[tuple[float, Value]] = ()) -> None:
        ordered = sorted(steps, key=lambda step: step[0])
        self.starts = [start for start, _ in ordered]
        self._values = [before, *(value for _, value in ordered)]

    def __call__(self, s: float) -> Value:
        return self._values[bisect_right(self.starts, s)]


class Cubics:
    """A cubic from each record's start to the next. With no records it is zero."""

    def __init__(self, records: Sequence[Element], start: str = "s", origin: float = 0.0) -> None:
        rows = [
            [origin + number(record, start), number(record, "a")]
            + [number(record, name, 0.0) for name in "bcd"]
            for record in records
        ]
        table = np.array(sorted(rows, key=lambda row: row[0]) or [[origin, 0, 0, 0, 0]], float)
        self.starts, self._coefficients = table[:, 0], table[:, 1:]

    def __call__(self, s: Values) -> Values:
        """Before the first record, the value is that at its start."""
        record = np.maximum(np.searchsorted(self.starts, s, side="right") - 1, 0)
        ds = np.maximum(s - self.starts[record], 0)
        a, b, c, d = self._coefficients[record].T
        return a + ds * (b + ds * (c + ds * d))
