"""Puts overrides on a scenario, and fills in the defaults that depend on other keys."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxsim import config
from jaxsim.config import as_list
from jaxsim.datasets.selection import SceneSettings, open_data_set
from jaxsim.errors import InputError
from jaxsim.logs.sources import has_tracks
from jaxsim.maps.builtin import is_builtin_map
from jaxsim.maps.collection import holds_scenes, list_maps
from jaxsim.maps.formats.sumo import is_sumocfg, read_sumocfg
from jaxsim.scenario.parts import as_sensor_table, is_over_entities
from jaxsim.scenario.scripting import check_changed_parameters, find_file_defaults
from jaxsim.scenario.settings import is_goal_word

BASIC_SENSORS = ("ego", "waypoints", "neighbours")
GOAL_SENSORS = ("route", "signal")  # a scenario with goals gets these too
ENTITY_SENSORS = (*GOAL_SENSORS, "pedestrians", "segments")  # and one with `entities`, these
MISSION_STEPS = 1500  # the default `max_steps` where there are goals
REPLACED_BY_TRACKS = (
    *("num_traffic", "num_pedestrians", "demand", "handover", "respawn"),
    *("num_agents", "mission", "traffic", "driver", "additional", "begin", "end", "retime_signals"),
)


def complete_keys(values: dict[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a file's keys under their overrides, with the defaults that depend on other keys."""
    values, overrides = _normalise(values), _normalise(overrides)
    replays_its_map = "map" in overrides and _replays_its_map(values)
    values = drop_replaced_traffic(values, overrides)
    given = config.merge(values, overrides)
    check_changed_parameters(values.get("script"), overrides.get("script"))
    given = config.merge(find_file_defaults(given), given)
    if isinstance(action := overrides.get("action"), Mapping) and "name" in action:
        given["action"] = action  # another space's settings do not carry over
    if all(isinstance(one.get("mission"), Mapping) for one in (values, overrides)):
        own, changes = dict(values["mission"]), overrides["mission"]
        if is_goal_word(own.get("goal")) and (implied := _infer_goal(changes)):
            own["goal"] = implied
        given["mission"] = own | dict(changes)  # a place is replaced whole
    if is_sumocfg(given.get("map")):
        cfg = read_sumocfg(given["map"])
        own = {
            "demand": cfg.routes,
            "additional": cfg.additional,
            "begin": cfg.begin,
            "end": cfg.end,
        }
        cfg.warn_of_unsimulated(given["map"])
        given = config.merge({"sumo": cfg.options}, own | given | {"map": str(cfg.net)})
    if "map" in given and (maps := list_maps(given["map"])) != [given["map"]]:
        given["map"] = maps
    if "map" in overrides and "tracks" not in overrides and replays_its_map:
        given.pop("tracks", None)  # the old map's would make no sense here
        if not any(map(_brings_tracks, as_list(given["map"]))) and "replay" not in overrides:
            given.pop("replay", None)
    given = config.merge(_find_replay_defaults(given), given)
    files = [x for x in as_list(given.get("map")) if isinstance(x, str | Path)]
    has_task = bool(given.get("tracks")) or not all(map(is_builtin_map, files))
    missions = [_add_goal(one, has_task) for one in as_list(given.get("mission", {}))]
    has_goals = any(isinstance(one, Mapping) and one["goal"] != "none" for one in missions)
    has_entities = given.get("entities") or is_over_entities(given.get("action"))
    more = ENTITY_SENSORS if has_entities else GOAL_SENSORS if has_goals else ()
    sensors = as_sensor_table(values.get("sensors", BASIC_SENSORS + more))
    defaults: dict[str, Any] = {"max_steps": MISSION_STEPS} if has_goals else {}
    defaults["retime_signals"] = given.get("begin") is None and not (
        given.get("demand") or given.get("tracks") or _has_scenes(given)
    )
    if given.get("demand") or any(map(_brings_demand, as_list(given.get("map")))):
        defaults["num_traffic"] = "auto"
    if isinstance(groups := given.get("groups"), Mapping) and groups:
        counts = [one.get("count") if isinstance(one, Mapping) else 0 for one in groups.values()]
        members = sum(int(count) for count in map(str, counts) if count.isdecimal()) or 1
        defaults["num_agents"] = members
        if "groups" in overrides and "num_agents" not in overrides:
            given["num_agents"] = members
    if given.get("dynamics") == "kinematic":  # its tyres hold any angle at any speed
        given["action"] = with_full_lock(given.get("action", "discrete"))
    sensors = config.merge({"sensors": sensors}, overrides)["sensors"]
    return _show_ranged_weights(defaults | given | {"mission": missions, "sensors": sensors})


def _show_ranged_weights(given: dict[str, Any]) -> dict[str, Any]:
    """Has each `reward_weights` sensor that names no terms show those whose weights are ranges."""
    weights = given["reward"] if isinstance(given.get("reward"), Mapping) else {}
    terms = sorted(name for name, x in weights.items() if isinstance(x, list | tuple))

    def fill_in(holder: Any) -> Any:
        sensors = as_sensor_table(holder.get("sensors")) if isinstance(holder, Mapping) else None
        if not isinstance(sensors, Mapping) or sensors.get("reward_weights") not in ({}, True):
            return holder
        return {**holder, "sensors": {**sensors, "reward_weights": {"terms": terms}}}

    if isinstance(given.get("groups"), Mapping):
        given = given | {"groups": {name: fill_in(x) for name, x in given["groups"].items()}}
    return fill_in(given)


