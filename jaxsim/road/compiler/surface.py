"""Builds one exact outline of the drivable surface, and lists its edges in each cell."""

from concurrent.futures import ThreadPoolExecutor
from weakref import WeakKeyDictionary

import numpy as np
import shapely
from jaxtyping import Float, Shaped

from jaxsim.errors import InputError
from jaxsim.maps import Lane, LaneGraph
from jaxsim.reading.polyline import left_of, segment_headings, segment_lengths, wrap
from jaxsim.road.compiler import cell_lists
from jaxsim.road.compiler.centrelines import Centrelines, Indices, Values
from jaxsim.road.compiler.tiling import HALF_DIAGONAL, Points, Strips, Tiling
from jaxsim.road.tables import ANCHOR, CELL, Surface, make_table

CRACK = 0.15  # metres; old SUMO nets leave 0.1 m between lanes, which is not off the road
POTHOLE = 5.0  # m²; a smaller hole, as between two lanes round a sharp corner, is no island
TOLERANCE = 0.003  # metres that simplifying may move the outline
ROUNDING = 0.002  # metres by which float32 can misplace a point across a cell's border
DISTRICT, THREADS = 2000, 2  # pieces that are paved together, and districts at once
CONTEXT, SEAM = 20.0, 0.5  # metres around a district that bear on it, and that it shares
OUTWARDS = np.array([-1, -1, 1, 1])

Bars = Float[np.ndarray, "n 2 2"]  # lines across a lane, from its right side to its left
Shapes = Shaped[np.ndarray, " shapes"]

_LATEST: "WeakKeyDictionary[LaneGraph, shapely.Geometry]" = WeakKeyDictionary()


def get_drivable_area(graph: LaneGraph, lines: Centrelines | None = None) -> shapely.Geometry:
    """Returns a graph's surface. The latest is kept, since each sensor asks for it again."""
    if (paved := _LATEST.get(graph)) is None:
        paved = build_drivable_area(graph, lines or Centrelines(graph))
        _LATEST.clear()
        _LATEST[graph] = paved
    return paved


def build_drivable_area(graph: LaneGraph, lines: Centrelines) -> shapely.Geometry:
    """Returns the area that the graph states, or else the union of its lanes and junctions."""
    paved = _join_stated(graph) if graph.drivable_area else _pave_lanes(graph, lines)
    paved = shapely.orient_polygons(paved)
    shapely.prepare(paved)
    return paved


def _join_stated(graph: LaneGraph) -> shapely.Geometry:
    parts = [shapely.Polygon(outline, holes) for outline, *holes in graph.drivable_area]
    paved = shapely.union_all(shapely.make_valid(parts, method="structure", keep_collapsed=False))
    if not paved.area:
        raise InputError("the outlines of the map's drivable area enclose nothing")
    return paved


def _pave_lanes(graph: LaneGraph, lines: Centrelines) -> shapely.Geometry:
    """Returns the union of the lanes and junction areas, with cracks and small holes filled."""
    outlines = [shapely.Polygon(x.outline) for x in graph.junctions if len(x.outline) >= 3]
    pieces = [
        *_outline_lanes(graph, lines),
        *shapely.make_valid(outlines, method="structure", keep_collapsed=False),
        *_make_joints(graph, lines),
    ]
    shapes = np.array([piece for piece in pieces if not piece.is_empty], object)
    districts = _split_districts(shapely.bounds(shapes), shapely.total_bounds(shapes))
    if len(districts) == 1:
        paved = _pave(shapes)
    else:
        tree = shapely.STRtree(shapes)

        def district(bounds: Values) -> shapely.Geometry:
            near, own = (shapely.box(*(bounds + margin * OUTWARDS)) for margin in (CONTEXT, SEAM))
            return _pave(shapes[np.sort(tree.query(near))]) & own

        with ThreadPoolExecutor(THREADS) as pool:  # shapely lets other threads run
            paved = _fill_potholes(shapely.union_all(list(pool.map(district, districts))))
    return _simplify(paved)


