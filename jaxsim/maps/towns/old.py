"""Crooked towns, so that a policy meets in training what it will meet on real maps."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from jaxsim.maps.graph import Lane, LaneGraph
from jaxsim.maps.rules import move_crossings
from jaxsim.maps.towns.plain import check_seed, town
from jaxsim.reading.polyline import Points, left_of, resample, segment_headings, stations

Warp = Callable[[Points], Points]

LANE_WIDTHS, TURN_RADII = (2.9, 3.8), (5.0, 9.0)  # metres
LEFT_HAND_SHARE = 0.25
SPEEDS = np.array([20, 30, 30, 40, 50, 50, 50, 50, 60, 70, 100]) / 3.6
WAVES, WAVELENGTHS, STRAIN = 6, (70.0, 220.0), (0.03, 0.11)  # each wave shears by this much
COARSENESS = (0.03, 0.25)  # metres by which a lane's few points may miss its curve
STEP = 1.0  # metres


def build_old_town(seed: int = 0) -> LaneGraph:
    """Builds a town with its own lane width, tight corners and bent, coarsely drawn streets."""
    check_seed(seed)
    rng = np.random.default_rng([seed, 1])
    neat = town(
        seed,
        left_hand=rng.random() < LEFT_HAND_SHARE,
        lane_width=rng.uniform(*LANE_WIDTHS),
        turn_radius=rng.uniform(*TURN_RADII),
    )
    warp, coarseness, limits = _draw_warp(rng), rng.uniform(*COARSENESS), _draw_limits(rng, neat)
    lanes = [replace(x, speed_limit=y) for x, y in zip(neat.lanes, limits, strict=True)]
    return _distort(replace(neat, lanes=tuple(lanes)), warp, coarseness)


def make_crooked(rng: np.random.Generator, neat: LaneGraph) -> LaneGraph:
    """Returns a map that is bent at random, and drawn with few points."""
    return _distort(neat, _draw_warp(rng), rng.uniform(*COARSENESS))


def _distort(neat: LaneGraph, warp: Warp, coarseness: float) -> LaneGraph:
    lanes = [_bend(lane, warp, coarseness) for lane in neat.lanes]
    rings = [np.concatenate([area.outline, area.outline[:1]]) for area in neat.junctions]
    areas = [
        replace(x, outline=warp(_refine(y))) for x, y in zip(neat.junctions, rings, strict=True)
    ]
    crossings = move_crossings(neat.crossings, warp)
    return replace(neat, lanes=tuple(lanes), junctions=tuple(areas), crossings=crossings)


def _draw_warp(rng: np.random.Generator) -> Warp:
    """Draws waves that move the ground across their own direction, which nearly keeps areas."""
    angle, phase = rng.uniform(0, 2 * np.pi, (2, WAVES))
    along = np.c_[np.cos(angle), np.sin(angle)]
    number = 2 * np.pi / rng.uniform(*WAVELENGTHS, WAVES)
    swing = left_of(along) * (rng.uniform(*STRAIN) / number)[:, None]
    return lambda points: points + np.sin(points @ along.T * number + phase) @ swing


def _draw_limits(rng: np.random.Generator, graph: LaneGraph) -> list[float]:
    """Draws each street's limit, 20 to 100 km/h. A junction lane takes the lower of its ends'."""
    roads = [lane.road.lstrip("-") for lane in graph.lanes]
    streets = sorted({road for road in roads if road.startswith("street")})
    drawn = dict(zip(streets, rng.choice(SPEEDS, len(streets)).tolist(), strict=True))
    own = [drawn.get(road, x.speed_limit) for road, x in zip(roads, graph.lanes, strict=True)]
    return [
        own[i]
        if x.junction is None
        else min(own[j] for j in (*graph.predecessors[i], *x.successors))
        for i, x in enumerate(graph.lanes)
    ]


def _bend(lane: Lane, warp: Warp, coarseness: float) -> Lane:
    import shapely

    if lane.length < STEP:
        return replace(lane, centreline=warp(lane.centreline))
    straight = _refine(lane.centreline)
    centre = warp(straight)
    along = np.gradient(straight, axis=0)
    across = left_of(along / np.hypot(*along.T)[:, None]) * lane.widths.max() / 2
    span, heading = warp(straight + across) - warp(straight - across), segment_headings(centre)
    widths = abs((span @ [1, 1j] * np.exp(-1j * np.r_[heading, heading[-1]])).imag)
    # The widths ride along as heights. The margin keeps neighbours from drifting apart.
    line = shapely.LineString(np.c_[centre, widths + 2 * coarseness]).simplify(coarseness)
    kept = shapely.get_coordinates(line, include_z=True)
    return replace(lane, centreline=kept[:, :2], widths=kept[:, 2], heights=None)


def _refine(points: Points) -> Points:
    s = stations(points)
    return resample(points, s, np.linspace(0, s[-1], int(s[-1] / STEP) + 2))
