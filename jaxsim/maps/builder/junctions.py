"""The builder's junctions: a lane for each turn, and the rules for using them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Literal, get_args

import numpy as np

from jaxsim.errors import InputError, unknown_name
from jaxsim.maps.builder.network import Link, Network
from jaxsim.maps.builder.paving import Mouth, outline_hull, outline_rounded, place_crossings
from jaxsim.maps.builder.roads import Carriageway, reverse_name
from jaxsim.maps.graph import Junction
from jaxsim.maps.right_of_way import Movement, find_yields
from jaxsim.maps.rules import NO_SIGNAL, Crossing, Sign, Signal
from jaxsim.maps.signal_programs import SignalTiming, build_program
from jaxsim.reading.polyline import wrap

Turn = Literal["left", "straight", "right"]
Control = Literal["first_come", "right_before_left", "priority", "stop", "all_way_stop", "signals"]
TURNS: tuple[Turn, ...] = get_args(Turn)
CONTROLS: tuple[Control, ...] = get_args(Control)


@dataclass(frozen=True)
class JunctionPlan:
    """The arguments of `RoadBuilder.junction`."""

    name: str
    incoming: Sequence[str]
    outgoing: Sequence[str]
    turns: Sequence[Turn]
    control: Control
    major: Sequence[str]
    crossings: Sequence[str]
    signal: Signal | SignalTiming | None
    rounded: bool

    def __post_init__(self) -> None:
        name = f"junction {self.name!r}"
        for argument in ("incoming", "outgoing", "turns", "major", "crossings"):
            if isinstance(getattr(self, argument), str):
                raise InputError(f"{name}: {argument} is a list of names, not one name")
        for turn in set(self.turns) - set(TURNS):
            raise unknown_name("turn", turn, TURNS)
        if self.control not in CONTROLS:
            raise unknown_name("control", self.control, CONTROLS)
        if self.control in ("priority", "stop") and not self.major:
            raise InputError(f"{name}: {self.control!r} needs major=, the roads that go first")
        if self.major and self.control not in ("priority", "stop", "signals"):
            raise InputError(f"{name}: {self.control!r} has no major road")
        if self.signal is not None and self.control != "signals":
            raise InputError(f"{name}: signal= needs control='signals', not {self.control!r}")
        if not isinstance(self.signal, Signal | SignalTiming | None):
            raise InputError(f"{name}: signal= is a Signal or a SignalTiming, not {self.signal!r}")
        for road in self.major:
            if self._get_approach(road) not in self.incoming:
                raise unknown_name(f"road into {name}:", road, self.incoming)
        for road in self.crossings:
            if road not in (roads := {*self.incoming, *self.outgoing}):
                raise unknown_name(f"road at {name}:", road, roads)

    def lay(self, network: Network) -> None:
        """Adds the junction's lanes, paved area, crossings and rules to `network`."""
        lanes = network.lanes
        entries, exits = (
            [network.get_way(road) for road in dict.fromkeys(roads)]
            for roads in (self.incoming, self.outgoing)
        )
        links = [
            pair
            for entry, exit in product(entries, exits)
            for pair in _pair_lanes(entry, exit, self.turns, network.left_hand)
        ]
        if not links:
            raise InputError(f"junction {self.name!r}: none of its roads meet in such a turn")
        bridges = [network.join(*pair, self.name) for pair in links]

        mouths = [Mouth.from_way(way, lanes, entering=True) for way in entries]
        mouths += [Mouth.from_way(way, lanes, entering=False) for way in exits]
        inside = [lane for via in bridges for lane in via]
        outline = outline_rounded(mouths, inside) if self.rounded else outline_hull(mouths)
        network.junctions.append(Junction(self.name, outline))
        crossed = [mouth for road in self.crossings for mouth in mouths if mouth.road == road]
        crossings = place_crossings(self.name, crossed, mouths, outline) if crossed else []
        if self.control == "first_come":
            network.crossings += crossings
            return
        major = {self._get_approach(road) for road in self.major}
        movements = [
            Movement.from_lanes(lanes[source], lanes[target], via, int(lanes[source].road in major))
            for (source, target), via in zip(links, bridges, strict=True)
        ]
        self._add_rules(network, links, movements, crossings)

    def _get_approach(self, road: str) -> str:
        """Returns the incoming road of an arm, which may be named by its outgoing road."""
        return reverse_name(road) if road in self.outgoing and road not in self.incoming else road

    def _add_rules(
        self,
        network: Network,
        links: list[Link],
        movements: list[Movement],
        crossings: list[Crossing],
    ) -> None:
        signal, states = NO_SIGNAL, None
        if self.control == "signals":
            program = self._build_program(movements, crossings, network.left_hand)
            signal, states = len(network.signals), [phase.state for phase in program.phases]
            network.signals.append(program)
            crossings = [
                replace(crossing, signal=signal, link=link)
                for link, crossing in enumerate(crossings, len(links))
            ]
        network.crossings += crossings
        yields = find_yields(
            movements,
            left_hand=network.left_hand,
            kerb_side_first=self.control != "all_way_stop",
            states=states,
        )
        numbers = [network.find_connection(*pair) for pair in links]
        for link, number in enumerate(numbers):
            network.connections[number] = replace(
                network.connections[number],
                yields_to=tuple(numbers[other] for other in yields[link]),
                sign=self._get_sign(movements[link]),
                signal=signal,
                link=NO_SIGNAL if signal == NO_SIGNAL else link,
            )

    def _get_sign(self, movement: Movement) -> Sign:
        if self.control == "all_way_stop":
            return "all_way_stop"
        return "stop" if self.control == "stop" and movement.rank == 0 else "none"

    def _build_program(
        self, movements: list[Movement], crossings: list[Crossing], left_hand: bool
    ) -> Signal:
        if not isinstance(self.signal, Signal):
            return build_program(self.name, movements, crossings, self.signal, left_hand=left_hand)
        if self.signal.links != len(movements) + len(crossings):
            raise InputError(
                f"junction {self.name!r} has {len(movements)} connections and {len(crossings)} "
                f"crossings, but signal {self.signal.id!r} has {self.signal.links} letters a phase"
            )
        return self.signal


def _pair_lanes(
    entry: Carriageway, exit: Carriageway, turns: Sequence[Turn], left_hand: bool
) -> list[Link]:
    """Pairs the lanes of two roads. Every lane goes straight on; a turn uses that on its side."""
    angle = np.degrees(wrap(exit.start_heading - entry.end_heading))
    turn = "straight" if abs(angle) < 45 else "left" if angle > 0 else "right"
    if abs(angle) > 160 or turn not in turns:
        return []
    if turn == "straight":
        return [(i, exit.lanes[min(n, len(exit.lanes) - 1)]) for n, i in enumerate(entry.lanes)]
    side = 0 if (turn == "left") == left_hand else -1
    return [(entry.lanes[side], exit.lanes[side])]
