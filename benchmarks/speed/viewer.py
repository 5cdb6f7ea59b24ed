"""Times the replay page in headless Chromium, and the writing of clips. It keeps screenshots.

python -m benchmarks.speed.viewer MAP --out FOLDER
"""

import argparse
import time
from pathlib import Path
from typing import Any

import numpy as np

import jaxsim
from benchmarks.browser import chromium, opened
from jaxsim import training, viz

FRAME_TIMES = """() => new Promise((done) => {
    const times = [];
    const note = (now) => times.push(now) < 240 ? requestAnimationFrame(note) : done(times);
    requestAnimationFrame(note);
})"""


def smoothness(page: Any) -> str:
    page.locator("#scrub").fill("100")
    page.click("#play")
    gaps = np.diff(page.evaluate(FRAME_TIMES))
    page.click("#play")
    return f"{1000 / gaps.mean():.0f} frames a second, 95% within {np.quantile(gaps, 0.95):.0f} ms"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("map")
    parser.add_argument("--agents", type=int, default=20)
    parser.add_argument("--traffic", type=int, default=80)
    parser.add_argument("--out", type=Path, required=True)
    options = parser.parse_args()
    cars = {"num_agents": options.agents, "num_traffic": options.traffic}
    env = jaxsim.make(options.map, **cars, mission={"goal": "random", "endless": True})
    rollout, folder = training.record(env, "autopilot"), options.out.resolve()
    for ending in ("html", "gif", "mp4"):
        began, path = time.perf_counter(), folder / f"replay.{ending}"
        viz.save_replay(rollout, path)
        ratio = len(rollout) * env.dt / (time.perf_counter() - began)
        print(f"{ending}: {path.stat().st_size / 1e6:.1f} MB, written at {ratio:.0f}× real time")
    with chromium() as browser:
        page, faults = opened(browser, folder / "replay.html", (1280, 720))
        page.wait_for_selector("body[data-episode]")
        for view, clicks in {
            "following": [],
            "following-from-afar": ["#zoom-out"] * 3,
            "whole-map": ["#fit"],
        }.items():
            for button in clicks:
                page.click(button)
            if view == "whole-map":
                page.keyboard.press("Escape")
            print(f"{view}: {smoothness(page)}")
            page.screenshot(path=folder / f"{view}.png")
        print("faults:", faults)


if __name__ == "__main__":
    main()
