"""The goal, and the lane that leads to it."""

from typing import ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxsim.config import Settings
from jaxsim.ops import Index, cos_sin, into_frame, take
from jaxsim.road import RoadMap, moves
from jaxsim.sensors.base import Feature, describe_flags
from jaxsim.state import State
from jaxsim.vehicles import Vehicles


class RouteSensor(Settings):
    """Observes the goal, and the lane changes that the route needs, which waypoints never make."""

    entity: ClassVar[str] = "goal"

    def spec(self) -> dict[str, Feature]:
        flag = describe_flags()
        return {
            "goal_x": Feature(),
            "goal_y": Feature(),
            "has_goal": flag,
            "lane_change": Feature(low=-1, high=1),
            "must_change": flag,
            "lane_end": Feature(low=0),
        }

    def observe(self, road: RoadMap, state: State, index: Index, ego: Vehicles) -> dict[str, Array]:
        x = y = jnp.float32(0)
        number, on_a_lane = jnp.int32(0), ego.lane >= 0
        if state.missions is not None:
            goal = jax.tree.map(lambda field: take(field, index), state.missions.goal)
            x, y = into_frame(goal.x - ego.x, goal.y - ego.y, *cos_sin(ego.heading))
            number = take(state.missions.total, index)  # it rises when the goal is renewed
        has_goal = number > 0
        move = moves.make_guide(road.tables, ego.destination, ego.turn_seed)(ego.lane)
        remaining = take(road.tables.lanes.length, ego.lane) - ego.s
        return {
            "goal_x": jnp.where(has_goal, x, 0),
            "goal_y": jnp.where(has_goal, y, 0),
            "has_goal": has_goal,
            "lane_change": jnp.where(on_a_lane, moves.to_side(move), 0),
            "must_change": on_a_lane & (move & moves.BINDING > 0),
            "lane_end": jnp.where(on_a_lane, jnp.maximum(remaining, 0), 0),
            "valid": has_goal,
            "id": number,
        }
