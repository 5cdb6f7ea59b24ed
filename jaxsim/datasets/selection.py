"""Opens a data set, and chooses among its scenes."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any, NamedTuple

from pydantic import AfterValidator, BeforeValidator, Field

from jaxsim.config import Settings, as_list
from jaxsim.datasets.converting import Conversion, convert_logs, list_sources
from jaxsim.datasets.store import FACTS, Store, hash_bytes, opening
from jaxsim.errors import InputError, unknown_name
from jaxsim.files import as_path
from jaxsim.logs.collection import is_made_up, is_prepared
from jaxsim.road.cache import find_cache_folder, hash_source

ENDLESS = 1e18
READ_BY = ("logs/**", "maps/**", "reading", "datasets")  # the source that a catalogue depends on


def _as_range(given: Any) -> Any:
    if isinstance(given, bool):
        return (1, ENDLESS) if given else (0, 0)
    return (given, ENDLESS) if isinstance(given, int | float) else given


def _check_order(span: tuple[float, float]) -> tuple[float, float]:
    if span[0] > span[1]:
        raise ValueError("a range is [lowest, highest]")
    return span


Range = (
    Annotated[tuple[float, float], BeforeValidator(_as_range), AfterValidator(_check_order)] | None
)
Ids = Annotated[tuple[str, ...], BeforeValidator(lambda given: list(map(str, as_list(given))))]


class SceneSettings(Settings):
    """The `[scenes]` table: which scenes of driving logs to use, and how many to hold at once.

    Each fact is a range, a least number, true for some, or false for none.
    """

    ids: Ids = ()
    agents: Range = None  # moving vehicles
    predicted: Range = None  # vehicles that are to be predicted
    tracks: Range = None
    pedestrians: Range = None
    turns: Range = None  # vehicles that turn by over 45°
    signals: Range = None
    seconds: Range = None
    limit: int | None = Field(
        default=None, ge=1
    )  # keeps the first so many, in the order of their ids
    pool: int = Field(default=64, ge=1, le=1 << 16)  # the most on the device at one time
    digest: str | None = None  # a run stores it, and so refuses data that has changed


class Listed(NamedTuple):
    """One scene of a catalogue."""

    id: str
    map: str  # the keys of its contents
    recording: str
    facts: tuple[float, ...]  # those of `FACTS`


@dataclass(frozen=True, eq=False)
class DataSet:
    """The chosen scenes of a store, in the order of their ids."""

    store: Store
    name: str  # as its user gave it
    scenes: tuple[Listed, ...]
    skipped: tuple[str, ...]  # the cause for each scene or file that could not be read

    @cached_property
    def digest(self) -> str:
        """A hash of the scenes, which is the same wherever the data set lies."""
        return hash_bytes(" ".join(x for one in self.scenes for x in one[:3]).encode())

    def find_most(self, fact: str) -> float:
        """Returns the highest value that any scene has of one of `FACTS`."""
        return max(scene.facts[FACTS.index(fact)] for scene in self.scenes)

    def leave_out(self, faults: dict[str, str]) -> "DataSet":
        """Returns the data set without some scenes, given the cause for each by its id."""
        scenes = tuple(x for x in self.scenes if x.id not in faults)
        causes = (f"{self.name}: scene {id}: {cause}" for id, cause in faults.items())
        return replace(self, scenes=scenes, skipped=(*self.skipped, *causes))

    def check_usable(self) -> None:
        """Raises if no scene is left, and warns if some were skipped."""
        if not self.scenes:
            raise InputError(self.skipped[0] if self.skipped else f"{self.name} holds no scene")
        if self.skipped:
            warnings.warn(
                f"{len(self.skipped):,} damaged scenes or files are left out, which "
                f"`jaxsim scenes list` names; the first is {self.skipped[0]}",
                stacklevel=2,
            )


def open_data_set(
    sources: Sequence[Any], settings: SceneSettings, vehicle_class: str = "passenger"
) -> DataSet:
    """Returns the chosen scenes of a prepared folder, or of logs, which go into the cache."""
    name, files = str(sources[0]) + " and others" * (len(sources) > 1), None
    if any(map(is_prepared, sources)):
        if len(sources) > 1:
            raise InputError("a prepared folder is given alone; prepare all the logs into one")
        store = Store(as_path(sources[0]).absolute())
    else:
        places = [x if is_made_up(x) else os.fspath(as_path(x).absolute()) for x in sources]
        key = hash_bytes(repr((places, vehicle_class, hash_source(READ_BY))).encode())
        store, files = Store(find_cache_folder() / "scenes" / key), list_sources(sources)
        convert_logs(files, store, Conversion(vehicle_class))
    found = read_catalogue(store, name, settings, vehicle_class, files)
    if settings.digest not in (None, found.digest):
        raise InputError(
            f"{name} no longer holds the scenes that the run was trained on; "
            "to use it as it is now, give it again as the map"
        )
    return found


def read_catalogue(
    store: Store,
    name: str,
    settings: SceneSettings,
    vehicle_class: str,
    files: Sequence[str] | None = None,
) -> DataSet:
    """Returns the chosen scenes of a store, and if `files` are given, only of those."""
    with opening(store.catalogue) as database:
        stored = dict(database.execute("SELECT name, value FROM settings").fetchall())
        columns = ", ".join(("file", "id", "map", "recording", *FACTS))
        rows = database.execute(f"SELECT {columns} FROM scenes ORDER BY id").fetchall()
        skipped = database.execute("SELECT file, cause FROM skipped ORDER BY rowid").fetchall()
        (undone,) = database.execute("SELECT count(*) FROM files WHERE NOT is_done").fetchone()
    if files is not None:  # the cache may still hold those of a file that has gone
        present = set(files)
        rows, skipped = ([x for x in table if x[0] in present] for table in (rows, skipped))
    elif undone or not stored:
        raise InputError(f"{name} is only partly prepared; run jaxsim scenes prepare again")
    if stored.get("vehicle_class", vehicle_class) != vehicle_class:
        raise InputError(f"{name} was prepared for the vehicle class {stored['vehicle_class']}")
    scenes = [Listed(id, map, recording, tuple(facts)) for _, id, map, recording, *facts in rows]
    chosen = _choose(scenes, settings) if scenes else []
    if scenes and not chosen:
        raise InputError(f"scenes: none of the {len(scenes):,} scenes of {name} is as asked")
    return DataSet(
        store, name, tuple(chosen), () if settings.ids and scenes else tuple(x for _, x in skipped)
    )


def _choose(scenes: list[Listed], settings: SceneSettings) -> list[Listed]:
    if wanted := set(settings.ids):
        for id in sorted(wanted - (known := {scene.id for scene in scenes})):
            raise unknown_name("scene", id, known)
        scenes = [scene for scene in scenes if scene.id in wanted]
    for number, fact in enumerate(FACTS):
        if (span := getattr(settings, fact)) is not None:
            scenes = [scene for scene in scenes if span[0] <= scene.facts[number] <= span[1]]
    return scenes[: settings.limit]
