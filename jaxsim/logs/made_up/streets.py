"""Lays out a district: two main streets that cross at lights, among side streets.

It is planned as a square grid, with points as complex numbers, and then bent, turned and moved.
"""

from dataclasses import dataclass, field
from itertools import pairwise, product

import numpy as np
import shapely
from jaxtyping import Complex

from jaxsim.logs.scene import Line

Points = Complex[np.ndarray, " points"]

LANE, PARKING = 3.6, 2.6  # metres wide; side streets have a strip for parking on each side
SETBACK, KERB_RADIUS = 7.0, 6.0  # metres; a stop line is set back from the crossing street
SPACING = 0.5  # metres between the points of a line, as in Waymo's maps
MPH = 0.44704
EAST, NORTH = 1 + 0j, 1j


@dataclass(frozen=True)
class Ground:
    """The smooth map from the plan to the scene's coordinates."""

    origin: complex
    turn: complex
    sway: tuple[float, float]  # metres by which the streets of each direction swing aside
    phase: tuple[float, float]
    height: float
    slope: complex

    def bend(self, plan: Points) -> Points:
        """Returns where points of the plan lie in the scene."""
        x = plan.real + self.sway[0] * np.sin(plan.imag / 38 + self.phase[0])
        y = plan.imag + self.sway[1] * np.sin(x / 38 + self.phase[1])
        return self.origin + self.turn * (x + 1j * y)

    def lift(self, points: Points) -> Line:
        """Returns points of the scene as rows of x, y and the height of the ground."""
        height = self.height + ((points - self.origin) * self.slope).real
        return np.stack([points.real, points.imag, height], axis=-1)

    def place(self, plan: Points) -> Line:
        """Returns points of the plan as a line of the scene's map."""
        return self.lift(self.bend(plan))


@dataclass(frozen=True)
class Street:
    """A two-way street that runs right across the plan."""

    offset: float  # its x if it runs north, and its y if it runs east
    lanes: int  # each way
    limit: float
    is_main: bool

    @property
    def half_width(self) -> float:
        """The metres from its middle to a kerb."""
        return self.lanes * LANE + (0 if self.is_main else PARKING)


@dataclass(frozen=True)
class Block:
    """One direction of a street, from one junction to the next, along the street's middle."""

    street: Street
    start: complex
    end: complex
    way: complex
    lanes: range  # from the middle of the street outwards

    def trace(self, right: float) -> Points:
        """Returns the line that runs so many metres to the right of the street's middle."""
        count = round(abs(self.end - self.start) / SPACING) + 1
        return np.linspace(self.start, self.end, count) - 1j * self.way * right


@dataclass
class Lane:
    """A lane of a block, or a way through a junction."""

    points: Points  # in the scene's coordinates
    limit: float
    way: complex  # its direction on the plan, at its start
    junction: complex | None = None  # the middle of the one that it crosses
    turn: int = 0  # 1 for left and -1 for right
    has_light: bool = False
    has_stop_sign: bool = False
    successors: list[int] = field(default_factory=list)


@dataclass(frozen=True)
class District:
    """The streets of one scene."""

    ground: Ground
    reach: float  # metres from the middle of the plan to each of its sides
    blocks: list[Block]
    lanes: list[Lane]
    kerbs: list[Points]  # on the plan, each with the road on its left
    crossings: list[tuple[complex, complex]]  # on the plan, the two ends of each crosswalk


