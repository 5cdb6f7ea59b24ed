"""Actions and triggers against closed forms. One script holds many, since compiling is slow."""

from functools import cache
from types import SimpleNamespace

import jax
import numpy as np
import pytest
import shapely

import jaxsim
from jaxsim import training

DT, LANE = 0.1, 3.5


def on_road(at, lane=1, **more):
    return {"road": "road", "at": at, "lane": lane, **more}


def play(source, script, seconds, **keys):
    """Returns each actor's track, in the map's coordinates, with nobody but the script driving."""
    env = jaxsim.make(source, script=script, max_steps=round(seconds / DT), **keys)
    rollout = training.record(env, "script")
    cars, origin = rollout.states.vehicles, env.road.origin
    tracks = {"rollout": rollout, "env": env}
    for row, name in env.model.get_part("script").name_rows(env.model.layout).items():
        own = SimpleNamespace(**{key: x[:, row] for key, x in vars(cars).items() if x is not None})
        own.x, own.y = own.x + origin[0], own.y + origin[1]
        tracks[name] = own
    return SimpleNamespace(**tracks)


def first(flags):
    return np.flatnonzero(flags)[0] * DT


@cache
def motorway():
    actors = {
        "ego": {"start": on_road(50), "speed": 20},
        "slow": {"start": {"beside": "ego", "lane": 1, "ahead": 60}, "speed": "speed(ego) - 10"},
        "braker": {"start": on_road(500, 0), "speed": 20},
        "follower": {"start": on_road(440, 0), "speed": 15, "do": {"keep": 12, "behind": "braker"}},
        "walker": {"kind": "pedestrian", "start": {"x": 250, "y": -12, "heading": "pi / 2"}},
        "cyclist": {"kind": "bicycle", "start": on_road(900, 0)},
        "cone": {"kind": "obstacle"},
        "verge": {"start": {"beside": "ego", "lane": -2, "ahead": 650}, "speed": 5},
        "moved": {"start": {"beside": "verge", "ahead": 20}, "speed": 5},
    }
    arrival = {"arrive": {"x": 250, "y": 0}, "with_actor": "ego", "at": on_road(250), "speed": 2}
    legs = {"path": [{"x": 930, "y": -3.5}, {"x": 930, "y": 16.5}], "times": [5, 9]}
    shift = {"offset": 0.5, "seconds": 1}
    events = [
        {
            "name": "cut",
            "actor": "slow",
            "when": "ahead(ego, slow) < 30",
            "do": {"lane": -1, "rate": 2},
        },
        {"actor": "slow", "when": "delay(finished(cut), 1.5)", "do": {"offset": 1, "metres": 20}},
        {"actor": "braker", "when": False, "do": arrival},
        {"actor": "verge", "when": "time > 1", "until": "time < 0.5", "do": shift},
        {"actor": "moved", "do": {"path": [on_road(1200)]}},
        {"actor": "moved", "when": "time >= 1", "do": {"place": on_road(1700)}},
        {"actor": "braker", "when": "time >= 6", "do": {"speed": 4, "rate": 4, "shape": "cubic"}},
        {"actor": "walker", "do": arrival | {"steady": 4}},
        {"actor": "cyclist", "do": legs},
        {"actor": "cone", "when": "ttc(ego, slow) < 2", "do": {"place": on_road(40)}},
        {"actor": "cone", "when": "rising(time > 7)", "do": {"place": on_road(1500)}},
        {"actor": "cone", "when": "falling(ahead(ego, mark) > 0)", "do": {"remove": True}},
    ]
    script = {"actors": actors, "events": events, "places": {"mark": on_road(300)}}
    return play("straight", script | {"stop": "travelled(ego) >= 400"}, 30)


def test_actors_start_on_lanes_and_beside_one_another():
    run = motorway()
    assert (run.ego.x[0], run.ego.y[0]) == pytest.approx((50, 0), abs=1e-3)
    assert (run.slow.x[0], run.slow.y[0], run.slow.speed[0]) == pytest.approx(
        (110, LANE, 10), abs=1e-3
    )
    assert (run.braker.y[0], run.cyclist.length[0]) == pytest.approx((-LANE, 1.7), abs=1e-3)


def test_the_script_ends_the_episode_and_nothing_else_does():
    run = motorway()
    assert run.rollout.steps.events.collision.any()
    np.testing.assert_allclose(run.ego.x, 50 + 20 * DT * np.arange(201), atol=2e-3)


def test_a_lane_change_is_a_half_cosine_with_the_peak_speed_that_it_asks_for():
    slow, time = motorway().slow, np.arange(60) * DT
    start, duration = np.ceil((60 - 4.6 - 30) / 10 / DT) * DT, np.pi * LANE / (2 * 2)
    share = np.clip((time - start) / duration, 0, 1)
    np.testing.assert_allclose(slow.y[:60], LANE * (1 + np.cos(np.pi * share)) / 2, atol=2e-3)
    assert slow.heading.min() == pytest.approx(-np.arcsin(2 / 10), abs=2e-3)
    np.testing.assert_allclose(np.hypot(np.diff(slow.x), np.diff(slow.y))[:60], 10 * DT, atol=1e-3)


