"""Finds the ground that vehicles sweep along a path, and where two such paths can touch."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Complex, Float

from jaxsim.road.comfort import PIVOT
from jaxsim.road.conflicts import AFTER, BEFORE

STEP = 0.75  # metres between the discs that stand for the ground
SIZES = ((5.0, 1.9), (12.0, 2.55))  # the length and width of a car, and of a long vehicle
CLEARANCE = 0.2
DISCS_AT_ONCE = 48
SET_BACK = 0.5  # metres
ROUNDING = 1.5  # metres ahead that slow traffic aims, and so cuts a corner over
INTERSECTING = 0.8  # metres; paths that come this close cannot be driven side by side


@dataclass(frozen=True)
class Sweep:
    """Covers a path with discs, and also the wider arc that each size of vehicle's nose takes."""

    along: Float[np.ndarray, " discs"]  # metres from the stop line
    centres: Complex[np.ndarray, "3 discs"]  # the path, and then each nose
    radii: tuple[float, ...]
    facing: Complex[np.ndarray, " discs"]  # the direction of a car whose nose is at the disc
    snug: Complex[np.ndarray, "2 discs"]  # a car's centre and nose, with the corners rounded off


def sweep_path(points: Complex[np.ndarray, " vertices"], line: float, length: float) -> Sweep:
    """Returns the sweep of vehicles along a polyline of complex points.

    The stop line is `line` metres from its start, and the movement goes on for `length` metres.
    """
    odometer = np.concatenate([[0], np.cumsum(np.abs(np.diff(points)))])
    first, last = max(-BEFORE, -line), min(length + AFTER, odometer[-1] - line)
    along = np.linspace(first, last, max(2, int(np.ceil((last - first) / STEP)) + 1))

    def at(metres: np.ndarray) -> np.ndarray:
        return np.interp(metres + line, odometer, points)

    centres, headings = [path := at(along)], []
    for body, _ in SIZES:
        middle = along - body / 2
        facing = at(middle + 0.5) - at(middle - 2 * PIVOT - 0.5)
        known = (middle > 0.5 - line) & (np.abs(facing) > 0.5)
        headings.append(facing / np.maximum(np.abs(facing), 1e-9))
        nose = at(middle) + body / 2 * headings[-1]
        centres.append(np.where(known, nose, path))
    radii = tuple(width / 2 + CLEARANCE for _, width in SIZES)

    def rounded(metres: np.ndarray) -> np.ndarray:
        return (at(metres - ROUNDING) + at(metres) + at(metres + ROUNDING)) / 3

    # A disc on the bumper reaches far ahead of it. One that is set back still covers the corners.
    half = SIZES[0][0] / 2
    nose = rounded(along - half) + (half - SET_BACK) * headings[0]
    snug = np.array([rounded(along), np.where(along - half > 0.5 - line, nose, path)])
    return Sweep(along, np.array(centres), radii, headings[0], snug)


def sweep_crossing(start: complex, end: complex, width: float) -> Sweep:
    """Returns the sweep of pedestrians over a crossing.

    They keep to its middle half, and can wait up to 3 m before it.
    """
    length = abs(end - start)
    along = np.arange(-3, length + 3, STEP / 2)
    path = start + along * (end - start) / length
    return Sweep(
        along, np.array([path] * 3), (width / 4 + 0.5,) * 2, 0 * path, np.array([path] * 2)
    )


def find_near_miss(ours: Sweep, theirs: Sweep) -> tuple[float, list[tuple[float, float]]] | None:
    """Finds where the cars of two sweeps come closest, or returns None if their paths cross.

    Returns:
        The metres by which they would overlap, which are negative if they pass clear. And for each
        car, the metres from its line, and 1 if it must move left to get clear, or else -1.
    """
    a, b = ours.snug, theirs.snug
    apart = np.abs(a[:, None, :, None] - b[None, :, None])
    places = np.unravel_index(apart.min(axis=(0, 1)).argmin(), apart.shape[2:])
    points = np.array([a[0, places[0]], b[0, places[1]]])
    facing = np.array([ours.facing[places[0]], theirs.facing[places[1]]])
    if apart[0, 0].min() < INTERSECTING:
        return None
    sides = -np.sign(((points[::-1] - points) * facing.conj()).imag)
    moves = [(ours.along[places[0]], sides[0]), (theirs.along[places[1]], sides[1])]
    return ours.radii[0] + theirs.radii[0] - apart.min(), moves


