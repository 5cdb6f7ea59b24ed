"""Checks an accelerator against the CPU, then measures simulation and training on it.

python benchmarks/accelerator.py [--map FILE]
"""

import argparse
import json
import time
from typing import Any

import jax
import numpy as np

import jaxsim
from jaxsim import training
from jaxsim.cli.bench import measure
from jaxsim.training.learner import Loop

SWEEP = {"bench/self-play": (128, 1024, 8192, 32768), "bench/lane-follow": (1024, 65536, 524288)}
TOLERANCE = 0.01  # metres, radians or m/s
MOST_DIFFERING = 1e-3  # of agent-steps; a tie between two lanes or neighbours can round either way


def against_cpu(action: str, where: dict[str, str]) -> dict[str, Any]:
    """Takes each step on both devices from the same state, so that differences cannot build up."""
    batch = jaxsim.VecEnv(jaxsim.make("bench/self-play", action=action, **where), 64)
    cpu = jax.devices("cpu")[0]
    twin = jax.device_put(batch, cpu)
    state, _ = batch.reset(jax.random.key(0))
    differing, worst = [], 0.0
    for key in jax.random.split(jax.random.key(1), 60):
        actions = batch.sample_action(key)
        their_state, theirs = twin.step(*jax.device_put((state, actions), cpu))
        state, ours = batch.step(state, actions)
        pairs = zip(*(jax.tree.leaves(jax.device_get(ts)) for ts in (ours, theirs)), strict=True)
        errors = [
            np.abs(a.astype(float) - b).reshape(ours.active.size, -1).max(1) for a, b in pairs
        ]
        differing.append(~(np.max(errors, axis=0) <= TOLERANCE))
        apart = np.asarray(state.vehicles.x) - np.asarray(their_state.vehicles.x)
        worst = max(worst, float(np.abs(apart[~np.asarray(ours.first)]).max()))
    result = {"differing_share": float(np.mean(differing)), "worst_position_error": worst}
    if np.mean(differing) > MOST_DIFFERING or worst > TOLERANCE:
        raise SystemExit(f"{action}: the accelerator and the CPU disagree: {result}")
    return result


def training_speed(worlds: int, where: dict[str, str]) -> dict[str, Any]:
    """The quickstart recipe's network and PPO settings, on `bench/self-play`."""
    recipe, updates = training.load_recipe("quickstart", num_envs=worlds), 10
    env = jaxsim.make("bench/self-play", **where)
    loop, hyper = Loop.of(recipe, env), recipe.hyperparameters(2 * updates, {})
    learner, seconds = loop.start(env, jax.random.key(0)), []
    for _ in range(2):
        began = time.perf_counter()
        learner, metrics = jax.block_until_ready(loop.run(env, learner, hyper, updates))
        seconds.append(time.perf_counter() - began)
    return {
        "envs": worlds,
        "agent_steps_per_second": int(metrics["agent_steps"]) / seconds[1],
        "compile_seconds": seconds[0] - seconds[1],
    }


def quickstart(where: dict[str, str]) -> dict[str, Any]:
    began = time.perf_counter()
    policy = training.train(training.load_recipe("quickstart", env=where))
    seconds = time.perf_counter() - began
    return {"seconds": seconds} | training.evaluate(jaxsim.make("loop", **where), policy, seed=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--map", help="a map file for everything but bench/lane-follow")
    options = parser.parse_args()
    where = {"map": options.map} if options.map else {}

    def report(name: str, result: dict[str, Any]) -> None:
        print(name, json.dumps(result), flush=True)

    report("device", {"kind": jax.devices()[0].device_kind, "jax": jax.__version__})
    for action in ("continuous", "discrete", "lane"):
        report(f"against the CPU, {action}", against_cpu(action, where))
    for name, sizes in SWEEP.items():
        env = jaxsim.make(name, **(where if name == "bench/self-play" else {}))
        for worlds in sizes:
            report(name, measure(jaxsim.VecEnv(env, worlds)))
    report("PPO", training_speed(2048, where))
    report("quickstart", quickstart(where))


if __name__ == "__main__":
    main()
