"""Scenes set up by hand. All use one env, so that its step compiles once."""

from functools import cache, partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxsim
from tests.support import KEY, boxes_of

MAPS = ["straight", "intersection", "signals", "merge", "roundabout", "town"]
CARS, WORLDS, STEPS = 12, 8, 300
DRIVER = {"speed_factor": 1.0, "headway": 1.5, "min_gap": 2.0, "wavering": 0.0}


@cache
def batch():
    options = {"num_traffic": CARS, "action": "continuous", "driver": DRIVER, "max_steps": 10**6}
    return jaxsim.VecEnv(jaxsim.make(MAPS, mission={"goal": "random"}, **options), WORLDS)


@jax.jit
def _rolled(batch, state, by_rule):
    def step(state, _):
        action = jnp.where(by_rule, jax.vmap(batch.env.autopilot)(state), 0)
        state, ts = jax.vmap(batch.env.step)(state, action)
        return state, (state.vehicles, state.signals.phase, ts)

    return jax.lax.scan(step, state, length=STEPS)


def rolled(state, by_rule=False, times=1):
    """Vehicles, phases and time steps as [steps, worlds, ...]. Unless by rule, the agent coasts."""
    pieces = []
    for _ in range(times):
        state, seen = _rolled(batch(), state, by_rule)
        pieces.append(jax.device_get(seen))
    return jax.tree.map(lambda *parts: np.concatenate(parts), *pieces)


def started(map, density=1.0, x=np.nan, y=np.nan, heading=np.nan, speed=np.nan, seed=0):
    env = batch().replace(params=batch().params.replace(density=density))
    pose = {"x": x, "y": y, "heading": heading, "speed": speed}
    start = {
        name: np.float32(np.broadcast_to(value, WORLDS))[:, None] for name, value in pose.items()
    }
    return env.reset(jax.random.key(seed), start | {"map": MAPS.index(map)})[0]


@jax.jit
def _placed(env, state, row, pose):
    return jax.vmap(
        lambda one: env.place(one, row, x=pose[0], y=pose[1], heading=pose[2], speed=pose[3])
    )(state)


def placed(state, row, *pose):
    return _placed(batch().env, state, row, np.float32(pose))


def stays_in_lane(state):
    return state.replace(drivers=state.drivers.replace(rest=state.drivers.rest + 1e3))


@pytest.mark.long
def test_a_follower_settles_at_idms_gap():
    state = placed(started("straight", x=400, y=0, speed=15), 1, 340, 0, 0, 20)
    others_away = state
    for row in range(2, CARS + 1):
        others_away = placed(others_away, row, 900 + 60 * row, 3.5, 0, 30)
    vehicles, _, _ = rolled(stays_in_lane(others_away))
    gap = vehicles.x[-1, :, 0] - vehicles.x[-1, :, 1] - 4.6
    np.testing.assert_allclose(gap, 2 + 1.5 * 15, atol=0.3)
    np.testing.assert_allclose(vehicles.speed[-1, :, 1], 15, atol=0.05)


@pytest.mark.parametrize(
    ("y", "heading"), [(1.75, 0), (1.75, np.pi / 2), (1.2, np.pi), (-1.75, 0.6)]
)
def test_cars_stop_for_an_agent_across_two_lanes(y, heading):
    state = started("straight", x=600, y=y, heading=heading, speed=0)
    state = placed(placed(state, 1, 440, 0, 0, 25), 2, 440, 3.5 * np.sign(y), 0, 25)
    vehicles, _, ts = rolled(stays_in_lane(state))
    assert not ts.events.collision.any()
    assert (vehicles.speed[-1, :, 1] < 0.1).all()
    assert (vehicles.x[-1, :, 1:3].max(axis=1) > 560).all()


def test_cars_go_round_a_standing_agent():
    vehicles, _, ts = rolled(placed(started("straight", x=600, y=0, speed=0), 1, 400, 0, 0, 25))
    assert not ts.events.collision.any()
    assert (vehicles.x[200, :, 1] > 620).all()


def test_cars_do_not_hit_an_agent_that_stops_in_a_junction():
    x, y, heading = np.random.default_rng(0).uniform([-4, -4, -3], [4, 4, 3], (WORLDS, 3)).T
    vehicles, _, ts = rolled(started("intersection", x=x, y=y, heading=heading, speed=0), times=2)
    assert ts.active.all()
    assert not ts.events.collision.any()
    assert (
        np.hypot(vehicles.x, vehicles.y)[-1, :, 1:].min(axis=1) < 20
    ).all()  # they came up to it


