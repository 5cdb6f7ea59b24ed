"""Checks what the plots, frames and replays are given."""

from typing import Annotated, Any, Literal

from pydantic import Field

from jaxsim.config import Settings
from jaxsim.errors import InputError
from jaxsim.maps import LaneGraph
from jaxsim.road import RoadMap
from jaxsim.state import State

FURTHEST = 1e7  # metres
Metres = Annotated[float, Field(ge=-FURTHEST, le=FURTHEST)]
Pixels = Annotated[int, Field(ge=1, le=8192)]
View = Literal["top", "front"]


class Arguments(Settings):
    """Checks any of these arguments, and gives each back as a plain Python value of its type."""

    centre: tuple[Metres, Metres] | None = None
    radius: float | None = Field(default=None, ge=0.01, le=FURTHEST)
    size: tuple[Pixels, Pixels] = (1, 1)
    scale: float = Field(default=1.0, ge=0.001, le=1000)  # pixels for each metre
    height: Pixels = 1
    title: str = ""
    follow: int | None = None
    map: int = 0
    world: int = 0
    step: int = 0
    view: View = "top"


def get_graph(road: RoadMap, map: Any) -> LaneGraph:
    """Returns the lane graph of map number `map`, after checking both arguments."""
    if not isinstance(road, RoadMap):
        raise InputError(f"this takes a RoadMap, such as env.road, not a {type(road).__name__}")
    if not 0 <= (map := Arguments(map=map).map) < len(road.graphs):
        raise InputError(f"there is no map {map}; this RoadMap holds {len(road.graphs)}")
    return road.graphs[map]


def check_follow(follow: Any, state: State) -> int | None:
    """Returns `follow` as a vehicle's row or None, or raises `InputError` if it is neither."""
    row = Arguments(follow=follow).follow
    if row is not None and not 0 <= row < state.layout.total:
        raise InputError(f"there is no vehicle {row} to follow")
    return row
