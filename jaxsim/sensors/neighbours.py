"""The nearest vehicles."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from pydantic import PositiveFloat, PositiveInt

from jaxsim.arrays import Index, cos_sin, into_frame, materialise, smallest, take_each, wrap_angle
from jaxsim.config import Settings
from jaxsim.road import RoadMap
from jaxsim.road.levels import on_different_levels
from jaxsim.sensors.base import HALF_TURN, Feature
from jaxsim.vehicles import Vehicles
from jaxsim.world import State


class NeighbourSensor(Settings):
    """Vehicles on the agent's level, nearest first, in its frame: x ahead, y to the left."""

    count: PositiveInt = 8
    radius: PositiveFloat = 100.0

    def spec(self) -> dict[str, Feature]:
        shape, limit = (self.count,), self.radius * 1.001  # allows for rounding in the rotation
        return {
            "x": Feature(shape, low=-limit, high=limit),
            "y": Feature(shape, low=-limit, high=limit),
            "heading": Feature(shape, low=-HALF_TURN, high=HALF_TURN),
            "speed": Feature(shape),
            "length": Feature(shape, low=0),
            "width": Feature(shape, low=0),
            "valid": Feature(shape, np.bool_, 0, 1),
        }

    def observe(self, road: RoadMap, state: State, index: Index, ego: Vehicles) -> dict[str, Array]:
        everyone = state.vehicles
        squared = (everyone.x - ego.x) ** 2 + (everyone.y - ego.y) ** 2
        seen = everyone.present & (jnp.arange(len(squared), dtype=jnp.int32) != index)
        seen &= (squared <= self.radius**2) & ~on_different_levels(ego.deck, everyone.deck)
        nearest, valid = smallest(squared, seen, self.count)

        other = take_each(everyone, nearest)
        dx, dy, turn = materialise((other.x - ego.x, other.y - ego.y, other.heading - ego.heading))
        x, y = into_frame(dx, dy, *cos_sin(ego.heading))
        features = {
            "x": x,
            "y": y,
            "heading": wrap_angle(turn),
            "speed": other.speed,
            "length": other.length,
            "width": other.width,
        }
        return {name: jnp.where(valid, x, 0) for name, x in features.items()} | {"valid": valid}
