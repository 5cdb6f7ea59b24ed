"""Works out when a vehicle, or each vehicle of a flow, departs."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, takewhile
from math import floor, inf, log, log1p
from random import Random
from typing import Literal

from numpy.random import default_rng

from jaxsim.errors import InputError
from jaxsim.maps.formats.sumo.values import parse_time
from jaxsim.reading.limits import MAX_TIME
from jaxsim.traffic.demand.sumo_values import LARGEST, Attributes, to_float, to_int

DAY = 86_400.0  # how long a flow lasts when nothing ends it
RATES = ("period", "vehsPerHour", "perHour", "probability")
Spacing = Literal["even", "period", "exponential", "probability"]


def to_millis(time: float) -> int:
    """Returns whole milliseconds, rounded as in SUMO, which decides a flow's number of vehicles."""
    return floor(time * 1000 + 0.5)


def read_time(given: Attributes, name: str) -> float | None:
    """Returns an attribute in seconds, or None if it is unset or means the start of the run."""
    if (value := given.get(name, "begin")) in ("begin", "now"):
        return None
    if not 0 <= (time := parse_time(value, name)) <= MAX_TIME:
        raise InputError(f"{name}={value!r} must be from 0 to {MAX_TIME:g} s")
    return time


@dataclass(frozen=True)
class Flow:
    """Says when the vehicles of a `<flow>` depart."""

    begin: float | None
    end: float | None
    number: int | None
    spacing: Spacing
    rate: float  # seconds apart for "period"; vehicles a second for the random spacings

    def scale(self, scale: float) -> "Flow":
        """Returns the flow with so many times its vehicles, over the same time."""
        number = None if self.number is None else int(self.number * scale)
        rate = max(self.rate / scale, 0.001) if self.spacing == "period" else self.rate * scale
        return replace(self, number=number, rate=rate)

    def draw_times(
        self, begin: float, end: float | None, random: Random, most: int
    ) -> Sequence[float]:
        """Returns up to `most` times of departure, from `begin` until just before `end`."""
        first = begin if self.begin is None else self.begin
        last = self.end if self.end is not None else end if end is not None else first + DAY
        if self.number is not None and self.spacing != "even" and self.end is None:
            last = MAX_TIME
        until = min(last, inf if end is None else end)
        if self.spacing in ("exponential", "probability"):
            drawn = takewhile(lambda time: time < until, self._draw(max(first, begin), random))
            if self.number is None:
                return list(islice(drawn, most))
            missed = 0
            if self.spacing == "exponential" and first < begin:
                expected = min(self.rate * (begin - first), 2 * LARGEST)
                missed = default_rng(random.getrandbits(64)).poisson(expected)
            return list(islice(drawn, min(most, max(self.number - missed, 0))))
        if self.number == 0 or last < first:
            return []
        start, step = to_millis(first), to_millis(self.rate)
        if self.spacing == "even" and self.number:
            step = (to_millis(last) - start) // self.number
        if step == 0:
            is_due = begin <= first and (end is None or first < end)
            return [first] * min(most, self.number or 0) * is_due
        every = range(start, to_millis(until), step)[: self.number]
        missed = max(0, -((start - to_millis(begin)) // step))
        return [tick / 1000 for tick in every[missed : missed + most]]

    def _draw(self, time: float, random: Random) -> Iterator[float]:
        while self.spacing == "exponential":
            time += random.expovariate(self.rate)
            yield time
        while True:  # one chance each second, so the seconds without a vehicle are geometric
            if self.rate < 1:
                time += floor(min(log(1 - random.random()) / log1p(-self.rate), MAX_TIME))
            yield time
            time += 1


def read_flow(own: Attributes, interval: Attributes) -> Flow:
    """Reads a flow, which may take its times from the `interval` around it."""
    given = {**interval, **own}
    begin, end = read_time(given, "begin"), read_time(given, "end")
    if begin is not None and end is not None and end < begin:
        raise InputError(f"end={given['end']!r} is before begin={given['begin']!r}")
    number = to_int(given["number"], "number") if "number" in given else None
    rates = [name for name in RATES if name in given]
    if len(rates) > 1:
        raise InputError(f"it has both {rates[0]} and {rates[1]}; keep one")
    if not rates:
        if number is None:
            raise InputError(f"it needs one of {', '.join(RATES)} or number")
        return Flow(begin, end, number, "even", 0.0)
    name, value = rates[0], given[rates[0]]
    if number is not None and "end" in own:
        raise InputError(f"with {name}, it may have end or number, but not both")
    if name == "probability":
        return Flow(begin, end, number, "probability", to_float(value, name, 0, 1, above=True))
    if name == "period" and (call := re.fullmatch(r"\s*exp\((.*)\)\s*", value)):
        rate = to_float(call[1], "period's rate", above=True)
        return Flow(begin, end, number, "exponential", rate)
    period = (
        parse_time(value, name) if name == "period" else 3600 / to_float(value, name, above=True)
    )
    if period < 0.001:
        raise InputError(f"{name}={value!r} must leave at least 0.001 s between vehicles")
    return Flow(begin, end, number, "period", min(period, LARGEST))
