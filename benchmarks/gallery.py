"""Draws the pictures of docs/scenarios.md, and with --clips, a clip of each scenario.

python -m benchmarks.gallery [SCENARIO ...] [--clips FOLDER]
"""

import argparse
from operator import itemgetter
from pathlib import Path

import jax
from PIL import Image

import jaxsim
from jaxsim import viz
from jaxsim.training.watching import record

PICTURES = Path(__file__).parents[1] / "docs" / "pictures"
# The step to show, the centre (None follows the agent), pixels for each metre, and the height.
VIEWS: dict[str, tuple[int, tuple[float, float] | None, float, int]] = {
    "highway": (100, None, 4.0, 140),
    "merge": (100, (310, -5), 3.2, 160),
    "intersection": (150, (0, -15), 3.2, 320),
    "signals": (150, (0, 0), 3.6, 320),
    "roundabout": (150, (0, -10), 3.0, 320),
    "platoon": (200, None, 3.2, 140),
    "town": (100, (0, 0), 1.5, 560),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", default=list(VIEWS))
    parser.add_argument("--clips", type=Path)
    options = parser.parse_args()
    for name in options.scenarios:
        env, (step, centre, scale, height) = jaxsim.make(name, sensors=[]), VIEWS[name]
        states, path = record(env, "autopilot"), PICTURES / f"{name}.png"
        state = jax.tree.map(itemgetter(step), states)
        viz.save_state_picture(
            env.road, state, path, centre=centre, size=(560, height), scale=scale
        )
        Image.open(path).quantize(128, Image.Quantize.FASTOCTREE).save(path, optimize=True)
        if options.clips:
            viz.save_clip(env.road, states, options.clips / f"{name}.gif")


if __name__ == "__main__":
    main()
