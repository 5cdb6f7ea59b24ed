"""Works out the connections and signal programs of a map whose format gives only hints of them."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import ceil, dist

from jaxsim.errors import InputError, PastLimit
from jaxsim.maps.graph import Lane
from jaxsim.maps.right_of_way import Movement, find_conflicts, find_yields
from jaxsim.maps.rules import NO_SIGNAL, Connection, Crossing, Phase, Sign, Signal
from jaxsim.maps.searches import find_groups
from jaxsim.maps.signal_programs import (
    CYCLE,
    SHORTEST_GREEN,
    SHORTEST_WALK,
    WALKING_SPEED,
    SignalTiming,
    build_program,
)
from jaxsim.reading.limits import MAX_WAYS

MAX_STEPS = 10_000  # junction lanes that are followed from the end of one lane
CHANGE = 5.0  # seconds of amber and all-red in a usual stage
REST = 15.0  # seconds of red for lights that all have green together, and have no crossing


@dataclass(frozen=True, kw_only=True)
class Control:
    """What a map says about the ways that leave a lane, or that run over a junction lane."""

    rank: int = 0  # a higher one goes first; those along a way add up
    stop: bool = False
    light: bool = False
    group: str | None = None  # lights of different groups are never green together if they conflict


@dataclass(frozen=True)
class Way:
    """A path through a junction, from the lane `source` over the lanes `via` to `target`."""

    source: int  # outside the junction, as `target` is
    via: tuple[int, ...]
    target: int

    @property
    def controlled_by(self) -> tuple[int, ...]:
        return (self.source, *self.via)

    def to_movement(self, lanes: Sequence[Lane], rank: int = 0) -> Movement:
        """Returns the way's geometry, from which its right of way is worked out."""
        via = [lanes[i] for i in self.via]
        return Movement.from_lanes(lanes[self.source], lanes[self.target], via, rank)


@dataclass
class Rules:
    """The derived rules of a map, which become the `LaneGraph` fields of the same names."""

    connections: list[Connection] = field(default_factory=list)
    signals: list[Signal] = field(default_factory=list)
    crossings: list[Crossing] = field(default_factory=list)


def derive_rules(
    lanes: Sequence[Lane],
    controls: Mapping[int, Control] | None = None,
    *,
    priorities: Collection[tuple[int, int]] = (),
    crossings: Sequence[Crossing] = (),
    left_hand: bool = False,
) -> Rules:
    """Returns the rules of every junction. `controls` and `priorities` go by lane index.

    Of two ways that conflict, one without a light gives way to one that has green. Next count
    `priorities`, which are pairs of a lane that goes first and a lane that waits for it. Then a
    stop sign gives way, then the lower rank, and then as in `find_yields`. If every way has a stop
    sign, they take turns. A junction with lights gets a fixed-time program, with its crossings.
    """
    rules, waiting = Rules(), list(crossings)
    for ways in group_ways(lanes):
        names = dict.fromkeys(lanes[i].junction for way in ways for i in way.via)
        name = next(iter(names), None) or lanes[ways[0].source].id
        if len(ways) > MAX_WAYS:
            raise PastLimit(f"junction {name!r} has {len(ways)} ways; the limit is {MAX_WAYS}")
        found = [_sum_controls(way, controls or {}) for way in ways]
        if names or len(ways) > 1 or found[0] != Control():
            here = [crossing for crossing in waiting if crossing.junction in names]
            waiting = [crossing for crossing in waiting if crossing.junction not in names]
            _Junction(name, lanes, ways, found, left_hand).add_to(rules, priorities, here)
    rules.crossings += waiting
    return rules


def group_ways(lanes: Sequence[Lane]) -> list[list[Way]]:
    """Returns the ways of each junction. Ways from one road, or to one, share a junction."""
    ways = [way for i, x in enumerate(lanes) if x.junction is None for way in _find_ways(lanes, i)]
    first: dict[tuple[str, str | None], int] = {}
    pairs = []
    for number, way in enumerate(ways):
        ends = [("from", lanes[way.source].road), ("to", lanes[way.target].road)]
        for key in (*ends, *(("in", lanes[i].junction) for i in way.via)):
            pairs.append((number, first.setdefault(key, number)))
    junctions: dict[int, list[Way]] = {}
    for number, leader in find_groups(range(len(ways)), pairs).items():
        junctions.setdefault(leader, []).append(ways[number])
    return list(junctions.values())


def _find_ways(lanes: Sequence[Lane], source: int) -> Iterator[Way]:
    """Yields one way to each lane that `source` leads to, over the fewest junction lanes."""
    paths: list[tuple[int, ...]] = [(source,)]
    seen: set[int] = set()
    for path in paths:
        if len(paths) > MAX_STEPS:
            raise InputError(
                f"lane {lanes[source].id!r} leads into over {MAX_STEPS} junction lanes"
            )
        for following in lanes[path[-1]].successors:
            if following in seen:
                continue
            seen.add(following)
            if lanes[following].junction is None:
                yield Way(source, path[1:], following)
            else:
                paths.append((*path, following))


def _sum_controls(way: Way, controls: Mapping[int, Control]) -> Control:
    along = [controls[lane] for lane in way.controlled_by if lane in controls]
    return Control(
        rank=sum(control.rank for control in along),
        stop=any(control.stop for control in along),
        light=any(control.light for control in along),
        group=next((control.group for control in reversed(along) if control.light), None),
    )


