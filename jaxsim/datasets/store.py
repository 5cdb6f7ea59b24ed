"""The files of a prepared data set. Each is an SQLite database, so a kill leaves it whole.

The catalogue holds the scenes, and is a format that later releases read. The tables that are
derived from them lie in a second file, which is named by the code that made it.
"""

import hashlib
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock

from jaxsim.datasets.codec import decode, list_classes
from jaxsim.errors import FileError
from jaxsim.files import replacing, writing
from jaxsim.logs import tracks
from jaxsim.logs.collection import CATALOGUE
from jaxsim.maps import graph, rules
from jaxsim.road.cache import find_cache_folder, hash_source

VERSION = 1
FACTS = ("agents", "predicted", "tracks", "pedestrians", "turns", "signals", "seconds")
PATIENCE = 600.0  # seconds to wait for another process's write
CATALOGUE_TABLES = f"""
    CREATE TABLE settings (name TEXT PRIMARY KEY, value);
    CREATE TABLE files (file TEXT PRIMARY KEY, stamp TEXT, is_done INTEGER);
    CREATE TABLE parts (file TEXT, part INTEGER, PRIMARY KEY (file, part));
    CREATE TABLE scenes (id TEXT PRIMARY KEY, file TEXT, map TEXT, recording TEXT,
        {", ".join(FACTS)});
    CREATE TABLE skipped (file TEXT, cause TEXT);
    CREATE TABLE contents (key TEXT PRIMARY KEY, content BLOB);
    CREATE INDEX scenes_by_file ON scenes (file);
"""
DERIVED_TABLES = """
    CREATE TABLE sizes (entry TEXT, key TEXT, sizes BLOB, fault TEXT, PRIMARY KEY (entry, key));
    CREATE TABLE contents (key TEXT PRIMARY KEY, content BLOB);
"""
# The source that derived tables depend on.
DERIVED_FROM = ("road/**", "maps", "reading", "traffic/replay", "signals", "datasets", "logs")
SCENE_CLASSES = list_classes(graph, rules, tracks)


class StoreError(FileError):
    """A store's own file cannot be used, through no fault of the scene in hand."""


@dataclass(frozen=True)
class Store:
    """A prepared folder. It holds no connection, so threads and processes can share it."""

    folder: Path

    @property
    def catalogue(self) -> Path:
        return self.folder / CATALOGUE

    @property
    def derived(self) -> list[Path]:
        """The files of derived tables. New ones go to the last: the cache's, if it is read-only."""
        own = self.folder / f"tables-{hash_source(DERIVED_FROM)}.sqlite"
        cached = find_cache_folder() / "scenes" / hash_bytes(os.fsencode(self.folder)) / own.name
        return [own] if os.access(self.folder, os.W_OK) else [*[own] * own.exists(), cached]

    def read(self, key: str, field: str | None = None) -> Any:
        """Returns the map or the recording that has this key, or one field of it."""
        with opening(self.catalogue) as database:
            return decode(read_content(database, key), SCENE_CLASSES, field)

    def remove_older_tables(self) -> None:
        """Deletes the derived tables that other releases made."""
        for file in set(self.folder.glob(f"tables-{'?' * 12}.sqlite")) - set(self.derived):
            with suppress(OSError):
                file.unlink()


@contextmanager
def opening(path: Path) -> Iterator[sqlite3.Connection]:
    """Yields a connection to a file of a `Store`, which it makes if need be.

    What has not been committed by the end is undone.
    """
    try:
        if not path.exists():
            _create(path)
        with closing(sqlite3.connect(path, timeout=PATIENCE)) as database:
            if (version := database.execute("PRAGMA user_version").fetchone()[0]) != VERSION:
                cause = f"format version {version} is unknown; this release reads up to {VERSION}"
                raise StoreError(f"{path}: {cause if version else 'it is no data set of jaxsim'}")
            # Otherwise a large write locks out the readers whose results it is waiting for.
            database.execute("PRAGMA cache_spill = OFF")
            yield database
    except sqlite3.Error as error:
        raise StoreError(f"{path}: cannot be used ({error})") from None


@contextmanager
def locking(folder: Path) -> Iterator[None]:
    """Waits until no other process is writing in a folder, and then keeps the others out."""
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        held = filelock.FileLock(folder / ".lock", is_singleton=True).acquire()
    with held:
        yield


def _create(path: Path) -> None:
    tables = CATALOGUE_TABLES if path.name == CATALOGUE else DERIVED_TABLES
    with locking(path.parent):
        if not path.exists():
            with replacing(path) as draft, closing(sqlite3.connect(draft)) as database:
                settings = f"PRAGMA page_size = 16384; PRAGMA user_version = {VERSION};"
                database.executescript(f"{settings} BEGIN; {tables} COMMIT;")


def read_content(database: sqlite3.Connection, key: str) -> bytes:
    """Returns the bytes that a database holds under a key."""
    found = database.execute("SELECT content FROM contents WHERE key = ?", (key,)).fetchone()
    if found is None:
        raise StoreError("the data set has changed since it was opened; open it again")
    return found[0]


def hash_bytes(content: bytes) -> str:
    """Returns the key under which some bytes are stored."""
    return hashlib.sha256(content).hexdigest()[:24]
