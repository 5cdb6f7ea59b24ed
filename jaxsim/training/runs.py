"""Trains a recipe from the host: chunks of updates, with metrics and checkpoints between them."""

import math
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import jax
import numpy as np

from jaxsim.envs import Env
from jaxsim.envs.episodes import SCORES
from jaxsim.envs.factory import build
from jaxsim.envs.scenario import load_scenario
from jaxsim.errors import InputError
from jaxsim.training.devices import on_any_host
from jaxsim.training.learner import Loop, initial_policy
from jaxsim.training.metrics_log import Row
from jaxsim.training.policy import Policy
from jaxsim.training.recipe import Recipe
from jaxsim.training.run_folder import RunFolder

FEWEST_CHUNKS = 50  # for a smooth curve
LONGEST_CHUNK = 500_000  # agent-steps, so that Ctrl-C is soon heard

Progress = Callable[[Row], None]


def train(
    recipe: Recipe,
    out: str | os.PathLike[str] | None = None,
    *,
    overwrite: bool = False,
    resume: bool = False,
    progress: Progress | None = None,
) -> Policy:
    """`progress` gets the metrics after each chunk of updates, and `out` names a run folder.

    `resume` goes on from that folder's last checkpoint, or starts the run if it has not begun.
    """
    if resume and (overwrite or out is None):
        raise InputError("resume needs a run folder, and does not go with overwrite")
    if resume and recipe.trainer == "brax":
        raise InputError("brax's loop does not give up its state, so it cannot be resumed")
    if recipe.initial_policy and recipe.trainer == "brax":
        raise InputError("brax's loop cannot go on from an initial_policy")
    scenario = load_scenario(recipe.scenario, recipe.env)
    folder = None if out is None else RunFolder(out, recipe, scenario, overwrite, resume)
    env, run = build(scenario), _Run(recipe, folder, progress)
    try:
        return run.with_brax(env) if recipe.trainer == "brax" else run.with_own_loop(env)
    finally:
        if folder:
            folder.close()


class _Run:
    def __init__(self, recipe: Recipe, folder: RunFolder | None, progress: Progress | None) -> None:
        self._recipe, self._folder, self._progress = recipe, folder, progress
        self._began, self._steps = time.monotonic(), 0

    def with_own_loop(self, env: Env) -> Policy:
        recipe, folder, loop = self._recipe, self._folder, Loop.of(self._recipe, env)
        updates, size = recipe.updates(env.num_agents), recipe.steps_in_an_update(env.num_agents)
        chunk = max(1, min(updates // FEWEST_CHUNKS, LONGEST_CHUNK // size))
        initial = None if folder and folder.resumes else initial_policy(recipe, env)
        given = (env, recipe.hyperparameters(updates, {}), initial)
        env, hyper, initial = loop.devices.copied_to_all(given)
        learner = loop.start(env, jax.random.key(recipe.seed), initial)
        if folder and folder.resumes:
            learner = folder.restored(learner)
            folder.save(learner.policy)  # a kill may have come between the two
            for last in folder.rows[-1:]:
                self._began, self._steps = self._began - last["seconds"], last["agent_steps"]

        saved = -math.inf
        with _held_interrupt(folder is not None) as interrupt:
            while (done := int(learner.updates)) < updates:
                count = min(chunk, updates - done)
                learner, sums = loop.run(env, learner, hyper, np.int32(count))
                self._report(_means(jax.device_get(sums), count), done + count, updates)
                due = time.monotonic() - saved >= recipe.checkpoint_seconds
                due, stop = on_any_host(due or done + count == updates, interrupt.is_set())
                if folder and (due or stop):
                    folder.save(learner.policy, learner)
                    saved = time.monotonic()
                if folder and stop:
                    raise KeyboardInterrupt(
                        f"and saved; jaxsim train {folder.path} --resume goes on"
                    )
        return jax.device_put(jax.device_get(learner.policy))

    def with_brax(self, env: Env) -> Policy:
        from jaxsim.training.with_brax import train_with_brax

        def chunk_done(policy: Policy, metrics: Row, done: int, updates: int) -> None:
            self._report(metrics, done, updates)
            if self._folder:
                self._folder.save(policy)

        return train_with_brax(self._recipe, env, FEWEST_CHUNKS, chunk_done)

    def _report(self, metrics: Row, done: int, updates: int) -> None:
        self._steps += metrics.pop("agent_steps")
        if broken := [k for k, x in metrics.items() if x is not None and not math.isfinite(x)]:
            kept = " The last good checkpoint is kept." if self._folder else ""
            raise InputError(
                f"the {broken[0].replace('_', ' ')} is not finite after {self._steps:,} steps; "
                f"check the reward terms, the sensors and the learning rate.{kept}"
            )
        row = {"progress": done / updates, "updates": done, "agent_steps": self._steps}
        row |= {"seconds": time.monotonic() - self._began} | metrics
        if self._folder:
            self._folder.add(row)
        if self._progress:
            self._progress(row)


def _means(sums: dict[str, Any], updates: int) -> Row:
    """An episode's score is None if no episode ended."""
    counts = {name: int(sums.pop(name)) for name in ("agent_steps", "episodes")}
    ended = counts["episodes"]
    totals = {name: float(sums.pop(name)) for name in SCORES}
    scores = {name: total / ended if ended else None for name, total in totals.items()}
    losses = sorted(sums, key=lambda name: name.rpartition("/")[2] != "loss")
    return counts | {name: float(sums[name]) / updates for name in losses} | scores


@contextmanager
def _held_interrupt(wanted: bool) -> Iterator[threading.Event]:
    """A first Ctrl-C or SIGTERM only sets the event. A second acts as usual."""
    heard = threading.Event()
    can = wanted and threading.current_thread() is threading.main_thread()
    usual = {x: signal.getsignal(x) for x in (signal.SIGINT, signal.SIGTERM) if can}
    usual = {x: handler for x, handler in usual.items() if handler not in (None, signal.SIG_IGN)}

    def restore() -> None:
        for number, handler in usual.items():
            signal.signal(number, handler)

    def hear(*_: Any) -> None:
        heard.set()
        restore()

    for number in usual:
        signal.signal(number, hear)
    try:
        yield heard
    finally:
        restore()
