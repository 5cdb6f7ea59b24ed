"""Draws maps in code."""

from jaxsim.maps.builder.road_builder import RoadBuilder
