"""The builder's roads: drawn from straights and arcs, then laid as lanes."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from jaxsim.errors import InputError
from jaxsim.maps.graph import NO_LANE, Lane
from jaxsim.reading.checks import as_number
from jaxsim.reading.limits import MAX_LANE_LENGTH, MAX_TURNING
from jaxsim.reading.polyline import CHORD_ERROR, direction, left_of


@dataclass
class Road:
    """A road being drawn. Each call extends it from its end, and returns it for chaining."""

    name: str
    lanes: int
    opposite_lanes: int
    lane_width: float
    speed_limit: float
    _poses: list[tuple[float, float, float, float]] = field(repr=False)  # x, y, heading, height

    @property
    def end(self) -> tuple[float, float]:
        return self._poses[-1][:2]

    @property
    def end_heading(self) -> float:
        return self._poses[-1][2]

    def straight(self, length: float, *, climb: float = 0.0) -> Self:
        """Extends the road straight on for `length` metres, rising by `climb`."""
        if not as_number(f"road {self.name!r}: a straight's length", length, MAX_LANE_LENGTH) > 0:
            raise InputError(f"road {self.name!r}: a straight needs a length above 0, not {length}")
        x, y, heading, z = self._poses[-1]
        dx, dy = length * direction(heading)
        self._poses.append((x + dx, y + dy, heading, z + climb))
        return self

    def arc(self, radius: float, angle: float, *, climb: float = 0.0) -> Self:
        """Turns the road by `angle` radians, to the left if it is positive, rising by `climb`."""
        two_way = self.opposite_lanes > 0
        side = self.lane_width * (
            max(self.lanes, self.opposite_lanes) if two_way else self.lanes / 2
        )
        radius = as_number(f"road {self.name!r}: an arc's radius", radius)
        angle = as_number(f"road {self.name!r}: an arc's angle", angle, MAX_TURNING)
        as_number(f"road {self.name!r}: an arc's length", radius * angle, MAX_LANE_LENGTH)
        if radius <= side or angle == 0:
            raise InputError(
                f"road {self.name!r}: an arc needs an angle other than 0 and a radius above "
                f"{side:g} m, the road's half width; got radius {radius}, angle {angle}"
            )
        x, y, heading, z = self._poses[-1]
        to_centre = np.sign(angle) * radius
        centre = np.array([x, y]) + to_centre * left_of(direction(heading))
        pieces = int(np.ceil(abs(angle) / np.sqrt(8 * CHORD_ERROR / (radius + side))))
        done = np.linspace(0, 1, pieces + 1)[1:]
        now = heading + done * angle
        points = centre - to_centre * left_of(np.stack([np.cos(now), np.sin(now)], axis=-1))
        self._poses += map(tuple, np.c_[points, now, z + done * climb].tolist())
        return self


@dataclass(frozen=True)
class Carriageway:
    """The lanes of one direction of a road, from the kerb inwards."""

    name: str
    lanes: range
    start_heading: float
    end_heading: float


def reverse_name(name: str) -> str:
    """Returns the name of a road's other direction."""
    return name[1:] if name.startswith("-") else f"-{name}"


def lay_road(road: Road, lanes: list[Lane], left_hand: bool) -> list[Carriageway]:
    """Appends the road's lanes to `lanes`, and returns a carriageway for each direction."""
    if len(road._poses) < 2:
        raise InputError(f"road {road.name!r} has no straight or arc")
    forward = np.array(road._poses)
    directions = [(road.name, forward, road.lanes)]
    if road.opposite_lanes:
        backward = forward[::-1] + np.array([0, 0, np.pi, 0])
        directions.append((f"-{road.name}", backward, road.opposite_lanes))
    ways = []
    for name, poses, count in directions:
        first = len(lanes)
        normals = left_of(np.stack([np.cos(poses[:, 2]), np.sin(poses[:, 2])], axis=-1))
        inwards = -normals if left_hand else normals
        kerb = -count if road.opposite_lanes else -count / 2
        for number in range(count):
            inner = first + number + 1 if number + 1 < count else NO_LANE
            outer = first + number - 1 if number else NO_LANE
            lanes.append(
                Lane(
                    id=f"{name}_{number}",
                    road=name,
                    centreline=poses[:, :2] + (kerb + number + 0.5) * road.lane_width * inwards,
                    widths=np.array(road.lane_width),
                    speed_limit=road.speed_limit,
                    heights=poses[:, 3],
                    left=outer if left_hand else inner,
                    right=inner if left_hand else outer,
                )
            )
        ways.append(Carriageway(name, range(first, len(lanes)), poses[0, 2], poses[-1, 2]))
    return ways
