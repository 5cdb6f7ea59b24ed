"""Keeps compiled maps on disk, named by their content. A cache fault only costs a recompile."""

import contextlib
import hashlib
import os
import tempfile
import typing
import zipfile
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path

import numpy as np
import platformdirs

from jaxsim.maps import LaneGraph
from jaxsim.road.tables import Tables

Arrays = dict[str, np.ndarray]
SIGNAL_TABLES = ("programs", "phases", "lights")


def cache_folder() -> Path:
    return Path(os.environ.get("JAXSIM_CACHE_DIR") or platformdirs.user_cache_dir("jaxsim-drive"))


def compiled(graph: LaneGraph, digest: str) -> Tables:
    """The tables of a graph in local coordinates, whose digest is given.

    Signal programs have an entry of their own, so a map that is retimed is not compiled again.
    """

    def everything() -> dict[str, typing.Any]:
        from jaxsim.road.compiler import compile_tables

        return vars(compile_tables(graph))

    def programs() -> dict[str, typing.Any]:
        from jaxsim.road.compiler.signals import signal_tables

        return signal_tables(graph)

    layout = graph.digest(programs=False) if graph.signals else digest
    tables = _tables(f"maps/{layout[:32]}", Tables.__dataclass_fields__, everything)
    if graph.signals:
        tables |= _tables(f"signals/{digest[:32]}", SIGNAL_TABLES, programs)
    return Tables(**tables)


def _tables(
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
    columns = [f"{name}.{x}" for name, kind in kinds.items() for x in kind.__dataclass_fields__]
    arrays = stored(f"{entry}-{source_version()}", columns, flat)
    return {
        name: kind(**{x: arrays[f"{name}.{x}"] for x in kind.__dataclass_fields__})
        for name, kind in kinds.items()
    }


def stored(entry: str, names: list[str], build: Callable[[], Arrays]) -> Arrays:
    """The named arrays from the cache's `entry`, or else from `build`, to be kept there."""
    path = cache_folder() / f"{entry}.npz"
    with (
        contextlib.suppress(OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile),
        path.open("rb") as file,
        np.load(file, allow_pickle=False) as found,  # checks its CRCs
    ):
        return {name: found[name] for name in names}
    arrays = build()
    with contextlib.suppress(OSError):
        _write(path, arrays)
    return arrays


@cache
def source_version(*more: str) -> str:
    """A hash of the source that makes the tables, so that a change can never meet a stale copy.

    A layer gives the further modules of `road` that make it.
    """
    package = Path(__file__).parent
    names = ("tables", "comfort", "levels", "moves", "conflicts", *more)
    sources = [package / f"{name}.py" for name in names]
    sources += [package.parent / "maps" / "polyline.py", *sorted(package.glob("compiler/*.py"))]
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()[:12]


def _write(path: Path, arrays: dict[str, typing.Any]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:  # others see all of it or none
        draft = Path(scratch) / path.name
        np.savez(draft, **arrays)
        draft.replace(path)
