"""Checks what users pass to an env or a batch. `worlds` is `()` for one world, or `(envs,)`."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array

from jaxsim.errors import InputError
from jaxsim.ops import as_array
from jaxsim.ops.memory import check_fits, count_bytes
from jaxsim.sim import params, starts
from jaxsim.sim.model import Model
from jaxsim.sim.starts import Start
from jaxsim.state import State


def check_state(model: Model, state: Any, worlds: tuple[int, ...] = ()) -> State:
    """Returns `state`, and refuses one that is not of this env and of so many `worlds`."""
    if not isinstance(state, State):
        raise InputError(
            f"the state must be the State that reset or step gave, not a {type(state).__name__}"
        )
    if (shape := jnp.shape(state.tick)) != worlds:
        taker = f"this VecEnv runs {worlds[0]}" if worlds else "an Env takes one; use a VecEnv"
        held = f"a batch of {' × '.join(map(str, shape))} worlds" if shape else "one world"
        raise InputError(f"this state is {held}, but {taker}")
    if state.layout != model.layout or state.dt != model.dt:
        raise InputError("this state comes from an env with other vehicles or another dt")
    return state


def check_start(model: Model, start: Any, worlds: tuple[int, ...] = ()) -> Start:
    """Returns a `Start`, or a dict of its fields, as a `Start` with arrays of the right shapes."""
    vias = None if model.missions is None else model.missions.vias
    start = starts.conform_start(start, (*worlds, model.layout.agents), len(model.maps), vias)
    if start.track is None and start.recording is None:
        return start
    if (source := model.get_part("replay")) is None:
        raise InputError("start: this env replays no tracks; pass tracks= to jaxsim.make")
    if start.track is not None and model.layout.has_cast:
        raise InputError('start: these agents have their tracks; to choose, set take_over="any"')
    most = {
        "track": max(map(len, source.names.ids), default=0),
        "recording": source.names.most_recordings,
    }
    given = {name: x for name in most if (x := getattr(start, name)) is not None}
    for name, chosen in params.get_known_values(given).items():
        if chosen.max(initial=-1) >= most[name]:
            raise InputError(
                f"start: there is no {name} {chosen.max()}; a map has up to {most[name]}"
            )
    return start


def check_phases(state: State, phase: Any, seconds: Any) -> tuple[Array, Array | None]:
    """Returns the arguments of `set_phase` as arrays with an item for each signal."""
    if state.signals is None:
        raise InputError("this map has no signals")
    shape = state.signals.phase.shape
    seconds = None if seconds is None else as_array("seconds", seconds, jnp.float32, shape)
    return as_array("phase", phase, jnp.int32, shape), seconds


def check_memory(state: Any, ts: Any, worlds: int = 1) -> None:
    """Refuses a reset whose step would not fit: that holds the state twice, and a time step."""
    what = f"a batch of {worlds:,} worlds" if worlds > 1 else "one world"
    check_fits(
        what, 2 * count_bytes(state) + count_bytes(ts), "use fewer worlds, or smaller sensors"
    )