def test_cars_keep_a_junction_clear_when_its_exit_is_blocked():
    vehicles, _, _ = rolled(started("intersection", x=22, y=-1.75, heading=0, speed=0), times=4)
    last = jax.tree.map(lambda field: field[-1], vehicles)
    inside = (np.maximum(np.abs(last.x), np.abs(last.y)) < 9) & last.active
    standing = (vehicles.speed[-80:] < 0.1).all(axis=0)
    assert standing[:, 1:].any(axis=1).all()
    assert not (inside & standing).any()


def test_a_car_stops_for_the_tail_of_one_that_has_turned_off():
    state = started("intersection", x=-130, y=-1.75, heading=0, speed=0)
    state = placed(placed(state, 1, -11.5, -1.75, 0, 0), 2, -24, -1.75, 0, 1)
    lane_index, vehicles = partial(batch().env.road.lane_index, map=1), state.vehicles
    vehicles = vehicles.replace(
        lane=vehicles.lane.at[:, 1].set(lane_index(":-west_0>south_0")),
        s=vehicles.s.at[:, 1].set(0.5),
        max_speed=vehicles.max_speed.at[:, 1].set(0.01),
        destination=vehicles.destination.at[:, 2].set(lane_index("east_0")),
        active=vehicles.active.at[:, 3:].set(False),
    )
    vehicles, _, _ = rolled(state.replace(vehicles=vehicles))
    gap = vehicles.x[:80, :, 1] - vehicles.x[:80, :, 2] - 4.6
    assert 1 < gap.min() < 3
    assert vehicles.acceleration[:80, :, 2].min() > -4


def test_no_car_appears_near_an_agent():
    vehicles, _, _ = rolled(started("intersection", x=-100, y=-1.75, heading=0, speed=0), times=3)
    appears = vehicles.active[1:] & ~vehicles.active[:-1]
    distance = np.hypot(vehicles.x + 100, vehicles.y + 1.75)[1:]
    assert appears.sum() > 40
    assert distance[appears].min() >= 60


def test_starts_are_all_there_and_apart():
    for map in MAPS:
        vehicles = jax.device_get(started(map).vehicles)
        assert vehicles.active.all()
        for boxes in boxes_of(vehicles):
            assert sum(a.intersects(b) for a in boxes for b in boxes) == len(boxes)


def phases_showing(letter):
    graph = batch().env.road.graphs[MAPS.index("signals")]
    ids = [lane.id for lane in graph.lanes]
    way = next(
        x for x in graph.connections if (ids[x.source], ids[x.target]) == ("-west_0", "east_0")
    )
    return [i for i, phase in enumerate(graph.signals[0].phases) if phase.state[way.link] == letter]


@pytest.mark.parametrize(("letter", "feature"), [("r", "red"), ("y", "amber"), ("G", "green")])
def test_an_agent_sees_the_signal_and_runs_only_the_red(letter, feature):
    state = started("signals", 0.0, x=-60, y=-5.25, heading=0, speed=10)
    state = state.replace(
        vehicles=state.vehicles.replace(destination=jnp.full_like(state.vehicles.lane, -1)),
        missions=state.missions.replace(
            stops=state.missions.stops.replace(
                road=jnp.full_like(
                    state.missions.stops.road, batch().env.road.lane_index("east_0", 2)
                )
            )
        ),
    )
    phase = phases_showing(letter)[0]
    vehicles, phases, ts = rolled(batch().set_phase(state, phase, np.inf))
    assert (phases[..., 0] == phase).all()
    to_line = -17 - (vehicles.x[:, :, 0] + 2.3)
    before = to_line > 0
    np.testing.assert_allclose(
        ts.obs["signal.distance"][..., 0][before], to_line[before], atol=1e-3
    )
    for name in ("red", "amber", "green"):
        assert (ts.obs[f"signal.{name}"][..., 0] == (before & (name == feature))).all()
    crossing = ~before & np.roll(before, 1, axis=0)
    assert (ts.events.red_light[..., 0] == (crossing & (letter == "r"))).all()
    assert (ts.reward_terms["red_light"].sum(axis=0) == -30 * (letter == "r")).all()


