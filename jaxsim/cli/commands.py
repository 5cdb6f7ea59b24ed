"""`run`, `train`, `eval` and `map`. Each returns what is to be printed."""

import warnings
from argparse import Namespace
from functools import reduce
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxsim import config, training
from jaxsim.cli.output import maps_named, training_progress
from jaxsim.envs import make
from jaxsim.envs.scenario import FILE_KEYS
from jaxsim.errors import InputError
from jaxsim.maps import Recording, read_recording
from jaxsim.maps.collection import is_folder, is_towns
from jaxsim.maps.xml_file import as_path, root_tag
from jaxsim.road import load_map
from jaxsim.training import run_folder, watching
from jaxsim.training.drivers import BUILTIN_DRIVERS
from jaxsim.training.policy import policy_file, shipped_policies

Result = dict[str, Any]


def overrides(options: Namespace) -> dict[str, Any]:
    """The scenario keys that `--set`, `--map`, `--demand` and the other file flags give."""
    given: dict[str, Any] = reduce(config.merged, options.set, {})
    return given | {key: value for key in FILE_KEYS if (value := getattr(options, key))}


def run(options: Namespace) -> Result:
    """Drive a scenario, and report how it went."""
    if options.out:
        from jaxsim.viz.pictures import check_clip_path, save_clip

        check_clip_path(options.out)
    driver = options.policy
    if driver not in BUILTIN_DRIVERS:
        driver = training.load_policy(driver)
    env = make(options.scenario, **config.merged(_shipped_settings(options), overrides(options)))
    result: Result = {"policy": options.policy, "map": maps_named(env.maps)}
    if env.num_agents:
        result |= training.evaluate(
            env, driver, episodes=options.episodes, seed=options.seed, num_envs=options.envs
        )
    if not env.num_agents or (env.supply is not None and env.supply.timetable is not None):
        result["traffic"] = watching.traffic_report(env, driver, options.seed)
    if options.out:
        save_clip(env.road, watching.record(env, driver, options.seed), options.out)
        result["clip"] = options.out
    return result


def evaluate(options: Namespace) -> Result:
    """Score a policy, by default on the scenario that it was trained on."""
    if options.scenario is None:
        options.scenario = _trained_on(options.policy)
    return run(options)


def _shipped_recipe(policy: str) -> training.Recipe | None:
    is_shipped = (
        policy not in BUILTIN_DRIVERS and policy_file(policy) in shipped_policies().values()
    )
    return training.load_recipe(policy_file(policy).with_suffix(".toml")) if is_shipped else None


def _shipped_settings(options: Namespace) -> dict[str, Any]:
    """A shipped policy's scenario is set up as in its recipe, but not on the maps it has seen."""
    recipe = _shipped_recipe(options.policy)
    if recipe is None or recipe.scenario != options.scenario:
        return {}
    return {key: x for key, x in recipe.env.items() if key not in ("map", "map_weights")}


def _trained_on(policy: str) -> str | Path:
    if recipe := _shipped_recipe(policy):
        return recipe.scenario
    stored = policy_file(policy).parent / run_folder.SCENARIO
    return stored if policy not in BUILTIN_DRIVERS and stored.is_file() else "loop"


def train(options: Namespace) -> Result:
    """Train a policy, and write a run folder."""
    _join_hosts(options)
    changes = {key: getattr(options, key) for key in ("seed", "steps", "trainer", "devices")}
    given = {k: x for k, x in (changes | {"num_envs": options.envs}).items() if x is not None}
    recipe = training.load_recipe(options.recipe, **given)
    recipe = recipe.model_copy(update={"env": config.merged(recipe.env, overrides(options))})
    source = Path(options.recipe)
    is_run = options.resume and (source / run_folder.RECIPE).is_file()
    folder = options.out or str(source if is_run else Path("runs") / source.stem)
    last: Result = {}
    with training_progress() as report:

        def progress(row: Result) -> None:
            last.update({key: value for key, value in row.items() if value is not None})
            report(row)

        training.train(
            recipe, folder, overwrite=options.overwrite, resume=options.resume, progress=progress
        )
    shown = (
        "agent_steps",
        "seconds",
        "mean_return",
        "success_rate",
        "collision_rate",
        "off_road_rate",
    )
    return {"run": folder} | {key: last.get(key) for key in shown}


def _join_hosts(options: Namespace) -> None:
    given = (options.coordinator, options.hosts, options.host)
    if given == (None, None, None):
        return
    if None in given or options.host >= options.hosts:
        raise InputError("give --coordinator, --hosts and --host together, with --host from 0")
    if not options.coordinator.rpartition(":")[2].isdecimal():
        raise InputError(f"--coordinator is ADDRESS:PORT, not {options.coordinator!r}")
    # By default it would listen on every interface.
    jax.distributed.initialize(*given, coordinator_bind_address=options.coordinator)


def describe_map(options: Namespace) -> Result:
    """Summarise a map, and draw it."""
    from jaxsim.maps.faults import faults
    from jaxsim.viz import save_map_picture

    if is_folder(options.file) or is_towns(options.file):
        raise InputError(f"{options.file}: jaxsim map describes one map at a time")
    with warnings.catch_warnings(action="ignore"):  # the report has them
        road = load_map(options.file, vehicle_class=options.vehicle_class)
        has_tracks = root_tag(as_path(options.file)) == "commonRoad"
        recording = read_recording(options.file) if has_tracks else Recording(())
    (graph,) = road.graphs
    picture = options.out or f"{Path(options.file).name.partition('.')[0]}.png"
    save_map_picture(road, picture)
    limits = [lane.speed_limit for lane in graph.lanes]
    closed = [f"{len(x)} roads closed to {graph.vehicle_class}" for x in [graph.omitted_roads] if x]
    return {
        "map": options.file,
        "lanes": len(graph.lanes),
        "junction_lanes": sum(lane.junction is not None for lane in graph.lanes),
        "junctions": len({lane.junction for lane in graph.lanes if not lane.seam} - {None}),
        "signals": len(graph.signals),
        "crossings": len(graph.crossings),
        "dead_ends": sum(not lane.successors for lane in graph.lanes),
        "lane_km": sum(lane.length for lane in graph.lanes) / 1000,
        "extent_metres": np.ptp(graph.bounds, axis=0).tolist(),
        "origin": road.origin.tolist(),
        "speed_limits": [min(limits), max(limits)],
        "drives_on": "left" if graph.left_hand else "right",
        "has_heights": any(lane.heights is not None for lane in graph.lanes),
        "tracks": len(recording.tracks),
        "planning_problems": len(recording.problems),
        "table_megabytes": sum(table.nbytes for table in jax.tree.leaves(road)) / 1e6,
        "picture": picture,
        "ignored": [*graph.ignored, *closed],
        "derived": list(graph.derived),
        "warnings": [*graph.warnings, *recording.warnings],
        "looks_wrong": faults(graph),
    }
