"""Distributions over actions that hold floats. Choices alone use `MultiCategorical`."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float, Num, PRNGKeyArray

from jaxsim.actions import ActionSpec, MultiCategorical

NEVER = -1e30  # stands for a logit of -inf, whose gradient would be NaN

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


def split_parts(dist: Distribution) -> tuple[MultiCategorical | None, Gaussian | None]:
    """Returns a distribution's choices and its floats, either of which may be None."""
    if isinstance(dist, Hybrid):
        return dist.choices, dist.floats
    return (None, dist) if isinstance(dist, Gaussian) else (dist, None)


def compute_log_probs(dist: MultiCategorical) -> tuple[Float[Array, "*batch choices"], Array]:
    """Returns each choice's probability and its log. Both are 0 for one that is masked."""
    logs = []
    for logits in jnp.split(dist.logits, np.cumsum(dist.branches[:-1], dtype=int), axis=-1):
        logs.append(jax.nn.log_softmax(jnp.maximum(logits, NEVER)))
    allowed, joined = dist.logits > -jnp.inf, jnp.concatenate(logs, axis=-1)
    return jnp.where(allowed, jnp.exp(joined), 0), jnp.where(allowed, joined, 0)


def compute_kl(ours: Distribution, theirs: Distribution) -> Float[Array, "*batch"]:
    """Returns KL(ours ‖ theirs) exactly, for two distributions with the same parts and mask."""
    (p, a), (q, b), parts = split_parts(ours), split_parts(theirs), []
    if p is not None and q is not None:
        (probs, logs), (_, other_logs) = compute_log_probs(p), compute_log_probs(q)
        parts.append(probs * (logs - other_logs))
    if a is not None and b is not None:
        spread = (jnp.exp(2 * a.log_std) + (a.mean - b.mean) ** 2) * jnp.exp(-2 * b.log_std)
        parts.append(b.log_std - a.log_std + (spread - 1) / 2)
    return jnp.concatenate(parts, axis=-1).sum(axis=-1)
