"""What `reset` and `step` tell the agents."""

from collections.abc import Iterable

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float

from jaxsim.ops.entities import drop_hidden
from jaxsim.sim.events import Events
from jaxsim.sim.groups import ByGroup


class Outcome(struct.PyTreeNode):
    """What a step did to each agent. All of it is zero for an agent that did not act."""

    reward: Float[Array, " agents"]
    reward_terms: dict[str, Float[Array, " agents"]]  # weighted, so they add up to `reward`
    terminated: Bool[Array, " agents"]  # an event ended its episode on this step
    truncated: Bool[Array, " agents"]  # the time limit or the edge of the map ended it
    events: Events
    wrong_way_time: Float[Array, " agents"]  # seconds of the step spent facing the wrong way
    speeding_time: Float[Array, " agents"]  # seconds of the step spent over a fifth above the limit

    @staticmethod
    def make_empty(agents: int, terms: Iterable[str]) -> "Outcome":
        """Returns the outcome of no step at all, with these reward terms."""
        zero, no = jnp.zeros(agents, jnp.float32), jnp.zeros(agents, bool)
        return Outcome(zero, dict.fromkeys(terms, zero), no, no, Events.none(agents), zero, zero)

    def add(self, later: "Outcome") -> "Outcome":
        """Returns the outcome of both ticks: rewards and times add up, and a flag stays raised."""
        return jax.tree.map(lambda a, b: a | b if a.dtype == bool else a + b, self, later)


class TimeStep(Outcome):
    """An outcome and the next observation, as `[agents, ...]`; `VecEnv` adds an `[envs]` axis.

    With groups, `obs`, `action_mask` and the entities are `{group: ...}`, each `[members, ...]`.
    """

    obs: ByGroup  # an array for each "sensor.feature"; zero from the step after an agent's last
    all_entities: ByGroup  # with `entities` on: an `EntitySet` for each type, hidden ones included
    action_mask: ByGroup  # an array for each branch; True is allowed
    first: Bool[Array, " agents"]  # this is the first observation of an episode
    active: Bool[Array, " agents"]  # its next action will be applied

    @property
    def entities(self) -> ByGroup:
        """The entities for a policy: `all_entities`, without those that a vehicle hides."""
        return drop_hidden(self.all_entities)
