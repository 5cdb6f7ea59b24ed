"""The settings of a training recipe, how it is loaded, and the env that a policy learnt in."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

import jax.numpy as jnp
from pydantic import (
    AfterValidator,
    Field,
    NonNegativeFloat,
    PlainSerializer,
    PositiveInt,
    TypeAdapter,
    model_validator,
)

from jaxsim import config
from jaxsim.config import Settings
from jaxsim.envs import Env
from jaxsim.envs.env import build_env
from jaxsim.errors import InputError, unknown_name
from jaxsim.files import FileName, as_path
from jaxsim.ops import Scalar, as_array
from jaxsim.own_parts import Own, OwnPart, is_reference, make_missing_error
from jaxsim.policies import run_layout
from jaxsim.policies.policy import find_policy_file, list_shipped, locate_policy, read_specs
from jaxsim.policies.spec import NetworkSettings
from jaxsim.scenario.defaults import drop_replaced_traffic
from jaxsim.scenario.own import find_own_parts, refuse_unasked
from jaxsim.scenario.reading import load_scenario, locate_files, read_keys
from jaxsim.scenario.refitting import build_refitted
from jaxsim.scenario.schema import Scenario, resolve_paths
from jaxsim.scenario.seating import equip_groups

VERSION = 1
TRAINING_ENV = "training_env"  # more overrides, which a shipped policy is not scored with
MOST_COUNT = (1 << 31) - 1  # of anything that is counted on the device

Count = Annotated[int, Field(ge=1, le=MOST_COUNT)]
Precision = Literal["float32", "bfloat16"]
Share = Annotated[float, Field(ge=0, le=1)]
Weight = Annotated[float, Field(ge=0, le=1e6)]
Positive = Annotated[float, Field(gt=0, le=1e6)]
TRAINERS = ("ppo", "sac", "cloning", "brax")


def _check_trainer(given: Any) -> Any:
    if isinstance(given, str) and not is_reference(given):
        if given not in TRAINERS:
            raise unknown_name("trainer", given, TRAINERS)
        return given
    return TypeAdapter(Own).validate_python(given)


def _check_optimiser(given: Any) -> Any:
    is_muon = isinstance(given, str) and given == "muon"
    return given if is_muon else TypeAdapter(Own).validate_python(given)


Trainer = Annotated[Any, AfterValidator(_check_trainer), PlainSerializer(str)]
Optimiser = Annotated[
    Any, AfterValidator(_check_optimiser), PlainSerializer(lambda x: x and str(x))
]


class PPOSettings(Settings):
    """The `[ppo]` table of a recipe. The other trainers take their sizes and rates from it too."""

    rollout_steps: int = Field(default=32, ge=1, le=1 << 20)
    epochs: int = Field(default=2, ge=1, le=1000)
    minibatches: int = Field(default=8, ge=1, le=1 << 20)
    learning_rate: float = Field(default=1e-3, gt=0, le=1)  # falls steadily to zero
    discount: Share = 0.98
    gae_lambda: Share = 0.9
    clip: Positive = 0.2
    entropy_weight: Weight = 0.01
    value_weight: Weight = 0.5
    max_gradient_norm: Positive = 0.5
    advantage_filter: float = Field(default=0.0, ge=0, lt=1)  # the share of samples to drop
    reference: str | None = None  # a run, file or shipped policy to stay near
    kl_weight: Weight = 0.0  # of the divergence from it
    teacher_weight: Weight = 0.0  # of the loss of cloning `cloning.teacher` at the same time
    float_teacher_weight: Weight = 0.0  # if set, the floats of an action learn only by that loss

    @model_validator(mode="after")
    def _takes_effect(self) -> Self:
        if 0 < self.advantage_filter * self.minibatches <= 0.5 or (
            self.advantage_filter and self.minibatches == 1
        ):
            raise ValueError("advantage_filter drops whole minibatches, so it needs more of them")
        if self.float_teacher_weight and self.kl_weight:
            raise ValueError("float_teacher_weight does not go with a reference policy's kl_weight")
        return self


class SACSettings(Settings):
    """The `[sac]` table of a recipe."""

    buffer: Count = 500_000  # the agent-steps that are kept, over all devices
    batch_size: int = Field(default=256, ge=1, le=1 << 24)  # over all devices
    replay_ratio: float = Field(default=16.0, gt=0, le=1e4)  # samples learnt for each collected
    n_step: int = Field(default=5, ge=1, le=100)  # rewards that are summed before bootstrapping
    polyak: Share = 0.01  # how far the target network moves for each gradient step
    choice_entropy: Share = 0.3  # to aim for, as a share of the most that the branches allow
    float_std: float = Field(default=0.1, gt=0, le=1)  # to aim for, in halves of a float's range


class CloningSettings(Settings):
    """The `[cloning]` table of a recipe."""

    teacher: Literal["autopilot", "recording"] = "autopilot"
    own_share: Share = 0.5  # the share of steps on which the learner drives: 1 - β in DAgger
    balance: Share = 0.0  # 1 gives the teacher's rare choices as much weight as its common ones
    # The agent-steps of cloning that come before another trainer. PPO then stays near the clone.
    steps: int = Field(default=0, ge=0, le=10**15)
    learning_rate: float | None = Field(default=None, gt=0, le=1)  # by default, that of `[ppo]`


class BraxSettings(Settings):
    """The `[brax]` table of a recipe."""

    reward_scaling: Positive = 0.1  # its critic does not scale returns itself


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
    balance: Scalar
    kl_weight: Scalar
    teacher_weight: Scalar
    float_teacher_weight: Scalar


class Recipe(Settings):
    """A scenario, a network, and how to train it. `load_recipe` reads one."""

    version: int = Field(default=VERSION, ge=1, le=VERSION)
    scenario: str
    env: dict[str, Any] = Field(default_factory=dict)  # overrides of the scenario
    trainer: Trainer = "ppo"  # one of `TRAINERS`, or an `Algorithm`
    # "muon", one from optax, or a function from the learning rate to one. None is Adam.
    optimiser: Optimiser = None
    frozen: dict[str, str] = Field(default_factory=dict)  # the policy of each group that has one
    shared: tuple[tuple[str, ...], ...] = ()  # each set of groups that learns one network
    initial_policy: str | None = None  # the run, file or shipped policy to start from
    seed: int = Field(default=0, ge=0, lt=1 << 31)
    steps: int = Field(default=6_000_000, ge=1, le=10**15)  # agent-steps, rounded up to updates
    num_envs: Count = 256  # in all, over every device
    scale_up: bool = False  # an accelerator may run a multiple of `num_envs`: see `budget`
    precision: Precision = "float32"  # of the networks' layers; weights and worlds are float32
    devices: PositiveInt | None = None  # None for all
    checkpoint_seconds: NonNegativeFloat = 60.0
    pool_steps: Count = 512  # that each world takes in one pool of scenes, rounded up to updates
    # After so many steps the worlds start afresh, which under `respawn` they otherwise never do.
    world_steps: Count | None = None
    network: NetworkSettings = NetworkSettings()
    ppo: PPOSettings = PPOSettings()
    sac: SACSettings = SACSettings()
    cloning: CloningSettings = CloningSettings()
    brax: BraxSettings = BraxSettings()

    @model_validator(mode="after")
    def _has_reference(self) -> Self:
        if self.ppo.kl_weight and self.ppo.reference is None and not self.cloning.steps:
            raise ValueError("ppo: kl_weight needs a reference policy to stay near")
        return self

    @property
    def cloning_stage(self) -> "Recipe | None":
        """The recipe of the cloning that comes before this one's trainer, if any does."""
        if not self.cloning.steps or self.trainer == "cloning":
            return None
        seed = self.seed ^ 1  # so that it meets other scenes than the next stage does
        return self.model_copy(
            update={"trainer": "cloning", "steps": self.cloning.steps, "seed": seed}
        )

    def with_parts(self, network: Any = None, optimiser: Any = None) -> "Recipe":
        """Returns the recipe with any of these own parts, and refuses one that still lacks some."""
        changes: dict[str, Any] = (
            {} if optimiser is None else {"optimiser": OwnPart.load(optimiser)}
        )
        if network is not None:
            changes["network"] = dict(self.network) | {"encoder": OwnPart.load(network)}
        recipe = config.validate(Recipe, dict(self) | changes) if changes else self
        parts = (recipe.network.encoder, recipe.optimiser, recipe.trainer)
        for key, part in zip(("network", "optimiser", "trainer"), parts, strict=True):
            if isinstance(part, OwnPart) and part.value is None:
                raise make_missing_error(key, part.name)
        return recipe

    def hyperparameters(self, updates: int, changes: Mapping[str, Any]) -> Hyperparameters:
        """Returns the traced settings for a run of so many updates, with `changes` applied."""
        names = Hyperparameters._fields[1:]
        for name in sorted(changes.keys() - names):
            raise unknown_name("hyperparameter", name, names)
        values = {"updates": updates, **vars(self.cloning), **vars(self.ppo)}
        if self.trainer == "cloning" and self.cloning.learning_rate:
            values["learning_rate"] = self.cloning.learning_rate
        values |= changes
        return Hyperparameters(
            *(as_array(name, values[name], jnp.float32, ()) for name in Hyperparameters._fields)
        )


