import jax
import numpy as np
import pytest
import shapely

import jaxsim
from jaxsim.maps import Lane
from tests import support
from tests.support import BUILTIN, NETS, road_of


@jax.jit(static_argnames=("method", "count", "spacing"))
def _paths(road, poses, map, route, method, count, spacing):
    return jax.vmap(lambda p: getattr(road, method)(*p, count, spacing, map, route=route))(poses)


def paths(road, poses, count=32, spacing=1.0, route=None, method="waypoints", map=0):
    return jax.device_get(_paths(road, np.float32(poses), map, route, method, count, spacing))


def names(road, lanes):
    return list(dict.fromkeys(road.lane_ids[lane] for lane in lanes))


@pytest.mark.parametrize("name", [*BUILTIN, *NETS])
def test_every_waypoint_is_right_or_masked(name):
    """Walks the graph in plain Python beside each path."""
    road = road_of(name)
    (graph,) = road.graphs
    long_enough = [i for i, lane in enumerate(graph.lanes) if lane.length > 0.5 and not lane.seam]
    _, xy, heading = support.points_on_lanes(graph, 300, np.random.default_rng(2), long_enough)
    # Only beside maps on which a path crosses as many lanes, so that each keeps its own bound.
    alike = [net for net in NETS if road_of(net).count_hops(31) == road.count_hops(31)]
    several, index, first_lane = support.among(name, alike)
    found, lines = paths(several, np.c_[xy, heading], map=index), support.centrelines(graph)
    found = found.replace(lane=found.lane - first_lane)
    successors = np.asarray(road.tables.lanes.successors)
    assert found.valid[:, 0].all()
    assert np.quantile(np.hypot(found.x[:, 0] - xy[:, 0], found.y[:, 0] - xy[:, 1]), 0.99) < 0.01

    for x, y, _, lanes, width, limit, valid in zip(*jax.tree.leaves(found), strict=True):
        lane = lanes[0]
        s, expected = lines[lane].project(shapely.Point(x[0], y[0])), []
        for _ in x:
            while s > graph.lanes[lane].length and graph.lanes[lane].successors:
                s, lane = s - graph.lanes[lane].length, successors[lane, 0]
            expected.append((lane, s, graph.lanes[lane].length - s))
            s += 1
        lane, s, left = map(np.array, zip(*expected, strict=True))
        clear = (np.abs(left) > 0.01) & (s > 0.01)  # at a joint, either lane is right
        assert (valid == (left >= 0))[clear].all()
        assert (lanes == lane)[clear & valid].all()
        exact = shapely.get_coordinates(shapely.line_interpolate_point(lines[lane], s))
        np.testing.assert_allclose(
            np.c_[x, y][clear & valid], exact[clear & valid], rtol=0, atol=0.02
        )
        for i in np.flatnonzero(valid):
            own = graph.lanes[lanes[i]]
            assert own.widths.min() - 1e-5 <= width[i] <= own.widths.max() + 1e-5
            assert limit[i] == np.float32(own.speed_limit)
        assert not np.c_[x, y, width, limit][~valid].any()


@pytest.mark.parametrize("name", NETS)
def test_no_turn_joins_lanes_that_point_in_opposite_directions(name):
    """Two of the files do hold such a link; cars must not be sent along it."""
    tables = jax.device_get(road_of(name).tables)
    lanes = np.arange(len(tables.lanes.length))
    first, last = (
        np.searchsorted(tables.segments.lane, lanes),
        np.searchsorted(tables.segments.lane, lanes, "right") - 1,
    )
    source, column = np.nonzero(tables.lanes.turns >= 0)
    heading = tables.segments.heading
    turn = heading[first[tables.lanes.turns[source, column]]] - heading[last[source]]
    assert (np.cos(turn) > -0.7).all()


def test_headings_follow_a_circle():
    builder = jaxsim.RoadBuilder()
    builder.road("ring", (0, -30)).arc(30, 2 * np.pi)
    builder.connect("ring", "ring")
    path = jaxsim.load_map(builder.build()).waypoints(30.5, 0, np.pi / 2, count=100, spacing=5.0)
    angle = np.arange(100) * 5 / 30  # more than two laps
    np.testing.assert_allclose(
        np.c_[path.x, path.y], 30 * np.c_[np.cos(angle), np.sin(angle)], atol=0.05
    )
    assert (np.cos(np.asarray(path.heading) - angle - np.pi / 2) > np.cos(0.02)).all()


