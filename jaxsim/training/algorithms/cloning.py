"""Behaviour cloning: the teachers, and the loss.

With `own_share` above 0 this is DAgger (Ross et al., 2011): the learner drives on that share of
steps, and the teacher labels every state. Each update learns from its own rollout alone.
"""

from dataclasses import dataclass

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxsim.envs import VecEnv
from jaxsim.errors import InputError
from jaxsim.policies.distributions import Distribution
from jaxsim.sim.groups import ByGroup
from jaxsim.state import State
from jaxsim.training.algorithms.base import Algorithm, Experience
from jaxsim.training.algorithms.sgd import Metrics
from jaxsim.training.algorithms.train_state import TrainState
from jaxsim.training.sample_batch import SampleBatch


@dataclass(frozen=True)
class Cloning(Algorithm):
    """Learns the action of the "autopilot" or of the "recording"."""

    teacher: str

    def teach(self, batch: VecEnv, state: State) -> tuple[ByGroup, Bool[Array, "envs agents"]]:
        if self.teacher == "autopilot":
            return batch.autopilot(state), state.agents.lane >= 0
        if state.replay is None:
            raise InputError("the teacher 'recording' needs a scenario with tracks")
        return batch.recorded_action(state), state.replay.on_record

    def update(self, train_state: TrainState, experience: Experience) -> tuple[TrainState, Metrics]:
        return experience.descend(
            train_state, lambda x, batch: compute_losses(x.predict(batch), batch)
        )


def compute_losses(dist: Distribution, batch: SampleBatch) -> dict[str, Float[Array, "*n"]]:
    """Returns each sample's "loss", -log π(teacher's action), which is 0 if that is masked."""
    log_prob = dist.log_prob(batch["actions"])
    return {"loss": jnp.where(log_prob == -jnp.inf, 0, -log_prob), "entropy": dist.entropy()}
