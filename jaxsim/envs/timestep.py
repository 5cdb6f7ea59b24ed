"""What `reset` and `step` tell the agents."""

import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float

from jaxsim.arrays import NamedArrays
from jaxsim.envs.events import Events


class Outcome(struct.PyTreeNode):
    """What a step did to each agent. All of it is zero for an agent that did not act."""

    reward: Float[Array, " agents"]
    reward_terms: dict[str, Float[Array, " agents"]]  # weighted, so they add up to `reward`
    terminated: Bool[Array, " agents"]  # an event ended its episode on this step
    truncated: Bool[Array, " agents"]  # the time limit did
    events: Events

    @staticmethod
    def nothing(agents: int, terms: list[str]) -> "Outcome":
        zero, no = jnp.zeros(agents, jnp.float32), jnp.zeros(agents, bool)
        return Outcome(zero, dict.fromkeys(terms, zero), no, no, Events.none(agents))


class TimeStep(Outcome):
    """Every array is `[agents, ...]`. Under `VecEnv`, each gains a leading `[envs]` axis."""

    obs: NamedArrays  # "sensor.feature"; zero from the step after an agent's last
    action_mask: NamedArrays  # one array for each branch; True is allowed
    first: Bool[Array, " agents"]  # this is the first observation of an episode
    active: Bool[Array, " agents"]  # its next action will be applied
