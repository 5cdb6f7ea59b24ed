"""Prepares driving logs, so that envs load their scenes quickly."""

from collections.abc import Sequence
from typing import Any

from jaxsim.config import as_list
from jaxsim.datasets.converting import Conversion, convert_logs, list_sources
from jaxsim.datasets.entries import derive_entries
from jaxsim.datasets.store import Store
from jaxsim.errors import InputError
from jaxsim.files import FileName, as_path
from jaxsim.logs.collection import is_logs, is_made_up, is_prepared
from jaxsim.ops import check_int
from jaxsim.reading.checks import as_number
from jaxsim.scenario import pooling
from jaxsim.scenario.reading import load_scenario

SHORTEST_STRETCH = 2.0  # seconds


def prepare_scenes(
    logs: FileName | Sequence[FileName],
    out: FileName,
    *,
    seconds: float | None = None,
    workers: int | None = None,
    scenario: Any = "logs",
    **overrides: Any,
) -> dict[str, Any]:
    """Converts driving logs into a folder that can be given wherever a map goes.

    A second call goes on where a first was stopped, and adds any files that are new or changed.

    Args:
        logs: Files, folders of them, or both.
        seconds: Cuts a longer recording into scenes of this length.
        workers: The processes to use. By default there is one for each core.
        scenario: The one whose tables are derived now, with its `overrides`. Any other that needs
            more has them derived when it is first made.

    Returns:
        The number of "scenes", and the cause for each that was "skipped".
    """
    sources, store = as_list(logs), Store(as_path(out).absolute())
    for source in sources:
        if not is_made_up(source) and not as_path(source).exists():
            raise InputError(f"{source}: there is no such file or folder")
        if not is_logs(source) or is_prepared(source):
            raise InputError(f"{source}: it holds no driving log in a format that is known")
    if seconds is not None and as_number("seconds", seconds) < SHORTEST_STRETCH:
        raise InputError(f"a scene lasts at least {SHORTEST_STRETCH:g} s, not {seconds:g}")
    check_int("workers", 1 if workers is None else workers, 1, 4096)
    checked = load_scenario(scenario, overrides)  # so that a bad setting shows at once
    conversion = Conversion(checked.vehicle_class, float(seconds or 0))
    convert_logs(list_sources(sources), store, conversion, workers)
    own = load_scenario(scenario, overrides | {"map": store.folder})
    if not (data := own.open_data_set()).scenes:
        data.check_usable()
    if pooling.find_obstacle(own) is None:
        data = derive_entries(data, pooling.list_entries(own), workers)
    store.remove_older_tables()
    return {"scenes": len(data.scenes), "skipped": list(data.skipped)}
