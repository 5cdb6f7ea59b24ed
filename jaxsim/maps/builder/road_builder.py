"""Draws maps in code, from straights, arcs, junctions and roundabouts."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral

import numpy as np

from jaxsim.errors import InputError
from jaxsim.maps.builder.junctions import TURNS, Control, JunctionPlan, Turn
from jaxsim.maps.builder.network import Link, Network
from jaxsim.maps.builder.roads import Road, lay_road
from jaxsim.maps.builder.roundabouts import RADIUS, RoundaboutPlan
from jaxsim.maps.graph import LaneGraph
from jaxsim.maps.linking import LONGEST_SEAM
from jaxsim.maps.rules import Signal
from jaxsim.maps.signal_programs import SignalTiming
from jaxsim.reading.checks import as_number, as_point
from jaxsim.reading.limits import MAX_ABREAST, MAX_WIDTH

NEAR_ORIGIN = 4000.0  # metres within which float32 needs no recentring


class RoadBuilder:
    """Collects roads and the links between them; `build` gives the `LaneGraph`.

    The line that you draw is the middle of a one-way road, and the divider of a two-way road.
    The lanes of road "a" are "a_0", "a_1", ... from the kerb. Its other direction is road "-a".
    """

    def __init__(self, *, left_hand: bool = False) -> None:
        self._left_hand = left_hand
        self._roads: list[Road] = []
        self._connections: list[tuple[str, str, Sequence[Link] | None, bool]] = []
        self._junctions: dict[str, JunctionPlan | RoundaboutPlan] = {}

    def road(
        self,
        name: str,
        start: tuple[float, float] = (0.0, 0.0),
        heading: float = 0.0,
        *,
        lanes: int = 1,
        opposite_lanes: int = 0,
        lane_width: float = 3.5,
        speed_limit: float = 13.89,
        height: float = 0.0,
    ) -> Road:
        """Begins a road and returns it, to be drawn with `straight` and `arc`."""
        whole = isinstance(lanes, Integral) and isinstance(opposite_lanes, Integral)
        if not (whole and 1 <= lanes <= MAX_ABREAST and 0 <= opposite_lanes <= MAX_ABREAST):
            raise InputError(
                f"road {name!r} needs whole numbers up to {MAX_ABREAST}: "
                "lanes >= 1, opposite_lanes >= 0"
            )
        if not 0 < as_number(f"road {name!r}: its lane_width", lane_width) <= MAX_WIDTH:
            raise InputError(f"road {name!r}: lane_width must be above 0 and at most {MAX_WIDTH:g}")
        pose = (
            *as_point(f"road {name!r}: its start", start),
            as_number(f"road {name!r}: its heading", heading),
            as_number(f"road {name!r}: its height", height),
        )
        self._roads.append(Road(name, lanes, opposite_lanes, lane_width, speed_limit, [pose]))
        return self._roads[-1]

    def connect(
        self, source: str, target: str, *, lanes: Sequence[Link] | None = None, yields: bool = False
    ) -> None:
        """Makes `target` follow `source`, in that direction only. A curve bridges any gap.

        `lanes` lists (source lane, target lane) pairs; by default equal numbers are joined.
        Ways into one lane take turns, but one that `yields` gives way to those that do not.
        """
        self._connections.append((source, target, lanes, yields))

    def junction(
        self,
        name: str,
        incoming: Sequence[str],
        outgoing: Sequence[str],
        *,
        turns: Sequence[Turn] = TURNS,
        control: Control | None = None,
        major: Sequence[str] = (),
        crossings: bool | Sequence[str] = False,
        signal: Signal | SignalTiming | None = None,
        rounded: bool = False,
    ) -> None:
        """Paves the area between these road ends, with a lane for each of `turns` (no U-turns).

        `control` defaults to "signals" with a `signal`, to "priority" with `major` roads, and
        otherwise to "first_come". `crossings` is True for every arm, or lists the roads to cross.
        The links of your own `Signal` run through `incoming`, for each through `outgoing`, for
        each through the lanes from the kerb, and then through the crossings. `rounded` curves
        the kerbs from road to road, where they would run straight.
        """
        if control is None:
            control = "signals" if signal is not None else "priority" if major else "first_come"
        if isinstance(crossings, bool):
            crossings = [*incoming, *outgoing] if crossings else []
        plan = JunctionPlan(
            name, incoming, outgoing, turns, control, major, crossings, signal, rounded
        )
        self._add(plan)

    def roundabout(
        self,
        name: str,
        centre: tuple[float, float],
        incoming: Sequence[str],
        outgoing: Sequence[str],
        *,
        radius: float = RADIUS,
        speed_limit: float = 8.33,
    ) -> None:
        """Joins one-lane roads with a one-lane ring, to which the entries give way.

        Draw each road in line with `centre`, to about `radius` + 28 m from it. The builder
        carries its lanes on from there, around an island. The ring's roads are "NAME:0", ...
        """
        self._add(RoundaboutPlan(name, centre, incoming, outgoing, radius, speed_limit))

    def build(self) -> LaneGraph:
        """Lays the roads, connections and junctions, and returns their `LaneGraph`."""
        network = Network(self._left_hand)
        for road in self._roads:
            network.ways |= {x.name: x for x in lay_road(road, network.lanes, self._left_hand)}
        if not any(np.any(lane.heights) for lane in network.lanes if lane.heights is not None):
            network.lanes = [replace(lane, heights=None) for lane in network.lanes]
        merges = []
        for source, target, pairs, yields in self._connections:
            links = _connect(network, source, target, pairs)
            if yields:
                merges.append((source, target, links))
        for plan in self._junctions.values():
            plan.lay(network)
        _give_way_at(merges, network)
        graph = network.to_graph()
        return replace(graph, origin=(0.0, 0.0)) if abs(graph.bounds).max() < NEAR_ORIGIN else graph

    def _add(self, plan: JunctionPlan | RoundaboutPlan) -> None:
        if plan.name in self._junctions:
            raise InputError(f"two junctions have the name {plan.name!r}")
        self._junctions[plan.name] = plan


def _connect(
    network: Network, source: str, target: str, pairs: Sequence[Link] | None
) -> list[Link]:
    lanes, before, after = network.lanes, network.get_way(source), network.get_way(target)
    links = []
    for i, j in pairs or [(n, n) for n in range(min(len(before.lanes), len(after.lanes)))]:
        if not (0 <= i < len(before.lanes) and 0 <= j < len(after.lanes)):
            raise InputError(f"cannot connect {source}_{i} to {target}_{j}: no such lane")
        first, second = before.lanes[i], after.lanes[j]
        gap = np.hypot(*(lanes[second].centreline[0] - lanes[first].centreline[-1]))
        if gap < LONGEST_SEAM and np.cos(after.start_heading - before.end_heading) < -0.5:
            raise InputError(f"cannot connect {source} to {target}: it would double back")
        network.join(first, second)
        links.append((first, second))
    return links


def _give_way_at(merges: list[tuple[str, str, list[Link]]], network: Network) -> None:
    yielding = {link for _, _, links in merges for link in links}
    for source, target, links in merges:
        if all(len(network.sources[lane]) == 1 for _, lane in links):
            raise InputError(
                f"{source} cannot yield on its way to {target}: nothing else leads to that lane"
            )
        for link in links:
            rivals = [(other, link[1]) for other in network.sources[link[1]]]
            network.make_yield(link, [rival for rival in rivals if rival not in yielding])