def test_a_phase_that_is_set_lasts_as_told_and_the_program_goes_on():
    state = batch().set_phase(started("signals"), 0, 2.0)
    assert (batch().set_phase(state, -1, 5.0).signals.remaining == state.signals.remaining).all()
    program = batch().env.road.graphs[2].signals[0].phases
    expected = np.repeat(range(len(program)), [20, *(round(x.duration * 10) for x in program[1:])])
    assert (rolled(state)[1][:, 0, 0] == expected[1 : STEPS + 1]).all()


def test_worlds_start_at_different_times_in_the_cycle():
    assert len(set(started("signals").signals.remaining[:, 0].tolist())) == WORLDS


@cache
def on_autopilot(map):
    vehicles, _, ts = rolled(started(map, seed=1), by_rule=True, times=5)
    return vehicles, ts.replace(obs=None)


def test_a_cars_lane_never_jumps_on_its_way_through_a_roundabout():
    road, map = batch().env.road, MAPS.index("roundabout")
    lanes, vehicles = road.graphs[map].lanes, on_autopilot("roundabout")[0]
    lane = vehicles.lane - road.lane_index(lanes[0].id, map)
    moves = (vehicles.id[1:] == vehicles.id[:-1]) & (lane[1:] != lane[:-1])
    moves &= vehicles.active[1:] & vehicles.active[:-1]
    assert (moves[..., 0].sum(axis=0) >= 4).all()  # each agent goes in and out
    for before, after in zip(lane[:-1][moves], lane[1:][moves], strict=True):
        assert after in lanes[before].successors, (lanes[before].id, lanes[after].id)


@pytest.mark.parametrize("map", MAPS[1:])
def test_the_autopilot_reaches_drawn_goals_by_the_rules(map):
    vehicles, ts = on_autopilot(map)
    events = jax.tree.map(lambda happened: happened.any(axis=0), ts.events)
    assert events.reached_goal.all()
    assert (ts.terminated == ts.events.reached_goal).all()
    assert not (events.collision | events.off_road | events.red_light | events.off_route).any()
    if map == "town":
        metres = np.where(vehicles.present, vehicles.speed, 0)[..., 0].sum(axis=0) / 10
        in_junction = np.asarray(batch().env.road.tables.lanes.in_junction)[vehicles.lane[..., 0]]
        assert metres.min() > 200
        assert in_junction.any(axis=0).all()


def test_lowers_for_accelerators_in_32_bits():
    with jax.enable_x64(), jax.numpy_dtype_promotion("standard"):
        env = jaxsim.VecEnv(
            jaxsim.make("signals", num_agents=2, handover={"agents": 1, "zones": {"radius": 30}}), 2
        )
        start = jax.eval_shape(env.reset, KEY)
        traced = jax.jit(lambda env, state: env.step(state, env.autopilot(state))).trace(
            env, start[0]
        )
        assert jax.tree.map(lambda x: (x.shape, x.dtype), traced.out_info) == jax.tree.map(
            lambda x: (x.shape, x.dtype), start
        )
        text = traced.lower(lowering_platforms=("cuda", "tpu")).as_text()
    assert "stablehlo.gather" in text
    assert "callback" not in text
    assert "dot_general" not in text


@pytest.mark.long
def test_the_gradient_of_a_rollout_among_traffic_matches_finite_differences():
    """The agent closes on a slower car, which takes no notice of what is behind it."""
    env, steps = batch().env, 10
    state = stays_in_lane(placed(started("straight", x=100, y=0, speed=20), 1, 140, 0, 0, 10))
    state = jax.tree.map(lambda x: x[0], state)

    @jax.jit
    @jax.value_and_grad
    def gap(action):
        end, ts = jax.lax.scan(lambda now, _: env.step(now, action[None]), state, length=steps)
        return end.vehicles.x[1] - end.vehicles.x[0] + ts.obs["waypoints.y"][-1, 0, 0]

    action, nudges = np.float32([0.3, 0.005]), np.diag(np.float32([0.05, 0.002]))
    differences = [(gap(action + x)[0] - gap(action - x)[0]) / 2 / x.sum() for x in nudges]
    np.testing.assert_allclose(gap(action)[1], differences, rtol=0.02)
    straight_on = gap(np.float32([0.3, 0]))[1][0]
    assert straight_on == pytest.approx(-3 / 2, rel=0.02)  # a t² / 2, for 3 m/s² and 1 s
