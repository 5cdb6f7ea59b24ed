"""The actor and the critic. Both take rows, which hold one sequence of steps after another."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float

from jaxsim.actions import MultiCategorical
from jaxsim.policies.distributions import Distribution, Gaussian, Hybrid, Squashed
from jaxsim.policies.encoders import Encoded, Encoder, Memory
from jaxsim.policies.inputs import Inputs
from jaxsim.policies.spec import Head, PolicySpec

INITIAL_LOG_STD = -1.0  # in halves of a float's range
LEAST_SQUASHED_STD = 0.001  # as in brax
FREE_SHARE = 0.3  # it makes the free logits of `_order_logits` learn more slowly than the bells
NEAR_ZERO = nn.initializers.variance_scaling(1e-4, "fan_in", "uniform")

Logits = Float[Array, "n choices"]


class CriticNetwork(nn.Module):
    """Predicts the standardised return. Unlike the actor, it sees hidden entities too."""

    policy_spec: PolicySpec
    dtype: DTypeLike = jnp.float32  # of the body's layers

    @nn.compact
    def __call__(
        self, inputs: Inputs, memory: Memory, first: Bool[Array, " n"]
    ) -> tuple[Float[Array, " n"], Memory]:
        body = Encoder(self.policy_spec, sees_hidden=True, dtype=self.dtype, name="body")
        encoded = body(inputs, memory, first)
        return nn.Dense(1, name="out")(encoded.features)[:, 0], encoded.memory


class ActorNetwork(nn.Module):
    """Returns a distribution over the actions that `mask` allows, and the next memory."""

    policy_spec: PolicySpec
    dtype: DTypeLike = jnp.float32  # of the body's layers

    @nn.compact
    def __call__(
        self,
        inputs: Inputs,
        memory: Memory,
        first: Bool[Array, " n"],
        mask: Bool[Array, "n choices"] | None,
    ) -> tuple[Distribution | Squashed, Memory]:
        body = Encoder(self.policy_spec, sees_hidden=False, dtype=self.dtype, name="body")
        encoded = body(inputs, memory, first)
        spec, heads = self.policy_spec.action_spec, self.policy_spec.heads
        if self.policy_spec.squashed:
            outputs = nn.Dense(2 * len(spec.names), name="out")(encoded.features)
            mean, spread = jnp.split(outputs, 2, axis=1)
            log_std = jnp.log(jax.nn.softplus(spread) + LEAST_SQUASHED_STD)
            return Squashed(Gaussian(mean, log_std), spec), encoded.memory

        sizes = [0 if head.actors else head.choices + 2 for head in heads]
        layer = nn.Dense(max(1, sum(sizes) + spec.floats), kernel_init=NEAR_ZERO, name="out")
        *outputs, means = jnp.split(layer(encoded.features), np.cumsum(sizes, dtype=int), axis=1)
        logits = [
            EntityHead(head, name=f"head_{n}")(encoded) if head.actors else _order_logits(own)
            for n, (head, own) in enumerate(zip(heads, outputs, strict=True))
        ]
        dists: list[Any] = [self._make_gaussian(means)] if spec.floats else []
        if logits:
            joined = jnp.concatenate(logits, axis=1)
            branches = (joined.shape[1],) if self.is_initializing() else spec.branches
            dists.insert(0, MultiCategorical(joined, branches, mask))
        return (Hybrid(*dists) if len(dists) > 1 else dists[0]), encoded.memory

    def _make_gaussian(self, outputs: Float[Array, "n floats"]) -> Gaussian:
        """Returns a Gaussian that starts at the neutral action, scaled to each float's range."""
        spec = self.policy_spec.action_spec
        neutral, half = (
            x[None, -spec.floats :] for x in (spec.neutral, (spec.high - spec.low) / 2)
        )
        start = nn.initializers.constant(INITIAL_LOG_STD)
        log_std = self.param("log_std", start, (1, spec.floats), jnp.float32) + np.log(half)
        return Gaussian(neutral + half * outputs, jnp.broadcast_to(log_std, outputs.shape))


class EntityHead(nn.Module):
    """Gives logits for each acting entity in turn, from embeddings rather than list order."""

    head: Head

    @nn.compact
    def __call__(self, encoded: Encoded) -> Logits:
        actors = jnp.concatenate([encoded.entities[kind] for kind in self.head.actors], axis=1)
        n, _, width = actors.shape
        context = nn.Dense(width, name="context")(encoded.features)
        view = nn.relu(context[:, None] + nn.Dense(width, name="actor")(actors))
        size = 1 + width if self.head.among else self.head.choices
        outputs = nn.Dense(size, kernel_init=NEAR_ZERO, name="out")(view)
        if not self.head.among:
            return outputs.reshape(n, -1)
        among = jnp.concatenate([encoded.entities[kind] for kind in self.head.among], axis=1)
        none, query = jnp.split(outputs, [1], axis=2)
        return jnp.concatenate([none, jnp.einsum("naw,npw->nap", query, among)], 2).reshape(n, -1)


def _order_logits(outputs: Float[Array, "n choices+2"]) -> Logits:
    """Returns a free logit for each choice, plus a bell curve with a learnt centre and width.

    Bins are ordered. With free logits alone, long straights teach the policy never to try hard
    steering, and it then never finds it for a sharp corner. Moving a bell carries what it learnt
    on gentle curves over to tight ones.
    """
    free, centre, narrowness = outputs[:, :-2], outputs[:, -2:-1], outputs[:, -1:]
    position = np.linspace(-1, 1, free.shape[1], dtype=np.float32)[None]
    return FREE_SHARE * free - 2 * jnp.exp(narrowness) * (position - centre) ** 2
