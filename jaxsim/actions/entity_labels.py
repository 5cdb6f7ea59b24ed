"""One agent's action on the host: labels and entity ids, and the indices that they stand for."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Num

from jaxsim.actions.base import BoundActions
from jaxsim.actions.entity_heads import Entities
from jaxsim.errors import InputError


class EntityId(NamedTuple):
    """Names one entity by its type and its id."""

    type: str
    id: int

    def __str__(self) -> str:
        return f"{self.type} {self.id}"


class Part(NamedTuple):
    """Describes one column of an action, with what can be chosen in it now."""

    head: str
    actor: EntityId | None  # only where the head can have several
    column: int
    choices: dict[Any, int] | None  # the index of each allowed label or entity; None for a float
    limits: tuple[float, float]

    @property
    def options(self) -> Any:
        """Returns the allowed labels or entities, or the limits of a float."""
        return self.limits if self.choices is None else list(self.choices)

    def __str__(self) -> str:
        name = self.head if self.actor is None else f"{self.head} for {self.actor}"
        if self.choices is None:
            return f"{name}: {self.limits[0]:g} to {self.limits[1]:g}"
        return f"{name}: {', '.join(map(str, self.choices))}"


def list_parts(
    actions: BoundActions, seen: Entities, masks: Sequence[Bool[np.ndarray, " choices"]]
) -> list[Part]:
    """Returns the columns in which something can be chosen now."""
    spec = actions.spec
    heads: list[tuple[str, Any]] = [(name, None) for name in spec.names]
    values: list[Any] = list(spec.labels or map(range, spec.branches))
    for layout in actions.layouts:
        actors, among = (
            [EntityId(kind, int(seen[kind].ids[place])) for kind, place in places]
            for places in (layout.actors, layout.among)
        )
        for number, column in enumerate(layout.columns):
            heads[column] = (layout.name, actors[number] if len(actors) > 1 else None)
            values[column] = [None, *among] if among else values[column]
    parts = []
    for column, limits in enumerate(zip(spec.low.tolist(), spec.high.tolist(), strict=True)):
        choices = None
        if column < len(masks):
            choices = {values[column][i]: i for i in np.flatnonzero(masks[column]).tolist()}
        if choices != {}:
            parts.append(Part(*heads[column], column, choices, limits))
    return parts


def to_indices(parts: Sequence[Part], action: Mapping[str, Any]) -> dict[int, float]:
    """Returns the value of each column that `action`, a dict from heads to labels, names."""
    if not isinstance(action, Mapping):
        raise InputError(f"give its action as {{head: choice}}, not {action!r:.60}")
    columns = {}
    for head, given in action.items():
        own = {part.actor: part for part in parts if part.head == head}
        if not own:
            known = ", ".join(dict.fromkeys(part.head for part in parts))
            raise InputError(f"there is no {head!r} to choose now, only: {known}")
        if (None in own) == isinstance(given, Mapping):
            form = "one choice, not a dict" if None in own else "{actor: choice}"
            raise InputError(f"{head} takes {form}")
        for actor, value in ({None: given} if None in own else given).items():
            if actor not in own:
                raise InputError(f"{head}: the actors are {', '.join(map(str, own))}, not {actor}")
            columns[own[actor].column] = _to_index(own[actor], value)
    return columns


def to_labels(parts: Sequence[Part], action: Num[np.ndarray, " parts"]) -> dict[str, Any]:
    """Inverts `to_indices`. It leaves out a choice that is masked, and so neutral."""
    found = []
    for part in parts:
        value = action[part.column].item()
        meanings = {value: value} if part.choices is None else part.choices
        found += [(part, label) for label, index in meanings.items() if index == value]
    return group_by_head(found)


def group_by_head(values: Iterable[tuple[Part, Any]]) -> dict[str, Any]:
    """Returns `{head: value}`, or `{head: {actor: value}}` for a head with several actors."""
    found: dict[str, Any] = {}
    for part, value in values:
        if part.actor is None:
            found[part.head] = value
        else:
            found.setdefault(part.head, {})[part.actor] = value
    return found


def _to_index(part: Part, value: Any) -> float:
    low, high = part.limits
    if part.choices is None and isinstance(value, Real) and low <= float(value) <= high:
        return float(value)
    for label, index in (part.choices or {}).items():
        if isinstance(value, str | tuple | Real | None) and label == value:
            return index
    raise InputError(f"{value!r:.60} is not among the choices of {part}")
