from math import pi, sqrt

import jax
import numpy as np
import pytest
import shapely

import jaxsim
from benchmarks.validation.lidar_truth import (
    AGENTS,
    TOTAL,
    edges_of,
    lidar_errors,
    observe,
    observe_traced,
    scattered,
    with_layers,
    world,
)
from jaxsim.config import validate
from jaxsim.road.levels import DECK_BITS
from jaxsim.road.nearby import Outline
from jaxsim.sensors.first_hits import add_bearings, cast_at_outline
from jaxsim.sensors.lidar import LidarSensor
from tests.sensors.roads import MAPS, several_maps

LIDAR = LidarSensor()
BEHIND, RIGHT, AHEAD, LEFT = 0, 16, 32, 48


@pytest.fixture(scope="module")
def road():
    return with_layers(several_maps(), LIDAR)


@pytest.mark.parametrize("map", MAPS)
def test_rays_match_shapely(road, map):
    random, hits = np.random.default_rng(map), dict.fromkeys(LIDAR.targets, 0)
    for _ in range(2):
        state = scattered(road, map, random)
        seen = observe(LIDAR, road, state)
        error, wrong = lidar_errors(LIDAR, road, state, seen)
        assert not wrong.any()
        assert np.quantile(error, 0.99) < 1e-3
        hits = {name: count + seen[name].sum() for name, count in hits.items()}
    assert min(hits.values()) > 0


def test_known_distances_with_rays_parallel_to_the_edges(road):
    seen = observe(LIDAR, road, world(x=[30, 40], y=[0.5, 0]))
    distance = seen["distance"][0, [BEHIND, RIGHT, AHEAD, LEFT, LEFT + 8]]
    np.testing.assert_allclose(distance, [30, 2.5, 8, 1.5, 1.5 * sqrt(2)], atol=1e-4)
    assert seen["vehicle"][0, AHEAD]
    assert not seen["road_edge"][0, AHEAD]
    assert seen["distance"][1, AHEAD] == 50
    assert not any(seen[x][1, AHEAD] for x in LIDAR.targets)


def test_a_ray_along_an_edge_stops_at_its_near_end_or_misses(road):
    sides = np.repeat([2, -2], 10) + np.tile(np.linspace(-2e-5, 2e-5, 10), 2)
    state = world(x=-10, y=sides, present=False)
    distance = observe(LIDAR, road, state)["distance"][:20, AHEAD]
    np.testing.assert_allclose(distance, np.where(abs(sides) < 2, 10, 50), atol=1e-3)


@pytest.mark.parametrize("map", MAPS)
def test_no_ray_slips_through_a_vertex(road, map):
    random, edges = np.random.default_rng(0), edges_of(road.graphs[map])
    for _ in range(25):
        ends = shapely.get_coordinates(random.choice(edges.geometries, AGENTS)) @ [1, 1j]
        vertex, along = ends[::2], np.sign(ends[1::2] - ends[::2])
        after = edges.query(shapely.points(vertex.real, vertex.imag), "intersects")
        others = shapely.get_coordinates(edges.geometries[after[1]]).reshape(-1, 2, 2) @ [1, 1j]
        # Along the bisector, the outline crosses the ray and does not just touch it.
        arriving = others[:, 1] == vertex[after[0]]
        before = np.zeros(AGENTS, complex)
        before[after[0][arriving]] = np.sign(others[arriving, 1] - others[arriving, 0])
        origin = np.complex64(vertex + 1j * np.sign(along + before) * random.uniform(1, 40, AGENTS))
        aim = np.complex64(vertex) - np.complex128(origin)
        state = world(map, x=origin.real, y=origin.imag, heading=np.angle(aim), present=False)
        assert (observe(LIDAR, road, state)["distance"][:, AHEAD] < abs(aim) + 1e-3).all()


def test_it_sees_only_others_that_are_present_and_on_its_level(road):
    site = 1 << DECK_BITS
    state = world(
        x=[10, 20, 30, 40], present=[True, False, True, True], deck=[site, site, site + 1, site]
    )
    np.testing.assert_allclose(observe(LIDAR, road, state)["distance"][0, AHEAD], 28, atol=1e-4)