def lay_out(random: np.random.Generator, small: bool) -> District:
    """Draws a district of nine junctions, or of one if it is `small`."""
    ground = Ground(
        origin=complex(*random.uniform(-9000, 9000, 2)),
        turn=np.exp(1j * random.uniform(-np.pi, np.pi)),
        sway=(random.uniform(2, 6), random.uniform(2, 6)),
        phase=(random.uniform(0, 2 * np.pi), random.uniform(0, 2 * np.pi)),
        height=random.uniform(-50, 200),
        slope=complex(*random.uniform(-0.015, 0.015, 2)),
    )
    reach = 60.0 if small else 93.0
    streets = {}
    for way, most_lanes in ((EAST, 4), (NORTH, 3)):
        count = (2 if way == EAST else 1) if small else most_lanes - int(random.integers(2))
        main = Street(0.0, count, int(random.choice([25, 30, 35])) * MPH, count > 1)
        low, high = (Street(x * random.uniform(56, 66), 1, 20 * MPH, False) for x in (-1, 1))
        streets[way] = [main] if small else [low, main, high]
    blocks, lanes = list[Block](), list[Lane]()
    arriving, leaving, paved = dict[complex, list[Block]](), dict[complex, list[Block]](), []
    for way, across in ((EAST, NORTH), (NORTH, EAST)):
        stops = [
            (-reach, 0.0),
            *((x.offset, x.half_width + SETBACK) for x in streets[across]),
            (reach, 0.0),
        ]
        for street, (one, other) in product(streets[way], pairwise(stops)):
            if street.offset and not (one[1] and other[1]) and random.random() < 0.2:
                continue  # which leaves a T junction
            a, b = (way * x + across * street.offset for x, _ in (one, other))
            # The paving runs on past the plan's sides, so that no kerb closes a street there.
            ends = a - way * (0 if one[1] else 30), b + way * (0 if other[1] else 30)
            paved.append((ends, street.half_width))
            first, last = a + way * one[1], b - way * other[1]
            for start, end, heading, source, target in (
                (first, last, way, a, b),
                (last, first, -way, b, a),
            ):
                numbers = range(len(lanes), len(lanes) + street.lanes)
                blocks.append(block := Block(street, start, end, heading, numbers))
                for index in range(street.lanes):
                    line = block.trace((index + 0.5) * LANE)
                    lanes.append(Lane(ground.bend(line), street.limit, heading))
                leaving.setdefault(source, []).append(block)
                arriving.setdefault(target, []).append(block)
    for middle, entries in arriving.items():
        for entry, out in product(entries, leaving[middle]):
            if out.way != -entry.way:
                _connect(ground, lanes, middle, entry, out, len(entries))
    crossings = [
        (x.end + x.way * (2.5 - 1j * side), x.end + x.way * (2.5 + 1j * side))
        for x in arriving[0j]
        for side in [x.street.half_width + 0.5]
    ]
    return District(ground, reach, blocks, lanes, _trace_kerbs(paved, reach), crossings)


def _connect(
    ground: Ground, lanes: list[Lane], middle: complex, entry: Block, out: Block, arms: int
) -> None:
    """Adds the ways from one block to another. Only the nearest lane may turn."""
    turn = round((out.way / entry.way).imag)
    pairs = {
        0: [(index, index) for index in range(entry.street.lanes)],
        1: [(0, 0)],
        -1: [(entry.street.lanes - 1, out.street.lanes - 1)],
    }[turn]
    gives_way = not entry.street.is_main and (
        entry.way.real == 0 or 0 in (middle.real, middle.imag)
    )
    for source, target in pairs:
        start = entry.end - 1j * entry.way * (source + 0.5) * LANE
        chord = (out.start - 1j * out.way * (target + 0.5) * LANE - start) / entry.way
        share = np.linspace(0, 1, round(abs(chord) * (1.11 if turn else 1) / SPACING) + 1)
        angle = share * np.pi / 2
        ellipse = chord.real * np.sin(angle) + 1j * chord.imag * (1 - np.cos(angle))
        lanes[entry.lanes[source]].successors.append(len(lanes))
        lanes.append(
            Lane(
                ground.bend(start + entry.way * (ellipse if turn else chord * share)),
                min(entry.street.limit, out.street.limit),
                entry.way,
                junction=middle,
                turn=turn,
                has_light=middle == 0,
                has_stop_sign=gives_way and arms > 2 and middle != 0,
                successors=[out.lanes[target]],
            )
        )


def _trace_kerbs(paved: list[tuple[tuple[complex, complex], float]], reach: float) -> list[Points]:
    strips = [
        shapely.LineString([(x.real, x.imag) for x in ends]).buffer(half_width, quad_segs=4)
        for ends, half_width in paved
    ]
    road = shapely.orient_polygons(
        shapely.union_all(strips).buffer(KERB_RADIUS).buffer(-KERB_RADIUS)
    )
    kerbs = []
    for ring in shapely.get_rings(road):
        corners = shapely.get_coordinates(ring) @ [1, 1j]
        along = np.r_[0, np.cumsum(np.abs(np.diff(corners)))]
        points = np.interp(np.linspace(0, along[-1], round(along[-1] / SPACING)), along, corners)
        inside = np.maximum(np.abs(points.real), np.abs(points.imag)) <= reach + SPACING
        runs = np.split(np.arange(len(points)), np.flatnonzero(np.diff(inside)) + 1)
        kerbs += [points[run] for run in runs if inside[run[0]] and len(run) > 1]
    return kerbs
