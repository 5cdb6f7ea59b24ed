"""Translates between entity ids and the places and indices that a batch uses.

Each actor's place is one branch of a plain `ActionSpec`, so `MultiCategorical` samples any head.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Int

from jaxsim.actions.base import Action, Agent, BoundActions
from jaxsim.actions.entity_heads import (
    ROAD_USERS,
    Allowed,
    Categorical,
    Choices,
    Chosen,
    Entities,
    Global,
    Head,
    Select,
    Which,
)
from jaxsim.actions.spec import ActionSpec, check_choices
from jaxsim.errors import InputError, unknown_name
from jaxsim.ops import EntitySpec, Index, Scalar, as_array, take
from jaxsim.road import RoadMap
from jaxsim.state import State
from jaxsim.vehicles import Control, Vehicles
from jaxsim.vehicles.state import Intent

Place = tuple[str, int]  # a type, and a place in its `EntitySet`
Masks = list[Bool[Array, " choices"]]


class EntityActions(ABC):
    """Defines an action space by named heads. The env maps each method over the agents.

    It is part of the compiled program, so make it hashable: a frozen dataclass will do.
    """

    reads_entities: ClassVar[bool] = True

    def bind(self, types: Mapping[str, EntitySpec]) -> BoundActions:
        """Returns the space as the step sees it. A subclass has no need to change this."""
        return BoundEntityActions.of(self, types)

    @abstractmethod
    def heads(self, types: Mapping[str, EntitySpec]) -> Mapping[str, Head]:
        """Returns the heads by name, given the `types` of entity that the sensors report."""

    @abstractmethod
    def control(
        self, road: RoadMap, state: State, ego: Vehicles, memory: Any, chosen: Choices, dt: float
    ) -> tuple[Control, Any]:
        """Returns the control for this tick, and the memory for the next."""

    def allowed(
        self, road: RoadMap, state: State, ego: Vehicles, memory: Any, seen: Entities
    ) -> Mapping[str, Allowed]:
        """Returns an `Allowed` for each head whose choices are to be narrowed now."""
        return {}

    def from_control(
        self, road: RoadMap, ego: Vehicles, memory: Any, seen: Entities, intent: Intent
    ) -> Mapping[str, ArrayLike]:
        """Returns the index that each head would choose for the autopilot; 0 if left out."""
        raise InputError(f"{type(self).__name__} has no from_control, so it has no autopilot")

    def repeated(self, chosen: Choices) -> Choices:
        """Returns what `control` gets on the later ticks of a decision, if actions repeat."""
        return chosen

    def initial_memory(self, vehicle: Vehicles) -> Any:
        """Returns a pytree to carry from step to step, for a vehicle that has just started."""
        return None

    def get_followed_lane(self, memory: Any) -> tuple[Index, Scalar] | None:
        """Returns the lane that the space itself steers along, and the distance on it, or None."""
        return None


@dataclass(frozen=True)
class _Layout:
    """Places one head among the branches of an action, with one branch for each actor."""

    name: str
    head: Head
    first: int  # the column of its first branch
    actors: tuple[Place, ...]
    among: tuple[Place, ...]

    @property
    def columns(self) -> range:
        return range(self.first, self.first + max(1, len(self.actors)))

    @property
    def labels(self) -> tuple[str, ...]:
        if isinstance(self.head, Select):
            return ("none", *(f"{kind}.{place}" for kind, place in self.among))
        return tuple(self.head.labels)

    @property
    def branch_names(self) -> list[str]:
        names = [f"{self.name}.{kind}.{place}" for kind, place in self.actors]
        return names if len(names) > 1 else [self.name]


@dataclass(frozen=True)
class BoundEntityActions:
    """Implements `BoundActions` for an `EntityActions` and the entities that a group senses."""

    space: EntityActions
    types: tuple[tuple[str, EntitySpec], ...]
    layouts: tuple[_Layout, ...] = field(compare=False)
    spec: ActionSpec = field(compare=False)

    @staticmethod
    def of(space: EntityActions, types: Mapping[str, EntitySpec]) -> "BoundEntityActions":
        """Checks the space's heads, and lays them out over these types of entity."""
        layouts: list[_Layout] = []
        heads = space.heads(types)
        if not isinstance(heads, Mapping) or not all(isinstance(name, str) for name in heads):
            raise InputError(f"{type(space).__name__}.heads must give a dict from names to heads")
        for name, head in heads.items():
            try:
                first = layouts[-1].columns.stop if layouts else 0
                layouts.append(_lay_out(name, head, first, types))
            except InputError as error:
                raise InputError(f"action head {name!r}: {error}") from None
        names = tuple(name for layout in layouts for name in layout.branch_names)
        labels = tuple(layout.labels for layout in layouts for _ in layout.columns)
        spec = ActionSpec(names, tuple(map(len, labels)), labels=labels)
        return BoundEntityActions(space, tuple(types.items()), tuple(layouts), spec)

    def mask(self, agent: Agent, seen: Entities) -> Masks:
        """Returns the mask of each branch. That of a place with no actor allows nothing."""
        return [branch for mask in self._find_masks(agent, seen) for branch in mask]

    def decide(self, agent: Agent, seen: Entities, action: Action) -> tuple[Any, Choices]:
        """Turns the indices of an action into ids, which stay true as the places reorder."""
        found = {}
        for layout, mask in zip(self.layouts, self._find_masks(agent, seen), strict=True):
            choice = action[layout.columns.start : layout.columns.stop]
            options = jnp.arange(mask.shape[1], dtype=jnp.int32)
            counts = (mask & (options[None] == choice[:, None])).any(axis=1)
            parts: dict[str, Any] = {"choice": jnp.where(counts, choice, -1)}
            if layout.actors:
                parts["actor"] = jnp.where(mask.any(axis=1), _join_ids(seen, layout.actors), -1)
            if layout.among:
                parts |= self._describe_selected(seen, layout.among, parts["choice"] - 1)
            found[layout.name] = _drop_lone_axis(Chosen(**parts))
        return agent.memory, found

    def control(self, agent: Agent, command: Choices, dt: float) -> tuple[Control, Any]:
        return self.space.control(*agent, command, dt)

    def neutral(self, vehicle: Vehicles) -> Action:
        return jnp.asarray(self.spec.neutral)

    def lapse(self, vehicle: Vehicles) -> Choices:
        found = {}
        for layout in self.layouts:
            none = jnp.full(len(layout.columns), -1, jnp.int32)
            features = dict.fromkeys(
                self._find_shared(layout.among), jnp.zeros(len(none), jnp.float32)
            )
            selected: Any = (none, features, none) if layout.among else ()
            chosen = Chosen(none, none if layout.actors else None, *selected)
            found[layout.name] = _drop_lone_axis(chosen)
        return found

    def imitate(self, agent: Agent, seen: Entities, intent: Intent) -> Action:
        indices = self.space.from_control(agent.road, agent.vehicle, agent.memory, seen, intent)
        self._check_heads(indices)
        parts = [
            as_array(x.name, indices.get(x.name, 0), jnp.int32, (len(x.columns),))
            for x in self.layouts
        ]
        return jnp.concatenate(parts)

    def _find_masks(self, agent: Agent, seen: Entities) -> Iterator[Array]:
        """Yields the allowed choices of each head, as `[actors, choices]`."""
        self._check_heads(allowed := self.space.allowed(*agent, seen))
        for layout in self.layouts:
            head, now = layout.head, allowed.get(layout.name, Allowed())
            _check_allowed(layout, now)
            shape = (len(layout.columns), len(layout.labels))
            given = True if now.choices is None else now.choices
            mask = as_array(f"the choices of head {layout.name!r}", given, bool, shape)
            if not isinstance(head, Global):
                mask &= _match_places(seen, layout.actors, head.actors, now.actors)[:, None]
            if isinstance(head, Select):
                others = np.array([[a != b for b in layout.among] for a in layout.actors])
                selectable = _match_places(seen, layout.among, head.among, now.among)[None] & others
                mask &= jnp.pad(selectable, ((0, 0), (1, 0)), constant_values=True)
            yield mask

    def _describe_selected(
        self, seen: Entities, among: tuple[Place, ...], place: Array
    ) -> dict[str, Any]:
        numbers = [list(dict(self.types)).index(kind) for kind, _ in among]

        def of_selected(values: Array, otherwise: int) -> Array:
            return jnp.where(place >= 0, take(values, place), otherwise)

        ids, drives = _join_ids(seen, among), np.array([kind in ROAD_USERS for kind, _ in among])
        return {
            "choice": of_selected(ids, -1),
            "vehicle_id": of_selected(jnp.where(drives, ids, -1), -1),
            "type": of_selected(jnp.array(numbers, jnp.int32), -1),
            "features": {
                name: of_selected(
                    jnp.concatenate([seen[kind].feature(name) for kind in _list_types(among)]), 0
                )
                for name in self._find_shared(among)
            },
        }

    def _find_shared(self, places: tuple[Place, ...]) -> set[str]:
        names = [set(dict(self.types)[kind].names) for kind in _list_types(places)]
        return set.intersection(*names) if names else set()

    def _check_heads(self, given: Mapping[str, Any]) -> None:
        if not isinstance(given, Mapping):
            raise InputError(f"{type(self.space).__name__} must give a dict by head")
        known = {layout.name for layout in self.layouts}
        for name in sorted(given.keys() - known):
            raise unknown_name("action head", name, known)


