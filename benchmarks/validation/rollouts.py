"""Records rollouts that cover every traffic source, or compares them with recorded ones.

    PYTHONPATH=OTHER_CHECKOUT python benchmarks/validation/rollouts.py record FOLDER [NAME...]
    python benchmarks/validation/rollouts.py compare FOLDER [NAME...]

It shows that a change meant to keep behaviour did so, bit for bit. It uses only the public API, so
it runs on any checkout. It keeps to AVX, whose lack of a fused multiply-add makes rounding the
same however XLA fuses the program.
"""

import argparse
import os
import sys
from pathlib import Path
from typing import Any

import jax
import numpy as np

import jaxsim

TESTS = Path(__file__).resolve().parents[2] / "tests" / "maps"
SAMPLES, SUMO = TESTS / "samples", TESTS / "faults" / "sumo"
US101 = TESTS.parents[2] / "shared" / "maps" / "commonroad" / "USA_US101-4_1_T-1.xml"
WORLDS, STEPS = 4, 300
ZONES = {"agents": 2, "zones": [{"centre": (0, 0), "radius": 60}]}
GROUPS = {"trucks": {"count": 2, "action": "follow"}, "cars": {"count": 2, "dynamics": "dynamic"}}
CASES: dict[str, tuple[Any, dict[str, Any]]] = {
    "agents": ("figure-eight", {"num_agents": 6, "respawn": True, "max_steps": 70}),
    "drawn": ("merge", {"max_steps": 120, "reward": {"route_lane": 1.0}}),
    "pedestrians": ("signals", {"max_steps": 200}),
    "radius": ("town", {"num_agents": 2, "respawn": True, "traffic": {"radius": 160}}),
    "maps": (["loop", "straight"], {"num_traffic": 8, "max_steps": 50}),
    "groups": ("loop", {"groups": GROUPS, "entities": True, "max_steps": 60}),
    "handover": ("intersection", {"num_agents": 3, "handover": ZONES, "max_steps": 150}),
    "staggered": ("roundabout", {"num_agents": 4, "handover": ZONES, "decision_period": 2}),
    "demand": (SUMO / "nema.sumocfg", {"max_steps": 250}),
    "demand-handover": (SUMO / "nema.sumocfg", {"num_agents": 3, "handover": ZONES}),
    "speed-signs": (SUMO / "speed_sign.sumocfg", {"dt": 0.5, "respawn": True}),
    "problems": (SAMPLES / "commonroad.xml", {}),
    "tracks": (US101, {"num_agents": 3, "replay": {"take_over": "any"}, "decision_period": 2}),
    "reactive": (US101, {"num_agents": 2, "replay": {"take_over": "any", "reactive": 20}}),
}


def roll_out(name: str) -> dict[str, np.ndarray]:
    """Returns every vehicle and time step of a case, by name, as the autopilot drives it."""
    source, settings = CASES[name]
    batch: Any = jaxsim.VecEnv(jaxsim.make(source, **settings), WORLDS)
    batch = jaxsim.Staggered(batch) if name == "staggered" else batch

    @jax.jit
    def run(batch: Any) -> Any:
        def step(state: Any, _: None) -> Any:
            state, ts = batch.step(state, batch.autopilot(state))
            world = getattr(state, "worlds", state)
            seen = {"vehicles": world.vehicles, "signals": world.signals, "ts": ts}
            if world.replay is not None:
                seen["displacement"] = world.replay.displacement
            if world.demand is not None:
                seen["demand"] = (world.demand.departed, world.demand.travel_time)
            return state, seen

        return jax.lax.scan(step, batch.reset(jax.random.key(0))[0], length=STEPS)[1]

    leaves = jax.tree.leaves_with_path(run(batch))
    return {jax.tree_util.keystr(path): np.asarray(x) for path, x in leaves}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["record", "compare"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=list(CASES))
    options, differs = parser.parse_args(), False
    os.environ["XLA_FLAGS"] = (
        "--xla_cpu_use_fusion_emitters=false --xla_backend_optimization_level=0 "
        "--xla_llvm_disable_expensive_passes=true --xla_cpu_max_isa=AVX"
    )
    options.folder.mkdir(parents=True, exist_ok=True)
    for name in options.names:
        found: dict[str, Any] = roll_out(name)
        if options.action == "record":
            np.savez(options.folder / name, **found)
            starts = found["['ts'].first"].sum()
            print(f"{name}: {starts} episodes began after the reset", flush=True)
            continue
        with np.load(options.folder / f"{name}.npz") as stored:
            changed = [key for key in stored if not np.array_equal(stored[key], found.get(key, ()))]
            print(
                f"{name}: {len(changed)} of {len(stored)} arrays differ", *changed[:3], flush=True
            )
        differs |= bool(changed)
    sys.exit(differs)


if __name__ == "__main__":
    main()
