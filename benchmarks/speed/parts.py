"""Times the sampler and `locate` beside their usual alternatives, and one world from Python.

python -m benchmarks.speed.parts minicity.net.xml
"""

import argparse
import timeit
from collections.abc import Callable
from functools import partial
from time import process_time
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy.spatial import KDTree

import jaxsim

ROWS = POINTS = 65_536
BRANCHES = ((7, 13), (3, 2), (3, 5), (2,) * 8, (32,), (91,))


def in_turns(*calls: Callable[[], Any]) -> np.ndarray:
    """The CPU seconds of each call, as `[rounds, calls]`."""
    waited = [partial(lambda call: jax.block_until_ready(call()), call) for call in calls]
    timers = [timeit.Timer(call, timer=process_time) for call in waited]
    return np.array([[timer.timeit(5) / 5 for timer in timers] for _ in range(12)])[1:]


def sampler(branches: tuple[int, ...]) -> str:
    def ours(key: jax.Array, logits: jax.Array) -> jax.Array:
        return jaxsim.MultiCategorical(logits, branches).sample(key)

    def theirs(key: jax.Array, logits: jax.Array) -> jax.Array:
        parts = jnp.split(logits, np.cumsum(branches)[:-1], axis=1)
        return jnp.stack(
            list(map(jax.random.categorical, jax.random.split(key, len(parts)), parts)), 1
        )

    key = jax.random.key(0)
    logits = jax.random.normal(key, (ROWS, sum(branches)))
    own, other = in_turns(*(partial(jax.jit(x), key, logits) for x in (ours, theirs))).T
    return f"{np.median(own) / ROWS * 1e9:.0f} ns a row, {np.median(other / own):.1f}× jax.random's"


def lookups(name: str) -> tuple[Callable[[], Any], Callable[[], Any]]:
    """Ours, and a KD-tree of centreline points 1 m apart, for points spread over the lanes."""
    road, random = jaxsim.load_map(name), np.random.default_rng(0)
    segments = jax.device_get(road.tables.segments)
    ends = np.cumsum(segments.length, dtype=float)

    def along(metres: np.ndarray) -> np.ndarray:
        row = np.searchsorted(ends, metres)
        left = (metres - ends[row] + segments.length[row])[:, None]
        return np.c_[segments.x, segments.y][row] + left * np.c_[segments.dx, segments.dy][row]

    points = along(random.uniform(0, ends[-1], POINTS)) + random.uniform(-2, 2, (POINTS, 2))
    locate = jax.jit(jax.vmap(jaxsim.RoadMap.locate, (None, 0, 0)))
    tree = KDTree(along(np.arange(0, ends[-1])))
    return partial(locate, road, *map(jnp.float32, points.T)), partial(tree.query, points)


def microseconds_a_step() -> float:
    env, key = jaxsim.make("bench/lane-follow", max_steps=10**6), jax.random.key(0)
    start, action = env.reset(key)[0], env.sample_action(key)

    def drive() -> None:
        state = start
        for _ in range(200):
            state, _ = env.step(state, action)
        jax.block_until_ready(state)

    return float(np.median(timeit.repeat(drive, number=1, repeat=21)[1:])) / 200 * 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("city")
    for branches in BRANCHES:
        print(f"sample {branches}: {sampler(branches)}", flush=True)
    city, tree, loop = in_turns(*lookups(parser.parse_args().city), lookups("loop")[0]).T
    print(
        f"locate: {np.median(city) / POINTS * 1e9:.0f} ns, {np.median(tree / city):.1f}× the "
        f"KD-tree's speed, and {np.median(city / loop):.2f}× its own time on loop"
    )
    print(f"one world from Python: {microseconds_a_step():.0f} µs a step")


if __name__ == "__main__":
    main()
