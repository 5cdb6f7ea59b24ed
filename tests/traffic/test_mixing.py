"""Traffic sources together. One env holds a map of each kind, so that its step compiles once."""

from functools import cache
from pathlib import Path

import jax
import numpy as np
import pytest

import jaxsim
from benchmarks.validation import mixed_traffic
from benchmarks.validation.audit import FIELDS, overlaps
from jaxsim.maps import Recording, Track
from jaxsim.scenario.reading import load_scenario
from tests.support import KEY, SUMO, needs_maps

FILES = Path(__file__).parents[1] / "maps" / "faults" / "sumo"
MAPS = ["straight", FILES / "nema.sumocfg", "signals", FILES / "speed_sign.sumocfg"]
STRAIGHT, NEMA, SIGNALS, LINE = range(4)
AGENTS, DRAWN, STEPS, SECONDS = 3, 6, 420, 30


def stream(y, speed, count, first=0.0, last=SECONDS):
    """Cars that come onto a straight road one after another, and heed nobody."""
    tracks = []
    for number in range(count):
        time = np.arange(first + 2.5 * number, last + 0.01, 0.5)
        x = 10 + speed * (time - time[0])
        pose = {"x": x, "y": np.full_like(x, y), "heading": np.zeros_like(x)}
        tracks.append(Track(id=f"{speed}/{number}", time=time, length=4.5, width=1.8, **pose))
    return Recording(tracks)


def lane_y(net):
    (graph,) = (road := jaxsim.load_map(net)).graphs
    return graph.lanes[0].centreline[0, 1] + road.origin[1]


@cache
def make():
    """`straight` has two recordings, and the last map has both demand and a recording."""
    recordings = [stream(0, 40, 8), stream(3.5, 25, 5, last=20)]
    beside_demand = stream(lane_y(FILES / "line.net.xml"), 5, 2, first=0)
    return jaxsim.make(
        MAPS,
        tracks=[recordings, [], [], beside_demand],
        traffic={"drawn": DRAWN, "clearance": 20},
        handover={"agents": 1, "zones": {"follow": 0, "radius": 120}},
        **{"num_agents": AGENTS, "num_pedestrians": 2, "respawn": True, "max_steps": 90},
        **{"action": "continuous", "sensors": []},
    )


