"""Proximal policy optimisation (PPO), with its advantages and losses."""

from dataclasses import dataclass
from typing import Any, ClassVar

import chex
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from jaxsim.envs import VecEnv
from jaxsim.errors import InputError
from jaxsim.policies.distributions import Distribution, Hybrid, compute_kl
from jaxsim.policies.inputs import Moments
from jaxsim.policies.networks import CriticNetwork
from jaxsim.policies.policy import Actor, init_network, make_blank_row
from jaxsim.sim.groups import ByGroup
from jaxsim.state import State
from jaxsim.training.algorithms.base import Algorithm, Columns, Experience, Memory
from jaxsim.training.algorithms.cloning import ask_teacher, balance_choices, measure_surprise
from jaxsim.training.algorithms.sgd import Metrics, Shares
from jaxsim.training.algorithms.train_state import TrainState
from jaxsim.training.devices import Devices
from jaxsim.training.recipe import Hyperparameters
from jaxsim.training.sample_batch import SampleBatch

Series = Float[Array, "time *agents"]
Flags = Bool[Array, "time *agents"]


@dataclass(frozen=True)
class PPO(Algorithm):
    """Learns on-policy with a critic. A reference actor, if there is one, is `TrainState.extra`.

    Advantage filtering (Cusumano-Towner et al., 2025) drops the samples of the least |advantage|.
    Here a fixed share goes, where the paper has a threshold, so that shapes stay fixed.
    """

    advantage_filter: float = 0.0
    teacher: str | None = None  # whose actions it also imitates, as in kickstarting
    clones_floats: bool = False  # the reward then trains only the choices
    on_policy: ClassVar[bool] = True

    def teach(self, batch: VecEnv, state: State) -> tuple[ByGroup, Flags] | None:
        return None if self.teacher is None else ask_teacher(self.teacher, batch, state)

    def init(self, actor: Actor, key: PRNGKeyArray) -> TrainState:
        spec = actor.policy_spec
        return TrainState(actor, init_network(CriticNetwork(spec), key, *make_blank_row(spec)))

    def annotate(
        self, train_state: TrainState, step: Columns, memory: Memory
    ) -> tuple[Columns, Memory]:
        value, after = train_state.predict_value(step["scaled"], memory["critic"], step["first"])
        dist, actions = step["dist"], step["actions"]
        if self.clones_floats:
            dist, actions = _split_hybrid(dist, actions)[0]
        columns = {
            "action_logp": dist.log_prob(actions),
            "vf_preds": train_state.returns.unstandardise(value),
        }
        if (reference := train_state.extra) is not None:
            blank = reference.initial_memory(step["first"].shape)
            columns["reference"] = reference.predict(step["ts"], blank, step["rows"])[0]
        return columns, memory | {"critic": after}

    def update(self, train_state: TrainState, experience: Experience) -> tuple[TrainState, Metrics]:
        last, hyper, returns = experience.last, experience.hyper, train_state.returns
        given = (experience.scale(last["obs"]), last["memory"]["critic"], last["first"])
        value = returns.unstandardise(train_state.predict_value(*given)[0])
        targets, returns = make_targets(experience.batch, value, returns, hyper, experience.devices)

        def of_actor(train_state: TrainState, batch: SampleBatch) -> Shares:
            losses = compute_split_losses if self.clones_floats else compute_actor_losses
            return losses(train_state.predict(batch), batch, hyper)

        def of_critic(train_state: TrainState, batch: SampleBatch) -> Shares:
            given = (batch["obs"], batch["state_in"]["critic"], batch["first"])
            return compute_critic_losses(train_state.predict_value(*given)[0], batch, hyper)

        if self.teacher is not None:
            targets |= balance_choices(train_state, experience, "taught")
        share = 1 - self.advantage_filter
        keep = (share, jnp.abs(targets["advantages"])) if share < 1 else None
        train_state = train_state.replace(returns=returns)
        return experience.descend(train_state, of_actor, of_critic, keep=keep, **targets)


