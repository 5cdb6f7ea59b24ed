"""Distributions over actions that hold floats. Choices alone use `MultiCategorical`."""

import math

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Num, PRNGKeyArray

from jaxsim.actions import ActionSpec, MultiCategorical

Parts = Float[Array, "*batch parts"]


class Gaussian(struct.PyTreeNode):
    """Independent normal parts. The env clips a sample to its range; `log_prob` does not."""

    mean: Parts
    log_std: Parts

    def sample(self, key: PRNGKeyArray) -> Parts:
        noise = jax.random.normal(key, self.mean.shape, self.mean.dtype)
        return self.mean + jnp.exp(self.log_std) * noise

    def mode(self) -> Parts:
        return self.mean

    def log_prob(self, action: Parts) -> Float[Array, "*batch"]:
        z = (action - self.mean) * jnp.exp(-self.log_std)
        return -(z**2 / 2 + self.log_std + math.log(2 * math.pi) / 2).sum(axis=-1)

    def entropy(self) -> Float[Array, "*batch"]:
        return (self.log_std + math.log(2 * math.pi * math.e) / 2).sum(axis=-1)


class Hybrid(struct.PyTreeNode):
    """Choices and then floats, in one float32 action."""

    choices: MultiCategorical
    floats: Gaussian

    def sample(self, key: PRNGKeyArray) -> Parts:
        first, second = jax.random.split(key)
        return self._joined(self.choices.sample(first), self.floats.sample(second))

    def mode(self) -> Parts:
        return self._joined(self.choices.mode(), self.floats.mode())

    def log_prob(self, action: Parts) -> Float[Array, "*batch"]:
        choices, floats = jnp.split(action, [len(self.choices.branches)], axis=-1)
        return self.choices.log_prob(choices.astype(jnp.int32)) + self.floats.log_prob(floats)

    def entropy(self) -> Float[Array, "*batch"]:
        return self.choices.entropy() + self.floats.entropy()

    @staticmethod
    def _joined(choices: Array, floats: Parts) -> Parts:
        return jnp.concatenate([choices.astype(floats.dtype), floats], axis=-1)


class Squashed(struct.PyTreeNode):
    """What brax learns: tanh of a Gaussian, spread over each part's range. It only acts."""

    before: Gaussian
    spec: ActionSpec = struct.field(pytree_node=False)

    def sample(self, key: PRNGKeyArray) -> Num[Array, "*batch parts"]:
        return self.spec.from_unit(jnp.tanh(self.before.sample(key)))

    def mode(self) -> Num[Array, "*batch parts"]:
        return self.spec.from_unit(jnp.tanh(self.before.mode()))


Distribution = MultiCategorical | Gaussian | Hybrid
