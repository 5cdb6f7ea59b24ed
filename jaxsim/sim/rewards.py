"""The built-in reward terms. Each is an amount; its weight gives it a sign."""

import inspect
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxsim.config import Settings
from jaxsim.ops import Index, checking_shapes, cos_sin, into_frame
from jaxsim.road import RoadMap, moves
from jaxsim.sensors import Feature
from jaxsim.sim.events import Events
from jaxsim.sim.model import Model
from jaxsim.state import State
from jaxsim.vehicles import Vehicles

Actions = Any  # the commands in force: see `controls`
Amount = Float[Array, " agents"]

COMFORTABLE = 3.0  # m/s², sideways and along
COMFORTABLE_JERK = 5.0  # m/s³


def progress(before: State, action: Actions, after: State, events: Events) -> Amount:
    """Returns the metres moved in the lane's direction, which needs no care at a lane's end.

    There is none from leaving the route until the next stop, or a detour would pay more than
    arriving does.
    """
    start, end = before.agents, after.agents
    ahead, _ = into_frame(end.x - start.x, end.y - start.y, *cos_sin(start.lane_heading))
    counts = (start.lane >= 0) & ~events.off_road & ~events.off_route
    if after.missions is not None:
        counts &= ~after.missions.strayed
    return jnp.where(counts, ahead, 0)


def speeding(before: State, action: Actions, after: State, events: Events) -> Amount:
    """Returns the metres covered beyond what the speed limit allows."""
    return jnp.maximum(jnp.abs(after.agents.speed) - after.agents.speed_limit, 0) * after.dt


def lane_offset(before: State, action: Actions, after: State, events: Events) -> Amount:
    """Returns the metre-seconds away from the centreline, up to a lane's width."""
    away = jnp.minimum(jnp.abs(after.agents.offset), after.agents.lane_width) * after.dt
    return jnp.where(after.agents.walks, 0, away) if after.layout.walking_agents else away


def discomfort(before: State, action: Actions, after: State, events: Events) -> Amount:
    """Returns the acceleration beyond a comfortable level, times the tick, in m/s."""
    along, sideways = (jnp.maximum(jnp.abs(x) - COMFORTABLE, 0) for x in after.accelerations)
    return (sideways + along) * after.dt


def jerk(before: State, action: Actions, after: State, events: Events) -> Amount:
    """Returns the jerk beyond a comfortable level, along and sideways, times the tick, in m/s²."""
    along, sideways = (
        jnp.maximum(jnp.abs(new - old) - COMFORTABLE_JERK * after.dt, 0)
        for old, new in zip(before.accelerations, after.accelerations, strict=True)
    )
    return along + sideways


def missed_turn(before: State, action: Actions, after: State, events: Events) -> Amount:
    """Returns 1 on the tick when an agent leaves the path that the waypoints showed.

    Without it, driving straight on pays at most junctions. A policy cannot see which ones have
    no road straight on, so it learns to ignore every turn.
    """
    missed = after.agents.missed_turn
    return (missed & ~after.agents.walks if after.layout.walking_agents else missed).astype(
        jnp.float32
    )


def route_lane(
    before: State, action: Actions, after: State, events: Events, model: Model
) -> Amount:
    """Returns the metres moved sideways towards the lane that the route needs.

    `missed_turn` comes too long after the chance to move over for a policy to learn from it.
    """
    start, end = before.agents, after.agents
    if before.missions is None:
        return jnp.zeros_like(start.offset)
    move = moves.make_guide(model.road.tables, start.destination, start.turn_seed)(start.lane)
    sideways = moves.to_side(move).astype(jnp.float32) * (end.offset - start.offset)
    return jnp.where(start.lane == end.lane, sideways, 0)


def _make_event_term(name: str) -> Callable[..., Amount]:
    return lambda before, action, after, events: getattr(events, name)


_MEASURED: Any = (route_lane, progress, speeding, lane_offset, discomfort, jerk, missed_turn)
REWARD_TERMS = {
    **{term.__name__: term for term in _MEASURED},
    **{name: _make_event_term(name) for name in Events.__dataclass_fields__},
}
DEFAULT_WEIGHTS = {
    "progress": 1.0,
    "speeding": -5.0,
    "lane_offset": -3.0,
    "discomfort": -4.0,
    "jerk": -0.1,
    "missed_turn": -30.0,
    "route_lane": 0.0,
    "collision": -50.0,
    "off_road": -50.0,
    "on_shoulder": -0.5,
    "wrong_way": -1.0,
    "not_moving": 0.0,
    "red_light": -30.0,
    "reached_goal": 100.0,
    "off_route": 0.0,
    "left_map": 0.0,
}


class RewardWeightSensor(Settings):
    """Observes the weights of the agent's own reward, so that one policy can learn many of them."""

    terms: tuple[str, ...] = ()  # by default, those whose weights are ranges

    def spec(self) -> dict[str, Feature]:
        return dict.fromkeys(self.terms, Feature())

    def observe(
        self, road: RoadMap, state: State, index: Index, ego: Vehicles, model: Model
    ) -> dict[str, Array]:
        return {name: model.params.draw_weight(name, index, ego.turn_seed) for name in self.terms}


def weigh_terms(
    model: Model, before: State, action: Actions, after: State, events: Events
) -> dict[str, Amount]:
    """Returns each reward term times its weight. A term with a `model` parameter is given that."""
    weighted, rows = {}, jnp.arange(model.layout.agents, dtype=jnp.int32)
    for name, term in model.reward_terms:
        more = {"model": model} if "model" in inspect.signature(term).parameters else {}
        amount = jnp.asarray(term(before, action, after, events, **more), jnp.float32)
        with checking_shapes(f"reward term {name!r} must give a number for each agent") as chex:
            chex.assert_shape(amount, before.steps.shape if amount.ndim else ())
        weight = model.params.draw_weight(name, rows, before.agents.turn_seed)
        weighted[name] = jnp.where(before.agents.active, weight * amount, 0)
    return weighted
