"""A few odd junctions, close together, with the short signal stages and low limits of real maps."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from jaxsim.errors import InputError
from jaxsim.maps.builder import RoadBuilder
from jaxsim.maps.builder.junctions import Control
from jaxsim.maps.builder.roads import Road
from jaxsim.maps.builder.roundabouts import FLARE, SMALLEST_RADIUS
from jaxsim.maps.graph import LaneGraph
from jaxsim.maps.signal_programs import SignalTiming
from jaxsim.maps.towns.old import LEFT_HAND_SHARE, make_crooked
from jaxsim.maps.towns.plain import check_seed, measure_turn_room
from jaxsim.reading.polyline import Points, direction, wrap

SPEEDS = np.array([10, 10, 20, 30, 30, 40, 50, 50, 50, 50, 50, 60, 70, 80]) / 3.6
LINKS = (2, 5, 10, 18, 30, 50, 90)  # metres from one junction to the next
CONTROLS: dict[Control, float] = {
    "signals": 0.36,
    "priority": 0.3,
    "stop": 0.08,
    "all_way_stop": 0.07,
    "right_before_left": 0.11,
    "first_come": 0.08,
}
ROUNDABOUT_SHARE, CROOKED_SHARE = 0.12, 0.5
POCKET_SHARE, CROSSING_SHARE = 0.35, 0.35  # of arms with an extra lane, and of junctions
APPROACHES = 800.0  # metres of lane that lead in, at least


@dataclass
class _Arm:
    """A road that leaves a junction. Its other direction leads in."""

    name: str
    heading: float
    lanes: int  # each way
    speed_limit: float
    pockets: tuple[int, int] = (0, 0)  # lanes that it has only near the junction: out, and in
    setback: float = 0.0


def build_junctions(seed: int = 0) -> LaneGraph:
    """Builds a roundabout, or up to three junctions of three to five arms along one road."""
    check_seed(seed)
    rng = np.random.default_rng([seed, 3])
    draw = _draw_roundabout if rng.random() < ROUNDABOUT_SHARE else _draw_chain
    while True:
        builder = RoadBuilder(left_hand=rng.random() < LEFT_HAND_SHARE)
        draw(rng, builder, rng.uniform(2.6, 3.8), float(rng.choice(SPEEDS)))
        try:
            graph = builder.build()
        except InputError:  # such as a crossing with no room, or a green too short for one
            continue
        if not has_stray_overlap(graph):
            return make_crooked(rng, graph) if rng.random() < CROOKED_SHARE else graph


def has_stray_overlap(graph: LaneGraph) -> bool:
    """Says whether two lanes cross outside any junction, where no rule would keep them apart."""
    import shapely

    lanes = [x for x in graph.lanes if x.junction is None and x.length > 4 and x.id[0] != ":"]
    lines = [shapely.LineString(x.centreline) for x in lanes]
    strips = [x.buffer(1.2, cap_style="flat") for x in lines]
    return any(a.intersection(b).area > 1 for a, b in combinations(strips, 2) if a.intersects(b))


def _draw_roundabout(
    rng: np.random.Generator, builder: RoadBuilder, width: float, limit: float
) -> None:
    count, radius = int(rng.integers(3, 5)), rng.uniform(SMALLEST_RADIUS, 26)
    headings = 2 * np.pi * np.arange(count) / count + rng.uniform(-0.1, 0.1, count)
    arms = [_Arm(f"arm{n}", x, 1, limit, setback=radius + FLARE) for n, x in enumerate(headings)]
    for arm in arms:
        _lay_arm(rng, builder, np.zeros(2), arm, width, APPROACHES / count)
    names = [arm.name for arm in arms]
    incoming = [f"-{name}" for name in names]
    builder.roundabout("ring", (0, 0), incoming, names, radius=radius, speed_limit=limit)


def _draw_chain(rng: np.random.Generator, builder: RoadBuilder, width: float, limit: float) -> None:
    count, lanes = int(rng.choice([1, 2, 2, 3])), int(rng.choice([1, 1, 1, 2, 2, 3]))
    angles, heading, nodes = np.radians(rng.uniform(50, 130, 2)) * [1, -1], 0.0, []
    for number in range(count):
        arms = [_Arm(f"back{number}", heading + np.pi, lanes, limit)]
        heading += rng.uniform(-0.3, 0.3) * (rng.random() < 0.4)
        arms.append(_Arm(f"on{number}", heading, lanes, limit))
        sides = [angles, angles, angles[:1], angles[1:]][rng.integers(4)]
        if count == 1 and rng.random() < 0.2:
            sides = np.radians([58, 122, rng.uniform(-120, -60)])
        for side, angle in enumerate(sides):
            slower = min(limit, float(rng.choice(SPEEDS[2:])))
            own = int(rng.integers(1, min(lanes, 2) + 1))
            arms.append(_Arm(f"side{number}.{side}", heading + angle, own, slower))
        nodes.append(arms)
    outer = [nodes[0][0], nodes[-1][1], *(arm for arms in nodes for arm in arms[2:])]
    for arm in outer:
        if rng.random() < POCKET_SHARE:
            arm.pockets = (int(rng.random() < 0.3), 1)
    length = max(APPROACHES / sum(arm.lanes for arm in outer), 130)
    crossed = rng.random(count) < CROSSING_SHARE
    for arms, has_crossings in zip(nodes, crossed, strict=True):
        _set_back(arms, width, rng.uniform(8, 11) if has_crossings else rng.uniform(4, 11))

    centre = np.zeros(2)
    for number, arms in enumerate(nodes):
        for arm in arms:
            if any(arm is x for x in outer):
                _lay_arm(rng, builder, centre, arm, width, length)
        ends = [(arm.name, f"-{arm.name}") for arm in arms]
        if number:
            ends[0] = (f"-on{number - 1}", f"on{number - 1}")
        _add_junction(rng, builder, f"junction{number}", ends, bool(crossed[number]))
        if number + 1 < count:
            on, link = arms[1], float(rng.choice(LINKS))
            start = tuple(centre + on.setback * direction(on.heading))
            builder.road(
                on.name,
                start,
                on.heading,
                lanes=lanes,
                opposite_lanes=lanes,
                lane_width=width,
                speed_limit=limit,
            ).straight(link)
            centre = centre + (on.setback + link + nodes[number + 1][0].setback) * direction(
                on.heading
            )


def _set_back(arms: list[_Arm], width: float, radius: float) -> None:
    """Ends each arm far enough from the centre for the kerb-side turns to have `radius`."""
    for arm in arms:
        for other in arms:
            angle = abs(float(wrap(other.heading - arm.heading)))
            if other is not arm and angle < np.radians(150):
                own, beside = (width * (x.lanes + max(x.pockets) - 0.5) for x in (arm, other))
                arm.setback = max(arm.setback, measure_turn_room(angle, own, beside, radius), width)


def _lay_arm(
    rng: np.random.Generator,
    builder: RoadBuilder,
    centre: Points,
    arm: _Arm,
    width: float,
    length: float,
) -> None:
    """Lays an arm that leads off the map. Its pockets lie at the kerb."""

    def begin(name: str, start: tuple[float, float], out: int, back: int) -> Road:
        return builder.road(
            name,
            start,
            arm.heading,
            lanes=arm.lanes + out,
            opposite_lanes=arm.lanes + back,
            lane_width=width,
            speed_limit=arm.speed_limit,
        )

    road = begin(arm.name, tuple(centre + arm.setback * direction(arm.heading)), *arm.pockets)
    road.straight(near := rng.uniform(22, 60) if any(arm.pockets) else rng.uniform(8, 60))
    if any(arm.pockets):
        (out, back), far, own = arm.pockets, f"{arm.name}.far", range(arm.lanes)
        road = begin(far, road.end, 0, 0).straight(10)
        builder.connect(arm.name, far, lanes=[(n + out, n) for n in own])
        builder.connect(f"-{far}", f"-{arm.name}", lanes=[(n, n + back) for n in own])
    radius, turn = float(rng.choice([25, 60, 150, 400])), rng.uniform(0.05, 0.5)
    turn = min(turn, (length - near) / 2 / radius)
    road.arc(radius, turn * rng.choice([-1, 1])).straight(length - near - radius * turn)


def _add_junction(
    rng: np.random.Generator,
    builder: RoadBuilder,
    name: str,
    ends: list[tuple[str, str]],
    crossed: bool,
) -> None:
    """Joins arms, each given as its road out and its road in. The first two are the main road."""
    control: Control = list(CONTROLS)[rng.choice(len(CONTROLS), p=list(CONTROLS.values()))]
    timing = SignalTiming(
        green=rng.uniform(16, 28) if crossed else rng.uniform(5, 22),
        amber=[None, None, 3.0, 2.0, 1.0][rng.integers(5)],
        all_red=float(rng.integers(3)),
        offset=rng.uniform(0, 40),
    )
    outgoing, incoming = (list(roads) for roads in zip(*ends, strict=True))
    builder.junction(
        name,
        incoming,
        outgoing,
        control=control,
        major=incoming[:2] if control in ("priority", "stop", "signals") else (),
        crossings=incoming if crossed else False,
        signal=timing if control == "signals" else None,
        rounded=True,
    )
