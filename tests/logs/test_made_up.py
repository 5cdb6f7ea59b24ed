"""Made-up scenes are of Waymo's size, and their drivers behave."""

from functools import cache

import numpy as np
import pytest
import shapely
from scipy.spatial import KDTree

from jaxsim.errors import InputError
from jaxsim.logs.made_up import make_scene
from tests.support import boxes

get_scene = cache(make_scene)
each_scene = pytest.mark.parametrize(
    ("seed", "small"), [(0, False), (1, False), (2, False), (3, False), (0, True), (1, True)]
)


def vehicles_of(scene):
    return [x for x in scene.recording.tracks if x.kind != "pedestrian"]


def gather(tracks, name):
    return np.concatenate([np.broadcast_to(getattr(x, name), x.time.shape) for x in tracks])


def boxes_of(tracks, shift=0.0):
    rest = (gather(tracks, name) for name in ("y", "heading", "length", "width"))
    return boxes(gather(tracks, "x") + shift, *rest)


def test_a_seed_gives_one_scene():
    again, first = make_scene(0), get_scene(0, small=False)
    assert np.array_equal(gather(again.recording.tracks, "x"), gather(first.recording.tracks, "x"))


def test_scenes_are_as_large_as_waymos_sample():
    scenes = [get_scene(seed, small=False) for seed in range(4)]
    metres = [sum(shapely.LineString(x.centre).length for x in s.map.lanes) for s in scenes]
    moving = [
        sum(np.hypot(np.ptp(x.x), np.ptp(x.y)) > 2 for x in s.recording.tracks if x.kind == "car")
        for s in scenes
    ]
    assert np.mean([len(x.map.lanes) for x in scenes]) == pytest.approx(199, rel=0.1)
    assert np.mean(metres) == pytest.approx(4915, rel=0.1)
    assert np.mean(moving) == pytest.approx(40, rel=0.15)
    assert {len(x.recording.tracks) for x in scenes} == {83}
    assert len({round(x, 2) for x in metres}) == 4


@each_scene
def test_no_one_touches_anyone(seed, small):
    tracks = get_scene(seed, small=small).recording.tracks
    apart_in_time = boxes_of(tracks, shift=1e4 * gather(tracks, "time"))
    one, other = shapely.STRtree(apart_in_time).query(apart_in_time, "intersects")
    assert np.array_equal(one, other)


@each_scene
def test_vehicles_stay_on_the_left_of_every_kerb(seed, small):
    scene = get_scene(seed, small=small)
    kerbs = [x[:, :2] for x in scene.map.road_edges]
    lines = shapely.MultiLineString(kerbs)
    shapely.prepare(lines)
    assert not shapely.intersects(lines, boxes_of(vehicles_of(scene))).any()
    starts = np.concatenate([x[:-1] for x in kerbs])
    steps = np.concatenate([np.diff(x, axis=0) for x in kerbs])
    at = np.c_[gather(vehicles_of(scene), "x"), gather(vehicles_of(scene), "y")]
    nearest = KDTree(starts).query(at)[1]
    assert (((at - starts[nearest]) @ [1, 1j] / (steps[nearest] @ [1, 1j])).imag > 0).all()


@each_scene
def test_vehicles_move_smoothly_and_where_they_point(seed, small):
    for track in vehicles_of(get_scene(seed, small=small)):
        velocity = np.diff(track.x + 1j * track.y) / 0.1
        velocity[np.diff(track.time) > 0.15] = np.nan
        slip = np.angle(velocity * np.exp(-1j * track.heading[1:]))[np.abs(velocity) > 1]
        assert not (np.abs(np.diff(velocity)) / 0.1 > 7).any()
        assert np.abs(slip).max(initial=0) < 0.1


def test_vehicles_pass_a_light_on_green_and_never_on_red():
    passed = ""
    for scene in (get_scene(seed, small=False) for seed in range(4)):
        lanes = {x.id: x.centre[:2, :2] @ [1, 1j] for x in scene.map.lanes}
        for light in scene.map.lights:
            start, on = lanes[light.lane]
            for track in vehicles_of(scene):
                nose = track.x + 1j * track.y + track.length / 2 * np.exp(1j * track.heading)
                seen = (nose - start) * abs(on - start) / (on - start)
                over = (np.diff(np.sign(seen.real)) > 0) & (np.abs(seen[1:]) < 2)
                passed += "".join(light.letters[round(x * 10)] for x in track.time[1:][over])
    assert "G" in passed
    assert "r" not in passed


def test_a_seed_is_a_whole_number():
    with pytest.raises(InputError, match="whole number from 0, not -1"):
        make_scene(-1)
