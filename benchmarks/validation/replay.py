"""Compares replayed CommonRoad tracks with their files, and drives each by its recovered actions.

    python -m benchmarks.validation.replay FILE... [--action continuous]
        [--dynamics friction-circle]

The files' positions are read here, apart from the product's reader. No event ends an episode, so
every track is driven to its end.
"""

import argparse
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import jax
import numpy as np

import jaxsim

DT = 0.1
NO_ENDINGS = {"collision": False, "off_road": False, "reached_goal": False}


def file_positions(path: Path) -> dict[str, dict[int, complex]]:
    """Of each obstacle, by tick."""
    root = ElementTree.parse(path).getroot()
    ticks = round(float(root.attrib["timeStepSize"]) / DT)

    def number(state: Any, name: str) -> float:
        return float(state.findtext(name))

    return {
        obstacle.attrib["id"]: {
            ticks * int(number(state, "time/exact")): complex(
                number(state, "position//x"), number(state, "position//y")
            )
            for state in (obstacle.find("initialState"), *obstacle.findall("trajectory/state"))
        }
        for obstacle in (*root.findall("dynamicObstacle"), *root.findall("obstacle"))
    }


@jax.jit(static_argnames="steps")
def _driven(env: jaxsim.Env, start: jaxsim.Start, steps: int) -> Any:
    def world(start: jaxsim.Start) -> Any:
        def step(state: jaxsim.State, _: None) -> tuple[jaxsim.State, Any]:
            after = env.step(state, env.recorded_action(state))[0]
            return after, (state.vehicles.x, state.vehicles.y, state.vehicles.present, state.replay)

        return jax.lax.scan(step, env.reset(jax.random.key(0), start)[0], length=steps)[1]

    return jax.vmap(world)(start)


def errors(files: list[Path], **options: Any) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each file, the metres from its positions: of the replayed, and of each driven track."""
    env = jaxsim.make(files, dt=DT, ends=NO_ENDINGS, sensors=[], **options)
    truths = [file_positions(path) for path in files]
    worlds = np.array([(m, n) for m, ids in enumerate(env.track_ids) for n in range(len(ids))])
    steps = 1 + max(max(track) for truth in truths for track in truth.values())
    start = jaxsim.Start(map=worlds[:, 0].astype(np.int32), track=worlds[:, 1:].astype(np.int32))
    x, y, present, replay = jax.device_get(_driven(env, start, steps))
    names = [id for ids in env.track_ids for id in ids]
    found: list[tuple[list[float], list[float]]] = [([], []) for _ in files]
    for world, map in enumerate(worlds[:, 0]):
        place = x[world] + 1j * y[world] + np.complex128(complex(*env.road.origins[map]))
        track, begin = np.c_[replay.track[world], replay.shown[world]], replay.begin[world, 0]
        own: list[float] = []
        for step, row in zip(*np.nonzero(present[world]), strict=True):
            if (truth := truths[map][names[track[step, row]]].get(begin + step)) is not None:
                (found[map][0] if row else own).append(abs(place[step, row] - truth))
        assert len(own) == len(truths[map][names[world]])
        found[map][1].append(max(own))
    return [(np.array(replayed), np.array(driven)) for replayed, driven in found]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--action", default="continuous")
    parser.add_argument("--dynamics", default="friction-circle")
    options = parser.parse_args()
    results = errors(options.files, action=options.action, dynamics=options.dynamics)
    for path, (replayed, driven) in zip(options.files, results, strict=True):
        print(
            f"{path.name}: {len(replayed)} replayed within {replayed.max() * 1e3:.2f} mm; "
            f"{len(driven)} tracks driven within {driven.max():.2f} m, "
            f"half within {np.median(driven):.2f} m"
        )


if __name__ == "__main__":
    main()
