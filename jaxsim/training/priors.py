"""The stored policies that a recipe names: to start from, to stay near, and to keep frozen."""

import json
from typing import NamedTuple

from jaxsim.envs import Env
from jaxsim.envs.env import build_env
from jaxsim.errors import InputError, unknown_name
from jaxsim.policies import fitting
from jaxsim.policies.policy import Actor, Policy, load_policy
from jaxsim.policies.spec import PolicySpec
from jaxsim.scenario import seating
from jaxsim.scenario.schema import Scenario
from jaxsim.sim.groups import Group
from jaxsim.training.recipe import Recipe


class Priors(NamedTuple):
    """Stored actors, each by the number of its group."""

    initial: dict[int, Actor]  # the frozen groups' among them
    reference: dict[int, Actor]


def build_training_env(recipe: Recipe, scenario: Scenario) -> Env:
    """Makes a scenario's env, in which each frozen group has its policy's sensors and actions."""
    env = build_env(scenario)
    specs = [actor.policy_spec for actor in load_frozen(recipe, env).values()]
    env = Env(seating.equip_groups(env.model, specs))
    for spec in specs:
        if (period := seating.find_period(spec, env.dt)) != env.decision_period:
            raise InputError(
                f"frozen.{spec.group} decides every {period} ticks, and in training all "
                f"groups decide together; set decision_period = {period}, or make it traffic.policy"
            )
    return env


def load_frozen(recipe: Recipe, env: Env) -> dict[int, Actor]:
    """Loads the actor of each group that does not learn."""
    names = list(env.groups)
    for name in sorted(recipe.frozen.keys() - names):
        raise unknown_name("group in frozen", name, names)
    return {names.index(k): _load_actor(recipe, x, k) for k, x in recipe.frozen.items()}


def make_specs(recipe: Recipe, env: Env) -> tuple[PolicySpec, ...]:
    """Returns each group's spec: a frozen group has its policy's, and the others the recipe's."""
    frozen = load_frozen(recipe, env)
    return tuple(
        frozen[n].policy_spec if n in frozen else fitting.make_spec(env.model, x, recipe.network)
        for n, x in enumerate(env.model.agent_groups)
    )


def load_priors(
    recipe: Recipe, env: Env, is_resumed: bool = False, clone: Policy | None = None
) -> Priors:
    """Loads the recipe's stored policies, and refuses one that does not suit its purpose.

    Args:
        clone: What its cloning stage gave. That is the start, and by default the reference.
    """
    priors = Priors(load_frozen(recipe, env), {})
    for number, group in enumerate(env.model.agent_groups):
        if number in priors.initial:
            continue
        if clone is not None:
            priors.initial[number] = clone.actors[number]
            if recipe.ppo.kl_weight and recipe.trainer == "ppo":
                priors.reference[number] = clone.actors[number]
        elif recipe.initial_policy is not None and not is_resumed:
            priors.initial[number] = _load_actor(recipe, recipe.initial_policy, group.name)
            _check_initial(recipe, env, group, priors.initial[number])
        if (source := recipe.ppo.reference) is not None and recipe.trainer == "ppo":
            actor = priors.reference[number] = _load_actor(recipe, source, group.name)
            fitting.check_group(actor.policy_spec, env.model, group)
            if actor.policy_spec.network.recurrent or actor.policy_spec.squashed:
                raise InputError(f"ppo.reference: {source} is recurrent, or was trained by brax")
    return priors


def _load_actor(recipe: Recipe, source: str, group: str | None) -> Actor:
    return load_policy(source, network=recipe.network.encoder).get_actor(group)


def _check_initial(recipe: Recipe, env: Env, group: Group, actor: Actor) -> None:
    """Refuses a policy to start from unless it is the network that the recipe builds."""
    source, old = recipe.initial_policy, actor.policy_spec
    fitting.check_group(old, env.model, group)
    if old.squashed:
        raise InputError(f"{source} was trained by brax, whose network is another")
    for key, value in old.network.model_dump().items():
        if getattr(old.network, key) != getattr(recipe.network, key):
            raise InputError(f"{source} needs network.{key} = {json.dumps(value)}")
    new = fitting.make_spec(env.model, group, recipe.network)
    if (old.vector, old.images, old.entities) != (new.vector, new.images, new.entities):
        cause = fitting.name_missing(old, new) or "the order of the sensors"
        raise InputError(f"{source} was trained on other observations; they differ in {cause}")
