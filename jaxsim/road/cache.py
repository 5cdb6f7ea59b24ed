"""Keeps compiled maps on disk, named by their content. A cache fault only costs a recompile."""

import contextlib
import hashlib
import io
import os
import typing
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path

import numpy as np
import platformdirs

from jaxsim.errors import InputError
from jaxsim.files import replacing
from jaxsim.maps import LaneGraph
from jaxsim.road.tables import Tables

Arrays = dict[str, np.ndarray]
SIGNAL_TABLES = ("programs", "phases", "lights")
SEAL_BYTES = 32  # an entry is its seal, and then an .npz file


def find_cache_folder() -> Path:
    """Returns the folder that `JAXSIM_CACHE_DIR` names, or else one in the user's cache."""
    return Path(os.environ.get("JAXSIM_CACHE_DIR") or platformdirs.user_cache_dir("jaxsim-drive"))


def load_tables(graph: LaneGraph, digest: str) -> Tables:
    """Returns the tables of a graph in local coordinates, and compiles them if none are cached.

    Signal programs have an entry of their own, so a map that is retimed is not compiled again.
    """

    def everything() -> dict[str, typing.Any]:
        from jaxsim.road.compiler import compile_tables

        return vars(compile_tables(graph))

    def programs() -> dict[str, typing.Any]:
        from jaxsim.road.compiler.signals import build_signal_tables

        return build_signal_tables(graph)

    layout = graph.digest(programs=False) if graph.signals else digest
    tables = _load_entry(f"maps/{layout[:32]}", Tables.__dataclass_fields__, everything)
    if graph.signals:
        tables |= _load_entry(f"signals/{digest[:32]}", SIGNAL_TABLES, programs)
    return Tables(**tables)


def _load_entry(
    entry: str, names: Iterable[str], build: Callable[[], dict[str, typing.Any]]
) -> dict[str, typing.Any]:
    def flat() -> Arrays:
        return {
            f"{name}.{column}": values
            for name, table in build().items()
            for column, values in vars(table).items()
        }

    hints = typing.get_type_hints(Tables)
    kinds = {name: hints[name] for name in names}
    arrays = load_or_build(entry, flat)
    return {
        name: kind(**{x: arrays[f"{name}.{x}"] for x in kind.__dataclass_fields__})
        for name, kind in kinds.items()
    }


def load_or_build(entry: str, build: Callable[[], Arrays]) -> Arrays:
    """Returns the arrays of the cache's `entry`, or else calls `build` and stores its result."""
    path = find_cache_folder() / f"{entry}-{hash_source()}"
    with contextlib.suppress(OSError):
        seal, content = (found := path.read_bytes())[:SEAL_BYTES], found[SEAL_BYTES:]
        if seal == _make_seal(path, content):
            return dict(np.load(io.BytesIO(content), allow_pickle=False))
    arrays: dict[str, typing.Any] = build()
    np.savez(packed := io.BytesIO(), **arrays)
    with contextlib.suppress(InputError), replacing(path) as draft:
        draft.write_bytes(_make_seal(path, content := packed.getvalue()) + content)
    return arrays


@cache
def hash_source(folders: tuple[str, ...] = ("road/**", "maps", "reading")) -> str:
    """Hashes the source that makes some tables, so that changed code never reads a stale entry."""
    package = Path(__file__).parents[1]
    sources = sorted(source for folder in folders for source in package.glob(f"{folder}/*.py"))
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()[:12]


def _make_seal(path: Path, content: bytes) -> bytes:
    """Hashes an entry with its name. A zip's own checksums cover neither its index nor its name."""
    return hashlib.sha256(path.name.encode() + content).digest()
