"""Feeds the readers damaged copies of the samples in tests/maps/samples. It needs Linux or macOS.

python -m benchmarks.validation.fuzz --first 0 --cases 10000

A case must give a finite result or a one-line `InputError`, within the caps on memory and time.
The file of any other case is kept in `--out`, and `--first SEED --cases 1` runs it again.
"""

import argparse
import copy
import os
import re
import resource
import shutil
import signal
import tempfile
import traceback
import warnings
from collections import Counter
from pathlib import Path
from random import Random
from typing import Any
from xml.etree import ElementTree

import jax
import numpy as np

import jaxsim
from jaxsim.maps import read_map, read_recording
from jaxsim.traffic.demand.sumo_files import read_demand
from jaxsim.traffic.replay.resampling import Resampled, derive_motion

SAMPLES = Path(__file__).parents[2] / "tests" / "maps" / "samples"
SHARES = {"tee.net.xml": 20, "merge.xodr": 20, "lanelets.osm": 15, "commonroad.xml": 20}
SHARES |= {"tee.rou.xml": 12, "tracks.csv": 8, "tee.add.xml": 2, "tee.sumocfg": 2, "streets.osm": 1}
MEMORY, SECONDS = 4 << 30, 20  # of the process, and of processor time for a case
NUMBER = re.compile(rb"(?<![\w.])-?\d+\.?\d*")
NUMBERS = b"0 -0 1 -1 2 0.5 1e-3 1e-9 1e-320 99 1e3 1e6 1e9 -1e9 1e12 1e19 1e39 1e308 -1e308"
ODD = [b"nan", b"inf", b"-inf", b"", b" ", b"x", b"1,5", b"0x10", b"9" * 5000, "²".encode()]
ODD += [b"&#10;", b"a&#10;b", b"..", b"/", b"%00", b"true", b"'", b"[", b"1 1", b"\x00", b'"']


def with_bytes_changed(content: bytes, random: Random) -> bytes:
    start = random.randrange(len(content) + 1)
    end = start + random.choice([0, 1, 1, 4, 40, len(content)])
    other = random.choice([b"", random.randbytes(1), content[start:end] * 2, random.choice(ODD)])
    return content[:start] + other + content[end:]


def with_number_changed(content: bytes, random: Random) -> bytes:
    """One number, or all that equal it."""
    if not (numbers := list(NUMBER.finditer(content, content.find(b"\n")))):
        return content
    old = random.choice(numbers)
    near = float(old[0]) + random.gauss(0, 10 ** random.uniform(-5, 2))
    options = [random.choice(x) for x in (NUMBERS.split(), ODD, [x[0] for x in numbers])]
    new = random.choices([*options, b"%r" % near], [4, 1, 2, 3])[0]
    if random.random() < 0.2:
        return NUMBER.sub(lambda match: new if match[0] == old[0] else match[0], content)
    return content[: old.start()] + new + content[old.end() :]


def with_tree_changed(content: bytes, random: Random) -> bytes:
    """Deletes, repeats, moves or swaps an element, or changes an attribute. In a CSV, a line."""
    try:
        root = ElementTree.fromstring(content)
    except (ElementTree.ParseError, LookupError, ValueError):
        lines = content.split(b"\n")
        return b"\n".join(lines[:1] + random.choices(lines, k=len(lines)))
    if not (pairs := [(parent, child) for parent in root.iter() for child in parent]):
        return content
    parent, child = random.choice(pairs)
    other = random.choice([x for _, x in pairs if x.tag == child.tag or random.random() < 0.02])
    name = random.choice(list(child.attrib) or ["id"])
    match random.randrange(8):
        case 0:
            parent.remove(child)
        case 1:
            parent.append(twin := copy.deepcopy(child))
            twin.attrib |= {"id": f"{child.get('id')}0"} if "id" in child.attrib else {}
        case 2:
            parent.remove(child)
            parent.insert(random.randrange(len(parent) + 1), child)
        case 3:
            child[:], other[:] = copy.deepcopy(other[:]), copy.deepcopy(child[:])
        case 4:
            child.attrib.pop(name, None)
        case 5:
            child.set(name, random.choice(ODD).decode())
        case 6:
            child.set(name, other.get(name, ""))
        case 7:
            child.append(copy.deepcopy(other))
    return b"\n" + ElementTree.tostring(root)