def with_full_lock(action: Any) -> Any:
    """Returns an action space as a scenario gives it; a discrete one steers over the lock."""
    table = {"name": action} if isinstance(action, str) else action
    is_discrete = isinstance(table, Mapping) and table.get("name") == "discrete"
    return {"speed_sensitive": False, **table} if is_discrete else action


def drop_replaced_traffic(
    values: Mapping[str, Any], overrides: Mapping[str, Any]
) -> dict[str, Any]:
    """Drops what a scenario or a recipe says of its traffic, where the overrides bring their own.

    A `.sumocfg` as the map brings its files and times, and a CommonRoad file its tracks and tasks.
    """
    stale: tuple[str, ...] = ()
    if isinstance(values.get("scenes"), Mapping):
        values = {**values, "scenes": _keep_choice(values, overrides)}
    if is_sumocfg(overrides.get("map")):
        stale = ("demand", "additional", "begin", "end", "retime_signals", "sumo")
    maps = list_maps(overrides["map"]) if "map" in overrides else []
    if overrides.get("demand", maps and all(map(_brings_demand, maps))):
        stale += ("num_traffic", "retime_signals", *(("tracks", "replay") if maps else ()))
    if "map" in overrides:
        stale += ("map_weights",)
        if "tracks" not in overrides and any(own := [*map(_brings_tracks, maps)]):
            stale += ("tracks", *(REPLACED_BY_TRACKS if all(own) else ()))
    if overrides.get("tracks"):
        stale += REPLACED_BY_TRACKS
    is_among_tracks = values.get("tracks") or _has_scenes(values)
    if is_among_tracks and not overrides.get("demand"):  # it is a task among tracks already
        kept: tuple[str, ...] = (
            "num_agents",
            "mission",
            "replay",
            "num_pedestrians",
            "handover",
            "respawn",
        )
        kept += () if any(map(_brings_demand, maps)) else ("num_traffic", "traffic", "driver")
        stale = tuple(key for key in stale if key not in kept)
    if values.get("groups"):
        stale = tuple(key for key in stale if key != "num_agents")
    return {key: x for key, x in values.items() if key not in stale}


def _keep_choice(values: Mapping[str, Any], overrides: Mapping[str, Any]) -> Mapping[str, Any]:
    """Returns what still holds of a table of `scenes`. A choice is of the logs that it was for."""
    chosen, changes = values["scenes"], overrides.get("scenes")
    if "map" in overrides and not _is_same_data(values, overrides["map"]):
        return {key: x for key, x in chosen.items() if key == "pool"}
    if isinstance(changes, Mapping) and changes.keys() - {"pool"}:
        return {key: x for key, x in chosen.items() if key != "digest"}
    return chosen


def _is_same_data(values: Mapping[str, Any], moved: Any) -> bool:
    """Says whether other logs hold the very scenes whose digest a run has stored."""
    if "digest" not in values["scenes"] or not _has_scenes({"map": moved}):
        return False
    settings = config.validate(SceneSettings, values["scenes"])
    with suppress(InputError):
        return bool(
            open_data_set(as_list(moved), settings, values.get("vehicle_class", "passenger"))
        )
    return False


def _has_scenes(values: Mapping[str, Any]) -> bool:
    return any(map(holds_scenes, as_list(values.get("map"))))


def _brings_tracks(source: Any) -> bool:
    return holds_scenes(source) or has_tracks(source)


def _brings_demand(source: Any) -> bool:
    return is_sumocfg(source) and bool(read_sumocfg(source).routes)


def _find_replay_defaults(given: Mapping[str, Any]) -> dict[str, Any]:
    """Returns defaults by which a map brings its own tracks. A mission replaces its problems."""
    defaults: dict[str, Any] = {}
    replay = dict[str, Any]()
    if "tracks" not in given and any(map(_brings_tracks, maps := as_list(given.get("map")))):
        defaults["tracks"] = list(maps)
        if _has_scenes(given):
            replay["take_over"] = "any" if given.get("respawn") else "all"
        elif given.get("mission"):
            replay["take_over"] = "none"
    traffic = given["traffic"] if isinstance(given.get("traffic"), Mapping) else {}
    is_drawn = given.get("num_traffic") or traffic.get("drawn")
    if "policy" in traffic and not is_drawn and {**defaults, **given}.get("tracks"):
        replay["reactive"] = True
    defaults |= {"replay": replay} if replay else {}
    ids = own.get("take_over") if isinstance(own := given.get("replay"), Mapping) else None
    if isinstance(ids, list | tuple) and ids and not given.get("groups"):
        defaults["num_agents"] = len(ids)
    return defaults


def _replays_its_map(values: Mapping[str, Any]) -> bool:
    if "tracks" not in values:
        return _has_scenes(values)
    return bool(values["tracks"]) and as_list(values["tracks"]) == as_list(values.get("map"))


def _normalise(values: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the keys with one spelling of each noisy feature, so that an override finds it."""
    return {k: config.to_dotted(x) if k == "noise" else _to_lists(x) for k, x in values.items()}


def _to_lists(value: Any) -> Any:
    """Turns arrays into the lists that a file would hold."""
    if isinstance(value, dict):
        return {key: _to_lists(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_to_lists, value))
    return value.tolist() if isinstance(value, np.ndarray | np.generic | jax.Array) else value


def _add_goal(mission: Any, has_task: bool) -> Any:
    """Returns a mission with its default goal. A map file or a recording has goals."""
    if not isinstance(mission, Mapping):
        return mission
    return {"goal": _infer_goal(mission) or ("random" if has_task else "none"), **mission}


def _infer_goal(mission: Mapping[str, Any]) -> str | None:
    if "laps" in mission:
        return "start"
    return "random" if any(mission.get(key) for key in ("via", "random_via", "endless")) else None
