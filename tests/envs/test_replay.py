"""Recorded tracks in a world, against the closed forms that made them."""

from functools import cache

import jax
import numpy as np
import pytest

import jaxsim
from benchmarks.validation.replay import errors
from jaxsim.maps import Problem, Recording, Track
from tests.support import KEY, SUMO, needs_maps

STEPS, CLOCK = 100, 1.7e9  # the recording's clock is far from zero
IDS = ("weaver", "follower", "late", "later", "parked", "walker")


def weave(time):
    return 100 + 12 * time + 3 * np.sin(time / 2) + 1.5j * np.sin(time / 1.5)


PATHS = {
    "weaver": (weave, 0, 9),
    "follower": (lambda time: 60 + 12 * time + 0j, 0, 9.5),
    "late": (lambda time: 300 + 10 * time + 3.5j, 1.03, 4),
    "later": (lambda time: 500 + 9 * time - 3.5j, 5, 9.5),
    "parked": (lambda time: 700 + 0j * time, 0, 0.1),
    "walker": (lambda time: 400 + 1j * (time - 4), 0, 8),
}


def track(id):
    path, first, last = PATHS[id]
    time = np.r_[np.arange(first, last - 0.01, 0.08), last]
    place, kind = path(time), "pedestrian" if id == "walker" else "car"
    pose = {"x": place.real, "y": place.imag, "heading": np.angle(path(time + 1e-4) - place)}
    size = {"length": 4 + len(id) / 10, "width": 1.9}
    return Track(id=id, time=CLOCK + time, kind=kind, parked=id == "parked", **pose, **size)


@cache
def make(reactive=False):
    """The second map has planning problems."""
    tracks = tuple(map(track, IDS))
    problems = (
        Problem(time=CLOCK, x=20, y=3.5, heading=0, speed=10, goal=(60, 3.5), deadline=CLOCK + 8),
        Problem(time=CLOCK, x=10, y=-3.5, heading=0, speed=5, deadline=CLOCK + 3),
    )
    recordings = [Recording(tracks), Recording(tracks[:3], problems)]
    options = {"num_agents": 2, "action": "continuous", "replay": {"reactive": reactive}}
    return jaxsim.make(["straight"] * 2, tracks=recordings, sensors=[], **options)


@jax.jit
def _run(env, key, start, scale):
    def step(state, _):
        state, ts = env.step(state, env.recorded_action(state) * scale[0] + scale[1])
        return state, (state.replace(key=None, drivers=None), ts)

    first = env.reset(key, start)[0]
    return first.replace(key=None), *jax.lax.scan(step, first, length=STEPS)[1]


def run(env, map=0, track=(-1, -1), seed=0, action=None):
    """The first state, then each later one and its time step. By default agents keep on track."""
    scale = np.float32([np.ones((2, 2)), np.zeros((2, 2))])
    if action is not None:
        scale[:, 0] = 0, 0
        scale[1, 0] = action
    start = jaxsim.Start(map=np.int32(map), track=np.int32(track))
    return jax.device_get(_run(env, jax.random.key(seed), start, scale))


def test_the_others_follow_their_tracks_and_come_and_go_on_time():
    env = make()
    assert env.track_ids == (IDS, IDS[:3])
    assert (env.num_traffic, env.model.layout.pedestrians) == (
        4,
        1,
    )
    _, states, _ = run(env, track=(0, 1))
    others = jax.tree.map(lambda x: x[:, 2:], states.vehicles)
    time, ids = 0.1 * np.arange(1, STEPS + 1), set()
    for number, name in list(enumerate(IDS))[2:]:
        path, first, last = PATHS[name]
        step, row = np.nonzero((states.replay.shown == number) & others.active)
        due = (time > first - 1e-6) & ((time < last + 1e-6) | (name == "parked"))
        assert step.tolist() == np.flatnonzero(due).tolist()
        place = others.x[step, row] + 1j * others.y[step, row]
        np.testing.assert_allclose(place, path(time[step]), atol=2e-4)
        speed = abs(path(1.0) - path(0.0))
        np.testing.assert_allclose(others.speed[step, row], speed, atol=1e-3)
        ids |= set(others.id[step, row])
    assert len(ids) == 4
    assert others.active.sum(axis=1).max() == 3


def test_the_recovered_actions_reproduce_a_track():
    first, states, ts = run(make(), track=(0, 1))
    np.testing.assert_allclose(first.vehicles.length[:2], [4.6, 4.8])
    driving = np.r_[True, ts.active[:-1, 0]]
    place = states.vehicles.x[:, 0] + 1j * states.vehicles.y[:, 0]
    error = abs(place - weave(0.1 * np.arange(1, STEPS + 1)))[driving]
    np.testing.assert_allclose(states.replay.displacement[driving, 0], error, atol=2e-3)
    assert error.max() < 0.1
    assert len(error) > 85
    assert ts.events.reached_goal.any(axis=0).all()
    assert not ts.events.collision.any()


def test_drawn_tracks_start_where_and_when_they_were_recorded():
    seen = set()
    for seed in range(16):
        first = run(make(), seed=seed)[0]
        assert first.replay.track[0] != first.replay.track[1]
        for agent, number in enumerate(first.replay.track):
            path, time = PATHS[IDS[number]][0], 0.1 * first.replay.begin
            place = first.vehicles.x[agent] + 1j * first.vehicles.y[agent]
            assert place == pytest.approx(path(time), abs=2e-3)
        seen.add((IDS[first.replay.track[0]], int(first.replay.begin)))
    assert seen == {("weaver", 0), ("follower", 0), ("late", 11), ("later", 50)}


