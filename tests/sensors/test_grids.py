"""The tiles and the rasteriser beneath the grids. test_camera.py checks the grids in an env."""

import jax
import numpy as np
import pytest
import shapely

import jaxsim
from jaxsim.road import ground, painting
from jaxsim.road.tables import ROAD
from jaxsim.sensors import raster
from jaxsim.sensors.grids import DrivableSensor, OccupancySensor
from tests.support import boxes, exact_surface, needs_maps, points_on_lanes, road_of


@jax.jit
def codes_at(tiles, x, y):
    """Each point as an image of one pixel."""
    return jax.vmap(lambda *at: ground.sample_codes(tiles, 0, *at, 0.0, (1, 1))[0, 0])(x, y)


@pytest.mark.parametrize(
    "name", ["crossroads", pytest.param("dublin_n7/N7_network.net.xml", marks=needs_maps)]
)
def test_the_tiles_are_small_and_hold_the_lanes_and_junctions(name):
    road, random = road_of(name), np.random.default_rng(0)
    (tiles,) = (build(road) for build in DrivableSensor().layers().values())
    assert sum(x.nbytes for x in jax.tree.leaves(tiles)) < 20e6
    points = points_on_lanes(road.graphs[0], 4000, random)[1] + random.normal(0, 3, (4000, 2))
    paved = np.asarray(codes_at(tiles, *np.float32(points.T))) == ROAD
    surface = shapely.STRtree(exact_surface(road.graphs[0]))
    away = surface.query_nearest(shapely.points(points), return_distance=True, all_matches=False)[1]
    assert away[paved].max() < 0.5
    assert 0.1 < paved.mean() < 0.9
    missed = shapely.points(points[~paved & (away == 0)])
    whole = shapely.union_all(surface.geometries)
    assert shapely.distance(missed, whole.boundary).max(initial=0) < 0.25 / np.sqrt(2) + 0.01


def test_a_box_sets_exactly_the_pixels_whose_centres_it_holds():
    size, random = (37, 70), np.random.default_rng(0)
    row, column = random.uniform(-10, 47, (60, 9)), random.uniform(-10, 80, (60, 9))
    length, width = random.uniform(1, 50, (60, 9)), random.uniform(1, 6, (60, 9))
    angle = random.uniform(-np.pi, np.pi, (60, 9))
    angle[:, :2] = random.integers(4, size=(60, 2)) * np.pi / 2
    shown = random.random((60, 9)) < np.linspace(0, 1, 60)[:, None]
    given = raster.Boxes(*np.float32([row, column, np.cos(angle), np.sin(angle), length, width]))
    draw = jax.jit(jax.vmap(lambda *x: raster.unpack(raster.draw(*x, size), size)))
    shapes = boxes(row, column, angle, length, width)
    for grid, each, chosen in zip(np.asarray(draw(given, shown)), shapes, shown, strict=True):
        shape = shapely.union_all(each[chosen])
        assert grid[shapely.contains_xy(shape.buffer(-0.01), *np.indices(size))].all()
        assert not grid[~shapely.contains_xy(shape.buffer(0.01), *np.indices(size))].any()


def test_tiles_are_painted_once_for_each_scale(tmp_path, monkeypatch):
    road, calls, real = road_of("crossroads"), [], painting.paint
    monkeypatch.setenv("JAXSIM_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(painting, "paint", lambda *x: calls.append(x[1]) or real(*x))
    first, _, again = (ground.build_ground(road, scale, False) for scale in (1.0, 2.0, 1.0))
    assert calls == [1, 2]
    jax.tree.map(np.testing.assert_array_equal, first, again)


def test_a_scale_too_fine_for_the_map_is_refused():
    with pytest.raises(
        jaxsim.InputError, match=r"scale: at 0\.01 m a pixel, this map's tiles need"
    ):
        ground.build_ground(road_of("straight"), 0.01, False)


def test_a_grid_has_the_size_given_and_occupancy_needs_no_tiles():
    assert DrivableSensor(size=20).spec()["grid"].shape == (20, 20)
    assert OccupancySensor(size=[20, 30], stack=3).spec()["grid"].shape == (20, 30)
    assert not hasattr(OccupancySensor(), "layers")
