"""What can happen to an agent in a step."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool

from jaxsim.ops import (
    Flags,
    Values,
    cos_sin,
    into_frame,
    map_elements,
    materialise,
    stage,
    take,
    where_each,
)
from jaxsim.road import RoadMap, lookup
from jaxsim.sim import missions
from jaxsim.state import Missions, State
from jaxsim.vehicles import Vehicles, sight
from jaxsim.vehicles.collisions import detect_collisions
from jaxsim.vehicles.on_lanes import FASTEST
from jaxsim.vehicles.state import find_corners

LONGEST_NOSE = 6.0  # metres from a vehicle's centre to its bumper
OF_VEHICLES = ("off_road", "on_shoulder", "wrong_way", "red_light", "off_route")  # not of walkers


class Events(struct.PyTreeNode):
    """What happened to each agent. A flag is true on every step for which it holds."""

    collision: Bool[Array, "*agents"]  # its box touched another at some moment of the step
    off_road: Bool[Array, "*agents"]  # its centre is off the drivable surface
    on_shoulder: Bool[Array, "*agents"]  # a corner of its box is off that surface
    wrong_way: Bool[Array, "*agents"]  # it is on the road, facing against the lane beneath it
    not_moving: Bool[Array, "*agents"]  # it has stood for the scenario's `not_moving_time`
    red_light: Bool[Array, "*agents"]  # the movement that it drove was red at the stop line
    reached_goal: Bool[Array, "*agents"]
    off_route: Bool[Array, "*agents"]  # it has just left its route, or no route leads on
    left_map: Bool[Array, "*agents"]  # with no goal before it, it drove to the edge of an open map

    @classmethod
    def none(cls, agents: int) -> "Events":
        """Returns events in which nothing has happened to any of so many agents."""
        return cls(*(jnp.zeros(agents, bool) for _ in cls.__dataclass_fields__))


class Travel(NamedTuple):
    """How each agent moved over one tick."""

    path: sight.Path  # from where it was
    metres: Values  # along that path


def measure_travel(road: RoadMap, start: Vehicles, end: Vehicles, dt: float) -> Travel:
    """Returns the way that the agents went, so that no line across it can be jumped."""
    # On one lane, use the same measure as a line's distance, so that no crossing falls between.
    moved, _ = into_frame(end.x - start.x, end.y - start.y, *cos_sin(start.lane_heading))
    moved = jnp.where(end.lane == start.lane, end.s - start.s, moved)
    return Travel(sight.find_path(road, start, LONGEST_NOSE + FASTEST * dt), moved)


@stage("events")
def detect(
    road: RoadMap, before: State, after: State, known: dict[str, Flags], still: int
) -> Events:
    """Adds the other events to the `known` ones. An agent may stand for `still` ticks."""
    agents = after.agents
    if not after.layout.agents:
        return Events.none(0)
    xs, ys = zip((agents.x, agents.y), *find_corners(agents), strict=True)
    centre, *wheels = map_elements(partial(lookup.is_on_road, road.tables, map=after.map), xs, ys)
    leaves, start = known["left_map"], before.vehicles
    if after.teleported is not None:
        start = where_each(after.teleported, after.vehicles.replace(active=start.active), start)
    events = Events(
        collision=detect_collisions(start, after.vehicles, len(agents.x)),
        off_road=~centre & ~leaves,
        on_shoulder=~(wheels[0] & wheels[1] & wheels[2] & wheels[3]) & ~leaves,
        wrong_way=agents.against_traffic & centre & ~leaves,
        not_moving=after.still >= still,
        off_route=_is_off_route(road, after),
        **known,
    )
    if after.layout.walking_agents:
        events = events.replace(**{x: getattr(events, x) & ~agents.walks for x in OF_VEHICLES})
    return materialise(jax.tree.map(lambda happened: happened & before.agents.active, events))


@stage("events")
def is_leaving_map(road: RoadMap, start: Vehicles, plans: Missions | None, travel: Travel) -> Flags:
    """Returns which agents, with no goal before them, drove their bumper past the map's edge."""
    leaves = jnp.zeros_like(start.active)
    for stretch in travel.path:
        at_edge = (stretch.lane >= 0) & take(road.tables.lanes.leaves_map, stretch.lane)
        leaves |= at_edge & (stretch.end - start.length / 2 < travel.metres)
    leaves &= (travel.metres > 0) & (jnp.abs(start.offset) < start.lane_width)
    if plans is not None:
        leaves &= plans.passed >= plans.total
    return leaves & ~start.against_traffic


def _is_off_route(road: RoadMap, after: State) -> Flags:
    agents, plans = after.agents, after.missions
    if plans is None:
        return jnp.zeros_like(agents.active)
    missed = agents.missed_turn & (plans.passed < plans.total)
    return missed | missions.is_lost(road.tables, plans, agents)
