"""Adds a demand file's routes to the route tables, so that they are followed like any other."""

from collections.abc import Sequence
from itertools import pairwise

import jax
import numpy as np
from jaxtyping import UInt8

from jaxsim.road import RoadMap, moves
from jaxsim.road.compiler.routing import change_times, compressed
from jaxsim.road.survey import Survey
from jaxsim.road.tables import Blocks, Destinations, Moves, table

Route = tuple[tuple[str, ...], str]  # its roads, and the vehicle class that takes it
BLOCK = 16


def with_routes(
    road: RoadMap, survey: Survey, routes: Sequence[Route]
) -> tuple[RoadMap, list[int]]:
    """The map with these routes added, and the destination with which each begins."""
    (graph,), old = road.graphs, survey.tables
    columns: dict[Route, int] = {}
    rows: list[tuple[int, int, int]] = []  # column, last road, then
    starts = []
    for roads, vehicle_class in routes:
        then = moves.NOWHERE
        for leg in reversed(_legs(roads)):
            column = columns.setdefault((leg, vehicle_class), len(columns))
            rows.append((column, graph.roads[leg[-1]][0], then))
            then = len(old.destinations.road) + len(rows) - 1
        starts.append(then)
    if not rows:
        return road, starts

    legs = list(columns)
    blocks, stored = compressed(
        np.stack([_moves_along(road, survey, *leg) for leg in legs[first : first + BLOCK]], axis=1)
        for first in range(0, len(legs), BLOCK)
    )
    column, last, then = np.array(rows).T
    added = old.replace(
        destinations=table(
            Destinations,
            column=column % BLOCK,
            first=len(old.blocks.first_move) + column // BLOCK * len(graph.lanes),
            first_lane=np.zeros_like(column),
            road=last,
            then=then,
        ),
        blocks=table(Blocks, first_move=blocks + len(old.moves.move)),
        moves=table(Moves, move=stored),
    )
    longer = {
        name: jax.tree.map(
            lambda *parts: np.concatenate(parts), getattr(old, name), getattr(added, name)
        )
        for name in ("destinations", "blocks", "moves")
    }
    return road.replace(tables=road.tables.replace(**jax.device_put(longer))), starts


def _legs(roads: tuple[str, ...]) -> list[tuple[str, ...]]:
    """A lane has one move for each destination, so a route is cut wherever a road comes again."""
    legs = [[roads[0]]]
    for before, name in pairwise(roads):
        if name in legs[-1]:
            legs.append([before])
        legs[-1].append(name)
    return list(map(tuple, legs))


def _moves_along(
    road: RoadMap, survey: Survey, roads: tuple[str, ...], vehicle_class: str
) -> UInt8[np.ndarray, " lanes"]:
    """Works back from the last road, to the lane changes that are easiest to make."""
    (graph,), lanes = road.graphs, survey.lanes
    column = np.full(len(graph.lanes), moves.LOST, np.uint8)

    def is_open(lane: int) -> bool:
        return vehicle_class not in graph.lanes[lane].closed_to

    onward = dict.fromkeys(filter(is_open, graph.roads[roads[-1]]), 0.0)
    column[list(onward)] = moves.END
    for name in reversed(roads[:-1]):
        members = list(filter(is_open, graph.roads[name]))
        best = dict.fromkeys(members, (np.inf, moves.NO_BRANCH))
        for lane in members:
            for place, inside in enumerate(lanes.successors[lane, : moves.END].tolist()):
                if inside >= 0 and is_open(inside) and (exit := lanes.exit_lane[inside]) in onward:
                    best[lane] = min(best[lane], (onward[exit], place))
                    while lanes.in_junction[inside]:
                        column[inside], inside = 0, lanes.successors[inside, 0]
        for lane in members * len(members):
            for bit, other in ((moves.LEFT, lanes.left[lane]), (moves.RIGHT, lanes.right[lane])):
                cost = best.get(other, (np.inf,))[0] + change_times(lanes.length[lane])
                if cost < best[lane][0]:
                    place = best[lane][1] & moves.NO_BRANCH
                    best[lane] = (cost, place | bit | moves.BINDING * (place == moves.NO_BRANCH))
        onward = {lane: cost for lane, (cost, _) in best.items() if cost < np.inf}
        column[list(onward)] = [best[lane][1] for lane in onward]
    return column
