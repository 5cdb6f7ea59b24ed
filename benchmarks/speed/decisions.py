"""Times a tick with 10 camera agents a world: deciding on every tick, together, and staggered.

    python -m benchmarks.speed.decisions [--map FILE]

A small convolutional policy chooses the actions. Each call is one step, and the three take turns,
so that a change in the machine's speed falls on all alike.
"""

import argparse
import statistics
import time
from collections import defaultdict
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, UInt8

import jaxsim

AGENTS, PERIOD, WORLDS, ROUNDS = 10, 5, 16, 20


class Network(nn.Module):
    choices: int

    @nn.compact
    def __call__(self, image: UInt8[Array, "*batch h w 3"]) -> Float[Array, "*batch choices"]:
        x = nn.relu(nn.Conv(8, (4, 4), (4, 4))(image.astype(jnp.float32) / 255))
        return nn.Dense(self.choices)(x.reshape(*x.shape[:-3], -1))


class Runner:
    def __init__(self, batch: Any, with_policy: bool) -> None:
        self.batch, self.now = batch, batch.reset(jax.random.key(0))
        network = Network(sum(batch.action_spec.branches))
        self.weights = network.init(jax.random.key(1), self.now[1].obs["camera.image"])

        def step(batch: Any, weights: Any, now: Any, seed: int) -> Any:
            (state, ts), key = now, jax.random.key(seed)
            if not with_policy:
                return batch.step(state, batch.sample_action(key))
            logits: Any = network.apply(weights, ts.obs["camera.image"])
            dist = jaxsim.MultiCategorical(logits, batch.action_spec.branches, ts.action_mask)
            return batch.step(state, dist.sample(key))

        self.step, self.steps = jax.jit(step, donate_argnums=2, keep_unused=True), 0

    def run(self, steps: int) -> list[float]:
        """The CPU seconds of each step, after a period that brings its data back to the cache."""
        seconds = []
        for _ in range(PERIOD + steps):
            began, self.steps = time.process_time(), self.steps + 1
            self.now = self.step(self.batch, self.weights, self.now, self.steps)
            jax.block_until_ready(self.now)
            seconds.append(time.process_time() - began)
        return seconds[PERIOD:]


def measure(map: str, with_policy: bool) -> None:
    def batch(period: int) -> jaxsim.VecEnv:
        env = jaxsim.make("bench/camera", map=map, num_agents=AGENTS, decision_period=period)
        return jaxsim.VecEnv(env, WORLDS)

    every, together, staggered = (
        Runner(x, with_policy) for x in (batch(1), batch(PERIOD), jaxsim.Staggered(batch(PERIOD)))
    )
    times: dict[str, list[float]] = defaultdict(list)
    for _ in range(ROUNDS):
        times["every"] += every.run(PERIOD)
        times["together"] += [seconds / PERIOD for seconds in together.run(2)]
        for number, seconds in enumerate(staggered.run(2 * PERIOD)):
            times[f"phase {number % PERIOD}"].append(seconds)
    tick = {name: statistics.median(values) for name, values in times.items()}
    phases = [tick[f"phase {phase}"] for phase in range(PERIOD)]
    mean = statistics.mean(phases)
    print(
        f"{'with' if with_policy else 'without'} a policy: every tick {tick['every'] * 1e3:.2f} ms;"
        f" together {tick['together'] / tick['every']:.3f} of that;"
        f" staggered {mean / tick['every']:.3f}, slowest phase {max(phases) / mean:.2f}× the mean"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--map", default="town")
    for with_policy in (False, True):
        measure(parser.parse_args().map, with_policy)


if __name__ == "__main__":
    main()
