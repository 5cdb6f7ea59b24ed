"""Whoever drives the agents in an evaluation: policies, planners and the built-in drivers."""

import inspect
import math
import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import PRNGKeyArray

from jaxsim import config
from jaxsim.envs import Env, TimeStep
from jaxsim.errors import InputError, unknown_name
from jaxsim.files import as_path
from jaxsim.ops import Flag, Flags
from jaxsim.own_parts import import_part, is_reference
from jaxsim.policies import fitting
from jaxsim.policies.policy import Actor, Policy, find_policy_file, list_shipped, load_policy
from jaxsim.scenario import seating
from jaxsim.sim import controls
from jaxsim.sim.groups import ByGroup, Group
from jaxsim.sim.model import Model
from jaxsim.sim.starts import Start
from jaxsim.sim.step import AnyMonitor, advance, carry_out, report
from jaxsim.state import State

# A name, a path, a `Policy`, a function, an object with memory, or a dict of those by group.
Driver = Any
BUILTIN_DRIVERS = ("autopilot", "random", "recording", "script")


class RunnerState(NamedTuple):
    """One world between steps, with the memory of its drivers."""

    state: State
    ts: TimeStep
    memory: tuple[Any, ...]  # of each seat
    held: Any = None  # the last action and command, if some driver does not decide on every step


@dataclass(frozen=True, eq=False)
class _Code:
    """Holds a user's driver. Each is new to `jit`, since what it closes over may have changed."""

    driver: Any


class Seat(struct.PyTreeNode):
    """One driver, and the groups that it drives."""

    traced: Any  # an `Actor`, or a user's driver that is a pytree of arrays
    fixed: str | _Code | None = struct.field(pytree_node=False)  # any other driver
    groups: tuple[int, ...] = struct.field(pytree_node=False)
    period: int = struct.field(pytree_node=False)  # ticks between its decisions
    is_by_group: bool = struct.field(pytree_node=False, default=False)  # it came in a dict
    samples: bool = struct.field(pytree_node=False, default=False)  # a policy draws its action

    @property
    def driver(self) -> Any:
        return self.fixed.driver if isinstance(self.fixed, _Code) else self.fixed or self.traced

    def start(self, env: Env, ts: TimeStep) -> Any:
        """Returns the driver's first memory."""
        if isinstance(self.driver, Actor):
            return self.driver.initial_memory((len(self._get_groups(env)[0].rows),))
        return (
            self.driver.initial_memory(self._narrow(env, ts)) if _has_memory(self.driver) else None
        )

    def decide(self, env: Env, state: State, ts: TimeStep, memory: Any) -> tuple[list[Any], Any]:
        """Returns the action of each of its groups, and its next memory."""
        driver, groups = self.driver, self._get_groups(env)
        key = jax.random.fold_in(state.key, state.tick)
        rows = slice(groups[0].rows.start, groups[-1].rows.stop)
        if isinstance(driver, Actor):
            dist, memory = driver.predict(ts, memory, rows)
            key = jax.random.fold_in(key, self.groups[0])
            return [dist.sample(key) if self.samples else dist.mode()], memory
        if isinstance(driver, str) and driver == "script":  # it moves the agents itself
            action = jax.tree.map(jnp.zeros_like, env.sample_action(key))
        elif isinstance(driver, str):
            ask = env.recorded_action if driver == "recording" else env.autopilot
            action = env.sample_action(key) if driver == "random" else ask(state)
        else:
            ts, key = self._narrow(env, ts), jax.random.fold_in(key, self.groups[0])
            if _has_memory(driver):
                found = _call(driver.step, (ts, memory), {"key": key, "state": state, "rows": rows})
                if not isinstance(found, tuple) or len(found) != 2:
                    raise InputError("a driver's step must return the action and the next memory")
                action, memory = found
            else:
                action = _call(driver, (state, ts, key), {"rows": rows})
        names = [group.name for group in groups]
        if isinstance(action, Mapping) and all(name in action for name in names):
            return [action[name] for name in names], memory
        if len(groups) > 1:
            raise InputError(f"the driver must return a dict with the groups {names}")
        return [action], memory

    def _narrow(self, env: Env, ts: TimeStep) -> TimeStep:
        """Returns the time step as if the one group that it was given were alone in the env."""
        if not self.is_by_group:
            return ts
        (group,), by_group = self._get_groups(env), ("obs", "all_entities", "action_mask")
        own = group.take_rows(ts.replace(**dict.fromkeys(by_group)))
        return own.replace(**{name: group.get_part(getattr(ts, name)) for name in by_group})

    def _get_groups(self, env: Env) -> list[Group]:
        return [env.model.agent_groups.groups[number] for number in self.groups]


