"""A scene's map as a lane graph: its surface, lanes, rules and signals."""

import os
import shutil
from dataclasses import replace
from functools import cache
from pathlib import Path

import jax
import numpy as np
import pytest
import shapely

from jaxsim.errors import InputError
from jaxsim.logs.formats import read_scenes
from jaxsim.logs.made_up import make_scene
from jaxsim.logs.scene import LoggedLane, LoggedLight, MapFile, Neighbour, StopSign, VectorMap
from jaxsim.maps import read_map
from jaxsim.maps.formats.logged import build_scene_graph
from jaxsim.maps.formats.logged.lights import bridge_gaps
from jaxsim.maps.rules import LONGEST_PHASE
from jaxsim.reading.polyline import join_poses
from jaxsim.road.compiler import compile_tables
from jaxsim.road.compiler.cell_lists import Lists
from jaxsim.road.compiler.surface import get_drivable_area
from jaxsim.road.pieces import cut_edges
from jaxsim.road.tables import ROW

pytestmark = pytest.mark.filterwarnings("error")
SHARED = Path(__file__).resolve().parents[3] / "shared" / "logs"
SAMPLES = Path(os.environ.get("JAXSIM_LOG_SAMPLES", "/absent"))
ARMS = {"e": 1, "n": 1j, "w": -1, "s": -1j}


def line(*points, z=0.0):
    points = np.array(points, complex)
    return np.c_[points.real, points.imag, np.broadcast_to(z, len(points))]


def lane(id, *points, z=0.0, **more):
    return LoggedLane(id=id, centre=line(*points, z=z), **more)


def crossroads(side=1, **more):
    """Four arms of a lane each way, unlinked. Lane "sn" leads from the south arm to the north."""
    lanes = []
    for name, out in ARMS.items():
        aside = 2j * side * out
        lanes += [lane(f"{name}-in", 60 * out + aside, 10 * out + aside)]
        lanes += [lane(f"{name}-out", 10 * out - aside, 60 * out - aside)]
        for other, onward in ARMS.items():
            start, end = line(10 * out + aside, 10 * onward - 2j * side * onward)[:, :2]
            if other != name:
                points = join_poses(start, np.angle(-out), end, np.angle(onward))
                lanes.append(lane(name + other, *(points @ [1, 1j])))
    return VectorMap(lanes=tuple(lanes), **more)


def ways(graph):
    """The connections of a crossroads, named as its lanes across are."""
    return {graph.lanes[x.source].id[0] + graph.lanes[x.target].id[0]: x for x in graph.connections}


def yields_of(graph, name):
    named = ways(graph)
    return {key for key, x in named.items() if graph.connections.index(x) in named[name].yields_to}


def lit(side=1, **letters):
    lights = tuple(LoggedLight(lane=key, letters=x, step=0.1) for key, x in letters.items())
    return build_scene_graph(crossroads(side, lights=lights))


def shown(graph, name):
    way = ways(graph)[name]
    return "".join(phase.state[way.link] for phase in graph.signals[way.signal].phases)


def is_road(graph, *points):
    return shapely.contains_xy(get_drivable_area(graph), *line(*points)[:, :2].T).tolist()


def share_on_road(scene):
    moving = [
        x
        for x in scene.recording.tracks
        if x.kind == "car" and np.hypot(np.ptp(x.x), np.ptp(x.y)) > 3
    ]
    points = np.concatenate([x.x + 1j * x.y for x in moving])
    return np.mean(is_road(build_scene_graph(scene.map), *points))


@cache
def sample(name):
    if not (SAMPLES / name).exists():
        pytest.skip("JAXSIM_LOG_SAMPLES does not name a folder with this sample")
    return next(read_scenes(SAMPLES / name))


