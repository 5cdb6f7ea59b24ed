"""Generates towns from a seed."""

from collections import Counter
from numbers import Integral
from typing import Literal

import numpy as np

from jaxsim.errors import InputError
from jaxsim.maps.builder import RoadBuilder
from jaxsim.maps.builder.junctions import Control
from jaxsim.maps.builder.roundabouts import FLARE, RADIUS
from jaxsim.maps.graph import LaneGraph
from jaxsim.maps.signal_programs import CYCLE, SignalTiming
from jaxsim.maps.towns.courses import plan_curved, plan_direct
from jaxsim.maps.towns.grid import Arm, Grid, Node, Street, draw_grid
from jaxsim.reading.polyline import direction, wrap

Kind = Control | Literal["roundabout"]

SMALLEST, LARGEST = 3, 75  # nodes a side; a larger town would near the limit on the length of lanes
LANE_WIDTHS, TURN_RADII = (2.5, 4.0), (4.0, 12.0)  # metres, between which the streets fit
CROSSING_ROOM = 1.5  # metres added to every arm of a junction that has crossings
CROSSING_RADIUS = 10.0  # metres; a tighter corner leaves no room for one
JUNCTION_ROOM, ROUNDABOUT_ROOM = 28.0, RADIUS + FLARE  # the most that either takes of a street
TWIST = np.radians(10)  # of a junction against the grid
ROUNDABOUT_ARMS_APART = np.radians(76)
WEIGHTS: dict[Kind, float] = {
    "roundabout": 1.0,
    "right_before_left": 1.0,
    "all_way_stop": 1.0,
    "stop": 1.0,
    "priority": 1.8,
    "signals": 1.8,
}
SIGNAL_CROSSINGS, OTHER_CROSSINGS = 0.75, 0.25  # the share of such junctions that has crossings


def town(
    seed: int = 0,
    *,
    columns: int = 4,
    rows: int = 4,
    left_hand: bool = False,
    lane_width: float = 3.5,
    turn_radius: float = 11.0,
) -> LaneGraph:
    """Builds a closed town on a grid of `columns` by `rows` nodes, centred on (0, 0).

    Every road leads to every other without a U-turn. The junction at column 1, row 2 is "x1y2".
    `turn_radius` is that of a kerb-side turn, which a skewed junction may tighten.
    """
    check_seed(seed)
    for name, metres, (low, high) in (
        ("lane_width", lane_width, LANE_WIDTHS),
        ("turn_radius", turn_radius, TURN_RADII),
    ):
        if not low <= metres <= high:
            raise InputError(f"a town's {name} is from {low:g} to {high:g} m, not {metres!r}")
    if not all(isinstance(n, Integral) and SMALLEST <= n <= LARGEST for n in (columns, rows)):
        raise InputError(
            f"a town has {SMALLEST} to {LARGEST} columns and rows, not {columns!r} and {rows!r}"
        )
    rng = np.random.default_rng(seed)
    grid = draw_grid(rng, columns, rows)
    kinds = _draw_kinds(rng, grid)
    twists = _draw_twists(rng, grid, kinds)
    courses = {
        street: plan_curved(
            rng,
            grid,
            street,
            _get_rooms(street, kinds),
            (twists[Arm(street, at_start=True)], twists[Arm(street, at_start=False)]),
        )
        for street in grid.streets
    }

    builder = RoadBuilder(left_hand=left_hand)
    setbacks: dict[Arm, float] = {}
    for node, arms in grid.arms.items():
        if kinds[node] == "roundabout":
            incoming, outgoing = [arm.incoming for arm in arms], [arm.outgoing for arm in arms]
            builder.roundabout(_name_node(node), tuple(grid.positions[node]), incoming, outgoing)
            setbacks |= dict.fromkeys(arms, ROUNDABOUT_ROOM)
        else:
            crossed = _add_junction(rng, builder, arms, kinds[node])
            headings = {arm: courses[arm.street].get_heading(arm.at_start) for arm in arms}
            setbacks |= {
                arm: _find_setback(arm, headings, crossed, lane_width, turn_radius) for arm in arms
            }
    for street, course in courses.items():
        start, end = (setbacks[Arm(street, at_start)] for at_start in (True, False))
        heading, rooms = course.get_heading(at_start=True), _get_rooms(street, kinds)
        road = builder.road(
            street.name,
            tuple(grid.positions[street.nodes[0]] + start * direction(heading)),
            heading,
            lanes=street.lanes,
            opposite_lanes=street.lanes,
            lane_width=lane_width,
            speed_limit=street.speed_limit,
        )
        course.draw(road, rooms[0] - start, rooms[1] - end)
    return builder.build()


def check_seed(seed: int) -> None:
    """Raises an `InputError` unless `seed` is a whole number, 0 or more."""
    if not isinstance(seed, Integral) or seed < 0:
        raise InputError(f"a town's seed is a whole number, 0 or more, not {seed!r}")


