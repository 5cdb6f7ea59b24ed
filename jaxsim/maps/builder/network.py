"""What the builder has laid so far, on its way to a lane graph."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from jaxsim.errors import unknown_name
from jaxsim.maps.builder.roads import Carriageway
from jaxsim.maps.graph import Junction, Lane, LaneGraph
from jaxsim.maps.linking import link
from jaxsim.maps.rules import Connection, Crossing, Signal

Link = tuple[int, int]  # a source lane and a target lane


@dataclass
class Network:
    """The parts of a lane graph while they are being laid. `ways` holds the roads by name."""

    left_hand: bool
    lanes: list[Lane] = field(default_factory=list)
    ways: dict[str, Carriageway] = field(default_factory=dict)
    junctions: list[Junction] = field(default_factory=list)
    connections: list[Connection] = field(default_factory=list)
    signals: list[Signal] = field(default_factory=list)
    crossings: list[Crossing] = field(default_factory=list)
    sources: dict[int, list[int]] = field(default_factory=dict)  # the lanes that lead to each lane
    _via: dict[Link, list[Lane]] = field(default_factory=dict)
    _numbers: dict[Link, int] = field(default_factory=dict)  # indices into `connections`

    def get_way(self, name: str) -> Carriageway:
        """Returns the carriageway of this name, or raises an `InputError`."""
        if name not in self.ways:
            raise unknown_name("road", name, self.ways)
        return self.ways[name]

    def join(self, source: int, target: int, junction: str | None = None) -> list[Lane]:
        """Links two lanes, and returns the lane that bridges them if they do not touch."""
        if (source, target) not in self._via:
            count = len(self.lanes)
            link(self.lanes, source, target, junction)
            self._via[source, target] = self.lanes[count:]
            self.sources.setdefault(target, []).append(source)
        return self._via[source, target]

    def find_connection(self, source: int, target: int) -> int:
        """Returns the index of a link's `Connection`, first adding one with no rules if need be."""
        if (source, target) not in self._numbers:
            self._numbers[source, target] = len(self.connections)
            self.connections.append(Connection(source=source, target=target))
        return self._numbers[source, target]

    def make_yield(self, way: Link, others: Sequence[Link]) -> None:
        """Makes `way` yield to `others`, except any that already yield to it."""
        number = self.find_connection(*way)
        firsts = {self.find_connection(*other) for other in others}
        firsts = {first for first in firsts if number not in self.connections[first].yields_to}
        before = self.connections[number]
        self.connections[number] = replace(
            before, yields_to=tuple(sorted(firsts.union(before.yields_to)))
        )

    def to_graph(self) -> LaneGraph:
        """Returns the lane graph of all that has been laid."""
        return LaneGraph(
            tuple(self.lanes),
            tuple(self.junctions),
            self.left_hand,
            connections=tuple(self.connections),
            signals=tuple(self.signals),
            crossings=tuple(self.crossings),
        )
