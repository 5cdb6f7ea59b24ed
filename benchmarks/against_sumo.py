"""Runs the same net and demand in jaxsim and in libsumo, and compares them.

python -m benchmarks.against_sumo MAPS [CASE ...]
"""

import argparse
import tempfile
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import jax
import numpy as np

import jaxsim

DT = 0.1


@dataclass(frozen=True)
class Case:
    net: str
    demand: str
    additional: tuple[str, ...] = ()
    seconds: int = 1800
    slots: int = 128


@dataclass(frozen=True)
class Result:
    arrived: int
    travel_time: float  # the mean, in seconds
    waiting: int  # to depart, at the end
    lights: list[dict[str, str]]  # each second, each signal's state


CASES = {
    "two_way": Case(
        "two_way/single-intersection.net.xml", "two_way/single-intersection-vhvh.rou.xml"
    ),
    "tee_2lane_ultra": Case(
        "small/tee_2lane_ultra.net.xml", "small/tee_2lane_ultra.rou.xml", seconds=600
    ),
    "bologna_acosta": Case(
        "bologna_acosta/acosta_buslanes.net.xml",
        "bologna_acosta/acosta.rou.xml",
        ("bologna_acosta/acosta_vtypes.add.xml", "bologna_acosta/acosta_tls.add.xml"),
        slots=896,
    ),
}


def in_sumo(maps: Path, case: Case, seed: int = 0) -> Result:
    import libsumo

    with tempfile.TemporaryDirectory() as folder:
        trips = Path(folder) / "trips.xml"
        options = {
            "net-file": maps / case.net,
            "route-files": maps / case.demand,
            "step-length": DT,
            "time-to-teleport": -1,
            "seed": seed,
            "tripinfo-output": trips,
            "no-warnings": "true",
            "xml-validation": "never",
        }
        if case.additional:
            options["additional-files"] = ",".join(str(maps / name) for name in case.additional)
        libsumo.start(["sumo", *(f"--{name}={value}" for name, value in options.items())])
        lights, signals = [], libsumo.trafficlight
        for second in range(case.seconds):
            # SUMO switches as a step begins, and shows that once the step is done.
            libsumo.simulationStep(second + DT)
            lights.append({x: signals.getRedYellowGreenState(x) for x in signals.getIDList()})
        libsumo.simulationStep(case.seconds)
        waiting = len(libsumo.simulation.getPendingVehicles())
        libsumo.close()
        times = [
            float(trip.attrib["duration"]) for trip in ElementTree.parse(trips).iter("tripinfo")
        ]
    return Result(len(times), float(np.mean(times)), waiting, lights)


@jax.jit
def _second(env: jaxsim.Env, state: jaxsim.State) -> jaxsim.State:
    nothing = env.sample_action(jax.random.key(0))
    return jax.lax.fori_loop(0, round(1 / DT), lambda _, now: env.step(now, nothing)[0], state)


def env_of(maps: Path, case: Case) -> jaxsim.Env:
    return jaxsim.make(
        maps / case.net,
        demand=maps / case.demand,
        additional=[maps / name for name in case.additional],
        end=case.seconds,
        num_agents=0,
        num_traffic=case.slots,
    )


def in_jaxsim(maps: Path, case: Case) -> Result:
    env = env_of(maps, case)
    state, _ = env.reset(jax.random.key(0))
    lights = []
    for _ in range(case.seconds):
        phases = [] if state.signals is None else state.signals.phase.tolist()
        programs = zip(env.road.graphs[0].signals, phases, strict=True)
        lights.append({signal.id: signal.phases[phase].state for signal, phase in programs})
        state = _second(env, state)
    assert state.demand is not None
    arrived = int(state.demand.arrived)
    return Result(
        arrived, float(state.demand.travel_time) / arrived, int(state.demand.waiting), lights
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("maps", type=Path, help="the folder that holds the nets")
    parser.add_argument("cases", nargs="*", default=list(CASES))
    options = parser.parse_args()
    for name in options.cases:
        case = CASES[name]
        ours, theirs = in_jaxsim(options.maps, case), in_sumo(options.maps, case)
        agree = sum(a == b for a, b in zip(ours.lights, theirs.lights, strict=True))
        print(
            f"{name}, {case.seconds} s: signals agree in {agree} seconds; "
            f"arrivals {ours.arrived} against {theirs.arrived} "
            f"({ours.arrived / theirs.arrived - 1:+.1%}); "
            f"travel time {ours.travel_time:.1f} s against {theirs.travel_time:.1f} s "
            f"({ours.travel_time / theirs.travel_time - 1:+.1%}); "
            f"waiting to depart {ours.waiting} against {theirs.waiting}",
            flush=True,
        )


if __name__ == "__main__":
    main()
