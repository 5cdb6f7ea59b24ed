"""The interface of a dynamics model."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

from flax import struct

from jaxsim.ops import Scalar, Values
from jaxsim.vehicles.state import Control, Vehicles


class Turning(struct.PyTreeNode):
    """How the centre of the box moves across the vehicle's heading. Left is positive."""

    yaw_rate: Values
    lateral_speed: Values
    lateral_acceleration: Values


class Dynamics(ABC):
    """Moves one agent's vehicle. The env maps each method over the agents.

    It is part of the compiled program, so make it hashable: a frozen dataclass will do.
    """

    def initial_chassis(self, vehicle: Vehicles, drawn: Mapping[str, Scalar]) -> Any:
        """Returns a pytree of the state that the model needs beyond `Vehicles`, for a new vehicle.

        `drawn` has this episode's value of each key of the scenario's `[vehicle]` table.
        """
        return None

    @abstractmethod
    def advance(
        self, vehicle: Vehicles, chassis: Any, control: Control, dt: float
    ) -> tuple[Vehicles, Any]:
        """Returns the vehicle and its chassis `dt` seconds later.

        It must set `x`, `y`, `heading`, `speed`, `acceleration` and `steering`.
        """

    @abstractmethod
    def turning(self, vehicle: Vehicles, chassis: Any) -> Turning:
        """Returns the sideways motion, for the `motion` sensor and the `discomfort` reward."""
