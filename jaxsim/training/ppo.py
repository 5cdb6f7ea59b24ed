"""PPO as pure functions. Rollouts, advantages and updates compile into one program."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jaxtyping import Array, Bool, Float, Num, PRNGKeyArray

from jaxsim.arrays import Scalar, flatten, materialise, take
from jaxsim.envs import TimeStep, VecEnv
from jaxsim.training.episodes import Episodes
from jaxsim.training.losses import Samples, advantages, masked_mean, ppo_loss
from jaxsim.training.moments import Moments
from jaxsim.training.networks import MLP
from jaxsim.training.policy import Policy, flat_mask
from jaxsim.training.recipe import PPOSettings
from jaxsim.world import State

Metrics = dict[str, Scalar]


class Learner(struct.PyTreeNode):
    """Everything that training carries from one update to the next."""

    key: PRNGKeyArray
    policy: Policy
    critic: Any
    returns: Moments
    optimiser: Any
    state: State
    ts: TimeStep
    episodes: Episodes


class _Rollout(struct.PyTreeNode):
    """`[time, envs, agents, ...]`: what each agent saw and did, and what came of it."""

    obs: Float[Array, "*steps features"]
    mask: Bool[Array, "*steps choices"] | None
    action: Num[Array, "*steps parts"]
    log_prob: Float[Array, "*steps"]
    value: Float[Array, "*steps"]
    valid: Bool[Array, "*steps"]
    reward: Float[Array, "*steps"]
    terminated: Bool[Array, "*steps"]
    truncated: Bool[Array, "*steps"]
    scores: Metrics  # `[time]`: summed over the episodes that ended


@dataclass(frozen=True)
class PPO:
    settings: PPOSettings
    hidden: tuple[int, ...]
    total_updates: int  # over which the learning rate falls to zero

    @partial(jax.jit, static_argnums=0)
    def start(self, batch: VecEnv, key: PRNGKeyArray) -> Learner:
        key, env_key, actor_key, critic_key = jax.random.split(key, 4)
        policy = Policy.untrained(batch.env, self.hidden, actor_key)
        state, ts = batch.reset(env_key)
        obs = flatten(ts.obs).reshape(ts.active.size, -1)
        policy = policy.replace(scaling=policy.scaling.including(obs, ts.active.ravel()))
        critic = MLP(self.hidden, 1).init(critic_key, obs[0])
        optimiser = self._optimiser.init((policy.weights, critic))
        episodes = Episodes.begun(ts.active.shape)
        return Learner(key, policy, critic, Moments.initial(()), optimiser, state, ts, episodes)

    @partial(jax.jit, static_argnums=(0, 3), donate_argnums=2)
    def run(self, batch: VecEnv, learner: Learner, updates: int) -> tuple[Learner, Metrics]:
        """Several updates, and the metrics of each. Episode scores are sums over `episodes`."""
        return jax.lax.scan(
            lambda learner, _: self._update(batch, learner), learner, length=updates
        )

    def _update(self, batch: VecEnv, learner: Learner) -> tuple[Learner, Metrics]:
        key, act_key, shuffle_key = jax.random.split(learner.key, 3)
        act_keys = jax.random.split(act_key, self.settings.rollout_steps)
        learner, rollout = jax.lax.scan(partial(self._act, batch), learner, act_keys)
        samples, returns = self._samples(learner, rollout)

        # The scaling changes only after the epochs, so they see the inputs that the rollout saw.
        obs = rollout.obs.reshape(samples.inputs.shape)
        scaling = learner.policy.scaling.including(obs, samples.valid)
        learner, losses = self._improve(learner, samples, shuffle_key)
        learner = learner.replace(
            key=key, returns=returns, policy=learner.policy.replace(scaling=scaling)
        )
        totals = {name: values.sum() for name, values in rollout.scores.items()}
        return learner, losses | totals | {"agent_steps": samples.valid.sum(dtype=jnp.int32)}

    def _act(self, batch: VecEnv, learner: Learner, key: PRNGKeyArray) -> tuple[Learner, _Rollout]:
        obs, mask, valid = (
            materialise(flatten(learner.ts.obs)),
            flat_mask(learner.ts),
            learner.ts.active,
        )
        inputs = learner.policy.inputs(obs)
        dist = learner.policy.distribution(inputs, mask)
        action = materialise(dist.sample(key))
        state, ts = batch.step(learner.state, action)

        episodes = learner.episodes.after(valid, state, ts)
        step = _Rollout(
            obs=obs,
            mask=mask,
            action=action,
            log_prob=dist.log_prob(action),
            value=learner.returns.restored(self._value(learner.critic, inputs)),
            valid=valid,
            reward=ts.reward,
            terminated=ts.terminated,
            truncated=ts.truncated,
            scores={name: x.sum() for name, x in episodes.totals().items()},
        )
        return learner.replace(state=state, ts=ts, episodes=episodes), step

    def _samples(self, learner: Learner, rollout: _Rollout) -> tuple[Samples, Moments]:
        last = self._value(learner.critic, learner.policy.inputs(flatten(learner.ts.obs)))
        value = jnp.concatenate([rollout.value, learner.returns.restored(last)[None]])
        ends = (rollout.terminated, rollout.truncated, rollout.valid)
        advantage = advantages(
            rollout.reward, value, *ends, self.settings.discount, self.settings.gae_lambda
        )
        target = advantage + rollout.value
        returns = learner.returns.including(target.ravel(), rollout.valid.ravel())

        centred = advantage - masked_mean(advantage, rollout.valid)
        samples = Samples(
            inputs=learner.policy.inputs(rollout.obs),
            mask=rollout.mask,
            action=rollout.action,
            log_prob=rollout.log_prob,
            advantage=centred / jnp.sqrt(masked_mean(centred**2, rollout.valid) + 1e-8),
            target=returns.standardised(target),
            valid=rollout.valid,
        )
        return jax.tree.map(lambda x: x.reshape(target.size, *x.shape[3:]), samples), returns

    def _improve(
        self, learner: Learner, samples: Samples, key: PRNGKeyArray
    ) -> tuple[Learner, Metrics]:
        def loss(weights: tuple[Any, Any], minibatch: Samples) -> tuple[Scalar, Metrics]:
            policy = learner.policy.replace(weights=weights[0])
            dist = policy.distribution(minibatch.inputs, minibatch.mask)
            return ppo_loss(
                dist, self._value(weights[1], minibatch.inputs), minibatch, self.settings
            )

        def descend(carry: tuple[Any, Any], rows: Array) -> tuple[tuple[Any, Any], Metrics]:
            weights, optimiser = carry
            minibatch = materialise(jax.tree.map(lambda column: take(column, rows), samples))
            gradients, metrics = jax.grad(loss, has_aux=True)(weights, minibatch)
            steps, optimiser = self._optimiser.update(gradients, optimiser)
            return (optax.apply_updates(weights, steps), optimiser), metrics

        shuffle = partial(jax.random.permutation, x=len(samples.valid))
        orders = jax.vmap(shuffle)(jax.random.split(key, self.settings.epochs))
        rows = orders.reshape(self.settings.epochs * self.settings.minibatches, -1)
        start = ((learner.policy.weights, learner.critic), learner.optimiser)
        ((actor, critic), optimiser), metrics = jax.lax.scan(descend, start, rows)
        policy = learner.policy.replace(weights=actor)
        learner = learner.replace(policy=policy, critic=critic, optimiser=optimiser)
        return learner, jax.tree.map(jnp.mean, metrics)

    def _value(
        self, critic: Any, inputs: Float[Array, "*batch features"]
    ) -> Float[Array, "*batch"]:
        value: Any = MLP(self.hidden, 1).apply(critic, inputs)
        return value[..., 0]

    @property
    def _optimiser(self) -> optax.GradientTransformation:
        steps = self.total_updates * self.settings.epochs * self.settings.minibatches
        rate = optax.linear_schedule(self.settings.learning_rate, 0.0, steps)
        return optax.chain(
            optax.clip_by_global_norm(self.settings.max_gradient_norm), optax.adam(rate)
        )
