"""One long run on many maps, which shares one compiled step, judged in several ways."""

from functools import cache

import jax
import numpy as np
import pytest

import jaxsim
from benchmarks.validation import audit
from jaxsim.vehicles import KINDS
from tests import support
from tests.support import KEY

BUILTIN = ["highway", "merge", "intersection", "signals", "roundabout", "platoon", "town"]
NETS = ["cross_allway_stop", "highway_merge_exit_zipper", "cross_4lane_signals"]
CARS, SECONDS = 16, 300


@cache
def run():
    """The graph, audit and whole track of each map, by name; and the waits in "signals"."""
    nets = {x: support.SUMO / f"small/{x}.net.xml" for x in NETS if support.NETS}
    maps = dict(zip(BUILTIN, BUILTIN, strict=True)) | nets
    env = jaxsim.make("town", map=list(maps.values()), num_agents=0, num_traffic=CARS, sensors=[])
    names = [*maps, "half"]
    batch = jaxsim.VecEnv(env, len(names))
    cars_only = np.float32([name not in nets for name in names])  # the nets are tight for a bus
    mix = {kind: share * cars_only for kind, share in env.params.mix.items() if kind != "car"}
    density = [1.0] * len(maps) + [0.5]
    batch = batch.replace(params=env.params.replace(density=density, mix=jax.device_get(mix)))
    state, _ = batch.reset(KEY, {"map": np.arange(len(names)) % len(maps)})
    states, pieces = zip(*audit.recordings(batch, state, SECONDS), strict=True)
    firsts = np.cumsum([0, *(len(graph.lanes) for graph in env.road.graphs)])
    found = {}
    for world, name in enumerate(names):
        map = world % len(maps)
        judged = audit.Audit(env.road.graphs[map], firsts[map], env.dt)
        for piece in pieces:
            judged.add(piece[world])
        track = {k: np.concatenate([x[world][k][1:] for x in pieces]) for k in pieces[0][world]}
        found[name] = judged, track | {"lane": track["lane"] - firsts[map]}
    return found, np.asarray(states[-1].drivers.waited)[names.index("signals")]


def one(name):
    if name not in run()[0]:
        pytest.skip("../shared/maps is absent")
    return run()[0][name]


def on_road(judged, track, *roads):
    lanes = [i for i, lane in enumerate(judged.graph.lanes) if lane.road in roads]
    return np.isin(track["lane"], lanes) & track["active"] & (track["kind"] < 5)


@pytest.mark.parametrize("name", BUILTIN + NETS)
def test_no_collision_no_red_light_no_gridlock_and_no_sliding(name):
    judged, track = one(name)
    assert judged.km > 10
    assert not judged.collisions
    assert not judged.red_lights
    assert judged.longest_stand < 100
    assert judged.signals_passed > 30 or not judged.graph.signals
    assert judged.worst_jump < 0.02
    assert judged.worst_slip < 0.6
    assert track["active"][:, :CARS].mean() > 0.93  # those that leave come back


def test_the_audit_finds_an_overlap_and_a_red_light():
    judged, track = one("signals")
    bad = {name: values.copy() for name, values in track.items()}
    bad["lane"] += judged.first_lane
    bad["x"][100, 0], bad["y"][100, 0] = bad["x"][100, 1], bad["y"][100, 1] + 0.5
    bad["phase"][:] = next(
        i for i, x in enumerate(judged.graph.signals[0].phases) if set(x.state) == {"r"}
    )
    again = audit.Audit(judged.graph, judged.first_lane, judged.dt)
    again.add(bad)
    assert (100, 0, 1) in again.collisions
    assert len(again.red_lights) == again.signals_passed > 30


def test_density_is_a_param():
    assert one("half")[1]["active"][:, :CARS].sum(axis=1).max() == CARS // 2


