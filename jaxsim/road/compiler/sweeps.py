"""The ground that vehicles sweep along a path, and where two such paths can touch."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Complex, Float

from jaxsim.road.comfort import PIVOT
from jaxsim.road.conflicts import AFTER, BEFORE

STEP = 0.75  # metres between the discs that stand for the ground
SIZES = ((5.0, 1.9), (12.0, 2.55))  # the length and width of a car, and of a long vehicle
CLEARANCE = 0.2
INTERSECTING = 0.8  # metres; paths that come this close cannot be driven side by side


@dataclass(frozen=True)
class Sweep:
    """Discs along the path itself, and along the wider arc that each size's nose takes."""

    along: Float[np.ndarray, " discs"]  # metres from the stop line
    path: Complex[np.ndarray, " points"]
    centres: tuple[Complex[np.ndarray, " discs"], ...]
    radii: tuple[float, ...]


def driven(points: Complex[np.ndarray, " vertices"], line: float, length: float) -> Sweep:
    """Along a polyline whose stop line is `line` metres from its start."""
    odometer = np.concatenate([[0], np.cumsum(np.abs(np.diff(points)))])
    first, last = max(-BEFORE, -line), min(length + AFTER, odometer[-1] - line)
    along = np.linspace(first, last, max(2, int(np.ceil((last - first) / STEP)) + 1))

    def at(metres: np.ndarray) -> np.ndarray:
        return np.interp(metres + line, odometer, points)

    centres = []
    for body, _ in SIZES:
        middle = along - body / 2
        facing = at(middle + 0.5) - at(middle - 2 * PIVOT - 0.5)
        known = (middle > 0.5 - line) & (np.abs(facing) > 0.5)
        nose = at(middle) + body / 2 * facing / np.maximum(np.abs(facing), 1e-9)
        centres.append(np.concatenate([at(along), np.where(known, nose, at(along))]))
    radii = tuple(width / 2 + CLEARANCE for _, width in SIZES)
    return Sweep(np.tile(along, 2), at(along), tuple(centres), radii)


def walked(start: complex, end: complex, width: float) -> Sweep:
    """Over a crossing. Walkers keep to its middle half, and can wait up to 3 m before it."""
    length = abs(end - start)
    along = np.arange(-3, length + 3, STEP / 2)
    path = start + along * (end - start) / length
    return Sweep(along, path, (path, path), (width / 4 + 0.5,) * 2)


def zones(
    sweeps: list[Sweep],
) -> tuple[Float[np.ndarray, "2 n n 2 2"], Bool[np.ndarray, "n n"]]:
    """The (start, end) along a of its contact with b, as `[a, b, a's size, b's size]`; and which
    paths intersect. With no contact, the start is infinite.
    """
    count = len(sweeps)
    found = np.empty((2, count, count, 2, 2))
    intersect = np.empty((count, count), bool)
    firsts = np.cumsum([0, *(len(sweep.along) for sweep in sweeps)])[:-1]
    path_firsts = np.cumsum([0, *(len(sweep.path) for sweep in sweeps)])[:-1]
    paths = np.concatenate([sweep.path for sweep in sweeps])
    centres = [np.concatenate([sweep.centres[size] for sweep in sweeps]) for size in (0, 1)]
    radii = np.array([sweep.radii for sweep in sweeps])
    for a, own in enumerate(sweeps):
        nearest = _nearest(own.path, paths, path_firsts)
        intersect[a] = nearest.min(axis=0) < INTERSECTING**2
        for size, theirs in np.ndindex(2, 2):
            nearest = _nearest(own.centres[size], centres[theirs], firsts)
            touch = nearest < (own.radii[size] + radii[:, theirs]) ** 2
            found[0, a, :, size, theirs] = np.where(touch, own.along[:, None], np.inf).min(axis=0)
            found[1, a, :, size, theirs] = np.where(touch, own.along[:, None], -np.inf).max(axis=0)
    return found, intersect


def _nearest(own: np.ndarray, others: np.ndarray, firsts: np.ndarray) -> np.ndarray:
    """The squared distance from each of our points to the nearest of each other sweep's."""
    own, others = ((points - own[0]).astype(np.complex64) for points in (own, others))
    squared = (own.real[:, None] - others.real) ** 2 + (own.imag[:, None] - others.imag) ** 2
    return np.minimum.reduceat(squared, firsts, axis=1)
