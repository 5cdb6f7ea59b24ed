"""Converts driving logs into the catalogue of a `Store`: a lane graph and a recording for each."""

import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from jaxsim.datasets.codec import encode
from jaxsim.datasets.store import FACTS, Store, hash_bytes, locking, opening
from jaxsim.datasets.workers import describe_fault, run_jobs
from jaxsim.errors import InputError
from jaxsim.logs import facts, formats
from jaxsim.logs.collection import MADE_UP, count_made_up, is_made_up, list_log_files
from jaxsim.logs.editing import cut_stretches
from jaxsim.logs.scene import MapFile, Scene, VectorMap
from jaxsim.logs.tracks import Recording

# A file that gave no scene is tried again, since what it lacked may have been put right.
DONE = """SELECT file, stamp FROM files
    WHERE is_done AND EXISTS (SELECT 1 FROM scenes WHERE scenes.file = files.file)"""


class Converted(NamedTuple):
    """One scene, ready to be stored."""

    id: str
    map: bytes
    recording: bytes
    facts: tuple[float, ...]  # those of `FACTS`


class Conversion(NamedTuple):
    """The settings under which a catalogue is made. They stay the same while it grows."""

    vehicle_class: str = "passenger"
    seconds: float = 0.0  # of the stretches that longer recordings are cut into; 0 for none


def convert_logs(
    files: Sequence[str], store: Store, conversion: Conversion, workers: int | None = None
) -> None:
    """Adds the scenes of the files of `list_sources` to a store, unless they are there already."""
    stamp_folder = cache(_stamp_folder)
    stamps = {file: _stamp(file, stamp_folder) for file in files}
    with opening(store.catalogue) as database:
        _check_conversion(database, store, conversion)
        done = dict(database.execute(DONE).fetchall())
        lapsed = _list_lapsed(database)
    if (
        not (stamps := {file: x for file, x in stamps.items() if done.get(file) != x})
        and not lapsed
    ):
        return
    with locking(store.folder), opening(store.catalogue) as database:
        for table in ("files", "parts", "skipped"):
            database.executemany(f"DELETE FROM {table} WHERE file = ?", lapsed)
        database.executemany(
            "INSERT OR IGNORE INTO settings VALUES (?, ?)", conversion._asdict().items()
        )
        tasks = [task for item in stamps.items() for task in _list_parts(database, *item)]
        last = dict(tasks)
        jobs = [(file, part, conversion) for file, part in tasks]
        for (file, part, _), found in run_jobs(_convert, jobs, database, "reading", workers):
            _add(database, file, found)
            database.execute("INSERT INTO parts VALUES (?, ?)", (file, part))
            if part == last[file]:
                database.execute("UPDATE files SET is_done = 1 WHERE file = ?", (file,))
                database.execute("DELETE FROM parts WHERE file = ?", (file,))


def list_sources(sources: Sequence[Any]) -> list[str]:
    """Returns the path of each log in some files and folders, or the name of each made-up scene."""
    return list(dict.fromkeys(file for source in sources for file in _list_files(source)))


def _list_files(source: Any) -> list[str]:
    if is_made_up(source):
        return [f"{MADE_UP}{seed}" for seed in range(count_made_up(source))]
    if not (files := list_log_files(source)):
        raise InputError(f"{source}: the folder holds no driving log")
    return [str(file.absolute()) for file in files]


def _stamp(file: str, stamp_folder: Callable[[Path], str]) -> str:
    """Returns text that changes when a log does, or a file beside it that has its map or sizes."""
    if is_made_up(file):
        return ""
    try:
        found = Path(file).stat()
        is_alone = formats.find_format(Path(file)) in ("waymo", "scenarionet")
        beside = "" if is_alone else stamp_folder(Path(file).parent)
    except OSError as error:
        raise InputError(f"{file}: cannot be read ({error.strerror})") from None
    return f"{found.st_size} {found.st_mtime_ns} {beside}"


def _stamp_folder(folder: Path) -> str:
    with os.scandir(folder) as entries:
        found = [x for x in entries if x.name.lower().endswith(("meta.csv", ".json", ".osm"))]
        return hash_bytes(repr(sorted((x.name, x.stat().st_mtime_ns) for x in found)).encode())


def _check_conversion(database: sqlite3.Connection, store: Store, given: Conversion) -> None:
    for name, value in database.execute("SELECT name, value FROM settings"):
        if getattr(given, name) != value:
            raise InputError(
                f"{store.folder} was prepared with {name} = {value}, not {getattr(given, name)}"
            )


