"""Sizes a training batch for the device, and refuses one that cannot fit in its memory."""

from collections.abc import Sequence
from functools import partial
from math import isqrt, prod
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxsim.envs import Env
from jaxsim.ops.memory import check_fits, count_bytes
from jaxsim.policies import inputs
from jaxsim.policies.policy import Actor, trace_actor
from jaxsim.policies.spec import PolicySpec
from jaxsim.sim import observing
from jaxsim.training.priors import make_specs
from jaxsim.training.recipe import Recipe, count_updates

FLOAT = 4  # bytes
COPIES = 4  # of each weight: itself, its gradient and Adam's two moments
COLUMNS = 4  # floats in each sample besides its observation, at the least

BUSY = 1 << 18  # vehicles for each device; an H100 runs about as many threads at once
FEWEST_UPDATES = 100  # more worlds mean fewer updates, and a policy improves only so much in each
MEMORY_SHARE = 0.75  # of what JAX may use; the rest is for maps, weights and libraries
STEP_COPIES = 4  # of a world's state and time step, while it steps
PAIR_BYTES = 64  # of working space for each pair of vehicles in a world
SAMPLE_BYTES = 128  # of a sample besides its observation, with its advantage and place in the order


def scale_up(recipe: Recipe, env: Env, memory: int | None, devices: int) -> Recipe:
    """Returns the recipe with the exact sizes that it takes on these devices.

    With `recipe.scale_up`, an accelerator doubles the worlds until it is busy, or until the run
    would have too few updates, or would not fit in the `memory` of each. None stands for a CPU.
    """
    best = multiply(recipe, 1)
    if not recipe.scale_up or recipe.trainer == "sac" or memory is None or not env.num_agents:
        return best
    held, learning = _estimate_world(recipe, env)
    while True:
        larger = multiply(recipe, 2 * best.num_envs // recipe.num_envs)
        worlds = larger.num_envs / devices
        if (
            worlds * env.model.layout.total > BUSY
            or count_updates(larger, env.num_agents) < FEWEST_UPDATES
            or worlds * (held + learning / larger.ppo.minibatches) > MEMORY_SHARE * memory
        ):
            return best
        best = larger


def multiply(recipe: Recipe, factor: int) -> Recipe:
    """Returns the recipe with `factor` times the worlds, and with `scale_up` off.

    Up to four times, the minibatches keep their size, since a short run needs all its gradient
    steps. Beyond that they grow with the square root, until they keep an accelerator busy too.
    """
    more = min(factor, 1 << isqrt(factor).bit_length())
    ppo = recipe.ppo.model_copy(update={"minibatches": more * recipe.ppo.minibatches})
    sizes = {"num_envs": factor * recipe.num_envs, "ppo": ppo, "scale_up": False}
    return recipe.model_copy(update=sizes)


def match_sizes(recipe: Recipe, stored: Recipe) -> Recipe:
    """Returns the recipe with the sizes that a stored run of it chose, if it left them open."""
    return multiply(recipe, max(1, stored.num_envs // recipe.num_envs) if recipe.scale_up else 1)


def advise(recipe: Recipe, given: Recipe | None = None) -> str:
    """Says what to change when a run does not fit. `given` is the recipe before any scaling."""
    if given is not None and given.num_envs != recipe.num_envs:
        # `--envs` also brings back the recipe's own minibatches, so each must shrink with that.
        fewer = recipe.num_envs * given.ppo.minibatches // recipe.ppo.minibatches // 2
        return f"it chose {recipe.num_envs:,} worlds; lower num_envs (--envs) to {fewer}"
    return (
        f"lower num_envs (--envs) from {recipe.num_envs:,} or ppo.rollout_steps from "
        f"{recipe.ppo.rollout_steps:,}, or raise ppo.minibatches from {recipe.ppo.minibatches:,}"
    )


def check_memory(recipe: Recipe, env: Env, specs: Sequence[PolicySpec]) -> None:
    """Refuses a run that cannot fit, counting only what is sure to be held at one time."""
    networks = 1 if recipe.trainer == "cloning" else 2
    weights = networks * COPIES * count_bytes(list(map(trace_actor, specs)))
    check_fits("the network", weights, "make network.hidden smaller")
    needed, ppo = weights, recipe.ppo
    for group, spec in zip(env.model.agent_groups, specs, strict=True):
        samples = recipe.num_envs * len(group.rows) * ppo.rollout_steps
        features = observing.describe_features(group.sensors)
        seen = [x for name, x in features.items() if name not in spec.network.ignore]
        observation = sum(prod(x.shape) * np.dtype(x.dtype).itemsize for x in seen)
        activations = sum(spec.network.hidden) * FLOAT // ppo.minibatches
        needed += samples * (observation + activations + (COLUMNS + ppo.epochs) * FLOAT)
        if recipe.trainer == "sac":
            kept = recipe.sac.buffer * (observation + COLUMNS * FLOAT)
            check_fits("the replay buffer", kept, "lower sac.buffer")
    check_fits(
        f"a rollout of {ppo.rollout_steps:,} steps in {recipe.num_envs:,} worlds",
        needed,
        advise(recipe),
    )


def _estimate_world(recipe: Recipe, env: Env) -> tuple[int, int]:
    """Returns generous counts of the bytes that a world holds, and that learning from it takes."""
    state, ts = jax.eval_shape(env.reset, jax.random.key(0))
    held, learning = (
        STEP_COPIES * count_bytes((state, ts)) + PAIR_BYTES * env.model.layout.total**2,
        0,
    )
    for spec in make_specs(recipe, env):
        seen = jax.eval_shape(partial(inputs.select, spec=spec), ts)
        agents = len(seen["vector"])
        # The actor and the critic each keep their activations.
        activations = 2 * (_measure_kept(2, spec, seen) - _measure_kept(1, spec, seen)) * agents
        held += recipe.ppo.rollout_steps * (count_bytes(seen) + SAMPLE_BYTES * agents) + activations
        learning += recipe.ppo.rollout_steps * activations
    return held, learning


def _measure_kept(samples: int, spec: PolicySpec, seen: inputs.Inputs) -> int:
    """Returns the bytes that the actor's forward pass keeps for its backward pass."""

    def forward(actor: Actor) -> Any:
        rows = jax.tree.map(lambda x: jnp.zeros((samples, *x.shape[1:]), x.dtype), seen)
        memory = jnp.zeros((samples, spec.network.recurrent), jnp.float32)
        given = (rows, memory, jnp.zeros(samples, bool), None)
        return jax.vjp(lambda x: actor.replace(weights=x).distribution(*given), actor.weights)[1]

    return count_bytes(jax.eval_shape(forward, trace_actor(spec)))
