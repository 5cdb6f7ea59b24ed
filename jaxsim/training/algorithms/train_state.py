"""What training holds for one group of agents."""

from typing import Any

import jax
import optax
from flax import struct
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from jaxsim.policies.inputs import Inputs, Moments
from jaxsim.policies.networks import CriticNetwork
from jaxsim.policies.policy import Actor, apply_network, make_blank_row
from jaxsim.policies.spec import PolicySpec
from jaxsim.training.recipe import Precision

ADAM = optax.scale_by_adam()


class TrainState(struct.PyTreeNode):
    """One group's actor and critic, with the state of their optimiser."""

    actor: Actor
    critic: Any  # its weights; None in cloning
    returns: Moments  # the critic predicts returns that are standardised by these
    optimiser: Any
    precision: Precision = struct.field(pytree_node=False, default="float32")

    @staticmethod
    def untrained(spec: PolicySpec, key: PRNGKeyArray, has_critic: bool) -> "TrainState":
        """Returns networks with random weights, and a fresh optimiser."""
        actor_key, critic_key = jax.random.split(key)
        actor = Actor.untrained(spec, actor_key)
        network = CriticNetwork(spec)
        critic = network.init(critic_key, *make_blank_row(spec)) if has_critic else None
        return TrainState(actor, critic, Moments.initial(()), ADAM.init((actor.weights, critic)))

    @property
    def weights(self) -> tuple[Any, Any]:
        return self.actor.weights, self.critic

    def with_weights(self, weights: tuple[Any, Any]) -> "TrainState":
        """Returns the state with these weights for the actor and the critic."""
        return self.replace(actor=self.actor.replace(weights=weights[0]), critic=weights[1])

    def predict_value(
        self, scaled: Inputs, memory: Array, first: Bool[Array, "*batch"]
    ) -> tuple[Float[Array, "*batch"], Array]:
        """Returns the critic's value, standardised by `returns`, and its next memory."""
        network = CriticNetwork(self.actor.policy_spec, self.precision)
        return apply_network(network, self.critic, scaled, memory, first)
