"""Behaviour cloning: the teachers, and the loss.

With `own_share` above 0 this is DAgger (Ross et al., 2011): the learner drives on that share of
steps, and the teacher labels every state. Each update learns from its own rollout alone.
"""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxsim.envs import VecEnv
from jaxsim.errors import InputError
from jaxsim.ops import take
from jaxsim.policies.distributions import Distribution
from jaxsim.sim.groups import ByGroup
from jaxsim.state import State
from jaxsim.training.algorithms.base import Algorithm, Columns, Experience
from jaxsim.training.algorithms.sgd import Metrics
from jaxsim.training.algorithms.train_state import TrainState
from jaxsim.training.sample_batch import SampleBatch


@dataclass(frozen=True)
class Cloning(Algorithm):
    """Learns the action of the "autopilot" or of the "recording"."""

    teacher: str

    def teach(self, batch: VecEnv, state: State) -> tuple[ByGroup, Bool[Array, "envs agents"]]:
        return ask_teacher(self.teacher, batch, state)

    def update(self, train_state: TrainState, experience: Experience) -> tuple[TrainState, Metrics]:
        weights = balance_choices(train_state, experience, "actions")
        return experience.descend(
            train_state, lambda x, batch: compute_losses(x.predict(batch), batch), **weights
        )


def ask_teacher(
    name: str, batch: VecEnv, state: State
) -> tuple[ByGroup, Bool[Array, "envs agents"]]:
    """Returns the actions of the "autopilot" or the "recording", and for whom it has one."""
    if name == "autopilot":
        # It is denied the drivers' memory, since no pupil could learn what depends on that.
        return batch.autopilot(state.replace(drivers=None)), state.agents.lane >= 0
    if state.replay is None:
        raise InputError("the teacher 'recording' needs a scenario with tracks")
    return batch.recorded_action(state), state.replay.on_record


def balance_choices(train_state: TrainState, experience: Experience, column: str) -> Columns:
    """Returns a "lesson_weight" for each sample, which is more the rarer its teacher's choices are.

    A weight is the product of each choice's frequency to the power of -`balance`, and their mean
    is 1. Hard braking is rare, and it is what matters most.
    """
    batch, devices = experience.batch, experience.devices
    valid, weight = batch["loss_mask"], jnp.ones(batch["loss_mask"].shape, jnp.float32)
    for number, count in enumerate(train_state.actor.policy_spec.branches):
        choice = batch[column][..., number].astype(jnp.int32)
        chosen = jax.nn.one_hot(jnp.where(valid, choice, -1), count, dtype=jnp.float32)
        counts = devices.total(chosen.sum(axis=(0, 1, 2))) + 1
        weight *= take((counts / counts.sum()) ** -experience.hyper.balance, choice)
    return {"lesson_weight": weight / jnp.maximum(devices.mean(weight, valid), 1e-6)}


def measure_surprise(dist: Distribution, taught: Array) -> Float[Array, "*n"]:
    """Returns -log π(teacher's action), which is 0 if that is masked."""
    log_prob = dist.log_prob(taught)
    return jnp.where(log_prob == -jnp.inf, 0, -log_prob)


def compute_losses(dist: Distribution, batch: SampleBatch) -> dict[str, Float[Array, "*n"]]:
    """Returns each sample's "loss", which is its surprise at the teacher's action."""
    loss = measure_surprise(dist, batch["actions"]) * batch["lesson_weight"]
    return {"loss": loss, "entropy": dist.entropy()}
