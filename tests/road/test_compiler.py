"""The compiler's shortcuts against brute force, on the host."""

from itertools import pairwise

import jax
import numpy as np
import pytest
import shapely

from jaxsim.maps import Lane, LaneGraph, read_map
from jaxsim.road.compiler import compile_tables, decks, surface, tiling
from jaxsim.road.compiler.centrelines import Centrelines
from jaxsim.road.joining import join_tables
from jaxsim.road.tables import ANCHOR, ROW, TILE
from tests import support


def graph_of(centrelines, widths=3.0):
    lanes = (
        Lane(id=str(n), road=str(n), centreline=np.array(x), widths=widths, speed_limit=9)
        for n, x in enumerate(centrelines)
    )
    return LaneGraph(tuple(lanes), origin=(0, 0))


def scribble(random, segments, sharpest):
    heading = random.uniform(0, 7) + np.cumsum(random.uniform(-sharpest, sharpest, segments))
    steps = random.uniform(0.1, 3, (segments, 1)) * np.c_[np.cos(heading), np.sin(heading)]
    return random.uniform(-25, 25, 2) + np.cumsum([(0, 0), *steps], axis=0)


def star(lanes):
    """So many lanes cross at one point that its lists take several rows."""
    angles = np.linspace(0, np.pi, lanes, endpoint=False)
    return [np.outer([-20, 20], [np.cos(x), np.sin(x)]) for x in angles]


def cells_of(tables, points, map=0):
    maps = tables.maps
    column, row = np.floor(points - [maps.x[map], maps.y[map]]).astype(int).T
    tile = maps.first_tile[map] + row // TILE * maps.columns[map] + column // TILE
    return tables.tiles.first_cell[tile] + row % TILE * TILE + column % TILE


def listed_segments(tables, name, cells):
    lists, first = getattr(tables, name), getattr(tables.cells, name)[cells]
    return lists.segment[np.c_[first, lists.more[first]].clip(0)].reshape(len(cells), -1)


def test_each_cell_lists_the_nearest_segment_and_the_lanes_that_cover_it(monkeypatch):
    monkeypatch.setattr(tiling, "PAIRS_AT_ONCE", 500)
    random = np.random.default_rng(0)
    graph = graph_of([*star(20), *(scribble(random, 40, x) for x in (0.05, 0.3, 1, 2, 3.1))])
    tables, lines = compile_tables(graph), Centrelines(graph)
    assert tables.nearest.more.shape[1] > 1
    assert tables.covering.more.shape[1] > 1

    points = lines.start[random.integers(len(lines.lane), size=5000)]
    points = np.r_[points + random.uniform(-4, 4, points.shape), random.normal(0, 2, (1000, 2))]
    relative = (points[:, None] - lines.start).transpose(2, 0, 1)
    distance = np.hypot(*tiling.measure_offset(*relative, *(lines.end - lines.start).T))
    cells, reached = cells_of(tables, points), distance.min(axis=1) < tables.maps.reach[0]
    near = listed_segments(tables, "nearest", cells)
    found = np.where(near >= 0, np.take_along_axis(distance, near, axis=1), np.inf).min(axis=1)
    np.testing.assert_allclose(found[reached], distance.min(axis=1)[reached], rtol=0, atol=0.004)

    covering = np.append(lines.lane, -1)[listed_segments(tables, "covering", cells)]
    for lane in range(22):  # these bend too little for a point to be beside one and past its end
        body = lines.shapes[lane].buffer(1.49, cap_style="flat")
        assert (covering[shapely.contains_xy(body, *points.T)] == lane).any(axis=1).all()

    anchors = np.floor(points) + ANCHOR
    paved = shapely.contains_xy(surface.build_drivable_area(graph, lines), *anchors.T)
    assert (tables.surface.anchor_on_road[tables.cells.surface[cells]] == paved).all()
    assert 0.2 < paved.mean() < 0.8


@pytest.mark.parametrize(("sharpest", "taper"), [(0.02, 0.01), (0.05, 0.1), (0.1, 0.03), (2, 0.3)])
def test_a_lane_of_varying_width_is_the_union_of_its_segments(sharpest, taper):
    random = np.random.default_rng(1)
    for _ in range(5):
        points = scribble(random, 20, sharpest)
        widths = 3 + np.cumsum(random.uniform(-taper, taper, len(points)))
        bars = []
        for number, step in enumerate(np.diff(points, axis=0)):
            across = np.outer([-0.5, 0.5], [-step[1], step[0]]) / np.hypot(*step)
            bars += [points[end] + widths[end] * across for end in (number, number + 1)]
        exact = shapely.union_all(
            [shapely.MultiPoint([*a, *b]).convex_hull for a, b in pairwise(bars)]
        )
        found = surface._outline_uneven(graph_of([points], widths).lanes[0])
        assert exact.buffer(surface.TOLERANCE).covers(found)
        assert found.buffer(surface.TOLERANCE).covers(exact)


def test_a_surface_whose_cracks_close_into_a_crossed_outline_is_repaired():
    graph, _ = read_map("town:32").recentre()
    exact = shapely.union_all(support.exact_surface(graph))
    paved = surface.build_drivable_area(graph, Centrelines(graph))
    assert paved.is_valid
    assert paved.symmetric_difference(exact).area < 0.002 * exact.area


def test_a_town_paved_by_districts_is_the_town_paved_whole(monkeypatch):
    graph, _ = read_map("town:3").recentre()
    monkeypatch.setattr(surface, "DISTRICT", 10**9)
    whole = surface.build_drivable_area(graph, Centrelines(graph))
    monkeypatch.setattr(surface, "DISTRICT", 10)
    parts = surface.build_drivable_area(graph, Centrelines(graph))
    assert not parts.equals_exact(whole, 0)
    assert parts.is_valid
    assert len(parts.interiors) == len(whole.interiors)
    assert whole.buffer(0.01).covers(parts)
    assert parts.buffer(0.01).covers(whole)


def test_overpasses_do_not_depend_on_how_the_searches_are_batched(monkeypatch):
    graph = read_map("figure-eight")
    bridges = graph_of([[(x, -60), (x + 30, 60)] for x in (-30, 40)]).lanes
    graph = LaneGraph((*graph.lanes, *bridges), graph.junctions)
    whole = decks.find_decks(graph, Centrelines(graph))
    monkeypatch.setattr(decks, "SEARCHES_AT_ONCE", 3)
    assert whole.any()
    assert (decks.find_decks(graph, Centrelines(graph)) == whole).all()


def test_a_map_with_long_lists_does_not_pad_the_others():
    wide, small = compile_tables(graph_of(star(30))), compile_tables(read_map("roundabout"))
    assert wide.covering.more.shape[1] >= 30 // ROW
    assert not small.covering.more.size
    maps = [small] * 7 + [wide]
    together = join_tables(maps)

    def size(tree):
        return sum(x.nbytes for x in jax.tree.leaves(tree))

    assert size(together) < 1.1 * size(maps)
    points = np.random.default_rng(0).normal(0, 2, (200, 2))
    alone = listed_segments(wide, "covering", cells_of(wide, points))
    joined = listed_segments(together, "covering", cells_of(together, points, map=7))
    assert (joined == np.where(alone < 0, -1, alone + 7 * len(small.segments.lane))).all()
