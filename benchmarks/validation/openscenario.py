"""Compares where OpenSCENARIO files put their actors with where esmini puts them.

    python -m benchmarks.validation.openscenario FOLDER [NAME ...]

FOLDER holds the scenarios, and esmini's positions as `expected/NAME.csv`.
"""

import argparse
import csv
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely

import jaxsim
from jaxsim import training


class Errors(NamedTuple):
    """The worst differences from esmini in one scenario."""

    metres: float  # from our path between the step before and the step after
    at_once: float  # metres, on the very same step
    heading: float  # radians
    seconds: float  # by which ours stops later


def compare(scenario: Path, expected: Path) -> Errors:
    """Plays a scenario as its file says, and measures every actor against the expected rows."""
    env = jaxsim.make(scenario)
    states = training.record(env, "script").states
    cars, origin = states.vehicles, env.road.origin
    names = env.model.get_part("script").name_rows(states.layout)
    points = np.stack([cars.x + origin[0], cars.y + origin[1]], axis=-1)
    with expected.open(newline="") as file:
        rows = list(csv.DictReader(file))
    found = []
    for row in rows:
        step = round(float(row["time"]) / env.dt)
        if step > len(points):
            continue  # `seconds` reports it
        now, point = min(step, len(points) - 1), (float(row["x"]), float(row["y"]))
        (own,) = (n for n, name in names.items() if name == row["id"] and cars.present[now, n])
        around = points[np.clip([step - 1, step, step + 1], 0, len(points) - 1), own]
        turned = np.angle(np.exp(1j * (cars.heading[now, own] - float(row["heading"]))))
        nearest = shapely.LineString(around).distance(shapely.Point(point))
        found.append((nearest, np.hypot(*(around[1] - point)) * (step == now), abs(turned)))
    late = (len(points) - 1) * env.dt - max(float(row["time"]) for row in rows)
    metres, at_once, heading = np.max(found, axis=0).tolist()
    return Errors(metres, at_once, heading, late)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help="parts of the names of those to compare")
    options = parser.parse_args()
    for expected in sorted(options.folder.glob("expected/*.csv")):
        if any(part in expected.stem for part in options.names or [""]):
            errors = compare(next(options.folder.rglob(f"{expected.stem}.xosc")), expected)
            shown = "  ".join(f"{name} {x:6.3f}" for name, x in errors._asdict().items())
            print(f"{expected.stem:64} {shown}", flush=True)


if __name__ == "__main__":
    main()
