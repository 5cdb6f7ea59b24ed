"""Joins lanes end to start, and fills whatever gap lies between them."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from jaxsim.errors import InputError
from jaxsim.maps.graph import Lane
from jaxsim.reading.limits import MAX_EXTENT
from jaxsim.reading.polyline import join_poses, segment_headings

TOUCHING = 0.03  # metres; files round their coordinates to 1 cm
LONGEST_SEAM = 2.0  # a smaller gap is a mismatch of lane ends, with no room for a curve


def link(
    lanes: list[Lane],
    source: int,
    target: int,
    junction: str | None = None,
    closed_to: Iterable[str] = (),
) -> None:
    """Makes `target` follow `source`. If they do not touch, a lane is appended between them.

    That lane is closed to the classes in `closed_to`, and to those that either end keeps out.
    """
    before, after = lanes[source], lanes[target]
    start, end = before.centreline[-1], after.centreline[0]
    gap = np.hypot(*(end - start))
    if gap > MAX_EXTENT:
        raise InputError(
            f"lane {before.id!r} ends {gap / 1e3:.6g} km from its successor {after.id!r}; "
            f"a map may be {MAX_EXTENT / 1e3:g} km across"
        )
    if gap > TOUCHING:
        name = f":{before.id}>{after.id}"
        if any(lanes[successor].id == name for successor in before.successors):
            return
        seam = bool(gap < LONGEST_SEAM)
        leaving = segment_headings(before.centreline)[-1]
        arriving = segment_headings(after.centreline)[0]
        points = np.stack([start, end]) if seam else join_poses(start, leaving, end, arriving)
        heights = None
        if before.heights is not None and after.heights is not None:
            heights = np.linspace(before.heights[-1], after.heights[0], len(points))
        lanes.append(
            Lane(
                id=name,
                road=name if seam else f":{before.road}>{after.road}",
                centreline=points,
                widths=np.linspace(before.widths[-1], after.widths[0], len(points)),
                speed_limit=(before.speed_limit + after.speed_limit) / 2,
                heights=heights,
                successors=(target,),
                junction=junction or before.junction or after.junction or name,
                seam=seam,
                closed_to=tuple(sorted({*closed_to, *before.closed_to, *after.closed_to})),
            )
        )
        target = len(lanes) - 1
    if target not in before.successors:
        lanes[source] = replace(before, successors=(*before.successors, target))