class PolicyRunner(struct.PyTreeNode):
    """Steps one world with any drivers. Its `env` has been fitted to the policies among them."""

    env: Env
    seats: tuple[Seat, ...]

    @staticmethod
    def create(env: Env, driver: Driver, as_trained: bool = True) -> "PolicyRunner":
        """Returns a runner, and refuses a driver that is unknown or cannot drive this env.

        Args:
            as_trained: Whether a policy brings its own sensors, action space and decision period.
        """
        if not isinstance(env, Env):
            raise InputError(f"give an env from jaxsim.make, not a {type(env).__name__}")
        model, seats = env.model, _make_seats(env, driver)
        if any(seat.fixed == "script" for seat in seats):
            model = _hand_to_script(model, len(seats))
        groups = list(model.agent_groups)
        for place, seat in enumerate(seats):
            if isinstance(seat.driver, Actor):
                spec, (number,) = seat.driver.policy_spec, seat.groups
                if as_trained:
                    groups[number] = seating.equip_group(groups[number], spec)
                    seats[place] = seat.replace(period=seating.find_period(spec, model.dt))
                    fitting.find_changes(spec, model, groups[number])  # it refuses a misfit
                else:
                    fitting.check_group(spec, model, groups[number])
        period = math.gcd(*(seat.period for seat in seats))
        return PolicyRunner(Env(seating.regroup(model, groups, period)), tuple(seats))

    def load_pool(self, number: int) -> "PolicyRunner":
        """Returns the runner with another pool of its env's scenes."""
        return self.replace(env=self.env.load_pool(number))

    def start(
        self, key: PRNGKeyArray, world: jax.Array | int = 0, start: Start | None = None
    ) -> RunnerState:
        """Resets the world with this number, among those that `key` seeds."""
        state, ts = self.env.reset(jax.random.fold_in(key, world), start)
        now = RunnerState(state, ts, tuple(seat.start(self.env, ts) for seat in self.seats))
        if all(seat.period <= self.env.decision_period for seat in self.seats):
            return now
        action = jax.tree.map(jnp.zeros_like, jax.eval_shape(self.decide, now)[0])
        return now._replace(held=(action, controls.lapse_commands(self.env.model, state.agents)))

    def decide(self, now: RunnerState) -> tuple[ByGroup, tuple[Any, ...]]:
        """Returns the drivers' action and their next memory. A policy takes its most likely one."""
        parts, memories, groups = dict[int, Any](), [], self.env.model.agent_groups
        for seat, before in zip(self.seats, now.memory, strict=True):
            actions, after = seat.decide(self.env, now.state, now.ts, before)
            parts |= dict(zip(seat.groups, actions, strict=True))
            memories.append(after)
        try:
            return groups.check(groups.pack([parts[n] for n in sorted(parts)])), tuple(memories)
        except InputError as error:
            raise InputError(f"the driver's action does not fit: {error}") from None

    def step(
        self, now: RunnerState, monitor: AnyMonitor
    ) -> tuple[RunnerState, AnyMonitor, ByGroup]:
        """Returns the next moment, `monitor` after it has seen each tick, and the action."""
        model, (action, memory) = self.env.model, self.decide(now)
        if now.held is not None:
            return self._step_holding(now, monitor, action, memory)
        state, outcome, first, monitor = advance(model, now.state, action, monitor)
        return RunnerState(*report(model, state, outcome, first), memory), monitor, action

    def _step_holding(
        self, now: RunnerState, monitor: AnyMonitor, action: ByGroup, memory: tuple[Any, ...]
    ) -> tuple[RunnerState, AnyMonitor, ByGroup]:
        """Steps a world in which the drivers that are not due go on with their last commands."""
        model, before, due = self.env.model, now.state, self._find_due(now.state)
        new = (action, *controls.decide(model, before, action))
        old = (now.held[0], before.memory, now.held[1])
        action, spaces, command = (
            controls.where_by_group(model, due, *both) for both in zip(new, old, strict=True)
        )
        held = controls.hold_commands(model, before, command, due)
        state, outcome, first, monitor = carry_out(
            model, before.replace(memory=spaces), held, monitor
        )
        after, ts = report(model, state, outcome, first)
        frames = controls.where_by_group(model, self._find_due(after), after.frames, state.frames)
        memory = tuple(
            jax.tree.map(partial(jnp.where, self._is_due(seat, before)), *both)
            for seat, *both in zip(self.seats, memory, now.memory, strict=True)
        )
        return (
            RunnerState(after.replace(frames=frames), ts, memory, (action, command)),
            monitor,
            action,
        )

    def _is_due(self, seat: Seat, state: State) -> Flag:
        return state.tick % seat.period == 0

    def _find_due(self, state: State) -> Flags:
        """Says which agents decide now. One whose episode is just starting always does."""
        due = {number: self._is_due(seat, state) for seat in self.seats for number in seat.groups}
        each = [jnp.full(len(x.rows), due[n]) for n, x in enumerate(self.env.model.agent_groups)]
        return jnp.concatenate(each) | (state.steps == 0)


