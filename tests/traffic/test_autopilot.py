import jax
import numpy as np
import pytest

import jaxsim
from tests import support
from tests.support import needs_maps, on_autopilot, road_of

SPACES = ["continuous", "discrete", "lane"]


@pytest.mark.parametrize("space", SPACES)
def test_a_crowd_drives_the_loop_with_no_event(space):
    vehicles, events = on_autopilot(jaxsim.make("loop", num_agents=24, action=space), 8, 400)
    assert not any(happened.any() for happened in jax.tree.leaves(events))
    assert (vehicles.speed / vehicles.speed_limit).mean() > 0.65
    assert (vehicles.speed < vehicles.speed_limit + 0.2).all()


@pytest.mark.parametrize("space", SPACES)
def test_it_stops_behind_a_standing_car(space):
    builder = jaxsim.RoadBuilder()
    builder.road("single", speed_limit=30).straight(2000)
    env = jaxsim.make(builder.build(), num_agents=2, action=space)
    state, _ = env.reset(support.KEY, jaxsim.Start(x=[20, 320], y=0, speed=[30, 0]))
    for _ in range(300):
        state, ts = env.step(state, env.autopilot(state))
        state = env.place(state, 1, x=320, speed=0)
    assert ts.active.all() and state.vehicles.speed[0] < 0.1
    assert 1 < 320 - state.vehicles.x[0] - 4.6 < 8


@pytest.mark.parametrize("space", SPACES)
def test_it_leaves_a_lane_that_ends(space):
    builder = jaxsim.RoadBuilder()
    builder.road("wide", lanes=3).straight(250)
    builder.road("narrow", (250, -3.5)).straight(500)
    builder.connect("wide", "narrow")
    env = jaxsim.make(builder.build(), action=space)
    vehicles, events = on_autopilot(env, 1, 300, jaxsim.Start(x=20, y=3.5, speed=12))
    assert env.road.lane_ids[vehicles.lane[0, -1, 0]] == "narrow_0" and not events.on_shoulder.any()


@pytest.mark.parametrize("space", ["continuous", "lane"])
def test_every_turn_of_a_junction_is_driven_with_no_event(space):
    road = road_of("crossroads")
    vehicles, events = on_autopilot(jaxsim.make(road, action=space), 512, 200)
    assert not any(happened.any() for happened in jax.tree.leaves(events))
    in_junction = np.asarray(road.tables.lanes.in_junction)
    assert set(np.flatnonzero(in_junction)) <= set(vehicles.lane.ravel())
    assert (
        in_junction[vehicles.lane[..., 0]] & (np.diff(vehicles.lane[..., 0], prepend=-1) != 0)
    ).sum(1).max() == 1


@needs_maps
def test_real_maps_are_driven_with_no_event():
    names = [
        "bs3d/bs.net.xml",
        "dublin_n7/N7_network.net.xml",
        "a10kw/osm.net.xml",
        "minicity/minicity.net.xml",
    ]
    env = jaxsim.make([support.SUMO / name for name in names], action="continuous", sensors=[])
    vehicles, events = on_autopilot(env, 2000, 500, {"map": np.arange(2000) // 500})
    assert not events.off_road.any() and not events.wrong_way.any()
    assert ((vehicles.speed / vehicles.speed_limit).reshape(4, -1).mean(axis=1) > 0.6).all()
