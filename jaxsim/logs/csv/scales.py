"""Checks the units of time, position and size by the speeds and shapes that they imply."""

from collections.abc import Sequence

import numpy as np

from jaxsim.errors import InputError
from jaxsim.logs.csv.motion import Legs, Points, Rows, find_median
from jaxsim.reading.columns import Table

SECONDS = {"s": 1.0, "sec": 1.0, "seconds": 1.0, "ms": 1e-3, "us": 1e-6, "µs": 1e-6, "ns": 1e-9}
METRES = {"m": 1.0, "metres": 1.0, "meters": 1.0, "cm": 0.01, "mm": 0.001}
METRES |= {"ft": 0.3048, "feet": 0.3048}
SPEEDS = {"m/s": 1.0, "mps": 1.0, "km/h": 1 / 3.6, "kmh": 1 / 3.6, "kph": 1 / 3.6}
SPEEDS |= {"mph": 0.44704, "ft/s": 0.3048}

CLOCKS = {1.0: "seconds", 1e-3: "milliseconds", 1e-6: "microseconds", 1e-9: "nanoseconds"}
FRAME_RATES = (2, 5, 10, 12.5, 15, 20, 24, 25, 30, 50, 60)
# These are in m/s. The brisker legs of any recording lie between the first and the last.
CRAWL, SLOW, FAST, IMPOSSIBLE = 0.1, 0.3, 72.0, 150.0
FRAME_STEP = 4.5  # metres that a vehicle covers at most in one frame, at 10 frames a second
WIDEST = 4.2  # metres; no usual vehicle is wider, and no car is narrower in feet
LEAST_LEGS = 5
MATCH, MISMATCH = 0.03, 0.35  # between two measures of one speed, as logarithms of their ratio


def check_sizes(table: Table, tracks: Sequence[Rows]) -> None:
    """Refuses a file whose usual road user has a vehicle's shape, but is too wide to be one."""
    length, width = (
        np.median([find_median(table.numbers[key][rows]) for rows in tracks])
        for key in ("length", "width")
    )
    if not table.units["width"] and length > width > WIDEST:
        raise InputError(
            f"the column {table.titles['width']!r} makes most road users {width:g} m wide; name "
            'the units of x, y, length and width, as in "width (ft)" or "width (cm)"'
        )


def mend_scales(table: Table, tracks: Sequence[Rows], legs: Legs) -> list[str]:
    """Converts times and positions in place to seconds and metres, and returns remarks on that."""
    _check_spread(table, tracks)
    if not len(legs):
        return []
    remarks = _mend_clock(table, legs)
    compared = _compare_speeds(table, tracks, legs)
    speed = np.quantile(
        legs.get_speeds(get_points(table), table.numbers["time"]), 0.5, method="lower"
    )
    if speed > (FAST if compared is None and not table.units["x"] else IMPOSSIBLE):
        raise InputError(
            f"the columns {_quote(table, 'x', 'y', 'time')} give a usual speed of {speed:.3g} "
            'm/s; name their units, as in "x (ft)" or "x (m)", and give each road user its own id'
        )
    if compared is None and not remarks:
        _check_frames(table, tracks, legs)
    return remarks + (compared or [])


def get_points(table: Table) -> Points:
    """Returns the position in each row, as x + iy."""
    points = table.numbers["x"].astype(complex)
    points.imag = table.numbers["y"]
    return points


def _quote(table: Table, *keys: str) -> str:
    return ", ".join(repr(table.titles[key]) for key in keys)


def _check_spread(table: Table, tracks: Sequence[Rows]) -> None:
    """Refuses steady travel within one metre, which is how degrees and kilometres look."""
    points = get_points(table)
    if table.units["x"] or abs(points - points[0]).max() > 1:
        return
    for own in (points[rows] for rows in tracks if len(rows) > 2 * LEAST_LEGS):
        steps = np.diff(own)
        onward = (steps[1:] * steps[:-1].conj()).real
        if (onward > 0).sum() > max(9 * (onward < 0).sum(), LEAST_LEGS):
            raise InputError(
                f"the columns {_quote(table, 'x', 'y')} keep all travel within 1 m, as longitude "
                "and latitude or kilometres would; give them in the coordinates of the map"
            )


