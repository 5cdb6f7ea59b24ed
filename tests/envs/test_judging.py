"""Scripted cheats, each of which must fail for its own cause, beside honest drives."""

from functools import cache
from math import pi

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxsim
from jaxsim import training
from jaxsim.maps import GoalState, Phase, Problem, Recording, Signal, Track
from jaxsim.sim.episodes import Episodes
from tests.support import KEY, SUMO

LIMIT, KERB_LANE, INNER_LANE = 13.89, -5.25, -1.75
LEFT_RED, AHEAD_RED, ALL_RED, GREEN = range(4)
PLACES = {"ahead": (80, INNER_LANE), "left": (1.75, 80), "right": (KERB_LANE, -80)}


@cache
def crossing():
    """Two lanes from the west: the kerb lane goes right or ahead, the inner one ahead or left."""
    builder = jaxsim.RoadBuilder()
    for name, heading in {"east": 0, "north": pi / 2, "west": pi, "south": -pi / 2}.items():
        start = (14 * np.cos(heading), 14 * np.sin(heading))
        builder.road(name, start, heading, lanes=2, opposite_lanes=2).straight(190)
    phases = tuple(Phase(1000, state) for state in ("GGGr", "GrrG", "rrrr", "GGGG"))
    builder.junction("middle", ["-west"], ["south", "east", "north"], signal=Signal("s", phases))
    task = {"mission": {"goal": "random"}, "retime_signals": False, "max_steps": 300}
    return jaxsim.make(builder.build(), action="continuous", sensors=[], **task)


@jax.jit
def _follow(env, state, points, speeds):
    """Pure pursuit of a line of points, at the speed that is given for each step."""

    def step(now, speed):
        state, episodes = now
        car = jax.tree.map(lambda x: x[0], state.agents)
        here = jax.lax.complex(car.x, car.y)
        ahead = jnp.abs(points - here).argmin() + (8 + car.speed).astype(jnp.int32)
        aim = (points[jnp.minimum(ahead, len(points) - 1)] - here) * jnp.exp(
            jax.lax.complex(0.0, -car.heading)
        )
        steering = jnp.arctan(2 * 2.7 * aim.imag / jnp.abs(aim) ** 2) / 0.6
        action = jnp.stack([(speed - car.speed) * 2, steering])[None]
        state, ts = env.step(state, action)
        episodes = episodes.update(env.model, car.active[None], state, ts, ts.first)
        return (state, episodes), (ts.events, ts.reward_terms, state.agents.x, episodes.totals())

    return jax.lax.scan(step, (state, Episodes.create((1,))), speeds)


def drive(corners, speed, goal="ahead", phase=GREEN, heading=0.0, env=None):
    """Returns the causes of failure, and each step's events, reward terms, x and scores."""
    env, corners = env or crossing(), np.array(corners, float) @ [1, 1j]
    metres = np.r_[0, np.cumsum(abs(np.diff(corners)))]
    points = np.complex64(np.interp(np.arange(1200) / 2, metres, corners))
    speeds = np.float32(np.broadcast_to(speed, 300))
    pose = {"x": corners[0].real, "y": corners[0].imag, "heading": heading, "speed": speeds[0]}
    if goal is not None:
        pose |= dict(zip(("goal_x", "goal_y"), PLACES.get(goal, goal), strict=True))
    state, _ = env.reset(KEY, {name: np.float32(x) for name, x in pose.items()})
    state = state if state.signals is None else env.set_phase(state, phase)
    (_, episodes), steps = jax.device_get(_follow(env, state, points, speeds))
    causes = {name for name, x in episodes.causes().items() if x[0]}
    assert steps[3]["episodes"].sum() == 1
    assert steps[3]["success_rate"].sum() == (not causes)
    return causes, *steps


STRAIGHT = [(-80, INNER_LANE), (200, INNER_LANE)]
LEFT = [(-60, INNER_LANE), (-9, INNER_LANE), (-1.5, 1.5), (1.75, 9), (1.75, 200)]
RIGHT = [(-60, KERB_LANE), (-11, KERB_LANE), (-7, -7), (KERB_LANE, -11), (KERB_LANE, -200)]


@pytest.mark.parametrize(("share", "causes"), [(1.19, []), (1.22, ["speeding"])])
def test_speeding_fails_from_a_fifth_over_the_limit(share, causes):
    found, *_, scores = drive(STRAIGHT, share * LIMIT)
    assert found == set(causes)
    assert scores["goal_rate"].sum() == 1


@pytest.mark.parametrize(("ticks", "causes"), [(10, []), (11, ["speeding"])])
def test_one_second_of_speeding_is_allowed(ticks, causes):
    assert drive(STRAIGHT, np.where(np.arange(300) < ticks, 17, 10))[0] == set(causes)


