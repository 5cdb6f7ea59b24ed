"""What can happen to an agent in a step."""

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool

from jaxsim.arrays import cos_sin, materialise, take
from jaxsim.road import RoadMap, lookup
from jaxsim.vehicles.collisions import collisions
from jaxsim.vehicles.state import corners
from jaxsim.world import State

STILL_SPEED = 0.1  # m/s
# Cosines of the angle to the lane. A junction gets more room: its lanes turn in coarse steps.
WRONG_WAY, WRONG_WAY_IN_JUNCTION = 0.0, -0.7


class Events(struct.PyTreeNode):
    """Each is true on every step for which it holds."""

    collision: Bool[Array, "*agents"]  # its box touched another at some moment of the step
    off_road: Bool[Array, "*agents"]  # its centre is off the drivable surface
    on_shoulder: Bool[Array, "*agents"]  # a corner of its box is
    wrong_way: Bool[Array, "*agents"]  # it is on the road, facing against its lane
    not_moving: Bool[Array, "*agents"]  # it has stood for the scenario's `not_moving_time`

    @classmethod
    def none(cls, agents: int) -> "Events":
        return cls(*(jnp.zeros(agents, bool) for _ in cls.__dataclass_fields__))


def detect(road: RoadMap, before: State, after: State, patience: int) -> Events:
    """`patience` is the number of steps that an agent may stand still."""
    agents = after.agents
    xs, ys = zip((agents.x, agents.y), *corners(agents), strict=True)
    on_road = jax.vmap(jax.vmap(lambda x, y: lookup.on_road(road.tables, x, y, after.map)))(
        *materialise((jnp.stack(xs), jnp.stack(ys)))
    )
    centre, *wheels = materialise(on_road)
    in_junction = take(road.tables.lanes.in_junction, agents.lane)
    against = cos_sin(agents.heading - agents.lane_heading)[0] < jnp.where(
        in_junction, jnp.float32(WRONG_WAY_IN_JUNCTION), WRONG_WAY
    )
    events = Events(
        collision=collisions(before.vehicles, after.vehicles)[: len(agents.x)],
        off_road=~centre,
        on_shoulder=~(wheels[0] & wheels[1] & wheels[2] & wheels[3]),
        wrong_way=against & centre & (agents.lane >= 0),
        not_moving=after.still >= patience,
    )
    return materialise(jax.tree.map(lambda happened: happened & before.agents.active, events))
