"""Checks the unit and the sense of headings against the directions in which road users move."""

from math import pi

import numpy as np
from jaxtyping import Bool, Float

from jaxsim.errors import InputError
from jaxsim.logs.csv.motion import Legs
from jaxsim.logs.csv.scales import LEAST_LEGS, get_points
from jaxsim.reading.columns import Table
from jaxsim.reading.report import Report

DEGREE = pi / 180
RADIANS = {"rad": 1.0, "radians": 1.0} | dict.fromkeys(("deg", "degrees", "°", r"\xb0"), DEGREE)
UNITS = {"radians": 1.0, "degrees": DEGREE}
OURS, MIRRORED = "anticlockwise from +x", "clockwise from +x"
# Each way to measure a heading has a sign and a zero. The more usual come first.
SENSES = {
    OURS: (1, 0.0),
    "clockwise from north": (-1, pi / 2),
    MIRRORED: (-1, 0.0),
    "anticlockwise from north": (1, pi / 2),
}
REVERSING = 9.0  # m/s; nothing backs up faster
SPARSE = 2.0  # seconds between samples, in which a vehicle may turn unseen
SIDEWAYS = 0.6  # radians between heading and motion; the middle of a turning car slips less
BETTER = 3.0  # how many times closer another reading must be

Angles = Float[np.ndarray, " legs"]
Reading = tuple[str, str]  # a unit and a sense


def mend_headings(
    table: Table, ids: list[str], legs: Legs, on_foot: Bool[np.ndarray, " tracks"], report: Report
) -> list[str]:
    """Converts the table's headings in place to radians from +x, and returns remarks on that."""
    title, stated = repr(table.titles["heading"]), RADIANS.get(table.units["heading"], 1.0)
    values = table.numbers["heading"] / stated
    if not on_foot[legs.track].all():  # people need not face the way that they walk
        legs = legs[~on_foot[legs.track]]
    is_open = not table.units["heading"] and abs(values).max() > 2 * pi + 0.01
    given = ("degrees" if stated == DEGREE else "radians", OURS)
    best = _choose(table, legs, values, given, is_open)
    if best is None and is_open:
        row = abs(values).argmax()
        raise InputError(
            f"line {table.lines[row]}: a heading of {abs(values[row]):g} is more than a turn in "
            'radians; name the column "heading (deg)" or "heading (rad)"'
        )
    if best and best[1] == MIRRORED:
        raise InputError(
            f"the column {title} turns clockwise where the positions turn anticlockwise; negate "
            f"it, or negate {table.titles['y']!r} if that axis points south"
        )
    remarks = []
    if best and best != given:
        table.numbers["heading"][:] = _convert(values, best)
        remarks.append(f"the column {title} is read as {' '.join(best)}, as the positions show")
    _check_fit(table, legs[~on_foot[legs.track]], ids, report)
    return remarks


def _convert(values: Float[np.ndarray, " rows"], reading: Reading) -> Float[np.ndarray, " rows"]:
    sign, zero = SENSES[reading[1]]
    return zero + sign * UNITS[reading[0]] * values


def _measure_ways(table: Table, legs: Legs) -> tuple[Angles, Bool[np.ndarray, " legs"]]:
    """Returns the direction of each leg, and whether it is slow enough to be driven in reverse."""
    points = get_points(table)
    return np.angle(legs.diff(points)), legs.get_speeds(points, table.numbers["time"]) < REVERSING


def _find_slips(way: Angles, may_reverse: np.ndarray | bool, first: Angles, last: Angles) -> Angles:
    """Returns the angle between each leg's `way` and the mean of the headings at its ends."""
    slips = abs(_wrap(way - first - _wrap(last - first) / 2))
    return np.where(may_reverse, np.minimum(slips, pi - slips), slips)


def _wrap(angles: Angles) -> Angles:
    return angles - 2 * pi * np.rint(angles / (2 * pi))


def _choose(
    table: Table, legs: Legs, values: Float[np.ndarray, " rows"], given: Reading, is_open: bool
) -> Reading | None:
    """Returns the reading that the positions prove, if any. `is_open` means `given` is in doubt."""
    if len(legs) < 2:
        return None
    (way, is_slow), ends = _measure_ways(table, legs), (values[legs.start], values[legs.end])

    def misfit(reading: Reading, may_reverse: np.ndarray | bool = is_slow, gain: int = 1) -> float:
        slips = _find_slips(way, may_reverse, *(_convert(gain * x, reading) for x in ends))
        return float(np.sqrt(np.mean(slips**2)))

    misfits = {(x, y): misfit((x, y)) for y in SENSES for x in UNITS}
    as_given, least = misfits[given], 0.05 if len(legs) >= LEAST_LEGS else 0.3
    if is_open and min(misfits["degrees", x] for x in SENSES) > max(BETTER * as_given, least):
        return given  # radians that were unwrapped
    if as_given < least:
        return None
    # As degrees, any noise in radians shrinks to nothing, which fits a straight road along an axis.
    if given[0] == "radians" and not is_open:
        for sense in SENSES:
            if misfits["degrees", sense] > 0.87 * misfit(("degrees", sense), gain=0):
                del misfits["degrees", sense]
    close = min(as_given / BETTER, SIDEWAYS / 2, 1.5 * min(misfits.values()) + 0.01)
    fits = [reading for reading, error in misfits.items() if error <= close]
    # Of those that fit, one by which most go forwards wins.
    return min(fits, key=lambda x: misfit(x, may_reverse=False) > 2, default=None)


def _check_fit(table: Table, legs: Legs, ids: list[str], report: Report) -> None:
    """Refuses a file whose vehicles move sideways, or names the few that do."""
    legs = legs[legs.diff(table.numbers["time"]) <= SPARSE * legs.steps]
    heading = table.numbers["heading"]
    slips = _find_slips(*_measure_ways(table, legs), heading[legs.start], heading[legs.end])
    is_off = slips > SIDEWAYS
    if len(legs) >= LEAST_LEGS and is_off.mean() > 0.3:
        raise InputError(
            f"the column {table.titles['heading']!r} points away from where vehicles move, on "
            f"{is_off.mean():.0%} of their way; give it in radians, {OURS}"
        )
    counts, off = np.bincount(legs.track), np.bincount(legs.track, is_off)
    for track in np.flatnonzero((counts >= LEAST_LEGS) & (off > counts / 2)):
        report.warnings["tracks whose headings point away from their motion"].add(ids[track])
