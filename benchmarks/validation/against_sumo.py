"""Runs the same net and demand in jaxsim and in libsumo, and compares them.

python -m benchmarks.validation.against_sumo FOLDER [CASE ...] [--seeds 3]

Each case's files are looked for anywhere under the folder.
"""

import argparse
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random
from xml.etree import ElementTree

import jax
import numpy as np

import jaxsim
from jaxsim.errors import InputError
from jaxsim.maps import read_map
from jaxsim.traffic.demand.routing import Router

DT = 0.1
TRIP_PERIOD = 2.0  # seconds between generated trips


@dataclass(frozen=True)
class Case:
    net: str | Path
    demand: str | Path | None  # None is trips between random edges
    additional: tuple[str | Path, ...] = ()
    seconds: int = 1800
    begin: int = 0
    slots: int | str = "auto"

    def under(self, folder: Path) -> "Case":
        """Returns the case with the paths of its files."""

        def find(name: str | Path) -> Path:
            return next(folder.rglob(str(name)))

        demand = self.demand and find(self.demand)
        return replace(
            self, net=find(self.net), demand=demand, additional=tuple(map(find, self.additional))
        )


@dataclass(frozen=True)
class Result:
    trips: list[tuple[str, float]]  # of each vehicle that arrived: its first edge, and its seconds
    waiting: int  # to depart, at the end
    removed: int
    lights: list[dict[str, str]]  # each second, each signal's state

    @property
    def arrived(self) -> int:
        return len(self.trips)

    @property
    def travel_time(self) -> float:
        return float(np.mean([seconds for _, seconds in self.trips]))


CASES = {
    "cologne1": Case("cologne1.net.xml", "cologne1.rou.xml", seconds=3600, begin=25_200),
    "ingolstadt1": Case("ingolstadt1.net.xml", "ingolstadt1.rou.xml", seconds=3600, begin=57_600),
    "bologna_acosta": Case(
        "acosta_buslanes.net.xml", "acosta.rou.xml", ("acosta_vtypes.add.xml", "acosta_tls.add.xml")
    ),
    "doerpfeldstr": Case("doerpfeldstr/net.net.xml.gz", None),
    "two_way": Case("single-intersection.net.xml", "single-intersection-vhvh.rou.xml"),
    "tee_2lane_ultra": Case("tee_2lane_ultra.net.xml", "tee_2lane_ultra.rou.xml", seconds=600),
}


def with_trips(case: Case, path: Path) -> Case:
    """Writes trips between random pairs of connected edges, for a case that has no demand."""
    graph, random = read_map(case.net), Random(0)
    roads = [name for name, lanes in graph.roads.items() if not graph.lanes[lanes[0]].junction]
    router, trips = Router(graph, "passenger", 50.0, frozenset()), ElementTree.Element("routes")
    while len(trips) * TRIP_PERIOD < case.seconds:
        start, goal = random.sample(roads, 2)
        try:
            router.find_route([(start,), (goal,)])
        except InputError:
            continue
        times = {"id": str(len(trips)), "depart": str(len(trips) * TRIP_PERIOD)}
        ElementTree.SubElement(trips, "trip", times | {"from": start, "to": goal})
    ElementTree.ElementTree(trips).write(path)
    return replace(case, demand=path)


def in_sumo(case: Case, seed: int = 0, *more: str) -> Result:
    import libsumo

    with tempfile.TemporaryDirectory() as folder:
        trips = Path(folder) / "trips.xml"
        options = {
            "net-file": case.net,
            "route-files": case.demand,
            "begin": case.begin,
            "step-length": DT,
            "time-to-teleport": -1,
            "seed": seed,
            "tripinfo-output": trips,
            "no-warnings": "true",
            "xml-validation": "never",
        }
        if case.additional:
            options["additional-files"] = ",".join(map(str, case.additional))
        libsumo.start(["sumo", *(f"--{name}={value}" for name, value in options.items()), *more])
        lights, signals = [], libsumo.trafficlight
        for second in range(case.begin, case.begin + case.seconds):
            # SUMO switches as a step begins, and shows that once the step is done.
            libsumo.simulationStep(second + DT)
            lights.append({x: signals.getRedYellowGreenState(x) for x in signals.getIDList()})
        libsumo.simulationStep(case.begin + case.seconds)
        waiting = len(libsumo.simulation.getPendingVehicles())
        libsumo.close()
        ended = [trip.attrib for trip in ElementTree.parse(trips).iter("tripinfo")]
    times = [(x["departLane"].rpartition("_")[0], float(x["duration"])) for x in ended]
    return Result(times, waiting, 0, lights)


def env_of(case: Case, seed: int = 0) -> jaxsim.Env:
    return jaxsim.make(
        case.net,
        demand=case.demand,
        additional=case.additional,
        begin=case.begin,
        end=case.begin + case.seconds,
        num_agents=0,
        num_traffic=case.slots,
        sumo={"seed": seed},
    )


@jax.jit
def _second(env: jaxsim.Env, state: jaxsim.State) -> tuple[jaxsim.State, jax.Array]:
    """Returns the state a second later, and on each tick the departure in each row, or -1."""
    nothing = env.sample_action(jax.random.key(0))

    def tick(now: jaxsim.State, _: None) -> tuple[jaxsim.State, jax.Array]:
        now = env.step(now, nothing)[0]
        assert now.demand is not None
        return now, jax.numpy.where(now.vehicles.active, now.demand.departure, -1)

    return jax.lax.scan(tick, state, length=round(1 / DT))


def in_jaxsim(env: jaxsim.Env, seconds: int) -> Result:
    state, lanes = env.reset(jax.random.key(0))[0], env.road.graphs[0].lanes
    names = [
        lanes[lane].road for lane in env.model.get_part("demand").timetable.departures.road.tolist()
    ]
    lights, ticks = [], np.zeros(len(names) + 1, int)
    for _ in range(seconds):
        phases = [] if state.signals is None else state.signals.phase.tolist()
        programs = zip(env.road.graphs[0].signals, phases, strict=True)
        lights.append({signal.id: signal.phases[phase].state for signal, phase in programs})
        state, driving = _second(env, state)
        np.add.at(ticks, np.asarray(driving), 1)
    ticks[np.asarray(driving[-1])] = 0
    trips = [(name, count * DT) for name, count in zip(names, ticks, strict=False) if count]
    assert state.demand is not None
    return Result(trips, int(state.demand.waiting), int(state.demand.removed), lights)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--seeds", type=int, default=3, help="of SUMO's runs, which are averaged")
    options = parser.parse_args()
    for name in options.cases:
        with tempfile.TemporaryDirectory() as folder:
            case = CASES[name].under(options.folder)
            case = case if case.demand else with_trips(case, Path(folder) / "trips.xml")
            ours = in_jaxsim(env_of(case), case.seconds)
            runs = [in_sumo(case, seed) for seed in range(options.seeds)]
        arrived, time, waiting = np.mean([(x.arrived, x.travel_time, x.waiting) for x in runs], 0)
        agree = sum(
            a.items() <= b.items() for a, b in zip(ours.lights, runs[0].lights, strict=True)
        )
        print(
            f"{name}, {case.seconds} s: signals agree in {agree} seconds; "
            f"arrivals {ours.arrived} against {arrived:.0f} ({ours.arrived / arrived - 1:+.1%}); "
            f"travel time {ours.travel_time:.1f} s against {time:.1f} s "
            f"({ours.travel_time / time - 1:+.1%}); removed {ours.removed}; "
            f"waiting to depart {ours.waiting} against {waiting:.0f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
