"""Runs traffic with no agent, and counts collisions, red lights run and the longest standstill.

python -m benchmarks.validation.traffic_alone [SCENARIO or NET ...] [--minutes 30] [--km 1000]

A scenario has its own traffic. A net has a car for every 60 m of lane, from 8 to 100; or 20 where
that gives 20 to 40.
"""

import argparse
import functools
import math
from pathlib import Path
from typing import Any

import jax
import numpy as np

import jaxsim
from benchmarks.validation.audit import Audit, audited
from benchmarks.validation.missions import SCENARIOS
from jaxsim import config
from jaxsim.cli.flags import FLAGS
from jaxsim.maps import read_map

METRES_PER_CAR, CARS = 60, (8, 100)
FEW = 20  # slots for a small net
WORLDS = 2  # at a time


def envs_for(names: list[str], **keys: Any) -> list[tuple[jaxsim.Env, dict[str, float]]]:
    """Each env, with the density of each of its maps. Nets of a size share one compiled step."""
    found = []
    groups: dict[tuple[int, str], dict[str, float]] = {}
    for name in names:
        if not Path(name).is_file():
            found.append((jaxsim.make(name, num_agents=0, sensors=[], **keys), {name: 1.0}))
            continue
        vehicle_class = "vip" if "spreewaldring" in name else "passenger"
        lanes = read_map(name, vehicle_class=vehicle_class).lanes
        cars = np.clip(sum(x.length for x in lanes if x.junction is None) // METRES_PER_CAR, *CARS)
        slots = FEW if cars <= 2 * FEW else CARS[1]
        cars = min(cars, slots)
        groups.setdefault((slots, vehicle_class), {})[name] = cars / slots
    for (slots, vehicle_class), nets in groups.items():
        options = {"num_agents": 0, "num_traffic": slots, "vehicle_class": vehicle_class}
        found.append((jaxsim.make(list(nets), sensors=[], **options, **keys), nets))
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(SCENARIOS))
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--km", type=float, default=0, help="run more worlds until this is covered")
    parser.add_argument("--set", **FLAGS["--set"])
    options = parser.parse_args()
    keys: dict[str, Any] = functools.reduce(config.merge, options.set, {})
    for env, densities in envs_for(options.names, **keys):
        for map, (name, density) in enumerate(densities.items()):
            batch = jaxsim.VecEnv(env, WORLDS if len(densities) == 1 else 1)
            batch = batch.replace(params=batch.params.replace(density=density))
            audits: list[Audit] = []
            while sum(audit.km for audit in audits) <= options.km:
                state, _ = batch.reset(jax.random.key(len(audits)), {"map": map})
                audits += audited(batch, state, 60 * options.minutes)
            report(Path(name).name, audits)


def report(name: str, audits: list[Audit]) -> None:
    km, seconds = sum(x.km for x in audits), sum(x.vehicle_seconds for x in audits)
    collisions = sum(len(x.collisions) for x in audits)
    print(
        f"{name}: {seconds / sum(x.steps * x.dt for x in audits):.0f} vehicles, {km:.0f} km "
        f"at {1000 * km / seconds:.1f} m/s; {collisions} collisions, "
        f"{100 * collisions / km:.2f} per 100 km; "
        f"{sum(len(x.red_lights) for x in audits)} red of {sum(x.signals_passed for x in audits)}; "
        f"longest stand {math.ceil(max(x.longest_stand for x in audits))} s",
        flush=True,
    )


if __name__ == "__main__":
    main()