def test_inside_another_vehicle_every_ray_reads_zero(road):
    seen = observe(LIDAR, road, world(x=[10, 11]))
    assert not seen["distance"][:2].any()
    assert seen["vehicle"][:2].all()


def test_far_off_the_map_only_vehicles_are_seen(road):
    seen = observe(LIDAR, road, world(1, x=[5000, 5010, -1e9, 0, 3e30], y=[0, 0, 0, 1e9, -3e30]))
    assert not seen["road_edge"][:5].any()
    assert (seen["distance"][2:5] == 50).all()
    assert seen["distance"][0, AHEAD] == pytest.approx(8)


def test_none_of_very_many_edges_is_dropped():
    angle = np.linspace(0, 2 * pi, 2501)
    circle = Outline(np.float32(20 * np.cos(angle)), np.float32(20 * np.sin(angle)), angle < 7)
    dx, dy = np.float32([np.cos(LIDAR.angles + 0.01), np.sin(LIDAR.angles + 0.01)])
    distance = jax.jit(lambda: cast_at_outline(0.0, 0.0, add_bearings(dx, dy), circle))()
    np.testing.assert_allclose(distance, 20, atol=1e-3)


def test_an_odd_fan_matches_shapely(road):
    sensor, state = (
        LidarSensor(rays=41, field_of_view=4),
        scattered(road, 1, np.random.default_rng(0)),
    )
    np.testing.assert_allclose(sensor.angles[[0, 20, 40]], [-2, 0, 2])
    assert not lidar_errors(sensor, road, state, observe(sensor, road, state))[1].any()


def test_a_narrow_fan_with_chosen_targets():
    sensor = LidarSensor(rays=3, field_of_view=pi, range=20, targets=["pedestrian"])
    assert not sensor.layers()
    assert list(sensor.spec()) == ["distance", "pedestrian"]
    x, y = np.full((2, TOTAL), 500.0)
    x[[0, 1, -1]], y[[0, 1, -1]] = 50, [0, 4, 10]
    seen = observe(sensor, several_maps(), world(x=x, y=y))
    np.testing.assert_allclose(seen["distance"][0], [20, 20, 9], atol=1e-4)


def test_gradients_are_right_and_stay_finite(road):
    # The first is clear of everything. The rest are on an edge, on a corner, and in one another.
    state = world(x=[30, 40, 60, 100, 80, 80], y=[0.5, 0, 2, 2, 0, 0])

    def total(vehicles, weights):
        seen = observe_traced(LIDAR, road, state.replace(vehicles=vehicles))
        return (seen["distance"] * weights).sum()

    gradient = jax.jit(jax.grad(total, allow_int=True))
    weights = np.zeros((AGENTS, 64), np.float32)
    weights[0, [AHEAD, LEFT + 8]] = 1
    found = gradient(state.vehicles, weights)
    np.testing.assert_allclose(found.x[:2], [-1, 1], atol=1e-4)
    np.testing.assert_allclose([found.y[0], found.length[1]], [-sqrt(2), -0.5], atol=1e-4)
    np.testing.assert_allclose(found.heading[0], 1.5 * sqrt(2), atol=1e-4)
    found = gradient(state.vehicles, np.ones_like(weights))
    assert np.isfinite([found.x, found.y, found.heading, found.length, found.width]).all()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"rays": 0}, "rays: input should be greater than 0"),
        ({"range": -1}, "range: input should be greater than 0"),
        ({"field_of_view": 120}, "field_of_view: give radians"),
        ({"targets": ["kerb"]}, "targets: .*'road_edge'"),
        ({"targets": []}, "targets: .*at least 1"),
        ({"targets": ["vehicle"] * 2}, "targets: name each once"),
        ({"ray": 3}, "did you mean 'rays'"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(jaxsim.InputError, match=message):
        validate(LidarSensor, settings)
