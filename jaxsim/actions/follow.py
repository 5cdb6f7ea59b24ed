"""Lane actions, with a choice of the road user to follow or to yield to."""

from collections.abc import Mapping
from dataclasses import dataclass

import jax.numpy as jnp
from jaxtyping import ArrayLike

from jaxsim.actions.entity_heads import Allowed, Choices, Entities, Global, Head, Select
from jaxsim.actions.entity_translation import EntityActions
from jaxsim.actions.lane import LaneActions, Target
from jaxsim.ops import EntitySpec, Index, Scalar, cos_sin, into_frame
from jaxsim.road import RoadMap
from jaxsim.state import State
from jaxsim.vehicles import Control, Vehicles, following, population
from jaxsim.vehicles.state import Intent

LANES = LaneActions()


@dataclass(frozen=True)
class FollowActions(EntityActions):
    """Takes `lane` and `speed` as `LaneActions` does, and keeps the car behind `leader`.

    A leader that crosses its way counts as standing where it crosses, so the car yields to it. One
    that is not ahead has no effect.
    """

    def heads(self, types: Mapping[str, EntitySpec]) -> Mapping[str, Head]:
        lane, speed = LANES.spec.labels
        among = ["vehicle", "pedestrian"] if "pedestrian" in types else "vehicle"
        return {"lane": Global(lane), "speed": Global(speed), "leader": Select("ego", among)}

    def allowed(
        self, road: RoadMap, state: State, ego: Vehicles, memory: Target, seen: Entities
    ) -> Mapping[str, Allowed]:
        return {"lane": Allowed(choices=LANES.mask(road, ego, memory)[0])}

    def control(
        self, road: RoadMap, state: State, ego: Vehicles, memory: Target, chosen: Choices, dt: float
    ) -> tuple[Control, Target]:
        action = jnp.stack([chosen["lane"].choice, chosen["speed"].choice])
        control, memory = LANES.to_control(road, ego, memory, action, dt)
        leader, is_there = chosen["leader"].vehicle(state)
        ahead, _ = into_frame(leader.x - ego.x, leader.y - ego.y, *cos_sin(ego.heading))
        cos, sin = cos_sin(leader.heading - ego.heading)
        gap = ahead - (ego.length + leader.length * jnp.abs(cos) + leader.width * jnp.abs(sin)) / 2
        style = population.make_autopilot_style(vars(ego))
        push = following.idm(style, ego.speed, gap, jnp.maximum(leader.speed * cos, 0))
        push = jnp.maximum(push, -jnp.maximum(ego.speed, 0) / dt)  # braking ends at rest
        limited = is_there & (ahead > 0) & (push < control.acceleration)
        return control.replace(acceleration=jnp.where(limited, push, control.acceleration)), memory

    def from_control(
        self, road: RoadMap, ego: Vehicles, memory: Target, seen: Entities, intent: Intent
    ) -> Mapping[str, ArrayLike]:
        lane, speed = LANES.from_control(road, ego, memory, intent)
        return {"lane": lane, "speed": speed}

    def repeated(self, chosen: Choices) -> Choices:
        return chosen | {"lane": chosen["lane"].replace(choice=jnp.int32(-1))}

    def initial_memory(self, vehicle: Vehicles) -> Target:
        return LANES.initial_memory(vehicle)

    def get_followed_lane(self, memory: Target) -> tuple[Index, Scalar]:
        return LANES.get_followed_lane(memory)
