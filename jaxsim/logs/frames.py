"""Makes a track from the frames of a perception log, in some of which it was not seen."""

from collections.abc import Mapping

import numpy as np
from jaxtyping import Bool, Float

from jaxsim.errors import InputError, PastLimit
from jaxsim.logs.tracks import SAME_TIME, USUAL_SIZES, Track, check_track_count
from jaxsim.reading.checks import as_floats
from jaxsim.reading.limits import MAX_TIME, MAX_TRACK_POINTS

Column = Float[np.ndarray, " frames"]

FRAME = 0.1  # seconds; the stamps of a log at 10 Hz stray from it by under a millisecond


def make_clock(stamps: Column) -> tuple[Column, float]:
    """Returns the time of each frame, counted from the first, and the seconds between frames."""
    stamps = as_floats("its times, in seconds,", stamps, MAX_TIME)
    if not len(stamps) or (np.diff(stamps) < SAME_TIME).any():
        raise InputError("it needs a time for each frame, and they must rise")
    time, even = stamps - stamps[0], np.arange(len(stamps)) * FRAME
    if np.abs(time - even).max() < FRAME / 2:
        return even, FRAME
    return time, float(time[-1] / (len(time) - 1))


def make_track(
    id: str,
    kind: str,
    time: Column,
    seen: Bool[np.ndarray, " frames"],
    pose: Float[np.ndarray, "frames 4"],
    size: Float[np.ndarray, "frames 3"] | None,
) -> Track | None:
    """Returns the track through the frames in which it was `seen`, or None if there are none.

    Args:
        pose: The x, y, z and heading of the centre of its box. A format with no z gives NaN.
        size: Its length, width and height. The median of the frames that give all three counts.
            With None, or with no such frame, it has the usual size of its kind.
    """
    if not len(frames := np.flatnonzero(seen)):
        return None
    x, y, z, heading = pose[frames].T
    length, width, height = USUAL_SIZES[kind]
    if size is not None and (measured := flag_measured(seen, size)).any():
        sizes = as_floats(f"track {id!r}: its size", size[measured])
        length, width, height = np.median(sizes, axis=0).tolist()
    before_gap = np.flatnonzero(np.diff(frames) > 1)
    gaps = zip(*(time[frames[before_gap + end]].tolist() for end in (0, 1)), strict=True)
    return Track(
        id=id,
        time=time[frames],
        x=x,
        y=y,
        heading=heading,
        length=length,
        width=width,
        kind=kind,
        z=None if np.isnan(z).all() else z,
        height=height,
        gaps=tuple(gaps),
    )


def flag_measured(
    seen: Bool[np.ndarray, " frames"], size: Float[np.ndarray, "frames 3"]
) -> Bool[np.ndarray, " frames"]:
    """Flags the frames that give a size. Data sets write 0 or -1 where they have none."""
    return seen & (size > 0).all(axis=1)


def check_frame_count(tracks: int, frames: int) -> None:
    """Raises `PastLimit` if a table with each track in each frame would be too large."""
    check_track_count(tracks)
    if max(tracks, 1) * frames > MAX_TRACK_POINTS:
        raise PastLimit(
            f"it has {tracks:,} tracks over {frames:,} frames; "
            f"the limit is {MAX_TRACK_POINTS:,} for the two multiplied"
        )


def describe_left_out(counts: Mapping[str, int]) -> tuple[str, ...]:
    """Returns a line that counts the objects of each type that became no track, if any did."""
    listed = ", ".join(f"{count} {name.lower()}" for name, count in sorted(counts.items()))
    return (f"objects that are no road users, and are left out: {listed}",) * bool(counts)


def describe_guesses(unknown: int, unsized: int) -> tuple[str, ...]:
    """Returns lines that count the tracks of no known kind, and those of no known size."""
    counts = {
        "objects of no known kind, which count as cars": unknown,
        "tracks with no size, which have the usual one of their kind": unsized,
    }
    return tuple(f"{what}: {count}" for what, count in counts.items() if count)