def test_planning_problems_give_starts_goals_and_deadlines():
    first, _, ts = run(make(), map=1, action=(0, 0))
    np.testing.assert_allclose(first.vehicles.x[:2], [20, 10])
    np.testing.assert_allclose(first.vehicles.speed[:2], [10, 5])
    assert first.missions.total.tolist() == [1, 0]
    assert first.vehicles.active[2:].sum() == 2
    assert np.flatnonzero(ts.events.reached_goal[:, 0]).tolist() in ([37], [38])  # 2 m short of it
    assert np.flatnonzero(ts.truncated[:, 1]).tolist() == [29]


def test_a_recorded_car_runs_into_a_braking_agent_and_a_reactive_one_does_not():
    braking = {"track": (0, 2), "action": (-0.5, -0.02)}
    assert run(make(), **braking)[2].events.collision[:, 0].any()
    first, states, ts = run(make(reactive=30.0), **braking)
    row = np.flatnonzero(first.replay.shown == 1)[0]
    x, driven = states.vehicles.x[:, 2 + row], states.replay.driven[:, row]
    switch = driven.argmax()
    assert not ts.events.collision.any()
    assert switch > 3
    np.testing.assert_allclose(x[:switch], 60 + 1.2 * (12 + np.arange(switch)), atol=1e-3)
    assert states.vehicles.x[switch, 0] - x[switch] == pytest.approx(29.5, abs=0.6)
    assert np.abs(np.diff(x[:80])).max() < 1.5
    assert states.vehicles.speed[:, 2 + row].min() < 10


def test_a_goal_does_not_count_until_most_of_the_track_is_driven():
    env = make()
    state = env.reset(KEY, jaxsim.Start(map=np.int32(0), track=np.int32([0, 1])))[0]
    assert state.missions.to_go[1] == pytest.approx(0.8 * 114 - 5, abs=0.01)
    state = env.place(state, 1, x=174.0, y=0.0, heading=0.0)
    assert not env.step(state, np.zeros((2, 2), np.float32))[1].events.reached_goal[1]


def test_a_problem_with_no_tracks_and_tracks_with_no_agent():
    problem = Problem(time=0, x=20, y=0, heading=0, speed=10, goal=(90, 0))
    alone = jaxsim.make("straight", tracks=Recording((), (problem,)), sensors=[])
    state = alone.reset(KEY)[0]
    assert state.vehicles.x[state.vehicles.active].tolist() == [20]
    assert state.replay.until > 10**6
    watched = jaxsim.make("straight", tracks=Recording([track("late")]), num_agents=0)
    assert jax.eval_shape(watched.reset, KEY)[0].vehicles.x.shape == (1,)
    with pytest.raises(jaxsim.InputError, match="no track 99"):
        make().reset(KEY, {"track": [0, 99]})


def test_a_start_in_a_junction_is_on_the_turn_that_leads_to_its_goal():
    env = jaxsim.make("intersection", num_traffic=0, sensors=[])
    (graph,) = env.road.graphs
    entry = graph.lanes[env.road.lane_index("-west_0")]
    x, y = entry.centreline[-1] + [1.0, 0]
    for arm in ("north", "east", "south"):
        exit = env.road.lane_index(f"{arm}_0")
        goal_x, goal_y = graph.lanes[exit].centreline.mean(axis=0)
        start = jaxsim.Start(x=x, y=y, heading=0, goal_x=goal_x, goal_y=goal_y)
        assert graph.lanes[env.reset(KEY, start)[0].vehicles.lane[0]].successors == (exit,)


def test_map_weights_set_how_often_each_map_is_drawn():
    env = jaxsim.make(["straight"] * 3, map_weights=[3, 0, 1], sensors=[])
    draw = jax.jit(jax.vmap(lambda env, key: env.reset(key)[0].map, (None, 0)))
    keys = jax.random.split(KEY, 4000)
    assert np.bincount(draw(env, keys)) / 4000 == pytest.approx([0.75, 0, 0.25], abs=0.025)
    assert np.bincount(draw(env, keys))[1] == 0
    assert (draw(env.replace(params=env.params.replace(map_weights=[0, 2, 0])), keys) == 1).all()
    with pytest.raises(jaxsim.InputError, match="one must be above 0"):
        env.replace(params=env.params.replace(map_weights=0))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"replay": {"take_over": "wever"}}, "did you mean 'weaver'"),
        ({"replay": {"take_over": ["late", "later"]}}, "never on the road together"),
        ({"replay": {"take_over": "walker"}}, "parked or on foot"),
        ({"tracks": [], "replay": {"reactive": True}}, "replay needs tracks"),
        ({"map": ["straight"] * 2}, "for each of the 2 maps"),
        ({"map_weights": [1, 2]}, "one weight for each of the 1 maps"),
        ({"begin": 0}, "name the unit"),
    ],
)
def test_wrong_use_is_named(options, cause):
    with pytest.raises(jaxsim.InputError, match=cause):
        jaxsim.make("straight", **{"tracks": Recording(tuple(map(track, IDS)))} | options)


@needs_maps
def test_us_101_is_replayed_as_in_its_file_and_its_tracks_can_be_driven():
    ((replayed, driven),) = errors(
        [SUMO.parent / "commonroad" / "USA_US101-4_1_T-1.xml"], action="continuous"
    )
    assert len(driven) == 22
    assert len(replayed) > 20_000
    assert replayed.max() < 1e-4
    assert driven.max() < 0.5
