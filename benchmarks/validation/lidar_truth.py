"""Worlds laid out at will, and what the lidar and the segment sensor should see in them.

Rays are cast by shapely in float64, and the nearest pieces are found by brute force.
"""

from dataclasses import replace
from functools import cache, partial
from typing import Any

import jax
import numpy as np
import shapely

import jaxsim
from jaxsim import RoadMap, State
from jaxsim.maps import LaneGraph
from jaxsim.road.compiler.centrelines import Centrelines
from jaxsim.road.compiler.surface import build_drivable_area
from jaxsim.road.nearby_lists import TOLERANCE
from jaxsim.road.packed_pieces import JUNCTION_LANE, LANE, ROAD_EDGE
from jaxsim.road.pieces import Pieces, cut_road
from jaxsim.sensors.lidar import LidarSensor
from jaxsim.sensors.segments import SegmentSensor

AGENTS, TRAFFIC, PEDESTRIANS = 40, 3, 5
TOTAL = AGENTS + TRAFFIC + PEDESTRIANS
ON_FOOT = np.arange(TOTAL) >= AGENTS + TRAFFIC
SLACK = 0.002  # metres

Seen = dict[str, np.ndarray]


@cache
def _blank() -> Any:
    """Only the shapes of a state are needed, so no reset is compiled."""
    env = jaxsim.make("straight", num_agents=TOTAL, sensors=["ego"])
    shapes = jax.eval_shape(env.reset, jax.random.key(0))[0].replace(key=None)
    state = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), shapes)
    layout = replace(state.layout, agents=AGENTS, sources=(("others", TRAFFIC, PEDESTRIANS),))
    return state.replace(layout=layout)


def world(map: int = 0, **fields: Any) -> State:
    """A state whose first vehicles have these fields. The rest are absent."""
    state, count = _blank(), max(np.size(value) for value in fields.values())
    columns = {}
    for name, value in ({"length": 4, "width": 2, "present": True} | fields).items():
        columns[name] = getattr(state.vehicles, name).copy()
        columns[name][:count] = value
    return state.replace(map=np.int32(map), vehicles=state.vehicles.replace(**columns))


def scattered(road: RoadMap, map: int, random: np.random.Generator) -> State:
    """Vehicles on the lanes, and in groups that spread from a lane to well off the road."""
    lanes = random.choice(centrelines_of(road.graphs[map]), TOTAL)  # evenly, to favour junctions
    place = _complex(shapely.line_interpolate_point(lanes, random.random(TOTAL), normalized=True))
    spread = random.normal(size=(TOTAL, 2)) @ [1, 1j] * random.choice([8, 8, 50], TOTAL)
    grouped = ON_FOOT | (random.random(TOTAL) < 0.6)
    place = np.where(grouped, random.choice(place[:8], TOTAL) + spread, place)
    return world(
        map,
        x=place.real,
        y=place.imag,
        heading=random.uniform(-np.pi, np.pi, TOTAL),
        length=np.where(ON_FOOT, 0.6, random.uniform(2, 9, TOTAL)),
        width=np.where(ON_FOOT, 0.6, random.uniform(1, 2.5, TOTAL)),
        present=random.random(TOTAL) < 0.9,
    )


def with_layers(road: RoadMap, sensor: Any) -> RoadMap:
    layers = {name: build(road) for name, build in sensor.layers().items()}
    return road.replace(layers=jax.device_put(layers))


@partial(jax.jit, static_argnums=0)
def observe_traced(sensor: Any, road: RoadMap, state: State) -> dict[str, jax.Array]:
    index = np.arange(AGENTS, dtype=np.int32)
    return jax.vmap(sensor.observe, (None, None, 0, 0))(road, state, index, state.agents)


def observe(sensor: Any, road: RoadMap, state: State) -> Seen:
    return jax.device_get(observe_traced(sensor, road, state))


@cache
def surface_of(graph: LaneGraph) -> shapely.Geometry:
    return build_drivable_area(graph, Centrelines(graph))


@cache
def edges_of(graph: LaneGraph) -> shapely.STRtree:
    rings = shapely.get_rings(shapely.get_parts(surface_of(graph)))
    ends = [np.stack([x[:-1], x[1:]], axis=1) for x in map(shapely.get_coordinates, rings)]
    return shapely.STRtree(shapely.linestrings(np.concatenate(ends)))


@cache
def centrelines_of(graph: LaneGraph, in_junction: bool | None = None) -> np.ndarray:
    lanes = [lane for lane in graph.lanes if lane.length > 1e-6 and not lane.seam]
    chosen = [lane for lane in lanes if in_junction in (None, lane.junction is not None)]
    return np.array([shapely.LineString(lane.centreline) for lane in chosen], object)


def poses(vehicles: Any) -> tuple[np.ndarray, np.ndarray]:
    """Positions and unit headings, as columns of complex numbers."""
    x, y, heading = np.array([vehicles.x, vehicles.y, vehicles.heading], float)[..., None]
    return x + 1j * y, np.exp(1j * heading)


def corners(vehicles: Any) -> np.ndarray:
    place, facing = poses(vehicles)
    ahead, left = (
        np.outer(vehicles.length, [1, -1, -1, 1]),
        np.outer(vehicles.width, [1, 1, -1, -1]),
    )
    return place + facing * (ahead + 1j * left) / 2