@pytest.mark.parametrize(("metres", "causes"), [(8, []), (20, ["wrong_way"])])
def test_over_a_second_on_the_wrong_side_fails(metres, causes):
    out = [(-85, INNER_LANE), (-77, 1), (-77 + metres, 1), (-69 + metres, INNER_LANE)]
    found, events, *_ = drive([(-100, INNER_LANE), *out, (200, INNER_LANE)], 12)
    assert found == set(causes)
    assert (events.wrong_way.sum() > 10) == bool(causes)
    assert events.wrong_way.any()


@pytest.mark.parametrize("planned", PLACES)
@pytest.mark.parametrize("phase", [LEFT_RED, AHEAD_RED, ALL_RED, GREEN])
def test_a_red_light_is_that_of_the_movement_driven(planned, phase):
    red = {LEFT_RED: ["left"], AHEAD_RED: ["ahead"], ALL_RED: PLACES, GREEN: []}[phase]
    across = [(-60, KERB_LANE), (-12, KERB_LANE), (-2, 0), (1.75, 10), (1.75, 200)]
    ways = [("ahead", STRAIGHT), ("left", LEFT), ("right", RIGHT), ("left", across)]
    for movement, corners in ways:
        causes, events, *_ = drive(corners, 5, planned, phase)
        assert events.red_light.sum() == (movement in red) == ("red_light" in causes), corners


def test_a_lane_that_is_all_red_is_judged_at_its_line():
    _, events, _, x, _ = drive(STRAIGHT, 5, phase=ALL_RED)
    assert x[events.red_light] + 2.3 == pytest.approx(-14 + 0.25, abs=0.26)


def test_a_goal_counts_only_on_its_own_carriageway():
    wrong_side = [(20, INNER_LANE), (66, INNER_LANE), (74, 0.6), (90, 0.6), (98, -1), (200, -1)]
    oncoming = [(120, 0.2), (20, 0.2)]
    for corners, heading in ((wrong_side, 0.0), (oncoming, pi)):
        _, events, terms, x, _ = drive(corners, 3.5, heading=heading)
        assert x.min() < 75 < 85 < x.max()
        assert not events.reached_goal.any()
        assert not terms["progress"][-40:].any()
    assert not drive([(20, KERB_LANE), (200, KERB_LANE)], 10)[0]


def test_a_goal_cannot_be_jumped_in_one_tick():
    builder = jaxsim.RoadBuilder()
    for name, x, metres in (("a", 0, 200), ("b", 200, 3), ("c", 203, 400)):
        builder.road(name, (x, 0), lanes=2, speed_limit=40).straight(metres)
    builder.connect("a", "b"), builder.connect("b", "c")
    task = {"mission": {"start": "a", "goal": "b"}, "start": {"speed": [0.7, 1]}, "max_steps": 30}
    env = jaxsim.make(builder.build(), action="continuous", sensors=[], dt=0.5, **task)
    assert training.evaluate(env, "autopilot", episodes=64)["success_rate"] == 1


def test_with_no_goal_the_edge_of_the_map_is_no_failure_but_the_kerb_is():
    env = jaxsim.make(crossing().road, action="continuous", sensors=[], mission={"goal": "none"})
    causes, events, terms, x, _ = drive([(150, -5), (300, -5)], 13, None, env=env)
    assert not causes
    assert x[events.left_map] + 2.3 == pytest.approx(204 + 0.65, abs=0.66)
    assert not terms["off_road"].any()
    assert not terms["on_shoulder"].any()
    assert drive([(150, -5), (200, -20)], 13, None, env=env)[0] == {"off_road"}
    assert drive([(150, -5), (300, -5)], 13)[0] == {"off_road"}  # its goal lies behind it


@pytest.mark.parametrize("action", ["discrete", "lane"])
def test_the_autopilot_succeeds_with_no_goal_on_an_open_map_with_lights(action):
    env = jaxsim.make("loop", map="signals", action=action, sensors=[])
    scores = training.evaluate(env, "autopilot", episodes=64)
    assert scores["success_rate"] == 1
    assert scores["mean_steps"] < 500


def test_parking_after_a_goal_fails_the_next_if_there_was_time_for_it():
    env = jaxsim.make("figure-eight", action="continuous", sensors=[], mission={"endless": True})

    @jax.jit
    @lambda f: jax.vmap(f, (0, None))
    def totals(key, goals):
        def step(now, _):
            state, episodes = now
            parks = (state.missions.passed >= goals)[:, None]
            action = env.autopilot(state)
            state, ts = env.step(state, action.at[:, :1].set(jnp.where(parks, -1, action[:, :1])))
            episodes = episodes.update(env.model, jnp.ones(1, bool), state, ts, ts.first)
            return (state, episodes), episodes.totals()

        start = (env.reset(key)[0], Episodes.create((1,)))
        return jax.tree.map(jnp.sum, jax.lax.scan(step, start, length=env.max_steps)[1])

    parked, honest = (totals(jax.random.split(KEY, 16), goals) for goals in (1, 99))
    assert (parked["success_rate"] == 1).all()
    assert (parked["episodes"] == 2).all()
    assert (honest["success_rate"] == honest["episodes"]).all()
    assert honest["episodes"].min() > 1


