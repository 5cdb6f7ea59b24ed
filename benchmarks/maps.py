"""Measures compiling and `locate` on each map, with an empty cache.

python benchmarks/maps.py loop FILE...
"""

import argparse
import os
import tempfile
import time
import timeit
from pathlib import Path

import jax
import numpy as np

import jaxsim

POINTS = 4096


def locate_nanoseconds(road: jaxsim.RoadMap) -> float:
    """CPU time for each point, with points spread evenly over the lanes."""
    segments, random = jax.device_get(road.tables.segments), np.random.default_rng(0)
    length = np.asarray(segments.length, float)
    index = random.choice(len(length), POINTS, p=length / length.sum())
    along = random.random(POINTS) * length[index]
    x = segments.x[index] + along * segments.dx[index] + random.uniform(-2, 2, POINTS)
    y = segments.y[index] + along * segments.dy[index] + random.uniform(-2, 2, POINTS)
    locate = jax.jit(jax.vmap(jaxsim.RoadMap.locate, (None, 0, 0)))
    arguments = jax.device_put((road, x, y))
    timer = timeit.Timer(lambda: jax.block_until_ready(locate(*arguments)), timer=time.process_time)
    return float(np.median(timer.repeat(repeat=9, number=50))) / 50 / POINTS * 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("maps", nargs="+")
    for name in parser.parse_args().maps:
        with tempfile.TemporaryDirectory() as folder:
            os.environ["JAXSIM_CACHE_DIR"] = folder
            seconds = []
            for _ in range(2):
                began = time.perf_counter()
                road = jax.block_until_ready(jaxsim.load_map(name))
                seconds.append(time.perf_counter() - began)
            print(
                f"{Path(name).name}: compile {seconds[0]:.1f} s, cached {seconds[1]:.1f} s, "
                f"{sum(x.nbytes for x in jax.tree.leaves(road)) / 1e6:.0f} MB, "
                f"locate {locate_nanoseconds(road):.0f} ns"
            )


if __name__ == "__main__":
    main()