def test_heading_chooses_between_lanes_that_cross():
    road = road_of("crossroads")
    found = paths(road, [(1.75, -1.75, 0), (1.75, -1.75, np.pi / 2), (2.5, -1.0, 0.1)])
    assert [road.lane_ids[lane] for lane in found.lane[:, -1]] == ["east_1", "north_1", "east_1"]


@pytest.mark.parametrize(
    ("stops", "exit"),
    [(None, "east_1"), (["-west_1", "north_1"], "north_1"), (["-west_0", "north_0"], "north_1")],
)
def test_a_branch_never_flickers_on_the_way_to_a_fork(stops, exit):
    road = road_of("crossroads")
    route = stops and np.int32([*map(road.lane_index, stops), -1, -1])
    x = np.arange(-30, -12, 0.1)  # the fork is at -14
    found = paths(road, np.c_[x, np.full_like(x, -1.75), 0 * x], count=60, route=route)
    assert found.valid.all()
    sure = slice(None) if stops else x < -14
    assert names(road, found.lane[sure, -1]) == [exit]


def test_off_its_route_a_path_stays_on_the_cars_own_lane():
    road = road_of("crossroads")
    route = np.int32([road.lane_index("-west_1"), road.lane_index("north_1")])
    assert names(road, paths(road, [(30, -1.75, 0)], route=route).lane[0]) == ["east_1"]


def test_one_step_can_cross_many_tiny_lanes():
    edges = [0, 10, *np.arange(10.1, 18, 0.1), 18, 18, 40]
    lanes = [
        Lane(
            id=str(i),
            road=str(i),
            centreline=np.array([[edges[i], 0], [edges[i + 1], 0]]),
            widths=3.0,
            speed_limit=9,
            successors=(i + 1,) * (i + 2 < len(edges)),
        )
        for i in range(len(edges) - 1)
    ]
    road = jaxsim.load_map(jaxsim.LaneGraph(tuple(lanes), origin=(0, 0)))
    for path in (
        road.waypoints(5, 0, 0, 20, 2.0),
        jax.jit(lambda d: road.waypoints(5, 0, 0, 20, d))(2.0),
    ):
        x = 5 + 2 * np.arange(20)
        np.testing.assert_allclose(path.x, np.where(x <= 40, x, 0), atol=1e-3)
        assert not np.asarray(path.heading).any()


def test_each_lane_of_the_road_gets_a_path_that_starts_abreast():
    road = road_of("loop")
    (graph,) = road.graphs
    lane, xy, heading = support.points_on_lanes(graph, 500, np.random.default_rng(3))
    found = paths(road, np.c_[xy, heading], method="lane_waypoints")
    assert found.x.shape == (500, 3, 32)
    assert found.valid.all()
    assert (found.lane % 3 == np.arange(3)[None, :, None]).all()
    apart = np.hypot(found.x[..., 0] - xy[:, :1], found.y[..., 0] - xy[:, 1:])
    np.testing.assert_allclose(
        apart, 3.5 * np.abs(np.arange(3)[None] - lane[:, None] % 3), atol=0.02
    )
    np.testing.assert_allclose(np.hypot(np.diff(found.x), np.diff(found.y)), 1, atol=2e-3)


def test_spare_paths_are_masked_and_too_few_stay_near_the_car():
    road = road_of("straight")
    assert np.asarray(road.lane_waypoints(9, 0, 0, paths=4).valid).all(axis=1).tolist() == [
        1,
        1,
        1,
        0,
    ]
    np.testing.assert_allclose(road.lane_waypoints(9, 3.5, 0, paths=2).y[:, 0], [0, 3.5])
    assert not road.lane_waypoints(9, 300, 0).valid.any()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"count": 0}, "count"),
        ({"spacing": -1}, "spacing"),
        ({"route": [0.5]}, "route"),
        ({"x": [1, 2]}, "vmap"),
    ],
)
def test_bad_arguments(arguments, cause):
    with pytest.raises(jaxsim.InputError, match=cause):
        road_of("straight").waypoints(**{"x": 0, "y": 0, "heading": 0} | arguments)
