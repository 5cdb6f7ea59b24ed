"""Runs recorded cars, drawn traffic and respawning agents together, and counts who touches whom.

    python -m benchmarks.validation.mixed_traffic FILE... [--traffic 8] [--worlds 32] [--steps 2000]

The autopilot drives the agents. Contacts are found on the host, by geometry.
"""

import argparse
from collections import Counter
from typing import Any, NamedTuple

import jax
import numpy as np

import jaxsim
from benchmarks.validation.audit import FIELDS, overlaps


class Tally(NamedTuple):
    contacts: Counter[tuple[str, ...]]  # by the sources of the two road users
    drawn_km: float
    respawns: int  # episodes that began in a world that went on
    restarts: int  # of whole worlds
    recorded_share: float  # of the recorded cars' time, for which they kept to the recording


@jax.jit(static_argnames="steps")
def roll_out(batch: jaxsim.VecEnv, steps: int) -> dict[str, Any]:
    """Returns the fields of every vehicle, and some of each world, as `[steps, worlds, ...]`."""

    def step(state: jaxsim.State, _: None) -> tuple[jaxsim.State, dict[str, Any]]:
        state, ts = batch.step(state, batch.autopilot(state))
        seen = {name: getattr(state.vehicles, name) for name in (*FIELDS, "id")}
        return state, seen | {"first": ts.first, "tick": state.tick, "driven": state.replay.driven}

    return jax.lax.scan(step, batch.reset(jax.random.key(0))[0], length=steps)[1]


def count(env: jaxsim.Env, worlds: int, steps: int) -> Tally:
    """Runs an env that has tracks and drawn traffic, and tallies what happens in it."""
    seen = jax.device_get(roll_out(jaxsim.VecEnv(env, worlds), steps))
    layout = env.model.layout
    owners = np.full(layout.total, "agent", object)
    for name, _, _ in layout.sources:
        owners[layout.find_rows(name)] = name
    contacts: Counter[tuple[str, ...]] = Counter()
    for world in range(worlds):
        ids, track = seen["id"][:, world], {name: seen[name][:, world] for name in FIELDS}
        met = {(a, b, ids[step, a], ids[step, b]) for step, a, b in overlaps(track)}
        contacts.update(tuple(sorted(owners[[a, b]])) for a, b, _, _ in met)
    recorded = seen["active"][..., owners == "replay"]
    return Tally(
        contacts,
        drawn_km=(seen["speed"] * seen["active"])[..., owners == "drawn"].sum() * env.dt / 1000,
        respawns=seen["first"][seen["tick"] > 0].sum(),
        restarts=(seen["tick"] == 0).sum(),
        recorded_share=1 - seen["driven"][recorded].mean(),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+")
    for name, default in (("traffic", 8), ("worlds", 32), ("steps", 2000)):
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    for file in options.files:
        settings = {"num_agents": 2, "num_traffic": options.traffic, "respawn": True, "sensors": []}
        env = jaxsim.make(file, replay={"take_over": "any"}, **settings)
        print(file, count(env, options.worlds, options.steps), flush=True)


if __name__ == "__main__":
    main()
