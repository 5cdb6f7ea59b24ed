from functools import cache

import jax
import numpy as np
import pytest

import jaxsim
from benchmarks.validation import every_map
from jaxsim import training
from jaxsim.maps import SignalTiming
from tests import support
from tests.sensors.test_lane_view import crossroads
from tests.support import needs_maps, on_autopilot, road_of

SPACES = ["continuous", "discrete", "lane"]


@pytest.mark.parametrize("space", SPACES)
@pytest.mark.long
def test_a_crowd_drives_the_loop_with_no_event(space):
    env = jaxsim.make("loop", num_agents=24, action=space, sensors=[])
    vehicles, events = on_autopilot(env, 8, 400)
    assert not any(happened.any() for happened in jax.tree.leaves(events))
    assert (vehicles.speed / vehicles.speed_limit).mean() > 0.65
    assert (vehicles.speed < vehicles.speed_limit + 0.2).all()


@cache
def scenes():
    """Each space has three agents, on roads of its own: one that comes up fast, one that is held
    still ahead of it, and one in a lane that ends. They share a world, and so a compiled step."""
    builder, poses = jaxsim.RoadBuilder(), []
    for number, space in enumerate(SPACES):
        y = 400 * number
        builder.road(f"{space} single", (0, y), speed_limit=30).straight(2000)
        builder.road(f"{space} wide", (0, y + 200), lanes=3).straight(250)
        builder.road(f"{space} narrow", (250, y + 196.5)).straight(500)
        builder.connect(f"{space} wide", f"{space} narrow")
        poses += [(20, y, 30), (320, y, 0), (20, y + 203.5, 12)]
    groups = {space: {"count": 3, "action": space} for space in SPACES}
    env = jaxsim.make(builder.build(), groups=groups, sensors=[])
    x, y, speed = np.transpose(poses)

    @jax.jit
    def rollout(env):
        def step(state, _):
            state, ts = env.step(state, env.autopilot(state))
            for _, standing, _ in env.groups.values():
                state = env.place(state, standing, x=320, speed=0)
            return state, (state.vehicles, ts)

        start, _ = env.reset(support.KEY, jaxsim.Start(x=x, y=y, speed=speed))
        return jax.lax.scan(step, start, length=300)[1]

    return env, *jax.device_get(rollout(env))


@pytest.mark.parametrize("space", SPACES)
def test_it_stops_behind_a_standing_car(space):
    env, vehicles, ts = scenes()
    follower, standing, _ = env.groups[space]
    assert ts.active[-1, [follower, standing]].all()
    assert vehicles.speed[-1, follower] < 0.1
    assert 1 < 320 - vehicles.x[-1, follower] - 4.6 < 8


@pytest.mark.parametrize("space", SPACES)
def test_it_leaves_a_lane_that_ends(space):
    env, vehicles, ts = scenes()
    agent = env.groups[space][2]
    assert env.road.lane_ids[vehicles.lane[-1, agent]] == f"{space} narrow_0"
    assert not ts.events.on_shoulder[:, agent].any()


@pytest.mark.parametrize("space", ["continuous", "lane"])
def test_every_turn_of_a_junction_is_driven_with_no_event(space):
    road = road_of("crossroads")
    vehicles, events = on_autopilot(jaxsim.make(road, action=space, sensors=[]), 512, 200)
    assert {name for name, happened in vars(events).items() if happened.any()} == {"left_map"}
    in_junction = np.asarray(road.tables.lanes.in_junction)
    assert set(np.flatnonzero(in_junction)) <= set(vehicles.lane.ravel())
    assert (
        in_junction[vehicles.lane[..., 0]] & (np.diff(vehicles.lane[..., 0], prepend=-1) != 0)
    ).sum(1).max() == 1


