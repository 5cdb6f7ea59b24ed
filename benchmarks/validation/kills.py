"""Kills `jaxsim train` at random moments, and checks that it ends as an unbroken run does.

python -m benchmarks.validation.kills [--kills N] [--seed N]

A fifth of the kills come during start-up. Of the rest, half come at any moment of training, and
half just after a draft appears. The seed draws the delays; where they fall depends on the machine.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
import zipfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

UPDATES = 99  # under 100, each is a chunk of its own, with a checkpoint
RECIPE = f"""
scenario = "loop"
steps = {UPDATES * 8 * 8}
num_envs = 8
checkpoint_seconds = 0
env = {{ sensors = ["ego"], max_steps = 12 }}
network.hidden = [512, 512]  # so that a checkpoint takes about as long as an update
ppo = {{ rollout_steps = 8, minibatches = 2, epochs = 1 }}
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        (Path(scratch) / "recipe.toml").write_text(RECIPE, encoding="utf-8")
        unbroken, run = Path(scratch) / "unbroken", Path(scratch) / "killed"
        start_up, update = _timed(unbroken)
        random, counts = np.random.default_rng(options.seed), Counter[str]()
        for number in range(options.kills):
            moment = ("start-up", "training", "a draft", "training", "a draft")[number % 5]
            span = {"start-up": start_up, "training": 3 * update, "a draft": update / 30}[moment]
            before = _newest_checkpoint(run)
            drafts = _killed(run, moment, random.uniform(0, span))
            _check_whole(run, before)
            counts.update(["kills", f"aimed at {moment}", *["inside a write"] * bool(drafts)])
            print(f"{moment:9} checkpoint {_newest_checkpoint(run):3}", *drafts, flush=True)
        _check(_started(run).wait() == 0, "the last resume failed")
        _check_same(run, unbroken)
    print(dict(counts), "and the run equals the unbroken one")


def _started(run: Path) -> subprocess.Popen[bytes]:
    recipe = run.parent / "recipe.toml"
    command = [sys.executable, "-m", "jaxsim", "train", str(recipe), "--out", str(run), "--resume"]
    with (run.parent / "errors.txt").open("wb") as errors:
        return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=errors)


def _timed(run: Path) -> tuple[float, float]:
    """Trains it unbroken. Gives the seconds that the start took, and that an update does."""
    began, job = time.monotonic(), _started(run)
    _wait_until(lambda: _newest_checkpoint(run) > 0, job)
    start_up = time.monotonic() - began
    _check(job.wait() == 0, "the unbroken run failed")
    return start_up, float(np.median(np.diff([row["seconds"] for row in _rows(run)])))


def _killed(run: Path, moment: str, delay: float) -> list[str]:
    """The drafts that this kill left."""
    older, before, job = _drafts(run), _newest_checkpoint(run), _started(run)
    try:
        if moment == "start-up":
            # Later starts are quicker than the one that was timed, and must not get far.
            end = time.monotonic() + delay
            _wait_until(lambda: time.monotonic() > end or bool(_drafts(run) - older), job)
        else:
            _wait_until(lambda: _newest_checkpoint(run) > before + 1, job)
            if moment == "a draft":
                _wait_until(lambda: bool(_drafts(run)), job)
            time.sleep(delay)
        _check(job.poll() is None, "it ended before the kill")
    finally:
        job.kill()
        job.wait()
    said = (run.parent / "errors.txt").read_text(encoding="utf-8")
    _check("damaged" not in said and "afresh" not in said, f"it did not resume whole: {said}")
    return sorted(path.name for path in _drafts(run) - older)


def _wait_until(is_time: Callable[[], bool], job: subprocess.Popen[bytes]) -> None:
    while not is_time():
        _check(job.poll() is None, f"it ended by itself, with status {job.returncode}")
        time.sleep(0.002)


def _check_whole(run: Path, before: int) -> None:
    _check(_newest_checkpoint(run) >= before, "a checkpoint was lost")
    _check(len(_drafts(run)) <= 1, "drafts pile up")
    for path in set(run.rglob("*.npz")) - _drafts(run):
        with zipfile.ZipFile(path) as archive:
            _check(archive.testzip() is None, f"{path.name} is damaged")


def _check_same(run: Path, unbroken: Path) -> None:
    ours, theirs = ([row | {"seconds": 0} for row in _rows(x)] for x in (run, unbroken))
    _check(ours == theirs and len(ours) == UPDATES, "the metrics differ")
    for name in ("policy.npz", f"checkpoints/{UPDATES}.npz"):
        with np.load(run / name) as a, np.load(unbroken / name) as b:
            arrays = set(b.files) - {"about.json"}
            _check(all(a[x].tobytes() == b[x].tobytes() for x in arrays), f"{name} differs")
    _check(len(list(run.rglob("*"))) == len(list(unbroken.rglob("*"))), "files were left over")


def _newest_checkpoint(run: Path) -> int:
    return max((int(path.stem) for path in run.glob("checkpoints/[0-9]*.npz")), default=0)


def _drafts(run: Path) -> set[Path]:
    return set(run.rglob(".*.part*"))


def _rows(run: Path) -> list[dict[str, Any]]:
    return list(map(json.loads, (run / "metrics.jsonl").read_text(encoding="utf-8").splitlines()))


def _check(holds: bool, fault: str) -> None:
    if not holds:
        raise SystemExit(fault)


if __name__ == "__main__":
    main()
