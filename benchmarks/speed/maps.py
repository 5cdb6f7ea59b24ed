"""Measures compiling each map, with an empty cache.

python benchmarks/speed/maps.py loop FILE...
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import jax

import jaxsim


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
                f"{sum(x.nbytes for x in jax.tree.leaves(road)) / 1e6:.0f} MB"
            )


if __name__ == "__main__":
    main()
