"""Distributions over actions that hold floats. Choices alone use `MultiCategorical`."""

import math

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Num, PRNGKeyArray

from jaxsim.actions import ActionSpec, MultiCategorical

Parts = Float[Array, "*batch parts"]


class Gaussian(struct.PyTreeNode):
    """A diagonal Gaussian. The env clips a sample to its range; `log_prob` does not."""

    mean: Parts
    log_std: Parts

    def sample(self, key: PRNGKeyArray) -> Parts:
        """Draws an action."""
        noise = jax.random.normal(key, self.mean.shape, self.mean.dtype)
        return self.mean + jnp.exp(self.log_std) * noise

    def mode(self) -> Parts:
        """Returns the most likely action."""
        return self.mean

    def log_prob(self, action: Parts) -> Float[Array, "*batch"]:
        """Returns the log density of an action."""
        z = (action - self.mean) * jnp.exp(-self.log_std)
        return -(z**2 / 2 + self.log_std + math.log(2 * math.pi) / 2).sum(axis=-1)

    def entropy(self) -> Float[Array, "*batch"]:
        """Returns the entropy, in nats."""
        return (self.log_std + math.log(2 * math.pi * math.e) / 2).sum(axis=-1)


class Hybrid(struct.PyTreeNode):
    """Independent choices and floats, which are joined in that order in one float32 action."""

    choices: MultiCategorical
    floats: Gaussian

    def sample(self, key: PRNGKeyArray) -> Parts:
        """Draws an action."""
        first, second = jax.random.split(key)
        return self._join(self.choices.sample(first), self.floats.sample(second))

    def mode(self) -> Parts:
        """Returns the most likely action."""
        return self._join(self.choices.mode(), self.floats.mode())

    def log_prob(self, action: Parts) -> Float[Array, "*batch"]:
        """Returns the log probability of the choices plus the log density of the floats."""
        choices, floats = jnp.split(action, [len(self.choices.branches)], axis=-1)
        return self.choices.log_prob(choices.astype(jnp.int32)) + self.floats.log_prob(floats)

    def entropy(self) -> Float[Array, "*batch"]:
        """Returns the entropy, in nats."""
        return self.choices.entropy() + self.floats.entropy()

    @staticmethod
    def _join(choices: Array, floats: Parts) -> Parts:
        return jnp.concatenate([choices.astype(floats.dtype), floats], axis=-1)


class Squashed(struct.PyTreeNode):
    """The tanh of a Gaussian, spread over each part's range, as brax learns. It can only act."""

    before: Gaussian
    spec: ActionSpec = struct.field(pytree_node=False)

    def sample(self, key: PRNGKeyArray) -> Num[Array, "*batch parts"]:
        """Draws an action."""
        return self.spec.from_unit(jnp.tanh(self.before.sample(key)))

    def mode(self) -> Num[Array, "*batch parts"]:
        """Returns the action at the Gaussian's mean."""
        return self.spec.from_unit(jnp.tanh(self.before.mode()))


Distribution = MultiCategorical | Gaussian | Hybrid