def _lay_out(name: str, head: Head, first: int, types: Mapping[str, EntitySpec]) -> _Layout:
    if not isinstance(head, Global | Categorical | Select):
        raise InputError(f"it must be a Global, a Categorical or a Select, not {head!r:.60}")
    if not isinstance(head, Select):
        _check_labels(head.labels)

    def places(which: Which) -> tuple[Place, ...]:
        named = {kind for kind, _ in _to_pairs(which, types)}
        if not named:
            raise InputError("it names no type of entity that the agent's sensors give")
        return tuple((k, n) for k, spec in types.items() if k in named for n in range(spec.count))

    actors = () if isinstance(head, Global) else places(head.actors)
    among = places(head.among) if isinstance(head, Select) else ()
    layout = _Layout(name, head, first, actors, among)
    check_choices(len(layout.columns) * len(layout.labels))
    return layout


def _check_labels(labels: Any) -> None:
    listed = isinstance(labels, Collection) and not isinstance(labels, str)
    if listed:
        check_choices(len(labels))
        listed = all(isinstance(label, Hashable) for label in labels)
    if not listed or not 0 < len(set(labels)) == len(labels):
        raise InputError(f"its labels must be a list of names with no repeats, not {labels!r:.60}")


def _check_allowed(layout: _Layout, now: Any) -> None:
    if not isinstance(now, Allowed):
        raise InputError(f"head {layout.name!r} is narrowed by an Allowed, not {now!r:.60}")
    for name in ("actors", "among"):
        if getattr(now, name) is not None and not getattr(layout, name):
            kind = type(layout.head).__name__
            raise InputError(f"head {layout.name!r} is a {kind}, which has no {name}")


