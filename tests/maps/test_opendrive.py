"""The shapes of lanes, against closed forms and against another reader."""

import csv
from functools import cache
from math import pi

import numpy as np
import pytest
import shapely
from scipy.special import fresnel

from jaxsim.maps import read_map
from jaxsim.reading.polyline import segment_headings, segment_lengths, wrap
from tests.maps.opendrive_files import (
    FAULTS,
    by_id,
    cubic,
    geometry,
    graph_in,
    graph_of,
    lane,
    road,
    section,
    tag,
)
from tests.support import SUMO, needs_maps

FOLDER = SUMO.parent / "opendrive"
NAMES = sorted(path.stem for path in FOLDER.glob("*.xodr"))
WITH_POINTS = sorted(path.stem for path in FOLDER.glob("expected/*.csv"))
U = np.linspace(0, 1, 2001)


def assert_follows(found, points):
    """From end to end, and within 1 cm on the way."""
    line, wanted = shapely.LineString(found.centreline), np.c_[points.real, points.imag]
    np.testing.assert_allclose(found.centreline[[0, -1]], wanted[[0, -1]], rtol=0, atol=1e-3)
    assert shapely.distance(line, shapely.points(wanted)).max() < 0.01


def circle(s):
    return 20j * (1 - np.exp(1j * s / 20)), s / 20


def clothoid(s):
    """Its curvature is s / 1000."""
    scale = np.sqrt(1000 * pi)
    sine, cosine = fresnel(s / scale)
    return scale * (cosine + 1j * sine), s**2 / 2000


def inflection(s):
    points, headings = clothoid(s - 30)
    return (points - points[0]) * np.exp(-1j * headings[0]), headings - headings[0]


def parabola(u):
    return u + 0.01j * u**2, np.arctan(0.02 * u)


def parametric(scale, **attributes):
    terms = dict.fromkeys((a + b for a in "abcd" for b in "UV"), 0)
    return tag("paramPoly3", **terms | {"bU": 50 / scale, "cV": 25 / scale**2}, **attributes)


ARC = 25 * (np.sqrt(2) + np.arcsinh(1))  # the parabola's length up to u = 50
SHAPES = {
    "line": ("<line/>", 100, (100 * U + 0j, 0 * U)),
    "arc": (tag("arc", curvature=0.05), 120, circle(120 * U)),
    "straight arc": (tag("arc", curvature=0), 100, (100 * U + 0j, 0 * U)),
    "spiral": (tag("spiral", curvStart=0, curvEnd=0.1), 100, clothoid(100 * U)),
    "S spiral": (tag("spiral", curvStart=-0.03, curvEnd=0.03), 60, inflection(60 * U)),
    "constant spiral": (tag("spiral", curvStart=0.05, curvEnd=0.05), 60, circle(60 * U)),
    "nearly constant": (tag("spiral", curvStart=0.05, curvEnd=0.05 + 1e-15), 60, circle(60 * U)),
    "poly3": (tag("poly3", a=0, b=0, c=0.01, d=0), ARC, parabola(50 * U)),
    "normalized": (parametric(1), ARC, parabola(50 * U)),
    "arcLength": (parametric(ARC, pRange="arcLength"), ARC, parabola(50 * U)),
}


@pytest.mark.parametrize("name", SHAPES)
def test_lanes_follow_each_kind_of_geometry(name):
    shape, length, (points, headings) = SHAPES[name]
    origin = 5e5 + 5e6j
    lanes = by_id(graph_of(road(length=length, plan=geometry(shape, length, 0, origin, 0.7))))
    for id, t, order in (("r_0", -1.75, 1), ("-r_0", 1.75, -1)):
        beside = points + 1j * t * np.exp(1j * headings)
        assert_follows(lanes[id], (origin + beside * np.exp(0.7j))[::order])


def test_distance_along_a_cubic_is_its_arc_length():
    lanes = section(lane(-1, width=2.5)) + section(lane(-1, type="median"), s=ARC / 2)
    offset = cubic("laneOffset", a=1.25)
    (found,) = graph_of(road("r", offset + lanes, ARC, geometry(parametric(1), ARC))).lanes
    assert found.length == pytest.approx(ARC / 2, abs=0.005)


def test_curves_are_sampled_by_their_error():
    plan = "".join(geometry(length=10, s=s, at=s + 0j) for s in range(0, 100, 10))
    assert len(graph_of(road(plan=plan)).lanes[0].centreline) == 2
    arc = graph_of(road(plan=geometry(tag("arc", curvature=0.01)))).lanes[0]
    needed = arc.length / np.sqrt(8 * 100 * 0.005)  # chords with a sagitta of 5 mm
    assert needed < len(arc.centreline) < 1.5 * needed


