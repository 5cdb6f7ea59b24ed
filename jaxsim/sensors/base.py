"""The interface of a sensor."""

from dataclasses import dataclass
from math import inf, pi, prod
from typing import Annotated, Any, Literal, Protocol, runtime_checkable

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from pydantic import BeforeValidator, Field, NonNegativeInt

from jaxsim.config import Settings
from jaxsim.errors import InputError
from jaxsim.ops import Index
from jaxsim.road import RoadMap
from jaxsim.state import State
from jaxsim.vehicles import Vehicles

HALF_TURN = float(np.float32(pi))  # float32 rounds π up
SMALLEST_IMAGE = 16  # pixels each way
MOST_VALUES = 1 << 30  # in one feature of one agent
Stack = Annotated[int, Field(gt=0, le=256)]  # decisions
Side = Annotated[int, Field(ge=1, le=4096)]  # pixels
Picture = Literal["depth", "classes"]


def _to_both_sides(size: Any) -> Any:
    if isinstance(size, bool):
        raise ValueError(f"give a number of pixels, not {size}")
    if not isinstance(size, list | tuple):
        return size, size
    if len(size) != 2:
        raise ValueError(f"give one number, or the height and the width, not {size!r}")
    return size


Size = Annotated[tuple[Side, Side], BeforeValidator(_to_both_sides)]


class _FeatureFields(Settings):
    """Checks the types of a `Feature`'s arguments."""

    shape: tuple[NonNegativeInt, ...]
    low: float = Field(allow_inf_nan=True)
    high: float = Field(allow_inf_nan=True)
    shows: Picture | None


@dataclass(frozen=True)
class Feature:
    """Describes the shape, type and bounds of one observed array, for one agent.

    A `[height, width]` array that `shows` "depth" or "classes", from 0 to `high`, is an image to a
    network, whatever its type.
    """

    shape: tuple[int, ...] = ()
    dtype: Any = np.float32
    low: float = -inf
    high: float = inf
    shows: Picture | None = None

    def __post_init__(self) -> None:
        shape = _FeatureFields(
            shape=self.shape, low=self.low, high=self.high, shows=self.shows
        ).shape
        object.__setattr__(self, "shape", shape)
        if prod(shape) > MOST_VALUES:
            raise InputError(f"a feature holds up to {MOST_VALUES:,} values, so not {shape}")
        if not float(self.low) <= float(self.high):
            raise InputError(f"a feature needs low ≤ high, not {self.low} and {self.high}")
        if not _is_number_type(self.dtype):
            raise InputError(f"a feature's dtype is a bool, integer or float, not {self.dtype!r}")
        if self.shows and not (len(shape) >= 2 and self.low == 0 < self.high < inf):
            raise InputError(
                f"an image of {self.shows} needs two axes, and bounds from 0 to a high"
            )

    @property
    def is_image(self) -> bool:
        """Says whether a frame is an image, as bytes or flags with two or three axes are."""
        flat = len(self.shape) not in (2, 3) or min(self.shape[:2]) < SMALLEST_IMAGE
        return bool(self.shows) or (not flat and np.dtype(self.dtype) in (np.uint8, np.bool_))


def _is_number_type(dtype: Any) -> bool:
    try:
        return any(jnp.issubdtype(dtype, kind) for kind in (bool, jnp.integer, jnp.floating))
    except TypeError:
        return False


def describe_flags(shape: tuple[int, ...] = ()) -> Feature:
    """Returns the `Feature` of a bool array of this shape."""
    return Feature(shape, np.bool_, 0, 1)


@runtime_checkable
class Sensor(Protocol):
    """Computes what one agent observes.

    It is part of the compiled program, so make it hashable: a frozen dataclass will do.
    It may also have:

    - `layers()`: a dict from names to functions of the road. Each runs once, on the host, and
      `observe` finds its arrays in `road.layers[name]`. Sensors that give one name share them.
    - `stack`: above 1, each feature gains a leading axis with that many decisions, oldest first.
    - `entity`: the name of a type. Its features then all have one shape, with a place for each
      entity. Beside them, `observe` may give each place an `id`, and say if it is `valid` and
      `visible`.
    - `uses_motion`: if true, `state.motion` is kept.
    - A parameter of `observe` named `model`, which is given the `Model`.
    """

    def spec(self) -> dict[str, Feature]:
        """Returns a description of each feature that `observe` gives, by name."""

    def observe(self, road: RoadMap, state: State, index: Index, ego: Vehicles) -> dict[str, Array]:
        """Returns the features that `ego`, in row `index`, sees. The env maps it over agents."""