def estimate_advantages(
    reward: Series,
    value: Float[Array, "time+1 *agents"],
    terminated: Flags,
    truncated: Flags,
    valid: Flags,
    discount: Array | float,
    gae_lambda: Array | float,
) -> Series:
    """Returns generalised advantage estimates (GAE; Schulman et al., 2016).

        δₜ = rₜ + γ V(sₜ₊₁) - V(sₜ)        Aₜ = δₜ + γ λ Aₜ₊₁

    An episode's last step returns its true last observation, so `value[t + 1]` is the right thing
    to bootstrap from at a time limit. Either kind of ending cuts off the sum.
    """
    chex.assert_equal_shape([reward, value[1:], terminated, truncated, valid])
    errors = jnp.where(
        valid, reward + discount * jnp.where(terminated, 0, value[1:]) - value[:-1], 0
    )

    def earlier(later: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
        error, goes_on = step
        advantage = error + discount * gae_lambda * jnp.where(goes_on, later, 0)
        return advantage, advantage

    goes_on = valid & ~terminated & ~truncated
    last = jnp.zeros_like(errors[0])
    return jax.lax.scan(earlier, last, (errors, goes_on), reverse=True, unroll=8)[1]


def make_targets(
    rollout: SampleBatch,
    last_value: Array,
    returns: Moments,
    hyper: Hyperparameters,
    devices: Devices,
) -> tuple[Columns, Moments]:
    """Returns standardised advantages and value targets, and the updated moments of returns."""
    value, valid = rollout["vf_preds"], rollout["loss_mask"]
    advantage = estimate_advantages(
        rollout["rewards"],
        jnp.concatenate([value, last_value[None]]),
        *(rollout["terminateds"], rollout["truncateds"], valid),
        *(hyper.discount, hyper.gae_lambda),
    )
    returns = returns.update(advantage + value, valid, devices.total)
    centred = advantage - devices.mean(advantage, valid)
    return {
        "advantages": centred * jax.lax.rsqrt(devices.mean(centred**2, valid) + 1e-8),
        "value_targets": returns.standardise(advantage + value),
    }, returns


def compute_actor_losses(
    dist: Distribution, batch: SampleBatch, hyper: Hyperparameters
) -> dict[str, Float[Array, "*n"]]:
    """Returns each sample's "loss" and its parts, by PPO's clipped surrogate.

        loss = -min(ρ A, clip(ρ, 1 - ε, 1 + ε) A) - entropy_weight · entropy

    Here ρ = π(a | s) / π_old(a | s), and ε is `hyper.clip` (Schulman et al., 2017). With a
    reference policy, the loss gains kl_weight · KL(π ‖ π_reference). With a teacher, it gains
    -teacher_weight · log π(teacher's action), as in kickstarting (Schmitt et al., 2018).
    """
    advantage = batch["advantages"]
    log_ratio = dist.log_prob(batch["actions"]) - batch["action_logp"]
    log_ratio = jnp.where(batch["loss_mask"], log_ratio, 0)
    ratio, entropy = jnp.exp(log_ratio), dist.entropy()
    clipped = jnp.clip(ratio, 1 - hyper.clip, 1 + hyper.clip)
    policy_loss = -jnp.minimum(ratio * advantage, clipped * advantage)
    parts = {"policy_loss": policy_loss, "entropy": entropy, "kl": ratio - 1 - log_ratio}
    loss = policy_loss - hyper.entropy_weight * entropy
    if "reference" in batch:
        parts["reference_kl"] = compute_kl(dist, batch["reference"])
        loss += hyper.kl_weight * parts["reference_kl"]
    if "taught" in batch:
        surprise = measure_surprise(dist, batch["taught"]) * batch["lesson_weight"]
        parts["teacher_loss"] = jnp.where(batch["is_taught"], surprise, 0)
        loss += hyper.teacher_weight * parts["teacher_loss"]
    return parts | {"loss": loss}


def compute_split_losses(
    dist: Distribution, batch: SampleBatch, hyper: Hyperparameters
) -> dict[str, Float[Array, "*n"]]:
    """Returns PPO's losses for the choices, and the teacher's for the floats.

    The policy gradient of a narrow Gaussian is mostly noise, which would drown that of the choices.
    """
    (choices, actions), _ = _split_hybrid(dist, batch["actions"])
    (_, taught), floats = _split_hybrid(dist, batch["taught"])
    own = SampleBatch(dict(batch) | {"actions": actions, "taught": taught})
    parts = compute_actor_losses(choices, own, hyper)
    surprise = jnp.where(batch["is_taught"], measure_surprise(*floats), 0)
    loss = parts["loss"] + hyper.float_teacher_weight * surprise
    return parts | {"loss": loss, "float_teacher_loss": surprise}


def _split_hybrid(dist: Distribution, actions: Array) -> tuple[tuple[Any, Array], ...]:
    """Returns the distribution and the actions of the choices, and then of the floats."""
    if not isinstance(dist, Hybrid):
        raise InputError("ppo.float_teacher_weight needs actions with both choices and floats")
    choices, floats = jnp.split(actions, [len(dist.choices.branches)], axis=-1)
    return (dist.choices, choices.astype(jnp.int32)), (dist.floats, floats)


def compute_critic_losses(
    value: Float[Array, "*n"], batch: SampleBatch, hyper: Hyperparameters
) -> dict[str, Float[Array, "*n"]]:
    """Returns each sample's squared error, and as "loss", that error times its weight."""
    value_loss = (value - batch["value_targets"]) ** 2
    return {"value_loss": value_loss, "loss": hyper.value_weight * value_loss}
