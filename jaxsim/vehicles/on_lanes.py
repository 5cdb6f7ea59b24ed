"""Keeps each vehicle's lane fields in step with its pose."""

import jax

from jaxsim.arrays import Index
from jaxsim.road import RoadMap, paths, tracking
from jaxsim.vehicles.state import Vehicles, pose_of

FASTEST = 70.0  # m/s; bounds how many lane ends one step can cross before the grid takes over


def with_lanes(road: RoadMap, map: Index, before: Vehicles, moved: Vehicles, dt: float) -> Vehicles:
    """`moved`, with its lanes followed on from `before`."""

    def track(start: Vehicles, end: Vehicles) -> tuple[tracking.LanePosition, tracking.Lapses]:
        step, pose = (end.x - start.x, end.y - start.y), pose_of(end)
        next_lane = paths.wandering(road.tables, end.turn_seed)
        return tracking.track(
            road.tables, start, step, pose, map, next_lane, road.hops(FASTEST * dt)
        )

    position, lapses = jax.vmap(track)(before, moved)
    return moved.replace(**vars(position), **vars(lapses))
