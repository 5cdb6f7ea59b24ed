"""The other simulators. Each function runs one, and gives its steps for each CPU-second."""

import random
import subprocess
import sys
import time
from pathlib import Path

import libsumo
import sumolib

CARS, STEPS, ROUTE_ROADS = 32, 3000, 60


def grid_net(folder: Path) -> Path:
    """3 × 3 signalled two-lane roads of 200 m. `netgenerate` comes with `eclipse-sumo`."""
    grid = "--grid --grid.number 3 --grid.length 200 -L 2 -j traffic_light --no-turnarounds"
    command = [sumolib.checkBinary("netgenerate"), *grid.split(), "-o", folder / "grid.net.xml"]
    subprocess.run(command, check=True, capture_output=True)
    return folder / "grid.net.xml"


def libsumo_rate(net: Path) -> float:
    """Vehicle-steps of 0.1 s, with the position, angle and speed of every car read back."""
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


def highway_env_rate() -> float:
    import gymnasium

    env, steps = gymnasium.make("highway_env:highway-fast-v0"), 40
    env.reset(seed=0)
    spent = 0.0
    for _ in range(steps):
        began = time.process_time()
        _, _, terminated, truncated, _ = env.step(env.action_space.sample())
        spent += time.process_time() - began
        if terminated or truncated:
            env.reset()
    return steps / spent


def smarts_rate(python: Path, net: Path) -> float:
    """Its SUMO server listens on every interface, so it gets a network with only loopback."""
    script = Path(__file__).with_name("smarts_peer.py")
    alone = [
        "unshare",
        "--map-root-user",
        "--net",
        "sh",
        "-c",
        'ip link set lo up && exec "$@"',
        "-",
    ]
    return command_rate([*alone, str(python), "-I", str(script), str(net)])


def command_rate(command: list[str]) -> float:
    """The last word that a command prints."""
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return float(done.stdout.split()[-1])
