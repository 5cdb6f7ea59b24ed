"""The maps that need no file."""

from collections.abc import Callable
from math import pi, radians

from jaxsim.maps.builder import RoadBuilder
from jaxsim.maps.graph import LaneGraph


def straight() -> LaneGraph:
    """Two kilometres of three-lane motorway, east along the x axis."""
    builder = RoadBuilder()
    builder.road("road", lanes=3, speed_limit=30.0).straight(2000)
    return builder.build()


def loop() -> LaneGraph:
    """A three-lane circuit with bends to both sides."""
    builder = RoadBuilder()
    start, heading = (0.0, 0.0), 0.0
    for name in ("south", "north"):  # two equal halves that each turn by π always close
        half = builder.road(name, start, heading, lanes=3)
        half.straight(40).arc(60, radians(30)).arc(45, radians(-60)).arc(60, radians(30))
        half.straight(50).arc(30, pi / 2).straight(40).arc(50, pi / 2)
        start, heading = half.end, half.end_heading
    builder.connect("south", "north")
    builder.connect("north", "south")
    return builder.build()


def figure_eight() -> LaneGraph:
    """A two-way road, two lanes each way, that crosses itself in a junction."""
    radius, setback = 40.0, 11.0
    builder = RoadBuilder()
    for name, start, heading, turn in (
        ("east", (setback, 0.0), 0.0, 1.5 * pi),
        ("west", (0.0, -setback), -pi / 2, -1.5 * pi),
    ):
        lobe = builder.road(name, start, heading, lanes=2, opposite_lanes=2)
        lobe.straight(radius - setback).arc(radius, turn).straight(radius - setback)
    roads = ["east", "west", "-east", "-west"]
    builder.junction("crossing", incoming=roads, outgoing=roads, turns=["straight"])
    return builder.build()


BUILTIN_MAPS: dict[str, Callable[[], LaneGraph]] = {
    "straight": straight,
    "loop": loop,
    "figure-eight": figure_eight,
}
