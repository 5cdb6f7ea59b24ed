"""A scene: a recording together with its map, as a data set gives them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from jaxtyping import Float

from jaxsim.logs.tracks import Recording

Line = Float[np.ndarray, "points 3"]  # x, y and height, which is 0 where a format has none

# What a light can show, as letters of `maps.rules.LETTERS`. A flashing red is a stop sign.
RED, AMBER, GREEN, FLASHING_RED, UNKNOWN = "ryGso"


@dataclass(frozen=True, kw_only=True)
class Neighbour:
    """A lane that runs beside another in the same direction, for all of it or for a stretch."""

    lane: str
    # The first and last index into each centre line of that stretch. None is the whole line.
    own_span: tuple[int, int] | None = None
    other_span: tuple[int, int] | None = None
    may_change: bool = True  # the marking between them may be crossed towards it


@dataclass(frozen=True, eq=False, kw_only=True)
class LoggedLane:
    """One lane of a scene's map. What is None is not in the format, and is derived."""

    id: str
    centre: Line
    bounds: tuple[Line, Line] | None = None  # left and right, in driving order
    speed_limit: float | None = None  # m/s
    use: Literal["street", "motorway", "bus", "bicycle"] = "street"
    successors: tuple[str, ...] | None = None  # they may name lanes that the scene cuts off
    left: tuple[Neighbour, ...] | None = None
    right: tuple[Neighbour, ...] | None = None
    in_junction: bool | None = None


@dataclass(frozen=True, kw_only=True)
class StopSign:
    """A stop sign, and the lanes that it governs."""

    lanes: tuple[str, ...]
    position: tuple[float, float]


@dataclass(frozen=True, kw_only=True)
class LoggedLight:
    """What the light of one lane showed in each frame, from time 0 on the recording's clock."""

    lane: str
    letters: str  # one of `RED`, `AMBER`, `GREEN`, `FLASHING_RED` and `UNKNOWN` for each frame
    step: float  # seconds between frames
    stop_point: tuple[float, float] | None = None  # by default, the start of the lane


@dataclass(frozen=True, eq=False, kw_only=True)
class VectorMap:
    """A map as lines and outlines, in the coordinates of the scene's tracks."""

    lanes: tuple[LoggedLane, ...]
    road_edges: tuple[Line, ...] = ()  # kerbs and barriers, each with the road on its left
    road_lines: tuple[Line, ...] = ()  # painted markings
    drivable_areas: tuple[Line, ...] = ()  # outlines that together are the whole road
    driveways: tuple[Line, ...] = ()  # outlines of more ground that cars use
    crosswalks: tuple[Line, ...] = ()  # outlines
    stop_signs: tuple[StopSign, ...] = ()
    lights: tuple[LoggedLight, ...] = ()
    left_hand: bool = False  # the country's side, which counts where the lanes do not show it
    derived: tuple[str, ...] = ()  # what its reader had to work out, a line for each kind


@dataclass(frozen=True)
class MapFile:
    """A map in a format of its own, such as Lanelet2, that lies beside a scene's tracks."""

    path: Path
    # What to add to the coordinates that its reader gives, to get those of the tracks.
    shift: tuple[float, float] = (0.0, 0.0)


@dataclass(frozen=True, eq=False)
class Scene:
    """One scene of a data set. Its id is the data set's own, where that has one."""

    id: str
    map: VectorMap | MapFile
    recording: Recording