def _split_districts(boxes: Float[np.ndarray, "n 4"], bounds: Values) -> list[Values]:
    """Returns rectangles to pave separately, since GEOS takes more than linear time on a city."""
    size = bounds[2:] - bounds[:2]
    axis = int(size.argmax())
    if len(boxes) <= DISTRICT or size[axis] < 10 * CONTEXT:
        return [bounds]
    low, high = bounds.copy(), bounds.copy()
    low[axis + 2] = high[axis] = middle = bounds[axis] + size[axis] / 2
    before, after = boxes[boxes[:, axis] <= middle], boxes[boxes[:, axis + 2] >= middle]
    return _split_districts(before, low) + _split_districts(after, high)


def _pave(pieces: Shapes) -> shapely.Geometry:
    """Returns the union of the pieces, with the cracks and small holes between them filled."""
    exact = shapely.union_all(pieces)
    sharp = {"join_style": "mitre", "mitre_limit": 50}
    closed = exact.buffer(CRACK / 2, **sharp).buffer(-CRACK / 2, **sharp)
    if not closed.is_valid:  # a mitre can cross itself
        closed = shapely.make_valid(closed, method="structure", keep_collapsed=False)
    # Shrinking can cut a slit into the real surface where a crack narrows, so that is put back.
    return _fill_potholes(shapely.union(exact, closed))


def _simplify(paved: shapely.Geometry) -> shapely.Geometry:
    """Returns the surface simplified ring by ring, or all at once if that makes two rings cross.

    Simplifying all at once takes time that is quadratic in the number of holes.
    """
    rings, part = shapely.get_rings(shapely.get_parts(paved), return_index=True)
    parts = shapely.polygons(shapely.simplify(rings, TOLERANCE), indices=part)
    whole = parts[0] if len(parts) == 1 else shapely.MultiPolygon(list(parts))
    return whole if whole.is_valid else paved.simplify(TOLERANCE)


def _fill_potholes(paved: shapely.Geometry) -> shapely.Geometry:
    def filled(area: shapely.Polygon) -> shapely.Polygon:
        holes = [ring for ring in area.interiors if shapely.Polygon(ring).area > POTHOLE]
        return shapely.Polygon(area.exterior, holes)

    return shapely.union_all([filled(area) for area in shapely.get_parts(paved) if area.area > 0])


def _make_joints(graph: LaneGraph, lines: Centrelines) -> Shapes:
    """Returns the wedges that fill the gaps where two lanes meet at an angle."""
    links = [(i, j) for i, lane in enumerate(graph.lanes) for j in lane.successors]
    lane, successor = np.array(links, int).reshape(-1, 2).T
    last, first = lines.last_segment[lane], lines.first_segment[successor]
    width = np.array([min(graph.lanes[i].widths[-1], graph.lanes[j].widths[0]) for i, j in links])
    leaving, arriving = lines.heading[last], lines.heading[first]
    opens = np.abs(np.sin((arriving - leaving) / 2)) * width > CRACK / 2
    return _make_hulls(*(_make_bars(lines.end[last], width, h)[opens] for h in (leaving, arriving)))


def _outline_lanes(graph: LaneGraph, lines: Centrelines) -> Shapes:
    real = np.flatnonzero((np.bincount(lines.lane, lines.length) > 0) & ~lines.is_seam)
    even = np.array([np.ptp(graph.lanes[i].widths) < TOLERANCE for i in real])
    half = [graph.lanes[i].widths[0] / 2 for i in real[even]]
    strips = np.empty(len(real), object)
    strips[even] = shapely.buffer(lines.shapes[real[even]], half, cap_style="flat", quad_segs=12)
    strips[~even] = [_outline_uneven(graph.lanes[i]) for i in real[~even]]
    return strips


def _outline_uneven(lane: Lane) -> shapely.Geometry:
    points, widths = lane.centreline, lane.widths
    headings = segment_headings(points)
    starts, ends = (
        _make_bars(points[:-1], widths[:-1], headings),
        _make_bars(points[1:], widths[1:], headings),
    )
    if (whole := _outline_smooth(lane, starts, ends)) is not None:
        return whole
    parts = np.concatenate([_make_hulls(starts, ends), _make_hulls(ends[:-1], starts[1:])])
    return shapely.union_all(parts[shapely.area(parts) > 0])


