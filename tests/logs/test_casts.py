"""Agents that start on their tracks, on recordings whose every position is a closed form."""

from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxsim
from jaxsim import InputError, training, viz
from jaxsim.logs import facts
from jaxsim.logs.editing import cut_stretches, forecast
from jaxsim.maps import Lane, LaneGraph, Recording, Track, read_recording
from jaxsim.training.evaluation import realism
from tests.support import KEY

SPEED = 10.0


def drive(id, x, begin, end, y=0.0, speed=SPEED, **more):
    time = np.arange(round(10 * begin), round(10 * end) + 1) / 10
    path = {"x": x + speed * (time - begin), "y": np.full(len(time), y), "heading": 0 * time}
    return Track(id=id, time=time, **path, **{"length": 4.0, "width": 1.8} | more)


# "onramp" is on the verge until 2 s. "short" ends at 2 s, which frees its agent from 7 s on.
ONRAMP = drive("onramp", 300, 0, 9)
ONRAMP.y[:] = np.minimum(-5.2 + 1.5 * (ONRAMP.time - 2), -3.5)
LOG = Recording(
    [
        drive("short", 500, 0, 2),
        drive("ego", 100, 0, 9),
        drive("late", 700, 3, 9),
        ONRAMP,
        drive("last", 900, 7.5, 9),
        drive("parked", 50, 0, 9, speed=0),
        drive("hidden", 1100, 0, 9, kind="bicycle", gaps=((2.0, 3.0),)),
    ],
    ego="ego",
    to_predict=("late",),
    history_ends=1.0,
)
IDS = [track.id for track in LOG.tracks]
PLAIN = {"action": "continuous", "sensors": ["ego"], "tracks": LOG}


@cache
def make(take_over="all", **changes):
    return jaxsim.make("straight", replay={"take_over": take_over}, **PLAIN | changes)


def list_cast(env):
    tables = jax.device_get(env.model.get_part("replay").tables)
    cast = []
    for track in tables.recordings.given[0]:
        cast.append([])
        while track >= 0:
            cast[-1].append(IDS[track])
            track = tables.tracks.next[track]
    return cast


@cache
def play():
    """Two worlds for 120 steps, with an agent to spare."""
    batch = jaxsim.VecEnv(make(num_agents=6), 2)

    def step(now, _):
        return batch.step(now[0], batch.recorded_action(now[0])), now

    states, steps = jax.lax.scan(step, batch.reset(KEY), length=120)[1]
    return jax.tree.map(lambda x: np.asarray(x[:, 0]), (states.replace(key=None), steps))


def test_every_moving_vehicle_has_an_agent_and_the_recording_car_is_first():
    assert list_cast(make()) == [["ego"], ["late"], ["short"], ["onramp"], ["last"]]
    assert list_cast(make("sdc")) == [["ego"]]
    assert list_cast(make("predicted")) == [["late"]]


def test_with_few_agents_one_goes_on_to_a_later_track_and_the_rest_are_replayed():
    env = make(num_agents=3)
    assert list_cast(env) == [["ego"], ["late"], ["short", "last"]]
    assert env.num_traffic == 3


def test_a_late_recording_car_passes_over_nobody():
    log = Recording(LOG.tracks, ego="onramp")
    assert list_cast(make(tracks=log, num_agents=2))[:2] == [["ego"], ["onramp"]]
    assert list_cast(make(tracks=log, num_agents=1)) == [["onramp"]]


def test_a_map_with_nobody_to_drive_is_never_drawn():
    empty = Recording([drive("parked", 50, 0, 9, speed=0)])
    env = jaxsim.make(
        ["straight"] * 2, replay={"take_over": "all"}, **PLAIN | {"tracks": [empty, LOG]}
    )
    assert (jaxsim.VecEnv(env, 16).reset(KEY)[0].map == 1).all()


def test_each_agent_starts_when_its_track_reaches_the_road_and_a_spare_one_never():
    states, steps = play()
    episode = slice(90)
    assert [np.flatnonzero(x).tolist() for x in steps.first[episode].T] == [
        *([0], [30], [0], [20], [75]),
        [],
    ]
    assert not steps.active[:, 5].any()
    for agent, (tick, x) in enumerate([(0, 100), (30, 700), (0, 500), (20, 320), (75, 900)]):
        assert states.agents.x[tick, agent] == pytest.approx(x)
        assert states.agents.speed[tick, agent] >= SPEED - 1e-3
    assert steps.events.reached_goal[:92].sum(axis=0).tolist() == [1, 1, 1, 1, 1, 0]


