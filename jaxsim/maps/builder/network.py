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
    left_hand: bool
    lanes: list[Lane] = field(default_factory=list)
    ways: dict[str, Carriageway] = field(default_factory=dict)
    junctions: list[Junction] = field(default_factory=list)
    connections: list[Connection] = field(default_factory=list)
    signals: list[Signal] = field(default_factory=list)
    crossings: list[Crossing] = field(default_factory=list)
    _via: dict[Link, list[Lane]] = field(default_factory=dict)
    _sources: dict[int, list[int]] = field(default_factory=dict)  # of each target lane
    _numbers: dict[Link, int] = field(default_factory=dict)  # in `connections`

    def way(self, name: str) -> Carriageway:
        if name not in self.ways:
            raise unknown_name("road", name, self.ways)
        return self.ways[name]

    def join(self, source: int, target: int, junction: str | None = None) -> list[Lane]:
        """Link two lanes, and give the lane that bridges them if they do not touch."""
        if (source, target) not in self._via:
            count = len(self.lanes)
            link(self.lanes, source, target, junction)
            self._via[source, target] = self.lanes[count:]
            self._sources.setdefault(target, []).append(source)
        return self._via[source, target]

    def sources_of(self, target: int) -> Sequence[int]:
        return self._sources[target]

    def connection(self, source: int, target: int) -> int:
        """The index of a link's `Connection`, which begins with no rules."""
        if (source, target) not in self._numbers:
            self._numbers[source, target] = len(self.connections)
            self.connections.append(Connection(source=source, target=target))
        return self._numbers[source, target]

    def make_yield(self, way: Link, others: Sequence[Link]) -> None:
        """Let `way` yield to `others`, but for any that already yield to it."""
        number = self.connection(*way)
        firsts = {self.connection(*other) for other in others}
        firsts = {first for first in firsts if number not in self.connections[first].yields_to}
        before = self.connections[number]
        self.connections[number] = replace(
            before, yields_to=tuple(sorted(firsts.union(before.yields_to)))
        )

    def graph(self) -> LaneGraph:
        return LaneGraph(
            tuple(self.lanes),
            tuple(self.junctions),
            self.left_hand,
            connections=tuple(self.connections),
            signals=tuple(self.signals),
            crossings=tuple(self.crossings),
        )
