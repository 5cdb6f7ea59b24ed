"""Scores the autopilot in each action space, with each dynamics model and decision period.

python -m benchmarks.validation.actions [SCENARIO ...] [--actions SPACE ...] [--dynamics MODEL ...]
                             [--periods N ...] [--episodes N]
"""

import argparse
from itertools import product

import jax

import jaxsim
from jaxsim.training import evaluate

SCENARIOS = ("figure-eight", "highway", "intersection", "roundabout")
SPACES = (
    "continuous",
    "discrete",
    "pedals",
    "steering-rate",
    "jerk",
    "lane",
    "lane-speed",
    "pose",
    "relative-pose",
    "trajectory",
)
SHOWN = ("success_rate", "collision_rate", "off_road_rate")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", default=SCENARIOS)
    parser.add_argument("--actions", nargs="+", default=SPACES)
    parser.add_argument("--dynamics", nargs="+", default=("friction-circle", "dynamic"))
    parser.add_argument("--periods", nargs="+", type=int, default=(1, 5))
    parser.add_argument("--episodes", type=int, default=200)
    options = parser.parse_args()
    for name, action, dynamics, period in product(
        options.scenarios, options.actions, options.dynamics, options.periods
    ):
        steps = jaxsim.make(name).max_steps // period  # the same time at every period
        space = {"name": "pose", "relative": True} if action == "relative-pose" else action
        env = jaxsim.make(
            name, action=space, dynamics=dynamics, decision_period=period, max_steps=steps
        )
        scores = evaluate(env, "autopilot", episodes=options.episodes)
        rates = "  ".join(f"{key} {scores[key]:.3f}" for key in SHOWN)
        print(f"{name:13} {action:14} {dynamics:10} period {period}  {rates}", flush=True)
        jax.clear_caches()


if __name__ == "__main__":
    main()
