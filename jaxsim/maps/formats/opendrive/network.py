"""Turns linked strips into the lanes of a graph."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from jaxsim.errors import PastLimit
from jaxsim.maps.formats.opendrive.carriageways import Carriageway, find_carriageways
from jaxsim.maps.formats.opendrive.courses import HEIGHT, WIDTH, Budget, join_courses, simplify
from jaxsim.maps.formats.opendrive.header import Header
from jaxsim.maps.formats.opendrive.speed_limits import find_default
from jaxsim.maps.formats.opendrive.strips import Slice, Strip
from jaxsim.maps.graph import NO_LANE, Lane
from jaxsim.maps.linking import link
from jaxsim.reading.report import Report
from jaxsim.reading.xml_values import naming

MAX_PATHS = 100  # from one lane into a junction


class Network:
    """Builds the graph's `lanes` from linked strips, and records which lanes each strip is in."""

    def __init__(
        self,
        slices: Sequence[Slice],
        left_hand: bool,
        vehicle_class: str,
        header: Header,
        budget: Budget,
        report: Report,
    ) -> None:
        self.lanes: list[Lane] = []
        self.lanes_of: dict[Strip, list[int]] = {}  # a junction's strip may be part of several
        self._members: list[list[Strip]] = []
        self._names: Counter[str] = Counter()
        self._budget = budget
        self._default_speed = partial(find_default, header=header, report=report)
        strips = [strip for piece in slices for strip in piece.strips]
        self._has_heights = any(strip.course[:, HEIGHT].any() for strip in strips)
        for carriageway in find_carriageways(slices, report):
            self._add_carriageway(carriageway, left_hand)
        outside = len(self.lanes)
        for path in _find_paths([x for x in strips if x.junction is not None and not x.spare]):
            self._add_junction_lane(path)
        linked = len(self.lanes)
        for path in _find_paths([x for x in strips if x.spare]):
            # As a junction lane it has no neighbours, and traffic beside it need not move over.
            name = self._claim_name(f":{path[0].road.id}_{path[0].lane.id}")
            lane = self._make_lane(name, name, path, path[0].speed or self._default_speed(path[0]))
            self.lanes.append(replace(lane, junction=name, closed_to=(vehicle_class,)))
        self._link(outside, linked)

    def _add_carriageway(self, carriageway: Carriageway, left_hand: bool) -> None:
        longest = max(carriageway.lanes[0], key=lambda strip: strip.length)
        road = self._claim_name(longest.road.id if longest.direction > 0 else f"-{longest.road.id}")
        count, first = len(carriageway.lanes), len(self.lanes)
        from_kerb = list(range(count))[:: -1 if left_hand else 1]
        changes = [change or (False, False) for change in (*carriageway.changes, None)]
        for number, place in enumerate(from_kerb):
            strips = carriageway.lanes[place]
            speed = carriageway.speeds[place] or self._default_speed(longest)
            lane = self._make_lane(self._claim_name(f"{road}_{number}"), road, strips, speed)
            left = first + from_kerb[place + 1] if changes[place][0] else NO_LANE
            right = first + from_kerb[place - 1] if changes[place - 1][1] else NO_LANE
            self.lanes.append(replace(lane, left=left, right=right))

    def _add_junction_lane(self, path: list[Strip]) -> None:
        """Adds a junction's lane, by default with the lowest speed of the lanes that it joins."""
        main = max(path, key=lambda strip: (strip.road.junction is not None, strip.length))
        ends = [x for x in path[0].predecessors + path[-1].successors if x.junction is None]
        speeds = [strip.speed for strip in path if strip.speed]
        speeds = speeds or [self.lanes[self.lanes_of[x][0]].speed_limit for x in ends]
        name = self._claim_name(f":{main.road.id}_{main.lane.id}")
        speed = min(speeds) if speeds else self._default_speed(main)
        self.lanes.append(replace(self._make_lane(name, name, path, speed), junction=main.junction))

    def _make_lane(self, name: str, road: str, strips: list[Strip], speed: float) -> Lane:
        """Returns a lane along `strips`, and records it as the next one to be added."""
        for strip in strips:
            self.lanes_of.setdefault(strip, []).append(len(self.lanes))
        self._members.append(strips)
        course = simplify(join_courses([strip.course for strip in strips]))
        with naming(strips[0].road.element):
            self._budget.spend(len(course) + len(strips))
        return Lane(
            id=name,
            road=road,
            centreline=course[:, :2],
            widths=course[:, WIDTH],
            heights=course[:, HEIGHT] if self._has_heights else None,
            speed_limit=speed,
        )

    def _claim_name(self, wanted: str) -> str:
        name = wanted
        while self._names[name]:
            self._names[wanted] += 1
            name = f"{wanted}#{self._names[wanted] - 1}"
        self._names[name] += 1
        return name

    def _link(self, outside: int, linked: int) -> None:
        """Links the first `linked` lanes, of which the first `outside` are outside junctions."""
        for source in range(linked):
            for strip in self._members[source][-1].successors:
                for target in self.lanes_of[strip]:
                    if self._members[target][0] is strip and min(source, target) < outside:
                        link(self.lanes, source, target)


def _find_paths(strips: list[Strip]) -> Iterator[list[Strip]]:
    """Yields each way along `strips` in full, since a junction lane may not fork or merge."""
    members, covered = set(strips), set()
    entries = [x for x in strips if not x.predecessors or not members.issuperset(x.predecessors)]
    for number, first in enumerate(entries + strips):  # the second pass finds closed loops
        waiting = [[first]] if number < len(entries) or first not in covered else []
        for path in waiting:
            visited = set(path)
            while True:
                onward = [x for x in path[-1].successors if x in members and x not in visited]
                if not onward or not members.issuperset(path[-1].successors):
                    yield list(path)
                waiting += [[*path, strip] for strip in onward[1:]]
                if len(waiting) > MAX_PATHS:
                    raise PastLimit(
                        f"lane {first.lane.id} of {first.road.name} leads into more than "
                        f"{MAX_PATHS} ways through junction {first.junction!r}"
                    )
                if not onward:
                    break
                path.append(onward[0])
                visited.add(onward[0])
            covered |= visited
