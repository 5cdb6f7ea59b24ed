"""What can happen to an agent in a step."""

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool

from jaxsim.arrays import materialise
from jaxsim.road import RoadMap, lookup
from jaxsim.vehicles.collisions import collisions
from jaxsim.vehicles.state import corners
from jaxsim.world import State

STILL_SPEED = 0.1  # m/s


class Events(struct.PyTreeNode):
    """Each is true on every step for which it holds."""

    collision: Bool[Array, "*agents"]  # its box touched another at some moment of the step
    off_road: Bool[Array, "*agents"]  # its centre is off the drivable surface
    on_shoulder: Bool[Array, "*agents"]  # a corner of its box is
    wrong_way: Bool[Array, "*agents"]  # it is on the road, facing against the lane beneath it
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
    events = Events(
        collision=collisions(before.vehicles, after.vehicles)[: len(agents.x)],
        off_road=~centre,
        on_shoulder=~(wheels[0] & wheels[1] & wheels[2] & wheels[3]),
        wrong_way=agents.against_traffic & centre,
        not_moving=after.still >= patience,
    )
    return materialise(jax.tree.map(lambda happened: happened & before.agents.active, events))