def cast(sensor: LidarSensor, road: RoadMap, state: State, aside: float = 0.0) -> np.ndarray:
    """`[targets, agents, rays]`: the distance to each kind, for rays moved `aside` to the left."""
    place, facing = poses(state.agents)
    direction = facing * np.exp(1j * sensor.angles)
    origin = place + 1j * aside * direction
    ends = np.stack([origin, origin + sensor.range * direction], axis=-1).reshape(-1, 2)
    rays, box = shapely.linestrings(ends.real, ends.imag), corners(state.vehicles)
    origins, boxes = shapely.get_point(rays, 0), shapely.polygons(np.dstack([box.real, box.imag]))

    def first(name: str) -> np.ndarray:
        if name == "road_edge":
            tree = edges_of(road.graphs[int(state.map)])
            ray, target = tree.query(rays, "intersects")
        else:
            counted = np.asarray(state.vehicles.present) & np.equal(ON_FOOT, name == "pedestrian")
            tree = shapely.STRtree(np.where(counted, boxes, np.array(None)))
            pairs = tree.query(rays, "intersects")
            ray, target = pairs[:, pairs[1] != pairs[0] // sensor.rays]
        met = shapely.intersection(rays[ray], tree.geometries[target])
        distance = np.full(len(rays), sensor.range)
        np.fmin.at(distance, ray, shapely.distance(origins[ray], met))
        return distance.reshape(AGENTS, sensor.rays)

    return np.array([first(name) for name in sensor.targets])


def lidar_errors(
    sensor: LidarSensor, road: RoadMap, state: State, seen: Seen
) -> tuple[np.ndarray, np.ndarray]:
    """Each ray's error in metres, and whether its distance or its target is wrong.

    A tiny shift changes the reading of a ray that grazes something. So a reading is wrong if it is
    over `SLACK` outside what shapely finds for the ray, and for its copies `SLACK` to either side.
    """
    flags, reading = np.array([seen[name] for name in sensor.targets]), seen["distance"]

    def unexplained(casts: np.ndarray) -> np.ndarray:
        to_any, to_flagged = casts.min(axis=1), np.where(flags, casts, sensor.range).min(axis=1)
        both = np.array([to_any, to_flagged])
        within = (reading >= both.min(axis=1) - SLACK) & (reading <= both.max(axis=1) + SLACK)
        return ~within.all(axis=0) | (flags.sum(axis=0) > 1)

    exact = cast(sensor, road, state)
    if (wrong := unexplained(exact[None])).any():
        shifted = [cast(sensor, road, state, aside) for aside in (-SLACK, SLACK)]
        wrong = unexplained(np.array([exact, *shifted]))
    return abs(reading - exact.min(axis=0)), wrong


def ends_of(state: State, seen: Seen) -> np.ndarray:
    """`[agents, count, 2]`: each observed piece's ends on the map, as complex numbers."""
    place, facing = poses(state.agents)
    middle, whole = seen["x"] + 1j * seen["y"], (seen["cos"] + 1j * seen["sin"]) * seen["length"]
    return np.dstack([place + facing * (middle + part * whole) for part in (-0.5, 0.5)])


def pieces_of(sensor: SegmentSensor, road: RoadMap) -> list[Pieces]:
    """Every piece of each map, in the order of their ids."""
    return [cut_road(graph, sensor.piece_length, TOLERANCE) for graph in road.graphs]


def stray(graph: LaneGraph, pieces: Pieces) -> float:
    """The farthest that a piece is from the lines of its kind, or one of those from the pieces."""
    lines, worst = shapely.linestrings(np.stack([pieces.start, pieces.end], axis=1)), 0.0
    sources = {
        LANE: centrelines_of(graph, False),
        JUNCTION_LANE: centrelines_of(graph, True),
        ROAD_EDGE: edges_of(graph).geometries,
    }
    for kind, source in sources.items():
        cut = lines[pieces.kind == kind]
        for these, those in ((source, cut), (cut, source)):
            points = shapely.points(shapely.get_coordinates(shapely.segmentize(these, 4)))
            if len(points):
                found = shapely.STRtree(those).query_nearest(points, return_distance=True)
                worst = max(worst, found[1].max())
    return worst


def segment_errors(
    pieces: list[Pieces], state: State, seen: Seen
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Metres, for each agent: the most by which a piece is misplaced, the distance to the nearest
    piece that is left out, and that to the farthest in the list."""
    map, valid = int(state.map), seen["valid"]
    number = np.where(valid, seen["id"] - sum(len(x.start) for x in pieces[:map]), 0)
    start, end = pieces[map].start @ [1, 1j], pieces[map].end @ [1, 1j]
    misplaced = abs(ends_of(state, seen) - np.c_[start, end][number]).max(axis=-1)
    offset = poses(state.agents)[0] - start
    distance = abs(offset - np.clip((offset / (end - start)).real, 0, 1) * (end - start))
    listed = np.zeros(distance.shape, bool)
    listed[np.nonzero(valid)[0], number[valid]] = True
    assert number.min() >= 0, "a piece of another map is listed"
    assert listed.sum() == valid.sum(), "a piece is listed twice"
    return (
        misplaced.max(axis=1, where=valid, initial=0),
        distance.min(axis=1, where=~listed, initial=np.inf),
        distance.max(axis=1, where=listed, initial=0),
    )


def _complex(geometries: np.ndarray) -> np.ndarray:
    return shapely.get_coordinates(geometries) @ [1, 1j]
