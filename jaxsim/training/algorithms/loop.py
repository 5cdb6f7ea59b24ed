"""The training loop as pure functions, and `make_train`, which wraps a whole run as one.

Rollouts, targets and updates compile into one program.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxsim.envs import Env, VecEnv
from jaxsim.envs.env import build_env
from jaxsim.errors import InputError
from jaxsim.ops import Index, Indices, check_key, cut, materialise, stage, take
from jaxsim.policies import fitting, inputs
from jaxsim.policies.policy import Policy, load_policy, slice_groups
from jaxsim.policies.spec import PolicySpec
from jaxsim.sim.episodes import SCORES
from jaxsim.training import budget
from jaxsim.training.algorithms import cloning, ppo, sgd
from jaxsim.training.algorithms.rollouts import Columns, Metrics, Worlds, collect, split_each
from jaxsim.training.algorithms.train_state import TrainState
from jaxsim.training.devices import SPLIT, WHOLE, Devices
from jaxsim.training.recipe import Hyperparameters, Precision, Recipe, count_updates, read_scenario
from jaxsim.training.sample_batch import SampleBatch

Curves = dict[str, Float[Array, " updates"]]
FOR_THE_LOSS = ("obs", "action_mask", "first", "actions", "action_logp", "loss_mask")


class Learner(struct.PyTreeNode):
    """Everything that training carries from one update to the next."""

    updates: Index
    train_states: tuple[TrainState, ...]
    worlds: Worlds

    @property
    def policy(self) -> Policy:
        return Policy(tuple(train_state.actor for train_state in self.train_states))


# How a `Learner` lies on the devices: each has all the weights, and a share of the worlds.
_layout: Any = (WHOLE, WHOLE, SPLIT)
LAYOUT = Learner(*_layout)


@dataclass(frozen=True)
class Loop:
    """Starts and updates a `Learner`. Its fields are the parts of a recipe that shape a program."""

    specs: tuple[PolicySpec, ...]  # one for each group
    num_envs: int
    rollout_steps: int
    epochs: int
    minibatches: int
    teacher: str | None  # whom to clone, or None for PPO
    precision: Precision
    devices: Devices

    @staticmethod
    def create(recipe: Recipe, env: Env, specs: tuple[PolicySpec, ...] = ()) -> "Loop":
        """Returns a recipe's loop for `env`, and refuses one that cannot fit in memory here."""
        loop = Loop.create_unchecked(recipe, env, specs)
        budget.check_memory(recipe, env, loop.specs)
        return loop

    @staticmethod
    def create_unchecked(recipe: Recipe, env: Env, specs: tuple[PolicySpec, ...] = ()) -> "Loop":
        """Returns a recipe's loop without checking memory. `specs` default to those for `env`."""
        if not env.num_agents:
            raise InputError("the scenario has no agents to train")
        specs = specs or fitting.make_specs(env.model, recipe.network)
        teacher = recipe.cloning.teacher if recipe.trainer == "cloning" else None
        sizes = (recipe.ppo.rollout_steps, recipe.ppo.epochs, recipe.ppo.minibatches)
        devices = Devices.select(recipe.devices)
        loop = Loop(specs, recipe.num_envs, *sizes, teacher, recipe.precision, devices)
        for group in env.model.agent_groups:
            rows = len(group.rows) * loop._sequences
            unit = loop.devices.count * sgd.count_block_worlds(rows, loop.minibatches)
            if loop.num_envs % unit:
                raise InputError(
                    f"num_envs must be a multiple of {unit}, to split evenly into "
                    f"{loop.minibatches} minibatches on {loop.devices.count} device(s)"
                )
        return loop

    @partial(jax.jit, static_argnums=0)
    def start(self, env: Env, key: PRNGKeyArray, initial: Policy | None = None) -> Learner:
        """Returns a learner with fresh worlds, and with random actors or those of `initial`."""
        return self.devices.shard_map(self._start, WHOLE, LAYOUT)(env, key, initial)

    def update(self, env: Env, learner: Learner, hyper: Hyperparameters) -> tuple[Learner, Metrics]:
        """Collects a rollout and learns from it. Episode scores are sums over "episodes"."""
        each = self.devices.shard_map(self._update, (WHOLE, LAYOUT, WHOLE), (LAYOUT, WHOLE))
        return each(env, learner, hyper)

    @partial(jax.jit, static_argnums=0, donate_argnums=2)
    def run(
        self, env: Env, learner: Learner, hyper: Hyperparameters, updates: Index
    ) -> tuple[Learner, Metrics]:
        """Runs several updates, and returns the learner and the sums of their metrics."""

        def update(_: Array, now: tuple[Learner, Metrics]) -> tuple[Learner, Metrics]:
            learner, metrics = self.update(env, now[0], hyper)
            return learner, jax.tree.map(jnp.add, now[1], metrics)

        parts = (*(cloning if self.teacher else ppo).PARTS, "loss", "gradient_norm")
        names = [
            _name_metric(group.name, part) for group in env.model.agent_groups for part in parts
        ]
        zeros = dict.fromkeys((*names, *SCORES, "episodes"), jnp.float32(0))
        return jax.lax.fori_loop(
            0, updates, update, (learner, zeros | {"agent_steps": jnp.int32(0)})
        )

    @property
    def _is_recurrent(self) -> bool:
        return self.specs[0].network.recurrent > 0

    @property
    def _sequences(self) -> int:
        """The rows that an agent's rollout makes: one if it is recurrent, and else one a step."""
        return 1 if self._is_recurrent else self.rollout_steps

    def _make_batch(self, env: Env) -> VecEnv:
        return VecEnv(env, self.num_envs // self.devices.count)

    def _start(self, env: Env, key: PRNGKeyArray, initial: Policy | None) -> Learner:
        batch = self._make_batch(env)
        world_key, *keys = jax.random.split(key, 1 + len(self.specs))
        train_states = [
            TrainState.untrained(spec, key, not self.teacher).replace(precision=self.precision)
            for spec, key in zip(self.specs, keys, strict=True)
        ]
        for number, actor in enumerate(initial.actors if initial else ()):
            learnt = actor.replace(policy_spec=self.specs[number])
            train_states[number] = train_states[number].replace(actor=learnt)
        policy = Policy(tuple(train_state.actor for train_state in train_states))
        numbers = self.devices.number_worlds(batch.num_envs)
        world_keys = jax.vmap(partial(jax.random.fold_in, world_key))(numbers)
        worlds = Worlds.create(batch, policy, world_keys)
        ts = worlds.ts
        for number, (actor, own) in enumerate(slice_groups(policy, ts)):
            seen = inputs.select(ts, actor.policy_spec)
            train_states[number] = self._rescale(train_states[number], seen, ts.active[:, own])
        return Learner(jnp.int32(0), tuple(train_states), worlds)

    def _update(
        self, env: Env, learner: Learner, hyper: Hyperparameters
    ) -> tuple[Learner, Metrics]:
        keys = split_each(learner.worlds.key, 2 + self.rollout_steps)
        teacher = cloning.TEACHERS[self.teacher] if self.teacher else None
        batch = self._make_batch(env)
        worlds, rollouts, scores = collect(
            batch, learner.train_states, learner.worlds, keys[2:], teacher, hyper.own_share
        )
        rate = hyper.learning_rate * (1 - learner.updates.astype(jnp.float32) / hyper.updates)
        train_states, metrics = [], self.devices.total(scores)
        for number, (actor, own) in enumerate(slice_groups(learner.policy, worlds.ts)):
            train_state, rollout = learner.train_states[number], rollouts[number]
            columns = {name: rollout[name] for name in FOR_THE_LOSS if name in rollout}
            with stage("learning"):
                scale = inputs.make_scaler(actor.scaling)
                if not self.teacher:
                    last = scale(inputs.select(worlds.ts, actor.policy_spec))
                    memory, first = worlds.memory[number]["critic"], worlds.ts.first[:, own]
                    returns = train_state.returns
                    value, _ = train_state.predict_value(last, memory, first)
                    value = returns.unstandardise(value)
                    added, returns = ppo.make_targets(rollout, value, returns, hyper, self.devices)
                    columns, train_state = columns | added, train_state.replace(returns=returns)

                rows = self._rows_by_world(*rollout["first"].shape[1:])
                train_state, found = sgd.update_epochs(
                    train_state,
                    partial(self._minibatch, scale, columns, learner.worlds.memory[number]),
                    sgd.deal_minibatches(rows, keys[1], self.epochs, self.minibatches),
                    self._make_losses(hyper),
                    *(rate, hyper.max_gradient_norm, self.devices),
                )
                # The scaling changes last, so that the epochs see the inputs that the rollout saw.
                train_state = self._rescale(train_state, rollout["obs"], rollout["loss_mask"])
            train_states.append(train_state)
            metrics |= {_name_metric(actor.policy_spec.group, name): x for name, x in found.items()}
        updates = learner.updates + 1
        return Learner(updates, tuple(train_states), worlds.replace(key=keys[0])), metrics

    def _rows_by_world(self, envs: int, agents: int) -> Int[np.ndarray, "envs rows"]:
        """Numbers the steps of a rollout, or its sequences, in the order in which it is stored."""
        rows = np.arange(self._sequences * envs * agents, dtype=np.int32)
        return rows.reshape(-1, envs, agents).swapaxes(0, 1).reshape(envs, -1)

    def _minibatch(
        self, scale: inputs.Scaler, rollout: Columns, memory: dict[str, Array], rows: Indices
    ) -> SampleBatch:
        """Gathers rows from where the rollout lies, and scales them, so that it is never copied."""
        time, envs, agents = shape = rollout["first"].shape
        steps: Array = rows
        state_in = dict.fromkeys(memory, jnp.zeros((len(rows), 0), jnp.float32))
        if self._is_recurrent:
            steps = rows[:, None] + envs * agents * jnp.arange(time, dtype=jnp.int32)[None]
            state_in = jax.tree.map(lambda x: take(x, rows), inputs.merge_batch(memory, shape[1:]))
        columns = cut(jax.tree.map(lambda x: take(x, steps), inputs.merge_batch(rollout, shape)))
        scaled = materialise(scale(columns["obs"]))
        return SampleBatch(columns | {"obs": scaled, "state_in": state_in})

    def _make_losses(self, hyper: Hyperparameters) -> list[sgd.Losses]:
        """Returns the actor's loss function, and the critic's if there is one."""

        def of_actor(train_state: TrainState, batch: SampleBatch) -> sgd.Shares:
            given = (batch["obs"], batch["state_in"]["actor"], batch["first"], batch["action_mask"])
            dist, _ = train_state.actor.distribution(*given, self.precision)
            if self.teacher:
                return cloning.compute_losses(dist, batch)
            return ppo.compute_actor_losses(dist, batch, hyper)

        def of_critic(train_state: TrainState, batch: SampleBatch) -> sgd.Shares:
            given = (batch["obs"], batch["state_in"]["critic"], batch["first"])
            return ppo.compute_critic_losses(train_state.predict_value(*given)[0], batch, hyper)

        return [of_actor] if self.teacher else [of_actor, of_critic]

    def _rescale(self, train_state: TrainState, seen: inputs.Inputs, valid: Array) -> TrainState:
        scaling = inputs.update_scaling(train_state.actor.scaling, seen, valid, self.devices.total)
        return train_state.replace(actor=train_state.actor.replace(scaling=scaling))


def load_initial_policy(recipe: Recipe, env: Env) -> Policy | None:
    """Loads the policy to start from, if any. It must be the network that the recipe builds."""
    if (source := recipe.initial_policy) is None:
        return None
    policy = load_policy(source)
    stored = [actor.policy_spec for actor in policy.actors]
    fitting.check_fit(stored, env.model)
    if stored[0].squashed:
        raise InputError(f"{source} was trained by brax, whose network is another")
    for key, value in stored[0].network:
        if value != getattr(recipe.network, key):
            raise InputError(f"{source} needs network.{key} = {json.dumps(value)}")
    for old, new in zip(stored, fitting.make_specs(env.model, recipe.network), strict=True):
        if (old.vector, old.images, old.entities) != (new.vector, new.images, new.entities):
            cause = fitting.name_missing(old, new) or "the order of the sensors"
            raise InputError(f"{source} was trained on other observations; they differ in {cause}")
    return policy


def make_train(recipe: Recipe) -> Callable[..., tuple[Policy, Curves]]:
    """Returns `train(key, env=None, **hyperparameters) -> (policy, metrics)` to `jit` and `vmap`.

    `env` stands in for the recipe's own. A score is NaN for an update in which no episode ended.
    """
    own = build_env(read_scenario(recipe))
    if recipe.trainer == "brax":
        raise InputError("brax's loop runs on the host, so it is no pure function; use train")
    Loop.create(recipe, own)  # so that a fault shows here, and not in a trace
    initial = load_initial_policy(recipe, own)

    def train(key: PRNGKeyArray, env: Env | None = None, **changes: Any) -> tuple[Policy, Curves]:
        env = own if env is None else env
        loop, updates = Loop.create(recipe, env), count_updates(recipe, env.num_agents)
        hyper = recipe.hyperparameters(updates, changes)
        learner, metrics = jax.lax.scan(
            lambda learner, _: loop.update(env, learner, hyper),
            loop.start(env, check_key(key), initial),
            length=updates,
        )
        ended = jnp.where(metrics["episodes"] > 0, metrics["episodes"], jnp.nan)
        return learner.policy, metrics | {name: metrics[name] / ended for name in SCORES}

    return train


def _name_metric(group: str | None, metric: str) -> str:
    return metric if group is None else f"{group}/{metric}"
