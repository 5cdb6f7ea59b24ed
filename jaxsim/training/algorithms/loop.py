"""The training loop as pure functions. Rollouts, targets and updates compile into one program."""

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
from jaxsim.ops import Index, Indices, checked_key, cut, materialise, stage, take
from jaxsim.policies import fitting, inputs
from jaxsim.policies.policy import Policy, load_policy, members
from jaxsim.policies.spec import PolicySpec
from jaxsim.sim.episodes import SCORES
from jaxsim.training import budget
from jaxsim.training.algorithms import cloning, ppo, sgd
from jaxsim.training.algorithms.rollouts import Columns, Metrics, Worlds, collect, split_each
from jaxsim.training.algorithms.train_state import TrainState
from jaxsim.training.devices import SPLIT, WHOLE, Devices
from jaxsim.training.recipe import Hyperparameters, Precision, Recipe, scenario_of, updates_in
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


_layout: Any = (WHOLE, WHOLE, SPLIT)
LAYOUT = Learner(*_layout)


@dataclass(frozen=True)
class Loop:
    """The parts of a recipe that shape the program."""

    policy_specs: tuple[PolicySpec, ...]  # of each group
    num_envs: int
    rollout_steps: int
    epochs: int
    minibatches: int
    teacher: str | None  # or else it is PPO
    precision: Precision
    devices: Devices

    @staticmethod
    def of(recipe: Recipe, env: Env, policy_specs: tuple[PolicySpec, ...] = ()) -> "Loop":
        """Refuses a recipe that cannot fit in this machine's memory."""
        loop = Loop.for_any_memory(recipe, env, policy_specs)
        budget.check_memory(recipe, env, loop.policy_specs)
        return loop

    @staticmethod
    def for_any_memory(
        recipe: Recipe, env: Env, policy_specs: tuple[PolicySpec, ...] = ()
    ) -> "Loop":
        if not env.num_agents:
            raise InputError("the scenario has no agents to train")
        policy_specs = policy_specs or fitting.make_specs(env.model, recipe.network)
        teacher = recipe.cloning.teacher if recipe.trainer == "cloning" else None
        sizes = (recipe.ppo.rollout_steps, recipe.ppo.epochs, recipe.ppo.minibatches)
        devices = Devices.first(recipe.devices)
        loop = Loop(policy_specs, recipe.num_envs, *sizes, teacher, recipe.precision, devices)
        for group in env.model.agent_groups:
            rows = len(group.rows) * loop._sequences
            unit = loop.devices.count * sgd.worlds_in_a_block(rows, loop.minibatches)
            if loop.num_envs % unit:
                raise InputError(
                    f"num_envs must be a multiple of {unit}, to split evenly into "
                    f"{loop.minibatches} minibatches on {loop.devices.count} device(s)"
                )
        return loop

    @partial(jax.jit, static_argnums=0)
    def start(self, env: Env, key: PRNGKeyArray, initial: Policy | None = None) -> Learner:
        return self.devices.each(self._start, WHOLE, LAYOUT)(env, key, initial)

    def update(self, env: Env, learner: Learner, hyper: Hyperparameters) -> tuple[Learner, Metrics]:
        """One rollout, and the epochs over it. Episode scores are sums over "episodes"."""
        each = self.devices.each(self._update, (WHOLE, LAYOUT, WHOLE), (LAYOUT, WHOLE))
        return each(env, learner, hyper)

    @partial(jax.jit, static_argnums=0, donate_argnums=2)
    def run(
        self, env: Env, learner: Learner, hyper: Hyperparameters, updates: Index
    ) -> tuple[Learner, Metrics]:
        """Several updates, and the sums of their metrics."""

        def update(_: Array, now: tuple[Learner, Metrics]) -> tuple[Learner, Metrics]:
            learner, metrics = self.update(env, now[0], hyper)
            return learner, jax.tree.map(jnp.add, now[1], metrics)

        parts = (*(cloning if self.teacher else ppo).PARTS, "loss", "gradient_norm")
        names = [_named(group.name, part) for group in env.model.agent_groups for part in parts]
        zeros = dict.fromkeys((*names, *SCORES, "episodes"), jnp.float32(0))
        return jax.lax.fori_loop(
            0, updates, update, (learner, zeros | {"agent_steps": jnp.int32(0)})
        )

    @property
    def _is_recurrent(self) -> bool:
        return self.policy_specs[0].network.recurrent > 0

    @property
    def _sequences(self) -> int:
        """Rows that an agent's rollout makes. A recurrent network needs it whole."""
        return 1 if self._is_recurrent else self.rollout_steps

    def _batch(self, env: Env) -> VecEnv:
        return VecEnv(env, self.num_envs // self.devices.count)

    def _start(self, env: Env, key: PRNGKeyArray, initial: Policy | None) -> Learner:
        batch, (world_key, *keys) = (
            self._batch(env),
            jax.random.split(key, 1 + len(self.policy_specs)),
        )
        train_states = [
            TrainState.untrained(policy_spec, key, has_critic=not self.teacher).replace(
                precision=self.precision
            )
            for policy_spec, key in zip(self.policy_specs, keys, strict=True)
        ]
        for number, actor in enumerate(initial.actors if initial else ()):
            learnt = actor.replace(policy_spec=train_states[number].actor.policy_spec)
            train_states[number] = train_states[number].replace(actor=learnt)
        policy = Policy(tuple(train_state.actor for train_state in train_states))
        numbers = self.devices.own_rows(batch.num_envs)
        worlds = Worlds.begun(
            batch, policy, jax.vmap(partial(jax.random.fold_in, world_key))(numbers)
        )
        ts = worlds.ts
        for number, (actor, own) in enumerate(members(policy, ts)):
            seen = inputs.observed(ts, actor.policy_spec)
            train_states[number] = self._rescaled(train_states[number], seen, ts.active[:, own])
        return Learner(jnp.int32(0), tuple(train_states), worlds)

    def _update(
        self, env: Env, learner: Learner, hyper: Hyperparameters
    ) -> tuple[Learner, Metrics]:
        keys = split_each(learner.worlds.key, 2 + self.rollout_steps)
        teacher = cloning.TEACHERS[self.teacher] if self.teacher else None
        worlds, rollouts, scores = collect(
            self._batch(env),
            learner.train_states,
            learner.worlds,
            keys[2:],
            teacher,
            hyper.own_share,
        )
        rate = hyper.learning_rate * (1 - learner.updates.astype(jnp.float32) / hyper.updates)
        train_states, metrics = [], self.devices.total(scores)
        for number, (actor, own) in enumerate(members(learner.policy, worlds.ts)):
            train_state, rollout = learner.train_states[number], rollouts[number]
            columns = {name: rollout[name] for name in FOR_THE_LOSS if name in rollout}
            with stage("learning"):
                scale = inputs.make_scaler(actor.scaling)
                if not self.teacher:
                    last = scale(inputs.observed(worlds.ts, actor.policy_spec))
                    memory, first = worlds.memory[number]["critic"], worlds.ts.first[:, own]
                    value = train_state.returns.restored(
                        train_state.standard_value(last, memory, first)[0]
                    )
                    added, returns = ppo.targets(
                        rollout, value, train_state.returns, hyper, self.devices
                    )
                    columns, train_state = columns | added, train_state.replace(returns=returns)

                rows = self._rows_by_world(*rollout["first"].shape[1:])
                train_state, found = sgd.update_epochs(
                    train_state,
                    partial(self._minibatch, scale, columns, learner.worlds.memory[number]),
                    sgd.minibatch_rows(rows, keys[1], self.epochs, self.minibatches),
                    self._losses(hyper),
                    *(rate, hyper.max_gradient_norm, self.devices),
                )
                # Only after the epochs, so that they see the inputs that the rollout saw.
                train_states.append(
                    self._rescaled(train_state, rollout["obs"], rollout["loss_mask"])
                )
            metrics |= {_named(actor.policy_spec.group, name): x for name, x in found.items()}
        return Learner(
            learner.updates + 1, tuple(train_states), worlds.replace(key=keys[0])
        ), metrics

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
            state_in = jax.tree.map(lambda x: take(x, rows), inputs.in_rows(memory, shape[1:]))
        columns = cut(jax.tree.map(lambda x: take(x, steps), inputs.in_rows(rollout, shape)))
        scaled = materialise(scale(columns["obs"]))
        return SampleBatch(columns | {"obs": scaled, "state_in": state_in})

    def _losses(self, hyper: Hyperparameters) -> list[sgd.Losses]:
        """Gives the actor's losses, and the critic's if there is one."""

        def of_actor(train_state: TrainState, batch: SampleBatch) -> sgd.Shares:
            given = (batch["obs"], batch["state_in"]["actor"], batch["first"], batch["action_mask"])
            dist, _ = train_state.actor.distribution(*given, self.precision)
            if self.teacher:
                return cloning.losses(dist, batch)
            return ppo.actor_losses(dist, batch, hyper)

        def of_critic(train_state: TrainState, batch: SampleBatch) -> sgd.Shares:
            given = (batch["obs"], batch["state_in"]["critic"], batch["first"])
            return ppo.critic_losses(train_state.standard_value(*given)[0], batch, hyper)

        return [of_actor] if self.teacher else [of_actor, of_critic]

    def _rescaled(self, train_state: TrainState, seen: inputs.Inputs, valid: Array) -> TrainState:
        scaling = inputs.including(train_state.actor.scaling, seen, valid, self.devices.total)
        return train_state.replace(actor=train_state.actor.replace(scaling=scaling))


def _named(group: str | None, metric: str) -> str:
    return metric if group is None else f"{group}/{metric}"


def initial_policy(recipe: Recipe, env: Env) -> Policy | None:
    """It must be the very network that the recipe would build for `env`."""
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
            cause = fitting.not_in(old, new) or "the order of the sensors"
            raise InputError(f"{source} was trained on other observations; they differ in {cause}")
    return policy


def make_train(recipe: Recipe) -> Callable[..., tuple[Policy, Curves]]:
    """Gives `train(key, env=None, **hyperparameters) -> (policy, metrics)`, to `jit` and `vmap`.

    `env` stands in for the recipe's own. A score is NaN for an update in which no episode ended.
    """
    own = build_env(scenario_of(recipe))
    if recipe.trainer == "brax":
        raise InputError("brax's loop runs on the host, so it is no pure function; use train")
    Loop.of(recipe, own)  # so that a fault shows here, and not in a trace
    initial = initial_policy(recipe, own)

    def train(key: PRNGKeyArray, env: Env | None = None, **changes: Any) -> tuple[Policy, Curves]:
        env = own if env is None else env
        loop, updates = Loop.of(recipe, env), updates_in(recipe, env.num_agents)
        hyper = recipe.hyperparameters(updates, changes)
        learner, metrics = jax.lax.scan(
            lambda learner, _: loop.update(env, learner, hyper),
            loop.start(env, checked_key(key), initial),
            length=updates,
        )
        ended = jnp.where(metrics["episodes"] > 0, metrics["episodes"], jnp.nan)
        return learner.policy, metrics | {name: metrics[name] / ended for name in SCORES}

    return train
