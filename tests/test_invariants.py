"""What must hold on any road, for any actions. Every run tries the same examples."""

from functools import cache

import jax
import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import jaxsim
from jaxsim.vehicles import Vehicles
from jaxsim.vehicles.collisions import detect_collisions
from tests import support

AGENTS, WORLDS, STEPS, HELD = 3, 3, 60, 10  # each drawn action is held for some steps
ROADS = 3  # each shape of table compiles a step anew, so rollouts share a few, in one env
# One for each of as many roads: turned by an angle, and then moved.
POSES = [(0.0, 5e6 - 4.4e6j + 0.37), (np.pi / 2, 0j), (2.4, -812.3 + 77.7j), (-0.6, 3e5j)]
NO_ENDS = {"collision": False, "off_road": False}
SENSORS = ["ego", "motion", "waypoints", "neighbours", "pedestrians", "route", "signal"]
SENSORS += ["segments", "lidar"]
IMAGES = {name: {"size": 12, "scale": 4} for name in ("camera", "occupancy", "drivable")}

seeds = st.integers(0, 2**31 - 1)
wild = st.floats(-1, 1, width=32) | st.floats(width=32)  # NaN and infinity too


def examples(count):
    return settings(max_examples=count, deadline=None, derandomize=True, database=None)


def actions(elements):
    drawn = arrays(
        np.float32, (STEPS // HELD, WORLDS, AGENTS, 2), elements=elements, fill=st.nothing()
    )
    return drawn.map(lambda x: x.repeat(HELD, axis=0))


def junction(seed, angle=0.0, shift=0j):
    """Three or four arms of any width, that wind away from a junction."""
    random = np.random.default_rng(seed)
    builder = jaxsim.RoadBuilder(left_hand=bool(random.integers(2)))
    names = list("abcd"[: random.integers(3, 5)])
    for number, name in enumerate(names):
        heading = 2 * np.pi * number / len(names) + random.uniform(-0.2, 0.2) + angle
        start = shift + random.uniform(18, 24) * np.exp(1j * heading)
        out, back = map(int, random.integers(1, 3, 2))
        shape = {"lanes": out, "opposite_lanes": back, "lane_width": random.uniform(2.8, 4)}
        road = builder.road(name, (start.real, start.imag), heading, **shape)
        road.straight(random.uniform(10, 30))
        for _ in range(random.integers(1, 3)):
            road.arc(random.uniform(15, 80), random.choice([-1, 1]) * random.uniform(0.1, 0.35))
            road.straight(random.uniform(5, 25))
    control = "signals" if seed % 2 else "first_come"
    builder.junction("j", [f"-{x}" for x in names], names, control=control, crossings=True)
    return builder.build()


@jax.jit
def _rollout(batch, state, actions):
    def step(state, action):
        state, ts = batch.step(state, action)
        return state, (state.vehicles, ts)

    return jax.lax.scan(step, state, actions)


def rollout(batch, state, actions):
    """The last state; and the vehicles and time steps, as `[steps, worlds, ...]`."""
    state, seen = _rollout(batch, state, actions)
    return state, *jax.device_get(seen)


@cache
def plain_batch(posed):
    """Two envs, since a random turn is drawn from the lane's number, which must be the same."""
    maps = [junction(seed, *pose * posed) for seed, pose in enumerate(POSES)]
    more = {"action": "continuous", "ends": NO_ENDS, "sensors": ["ego", "neighbours", "lidar"]}
    return jaxsim.VecEnv(jaxsim.make(maps, num_agents=AGENTS, **more), WORLDS)


@cache
def busy_batch():
    """Some slots of each kind are empty, and worlds restart during a rollout."""
    env = jaxsim.make(
        [junction(seed) for seed in range(ROADS)],
        num_agents=AGENTS,
        num_traffic=8,
        num_pedestrians=2,
        traffic={"density": 0.5, "clearance": 5},
        mission={"goal": "random", "length": [30, 90]},
        action="continuous",
        sensors={name: {} for name in SENSORS} | IMAGES,
        vehicle={"max_reverse_speed": 5},
        max_steps=STEPS - HELD,
    )
    return jaxsim.VecEnv(env, WORLDS)


@examples(8)
@given(seeds, st.floats(-np.pi, np.pi), st.complex_numbers(max_magnitude=1e7))
def test_the_grid_equals_brute_force(seed, angle, shift):
    road, random = jaxsim.load_map(junction(seed, angle, shift)), np.random.default_rng(seed)
    (graph,) = road.graphs
    xy = support.points_on_lanes(graph, 2000, random)[1] + random.uniform(-3.5, 3.5, (2000, 2))
    at = jax.device_get(jax.vmap(road.locate)(*np.float32(xy.T)))
    points, lines = shapely.points(xy), support.centrelines(graph)
    nearest = shapely.distance(points[:, None], lines[None]).min(axis=1)
    np.testing.assert_allclose(at.distance, nearest, rtol=0, atol=0.01)
    foot = shapely.line_interpolate_point(lines[at.lane], at.s)
    np.testing.assert_allclose(shapely.distance(foot, points), nearest, rtol=0, atol=0.01)
    paved = shapely.union_all(support.exact_surface(graph)).buffer(0.1).buffer(-0.1)
    clear = shapely.distance(points, paved.boundary) > 0.03
    np.testing.assert_array_equal(at.on_road[clear], shapely.contains(paved, points)[clear])
    assert clear.mean() > 0.9
    assert 0.1 < at.on_road.mean() < 0.95


@examples(30)
@given(st.integers(0, len(POSES) - 1), seeds, actions(st.floats(-1, 1, width=32)))
def test_moving_or_turning_a_map_moves_the_rollout_with_it(road, seed, actions):
    random, (angle, shift) = np.random.default_rng(seed), POSES[road]
    batches = plain_batch(posed=False), plain_batch(posed=True)
    old_origin, new_origin = (x.env.road.origins[road] @ [1, 1j] for x in batches)
    graph, shape = batches[0].env.road.graphs[road], (WORLDS, AGENTS)
    outside = [n for n, lane in enumerate(graph.lanes) if lane.junction is None]
    _, xy, heading = support.points_on_lanes(graph, WORLDS * AGENTS, random, outside)
    place, speed = (xy @ [1, 1j]).reshape(shape), random.uniform(0, 12, shape)

    def carried(z):
        return (z + old_origin) * np.exp(1j * angle) + shift - new_origin

    def driven(batch, z, turn):
        start = jaxsim.Start(z.real, z.imag, heading.reshape(shape) + turn, speed, road)
        return rollout(batch, batch.reset(support.KEY, start)[0], actions * [1, 0.3])[1:]

    (here, ts), (there, seen) = map(driven, batches, (place, carried(place)), (0, angle))
    expected = carried(np.float64(here.x) + 1j * np.float64(here.y))
    np.testing.assert_allclose(there.x + 1j * there.y, expected, rtol=0, atol=0.005)
    np.testing.assert_allclose(np.exp(1j * (there.heading - here.heading - angle)), 1, atol=1e-4)
    # Rounding may move a step over an edge, a ray past a corner, or a car off a far lane's list.
    on_road = ~ts.events.off_road
    for tree, other in ((ts.events, seen.events), (ts.reward, seen.reward), (ts.obs, seen.obs)):
        for (path, a), b in zip(
            jax.tree.leaves_with_path(tree), jax.tree.leaves(other), strict=True
        ):
            gap = np.float64(a) - np.float64(b)
            if "heading" in str(path):  # an oncoming car's is π or -π
                gap = np.angle(np.exp(1j * gap))
            same = np.abs(gap) <= 0.02
            assert (same if tree is ts.events else same[on_road]).mean() > 0.99, path


@jax.jit
def _hits(start, end, size):
    def vehicles(pose):
        fields = dict(
            zip(("x", "y", "heading", "length", "width"), (*pose.T, *size.T), strict=True)
        )
        fields |= {"active": np.ones(len(pose), bool), "deck": np.zeros(len(pose), np.int32)}
        return Vehicles(**dict.fromkeys(Vehicles.__dataclass_fields__) | fields)

    return detect_collisions(vehicles(start), vehicles(end))


def floats(shape, low, high):
    return arrays(np.float32, shape, elements=st.floats(low, high, width=32), fill=st.nothing())


@examples(150)
@given(floats((2, 3), -4, 4), floats((2, 3), -3, 3), floats((2, 2), 0.5, 8))
def test_collisions_are_symmetric(start, move, size):
    """Round numbers make boxes that only just touch, where an asymmetry would show."""
    end = start + move * np.float32([1, 1, 0.1])
    hit, swapped = _hits(start, end, size), _hits(start[::-1], end[::-1], size[::-1])
    assert hit[0] == hit[1] == swapped[0] == swapped[1]
    if shapely.intersection(*support.boxes(*end.T, *size.T)).area > 0.05:
        assert hit[0]


@examples(12)
@given(seeds, actions(wild), actions(wild))
@pytest.mark.long
def test_masked_slots_affect_nothing(seed, actions, others):
    batch, random = busy_batch(), np.random.default_rng(seed)
    state, _ = batch.reset(jax.random.key(seed))
    cars = jax.device_get(state.vehicles)
    there = cars.active & (np.arange(cars.x.shape[1]) != 1)  # one agent has finished
    cars = cars.replace(active=there, present=there)
    assert (~there[:, AGENTS:]).any()
    # Each empty slot takes the pose and lane of a real vehicle, or of one just ahead of it.
    host = np.array([random.choice(np.flatnonzero(row), len(row)) for row in there])
    ghosts = jax.tree.map(lambda x: np.take_along_axis(x, host, axis=1), cars)
    ahead = np.float32(random.choice([0, 6], host.shape))
    ghosts = ghosts.replace(
        x=ghosts.x + ahead * np.cos(ghosts.heading),
        y=ghosts.y + ahead * np.sin(ghosts.heading),
        s=ghosts.s + ahead,
        **{name: getattr(cars, name) for name in ("id", "active", "present")},
    )
    haunted = jax.tree.map(lambda real, ghost: np.where(there, real, ghost), cars, ghosts)
    _, plain, ts = rollout(batch, state.replace(vehicles=cars), actions)
    was_active = np.concatenate([there[None, :, :AGENTS], ts.active[:-1]])
    noisy = np.where(was_active[..., None], actions, others)
    _, moved, seen = rollout(batch, state.replace(vehicles=haunted), noisy)
    support.assert_trees_close(seen, ts)
    support.assert_trees_close(
        *(jax.tree.map(lambda x: x[plain.present], v) for v in (moved, plain))
    )


@examples(12)
@given(seeds, seeds, st.integers(0, WORLDS - 1), actions(wild), actions(wild))
def test_one_world_never_affects_another(seed, other_seed, world, actions, others):
    batch, kept = busy_batch(), np.arange(WORLDS) == world
    state, _ = batch.reset(jax.random.key(seed))
    rest, _ = batch.reset(jax.random.key(other_seed + 2**31))
    rest = jax.tree.map(lambda a, b: b.at[world].set(a[world]), state, rest)
    _, *alone = rollout(batch, state, actions)
    _, *among = rollout(batch, rest, np.where(kept[:, None, None], actions, others))
    support.assert_trees_close(*(jax.tree.map(lambda x: x[:, world], y) for y in (alone, among)))
    assert alone[1].first.any()
    assert (alone[0].x[:, ~kept] != among[0].x[:, ~kept]).any()


@examples(20)
@given(seeds, actions(wild), st.sampled_from([None, 3.0, 200.0, 9e5]))
def test_every_observation_is_inside_its_spec(seed, actions, scatter):
    batch, random = busy_batch(), np.random.default_rng(seed)
    state, first = batch.reset(jax.random.key(seed))
    if scatter:  # anywhere, facing any way
        shape, cars = state.steps.shape, state.vehicles
        x, y = np.float32(random.uniform(-scatter, scatter, (2, *shape)))
        heading = np.float32(random.uniform(-np.pi, np.pi, shape))
        given = {"x": x, "y": y, "heading": heading}
        moved = {name: getattr(cars, name).at[:, :AGENTS].set(v) for name, v in given.items()}
        state = state.replace(vehicles=cars.replace(**moved))
    _, _, ts = rollout(batch, state, actions)
    for obs, batch_axes in ((jax.device_get(first.obs), 2), (ts.obs, 3)):
        assert obs.keys() == batch.observation_spec.keys()
        for name, feature in batch.observation_spec.items():
            value = obs[name]
            assert (value.shape[batch_axes:], value.dtype) == (feature.shape, feature.dtype), name
            assert np.isfinite(value).all(), name
            assert feature.low <= value.min(), name
            assert value.max() <= feature.high, name


@pytest.mark.parametrize("dt", [0.1, 1 / 30, 1 / 60, np.pi / 30])
def test_signals_keep_time_for_a_million_ticks(dt):
    from jaxsim.signals import programs

    road, ticks = jaxsim.load_map("signals"), 1_000_000
    start = programs.start_signals(road.tables, 0, np.zeros(1, np.int32))
    end = jax.lax.fori_loop(
        0, ticks, lambda n, x: programs.advance_signals(road.tables, 0, x, n, dt), start
    )
    ends = np.cumsum([phase.duration for phase in road.graphs[0].signals[0].phases])
    phase = np.searchsorted(ends, into := ticks * dt % ends[-1], side="right")
    assert end.phase[0] == phase
    assert int(end.remaining[0]) * 1e-4 == pytest.approx(ends[phase] - into, abs=1e-3)
