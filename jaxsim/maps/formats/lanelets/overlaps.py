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
    cores = _to_polygons([_narrow_to_core(lanelet) for lanelet in members])
    first, second = shapely.STRtree(cores).query(cores, "intersects")
    pairs = [
        (i, j)
        for i, j in zip(first.tolist(), second.tolist(), strict=True)
        if i < j and members[i].name != members[j].name
        if keys[j] not in members[i].successors and keys[i] not in members[j].successors
    ]
    first, second = np.array(pairs, int).reshape(-1, 2).T
    areas = shapely.intersection(cores[first], cores[second])
    first, second, areas = (x[shapely.area(areas) >= LEAST_AREA] for x in (first, second, areas))
    paths = np.array([lanelet.path for lanelet in members])
    ours, theirs = _find_spans(paths[first], areas), _find_spans(paths[second], areas)
    for i, j, *spans in zip(first, second, ours, theirs, strict=True):
        a, b = members[i], members[j]
        here, there = sum(spans[0]) / 2, sum(spans[1]) / 2
        if abs(_get_height(a, here) - _get_height(b, there)) >= HEADROOM:
            continue
        angle = a.get_heading(here) - b.get_heading(there)
        across = abs(np.sin(angle)) > SLANT
        if a.narrow_street and b.narrow_street and not across and np.cos(angle) < 0:
            continue
        fast = max(a.speed_limit, b.speed_limit) >= FAST
        if not (flat and across and fast) or keys[j] in _find_near(keys[i], lanelets, before):
            yield Overlap(keys[i], keys[j], (spans[0], spans[1]))


def find_crossed(
    lanelets: Mapping[str, Lanelet], crosswalks: Sequence[Lanelet]
) -> Iterator[tuple[Lanelet, str, Span]]:
    """Yields each crosswalk with the id of each lanelet that it crosses, and the span crossed."""
    keys = list(lanelets)
    paths = shapely.STRtree([lanelet.path for lanelet in lanelets.values()])
    for crosswalk in crosswalks:
        area = _to_polygons([crosswalk.ribs])[0]
        crossed = np.sort(paths.query(area, "intersects"))
        lines = paths.geometries[crossed]
        spans = _find_spans(lines, shapely.intersection(lines, area))
        for key, span in zip((keys[i] for i in crossed), spans, strict=True):
            rise = _get_height(lanelets[key], span[0]) - _get_height(
                crosswalk, crosswalk.length / 2
            )
            if span[1] - span[0] > SLACK and abs(rise) < HEADROOM:
                yield crosswalk, key, span


def _to_polygons(strips: Sequence[Ribs]) -> np.ndarray:
    owner = np.repeat(np.arange(len(strips)), [2 * len(ribs) for ribs in strips])
    rings = shapely.linearrings(np.concatenate([to_outline(x) for x in strips]), indices=owner)
    return shapely.make_valid(shapely.polygons(rings), method="structure", keep_collapsed=False)


def _narrow_to_core(lanelet: Lanelet) -> Ribs:
    """Returns the ribs of the part of a lanelet that its vehicles cover."""
    centre = lanelet.ribs[:, CENTRE, None]
    outwards = lanelet.ribs - centre
    half = np.hypot(outwards[..., 0], outwards[..., 1])[..., None]
    return centre + outwards * (half - SLACK).clip(0, REACH) / np.maximum(half, 1e-9)


def _find_spans(paths: np.ndarray, areas: np.ndarray) -> list[Span]:
    """Returns the stretch of each path that lies abreast of its area."""
    points, owner = shapely.get_coordinates(areas, return_index=True)
    s = shapely.line_locate_point(paths[owner], shapely.points(points))
    first, last = np.full(len(paths), np.inf), np.full(len(paths), -np.inf)
    np.minimum.at(first, owner, s)
    np.maximum.at(last, owner, s)
    return list(zip(first.tolist(), last.tolist(), strict=True))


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
