"""Puts a made-up scene together: its map, its road users, and what the recording car saw."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from jaxsim.errors import InputError
from jaxsim.logs.frames import FRAME, make_track
from jaxsim.logs.made_up.drivers import FRAMES, Lights, Motion, drive
from jaxsim.logs.made_up.streets import EAST, LANE, NORTH, PARKING, District, lay_out
from jaxsim.logs.scene import LoggedLane, LoggedLight, Neighbour, Scene, StopSign, VectorMap
from jaxsim.logs.tracks import Recording

TIME = np.arange(FRAMES) * FRAME
NOW = 10  # the last frame of the history
SIGHT = 85.0  # metres from the recording car
MOVED = 2.0  # metres, beyond which a road user counts as moving
CROSSWALK = 3.0  # metres wide


def make_scene(seed: int, *, small: bool = False) -> Scene:
    """Returns a made-up scene, which is always the same for the same arguments.

    Like a Waymo scene, it has about 200 lanes in a square of 200 m, and 83 tracks over 91 frames,
    of which about 40 are moving cars. No one collides, leaves the road or runs a red light.

    Args:
        seed: Chooses the streets and the traffic. The scene's id is "made-up-" and this number.
        small: Make only one junction, with 12 tracks.
    """
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise InputError(f"the seed of a made-up scene is a whole number from 0, not {seed!r}")
    random = np.random.default_rng(seed)
    district = lay_out(random, small)
    lights = Lights(first=EAST if random.random() < 0.5 else NORTH, change=random.uniform(0.5, 4))
    total, cars, cyclists, walkers = (12, 8, 1, 2) if small else (83, 54, 2, 8)
    users = drive(random, district, lights, cars, cyclists)
    users += islice(_walk(random, district, lights, users), walkers)
    ego = min(users, key=lambda x: _rate_as_ego(x, district))
    parked = _park(random, district)
    parked.sort(key=lambda x: np.abs(x.position - ego.position).min())
    users = [ego, *(x for x in users if x is not ego), *parked]
    return Scene(
        f"made-up-{seed}", _draw_map(district, lights), _record(random, district, users, total)
    )


def _measure_travel(user: Motion) -> float:
    return float(np.abs(np.diff(user.position[user.on_map])).sum())


def _rate_as_ego(user: Motion, district: District) -> tuple[bool, bool, float]:
    """Returns a key that is least for a car that keeps moving near the middle of the map."""
    unfit = user.kind != "car" or not user.on_map.all()
    astray = np.abs(user.position - district.ground.origin).mean()
    return unfit, _measure_travel(user) < 10 * MOVED, float(astray)


def _walk(
    random: np.random.Generator, district: District, lights: Lights, drivers: list[Motion]
) -> Iterator[Motion]:
    """Yields pedestrians who cross in front of a red light, and come near no one."""
    others = np.array([x.position for x in drivers])
    facing = np.exp(-1j * np.array([x.heading for x in drivers]))
    half_size = np.array([x.size[:2] for x in drivers]).T[..., None] / 2
    walkers: list[np.ndarray] = []
    for _ in range(40):
        one, other = random.permutation(district.crossings[random.integers(4)])
        way, width = (other - one) / abs(other - one), abs(other - one)
        pace, aside = random.uniform(1.0, 1.6), random.uniform(-1, 1)
        # They cross beside the traffic that has green, so either at once or after the change.
        sets_off = (
            -random.uniform(0, width / pace) if (way / lights.first).real else lights.change + 3
        )
        walked = np.clip(pace * (TIME - sets_off), 0, width + 1) - 0.5
        plan = one + way * (walked + 1j * aside)
        position = district.ground.bend(plan)
        offset = (position - others) * facing
        near = (np.abs(offset.real) < half_size[0] + 1.5) & (np.abs(offset.imag) < half_size[1] + 1)
        if not near.any() and all(np.abs(position - x).min() > 1.1 for x in walkers):
            walkers.append(position)
            heading = np.angle(district.ground.bend(plan + way) - position)
            yield Motion("pedestrian", (0.7, 0.7, 1.75), position, heading, np.ones(FRAMES, bool))


def _park(random: np.random.Generator, district: District) -> list[Motion]:
    """Returns cars in the side streets' parking strips."""
    places = [
        (block.start + block.way * (at - 1j * (LANE + PARKING / 2)), block.way)
        for block in district.blocks
        if not block.street.is_main
        for at in np.arange(4, abs(block.end - block.start) - 4, 6.5)
        if random.random() < 0.7
    ]
    plan, way = np.array(places).T
    position = district.ground.bend(plan)
    heading = np.angle(district.ground.bend(plan + way) - district.ground.bend(plan - way))
    sizes = random.uniform([4.2, 1.75, 1.4], [5.1, 2.0, 1.9], (len(plan), 3)).tolist()
    return [
        Motion("car", tuple(size), np.full(FRAMES, at), np.full(FRAMES, to), np.ones(FRAMES, bool))
        for size, at, to in zip(sizes, position, heading, strict=True)
    ]


