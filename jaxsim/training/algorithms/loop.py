"""The training loop as pure functions, and `make_train`, which wraps a whole run as one.

Rollouts, targets and updates compile into one program.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, PRNGKeyArray

from jaxsim.envs import Env, VecEnv
from jaxsim.errors import InputError
from jaxsim.ops import Index, check_key, stage
from jaxsim.own_parts import OwnPart
from jaxsim.policies import inputs
from jaxsim.policies.policy import Actor, Policy, slice_groups
from jaxsim.policies.spec import PolicySpec
from jaxsim.sim.episodes import SCORES
from jaxsim.training import budget
from jaxsim.training.algorithms import sgd
from jaxsim.training.algorithms.base import Algorithm, Experience
from jaxsim.training.algorithms.cloning import Cloning
from jaxsim.training.algorithms.ppo import PPO
from jaxsim.training.algorithms.rollouts import Worlds, collect, make_blank_step
from jaxsim.training.algorithms.sac import SAC
from jaxsim.training.algorithms.sgd import Metrics
from jaxsim.training.algorithms.train_state import TrainState
from jaxsim.training.devices import SPLIT, WHOLE, Devices
from jaxsim.training.priors import Priors, build_training_env, load_priors, make_specs
from jaxsim.training.recipe import Hyperparameters, Precision, Recipe, count_updates, read_scenario
from jaxsim.training.sample_batch import SampleBatch

Curves = dict[str, Float[Array, " updates"]]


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
    teams: tuple[tuple[int, ...], ...]  # the groups of each network that learns
    algorithm: Algorithm
    optimiser: sgd.Optimiser
    num_envs: int
    rollout_steps: int
    epochs: int
    minibatches: int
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
        specs, ppo = specs or make_specs(recipe, env), recipe.ppo
        optimiser = sgd.Optimiser(
            sgd.make_muon if (own := recipe.optimiser) == "muon" else own and own.value
        )
        loop = Loop(
            specs=specs,
            teams=_form_teams(recipe, specs),
            algorithm=_make_algorithm(recipe),
            optimiser=optimiser,
            num_envs=recipe.num_envs,
            rollout_steps=ppo.rollout_steps,
            epochs=ppo.epochs,
            minibatches=ppo.minibatches,
            precision=recipe.precision,
            devices=Devices.select(recipe.devices),
        )
        for team in loop.teams:
            rows = sum(len(env.model.agent_groups.groups[number].rows) for number in team)
            rows *= 1 if specs[team[0]].network.recurrent else loop.rollout_steps
            block = 1 if recipe.trainer == "sac" else sgd.count_block_worlds(rows, loop.minibatches)
            if loop.num_envs % (unit := loop.devices.count * block):
                raise InputError(
                    f"num_envs must be a multiple of {unit}, to split evenly into "
                    f"{loop.minibatches} minibatches on {loop.devices.count} device(s)"
                )
        return loop

    @partial(jax.jit, static_argnums=0)
    def start(self, env: Env, key: PRNGKeyArray, priors: Priors | None = None) -> Learner:
        """Returns a learner with fresh worlds, and with random actors or those of `priors`."""
        return self.devices.shard_map(self._start, WHOLE, LAYOUT)(
            env, key, priors or Priors({}, {})
        )

    def update(self, env: Env, learner: Learner, hyper: Hyperparameters) -> tuple[Learner, Metrics]:
        """Collects a rollout and learns from it. Episode scores are sums over "episodes"."""
        each = self.devices.shard_map(self._update, (WHOLE, LAYOUT, WHOLE), (LAYOUT, WHOLE))
        return each(env, learner, hyper)

    @partial(jax.jit, static_argnums=0, donate_argnums=2)
    def run(
        self, env: Env, learner: Learner, hyper: Hyperparameters, updates: Index
    ) -> tuple[Learner, Metrics]:
        """Runs several updates, and returns the learner and the sums of their metrics."""
        once = jax.jit(self.update)  # traced once, for its metrics' names and for the loop

        def update(_: Array, now: tuple[Learner, Metrics]) -> tuple[Learner, Metrics]:
            learner, metrics = once(env, now[0], hyper)
            return learner, jax.tree.map(jnp.add, now[1], metrics)

        zeros = jax.tree.map(jnp.zeros_like, once.eval_shape(env, learner, hyper)[1])
        return jax.lax.fori_loop(0, updates, update, (learner, zeros))

    def _make_batch(self, env: Env) -> VecEnv:
        return VecEnv(env, self.num_envs // self.devices.count)

    def _start(self, env: Env, key: PRNGKeyArray, priors: Priors) -> Learner:
        batch, (world_key, *keys) = (
            self._make_batch(env),
            jax.random.split(key, 1 + len(self.specs)),
        )
        actors, critic_keys = [], []
        for number, (spec, key) in enumerate(zip(self.specs, keys, strict=True)):
            actor_key, critic_key = jax.random.split(key)
            actor = priors.initial.get(number) or Actor.untrained(spec, actor_key)
            actors.append(actor.replace(policy_spec=spec))
            critic_keys.append(critic_key)
        numbers = self.devices.number_worlds(batch.num_envs)
        world_keys = jax.vmap(partial(jax.random.fold_in, world_key))(numbers)
        worlds = Worlds.create(batch, policy := Policy(tuple(actors)), world_keys)
        steps = [make_blank_step(worlds.ts, *seat) for seat in slice_groups(policy, worlds.ts)]
        train_states, buffers = list(map(TrainState, actors)), {}
        for team in self.teams:
            step, lead = _join_team(team, steps, axis=1), team[0]
            own = self.algorithm.init(actors[lead], critic_keys[lead])
            own = own.replace(optimiser=self.optimiser.init(own.weights), precision=self.precision)
            own = own.replace(extra=priors.reference.get(lead, own.extra))
            _share(team, self._rescale(own, step["obs"], step["loss_mask"]), train_states)
            rows = SampleBatch(inputs.merge_batch(step, step["first"].shape))
            buffers[lead] = self.algorithm.make_buffer(rows, self.devices)
        return Learner(jnp.int32(0), tuple(train_states), worlds.replace(buffers=buffers))

    def _update(
        self, env: Env, learner: Learner, hyper: Hyperparameters
    ) -> tuple[Learner, Metrics]:
        keys, batch = (
            sgd.split_each(learner.worlds.key, 2 + self.rollout_steps),
            self._make_batch(env),
        )
        learning = sum(self.teams, ())
        algorithms = [self.algorithm if n in learning else None for n in range(len(self.specs))]
        worlds, rollouts, scores = collect(
            batch, learner.train_states, learner.worlds, keys[2:], algorithms, hyper.own_share
        )
        rate = hyper.learning_rate * (1 - learner.updates.astype(jnp.float32) / hyper.updates)
        train_states, buffers = list(learner.train_states), {}
        metrics = _average_terms(self.devices.total(scores))
        seats = zip(slice_groups(learner.policy, worlds.ts), worlds.memory, strict=True)
        lasts = [make_blank_step(worlds.ts, *seat) | {"memory": memory} for seat, memory in seats]
        for team in self.teams:
            lead, rollout = team[0], _join_team(team, rollouts, axis=2)
            own = train_states[lead].replace(buffer=worlds.buffers[lead])
            with stage("learning"):
                experience = Experience(
                    batch=SampleBatch(rollout),
                    last=_join_team(team, lasts, axis=1),
                    memory=_join_team(team, learner.worlds.memory, axis=1),
                    scale=inputs.make_scaler(own.actor.scaling),
                    keys=keys[1],
                    hyper=hyper._replace(learning_rate=rate),
                    epochs=self.epochs,
                    minibatches=self.minibatches,
                    optimiser=self.optimiser,
                    devices=self.devices,
                )
                own, found = self.algorithm.update(own, experience)
                # The scaling changes last, so that the epochs see the inputs that the rollout saw.
                own = self._rescale(own, rollout["obs"], rollout["loss_mask"])
            buffers[lead] = own.buffer
            _share(team, own.replace(buffer=None), train_states)
            metrics |= {_name_metric(self.specs[lead].group, name): x for name, x in found.items()}
        worlds = worlds.replace(key=keys[0], buffers=buffers)
        return Learner(learner.updates + 1, tuple(train_states), worlds), metrics

    def _rescale(self, train_state: TrainState, seen: inputs.Inputs, valid: Array) -> TrainState:
        scaling = inputs.update_scaling(train_state.actor.scaling, seen, valid, self.devices.total)
        return train_state.replace(actor=train_state.actor.replace(scaling=scaling))


def make_train(recipe: Recipe) -> Callable[..., tuple[Policy, Curves]]:
    """Returns `train(key, env=None, **hyperparameters) -> (policy, metrics)` to `jit` and `vmap`.

    `env` stands in for the recipe's own. A score is NaN for an update in which no episode ended.
    """
    scenario = read_scenario(recipe)
    own = build_training_env(recipe := recipe.with_parts(), scenario)
    if recipe.trainer == "brax":
        raise InputError("brax's loop runs on the host, so it is no pure function; use train")
    if recipe.cloning_stage or own.num_pools > 1 or recipe.world_steps:
        raise InputError(
            "the host runs a cloning stage, swaps pools of scenes and renews worlds; use train"
        )
    Loop.create(recipe, own)  # so that a fault shows here, and not in a trace
    priors = load_priors(recipe, own)

    def train(key: PRNGKeyArray, env: Env | None = None, **changes: Any) -> tuple[Policy, Curves]:
        env = own if env is None else env
        loop, updates = Loop.create(recipe, env), count_updates(recipe, env.num_agents)
        hyper = recipe.hyperparameters(updates, changes)
        learner, metrics = jax.lax.scan(
            lambda learner, _: loop.update(env, learner, hyper),
            loop.start(env, check_key(key), priors),
            length=updates,
        )
        ended = jnp.where(metrics["episodes"] > 0, metrics["episodes"], jnp.nan)
        return learner.policy, metrics | {name: metrics[name] / ended for name in SCORES}

    return train


def _name_metric(group: str | None, metric: str) -> str:
    return metric if group is None else f"{group}/{metric}"


def _make_algorithm(recipe: Recipe) -> Algorithm:
    if isinstance(recipe.trainer, OwnPart):
        if not isinstance(recipe.trainer.value, Algorithm):
            raise InputError(f"trainer: {recipe.trainer} is no training.Algorithm")
        return recipe.trainer.value
    if recipe.trainer == "sac":
        return SAC(recipe.sac, recipe.ppo.rollout_steps)
    if recipe.trainer == "cloning":
        return Cloning(recipe.cloning.teacher)
    ppo = recipe.ppo
    teacher = recipe.cloning.teacher if ppo.teacher_weight or ppo.float_teacher_weight else None
    return PPO(ppo.advantage_filter, teacher, ppo.float_teacher_weight > 0)


def _form_teams(recipe: Recipe, specs: Sequence[PolicySpec]) -> tuple[tuple[int, ...], ...]:
    """Returns the numbers of the groups of each network that learns."""
    numbers = {x.group: n for n, x in enumerate(specs) if x.group not in recipe.frozen}
    if not numbers:
        raise InputError("every group is frozen, so none is left to learn")
    free, teams = dict(numbers), []
    for names in filter(None, recipe.shared):
        if not set(names) <= free.keys() or len(set(names)) < len(names):
            known = [name for name in numbers if name is not None]
            raise InputError(f"shared: name each group once, from those that learn: {known}")
        teams.append(tuple(sorted(free.pop(name) for name in names)))
        if len({specs[n].model_copy(update={"group": None}) for n in teams[-1]}) > 1:
            raise InputError(f"shared: the groups {list(names)} need the same sensors and actions")
    return tuple(sorted([*teams, *((number,) for number in free.values())]))


def _join_team(team: tuple[int, ...], by_group: Sequence[Any], axis: int) -> Any:
    """Returns the values of a team's groups as one, joined on the axis of their agents."""
    return jax.tree.map(lambda *parts: jnp.concatenate(parts, axis), *(by_group[n] for n in team))


def _share(team: tuple[int, ...], learnt: TrainState, train_states: list[TrainState]) -> None:
    """Gives each group of a team the state that it has learnt, under the group's own name."""
    for number in team:
        spec = train_states[number].actor.policy_spec
        train_states[number] = learnt.replace(actor=learnt.actor.replace(policy_spec=spec))


def _average_terms(sums: Metrics) -> Metrics:
    """Returns a rollout's sums with each reward term's as its mean over the learners' steps."""
    steps = jnp.maximum(sums.pop("learning_steps", sums["agent_steps"].astype(jnp.float32)), 1)
    return {name: x / steps if name.startswith("reward/") else x for name, x in sums.items()}
