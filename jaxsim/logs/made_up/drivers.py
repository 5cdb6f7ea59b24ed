"""Drives vehicles through a district, by the intelligent driver model (Treiber et al., 2000).

A driver enters a junction only after claiming its way through, which no one on a conflicting way
may hold.
"""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Complex, Float, Int

from jaxsim.logs.frames import FRAME
from jaxsim.logs.made_up.streets import District, Lane, Points
from jaxsim.logs.scene import AMBER, GREEN, RED

FRAMES, WARM_UP = 91, 30  # frames that are recorded, and that pass before them
ACCELERATION, BRAKING, HARD_BRAKING, SIDEWAYS = 1.8, 2.2, 4.5, 2.2  # m/s²
HEADWAY, STANDING_GAP = 1.1, 2.0  # seconds and metres
AMBER_TIME, ALL_RED_TIME = 3.0, 1.0  # seconds
RUN_UP = 60.0  # metres before the side of the map, from which drivers come into it
MOST_LANES = 7  # of one route
FAR = 1e6  # metres


@dataclass(frozen=True)
class Lights:
    """The lights of the main junction, which change once."""

    first: complex  # the direction on the plan that has green first, as has its opposite
    change: float  # when that turns to amber

    def show(self, way: complex, time: Float[np.ndarray, " frames"]) -> np.ndarray:
        """Returns the letter that those who arrive in the direction `way` see at each time."""
        since = time - self.change
        if (way / self.first).real:
            return np.where(since < 0, GREEN, np.where(since < AMBER_TIME, AMBER, RED))
        return np.where(since < AMBER_TIME + ALL_RED_TIME, RED, GREEN)


@dataclass(frozen=True)
class Motion:
    """Where one road user is in each frame."""

    kind: str
    size: tuple[float, float, float]
    position: Complex[np.ndarray, " frames"]
    heading: Float[np.ndarray, " frames"]
    on_map: Bool[np.ndarray, " frames"]


def drive(
    random: np.random.Generator, district: District, lights: Lights, cars: int, cyclists: int
) -> list[Motion]:
    """Returns the motion of so many cars and cyclists, or of as many as there is room for."""
    lanes = district.lanes
    along = [np.r_[0, np.cumsum(np.abs(np.diff(x.points)))] for x in lanes]
    lengths = np.array([x[-1] for x in along])
    first, start = _draw_starts(random, district, lengths, cars + cyclists)
    routes = [_draw_route(random, lanes, lane) for lane in first]
    sizes = random.uniform([4.2, 1.8, 1.4], [5.3, 2.15, 1.9], (len(routes), 3))
    haste = random.uniform(0.85, 1.1, len(routes))
    slowest = np.argsort([lanes[x].limit for x in first] + FAR * (start < 0), kind="stable")
    riders = slowest[:cyclists]
    sizes[riders], haste[riders] = (1.8, 0.7, 1.7), 0.5
    travelled = _simulate(lanes, lengths, lights, routes, start, sizes[:, 0], haste)
    motions = []
    for index, route in enumerate(routes):
        points = np.concatenate([lanes[route[0]].points[:1], *(lanes[x].points[1:] for x in route)])
        position, heading, length = _follow(points, travelled[index], random.uniform(-0.2, 0.2))
        on_map = (travelled[index] > 4) & (travelled[index] < length - 4)
        kind = "bicycle" if index in riders else "car"
        motions.append(Motion(kind, tuple(sizes[index].tolist()), position, heading, on_map))
    return motions


def _draw_starts(
    random: np.random.Generator, district: District, lengths: np.ndarray, count: int
) -> tuple[Int[np.ndarray, " drivers"], Float[np.ndarray, " drivers"]]:
    """Returns a lane for each driver and the metres along it, mostly on the main streets."""
    entered = {x for lane in district.lanes for x in lane.successors}
    places = [
        (lane, at, (3.0 if block.street.is_main else 1.0) * (1.0 if at > 0 else 0.5))
        for block in district.blocks
        for lane in block.lanes
        if district.lanes[lane].successors
        for at in np.arange(lengths[lane] - 6, 3 if lane in entered else -RUN_UP, -13.0)
    ]
    lane, at, weight = np.array(places).T
    chosen = random.choice(len(at), min(count, len(at)), replace=False, p=weight / weight.sum())
    return lane[chosen].astype(int), at[chosen] - random.uniform(0, 3, len(chosen))


def _draw_route(random: np.random.Generator, lanes: list[Lane], first: int) -> list[int]:
    route = [first]
    while (choices := lanes[route[-1]].successors) and len(route) < MOST_LANES:
        route.append(max(choices, key=lambda x: random.random() + 0.3 * (not lanes[x].turn)))
    return route


def _find_conflicts(lanes: list[Lane]) -> Bool[np.ndarray, "lanes lanes"]:
    """Flags the pairs of ways through one junction that may not be used at once."""
    junction = np.array([np.nan if x.junction is None else x.junction for x in lanes])
    way, left = np.array([x.way for x in lanes]), np.array([x.turn > 0 for x in lanes])
    passing = (way[:, None] == -way) & ~left[:, None] & ~left
    return (junction[:, None] == junction) & (way[:, None] != way) & ~passing


