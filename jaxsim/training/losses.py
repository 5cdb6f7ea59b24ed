"""Advantages and the PPO loss."""

import chex
import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float, Num

from jaxsim.actions import MultiCategorical
from jaxsim.arrays import Scalar
from jaxsim.training.networks import Gaussian
from jaxsim.training.recipe import PPOSettings

Series = Float[Array, "time *agents"]
Flags = Bool[Array, "time *agents"]


class Samples(struct.PyTreeNode):
    inputs: Float[Array, "n features"]
    mask: Bool[Array, "n choices"] | None
    action: Num[Array, "n parts"]
    log_prob: Float[Array, " n"]
    advantage: Float[Array, " n"]
    target: Float[Array, " n"]  # for the critic, in its standardised units
    valid: Bool[Array, " n"]  # the agent was active when it acted


def advantages(
    reward: Series,
    value: Float[Array, "time+1 *agents"],
    terminated: Flags,
    truncated: Flags,
    valid: Flags,
    discount: float,
    gae_lambda: float,
) -> Series:
    """Generalised advantage estimation (Schulman et al., 2016):  Aₜ = δₜ + γ λ Aₜ₊₁.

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
    return jax.lax.scan(earlier, jnp.zeros_like(errors[0]), (errors, goes_on), reverse=True)[1]


def masked_mean(values: Float[Array, "*n"], valid: Bool[Array, "*n"]) -> Scalar:
    return jnp.where(valid, values, 0).sum() / jnp.maximum(valid.sum(dtype=jnp.float32), 1)


def ppo_loss(
    dist: MultiCategorical | Gaussian, value: Float[Array, " n"], samples: Samples, ppo: PPOSettings
) -> tuple[Scalar, dict[str, Scalar]]:
    """The clipped surrogate of Schulman et al. (2017), over the valid samples."""
    log_ratio = jnp.where(samples.valid, dist.log_prob(samples.action) - samples.log_prob, 0)
    ratio = jnp.exp(log_ratio)
    clipped = jnp.clip(ratio, 1 - ppo.clip, 1 + ppo.clip)
    parts = {
        "policy_loss": -jnp.minimum(ratio * samples.advantage, clipped * samples.advantage),
        "value_loss": (value - samples.target) ** 2,
        "entropy": dist.entropy(),
        "kl": ratio - 1 - log_ratio,
    }
    means = {name: masked_mean(part, samples.valid) for name, part in parts.items()}
    loss = means["policy_loss"] + ppo.value_weight * means["value_loss"]
    return loss - ppo.entropy_weight * means["entropy"], means