def _record(
    random: np.random.Generator, district: District, users: list[Motion], total: int
) -> Recording:
    """Returns the first `total` tracks that the first of the `users` sees, with some dropouts."""
    tracks, to_predict = [], []
    for number, user in enumerate(users):
        seen = user.on_map & (np.abs(user.position - users[0].position) < SIGHT)
        if number and random.random() < 0.4:
            hidden = random.integers(NOW + 2, FRAMES - 10)
            seen[hidden : hidden + random.integers(1, 9)] = False
        if seen.sum() < 5:
            continue
        pose = np.c_[district.ground.lift(user.position), user.heading]
        pose[:, 2] += user.size[2] / 2
        size = np.broadcast_to(user.size, (FRAMES, 3))
        tracks.append(make_track(str(number), user.kind, TIME, seen, pose, size))
        if number and seen[NOW] and _measure_travel(user) > 5 * MOVED:
            to_predict.append(str(number))
        if len(tracks) == total:
            break
    return Recording(
        tuple(filter(None, tracks)),
        begin=0.0,
        ego="0",
        to_predict=tuple(to_predict[:4]),
        history_ends=float(TIME[NOW]),
    )


def _draw_map(district: District, lights: Lights) -> VectorMap:
    ground, lanes = district.ground, district.lanes
    block_of = {lane: block.lanes for block in district.blocks for lane in block.lanes}

    def find_neighbour(lane: int, other: int) -> tuple[Neighbour, ...]:
        whole = (0, len(lanes[lane].points) - 1)
        beside = other in block_of.get(lane, ())
        return (Neighbour(lane=str(other), own_span=whole, other_span=whole),) * beside

    signs = []
    for block in district.blocks:
        if ways := [x for x in lanes[block.lanes[0]].successors if lanes[x].has_stop_sign]:
            x, y, _ = ground.place(block.trace(block.street.half_width + 0.5))[-1].tolist()
            signs.append(StopSign(lanes=tuple(map(str, ways)), position=(x, y)))
    crosswalks = []
    for one, other in district.crossings:
        half = 0.5j * CROSSWALK * (other - one) / abs(other - one)
        crosswalks.append(np.array([one - half, other - half, other + half, one + half]))
    return VectorMap(
        lanes=tuple(
            LoggedLane(
                id=str(index),
                centre=ground.lift(lane.points),
                speed_limit=lane.limit,
                successors=tuple(map(str, lane.successors)),
                left=find_neighbour(index, index - 1),
                right=find_neighbour(index, index + 1),
                in_junction=lane.junction is not None or None,
            )
            for index, lane in enumerate(lanes)
        ),
        road_edges=tuple(map(ground.place, district.kerbs)),
        road_lines=tuple(
            ground.place(block.trace(index * LANE + (0 if index else 0.1)))
            for block in district.blocks
            for index in range(block.street.lanes)
        ),
        crosswalks=tuple(map(ground.place, crosswalks)),
        stop_signs=tuple(signs),
        lights=tuple(
            LoggedLight(
                lane=str(index),
                letters="".join(lights.show(lane.way, TIME)),
                step=FRAME,
                stop_point=(float(lane.points[0].real), float(lane.points[0].imag)),
            )
            for index, lane in enumerate(lanes)
            if lane.has_light
        ),
    )