def test_a_town_that_is_cut_down_to_centre_lines_and_open_kerbs_gets_its_surface_back():
    town = read_map("town:3")
    box = shapely.Point(town.bounds.mean(axis=0)).buffer(110, cap_style="square")

    def clip(shape):
        parts = shapely.get_parts(shapely.line_merge(shape & box, directed=True))
        return [line(*(shapely.get_coordinates(x) @ [1, 1j])) for x in parts if x.length > 1]

    truth = get_drivable_area(town)
    edges = [x for ring in shapely.get_rings(shapely.get_parts(truth)) for x in clip(ring)]
    centres = [x for one in town.lanes for x in clip(shapely.LineString(one.centreline))]
    lanes = tuple(LoggedLane(id=str(n), centre=x) for n, x in enumerate(centres))
    found = get_drivable_area(build_scene_graph(VectorMap(lanes=lanes, road_edges=tuple(edges))))
    wrong = found.symmetric_difference(truth) & box.buffer(-5)
    assert wrong.buffer(-0.1).is_empty


def test_a_thin_median_and_a_gap_in_a_kerb_are_not_road_but_a_driveway_is():
    kerbs = line(-7j, 40 - 7j), line(48 - 7j, 100 - 7j), line(100 + 7j, 7j)
    median = line(10 + 0.2j, 90.7 + 0.2j, 89 - 0.2j, 11 - 0.2j, 10 + 0.2j)
    map = VectorMap(
        lanes=(lane("a", -2j, 100 - 2j), lane("b", 100 + 2j, 2j)),
        road_edges=(*kerbs, median),
        driveways=(line(60 + 8j, 66 + 8j, 66 + 20j, 60 + 20j),),
    )
    graph, along = build_scene_graph(map), np.arange(12, 88, 0.37)
    assert not any(is_road(graph, *along, *(along - 7.3j), 50 + 7.3j))
    assert all(is_road(graph, *(along + 0.4j), *(along - 0.4j), *(along - 6.8j)))
    assert all(is_road(graph, 63 + 7.5j, 63 + 19j))


def test_a_bridge_leaves_no_hole_in_the_road_below_and_is_on_another_deck():
    def road(name, out, z):
        lanes = [
            lane(f"{name}{k}", k * out * (-80 - 3j), k * out * (80 - 3j), z=z) for k in (1, -1)
        ]
        sides = [(-80 - 6j, 80 - 6j), (80 - 0.7j, -80 - 0.7j)]
        return lanes, [line(k * out * a, k * out * b, z=z) for k in (1, -1) for a, b in sides]

    lanes, edges = (tuple(a + b) for a, b in zip(road("a", 1, 0), road("b", 1j, 7), strict=True))
    graph = build_scene_graph(VectorMap(lanes=lanes, road_edges=edges))
    along = np.arange(-70, 70, 0.31)
    assert all(is_road(graph, *(along + 5.5j), *(along - 1.2j), *(1j * along + 5.5)))
    assert not any(is_road(graph, 30, 30j, 12 + 12j, -12 + 12j))
    assert not graph.connections
    assert len(np.unique(compile_tables(graph).bins.deck)) == 3


def test_a_stated_area_moves_with_the_graph_and_is_the_edge_that_sensors_see():
    plain = build_scene_graph(VectorMap(lanes=(lane("a", 1000, 1080),)))
    outline, hole = (
        line(990 - 9j, 1090 - 9j, 1090 + 31j, 990 + 31j),
        line(1000 + 9j, 1009 + 9j, 1000 + 21j),
    )
    graph = replace(plain, drivable_area=((outline[:, :2], hole[:, :2]),))
    local, origin = graph.recentre()
    edges = cut_edges(local, 10.0)
    assert origin.tolist() == [1040, 11]
    assert np.hypot(*(edges.end - edges.start).T).sum() == pytest.approx(280 + 36)
    assert is_road(local, -38, 15j) == [False, True]
    assert graph.digest() != plain.digest()
    with pytest.raises(InputError, match="outline and its holes"):
        replace(plain, drivable_area=(outline[:, :2],))


