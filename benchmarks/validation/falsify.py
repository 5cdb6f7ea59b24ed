"""Holds `falsify` to a test whose probability of failure is known.

    python -m benchmarks.validation.falsify

The ego comes upon a standing car, and after a wait it brakes fully. It fails only if it is fast,
the car is near and the wait is long, all at once.
"""

import argparse
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

import jaxsim
from jaxsim import training
from jaxsim.state import State

Action = Float[Array, "1 2"]
BRAKING, DT = 8.0, 0.1
RANGES = {"speed": (10.0, 30.0), "gap": (82.0, 202.0), "wait": (0.0, 1.0)}
KEYS: dict[str, Any] = {
    "action": "continuous",
    "max_steps": 60,
    "script": {
        "parameters": RANGES,
        "actors": {
            "ego": {"start": {"road": "road", "lane": 1, "at": 50}, "speed": "speed"},
            "standing": {"start": {"beside": "ego", "ahead": "gap + 4.6"}},
        },
    },
}


def _act_late(action: Action, state: State, ts: jaxsim.TimeStep, key: PRNGKeyArray) -> Action:
    brakes = state.time >= state.parts["script"].values["wait"] - 1e-4
    return jnp.where(brakes, action, 0)


# It coasts until the wait is over, and then brakes fully. As a pytree, it compiles only once.
brake_late = jax.tree_util.Partial(_act_late, np.array([[-1, 0]], np.float32))


def find_room(speed: Any, gap: Any, wait: Any) -> Any:
    """Returns the metres that are left once the ego stands. It decides only on a tick."""
    return gap - speed * np.ceil(wait / DT - 1e-3) * DT - speed**2 / (2 * BRAKING)


def find_probability() -> float:
    """Returns the share of the ranges with no room left, by the midpoint rule over the speed."""
    share = (np.arange(100_000) + 0.5) / 100_000
    speed, wait = np.interp(share, [0, 1], RANGES["speed"]), np.arange(DT / 2, 1, DT)[:, None]
    low, high = RANGES["gap"]
    return float(np.clip(-find_room(speed, low, wait) / (high - low), 0, 1).mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    seeds, truth = parser.parse_args().seeds, find_probability()
    env, firsts, covered = jaxsim.make("straight", **KEYS), [], 0
    for seed in range(seeds):
        found = training.falsify(env, brake_late, seed=seed).summary
        low, high = found["probability_low"], found["probability_high"]
        covered += low <= truth <= high
        firsts.append(found["first_failure"] or np.inf)
        print(
            f"{seed:2}  first {firsts[-1]:5}  {found['probability']:.3g} ({low:.3g} to {high:.3g})"
        )
    print(f"the truth is {truth:.3g}, and {covered} of {seeds} intervals cover it")
    print(f"runs to the first failure: {np.mean(firsts):.0f} on average, {max(firsts)} at most")
    print(f"random sampling needs {1 / truth:,.0f} on average")


if __name__ == "__main__":
    main()
