"""What training holds for one group of agents."""

from typing import Any

from flax import struct
from jaxtyping import Array, Bool, Float

from jaxsim.policies.inputs import Inputs, Moments
from jaxsim.policies.networks import CriticNetwork
from jaxsim.policies.policy import Actor, apply_network
from jaxsim.training.recipe import Precision
from jaxsim.training.sample_batch import SampleBatch


class TrainState(struct.PyTreeNode):
    """One group's actor and critic, with all else that learning them needs."""

    actor: Actor
    critic: Any = None  # the weights that are learnt beside the actor's, as any pytree
    # The critic predicts in units of these moments.
    returns: Moments = struct.field(default_factory=lambda: Moments.initial(()))
    optimiser: Any = None  # its state, which the loop sets up
    extra: Any = None  # anything else of the algorithm's, such as a target network
    buffer: Any = None  # this device's share of what `Algorithm.make_buffer` gave, during an update
    precision: Precision = struct.field(pytree_node=False, default="float32")

    @property
    def weights(self) -> tuple[Any, Any]:
        return self.actor.weights, self.critic

    def with_weights(self, weights: tuple[Any, Any]) -> "TrainState":
        """Returns the state with these weights for the actor and the critic."""
        return self.replace(actor=self.actor.replace(weights=weights[0]), critic=weights[1])

    def predict(self, minibatch: SampleBatch) -> Any:
        """Returns the actor's distribution over the actions of a minibatch."""
        given = (minibatch["obs"], minibatch["state_in"]["actor"], minibatch["first"])
        return self.actor.distribution(*given, minibatch["action_mask"], self.precision)[0]

    def predict_value(
        self, scaled: Inputs, memory: Array, first: Bool[Array, "*batch"]
    ) -> tuple[Float[Array, "*batch"], Array]:
        """Returns a `CriticNetwork`'s value, standardised by `returns`, and its next memory."""
        network = CriticNetwork(self.actor.policy_spec, self.precision)
        return apply_network(network, self.critic, scaled, memory, first)
