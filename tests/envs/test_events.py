import jax
import numpy as np
import pytest
import shapely

import jaxsim
from tests import support
from tests.support import KEY, play, repeat

COAST = [0.0, 0.0]


@pytest.fixture(scope="module")
def env():
    ends = {"off_road": False, "left_map": False}
    return jaxsim.make(
        support.road_of("crossroads"), action="continuous", ends=ends, not_moving_time=2.0
    )


def coast(env, **start):
    start = {"heading": np.nan, "speed": np.nan} | start  # one structure, so one compiled reset
    return play(env, env.reset(KEY, start)[0], repeat(COAST, 80))


@pytest.mark.parametrize(
    "start",
    [(40, -5, -0.2), (40, -1, 0.5), (80, -1.75, 0), (-30, -5, 0.01), (-3, -3, 0.7)],
    ids=["right", "left", "dead end", "through the junction", "junction corner"],
)
def test_off_road_and_shoulder_match_exact_polygons(env, start):
    states, ts = coast(env, x=start[0], y=start[1], heading=start[2], speed=5.3)
    paved, cars = (
        shapely.union_all(support.exact_surface(env.road.graphs[0])).buffer(1e-6),
        states.vehicles,
    )
    corners = shapely.get_coordinates(support.boxes_of(cars)).reshape(80, 5, 2)
    np.testing.assert_array_equal(ts.events.off_road, ~shapely.contains_xy(paved, cars.x, cars.y))
    np.testing.assert_array_equal(
        ts.events.on_shoulder[:, 0],
        ~shapely.contains_xy(paved, corners[..., 0], corners[..., 1]).all(1),
    )
    assert ts.events.off_road.any() == (start[0] != -30)


def test_wrong_way(env):
    assert coast(env, x=90, y=-1.75, heading=np.pi, speed=5)[1].events.wrong_way.all()
    states, ts = coast(env, x=20, y=-1.75, heading=0.1, speed=6)  # drifts over the divider
    y = states.vehicles.y
    assert not ts.events.wrong_way[y < 0].any()
    assert ts.events.wrong_way[y > 0.4].all()
    assert y.max() > 2
    assert (states.vehicles.lane_heading == 0).all()  # so its waypoints still lead it back


def test_not_moving_needs_the_whole_time(env):
    assert (
        coast(env, x=30, y=-1.75)[1].events.not_moving[:, 0].tolist() == [False] * 19 + [True] * 61
    )
    assert not coast(env, x=30, y=-1.75, speed=0.2)[1].events.not_moving.any()


def ending_on(event):
    ends = {name: name == event for name in jaxsim.Events.__dataclass_fields__}
    return jaxsim.make(
        "straight", num_agents=6, action="continuous", ends=ends, not_moving_time=0.1, sensors=[]
    )


@pytest.fixture(scope="module")
def one_of_each():
    start = jaxsim.Start(
        x=[10, 30, 50, 70, 90, 11],
        y=[0, 9, 5, 0, 0, 0],
        heading=[0, 0, 0, 3, 0, 0],
        speed=[1, 1, 1, 1, 0, 1],
    )
    return ending_on("collision").reset(KEY, start)[0]


@pytest.mark.parametrize(
    "event", ["collision", "off_road", "on_shoulder", "wrong_way", "not_moving"]
)
def test_each_event_ends_the_episode_only_if_set_to(one_of_each, event):
    _, ts = ending_on(event).step(one_of_each, np.zeros((6, 2)))
    assert np.diag(jax.tree.leaves(ts.events)[:5]).all()
    assert ts.terminated.tolist() == getattr(ts.events, event).tolist() == (~ts.active).tolist()


def test_slow_progress_is_smooth_across_the_end_of_a_lane(env):
    states, ts = coast(env, x=-14.8, y=-1.75, heading=0, speed=0.2)
    assert len(set(states.vehicles.lane[:, 0])) == 2
    np.testing.assert_allclose(ts.reward_terms["progress"], 0.02, atol=2e-4)


def test_reward_terms_have_their_stated_values_and_add_up(env):
    state, _ = env.reset(KEY, {"x": 30, "y": -1.25, "heading": 0, "speed": 20})
    ts = jax.tree.map(lambda x: x[0], play(env, state, repeat([-1.0, 0.0], 80))[1])
    expected = dict.fromkeys(ts.reward_terms, 0) | {
        "progress": 1.96,
        "speeding": -5 * (19.2 - 13.89) * 0.1,
        "lane_offset": -0.15,
        "discomfort": -4 * 0.5,
        "jerk": -0.1 * (8 - 0.5),
    }
    assert {name: float(x[0]) for name, x in ts.reward_terms.items()} == pytest.approx(
        expected, abs=1e-4
    )
    assert ts.reward[0] == pytest.approx(sum(expected.values()), abs=1e-4)


def test_driving_straight_on_costs_only_those_whose_path_turned(env):
    batch = jaxsim.VecEnv(env, 32)
    state, ts = batch.reset(KEY, {"x": -20, "y": -1.75, "speed": 6})
    turning = np.abs(np.asarray(ts.obs["waypoints.y"])[:, 0, -1]) > 3
    _, ts = play(batch, state, repeat(COAST, 80, 32, 1))
    assert 4 < turning.sum() < 28
    assert not ts.events.wrong_way.any()
    np.testing.assert_array_equal(ts.reward_terms["missed_turn"].sum(axis=(0, 2)), -30 * turning)