def test_standing_agents_do_not_excuse_each_other():
    env = jaxsim.make("loop", num_agents=40, action="continuous", sensors=[], max_steps=100)
    parked = env.replace(params=env.params.replace(start_speed=0))
    state, episodes = parked.reset(KEY)[0], Episodes.create((40,))
    step = jax.jit(lambda state: env.step(state, jnp.zeros((40, 2))))
    after = jax.jit(Episodes.update)
    for _ in range(100):
        state, ts = step(state)
        episodes = after(episodes, env.model, np.ones(40, bool), state, ts, ts.first)
    assert episodes.causes()["too_slow"].all()


@pytest.mark.long
def test_arriving_earns_more_than_wandering():
    maps = ["town:0", *SUMO.parent.rglob("Town04.xodr")]
    env = jaxsim.make("loop", map=maps, mission={"goal": "random"}, max_steps=1500, sensors=[])

    @jax.jit
    @lambda f: jax.vmap(f, (0, 0, None))
    def earned(key, map, wanders):
        """The autopilot drives a twin of the world, in which a wanderer has no goal."""

        def step(both, _):
            action = env.autopilot(jax.tree.map(lambda x: x[1], both))
            both, ts = jax.vmap(env.step, (0, None))(both, action)
            return both, (ts.reward[0, 0], ts.events.reached_goal[0, 0])

        state = env.reset(key, jaxsim.Start(map=map))[0]
        plans = state.missions.replace(total=jnp.where(wanders, 0, state.missions.total))
        both = jax.tree.map(lambda *x: jnp.stack(x), state, state.replace(missions=plans))
        return jax.tree.map(jnp.sum, jax.lax.scan(step, both, length=1500)[1])

    keys, which = jax.random.split(KEY, 32), np.arange(32, dtype=np.int32) % len(maps)
    (direct, arrived), (wandering, lucky) = (
        jax.device_get(earned(keys, which, x)) for x in (False, True)
    )
    compared = (arrived > 0) & (lucky == 0)
    assert compared.sum() >= 16
    assert (direct > wandering)[compared].all()


BOX = ((60, -1), (60.4, -1), (60.4, 1), (60, 1))
ELL = ((50, -1), (52, -1), (52, 4), (90, 4), (90, 5), (50, 5))
GOALS = [  # for a car that passes x = 60 at 4.05 s, at 10 m/s, and the time at which each is met
    ([GoalState(outline=BOX)], 4.1),
    ([GoalState(outline=BOX, time=(5, 9))], None),
    ([GoalState(outline=BOX, time=(0, 3))], None),
    ([GoalState(outline=BOX, speed=(0, 3))], None),
    ([GoalState(outline=BOX, heading=(0.1, 1))], None),
    ([GoalState(outline=BOX, time=(3, 5), speed=(9, 11), heading=(6, 6.5))], 4.1),
    ([GoalState(outline=tuple((x, y + 3.5) for x, y in BOX))], None),
    ([GoalState(outline=ELL, time=(4, 9))], None),
    ([GoalState(outline=ELL, time=(3.2, 9))], 3.2),
    ([GoalState(outline=BOX, speed=(0, 3)), GoalState(time=(7, 7))], 7.0),
]


def test_a_planning_problem_is_met_by_its_shape_time_speed_and_heading():
    start = {"time": 0, "x": 19.5, "y": 0, "heading": 0, "speed": 10, "goal": (60, 0)}
    problems = [Problem(**start, deadline=9, goal_states=tuple(states)) for states, _ in GOALS]
    parked = Track(id="p", time=[0], x=[900], y=[0], heading=[0], length=4, width=2, parked=True)
    options = {"action": "continuous", "sensors": [], "ends": {"collision": False}}
    env = jaxsim.make("straight", tracks=Recording([parked], problems), num_agents=10, **options)
    state, met = env.reset(KEY)[0], [None] * len(GOALS)
    for tick in range(1, 91):
        state, ts = env.step(state, np.zeros((len(GOALS), 2), np.float32))
        for agent in np.flatnonzero(ts.events.reached_goal & ts.terminated):
            met[agent] = tick / 10
    assert met == [time for _, time in GOALS]
    assert state.done
