"""Times our PPO and brax's to the same return, on one env with one size of network.

python -m benchmarks.speed.against_brax [--seeds 3]

Both get the quickstart recipe with continuous actions, which is the kind that brax takes, at the
same learning rates. The return is that of the episodes in training.
"""

import argparse
import math
import statistics
from contextlib import suppress
from itertools import pairwise, product
from typing import Any

import jax

from jaxsim import training

TARGET = 550.0  # the autopilot's return
RATES = (0.002, 0.004)


class Reached(Exception):
    pass


def time_to_target(**changes: Any) -> tuple[float, float, float]:
    """Seconds in all, seconds at the pace of the median chunk, and agent-steps."""
    rows = []

    def watch(row: dict[str, Any]) -> None:
        rows.append(row)
        if (row["mean_return"] or 0) >= TARGET:
            raise Reached

    jax.clear_caches()  # so that each run compiles
    task = {"steps": 3_000_000, "env": {"action": "continuous"}}
    with suppress(Reached):
        training.train(training.load_recipe("quickstart", **task, **changes), progress=watch)
        return math.inf, math.inf, math.inf
    chunk = statistics.median(b["seconds"] - a["seconds"] for a, b in pairwise(rows))
    return rows[-1]["seconds"], chunk * len(rows), rows[-1]["agent_steps"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    seeds = range(parser.parse_args().seeds)
    for rate, trainer in product(RATES, ("ppo", "brax")):
        name, changes = f"{trainer} at {rate}", {"trainer": trainer, "ppo": {"learning_rate": rate}}
        runs = [time_to_target(seed=seed, **changes) for seed in seeds]
        whole, learning, steps = map(statistics.median, zip(*runs, strict=True))
        print(f"{name}: {whole:.1f} s, {learning:.1f} s without compiling, {steps:,.0f} steps")


if __name__ == "__main__":
    main()
