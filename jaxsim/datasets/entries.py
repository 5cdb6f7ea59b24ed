"""Derives the tables of each scene, and keeps them in its store.

An entry is one kind of table under one choice of settings: the road, the replay, or a sensor's
layer. The sizes of each are stored beside it, so that a pool's shapes are known without loading it.
"""

import json
import sqlite3
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Int

from jaxsim.datasets.codec import decode, encode, list_classes
from jaxsim.datasets.selection import DataSet, Listed
from jaxsim.datasets.store import Store, StoreError, hash_bytes, locking, opening
from jaxsim.datasets.workers import describe_fault, run_jobs
from jaxsim.logs.editing import forecast
from jaxsim.road import (
    RoadMap,
    ground,
    metadata,
    nearby,
    packed_pieces,
    pavement,
    signal_heads,
    tables,
)
from jaxsim.road.joining import measure_tables
from jaxsim.road.metadata import MapMetadata, MapTraits, Reach
from jaxsim.road.survey import Survey
from jaxsim.signals import red_lights
from jaxsim.signals.red_lights import find_stop_lines
from jaxsim.traffic.replay import tables as replay_tables
from jaxsim.traffic.replay.building import ReplayOptions, tabulate_recording
from jaxsim.traffic.replay.placing import Placer, find_heights
from jaxsim.traffic.replay.resampling import Resampled

ROAD = "road"
TABLE_CLASSES = list_classes(
    tables,
    replay_tables,
    nearby,
    ground,
    packed_pieces,
    metadata,
    red_lights,
    pavement,
    signal_heads,
)

Layers = Mapping[str, Callable[[RoadMap], Any]]


class Replay(NamedTuple):
    """The settings of a replay entry."""

    options: ReplayOptions
    begin: float | None = None  # by default, each scene's own
    forecast: float = 0.0  # seconds that stand in for the future: see `logs.editing.forecast`


class Built(NamedTuple):
    """An entry of one scene, ready to be stored."""

    entry: str
    content: bytes | None
    sizes: bytes | None
    fault: str | None = None


@dataclass(frozen=True)
class Entries:
    """The entries that a scenario needs of each scene."""

    replay: Replay
    layers: Layers

    @property
    def names(self) -> list[str]:
        """The road's name first, and the replay's last."""
        return [ROAD, *self.layers, f"replay {json.dumps(self.replay)}"]

    def get_key(self, entry: str, scene: Listed) -> str:
        """Returns a scene's key in an entry. Scenes on one map share all but their replays."""
        return scene.map if entry in (ROAD, *self.layers) else scene.map + scene.recording


def derive_entries(data: DataSet, entries: Entries, workers: int | None = None) -> DataSet:
    """Builds the entries that the store lacks, and returns the scenes that have them all."""
    store, names = data.store, entries.names
    if _list_missing(data, entries, faults := _read_faults(store, names)):
        with locking(store.derived[-1].parent), opening(store.derived[-1]) as database:
            # A map's own tables come first, since a replay is placed on them.
            for title, own in (("compiling maps", names[:-1]), ("placing tracks", names[-1:])):
                missing = _list_missing(data, entries, _read_faults(store, names), own)
                tasks = [(store, entries, scene, wanted) for scene, wanted in missing]
                for task, found in run_jobs(_build, tasks, database, title, workers):
                    _add(database, entries, task[2], found)
        faults = _read_faults(store, names)
    causes = (
        (x.id, faults[name][entries.get_key(name, x)]) for name in names[::-1] for x in data.scenes
    )
    return data.leave_out({id: cause for id, cause in causes if cause})


def leave_out_faulty(data: DataSet) -> DataSet:
    """Returns the data set without the scenes for which any entry so far could not be built."""
    query = "SELECT key, fault FROM sizes WHERE fault IS NOT ?"
    faults = dict(_query(data.store, query, None))
    causes = ((x.id, faults.get(x.map) or faults.get(x.map + x.recording)) for x in data.scenes)
    return data.leave_out({id: cause for id, cause in causes if cause})


@contextmanager
def reading_entries(store: Store) -> Iterator[Callable[[str, str], Any]]:
    """Yields a function that returns an entry of a scene, given their name and key."""
    with ExitStack() as held:
        databases = [held.enter_context(opening(file)) for file in store.derived]

        def read(entry: str, key: str) -> Any:
            for database in databases:
                query = "SELECT content FROM contents WHERE key = ?"
                for (content,) in database.execute(query, (name_content(entry, key),)):
                    return decode(content, TABLE_CLASSES)
            raise StoreError(f"{store.folder} has changed since it was opened; open it again")

        yield read


