"""The interface of a sensor."""

from dataclasses import dataclass
from math import inf, pi
from typing import Any, Protocol, runtime_checkable

import numpy as np
from jaxtyping import Array

from jaxsim.arrays import Index
from jaxsim.road import RoadMap
from jaxsim.vehicles import Vehicles
from jaxsim.world import State

HALF_TURN = float(np.float32(pi))  # float32 rounds π up


@dataclass(frozen=True)
class Feature:
    """The shape, type and bounds of one observed array, for one agent."""

    shape: tuple[int, ...] = ()
    dtype: Any = np.float32
    low: float = -inf
    high: float = inf


@runtime_checkable
class Sensor(Protocol):
    """A sensor is part of the compiled program, so make it hashable: a frozen dataclass will do."""

    def spec(self) -> dict[str, Feature]:
        """The features that `observe` returns, by name."""
        ...

    def observe(self, road: RoadMap, state: State, index: Index, ego: Vehicles) -> dict[str, Array]:
        """What vehicle `index` sees; `ego` is that vehicle. The env maps this over the agents."""
        ...
