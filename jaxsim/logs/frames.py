"""Makes a track from the frames of a perception log, in some of which it was not seen."""

import numpy as np
from jaxtyping import Bool, Float

from jaxsim.logs.tracks import USUAL_SIZES, Track

Column = Float[np.ndarray, " frames"]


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
        size: Its length, width and height, of which the median counts. With None, or where they
            are not above 0, it has the usual size of its kind.
    """
    if not len(frames := np.flatnonzero(seen)):
        return None
    x, y, z, heading = pose[frames].T
    usual = np.array(USUAL_SIZES[kind])
    measured = usual if size is None else np.median(size[frames], axis=0)
    length, width, height = np.where(measured > 0, measured, usual).tolist()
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