def test_an_event_waits_for_another_and_a_change_by_distance_takes_that_far():
    slow = motorway().slow
    ends = np.ceil((2.6 + np.pi * LANE / 4) / DT) * DT
    assert first((np.arange(len(slow.y)) > 60) & (slow.y > 1e-3)) == pytest.approx(ends + 1.5 + DT)
    assert first((np.arange(len(slow.y)) > 60) & (slow.y > 0.9999)) == pytest.approx(ends + 1.5 + 2)


def test_a_change_of_speed_peaks_at_its_rate():
    braker = motorway().braker
    assert first(braker.speed < 20) == pytest.approx(6 + DT)
    assert first(braker.speed <= 4.0001) == pytest.approx(6 + 1.5 * 16 / 4)
    assert braker.acceleration.min() == pytest.approx(-4, abs=0.01)
    np.testing.assert_allclose(np.diff(braker.x), braker.speed[1:] * DT, atol=1e-3)


def test_a_lane_past_the_last_is_a_lane_to_be_beside_and_to_move_in():
    run = motorway()
    assert (run.verge.y[0], run.moved.y[0]) == pytest.approx((-2 * LANE, -2 * LANE), abs=1e-3)
    assert run.verge.y[-1] == pytest.approx(0.5 - 2 * LANE, abs=1e-3)


def test_a_new_place_ends_a_path():
    moved = motorway().moved
    assert (moved.x[110], moved.y[110]) == pytest.approx((1750, 0), abs=0.01)


def test_a_follower_gets_to_its_distance_within_a_cars_limits():
    run = motorway()
    gap = run.braker.x - run.follower.x - 4.6
    assert gap[-1] == pytest.approx(12, abs=0.05)
    assert gap.min() > 2
    assert -8.01 < run.follower.acceleration.min() < run.follower.acceleration.max() < 3.01


def test_a_pedestrian_arrives_with_the_ego_and_walks_the_last_metres_steadily():
    walker = motorway().walker
    assert (walker.x[100], walker.y[100]) == pytest.approx((250, 0), abs=0.15)
    np.testing.assert_allclose(walker.speed[81:120], 2, atol=0.05)
    assert walker.speed.min() >= 0
    assert np.abs(walker.acceleration).max() < 1


def test_a_path_keeps_its_times():
    cyclist = motorway().cyclist
    wanted = [(915, -3.5), (930, -3.5), (930, 6.5), (930, 16.5), (930, 21.5)]
    np.testing.assert_allclose(
        np.c_[cyclist.x, cyclist.y][[25, 50, 70, 90, 100]], wanted, atol=0.01
    )


def test_triggers_on_time_to_collision_edges_and_places():
    run = motorway()
    cone, ego, slow = run.cone, run.ego, run.slow

    def box(car, step, ahead):
        shape = shapely.affinity.rotate(
            shapely.box(-2.3, -0.9, 2.3, 0.9), car.heading[step], use_radians=True
        )
        moved = car.speed[step] * ahead * np.exp(1j * car.heading[step])
        return shapely.affinity.translate(shape, car.x[step] + moved.real, car.y[step] + moved.imag)

    times = np.arange(0, 2, 0.02)
    due = next(
        n for n in range(30, 60) if any(box(ego, n, t).intersects(box(slow, n, t)) for t in times)
    )
    assert first(cone.present) == pytest.approx((due + 1) * DT)
    assert first(cone.x > 1400) == pytest.approx(7.2)
    assert np.flatnonzero(cone.present)[-1] == np.ceil((300 - 50 - 2.3) / 2)


def test_a_teleport_past_the_ego_hits_nothing():
    run = motorway()
    assert (run.cone.x[71], run.cone.x[72]) == pytest.approx((40, 1500), abs=0.01)
    assert not run.rollout.steps.events.collision[72, 0]


def test_a_tracks_file_names_the_actors_and_reads_back(tmp_path):
    jaxsim.viz.save_replay(motorway().rollout, tmp_path / "tracks.csv")
    with pytest.warns(UserWarning, match="split into a track"):  # at the cone's teleport
        tracks = {x.id: x for x in jaxsim.maps.read_recording(tmp_path / "tracks.csv").tracks}
    assert {name: x.kind for name, x in tracks.items() if x.kind != "car"} == {
        "walker": "pedestrian",
        "cyclist": "bicycle",
        "cone": "obstacle",
        "cone#2": "obstacle",
    }
    np.testing.assert_allclose(tracks["slow"].y, motorway().slow.y, atol=1e-3)