def test_the_minor_road_waits_and_the_major_road_flows():
    judged, track = one("intersection")
    major, minor = (on_road(judged, track, *x) for x in (("-east", "-west"), ("-north", "-south")))
    standing = track["speed"] < 0.5
    assert standing[minor].mean() > 2 * standing[major].mean()
    assert standing[minor].mean() > 0.1


def test_the_ring_flows_and_the_entries_wait():
    judged, track = one("roundabout")
    ring = (np.hypot(track["x"], track["y"]) < 23) & track["active"]
    entries = on_road(judged, track, "-east", "-west", "-north", "-south")
    standing = track["speed"] < 0.5
    assert standing[ring].mean() < 0.02
    assert standing[entries].mean() > 0.05


def test_everyone_halts_at_an_all_way_stop():
    judged, track = one("cross_allway_stop")
    inside = np.array([x.junction is not None for x in judged.graph.lanes])[track["lane"].clip(0)]
    steps, rows = np.nonzero(inside[1:] & ~inside[:-1] & track["active"][1:] & track["active"][:-1])
    slowest = [
        track["speed"][t - 150 : t, row].min()
        for t, row in zip(steps, rows, strict=True)
        if t > 150
    ]
    assert len(slowest) > 40
    assert max(slowest) < 0.15


def test_lane_changes_take_time_and_faster_cars_overtake():
    judged, track = one("highway")
    same = (
        track["active"][1:] & (np.diff(track["turn_seed"], axis=0) == 0) & (track["kind"][1:] < 5)
    )
    changes = same & (np.diff(track["lane"], axis=0) != 0)
    assert changes.sum() > 20
    assert judged.worst_slip < 0.4
    speed = [track["speed"][(track["lane"] == lane) & track["active"]].mean() for lane in (0, 2)]
    assert speed[1] > speed[0] + 2
    straight = same & (track["x"][1:] < 190) & (track["x"][:-1] < 190)
    assert 0.05 < np.abs(np.diff(track["y"], axis=0))[straight].max() < 0.16  # 2 s or more to cross


def test_cars_from_the_ramp_join_the_motorway():
    judged, track = one("merge")
    came, went = (set(track["turn_seed"][on_road(judged, track, x)]) for x in ("ramp", "onward"))
    assert len(came) > 20
    assert len(came - went) < 8


def test_each_kind_has_its_own_size_and_top_speed():
    track = {
        k: np.concatenate([x[k].ravel() for _, x in run()[0].values()])
        for k in ("kind", "length", "speed", "active")
    }
    for kind, length, top in (
        ("car", 4.6, 34),
        ("truck", 8, 25),
        ("bus", 12, 25),
        ("motorcycle", 2.2, 34),
        ("bicycle", 1.7, 6),
    ):
        own = track["active"] & (track["kind"] == KINDS.index(kind))
        np.testing.assert_allclose(track["length"][own], length, atol=1e-5)
        assert 0.5 * top < track["speed"][own].max() <= top + 0.01


def test_a_pedestrians_waits_do_not_add_up_to_a_gridlock():
    """If they did, it would edge past standing cars, and walk into them."""
    assert 0 < run()[1][CARS:].max() < 60


def test_pedestrians_cross_on_green_and_only_where_there_are_crossings():
    judged, track = one("signals")
    graph, place = judged.graph, (track["x"] + 1j * track["y"])[:, CARS:]
    crossed = 0
    for crossing in graph.crossings:
        start, end = complex(*crossing.start), complex(*crossing.end)
        along = (place - start) / (end - start)
        on_it = (np.abs(along.imag) * abs(end - start) < crossing.width / 2) & (
            np.abs(along.real - 0.5) < 0.5
        )
        for step in np.nonzero(on_it[1:] & ~on_it[:-1])[0]:
            crossed += 1
            assert graph.signals[0].phases[track["phase"][step, 0]].state[crossing.link] == "G"
    assert crossed > 12
    assert np.abs(np.diff(place, axis=0)).max() < 0.17
    assert not one("highway")[1]["active"][:, CARS:].any()
