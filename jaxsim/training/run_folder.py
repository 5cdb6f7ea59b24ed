"""The files of a training run. Over several hosts they share it, and the first one writes."""

import os
import shutil
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import jax
import tomli_w

from jaxsim.envs.scenario import Scenario, load_scenario
from jaxsim.errors import InputError
from jaxsim.files import replacing
from jaxsim.training import metrics_log
from jaxsim.training.checkpoints import Checkpoints, has_checkpoint
from jaxsim.training.devices import wait_for_all_hosts
from jaxsim.training.learner import Learner
from jaxsim.training.metrics_log import MetricsLog, Row
from jaxsim.training.policy import FILE_NAME as POLICY
from jaxsim.training.policy import Policy
from jaxsim.training.recipe import FILE_NAME as RECIPE
from jaxsim.training.recipe import Recipe, load_recipe

SCENARIO, CHECKPOINTS = "scenario.toml", "checkpoints"
FILES = (RECIPE, SCENARIO, POLICY, CHECKPOINTS, metrics_log.LINES, metrics_log.PICTURE)
FREE_TO_CHANGE = ("steps", "devices", "checkpoint_seconds")  # when a run is resumed


class RunFolder:
    """Nothing in it changes before the first row, so a failed start leaves an older run whole."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        recipe: Recipe,
        scenario: Scenario,
        overwrite: bool,
        resume: bool,
    ) -> None:
        self.path, self._texts = Path(path).expanduser(), _texts(recipe, scenario)
        self.resumes = resume and has_checkpoint(self.path / CHECKPOINTS)
        self.rows: list[Row] = []  # up to the checkpoint that it resumes from
        self._log: MetricsLog | None = None
        self._checkpoints: Checkpoints | None = None
        self._is_open = False
        if resume and not self.resumes and (self.path / POLICY).exists():
            raise InputError(f"{self.path} holds a policy, but no checkpoint to resume from")
        if held := [name for name in FILES if (self.path / name).exists() and not overwrite]:
            # With neither a checkpoint nor metrics, the files may be the user's own.
            if not (self.resumes or (resume and metrics_log.LINES in held)):
                raise InputError(
                    f"{self.path} already holds a run ({held[0]}); "
                    "choose another folder, --resume or --overwrite"
                )
            self._check_same_run()
        try:
            self.path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"{self.path}: cannot be written ({error.strerror})") from None

    def restored(self, fresh: Learner) -> Learner:
        learner = self._opened_checkpoints().restored(fresh)
        self.rows = metrics_log.rows_until(self.path, int(learner.updates))
        return learner

    def add(self, row: Row) -> None:
        if not self._is_open:
            self._is_open = True
            if jax.process_index() == 0:
                self._begin()
            wait_for_all_hosts()
        if self._log:
            self._log.add(row)

    def save(self, policy: Policy, learner: Learner | None = None) -> None:
        if learner is not None:
            self._opened_checkpoints().save(learner)
        if jax.process_index() == 0:
            policy.save(self.path / POLICY)
        if self._log:
            self._log.draw()

    def close(self) -> None:
        if self._log:
            self._log.close()

    def _begin(self) -> None:
        if not self.resumes:
            if (self.path / CHECKPOINTS).exists():
                shutil.rmtree(self.path / CHECKPOINTS)
            (self.path / POLICY).unlink(missing_ok=True)
        for name, text in self._texts.items():
            with replacing(self.path / name) as draft:
                draft.write_bytes(text.encode())
        self._log = MetricsLog(self.path, self.rows)

    def _opened_checkpoints(self) -> Checkpoints:
        self._checkpoints = self._checkpoints or Checkpoints(self.path / CHECKPOINTS)
        return self._checkpoints

    def _check_same_run(self) -> None:
        # Read and written again, so that a setting which a later release adds is no difference.
        recipe = load_recipe(self.path / RECIPE)
        stored = _texts(recipe, load_scenario(recipe.scenario, recipe.env))
        for name, text in self._texts.items():
            old, new = (dict(_settings(tomllib.loads(x))) for x in (stored[name], text))
            for key in sorted((old.keys() | new.keys()) - set(FREE_TO_CHANGE)):
                if old.get(key) != new.get(key):
                    raise InputError(
                        f"{self.path} was trained with {key} = {old.get(key)}, not "
                        f"{new.get(key)}; to go on with its own settings: "
                        f"jaxsim train {self.path} --resume"
                    )


def _texts(recipe: Recipe, scenario: Scenario) -> dict[str, str]:
    try:
        described = scenario.as_toml()
    except InputError as error:
        raise InputError(f"{error}; train without `out`, and call policy.save(path)") from None
    settings = recipe.model_dump(exclude={"env"}, exclude_none=True) | {"scenario": SCENARIO}
    return {SCENARIO: described, RECIPE: tomli_w.dumps(settings)}


def _settings(table: Mapping[str, Any], within: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if isinstance(value, Mapping):
            yield from _settings(value, f"{within}{key}.")
        else:
            yield within + key, value
