"""Prints SMARTS's steps for each CPU-second. `peers.py` runs it, with SMARTS's own Python 3.10.

One Laner agent on a three-lane loop, headless, with only `env.step` timed. The CPU time of the
SUMO server that SMARTS starts is left out, which favours SMARTS.
"""

import shutil
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import gymnasium
from smarts.core.agent_interface import AgentInterface, AgentType
from smarts.sstudio import gen_scenario, sstypes

STEPS = 400


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(sys.argv[1], Path(folder) / "map.net.xml")
        gen_scenario(sstypes.Scenario(), output_dir=folder)
        agents = {"car": AgentInterface.from_type(AgentType.Laner, max_episode_steps=None)}
        env: Any = gymnasium.make(
            "smarts.env:hiway-v1", scenarios=[folder], agent_interfaces=agents, headless=True
        )
        env.reset(seed=0)
        spent = 0.0
        for _ in range(STEPS):
            began = time.process_time()
            ended = env.step({"car": 0})[2]["__all__"]  # keep the lane
            spent += time.process_time() - began
            if ended:
                env.reset()
        env.close()
    print(STEPS / spent)


if __name__ == "__main__":
    main()