@needs_maps
@pytest.mark.slow
def test_real_maps_are_driven_with_no_event():
    names = [
        "bs3d/bs.net.xml",
        "dublin_n7/N7_network.net.xml",
        "a10kw/osm.net.xml",
        "minicity/minicity.net.xml",
    ]
    env = jaxsim.make([support.SUMO / name for name in names], action="continuous", sensors=[])
    vehicles, events = on_autopilot(env, 2000, 500, {"map": np.arange(2000) // 500})
    assert not events.off_road.any()
    assert not events.wrong_way.any()
    assert ((vehicles.speed / vehicles.speed_limit).reshape(4, -1).mean(axis=1) > 0.6).all()


@needs_maps
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_drawn_missions_are_completed_on_the_awkward_maps_of_each_format():
    names = [
        "sumo/spreewaldring/spreewaldring.net.xml",  # a long, winding lane under a high limit
        "lanelet2/kashiwanoha.osm",  # tight corners
        "commonroad/USA_Lanker-1_1_T-1.xml",  # little room to change lanes
        "opendrive/od_merge_lane_offset.xodr",  # tapers
    ]
    env, files = every_map.shared_env([support.SUMO.parent / name for name in names], 0)
    assert len(files) == len(names)
    for index, graph in enumerate(env.road.graphs):
        keys = jax.random.split(support.KEY, 200)
        whole, _ = jax.device_get(every_map.drive(env, keys, np.int32(index)))
        counts = every_map.counted(graph, every_map.one_by_one(whole))
        assert counts["success"] >= 190, names[index]
        assert not counts["off road"], names[index]
        assert not counts["wrong way"], names[index]


@pytest.mark.parametrize("space", ["continuous", "smooth", "lane"])
@pytest.mark.long
def test_with_no_traffic_it_comes_to_rest_at_a_stop_sign_and_goes_on(space):
    mix = {"car": 1, "truck": 1, "bicycle": 1}
    env = jaxsim.make(crossroads(control="stop"), action=space, vehicle={"mix": mix})
    start = {"x": 1.75, "y": -np.linspace(20, 80, 24)[:, None], "heading": np.pi / 2, "speed": 3}
    vehicles, _ = on_autopilot(env, 24, 300, start)
    to_line = -12 - vehicles.y[..., 0] - vehicles.length[..., 0] / 2
    at_the_line = (to_line > 0) & (to_line < 10)
    assert np.where(at_the_line, vehicles.speed[..., 0], 9).min(axis=1).max() < 0.1
    assert (to_line[:, -1] < -20).all()


def test_at_a_red_light_it_stops_once_and_does_not_edge_forward():
    lit = crossroads(signal=SignalTiming(green=200, amber=3))
    env = jaxsim.make(lit, action="smooth", decision_period=3, begin=0, sensors=[])
    start = {"x": 1.75, "y": -np.linspace(16, 80, 24)[:, None], "heading": np.pi / 2, "speed": 0}
    speed = on_autopilot(env, 24, 100, start)[0].speed[..., 0]
    assert ((speed[:, 1:] > 0.1) & (speed[:, :-1] <= 0.1)).sum() == 0
    assert (speed[:, -1] == 0).all()


@pytest.mark.long
def test_the_shipped_driver_comes_to_rest_at_a_stop_sign_too():
    env = training.load_env("town", map=crossroads(control="stop"), num_agents=1, respawn=False)
    batch, policy = jaxsim.VecEnv(env, 48), training.load_policy("town")
    y, speed = np.linspace(-30, -120, 48)[:, None], np.resize([0, 3, 6, 9], (48, 1))
    start = jaxsim.Start(x=1.75, y=y, heading=np.pi / 2, speed=speed, goal_x=1.75, goal_y=140)

    @jax.jit
    def drive(batch, policy):
        def step(now, _):
            return batch.step(now[0], policy.act(now[1])), now[0].vehicles

        return jax.lax.scan(step, batch.reset(support.KEY, start), length=80)[1]

    cars = jax.device_get(drive(batch, policy))
    to_line = -12 - cars.y[..., 0] - 2.3
    is_before = np.logical_and.accumulate(to_line > 0)
    assert np.where(is_before & (to_line < 5), cars.speed[..., 0], 9).min(axis=0).max() < 0.1
    assert not is_before[-1].any()
