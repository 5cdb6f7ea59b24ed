"""Splits a data set into pools of scenes, and loads any of them into arrays of the same shapes."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Int

from jaxsim.datasets.entries import (
    ROAD,
    Entries,
    Layers,
    derive_entries,
    read_sizes,
    reading_entries,
)
from jaxsim.datasets.selection import DataSet, Listed
from jaxsim.datasets.store import Store, hash_bytes
from jaxsim.errors import InputError
from jaxsim.maps import LaneGraph
from jaxsim.ops.memory import check_fits, count_bytes
from jaxsim.road import RoadMap
from jaxsim.road.joining import Sizes, join_tables, measure_tables
from jaxsim.road.metadata import MapMetadata
from jaxsim.road.nearby import Nearby
from jaxsim.road.tables import Tables
from jaxsim.signals.red_lights import StopLines
from jaxsim.traffic.replay.building import TrackIds, avoid_empty
from jaxsim.traffic.replay.tables import ReplayTables


@dataclass(frozen=True, eq=False)
class Pool:
    """Says which scenes of a data set a model holds. It is `model.scenes`.

    JAX compares it on every call. All the pools of a data set are equal, so they share programs.
    """

    data: DataSet
    members: Int[np.ndarray, "pools scenes"]  # places in `data.scenes`; see `count_own`
    number: int = 0
    entries: Entries | None = None  # None if the scenes were built as any maps are, all at once
    sizes: Sizes = field(default_factory=dict)
    track_ids: TrackIds = ()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Pool) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)

    @property
    def key(self) -> str:
        return f"{self.data.digest} in {self.members.shape}"

    @property
    def total(self) -> int:
        return len(self.data.scenes)

    @property
    def count(self) -> int:
        return len(self.members)

    @property
    def scenes(self) -> list[Listed]:
        return [self.data.scenes[place] for place in self.members[self.number]]

    @property
    def ids(self) -> tuple[str, ...]:
        return tuple(scene.id for scene in self.scenes)

    def count_own(self, number: int) -> int:
        """Returns how many scenes a pool has before any that only fill it up."""
        return len(range(number, self.total, self.count))


class Loaded(NamedTuple):
    """The tables of one pool, on the device."""

    pool: Pool
    road: RoadMap
    stop_lines: StopLines
    replay: ReplayTables


class _Graphs(Sequence[LaneGraph]):
    """The lane graphs of a pool. Only pictures need them, so each is read when it is asked for."""

    def __init__(self, store: Store, keys: list[str]) -> None:
        self._store, self._keys, self._read = store, keys, dict[str, LaneGraph]()

    def __len__(self) -> int:
        return len(self._keys)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return tuple(self[number] for number in range(len(self))[index])
        if (key := self._keys[index]) not in self._read:
            self._read[key] = self._store.read(key).recentre()[0]
        return self._read[key]


def plan_pools(data: DataSet, entries: Entries, most: int) -> Pool:
    """Returns the first of the pools, of at most `most` scenes, that a data set is split into."""
    data = derive_entries(data, entries)
    data.check_usable()
    total, hosts = len(data.scenes), jax.process_count()
    count = -(-total // most)
    count = min(-(-count // hosts) * hosts, total)  # each host gets pools of its own
    # A data set is often in order of place or time, so a pool is a sample of the whole.
    order = np.arange(total) if count == 1 else np.random.default_rng(0).permutation(total)
    members = np.resize(order, (-(-total // count), count)).T
    return _measure_pools(Pool(data, members, entries=entries))


def add_layers(pool: Pool, layers: Layers) -> Pool:
    """Returns the pool with more layers among its entries."""
    assert pool.entries is not None
    entries = replace(pool.entries, layers={**pool.entries.layers, **layers})
    for cause in derive_entries(pool.data, entries).skipped[len(pool.data.skipped) :]:
        raise InputError(cause)
    return _measure_pools(replace(pool, entries=entries))


def load_tables(pool: Pool, number: int) -> Loaded:
    """Reads one pool from its store, and puts it on the device."""
    pool = replace(pool, number=number)
    assert pool.entries is not None
    entries, origins, ids = pool.entries, list[Any](), list[Any]()

    def read_scene(scene: Listed) -> dict[str, Any]:
        road, *layers, replay = (read(x, entries.get_key(x, scene)) for x in entries.names)
        origins.append(road["origin"])
        ids.append(replay["ids"])
        return _bundle(entries, road, layers, replay)

    with reading_entries(pool.data.store) as read:
        joined = join_tables(map(read_scene, pool.scenes), pool.sizes)
    traits = joined.pop("traits")
    check_fits(f"a pool of {len(origins):,} scenes", count_bytes(joined), "lower scenes.pool")
    graphs = _Graphs(pool.data.store, [scene.map for scene in pool.scenes])
    metadata = MapMetadata(graphs, origins, pool.key, traits, is_pool=True)
    joined = jax.device_put(joined)
    tables = Tables(**{name: joined[name] for name in Tables.__dataclass_fields__})
    layers = {name: joined[_name_layer(name)] for name in entries.layers}
    pool = replace(pool, track_ids=tuple(ids))
    return Loaded(pool, RoadMap(tables, metadata, layers), joined["stop_lines"], joined["replay"])


def _name_layer(name: str) -> str:
    return f"layer {hash_bytes(name.encode())}"  # a name may hold a dot


def _bundle(entries: Entries, road: Any, layers: Sequence[Any], replay: Any) -> dict[str, Any]:
    """Returns a scene's entries as one set of tables, with the road's own at its root."""
    own = dict(road["tables"])
    named = dict(zip(map(_name_layer, entries.layers), layers, strict=True))
    return vars(own.pop("road")) | own | named | {"replay": replay["tables"]}


def _measure_pools(pool: Pool) -> Pool:
    """Returns the pool with sizes that hold any of the pools: the most of their sums of rows."""
    assert pool.entries is not None
    entries, data, sizes = pool.entries, pool.data, Sizes()
    for entry in entries.names:
        with reading_entries(data.store) as read:
            sample = read(entry, entries.get_key(entry, data.scenes[0]))
        is_layer, stored = entry in entries.layers, read_sizes(data.store, entry)
        shapes, statics = measure_tables(sample if is_layer else sample["tables"])
        ends = [0, *accumulate(map(len, (*shapes.values(), *statics.values())))]
        is_rows, most = np.isin(np.arange(ends[-1]), ends[: len(shapes)]), np.zeros(ends[-1], int)
        for members in pool.members:
            own = b"".join(stored[entries.get_key(entry, data.scenes[x])] for x in members)
            table = np.frombuffer(own, np.int32).reshape(len(members), -1)
            most = np.maximum(most, np.where(is_rows, table.sum(axis=0), table.max(axis=0)))
        names = [*shapes, *statics]
        found = {
            x: tuple(most[a:b].tolist()) for x, a, b in zip(names, ends, ends[1:], strict=False)
        }
        if entry == ROAD:
            sizes |= {name.removeprefix("road."): x for name, x in found.items()}
        elif is_layer:
            if isinstance(sample, Nearby):  # the last list is read for as far as the longest goes
                spare = {x: (found[x][0] + found["most"][0],) for x in shapes if "items." in x}
                found |= spare
            sizes |= {f"{_name_layer(entry)}.{name}".rstrip("."): x for name, x in found.items()}
        else:
            rows = found["schedule"][1] + found["walkers"][1]
            found |= avoid_empty({name: found[name] for name in shapes}, rows)
            sizes |= {f"replay.{name}": x for name, x in found.items()}
    return replace(pool, sizes=sizes)
