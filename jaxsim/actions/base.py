"""The interface of an action space."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Num, PRNGKeyArray

from jaxsim.arrays import Flag, Index, Scalar, as_array
from jaxsim.errors import InputError
from jaxsim.road import RoadMap
from jaxsim.traffic import Intent
from jaxsim.vehicles import Control, Vehicles

Action = Num[Array, " parts"]


@dataclass(frozen=True)
class ActionSpec:
    """One agent's action: a choice on each of `branches`, or with none, floats from -1 to 1."""

    names: tuple[str, ...]
    branches: tuple[int, ...] = ()

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.names),)

    @property
    def dtype(self) -> Any:
        return np.int32 if self.branches else np.float32

    def sample(self, key: PRNGKeyArray, batch: tuple[int, ...] = ()) -> Num[Array, "*batch parts"]:
        if not self.branches:
            return jax.random.uniform(key, batch + self.shape, jnp.float32, -1, 1)
        counts = np.broadcast_to(np.array(self.branches, np.int32), batch + self.shape)
        return jax.random.randint(key, counts.shape, 0, counts, jnp.int32)

    def checked(self, action: Any, batch: tuple[int, ...]) -> Any:
        """`action` as an array, if it has the right shape and type."""
        if isinstance(action, np.ndarray) and action.dtype == np.int64 and self.branches:
            action = action.clip(-1, np.iinfo(np.int32).max)  # JAX would wrap it round, into range
        action = (
            action if isinstance(action, jax.Array | np.ndarray) else as_array("an action", action)
        )
        if action.shape != batch + self.shape:
            raise InputError(
                f"the action has shape {action.shape}, not {batch + self.shape}: "
                f"each agent needs ({', '.join(self.names)})"
            )
        if self.branches and not jnp.issubdtype(action.dtype, jnp.integer):
            raise InputError(f"the action must hold whole-number choices, not {action.dtype}")
        return action

    def cleaned(self, action: Num[Array, "*batch parts"]) -> Num[Array, "*batch parts"]:
        """In the spec's type. A float is clipped to its range, and NaN becomes zero."""
        narrow = action.astype(self.dtype)
        if self.branches:
            return jnp.where(narrow.astype(action.dtype) == action, narrow, -1)
        return jnp.clip(jnp.where(jnp.isnan(narrow), 0, narrow), -1, 1)


class ActionSpace(ABC):
    """Turns one agent's action into a control. The env maps each method over the agents.

    It is part of the compiled program, so make it hashable: a frozen dataclass will do.
    """

    @property
    @abstractmethod
    def spec(self) -> ActionSpec: ...

    @abstractmethod
    def to_control(
        self, road: RoadMap, vehicle: Vehicles, memory: Any, action: Action, dt: float
    ) -> tuple[Control, Any]:
        """The control for this step, and the memory for the next."""

    def from_control(self, road: RoadMap, vehicle: Vehicles, memory: Any, intent: Intent) -> Action:
        """The action closest to what the autopilot wants."""
        raise InputError(f"{type(self).__name__} has no from_control, so it has no autopilot")

    def initial_memory(self, vehicle: Vehicles) -> Any:
        """A pytree to carry from step to step, for a vehicle that has just been put down."""
        return None

    def lane_followed(self, memory: Any) -> tuple[Index, Scalar] | None:
        """If the space steers along a lane by itself: that lane, and the distance along it."""
        return None

    def mask(self, road: RoadMap, vehicle: Vehicles, memory: Any) -> list[Bool[Array, " choices"]]:
        """For each branch, which choices are possible now."""
        return [jnp.ones(count, bool) for count in self.spec.branches]


def is_allowed(choice: Index, mask: Bool[Array, " choices"]) -> Flag:
    """False for a masked choice, and for one that is out of range."""
    allowed = jnp.zeros((), bool)
    for index in range(len(mask)):
        allowed |= (choice == index) & mask[index]
    return allowed
