"""The ways to name the scenes of a data set, and the files that those stand for."""

import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from jaxsim.errors import InputError
from jaxsim.files import as_path
from jaxsim.logs.formats import find_format, read_scenes
from jaxsim.logs.scene import Scene

MADE_UP, MOST_MADE_UP = "scenes:", 1_000_000
CATALOGUE = "scenes.sqlite"  # marks a prepared folder
MAP_ENDINGS = (".net.xml", ".net.xml.gz", ".xodr", ".osm")

_FOLDERS: set[tuple[Path, int]] = set()  # known to hold logs; looking may take a walk through all


def is_made_up(source: Any) -> bool:
    """Says whether `source` asks for a number of made-up scenes, as "scenes:64" does."""
    return isinstance(source, str) and source.startswith(MADE_UP)


def count_made_up(source: str) -> int:
    """Returns the number of made-up scenes that `source` asks for."""
    count = source.removeprefix(MADE_UP)
    if not re.fullmatch("[0-9]{1,9}", count) or not 1 <= int(count) <= MOST_MADE_UP:
        raise InputError(f"a number of scenes is from 1 to {MOST_MADE_UP:,}, as in 'scenes:64'")
    return int(count)


def is_prepared(source: Any) -> bool:
    """Says whether `source` is a folder that `jaxsim scenes prepare` has written."""
    return isinstance(source, str | os.PathLike) and (as_path(source) / CATALOGUE).is_file()


def is_logs(source: Any) -> bool:
    """Says whether `source` holds scenes: a log file, a folder of them, or made-up ones."""
    if is_made_up(source):
        return True
    if not isinstance(source, str | os.PathLike) or source == "":
        return False
    if not (path := as_path(source)).is_dir():
        return find_format(path) is not None
    if is_prepared(path) or (known := (path.absolute(), path.stat().st_mtime_ns)) in _FOLDERS:
        return True
    if has_logs := _holds_logs(path):
        _FOLDERS.add(known)
    return has_logs


def _holds_logs(path: Path) -> bool:
    # A pickle may hold anything, so it does not turn a folder of maps into a data set.
    has_pickles = has_maps = False
    for file in walk_files(path):
        if (kind := find_format(file, in_folder=True)) not in (None, "scenarionet"):
            return True
        has_pickles |= kind is not None
        has_maps |= file.name.lower().endswith((*MAP_ENDINGS, ".xml"))
    return has_pickles and not has_maps


def list_log_files(source: str | os.PathLike[str]) -> list[Path]:
    """Returns the file that `source` is, or the logs in that folder and in those within it."""
    if not (path := as_path(source)).is_dir():
        return [path]
    return [file for file in walk_files(path) if find_format(file, in_folder=True)]


def read_all_scenes(source: Any) -> Iterator[Scene]:
    """Yields every scene of some logs, and raises at the first that is damaged."""
    if is_made_up(source):
        from jaxsim.logs.made_up import make_scene

        yield from map(make_scene, range(count_made_up(source)))
    elif is_prepared(source):
        raise InputError(f"{source} is a prepared data set; give it to jaxsim.make")
    else:
        yield from (scene for file in list_log_files(source) for scene in read_scenes(file))


def read_one_scene(source: Any) -> Scene:
    """Returns the scene of a log, which must hold exactly one."""
    if len(found := list(islice(read_all_scenes(source), 2))) != 1:
        held = "several scenes; give it to jaxsim.make as the map" if found else "no scene"
        raise InputError(f"{source} holds {held}")
    return found[0]


def walk_files(folder: Path) -> Iterator[Path]:
    """Yields the files in a folder and in those within it, by name, without the hidden ones."""
    for place, folders, files in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (Path(place, name) for name in sorted(files) if not name.startswith("."))
