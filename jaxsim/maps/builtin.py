"""The maps that need no file."""

import re
from collections.abc import Callable
from math import cos, pi, radians, sin

from jaxsim.errors import InputError
from jaxsim.maps.builder import RoadBuilder
from jaxsim.maps.builder.roundabouts import FLARE, RADIUS
from jaxsim.maps.graph import LaneGraph
from jaxsim.maps.towns.back_roads import build_back_roads
from jaxsim.maps.towns.junctions import build_junctions
from jaxsim.maps.towns.motorway import build_motorway
from jaxsim.maps.towns.old import build_old_town
from jaxsim.maps.towns.plain import town

SEEDED_TOWN = "town:"
SEEDED: dict[str, Callable[..., LaneGraph]] = {
    "town": town,
    "old-town": build_old_town,
    "back-roads": build_back_roads,
    "junctions": build_junctions,
    "motorway": build_motorway,
}
ARMS = {"east": 0.0, "north": pi / 2, "west": pi, "south": -pi / 2}  # each leads out
INWARDS = tuple(f"-{arm}" for arm in ARMS)
LOBES = ("east", "west", "-east", "-west")


def build_straight() -> LaneGraph:
    """Builds two kilometres of three-lane motorway, east along the x axis."""
    builder = RoadBuilder()
    builder.road("road", lanes=3, speed_limit=30.0).straight(2000)
    return builder.build()


def build_two_way() -> LaneGraph:
    """Builds a kilometre of straight road with one lane each way, east along the x axis."""
    builder = RoadBuilder()
    builder.road("road", lanes=1, opposite_lanes=1, speed_limit=22.0).straight(1000)
    return builder.build()


def build_loop() -> LaneGraph:
    """Builds a three-lane circuit with bends to both sides."""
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


def build_figure_eight() -> LaneGraph:
    """Builds a two-way road, two lanes each way, that crosses itself in a junction."""
    builder = _draw_lobes(radii=(40.0, 40.0), lanes=2)
    builder.junction("crossing", incoming=LOBES, outgoing=LOBES, turns=["straight"])
    return builder.build()


def build_signal_eight() -> LaneGraph:
    """Builds a figure of eight with one lane each way, and signals and crossings at its middle."""
    builder = _draw_lobes(radii=(60.0, 30.0), lanes=1)
    builder.junction(
        "crossing", LOBES, LOBES, turns=["straight"], control="signals", crossings=True
    )
    return builder.build()


def build_highway() -> LaneGraph:
    """Builds 1.2 km of three-lane motorway with gentle bends."""
    builder = RoadBuilder()
    road = builder.road("highway", lanes=3, speed_limit=30.0).straight(200)
    road.arc(800, 0.25).straight(100).arc(700, -0.5).straight(100).arc(800, 0.125).straight(150)
    return builder.build()


def build_merge() -> LaneGraph:
    """Builds a two-lane motorway, and an on-ramp that runs beside it for 90 m and then ends."""
    builder = RoadBuilder()
    builder.road("approach", lanes=2, speed_limit=25.0).straight(300)
    lead, radius, angle, tail = 60.0, 200.0, 0.35, 20.0
    start = (
        300 - tail - radius * sin(angle) - lead * cos(angle),
        -5.25 - radius * (1 - cos(angle)) - lead * sin(angle),
    )
    ramp = builder.road("ramp", start, angle, speed_limit=18.0)
    ramp.straight(lead).arc(radius, -angle).straight(tail)
    builder.road("weave", (300, -1.75), lanes=3, speed_limit=25.0).straight(90)
    builder.road("onward", (390, 0), lanes=2, speed_limit=25.0).straight(250)
    builder.connect("approach", "weave", lanes=[(0, 1), (1, 2)])
    builder.connect("ramp", "weave")
    builder.connect("weave", "onward", lanes=[(1, 0), (2, 1)])
    return builder.build()


def build_intersection() -> LaneGraph:
    """Builds a crossroads with one lane each way, where north and south give way."""
    builder = _draw_arms(setback=12.0, length=130.0, lanes=1)
    builder.junction("centre", INWARDS, tuple(ARMS), major=["east", "west"], rounded=True)
    return builder.build()


def build_signals() -> LaneGraph:
    """Builds a crossroads with two lanes each way, signals and four crossings."""
    builder = _draw_arms(setback=17.0, length=150.0, lanes=2)
    builder.junction(
        "centre", INWARDS, tuple(ARMS), control="signals", crossings=True, rounded=True
    )
    return builder.build()


def build_roundabout() -> LaneGraph:
    """Builds a one-lane roundabout with four arms."""
    builder = _draw_arms(setback=RADIUS + FLARE, length=84.9, lanes=1)  # 110 m with the flare
    builder.roundabout("ring", (0.0, 0.0), INWARDS, tuple(ARMS))
    return builder.build()


def build_platoon() -> LaneGraph:
    """Builds 1.5 km of one lane with gentle bends."""
    builder = RoadBuilder()
    road = builder.road("road", speed_limit=20.0).straight(250)
    road.arc(500, 0.4).straight(150).arc(500, -0.7).straight(150).arc(500, 0.3).straight(250)
    return builder.build()


def _draw_lobes(*, radii: tuple[float, float], lanes: int) -> RoadBuilder:
    builder, setback = RoadBuilder(), 11.0
    for name, start, heading, turn, radius in (
        ("east", (setback, 0.0), 0.0, 1.5 * pi, radii[0]),
        ("west", (0.0, -setback), -pi / 2, -1.5 * pi, radii[1]),
    ):
        lobe = builder.road(name, start, heading, lanes=lanes, opposite_lanes=lanes)
        lobe.straight(radius - setback).arc(radius, turn).straight(radius - setback)
    return builder


def _draw_arms(*, setback: float, length: float, lanes: int) -> RoadBuilder:
    builder = RoadBuilder()
    for name, heading in ARMS.items():
        start = (setback * cos(heading), setback * sin(heading))
        builder.road(name, start, heading, lanes=lanes, opposite_lanes=lanes).straight(length)
    return builder


BUILTIN_MAPS: dict[str, Callable[[], LaneGraph]] = {
    "straight": build_straight,
    "two-way": build_two_way,
    "loop": build_loop,
    "figure-eight": build_figure_eight,
    "signal-eight": build_signal_eight,
    "highway": build_highway,
    "merge": build_merge,
    "intersection": build_intersection,
    "signals": build_signals,
    "roundabout": build_roundabout,
    "platoon": build_platoon,
    **SEEDED,
}


def is_builtin_map(name: object) -> bool:
    """Says whether `name` means a built-in map and not a file. Its seed may still be bad."""
    return isinstance(name, str) and (
        name in BUILTIN_MAPS or name.startswith(tuple(f"{x}:" for x in SEEDED))
    )


def build_builtin(name: str) -> LaneGraph | None:
    """Builds the built-in map of this name, or returns None. "town:7" is the town of seed 7."""
    if not is_builtin_map(name):
        return None
    if name in BUILTIN_MAPS:
        return BUILTIN_MAPS[name]()
    kind, _, seed = name.partition(":")
    if not re.fullmatch("[0-9]{1,40}", seed):
        raise InputError(
            f"map {name!r}: a town's seed is a whole number, 0 or more, as in 'town:7'"
        )
    return SEEDED[kind](int(seed))
