"""Finds where vehicles on different lanelets, or on a crosswalk, would be in each other's way."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import shapely

from jaxsim.errors import PastLimit
from jaxsim.maps.formats.lanelets.lanelet import (
    CENTRE,
    Lanelet,
    Ribs,
    find_predecessors,
    to_outline,
)
from jaxsim.reading.limits import MAX_OVERLAPS

REACH = 1.25  # metres that a wide vehicle takes on each side of the centre
SLACK = 0.2  # metres by which the bounds of a surveyed map may stray over each other
LEAST_AREA = 0.05  # m²
HEADROOM = 2.5  # metres of height between two levels
FAST = 25.0  # m/s; without heights, a road this fast crosses another only at a junction
NEARBY_LINKS = 4
SLANT = np.sin(np.radians(20))

Span = tuple[float, float]  # metres along a lanelet


@dataclass(frozen=True)
class Overlap:
    """Two lanelets whose vehicles could collide, and the span of each where they could."""

    first: str
    second: str
    spans: tuple[Span, Span]


def check_overlaps(lanelets: Sequence[Lanelet]) -> None:
    """Raises `PastLimit` if a lanelet overlaps so many that comparing all pairs would be slow."""
    paths = shapely.STRtree([lanelet.path for lanelet in lanelets])
    for lanelet in lanelets:
        if (count := len(paths.query(lanelet.path, "dwithin", REACH)) - 1) > MAX_OVERLAPS:
            raise PastLimit(
                f"lanelet {lanelet.name!r} overlaps {count} others; the limit is {MAX_OVERLAPS}"
            )


def find_overlaps(lanelets: Mapping[str, Lanelet]) -> Iterator[Overlap]:
    """Yields the overlaps of lanelets that are on one level and do not follow each other."""
    keys, members = list(lanelets), list(lanelets.values())
    before = find_predecessors(lanelets)
    flat = not any(lanelet.ribs[..., 2].any() for lanelet in members)
    cores = np.array([_build_core(lanelet) for lanelet in members])
    first, second = shapely.STRtree(cores).query(cores, "intersects")
    first, second = first[first < second], second[first < second]
    areas = shapely.intersection(cores[first], cores[second])
    for i, j, area in zip(first, second, areas, strict=True):
        a, b = members[i], members[j]
        in_line = keys[j] in a.successors or keys[i] in b.successors
        if area.area < LEAST_AREA or in_line or a.name == b.name:
            continue
        spans = (_find_span(a, area), _find_span(b, area))
        here, there = float(np.mean(spans[0])), float(np.mean(spans[1]))
        if abs(_get_height(a, here) - _get_height(b, there)) >= HEADROOM:
            continue
        across = abs(np.sin(a.get_heading(here) - b.get_heading(there))) > SLANT
        fast = max(a.speed_limit, b.speed_limit) >= FAST
        if not (flat and across and fast) or keys[j] in _find_near(keys[i], lanelets, before):
            yield Overlap(keys[i], keys[j], spans)


def find_crossed(
    lanelets: Mapping[str, Lanelet], crosswalks: Sequence[Lanelet]
) -> Iterator[tuple[Lanelet, str, Span]]:
    """Yields each crosswalk with the id of each lanelet that it crosses, and the span crossed."""
    keys = list(lanelets)
    paths = shapely.STRtree([lanelet.path for lanelet in lanelets.values()])
    for crosswalk in crosswalks:
        area = _to_polygon(crosswalk.ribs)
        for key in (keys[i] for i in sorted(paths.query(area, "intersects"))):
            span = _find_span(lanelets[key], lanelets[key].path.intersection(area))
            rise = _get_height(lanelets[key], span[0]) - _get_height(
                crosswalk, crosswalk.length / 2
            )
            if span[1] - span[0] > SLACK and abs(rise) < HEADROOM:
                yield crosswalk, key, span


def _to_polygon(ribs: Ribs) -> shapely.Geometry:
    area = shapely.Polygon(to_outline(ribs))
    return shapely.make_valid(area, method="structure", keep_collapsed=False)


def _build_core(lanelet: Lanelet) -> shapely.Geometry:
    """Returns the part of a lanelet that its vehicles cover."""
    centre = lanelet.ribs[:, CENTRE, None]
    outwards = lanelet.ribs - centre
    half = np.hypot(outwards[..., 0], outwards[..., 1])[..., None]
    return _to_polygon(centre + outwards * (half - SLACK).clip(0, REACH) / np.maximum(half, 1e-9))


def _find_span(lanelet: Lanelet, area: shapely.Geometry) -> Span:
    s = shapely.line_locate_point(lanelet.path, shapely.points(shapely.get_coordinates(area)))
    return float(s.min()), float(s.max())


def _get_height(lanelet: Lanelet, s: float) -> float:
    return float(np.interp(s, lanelet.stations, lanelet.ribs[:, CENTRE, 2]))


def _find_near(
    key: str, lanelets: Mapping[str, Lanelet], before: Mapping[str, list[str]]
) -> set[str]:
    found = {key}
    for _ in range(NEARBY_LINKS):
        for at in list(found):
            lanelet = lanelets[at]
            linked = (*lanelet.successors, *before[at], lanelet.left, lanelet.right)
            found.update(other for other in linked if other and other in lanelets)
    return found
