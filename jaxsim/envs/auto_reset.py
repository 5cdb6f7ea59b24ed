"""The auto-reset that `VecEnv`, `Staggered` and the brax adapter share."""

from typing import NamedTuple

import jax.numpy as jnp

from jaxsim.ops import Flag, Flags, materialise
from jaxsim.sim.model import Model
from jaxsim.sim.reset import respawn, restart_world
from jaxsim.sim.starts import Start
from jaxsim.state import State


class Restart(NamedTuple):
    """What an auto-reset did to one world."""

    state: State
    first: Flags  # the agents whose next observation is the first of an episode
    whole: Flag | bool  # the whole world has restarted, which cuts short any episode that was on


def auto_reset(
    model: Model,
    state: State,
    finished: Flags,
    due: Flags,
    first: Flags,
    respawns: bool,
    fresh: State | None = None,
) -> Restart:
    """Restarts what has finished: each agent alone if it `respawns`, or else the whole world.

    A world whose recording has run out restarts as a whole either way.

    Args:
        finished: The agents whose ending has been reported.
        due: Those that observe next. Nothing restarts unless somebody will see it.
        first: Those whose episodes have begun already, as a hand-over's has.
        fresh: The new world, if it has been drawn already.
    """
    starters = model.layout.starters
    ran_out = None if state.last_tick is None else state.tick >= state.last_tick
    if respawns:
        waiting = finished & due if ran_out is None else finished & due & ~ran_out
        state, started = respawn(model, state, waiting)
        first |= started
    if not model.layout.agents or (ran_out is None and (respawns or not starters)):
        return Restart(state, first, False)
    whole = finished[:starters].all() & due.any()
    whole = materialise(
        whole if ran_out is None or (starters and not respawns) else whole & ran_out
    )
    state = restart_world(model, state, whole, Start(), fresh)
    return Restart(state, jnp.where(whole, state.agents.active, first), whole)
