"""Keeps the score of each agent's episode."""

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float

from jaxsim.arrays import where_each
from jaxsim.envs import TimeStep
from jaxsim.world import State

Values = Float[Array, "*agents"]
SLOWEST_SUCCESS = 0.5  # mean speed, as a fraction of the limit


class Episodes(struct.PyTreeNode):
    """Totals since each agent's episode began."""

    steps: Values
    reward: Values
    speed_ratio: Values
    metres: Values
    collided: Bool[Array, "*agents"]
    left_road: Bool[Array, "*agents"]
    timed_out: Bool[Array, "*agents"]

    @staticmethod
    def begun(shape: tuple[int, ...]) -> "Episodes":
        zero, no = jnp.zeros(shape, jnp.float32), jnp.zeros(shape, bool)
        return Episodes(zero, zero, zero, zero, no, no, no)

    def after(self, acted: Bool[Array, "*agents"], state: State, ts: TimeStep) -> "Episodes":
        agents = state.agents
        ratio = jnp.where(agents.speed_limit > 0, agents.speed / agents.speed_limit, 0)
        added = Episodes(
            steps=self.steps + 1,
            reward=self.reward + ts.reward,
            speed_ratio=self.speed_ratio
            + jnp.minimum(ratio, 1),  # speeding cannot make up for dawdling
            metres=self.metres + jnp.abs(agents.speed) * state.dt,
            collided=self.collided | ts.events.collision,
            left_road=self.left_road | ts.events.off_road,
            timed_out=ts.truncated,
        )
        return where_each(
            ts.first, jax.tree.map(jnp.zeros_like, self), where_each(acted, added, self)
        )

    def scores(self) -> dict[str, Values]:
        """What each episode adds to the reported means, if it ends now."""
        speed_ratio = self.speed_ratio / jnp.maximum(self.steps, 1)
        clean = self.timed_out & ~self.collided & ~self.left_road
        scores = {
            "success_rate": clean & (speed_ratio >= SLOWEST_SUCCESS),
            "collision_rate": self.collided,
            "off_road_rate": self.left_road,
            "speed_ratio": speed_ratio,
            "mean_return": self.reward,
            "mean_steps": self.steps,
            "mean_metres": self.metres,
        }
        return {name: score.astype(jnp.float32) for name, score in scores.items()}