def _mend_clock(table: Table, legs: Legs) -> list[str]:
    """Rescales times that give absurd speeds. Units are 1000 apart, so at most one can fit."""
    time, stated = table.numbers["time"], SECONDS.get(table.units["time"], 1.0)
    brisk = np.quantile(legs.get_speeds(get_points(table), time), 0.9, method="lower")
    is_slow = brisk < CRAWL and np.median(legs.diff(time) / legs.steps) >= 1
    # With no unit named, speeds that are too high point to the positions as much as to the time.
    if not (is_slow or (brisk > IMPOSSIBLE and stated < 1)):
        return []
    if is_slow and abs(legs.diff(get_points(table))).sum() < 10:  # as a parked car may be moved
        return []
    cause = f"the column {table.titles['time']!r} gives speeds of about {brisk:.2g} m/s"
    for unit, name in CLOCKS.items():
        if SLOW <= brisk * stated / unit < 1000 * CRAWL:
            time *= unit / stated
            return [f"{cause}, so it is read as {name}"]
    raise InputError(f"{cause}; give it in seconds")


def _compare_speeds(table: Table, tracks: Sequence[Rows], legs: Legs) -> list[str] | None:
    """Mends units by the stated speeds. Returns remarks, or None if those speeds tell nothing."""
    numbers = table.numbers
    if "speed" in numbers:
        key, stated = "speed", abs(numbers["speed"])
    elif "vx" in numbers and "vy" in numbers:
        key, stated = "vx", np.hypot(numbers["vx"], numbers["vy"])
    else:
        return None
    time, driven = numbers["time"], np.zeros(len(stated))
    for rows in tracks:
        speeds = np.nan_to_num(stated[rows])
        driven[rows[1:]] = np.cumsum(np.diff(time[rows]) * (speeds[1:] + speeds[:-1]) / 2)
    legs = legs[legs.diff(driven) > 1e-12]
    if len(legs) < LEAST_LEGS:
        return None
    ratios = np.log(legs.diff(driven) / abs(legs.diff(get_points(table))))
    low, ratio, high = np.quantile(ratios, [0.25, 0.5, 0.75])
    if high - low > MISMATCH:
        return None
    if abs(ratio) < MISMATCH:
        return []

    # Each reading: the ratio that it accounts for, the columns at fault, their factor and unit.
    readings: list[tuple[float, tuple[str, ...], float, str]] = []
    if not table.units[key]:
        readings += [(1 / SPEEDS[x], (key,), SPEEDS[x], x) for x in ("km/h", "mph", "ft/s")]
    if not table.units["x"]:
        readings += [(METRES[x], ("x", "y"), METRES[x], x) for x in ("ft", "cm", "mm")]
    if _may_count_frames(table, tracks):
        readings += [(x, ("time",), 1 / x, f"frames at {x:g} a second") for x in FRAME_RATES]
    cause = f"the column {table.titles[key]!r} is {np.exp(ratio):.3g} times the positions' speed"
    for expected, keys, factor, unit in sorted(readings, key=lambda x: abs(np.log(x[0]) - ratio)):
        if abs(np.log(expected) - ratio) < MATCH:
            for wrong in keys:
                numbers[wrong] *= factor
            return [f"{cause}, so {_quote(table, *keys)} is read as {unit}"]
    if table.units["x"] and table.units["time"]:
        return [f"{cause}, and is ignored"]
    raise InputError(f"{cause}; name the units of {_quote(table, 'time', 'x', 'y', key)}")


def _may_count_frames(table: Table, tracks: Sequence[Rows]) -> bool:
    time = table.numbers["time"]
    steps = np.concatenate([np.diff(time[rows]) for rows in tracks])
    return not table.units["time"] and not (time % 1).any() and np.median(steps) == 1


def _check_frames(table: Table, tracks: Sequence[Rows], legs: Legs) -> None:
    """Refuses whole times by which vehicles would crawl far, and never speed up or brake."""
    points, time = get_points(table), table.numbers["time"]
    legs = legs[~(table.numbers["length"][legs.start] < 3)]  # people and bicycles do go so slowly
    if abs(legs.diff(points)).sum() < 40 or not _may_count_frames(table, tracks):
        return
    speeds = legs.get_speeds(points, time)
    same_track = np.diff(legs.track) == 0
    gains = (abs(np.diff(speeds)) / legs.diff(time)[1:])[same_track]
    is_steady = len(gains) and np.quantile(gains, 0.75) < 0.1
    if is_steady and (brisk := np.quantile(speeds, 0.9)) < FRAME_STEP:
        raise InputError(
            f"the column {table.titles['time']!r} counts in ones, and keeps vehicles to {brisk:.2g}"
            ' m/s; divide frames by their rate, or name it "time (s)" if it does hold seconds'
        )
