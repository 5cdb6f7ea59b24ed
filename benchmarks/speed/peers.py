"""Runs every workload beside the peers, and writes the table and the plot.

python -m benchmarks.speed.peers [--city NET] [--smarts PYTHON NET]
    [--pufferdrive COMMAND] [--pufferdrive-logs COMMAND] [--only WORKLOAD...] [--out FOLDER]

All share one core, since the peers use one thread, and take turns, since a machine's speed drifts.
A ratio is the median over the rounds. libsumo needs `eclipse-sumo` beside it, and highway-env is
used if it is installed. `--smarts` names the Python of an environment that has
`smarts[camera-obs,sumo,gymnasium]==2.0.1`, and the map of its three-lane loop. `--pufferdrive`
names a command of your own that prints its agent-steps for each CPU-second, and
`--pufferdrive-logs` one that does so on the scenes of `bench/logs`.
"""

import argparse
import os
import shlex
import tempfile
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import jaxsim
from benchmarks.speed import rivals
from jaxsim.cli.bench import WORLDS, describe_machine
from jaxsim.cli.bench.timing import Run, measure, time_runs

ROUNDS = 5
PEERS = {
    "lane-follow": ("SMARTS", "highway-env"),
    "self-play": ("PufferDrive", "libsumo"),
    "wide": ("PufferDrive", "libsumo"),
    "traffic": ("libsumo",),
    "camera": ("libsumo",),
    "front-camera": ("libsumo",),
    "logs": ("PufferDrive on logs",),
}


def our_rate(run: Run) -> float:
    """libsumo's vehicles are compared with our rule-based traffic. Replayed ones never count."""
    steps = run.vehicle_steps if run.batch.model.get_part("drawn") else run.agent_steps
    return steps / time_runs(run.prepared)[1]


def peers_at_hand(options: argparse.Namespace, folder: Path) -> dict[str, Callable[[], float]]:
    found: dict[str, Callable[[], float]] = {
        "libsumo": partial(rivals.libsumo_rate, rivals.grid_net(folder))
    }
    if find_spec("highway_env"):
        found["highway-env"] = rivals.highway_env_rate
    if options.smarts:
        found["SMARTS"] = partial(rivals.smarts_rate, *options.smarts)
    commands = {"PufferDrive": options.pufferdrive, "PufferDrive on logs": options.pufferdrive_logs}
    for name, command in commands.items():
        if command:
            found[name] = partial(rivals.command_rate, shlex.split(command))
    return found


def plot(rates: dict[str, float], ours: set[str], path: Path) -> None:
    figure = Figure(figsize=(8, 0.3 * len(rates) + 0.8), layout="constrained")
    ax, names = figure.add_subplot(), sorted(rates, key=rates.__getitem__)
    colours = ["#f08c28" if name in ours else "#8c919b" for name in names]
    bars = ax.barh(names, [rates[name] for name in names], color=colours, log=True)
    ax.bar_label(bars, [f"{rates[name]:,.0f}" for name in names], padding=3)
    ax.set(xlabel="steps for each CPU-second", xlim=(10, 10 * max(rates.values())))
    ax.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--city", type=Path)
    parser.add_argument("--smarts", nargs=2, type=Path, metavar=("PYTHON", "NET"))
    parser.add_argument("--pufferdrive")
    parser.add_argument("--pufferdrive-logs")
    parser.add_argument("--only", nargs="+", choices=PEERS, default=list(PEERS))
    parser.add_argument("--out", type=Path, default=Path("runs/peers"))
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})

    lines = [
        "| Workload | Map | For each CPU-second | Against | Times the floor |",
        "|---" * 5 + "|",
    ]
    ours, theirs = dict[str, float](), dict[str, list[float]]()
    with tempfile.TemporaryDirectory() as folder:
        peers = peers_at_hand(options, Path(folder))
        for name in options.only:
            against, has_own_map = PEERS[name], name in ("lane-follow", "logs")
            cities = [{"map": options.city}] if options.city and not has_own_map else []
            for where in ({}, *cities):
                env = jaxsim.make(f"bench/{name}", **where)
                run = Run(jaxsim.VecEnv(env, WORLDS[f"bench/{name}"]))
                named = [peer for peer in against if peer in peers]
                turns: list[Callable[[], float]] = [
                    partial(our_rate, run),
                    *(peers[peer] for peer in named),
                ]
                own, *others = np.array([[turn() for turn in turns] for _ in range(ROUNDS)]).T
                ratios = []
                for peer, rates in zip(named, others, strict=True):
                    theirs.setdefault(peer, []).extend(rates)
                    ratio = np.median(own / rates)
                    ratios.append(f"{ratio:,.0f}× {peer}" if ratio > 99 else f"{ratio:.2f}× {peer}")
                map = Path(env.maps[0]).name.partition(".")[0]
                ours[f"{name}, {map}"] = rate = float(np.median(own))
                cells = (f"`{name}`", f"`{map}`", f"{rate:,.0f}", "; ".join(ratios))
                lines.append(f"| {' | '.join(cells)} | {measure(run)['times_the_floor']:.1f} |")
                print(lines[-1], flush=True)
    medians = {peer: float(np.median(rates)) for peer, rates in theirs.items()}
    lines += [
        "",
        ", ".join(f"{peer} {x:,.0f}" for peer, x in medians.items()),
        str(describe_machine()),
    ]
    print(*lines[-2:], sep="\n")
    (options.out / "peers.md").write_text("\n".join(lines) + "\n", encoding="utf-8")
    plot(ours | medians, set(ours), options.out / "peers.png")


if __name__ == "__main__":
    main()
