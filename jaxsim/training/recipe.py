"""A training recipe: a scenario, a network, and how to train it."""

import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple

import jax.numpy as jnp
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from jaxsim import config
from jaxsim.arrays import Scalar, as_array
from jaxsim.config import Settings
from jaxsim.envs.scenario import FILE_KEYS, relative_to
from jaxsim.errors import InputError, unknown_name
from jaxsim.training.blueprint import NetworkSettings

VERSION = 1
FILE_NAME = "recipe.toml"  # in a run folder


class PPOSettings(Settings):
    rollout_steps: PositiveInt = 32
    epochs: PositiveInt = 2
    minibatches: PositiveInt = 8
    learning_rate: PositiveFloat = 1e-3  # falls steadily to zero
    discount: float = Field(default=0.98, ge=0, le=1)
    gae_lambda: float = Field(default=0.9, ge=0, le=1)
    clip: PositiveFloat = 0.2
    entropy_weight: NonNegativeFloat = 0.01
    value_weight: NonNegativeFloat = 0.5
    max_gradient_norm: PositiveFloat = 0.5


class CloningSettings(Settings):
    teacher: Literal["autopilot", "recording"] = "autopilot"
    own_share: float = Field(default=0.5, ge=0, le=1)  # of steps, on which the pupil drives


class BraxSettings(Settings):
    reward_scaling: PositiveFloat = 0.1  # its critic does not scale returns itself


class Hyperparameters(NamedTuple):
    """The settings that are traced, so that changing one compiles nothing."""

    updates: Scalar  # over which the learning rate falls to zero
    learning_rate: Scalar
    discount: Scalar
    gae_lambda: Scalar
    clip: Scalar
    entropy_weight: Scalar
    value_weight: Scalar
    max_gradient_norm: Scalar
    own_share: Scalar


class Recipe(Settings):
    version: int = VERSION
    scenario: str
    env: dict[str, Any] = Field(default_factory=dict)  # overrides of the scenario
    trainer: Literal["ppo", "cloning", "brax"] = "ppo"
    initial_policy: str | None = None  # to go on from: a run, a file or a shipped name
    seed: int = Field(default=0, ge=0, lt=1 << 31)
    steps: PositiveInt = 6_000_000  # agent-steps, rounded up to whole updates
    num_envs: PositiveInt = 256  # in all, over every device
    devices: PositiveInt | None = None  # None for all
    checkpoint_seconds: NonNegativeFloat = 60.0
    network: NetworkSettings = NetworkSettings()
    ppo: PPOSettings = PPOSettings()
    cloning: CloningSettings = CloningSettings()
    brax: BraxSettings = BraxSettings()

    def steps_in_an_update(self, agents: int) -> int:
        return self.num_envs * agents * self.ppo.rollout_steps

    def updates(self, agents: int) -> int:
        return math.ceil(self.steps / self.steps_in_an_update(agents))

    def hyperparameters(self, updates: int, changes: Mapping[str, Any]) -> Hyperparameters:
        names = Hyperparameters._fields[1:]
        for name in sorted(changes.keys() - names):
            raise unknown_name("hyperparameter", name, names)
        values = {"updates": updates, **vars(self.ppo), **vars(self.cloning), **changes}
        return Hyperparameters(
            *(as_array(name, values[name], jnp.float32, ()) for name in Hyperparameters._fields)
        )


def load_recipe(source: str | os.PathLike[str], /, **overrides: Any) -> Recipe:
    """From a built-in name, a `.toml` file or a run folder. Keywords override its keys."""
    path, builtin = Path(source).expanduser(), config.shipped("training")
    if source not in builtin and (path / FILE_NAME).is_file():
        path /= FILE_NAME
    elif config.is_bare_name(source):
        if source not in builtin:
            raise unknown_name("recipe", source, builtin)
        path = builtin[str(source)]
    values = config.read_toml(path)
    scenario, env = values.get("scenario"), values.get("env")
    if isinstance(scenario, str) and Path(scenario).suffix:
        values["scenario"] = str((path.parent / Path(scenario).expanduser()).resolve())
    if isinstance(initial := values.get("initial_policy"), str):
        values["initial_policy"] = relative_to(path.parent, initial)
    if isinstance(env, dict):
        env |= {key: relative_to(path.parent, env[key]) for key in FILE_KEYS if key in env}
    try:
        config.check_version(values, VERSION)
        return config.checked(Recipe, config.merged(values, overrides))
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
