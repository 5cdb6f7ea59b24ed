"""Writes a run's files, in an order that a kill at any point leaves fit to resume.

Over several hosts, all call the same methods, and the first one writes.
"""

import math
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import filelock

from jaxsim.errors import InputError
from jaxsim.files import FileName, as_path, remove_drafts, replacing, writing
from jaxsim.policies import run_layout
from jaxsim.policies.policy import Policy, read_specs
from jaxsim.policies.run_layout import CHECKPOINTS, LINES, MARK, PICTURE, POLICY, RECIPE, SCENARIO
from jaxsim.scenario.own import refuse_unasked
from jaxsim.scenario.reading import load_scenario
from jaxsim.sim.episodes import Row
from jaxsim.training.devices import run_on_first_host
from jaxsim.training.export import is_exported, name_models
from jaxsim.training.recipe import Recipe, read_recipe, read_scenario
from jaxsim.training.run import checkpoints, metrics_log
from jaxsim.training.run.checkpoints import Checkpoint
from jaxsim.training.run.inputs import RunInputs
from jaxsim.training.run.metrics_log import MetricsLog

WRITTEN = (MARK, RECIPE, SCENARIO, POLICY, CHECKPOINTS, LINES, PICTURE)
REDRAWN = 30.0  # seconds between pictures, which take longer than a checkpoint


def load_resumable(folder: FileName) -> Recipe | None:
    """Returns the stored recipe, if the folder holds a run with a checkpoint."""
    path = as_path(folder)
    has_begun = run_layout.is_run(path) and checkpoints.list_stored(path / CHECKPOINTS)
    return read_recipe(path / RECIPE, {}, True, path) if has_begun else None


def find_difference(folder: Path, recipe: Recipe) -> tuple[str, Any, Any] | None:
    """Returns a key in which a stored run differs from the recipe, with both values, or None."""
    given = RunInputs(recipe, read_scenario(recipe))
    return next(_load_inputs(folder, given).compare(given), None)


def _load_inputs(folder: Path, given: RunInputs) -> RunInputs:
    """Loads a run's settings as a recipe, which fills in any setting that a later release adds.

    The own parts that were `given` stand in for those that it names.
    """
    recipe = read_recipe(folder / RECIPE, {}, True, folder / RECIPE)
    refuse_unasked(recipe.env, {})  # a run folder has no `env`, unless somebody wrote one in
    return RunInputs(recipe, load_scenario(recipe.scenario, recipe.env, given.own_parts))


class RunFolder:
    """Writes a run. No file changes before the first row, so a failed start spares an older run."""

    def __init__(self, path: FileName, inputs: RunInputs) -> None:
        self.path, self._inputs = as_path(path), inputs
        self._held = ExitStack()
        self._log: MetricsLog | None = None
        self._drawn = -math.inf

    def claim(self, overwrite: bool, resume: bool) -> tuple[Path, Checkpoint] | None:
        """Takes the folder until `release`, and returns the checkpoint to resume from, if any."""
        run_on_first_host(lambda: self._claim(overwrite, resume))
        resumes = resume and checkpoints.list_stored(self.path / CHECKPOINTS)
        return checkpoints.load_latest(self.path / CHECKPOINTS) if resumes else None

    def release(self) -> None:
        """Unlocks the folder."""
        self._held.close()

    def resume(self, updates: int, policy: Policy) -> None:
        """Brings the metrics and the policy file into line with the checkpoint at `updates`."""

        def write() -> None:
            rows = [x for x in metrics_log.read_rows(self.path) if x["updates"] <= updates]
            self._begin(rows, afresh=False)
            policy.save(self.path / POLICY)

        run_on_first_host(write)

    def add(self, row: Row) -> None:
        """Logs a row of metrics. The first row of a new run clears away any older run."""
        run_on_first_host(lambda: self._open_log().add(row))

    def begin(self) -> None:
        """Writes the settings of a new run in place of any older run, if that is yet to be done."""
        run_on_first_host(self._open_log)

    def save(self, policy: Policy, checkpoint: Checkpoint | None = None) -> None:
        """Writes any checkpoint and then the policy, and redraws the curves if that is due."""

        def write() -> None:
            if checkpoint is not None:
                checkpoint.save(self.path / CHECKPOINTS)
            policy.save(self.path / POLICY)
            if time.monotonic() - self._drawn > REDRAWN:
                self._draw()

        run_on_first_host(write)

    def finish(self) -> None:
        """Draws the final curves."""
        run_on_first_host(self._draw)

    def _claim(self, overwrite: bool, resume: bool) -> None:
        held = [name for name in WRITTEN if (self.path / name).exists()]
        if held and not run_layout.is_run(self.path):
            raise InputError(
                f"{self.path} is no run folder, and its {held[0]} would be written over; "
                "choose another folder"
            )
        self._lock()
        if overwrite or not run_layout.is_run(self.path):
            return
        if not resume:
            raise InputError(
                f"{self.path} already holds a run; choose another folder, --resume or --overwrite"
            )
        if checkpoints.list_stored(self.path / CHECKPOINTS):
            self._check_same_run()
        elif (self.path / POLICY).exists():
            raise InputError(f"{self.path} holds a policy, but no checkpoint to resume from")

    def _lock(self) -> None:
        """Locks the folder. The system unlocks it when the process ends, even by a kill."""
        with writing(self.path), suppress(NotImplementedError):  # some file systems have no locks
            self.path.mkdir(parents=True, exist_ok=True)
            with suppress(filelock.Timeout):
                lock = filelock.FileLock(self.path / run_layout.LOCK, timeout=0)
                self._held.enter_context(lock)
                return
            raise InputError(f"another process is training in {self.path}")

    def _check_same_run(self) -> None:
        for key, old, new in _load_inputs(self.path, self._inputs).compare(self._inputs):
            raise InputError(
                f"{self.path} was trained with {key} = {old}, not {new}; "
                f"to go on with its own settings: jaxsim train {self.path} --resume"
            )

    def _clear(self) -> None:
        """Deletes an older run. Its newest checkpoint goes last, so it can resume until then."""
        older = reversed(checkpoints.list_stored(self.path / CHECKPOINTS))
        models = [(self.path / POLICY).with_suffix(".onnx")]
        with suppress(InputError):  # there may be no policy, or a damaged one
            models = name_models([x.group for x in read_specs(self.path / POLICY)], models[0])
        models = list(filter(is_exported, models))
        with writing(self.path):
            for path in (self.path / PICTURE, *models, self.path / POLICY, *older):
                path.unlink(missing_ok=True)

    def _begin(self, rows: list[Row], afresh: bool) -> MetricsLog:
        for folder in (self.path, self.path / CHECKPOINTS, self.path / run_layout.BOARD):
            remove_drafts(folder)
        with replacing(self.path / MARK) as draft:
            draft.write_bytes(run_layout.make_mark().encode())
        self._inputs.copy_files(self.path)  # first, since one may be the older run's policy
        if afresh:
            self._clear()
        self._inputs.write_settings(self.path)
        self._log = MetricsLog(self.path, rows)
        return self._log

    def _open_log(self) -> MetricsLog:
        return self._log or self._begin([], afresh=True)

    def _draw(self) -> None:
        if self._log is not None:
            self._log.draw()
        self._drawn = time.monotonic()