@cache
def run():
    """States and time steps as `[steps, worlds, ...]`, with two worlds that start on each map."""

    @jax.jit
    def roll_out(batch):
        def step(state, _):
            state, ts = batch.step(state, batch.autopilot(state))
            return state, (state.replace(key=None, drivers=None), ts)

        start = jaxsim.Start(map=np.arange(8) % 4, recording=np.arange(8) // 4)
        return jax.lax.scan(step, batch.reset(KEY, start)[0], length=STEPS)[1]

    return jax.device_get(roll_out(jaxsim.VecEnv(make(), 8)))


def find_active(source):
    return run()[0].vehicles.active[..., make().model.layout.find_rows(source)]


@pytest.mark.parametrize(
    ("source", "maps"),
    [
        ("replay", {STRAIGHT, LINE}),
        ("demand", {NEMA, LINE}),
        ("drawn", {STRAIGHT, NEMA, SIGNALS, LINE}),
        ("pedestrians", {SIGNALS}),
    ],
)
@pytest.mark.long
def test_each_map_has_its_own_sources(source, maps):
    assert set(run()[0].map[find_active(source).any(axis=-1)].tolist()) == maps


def test_every_vehicle_stays_on_the_lanes_of_its_own_map():
    states, first = run()[0], np.asarray(make().road.tables.maps.first_lane)
    on_a_lane = states.vehicles.active & (states.vehicles.lane >= 0)
    of_lane = np.searchsorted(first, states.vehicles.lane, side="right") - 1
    assert (of_lane == states.map[..., None])[on_a_lane].all()


def test_each_demand_counts_only_its_own_departures():
    states = run()[0]
    due = states.demand.departed + states.demand.waiting
    assert not due[np.isin(states.map, (STRAIGHT, SIGNALS))].any()
    for number in (NEMA, LINE):
        ticks = np.asarray(jaxsim.make(MAPS[number]).model.get_part("demand").timetable.ticks[0])
        here = (states.map == number) & (states.tick > 0)
        assert due[here].max() > 3
        np.testing.assert_array_equal(due[here], (ticks <= states.tick[here][:, None]).sum(axis=1))
    assert states.demand.arrived[states.map == NEMA].max() > 0


def test_no_two_sources_ever_touch():
    vehicles = run()[0].vehicles
    for world in range(8):
        pairs = overlaps({name: getattr(vehicles, name)[:, world] for name in FIELDS})
        assert [pair for pair in pairs if pair[1] >= AGENTS] == []


def test_a_recorded_car_keeps_to_its_track_unless_it_has_to_react():
    states, rows = run()[0], make().model.layout.find_rows("replay")
    replay, cars = states.replay, jax.tree.map(lambda x: x[..., rows], states.vehicles)
    here = (replay.recording == 0)[..., None] & cars.active
    seconds = (replay.begin + states.tick)[..., None] / 10 - 2.5 * replay.shown
    np.testing.assert_allclose((cars.x - 10 - 40 * seconds)[here & ~replay.driven], 0, atol=0.01)
    assert (here & ~replay.driven).sum() > 100
    astray = np.hypot(cars.x - 10 - 40 * seconds, cars.y)  # behind or round the slower drawn cars
    assert astray[here & replay.driven].max() > 2


def test_a_world_draws_a_recording_and_restarts_when_that_runs_out():
    states, ts = run()
    assert states.replay.recording[0, [0, 4]].tolist() == [0, 1]
    for world, seconds in ((0, SECONDS), (4, 20)):
        end = np.flatnonzero(states.tick[:, world] == 0)[0] - 1
        assert states.replay.begin[end, world] + states.tick[end, world] == 10 * seconds
        assert ts.first[end + 1, world, :2].all()
    assert (np.diff(states.tick[:, [NEMA, SIGNALS]], axis=0) == 1).all()


def test_a_respawned_agent_takes_over_a_track_that_is_on_the_road():
    states, ts = run()
    anew = ts.first[..., :2] & ((states.tick > 0) & (states.replay.recording == 0))[..., None]
    step, world, agent = np.nonzero(anew & (states.replay.track[..., :2] >= 0))
    assert len(step) >= 1
    track, tick = states.replay.track[step, world, agent], (states.replay.begin + states.tick)
    expected = 10 + 40 * (tick[step, world] / 10 - 2.5 * track)
    np.testing.assert_allclose(states.vehicles.x[step, world, agent], expected, atol=0.01)
    shown = np.where(find_active("replay"), states.replay.shown, -2)
    assert not (shown[..., None] == states.replay.track[..., None, :]).any()


def test_a_zone_borrows_cars_from_every_source():
    borrowed, layout = run()[0].parts["handover"], make().model.layout
    for source in ("replay", "demand", "drawn"):
        assert np.isin(borrowed, layout.find_rows(source)).any(), source


def test_a_track_is_chosen_among_all_the_recordings_of_its_map():
    env = jaxsim.make("straight", tracks=[stream(0, 40, 3), stream(3.5, 25, 2)], sensors=[])
    assert env.track_ids == (("40/0", "40/1", "40/2", "25/0", "25/1"),)
    draw = jax.jit(jax.vmap(lambda key, track: env.reset(key, jaxsim.Start(track=track))[0]))
    states = draw(jax.random.split(KEY, 400), np.int32([4] * 10 + [-1] * 390))
    assert states.vehicles.speed[:10, 0] == pytest.approx(np.full(10, 25))
    assert np.mean(states.replay.recording[10:]) == pytest.approx(0.5, abs=0.08)
    with pytest.raises(jaxsim.InputError, match="no recording 2"):
        env.reset(KEY, {"recording": 2})


def test_num_traffic_is_drawn_only_on_the_maps_with_no_demand():
    env = jaxsim.make(MAPS[:2], num_traffic=40)
    assert env.model.get_part("drawn").wanted.tolist() == [40, 0]
    assert env.model.get_part("demand").count == 40
    assert jaxsim.make(MAPS[:2], num_traffic=0).num_traffic == 0


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"traffic": {"drawn": 3}}, "adds to a demand"),
        ({"map": MAPS[:2], "demand": FILES / "nema.rou.xml"}, "give each map as a .sumocfg"),
        ({"tracks": [stream(0, 40, 1)] * 2, "replay": {"take_over": "40/0"}}, r"Start\(track"),
    ],
)
def test_a_mix_that_means_nothing_is_named(settings, cause):
    with pytest.raises(jaxsim.InputError, match=cause):
        jaxsim.make("straight", **settings)


def test_a_mixed_scenario_keeps_its_meaning_when_it_is_stored(tmp_path):
    first = load_scenario(Path(__file__).parents[1] / "formats/v2/scenarios/mixed.toml", {})
    (path := tmp_path / "scenario.toml").write_text(first.as_toml())
    env = jaxsim.make(path)
    assert env.track_ids == (("7", "8", "7", "8"),)
    assert [name for name, *_ in env.model.layout.sources] == ["demand", "drawn", "replay"]
    assert env.model.get_part("drawn").count == 2


@needs_maps
@pytest.mark.slow
def test_on_us_101_no_drawn_car_touches_anyone():
    file = SUMO.parent / "commonroad" / "USA_US101-4_1_T-1.xml"
    settings = {"num_agents": 2, "num_traffic": 8, "respawn": True, "sensors": []}
    found = mixed_traffic.count(jaxsim.make(file, replay={"take_over": "any"}, **settings), 8, 400)
    assert [pair for pair in found.contacts if "drawn" in pair] == []
    assert found.drawn_km > 10
    assert found.respawns > 50
