"""Soft actor-critic (SAC; Haarnoja et al., 2018), for floats, for branches and for both at once.

The critic takes the floats as input, and gives a value to each choice of each branch. An action's
value is the sum over its branches (Tavakoli et al., 2018), so the mean over choices is exact, as in
discrete SAC (Christodoulou, 2019). The actor is the one that PPO trains, so the policy is stored,
exported and trained further like any other.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.typing import DTypeLike
from jaxtyping import Array, Float, PRNGKeyArray

from jaxsim.errors import InputError
from jaxsim.policies import inputs
from jaxsim.policies.distributions import compute_log_probs, split_parts
from jaxsim.policies.encoders import Encoder
from jaxsim.policies.inputs import Inputs
from jaxsim.policies.policy import Actor, init_network
from jaxsim.policies.spec import PolicySpec
from jaxsim.training.algorithms.base import Algorithm, Experience
from jaxsim.training.algorithms.sgd import Metrics, Shares
from jaxsim.training.algorithms.train_state import TrainState
from jaxsim.training.devices import Devices
from jaxsim.training.recipe import SACSettings
from jaxsim.training.replay_buffer import ReplayBuffer
from jaxsim.training.sample_batch import SampleBatch

FIRST_TEMPERATURE = 0.01  # in the critic's units
JOINT_UNITS = 128  # of the layer in which the floats meet the features of a user's encoder
REWARD_SCALE = 0.1  # of a reward's running deviation, which keeps values near 1

Floats = Float[Array, "n floats"]  # each from -1 to 1 over its range
Choices = Float[Array, "n choices"]  # of each branch's choices: probabilities, or one-hot


class QNetwork(nn.Module):
    """Predicts the soft value of the floats together with a mix of choices."""

    policy_spec: PolicySpec
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, seen: Inputs, floats: Floats, choices: Choices) -> Float[Array, " n"]:
        is_own = self.policy_spec.network.encoder is not None  # it need not read the whole vector
        if not is_own:
            seen = seen | {"vector": jnp.concatenate([seen["vector"], floats], axis=1)}
        body = Encoder(self.policy_spec, sees_hidden=True, dtype=self.dtype, name="body")
        features = body(seen, floats[:, :0], jnp.ones(len(floats), bool)).features
        if is_own and floats.size:
            joined = jnp.concatenate([features, floats], axis=1)
            features = nn.relu(nn.Dense(JOINT_UNITS, name="joint")(joined))
        values = nn.Dense(1 + choices.shape[1], kernel_init=nn.initializers.zeros, name="out")(
            features
        )
        return values[:, 0] + (values[:, 1:] * choices).sum(axis=1)


@dataclass(frozen=True)
class SAC(Algorithm):
    """Learns off-policy from a replay buffer, with twin critics and a learnt temperature.

    `TrainState.critic` holds the twins and the temperature, and `extra` their target networks.
    """

    settings: SACSettings
    rollout_steps: int

    def init(self, actor: Actor, key: PRNGKeyArray) -> TrainState:
        spec = actor.policy_spec
        if spec.network.recurrent or any(head.actors for head in spec.heads):
            raise InputError("SAC takes no recurrent network, and no actions for entities; use PPO")
        sizes = (spec.action_spec.floats, sum(spec.branches))
        row = (inputs.make_blank(spec), *(jnp.zeros((1, size), jnp.float32) for size in sizes))
        twins = [init_network(QNetwork(spec), x, *row) for x in jax.random.split(key)]
        critic = {"twins": twins, "log_temperature": jnp.float32(math.log(FIRST_TEMPERATURE))}
        return TrainState(actor, critic, extra=twins)

    def make_buffer(self, step: SampleBatch, devices: Devices) -> ReplayBuffer:
        length = self.settings.buffer // (len(step) * devices.count)
        if length < (least := self.rollout_steps + self.settings.n_step + 1):
            needed = least * len(step) * devices.count
            raise InputError(f"sac.buffer must hold a rollout, which takes {needed:,} agent-steps")
        return ReplayBuffer.create(step, length)

    def update(self, train_state: TrainState, experience: Experience) -> tuple[TrainState, Metrics]:
        batch, devices, settings = experience.batch, experience.devices, self.settings
        by_agent = jax.tree.map(
            lambda x: x.reshape(len(x), x.shape[1] * x.shape[2], *x.shape[3:]), batch
        )
        buffer = train_state.buffer.add(by_agent)
        returns = train_state.returns.update(batch["rewards"], batch["loss_mask"], devices.total)
        size = -(-settings.batch_size // devices.count)
        count = max(1, round(settings.replay_ratio * batch["rewards"].size / size))

        def gather(key: PRNGKeyArray) -> SampleBatch:
            key, noise_key = jax.random.split(key)
            found = to_transitions(
                buffer.sample(key, size, settings.n_step + 1), experience.hyper.discount
            )
            floats = train_state.actor.policy_spec.action_spec.floats
            return found.with_columns(
                obs=experience.scale(found["obs"]),
                new_obs=experience.scale(found["new_obs"]),
                rewards=found["rewards"] * REWARD_SCALE / returns.deviation,
                noise=jax.random.normal(noise_key, (size, 2, floats), jnp.float32),
            )

        losses = (compute_actor_losses, partial(compute_critic_losses, settings=settings))
        keys = jax.random.split(experience.keys[0], count)
        train_state, metrics = experience.take_steps(train_state, gather, keys, losses)
        share = 1 - (1 - settings.polyak) ** count
        targets = optax.incremental_update(train_state.critic["twins"], train_state.extra, share)
        return train_state.replace(buffer=buffer, returns=returns, extra=targets), metrics


def to_transitions(runs: SampleBatch, discount: Array | float) -> SampleBatch:
    """Turns `[count, n + 1, ...]` runs of steps into n-step transitions, cut where episodes end.

    The step after an episode's last holds its true last observation. "discounts" is what the value
    of "new_obs" is worth: 0 after a termination, and else γ to the number of rewards summed.
    """
    acted, ends = runs["loss_mask"], runs["terminateds"] | runs["truncateds"]
    goes_on = jnp.pad(~ends[:, :-2] & acted[:, 1:-1], ((0, 0), (1, 0)), constant_values=True)
    counts = jnp.cumprod(goes_on.astype(jnp.int32), axis=1) > 0
    steps, row = counts.sum(axis=1, dtype=jnp.int32), jnp.arange(len(runs), dtype=jnp.int32)
    powers = discount ** jnp.arange(counts.shape[1], dtype=jnp.float32)[None]
    now = jax.tree.map(lambda x: x[:, 0], dict(runs))
    later = jax.tree.map(lambda x: x[row, steps], dict(runs))
    is_over = runs["terminateds"][row, steps - 1]
    is_cut = (counts & runs["first"][:, 1:]).any(axis=1)  # as when a new pool of scenes comes in
    return SampleBatch(
        {name: now[name] for name in ("obs", "action_mask", "actions")}
        | {f"new_{name}": later[name] for name in ("obs", "action_mask")}
        | {
            "rewards": jnp.where(counts, powers * runs["rewards"][:, :-1], 0).sum(axis=1),
            "discounts": jnp.where(is_over, 0, discount ** steps.astype(jnp.float32)),
            "loss_mask": acted[:, 0] & ~is_cut & (later["loss_mask"] | ends[row, steps - 1]),
        }
    )


def compute_actor_losses(train_state: TrainState, batch: SampleBatch) -> Shares:
    """Returns each sample's "loss" and its parts.

        loss = -min Q(s, a) - α H(π(· | s)), with a drawn from π

    The env clips a float to its range. Beyond that the value has no slope, so a penalty has one.
    """
    floats, choices, entropy, mean = _predict(
        train_state, batch["obs"], batch["action_mask"], batch["noise"][:, 0]
    )
    values = _evaluate(train_state, train_state.critic["twins"], batch["obs"], floats, choices)
    loss = -values.min(axis=0) - jnp.exp(train_state.critic["log_temperature"]) * entropy
    beyond = (jnp.maximum(jnp.abs(mean) - 1, 0) ** 2).sum(axis=1)
    return {"loss": loss + beyond, "policy_loss": loss, "entropy": entropy}


def compute_critic_losses(
    train_state: TrainState, batch: SampleBatch, settings: SACSettings
) -> Shares:
    """Returns each sample's "loss" and its parts, for the twins and for the temperature α.

        target = r + γ (min Q_target(s', a') + α H(π(· | s'))), with a' drawn from π

    α rises while the entropy is below its aim, and falls while it is above.
    """
    spec, critic = train_state.actor.policy_spec, train_state.critic
    mask = batch["new_action_mask"]
    floats, choices, entropy, _ = _predict(
        train_state, batch["new_obs"], mask, batch["noise"][:, 1]
    )
    later = _evaluate(train_state, train_state.extra, batch["new_obs"], floats, choices).min(axis=0)
    temperature = jax.lax.stop_gradient(jnp.exp(critic["log_temperature"]))
    target = batch["rewards"] + batch["discounts"] * (later + temperature * entropy)

    taken, count = batch["actions"], len(spec.branches)
    chosen = [
        jax.nn.one_hot(taken[:, n].astype(jnp.int32), size) for n, size in enumerate(spec.branches)
    ]
    floats = _to_unit(spec, taken[:, count:].astype(jnp.float32))
    values = _evaluate(
        train_state,
        critic["twins"],
        batch["obs"],
        floats,
        jnp.concatenate([floats[:, :0], *chosen], axis=1),
    )
    value_loss = ((values - target[None]) ** 2).mean(axis=0)

    aim: Any = spec.action_spec.floats * math.log(
        settings.float_std * math.sqrt(2 * math.pi * math.e)
    )
    for allowed in jnp.split(mask, np.cumsum(spec.branches[:-1], dtype=int), 1) if count else ():
        aim += settings.choice_entropy * jnp.log(jnp.maximum(allowed.sum(1, jnp.float32), 1))
    # The small weight keeps the temperature from taking over the clipped norm of the gradient.
    tuning = 0.01 * (critic["log_temperature"] - jax.lax.stop_gradient(critic["log_temperature"]))
    return {
        "loss": value_loss + tuning * (entropy - aim),
        "value_loss": value_loss,
        "temperature": jnp.full_like(value_loss, temperature),
    }


def _predict(
    train_state: TrainState, seen: Inputs, mask: Array | None, noise: Floats
) -> tuple[Floats, Choices, Float[Array, " n"], Floats]:
    """Returns drawn floats, the choices' probabilities, the entropy, and the floats' means."""
    actor, nothing = train_state.actor, noise[:, :0]
    first = jnp.ones(len(noise), bool)
    choices, gaussian = split_parts(
        actor.distribution(seen, nothing, first, mask, train_state.precision)[0]
    )
    probs, logs = (nothing, nothing) if choices is None else compute_log_probs(choices)
    entropy = -(probs * logs).sum(axis=1)
    if gaussian is None:
        return nothing, probs, entropy, nothing
    spec = actor.policy_spec
    drawn = _to_unit(spec, gaussian.mean + jnp.exp(gaussian.log_std) * noise)
    low, high = _get_limits(spec)
    halves = np.log((high - low) / 2).sum()
    return drawn, probs, entropy + gaussian.entropy() - halves, _to_unit(spec, gaussian.mean)


def _evaluate(
    train_state: TrainState, twins: Any, seen: Inputs, floats: Floats, choices: Choices
) -> Float[Array, "2 n"]:
    network: Any = QNetwork(train_state.actor.policy_spec, train_state.precision)
    with jax.numpy_rank_promotion("allow"):  # flax relies on it
        return jnp.stack([network.apply(x, seen, jnp.clip(floats, -1, 1), choices) for x in twins])


def _to_unit(spec: PolicySpec, floats: Floats) -> Floats:
    low, high = _get_limits(spec)
    return 2 * (floats - low) / (high - low) - 1


def _get_limits(spec: PolicySpec) -> Float[np.ndarray, "2 1 floats"]:
    actions = spec.action_spec
    return np.array([[actions.low], [actions.high]], np.float32)[..., len(spec.branches) :]
