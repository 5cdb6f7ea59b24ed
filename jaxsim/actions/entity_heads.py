"""The kinds of action over entities, and the interface of a space that is made of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float, Int

from jaxsim.errors import InputError
from jaxsim.ops import EntitySet, Flag, take
from jaxsim.state import State
from jaxsim.vehicles import Vehicles

# Some of the entities that an agent sees: a type, a (type, ids) pair, or a list of those. None is
# all of them. In `Allowed`, the ids may be traced, or be a bool for each place of the type.
Item = str | tuple[str, Any]
Which = Item | Sequence[Item] | None
Entities = Mapping[str, EntitySet]
ROAD_USERS = ("ego", "vehicle", "pedestrian")  # the types whose ids are those of `state.vehicles`


@dataclass(frozen=True)
class Global:
    """Chooses one of `labels` for the agent as a whole."""

    labels: Sequence[str]


@dataclass(frozen=True)
class Categorical:
    """Chooses one of `labels` for each actor, which is an entity that the head decides for."""

    labels: Sequence[str]
    actors: Which = None


@dataclass(frozen=True)
class Select:
    """Lets each actor pick another entity from `among`. Choice 0 picks none."""

    actors: Which = None
    among: Which = None


Head = Global | Categorical | Select


@dataclass(frozen=True)
class Allowed:
    """Narrows one head for one decision."""

    actors: Which = None
    among: Which = None
    choices: Bool[Array, "*#actors choices"] | None = None


class Chosen(struct.PyTreeNode):
    """Holds what one head decided, as `[actors]`, or with no axis if there is at most one.

    Every number is -1 where there is no actor, or its choice was masked, none or has lapsed.
    """

    choice: Int[Array, "*actors"]  # an index into the labels; for `Select`, the chosen id
    actor: Int[Array, "*actors"] | None = None  # its id
    type: Int[Array, "*actors"] | None = None  # of the selected entity, in `env.entity_spec`
    # Of the selected entity, as the agent saw it; those that every type in `among` has.
    features: dict[str, Float[Array, "*actors"]] | None = None
    vehicle_id: Int[Array, "*actors"] | None = None  # `choice`, if that is a road user

    def vehicle(self, state: State) -> tuple[Vehicles, Flag]:
        """Returns the selected road user as it is now, and whether there is one still there."""
        if self.vehicle_id is None:
            raise InputError("only a Select head chooses a vehicle")
        everyone, id = state.vehicles, self.vehicle_id[..., None]
        shape = (*self.choice.shape, len(everyone.id))
        ids, present, row = (
            jnp.broadcast_to(x, shape)
            for x in (everyone.id, everyone.present, jnp.arange(shape[-1], dtype=jnp.int32))
        )
        found = jnp.where(present & (ids == id), row, -1).max(axis=-1)
        return jax.tree.map(lambda field: take(field, found), everyone), found >= 0


Choices = dict[str, Chosen]