@pytest.mark.parametrize("side", [1, -1])
def test_links_and_the_side_of_the_road_follow_from_where_lanes_lie(side):
    graph = build_scene_graph(crossroads(side))
    assert set(ways(graph)) == {a + b for a in ARMS for b in ARMS if a != b}
    assert graph.left_hand == (side < 0)


def test_lanes_form_a_road_only_where_they_are_neighbours():
    beside = Neighbour(lane="long", may_change=False)
    lanes = (
        lane("long", 0, 200, left=(Neighbour(lane="short"),), right=()),
        lane("short", 80 + 3.5j, 140 + 3.5j, left=(), right=(beside,)),
        lane("unnamed", -3.5j, 200 - 3.5j, left=(), right=()),
    )
    graph = build_scene_graph(VectorMap(lanes=lanes))
    ((right, left),) = [members for members in graph.roads.values() if len(members) > 1]
    assert graph.lanes[right].centreline[[0, -1], 0] == pytest.approx([80, 140], abs=1.5)
    assert graph.lanes[right].left == left
    assert graph.lanes[left].right == -1


@pytest.mark.parametrize(("successors", "leaves"), [(("beyond",), True), ((), False)])
def test_a_lane_leaves_the_map_if_its_successor_is_cut_off_and_else_merges(successors, leaves):
    lanes = lane("long", 0, 200), lane("short", 3.5j, 100 + 3.5j, successors=successors)
    graph = build_scene_graph(VectorMap(lanes=lanes))
    (last,) = [n for n, x in enumerate(graph.lanes) if x.centreline[-1].tolist() == [100, 3.5]]
    assert compile_tables(graph).lanes.leaves_map[last] == leaves


def test_the_two_directions_of_an_undivided_street_get_a_side_each():
    graph = build_scene_graph(VectorMap(lanes=(lane("east", 0, 90), lane("west", 90, 0))))
    assert {x.id: x.centreline[0, 1] for x in graph.lanes} == pytest.approx(
        {"east": -1.25, "west": 1.25}
    )


def test_a_street_whose_two_lanes_overlap_is_no_junction_and_its_cars_keep_aside():
    lanes = lane("east", -0.6j, 90 - 0.6j), lane("west", 90 + 0.6j, 0.6j)
    graph = build_scene_graph(VectorMap(lanes=lanes))
    assert [x.junction for x in graph.lanes] == [None, None]
    assert np.median(compile_tables(graph).bins.aside) == pytest.approx(-0.6)


def test_a_missing_limit_comes_from_a_linked_lane_or_from_the_kind_of_road():
    lanes = [
        lane("signed", 0, 50, speed_limit=9.0),
        lane("next", 50, 99),
        lane("lone", 50j, 99 + 50j),
    ]
    lanes += [lane("pair", 90j, 99 + 90j), lane("other", 93j, 99 + 93j)]
    graph = build_scene_graph(VectorMap(lanes=tuple(lanes)))
    assert {x.id: round(x.speed_limit * 3.6, 1) for x in graph.lanes} == {
        "signed": 32.4,
        "lone": 50,
        "pair": 70,
        "other": 70,
    }


@pytest.mark.parametrize(("kind", "count"), [("passenger", 1), ("bicycle", 2)])
def test_a_bike_lane_is_only_for_bicycles(kind, count):
    lanes = lane("street", 0, 50), lane("bike", 9j, 50 + 9j, use="bicycle")
    assert len(build_scene_graph(VectorMap(lanes=lanes), kind).lanes) == count


