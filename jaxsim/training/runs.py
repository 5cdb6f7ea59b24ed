"""Trains a recipe, and keeps what came of it in a run folder."""

import json
import math
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np
import tomli_w

from jaxsim.envs import VecEnv
from jaxsim.envs.factory import build
from jaxsim.envs.scenario import Scenario, load_scenario
from jaxsim.errors import InputError
from jaxsim.training.episodes import Episodes
from jaxsim.training.policy import FILE_NAME, Policy
from jaxsim.training.ppo import PPO
from jaxsim.training.recipe import Recipe

RECIPE, SCENARIO, METRICS = "recipe.toml", "scenario.toml", "metrics.jsonl"
MOST_CHUNKS = 50  # the host hears from the device this often in a run

Progress = Callable[[dict[str, Any]], None]


def train(
    recipe: Recipe,
    out: str | os.PathLike[str] | None = None,
    *,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Policy:
    """Trains with PPO. `progress` gets the metrics after each chunk of updates.

    With `out`, that folder holds the recipe, the metrics and the latest policy from then on.
    """
    folder = None if out is None else Path(out)
    if folder and not overwrite and any((folder / name).exists() for name in (FILE_NAME, METRICS)):
        raise InputError(f"{folder} already holds a run; choose another folder, or --overwrite")
    scenario = load_scenario(recipe.scenario, recipe.env)
    batch = VecEnv(build(scenario), recipe.num_envs)
    if not batch.observation_spec:
        raise InputError(
            "the scenario has no sensors, so a policy would have nothing to learn from"
        )
    texts = _prepare(folder, recipe, scenario) if folder else {}

    per_update = recipe.num_envs * batch.env.num_agents * recipe.ppo.rollout_steps
    updates = math.ceil(recipe.steps / per_update)
    per_chunk = math.ceil(updates / MOST_CHUNKS)
    chunks = math.ceil(updates / per_chunk)
    ppo = PPO(recipe.ppo, recipe.network.hidden, chunks * per_chunk)

    began, steps = time.monotonic(), 0
    learner = ppo.start(batch, jax.random.key(recipe.seed))
    for chunk in range(1, chunks + 1):
        learner, metrics = ppo.run(batch, learner, per_chunk)
        row = _summary(jax.device_get(metrics))
        steps += row.pop("agent_steps")
        row = {
            "progress": chunk / chunks,
            "agent_steps": steps,
            "seconds": time.monotonic() - began,
        } | row
        if not math.isfinite(row["policy_loss"] + row["value_loss"]):
            raise InputError(
                f"the loss is not finite after {steps} steps; check the reward terms, the sensors "
                "and the learning rate"
            )
        if folder:
            learner.policy.save(folder / FILE_NAME)
            # Only now, so that a run that fails to start leaves an older one whole.
            for name, text in texts.items() if chunk == 1 else ():
                (folder / name).write_text(text, encoding="utf-8")
            with (folder / METRICS).open("a", encoding="utf-8") as file:
                print(json.dumps(row), file=file)
        if progress:
            progress(row)
    return learner.policy


def _summary(metrics: dict[str, np.ndarray]) -> dict[str, Any]:
    """One row for a chunk. An episode score is None if no episode ended in it."""
    row: dict[str, Any] = {
        name: int(metrics.pop(name).sum(dtype=np.int64)) for name in ("agent_steps", "episodes")
    }
    for name in jax.eval_shape(lambda: Episodes.begun(()).scores()):
        total = float(metrics.pop(name).sum())
        row[name] = total / row["episodes"] if row["episodes"] else None
    return row | {name: float(values.mean()) for name, values in metrics.items()}


def _prepare(folder: Path, recipe: Recipe, scenario: Scenario) -> dict[str, str]:
    """Makes the folder, and gives the text that each of its files starts with."""
    try:
        texts = {SCENARIO: scenario.as_toml(), METRICS: ""}
    except InputError as error:
        raise InputError(f"{error}; train without `out`, and call policy.save(path)") from None
    texts[RECIPE] = tomli_w.dumps(recipe.model_dump(exclude={"env"}) | {"scenario": SCENARIO})
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{folder}: cannot be written ({error.strerror})") from None
    return texts
