"""The next traffic signal."""

from typing import ClassVar

import jax.numpy as jnp
from jaxtyping import Array
from pydantic import Field

from jaxsim.config import Settings
from jaxsim.maps.rules import AMBER, RED
from jaxsim.ops import Index
from jaxsim.road import RoadMap
from jaxsim.sensors.base import Feature, describe_flags
from jaxsim.signals import programs
from jaxsim.state import State
from jaxsim.vehicles import Vehicles, sight

LIGHTS = {"red": RED, "amber": AMBER, "green": "Ggs", "yields": "gso", "stop_first": "s"}


class SignalSensor(Settings):
    """Observes the light for the agent's movement at the next signalled junction on its path."""

    entity: ClassVar[str] = "signal"
    range: float = Field(default=100.0, gt=0, le=10_000)

    def spec(self) -> dict[str, Feature]:
        lights = dict.fromkeys((*LIGHTS, "valid"), describe_flags())
        return {"distance": Feature(low=0, high=self.range)} | lights

    def observe(self, road: RoadMap, state: State, index: Index, ego: Vehicles) -> dict[str, Array]:
        if state.signals is None:
            return {name: jnp.zeros((), x.dtype) for name, x in self.spec().items()}
        line = sight.find_signal(road, ego, self.range)
        light, valid = programs.read_light(road.tables, state, line.movement), line.movement >= 0
        shown = {name: light.shows(letters) for name, letters in LIGHTS.items()}
        distance = jnp.where(valid, line.distance, 0)
        return shown | {"distance": distance, "valid": valid, "id": line.movement}