def test_faulty_lanes_and_links_are_counted_and_a_point_passes_its_links_on():
    lanes = (
        lane("a", 0, 50, successors=("a", "point")),
        lane("point", 50, successors=("b",)),
        lane("b", 50, 90, successors=()),
        lane("a", 9j, 50 + 9j),
        lane("nan", 0, np.nan),
        lane("empty"),
    )
    graph = build_scene_graph(VectorMap(lanes=lanes))
    assert [x.length for x in graph.lanes] == [90]
    assert [x.rpartition(": ")[2] for x in graph.warnings] == ["3 (a, empty, nan)", "1 (a>a)"]


@pytest.mark.parametrize(
    ("lanes", "cause"),
    [
        ((), "no lanes"),
        ((lane("nan", 0, np.nan),), "faulty lanes were left out"),
        (tuple(lane(str(n), 9j * n, 9e4 + 9j * n) for n in range(6)), "540 km of lanes"),
        (tuple(lane(str(n), 0, 50) for n in range(400)), "on top of each other"),
    ],
)
def test_a_map_with_nothing_to_drive_on_or_too_much_is_refused(lanes, cause):
    with pytest.raises(InputError, match=cause):
        build_scene_graph(VectorMap(lanes=lanes))


@pytest.mark.parametrize("named", [("s-in",), ("sn", "se", "sw"), ("s-in", "sn", "se", "sw")])
def test_a_stop_sign_halts_traffic_before_the_junction_whichever_lanes_it_names(named):
    graph = build_scene_graph(crossroads(stop_signs=(StopSign(lanes=named, position=(6, -5)),)))
    assert {key for key, x in ways(graph).items() if x.sign == "stop"} == {"sn", "se", "sw"}
    assert graph.lanes[ways(graph)["sn"].source].centreline[-1] == pytest.approx([2, -10])


def test_a_crosswalk_is_walked_along_its_longer_side():
    outline = line(12 - 5j, 15 - 5j, 15 + 5j, 12 + 5j)
    (crossing,) = build_scene_graph(crossroads(crosswalks=(outline,))).crossings
    assert np.array(sorted([crossing.start, crossing.end], key=lambda x: x[1])) == pytest.approx(
        np.array([[13.5, -5], [13.5, 5]])
    )
    assert crossing.width == pytest.approx(3)


@pytest.mark.parametrize(
    ("seen", "filled"),
    [
        ("rooor", "rrrrr"),
        ("r" + "o" * 16 + "r", "r" + "o" * 16 + "r"),
        ("Gooooor", "GGGyyyr"),
        ("Gooyoor", "GGGyyyr"),
        ("rooG", "rooG"),
        ("oro", "orr"),
        ("ooGoo", "ooGoo"),
        ("o", "o"),
    ],
)
def test_a_light_that_is_not_seen_is_red_only_where_it_must_be(seen, filled):
    assert bridge_gaps(seen, 1.0) == filled


def test_a_recorded_light_changes_on_the_recordings_clock_at_its_stop_point():
    light = LoggedLight(
        lane="s-in", letters="G" * 20 + "y" * 30 + "rr", step=0.1, stop_point=(2, -14)
    )
    graph = build_scene_graph(crossroads(lights=(light,)))
    phases = graph.signals[0].phases
    assert [x.duration for x in phases] == pytest.approx([2, 3, LONGEST_PHASE])
    assert graph.signals[0].get_next(2) == 2
    assert shown(graph, "sn") == "Gyr"
    assert graph.lanes[ways(graph)["sn"].source].centreline[-1] == pytest.approx([2, -14])


def test_only_traffic_that_keeps_right_may_turn_to_the_kerb_on_red():
    assert [shown(lit(se="r", sn="r", sw="r"), x) for x in ("se", "sn", "sw")] == ["s", "r", "r"]
    assert [shown(lit(-1, se="r", sw="r"), x) for x in ("se", "sw")] == ["r", "r"]


def test_unseen_cross_traffic_gives_way_to_green_and_a_green_turn_to_unseen_oncoming_traffic():
    graph = lit(sn="G", sw="G")
    assert "sn" in yields_of(graph, "ew") & yields_of(graph, "we")
    assert not yields_of(graph, "sn")
    assert "ns" in yields_of(graph, "sw")
    assert shown(graph, "sw") == "g"


