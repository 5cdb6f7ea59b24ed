import re

import jax
import numpy as np
import pytest
import shapely

import jaxsim
from tests import support
from tests.support import KEY, assert_trees_close, play, random_actions, repeat


def closest_gap(shapes):
    first, second = np.triu_indices(shapes.shape[-1], 1)
    return shapely.distance(shapes[..., first], shapes[..., second]).min()


def test_a_world_restarts_on_the_next_step_with_a_fresh_start():
    batch = jaxsim.VecEnv(jaxsim.make("loop", num_agents=2, max_steps=3, sensors=[]), 16)
    states, ts = play(batch, batch.reset(KEY)[0], repeat([6, 6], 12, 16, 2))
    for flag, pattern in (
        (ts.truncated, [0, 0, 1, 0]),
        (ts.first, [0, 0, 0, 1]),
        (ts.active, [1, 1, 0, 1]),
    ):
        assert (flag == np.array(pattern * 3)[:, None, None]).all()
    assert not ts.reward[ts.first].any()
    assert ts.reward[~ts.first].all()
    assert states.tick[:, 0].tolist() == [1, 2, 3, 0] * 3
    assert len({tuple(x) for x in states.vehicles.x[3::4].reshape(-1, 2)}) == 48


def test_without_respawn_an_agent_waits_for_its_world():
    batch = jaxsim.VecEnv(jaxsim.make("straight", num_agents=2, max_steps=4, sensors=[]), 1)
    state, _ = batch.reset(KEY, {"x": [10, 50], "y": [20, 0]})
    _, ts = play(batch, state, repeat([3, 6], 5, 1, 2))
    assert ts.active[:, 0].tolist() == [[0, 1], [0, 1], [0, 1], [0, 0], [1, 1]]
    assert ts.terminated.sum() == 1
    assert ts.terminated[0, 0, 0]


def test_respawn_restarts_agents_alone_at_once_and_only_where_there_is_room():
    env = jaxsim.make("loop", num_agents=24, max_steps=40, sensors=[])
    batch = jaxsim.VecEnv(env, 8, respawn=True)
    states, ts = play(batch, batch.reset(KEY)[0], random_actions(batch, 150))
    ended = ts.terminated | ts.truncated
    assert ended.sum() > 500
    assert ts.first[1:][ended[:-1]].mean() > 0.95
    assert not (ts.first[1:] & ts.active[:-1]).any()
    assert not ts.reward[ts.first].any()
    assert (states.steps[ts.truncated] == 40).all()
    assert (states.tick[-1] == 150).all()
    assert ts.events.collision[1:][ts.first[:-1]].sum() == 0
    shapes = support.boxes_of(states.vehicles)
    for step, world, agent in np.argwhere(ts.first):
        others = ts.active[step, world] & (np.arange(24) != agent)
        assert shapely.distance(shapes[step, world, agent], shapes[step, world, others]).min() > 0.5


def test_an_agent_waits_inactive_until_there_is_room():
    builder = jaxsim.RoadBuilder()
    builder.road("stub").straight(16)
    batch = jaxsim.VecEnv(jaxsim.make(builder.build(), num_agents=2, respawn=True, sensors=[]), 1)
    state, _ = batch.reset(KEY, {"x": [8, 8], "y": [0, 30]})  # the first blocks both slots
    states, ts = play(
        batch, state, np.concatenate([repeat([3, 6], 5, 1, 2), repeat([6, 6], 20, 1, 2)])
    )
    assert not ts.active[:10, 0, 1].any()
    assert not states.done[:10].any()
    assert states.vehicles.x[ts.first[:, 0, 1].argmax(), 0, 0] > 10


@pytest.mark.parametrize(
    "name", ["figure-eight", pytest.param("bs3d/bs.net.xml", marks=support.needs_maps)]
)
def test_ten_thousand_dense_resets(name):
    """All present, on the road, apart, and able to stop in time."""
    road, agents = support.road_of(name), 64
    env = jaxsim.make(road, num_agents=agents, action="lane", sensors=[], start={"speed": 1.0})
    state, ts = jaxsim.VecEnv(env, 10_000).reset(KEY)
    cars = jax.device_get(state.vehicles)
    assert ts.active.all()
    assert ts.first.all()
    assert cars.speed.mean() > 3

    _, first, slot = np.unique(
        (cars.x + 1j * cars.y).ravel(), return_index=True, return_inverse=True
    )
    assert np.diff(np.sort(slot.reshape(-1, agents))).all()
    assert (cars.heading.ravel() == cars.heading.flat[first][slot]).all()
    shapes = support.boxes(*(x.flat[first] for x in (cars.x, cars.y, cars.heading)), 4.6, 1.8)
    assert closest_gap(shapes) > 0.5
    paved = shapely.union_all(support.exact_surface(road.graphs[0])).buffer(0.06)
    assert shapely.contains_xy(paved, shapely.get_coordinates(shapes)).all()

    some = jax.tree.map(lambda x: x[:400], jax.device_get(state))
    states, ts = play(jaxsim.VecEnv(env, 400), some, repeat([0, 0], 50, 400, agents))
    assert not ts.terminated.any()
    assert not states.vehicles.speed[-1].any()


def test_too_many_cars_is_an_error_that_says_how_many_fit():
    with pytest.raises(jaxsim.InputError, match="5000 vehicles") as error:
        jaxsim.make("loop", num_agents=5000)
    most = int(re.search(r"(\d+) do$", str(error.value))[1])
    state, ts = jaxsim.make("loop", num_agents=most, sensors=[]).reset(KEY)
    assert most > 200
    assert ts.active.all()
    assert closest_gap(support.boxes_of(state.vehicles)) > 0.5


def test_reset_where_touches_only_the_chosen_worlds():
    batch = jaxsim.VecEnv(jaxsim.make("straight"), 4)
    before = batch.step(batch.reset(KEY)[0], batch.sample_action(KEY))
    mask = np.array([True, False, False, True])
    state, ts = after = batch.reset_where(*before, mask, {"x": [[11], [12], [13], [14]], "y": 0})
    assert state.vehicles.x[mask, 0].tolist() == [11, 14]
    assert ts.first[:, 0].tolist() == mask.tolist()
    assert not state.tick[mask].any()
    assert not ts.reward[mask].any()
    assert_trees_close(
        *(jax.tree.map(lambda x: x[1:3], jax.device_get(pair)) for pair in (after, before))
    )
    with pytest.raises(jaxsim.InputError, match=r"bool\[4\]"):
        batch.reset_where(*before, mask[:2])


def test_params_can_differ_between_worlds():
    batch = jaxsim.VecEnv(jaxsim.make("straight", sensors=[]), 3)
    lengths = np.array([[3, 3], [4, 5], [6, 6]])
    batch = batch.replace(
        params=batch.params.replace(reward={"progress": [0, 1, 2]}, vehicle={"length": lengths})
    )
    state, _ = batch.reset(KEY, {"x": 9, "y": 0, "speed": 10})
    np.testing.assert_allclose(
        batch.step(state, repeat([3, 6], 3))[1].reward[:, 0], [0, 1, 2], atol=1e-4
    )
    first, second, third = state.vehicles.length[:, 0]
    assert first == 3
    assert 4 < second < 5
    assert third == 6
    with pytest.raises(jaxsim.InputError, match="for 3 worlds, but there are 2"):
        batch.replace(num_envs=2).reset(KEY)
    with pytest.raises(jaxsim.InputError, match="only a VecEnv"):
        batch.env.reset(KEY)