def load_driver(driver: Driver, network: Any = None) -> Driver:
    """Returns the driver that a name, a path or a `module:name` stands for, or any other as it is.

    Args:
        network: The encoder of any stored policy that needs one.
    """
    if isinstance(driver, Mapping):
        return {name: load_driver(one, network) for name, one in driver.items()}
    if not isinstance(driver, str | os.PathLike) or driver in BUILTIN_DRIVERS:
        return driver
    if not find_policy_file(driver).exists():
        if is_reference(driver):
            return load_driver(import_part(str(driver)), network)
        if (
            config.is_bare_name(driver)
            and str(driver).isidentifier()
            and not as_path(driver).exists()
        ):
            raise unknown_name("driver", driver, (*BUILTIN_DRIVERS, *list_shipped()))
    return load_policy(driver, network=network)


def _hand_to_script(model: Model, seats: int) -> Model:
    """Returns the model in which the script drives the agents, and only its stop ends anything."""
    if (source := model.get_part("script")) is None:
        raise InputError("the driver 'script' needs a scenario with a script")
    named = {actor.agent for actor in source.script.actors}
    if seats > 1 or not named >= set(range(model.layout.agents)):
        raise InputError(
            "the driver 'script' drives every agent, so each must be one of its actors"
        )
    return model.replace_part(source.replace(drives_agents=True)).replace(endings=())


def _make_seats(env: Env, given: Driver) -> list[Seat]:
    names, driver = [group.name for group in env.model.agent_groups], load_driver(given)
    if isinstance(driver, Mapping):
        if set(driver) != set(names):
            known = list(env.groups)
            raise InputError(f"the drivers are for the groups {list(driver)}; the env has {known}")
        seats = (_make_seat(env, driver[name], (n,)) for n, name in enumerate(names))
        return [seat.replace(is_by_group=True) for seat in seats]
    if isinstance(driver, Policy):
        return [_make_seat(env, driver, (n,)) for n in range(len(names))]
    return [_make_seat(env, driver, tuple(range(len(names))))]


def _make_seat(env: Env, driver: Driver, groups: tuple[int, ...]) -> Seat:
    if isinstance(driver, Policy):
        actor = driver.get_actor(env.model.agent_groups.groups[groups[0]].name)
        return Seat(actor, None, groups, env.decision_period)
    if isinstance(driver, str):
        if driver == "recording" and env.model.get_part("replay") is None:
            raise InputError("the driver 'recording' needs a scenario with tracks")
        return Seat(None, driver, groups, env.decision_period)
    if isinstance(driver, type):
        raise InputError(f"give an instance, as in {driver.__name__}(), not the class")
    if not (_has_memory(driver) or callable(driver)):
        raise InputError(
            "a driver is a name, a policy, a function of (state, ts, key), or an object with "
            f"initial_memory and step; not {driver!r:.60}"
        )
    leaves = jax.tree.leaves(driver)
    if leaves and all(isinstance(x, jax.Array | np.ndarray) for x in leaves):
        return Seat(driver, None, groups, env.decision_period)
    return Seat(None, _Code(driver), groups, env.decision_period)


def _call(function: Any, given: tuple[Any, ...], offered: dict[str, Any]) -> Any:
    """Calls a user's driver with what it is `given`, and what it asks for of that `offered`."""
    signature = inspect.signature(function)
    asked = {name: x for name, x in offered.items() if name in signature.parameters}
    try:
        signature.bind(*given, **asked)
    except TypeError:
        wanted = "(state, ts, key)" if len(given) == 3 else "(ts, memory, key)"
        raise InputError(f"the driver must take {wanted}, not {signature}") from None
    return function(*given, **asked)


def _has_memory(driver: Driver) -> bool:
    return hasattr(driver, "initial_memory") and hasattr(driver, "step")
