"""Scores the autopilot on random missions on each map, and checks its events against the lanes.

python -m benchmarks.validation.every_map FILE_OR_FOLDER... [--episodes N]
    [--pictures FOLDER] [--traffic N]

The settings are those of `jaxsim.make(file)`, but the maps share one env, so it compiles once.
The exit status is 1 if a map does not load, scores under 95% or has a false event.
"""

import argparse
import sys
import warnings
from collections import Counter
from operator import itemgetter
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, PRNGKeyArray

import jaxsim
from benchmarks.validation.map_truth import LanePolygons, Track, save_failures
from jaxsim.errors import InputError
from jaxsim.maps import LaneGraph, read_map
from jaxsim.road.journeys import measure_route
from jaxsim.road.survey import Survey
from jaxsim.state import Stops

NEEDED = 0.95
MAP_ENDINGS = {".xml", ".xodr", ".osm"}
NOT_MAPS = {".rou", ".trips", ".add"}
VEHICLE_CLASSES = {"spreewaldring.net.xml": "vip"}  # a race track, closed to other cars
FAILURES = ("off road", "collision", "off route", "time limit")
COLUMNS = ("success", *FAILURES, "route m", "missed turn", "false off road", "wrong way", "false")
LEGEND = """Counts are of missions. "off route": out of time with no route left to the goal.
"missed turn", "wrong way": it happened on the way. "false": of the wrong-way ones."""


def map_files(places: list[Path]) -> list[Path]:
    def is_map(path: Path) -> bool:
        endings = set(path.suffixes)
        return path.is_file() and bool(endings & MAP_ENDINGS) and not endings & NOT_MAPS

    return [
        file
        for place in places
        for file in (sorted(filter(is_map, place.rglob("*"))) if place.is_dir() else [place])
    ]


def shared_env(files: list[Path], traffic: int) -> tuple[jaxsim.Env | None, list[Path]]:
    """An env of the maps that load, and their files. The others are reported."""

    def make(graphs: list[LaneGraph]) -> jaxsim.Env:
        return jaxsim.make(graphs, mission={"goal": "random"}, sensors=[], num_traffic=traffic)

    def those_that(work: Any, given: dict[Path, Any]) -> dict[Path, Any]:
        results = {}
        for file, item in given.items():
            try:
                results[file] = work(item)
            except Exception as error:  # a fault in one reader must not hide the other maps
                print(f"{file.name} does not load: {type(error).__name__}: {error}", flush=True)
        return results

    def read(file: Path) -> LaneGraph:
        return read_map(file, vehicle_class=VEHICLE_CLASSES.get(file.name, "passenger"))

    graphs = those_that(read, {file: file for file in files})
    try:
        return make(list(graphs.values())), list(graphs)
    except (InputError, ValueError, IndexError):
        usable = list(those_that(lambda graph: make([graph]), graphs))
    return make([graphs[file] for file in usable]) if usable else None, usable


@jax.jit
def drive(env: jaxsim.Env, keys: PRNGKeyArray, map: Int[Array, ""]) -> tuple[Track, Stops]:
    """Each mission's track, as `[missions, steps]`, and its goal."""

    def record(state: jaxsim.State, ts: jaxsim.TimeStep, acted: Array) -> Track:
        fields = vars(state.vehicles) | vars(ts.events) | {"acted": acted}
        return Track(*(fields[name][:, 0] for name in Track._fields))

    def step(now: tuple[Array, jaxsim.State, Track]) -> tuple[Array, jaxsim.State, Track]:
        number, before, tracks = now
        state, ts = jax.vmap(lambda state: env.step(state, env.autopilot(state)))(before)
        row = record(state, ts, before.vehicles.active)
        return number + 1, state, jax.tree.map(lambda a, b: a.at[number].set(b), tracks, row)

    start, ts = jax.vmap(lambda key: env.reset(key, jaxsim.Start(map=map)))(keys)
    tracks = jax.tree.map(
        lambda x: jnp.zeros((env.max_steps + 1, *x.shape), x.dtype).at[0].set(x),
        record(start, ts, ts.active),
    )
    first = (jnp.int32(1), start, tracks)
    *_, tracks = jax.lax.while_loop(lambda now: ~now[1].done.all(), step, first)
    assert start.missions is not None
    goals = jax.tree.map(lambda field: field[:, 0, 0], start.missions.stops)
    return jax.tree.map(jnp.transpose, tracks), goals


def one_by_one(whole: Track) -> list[Track]:
    return [jax.tree.map(itemgetter((n, acted)), whole) for n, acted in enumerate(whole.acted)]


def ending(track: Track) -> str:
    ends = {
        "off road": track.off_road,
        "collision": track.collision,
        "success": track.reached_goal,
        "off route": track.off_route,
    }
    return next((name for name, event in ends.items() if event[-1]), "time limit")


def counted(graph: LaneGraph, tracks: list[Track]) -> Counter[str]:
    counts, polygons = Counter(map(ending, tracks)), LanePolygons(graph)
    for track in tracks:
        poses = np.c_[track.x, track.y, track.heading]
        counts["missed turn"] += track.off_route.any()
        counts["wrong way"] += track.wrong_way.any()
        counts["false"] += any(polygons.faces_along(*pose) for pose in poses[track.wrong_way])
        counts["false off road"] += any(polygons.cover(x, y) for x, y, _ in poses[track.off_road])
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("maps", nargs="+", type=Path)
    parser.add_argument("--episodes", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--traffic", type=int, default=0)
    parser.add_argument("--pictures", type=Path, help="a folder for one sheet of failures a map")
    options = parser.parse_args()
    warnings.simplefilter("ignore")  # `jaxsim map` shows what the readers have to say
    wanted = map_files(options.maps)
    env, files = shared_env(wanted, options.traffic)
    if env is None:
        sys.exit("no map loads")

    survey, passed = Survey(env.road), 0
    width = max(len(file.name) for file in files)
    print(LEGEND, " " * width + "  " + "  ".join(COLUMNS), sep="\n")
    for index, (file, graph) in enumerate(zip(files, env.road.graphs, strict=True)):
        keys = jax.random.split(jax.random.key(options.seed), options.episodes)
        whole, goals = jax.device_get(drive(env, keys, jnp.int32(index)))
        tracks = one_by_one(whole)
        counts = counted(graph, tracks)
        routes = measure_route(survey, whole.lane[:, 0], whole.s[:, 0], goals.road, goals.fraction)
        rate, metres = counts["success"] / len(tracks), routes.mean()
        shown = {"success": f"{rate:.1%}", "route m": f"{metres:.0f}"}
        cells = (f"{shown.get(name, counts[name] or '.'):>{len(name)}}" for name in COLUMNS)
        good = rate >= NEEDED and not counts["false"] and not counts["false off road"]
        print(f"{file.name:{width}}", *cells, *([] if good else ["FAILS"]), sep="  ", flush=True)
        passed += good
        if options.pictures:
            failures = [
                (f"{n}: {ending(track)}", track, (goals.x[n], goals.y[n]))
                for n, track in enumerate(tracks)
                if ending(track) != "success" or track.wrong_way.any()
            ]
            save_failures(env.road, index, failures, options.pictures / f"{file.name}.png")
    print(f"{passed} of {len(wanted)} maps pass, on {options.episodes} missions each")
    sys.exit(passed < len(wanted))


if __name__ == "__main__":
    main()