def load_recipe(source: FileName, /, **overrides: Any) -> Recipe:
    """Loads a recipe from a built-in name, a `.toml` file or a run folder.

    Keywords override its keys. A `num_envs` that is given here, or in the file, is exact unless
    `scale_up` is given with it. A run folder imports nothing, so pass its own parts again.
    """
    path, env = _find_recipe_file(source), overrides.get("env")
    is_stored = as_path(source) == path.parent or run_layout.is_run(path.parent)
    recipe = read_recipe(path, overrides, is_stored, source)
    with _naming(source):
        if is_stored:
            refuse_unasked(config.merge(read_keys(recipe.scenario, {})[0], recipe.env), env or {})
        scenario = read_scenario(recipe)
    if source in config.find_shipped("training") and _needs_signals(scenario, env):
        return recipe.model_copy(
            update={"env": config.merge(recipe.env, {"sensors": {"signal": {}}})}
        )
    return recipe


def load_env(policy: FileName, /, **overrides: Any) -> Env:
    """Builds the env of a run folder or shipped policy. Keywords are as in `jaxsim.make`."""
    scenario, settings = find_home(policy)
    if scenario is None:
        raise InputError(f"{policy} is neither a run folder nor a shipped policy, so it has no env")
    if config.is_toml(scenario) and find_policy_file(policy) not in list_shipped().values():
        with _naming(policy):
            refuse_unasked(read_keys(scenario, {})[0], overrides)
    env, file = build_refitted(build_env, scenario, settings, overrides), find_policy_file(policy)
    if not (stored := file.with_name(run_layout.RECIPE)).is_file() or not file.is_file():
        return env
    # In training, each frozen group had its policy's sensors and actions.
    frozen = read_recipe(stored, {}, True, stored).frozen
    specs = [x for x in read_specs(file) if x.group in frozen] if frozen else []
    return Env(equip_groups(env.model, specs))


