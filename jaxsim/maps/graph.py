"""The lane graph: what every map format becomes."""

import hashlib
from collections.abc import Callable, Iterable, Sized
from dataclasses import dataclass, replace
from functools import cached_property
from typing import get_args

import numpy as np
from jaxtyping import Float

from jaxsim.errors import InputError, PastLimit, unknown_name
from jaxsim.maps.rules import (
    NO_SIGNAL,
    Closure,
    Connection,
    Crossing,
    LimitChange,
    Sign,
    Signal,
    move_crossings,
)
from jaxsim.reading.checks import as_floats, as_number, as_point, check_extent, check_total_length
from jaxsim.reading.limits import (
    MAX_ABREAST,
    MAX_HEIGHT,
    MAX_LANE_LENGTH,
    MAX_LANES,
    MAX_SPEED,
    MAX_TOTAL_LENGTH,
    MAX_WIDTH,
)
from jaxsim.reading.polyline import Points, flag_distinct, segment_lengths

NO_LANE = -1


@dataclass(frozen=True, eq=False, kw_only=True)
class Lane:
    """One lane, driven from its first point to its last. Links are indices into the graph."""

    id: str
    road: str  # lanes that run side by side in one direction share it
    centreline: Points
    widths: Float[np.ndarray, " points"]
    speed_limit: float
    heights: Float[np.ndarray, " points"] | None = None
    successors: tuple[int, ...] = ()
    left: int = NO_LANE  # same-direction neighbours that a vehicle may change to
    right: int = NO_LANE
    junction: str | None = None  # the junction that this lane crosses
    seam: bool = False  # closes a small gap between linked lanes; carries paths, has no surface
    closed_to: tuple[str, ...] = ()  # those of the graph's vehicle classes that may not use it
    stated_length: float | None = None  # what a demand file's positions run up to, if not `length`
    class_limits: tuple[tuple[str, float], ...] = ()  # speed limits that differ by vehicle class
    closed: bool = False  # roadworks close it when the world starts
    shared_with: int = NO_LANE  # the oncoming lane on the same ground, where cars take turns

    def __post_init__(self) -> None:
        name = f"lane {self.id!r}"
        points = as_floats(f"{name}: its coordinates", self.centreline)
        if points.ndim != 2 or points.shape[1] != 2 or len(points) < 2:
            raise InputError(f"{name} needs a centreline of two or more (x, y) points")
        keep = flag_distinct(points)
        object.__setattr__(self, "centreline", points[keep])
        for field in ("widths",) if self.heights is None else ("widths", "heights"):
            values = as_floats(f"{name}: its {field}", getattr(self, field), MAX_HEIGHT)
            if values.shape not in ((), keep.shape):
                raise InputError(f"{name}: its {field} must be one number, or one for each point")
            object.__setattr__(self, field, np.full(keep.shape, values)[keep])
        if self.widths.min() < 0 or not 0 < self.widths.max() <= MAX_WIDTH:
            raise InputError(f"{name}: the width must be above 0 and at most {MAX_WIDTH:g} m")
        if as_number(f"{name}: its speed limit", self.speed_limit, MAX_SPEED) < 0:
            raise InputError(f"{name} has a speed limit of {self.speed_limit}")
        for length in (self.length, self.stated_length or 0):
            if not 0 <= length <= MAX_LANE_LENGTH:
                raise PastLimit(
                    f"{name} has a length of {length:g} m; it may be 0 to {MAX_LANE_LENGTH:g} m"
                )

    @cached_property
    def length(self) -> float:
        return float(segment_lengths(self.centreline).sum())


@dataclass(frozen=True, eq=False)
class Junction:
    """A drivable area where lanes meet."""

    id: str
    outline: Points

    def __post_init__(self) -> None:
        outline = as_floats(f"junction {self.id!r}: its coordinates", self.outline)
        if outline.ndim != 2 or outline.shape[1] != 2:
            raise InputError(f"junction {self.id!r} needs an outline of (x, y) points")
        object.__setattr__(self, "outline", outline)


PARTS = {
    "lanes": Lane,
    "junctions": Junction,
    "connections": Connection,
    "signals": Signal,
    "crossings": Crossing,
}


def _are_in(indices: Iterable[object], items: Sized) -> bool:
    return all(isinstance(index, int | np.integer) and 0 <= index < len(items) for index in indices)


