"""Trains each kind of network and trainer on a simple task, and gives the ends of its curve.

python -m benchmarks.validation.learning [ROUTE...]
"""

import argparse
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

import jaxsim
from jaxsim import training
from jaxsim.sensors import Feature
from jaxsim.vehicles import Vehicles

MIDDLING = 4.5  # metres of car
TEN_STEPS = {"max_steps": 10, "vehicle": {"length": [3.5, 5.5]}}
QUICK = {"rollout_steps": 11, "epochs": 4, "minibatches": 4, "learning_rate": 0.005}


@dataclass(frozen=True)
class Cue:
    """Tells whether the car is long, on the first step alone."""

    def spec(self) -> dict[str, Feature]:
        return {"long": Feature()}

    def observe(self, road: Any, state: jaxsim.State, index: Array, ego: Vehicles) -> dict:
        return {"long": jnp.where(state.steps[index] == 0, jnp.sign(ego.length - MIDDLING), 0)}


def obeys_the_cue(before: jaxsim.State, action: Array, after: jaxsim.State, events: Any) -> Array:
    """Long cars should speed up, and the others should not."""
    return (action[:, 0] > 3) == (before.agents.length > MIDDLING)


def picks_the_longest(before: jaxsim.State, action: Any, after: jaxsim.State, events: Any) -> Array:
    """Of the other cars. Their order in the observation says nothing about it."""
    (chosen, is_there), lengths = action["leader"].vehicle(before), before.vehicles.length
    others = jnp.where(jnp.eye(len(lengths), dtype=bool), 0, lengths[None])
    return is_there & (chosen.length == others.max(axis=1))


def only(term: Any) -> dict[str, Any]:
    """The return is the share of the ten steps on which `term` holds, and no event ends them."""
    nothing = dict.fromkeys(jaxsim.make("straight").params.reward, 0)
    ends = {"collision": False, "off_road": False}
    return {"reward_terms": {"task": term}, "reward": nothing | {"task": 0.1}, "ends": ends}


def remembering(recurrent: int) -> training.Recipe:
    sensors = {"cue": Cue(), "ego": False, "waypoints": False, "neighbours": False}
    return training.load_recipe(
        "straight",
        env=TEN_STEPS | only(obeys_the_cue) | {"sensors": sensors},
        steps=40_000,
        num_envs=64,
        network={"hidden": [16], "recurrent": recurrent},
        ppo=QUICK,
    )


def selecting() -> training.Recipe:
    sensors = {"neighbours": {"count": 3, "radius": 5000.0}, "waypoints": False}
    task = {"num_agents": 4, "action": "follow", "sensors": sensors, "entities": True}
    unused = dict.fromkeys(("pedestrians", "signal", "route", "segments"), False)
    return training.load_recipe(
        "straight",
        env=TEN_STEPS | only(picks_the_longest) | task | {"sensors": sensors | unused},
        steps=150_000,
        num_envs=64,
        network={"hidden": [16], "entity_width": 16},
        ppo=QUICK | {"discount": 0.0},
    )


ROUTES = {
    "entity": selecting,
    "recurrent": lambda: remembering(16),
    "no-memory": lambda: remembering(0),
    "camera": lambda: training.load_recipe("camera"),
    "cloning": lambda: training.load_recipe("cloning"),
    "brax": lambda: training.load_recipe(
        "quickstart", trainer="brax", steps=3_000_000, env={"action": "continuous"}
    ),
}


def curve_ends(recipe: training.Recipe) -> tuple[training.Policy, float, float, float]:
    """The mean return over the first and the last twentieth of the run, and its seconds."""
    rows: list[dict[str, Any]] = []
    policy = training.train(recipe, progress=rows.append)
    returns = [row["mean_return"] for row in rows if row["mean_return"] is not None]
    count = max(1, len(returns) // 20)
    return policy, np.mean(returns[:count]), np.mean(returns[-count:]), rows[-1]["seconds"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("routes", nargs="*", help=f"of {', '.join(ROUTES)}; by default, all")
    for name in parser.parse_args().routes or ROUTES:
        recipe = ROUTES[name]()
        policy, first, last, seconds = curve_ends(recipe)
        env = jaxsim.make(recipe.scenario, **recipe.env)
        scores = training.evaluate(env, policy, episodes=500, seed=1000)
        print(
            f"{name}: return {first:.2f} to {last:.2f} in {recipe.steps:,} steps and "
            f"{seconds:.0f} s; on new seeds {scores['mean_return']:.2f}, "
            f"success {scores['success_rate']:.1%}",
            flush=True,
        )


if __name__ == "__main__":
    main()
