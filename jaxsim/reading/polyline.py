"""Plane geometry on polylines."""

import numpy as np
from jaxtyping import Bool, Float

Points = Float[np.ndarray, "points 2"]
Vector = Float[np.ndarray, "2"]

SAME_POINT = 1e-4  # metres
CHORD_ERROR = 0.005  # metres that a sampled curve may stray from the true one


def direction(heading: float) -> Vector:
    """Returns the unit vector of a heading."""
    return np.array([np.cos(heading), np.sin(heading)])


def left_of(vectors: Float[np.ndarray, "*batch 2"]) -> Float[np.ndarray, "*batch 2"]:
    """Returns the vectors turned a quarter turn to the left."""
    return np.stack([-vectors[..., 1], vectors[..., 0]], axis=-1)


def wrap(angle: Float[np.ndarray, "*batch"] | float) -> Float[np.ndarray, "*batch"]:
    """Returns the same angle in [-π, π)."""
    return (np.asarray(angle) + np.pi) % (2 * np.pi) - np.pi


def segment_lengths(points: Points) -> Float[np.ndarray, " segments"]:
    """Returns the distance from each point to the next."""
    return np.hypot(*(points[1:] - points[:-1]).T)


def stations(line: Float[np.ndarray, "points columns"]) -> Float[np.ndarray, " points"]:
    """Returns the metres along a line at each point. Only the first two columns count."""
    return np.r_[0.0, np.cumsum(segment_lengths(line[:, :2]))]


def resample(
    values: Float[np.ndarray, "given *rest"],
    given_at: Float[np.ndarray, " given"],
    wanted_at: Float[np.ndarray, " wanted"],
) -> Float[np.ndarray, "wanted *rest"]:
    """Interpolates `values` linearly from the positions `given_at` to those `wanted_at`."""
    columns = values.reshape(len(values), -1).T
    found = np.stack([np.interp(wanted_at, given_at, column) for column in columns], axis=1)
    return found.reshape(len(found), *values.shape[1:])


def segment_headings(points: Points) -> Float[np.ndarray, " segments"]:
    """Returns the heading from each point to the next."""
    steps = np.diff(points, axis=0)
    return np.arctan2(steps[:, 1], steps[:, 0])


def flag_distinct(points: Points) -> Bool[np.ndarray, " points"]:
    """Flags the points to keep so that none repeats. A line of no length keeps two."""
    keep = np.concatenate([[True], segment_lengths(points) > SAME_POINT])
    keep[-1] |= keep.sum() == 1
    return keep


def join_poses(start: Vector, start_heading: float, end: Vector, end_heading: float) -> Points:
    """Returns a cubic Bézier curve between two poses, close to a circular arc where one fits."""
    chord = float(np.hypot(*(end - start)))
    turn = abs(float(wrap(end_heading - start_heading)))
    handle = chord / (3 * np.cos(turn / 4) ** 2)
    first, second = start + handle * direction(start_heading), end - handle * direction(end_heading)
    bend = max(np.hypot(*(start - 2 * first + second)), np.hypot(*(first - 2 * second + end)))
    pieces = max(1, int(np.ceil(np.sqrt(0.75 * bend / CHORD_ERROR) - 1e-3)))
    t = np.linspace(0, 1, pieces + 1)[:, None]
    u = 1 - t
    return u**3 * start + 3 * u**2 * t * first + 3 * u * t**2 * second + t**3 * end


def box_corners(
    x: np.ndarray,
    y: np.ndarray,
    heading: np.ndarray,
    length: np.ndarray | float,
    width: np.ndarray | float,
) -> Float[np.ndarray, "boxes 4 2"]:
    """Returns the corners of each box, anticlockwise from the front left."""
    offsets = np.outer(length, [1, -1, -1, 1]) + 1j * np.outer(width, [1, 1, -1, -1])
    turned = np.exp(1j * heading)[:, None] * offsets / 2
    return np.stack([x[:, None] + turned.real, y[:, None] + turned.imag], axis=-1)
