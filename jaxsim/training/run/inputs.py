"""The settings of a run, with copies of the files that they name, so that its folder can move."""

import hashlib
import re
import shutil
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import jax
import tomli_w

from jaxsim import config
from jaxsim.config import as_list, flatten_lists
from jaxsim.errors import InputError
from jaxsim.files import open_file, remove_drafts, replacing
from jaxsim.logs.formats import has_companions
from jaxsim.maps.formats.sumo import is_sumocfg
from jaxsim.own_parts import drop_module
from jaxsim.policies.policy import find_policy_file
from jaxsim.policies.run_layout import INPUTS, RECIPE, SCENARIO
from jaxsim.reading.xml_file import read_xml
from jaxsim.scenario.schema import FILE_KEYS, Scenario
from jaxsim.training.recipe import Recipe

MOST_COPIED = 1 << 28  # bytes in all; a larger data set is named by its absolute paths
FREE_TO_CHANGE = ("version", "steps", "devices", "checkpoint_seconds")  # when a run is resumed
DIGEST = re.compile("[0-9a-f]{12}")


class RunInputs:
    """A run's settings and files. Copies are named by hash, so equal settings mean equal files."""

    def __init__(self, recipe: Recipe, scenario: Scenario) -> None:
        world, self.own_parts = tomllib.loads(scenario.as_toml()), scenario.own_parts
        settings = recipe.model_dump(exclude={"env"}, exclude_none=True) | {"scenario": SCENARIO}
        if scenario.has_scenes and not scenario.scenes.digest:
            world["scenes"]["digest"] = scenario.open_data_set().digest
        self._copies: dict[str, Path] = {}
        names = {name: self._plan_copy(Path(name)) for name in _list_movable(world)}
        for key in world.keys() & FILE_KEYS:
            world[key] = jax.tree.map(lambda name: names.get(name, name), world[key])
        places: list[tuple[Any, str]] = [
            (settings, "initial_policy"),
            (settings["ppo"], "reference"),
        ]
        places += [(settings["frozen"], group) for group in recipe.frozen]
        places += [] if ("traffic", "policy") in self.own_parts else [(world["traffic"], "policy")]
        for table, key in (x for x in places if x[1] in x[0]):
            table[key] = self._plan_copy(find_policy_file(table[key]))
        self._tables = {SCENARIO: world, RECIPE: settings}

    def compare(self, other: "RunInputs") -> Iterator[tuple[str, Any, Any]]:
        """Yields each key that makes `other` another run, with our value and its value."""
        for name in self._tables:
            ours, theirs = (config.to_dotted(x._tables[name]) for x in (self, other))
            # Driving logs are known by their digest, so they may move.
            moved = ("map", "tracks") if _replays_logs(ours) and _replays_logs(theirs) else ()
            for key in sorted((ours.keys() | theirs.keys()) - {*FREE_TO_CHANGE, *moved}):
                old, new = jax.tree.map(drop_module, (ours.get(key), theirs.get(key)))
                if old != new:
                    yield key, ours.get(key), theirs.get(key)

    def copy_files(self, folder: Path) -> None:
        """Copies into the folder each file that is not already there and whole."""
        for name, source in self._copies.items():
            remove_drafts((copy := folder / name).parent)
            if not copy.is_file() or _hash_file(copy) != copy.parent.name:
                with replacing(copy) as draft:
                    shutil.copyfile(source, draft)

    def write_settings(self, folder: Path) -> None:
        """Writes the scenario and the recipe, and removes copies that they do not name."""
        for name, table in self._tables.items():
            with replacing(folder / name) as draft:
                draft.write_bytes(tomli_w.dumps(table).encode())
        self._remove_older_copies(folder)

    def _plan_copy(self, source: Path) -> str:
        try:
            name = f"{INPUTS}/{_hash_file(source)}/{source.name}"
        except OSError as error:
            raise InputError(f"{source}: cannot be read ({error.strerror})") from None
        self._copies[name] = source
        return name

    def _remove_older_copies(self, folder: Path) -> None:
        """Removes the copies of an overwritten run. Only we name a folder by its file's hash."""
        for copy in (folder / INPUTS).glob("*/*"):
            unused = copy.relative_to(folder).as_posix() not in self._copies
            with suppress(OSError):
                if (
                    unused
                    and DIGEST.fullmatch(name := copy.parent.name)
                    and _hash_file(copy) == name
                ):
                    copy.unlink()
                    copy.parent.rmdir()


def _replays_logs(keys: dict[str, Any]) -> bool:
    return "scenes.digest" in keys and as_list(keys["map"]) == keys["tracks"]


def _hash_file(path: Path) -> str:
    with open_file(path) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:12]


def _list_movable(world: dict[str, Any]) -> set[str]:
    """Returns the scenario's files to copy. Unlike built-in maps, they have absolute paths.

    A file that needs others, as a `.sumocfg` does, stays where it is. So do logs that are the map.
    """
    named = flatten_lists([world[key] for key in FILE_KEYS])
    logs = as_list(world["map"]) if "digest" in world["scenes"] else ()  # they may have gone
    files = {x for x in named if Path(x).is_absolute() and x not in logs}
    files = {x for x in files if not (is_sumocfg(x) or has_companions(Path(x)))}
    if sum(Path(x).stat().st_size for x in files) > MOST_COPIED:
        return set()
    return files - {x for x in (*world["demand"], *world["additional"]) if _includes_others(x)}


def _includes_others(name: str) -> bool:
    """Says whether an XML file includes others, which a copy would not find beside it."""
    return read_xml(Path(name)).find("include") is not None
