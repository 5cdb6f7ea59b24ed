"""A whole PPO run in one `jit`, with nothing hidden. Copy it, and make it your own.

python training/train_loop.py
"""

from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, PRNGKeyArray

import jaxsim
from jaxsim.training import SampleBatch

WORLDS, ROLLOUT, EPOCHS, MINIBATCHES = 256, 32, 2, 8
DISCOUNT, LAMBDA, CLIP, ENTROPY, RATE = 0.98, 0.9, 0.2, 0.01, 2e-3
REWARD_SCALE = 0.05  # brings returns to about 1, for the critic


class ActorCritic(nn.Module):
    choices: int

    @nn.compact
    def __call__(self, obs: Float[Array, "*batch features"]) -> tuple[Array, Array]:
        def body(x: Array) -> Array:
            return nn.relu(nn.Dense(64)(nn.relu(nn.Dense(64)(x))))

        logits = nn.Dense(self.choices, kernel_init=nn.initializers.zeros)(body(obs))
        return logits, nn.Dense(1)(body(obs))[..., 0]


@partial(jax.jit, static_argnames="updates")
def train(batch: jaxsim.VecEnv, key: PRNGKeyArray, updates: int) -> tuple[Any, Array]:
    """Gives the weights, and each update's mean reward for a step."""
    branches = batch.action_spec.branches
    network = ActorCritic(sum(branches))
    rate = optax.linear_schedule(RATE, 0, updates * EPOCHS * MINIBATCHES)
    optimiser = optax.chain(optax.clip_by_global_norm(0.5), optax.adam(rate))

    reset_key, weights_key, key = jax.random.split(key, 3)
    now = batch.reset(reset_key)
    first = jaxsim.flatten(now[1].obs)
    centre, spread = first.mean(axis=0, keepdims=True), first.std(axis=0, keepdims=True) + 0.1

    def seen(ts: jaxsim.TimeStep) -> Array:
        """Metres and radians on one scale, which is that of the starts."""
        return jnp.arcsinh((jaxsim.flatten(ts.obs) - centre) / spread)

    def decide(weights: Any, obs: Array, mask: Array) -> tuple[jaxsim.MultiCategorical, Array]:
        logits, value = network.apply(weights, obs)
        return jaxsim.MultiCategorical(logits, branches, mask), value

    def drive(weights: Any, now: Any, key: PRNGKeyArray) -> tuple[Any, dict[str, Array]]:
        state, before = now
        obs, mask = seen(before), jaxsim.flatten(before.action_mask)
        dist, value = decide(weights, obs, mask)
        action = dist.sample(key)
        state, ts = batch.step(state, action)
        return (state, ts), {
            "obs": obs,
            "action_mask": mask,
            "actions": action,
            "action_logp": dist.log_prob(action),
            "vf_preds": value,
            "rewards": ts.reward * REWARD_SCALE,
            "terminateds": ts.terminated,
            "truncateds": ts.truncated,
            "loss_mask": before.active,  # the step that restarts a world ignores its action
        }

    def look_back(later: tuple[Array, Array], step: dict[str, Array]) -> tuple[Any, Array]:
        # An episode's last step gives its true last observation, so a time limit bootstraps.
        advantage, value = later
        error = step["rewards"] + DISCOUNT * jnp.where(step["terminateds"], 0, value)
        ended = step["terminateds"] | step["truncateds"]
        advantage = error - step["vf_preds"] + DISCOUNT * LAMBDA * jnp.where(ended, 0, advantage)
        return (advantage, step["vf_preds"]), advantage

    def loss(weights: Any, samples: SampleBatch) -> Array:
        dist, value = decide(weights, samples["obs"], samples["action_mask"])
        valid, advantage = samples["loss_mask"], samples["advantages"]
        value_error = value - (advantage + samples["vf_preds"])
        advantage = (advantage - advantage.mean(where=valid)) / (advantage.std(where=valid) + 1e-8)
        ratio = jnp.exp(dist.log_prob(samples["actions"]) - samples["action_logp"])
        gain = jnp.minimum(ratio * advantage, jnp.clip(ratio, 1 - CLIP, 1 + CLIP) * advantage)
        return (value_error**2 / 2 - gain - ENTROPY * dist.entropy()).mean(where=valid)

    def descend(learnt: Any, samples: SampleBatch) -> tuple[Any, None]:
        weights, moments = learnt
        change, moments = optimiser.update(jax.grad(loss)(weights, samples), moments)
        return (optax.apply_updates(weights, change), moments), None

    def update(carry: Any, key: PRNGKeyArray) -> tuple[Any, Array]:
        (learnt, now), keys = carry, jax.random.split(key, ROLLOUT + EPOCHS)
        now, rollout = jax.lax.scan(partial(drive, learnt[0]), now, keys[:ROLLOUT])
        last_value = network.apply(learnt[0], seen(now[1]))[1]
        end = (jnp.zeros_like(last_value), last_value)
        rollout["advantages"] = jax.lax.scan(look_back, end, rollout, reverse=True)[1]
        samples = SampleBatch.from_rollout(rollout).by_agent()
        for key in keys[ROLLOUT:]:
            learnt, _ = jax.lax.scan(descend, learnt, samples.shuffle(key).minibatches(MINIBATCHES))
        return (learnt, now), rollout["rewards"].mean(where=rollout["loss_mask"]) / REWARD_SCALE

    weights = network.init(weights_key, first)
    start = ((weights, optimiser.init(weights)), now)
    ((weights, _), _), rewards = jax.lax.scan(update, start, jax.random.split(key, updates))
    return weights, rewards


if __name__ == "__main__":
    worlds = jaxsim.VecEnv(jaxsim.make("loop"), WORLDS)
    print("reward for a step:", train(worlds, jax.random.key(0), updates=200)[1][::20])
