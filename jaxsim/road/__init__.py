"""Compiled maps: the lane grid, waypoints and routes."""

from jaxsim.road.lookup import Location
from jaxsim.road.paths import Waypoints
from jaxsim.road.roadmap import RoadMap, load_map

__all__ = ["Location", "RoadMap", "Waypoints", "load_map"]
