"""Keeps each vehicle's lane fields in step with its pose."""

import jax
import jax.numpy as jnp

from jaxsim.ops import Flag, Index, Scalar, stage, take_each
from jaxsim.road import RoadMap, tracking
from jaxsim.vehicles.state import Vehicles, make_next_lane, to_pose

FASTEST = 70.0  # m/s; bounds how many lane ends one step can cross before the grid takes over

Followed = tuple[Index, Scalar] | None  # the lane that a controller steers along, and `s` on it


@stage("lookup")
def track_lanes(
    road: RoadMap, map: Index, before: Vehicles, moved: Vehicles, followed: Followed, dt: float
) -> Vehicles:
    """Returns the `moved` vehicles with their lane fields and lapses tracked on from `before`."""

    def track(
        start: Vehicles, end: Vehicles, followed: Followed
    ) -> tuple[tracking.LanePosition, tracking.Lapses]:
        held: Flag | bool = False
        if followed is not None:
            start, held = _adopt_followed_lane(road, start, *followed)
        step, hops = (end.x - start.x, end.y - start.y), road.count_hops(FASTEST * dt)
        next_lane = make_next_lane(road.tables, end)
        position, lapses = tracking.track(
            road.tables, start, step, to_pose(end), map, next_lane, hops, held
        )
        return position, lapses.replace(missed_turn=lapses.missed_turn & (followed is None))

    position, lapses = jax.vmap(track)(before, moved, followed)
    return moved.replace(**vars(position), **vars(lapses))


def _adopt_followed_lane(
    road: RoadMap, vehicle: Vehicles, lane: Index, s: Scalar
) -> tuple[Vehicles, Flag]:
    """Puts a vehicle on its controller's lane where it must be, and says whether it did.

    Along a road, a car changes lanes as it crosses the line. If a junction comes first, it counts
    as on the controller's lane at once, since the lane that it is leaving may turn off.
    """
    own, target = (take_each(road.tables.lanes, index) for index in (vehicle.lane, lane))
    held = (lane >= 0) & (
        own.in_junction | target.in_junction | (own.entry_road != target.entry_road)
    )
    lane, s = jnp.where(held, lane, vehicle.lane), jnp.where(held, s, vehicle.s)
    return vehicle.replace(lane=lane, s=s), held
