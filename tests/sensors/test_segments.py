from math import pi, sqrt

import jax
import numpy as np
import pytest
import shapely

import jaxsim
from benchmarks.validation.lidar_truth import (
    ends_of,
    observe,
    pieces_of,
    scattered,
    segment_errors,
    stray,
    surface_of,
    with_layers,
    world,
)
from jaxsim.config import validate
from jaxsim.road.packed_pieces import LANE, ROAD_EDGE
from jaxsim.road.pieces import cut_road
from jaxsim.sensors.lidar import LidarSensor
from jaxsim.sensors.segments import SegmentSensor
from tests.sensors.roads import MAPS, several_maps
from tests.support import KEY, SUMO, centrelines, needs_maps

SENSOR = SegmentSensor(count=100)
DIAGONAL = SENSOR.cell * sqrt(2)


@pytest.fixture(scope="module")
def road():
    return with_layers(several_maps(), SENSOR)


@pytest.fixture(scope="module")
def pieces(road):
    return pieces_of(SENSOR, road)


@pytest.mark.parametrize("map", MAPS)
def test_the_list_holds_what_is_promised(road, pieces, map):
    random, filled = np.random.default_rng(map), set()
    for _ in range(5):
        state = scattered(road, map, random)
        seen = observe(SENSOR, road, state)
        misplaced, left_out, farthest = segment_errors(pieces, state, seen)
        full = seen["valid"].all(axis=1)
        assert misplaced.max() < 1e-3
        assert (left_out[~full] > SENSOR.radius).all()
        assert (left_out[full] > farthest[full] - DIAGONAL).all()
        assert farthest.max() < SENSOR.radius + DIAGONAL + 0.02
        filled |= set(full)
        for name, feature in SENSOR.spec().items():
            assert seen[name].shape[1:] == feature.shape
            assert seen[name].dtype == feature.dtype
            assert feature.low <= seen[name].min()
            assert seen[name].max() <= feature.high
        assert not any(value[~seen["valid"]].any() for value in seen.values())
    assert filled == ({False, True} if map else {False})


@pytest.mark.parametrize("map", MAPS)
def test_pieces_cover_the_lanes_and_edges_and_nothing_else(road, pieces, map):
    graph, own = road.graphs[map], pieces[map]
    assert stray(graph, own) < 0.101
    edge = (own.kind == ROAD_EDGE) & (np.hypot(*(own.end - own.start).T) > 5)
    start, end = own.start[edge] @ [1, 1j], own.end[edge] @ [1, 1j]
    left = (start + end) / 2 + 0.2j * np.sign(end - start)
    assert shapely.contains_xy(surface_of(graph), left.real, left.imag).all()


@pytest.mark.parametrize("map", MAPS)
def test_a_piece_of_lane_has_its_lanes_direction_width_and_limit(road, map):
    graph, state = road.graphs[map], scattered(road, map, np.random.default_rng(0))
    seen = observe(SENSOR, road, state)
    chosen = (seen["kind"] == LANE) & (seen["length"] > 5)
    ends, lines = ends_of(state, seen)[chosen], centrelines(graph)
    middle = shapely.points(ends.real.mean(axis=1), ends.imag.mean(axis=1))
    piece, lane = shapely.STRtree(lines).query(middle, "dwithin", 0.101)
    lane_ends = shapely.points(ends.real, ends.imag)[piece]
    fits = np.diff(shapely.line_locate_point(lines[lane, None], lane_ends))[:, 0] > 0
    for name, values in (("width", "widths"), ("speed_limit", "speed_limit")):
        expected = np.array([np.mean(getattr(x, values)) for x in graph.lanes])[lane]
        fits &= abs(seen[name][chosen][piece] - expected) < 0.0051
    assert len(set(piece[fits])) == chosen.sum() > 100


@needs_maps
def test_pieces_stay_within_the_tolerance_where_a_ring_starts():
    graph = jaxsim.maps.read_map(SUMO / "fokr_bs/fokr_bs.net.xml.gz").recentre()[0]
    assert stray(graph, cut_road(graph, 10, 0.1)) < 0.101


def test_a_known_road_from_a_known_pose(road):
    state = world(x=[34], y=1, heading=pi / 2)
    seen = {name: value[0] for name, value in observe(SENSOR, road, state).items()}
    lane, edge = seen["kind"] == LANE, seen["kind"] == ROAD_EDGE
    expected = {"x": -1, "cos": 0, "sin": -1, "length": 10, "width": 4, "speed_limit": 10}
    for name, value in expected.items():
        np.testing.assert_allclose(seen[name][lane], value, atol=1e-4)
    np.testing.assert_allclose(np.sort(seen["y"][lane]), 34 - np.arange(95, 0, -10), atol=1e-4)
    assert edge.sum() == 21
    assert not seen["width"][edge].any()


def test_a_piece_keeps_its_id_from_any_place(road):
    state = scattered(road, 1, np.random.default_rng(0))
    seen = observe(SENSOR, road, state)
    ends, ids = ends_of(state, seen)[seen["valid"]], seen["id"][seen["valid"]]
    _, first, which = np.unique(ids, return_index=True, return_inverse=True)
    assert ids.dtype == np.int32
    assert len(first) < len(ids) / 2
    np.testing.assert_allclose(ends, ends[first][which], atol=1e-3)


def test_from_the_centre_of_a_cell_it_is_exactly_the_nearest_in_order(road, pieces):
    x, y = (np.mgrid[-3:3, -3:3].reshape(2, -1) + 0.5) * SENSOR.cell
    state = world(1, x=x, y=y)
    ids = observe(SENSOR, road, state)["id"][: len(x)] - len(pieces[0].start)
    lines = shapely.linestrings(np.stack([pieces[1].start, pieces[1].end], axis=1))
    distance = shapely.distance(shapely.points(x, y)[:, None], lines[None])
    nearest = np.sort(distance)[:, : SENSOR.count]
    np.testing.assert_allclose(np.take_along_axis(distance, ids, 1), nearest, atol=1e-4)


def test_far_off_the_map_the_list_is_empty(road):
    seen = observe(SENSOR, road, world(1, x=[5000, -1e9, 0, 3e30, np.nan], y=[0, 0, 1e9, -3e30, 0]))
    assert not any(value[:5].any() for value in seen.values())


def test_a_scenario_builds_the_tables_that_its_sensors_read():
    env = jaxsim.make("straight", sensors={"segments": SENSOR, "lidar": LidarSensor(rays=9)})
    obs = jax.eval_shape(env.reset, KEY)[1].obs
    assert obs["segments.x"].shape == (1, 100)
    assert obs["lidar.distance"].shape == (1, 9)
    assert len(env.road.layers) == 3  # the pieces, their lanes, and the lidar's edges
    assert not jaxsim.make("straight").road.layers


def test_tables_that_cannot_fit_are_refused():
    with pytest.raises(jaxsim.InputError, match="too large to list the road within 1000 m"):
        jaxsim.make("straight", sensors={"segments": SegmentSensor(radius=1000, cell=0.5)})


@pytest.mark.parametrize("name", ["count", "radius", "piece_length", "cell"])
def test_bad_settings_are_named(name):
    with pytest.raises(jaxsim.InputError, match=f"{name}: input should be greater"):
        validate(SegmentSensor, {name: 0})