def test_widths_stack_outward_from_the_offset_record_by_record():
    records = cubic("width", 0, 3) + cubic("width", 20, 3, 0.05) + cubic("width", 40, 4, 0, -5e-4)
    later = section(lane(-1, records, width=None, before=-1), lane(-2, before=-2), s=30)
    offset = cubic("laneOffset", 0, 1) + cubic("laneOffset", 50, 1, 0, 0, 1e-5)
    lanes = by_id(graph_of(road(lanes=offset + section(lane(-1, width=3), lane(-2)) + later)))

    def width(s):
        return np.select([s < 50, s < 70], [3, 3 + 0.05 * (s - 50)], 4 - 5e-4 * (s - 70) ** 2)

    s = 100 * U
    centre = 1 + 1e-5 * np.maximum(s - 50, 0) ** 3
    assert_follows(lanes["r_1"], s + 1j * (centre - width(s) / 2))
    assert_follows(lanes["r_0"], s + 1j * (centre - width(s) - 1.75))
    found = np.interp(s, lanes["r_1"].centreline[:, 0], lanes["r_1"].widths)
    np.testing.assert_allclose(found, width(s), atol=0.015)
    assert np.abs(np.diff(lanes["r_1"].widths)).max() < 0.1  # a segment keeps one width


@pytest.mark.parametrize("sign", [1, -1])
def test_a_border_is_the_outer_edge_and_a_width_wins_over_it(sign):
    inner = lane(-1, cubic("border", a=sign * 9), width=3)
    outer = lane(-2, cubic("border", a=sign * 6, b=sign * 0.01), width=None)
    found = by_id(graph_of(road(lanes=section(inner, outer))))["r_0"]
    assert_follows(found, 100 * U - 1j * (4.5 + U / 2))
    np.testing.assert_allclose(found.widths[[0, -1]], [3, 4], atol=1e-6)


def test_heights_come_from_elevation_and_banking():
    profile = tag("elevationProfile", cubic("elevation", 0, 2, 0, 1e-3))
    profile += tag("lateralProfile", cubic("superelevation", a=pi / 6))
    graph = graph_of(road(inner=profile))
    for found, t in zip(graph.lanes, (-1.75, 1.75), strict=True):
        x, y = found.centreline.T
        heights = np.interp(100 * U, np.sort(x), found.heights[np.argsort(x)])
        np.testing.assert_allclose(heights, 2 + 10 * U**2 + t / 2, atol=0.08)
        np.testing.assert_allclose(y, t)
    assert any("laid flat" in line for line in graph.derived)


def test_the_header_turns_and_moves_the_map():
    (found,) = graph_in(FAULTS / "header_offset.xodr").lanes
    x, y, (cos, sin) = 100 * U, -1.75, (np.cos(0.5), np.sin(0.5))
    assert_follows(found, x * cos - y * sin + 1000 + 1j * (x * sin + y * cos + 2000))
    assert (graph_of(tag("header", tag("offset", z=7)), road()).lanes[0].heights == 7).all()


def test_a_flat_map_has_no_heights():
    flat = tag("elevationProfile", cubic("elevation"))
    assert [x.heights for x in graph_of(road(inner=flat)).lanes] == [None, None]


def test_no_lane_doubles_back_at_a_corner_in_the_reference_line():
    plan = geometry(length=50) + geometry(length=50, s=50, at=50 + 0j, heading=0.5)
    for found in graph_of(road(plan=plan)).lanes:
        assert np.abs(wrap(np.diff(segment_headings(found.centreline)))).max() < 0.6


@cache
def shared(name):
    return read_map(FOLDER / f"{name}.xodr")


@needs_maps
@pytest.mark.parametrize("name", WITH_POINTS)
def test_centres_and_widths_agree_with_another_reader(name):
    lanes = shared(name).lanes
    lines = shapely.STRtree([shapely.LineString(x.centreline) for x in lanes])
    with (FOLDER / "expected" / f"{name}.csv").open() as file:
        rows = np.array([[x["x"], x["y"], x["width"]] for x in csv.DictReader(file)], float)
    rows = rows[~np.isnan(rows[:, 0])]  # that reader fails on spirals of constant curvature
    assert len(rows) > 350
    for x, y, width in rows:
        point, widths = shapely.Point(x, y), []
        for i in lines.query(point, "dwithin", 0.05):
            along = np.cumsum([0, *segment_lengths(lanes[i].centreline)])
            widths.append(np.interp(lines.geometries[i].project(point), along, lanes[i].widths))
        assert any(abs(found - width) < 0.05 for found in widths), (x, y)


@needs_maps
@pytest.mark.parametrize("name", NAMES)
def test_links_join_lanes_that_touch_and_point_the_same_way(name):
    graph = shared(name)
    assert not graph.warnings
    assert not any(x.seam for x in graph.lanes)
    for before in graph.lanes:
        for after in (graph.lanes[i] for i in before.successors):
            assert np.hypot(*(after.centreline[0] - before.centreline[-1])) < 0.03
            turn = segment_headings(after.centreline)[0] - segment_headings(before.centreline)[-1]
            assert abs(wrap(turn)) < pi / 4, (before.id, after.id)


@needs_maps
def test_a_motorway_never_gives_way_to_a_ramp_even_on_a_bend():
    graph = shared("Town04")
    abreast = [len(graph.roads[graph.lanes[way.source].road]) for way in graph.connections]
    pairs = {
        (abreast[number], abreast[other])
        for number, way in enumerate(graph.connections)
        for other in way.yields_to
    }
    assert {pair for pair in pairs if 4 in pair} == {(1, 4), (2, 4)}
