"""The builder's roundabouts: a one-lane ring, with a small junction at each entry and exit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from jaxsim.errors import InputError
from jaxsim.maps.builder.network import Network
from jaxsim.maps.builder.paving import outline_lanes
from jaxsim.maps.builder.roads import Carriageway, Road, lay_road
from jaxsim.maps.graph import Junction
from jaxsim.reading.checks import as_number, as_point
from jaxsim.reading.limits import MAX_EXTENT
from jaxsim.reading.polyline import Vector, direction, join_poses, left_of

RADIUS, SMALLEST_RADIUS = 22.0, 15.0  # metres, to the middle of the ring's lane
FLARE, SHORTEST_FLARE = 28.0, 20.0  # from there to the end of an arm as it is drawn
TURN_RADIUS = 14.0  # into and out of the ring
GIVE_WAY_GAP = 4.2  # from the middle of the ring's lane; a bus on the ring sweeps half of it
PAST_ISLAND = 10.2  # of ring, from an arm's exit to its entry
PORT_LENGTH = 7.5  # of ring in each junction; this far from a merge, the two lanes are apart
SHORTEST_PIECE = 3.0
AIMED = np.cos(np.radians(15))


@dataclass(frozen=True)
class _Port:
    """An entry or an exit. Angles about the centre are counted in the direction of travel."""

    way: Carriageway
    entering: bool
    start: float  # where its junction begins on the ring


@dataclass(frozen=True)
class RoundaboutPlan:
    """The arguments of `RoadBuilder.roundabout`."""

    name: str
    centre: tuple[float, float]
    incoming: Sequence[str]
    outgoing: Sequence[str]
    radius: float
    speed_limit: float

    def __post_init__(self) -> None:
        name = f"roundabout {self.name!r}"
        if not as_number(f"{name}: its radius", self.radius, MAX_EXTENT / 2) >= SMALLEST_RADIUS:
            raise InputError(
                f"{name} needs a radius of {SMALLEST_RADIUS:g} m or more, not {self.radius}"
            )
        as_point(f"{name}: its centre", self.centre)
        if any(isinstance(roads, str) or not roads for roads in (self.incoming, self.outgoing)):
            raise InputError(f"{name} needs a list of roads that lead in, and of roads out")

    def lay(self, network: Network) -> None:
        """Adds the ring to `network`, with a junction at each entry and exit."""
        ports = [self._lay_port(network, road, entering=True) for road in self.incoming]
        ports += [self._lay_port(network, road, entering=False) for road in self.outgoing]
        ports.sort(key=lambda port: port.start)
        pieces = self._lay_ring(network, ports)
        for number, port in enumerate(ports):
            before, after, arm = pieces[number - 1], pieces[number], port.way.lanes[0]
            name = f"{self.name}:{'from' if port.entering else 'to'}:{port.way.name}"
            turn = (arm, after) if port.entering else (before, arm)
            inside = network.join(before, after, name) + network.join(*turn, name)
            network.junctions.append(Junction(name, outline_lanes(inside)))
            if port.entering:
                network.make_yield(turn, [(before, after)])

    def _lay_port(self, network: Network, road: str, *, entering: bool) -> _Port:
        """Extends an arm's lane to the ring, curving away from the arm's other direction."""
        way = network.get_way(road)
        if len(way.lanes) != 1:
            raise InputError(f"roundabout {self.name!r}: road {road!r} must have one lane each way")
        lane = network.lanes[way.lanes[0]]
        end, outwards = (-1, way.end_heading + np.pi) if entering else (0, way.start_heading)
        sense = -1 if network.left_hand else 1
        side = sense if entering else -sense  # 1 if the lane is anticlockwise of its arm's middle
        tip = lane.centreline[end]
        arm = tip - side * lane.widths[end] / 2 * left_of(direction(outwards)) - self.centre
        reach, bearing = np.hypot(*arm), np.arctan2(arm[1], arm[0])
        if reach < self.radius + SHORTEST_FLARE or np.cos(outwards - bearing) < AIMED:
            raise InputError(
                f"roundabout {self.name!r}: road {road!r} must be in line with the centre, and "
                f"{'end' if entering else 'start'} {self.radius + SHORTEST_FLARE:g} m or more "
                "from it"
            )

        spread = (PAST_ISLAND / 2 + PORT_LENGTH) / self.radius
        point, heading = self._find_give_way(bearing + side * spread, side)
        flare = join_poses(tip, outwards + np.pi, point, heading)[1:]
        added = (0, len(flare)) if entering else (len(flare), 0)
        parts = [lane.centreline, flare] if entering else [flare[::-1], lane.centreline]
        network.lanes[way.lanes[0]] = replace(
            lane,
            centreline=np.concatenate(parts),
            widths=np.pad(lane.widths, added, "edge"),
            heights=None if lane.heights is None else np.pad(lane.heights, added, "edge"),
        )
        start = sense * bearing + (PAST_ISLAND / 2 / self.radius if entering else -spread)
        return _Port(way, entering, start % (2 * np.pi))

    def _find_give_way(self, merge: float, side: int) -> tuple[Vector, float]:
        """Returns the inward pose where a turn that joins at bearing `merge` is off the ring."""
        apart, clear = self.radius + TURN_RADIUS, self.radius + GIVE_WAY_GAP
        swept = np.arccos((apart**2 + TURN_RADIUS**2 - clear**2) / (2 * apart * TURN_RADIUS))
        spoke = merge + side * swept
        point = self.centre + apart * direction(merge) - TURN_RADIUS * direction(spoke)
        return point, spoke + side * np.pi / 2

    def _lay_ring(self, network: Network, ports: list[_Port]) -> list[int]:
        """Lays the ring in pieces, and returns the lane that follows each port."""
        sense = -1 if network.left_hand else 1
        arms = [(network.lanes[port.way.lanes[0]], -1 if port.entering else 0) for port in ports]
        width = max(lane.widths[end] for lane, end in arms)
        heights = [lane.heights[end] for lane, end in arms if lane.heights is not None]
        height = float(np.mean(heights)) if heights else 0.0
        ends = [port.start for port in ports[1:]] + [ports[0].start + 2 * np.pi]
        pieces = []
        for number, (port, end) in enumerate(zip(ports, ends, strict=True)):
            start = port.start + PORT_LENGTH / self.radius
            following = ports[(number + 1) % len(ports)]
            island = following.entering and not port.entering
            if (end - start) * self.radius < (PAST_ISLAND - 0.1 if island else SHORTEST_PIECE):
                raise InputError(
                    f"roundabout {self.name!r}: roads {port.way.name!r} and {following.way.name!r} "
                    f"are too close together for a radius of {self.radius:g} m"
                )
            x, y = self.centre + self.radius * direction(sense * start)
            pose = (x, y, sense * (start + np.pi / 2), height)
            road = Road(f"{self.name}:{number}", 1, 0, width, self.speed_limit, [pose])
            road.arc(self.radius, sense * (end - start))
            pieces.append(lay_road(road, network.lanes, network.left_hand)[0].lanes[0])
            if not heights:
                network.lanes[-1] = replace(network.lanes[-1], heights=None)
        return pieces
