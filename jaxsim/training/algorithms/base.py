"""The interface of a learner, and the experience that the loop hands it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxsim.envs import VecEnv
from jaxsim.ops import Indices, cut, materialise, take
from jaxsim.policies import inputs
from jaxsim.policies.policy import Actor
from jaxsim.sim.groups import ByGroup
from jaxsim.state import State
from jaxsim.training.algorithms import sgd
from jaxsim.training.algorithms.sgd import Losses, Metrics
from jaxsim.training.algorithms.train_state import TrainState
from jaxsim.training.devices import Devices
from jaxsim.training.recipe import Hyperparameters
from jaxsim.training.sample_batch import SampleBatch

Columns = dict[str, Any]  # arrays, or pytrees of them, named as in a `SampleBatch`
Memory = dict[str, Array]  # of the "actor" and of the "critic"
# A minibatch does not store these, so they cost nothing unless a loss reads them.
SELDOM_READ = ("rewards", "terminateds", "truncateds", "vf_preds")


@dataclass(frozen=True)
class Experience:
    """What the agents of one network did since the last update, in this device's worlds."""

    # Its columns are `[time, envs, agents, ...]`: obs (not yet scaled), action_mask, first,
    # actions, rewards, terminateds, truncateds, loss_mask, and any from `Algorithm.annotate`.
    batch: SampleBatch
    last: Columns  # the obs, first and memory that follow its last step
    memory: Memory  # before its first step
    scale: inputs.Scaler  # turns obs into what a network takes
    keys: PRNGKeyArray  # one for each world
    hyper: Hyperparameters  # whose learning rate has been lowered for this update
    epochs: int
    minibatches: int
    optimiser: sgd.Optimiser
    devices: Devices

    def descend(
        self,
        train_state: TrainState,
        *losses: Losses,
        keep: tuple[float, Float[Array, "time envs agents"]] | None = None,
        **columns: Any,
    ) -> tuple[TrainState, Metrics]:
        """Runs the recipe's epochs of minibatches, and returns the state and the mean losses.

        Args:
            losses: The actor's, and then the critic's if it has one. Each takes the state and a
                minibatch, and returns each sample's "loss" and any other metrics.
            keep: A share, and a score for each sample. Only that share, of the highest, is used.
            columns: More of them for the minibatches, each `[time, envs, agents, ...]`.
        """
        is_recurrent = train_state.actor.policy_spec.network.recurrent > 0
        time, envs, agents = self.batch["first"].shape
        rows = np.arange((1 if is_recurrent else time) * envs * agents, dtype=np.int32)
        if keep is None:
            by_world = rows.reshape(-1, envs, agents).swapaxes(0, 1).reshape(envs, -1)
            order = sgd.deal_minibatches(by_world, self.keys, self.epochs, self.minibatches)
        else:
            share, score = keep[0], jnp.where(self.batch["loss_mask"], keep[1], -1)
            order = self._deal_highest(
                share, (score.max(axis=0) if is_recurrent else score).ravel()
            )
        every = dict(self.batch) | columns
        return self.take_steps(
            train_state, partial(self._gather, every, is_recurrent), order, losses
        )

    def take_steps(
        self,
        train_state: TrainState,
        gather: Callable[[Array], SampleBatch],
        order: Array,
        losses: Sequence[Losses],
    ) -> tuple[TrainState, Metrics]:
        """Takes one gradient step on `gather(row)` for each row of `order`."""
        rates = (self.hyper.learning_rate, self.hyper.max_gradient_norm)
        return sgd.update_epochs(
            train_state, gather, order, losses, self.optimiser, *rates, self.devices
        )

    def _deal_highest(self, share: float, score: Float[Array, " rows"]) -> Int[Array, "steps size"]:
        """Deals out the rows of the highest scores. Minibatches keep their size, and are fewer."""
        size = len(score) // self.minibatches
        count = max(1, round(share * self.minibatches))
        kept = jnp.argsort(-score)[: count * size].astype(jnp.int32)
        keys = jax.random.split(self.keys[0], self.epochs)
        return jax.vmap(jax.random.permutation, (0, None))(keys, kept).reshape(-1, size)

    def _gather(self, columns: Columns, is_recurrent: bool, rows: Indices) -> SampleBatch:
        """Gathers rows from where the rollout lies, and scales them, so that it is never copied."""
        time, envs, agents = shape = columns["first"].shape
        steps: Array = rows
        state_in = dict.fromkeys(self.memory, jnp.zeros((len(rows), 0), jnp.float32))
        if is_recurrent:
            steps = rows[:, None] + envs * agents * jnp.arange(time, dtype=jnp.int32)[None]
            memory = inputs.merge_batch(self.memory, shape[1:])
            state_in = jax.tree.map(lambda x: take(x, rows), memory)
        found = jax.tree.map(lambda x: take(x, steps), inputs.merge_batch(columns, shape))
        found |= cut({name: x for name, x in found.items() if name not in SELDOM_READ})
        scaled = materialise(self.scale(found["obs"]))
        return SampleBatch(found | {"obs": scaled, "state_in": state_in})


class Algorithm(ABC):
    """Learns one network from what its agents did. The loop does the driving, scaling and saving.

    It is part of the compiled program, so make it hashable: a frozen dataclass will do.
    """

    # If so, the agents take their own actions, and a teacher's go in "taught" and "is_taught".
    on_policy: ClassVar[bool] = False

    def init(self, actor: Actor, key: PRNGKeyArray) -> TrainState:
        """Returns the first state for an actor. By default it has no critic."""
        return TrainState(actor)

    @abstractmethod
    def update(self, train_state: TrainState, experience: Experience) -> tuple[TrainState, Metrics]:
        """Returns the state after learning from a rollout, and scalars to log."""

    def annotate(
        self, train_state: TrainState, step: Columns, memory: Memory
    ) -> tuple[Columns, Memory]:
        """Returns more columns to keep of a step, and the memory with the critic's moved on.

        Args:
            step: Its own columns so far, and also the "scaled" obs, the actor's "dist", the whole
                "ts" and the group's "rows" in it.
        """
        return {}, memory

    def teach(
        self, batch: VecEnv, state: State
    ) -> tuple[ByGroup, Bool[Array, "envs agents"]] | None:
        """Returns a teacher's actions and for which agents it has one, or None with no teacher."""
        return None

    def make_buffer(self, step: SampleBatch, devices: Devices) -> Any:
        """Returns the first `TrainState.buffer`, whose arrays have a row for each row of `step`."""
        return None
