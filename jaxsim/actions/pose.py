"""Name a pose to be at; a controller drives there."""

from typing import Annotated, Self

import jax.numpy as jnp
from flax import struct
from pydantic import Field

from jaxsim.actions.base import Action, ActionSpace
from jaxsim.actions.spec import ActionSpec
from jaxsim.config import Settings
from jaxsim.ops import Flag, Scalar, cos_sin, into_frame, where_each, wrap_angle
from jaxsim.road import RoadMap
from jaxsim.vehicles import Control, Vehicles, aiming
from jaxsim.vehicles.state import Intent

FURTHEST = 1e6  # metres from the origin
Reach = Annotated[float, Field(gt=0, le=FURTHEST)]


class Anchor(struct.PyTreeNode):
    """Holds a pose that a decision fixed in the world."""

    x: Scalar
    y: Scalar
    heading: Scalar
    age: Scalar  # seconds since
    decided: Flag  # false before the first decision

    @classmethod
    def at(cls, x: Scalar, y: Scalar, heading: Scalar, decided: bool = True) -> Self:
        """Returns an anchor at this pose, with an age of zero."""
        return cls(x, y, heading, jnp.zeros_like(x), jnp.full(x.shape, decided))

    def relative_to(self, vehicle: Vehicles) -> tuple[Scalar, Scalar, Scalar]:
        """Returns how far ahead of the vehicle it is, how far to the left, and how far turned."""
        ahead, left = into_frame(self.x - vehicle.x, self.y - vehicle.y, *cos_sin(vehicle.heading))
        return ahead, left, wrap_angle(self.heading - vehicle.heading)

    def hold_until_decided(self, vehicle: Vehicles, control: Control) -> Control:
        """Returns `control`, or before the first decision, one that keeps speed and steering."""
        return where_each(self.decided, control, Control(jnp.zeros_like(self.x), vehicle.steering))


class PoseActions(Settings, ActionSpace):
    """Takes the (x, y, heading) to be at in `horizon` seconds. After that, it rests there.

    Naming the same absolute pose again does not restart the clock.
    """

    relative: bool = False  # in the vehicle's frame at the decision, not the map's
    horizon: float = Field(default=1.0, ge=0.5, le=60)
    reach: Reach = 100.0  # the limit of a relative x and y

    @property
    def spec(self) -> ActionSpec:
        metres, angle = (self.reach, jnp.pi) if self.relative else (FURTHEST, 2 * jnp.pi)
        limits = ((-metres, metres), (-metres, metres), (-angle, angle))
        return ActionSpec(("x", "y", "heading"), limits=limits)

    def initial_memory(self, vehicle: Vehicles) -> Anchor:
        return Anchor.at(vehicle.x, vehicle.y, vehicle.heading, decided=False)

    def lapsed(self, vehicle: Vehicles) -> Action:
        """Returns the present pose. Only `HostEnv` reads it, as `to_control` follows memory."""
        own = jnp.stack([vehicle.x, vehicle.y, vehicle.heading])
        return jnp.zeros_like(own) if self.relative else own

    def begin(self, road: RoadMap, vehicle: Vehicles, memory: Anchor, action: Action) -> Anchor:
        x, y, heading = action[0], action[1], action[2]
        if self.relative:
            return Anchor.at(*_to_world(vehicle, x, y, heading))
        same = memory.decided & (x == memory.x) & (y == memory.y) & (heading == memory.heading)
        return Anchor.at(x, y, heading).replace(age=jnp.where(same, memory.age, 0))

    def to_control(
        self, road: RoadMap, vehicle: Vehicles, memory: Anchor, action: Action, dt: float
    ) -> tuple[Control, Anchor]:
        ahead, left, turn = memory.relative_to(vehicle)
        control = aiming.aim_at_pose(vehicle, ahead, left, turn, self.horizon - memory.age, dt)
        return memory.hold_until_decided(vehicle, control), memory.replace(age=memory.age + dt)

    def from_control(
        self, road: RoadMap, vehicle: Vehicles, memory: Anchor, intent: Intent
    ) -> Action:
        end = aiming.predict(vehicle, intent, jnp.float32(self.horizon))
        pose = (end.x, end.y, end.heading)
        return jnp.stack(pose if self.relative else _to_world(vehicle, *pose))


def _to_world(
    vehicle: Vehicles, ahead: Scalar, left: Scalar, turn: Scalar
) -> tuple[Scalar, Scalar, Scalar]:
    cos, sin = cos_sin(vehicle.heading)
    x, y = into_frame(ahead, left, cos, -sin)
    return vehicle.x + x, vehicle.y + y, wrap_angle(vehicle.heading + turn)
