"""Measures what one scene costs to prepare, and to hold on the device.

taskset -c 0 python -m benchmarks.speed.preparing LOG

LOG has one scene. It is prepared several times in one process, as by a worker on a data set. The
first time, which also pays for imports and one compile, is given apart. A worker has one thread of
BLAS; on more cores, the others spin, and their time would be counted.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import jax

import jaxsim

REPEATS = 7


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log")
    log = parser.parse_args().log
    for scenario in ("logs", "bench/logs"):
        seconds = []
        for _ in range(1 + REPEATS):
            with tempfile.TemporaryDirectory() as folder:
                began = time.process_time()
                jaxsim.prepare_scenes(log, folder, scenario=scenario)
                seconds.append(time.process_time() - began)
                stored = sum(file.stat().st_size for file in Path(folder).iterdir())
                held = sum(x.nbytes for x in jax.tree.leaves(jaxsim.make(scenario, map=folder)))
        print(
            f"{scenario}: {statistics.median(seconds[1:]):.2f} CPU-s ({seconds[0]:.2f} at first), "
            f"{held / 1e6:.2f} MB on the device, {stored / 1e6:.2f} MB on the disk"
        )


if __name__ == "__main__":
    main()