def _simulate(
    lanes: list[Lane],
    lengths: Float[np.ndarray, " lanes"],
    lights: Lights,
    routes: list[list[int]],
    start: Float[np.ndarray, " drivers"],
    size: Float[np.ndarray, " drivers"],
    haste: Float[np.ndarray, " drivers"],
) -> Float[np.ndarray, "drivers frames"]:
    """Returns the metres along its route of each driver in each recorded frame.

    A route is a block's lane, a way through a junction, a block's lane, and so on.
    """
    rows, time = np.arange(len(routes)), np.arange(-WARM_UP, FRAMES) * FRAME
    route = np.array([x + x[-1:] * (MOST_LANES + 2 - len(x)) for x in routes])
    begins = np.full(route.shape, FAR)  # where each lane of a route does
    begin_of = np.full((len(routes), len(lanes)), -FAR)  # the same, by lane
    for row, own in enumerate(routes):
        begins[row, : len(own)] = begin_of[row, own] = np.cumsum(lengths[own]) - lengths[own]
    ends = (begins + lengths[route])[rows, [len(x) - 1 for x in routes]]
    in_bend = np.sqrt(SIDEWAYS * lengths / (np.pi / 2))
    limits = np.where([x.turn for x in lanes], in_bend, [x.limit for x in lanes])
    wanted = limits[route] * haste[:, None]
    green = np.ones((len(lanes), len(time)), bool)
    for index, lane in enumerate(lanes):
        if lane.has_light:
            green[index] = lights.show(lane.way, time) == GREEN
    has_sign, conflicts = np.array([x.has_stop_sign for x in lanes]), _find_conflicts(lanes)
    clearance = (size[:, None] + size) / 2 + np.diag(np.full(len(rows), -2 * FAR))

    at, speed = start, np.zeros(len(rows))
    claimed = np.full(len(rows), -1)  # the place in its route of the last way that each claimed
    history = []
    for frame in range(len(time)):
        here, behind = ((begins[:, 1:] <= x[:, None]).sum(axis=1) for x in (at, at - 9))
        # A leader that turns off still counts for a few metres, by the lane that it has left.
        ahead = np.maximum(
            *(begin_of[:, route[rows, x]] + (at - begins[rows, x]) for x in (here, behind))
        )
        ahead = np.where(at < ends, ahead - at[:, None], -1)
        gaps = np.where(ahead > 0, ahead - clearance, FAR)
        gap, lead = gaps.min(axis=1), gaps.argmin(axis=1)

        coming = here + 1 + here % 2
        way, to_way = route[rows, coming], begins[rows, coming] - at
        to_line = to_way - size / 2
        can_stop = speed**2 < 2 * 0.8 * HARD_BRAKING * (to_line - 0.5)
        claimed = np.where((claimed == coming) & ~green[way, frame] & can_stop, coming - 2, claimed)
        asks = (claimed < coming) & green[way, frame] & (to_line < speed**2 / BRAKING + 12)
        asks &= ~has_sign[way] | ((speed < 0.5) & (to_line < 3))
        asks &= (gap > to_line) | (speed[lead] > 2)
        last = behind + 1 - behind % 2  # the way that its tail may still be on
        held = np.r_[way[claimed == coming], route[rows, last][last <= here]]
        barred = conflicts[held].any(axis=0)
        for row in np.flatnonzero(asks & ~barred[way]).tolist():
            if not barred[way[row]]:
                claimed[row] = coming[row]
                barred |= conflicts[way[row]]

        to_stop = np.where(claimed < coming, to_line + STANDING_GAP - 1, FAR)
        before_bend = np.sqrt(wanted[rows, coming] ** 2 + BRAKING * np.maximum(to_way - 6, 0))
        desired = np.minimum(wanted[rows, here], before_bend)
        if not frame:
            room = np.maximum(np.minimum(gap, to_stop) - STANDING_GAP, 0)
            speed = np.minimum(desired, np.sqrt(BRAKING * room))
        crowding = np.maximum(
            _measure_crowding(speed, gap, speed[lead]), _measure_crowding(speed, to_stop, 0.0)
        )
        change = np.maximum(ACCELERATION * (1 - (speed / desired) ** 4 - crowding), -HARD_BRAKING)
        speed = np.maximum(speed + change * FRAME, 0)
        history.append(at := at + speed * FRAME)
    return np.array(history[WARM_UP:]).T


def _measure_crowding(speed: np.ndarray, gap: np.ndarray, lead: np.ndarray | float) -> np.ndarray:
    closing = (speed - lead) / (2 * np.sqrt(ACCELERATION * BRAKING))
    return ((STANDING_GAP + speed * np.maximum(HEADWAY + closing, 0)) / np.maximum(gap, 0.1)) ** 2


def _follow(
    points: Points, at: Float[np.ndarray, " frames"], aside: float
) -> tuple[Points, Float[np.ndarray, " frames"], float]:
    """Returns the positions and headings at distances along a line, and the line's length."""
    along = np.r_[0, np.cumsum(np.abs(np.diff(points)))]
    # The mean of a few points rounds off the places where lanes join.
    near = np.interp(at + np.linspace(-1.5, 1.5, 5)[:, None], along, points)
    heading = np.angle(near[-1] - near[0])
    return near.mean(axis=0) + 1j * aside * np.exp(1j * heading), heading, float(along[-1])
