"""Measures the steps and the seconds that each learner takes to succeed on `loop`.

    python -m benchmarks.validation.learners [NAME...] [--seeds N]

After each chunk of updates, the policy is scored on its most likely actions. A run stops when it
first succeeds in 98% of those episodes. The seconds leave out scoring and compiling.
"""

import argparse
import time
from contextlib import suppress
from typing import Any

from jaxsim import training
from jaxsim.envs.env import build_env
from jaxsim.training.recipe import read_scenario

GOAL, EPISODES = 0.98, 200
THRIFTY = {"num_envs": 32, "steps": 300_000, "ppo": {"epochs": 8, "minibatches": 4}}
FLOATS, BRANCHES = ({"env": {"action": name}} for name in ("continuous", "discrete"))
SETTINGS: dict[str, tuple[str, dict[str, Any]]] = {
    "sac-floats": ("sac", FLOATS),
    "sac-branches": ("sac", BRANCHES),
    "ppo-floats": ("quickstart", {"steps": 1_000_000} | FLOATS),
    "ppo-branches": ("quickstart", {"steps": 1_000_000}),
    "thrifty-ppo-floats": ("quickstart", THRIFTY | FLOATS),
    "thrifty-ppo-branches": ("quickstart", THRIFTY),
    "filtered-ppo-branches": ("quickstart", {"steps": 1_000_000, "ppo": {"advantage_filter": 0.5}}),
    "more-filtered-ppo-branches": (
        "quickstart",
        {"steps": 1_000_000, "ppo": {"advantage_filter": 0.75}},
    ),
}


class Reached(Exception):
    """Ends a run that has reached the goal."""


def measure(name: str, seed: int) -> str:
    """Trains one setting, and says how far it got and what that took."""
    recipe = training.load_recipe(SETTINGS[name][0], seed=seed, **SETTINGS[name][1])
    env, chunks, last = build_env(read_scenario(recipe)), [], {"time": 0.0}

    def score(metrics: dict[str, Any], policy: training.Policy) -> None:
        chunks.append(time.perf_counter() - last["time"])
        success = training.evaluate(env, policy, episodes=EPISODES, seed=1)["success_rate"]
        last.update(time=time.perf_counter(), success=success, steps=metrics["agent_steps"])
        if success >= GOAL:
            raise Reached

    with suppress(Reached):
        training.train(recipe, callback=score)
    seconds = sum(chunks[1:]) * len(chunks) / max(len(chunks) - 1, 1)  # the first one compiles
    return f"{last['success']:.1%} after {last['steps']:,} steps and {seconds:.1f} s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(SETTINGS))
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    for name in options.names:
        for seed in range(options.seeds):
            print(f"{name}, seed {seed}: {measure(name, seed)}", flush=True)


if __name__ == "__main__":
    main()
