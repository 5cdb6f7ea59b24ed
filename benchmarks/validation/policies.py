"""Scores trained policies beside the autopilot and random actions, on seeds kept from training.

python -m benchmarks.validation.policies [NAME...] [--policy RUN] [--maps MAP...] [--episodes N]

NAME is a recipe, whose shipped policy is scored unless `--policy` gives another.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np

import jaxsim
from jaxsim import training
from jaxsim.policies.policy import list_shipped
from jaxsim.sim.episodes import CAUSES
from jaxsim.training.evaluation.evaluator import Evaluator
from jaxsim.training.evaluation.scoring import compute_scores

SEED = 1000
SHOWN = (*(f"{name}_rate" for name in CAUSES), "speed_ratio", "driving_score")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--policy")
    parser.add_argument("--maps", nargs="+", help="each is scored apart, in one compiled program")
    parser.add_argument("--drivers", nargs="+", default=["policy", "autopilot", "random"])
    parser.add_argument("--episodes", type=int, default=1000)
    options = parser.parse_args()
    warnings.simplefilter("ignore")  # `jaxsim map` shows what the readers have to say
    for name in options.names or sorted(list_shipped()):
        env = training.load_env(name, **({"map": options.maps} if options.maps else {}))
        for kind in options.drivers:
            driver = training.load_policy(options.policy or name) if kind == "policy" else kind
            for place, map in enumerate(options.maps or [name]):
                weights = np.arange(len(env.maps)) == place if options.maps else None
                one = env if weights is None else _with_weights(env, weights)
                evaluator = Evaluator(one, driver, options.episodes, SEED)
                x, peaks = (
                    compute_scores(evaluator),
                    evaluator.results.totals["peak_lateral_acceleration"],
                )
                print(
                    f"{Path(map).name:28}{kind:10} success {x['success_rate']:.1%} "
                    f"({x['success_rate_low']:.1%} to {x['success_rate_high']:.1%})",
                    *(f"{key} {x[key]:.3f}" for key in SHOWN if x[key]),
                    f"median peak sideways {np.median(peaks):.2f} m/s²",
                    flush=True,
                )


def _with_weights(env: jaxsim.Env, weights: np.ndarray) -> jaxsim.Env:
    return env.replace(params=env.params.replace(map_weights=weights.astype(np.float32)))


if __name__ == "__main__":
    main()
