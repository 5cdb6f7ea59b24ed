"""Times libsumo and `bench/traffic` in one run, and gives the ratio.

python -m benchmarks.libsumo_peer [--map FILE]

libsumo drives 32 cars on a 3 × 3 grid of signalled two-lane roads, 200 m long, in steps of 0.1 s.
The position, angle and speed of every car are read back on each step. It needs `netgenerate`, from
the `eclipse-sumo` package.
"""

import argparse
import random
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import libsumo
import sumolib

import jaxsim
from jaxsim.cli.bench import OTHER_WORLDS, measure

CARS, STEPS, ROUTE_ROADS = 32, 3000, 60


def libsumo_rate(net: Path) -> float:
    """Vehicle-steps for each CPU-second."""
    libsumo.start(
        ["sumo", "-n", str(net), "--step-length", "0.1", "--no-warnings", "--no-step-log"]
    )
    roads, chance, cars = (
        sumolib.net.readNet(str(net)).getEdges(),
        random.Random(0),
        libsumo.vehicle,
    )
    for car in map(str, range(CARS)):
        route = [chance.choice(roads)]
        while len(route) < ROUTE_ROADS:
            route.append(chance.choice(list(route[-1].getOutgoing())))
        libsumo.route.add(car, [road.getID() for road in route])
        cars.add(car, car, departLane="free", departPos="random_free")
    libsumo.simulationStep(10)
    count, began = 0, time.process_time()
    for _ in range(STEPS):
        libsumo.simulationStep()
        seen = [(cars.getPosition(x), cars.getAngle(x), cars.getSpeed(x)) for x in cars.getIDList()]
        count += len(seen)
    spent = time.process_time() - began
    libsumo.close()
    return count / spent


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--map", default="town", help="for jaxsim")
    env = jaxsim.make("bench/traffic", map=parser.parse_args().map)
    with tempfile.TemporaryDirectory() as folder:
        net = Path(folder) / "grid.net.xml"
        grid = "--grid --grid.number 3 --grid.length 200 -L 2 -j traffic_light --no-turnarounds"
        subprocess.run(
            [sumolib.checkBinary("netgenerate"), *grid.split(), "-o", net],
            check=True,
            capture_output=True,
        )
        theirs = [libsumo_rate(net) for _ in range(3)]
        ours = measure(jaxsim.VecEnv(env, OTHER_WORLDS))
        theirs += [libsumo_rate(net) for _ in range(3)]
    peer, rate = statistics.median(theirs), ours["vehicle_steps_per_cpu_second"]
    print(
        f"vehicle-steps for each CPU-second: jaxsim {rate:,.0f}, libsumo {peer:,.0f} "
        f"({min(theirs):,.0f} to {max(theirs):,.0f}): {rate / peer:.2f}×; "
        f"compiled in {ours['compile_seconds']:.1f} s"
    )


if __name__ == "__main__":
    main()
