"""Which agents have which sensors, actions and dynamics."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int

from jaxsim.actions import DiscreteActions
from jaxsim.actions.base import BoundActions
from jaxsim.config import Settings
from jaxsim.errors import InputError
from jaxsim.ops import Index, check_key, take
from jaxsim.ops.memory import check_fits
from jaxsim.sensors import Sensor
from jaxsim.vehicles import Dynamics

ByGroup = Any  # `{group: value}`; in a scenario with no groups, the one value itself


class Turn(NamedTuple):
    """The agents that decide now: those whose row is `number`, modulo `of`."""

    number: Index | int = 0
    of: int = 1

    def rows(self, count: int) -> Int[Array, " rows"]:
        """Returns the rows of this turn, out of `count`."""
        return self.number + self.of * jnp.arange(count // self.of, dtype=jnp.int32)

    def take(self, tree: Any) -> Any:
        """Returns this turn's rows of every array in `tree`."""
        if self.of == 1:
            return tree
        return jax.tree.map(lambda field: take(field, self.rows(len(field))), tree)

    def put(self, tree: Any, taken: Any) -> Any:
        """Returns `tree` with `taken` in the rows of this turn."""

        def into(field: Array, new: Array) -> Array:
            turns = field.reshape(len(new), self.of, *field.shape[1:])
            changed = jax.lax.dynamic_update_index_in_dim(turns, new, self.number, axis=1)
            return changed.reshape(field.shape)

        return taken if self.of == 1 else jax.tree.map(into, tree, taken)


EVERYONE = Turn()


@dataclass(frozen=True)
class Group:
    """Agents in adjacent rows that share their sensors, action space and dynamics."""

    name: str | None
    rows: range
    actions: BoundActions
    sensors: tuple[tuple[str, Sensor], ...]
    dynamics: Dynamics
    entities: bool  # its time steps hold entity sets
    mix: tuple[tuple[str, float], ...] = ()  # each kind's share, unless all are cars

    def take_rows(self, tree: Any) -> Any:
        """Returns the members' rows of arrays whose first axis is `[agents]` or `[vehicles]`."""
        return jax.tree.map(lambda field: field[self.rows.start : self.rows.stop], tree)

    def get_part(self, values: ByGroup) -> Any:
        """Returns this group's value from `{group: value}`."""
        return values if self.name is None or values is None else values[self.name]


@dataclass(frozen=True)
class AgentGroups:
    """The groups, in the order of their rows. A scenario with none has one with no name."""

    groups: tuple[Group, ...]

    def __iter__(self) -> Iterator[Group]:
        return iter(self.groups)

    @property
    def named(self) -> bool:
        return self.groups[0].name is not None

    def pack(self, parts: Sequence[Any]) -> ByGroup:
        """Returns one value for each group as `ByGroup`. Where all are None, so is the whole."""
        if not self.named or all(part is None for part in parts):
            return parts[0]
        return {group.name: part for group, part in zip(self.groups, parts, strict=True)}

    def check(self, actions: ByGroup, batch: tuple[int, ...] = (), turns: int = 1) -> ByGroup:
        """Returns `actions` as arrays, and refuses any of the wrong shape or type."""
        names = [group.name for group in self]
        if self.named and (not isinstance(actions, Mapping) or set(actions) != set(names)):
            given = list(actions) if isinstance(actions, Mapping) else f"a {type(actions).__name__}"
            raise InputError(f"the action must be a dict with the groups {names}, not {given}")
        parts = []
        for group in self:
            try:
                shape = (*batch, len(group.rows) // turns)
                parts.append(group.actions.spec.check(group.get_part(actions), shape))
            except InputError as error:
                raise InputError(f"{group.name}: {error}" if self.named else str(error)) from None
        return self.pack(parts)

    def sample(self, key: Array, batch: tuple[int, ...] = (), turns: int = 1) -> ByGroup:
        """Draws a random action for each agent that decides in one of `turns` turns."""
        values = prod(batch) * sum(len(g.rows) * len(g.actions.spec.names) for g in self) // turns
        check_fits("this batch's action", 4 * values, "use fewer worlds")
        key = check_key(key)
        keys = jax.random.split(key, len(self.groups)) if self.named else [key]
        parts = [
            group.actions.spec.sample(key, (*batch, len(group.rows) // turns))
            for group, key in zip(self, keys, strict=True)
        ]
        return self.pack(parts)


def get_settings(part: Any) -> dict[str, Any]:
    """Returns the settings of a built-in sensor, action space or dynamics model."""
    if isinstance(part, DiscreteActions):
        return {"speed_sensitive": part.speed_sensitive}
    return part.model_dump() if isinstance(part, Settings) else {}
