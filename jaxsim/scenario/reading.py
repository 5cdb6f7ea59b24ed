"""Finds a scenario by its name or its file, and reads it with its overrides."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jaxsim import config
from jaxsim.config import as_list, flatten_lists
from jaxsim.errors import blaming, prefixing, unknown_name
from jaxsim.files import as_path
from jaxsim.logs import facts
from jaxsim.logs.collection import is_made_up
from jaxsim.logs.sources import has_tracks, read_recording
from jaxsim.maps.builtin import is_builtin_map
from jaxsim.maps.collection import is_folder, is_towns
from jaxsim.own_parts import is_reference
from jaxsim.policies import run_layout
from jaxsim.policies.policy import locate_policy
from jaxsim.scenario import own
from jaxsim.scenario.defaults import complete_keys, with_full_lock
from jaxsim.scenario.schema import FILE_KEYS, VERSION, Scenario, name_map, resolve_paths
from jaxsim.scripts.openscenario.reader import is_openscenario


def load_scenario(
    source: Any, overrides: Mapping[str, Any], known: own.Parts | None = None
) -> Scenario:
    """Loads a scenario from a built-in name, a `.toml` file or a map, with `overrides` on top.

    Args:
        known: If given, they stand for the own parts that the file names, which are not imported.
    """
    values, overrides, source = read_keys(source, overrides)
    with prefixing(None if is_openscenario(source) else name_map(source)):  # its reader names it
        config.check_version(values, VERSION)
        if config.is_toml(source) and run_layout.is_run(as_path(source).parent):
            known = known or {}
        values, overrides, parts = own.import_own_parts(values, overrides, known)
        scenario = config.validate(Scenario, keys := complete_keys(values, overrides))
    if "num_agents" not in keys and scenario.replay.take_over in ("all", "predicted"):
        scenario = config.validate(Scenario, keys | {"num_agents": _count_cast(scenario)})
    scenario._parts = parts
    return scenario


def _count_cast(scenario: Scenario) -> int:
    """Returns how many agents can drive all the tracks that `replay.take_over` means."""
    is_all = scenario.replay.take_over == "all"
    if scenario.has_scenes and scenario.replays_its_scenes:
        if not (data := scenario.open_data_set()).scenes:
            data.check_usable()
        most = data.find_most("agents" if is_all else "predicted")
    else:
        count, files = facts.count_agents if is_all else facts.count_predicted, scenario.tracks
        with warnings.catch_warnings(action="ignore"):  # they are read again, to be replayed
            own = [
                x for x in flatten_lists(files) if x not in as_list(scenario.map) or has_tracks(x)
            ]
            most = max((count(read_recording(x)) for x in own), default=0)
    return max(int(most), 1) + scenario.handover.agents


def read_keys(source: Any, overrides: Mapping[str, Any]) -> tuple[dict[str, Any], Any, Any]:
    """Returns the keys that a source gives, the overrides of them, and the scenario it stands for.

    Nothing is checked or imported yet.
    """
    if is_builtin_map(source) and ":" in source:  # "town:7" is the scenario "town" on that map
        source, overrides = source.partition(":")[0], {"map": source, **overrides}
    elif is_towns(source):
        source, overrides = "town", {"map": source, **overrides}
    if config.is_bare_name(source) and not is_reference(source) and not is_made_up(source):
        if source in (builtin := config.find_shipped("envs")):
            return _read(builtin[source]), overrides, source
        if not is_folder(source):
            raise unknown_name("scenario", source, builtin)
    if is_openscenario(source):
        return {"script": {"file": str(as_path(source).resolve())}}, overrides, source
    return _read(as_path(source)) if config.is_toml(source) else {"map": source}, overrides, source


def locate_files(values: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Returns a scenario's keys with the paths among them made absolute."""
    if isinstance(traffic := values.get("traffic"), dict) and "policy" in traffic:
        values = values | {
            "traffic": traffic | {"policy": locate_policy(folder, traffic["policy"])}
        }
    if isinstance(script := values.get("script"), dict) and "file" in script:
        values = values | {"script": script | {"file": resolve_paths(folder, script["file"])}}
    return values | {key: resolve_paths(folder, values[key]) for key in FILE_KEYS if key in values}


def _read(path: Path) -> dict[str, Any]:
    values = config.read_toml(path)
    with blaming(path):
        values = locate_files(values, path.parent)
    return _from_version_1(values) if values.get("version", 1) == 1 else values


def _from_version_1(values: dict[str, Any]) -> dict[str, Any]:
    """Keeps the meaning of the physics and the comfort reward, in a file that names them."""
    values = values | {"version": VERSION} if type(values.get("version", 1)) is int else values
    if "dynamics" in values:
        values["action"] = with_full_lock(values.get("action", "discrete"))
    for group in groups.values() if isinstance(groups := values.get("groups"), dict) else ():
        if isinstance(group, dict) and "action" in group and "dynamics" in values | group:
            group["action"] = with_full_lock(group["action"])
    if isinstance(reward := values.get("reward"), dict) and "discomfort" in reward:
        reward.setdefault("jerk", 0.0)
    return values
