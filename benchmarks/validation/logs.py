"""Checks replay, the recorded drivers and realism on driving logs, and draws each scene.

python -m benchmarks.validation.logs LOGS... [--out FOLDER] [--no-realism] [--policy DRIVER...]

Each of LOGS is a file or a folder, and gets a row of the table. `--policy` scores those drivers.
"""

import argparse
from pathlib import Path

import jax
import numpy as np

import jaxsim
from jaxsim import training, viz
from jaxsim.logs.collection import read_all_scenes
from jaxsim.logs.scene import Scene

DRIVERS = ("recording", "autopilot", "random")
COMPARED = (
    "success_rate",
    "goal_rate",
    "collision_rate",
    "at_fault_collision_rate",
    "off_road_rate",
    "ade",
    "mean_distance",
)


def measure_replay_error(logs: str, scene: Scene, picture: Path) -> float:
    """Returns the furthest, in metres, that a replayed road user is from a sample of its track."""
    chosen = {"scenes": {"ids": scene.id}, "replay": {"take_over": "none"}}
    env, recording = jaxsim.make(logs, num_agents=0, **chosen), scene.recording
    ticks = round((recording.last_time - recording.first_time) / env.dt)

    def step(state: jaxsim.State, _: None) -> tuple[jaxsim.State, jaxsim.State]:
        return env.step(state, env.sample_action(jax.random.key(0)))[0], state

    first, _ = env.reset(jax.random.key(0))
    states = jax.device_get(jax.lax.scan(step, first, length=ticks + 1)[1])
    middle = jax.tree.map(lambda x: x[ticks // 2], states)
    viz.plot_state(env.road, middle, radius=None).figure.savefig(picture, dpi=130)
    cars, worst = states.vehicles, 0.0
    for track in recording.tracks:
        tick = np.round(exact := (track.time - recording.first_time) / env.dt).astype(int)
        if (on_a_tick := np.abs(exact - tick) < 0.01).any():
            tick, number = tick[on_a_tick], env.track_ids[0].index(track.id)
            rows = (states.replay.shown[tick] == number) & cars.present[tick]
            x, y = (np.where(rows, v[tick], np.inf).astype(float) for v in (cars.x, cars.y))
            x0, y0 = (np.c_[track.x, track.y][on_a_tick] - env.road.origin).T[..., None]
            worst = max(worst, np.hypot(x - x0, y - y0).min(axis=1).max())
    return worst


def compare_drivers(logs: str, drivers: list[str]) -> None:
    """Prints each driver's scores and realism, with every track that it can take."""
    env = jaxsim.make(logs, action="continuous")
    for driver in drivers:
        found = training.evaluate(env, driver) | training.measure_realism(env, driver)
        print(logs, driver, {name: round(found[name], 3) for name in COMPARED}, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", nargs="+")
    parser.add_argument("--out", type=Path, default=Path("runs/logs-check"))
    parser.add_argument("--no-realism", action="store_true")
    parser.add_argument("--policy", nargs="+")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    for logs in options.logs:
        if options.policy:
            compare_drivers(logs, options.policy)
            continue
        scenes = [scene for scene in read_all_scenes(logs) if scene.recording.tracks]
        pictures = [options.out / f"{x.id.replace('/', '-')}.png" for x in scenes]
        error = max(map(measure_replay_error, [logs] * len(scenes), scenes, pictures))
        env = jaxsim.make(logs, action="continuous")
        scores = training.evaluate(env, "recording")
        failed = round((scores["collision_rate"] + scores["off_road_rate"]) * scores["episodes"])
        print(
            f"{logs}: replayed within {1000 * error:.2f} mm; recorded drivers stay within "
            f"{scores['mean_displacement']:.3f} m; {failed} of {scores['episodes']} crash",
            flush=True,
        )
        for driver in () if options.no_realism else DRIVERS:
            found = training.measure_realism(env, driver)
            shown = {k: round(x, 3) for k, x in found.items() if not k.endswith(("_low", "_high"))}
            print(f"  {driver}: {shown}", flush=True)


if __name__ == "__main__":
    main()
