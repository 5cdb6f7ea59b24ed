"""Draws a run's incidents against its experience, through its cloning and what follows.

python -m benchmarks.validation.learning_curve RUN --out curve.png
"""

import argparse
import json
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from jaxsim.policies.run_layout import CLONE

POINTS = 14  # for each stage
INCIDENTS = {"collision_rate": "Collisions", "red_light_rate": "Red lights"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--out", type=Path, default=Path("curve.png"))
    options, figure, done = parser.parse_args(), Figure((7, 3.2), layout="constrained"), 0.0
    axes = figure.subplots()
    for stage, folder in (("Cloning", options.run / CLONE), ("PPO", options.run)):
        rows = list(map(json.loads, (folder / "metrics.jsonl").read_text().splitlines()))
        parts = np.array_split(np.array([x for x in rows if x["episodes"]]), POINTS)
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
