"""Scores a planner that is a plain function, among rule-based and among learned traffic.

python -m benchmarks.validation.planner [--episodes N] [--out FOLDER]
"""

import argparse
from pathlib import Path

import jax
import jax.numpy as jnp

import jaxsim
from jaxsim import training, viz

SHOWN = ("success_rate", "collision_rate", "at_fault_collision_rate", "traffic_contacts")


def planner(state: jaxsim.State, ts: jaxsim.TimeStep, key: jax.Array) -> jax.Array:
    """Keeps its lane, and 1.5 s from whatever is straight ahead. It never looks to the side."""
    obs = ts.obs
    in_lane = (obs["neighbours.x"] > 0) & (jnp.abs(obs["neighbours.y"]) < 2)
    gap = jnp.where(obs["neighbours.valid"] & in_lane, obs["neighbours.x"] - 8, 99).min(axis=1)
    speed = jnp.clip(gap / 1.5, 0, jnp.minimum(obs["ego.speed_limit"], 7))
    return jnp.stack([jnp.zeros_like(speed), speed], axis=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=200)
    parser.add_argument("--out", type=Path, default=Path())
    options = parser.parse_args()
    for name, traffic in {"rules": {}, "learned": {"policy": "town"}}.items():
        env = jaxsim.make("intersection", action="lane-speed", traffic=traffic)
        scores = training.evaluate(env, planner, episodes=options.episodes)
        for score in SHOWN:
            value, low, high = (scores[score + end] for end in ("", "_low", "_high"))
            print(f"{name}: {score} {value:.3f} ({low:.3f} to {high:.3f})", flush=True)
        if failures := training.record_failures(env, planner, episodes=options.episodes, most=4):
            viz.save_replay(failures, options.out / f"{name}.html")
            print(*(rollout.title for rollout in failures), sep="\n")


if __name__ == "__main__":
    main()