def _name_node(node: Node) -> str:
    return f"x{node[0]}y{node[1]}"


def _get_rooms(street: Street, kinds: dict[Node, Kind]) -> tuple[float, float]:
    start, end = (
        ROUNDABOUT_ROOM if kinds.get(street.nodes[end]) == "roundabout" else JUNCTION_ROOM
        for end in (0, -1)
    )
    return start, end


def _draw_kinds(rng: np.random.Generator, grid: Grid) -> dict[Node, Kind]:
    """Gives each junction the rarest kind that suits it, so even a small town has a mix."""
    nodes = list(grid.arms)
    nodes = [nodes[number] for number in rng.permutation(len(nodes))]
    wide = {node: sum(arm.street.lanes > 1 for arm in grid.arms[node]) for node in nodes}
    busiest = sorted(nodes, key=lambda node: -wide[node])[:2]
    kinds: dict[Node, Kind] = {
        node: "signals" for node in nodes if node in busiest or wide[node] == 4
    }
    counts = Counter(kinds.values())
    for node in nodes:
        if node in kinds:
            continue
        choices: list[Kind] = ["signals", "priority", "stop"]
        if not wide[node]:
            choices += ["right_before_left", "all_way_stop"]
            choices += ["roundabout"] if _fits_roundabout(grid, node, kinds) else []
        # Avenues have only the first three, so side streets lean towards the others.
        rarity = [
            (counts[kind] + rng.random()) / WEIGHTS[kind] + (number < 3) / 2
            for number, kind in enumerate(choices)
        ]
        kinds[node] = choices[np.argmin(rarity)]
        counts[kinds[node]] += 1
    return kinds


def _fits_roundabout(grid: Grid, node: Node, kinds: dict[Node, Kind]) -> bool:
    bearings = np.sort([grid.get_bearing(arm) for arm in grid.arms[node]])
    if np.diff(bearings, append=bearings[0] + 2 * np.pi).min() < ROUNDABOUT_ARMS_APART:
        return False
    for arm in grid.arms[node]:
        if kinds.get(Arm(arm.street, not arm.at_start).node) == "roundabout":
            return False
        if plan_direct(grid, arm.street, _get_rooms(arm.street, {node: "roundabout"})) is None:
            return False
    return True


def _draw_twists(rng: np.random.Generator, grid: Grid, kinds: dict[Node, Kind]) -> dict[Arm, float]:
    """Returns the turn of each arm that makes its junction square, at a random angle."""
    twists: dict[Arm, float] = {}
    for node, arms in grid.arms.items():
        skews = wrap(4 * np.array([grid.get_bearing(arm) for arm in arms])) / 4
        square = rng.uniform(-TWIST, TWIST) - skews
        twists |= dict(zip(arms, square * (kinds[node] != "roundabout"), strict=True))
    return twists


def _add_junction(
    rng: np.random.Generator, builder: RoadBuilder, arms: list[Arm], kind: Kind
) -> bool:
    """Adds a junction, and returns whether it has crossings."""
    assert kind != "roundabout"
    axes = [[arm for arm in arms if arm.axis == axis] for axis in rng.permutation(2)]
    through = max(axes, key=lambda axis: (len(axis), axis[0].street.lanes))
    ranked = kind in ("priority", "stop", "signals")
    crossed = []
    if rng.random() < (SIGNAL_CROSSINGS if kind == "signals" else OTHER_CROSSINGS):
        crossed = [arm for arm in arms if kind == "signals" or arm.street.lanes == 1]
    builder.junction(
        _name_node(arms[0].node),
        [arm.incoming for arm in arms],
        [arm.outgoing for arm in arms],
        control=kind,
        major=[arm.incoming for arm in through if ranked],
        crossings=[arm.incoming for arm in crossed],
        signal=SignalTiming(offset=float(rng.integers(int(CYCLE)))) if kind == "signals" else None,
        rounded=True,
    )
    return bool(crossed)


def measure_turn_room(angle: float, own: float, beside: float, radius: float) -> float:
    """Returns how far from its junction an arm must end, for a kerb-side turn of `radius`.

    The other arm lies at `angle`. Each kerb lane is `own` or `beside` metres from its divider.
    """
    corner = (beside + own * np.cos(angle)) / np.sin(angle)  # where the kerb lanes meet
    return corner + radius / np.tan(angle / 2)


def _find_setback(
    arm: Arm, headings: dict[Arm, float], crossed: bool, lane_width: float, radius: float
) -> float:
    """Returns how far from its node an arm must end for the kerb-side turns to have `radius`."""
    needs, radius = [], max(radius, CROSSING_RADIUS * crossed)
    for other in headings:
        if other.axis != arm.axis:
            angle = abs(float(wrap(headings[other] - headings[arm])))
            own, beside = (lane_width * (one.street.lanes - 0.5) for one in (arm, other))
            needs.append(measure_turn_room(angle, own, beside, radius))
    return min(max(needs) + CROSSING_ROOM * crossed, JUNCTION_ROOM)
