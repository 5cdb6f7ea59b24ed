"""The driving test: scores a driver on real maps, in self-play and as one car among traffic.

python -m benchmarks.validation.driving_test MAPS [--policy DRIVER] [--held-out] [--mode MODE...]

MAPS is a folder or a file. The maps that are `HELD_OUT` are scored only with `--held-out`, and
nothing about a driver may be chosen by them. Results go to standard output, and to `--out` as JSON.
"""

import argparse
import json
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import jaxsim
from jaxsim import training
from jaxsim.cli.program_cache import keep_programs
from jaxsim.errors import DoesNotFit
from jaxsim.maps.collection import list_maps
from jaxsim.sim.episodes import CAUSES
from jaxsim.training.evaluation.evaluator import Evaluator
from jaxsim.training.evaluation.scoring import compute_scores, estimate_spacing
from jaxsim.vehicles.limits import GRAVITY

HELD_OUT = (
    "acosta_buslanes.net.xml",
    "osm.net.xml",  # a10kw
    "Town03.xodr",
    "multi_intersections.xodr",
    "ARG_Carcarana-4_5_T-1.xml",
    "autoware_intersection.osm",
)
SEED = 1000
MODES: dict[str, dict[str, Any]] = {
    "self-play": {"num_agents": 32},
    "traffic": {
        **{"num_agents": 1, "num_traffic": 15, "num_pedestrians": 4},
        "traffic": {"radius": 120.0},  # with the mix of the `town` scenario
    },
}
AT_ONCE = {"self-play": 8, "traffic": 48}  # worlds; with more, most of them wait for the slowest


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("maps", nargs="+")
    parser.add_argument("--policy", nargs="+", default=["town"])
    parser.add_argument("--mode", nargs="+", default=list(MODES), choices=list(MODES))
    parser.add_argument("--held-out", action="store_true")
    parser.add_argument("--only", nargs="+", help="score just the maps with these in their paths")
    parser.add_argument("--dynamics", default="friction-circle")
    parser.add_argument("--episodes", type=int, default=1000)
    parser.add_argument("--out", type=Path)
    options = parser.parse_args()
    warnings.simplefilter("ignore")  # `jaxsim map` shows what the readers have to say
    keep_programs()
    rows = []
    for mode in options.mode:
        settings: dict[str, Any] = MODES[mode] | {"dynamics": options.dynamics, "tracks": []}
        for name, env in load_envs(list_maps(options.maps), settings):
            if Path(name).name in HELD_OUT and not options.held_out:
                continue
            if options.only and not any(part in name for part in options.only):
                continue
            for driver in options.policy:
                evaluator = Evaluator(env, driver, options.episodes, SEED, AT_ONCE[mode])
                rows.append({"map": name, "mode": mode, "driver": driver} | score(evaluator))
                print(describe(rows[-1]), flush=True)
                if options.out:
                    options.out.write_text(json.dumps(rows))
    summarise(rows)


def load_envs(maps: list[str], settings: dict[str, Any]) -> Iterator[tuple[str, jaxsim.Env]]:
    """Yields an env for each map that can be read. They share one program wherever they can."""
    readable, crowded = [], []
    for name in maps:
        try:
            jaxsim.load_map(name)
            readable.append(name)
        except jaxsim.InputError as error:
            print(f"left out: {error}")
    while True:
        try:
            env = training.load_env("town", map=readable, **settings)
            break
        except DoesNotFit as error:
            crowded.append(next(x for x in readable if f"{x}:" in str(error)))
            readable.remove(crowded[-1])
    for name, weights in zip(readable, np.eye(len(readable), dtype=np.float32), strict=True):
        yield name, env.replace(params=env.params.replace(map_weights=weights))
    for name in crowded:
        print(f"left out: {name} has no room for the test")


def score(evaluator: Evaluator) -> dict[str, Any]:
    """Returns the usual scores, and those of the test that need each episode's own."""
    scores, each = compute_scores(evaluator), evaluator.results.totals
    peaks, arrived = each["peak_lateral_acceleration"], each["goal_rate"] > 0
    faults = (each["at_fault_collision_rate"] > 0) | (each["off_road_rate"] > 0)
    return scores | {
        "km": float(each["driven"].sum() / 1000),
        "faults": int(faults.sum()),
        "peaks": np.round(peaks, 2).tolist(),
        "trip_steps": np.where(arrived, each["mean_steps"], 0).tolist(),
    }


def describe(row: dict[str, Any]) -> str:
    """Returns one line about a map."""
    low, high = row["success_rate_low"], row["success_rate_high"]
    causes = [f"{x} {row[f'{x}_rate']:.1%}" for x in CAUSES if row[f"{x}_rate"]]
    return (
        f"{'/'.join(Path(row['map']).parts[-2:])[-34:]:35}{row['mode']:10}{row['driver'][-9:]:10}"
        f"{row['success_rate']:6.1%} ({low:.1%}-{high:.1%}) peak {np.median(row['peaks']):.1f} "
        f"reversals {row['steering_reversals']:.1f} steps {row['mean_steps']:.0f} "
        f"faults {row['faults']} {', '.join(causes)}"
    )


def summarise(rows: list[dict[str, Any]]) -> None:
    """Prints the totals of each driver in each mode, for the held-out maps and for the others."""
    sets: dict[tuple[str, ...], list[dict[str, Any]]] = {}
    for row in rows:
        part = "held out" if Path(row["map"]).name in HELD_OUT else "others"
        sets.setdefault((row["mode"], row["driver"], part), []).append(row)
    for key, own in sets.items():
        peaks = np.concatenate([x["peaks"] for x in own])
        km, faults = (sum(x[name] for x in own) for name in ("km", "faults"))
        names = ("success_rate", "red_light_rate", "steering_reversals", "mean_steps")
        print(
            *key,
            f"({len(own)} maps):",
            *(f"{name} {np.mean([x[name] for x in own]):.4f}," for name in names),
            "km between faults {:.0f} ({:.0f}-{:.0f}),".format(*estimate_spacing(km, faults)),
            f"median peak {np.median(peaks):.2f}, over 0.7 g {np.mean(peaks > 0.7 * GRAVITY):.4f}",
        )


if __name__ == "__main__":
    main()
