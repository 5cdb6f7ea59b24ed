"""The kind of driver that an agent is to be."""

from typing import Annotated

import jax.numpy as jnp
from jaxtyping import Array
from pydantic import Field

from jaxsim.config import AS_RANGE, Settings
from jaxsim.ops import Index, Seed, Values, draw_between, mix
from jaxsim.road import RoadMap
from jaxsim.sensors.base import Feature
from jaxsim.state import State
from jaxsim.vehicles import Vehicles

CHARACTERS = {"cautious": (-1, -1), "normal": (0, 0), "assertive": (1, 1), "mixed": (-1, 1)}
SALT = 0x626F6C64
_Boldness = Annotated[float, Field(ge=-1, le=1)]


class CharacterSensor(Settings):
    """Observes a boldness, from -1 for a cautious driver to 1 for an assertive one.

    The autopilot drives each agent with its boldness, so a policy that learns from it does too.
    """

    # A number, or a range from which it is drawn for each episode.
    boldness: Annotated[tuple[_Boldness, _Boldness], *AS_RANGE] = (0.0, 0.0)

    def spec(self) -> dict[str, Feature]:
        return {"boldness": Feature(low=-1, high=1)}

    def observe(self, road: RoadMap, state: State, index: Index, ego: Vehicles) -> dict[str, Array]:
        return {"boldness": self.draw(ego.turn_seed)}

    def draw(self, seeds: Seed) -> Values:
        """Returns the boldness of the vehicles that have these seeds."""
        return jnp.clip(draw_between(self.boldness, mix(seeds, SALT)), *self.boldness)
