"""The lane graph: what every map format becomes."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from jaxtyping import Float

from jaxsim.errors import InputError
from jaxsim.maps.polyline import Points, distinct_points, segment_lengths
from jaxsim.maps.rules import NO_SIGNAL, Connection, Crossing, Signal

NO_LANE = -1
MAX_EXTENT = 100_000.0  # metres across; float32 resolves 4 mm at 50 km from the centre
MAX_WIDTH = 50.0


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

    def __post_init__(self) -> None:
        points = np.asarray(self.centreline, np.float64)
        if points.ndim != 2 or points.shape[1] != 2 or len(points) < 2:
            raise InputError(f"lane {self.id!r} needs a centreline of two or more (x, y) points")
        if not np.isfinite(points).all():
            raise InputError(f"lane {self.id!r} has a coordinate that is not a finite number")
        keep = distinct_points(points)
        object.__setattr__(self, "centreline", points[keep])
        for name in ("widths", "heights"):
            if (given := getattr(self, name)) is not None:
                values = np.asarray(given, np.float64)
                if values.shape not in ((), keep.shape) or not np.isfinite(values).all():
                    raise InputError(f"lane {self.id!r}: {name} must be finite, one for each point")
                object.__setattr__(self, name, np.full(keep.shape, values)[keep])
        if self.widths.min() < 0 or not 0 < self.widths.max() <= MAX_WIDTH:
            raise InputError(f"lane {self.id!r}: the width must be from 0 to {MAX_WIDTH:g} m")
        if not 0 <= self.speed_limit < np.inf:
            raise InputError(f"lane {self.id!r} has a speed limit of {self.speed_limit}")
        if self.stated_length is not None and not 0 <= self.stated_length < np.inf:
            raise InputError(f"lane {self.id!r} has a length of {self.stated_length}")

    @cached_property
    def length(self) -> float:
        return float(segment_lengths(self.centreline).sum())


@dataclass(frozen=True, eq=False)
class Junction:
    """A drivable area where lanes meet."""

    id: str
    outline: Points

    def __post_init__(self) -> None:
        if not np.isfinite(self.outline).all():
            raise InputError(f"junction {self.id!r} has a coordinate that is not a finite number")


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
    vehicle_class: str = "passenger"  # of the agents, and of traffic that no demand file gives
    omitted_roads: tuple[str, ...] = ()  # in the source, but closed to all its classes
    # What its reader has to say, a line for each kind of thing. They play no part in a run.
    ignored: tuple[str, ...] = ()  # in the source, and of no account for driving
    derived: tuple[str, ...] = ()  # missing from the source, and so worked out by a rule
    warnings: tuple[str, ...] = ()  # not supported, although it changes where cars may drive

    def __post_init__(self) -> None:
        if not any(lane.length > 0 and not lane.seam for lane in self.lanes):
            raise InputError("the map has no lanes to drive on")
        seen: set[str] = set()
        for lane in self.lanes:
            if lane.id in seen:
                raise InputError(f"two lanes have the id {lane.id!r}")
            seen.add(lane.id)
            sides = [side for side in (lane.left, lane.right) if side != NO_LANE]
            if any(not 0 <= link < len(self.lanes) for link in (*lane.successors, *sides)):
                raise InputError(f"lane {lane.id!r} links to a lane that is not in the map")
            if any(self.lanes[side].road != lane.road for side in sides):
                raise InputError(f"lane {lane.id!r} has a neighbour on another road")
        self._check_rules()
        if (extent := np.ptp(self.bounds, axis=0).max()) > MAX_EXTENT:
            raise InputError(
                f"the map is {extent / 1e3:.6g} km across; the limit is {MAX_EXTENT / 1e3:g} km"
            )

    def _check_rules(self) -> None:
        for way in self.connections:
            if not (0 <= way.source < len(self.lanes) and 0 <= way.target < len(self.lanes)):
                raise InputError("a connection names a lane that is not in the map")
            name = f"the connection from {self.lanes[way.source].id!r}"
            if any(not 0 <= other < len(self.connections) for other in way.yields_to):
                raise InputError(f"{name} yields to one that is not in the map")
            self._check_signal(name, way.signal, way.link)
        for crossing in self.crossings:
            self._check_signal(f"crossing {crossing.id!r}", crossing.signal, crossing.link)

    def _check_signal(self, name: str, signal: int, link: int) -> None:
        if signal == NO_SIGNAL:
            return
        if not 0 <= signal < len(self.signals):
            raise InputError(f"{name} has a signal that is not in the map")
        if not 0 <= link < (program := self.signals[signal]).links:
            raise InputError(
                f"{name} is link {link} of signal {program.id!r}, "
                f"whose phases have only {program.links} letters"
            )

    @cached_property
    def bounds(self) -> Float[np.ndarray, "2 2"]:
        """The south-west and north-east corners of the centrelines and junctions."""
        shapes = [lane.centreline for lane in self.lanes] + [j.outline for j in self.junctions]
        points = np.concatenate(shapes)
        return np.stack([points.min(axis=0), points.max(axis=0)])

    @cached_property
    def roads(self) -> dict[str, tuple[int, ...]]:
        """The lanes of each road, in the graph's order, which runs from the kerb inwards."""
        found: dict[str, tuple[int, ...]] = {}
        for index, lane in enumerate(self.lanes):
            found[lane.road] = (*found.get(lane.road, ()), index)
        return found

    @cached_property
    def predecessors(self) -> tuple[tuple[int, ...], ...]:
        found: list[list[int]] = [[] for _ in self.lanes]
        for index, lane in enumerate(self.lanes):
            for successor in lane.successors:
                found[successor].append(index)
        return tuple(map(tuple, found))

    def recentred(self) -> tuple["LaneGraph", Float[np.ndarray, "2"]]:
        """The graph in local coordinates, and the origin that was taken off."""
        origin = self.bounds.mean(axis=0) if self.origin is None else np.array(self.origin, float)

        def local(points: Points) -> Points:
            # Rounding drops the last bits of large coordinates, so a moved map is the same map.
            return np.round(points - origin, 6) + 0.0

        lanes = tuple(replace(lane, centreline=local(lane.centreline)) for lane in self.lanes)
        junctions = tuple(replace(area, outline=local(area.outline)) for area in self.junctions)
        crossings = []
        for crossing in self.crossings:
            start, end = map(tuple, local(np.array([crossing.start, crossing.end])).tolist())
            crossings.append(replace(crossing, start=start, end=end))
        moved = replace(
            self, lanes=lanes, junctions=junctions, crossings=tuple(crossings), origin=(0.0, 0.0)
        )
        return moved, origin

    def digest(self, programs: bool = True) -> str:
        """A hash of everything that the graph holds, or of all but the signals' `programs`."""
        signals = self.signals if programs else len(self.signals)
        rules = (self.connections, signals, self.crossings, self.vehicle_class)
        layout = (self.left_hand, self.origin, self.omitted_roads)
        content = hashlib.sha256(repr((layout, rules)).encode())
        items: tuple[Lane | Junction, ...] = (*self.lanes, *self.junctions)
        for item in items:
            for name in item.__dataclass_fields__:
                value = getattr(item, name)
                is_array = isinstance(value, np.ndarray)
                content.update(repr((name, value.shape if is_array else value)).encode())
                content.update(value.tobytes() if is_array else b"")
        return content.hexdigest()
