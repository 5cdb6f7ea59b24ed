"""One world over time, on the host."""

import dataclasses
import math
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Int

from jaxsim.envs import Env, VecEnv
from jaxsim.errors import InputError
from jaxsim.ops import as_array
from jaxsim.sim.blame import Blame
from jaxsim.sim.groups import ByGroup
from jaxsim.sim.timestep import Outcome
from jaxsim.state import State
from jaxsim.viz.arguments import Arguments, check_follow


class Earlier(NamedTuple):
    """The steps that came before the first of a rollout."""

    tick: Int[np.ndarray, " steps"]
    outcomes: Outcome


class Rollout:
    """Holds one world over time, on the host, for a replay.

    It takes what a `scan` over `step` stacks: the states, and if wanted, the time steps and the
    actions that led to them. Lists of them do as well. Of a batch, `world` picks one. A replay is
    headed by `title`, and follows the vehicle `follow`.
    """

    # An evaluation knows these, and the states alone do not tell them.
    causes: tuple[str, ...] = ()  # of the followed agent's failure
    lasted: int | None = None  # the steps of that episode, which may have begun at a goal
    earlier: Earlier | None = None
    blame: Blame | None = None  # `[steps, agents]`, as judged on the tick of each collision

    def __init__(
        self,
        env: Env | VecEnv,
        states: State | list[State],
        steps: Outcome | list[Outcome] | None = None,
        actions: ByGroup = None,
        *,
        world: int = 0,
        follow: int | None = None,
        title: str = "",
    ) -> None:
        self.env = env.env if isinstance(env, VecEnv) else env
        self.title, world = Arguments(title=title).title, Arguments(world=world).world
        if not isinstance(self.env, Env):
            raise InputError(f"a rollout needs its Env or VecEnv, not a {type(env).__name__}")
        self.states: Any = _stack(states, trim_state)
        if not isinstance(self.states, State) or self.states.tick.ndim not in (1, 2):
            raise InputError("a rollout needs states that are stacked over time, or a list of them")
        self.steps: Any = _stack(steps, to_outcome)
        self.actions: ByGroup = _stack(actions, _as_arrays)
        self._check_shapes()
        self.follow = check_follow(follow, self.states)
        worlds = math.prod(self.states.tick.shape[1:])
        if not 0 <= world < worlds:
            raise InputError(f"there is no world {world}; these states hold {worlds}")
        parts = (self.states, self.steps, self.actions)
        if self.states.tick.ndim == 2:
            parts = jax.tree.map(lambda x: x[:, world], parts)
        self.states, self.steps, self.actions = jax.device_get(parts)

    def __len__(self) -> int:
        return len(self.states.tick)

    def __repr__(self) -> str:
        return f"Rollout({self.title!r}, {len(self)} steps)"

    def state(self, step: int) -> State:
        """Returns the state at one step. A negative step counts from the end."""
        if not -len(self) <= (step := Arguments(step=step).step) < len(self):
            raise InputError(f"there is no step {step}; the rollout has {len(self)}")
        return jax.tree.map(itemgetter(step), self.states)

    def _check_shapes(self) -> None:
        shape, layout = self.states.tick.shape, self.env.model.layout
        if not shape[0]:
            raise InputError("a rollout needs at least one state")
        if self.states.layout != layout or np.max(self.states.map) >= len(self.env.maps):
            raise InputError("these states come from another env")
        if self.steps is not None and self.steps.reward.shape != (*shape, layout.agents):
            raise InputError(
                f"the time steps have shape {self.steps.reward.shape[:-1]}; the states have {shape}"
            )
        if self.actions is not None:
            self.env.model.agent_groups.check(self.actions, shape)


def trim_state(state: State) -> State:
    """Returns the state without the parts that no picture needs."""
    if not isinstance(state, State):
        raise InputError(f"a rollout is made of states, not of a {type(state).__name__}")
    return state.replace(key=None, drivers=None, frames=None)


def to_outcome(ts: Outcome) -> Outcome:
    """Returns only the `Outcome` fields of a time step, which leaves out its observations."""
    if not isinstance(ts, Outcome):
        raise InputError(f"a rollout's steps are time steps, not a {type(ts).__name__}")
    return Outcome(**{x.name: getattr(ts, x.name) for x in dataclasses.fields(Outcome)})


def _as_arrays(action: ByGroup) -> ByGroup:
    """Returns an action as arrays. Like `step`, it takes nested lists."""
    return jax.tree.map(
        lambda x: x if isinstance(x, np.ndarray) else as_array("an action", x),
        action,
        is_leaf=lambda x: isinstance(x, list | tuple),
    )


def _stack(given: Any, trimmed: Any) -> Any:
    if not isinstance(given, list | tuple):
        return None if given is None else trimmed(given)
    if not given:
        raise InputError("a rollout needs at least one step")
    items = list(map(trimmed, given))
    try:
        return jax.tree.map(lambda *fields: np.stack(fields), *items)
    except ValueError:
        raise InputError(
            "each item in a rollout's list must have the same shapes and env"
        ) from None
