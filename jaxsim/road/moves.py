"""What to do on a lane to get to a destination. Each move is one byte of the route tables."""

from collections.abc import Callable

import jax.numpy as jnp
from jaxtyping import Array, Int

from jaxsim.ops import Index, Seed, materialise, mix, take, take_each
from jaxsim.road import paths
from jaxsim.road.tables import Tables

NO_BRANCH = 15  # the low four bits are the place in `Lanes.successors` to take
END = 14  # in the low four bits: the route ends with this lane
LEFT, RIGHT = 16, 32  # change lanes before this one ends
BINDING = 64  # without that change, the route is missed
LOST = 128  # the destination cannot be reached from here
NOWHERE = -1  # the destination of a vehicle that has none

Moves = Int[Array, "*n"]
Guide = Callable[[Int[Array, "*n"]], Moves]  # takes a lane, and returns its move


def make_guide(tables: Tables, destination: Int[Array, "*n"] | None, seed: Seed) -> Guide:
    """Returns a function that gives the move to make on a lane, on the way to `destination`.

    Where there is no route, the moves take random branches and leave the lanes that end.
    """
    lanes = tables.lanes
    if destination is not None:
        goal = take_each(tables.destinations, destination)
        row, column = materialise((goal.first - goal.first_lane, goal.column))

    def move_on(lane: Int[Array, "*n"]) -> Moves:
        choice = (mix(seed, lane) & lanes.wandering.shape[1] - 1).astype(jnp.int32)
        lost = take(lanes.wandering, (lane, choice))
        if destination is None:
            return materialise(lost)
        block = take(tables.blocks.first_move, row + lane)
        move, wander = take(tables.moves.move, block + column).astype(jnp.int32), lost & NO_BRANCH
        move = jnp.where(move & NO_BRANCH == NO_BRANCH, move - NO_BRANCH + wander, move)
        return materialise(jnp.where((destination < 0) | (move >= LOST), lost, move))

    return move_on


def take_branch(table: Int[Array, "lanes most"], lane: Int[Array, "*n"], move: Moves) -> Moves:
    """Returns the entry that a move picks from a table by successor, such as `Lanes.successors`."""
    place = move & NO_BRANCH
    return jnp.where((place >= END) | (lane < 0), -1, take(table, (lane, place)))


def to_side(move: Moves) -> Moves:
    """Returns 1 for a lane change to the left, -1 for one to the right, and 0 for neither."""
    return (move // LEFT & 1) - (move // RIGHT & 1)


def head_for(tables: Tables, destination: Index | None, seed: Seed) -> paths.NextLane:
    """Returns the choice of next lane that leads to `destination`, or wanders if there is none."""
    if destination is None:
        return paths.wander(tables, seed)
    move_on = make_guide(tables, destination, seed)
    return lambda lane: take_branch(tables.lanes.successors, lane, move_on(lane))
