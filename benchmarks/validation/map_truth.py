"""Judges and draws an agent's track from the lane graph alone, without the compiled tables."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely
from PIL import Image

from jaxsim.maps import LaneGraph
from jaxsim.reading.polyline import box_corners, segment_headings
from jaxsim.road import RoadMap
from jaxsim.viz.canvas import Canvas
from jaxsim.viz.scene import AGENT, FINISHED, GOAL, INK
from jaxsim.viz.scenery import GROUND, Scenery

ROUNDING = 0.01  # metres from an edge within which either answer is right
PANEL, ACROSS, MOST_PANELS = 440, 3, 6
SCALE = 8.0  # pixels for each metre
SAME_PLACE = 15.0  # metres
DRIVEN_LANE, WRONG_WAY = (90, 200, 255), (255, 0, 255)


class Track(NamedTuple):
    """One agent's pose and events at each step."""

    x: Any
    y: Any
    heading: Any
    speed: Any
    lane: Any
    s: Any
    off_road: Any
    wrong_way: Any
    off_route: Any
    collision: Any
    reached_goal: Any
    acted: Any


class LanePolygons:
    """A polygon for each segment of each lane, and one for each junction."""

    def __init__(self, graph: LaneGraph) -> None:
        corners, headings = [], []
        for lane in graph.lanes:
            points, heading = lane.centreline @ [1, 1j], segment_headings(lane.centreline)
            left = 0.5j * np.exp(1j * heading)
            next_left = np.r_[left[1:], left[-1]]  # fills the wedge on the outside of a bend
            start, end = (points[:-1], lane.widths[:-1]), (points[1:], lane.widths[1:])
            sections = [(*start, left), (*end, left), (*end, next_left)]
            corners.append(
                [at + side * width * to for at, width, to in sections for side in (-1, 1)]
            )
            headings.append(heading)
        flat = np.concatenate(corners, axis=1).T
        pieces = shapely.convex_hull(shapely.multipoints(np.stack([flat.real, flat.imag], axis=-1)))
        areas = [shapely.Polygon(x.outline) for x in graph.junctions if len(x.outline) >= 3]
        self._headings = np.concatenate(headings)
        self._lanes = shapely.STRtree(pieces)
        self._surface = shapely.STRtree([*pieces, *shapely.make_valid(areas)])

    def cover(self, x: float, y: float) -> bool:
        spot = shapely.Point(x, y).buffer(ROUNDING)
        near = self._surface.geometries[self._surface.query(spot, "intersects")]
        return bool(shapely.union_all(near).intersection(spot).area > 0.999 * spot.area)

    def faces_along(self, x: float, y: float, heading: float) -> bool:
        """Some lane contains the point, and runs within a right angle of the heading."""
        beneath = self._lanes.query(shapely.Point(x, y), "intersects")
        return bool((np.cos(self._headings[beneath] - heading) > 0).any())


def save_failures(
    road: RoadMap, map: int, failures: list[tuple[str, Track, tuple[float, float]]], path: Path
) -> None:
    """A panel for each of the commonest places where these named tracks, with goals, went wrong.

    The track is orange, and magenta where it had `wrong_way`. The lanes that it was on are blue.
    """
    path.unlink(missing_ok=True)
    places: dict[complex, list[Any]] = {}
    for failure in failures:
        track = failure[1]
        step = track.wrong_way.argmax() if track.reached_goal[-1] else -1
        here = complex(track.x[step], track.y[step])
        same = next((place for place in places if abs(place - here) < SAME_PLACE), here)
        places.setdefault(same, []).append((*failure, step))
    if not (common := sorted(places.values(), key=len, reverse=True)[:MOST_PANELS]):
        return
    graph, first_lane = road.graphs[map], int(road.tables.maps.first_lane[map])
    scenery = Scenery(graph)
    size = (min(len(common), ACROSS) * PANEL, -(-len(common) // ACROSS) * PANEL)
    sheet = Image.new("RGB", size, INK)
    for number, ((name, track, goal, step), *others) in enumerate(common):
        points = np.c_[track.x, track.y]
        canvas = Canvas(points[step], (PANEL - 2, PANEL - 2), SCALE, GROUND)
        scenery.draw(canvas)
        for lane in np.unique(track.lane[track.lane >= 0]):
            canvas.line(graph.lanes[lane - first_lane].centreline, DRIVEN_LANE, 0.15)
        canvas.line(points, AGENT, 0.25)
        for point in points[track.wrong_way]:
            canvas.polygon(point + 0.3 * np.array([[1, 0], [0, 1], [-1, 0], [0, -1]]), WRONG_WAY)
        box = box_corners(track.x, track.y, track.heading, 4.6, 1.8)[step]
        canvas.line(box[[0, 1, 2, 3, 0]], FINISHED, 0.2)
        ring = complex(*goal) + 2 * np.exp(1j * np.linspace(0, 2 * np.pi, 21))
        canvas.line(np.c_[ring.real, ring.imag], GOAL, 0.4)
        lane_id = road.lane_ids[track.lane[step]] if track.lane[step] >= 0 else "no lane"
        x, y = points[step]
        where = f"({x:.0f}, {y:.0f}) at {track.speed[step]:.1f} m/s"
        canvas.label(f"{name} (+{len(others)}) {where}, {lane_id}", (0, 0, 0))
        sheet.paste(canvas.to_image(), (number % ACROSS * PANEL, number // ACROSS * PANEL))
    path.parent.mkdir(parents=True, exist_ok=True)
    sheet.save(path)
