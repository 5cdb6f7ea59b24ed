"""How SUMO's files write times and shapes."""

from math import isfinite, nan
from xml.etree.ElementTree import Element

import numpy as np
from jaxtyping import Float

from jaxsim.errors import InputError
from jaxsim.maps.limits import MAX_COORDINATE
from jaxsim.maps.xml_values import describe, text

CLOCK_UNITS = (1, 60, 3600, 86400)


def seconds(value: str, name: str) -> float:
    """A time written as seconds, as h:m:s or as d:h:m:s."""
    try:
        if ":" not in value:
            time = float(value)
        elif len(parts := value.split(":")) in (3, 4):
            time = sum(abs(float(x)) * u for x, u in zip(parts[::-1], CLOCK_UNITS, strict=False))
            time = -time if value.lstrip().startswith("-") else time
        else:
            time = nan
    except ValueError:
        time = nan
    if not isfinite(time):
        raise InputError(f"{name}={value!r} is not a time in seconds or h:m:s")
    return time


def shape(element: Element) -> Float[np.ndarray, "points 2_or_3"]:
    words = text(element, "shape").split()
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
