"""What a step tells the agents, in a few arrays, since each copy to the host has a cost."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxsim.adapters.spaces import Spaces
from jaxsim.envs import Env, Events, TimeStep
from jaxsim.sim.episodes import Episodes

FLAGS = ("terminated", "truncated", "active", "is_success", *Events.__dataclass_fields__)
TERMINATED, TRUNCATED, ACTIVE, SUCCESS, FIRST_EVENT = range(5)


class Report(NamedTuple):
    """Holds what a step tells the members of one group."""

    obs: Any
    rewards: Float[Array, "*members terms"]  # the total, and then each term
    flags: Bool[Array, "*members flags"]  # as in `FLAGS`
    allowed: Bool[Array, "*members choices"]

    @staticmethod
    def of(spaces: Spaces, ts: TimeStep, episodes: Episodes) -> "Report":
        """Returns the report for the group that `spaces` describes, in one world."""
        success = episodes.ended & (episodes.scores()["success_rate"] > 0)
        flags = [ts.terminated, ts.truncated, ts.active, success]
        flags += [getattr(ts.events, name) for name in FLAGS[FIRST_EVENT:]]
        rewards = [ts.reward, *(ts.reward_terms[name] for name in sorted(ts.reward_terms))]
        tables = jnp.stack(rewards, axis=1), jnp.stack(flags, axis=1)
        numbers, marks = spaces.group.take_rows(tables)
        return Report(spaces.observe(ts), numbers, marks, spaces.join_masks(ts))

    def get_row(self, member: int) -> "Report":
        """Returns the report at one index of the leading axis."""
        return jax.tree.map(lambda field: field[member], self)

    def to_info(self, env: Env, spaces: Spaces) -> dict[str, Any]:
        """Returns the `info` dict of a report that is for one agent, and on the host."""
        flags = self.flags.tolist()
        info: dict[str, Any] = {
            "events": dict(zip(FLAGS[FIRST_EVENT:], flags[FIRST_EVENT:], strict=True)),
            "reward_terms": dict(zip(list_terms(env), self.rewards[1:].tolist(), strict=True)),
        }
        if (mask := spaces.to_sample_mask(np.asarray(self.allowed))) is not None:
            info["action_mask"] = mask
        if flags[TERMINATED] or flags[TRUNCATED]:
            info["is_success"] = flags[SUCCESS]
        return info


def list_terms(env: Env) -> list[str]:
    """Returns the names of the reward terms, in the order in which a report has them."""
    return sorted(dict(env.model.reward_terms))


def copy_to_host(tree: Any) -> Any:
    """Returns NumPy copies of the arrays, since a view of a device's array is read-only."""
    return jax.tree.map(np.array, tree)
