"""The ways to name many maps at once."""

import os
import re
from numbers import Integral
from pathlib import Path
from typing import Any

from jaxsim.errors import InputError
from jaxsim.files import as_path
from jaxsim.logs.collection import MAP_ENDINGS, is_logs
from jaxsim.maps.builtin import SEEDED_TOWN, is_builtin_map
from jaxsim.maps.sources import READERS
from jaxsim.reading.xml_file import read_root_tag

TOWNS = "towns:"
MOST_TOWNS = 4096
SEEDS = "(.+):([0-9]{1,40})-([0-9]{1,40})"  # the first and the last of one kind of generated map


def is_towns(source: Any) -> bool:
    """Says whether `source` asks for a number of towns, as 64 and "towns:64" do."""
    is_count = isinstance(source, Integral) and not isinstance(source, bool)
    return is_count or (isinstance(source, str) and source.startswith(TOWNS))


def is_folder(source: Any) -> bool:
    """Says whether `source` is the path of a folder, and not the name of a built-in map."""
    is_path = isinstance(source, str | os.PathLike) and not is_builtin_map(source)
    return is_path and as_path(source).is_dir()


def holds_scenes(source: Any) -> bool:
    """Says whether a map is driving logs, and so brings a recording with each of its maps."""
    return not is_builtin_map(source) and is_logs(source)


def list_maps(source: Any) -> list[Any]:
    """Lists the maps of a list, a folder, a number of towns or a range of seeds, or just `source`.

    Driving logs count as one, however many scenes they hold.
    """
    if isinstance(source, list | tuple):
        return [one for item in source for one in list_maps(item)]
    if is_towns(source):
        count = str(source).removeprefix(TOWNS)
        if not re.fullmatch("[0-9]{1,9}", count) or not 1 <= int(count) <= MOST_TOWNS:
            raise InputError(f"a number of towns is from 1 to {MOST_TOWNS}, as in 'towns:64'")
        return [f"{SEEDED_TOWN}{seed}" for seed in range(int(count))]
    if is_builtin_map(source) and (seeds := re.fullmatch(SEEDS, source)):
        first, last = int(seeds[2]), int(seeds[3])
        if not 0 <= last - first < MOST_TOWNS:
            raise InputError(f"a range of seeds rises, and holds up to {MOST_TOWNS}: 'town:0-63'")
        return [f"{seeds[1]}:{seed}" for seed in range(first, last + 1)]
    if is_folder(source) and not is_logs(source):
        if not (files := _find_maps(as_path(source))):
            raise InputError("the folder holds no map")
        return files
    return [source]


def _find_maps(folder: Path) -> list[str]:
    """Lists a folder's maps. A damaged file with a map's ending counts, so that it is reported."""
    return [
        str(path)
        for path in sorted(folder.rglob("*"))
        if path.is_file()
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
        and (path.name.lower().endswith(MAP_ENDINGS) or read_root_tag(path) in ("net", *READERS))
    ]
