"""The actor and the critic, and the distributions that the actor defines."""

import math

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from jaxsim.actions import ActionSpec, MultiCategorical

INITIAL_LOG_STD = -1.0
FREE_SHARE = 0.3  # the free logits learn more slowly than the bells


class Gaussian(struct.PyTreeNode):
    """Independent normal parts. The env clips a sample to its range; `log_prob` does not."""

    mean: Float[Array, "*batch parts"]
    log_std: Float[Array, "*batch parts"]

    def sample(self, key: PRNGKeyArray) -> Float[Array, "*batch parts"]:
        noise = jax.random.normal(key, self.mean.shape, self.mean.dtype)
        return self.mean + jnp.exp(self.log_std) * noise

    def mode(self) -> Float[Array, "*batch parts"]:
        return self.mean

    def log_prob(self, action: Float[Array, "*batch parts"]) -> Float[Array, "*batch"]:
        z = (action - self.mean) * jnp.exp(-self.log_std)
        return -(z**2 / 2 + self.log_std + math.log(2 * math.pi) / 2).sum(axis=-1)

    def entropy(self) -> Float[Array, "*batch"]:
        return (self.log_std + math.log(2 * math.pi * math.e) / 2).sum(axis=-1)


class MLP(nn.Module):
    hidden: tuple[int, ...]
    outputs: int
    output_scale: float = 1.0

    @nn.compact
    def __call__(self, x: Float[Array, "*batch inputs"]) -> Float[Array, "*batch outputs"]:
        batch, x = x.shape[:-1], x.reshape(-1, x.shape[-1])
        for size in self.hidden:
            x = nn.relu(nn.Dense(size)(x))
        small = nn.initializers.variance_scaling(self.output_scale**2, "fan_in", "uniform")
        return nn.Dense(self.outputs, kernel_init=small)(x).reshape(*batch, self.outputs)


class Actor(nn.Module):
    hidden: tuple[int, ...]
    action_spec: ActionSpec

    @nn.compact
    def __call__(
        self, inputs: Float[Array, "*batch inputs"], mask: Bool[Array, "*batch choices"] | None
    ) -> MultiCategorical | Gaussian:
        branches, (parts,) = self.action_spec.branches, self.action_spec.shape
        size = sum(branches) + 2 * parts if branches else parts
        outputs = MLP(self.hidden, size, output_scale=0.01)(inputs)
        if branches:
            return MultiCategorical(_ordered_logits(outputs, branches), branches, mask)
        log_std = self.param("log_std", lambda _: jnp.full(parts, INITIAL_LOG_STD, jnp.float32))
        return Gaussian(outputs, jnp.broadcast_to(log_std, outputs.shape))


def _ordered_logits(
    outputs: Float[Array, "*batch outputs"], branches: tuple[int, ...]
) -> Float[Array, "*batch choices"]:
    """A free logit for each choice, plus a bell over each branch with its own centre and width.

    Bins are ordered. With free logits alone, long straights teach the policy never to try hard
    steering, and it then never finds it for a sharp corner. Moving a bell carries what it learned
    on gentle curves over to tight ones.
    """
    free, bells = jnp.split(outputs, [sum(branches)], axis=-1)
    parts = []
    for branch, count in enumerate(branches):
        centre, narrowness = bells[..., 2 * branch, None], bells[..., 2 * branch + 1, None]
        position = jnp.linspace(-1, 1, count, dtype=jnp.float32)
        position = jnp.broadcast_to(position, (*centre.shape[:-1], count))
        parts.append(-2 * jnp.exp(narrowness) * (position - centre) ** 2)
    return FREE_SHARE * free + jnp.concatenate(parts, axis=-1)
