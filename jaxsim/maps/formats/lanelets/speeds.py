"""Speeds as files spell them, and the limits that hold where a file gives none."""

import re

from jaxsim.errors import InputError
from jaxsim.reading.limits import MAX_SPEED

KMH = 1 / 3.6
PLAY_STREET, URBAN, COUNTRY, MOTORWAY = 7 * KMH, 50 * KMH, 100 * KMH, 130 * KMH
UNITS = {
    **dict.fromkeys(("km/h", "kmh", "kph", "kmph"), KMH),
    **dict.fromkeys(("m/s", "mps"), 1.0),
    **dict.fromkeys(("mph", "m/h"), 0.44704),
}


def parse_speed(given: str, owner: str, unit: float) -> float:
    """Returns metres a second. `unit` is that of a bare number, and `owner` is for the error."""
    match = re.fullmatch(r"(\+?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?)\s*(\S*)", given.lower())
    if match and 0 < (speed := float(match[1]) * {**UNITS, "": unit}.get(match[2], 0)) <= MAX_SPEED:
        return speed
    raise InputError(f"{owner}: {given!r} is not a speed above 0, such as '50 km/h' or '30 mph'")
