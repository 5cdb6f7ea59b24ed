"""`RoadMap`: compiled maps, and the questions that they answer."""

import hashlib
from collections.abc import Iterable, Sequence
from functools import partial
from numbers import Integral, Real
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from jaxsim.errors import InputError
from jaxsim.files import FileName
from jaxsim.maps import LaneGraph, read_map
from jaxsim.maps.collection import list_maps
from jaxsim.maps.retiming import retime
from jaxsim.maps.sources import MapSource, read_logged_maps
from jaxsim.ops import Index, Scalar, as_array, check_int, take
from jaxsim.ops.memory import check_fits
from jaxsim.road import cache, lookup, paths, tracking
from jaxsim.road.joining import join_tables
from jaxsim.road.metadata import MapMetadata, MapTraits
from jaxsim.road.tables import Covering, Tables

LONGEST_PATH = 10_000_000  # metres; the walk round a circuit must end

Route = Int[Array, " stops"]  # lanes in driving order, padded with -1


class RoadMap(struct.PyTreeNode):
    """One or more maps, in local coordinates. Queries take one point; `vmap` them for more."""

    tables: Tables = struct.field(repr=False)
    metadata: MapMetadata = struct.field(pytree_node=False)
    # Further tables by name, which `jaxsim.make` adds for the sensors that need them.
    layers: dict[str, Any] = struct.field(default_factory=dict, repr=False)

    @property
    def traits(self) -> MapTraits:
        """What the maps have that a step must be compiled for."""
        return self.metadata.traits

    @property
    def origin(self) -> Float[np.ndarray, "2"]:
        """What to add to local coordinates to get the file's. With several maps, the first's."""
        return self.metadata.origins[0]

    @property
    def origins(self) -> Float[np.ndarray, "maps 2"]:
        return self.metadata.origins

    @property
    def lane_ids(self) -> tuple[str, ...]:
        """The id that the file gives each lane. Indices run across all the maps."""
        return self.metadata.lane_ids

    @property
    def graphs(self) -> Sequence[LaneGraph]:
        """The lane graph of each map, in local coordinates."""
        return self.metadata.graphs

    def lane_index(self, lane_id: str, map: int = 0) -> int:
        """Returns the index of the lane with this id in the file, for building a route."""
        if not isinstance(lane_id, str) or not isinstance(map, Integral):
            raise InputError(
                f"give a lane's id as text and a map's number, not {lane_id!r}, {map!r}"
            )
        return self.metadata.lane_index(lane_id, self._check_map(map))

    def locate(self, x: ArrayLike, y: ArrayLike, map: ArrayLike = 0) -> lookup.Location:
        """Finds the nearest lane centreline, and whether the point is on a drivable surface."""
        x, y = _as_scalars(x=x, y=y)
        return _locate(self.tables, x, y, as_array("map", self._check_map(map), jnp.int32, ()))

    def waypoints(
        self,
        x: ArrayLike,
        y: ArrayLike,
        heading: ArrayLike,
        count: int = 32,
        spacing: ArrayLike = 1.0,
        map: ArrayLike = 0,
        *,
        route: Any = None,
    ) -> paths.Waypoints:
        """Returns `count` points, `spacing` metres apart, along the lane that best fits a pose.

        They start where (x, y) projects onto it. At a fork the path goes straightest, or along
        `route`: lane indices in driving order, one or more for each road, padded with -1.
        """
        return self._find_paths(x, y, heading, count, spacing, map, route, None)

    def lane_waypoints(
        self,
        x: ArrayLike,
        y: ArrayLike,
        heading: ArrayLike,
        count: int = 32,
        spacing: ArrayLike = 1.0,
        map: ArrayLike = 0,
        *,
        route: Any = None,
        paths: int | None = None,
    ) -> paths.Waypoints:
        """Returns `waypoints` for each lane of the road, from the kerb, as `[paths, count]`.

        `paths` defaults to the lanes of the widest road. With fewer, the nearest lanes are given.
        """
        most = self.tables.lanes.abreast.shape[1]
        paths = check_int("paths", most if paths is None else paths)
        return self._find_paths(x, y, heading, count, spacing, map, route, paths)

    def count_hops(self, distance: float) -> int | None:
        """Returns the most lane ends that a path this long can cross, or None if very many."""
        return self.traits.reach.count_hops(distance)

    def _find_paths(self, *query: Any) -> paths.Waypoints:
        x, y, heading, count, spacing, map, route, abreast = query
        count, hops = check_int("count", count), None
        check_fits("that many waypoints", 16 * count * (abreast or 1), "ask for fewer")
        if isinstance(spacing, Real):
            if not 0 < (length := count * float(spacing)) <= LONGEST_PATH:
                raise InputError(
                    f"count × spacing must be above 0, up to {LONGEST_PATH:,} m, not {length:g}"
                )
            hops = self.count_hops((count - 1) * float(spacing))
        if route is not None:
            route = as_array("route (see RoadMap.lane_index)", route, jnp.int32)
            if route.ndim != 1:
                raise InputError(f"a route is one list of lane indices, not shape {route.shape}")
        values = _as_scalars(x=x, y=y, heading=heading, spacing=spacing)
        map = as_array("map", self._check_map(map), jnp.int32, ())
        return _find_waypoints(self.tables, *values, map, route, count, hops, abreast)

    def _check_map(self, map: Any) -> Any:
        if isinstance(map, Integral) and not 0 <= int(map) < len(self.graphs):
            raise InputError(f"there is no map {map}; this RoadMap holds {len(self.graphs)}")
        return map


