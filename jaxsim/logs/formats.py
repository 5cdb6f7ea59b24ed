"""Tells which files are driving logs, and reads their scenes.

Each format is a module with two functions. `list_parts(path)` is quick, and returns a number for
each part of the file that can be read alone. `read_scenes(path, part)` yields that part's scenes.
In place of a scene that is damaged, it may yield the error and go on to the next.
"""

from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

from jaxsim.errors import FileError, InputError, blaming
from jaxsim.logs.scene import Scene

SCENARIONET_LISTS = ("dataset_summary.pkl", "dataset_mapping.pkl")


def find_format(path: Path, in_folder: bool = False) -> str | None:
    """Returns the module in `jaxsim.logs` that reads a file, or None if the file is no log.

    Args:
        in_folder: The file was met in a folder, where a map with no tracks is not a scene.
    """
    name = path.name.lower()
    if ".tfrecord" in name:
        return "waymo"
    if name.endswith(".pkl"):
        return None if in_folder and name in SCENARIONET_LISTS else "scenarionet"
    if name.endswith(".parquet"):
        return "argoverse" if name.startswith("scenario_") or not in_folder else None
    if name.startswith("log_map_archive") and name.endswith(".json") and not in_folder:
        return "argoverse"
    if name.removesuffix(".gz").endswith((".csv", ".tsv", ".txt")):
        from jaxsim.logs.csv.data_sets import identify_table

        kind = identify_table(path)
        return None if kind is None or (in_folder and kind.is_companion) else kind.reader
    return None


def has_companions(path: Path) -> bool:
    """Says whether the tracks of a log are read together with other files beside it."""
    if (kind := find_format(path)) == "interaction":
        walkers = path.with_name(path.name.replace("vehicle_tracks", "pedestrian_tracks"))
        return walkers != path and walkers.exists()
    return kind in ("highd", "levelx", "argoverse")


def list_parts(path: Path) -> list[int]:
    """Returns the numbers of the parts of a log file."""
    with blaming(path):
        return _get_reader(path).list_parts(path)


def read_part(path: Path, part: int) -> Iterator[Scene | InputError]:
    """Yields each scene of one part of a log file, or in its place an error that names the file."""
    try:
        with blaming(path):
            for found in _get_reader(path).read_scenes(path, part):
                yield FileError(f"{path}: {found}") if isinstance(found, InputError) else found
    except InputError as error:
        yield error
    except OSError as error:
        yield FileError(f"{path}: cannot be read ({error.strerror})")


def read_scenes(path: Path) -> Iterator[Scene]:
    """Yields every scene of a log file, and raises at the first that is damaged."""
    for part in list_parts(path):
        for found in read_part(path, part):
            if isinstance(found, InputError):
                raise found
            yield found


def _get_reader(path: Path) -> Any:
    if (name := find_format(path)) is None:
        raise InputError("it is no driving log in a format that is known")
    return import_module(f"jaxsim.logs.{name}")