def numbers_of(path: Path, compiles: bool) -> Any:
    """Reads a file as its name says, and gives what would go to the device."""
    found: list[Any] = []
    if path.name == "tee.rou.xml":
        demand = read_demand([path])
        graph = read_map(SAMPLES / "tee.net.xml", other_classes=demand.vehicle_classes)
        for one in demand.draw_departures(graph, 0.0, 600.0):
            values = (one.time, one.speed_factor, one.position, one.speed, one.arrival)
            found += [*values, *(x for x in vars(one.type).values() if isinstance(x, float))]
        return found
    if path.name != "tracks.csv":
        source = path.with_name("tee.sumocfg") if path.name == "tee.add.xml" else path
        graph = read_map(source)
        found.append(jaxsim.load_map(graph).tables if compiles else graph.recentre()[1])
    if path.name in ("tracks.csv", "commonroad.xml"):
        recording = read_recording(path)
        ticks = Resampled(recording, recording.first_time, np.zeros(2), 0.1)
        found += [derive_motion(track, 0.1) for track in ticks.tracks]
        found += [np.nan_to_num(x, posinf=np.inf) for x in ticks.problems(1, 1).values()]
    return found


def outcome(path: Path, compiles: bool) -> str:
    signal.setitimer(signal.ITIMER_PROF, SECONDS)
    try:
        leaves = jax.tree.leaves(numbers_of(path, compiles))
        is_finite = all(np.isfinite(np.asarray(x, np.float32)).all() for x in leaves)
        return "read" if is_finite else "FAULT: a number is not finite"
    except jaxsim.InputError as error:
        is_short = len(str(error).splitlines()) == 1 and len(str(error)) < 1000
        return "refused" if is_short else "FAULT: the message is not one short line"
    except Exception as error:
        ours = [x for x in traceback.extract_tb(error.__traceback__) if "jaxsim" in x.filename]
        place = f"{Path(ours[-1].filename).name}:{ours[-1].lineno}" if ours else "the result"
        return f"FAULT: {type(error).__name__} in {place}"
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def out_of_time(*_: object) -> None:
    raise TimeoutError


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the seed of the first case")
    parser.add_argument("--cases", type=int, default=1000)
    parser.add_argument("--compile", type=float, default=0.15, help="the share that is compiled")
    parser.add_argument("--out", type=Path, default=Path("fuzz-faults"))
    options = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    signal.signal(signal.SIGPROF, out_of_time)
    warnings.simplefilter("ignore")
    warnings.simplefilter("error", RuntimeWarning)  # an overflow, or a NaN on its way
    changes = [with_bytes_changed, with_number_changed, with_tree_changed]
    counts: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["JAXSIM_CACHE_DIR"] = f"{scratch}/cache"
        folder = shutil.copytree(SAMPLES, Path(scratch, "samples"))
        for seed in range(options.first, options.first + options.cases):
            random = Random(seed)
            path = folder / random.choices(list(SHARES), list(SHARES.values()))[0]
            content = original = path.read_bytes()
            for change in random.choices(changes, [1, 7, 6], k=random.choice([1, 1, 2, 3, 5])):
                content = change(content, random)
            path.write_bytes(content)
            compiles = random.random() < options.compile
            counts[result := outcome(path, compiles)] += 1
            is_map = path.name not in ("tracks.csv", "tee.rou.xml")
            counts["of those read, compiled"] += compiles and is_map and result == "read"
            if result.startswith("FAULT"):
                print(f"seed {seed}, {path.name}: {result}", flush=True)
                options.out.mkdir(exist_ok=True)
                shutil.copy(path, options.out / f"{seed}-{path.name}")
            path.write_bytes(original)
            shutil.rmtree(f"{scratch}/cache", ignore_errors=True)
    for result, count in counts.most_common():
        print(f"{count:7} {result}")
    raise SystemExit(any(result.startswith("FAULT") for result in counts))


if __name__ == "__main__":
    main()
