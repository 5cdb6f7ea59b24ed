"""Checks on the numbers that a map or a recording is made of, whoever makes it."""

from typing import Any

import numpy as np
from jaxtyping import Float

from jaxsim.errors import InputError, PastLimit
from jaxsim.reading.limits import MAX_COORDINATE, MAX_EXTENT, MAX_TOTAL_LENGTH, TINY
from jaxsim.reading.polyline import Points


def as_floats(what: str, given: Any, limit: float = MAX_COORDINATE) -> Float[np.ndarray, "..."]:
    """Returns `given` as float64, checked to be within ±`limit`. `what` names it in an error."""
    try:
        values = np.asarray(given, np.float64)
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"{what} must be numbers, in rows of one length") from None
    if not (within := (size := np.abs(values)) <= limit).all():
        worst = values.flat[within.argmin()]
        fault = PastLimit if np.isfinite(worst) else InputError
        raise fault(f"{what} must be finite and within ±{limit:g}, not {worst:g}")
    return values * (size > TINY)


def as_number(what: str, given: Any, limit: float = MAX_COORDINATE) -> float:
    """Returns `given` as one float, checked as in `as_floats`."""
    if isinstance(given, str) or (value := as_floats(what, given, limit)).ndim:
        raise InputError(f"{what} must be one number, not {given!r}")
    return float(value)


def as_point(what: str, given: Any) -> tuple[float, float]:
    """Returns `given` as a point (x, y), checked as in `as_floats`."""
    if (point := as_floats(what, given)).shape != (2,):
        raise InputError(f"{what} must be a point (x, y), not {given!r}")
    return float(point[0]), float(point[1])


def check_extent(what: str, points: Points) -> None:
    """Raises `PastLimit` if the points spread further than a map may."""
    if (extent := np.ptp(points, axis=0).max()) > MAX_EXTENT:
        raise PastLimit(
            f"{what} is {extent / 1e3:.6g} km across; the limit is {MAX_EXTENT / 1e3:g} km"
        )


def check_total_length(metres: float, remark: str = "") -> None:
    """Raises `PastLimit` if a map has too many metres of lane. `remark` goes into the message."""
    if metres > MAX_TOTAL_LENGTH:
        raise PastLimit(
            f"the map has {metres / 1e3:.6g} km of lanes{remark}; "
            f"the limit is {MAX_TOTAL_LENGTH / 1e3:g} km"
        )