def test_a_vehicle_is_replayed_until_its_agent_starts_and_is_absent_in_a_gap():
    states, _ = play()
    present = states.vehicles.present[:88, 6:]

    def find_ticks(id):
        return np.flatnonzero((present & (states.replay.shown[:88] == IDS.index(id))).any(axis=1))

    assert find_ticks("onramp").tolist() == list(range(20))
    assert find_ticks("hidden").tolist() == [*range(21), *range(30, 88)]
    assert not len(find_ticks("ego"))


def test_a_world_restarts_only_once_no_agent_is_still_to_come():
    states, steps = play()
    (restart,) = np.flatnonzero(np.diff(states.tick) < 0) + 1
    assert restart == np.flatnonzero(steps.terminated[:95].any(axis=1))[-1] + 1
    assert steps.first[restart].tolist() == [True, False, True, False, False, False]
    alone = states.replace(vehicles=jax.tree.map(np.zeros_like, states.vehicles))
    assert alone.done[:80].tolist() == [False] * 75 + [True] * 5


def test_an_agent_waits_while_another_is_in_its_place():
    env = make(num_agents=6)
    state, _ = env.reset(KEY)
    state = env.place(state, 0, x=700.0, speed=0.0).replace(tick=jnp.int32(29))
    entered = []
    for _ in range(10):
        state, ts = env.step(state, np.zeros((6, 2), np.float32))
        entered.append(bool(ts.first[1]))
    # Two boxes of 4 m, and 1 m to spare, are clear after 5 m.
    assert entered.index(True) in (5, 6)
    assert state.agents.x[1] - state.agents.x[0] > 5


def test_a_rollout_is_saved_as_tracks_under_their_own_ids(tmp_path):
    states, _ = play()
    first = jax.tree.map(lambda x: x[:85], states)
    viz.save_replay(viz.Rollout(make(num_agents=6), first), tmp_path / "tracks.csv")
    found = {
        track.id.partition("#")[0]: track
        for track in read_recording(tmp_path / "tracks.csv").tracks
    }
    assert found.keys() == set(IDS)
    assert found["late"].time[0] == pytest.approx(3)
    assert found["late"].x == pytest.approx(700 + SPEED * (found["late"].time - 3), abs=0.05)
    assert found["hidden"].kind == "bicycle"


def test_realism_measures_a_driver_that_falls_behind_by_a_closed_form():
    log = Recording([drive("a", 100, 0, 4), drive("b", 300, 1, 5)])
    env = jaxsim.make("straight", replay={"take_over": "all"}, **PLAIN | {"tracks": log})
    braking = -1 / float(env.params.vehicle["max_braking"][0])  # 1 m/s²

    def slow_down(state, ts, key):
        return jnp.tile(jnp.array([braking, 0.0], jnp.float32), (2, 1))

    found = training.measure_realism(env, slow_down, rollouts=2, episodes=1)
    behind = (np.arange(1, 41) / 10) ** 2 / 2
    assert found["tracks"] == 2
    assert found["fde"] == pytest.approx(8, rel=0.03)
    assert found["ade"] == pytest.approx(behind.mean(), rel=0.05)
    assert found["min_ade"] == pytest.approx(found["ade"])
    assert found["acceleration_distance"] == pytest.approx(1, abs=0.02)
    assert found["speed_distance"] == pytest.approx(2.05, abs=0.05)
    assert found["yaw_rate_distance"] < 0.005
    assert found["at_fault_collision_rate"] == 0


@pytest.mark.long
def test_one_who_is_run_into_is_not_at_fault_and_each_route_has_its_own_cost():
    def brake(state, ts, key):
        return jnp.array([[-1.0, 0.0]], jnp.float32)

    log = Recording([drive("a", 100, 0, 4), drive("b", 90, 0, 4, kind="bicycle")])
    env = jaxsim.make("straight", replay={"take_over": "all"}, **PLAIN | {"tracks": log})
    assert (
        training.measure_realism(env, brake, rollouts=1, episodes=1)["at_fault_collision_rate"] == 0
    )
    # It stops in v² / 2a = 6.25 m, of 40 m and then of 80 m.
    log = Recording([drive("a", 100, 0, 4), drive("b", 300, 10, 18)])
    env = jaxsim.make(
        "straight", replay={"take_over": "all"}, num_agents=1, **PLAIN | {"tracks": log}
    )
    scores = training.evaluate(env, brake, episodes=1)
    assert scores["episodes"] == 2
    assert scores["route_cost"] == pytest.approx(1 - (6.25 / 40 + 6.25 / 80) / 2, abs=0.02)