def _to_pairs(which: Any, types: Mapping[str, Any]) -> list[tuple[str, Any]]:
    """Returns a `Which` as (type, ids) pairs, with None as the ids for all of a type."""

    def is_pair(x: Any) -> bool:
        if not isinstance(x, tuple) or len(x) != 2 or not isinstance(x[0], str):
            return False
        return not isinstance(x[1], str) and not is_pair(x[1])

    which = list(types) if which is None else which
    items = list(which) if isinstance(which, list | tuple) and not is_pair(which) else [which]
    pairs = [item if is_pair(item) else (item, None) for item in items]
    for kind, _ in pairs:
        if not isinstance(kind, str):
            raise InputError(f"name entities by a type or a (type, ids) pair, not by {kind!r:.60}")
        if kind not in types:
            raise unknown_name("entity type", kind, types)
    return pairs


def _match_places(
    seen: Entities, places: tuple[Place, ...], *filters: Which
) -> Bool[Array, " places"]:
    """Says which places hold an entity that every filter names."""
    found = {kind: seen[kind].mask for kind in _list_types(places)}
    for which in filters:
        named = {kind: jnp.zeros_like(entities.mask) for kind, entities in seen.items()}
        for kind, ids in _to_pairs(which, seen):
            given = as_array(f"the ids of {kind}", True if ids is None else ids)
            if given.dtype != bool:
                wanted = as_array(f"the ids of {kind}", given, jnp.int32) if given.size else -1
                given = (seen[kind].ids[:, None] == jnp.ravel(wanted)[None]).any(axis=1)
            named[kind] |= as_array(f"the flags of {kind}", given, bool, named[kind].shape)
        found = {kind: mask & named[kind] for kind, mask in found.items()}
    return jnp.concatenate(list(found.values()))


def _list_types(places: tuple[Place, ...]) -> list[str]:
    return list(dict.fromkeys(kind for kind, _ in places))


def _join_ids(seen: Entities, places: tuple[Place, ...]) -> Int[Array, " places"]:
    return jnp.concatenate([seen[kind].ids for kind in _list_types(places)])


def _drop_lone_axis(chosen: Chosen) -> Chosen:
    return chosen if len(chosen.choice) > 1 else jax.tree.map(lambda field: field[0], chosen)
