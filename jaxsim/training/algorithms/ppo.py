"""The advantages and losses of proximal policy optimisation (PPO)."""

import chex
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxsim.policies.distributions import Distribution
from jaxsim.policies.inputs import Moments
from jaxsim.training.algorithms.rollouts import Columns
from jaxsim.training.devices import Devices
from jaxsim.training.recipe import Hyperparameters
from jaxsim.training.sample_batch import SampleBatch

Series = Float[Array, "time *agents"]
Flags = Bool[Array, "time *agents"]
PARTS = ("policy_loss", "value_loss", "entropy", "kl")


def estimate_advantages(
    reward: Series,
    value: Float[Array, "time+1 *agents"],
    terminated: Flags,
    truncated: Flags,
    valid: Flags,
    discount: Array | float,
    gae_lambda: Array | float,
) -> Series:
    """Returns generalised advantage estimates (GAE; Schulman et al., 2016).

        δₜ = rₜ + γ V(sₜ₊₁) - V(sₜ)        Aₜ = δₜ + γ λ Aₜ₊₁

    An episode's last step returns its true last observation, so `value[t + 1]` is the right thing
    to bootstrap from at a time limit. Either kind of ending cuts off the sum.
    """
    chex.assert_equal_shape([reward, value[1:], terminated, truncated, valid])
    errors = jnp.where(
        valid, reward + discount * jnp.where(terminated, 0, value[1:]) - value[:-1], 0
    )

    def earlier(later: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
        error, goes_on = step
        advantage = error + discount * gae_lambda * jnp.where(goes_on, later, 0)
        return advantage, advantage

    goes_on = valid & ~terminated & ~truncated
    last = jnp.zeros_like(errors[0])
    return jax.lax.scan(earlier, last, (errors, goes_on), reverse=True, unroll=8)[1]


def make_targets(
    rollout: Columns, last_value: Array, returns: Moments, hyper: Hyperparameters, devices: Devices
) -> tuple[Columns, Moments]:
    """Returns standardised advantages and value targets, and the updated moments of returns."""
    value, valid = rollout["vf_preds"], rollout["loss_mask"]
    advantage = estimate_advantages(
        rollout["rewards"],
        jnp.concatenate([value, last_value[None]]),
        *(rollout["terminateds"], rollout["truncateds"], valid),
        *(hyper.discount, hyper.gae_lambda),
    )
    returns = returns.update(advantage + value, valid, devices.total)
    centred = advantage - devices.mean(advantage, valid)
    return {
        "advantages": centred * jax.lax.rsqrt(devices.mean(centred**2, valid) + 1e-8),
        "value_targets": returns.standardise(advantage + value),
    }, returns


def compute_actor_losses(
    dist: Distribution, batch: SampleBatch, hyper: Hyperparameters
) -> dict[str, Float[Array, "*n"]]:
    """Returns each sample's "loss" and its parts, by PPO's clipped surrogate.

        loss = -min(ρ A, clip(ρ, 1 - ε, 1 + ε) A) - entropy_weight · entropy

    Here ρ = π(a | s) / π_old(a | s), and ε is `hyper.clip` (Schulman et al., 2017).
    """
    advantage = batch["advantages"]
    log_ratio = dist.log_prob(batch["actions"]) - batch["action_logp"]
    log_ratio = jnp.where(batch["loss_mask"], log_ratio, 0)
    ratio, entropy = jnp.exp(log_ratio), dist.entropy()
    clipped = jnp.clip(ratio, 1 - hyper.clip, 1 + hyper.clip)
    policy_loss = -jnp.minimum(ratio * advantage, clipped * advantage)
    parts = {"policy_loss": policy_loss, "entropy": entropy, "kl": ratio - 1 - log_ratio}
    return parts | {"loss": policy_loss - hyper.entropy_weight * entropy}


def compute_critic_losses(
    value: Float[Array, "*n"], batch: SampleBatch, hyper: Hyperparameters
) -> dict[str, Float[Array, "*n"]]:
    """Returns each sample's squared error, and as "loss", that error times its weight."""
    value_loss = (value - batch["value_targets"]) ** 2
    return {"value_loss": value_loss, "loss": hyper.value_weight * value_loss}