def find_home(policy: FileName) -> tuple[str | Path | None, dict[str, Any]]:
    """Returns the scenario in which a policy was trained, or None, and the overrides of it.

    A shipped policy gets the `[env]` of its recipe, and not its `[training_env]`.
    """
    file = find_policy_file(policy)
    if file in list_shipped().values():
        recipe = _read_extended(file.with_suffix(".toml"))
        return recipe["scenario"], recipe.get("env", {})
    stored = file.parent / run_layout.SCENARIO
    return stored if run_layout.is_run(file.parent) or stored.is_file() else None, {}


def count_update_steps(recipe: Recipe, agents: int) -> int:
    """Returns the agent-steps in one update, with so many agents in each world."""
    return recipe.num_envs * agents * recipe.ppo.rollout_steps


def count_updates(recipe: Recipe, agents: int) -> int:
    """Returns the number of updates that covers the recipe's `steps`."""
    updates = math.ceil(recipe.steps / (size := count_update_steps(recipe, agents)))
    if max(updates, size) > MOST_COUNT:
        raise InputError(
            f"that is {updates:,} updates of {size:,} agent-steps, and neither can be over "
            f"{MOST_COUNT:,}; change steps, num_envs or ppo.rollout_steps"
        )
    return updates


def read_scenario(recipe: Recipe) -> Scenario:
    """Returns the recipe's scenario with its overrides. A fault in those is blamed on `env`."""
    if not isinstance(recipe, Recipe):
        raise InputError(f"give a recipe from load_recipe, not a {type(recipe).__name__}")
    try:
        return load_scenario(recipe.scenario, recipe.env)
    except InputError as error:
        if not find_own_parts(read_keys(recipe.scenario, {})[0]):
            load_scenario(recipe.scenario, {})  # raises if the fault is the scenario's own
        raise InputError(f"env: {str(error).removeprefix(f'{recipe.scenario}: ')}") from None


