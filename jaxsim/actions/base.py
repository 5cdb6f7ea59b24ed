"""The interface of an action space."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Protocol

import jax.numpy as jnp
from jaxtyping import Array, Bool, Num

from jaxsim.actions.spec import ActionSpec
from jaxsim.errors import InputError
from jaxsim.ops import EntitySpec, Flag, Index, Scalar, where_each
from jaxsim.road import RoadMap
from jaxsim.state import State
from jaxsim.vehicles import Control, Vehicles
from jaxsim.vehicles.state import Intent

Action = Num[Array, " parts"]


class Agent(NamedTuple):
    """Holds one agent in its world: the arguments that `EntityActions` methods begin with."""

    road: RoadMap
    state: State
    vehicle: Vehicles
    memory: Any  # of its action space


class BoundActions(Protocol):
    """Presents an action space to the step, once it is bound to what a group's sensors give.

    Each method is for one agent. A command is an action as its space reads it: the array itself,
    or for entity actions, what each head chose, by id. It stays in force until the next decision.
    `seen` holds the agent's entities if the space `reads_entities`, and is otherwise None.
    """

    @property
    def space(self) -> Any:
        """Returns the `ActionSpace` or `EntityActions` that the scenario gave."""

    @property
    def spec(self) -> ActionSpec: ...

    @property
    def layouts(self) -> tuple[Any, ...]:
        """Returns the place of each head over entities among the branches of `spec`."""

    def decide(self, agent: Agent, seen: Any, action: Action) -> tuple[Any, Any]:
        """Returns the memory after a decision, and the command."""

    def lapse(self, vehicle: Vehicles) -> Any:
        """Returns the command that asks for nothing."""

    def neutral(self, vehicle: Vehicles) -> Action:
        """Returns the action that asks for nothing."""

    def control(self, agent: Agent, command: Any, dt: float) -> tuple[Control, Any]:
        """Returns the control for this tick, and the memory for the next."""

    def mask(self, agent: Agent, seen: Any) -> list[Bool[Array, " choices"]]:
        """Returns which choices of each branch are possible now."""

    def imitate(self, agent: Agent, seen: Any, intent: Intent) -> Action:
        """Returns the action that comes closest to what a built-in driver wants."""


class ActionSpace(ABC):
    """Turns one agent's action into a control. The env maps each method over the agents.

    It is part of the compiled program, so make it hashable: a frozen dataclass will do.
    """

    reads_entities: ClassVar[bool] = False

    @property
    @abstractmethod
    def spec(self) -> ActionSpec:
        """Returns the parts of an action, with their choices or limits."""

    def bind(self, types: Mapping[str, EntitySpec]) -> BoundActions:
        """Returns the space as the step sees it. A subclass has no need to change this."""
        return _BoundSpace(self, self.spec)

    @abstractmethod
    def to_control(
        self, road: RoadMap, vehicle: Vehicles, memory: Any, action: Action, dt: float
    ) -> tuple[Control, Any]:
        """Returns the control for this tick, and the memory for the next."""

    def begin(self, road: RoadMap, vehicle: Vehicles, memory: Any, action: Action) -> Any:
        """Returns the memory after a decision, before its first tick, which may hold a plan."""
        return memory

    def repeated(self, action: Action) -> Action:
        """Returns what `to_control` gets on the later ticks of a decision, if actions repeat."""
        return action

    def lapsed(self, vehicle: Vehicles) -> Action:
        """Returns the action before the first decision, and on later ticks if actions lapse."""
        return jnp.asarray(self.spec.neutral)

    def from_control(self, road: RoadMap, vehicle: Vehicles, memory: Any, intent: Intent) -> Action:
        """Returns the action that comes closest to what the autopilot wants."""
        raise InputError(f"{type(self).__name__} has no from_control, so it has no autopilot")

    def initial_memory(self, vehicle: Vehicles) -> Any:
        """Returns a pytree to carry from step to step, for a vehicle that has just started."""
        return None

    def get_followed_lane(self, memory: Any) -> tuple[Index, Scalar] | None:
        """Returns the lane that the space itself steers along, and the distance on it, or None."""
        return None

    def mask(self, road: RoadMap, vehicle: Vehicles, memory: Any) -> list[Bool[Array, " choices"]]:
        """Returns which choices of each branch are possible now."""
        return [jnp.ones(count, bool) for count in self.spec.branches]


@dataclass(frozen=True)
class _BoundSpace:
    """Implements `BoundActions` for an `ActionSpace`, whose command is the action itself."""

    space: ActionSpace
    spec: ActionSpec = field(compare=False)
    layouts: tuple[()] = ()

    def decide(self, agent: Agent, seen: None, action: Action) -> tuple[Any, Action]:
        if agent.memory is None:
            return None, action
        begun = self.space.begin(agent.road, agent.vehicle, agent.memory, action)
        return where_each(agent.vehicle.active, begun, agent.memory), action

    def lapse(self, vehicle: Vehicles) -> Action:
        return jnp.asarray(self.space.lapsed(vehicle), self.spec.dtype)

    neutral = lapse

    def control(self, agent: Agent, command: Action, dt: float) -> tuple[Control, Any]:
        return self.space.to_control(agent.road, agent.vehicle, agent.memory, command, dt)

    def mask(self, agent: Agent, seen: None) -> list[Bool[Array, " choices"]]:
        return self.space.mask(agent.road, agent.vehicle, agent.memory)

    def imitate(self, agent: Agent, seen: None, intent: Intent) -> Action:
        return self.space.from_control(agent.road, agent.vehicle, agent.memory, intent)


def is_allowed(choice: Index, mask: Bool[Array, " choices"]) -> Flag:
    """Says whether a choice is in range and not masked."""
    allowed = jnp.zeros((), bool)
    for index in range(len(mask)):
        allowed |= (choice == index) & mask[index]
    return allowed
