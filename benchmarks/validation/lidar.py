"""Checks the lidar and the segment sensor against shapely, and measures their tables and speed.

python -m benchmarks.validation.lidar town FILE... [--worlds 10] [--speed] [--picture lidar.png]

The exit status is 1 if any ray is wrong, or any list breaks its guarantee.
"""

import argparse
import time
from pathlib import Path
from typing import Any

import jax
import numpy as np
from PIL import Image

import jaxsim
from benchmarks.validation import lidar_truth as truth
from jaxsim.cli.bench import OTHER_WORLDS
from jaxsim.cli.bench.timing import Run, measure
from jaxsim.road.nearby_lists import TOLERANCE
from jaxsim.road.packed_pieces import JUNCTION_LANE, LANE, ROAD_EDGE
from jaxsim.sensors.lidar import LidarSensor
from jaxsim.sensors.segments import SegmentSensor
from jaxsim.viz.canvas import Canvas
from jaxsim.viz.scenery import GROUND, Scenery

LIDAR, SEGMENTS = LidarSensor(), SegmentSensor(count=200)
BLUE, ORANGE, RED, GREY, INK = (60, 150, 255), (255, 170, 40), (230, 50, 50), (170,) * 3, (30,) * 3
COLOURS: dict[Any, Any] = {"vehicle": BLUE, "pedestrian": ORANGE, "road_edge": RED}
COLOURS |= {LANE: BLUE, JUNCTION_LANE: ORANGE, ROAD_EDGE: RED}


def built(road: jaxsim.RoadMap, sensor: Any) -> tuple[jaxsim.RoadMap, str]:
    began = time.process_time()
    road = jax.block_until_ready(truth.with_layers(road, sensor))
    megabytes = sum(x.nbytes for x in jax.tree.leaves(road.layers)) / 1e6
    return road, f"{megabytes:.1f} MB in {time.process_time() - began:.1f} s"


def check_lidar(road: jaxsim.RoadMap, states: list[jaxsim.State]) -> bool:
    road, cost = built(road, LIDAR)
    results = [truth.lidar_errors(LIDAR, road, x, truth.observe(LIDAR, road, x)) for x in states]
    error, wrong = map(np.concatenate, zip(*results, strict=True))
    (lists,) = road.layers.values()
    print(
        f"  lidar: {wrong.sum()} of {wrong.size} rays wrong; "
        f"error {np.quantile(error, 0.99) * 1e3:.2f} mm at 99%, {error.max() * 1e3:.1f} mm at "
        f"most; {lists.most - 1} edges a list; {cost}"
    )
    return not wrong.any()


def check_segments(road: jaxsim.RoadMap, states: list[jaxsim.State]) -> bool:
    road, cost = built(road, SEGMENTS)
    pieces, seen = (
        truth.pieces_of(SEGMENTS, road),
        [truth.observe(SEGMENTS, road, x) for x in states],
    )
    results = [truth.segment_errors(pieces, *pair) for pair in zip(states, seen, strict=True)]
    misplaced, left_out, farthest = map(np.concatenate, zip(*results, strict=True))
    full = np.concatenate([x["valid"].all(axis=1) for x in seen])
    broken = left_out < np.where(full, farthest - SEGMENTS.cell * np.sqrt(2), SEGMENTS.radius)
    stray = truth.stray(road.graphs[0], pieces[0])
    print(
        f"  segments: {broken.sum()} of {broken.size} lists wrong, {full.mean():.0%} full; "
        f"complete to {left_out.min():.0f} m at least; "
        f"misplaced by {misplaced.max() * 1e3:.2f} mm, {stray:.3f} m off the curves; {cost}"
    )
    return not broken.any() and misplaced.max() < truth.SLACK and stray < TOLERANCE + truth.SLACK


def report_speed(name: str) -> None:
    """The whole step of `bench/self-play`, with the ego sensor and each of these."""
    choices = {"neither": False, "lidar": LIDAR, "segments": SEGMENTS}
    for label, sensor in choices.items():
        sensors = {"waypoints": False, "neighbours": False, label: sensor}
        env = jaxsim.make("bench/self-play", map=name, sensors=sensors)
        rate = measure(Run(jaxsim.VecEnv(env, OTHER_WORLDS)))["agent_steps_per_cpu_second"]
        print(f"  step with {label}: {rate:,.0f} agent-steps for each CPU-second")


def draw(name: str, path: Path) -> None:
    """The rays and the pieces of the agent that has the widest view of others."""
    sensors = {"lidar": LIDAR, "segments": SEGMENTS}
    env = jaxsim.make(name, num_agents=truth.AGENTS, sensors=sensors)
    state = jax.device_get(env.reset(jax.random.key(0))[0].replace(key=None))
    rays, pieces = (truth.observe(sensor, env.road, state) for sensor in sensors.values())
    agent = np.argmax((rays["vehicle"] * rays["distance"]).sum(1) * rays["distance"].sum(1))
    place, facing = (x[agent, 0] for x in truth.poses(state.agents))
    left, right = (Canvas(_points(place), (480, 480), 4.4, GROUND) for _ in range(2))
    Scenery(env.road.graphs[0]).draw(left)
    for ray, end in enumerate(place + facing * np.exp(1j * LIDAR.angles) * rays["distance"][agent]):
        colour = next((COLOURS[x] for x in LIDAR.targets if rays[x][agent, ray]), GREY)
        left.line(_points([place, end]), colour, 0.3)
    for ends, kind in zip(truth.ends_of(state, pieces)[agent], pieces["kind"][agent], strict=True):
        if kind:
            gap = np.sign(ends[1] - ends[0]) * min(0.25, abs(ends[1] - ends[0]) / 4)
            right.line(_points([ends[0] + gap, ends[1] - gap]), COLOURS[kind], 0.35)
    picture = Image.new("RGB", (970, 480), "white")
    for canvas, corner in ((left, 0), (right, 490)):
        for index in np.flatnonzero(state.vehicles.present):
            box = truth.corners(state.vehicles)[index]
            canvas.polygon(_points(box), INK if index == agent else (255, 255, 255))
        canvas.label("20 m", INK, 20)
        picture.paste(canvas.to_image(), (corner, 0))
    picture.quantize(128, Image.Quantize.FASTOCTREE).save(path, optimize=True)


def _points(places: Any) -> np.ndarray:
    return np.stack([np.real(places), np.imag(places)], axis=-1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("maps", nargs="+")
    parser.add_argument("--worlds", type=int, default=10, help=f"of {truth.AGENTS} agents each")
    parser.add_argument("--vehicle-class", default="passenger")
    parser.add_argument("--speed", action="store_true", help="time a step, and check nothing")
    parser.add_argument("--picture", type=Path, help="draw the first map, and check nothing")
    options = parser.parse_args()
    if options.picture:
        return draw(options.maps[0], options.picture)
    passed = []
    for name in options.maps:
        print(Path(name).name)
        if options.speed:
            report_speed(name)
            continue
        road = jaxsim.load_map(name, vehicle_class=options.vehicle_class)
        random = np.random.default_rng(0)
        states = [truth.scattered(road, 0, random) for _ in range(options.worlds)]
        passed += [check_lidar(road, states), check_segments(road, states)]
    raise SystemExit(not all(passed))


if __name__ == "__main__":
    main()
