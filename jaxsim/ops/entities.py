"""Entity sets: observed things of one type, such as vehicles, padded to a fixed number."""

from collections.abc import Sequence, Sized
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Float, Int

from jaxsim.errors import InputError, unknown_name
from jaxsim.ops.memory import check_fits

NO_ID = -1
LARGEST_ID = np.iinfo(np.int32).max


@dataclass(frozen=True)
class EntitySpec:
    """The feature names of one type, and how many places it has."""

    names: tuple[str, ...]
    count: int


class EntitySet(struct.PyTreeNode):
    """The entities of one type, padded to a fixed number of places.

    An empty place is false in `mask`, and has zero features and the id -1.
    """

    features: Float[Array, "*batch count features"]
    ids: Int[Array, "*batch count"]
    mask: Bool[Array, "*batch count"]
    visible: Bool[Array, "*batch count"]  # it is there, and no vehicle hides it
    names: tuple[str, ...] = struct.field(pytree_node=False)

    @classmethod
    def from_lists(
        cls,
        names: Sequence[str],
        features: Sequence[Sequence[float]],
        ids: Sequence[int] | None = None,
        *,
        visible: Sequence[bool] | None = None,
        count: int | None = None,
    ) -> Self:
        """Builds a set from a row of features for each entity, padded to `count` places.

        By default the ids count from 0, every entity is visible, and there is no padding.
        """
        if isinstance(names, str) or len(set(names)) < len(names):
            raise InputError(f"the feature names must be a list with no repeats, not {names!r}")
        if not isinstance(features, Sized):
            raise InputError(
                f"give a list with a row of features for each entity, not {features!r}"
            )
        given = len(features)
        ids = range(given) if ids is None else ids
        ids = ids.tolist() if isinstance(ids, jax.Array) else list(ids)
        visible = [True] * given if visible is None else visible
        count = given if count is None else count
        for kind, values in (("ids", ids), ("visible flags", visible)):
            if len(values) != given:
                raise InputError(f"there are {len(values)} {kind} for {given} entities")
        if not isinstance(count, Integral) or count < given:
            raise InputError(f"{given} entities do not fit in {count!r} places")
        check_fits(f"a set of {count:,} places", 4 * count * (len(names) + 1), "use fewer")
        _check_ids(ids)
        table = np.zeros((count, len(names)), np.float32)
        for place, row in enumerate(features):
            table[place] = _as_row(ids[place], row, names)
        spare = [0] * (count - given)
        return cls(
            features=jnp.asarray(table),
            ids=jnp.asarray(np.array([*ids, *(NO_ID for _ in spare)], np.int32)),
            mask=jnp.asarray(np.arange(count) < given),
            visible=jnp.asarray(np.array([*visible, *spare], bool)),
            names=tuple(names),
        )

    @property
    def spec(self) -> EntitySpec:
        return EntitySpec(self.names, self.ids.shape[-1])

    def feature(self, name: str) -> Float[Array, "*batch count"]:
        """Returns the named feature of every place."""
        if name not in self.names:
            raise unknown_name("feature", name, self.names)
        return self.features[..., self.names.index(name)]

    def seen(self) -> Self:
        """Returns the set with the places of hidden entities emptied."""
        return self.replace(
            features=jnp.where(self.visible[..., None], self.features, 0),
            ids=jnp.where(self.visible, self.ids, NO_ID),
            mask=self.visible,
        )

    def by_id(self) -> dict[int, dict[str, float]]:
        """Returns the features of each entity in one agent's set, as Python dicts on the host."""
        if self.ids.ndim != 1:
            raise InputError(
                f"these entities have the batch axes {self.ids.shape[:-1]}; "
                "pick one agent's with jax.tree.map"
            )
        features, ids, mask = map(np.asarray, (self.features, self.ids, self.mask))
        return {
            id: dict(zip(self.names, row, strict=True))
            for id, row in zip(ids[mask].tolist(), features[mask].tolist(), strict=True)
        }

    def __str__(self) -> str:
        """Returns one agent's set as a table, and a batch as a summary."""
        if self.ids.ndim != 1 or isinstance(self.features, jax.core.Tracer):
            return f"EntitySet({', '.join(self.names)}; shape {self.ids.shape})"
        visible = np.asarray(self.visible)[np.asarray(self.mask)]
        rows = [["id", *self.names, ""]] + [
            [str(id), *(f"{round(x, 2) + 0:g}" for x in row.values()), "" if shown else "hidden"]
            for (id, row), shown in zip(self.by_id().items(), visible, strict=True)
        ]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join("  ".join(map(str.rjust, row, widths)).rstrip() for row in rows)


def _check_ids(ids: Sequence[Any]) -> None:
    used = set()
    for id in ids:
        if not isinstance(id, Integral) or not 0 <= int(id) <= LARGEST_ID:
            raise InputError(f"an id must be a whole number from 0 to {LARGEST_ID}, not {id!r}")
        if id in used:
            raise InputError(f"two entities have the id {id}")
        used.add(id)


def _as_row(id: int, row: Any, names: Sequence[str]) -> Float[np.ndarray, " features"]:
    try:
        values = np.asarray(row, np.float64)
    except (TypeError, ValueError):
        raise InputError(f"entity {id}: its features must be numbers, not {row!r:.60}") from None
    if values.shape != (len(names),):
        raise InputError(
            f"entity {id} has {values.size} features, not a list of {len(names)}: "
            f"({', '.join(names)})"
        )
    if not (np.abs(values) <= np.finfo(np.float32).max).all():
        raise InputError(f"entity {id} has a feature that is not a finite float32")
    return values


def drop_hidden(entities: Any) -> Any:
    """Returns a pytree of entity sets without the entities that a vehicle hides."""
    return jax.tree.map(EntitySet.seen, entities, is_leaf=lambda x: isinstance(x, EntitySet))
