"""Draws the pictures of the scenarios and the README, and with --clips, a clip of each scenario.

python -m benchmarks.gallery [SCENARIO ...] [--clips FOLDER]
"""

import argparse
import tempfile
from pathlib import Path

from PIL import Image

import jaxsim
from benchmarks.browser import chromium, opened
from jaxsim import viz
from jaxsim.training import record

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


def draw_page() -> None:
    env = jaxsim.make("town", num_traffic=100, sensors=[])
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        viz.save_replay(record(env, "autopilot", seed=3), file := Path(folder) / "town.html")
        page, _ = opened(browser, file, (1000, 520))
        page.wait_for_selector("body[data-episode]")
        page.locator("#scrub").fill("150")
        page.click("#zoom-out")
        page.locator("#zoom-out").blur()
        page.screenshot(path=PICTURES / "page.png")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", default=[*VIEWS, "page"])
    parser.add_argument("--clips", type=Path)
    options = parser.parse_args()
    if "page" in options.scenarios:
        draw_page()
    for name in (x for x in options.scenarios if x != "page"):
        env, (step, centre, scale, height) = jaxsim.make(name, sensors=[]), VIEWS[name]
        rollout = record(env, "autopilot")
        view = viz.render(
            env.road, rollout.state(step), centre=centre, size=(560, height), scale=scale
        )
        picture = Image.fromarray(view).quantize(128, Image.Quantize.FASTOCTREE)
        picture.save(PICTURES / f"{name}.png", optimize=True)
        if options.clips:
            viz.save_replay(rollout, options.clips / f"{name}.gif")


if __name__ == "__main__":
    main()
