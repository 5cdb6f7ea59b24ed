"""Trains a recipe with brax's own PPO, and turns what that learns into a `Policy`."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxsim.adapters.brax import BraxEnv, fresh_starts, removed_names
from jaxsim.envs import Env
from jaxsim.errors import InputError
from jaxsim.policies import fitting
from jaxsim.policies.inputs import Moments, Scaling, make_normaliser
from jaxsim.policies.networks import INITIAL_LOG_STD
from jaxsim.policies.policy import Actor, Policy
from jaxsim.policies.spec import PolicySpec
from jaxsim.sim.episodes import SCORES, Row, average_scores
from jaxsim.training import budget
from jaxsim.training.devices import Devices
from jaxsim.training.recipe import Recipe, count_update_steps, count_updates

LOSSES = {"loss": "total_loss", "policy_loss": "policy_loss", "value_loss": "v_loss"}


def train_with_brax(
    recipe: Recipe, env: Env, chunks: int, chunk_done: Callable[[Policy, Row, int, int], None]
) -> Policy:
    """Trains the recipe in at most `chunks` chunks of updates, and returns the policy.

    After each, `chunk_done` gets the policy, the metrics, and the updates so far and in all.
    """
    from brax.training.agents.ppo import networks, train

    adapted, settings, hidden = BraxEnv(env), recipe.ppo, recipe.network.hidden
    devices = _count_devices(recipe)
    (spec,) = fitting.make_specs(env.model, recipe.network, squashed=True)
    budget.check_memory(recipe, env, [spec])
    size, updates = count_update_steps(recipe, 1), count_updates(recipe, 1)
    each = math.ceil(updates / chunks)
    chunks = math.ceil(updates / each)
    tally = _Tally(settings.rollout_steps)
    latest: list[Any] = []

    def network_factory(observation_size: Any, action_size: int, **_: Any) -> Any:
        # It uses our scaling and activation, so that the weights mean the same in a `Policy`.
        made = networks.make_ppo_networks(
            observation_size,
            action_size,
            preprocess_observations_fn=lambda obs, seen: make_normaliser(_to_moments(seen))(obs),
            policy_hidden_layer_sizes=hidden,
            value_hidden_layer_sizes=hidden,
            activation=jax.nn.relu,
        )
        actor = made.policy_network
        start = dataclasses.replace(actor, init=lambda key: _start_neutral(actor.init(key), spec))
        return made.replace(policy_network=start)

    def epoch_done(steps: int, metrics: Row) -> None:
        losses = {name: float(metrics[f"training/{theirs}"]) for name, theirs in LOSSES.items()}
        row = {"agent_steps": each * size} | losses | tally.pop_means()
        chunk_done(_to_policy(latest[0], spec), row, steps // size, chunks * each)

    def keep(_steps: int, _make_policy: Any, params: Any) -> None:
        latest[:] = [params]

    with removed_names(), jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
        _, params, _ = train.train(
            adapted,
            num_timesteps=chunks * each * size,
            max_devices_per_host=devices,
            num_envs=recipe.num_envs,
            episode_length=env.max_steps,
            wrap_env_fn=lambda *given, **named: tally.wrap(fresh_starts(*given, **named)),
            learning_rate=settings.learning_rate,
            entropy_cost=settings.entropy_weight,
            discounting=settings.discount,
            unroll_length=settings.rollout_steps,
            batch_size=recipe.num_envs // settings.minibatches,
            num_minibatches=settings.minibatches,
            num_updates_per_batch=settings.epochs,
            normalize_observations=True,
            reward_scaling=recipe.brax.reward_scaling,
            clipping_epsilon=settings.clip,
            gae_lambda=settings.gae_lambda,
            max_grad_norm=settings.max_gradient_norm,
            vf_loss_coefficient=2 * settings.value_weight,  # brax halves the squared error
            network_factory=network_factory,
            seed=recipe.seed,
            num_evals=chunks + 1,
            num_eval_envs=1,
            run_evals=False,
            progress_fn=epoch_done,
            policy_params_fn=keep,
        )
    return _to_policy(params, spec)


class _Tally:
    """Sums the episodes' scores on the device. brax's own logger compiles anew on most updates."""

    def __init__(self, period: int) -> None:
        self._period = period
        self._heard: list[Any] = []

    def wrap(self, env: Any) -> Any:
        """Returns a brax env that also sends its sums to the host every `period` steps."""
        from brax.envs import Wrapper

        def reset(keys: Array) -> Any:
            state = env.reset(keys)
            sums = jnp.zeros((len(keys), len(SCORES) + 2), jnp.float32)
            return state.replace(info=state.info | {"tally": sums})

        def step(state: Any, action: Array) -> Any:
            state = env.step(state, action)
            ended, scores = state.info["episode_done"], state.info["episode_metrics"]
            added = [jnp.ones_like(ended), ended, *(ended * scores[name] for name in SCORES)]
            sums = state.info["tally"] + jnp.stack(added, axis=1)
            sums = jax.lax.cond(sums[0, 0] >= self._period, self._send, lambda x: x, sums)
            return state.replace(info=state.info | {"tally": sums})

        wrapped = Wrapper(env)
        wrapped.reset, wrapped.step = reset, step
        return wrapped

    def pop_means(self) -> Row:
        """Returns the mean scores of the episodes since the last call."""
        jax.effects_barrier()
        _, *sums = np.sum(self._heard, axis=0)
        self._heard.clear()
        return average_scores(dict(zip(("episodes", *SCORES), sums, strict=True)))

    def _send(self, sums: Float[Array, "envs columns"]) -> Float[Array, "envs columns"]:
        jax.debug.callback(lambda x: self._heard.append(np.array(x)), sums.sum(axis=0))
        return jnp.zeros_like(sums)


def _count_devices(recipe: Recipe) -> int:
    """Returns the number of devices to use, and refuses a recipe that brax cannot run."""
    if recipe.network.recurrent:
        raise InputError("brax's PPO has no recurrent network")
    if jax.process_count() > 1:
        raise InputError("the brax trainer runs on one host")
    devices = Devices.select(recipe.devices).count
    if recipe.num_envs % (unit := recipe.ppo.minibatches * devices):
        raise InputError(f"for brax, num_envs must be a multiple of {unit}")
    return devices


def _start_neutral(weights: Any, spec: PolicySpec) -> Any:
    """Returns an actor's first weights, with its floats drawn near their neutral values.

    brax starts with wide noise about the middle of each range. The middle of the accelerations is
    braking, so the car would stand still, and learn nothing.
    """
    actions, name = spec.action_spec, f"hidden_{len(spec.network.hidden)}"
    is_float = np.arange(len(actions.names)) >= len(actions.branches)
    unit = 2 * (actions.neutral - actions.low) / np.maximum(actions.high - actions.low, 1e-6) - 1
    mean = np.arctanh(np.clip(unit, -0.9, 0.9))
    spread = np.log(np.expm1(np.exp(INITIAL_LOG_STD)))  # brax takes the softplus of this
    bias = jnp.float32(np.concatenate([mean * is_float, spread * is_float]))
    out = {"kernel": 0.01 * weights["params"][name]["kernel"], "bias": bias}
    return {"params": weights["params"] | {name: out}}


def _to_moments(seen: Any) -> Moments:
    return Moments(jnp.float32(0), seen.mean, seen.std**2)


def _to_policy(params: Any, spec: PolicySpec) -> Policy:
    seen, actor, _ = jax.device_get(params)
    body = dict(actor["params"])
    out = body.pop(f"hidden_{len(spec.network.hidden)}")
    weights = {"params": {"body": body, "out": out} if body else {"out": out}}
    scaling = Scaling(vector=_to_moments(seen), entities={})
    return jax.device_put(Policy((Actor(weights, scaling, spec),)))
