"""A motorway with ramps, merges, weaves and lanes that end."""

import numpy as np

from jaxsim.maps.builder import RoadBuilder
from jaxsim.maps.graph import LaneGraph
from jaxsim.maps.towns.junctions import has_stray_overlap
from jaxsim.maps.towns.old import LEFT_HAND_SHARE
from jaxsim.maps.towns.plain import check_seed
from jaxsim.reading.polyline import Points, direction, left_of

SPEEDS = np.array([70, 80, 100, 100, 110, 120, 130, 130]) / 3.6
RAMP_SPEEDS = np.array([40, 60, 80, 130]) / 3.6  # the last leaves the curve to the driver
RAMP_RADII = (25, 45, 80, 150)  # metres
PARTS = 8
MERGE = 25.0  # metres over which a ramp with no lane of its own joins the kerb lane


def build_motorway(seed: int = 0) -> LaneGraph:
    """Builds one carriageway of up to four lanes, about 1.5 km long, that runs east."""
    check_seed(seed)
    rng = np.random.default_rng([seed, 4])
    while True:
        if not has_stray_overlap(graph := _Motorway(rng).build()):
            return graph


class _Motorway:
    """Lays a motorway part by part. Its inner edge is unbroken, and lanes come and go outside."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng, left_hand = rng, rng.random() < LEFT_HAND_SHARE
        self.builder, self.kerb = RoadBuilder(left_hand=left_hand), 1 if left_hand else -1
        self.width, self.limit = rng.uniform(3.1, 3.9), float(rng.choice(SPEEDS))
        self.edge, self.heading = np.zeros(2), 0.0

    def build(self) -> LaneGraph:
        """Returns the whole road."""
        rng, through = self.rng, int(self.rng.choice([1, 2, 2, 3, 3]))
        before, extra = 0, False
        for part in range(PARTS):
            name, extra = f"part{part}", not extra and 0 < part < PARTS - 1 and rng.random() < 0.8
            enters, leaves = [(True, False), (False, True), (True, True)][rng.integers(3)]
            lanes = through + extra
            if extra and enters:
                self._lay_ramp(f"on{part}", self._find_place(lanes - 0.5), entering=True)
                self.builder.connect(f"on{part}", name)
            elif part and before == lanes:
                self._lay_merge(f"on{part}", name, lanes)
            if part:
                pairs = [(before - 1 - n, lanes - 1 - n) for n in range(min(before, lanes))]
                self.builder.connect(f"part{part - 1}", name, lanes=pairs)
            self._lay_part(name, lanes, rng.uniform(50, 220) if extra else rng.uniform(170, 300))
            if extra and leaves:
                self._lay_ramp(f"off{part}", self._find_place(lanes - 0.5), entering=False)
                self.builder.connect(name, f"off{part}")
            before = lanes
        return self.builder.build()

    def _find_place(self, lanes: float) -> Points:
        """Returns the point that is so many lanes out from the inner edge, where it has got to."""
        return self.edge + self.kerb * lanes * self.width * left_of(direction(self.heading))

    def _lay_part(self, name: str, lanes: int, length: float) -> None:
        start, rng = tuple(self._find_place(lanes / 2)), self.rng
        limit = self.limit * float(rng.choice([1, 1, 1, 0.75]))
        road = self.builder.road(
            name, start, self.heading, lanes=lanes, lane_width=self.width, speed_limit=limit
        )
        radius = float(rng.choice([120, 250, 500, 1000, 3000]))
        turn = min(0.6 * length / radius, 0.8) * (-np.sign(self.heading) or 1)
        straight = (length - radius * abs(turn)) / 2
        road.straight(straight).arc(radius, turn).straight(straight)
        self.edge, self.heading = np.array(road.end), road.end_heading
        self.edge = self._find_place(-lanes / 2)

    def _lay_merge(self, name: str, part: str, lanes: int) -> None:
        """Lays a ramp that runs straight into the kerb lane, where it gives way or takes turns."""
        end = self._find_place(lanes + 0.6) - MERGE * direction(self.heading)
        self._lay_ramp(name, end, entering=True)
        self.builder.connect(name, part, yields=self.rng.random() < 0.7)

    def _lay_ramp(self, name: str, joint: Points, entering: bool) -> None:
        """Lays a ramp that curves to or from `joint`, where it runs along the motorway."""
        rng, radius = self.rng, float(self.rng.choice(RAMP_RADII))
        turn, far = min(rng.uniform(50, 90) / radius, 1.5), rng.uniform(50, 110)
        limit = min(float(rng.choice(RAMP_SPEEDS)), self.limit)
        start, heading = joint, self.heading
        if entering:
            along, out = direction(heading), self.kerb * left_of(direction(heading))
            heading -= self.kerb * turn
            start = joint - radius * (np.sin(turn) * along - (1 - np.cos(turn)) * out)
            start -= far * direction(heading)
        road = self.builder.road(
            name, tuple(start), heading, lane_width=self.width, speed_limit=limit
        )
        if entering:
            road.straight(far).arc(radius, self.kerb * turn)
        else:
            road.arc(radius, self.kerb * turn).straight(far)
