"""Whoever drives the agents in an evaluation: a policy, or one of the built-in drivers."""

from typing import Literal, NamedTuple

import jax
from flax import struct
from jaxtyping import PRNGKeyArray

from jaxsim.envs import Env, TimeStep
from jaxsim.errors import InputError, unknown_name
from jaxsim.policies.policy import Memories, Policy, check_fits
from jaxsim.sim.groups import ByGroup
from jaxsim.sim.step import AnyMonitor, advance, report
from jaxsim.state import State

Driver = Policy | Literal["autopilot", "random", "recording"]
BUILTIN_DRIVERS = ("autopilot", "random", "recording")


class RunnerState(NamedTuple):
    """One world between steps, with the memory of its driver."""

    state: State
    ts: TimeStep
    memory: Memories


class PolicyRunner(struct.PyTreeNode):
    """Steps one world with any driver."""

    env: Env
    policy: Policy | None
    name: str = struct.field(pytree_node=False)

    @staticmethod
    def create(env: Env, driver: Driver) -> "PolicyRunner":
        """Returns a runner, and refuses a driver that is unknown or cannot drive this env."""
        if not isinstance(env, Env):
            raise InputError(f"give an env from jaxsim.make, not a {type(env).__name__}")
        if isinstance(driver, Policy):
            check_fits(driver, env)
            return PolicyRunner(env, driver, "policy")
        if driver == "recording" and env.model.get_part("replay") is None:
            raise InputError("the driver 'recording' needs a scenario with tracks")
        if driver not in BUILTIN_DRIVERS:
            raise unknown_name("driver", driver, BUILTIN_DRIVERS)
        return PolicyRunner(env, None, driver)

    def start(self, key: PRNGKeyArray, world: jax.Array | int = 0) -> RunnerState:
        """Resets the world with this number, among those that `key` seeds."""
        state, ts = self.env.reset(jax.random.fold_in(key, world))
        return RunnerState(state, ts, () if self.policy is None else self.policy.initial_memory(ts))

    def decide(self, now: RunnerState) -> tuple[ByGroup, Memories]:
        """Returns the driver's action and its next memory. A policy takes its most likely one."""
        env, (state, ts, memory) = self.env, now
        if self.policy is not None:
            return self.policy.step(ts, memory)
        if self.name == "random":
            return env.sample_action(jax.random.fold_in(state.key, state.tick)), memory
        return (env.recorded_action if self.name == "recording" else env.autopilot)(state), memory

    def step(
        self, now: RunnerState, monitor: AnyMonitor
    ) -> tuple[RunnerState, AnyMonitor, ByGroup]:
        """Returns the next moment, `monitor` after it has seen each tick, and the action."""
        action, memory = self.decide(now)
        model = self.env.model
        checked = model.agent_groups.check(action)
        state, outcome, first, monitor = advance(model, now.state, checked, monitor)
        state, ts = report(model, state, outcome, first)
        return RunnerState(state, ts, memory), monitor, action
