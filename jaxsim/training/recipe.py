"""A training recipe: a scenario, a network, and PPO's settings."""

import os
from pathlib import Path
from typing import Any, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from jaxsim import config
from jaxsim.config import Settings
from jaxsim.envs.scenario import FILE_KEYS, relative_to
from jaxsim.errors import InputError, unknown_name

VERSION = 1


class NetworkSettings(Settings):
    hidden: tuple[PositiveInt, ...] = (128, 128)  # for the actor, and again for the critic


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


class Recipe(Settings):
    version: int = VERSION
    scenario: str
    env: dict[str, Any] = Field(default_factory=dict)  # overrides of the scenario
    seed: int = Field(default=0, ge=0, lt=1 << 31)
    steps: PositiveInt = 6_000_000  # agent-steps, rounded up to whole updates
    num_envs: PositiveInt = 256
    network: NetworkSettings = NetworkSettings()
    ppo: PPOSettings = PPOSettings()

    @model_validator(mode="after")
    def _even_minibatches(self) -> Self:
        if self.num_envs * self.ppo.rollout_steps % self.ppo.minibatches:
            raise ValueError("ppo.minibatches must divide num_envs × ppo.rollout_steps")
        return self


def load_recipe(source: str | os.PathLike[str], /, **overrides: Any) -> Recipe:
    """From a built-in name or a `.toml` file. Keywords override its keys."""
    path = Path(source).expanduser()
    if config.is_bare_name(source):
        builtin = config.shipped("training")
        if source not in builtin:
            raise unknown_name("recipe", source, builtin)
        path = builtin[str(source)]
    values = config.read_toml(path)
    scenario, env = values.get("scenario"), values.get("env")
    if isinstance(scenario, str) and Path(scenario).suffix:
        values["scenario"] = str((path.parent / Path(scenario).expanduser()).resolve())
    if isinstance(env, dict):
        env |= {key: relative_to(path.parent, env[key]) for key in FILE_KEYS if key in env}
    try:
        config.check_version(values, VERSION)
        return config.checked(Recipe, config.merged(values, overrides))
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
