import jax
import numpy as np
import pytest
import shapely

import jaxsim
from jaxsim.maps import Junction, Lane
from tests import support
from tests.support import BUILTIN, NETS, needs_maps, road_of

locate = jax.jit(
    jax.vmap(lambda road, point, map: road.locate(point[0], point[1], map), (None, 0, None))
)


def located(road, points, map=0):
    return jax.device_get(locate(road, np.float32(points), map))


@pytest.mark.parametrize("name", [*BUILTIN, "crossroads", *NETS])
def test_matches_exact_geometry_within_four_metres_of_a_lane(name):
    road, random = road_of(name), np.random.default_rng(1)
    (graph,) = road.graphs
    lane, centre, _ = support.points_on_lanes(graph, 20_000, random)
    radius = random.random(len(lane)) * (
        4 + np.array([x.widths.min() for x in graph.lanes])[lane] / 2
    )
    angle = random.uniform(0, 2 * np.pi, len(lane))
    xy = centre + radius[:, None] * np.c_[np.cos(angle), np.sin(angle)]
    several, map, first_lane = support.among(name)
    at, points = located(several, xy, map), shapely.points(xy)
    at = at.replace(lane=at.lane - first_lane)

    lines = support.centrelines(graph)
    real = shapely.STRtree(lines[[not x.seam for x in graph.lanes]])
    _, distance = real.query_nearest(points, return_distance=True, all_matches=False)
    assert (at.lane >= 0).all()
    np.testing.assert_allclose(at.distance, distance, rtol=0, atol=0.01)
    foot = shapely.line_interpolate_point(lines[at.lane], at.s)
    np.testing.assert_allclose(shapely.distance(foot, points), distance, rtol=0, atol=0.01)

    # Also paved: cracks under 0.15 m, holes under 5 m², and the wedge where two lanes meet.
    paved = shapely.union_all(support.exact_surface(graph))
    inside, generous = (
        paved.buffer(-0.01),
        paved.buffer(0.2, join_style="mitre").buffer(-0.19, join_style="mitre"),
    )
    holes = shapely.polygons(
        [ring for area in shapely.get_parts(generous) for ring in area.interiors] or [None]
    )
    generous = shapely.union_all([generous, *holes[shapely.area(holes) < 5]])
    shapely.prepare([inside, generous])
    assert at.on_road[shapely.contains(inside, points)].all()
    doubtful = points[at.on_road & ~shapely.contains(generous, points)]
    joints = [(x.centreline[-1], x.widths[-1] / 2) for x in graph.lanes if x.successors]
    for point in shapely.get_coordinates(doubtful):
        assert any(np.hypot(*(point - joint)) < half + 0.01 for joint, half in joints)
    assert len(doubtful) < 0.01 * len(points)
    assert 0.01 < at.on_road.mean() < 0.99


def test_offset_is_positive_to_the_left_and_edges_are_sharp():
    at = located(
        road_of("straight"), [(700.25, 0.5), (700, -4), (9, 5.245), (9, 5.255), (2000.005, 0)]
    )
    assert [road_of("straight").lane_ids[i] for i in at.lane[:2]] == ["road_1", "road_0"]
    np.testing.assert_allclose(at.offset[:2], [0.5, -0.5], atol=1e-4)
    np.testing.assert_allclose(at.s[:2], [700.25, 700], atol=1e-3)
    assert at.on_road.tolist() == [True, True, True, False, False]


def test_far_away_is_finite_and_off_the_road():
    at = located(
        road_of("loop"), [(90, 60), (1e4, 0), (-1e30, 1e30), (np.inf, 0), (np.nan, np.nan)]
    )
    assert (at.lane == -1).all()
    assert not at.on_road.any()
    assert (at.distance > 4).all()
    assert all(np.isfinite(field).all() for field in jax.tree.leaves(at))


def test_cracks_tapers_and_wide_junctions():
    def lane(name, y, widths):
        return Lane(
            id=name, road=name, centreline=np.array([[0, y], [50, y]]), widths=widths, speed_limit=9
        )

    square = np.array([[50, -60], [170, -60], [170, 60], [50, 60]])
    lanes = (lane("a", 0, 3.2), lane("b", 3.3, 3.2), lane("taper", 20, [4, 0]))
    road = jaxsim.load_map(jaxsim.LaneGraph(lanes, (Junction("plaza", square),), origin=(0, 0)))
    at = located(road, [(9, 1.65), (25, 20.98), (25, 21.02), (130, 30), (170.02, 30)])
    assert at.on_road.tolist() == [True, True, False, True, False]


def test_a_sharp_corner_leaves_no_hole_between_its_lanes():
    lines = ([[0, 0], [30, 0], [30, 30]], [[26.8, 30], [26.8, 3.2], [0, 3.2]])
    lanes = [
        Lane(id=str(x), road=str(x), centreline=np.array(x), widths=3.2, speed_limit=9)
        for x in lines
    ]
    road = jaxsim.load_map(jaxsim.LaneGraph(tuple(lanes), origin=(0, 0)))
    assert located(road, [(28.3, 1.7), (25, 5)]).on_road.tolist() == [True, False]


def test_several_maps_answer_as_each_does_alone():
    names = ["figure-eight", "straight", "crossroads"]
    together = jaxsim.load_map([road_of(name).graphs[0] for name in names])
    points, first = np.random.default_rng(0).uniform(-60, 60, (20_000, 2)), 0
    for index, name in enumerate(names):
        alone, joined = located(road_of(name), points), located(together, points, index)
        lane = np.where(alone.lane >= 0, alone.lane + first, -1)
        support.assert_trees_close(joined, alone.replace(lane=lane), atol=1e-5)
        path = together.waypoints(20, 2, 0, count=200, map=index)
        own = road_of(name).waypoints(20, 2, 0, count=200)
        support.assert_trees_close(path.replace(lane=None), own.replace(lane=None), atol=1e-4)
        first += len(road_of(name).lane_ids)
    with pytest.raises(jaxsim.InputError, match="no map 3"):
        together.locate(0, 0, map=3)


@needs_maps
@pytest.mark.parametrize("name", ["minicity/minicity.net.xml", "dublin_n7/N7_network.net.xml"])
def test_large_maps_stay_small(name):
    assert sum(table.nbytes for table in jax.tree.leaves(road_of(name))) < 100e6


def test_origin_gives_back_file_coordinates(tmp_path):
    road = jaxsim.load_map(support.write(tmp_path))
    at = road.locate(*(np.array([150, 1]) - road.origin))
    assert road.origin.dtype == np.float64
    assert road.lane_ids[at.lane] == "b_0"
    assert (float(at.s), float(at.offset)) == pytest.approx((40, 1), abs=1e-4)
