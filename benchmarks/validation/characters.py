"""Trains one policy on ranges of reward weights, and plots how it drives as each weight changes.

python -m benchmarks.validation.characters [--steps N] [--out PICTURE]
"""

import argparse
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from matplotlib.figure import Figure

import jaxsim
from jaxsim import training

WORLDS, STEPS, SETTLING, POINTS = 64, 500, 150, 5
SIGHT, WANTED = 60.0, 3.0  # metres within which a leader counts, and seconds of headway


def find_gap(state: jaxsim.State) -> jax.Array:
    """Returns the metres from each agent to the vehicle ahead of it, or `SIGHT`."""
    own, others = state.agents, state.vehicles
    dx, dy = others.x[None] - own.x[:, None], others.y[None] - own.y[:, None]
    ahead = dx * jnp.cos(own.heading)[:, None] + dy * jnp.sin(own.heading)[:, None]
    gap = jnp.hypot(dx, dy) - (own.length[:, None] + others.length[None]) / 2
    return jnp.where((ahead > 1) & others.active[None], gap, SIGHT).min(axis=1, initial=SIGHT)


def tailgating(before: jaxsim.State, action: Any, after: jaxsim.State, events: Any) -> jax.Array:
    """Returns the square of the share by which the headway is short of `WANTED`."""
    return jnp.maximum(1 - find_gap(after) / (WANTED * jnp.maximum(after.agents.speed, 1)), 0) ** 2


def drag(before: jaxsim.State, action: Any, after: jaxsim.State, events: Any) -> jax.Array:
    """Returns a cost that grows with the square of the speed, so progress has a best speed."""
    return (after.agents.speed / 10) ** 2


RANGES = {"drag": [-1.0, -0.2], "tailgating": [-4.0, 0.0]}
SCENARIO: dict[str, Any] = {
    "map": "platoon",
    "num_traffic": 20,
    "driver": {"speed_factor": [0.5, 0.7]},
    "traffic": {"clearance": 30},
    "action": "lane-speed",
    "reward_terms": {"drag": drag, "tailgating": tailgating},
    "reward": RANGES,
    "sensors": {"reward_weights": {}, "neighbours": {"count": 2}, "waypoints": {"count": 4}},
}


@jax.jit
def drive(env: jaxsim.Env, policy: training.Policy) -> tuple[jax.Array, jax.Array]:
    """Returns the mean speed, and the median seconds of headway behind a leader."""
    batch = jaxsim.VecEnv(env, WORLDS)

    def step(now: Any, _: None) -> Any:
        state, ts = batch.step(now[0], policy.act(now[1]))
        return (state, ts), (state.agents.speed, jax.vmap(find_gap)(state), state.steps > SETTLING)

    speed, gap, counts = jax.lax.scan(step, batch.reset(jax.random.key(1)), length=STEPS)[1]
    headway = jnp.where(counts & (gap < SIGHT), gap / jnp.maximum(speed, 1), jnp.nan)
    return speed.mean(where=counts), jnp.nanmedian(headway)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=2_000_000)
    parser.add_argument("--out", default="characters.png")
    options = parser.parse_args()
    policy = training.train(training.load_recipe("quickstart", steps=options.steps, env=SCENARIO))
    env, figure = jaxsim.make("loop", **SCENARIO), Figure((8, 3), layout="constrained")
    panels = (("drag", 0, "mean speed (m/s)"), ("tailgating", 1, "median headway (s)"))
    for axes, (term, column, label) in zip(figure.subplots(1, 2), panels, strict=True):
        weights, found = np.linspace(RANGES[term][0], RANGES[term][1], POINTS), []
        for weight in weights:
            fixed = {name: bounds[1] for name, bounds in RANGES.items()} | {term: weight}
            found.append(drive(env.replace(params=env.params.replace(reward=fixed)), policy))
            print(f"{term} {weight:.2f}: {found[-1][0]:.1f} m/s, {found[-1][1]:.2f} s")
        axes.plot(weights, np.array(found)[:, column], "o-")
        axes.set(xlabel=f"weight of {term}", ylabel=label)
    figure.savefig(options.out, dpi=90)


if __name__ == "__main__":
    main()