def test_unseen_traffic_across_a_red_goes_before_unseen_traffic_that_faces_it():
    assert {"ew", "we"} <= yields_of(lit(sn="r"), "ns")


def test_a_map_file_is_shifted_and_is_read_again_only_when_it_changes(tmp_path):
    if not SHARED.exists():
        pytest.skip("../shared/logs is absent")
    path = Path(shutil.copy(SHARED / "interaction_made_up/TestScenarioForScripts.osm", tmp_path))
    plain, moved = (build_scene_graph(MapFile(path, x)) for x in ((0, 0), (5, -7)))
    assert moved.bounds == pytest.approx(plain.bounds + np.array([5, -7]))
    assert build_scene_graph(MapFile(path, (5, -7))) is moved
    os.utime(path, (0, 0))
    assert build_scene_graph(MapFile(path, (5, -7))) is not moved
    with pytest.raises(InputError, match=r"gone\.osm"):
        build_scene_graph(MapFile(tmp_path / "gone.osm"))


def test_widened_lists_hold_the_lists_that_they_replace_in_no_more_rows():
    random = np.random.default_rng(0)
    given = [[]] + [sorted({*(n + random.integers(0, 14, 1 + n % 19))}) for n in range(200)]
    number, lists = Lists(np.array([*map(len, given)]), np.concatenate(given[1:])).widened()
    found = np.split(lists.items, np.cumsum(lists.counts))
    assert all(set(own) <= set(found[n]) for own, n in zip(given, number, strict=True))
    assert not len(found[0])
    assert lists.counts.max() <= 2 * ROW
    assert len(lists.counts) < 150


def test_the_cars_of_a_made_up_scene_stay_on_its_surface():
    assert share_on_road(make_scene(0, small=True)) == 1


@pytest.mark.parametrize("seed", range(12))
def test_a_map_with_damaged_lines_still_compiles(seed):
    random, map = np.random.default_rng(seed), make_scene(0, small=True).map

    def damage(x):
        noisy = x + random.normal(size=x.shape)
        choices = x[:1], x[::-1], x[[0, 0]], np.r_[x, x[::-1]], noisy, x * np.nan, *[x] * 14
        return choices[random.integers(len(choices))]

    lines = {x: tuple(damage(y) for y in getattr(map, x)) for x in ("road_edges", "crosswalks")}
    lanes = tuple(replace(x, centre=damage(x.centre)) for x in map.lanes)
    tables = compile_tables(build_scene_graph(replace(map, lanes=lanes, **lines)).recentre()[0])
    assert all(np.isfinite(x).all() for x in jax.tree.leaves(tables))


@pytest.mark.parametrize(
    "name",
    [
        "motion_data_one_scenario.tfrecord",
        "overpass/sd_waymo_v1.2_eb4b91b10ca94ff2.pkl",
        "nuscenes_4/sd_nuscenes_v1.0-mini_scene-1094.pkl",
    ],
)
def test_the_recorded_cars_of_a_real_scene_are_on_its_surface(name):
    assert share_on_road(sample(name)) > 0.99


def test_the_waymo_sample_keeps_its_medians_and_fits_in_its_memory():
    map = sample("motion_data_one_scenario.tfrecord").map
    graph = build_scene_graph(map)
    rings = [
        shapely.LinearRing(x[:, :2]) for x in map.road_edges if np.allclose(x[0], x[-1], 0, 0.01)
    ]
    islands = shapely.union_all([shapely.Polygon(x).buffer(-0.15) for x in rings if not x.is_ccw])
    assert (get_drivable_area(graph) & islands).area < 0.005 * islands.area
    assert sum(x.nbytes for x in jax.tree.leaves(compile_tables(graph.recentre()[0]))) < 2.1e6
