"""Trains on a stream of scenes, and on one fixed pool of them, and compares the two.

python -m benchmarks.speed.streaming [--scenes 10000] [--distinct 100] [--folder FOLDER]

Only `distinct` made-up scenes are converted, since each takes about a second. The rest are copies
of those under other ids, each with tables of its own on the disk.
"""

import argparse
import logging
import resource
import sqlite3
import tempfile
import time
from contextlib import closing
from pathlib import Path
from typing import Any

import jax
import numpy as np

import jaxsim
from jaxsim import training
from jaxsim.datasets.entries import name_content
from jaxsim.datasets.store import Store, hash_bytes

POOL, POOL_STEPS = 64, 96  # so each scene is driven through about once, which is the hardest case


def copy_scenes(folder: Path, count: int) -> None:
    """Fills a prepared folder up to `count` scenes with copies of those that it has."""
    store = Store(folder)
    with (
        closing(sqlite3.connect(store.catalogue)) as scenes,
        closing(sqlite3.connect(store.derived[0])) as tables,
    ):
        rows = scenes.execute("SELECT * FROM scenes WHERE id NOT LIKE 'copy%'").fetchall()
        sizes = tables.execute("SELECT * FROM sizes").fetchall()
        copy = "INSERT INTO contents SELECT ?, content FROM contents WHERE key = ?"
        for number in range(scenes.execute("SELECT count(*) FROM scenes").fetchone()[0], count):
            _, file, old, *rest = rows[number % len(rows)]
            row = (f"copy-{number}", file, new := hash_bytes(b"%d" % number), *rest)
            scenes.execute(f"INSERT INTO scenes VALUES ({', '.join('?' * len(row))})", row)
            scenes.execute(copy, (new, old))
            for entry, key, *more in (x for x in sizes if x[1].startswith(old)):
                own = key.replace(old, new)
                tables.execute("INSERT INTO sizes VALUES (?, ?, ?, ?)", (entry, own, *more))
                tables.execute(copy, (name_content(entry, own), name_content(entry, key)))
        tables.commit()
        scenes.commit()


class Compiles(logging.Handler):
    """Counts the compiles of the training program."""

    count = 0

    def emit(self, record: logging.LogRecord) -> None:
        self.count += "Finished XLA compilation of jit(run)" in record.getMessage()


def measure(folder: Path, scenes: int, pools: int) -> dict[str, Any]:
    """Trains on so many scenes for as long as `pools` take. The first tenth is not timed."""
    env = {"map": str(folder), "scenes": {"pool": POOL, "limit": scenes}}
    changes: dict[str, Any] = {"cloning": {"steps": 0}, "ppo": {"kl_weight": 0}, "env": env}
    changes |= {"steps": pools * POOL_STEPS * POOL * 32, "num_envs": POOL, "pool_steps": POOL_STEPS}
    rows, compiles, logger = [], Compiles(), logging.getLogger("jax._src.dispatch")

    def note(row: dict[str, Any]) -> None:
        pages = int(Path("/proc/self/statm").read_text(encoding="utf-8").split()[1])
        rows.append((time.monotonic(), row["updates"], pages * resource.getpagesize() / 1e6))

    logger.addHandler(compiles)
    logger.setLevel(logging.DEBUG)
    logger.propagate = False
    jax.clear_caches()
    training.train(training.load_recipe("logs", **changes), progress=note)
    seconds, updates, memory = np.array(rows[len(rows) // 10 :]).T
    return {
        "updates a second": round(np.ptp(updates) / np.ptp(seconds), 3).item(),
        "compiles": compiles.count,
        "most MB in each quarter": [round(x.max()) for x in np.array_split(memory, 4)],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenes", type=int, default=10_000)
    parser.add_argument("--distinct", type=int, default=100)
    parser.add_argument("--folder", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.folder or Path(scratch)
        jaxsim.prepare_scenes(f"scenes:{options.distinct}", folder)
        copy_scenes(folder, options.scenes)
        pools = -(-options.scenes // POOL)
        before, streamed = measure(folder, POOL, 15), measure(folder, options.scenes, pools)
        after = measure(folder, POOL, 15)
    print(f"one pool, before: {before}\nstreamed: {streamed}\none pool, after: {after}")
    fixed = (before["updates a second"] + after["updates a second"]) / 2
    print(f"streaming runs at {streamed['updates a second'] / fixed:.0%} of one pool's speed")


if __name__ == "__main__":
    main()