def _as_area(given: Iterable[Iterable[Points]]) -> tuple[tuple[Points, ...], ...]:
    try:
        parts = tuple(tuple(as_floats("the drivable area", x) for x in part) for part in given)
    except TypeError:
        parts = ((),)
    if not all(part and all(x.shape[1:] == (2,) and len(x) > 2 for x in part) for part in parts):
        raise InputError(
            "each part of a drivable area is a list of an outline and its holes, "
            "of three or more (x, y) points each"
        )
    return parts


@dataclass(frozen=True, eq=False)
class LaneGraph:
    """Lanes, their links and the junction areas, in the coordinates of their source."""

    lanes: tuple[Lane, ...]
    junctions: tuple[Junction, ...] = ()
    left_hand: bool = False
    origin: tuple[float, float] | None = None  # where local (0, 0) goes; None is the centre
    connections: tuple[Connection, ...] = ()
    signals: tuple[Signal, ...] = ()
    crossings: tuple[Crossing, ...] = ()
    vehicle_class: str = "passenger"  # of the agents, and of traffic that is not from a demand file
    omitted_roads: tuple[str, ...] = ()  # in the source, but closed to all its classes
    # What its reader has to say, a line for each kind of thing. They play no part in a run.
    ignored: tuple[str, ...] = ()  # in the source, and of no account for driving
    derived: tuple[str, ...] = ()  # missing from the source, and so worked out by a rule
    warnings: tuple[str, ...] = ()  # not supported, although it changes where cars may drive
    # How many roads and junctions the source has, where its reader has split or merged them.
    source_counts: tuple[int, int] | None = None
    # What a SUMO network and its additional files add.
    limit_changes: tuple[LimitChange, ...] = ()  # after the world starts, in order of time
    closures: tuple[Closure, ...] = ()
    road_ends: tuple[tuple[str, str, str], ...] = ()  # a road, and the junctions that it joins
    # The whole road, where the source says more than its lanes do. Each part is an outline and then
    # its holes. If there is none, the lanes and junctions are the road.
    drivable_area: tuple[tuple[Points, ...], ...] = ()

    def __post_init__(self) -> None:
        for field, kind in PARTS.items():
            given = getattr(self, field)
            parts = tuple(given) if isinstance(given, Iterable) else (given,)
            if not all(isinstance(part, kind) for part in parts):
                raise InputError(f"a LaneGraph's {field} must be a list of {kind.__name__} objects")
            object.__setattr__(self, field, parts)
        object.__setattr__(self, "drivable_area", _as_area(self.drivable_area))
        self._check_lanes()
        self._check_rules()
        self._check_size()

    def _check_lanes(self) -> None:
        if not any(lane.length > 0 and not lane.seam for lane in self.lanes):
            raise InputError("the map has no lanes to drive on")
        seen: set[str] = set()
        for lane in self.lanes:
            if lane.id in seen:
                raise InputError(f"two lanes have the id {lane.id!r}")
            seen.add(lane.id)
            sides = [side for side in (lane.left, lane.right) if side != NO_LANE]
            oncoming = [lane.shared_with] * (lane.shared_with != NO_LANE)
            if not _are_in((*lane.successors, *sides, *oncoming), self.lanes):
                raise InputError(f"lane {lane.id!r} links to a lane that is not in the map")
            if any(self.lanes[side].road != lane.road for side in sides):
                raise InputError(f"lane {lane.id!r} has a neighbour on another road")

    def _check_size(self) -> None:
        ends = [end for crossing in self.crossings for end in (crossing.start, crossing.end)]
        check_extent("the map", np.array([*self.bounds, *ends]))
        if self.origin is not None:
            origin = as_point("the map's origin", self.origin)
            check_extent("with its origin, the map", np.array([*self.bounds, origin]))
        road = max(self.roads, key=lambda name: len(self.roads[name]))
        fork = max(self.lanes, key=lambda lane: len(lane.successors))
        check_total_length(sum(lane.length for lane in self.lanes))
        outlines = sum(segment_lengths(outline).sum() for outline in self._list_outlines())
        for owner, amount, what, limit in (
            ("the map", len(self.lanes), "lanes", MAX_LANES),
            ("the map", outlines / 1e3, "km of junction outlines", 2 * MAX_TOTAL_LENGTH / 1e3),
            (f"road {road!r}", len(self.roads[road]), "lanes", MAX_ABREAST),
            (f"lane {fork.id!r}", len(fork.successors), "successors", MAX_ABREAST),
        ):
            if amount > limit:
                raise PastLimit(f"{owner} has {amount:.6g} {what}; the limit is {limit:g}")

    def _check_rules(self) -> None:
        for way in self.connections:
            if not _are_in((way.source, way.target), self.lanes):
                raise InputError("a connection names a lane that is not in the map")
            name = f"the connection from {self.lanes[way.source].id!r}"
            if not _are_in(way.yields_to, self.connections):
                raise InputError(f"{name} yields to one that is not in the map")
            if way.sign not in get_args(Sign):
                raise unknown_name("sign", way.sign, get_args(Sign))
            self._check_signal(name, way.signal, way.link)
        for crossing in self.crossings:
            self._check_signal(f"crossing {crossing.id!r}", crossing.signal, crossing.link)

    def _check_signal(self, name: str, signal: int, link: int) -> None:
        if signal == NO_SIGNAL:
            return
        if not _are_in((signal,), self.signals):
            raise InputError(f"{name} has a signal that is not in the map")
        if not 0 <= link < (program := self.signals[signal]).links:
            raise InputError(
                f"{name} is link {link} of signal {program.id!r}, "
                f"whose phases have only {program.links} letters"
            )

    def _list_outlines(self) -> list[Points]:
        rings = [ring for part in self.drivable_area for ring in part]
        return [area.outline for area in self.junctions] + rings

    @cached_property
    def bounds(self) -> Float[np.ndarray, "2 2"]:
        """The south-west and north-east corners of the centrelines and all outlines."""
        points = np.concatenate([lane.centreline for lane in self.lanes] + self._list_outlines())
        return np.stack([points.min(axis=0), points.max(axis=0)])

    @cached_property
    def roads(self) -> dict[str, tuple[int, ...]]:
        """The lanes of each road, in the graph's order, which runs from the kerb inwards."""
        found: dict[str, list[int]] = {}
        for index, lane in enumerate(self.lanes):
            found.setdefault(lane.road, []).append(index)
        return {road: tuple(members) for road, members in found.items()}

    @cached_property
    def predecessors(self) -> tuple[tuple[int, ...], ...]:
        found: list[list[int]] = [[] for _ in self.lanes]
        for index, lane in enumerate(self.lanes):
            for successor in lane.successors:
                found[successor].append(index)
        return tuple(map(tuple, found))

    def recentre(self) -> tuple["LaneGraph", Float[np.ndarray, "2"]]:
        """Returns the graph in local coordinates, and the origin that was taken off."""
        origin = self.bounds.mean(axis=0) if self.origin is None else np.array(self.origin, float)

        def local(points: Points) -> Points:
            # Rounding drops the last bits of large coordinates, so a moved map is the same map.
            return np.round(points - origin, 6) + 0.0

        return self.move(local, (0.0, 0.0)), origin

    def move(
        self, place: Callable[[Points], Points], origin: tuple[float, float] | None
    ) -> "LaneGraph":
        """Returns the graph with `place` applied to all of its points, and with a new `origin`."""
        return replace(
            self,
            lanes=tuple(replace(lane, centreline=place(lane.centreline)) for lane in self.lanes),
            junctions=tuple(replace(area, outline=place(area.outline)) for area in self.junctions),
            crossings=move_crossings(self.crossings, place),
            drivable_area=tuple(tuple(map(place, part)) for part in self.drivable_area),
            origin=origin,
        )

    def digest(self, programs: bool = True) -> str:
        """Returns a hash of the graph, which leaves out the signals' programs unless `programs`."""
        signals = self.signals if programs else len(self.signals)
        rules = (self.connections, signals, self.crossings, self.vehicle_class)
        layout = (self.left_hand, self.origin, self.omitted_roads, self.road_ends)
        content = hashlib.sha256(repr((layout, rules)).encode())
        items: tuple[Lane | Junction, ...] = (*self.lanes, *self.junctions)
        for item in items:
            for name in item.__dataclass_fields__:
                value = getattr(item, name)
                is_array = isinstance(value, np.ndarray)
                content.update(repr((name, value.shape if is_array else value)).encode())
                content.update(value.tobytes() if is_array else b"")
        for part in self.drivable_area:
            content.update(repr([len(ring) for ring in part]).encode())
            content.update(np.concatenate(part).tobytes())
        return content.hexdigest()
