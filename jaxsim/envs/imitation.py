"""The control that keeps an agent on the track that it has taken over."""

from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp

from jaxsim.arrays import Index, cos_sin, into_frame, take
from jaxsim.envs.replaying import on_track
from jaxsim.errors import InputError
from jaxsim.traffic import Intent
from jaxsim.vehicles import Vehicles, aiming
from jaxsim.world import State

if TYPE_CHECKING:
    from jaxsim.envs.env import Env

PREVIEW = 0.5  # seconds; with less it would chase the noise of a recording


def recorded(env: "Env", state: State, later: int = 0) -> Vehicles:
    """Where the recording has each agent's track, now or some ticks later."""
    if env.replay is None or state.replay is None:
        raise InputError("this env replays no tracks; pass tracks= to jaxsim.make")
    return on_track(env.replay, state.replay.track, state.replay.begin + state.tick + later)


def intents(env: "Env", state: State) -> Intent:
    """An agent with no track brakes. Past the end of one, it carries straight on."""
    ticks = max(round(PREVIEW / env.dt), 2 * env.decision_period)
    target, agents = recorded(env, state, ticks), state.agents
    assert env.replay is not None and state.replay is not None
    track, tick = state.replay.track, state.replay.begin + state.tick + ticks
    late = jnp.maximum(tick - take(env.replay.tracks.last_tick, track), 0).astype(jnp.float32)
    cos, sin = cos_sin(target.heading)
    x, y = (at + x * target.speed * late * env.dt for at, x in ((target.x, cos), (target.y, sin)))
    point = into_frame(x - agents.x, y - agents.y, *cos_sin(agents.heading))
    onward = cos_sin(target.heading - agents.heading)
    aim = jax.vmap(aiming.towards_point, (0, 0, 0, None, None))
    control = aim(agents, point, onward, jnp.float32(ticks * env.dt), state.decision_time)
    lanes = env.road.tables.lanes

    def leads_to(side: jax.Array) -> Index:
        return ((target.lane >= 0) & (take(side, agents.lane) == target.lane)).astype(jnp.int32)

    has_track = track >= 0
    return Intent(
        acceleration=jnp.where(
            has_track, control.acceleration, -agents.speed / state.decision_time
        ),
        steering=jnp.where(has_track, control.steering, 0),
        speed=jnp.where(has_track, jnp.maximum(target.speed, 0), 0),
        lane_change=jnp.where(has_track, leads_to(lanes.left) - leads_to(lanes.right), 0),
    )
