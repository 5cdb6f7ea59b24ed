"""Where the heads of a map's signals hang, for a camera to see."""

import numpy as np
from flax import struct
from jaxtyping import Array, Float, Int

from jaxsim.maps import LaneGraph
from jaxsim.maps.rules import LAMP_COLOURS, NO_SIGNAL
from jaxsim.road.nearby import Nearby
from jaxsim.road.roadmap import RoadMap
from jaxsim.road.tables import BINS_PER_METRE, make_table

PAST_THE_LINE = 10.0  # metres; a head at the line itself would be above the view of one who waits
CELL = 16.0  # metres


class Heads(struct.PyTreeNode):
    """Signal heads. Those of one lane hang side by side, in the order of its turns."""

    x: Float[Array, " heads"]  # of the middle of its lane's heads
    y: Float[Array, " heads"]
    cos: Float[Array, " heads"]  # the way that its traffic drives, so it faces the other way
    sin: Float[Array, " heads"]
    place: Float[Array, " heads"]  # how many heads to the left of that middle
    deck: Int[Array, " heads"]
    signal: Int[Array, " heads"]  # among its own map's, or -1
    link: Int[Array, " heads"]


def list_heads(road: RoadMap, reach: float) -> Nearby:
    """Lists for each cell of a coarse grid every head within `reach` of any point of it."""
    from jaxsim.road.nearby_lists import list_points

    lanes, firsts = road.tables.lanes, np.asarray(road.tables.maps.first_lane)
    last_bin = np.asarray(lanes.first_bin) + (np.asarray(lanes.length) * BINS_PER_METRE).astype(int)
    decks = np.asarray(road.tables.bins.deck).take(last_bin, mode="clip")
    maps = [hang_heads(x, decks[first:]) for x, first in zip(road.graphs, firsts, strict=False)]
    return list_points(maps, reach, CELL)


def hang_heads(graph: LaneGraph, decks: Int[np.ndarray, " lanes"]) -> Heads:
    """Returns a map's heads. Ways out of a lane whose lights always agree share one."""
    from jaxsim.road.markings import find_heading, list_signalled_ways

    rows = [(0.0, 0.0, 1.0, 0.0, 0.0, 0, NO_SIGNAL, 0)]  # it keeps the table from being empty
    for source, ways in list_signalled_ways(graph).items():
        distinct = {}
        for way in ways:
            phases = graph.signals[way.signal].phases
            distinct[way.signal, *(LAMP_COLOURS[x.state[way.link]] for x in phases)] = way
        forward = np.exp(1j * find_heading(graph.lanes[source]))
        middle = graph.lanes[source].centreline[-1] @ [1, 1j] + PAST_THE_LINE * forward
        pose = (middle.real, middle.imag, forward.real, forward.imag)
        for number, way in enumerate(distinct.values()):
            place = number - (len(distinct) - 1) / 2
            rows.append((*pose, place, decks[source], way.signal, way.link))
    columns = zip(Heads.__dataclass_fields__, zip(*rows, strict=True), strict=True)
    return make_table(Heads, **dict(columns))