def load_map(
    source: MapSource | Sequence[MapSource] | int,
    *,
    vehicle_class: str = "passenger",
    additional: Sequence[FileName] = (),
    other_classes: Sequence[str] = (),
    retime_signals: bool = False,
    begin: float | None = None,
    signals_off: bool = False,
) -> RoadMap:
    """Compiles a map file, a built-in name or a `LaneGraph` into a `RoadMap` on the device.

    A list, a folder or a number of towns gives one `RoadMap` that holds them all. `retime_signals`
    changes the programs that would leave a light red for over ten minutes. The other keywords are
    those of `jaxsim.maps.read_map`.
    """
    if not (sources := list_maps(source)):
        raise InputError("the list of maps is empty")
    read = partial(
        read_map,
        vehicle_class=vehicle_class,
        additional=additional,
        other_classes=other_classes,
        begin=begin,
        signals_off=signals_off,
    )
    found = (x for one in sources for x in read_logged_maps(one, vehicle_class) or [one])
    local = [(retime(x) if retime_signals else x).recentre() for x in map(read, found)]
    graphs, origins = zip(*local, strict=True)
    digests = [graph.digest() for graph in graphs]
    digest = hashlib.sha256("".join(digests).encode()).hexdigest()
    with jax.ensure_compile_time_eval():
        return _join(map(cache.load_tables, graphs, digests), graphs, origins, digest)


def join_maps(roads: Sequence[RoadMap]) -> RoadMap:
    """Joins single maps into one `RoadMap`. They may have been loaded differently."""
    if len(roads) == 1:
        return roads[0]
    graphs, origins = tuple(road.graphs[0] for road in roads), [road.origin for road in roads]
    digest = "".join(road.metadata.digest for road in roads)
    return _join((jax.device_get(road.tables) for road in roads), graphs, origins, digest)


def _join(
    parts: Iterable[Tables], graphs: Sequence[LaneGraph], origins: Sequence[Any], digest: str
) -> RoadMap:
    tables = join_tables(parts)
    metadata = MapMetadata(graphs, origins, digest, MapTraits.find(graphs, tables))
    return RoadMap(jax.device_put(tables), metadata)


def _as_scalars(**values: ArrayLike) -> list[Scalar]:
    return [as_array(name, value, jnp.float32, ()) for name, value in values.items()]


_locate = jax.jit(lookup.locate)


@partial(jax.jit, static_argnames=("count", "hops", "abreast"))
def _find_waypoints(
    tables: Tables,
    x: Scalar,
    y: Scalar,
    heading: Scalar,
    spacing: Scalar,
    map: Index,
    route: Route | None,
    count: int,
    hops: int | None,
    abreast: int | None,
) -> paths.Waypoints:
    next_lane, penalty = paths.go_straight(tables), None
    if route is not None:
        next_lane = _follow_route(tables, route)

        def penalty(options: Covering) -> Array:
            lanes = take(tables.segments.lane, options.segment)
            off_route = ~_is_on_route(tables, route, lanes.ravel()).reshape(lanes.shape)
            return tracking.TO_A_LINKED_LANE * off_route.astype(jnp.float32)

    at = tracking.find_best_fit(tables, (x, y, jnp.cos(heading), jnp.sin(heading)), map, penalty)
    ahead = jnp.arange(count, dtype=jnp.float32) * spacing
    # A traced spacing cannot be refused, so one that is out of range gives no valid point.
    usable = (spacing >= 0) & (count * spacing <= LONGEST_PATH)
    lane, ahead = jnp.where(usable, at.lane, -1), jnp.where(usable, ahead, 0)
    return paths.sample_ahead(tables, lane, at.s, x, y, ahead, next_lane, hops, abreast)


def _follow_route(tables: Tables, route: Route) -> paths.NextLane:
    """Returns the choice of next lane that heads for the route's next road, or else straight on."""

    def next_lane(lane: Index) -> Index:
        options = take(tables.lanes.successors, lane)
        exits = take(tables.lanes.exit_lane, options)
        on_course = _is_on_course(tables, route, take(tables.lanes.entry_road, lane)[None], options)
        score = (
            4 * on_course.astype(jnp.int32)
            + 2 * jnp.isin(options, route).astype(jnp.int32)
            + jnp.isin(exits, route).astype(jnp.int32)
        )
        return options[jnp.argmax(jnp.where(options >= 0, score, -1))]

    return next_lane


def _is_on_route(tables: Tables, route: Route, lanes: Int[Array, " n"]) -> Bool[Array, " n"]:
    """Says whether each lane is on one of the route's roads, or leads from one to the next."""
    entry = take(tables.lanes.entry_road, lanes)
    on_a_road = ~take(tables.lanes.in_junction, lanes) & jnp.isin(entry, _list_roads(tables, route))
    return on_a_road | _is_on_course(tables, route, entry, lanes)


def _list_roads(tables: Tables, route: Route) -> Int[Array, " stops"]:
    return jnp.where(route >= 0, take(tables.lanes.exit_road, route), -1)


def _is_on_course(
    tables: Tables, route: Route, road: Int[Array, " #n"], lanes: Int[Array, " n"]
) -> Bool[Array, " n"]:
    """Says whether the route goes from `road` to the road that each lane leads onto."""
    roads, onto = _list_roads(tables, route)[None], take(tables.lanes.exit_road, lanes)
    return ((roads[:, :-1] == road[:, None]) & (roads[:, 1:] == onto[:, None])).any(axis=1)
