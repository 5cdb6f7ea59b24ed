"""Measures how a very large map compiles, and how fast a batch over many towns runs.

python -m benchmarks.speed.scale [cities | towns]
"""

import argparse
import os
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any

import jax

import jaxsim
from jaxsim.cli.bench import WORLDS
from jaxsim.cli.bench.timing import Run, measure

CITIES = ((15, 15), (47, 47))  # columns and rows: about 100 and 1,000 km of lanes between junctions
TOWNS = 64
WORKLOADS = {"bench/self-play": "agent_steps", "bench/traffic": "vehicle_steps"}
ROUNDS = 3


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    began = time.perf_counter()
    return jax.block_until_ready(work()), time.perf_counter() - began


def peak_gigabytes() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


def table_gigabytes(road: jaxsim.RoadMap) -> float:
    return sum(x.nbytes for x in jax.tree.leaves(road.tables)) / 1e9


def city(columns: int, rows: int) -> dict[str, float]:
    """Needs a process of its own, since the peak of memory is never reset."""
    idle = peak_gigabytes()
    graph, generating = timed(lambda: jaxsim.maps.town(0, columns=columns, rows=rows))
    spent = time.process_time()
    road, compiling = timed(lambda: jaxsim.load_map(graph))
    spent, peak = time.process_time() - spent, peak_gigabytes()
    _, making = timed(lambda: jaxsim.make("bench/traffic", map=road))
    return {
        "lanes, km": sum(x.length for x in graph.lanes) / 1e3,
        "  outside junctions, km": sum(x.length for x in graph.lanes if x.junction is None) / 1e3,
        "generate, s": generating,
        "compile, s": compiling,
        "compile, CPU s": spent,
        "peak memory, GB": peak,
        "  above that of the imports, GB": peak - idle,
        "tables, GB": table_gigabytes(road),
        "make bench/traffic, s": making,
        "peak memory after make, GB": peak_gigabytes(),
    }


def cities() -> None:
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh:
        small, large = (fresh.submit(city, *size).result() for size in CITIES)
    print(f"{'':32}{'small':>9}{'large':>9}{'ratio':>9}")
    for name in small:
        print(f"{name:32}{small[name]:9.2f}{large[name]:9.2f}{large[name] / small[name]:9.1f}")


def towns() -> None:
    names = [f"town:{number}" for number in range(TOWNS)]
    for state in ("cold", "warm"):
        road, seconds = timed(lambda: jaxsim.load_map(names))
        print(f"{TOWNS} towns load in {seconds:.1f} s with a {state} cache", flush=True)
    alone = sum(table_gigabytes(jaxsim.load_map(graph)) for graph in road.graphs)
    print(f"their tables take {table_gigabytes(road):.3f} GB together, and {alone:.3f} GB apart")

    for workload, count in WORKLOADS.items():
        batches = [
            Run(jaxsim.VecEnv(jaxsim.make(workload, map=map), WORLDS[workload], respawn=True))
            for map in (names[0], road)
        ]
        # In turns, so that a change in the machine's load falls on both.
        rounds = [[measure(batch) for batch in batches] for _ in range(ROUNDS)]
        for rate in (f"{count}_per_second", f"{count}_per_cpu_second"):
            if rounds[0][0][rate] is not None:
                one, many = (statistics.median(x[side][rate] for x in rounds) for side in (0, 1))
                print(
                    f"{workload}, {rate}: {one:,.0f} on one town, {many:,.0f} on {TOWNS} "
                    f"({many / one:.0%})",
                    flush=True,
                )


def main() -> None:
    parts = {"cities": cities, "towns": towns}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=parts, help="both, if left out")
    chosen = parser.parse_args().part
    for name in [chosen] if chosen else parts:
        with tempfile.TemporaryDirectory() as folder:
            os.environ["JAXSIM_CACHE_DIR"] = folder
            parts[name]()


if __name__ == "__main__":
    main()
