"""The policy that a recipe goes on from."""

import json

from jaxsim.envs import Env
from jaxsim.errors import InputError
from jaxsim.training import fitting
from jaxsim.training.policy import Policy, load_policy
from jaxsim.training.recipe import Recipe


def initial_policy(recipe: Recipe, env: Env) -> Policy | None:
    """It must be the very network that the recipe would build for `env`."""
    if (source := recipe.initial_policy) is None:
        return None
    policy = load_policy(source)
    stored = [actor.blueprint for actor in policy.actors]
    fitting.check_fit(stored, env)
    if stored[0].squashed:
        raise InputError(f"{source} was trained by brax, whose network is another")
    for key, value in stored[0].network:
        if value != getattr(recipe.network, key):
            raise InputError(f"{source} needs network.{key} = {json.dumps(value)}")
    for old, new in zip(stored, fitting.blueprints_for(env, recipe.network), strict=True):
        if (old.vector, old.images, old.entities) != (new.vector, new.images, new.entities):
            cause = fitting.not_in(old, new) or "the order of the sensors"
            raise InputError(f"{source} was trained on other observations; they differ in {cause}")
    return policy