def _needs_signals(scenario: Scenario, given: Mapping[str, Any] | None) -> bool:
    """Says whether a recipe with no signal sensor has moved to a map where reds may fail it."""
    moved = given is not None and "map" in given and "sensors" not in given
    return moved and "waypoints" in scenario.sensors and "signal" not in scenario.sensors


def _find_recipe_file(source: FileName) -> Path:
    """Finds the file. A built-in name comes first, so that `--out quickstart` cannot hide it."""
    path, builtin = as_path(source), config.find_shipped("training")
    if source in builtin:
        return builtin[str(source)]
    if run_layout.is_run(path) or (path / run_layout.RECIPE).is_file():
        return path / run_layout.RECIPE
    if config.is_bare_name(source):
        raise unknown_name("recipe", source, builtin)
    return path


def _resolve_paths(values: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Returns a recipe's values with their paths, relative to `folder`, made absolute."""
    values = dict(values)
    if isinstance(name := values.get("scenario"), str) and name not in config.find_shipped("envs"):
        values["scenario"] = resolve_paths(folder, name)
    if "initial_policy" in values:
        values["initial_policy"] = locate_policy(folder, values["initial_policy"])
    if isinstance(ppo := values.get("ppo"), dict) and "reference" in ppo:
        values["ppo"] = ppo | {"reference": locate_policy(folder, ppo["reference"])}
    if isinstance(frozen := values.get("frozen"), dict):
        values["frozen"] = {group: locate_policy(folder, x) for group, x in frozen.items()}
    if isinstance(env := values.get("env"), dict):
        values["env"] = locate_files(env, folder)
    return values


def read_recipe(
    path: Path, overrides: Mapping[str, Any], is_stored: bool, name: FileName
) -> Recipe:
    """Reads a recipe but not its scenario. The own parts of a stored one stay mere names."""
    values, overrides = _spell_out(_read_extended(path)), _spell_out(overrides)
    if isinstance(values.get(TRAINING_ENV), dict) and isinstance(values.get("env", {}), dict):
        own, given = values.pop(TRAINING_ENV), overrides.get("env")
        # Its traffic is chosen for its own maps, and another may have no room or crossings for it.
        if not ("map" in own and isinstance(given, Mapping) and "map" in given):
            values["env"] = config.merge(values.get("env", {}), own)
    values.setdefault("scale_up", "num_envs" not in values)
    if "num_envs" in overrides:
        overrides.setdefault("scale_up", False)
    with _naming(name):
        config.check_version(values, VERSION)
        if isinstance(values.get("env"), dict) and isinstance(overrides.get("env"), Mapping):
            values["env"] = drop_replaced_traffic(values["env"], overrides["env"])
        values = _resolve_paths(values, path.parent)
        if is_stored:
            return config.validate(Recipe, config.merge(values, _import_parts(overrides)))
        return config.validate(Recipe, _import_parts(config.merge(values, overrides)))


def _read_extended(path: Path) -> dict[str, Any]:
    """Returns a file's keys, over those of the built-in recipe that it `extends`."""
    values, builtin = config.read_toml(path), config.find_shipped("training")
    if (base := values.pop("extends", None)) is None:
        return values
    if not isinstance(base, str) or base not in builtin:
        raise InputError(f"{path}: extends: {unknown_name('recipe', base, builtin)}")
    return config.merge(_read_extended(builtin[base]), values)


@contextmanager
def _naming(source: FileName) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{source}: {error}") from None


def _spell_out(values: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a recipe's keys with a `network` that is a module as the table's `encoder`."""
    network = values.get("network", {})
    is_module = isinstance(network, str) or callable(network)
    return {**values, "network": {"encoder": network}} if is_module else dict(values)


def _import_parts(values: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a recipe's keys with each part that is given as `module:name` imported."""
    found = dict(values)
    for key in ("trainer", "optimiser", "encoder"):
        if is_reference(found.get(key)):
            found[key] = OwnPart.load(found[key])
    if isinstance(found.get("network"), Mapping):
        found["network"] = _import_parts(found["network"])
    return found
