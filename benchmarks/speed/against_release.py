"""Times this checkout against another on one core, in turns, so that the machine's drift cancels.

python benchmarks/speed/against_release.py OTHER_CHECKOUT [NAME...] [--map FILE]

A name is a workload, or a recipe, whose updates are timed. A ratio above 1 is slower here.
"""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

WORKLOADS = [f"bench/{x}" for x in ("lane-follow", "self-play", "wide", "traffic", "camera")]
CHUNK = 70_000  # agent-steps of training in one call
FEWEST_TURNS, FEWEST_SECONDS = 21, 20.0


def prepare(name: str, where: dict[str, str]) -> Callable[[], Callable[[], Any]]:
    """Compiles the work, with whichever jaxsim is first on the path."""
    import jax

    import jaxsim
    from jaxsim import training
    from jaxsim.cli.bench import WORLDS
    from jaxsim.cli.bench.timing import Run

    if name in WORLDS:
        return Run(jaxsim.VecEnv(jaxsim.make(name, **where), WORLDS[name]), devices=1).prepared
    # Only public names are sure to be the same in the other checkout.
    train = jax.jit(training.make_train(training.load_recipe(name, env=where, steps=CHUNK)))
    return lambda: lambda: jax.block_until_ready(train(jax.random.key(0)))


def serve(name: str, where: dict[str, str]) -> None:
    """Answers each line of input with the CPU time of one run."""
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    prepared = prepare(name, where)
    for _ in sys.stdin:
        run, began = prepared(), time.process_time()
        run()
        print(time.process_time() - began, flush=True)


def time_in_turns(checkouts: list[Path], arguments: list[str]) -> np.ndarray:
    """Gives seconds as `[turns, checkouts]`."""

    def ask(worker: Any) -> float:
        print(file=worker.stdin, flush=True)
        return float(worker.stdout.readline())

    with ExitStack() as stack:
        workers = [
            stack.enter_context(
                subprocess.Popen(
                    [sys.executable, __file__, "--serve", str(folder), *arguments],
                    env=os.environ | {"PYTHONPATH": str(folder)},
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    text=True,
                )
            )
            for folder in checkouts
        ]
        turns = [list(map(ask, workers))]  # the first also compiles
        while len(turns) <= FEWEST_TURNS or np.sum(turns[1:]) < FEWEST_SECONDS:
            turns.append(list(map(ask, workers)))
        return np.array(turns[1:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path)
    parser.add_argument("names", nargs="*", default=[*WORKLOADS, "quickstart", "town"])
    parser.add_argument("--map")
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        return serve(options.names[0], {"map": options.map} if options.map else {})
    if not (options.other / "jaxsim").is_dir():
        parser.error(f"{options.other} is no checkout of jaxsim")
    checkouts = [Path(__file__).resolve().parents[2], options.other.resolve()]
    for name in options.names:
        arguments = [name, *(["--map", options.map] if options.map else [])]
        ours, theirs = time_in_turns(checkouts, arguments).T
        low, ratio, high = np.quantile(ours / theirs, (0.25, 0.5, 0.75))
        print(f"{name}: {ratio:.3f} of its time (quartiles {low:.3f} to {high:.3f})", flush=True)


if __name__ == "__main__":
    main()
