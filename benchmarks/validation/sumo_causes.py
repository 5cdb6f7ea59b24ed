"""Measures each thing that sets a trip's time alone, on a tiny net, in jaxsim and in libsumo.

python -m benchmarks.validation.sumo_causes [--seconds 900]

The nets lie side by side in one file, so that they share one compiled step. It needs netconvert,
from the `osm` extra.
"""

import argparse
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from random import Random

import numpy as np

from benchmarks.validation.against_sumo import Case, Result, env_of, in_jaxsim, in_sumo

ARMS = {"w": (-200, 0), "e": (200, 0), "s": (0, -200), "n": (0, 200)}


@dataclass(frozen=True)
class Trial:
    """A junction with up to four arms. The first stream is the one that is measured."""

    streams: tuple[tuple[str, float], ...]  # "we" is from west to east; and vehicles an hour
    control: str = "priority"  # west and east have it
    lanes: int = 1
    departing: str = ""  # attributes of each vehicle
    exit_speed: float = 13.89
    connections: tuple[tuple[str, int, int], ...] = ()  # a stream, and the lanes that it joins


TRIALS = {
    "moving off, and a lower limit": Trial(
        (("we", 120),), departing='departSpeed="0"', exit_speed=8
    ),
    "turning": Trial((("ws", 120),)),
    "coming up to a give-way line": Trial((("sn", 120), ("we", 1))),
    "insertion": Trial((("we", 5000),), lanes=2),
    "stopping at a signal": Trial((("we", 300),), "traffic_light"),
    "queue discharge": Trial((("we", 2000),), "traffic_light"),
    "queue discharge round a corner": Trial((("ws", 2000),), "traffic_light"),
    "gaps to cross": Trial((("sn", 1500), ("we", 400), ("ew", 400))),
    "gaps to merge": Trial((("se", 1500), ("we", 700))),
    "priority among those who merge": Trial((("we", 700), ("se", 1500))),
    "turning left on green": Trial((("wn", 1000), ("ew", 500)), "traffic_light"),
    "passing one who turns left": Trial((("we", 700), ("wn", 100), ("ew", 500)), "traffic_light"),
    "lane choice": Trial((("we", 1500),), "traffic_light", 2, 'departLane="0"'),
    "changing lanes for a turn": Trial(
        (("we", 500), ("ws", 500)),
        "traffic_light",
        2,
        'departLane="random"',
        connections=(("we", 1, 1), ("ws", 0, 0)),
    ),
}


def write_case(folder: Path, seconds: int) -> Case:
    nodes, edges, links, trips, random = [], [], [], [], Random(0)
    for n, trial in enumerate(TRIALS.values()):
        nodes += [f'<node id="{n}" x="{500 * n}" y="0" type="{trial.control}"/>']
        nodes += [f'<node id="{n}{x}" x="{500 * n + a}" y="{b}"/>' for x, (a, b) in ARMS.items()]
        for side, end in enumerate(("in", "out")):
            for arm in sorted({stream[side] for stream, _ in trial.streams}):
                start, goal = (f"{n}{arm}", n)[:: 1 - 2 * side]
                edges += [
                    f'<edge id="{n}{arm}-{end}" from="{start}" to="{goal}" '
                    f'numLanes="{trial.lanes}" '
                    f'priority="{1 + (arm in "we")}" speed="{(13.89, trial.exit_speed)[side]}"/>'
                ]
        for stream, rate in trial.streams:
            way = f'from="{n}{stream[0]}-in" to="{n}{stream[1]}-out"'
            own = [f'fromLane="{a}" toLane="{b}"' for x, a, b in trial.connections if x == stream]
            links += [f"<connection {way} {lanes}/>" for lanes in own or [""]]
            times = np.cumsum([random.expovariate(rate / 3600) for _ in range(int(rate) + 1)])
            trips += [(time, f"{way} {trial.departing}") for time in times[times < seconds]]
    for kind, parts in (("nod", nodes), ("edg", edges), ("con", links)):
        (folder / f"{kind}.xml").write_text(f"<parts>{''.join(parts)}</parts>")
    options = "-n nod.xml -e edg.xml -x con.xml -o all.net.xml --no-turnarounds -W -X never"
    options += " --tls.cycle.time 60 --tls.red.time 27"
    netconvert = shutil.which("netconvert") or "netconvert"
    subprocess.run([netconvert, *options.split()], cwd=folder, check=True, capture_output=True)
    rows = [
        f'<trip id="{n}" depart="{x:.1f}" {rest}/>' for n, (x, rest) in enumerate(sorted(trips))
    ]
    (folder / "all.rou.xml").write_text(f"<routes>{''.join(rows)}</routes>")
    return Case(folder / "all.net.xml", folder / "all.rou.xml", seconds=seconds, slots=384)


def measure(runs: list[Result], edge: str) -> tuple[float, float]:
    """Returns the arrivals in a run from one edge, and their mean seconds."""
    times = [seconds for run in runs for first, seconds in run.trips if first == edge]
    return len(times) / len(runs), float(np.mean(times))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=900)
    seconds = parser.parse_args().seconds
    with tempfile.TemporaryDirectory() as folder:
        case = write_case(Path(folder), seconds)
        ours, theirs = [in_jaxsim(env_of(case), seconds)], [in_sumo(case, n) for n in range(3)]
    report(ours, theirs)


def report(ours: list[Result], theirs: list[Result]) -> None:
    for n, (name, trial) in enumerate(TRIALS.items()):
        edge = f"{n}{trial.streams[0][0][0]}-in"
        (count, time), (their_count, their_time) = measure(ours, edge), measure(theirs, edge)
        print(
            f"{name}: arrivals {count:.0f} against {their_count:.0f} "
            f"({count / their_count - 1:+.0%}); travel time {time:.1f} s against "
            f"{their_time:.1f} s ({time / their_time - 1:+.0%})"
        )


if __name__ == "__main__":
    main()
