"""What training holds for one group of agents."""

from typing import Any

import jax
import optax
from flax import struct
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from jaxsim.policies.inputs import Inputs, Moments
from jaxsim.policies.networks import CriticNetwork
from jaxsim.policies.policy import Actor, applied, one_row
from jaxsim.policies.spec import PolicySpec
from jaxsim.training.recipe import Precision

ADAM = optax.scale_by_adam()


class TrainState(struct.PyTreeNode):
    actor: Actor
    critic: Any  # its weights; None in cloning
    returns: Moments  # the critic works in their standard deviations
    optimiser: Any
    precision: Precision = struct.field(pytree_node=False, default="float32")

    @staticmethod
    def untrained(policy_spec: PolicySpec, key: PRNGKeyArray, has_critic: bool) -> "TrainState":
        actor_key, critic_key = jax.random.split(key)
        actor = Actor.untrained(policy_spec, actor_key)
        network = CriticNetwork(policy_spec)
        critic = network.init(critic_key, *one_row(policy_spec)) if has_critic else None
        return TrainState(actor, critic, Moments.initial(()), ADAM.init((actor.weights, critic)))

    @property
    def weights(self) -> tuple[Any, Any]:
        return self.actor.weights, self.critic

    def with_weights(self, weights: tuple[Any, Any]) -> "TrainState":
        return self.replace(actor=self.actor.replace(weights=weights[0]), critic=weights[1])

    def standard_value(
        self, scaled: Inputs, memory: Array, first: Bool[Array, "*batch"]
    ) -> tuple[Float[Array, "*batch"], Array]:
        network = CriticNetwork(self.actor.policy_spec, self.precision)
        return applied(network, self.critic, scaled, memory, first)
