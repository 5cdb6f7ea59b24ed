"""Name a few timed points; a controller tracks them."""

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float
from pydantic import Field

from jaxsim.actions.base import Action, ActionSpace
from jaxsim.actions.pose import Anchor, Reach
from jaxsim.actions.spec import ActionSpec
from jaxsim.config import Settings
from jaxsim.ops import Scalar, cos_sin, into_frame, materialise
from jaxsim.road import RoadMap
from jaxsim.vehicles import Control, Vehicles, aiming
from jaxsim.vehicles.state import Intent

PREVIEW = 0.5  # seconds ahead on the trajectory that the controller aims for
ONWARD = 1.5  # seconds of the trajectory beyond that, which show the way in reverse


class Plan(struct.PyTreeNode):
    """Holds points in the frame of `origin`, which is where the vehicle was at the decision."""

    origin: Anchor
    x: Float[Array, " points"]
    y: Float[Array, " points"]


class TrajectoryActions(Settings, ActionSpace):
    """Takes (x1, y1, x2, y2, …), where to be after each `interval`, in the vehicle's frame.

    If the trajectory runs out before the next decision, the vehicle stops as soon as it can.
    """

    points: int = Field(default=4, ge=2, le=64)
    interval: float = Field(default=0.5, ge=0.05, le=60)  # seconds
    reach: Reach = 100.0  # the limit of each x and y

    @property
    def spec(self) -> ActionSpec:
        names = tuple(f"{axis}{n + 1}" for n in range(self.points) for axis in "xy")
        return ActionSpec(names, limits=((-self.reach, self.reach),) * len(names))

    def initial_memory(self, vehicle: Vehicles) -> Plan:
        blank = jnp.zeros(self.points, vehicle.x.dtype)
        return Plan(Anchor.at(vehicle.x, vehicle.y, vehicle.heading, decided=False), blank, blank)

    def begin(self, road: RoadMap, vehicle: Vehicles, memory: Plan, action: Action) -> Plan:
        return Plan(Anchor.at(vehicle.x, vehicle.y, vehicle.heading), action[0::2], action[1::2])

    def to_control(
        self, road: RoadMap, vehicle: Vehicles, memory: Plan, action: Action, dt: float
    ) -> tuple[Control, Plan]:
        origin, end = memory.origin, self.points * self.interval
        when = jnp.minimum(origin.age + max(PREVIEW, 2 * dt), end)
        later = jnp.minimum(when + ONWARD, end)
        times = jnp.stack([when, jnp.maximum(later - ONWARD, 0), later])
        weights = jax.vmap(_weigh_points, (0, None))(times / self.interval, self.points)
        x, y = materialise(((weights * memory.x[None]).sum(1), (weights * memory.y[None]).sum(1)))
        ahead, left, turn = origin.relative_to(vehicle)
        x, y = into_frame(x, y, *cos_sin(-turn))
        point, onward = (ahead + x[0], left + y[0]), (x[2] - x[1], y[2] - y[1])
        control = aiming.aim_at_point(vehicle, point, onward, when - origin.age, dt)
        memory = memory.replace(origin=origin.replace(age=origin.age + dt))
        return origin.hold_until_decided(vehicle, control), memory

    def from_control(
        self, road: RoadMap, vehicle: Vehicles, memory: Plan, intent: Intent
    ) -> Action:
        times = self.interval * jnp.arange(1, self.points + 1, dtype=jnp.float32)
        path = aiming.predict(vehicle, intent, times)
        return jnp.clip(jnp.stack([path.x, path.y], axis=1).ravel(), -self.reach, self.reach)


def _weigh_points(position: Scalar, points: int) -> Float[Array, " points"]:
    """Returns each point's weight in a Catmull-Rom spline at `position`.

    Point 0 is the origin, which adds nothing. Beyond each end the spline needs one more point,
    which continues the parabola of the last three.
    """

    def kernel(index: Float[Array, "*points"] | int) -> Float[Array, "*points"]:
        d = jnp.minimum(jnp.abs(position - index), 2)
        return jnp.where(d < 1, 1 + d**2 * (1.5 * d - 2.5), -0.5 * (d - 1) * (d - 2) ** 2)

    def in_the_parabola(from_the_end: Float[Array, " points"]) -> Float[Array, " points"]:
        return jnp.select([from_the_end == n for n in range(3)], [3, -3, 1]).astype(index.dtype)

    index = jnp.arange(1, points + 1, dtype=position.dtype)
    weights = kernel(index) + kernel(-1) * in_the_parabola(index)
    return weights + kernel(points + 1) * in_the_parabola(points - index)