def _list_parts(database: sqlite3.Connection, file: str, stamp: str) -> list[tuple[str, int]]:
    """Returns the parts of a file that are still to do, and forgets an older copy of it."""
    stored = database.execute("SELECT stamp, is_done FROM files WHERE file = ?", (file,)).fetchone()
    if database.execute(f"{DONE} AND file = ? AND stamp = ?", (file, stamp)).fetchone():
        return []
    if stored != (stamp, 0):
        for table in ("parts", "scenes", "skipped"):
            database.execute(f"DELETE FROM {table} WHERE file = ?", (file,))
        database.execute("INSERT OR REPLACE INTO files VALUES (?, ?, 0)", (file, stamp))
    done = {part for (part,) in database.execute("SELECT part FROM parts WHERE file = ?", (file,))}
    try:
        parts = [0] if is_made_up(file) else formats.list_parts(Path(file))
    except (InputError, OSError):  # reading it will say why
        parts = [0]
    return [(file, part) for part in parts if part not in done]


def _add(database: sqlite3.Connection, file: str, found: Iterable[Converted | str]) -> None:
    causes = []
    for scene in found:
        if isinstance(scene, str):
            causes.append(scene)
            continue
        contents = {hash_bytes(x): x for x in (scene.map, scene.recording)}
        query = "SELECT file, map, recording FROM scenes WHERE id = ?"
        if (twin := database.execute(query, (scene.id,)).fetchone()) and not _is_gone(twin[0]):
            if list(twin[1:]) != list(contents):
                causes.append(f"{file}: another scene has the id {scene.id}, in {twin[0]}")
            continue
        database.executemany("INSERT OR IGNORE INTO contents VALUES (?, ?)", contents.items())
        row = (scene.id, file, *contents, *scene.facts)
        database.execute(f"INSERT OR REPLACE INTO scenes VALUES ({', '.join('?' * len(row))})", row)
    database.executemany("INSERT INTO skipped VALUES (?, ?)", [(file, x) for x in causes])


def _is_gone(file: str) -> bool:
    return not is_made_up(file) and not Path(file).exists()


def _list_lapsed(database: sqlite3.Connection) -> list[tuple[str]]:
    """Returns the files that have gone while unfinished or damaged. Their scenes stay."""
    query = "SELECT file FROM files WHERE NOT is_done UNION SELECT file FROM skipped"
    return [row for row in database.execute(query) if _is_gone(row[0])]


def _convert(file: str, part: int, conversion: Conversion) -> list[Converted | str]:
    """Returns the scenes of one part of a file, with the cause in place of each that is damaged."""
    found: list[Converted | str] = []
    try:
        for scene in _read(file, part):
            found += (
                [str(scene)] if isinstance(scene, InputError) else _try(file, scene, conversion)
            )
    except Exception as error:
        found.append(f"{file}: {describe_fault(error)}")
    return found


def _try(file: str, scene: Scene, conversion: Conversion) -> Sequence[Converted | str]:
    try:
        return convert_scene(scene, conversion)
    except Exception as error:
        return [f"{file}: scene {scene.id}: {describe_fault(error)}"]


def _read(file: str, part: int) -> Iterator[Scene | InputError]:
    if is_made_up(file):
        from jaxsim.logs.made_up import make_scene

        return iter([make_scene(int(file.removeprefix(MADE_UP)))])
    return formats.read_part(Path(file), part)


def convert_scene(scene: Scene, conversion: Conversion) -> list[Converted]:
    """Returns a scene, or each stretch of it, as it is stored."""
    graph, signals = _convert_map(scene.map, conversion.vehicle_class)
    whole, seconds = scene.recording, conversion.seconds
    stretches = list(cut_stretches(whole, seconds)) if seconds else [whole]
    return [
        Converted(
            scene.id if one is whole else f"{scene.id}@{number * seconds:g}s",
            graph,
            encode(one),
            _list_facts(one, signals),
        )
        for number, one in enumerate(stretches)
    ]


def _convert_map(map: VectorMap | MapFile, vehicle_class: str) -> tuple[bytes, int]:
    from jaxsim.maps.formats.logged import build_scene_graph

    graph = build_scene_graph(map, vehicle_class)
    return _encode_shared(graph), len(graph.signals)


_encode_shared = lru_cache(maxsize=1)(encode)  # thousands of scenes in a row may have one map


def _list_facts(recording: Recording, signals: int) -> tuple[float, ...]:
    found = {
        "agents": facts.count_agents(recording),
        "predicted": facts.count_predicted(recording),
        "tracks": len(recording.tracks),
        "pedestrians": sum(track.kind == "pedestrian" for track in recording.tracks),
        "turns": facts.count_turns(recording),
        "signals": signals,
        "seconds": round(recording.last_time - recording.first_time, 3),
    }
    return tuple(found[name] for name in FACTS)