def read_sizes(store: Store, entry: str) -> dict[str, bytes]:
    """Returns what `list_sizes` gave for each key of an entry, as the bytes of int32s."""
    return dict(_query(store, "SELECT key, sizes FROM sizes WHERE entry = ?", entry))


def list_sizes(built: Any) -> Int[np.ndarray, " sizes"]:
    """Returns all that `measure_tables` finds in an entry, end to end."""
    return np.array([n for x in measure_tables(built) for own in x.values() for n in own], np.int32)


def _query(store: Store, query: str, value: str | None) -> Iterator[Any]:
    for file in store.derived:
        with opening(file) as database:
            yield from database.execute(query, (value,))


def _read_faults(store: Store, names: Sequence[str]) -> dict[str, dict[str, str | None]]:
    """Returns the keys that each entry has, with the cause if it could not be built."""
    return {
        x: dict(_query(store, "SELECT key, fault FROM sizes WHERE entry = ?", x)) for x in names
    }


def _list_missing(
    data: DataSet, entries: Entries, stored: Mapping[str, Any], names: Sequence[str] | None = None
) -> list[tuple[Listed, list[str]]]:
    found: dict[str, tuple[Listed, list[str]]] = {}
    names = names or entries.names
    for scene in data.scenes:
        if wanted := [name for name in names if entries.get_key(name, scene) not in stored[name]]:
            found.setdefault(entries.get_key(wanted[-1], scene), (scene, wanted))
    return list(found.values())


def _add(database: sqlite3.Connection, entries: Entries, scene: Listed, found: list[Built]) -> None:
    for entry, content, sizes, fault in found:
        key = entries.get_key(entry, scene)
        database.execute("INSERT INTO sizes VALUES (?, ?, ?, ?)", (entry, key, sizes, fault))
        if content is not None:
            row = (name_content(entry, key), content)
            database.execute("INSERT INTO contents VALUES (?, ?)", row)


def name_content(entry: str, key: str) -> str:
    """Returns the key among a store's contents for one scene's entry."""
    return hash_bytes(f"{entry} {key}".encode())


def _build(store: Store, entries: Entries, scene: Listed, wanted: list[str]) -> list[Built]:
    """Returns the `wanted` entries of a scene, or for each of them the fault that stopped it."""
    try:
        if wanted[0] == entries.names[-1]:
            found = {wanted[0]: _build_replay(store, entries.replay, scene)}
        else:
            found = _build_map(store, entries.layers, scene, wanted)
    except Exception as error:
        return [Built(entry, None, None, describe_fault(error)) for entry in wanted]
    sized = {name: x["tables"] if name not in entries.layers else x for name, x in found.items()}
    return [Built(x, encode(found[x]), list_sizes(sized[x]).tobytes()) for x in wanted]


def _build_map(store: Store, layers: Layers, scene: Listed, wanted: list[str]) -> dict[str, Any]:
    from jaxsim.road.compiler import compile_tables

    (graph, origin), found = store.read(scene.map).recentre(), {}
    own = compile_tables(graph) if ROAD in wanted else _read_road(store, scene)["tables"]["road"]
    traits = MapTraits.find([graph], own)
    road = RoadMap(own, MapMetadata([graph], [origin], scene.map, traits))
    if ROAD in wanted:
        assert isinstance(traits.reach, Reach)
        lines, traits = (
            find_stop_lines(Survey(road)),
            replace(traits, reach=traits.reach.tabulate()),
        )
        joined = {"road": own, "stop_lines": lines, "traits": traits}
        found[ROAD] = {"tables": joined, "origin": origin, "heights": find_heights([graph], own)}
    return found | {name: _standardise(layers[name](road)) for name in wanted if name != ROAD}


def _standardise(layer: Any) -> Any:
    """Returns a layer in the form in which it joins those of other scenes."""
    if isinstance(layer, ground.Ground):
        return layer.replace(texels=layer.texels.astype(np.uint16), links_vary=True)
    return layer


def _read_road(store: Store, scene: Listed) -> dict[str, Any]:
    with reading_entries(store) as read:
        return read(ROAD, scene.map)


def _build_replay(store: Store, replay: Replay, scene: Listed) -> dict[str, Any]:
    road, recording = _read_road(store, scene), store.read(scene.recording)
    recording = forecast(recording, replay.forecast) if replay.forecast else recording
    sampled = Resampled(recording, replay.begin, road["origin"], replay.options.dt)
    own, signals = road["tables"]["road"], store.read(scene.map, "signals")
    placer = Placer(own, road["heights"], is_padded=True)
    built = tabulate_recording(sampled, own, placer, 0, signals, replay.options)
    return {"tables": built, "ids": [track.source.id for track in sampled.tracks]}
