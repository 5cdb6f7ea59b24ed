"""The control that keeps an agent on the track that it has taken over."""

import jax
import jax.numpy as jnp

from jaxsim.errors import InputError
from jaxsim.ops import Indices, cos_sin, into_frame, take, where_each
from jaxsim.sim.model import Model
from jaxsim.state import State
from jaxsim.traffic.replay.tables import ReplayTables, look_up_vehicles
from jaxsim.vehicles import Control, Vehicles, aiming
from jaxsim.vehicles.state import LONGEST_HOLD, Intent

PREVIEW = 0.5  # seconds; with less it would chase the noise of a recording


def recorded(model: Model, state: State, later: int = 0) -> Vehicles:
    """Returns where the recording has each agent's track, now or some ticks later."""
    replay = get_tables(model)
    return look_up_vehicles(replay, state.replay.track, state.replay.begin + state.tick + later)


def find_intents(model: Model, state: State) -> Intent:
    """Returns what would keep each agent on its track. An agent with no track brakes."""
    agents, held = state.agents, state.decision_time
    target, control = _aim_at_track(model, state, max(PREVIEW, 2 * held))
    _, steady = _aim_at_track(model, state, 2 * max(LONGEST_HOLD, held))
    lanes, has_track = model.road.tables.lanes, state.replay.track >= 0

    def leads_to(side: Indices) -> Indices:
        return ((target.lane >= 0) & (take(side, agents.lane) == target.lane)).astype(jnp.int32)

    wish = Intent(
        acceleration=control.acceleration,
        steering=control.steering,
        speed=jnp.maximum(target.speed, 0),
        lane_change=leads_to(lanes.left) - leads_to(lanes.right),
        steady_steering=steady.steering,
    )
    stop = jax.tree.map(jnp.zeros_like, wish).replace(acceleration=-agents.speed / held)
    return where_each(has_track, wish, stop)


def _aim_at_track(model: Model, state: State, seconds: float) -> tuple[Vehicles, Control]:
    """Returns the track a little later, and the control to be there. It runs on past its end."""
    ticks = round(seconds / model.dt)
    target, agents = recorded(model, state, ticks), state.agents
    last = take(get_tables(model).tracks.last_tick, state.replay.track)
    late = jnp.maximum(state.replay.begin + state.tick + ticks - last, 0).astype(jnp.float32)
    (cos, sin), beyond = cos_sin(target.heading), target.speed * late * model.dt
    dx, dy = target.x + beyond * cos - agents.x, target.y + beyond * sin - agents.y
    point = into_frame(dx, dy, *cos_sin(agents.heading))
    aim = jax.vmap(aiming.aim_at_point, (0, 0, 0, None, None))
    onward = cos_sin(target.heading - agents.heading)
    return target, aim(agents, point, onward, jnp.float32(ticks * model.dt), state.decision_time)


def get_tables(model: Model) -> ReplayTables:
    """Returns the tables of a model's recordings, which it must have."""
    if (source := model.get_part("replay")) is None:
        raise InputError("this env replays no tracks; pass tracks= to jaxsim.make")
    return source.tables