def _outline_smooth(lane: Lane, starts: Bars, ends: Bars) -> shapely.Geometry | None:
    """Returns one outline round a lane's segments, or None if it bends or tapers too sharply.

    On a lane of many points, this is far cheaper than the union of the segments.
    """
    turn = wrap(np.diff(segment_headings(lane.centreline)))
    length, half = segment_lengths(lane.centreline), lane.widths / 2
    overlap = np.pad(half[1:-1] * np.abs(np.tan(turn)), 1)  # of two segments, inside their bend
    overlap = overlap[:-1] + overlap[1:]
    error = np.abs(np.diff(half)) * overlap / length
    if (abs(turn) > np.pi / 4).any() or (overlap > length).any() or (error > TOLERANCE).any():
        return None
    # Inside a bend, both segments' corners move to where their sides cross.
    vertex = lane.centreline[1:-1, None]
    mitre = vertex + (ends[:-1] + starts[1:] - 2 * vertex) / (1 + np.cos(turn))[:, None, None]
    inside = np.c_[turn <= 0, turn >= 0][..., None]
    sides = np.stack([starts, ends], axis=1)
    sides[:-1, 1], sides[1:, 0] = (
        np.where(inside, mitre, bars) for bars in (ends[:-1], starts[1:])
    )
    right, left = sides.reshape(-1, 2, 2).transpose(1, 0, 2)
    outline = shapely.Polygon(np.concatenate([right, left[::-1]]))
    return outline if outline.is_valid else None


def _make_bars(points: Points, widths: Values, headings: Values) -> Bars:
    to_left = (widths / 2)[:, None] * np.c_[-np.sin(headings), np.cos(headings)]
    return np.stack([points - to_left, points + to_left], axis=1)


def _make_hulls(first: Bars, second: Bars) -> Shapes:
    return shapely.convex_hull(shapely.linestrings(np.concatenate([first, second], axis=1)))


def build_lists(tiling: Tiling, paved: shapely.Geometry) -> tuple[Indices, Surface]:
    """Returns each cell's row in the `Surface` table, and that table."""
    rings = shapely.get_rings(shapely.get_parts(paved))
    points, ring = shapely.get_coordinates(rings, return_index=True)
    points = points.astype(np.float32).astype(np.float64)  # what the device will see
    follows = ring[1:] == ring[:-1]
    start, end = points[:-1][follows], points[1:][follows]

    length = np.hypot(*(end - start).T)
    along = (
        np.where(length[:, None] > 0, end - start, [1, 0]) / np.where(length, length, 1)[:, None]
    )
    slack = np.full(len(start), HALF_DIAGONAL + 2 * ROUNDING)

    patches = []
    for cell, edge, x, y in tiling.cells_in(Strips(start, along, -slack, length + slack, slack)):
        first, last = start[edge] - np.c_[x, y], end[edge] - np.c_[x, y]
        # The device is told which side of each edge the anchor is on, by the edge's direction.
        # Working it out in float32 could disagree with `on_road` and turn a whole cell inside out.
        to_anchor = (np.array(ANCHOR) - 0.5) * CELL - first
        on_right = (left_of(last - first) * to_anchor).sum(axis=1) < 0
        touches = _meets_square(first, last, CELL / 2 + ROUNDING)
        patches.append(
            cell_lists.make_patch(cell[touches], (edge + on_right * len(start))[touches])
        )
    number, edges = cell_lists.merge_patches(patches, tiling.cell_count)

    kind, used = (
        2 * number + tiling.enclosed(start, end, ANCHOR),
        np.zeros(2 * len(edges.counts), bool),
    )
    used[kind] = True
    kinds = np.flatnonzero(used)
    rows, more = edges[kinds // 2].in_rows()
    on_road = np.pad(kinds % 2 == 1, (0, len(rows) - len(kinds)))
    both_ways = np.concatenate([np.c_[start, end], np.c_[end, start], np.zeros((1, 4))])
    x0, y0, x1, y1 = (column.astype(np.float32)[rows] for column in both_ways.T)
    surface = make_table(Surface, anchor_on_road=on_road, x0=x0, y0=y0, x1=x1, y1=y1, more=more)
    return (np.cumsum(used, dtype=np.int32) - 1)[kind], surface


def _meets_square(start: Points, end: Points, half: float) -> np.ndarray:
    """Returns whether each segment meets the square of half side `half` around the origin."""
    boxes_meet = (np.minimum(start, end) <= half) & (np.maximum(start, end) >= -half)
    normal = left_of(end - start)
    return boxes_meet.all(axis=1) & (abs((normal * start).sum(1)) <= half * abs(normal).sum(1))
