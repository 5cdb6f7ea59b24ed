"""The shape of an action."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Num, PRNGKeyArray
from pydantic import Field, NonNegativeInt

from jaxsim.config import Settings
from jaxsim.errors import InputError
from jaxsim.ops import as_array, check_key
from jaxsim.vehicles.limits import clamp

MOST_CHOICES = 1 << 20  # in all the branches of an action together
Limit = Annotated[float, Field(ge=-1e30, le=1e30)]  # so that a range fits a float32
_INT32 = (np.iinfo(np.int32).min, np.iinfo(np.int32).max)


class _Fields(Settings):
    """Checks the types of the arguments. Lists become tuples, so that a spec is hashable."""

    names: tuple[str, ...] = ()
    branches: tuple[int, ...] = ()
    limits: tuple[tuple[Limit, Limit], ...] = ()
    labels: tuple[tuple[Hashable, ...], ...] = ()
    batch: tuple[NonNegativeInt, ...] = ()


def check_branches(given: Any) -> tuple[int, ...]:
    """Returns the sizes of the branches as a tuple, or raises `InputError` if they are unfit."""
    branches = _Fields(branches=given).branches
    if min(branches, default=1) < 1:
        raise InputError(f"each branch needs at least one choice, not {branches}")
    check_choices(sum(branches))
    return branches


def check_choices(count: int) -> None:
    """Raises `InputError` if an action would have too many choices in all."""
    if count > MOST_CHOICES:
        raise InputError(f"an action has up to {MOST_CHOICES:,} choices in all, not {count:,}")


@dataclass(frozen=True)
class ActionSpec:
    """Describes an action: a choice on each of `branches`, then a float for each further name.

    With both kinds the action is float32, and its choices are whole numbers.
    """

    names: tuple[str, ...]
    branches: tuple[int, ...] = ()
    limits: tuple[tuple[float, float], ...] = ()  # of each float; -1 to 1 if left out
    labels: tuple[tuple[str, ...], ...] = field(default=(), compare=False)  # of each choice

    def __post_init__(self) -> None:
        typed = _Fields(names=self.names, limits=self.limits, labels=self.labels)
        for name in ("names", "limits", "labels"):
            object.__setattr__(self, name, getattr(typed, name))
        object.__setattr__(self, "branches", check_branches(self.branches))
        if len(set(self.names)) < max(1, len(self.names), len(self.branches)):
            raise InputError(f"an action needs a name of its own for each part, not {self.names}")
        if self.limits and (
            len(self.limits) != self.floats or not all(low < high for low, high in self.limits)
        ):
            raise InputError(
                f"the action's {self.floats} floats each need a finite (low, high), "
                f"not {self.limits}"
            )
        if self.labels and tuple(map(len, self.labels)) != self.branches:
            raise InputError(f"the labels {self.labels} do not fit the branches {self.branches}")

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.names),)

    @property
    def floats(self) -> int:
        """Returns the number of parts that are floats."""
        return len(self.names) - len(self.branches)

    @property
    def dtype(self) -> Any:
        return np.float32 if self.floats else np.int32

    @property
    def low(self) -> Num[np.ndarray, " parts"]:
        return np.array([0] * len(self.branches) + [low for low, _ in self._limits], self.dtype)

    @property
    def high(self) -> Num[np.ndarray, " parts"]:
        """Returns the highest value of each part, which is itself allowed."""
        last = [count - 1 for count in self.branches]
        return np.array(last + [high for _, high in self._limits], self.dtype)

    @property
    def neutral(self) -> Num[np.ndarray, " parts"]:
        """Returns the action that is -1 on every branch, with each float as near 0 as allowed."""
        return np.where(self._is_choice, -1, np.clip(0, self.low, self.high)).astype(self.dtype)

    def sample(self, key: PRNGKeyArray, batch: tuple[int, ...] = ()) -> Num[Array, "*batch parts"]:
        """Draws actions uniformly at random, with the leading axes `batch`."""
        key, shape = check_key(key), _Fields(batch=batch).batch + self.shape
        low, high, is_choice = (
            np.broadcast_to(x, shape) for x in (self.low, self.high, self._is_choice)
        )
        if not self.floats:
            return jax.random.randint(key, shape, 0, high + 1, jnp.int32)
        drawn = jax.random.uniform(key, shape, jnp.float32, low, high + is_choice)
        return jnp.where(is_choice, jnp.minimum(jnp.floor(drawn), high), drawn)

    def from_unit(self, unit: Float[Array, "*batch parts"]) -> Num[Array, "*batch parts"]:
        """Spreads -1 to 1 over each part's range. The choices of a branch get equal shares."""
        unit = as_array("an action", unit)
        if unit.shape[-1:] != self.shape:
            raise InputError(f"the action has shape {unit.shape}, not {self.shape} at its end")
        low, high, is_choice = (
            np.broadcast_to(np.float32(x), unit.shape)
            for x in (self.low, self.high, self._is_choice)
        )
        spread = low + (jnp.clip(unit, -1, 1) + 1) / 2 * (high + is_choice - low)
        chosen = jnp.minimum(jnp.floor(spread), high)
        action = jnp.where(is_choice > 0, chosen, spread)
        # As an integer, NaN would be choice 0, which is not the neutral one.
        return (action if self.floats else jnp.nan_to_num(action, nan=-1)).astype(self.dtype)

    def check(self, action: Any, batch: tuple[int, ...]) -> Any:
        """Returns `action` as an array, or raises `InputError` for the wrong shape or type."""
        if isinstance(action, np.ndarray) and action.dtype in (np.int64, np.uint64):
            action = action.astype(np.int64).clip(*_INT32)  # JAX would wrap it round, into range
        if not isinstance(action, jax.Array | np.ndarray):
            action = as_array("an action", action)
        if not any(jnp.issubdtype(action.dtype, x) for x in (jnp.floating, jnp.integer, bool)):
            raise InputError(f"an action must be numbers, not {action.dtype}")
        if action.shape != batch + self.shape:
            names = self.names if len(self.names) < 9 else (*self.names[:6], "…", self.names[-1])
            raise InputError(
                f"the action has shape {action.shape}, not {batch + self.shape}: "
                f"each agent needs ({', '.join(names)})"
            )
        if not self.floats and not jnp.issubdtype(action.dtype, jnp.integer):
            raise InputError(f"the action must hold whole-number choices, not {action.dtype}")
        return action

    def clean(self, action: Num[Array, "*batch parts"]) -> Num[Array, "*batch parts"]:
        """Casts and clips an action. NaN, and choices that are not whole, become neutral."""
        narrow = action.astype(self.dtype)
        if not self.floats:
            return jnp.where(narrow.astype(action.dtype) == action, narrow, -1)
        low, high, neutral, is_choice = (
            jnp.broadcast_to(x, action.shape)
            for x in (self.low, self.high, self.neutral, self._is_choice)
        )
        action = jnp.where(jnp.isnan(narrow), neutral, narrow)
        clipped = clamp(action, low, high)
        if not self.branches:
            return clipped
        return jnp.where(is_choice & (jnp.floor(clipped) != action), neutral, clipped)

    @property
    def _limits(self) -> tuple[tuple[float, float], ...]:
        return self.limits or ((-1.0, 1.0),) * self.floats

    @property
    def _is_choice(self) -> np.ndarray:
        return np.arange(len(self.names)) < len(self.branches)
