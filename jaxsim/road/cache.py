"""Keeps compiled maps on disk, named by their content. A cache fault only costs a recompile."""

import contextlib
import hashlib
import os
import tempfile
import typing
import zipfile
from functools import cache
from pathlib import Path

import numpy as np
import platformdirs

from jaxsim.maps import LaneGraph
from jaxsim.road.tables import Tables


def cache_folder() -> Path:
    return Path(os.environ.get("JAXSIM_CACHE_DIR") or platformdirs.user_cache_dir("jaxsim-drive"))


def compiled(graph: LaneGraph, digest: str) -> Tables:
    """The tables of a graph in local coordinates, whose digest is given."""
    path = cache_folder() / "maps" / f"{digest[:32]}-{_compiler_version()}.npz"
    with contextlib.suppress(OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
        return _read(path)
    from jaxsim.road.compiler import compile_tables

    tables = compile_tables(graph)
    with contextlib.suppress(OSError):
        _write(path, tables)
    return tables


@cache
def _compiler_version() -> str:
    """A hash of the source that makes the tables, so that a change can never meet a stale copy."""
    package = Path(__file__).parent
    names = ("tables", "comfort", "levels", "moves", "conflicts")
    sources = [package / f"{name}.py" for name in names]
    sources += [package.parent / "maps" / "polyline.py", *sorted(package.glob("compiler/*.py"))]
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()[:12]


def _read(path: Path) -> Tables:
    with path.open("rb") as file, np.load(file, allow_pickle=False) as stored:  # checks its CRCs
        return Tables(
            **{
                name: kind(**{x: stored[f"{name}.{x}"] for x in kind.__dataclass_fields__})
                for name, kind in typing.get_type_hints(Tables).items()
            }
        )


def _write(path: Path, tables: Tables) -> None:
    arrays = {
        f"{name}.{column}": values
        for name, table in vars(tables).items()
        for column, values in vars(table).items()
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:  # others see all of it or none
        draft = Path(scratch) / path.name
        np.savez(draft, **arrays)
        draft.replace(path)
