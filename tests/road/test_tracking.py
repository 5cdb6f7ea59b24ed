"""Lane identity, for cars that are moved exactly along each connection of real maps."""

from itertools import compress
from math import ceil

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import shapely

import jaxsim
from jaxsim.road import paths, tracking
from jaxsim.road.levels import on_different_levels
from tests import support
from tests.support import KEY, NETS, needs_maps, road_of

STEPS, CARS_AT_ONCE = 120, 32


@jax.jit(static_argnames="hops")
def _tracked(road, map, hops, first_lane, first_s, poses):
    def one(lane, s, poses):
        def step(carry, pose):
            position, last = carry
            moved, facing = (
                tuple(pose[:2] - last[:2]),
                (*pose[:2], jnp.cos(pose[2]), jnp.sin(pose[2])),
            )
            next_lane = paths.go_straight(road.tables)  # often not the way that the car goes
            position, lapses = tracking.track(
                road.tables, position, moved, facing, map, next_lane, hops
            )
            return (position, pose), (position, lapses.against_traffic)

        start = tracking.make_position(road.tables, lane, s, jnp.float32(0))
        return jax.lax.scan(step, (start, poses[0]), poses)[1]

    return jax.vmap(one)(first_lane, first_s, poses)


def tracked(name, lanes, s, poses):
    """The maps share one RoadMap and one batch size, but each has its own bound on the hops."""
    several, map, first_lane = support.among(name)
    cars, hops = len(lanes), road_of(name).count_hops(7)
    batches = np.resize(np.arange(cars), (ceil(cars / CARS_AT_ONCE), CARS_AT_ONCE))
    found = [_tracked(several, map, hops, lanes[x] + first_lane, s[x], poses[x]) for x in batches]
    at, against = jax.tree.map(lambda *parts: np.concatenate(parts)[:cars], *found)
    return at.replace(lane=np.where(at.lane < 0, at.lane, at.lane - first_lane)), against


def connections(graph):
    def through(chain):
        if len(chain) > 1 and graph.lanes[chain[-1]].junction is None:
            return [chain]
        return [x for lane in graph.lanes[chain[-1]].successors for x in through([*chain, lane])]

    return [x for i, lane in enumerate(graph.lanes) if lane.junction is None for x in through([i])]


@pytest.mark.parametrize("name", ["crossroads", *(x for x in NETS if "straight_2lane" not in x)])
def test_a_car_follows_every_connection_and_never_faces_the_wrong_way(name):
    road = road_of(name)
    (graph,) = road.graphs
    chains = [
        x for x in connections(graph) if min(graph.lanes[i].length for i in (x[0], x[-1])) > 6
    ]
    poses, first_s = [], []
    for chain in chains:
        line = shapely.LineString(np.concatenate([graph.lanes[i].centreline for i in chain]))
        first_s.append(graph.lanes[chain[0]].length - 4)
        s = np.linspace(first_s[-1], line.length - graph.lanes[chain[-1]].length + 4, STEPS)
        behind, here, ahead = (
            shapely.get_coordinates(line.interpolate(s + d)) for d in (-1.5, 0, 1.5)
        )
        poses.append(np.c_[here, np.arctan2(*(ahead - behind).T[::-1])])
    poses, first_s = np.float32(poses), np.float32(first_s)
    # Leave out what no car could drive: U-turns on the spot, and shapes that double back.
    metres = np.hypot(*np.diff(poses[..., :2], axis=1).T).T
    possible = (np.abs(np.diff(np.unwrap(poses[..., 2]))) < 0.6 * metres).all(axis=1)
    assert possible.mean() > 0.6
    chains, poses, first_s = list(compress(chains, possible)), poses[possible], first_s[possible]
    at, against = tracked(name, np.int32([x[0] for x in chains]), first_s, poses)

    # An exit ramp can still overlap the main road at the end, and then either lane is right.
    assert (at.lane[:, -1] == [chain[-1] for chain in chains]).mean() > 0.99
    assert (np.abs(at.offset[:, -1]) < at.lane_width[:, -1] / 2).all()
    assert not against.any()
    # While branches overlap, the car may be on another that shares its entry or its exit, or on
    # the road that such a branch leads to. It is never on a lane that only crosses its path.
    entry, exit = np.asarray(road.tables.lanes.entry_road), np.asarray(road.tables.lanes.exit_road)
    for chain, lanes in zip(chains, at.lane, strict=True):
        branches = exit[np.isin(entry, entry[[chain[0], chain[-1]]])]
        assert np.isin(exit[lanes], branches).all(), [graph.lanes[i].id for i in chain]


@pytest.mark.parametrize("map", [0, 1], ids=["height inferred", "height given"])
def test_an_overpass_keeps_lanes_and_collisions_apart(map):
    maps = [support.overpass(0), support.overpass(6)]
    env = jaxsim.make(maps, num_agents=4, action="continuous", max_steps=40)
    slope = np.arctan2(3, 4)
    # 0 and 1 reach the crossing together. 2 and 3 meet head on beneath the bridge.
    start = jaxsim.Start(
        x=[-20, -16, -20, 20], y=[-1.75, -12, 5.25, 5.25], heading=[0, slope, 0, np.pi], speed=10
    )
    state, _ = env.reset(KEY, start.replace(map=map))
    states, ts = support.play(env, state, support.repeat([0.0, 0.0], 40, 4))
    for agent, lane in enumerate(["under_1", "over_0"]):
        assert set(states.vehicles.lane[:, agent]) == {env.road.lane_index(lane, map)}
    shapes = support.boxes_of(states.vehicles)
    assert shapely.intersects(shapes[:, 0], shapes[:, 1]).any()
    assert ts.events.collision.any(axis=0).tolist() == [False, False, True, True]
    assert not ts.obs["neighbours.valid"][16, 1].any()
    assert ts.obs["neighbours.valid"][16, 0].sum() == 2


@needs_maps
@pytest.mark.parametrize(
    ("name", "least"), [("a10kw/osm.net.xml", 4), ("town04/Town04_derived.net.xml.gz", 8)]
)
def test_real_roads_that_cross_outside_a_junction_are_on_different_levels(name, least):
    road = road_of(name)
    (graph,), tables = road.graphs, jax.device_get(road.tables)
    lines = support.centrelines(graph)
    roads = np.flatnonzero([lane.junction is None for lane in graph.lanes])
    a, b = roads[shapely.STRtree(lines[roads]).query(lines[roads], predicate="crosses")]
    assert len(a) >= 2 * least

    def deck(lane, other):
        crossing = shapely.get_geometry(shapely.intersection(lines[lane], lines[other]), 0)
        s = shapely.line_locate_point(lines[lane], crossing)
        return tables.bins.deck[tables.lanes.first_bin[lane] + (4 * s).astype(int)]

    assert on_different_levels(deck(a, b), deck(b, a)).all()


@pytest.mark.parametrize(
    "name", ["crossroads", "figure-eight", *(x for x in NETS if "small/" in x)]
)
def test_maps_with_only_junctions_have_one_level(name):
    assert not np.asarray(road_of(name).tables.bins.deck).any()
