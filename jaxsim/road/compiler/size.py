"""Refuses a map that is small to describe, but would take hours or gigabytes to compile."""

import numpy as np

from jaxsim.errors import InputError
from jaxsim.maps import LaneGraph
from jaxsim.reading.limits import MAX_CROWDING
from jaxsim.road.compiler.centrelines import Centrelines, expand

SQUARE = 4.0  # metres
LEAST_SEGMENT = 0.1  # metres; a shorter segment counts as this long


def check_crowding(graph: LaneGraph, lines: Centrelines) -> None:
    """Raises `InputError` if too many metres of lane lie in any one small square of the map."""
    pieces = (lines.length / SQUARE).astype(int) + 1
    segment, number = expand(pieces)
    step = (lines.length / pieces)[segment]
    middle = lines.start[segment] + ((number + 0.5) * step)[:, None] * lines.direction[segment]
    square = np.unique(middle // SQUARE @ [1, 1j], return_inverse=True)[1]
    metres = np.bincount(square, np.maximum(step, LEAST_SEGMENT))
    if metres.max() > MAX_CROWDING:
        lane = graph.lanes[lines.lane[segment[square == metres.argmax()][0]]]
        raise InputError(
            f"lanes lie on top of each other at lane {lane.id!r}: {metres.max():.0f} m of them "
            f"in a square of {SQUARE:g} m; the limit is {MAX_CROWDING:g} m"
        )


def check_area(what: str, square_metres: float, limit: float) -> None:
    """Raises `InputError`, with a message that starts with `what`, if an area exceeds `limit`."""
    if square_metres > limit:
        raise InputError(f"{what} {square_metres / 1e6:.4g} km²; the limit is {limit / 1e6:g} km²")