@pytest.mark.long
@pytest.mark.parametrize("left_hand", [False, True], ids=["right", "left"])
def test_actors_follow_lanes_and_routes_through_a_junction(left_hand):
    builder = jaxsim.RoadBuilder(left_hand=left_hand)
    for name, heading in (
        ("east", 0),
        ("north", np.pi / 2),
        ("west", np.pi),
        ("south", -np.pi / 2),
    ):
        start = (16 * np.cos(heading), 16 * np.sin(heading))
        builder.road(name, start, heading, lanes=2, opposite_lanes=2).straight(20).arc(40, 1.0)
    arms = ["east", "north", "west", "south"]
    builder.junction("centre", [f"-{x}" for x in arms], arms)
    graph, turn = builder.build(), "east" if left_hand else "west"
    actors = {
        "ego": {"start": {"road": "-south", "at": 5, "lane": 1}, "speed": 8, "do": {"route": turn}},
        "straight": {"start": {"road": "-west", "at": 5}, "speed": 8},
        "beyond": {"start": {"beside": "ego", "ahead": 100}},
        "back": {"start": {"road": "north", "at": 50}, "speed": -5},
        "weaver": {"start": {"road": "-east", "at": 5}, "speed": 2},
    }
    side = -1 if left_hand else 1
    weave = [{"offset": side, "seconds": 1}]
    events = [{"actor": "weaver", "when": "time >= 1", "until": "time >= 1.5", "do": weave}]
    again = {"actor": "beyond", "when": "changed(time % 2 < 1)", "times": 3}
    events.append(again | {"do": {"speed": "speed(beyond) + 0.001"}})
    run = play(graph, {"actors": actors, "events": events}, 14, mission={"goal": "none"})
    centres = shapely.MultiLineString([lane.centreline for lane in graph.lanes])
    for car in (run.ego, run.straight, run.back):
        assert shapely.distance(centres, shapely.points(car.x, car.y)).max() < 0.05
        np.testing.assert_allclose(
            np.hypot(np.diff(car.x), np.diff(car.y)), abs(car.speed[0]) * DT, rtol=0.02
        )
    ids = run.env.road.lane_ids
    assert (ids[run.ego.lane[-1]], ids[run.straight.lane[-1]]) == (f"{turn}_1", "east_0")
    apart = np.hypot(run.ego.x - run.beyond.x[0], run.ego.y - run.beyond.y[0])
    assert apart[round(100 / 8 / DT)] < 0.1
    assert run.weaver.offset[-1] == pytest.approx(side / 2, abs=0.03)
    assert run.beyond.speed[-1] == pytest.approx(0.003)


@pytest.mark.long
def test_past_the_end_of_its_route_an_actor_goes_as_one_with_none():
    start, goal = {"road": "east", "at": 5}, {"route": "west"}
    builder = jaxsim.RoadBuilder()
    builder.road("east", (0, 0)).straight(20).arc(10, np.pi)
    builder.road("west", (20, 20), np.pi).straight(20)
    builder.road("round", (0, 20), np.pi).arc(10, np.pi)
    builder.road("out", (0, 20), np.pi).straight(200)
    for pair in (("east", "west"), ("west", "round"), ("west", "out"), ("round", "east")):
        builder.connect(*pair)
    actors = {"ego": {"start": start, "speed": 10, "do": goal}}
    ego = play(builder.build(), {"actors": actors}, 15, mission={"goal": "none"}).ego
    assert (ego.x[-1], ego.y[-1]) == pytest.approx((35 + 10 * np.pi - 150, 20), abs=0.1)


@pytest.mark.long
def test_each_world_draws_its_own_values_or_is_given_them(lax_promotion):
    script = {
        "parameters": {
            "gap": [10, 40],
            "least": [10, 30],
            "kind": {"values": ["bus", "pedestrian"]},
        },
        "require": "gap > least",
        "actors": {"other": {"kind": "kind", "start": {"beside": "ego", "ahead": "gap"}}},
    }
    envs = jaxsim.VecEnv(jaxsim.make("loop", script=script), 256)
    reset = jax.jit(lambda envs: envs.reset(jax.random.key(0))[0])
    state = reset(envs)
    values, cars = state.parts["script"].values, state.vehicles
    assert (values["gap"] > values["least"]).all()
    assert (np.min(values["gap"]), np.max(values["gap"])) == pytest.approx((12, 40), abs=2)
    np.testing.assert_array_equal(cars.present[:, 1:], np.eye(2)[np.int32(values["kind"])])
    assert np.mean(values["kind"]) == pytest.approx(0.5, abs=0.1)
    chord = np.hypot(cars.x[:, 1] - cars.x[:, 0], cars.y[:, 1] - cars.y[:, 0])
    assert (chord < values["gap"] + 0.05).all()
    assert (chord > 0.85 * values["gap"]).all()

    gaps = np.linspace(31, 39, 256)
    given = envs.replace(params=envs.params.replace(script={"gap": np.c_[gaps, gaps]}))
    np.testing.assert_allclose(reset(given).parts["script"].values["gap"], gaps, rtol=1e-6)