def _build_program(
    name: str,
    movements: list[Movement],
    groups: list[str | None],
    crossings: list[Crossing],
    left_hand: bool,
) -> Signal:
    """Builds a program that serves the groups in turn. Its links are movements, then crossings."""
    turns = _merge_groups(movements, groups)
    if len(turns) == 1:
        phases = list(build_program(name, movements, crossings, left_hand=left_hand).phases)
        if _find_stage_ends(phases) == [len(phases)]:
            phases[-1] = replace(phases[-1], duration=REST)
        return Signal(name, tuple(phases))

    across = max((ceil(dist(x.start, x.end) / WALKING_SPEED) for x in crossings), default=0)
    green = max(round(CYCLE / len(turns) - CHANGE), SHORTEST_GREEN, SHORTEST_WALK + across)
    walks = list(range(len(movements), len(movements) + len(crossings)))

    def serve(ways: list[int], over: list[int]) -> list[Phase]:
        own = [movements[i] for i in ways], [crossings[i - len(movements)] for i in over]
        program = build_program(name, *own, SignalTiming(green=green), left_hand=left_hand)
        phases = []
        for phase in program.phases:
            letters = dict(zip(ways + over, phase.state, strict=True))
            state = "".join(letters.get(i, "r") for i in range(len(movements) + len(crossings)))
            phases.append(replace(phase, state=state))
        return phases

    phases = []
    for turn in turns:
        own = serve(turn, walks)
        phases += own[: _find_stage_ends(own)[-1]]  # another group may serve the crossings left
    if unserved := [i for i in walks if all(phase.state[i] == "r" for phase in phases)]:
        phases += serve([], unserved)
    return Signal(name, tuple(phases))


def _find_stage_ends(phases: Sequence[Phase]) -> list[int]:
    """Returns how many phases have passed at the end of each vehicle stage's amber and all-red."""
    return [number + 2 for number, phase in enumerate(phases) if "y" in phase.state]


def _merge_groups(movements: list[Movement], groups: list[str | None]) -> list[list[int]]:
    """Returns the sets of movements that take turns. Groups that never conflict share a set."""
    meeting = {pair for a, b in find_conflicts(movements) for pair in ((a, b), (b, a))}
    members: dict[str | None, list[int]] = {}
    for number in sorted(range(len(movements)), key=lambda number: -movements[number].rank):
        members.setdefault(groups[number], []).append(number)
    turns: list[list[int]] = []
    for own in members.values():
        free = [turn for turn in turns if not any((a, b) in meeting for a in own for b in turn)]
        if free:
            free[0] += own
        else:
            turns.append(own)
    return turns


class _Junction:
    """The ways of one junction and their controls, from which its rules are derived."""

    def __init__(
        self,
        name: str,
        lanes: Sequence[Lane],
        ways: list[Way],
        controls: list[Control],
        left_hand: bool,
    ) -> None:
        self.name, self.ways, self.left_hand = name, ways, left_hand
        self.lit = [number for number, control in enumerate(controls) if control.light]
        self.groups = [controls[number].group for number in self.lit]
        self.stops = [control.stop and not control.light for control in controls]
        self.all_stop = all(self.stops) and len({lanes[way.source].road for way in ways}) > 1
        below_all = min(control.rank for control in controls) - 1
        self.movements = [
            way.to_movement(lanes, below_all if stop else control.rank)
            for way, control, stop in zip(ways, controls, self.stops, strict=True)
        ]

    def add_to(
        self, rules: Rules, priorities: Collection[tuple[int, int]], crossings: list[Crossing]
    ) -> None:
        """Appends the junction's connections, crossings and signal program to `rules`."""
        links = {number: link for link, number in enumerate(self.lit)}
        signal, states = len(rules.signals), None
        if self.lit:
            lit = [self.movements[number] for number in self.lit]
            program = _build_program(self.name, lit, self.groups, crossings, self.left_hand)
            rules.signals.append(program)
            # A way without a light may always go, but after all that have green.
            states = [
                "".join(phase.state[links[i]] if i in links else "s" for i in range(len(self.ways)))
                for phase in program.phases
            ]
            crossings = [
                replace(crossing, signal=signal, link=link)
                for link, crossing in enumerate(crossings, len(links))
            ]
        rules.crossings += crossings
        first = len(rules.connections)
        for number, others in enumerate(self._find_yields(states, priorities)):
            rules.connections.append(
                Connection(
                    source=self.ways[number].source,
                    target=self.ways[number].target,
                    yields_to=tuple(first + other for other in sorted(others)),
                    sign=self._get_sign(number),
                    signal=signal if number in links else NO_SIGNAL,
                    link=links.get(number, NO_SIGNAL),
                )
            )

    def _get_sign(self, number: int) -> Sign:
        return "all_way_stop" if self.all_stop else "stop" if self.stops[number] else "none"

    def _find_yields(
        self, states: list[str] | None, priorities: Collection[tuple[int, int]]
    ) -> list[set[int]]:
        derived = find_yields(
            self.movements,
            left_hand=self.left_hand,
            kerb_side_first=not self.all_stop,
            states=states,
        )
        yields = [set(others) for others in derived]

        def is_before(a: int, b: int) -> bool:
            ours, theirs = self.ways[a].controlled_by, self.ways[b].controlled_by
            return any((high, low) in priorities for high in ours for low in theirs)

        for a, b in find_conflicts(self.movements) if priorities else ():
            if a not in self.lit and b not in self.lit and is_before(a, b) != is_before(b, a):
                high, low = (a, b) if is_before(a, b) else (b, a)
                yields[high].discard(low)
                yields[low].add(high)
        return yields