def test_the_distance_between_histograms_is_wassersteins():
    from scipy.stats import wasserstein_distance

    scales, random = realism.FEATURES.values(), np.random.default_rng(0)
    samples = [[x.low + (x.high - x.low) * random.beta(a, 3, 500) for x in scales] for a in (2, 5)]
    counts = [
        np.array(
            [np.histogram(v, realism.BINS, x[:2])[0] for v, x in zip(own, scales, strict=True)]
        )
        for own in samples
    ]
    expected = list(map(wasserstein_distance, *samples))
    assert realism.compare_histograms(*counts) == pytest.approx(expected, rel=2e-3)


def test_a_height_tells_the_levels_of_an_overpass_apart():
    def lane(id, start, end, height):
        line = np.linspace(start, end, 11)
        return Lane(id=id, road=id, centreline=line, widths=3.5, speed_limit=14, heights=height)

    graph = LaneGraph((lane("low", (-60, 0), (60, 0), 0.0), lane("high", (0, -60), (0, 60), 7.0)))
    walkers = [
        drive(id, 0, 0, 1, speed=0, kind="pedestrian", z=np.full(11, z), length=0.5, width=0.5)
        for id, z in (("under", 0.9), ("over", 7.9))
    ]
    cars = [drive("car", -5, 0, 1, z=np.full(11, 0.8))]
    env = jaxsim.make(graph, tracks=Recording([*cars, *walkers]), replay={"take_over": "none"})
    decks = np.asarray(env.model.get_part("replay").tables.points.deck).reshape(3, 11)[:, 5]
    assert decks[0] == decks[1] != decks[2]


def test_a_forecast_knows_nothing_of_the_future():
    swerving = drive("swerving", 0, 0, 9)
    swerving.y[11:] = 50
    found = forecast(Recording([swerving, *LOG.tracks], history_ends=1.0), 8)
    assert [x.id for x in found.tracks] == [
        "swerving",
        "short",
        "ego",
        "onramp",
        "parked",
        "hidden",
    ]
    assert found.tracks[0].time.tolist() == [1, 9]
    assert found.tracks[0].x == pytest.approx([10, 90])
    assert found.tracks[0].y.tolist() == [0, 0]
    assert found.tracks[1].x == pytest.approx([510, 590])


def test_a_turn_is_counted_by_the_change_of_heading():
    bends = [drive(str(n), 0, 0, 9) for n in range(3)]
    for track, last in zip(bends, (0.7, -0.9, 3.5), strict=True):
        track.heading[:] = (np.linspace(3, 3 + last, 91) + np.pi) % (2 * np.pi) - np.pi
    assert facts.count_turns(Recording(bends)) == 2


def test_stretches_hold_every_sample_and_a_long_recording_needs_few_agents():
    log = Recording([drive(str(n), 0, n, n + 4) for n in range(200)])
    stretches = list(cut_stretches(log, 20))
    assert [x.begin for x in stretches] == list(range(0, 200, 20))
    samples = {(x.id, t) for one in stretches for x in one.tracks for t in x.time}
    assert samples == {(x.id, t) for x in log.tracks for t in x.time}
    assert facts.count_agents(log) == 11
    env = jaxsim.make("straight", replay={"take_over": "all"}, **PLAIN | {"tracks": log})
    assert (env.model.get_part("replay").tables.schedule < 0).all()


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: make(respawn=True), 'respawn needs take_over = "any"'),
        (lambda: jaxsim.VecEnv(make(), 2, respawn=True), "start only on their tracks"),
        (lambda: make().reset(KEY, {"track": 0}), "these agents have their tracks"),
        (lambda: make("sdc", tracks=Recording(LOG.tracks)), "names no recording car"),
        (lambda: jaxsim.make("loop", scenes={"limit": 2}), "chooses among driving logs"),
        (lambda: Recording(LOG.tracks, ego="nobody"), "unknown track 'nobody'"),
        (lambda: drive("a", 0, 0, 1, gaps=(1.0,)), "each gap is a pair"),
        (lambda: training.evaluate_scenes(make(), "random"), "needs driving logs"),
        (lambda: training.measure_realism(jaxsim.make("loop"), "random"), "recorded tracks"),
    ],
)
def test_what_cannot_be_is_refused(call, cause):
    with pytest.raises(InputError, match=cause):
        call()
