"""Judges red lights by the movement that an agent drives, whichever one its route planned.

At the stop line it is not known where a car will go. So an agent remembers what each movement from
that road showed as it crossed, and is judged when it comes out on the other side.
"""

import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Int

from jaxsim.maps.rules import LETTERS, RED
from jaxsim.ops import Flags, Indices, Values, materialise, take
from jaxsim.road.joining import points_to
from jaxsim.road.survey import Survey
from jaxsim.road.tables import Tables, make_table
from jaxsim.state import State
from jaxsim.vehicles.sight import Path

NOT_CROSSED = -1


class StopLines(struct.PyTreeNode, kw_only=True):
    """A row for each lane that ends at a signal, in each phase of that signal."""

    signal: Int[Array, " lanes"]  # among its own map's, or -1
    first_row: Int[Array, " lanes"] = points_to("all_red")
    road: Int[Array, " rows"] = points_to("lanes")  # the one that the lane is part of
    all_red: Bool[Array, " rows"]  # no movement of the lane itself may go
    # Twice each road that can be driven to, plus 1 if it is red.
    exits: Int[Array, "rows most"] = points_to("lanes", 1)


def find_stop_lines(survey: Survey) -> StopLines:
    """Tabulates the lights of every movement. A lane's own light comes before its neighbours'."""
    lanes, tables = survey.lanes, survey.tables
    signals = np.where(lanes.movements >= 0, tables.movements.signal[lanes.movements], -1)
    is_red = np.isin(tables.lights.letter, [LETTERS.index(letter) for letter in RED])
    signal = signals.max(axis=1)
    abreast = np.where(lanes.abreast >= 0, signal[lanes.abreast], -1).max(axis=1)
    signal, first_row = np.where(signal >= 0, signal, abreast), np.full(len(signal), -1)
    programs = tables.maps.first_program[survey.find_map(np.arange(len(signal)))] + signal

    def find_reds(members: np.ndarray, lane: int) -> dict[int, Bool[np.ndarray, " phases"]]:
        """Returns the roads that these lanes lead to, and when every way there is red."""
        phases = np.flatnonzero(tables.programs.ends[programs[lane]] >= 0)
        lights = tables.phases.first_light[tables.programs.first_phase[programs[lane]] + phases]
        found: dict[int, np.ndarray] = {}
        for number, place in zip(*np.nonzero(lanes.successors[members] >= 0), strict=True):
            at, red = (members[number], place), np.zeros(len(phases), bool)
            if signals[at] == signal[lane]:
                red = is_red[lights + tables.movements.link[lanes.movements[at]]]
            road = lanes.exit_road[lanes.successors[at]]
            found[road] = found.get(road, True) & red
        return found

    roads: list[int] = []
    all_red, exits = [], []
    for lane in np.flatnonzero(signal >= 0).tolist():
        own = find_reds(np.array([lane]), lane)
        every = find_reds(lanes.abreast[lane][lanes.abreast[lane] >= 0], lane) | own
        first_row[lane] = len(roads)
        all_red += list(np.all(list((own or every).values()), axis=0))
        exits += list(np.transpose([2 * road + red for road, red in every.items()]))
        roads += [lanes.entry_road[lane]] * (len(exits) - len(roads))
    padded = np.full((len(exits) + 1, max(map(len, exits), default=1)), -1)
    for row, found in zip(padded, exits, strict=False):
        row[: len(found)] = found
    # The last row keeps the table from being empty.
    rows = {"road": [*roads, -1], "all_red": [*all_red, False], "exits": padded}
    return make_table(StopLines, signal=signal, first_row=first_row, **rows)


def judge(
    tables: Tables,
    lines: StopLines,
    before: State,
    lane: Indices,
    path: Path,
    moved: Values,
    arrived: Flags,
) -> tuple[Flags, Indices]:
    """Judges the agents, which have `moved` so many metres along `path` and are now on `lane`.

    Returns:
        Which of them are now known to have run a red light, and the new `State.crossed`.
    """
    assert before.signals is not None
    assert before.crossed is not None
    approach = jnp.full_like(lane, -1)
    for stretch in reversed(path):
        to_line = stretch.line - before.agents.length / 2
        signalled = (stretch.lane >= 0) & (take(lines.signal, stretch.lane) >= 0)
        approach = jnp.where(signalled & (to_line >= 0) & (to_line < moved), stretch.lane, approach)
    crosses = materialise(approach) >= 0
    row = take(lines.first_row, approach) + take(before.signals.phase, take(lines.signal, approach))
    row = materialise(row)
    at_once = crosses & take(lines.all_red, row)

    # An agent that reaches its goal or the next line inside the junction is judged by its lane.
    entered, ahead = (take(x, lane) for x in (tables.lanes.entry_road, tables.lanes.exit_road))
    road = materialise(jnp.where(crosses | arrived, ahead, entered))
    waiting = (before.crossed != NOT_CROSSED) & (lane >= 0)
    known, red = jnp.zeros_like(waiting), jnp.zeros_like(waiting)
    for place in range(lines.exits.shape[1]):
        exit = take(lines.exits[:, place], before.crossed)
        known, red = known | (exit >> 1 == road), red | (exit == 2 * road + 1)
    elsewhere = (entered == ahead) & (lane != before.agents.lane)
    elsewhere &= road != take(lines.road, before.crossed)
    crossed = jnp.where(waiting & ~known & ~elsewhere, before.crossed, NOT_CROSSED)
    crossed = jnp.where(crosses, jnp.where(at_once, NOT_CROSSED, row), crossed)
    return materialise((at_once | waiting & red, crossed))
