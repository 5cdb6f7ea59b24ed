"""Roads with the awkward parts of real maps: sharp corners, jogs, and lanes that end."""

import numpy as np

from jaxsim.maps.builder import RoadBuilder
from jaxsim.maps.builder.roads import Road
from jaxsim.maps.graph import LaneGraph
from jaxsim.maps.towns.plain import check_seed
from jaxsim.reading.polyline import direction, left_of

APART = 450.0  # metres between the starts of two roads
FURTHEST_FROM_EAST = np.radians(65)  # so that none crosses itself
SLOW, FAST = np.array([20, 30, 50, 50]) / 3.6, np.array([50, 50, 70, 100, 120, 140]) / 3.6
MOST_LANES = 4


def build_back_roads(seed: int = 0) -> LaneGraph:
    """Builds nine separate roads that run east: some wind, and on others lanes come and go."""
    check_seed(seed)
    rng, builder = np.random.default_rng([seed, 2]), RoadBuilder()
    for number in range(9):
        start, width = np.array([0, number * APART]), rng.uniform(2.9, 3.8)
        if number % 3:
            road = builder.road(
                f"lane{number}",
                tuple(start),
                opposite_lanes=number % 3 - 1,
                lane_width=width,
                speed_limit=float(rng.choice(SLOW)),
            )
            _wind(rng, road)
        else:
            _add_changing_road(rng, builder, f"road{number}", start, width)
    return builder.build()


def _wind(rng: np.random.Generator, road: Road) -> None:
    half_width = road.lane_width * (1 if road.opposite_lanes else 0.5)
    heading = 0.0
    for _ in range(16):
        road.straight(rng.choice([2, 6, 15, 30, 50, 70]))
        side = -np.sign(heading) or 1
        wanted = side * rng.uniform(0.1, 1) * FURTHEST_FROM_EAST
        road.arc(half_width + rng.choice([0.1, 0.5, 2, 6, 20]), wanted - heading)
        heading = wanted
    road.straight(40)


def _add_changing_road(
    rng: np.random.Generator, builder: RoadBuilder, name: str, start: np.ndarray, width: float
) -> None:
    lanes, heading, limit = int(rng.integers(2, MOST_LANES + 1)), 0.0, float(rng.choice(FAST))
    for part in range(9):
        road = builder.road(
            f"{name}.{part}",
            tuple(start),
            heading,
            lanes=lanes,
            lane_width=width,
            speed_limit=limit,
        )
        length = limit * rng.uniform(3, 7)
        turn = rng.uniform(-0.25, 0.25) - heading
        road.straight(length / 2).arc(max(length / 2 / abs(turn), 30), turn)
        if part == 8:
            return
        choices = [n for n in range(lanes - 2, lanes + 3) if 1 <= n <= MOST_LANES and n != lanes]
        then = int(rng.choice(choices))
        shift = int(rng.integers(2)) * (then - lanes)  # lanes come or go at the kerb, or inside
        pairs = [(lane, lane + shift) for lane in range(lanes) if 0 <= lane + shift < then]
        builder.connect(f"{name}.{part}", f"{name}.{part + 1}", lanes=pairs)
        heading, aside = road.end_heading, ((then - lanes) / 2 - shift) * width
        start, lanes = np.array(road.end) + aside * left_of(direction(heading)), then
