"""Draws incidents against experience, through the stages of runs that each go on from the last.

python -m benchmarks.validation.learning_curve RUN... --out curve.png
"""

import argparse
import json
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from jaxsim.config import read_toml
from jaxsim.policies.run_layout import CLONE, RECIPE

STEPS_A_POINT = 4.7e6  # about the life of a world, over which its jams build up
INCIDENTS = {"collision_rate": "Collisions", "red_light_rate": "Red lights"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", type=Path)
    parser.add_argument("--out", type=Path, default=Path("curve.png"))
    options, figure, done = parser.parse_args(), Figure((7, 3.2), layout="constrained"), 0.0
    axes = figure.subplots()
    for folder in (x for run in options.runs for x in (run / CLONE, run) if x.is_dir()):
        stage = {"ppo": "PPO"}.get(trainer := read_toml(folder / RECIPE)["trainer"], trainer)
        rows = list(map(json.loads, (folder / "metrics.jsonl").read_text().splitlines()))
        points = max(round(rows[-1]["agent_steps"] / STEPS_A_POINT), 1)
        parts = np.array_split(np.array([x for x in rows if x["episodes"]]), points)
        steps = [done + part[-1]["agent_steps"] / 1e6 for part in parts]
        km = [sum(x["episodes"] * x["mean_metres"] for x in part) / 1000 for part in parts]
        for number, (name, label) in enumerate(INCIDENTS.items()):
            counts = [sum(x["episodes"] * x[name] for x in part) for part in parts]
            rates = 100 * np.divide(counts, km)
            axes.plot(steps, rates, ".-", color=f"C{number}", label=None if done else label)
        axes.axvline(done, color="0.8")
        axes.text(done + 1, 0.04, stage, transform=axes.get_xaxis_transform())
        done = steps[-1]
    axes.set(xlabel="Millions of decisions", ylabel="In 100 km, with sampled actions", yscale="log")
    axes.legend()
    figure.savefig(options.out, dpi=100)


if __name__ == "__main__":
    main()