def find_first_touch(ours: Sweep, theirs: Sweep) -> float:
    """Returns how far before its line a car that stands there could be touched; 0 if nowhere."""
    before = ours.along < 0
    apart = np.abs(ours.snug[:, before, None] - theirs.snug.ravel()).min(
        axis=(0, 2), initial=np.inf
    )
    return ours.along[before][apart < ours.radii[0] + theirs.radii[0]].min(initial=0)


def find_zones(
    sweeps: list[Sweep],
) -> tuple[Float[np.ndarray, "2 n n 2 2"], Bool[np.ndarray, "n n"]]:
    """Returns the zone in which each sweep can touch each other one, and which paths intersect.

    The zones are indexed by `[start or end, a, b, a's size, b's size]`, in metres along sweep a
    from its stop line. With no contact, the start is infinite.
    """
    counts = [len(sweep.along) for sweep in sweeps]
    firsts, along = np.cumsum(counts) - counts, np.concatenate([sweep.along for sweep in sweeps])
    centres = np.concatenate([sweep.centres for sweep in sweeps], axis=1) - sweeps[0].centres[0, 0]
    x, y = centres.real.astype(np.float32), centres.imag.astype(np.float32)
    radii = np.array([sweep.radii for sweep in sweeps])
    reach = float(radii.max()) * 2 + INTERSECTING
    # These are the squared distances to the nearest disc of each sweep, which end up indexed by
    # `[disc, sweep, our track, their track]`. A track is the path or the arc of a nose.
    nearest = np.stack(
        [
            _measure_nearest(x, y, slice(a, a + n), reach)
            for a, n in zip(firsts, counts, strict=True)
        ]
    )
    nearest = nearest.transpose(3, 0, 2, 1)
    intersect = np.minimum.reduceat(nearest[..., 0, 0], firsts) < INTERSECTING**2

    nearest = np.minimum(nearest[:, :, :1], nearest[:, :, 1:])  # a size has the path and its nose
    nearest = np.minimum(nearest[..., :1], nearest[..., 1:])
    touch = nearest < (np.repeat(radii, counts, axis=0)[:, None, :, None] + radii[:, None]) ** 2
    along = along[:, None, None, None]
    start = np.minimum.reduceat(np.where(touch, along, np.inf), firsts)
    end = np.maximum.reduceat(np.where(touch, along, -np.inf), firsts)
    return np.array([start, end]), intersect


def _measure_nearest(
    x: Float[np.ndarray, "3 discs"], y: Float[np.ndarray, "3 discs"], theirs: slice, reach: float
) -> Float[np.ndarray, "3 3 discs"]:
    """Returns the squared distance from every disc to the nearest on each track of `theirs`.

    A distance of more than `reach` metres may be given as infinite.
    """
    found = np.full((3, x.size), np.inf, np.float32)
    for first in range(theirs.start, theirs.stop, DISCS_AT_ONCE):
        some = slice(first, min(first + DISCS_AT_ONCE, theirs.stop))
        near = (x >= x[:, some].min() - reach) & (x <= x[:, some].max() + reach)
        near &= (y >= y[:, some].min() - reach) & (y <= y[:, some].max() + reach)
        our_x, our_y, ours = x[near], y[near], np.flatnonzero(near)
        for track, their_x, their_y in zip(found, x[:, some], y[:, some], strict=True):
            east, north = their_x[:, None] - our_x, their_y[:, None] - our_y
            east *= east  # in place, which keeps it all in the CPU's cache
            north *= north
            east += north
            track[ours] = np.minimum(track[ours], east.min(axis=0))
    return found.reshape(3, *x.shape)
