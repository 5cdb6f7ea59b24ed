"""Worlds laid out at will, and what the lidar and the segment sensor should see in them."""

from dataclasses import replace
from functools import cache, partial

import jax
import numpy as np
import pytest
import shapely

import jaxsim
from jaxsim.maps import Lane, LaneGraph
from jaxsim.road.compiler.centrelines import Centrelines
from jaxsim.road.compiler.surface import drivable_area
from jaxsim.road.pieces import edge_pieces, joined, lane_pieces
from tests.support import KEY, NETS, SUMO, boxes_of, needs_maps, points_on_lanes

AGENTS, TRAFFIC, PEDESTRIANS = 40, 3, 5
TOTAL = AGENTS + TRAFFIC + PEDESTRIANS
REAL = ["bologna_acosta/acosta_buslanes.net.xml", "fkk_in/ingolstadt.net.xml.gz"]
MAPS = [0, 1, *(pytest.param(2 + n, marks=needs_maps) for n in range(len(REAL)))]


@cache
def several_maps():
    """A road that covers x from 0 to 100 and y from -2 to 2, a roundabout, and the real maps."""
    lane = Lane(id="a", road="a", centreline=[(0, 0), (100, 0)], widths=4, speed_limit=10)
    real = [SUMO / name for name in REAL if NETS]
    return jaxsim.load_map([LaneGraph((lane,), origin=(0, 0)), "roundabout", *real])


@cache
def _blank():
    """Only the shapes of a state are needed, so no reset is compiled."""
    env = jaxsim.make("straight", num_agents=TOTAL, sensors=["ego"])
    state = jax.tree.map(
        lambda x: np.zeros(x.shape, x.dtype), jax.eval_shape(env.reset, KEY)[0].replace(key=None)
    )
    roles = replace(state.roles, agents=AGENTS, traffic=TRAFFIC, pedestrians=PEDESTRIANS)
    return state.replace(roles=roles)


def world(map=0, **fields):
    """A state whose first vehicles have these fields. The rest are absent."""
    state, count = _blank(), max(np.size(value) for value in fields.values())
    columns = {}
    for name, value in ({"length": 4, "width": 2, "present": True} | fields).items():
        columns[name] = getattr(state.vehicles, name).copy()
        columns[name][:count] = value
    return state.replace(map=np.int32(map), vehicles=state.vehicles.replace(**columns))


def scattered(road, map, random):
    """Groups of vehicles that can see each other: on the lanes, beside them, and well away."""
    centres = points_on_lanes(road.graphs[map], 8, random)[1]
    x, y = points_on_lanes(road.graphs[map], TOTAL, random)[1].T
    grouped = random.random(TOTAL) < 0.6
    near = centres[random.integers(8, size=TOTAL)].T
    near += random.normal(size=(2, TOTAL)) * random.choice([8, 8, 50], TOTAL)
    on_foot = np.arange(TOTAL) >= AGENTS + TRAFFIC
    return world(
        map,
        x=np.where(grouped | on_foot, near[0], x),
        y=np.where(grouped | on_foot, near[1], y),
        heading=random.uniform(-np.pi, np.pi, TOTAL),
        length=np.where(on_foot, 0.6, random.uniform(2, 9, TOTAL)),
        width=np.where(on_foot, 0.6, random.uniform(1, 2.5, TOTAL)),
        present=random.random(TOTAL) < 0.9,
    )


def with_layers(road, sensor):
    layers = {name: build(road) for name, build in sensor.layers().items()}
    return road.replace(layers=jax.device_put(layers))


@partial(jax.jit, static_argnums=0)
def observe_traced(sensor, road, state):
    index = np.arange(AGENTS, dtype=np.int32)
    return jax.vmap(sensor.observe, (None, None, 0, 0))(road, state, index, state.agents)


def observe(sensor, road, state):
    return jax.device_get(observe_traced(sensor, road, state))


@cache
def surface_of(graph):
    return drivable_area(graph, Centrelines(graph))


@cache
def edges_of(graph):
    rings = shapely.get_rings(shapely.get_parts(surface_of(graph)))
    ends = [np.stack([x[:-1], x[1:]], axis=1) for x in map(shapely.get_coordinates, rings)]
    return shapely.STRtree(shapely.linestrings(np.concatenate(ends)))


def cast(sensor, road, state, aside=0.0):
    """`[targets, agents, rays]`: the distance to each kind, for rays moved `aside` to the left."""
    everyone, agents = state.vehicles, state.agents
    direction = np.exp(1j * (np.float64(agents.heading)[:, None] + sensor.angles))
    origin = (np.float64(agents.x) + 1j * agents.y)[:, None] + 1j * aside * direction
    ends = np.stack([origin, origin + sensor.range * direction], axis=-1).reshape(-1, 2)
    rays = shapely.linestrings(ends.real, ends.imag)
    origins, row = shapely.get_point(rays, 0), np.arange(TOTAL)

    def first(name):
        tree = edges_of(road.graphs[state.map])
        if name != "road_edge":
            of_this_kind = (row >= AGENTS + TRAFFIC) == (name == "pedestrian")
            tree = shapely.STRtree(
                np.where(everyone.present & of_this_kind, boxes_of(everyone), None)
            )
        ray, target = tree.query(rays, "intersects")
        if name != "road_edge":
            ray, target = np.stack([ray, target])[:, target != ray // sensor.rays]
        met = shapely.intersection(rays[ray], tree.geometries[target])
        distance = np.full(len(rays), sensor.range)
        np.fmin.at(distance, ray, shapely.distance(origins[ray], met))
        return distance.reshape(AGENTS, sensor.rays)

    return np.array([first(name) for name in sensor.targets])


def lidar_errors(sensor, road, state, seen, slack=0.002):
    """Each ray's error in metres, and whether a shift sideways by `slack` fails to explain it.

    A ray that grazes something reads very differently for a tiny shift, so no bound holds for all.
    """
    flags, reading = np.array([seen[name] for name in sensor.targets]), seen["distance"]

    def unexplained(casts):
        to_any, to_flagged = casts.min(axis=1), np.where(flags, casts, sensor.range).min(axis=1)
        both = np.array([to_any, to_flagged])
        beyond = (reading < both.min(axis=1) - slack) | (reading > both.max(axis=1) + slack)
        return beyond.any(axis=0) | ~np.isfinite(reading) | (flags.sum(axis=0) > 1)

    exact = cast(sensor, road, state)
    if (wrong := unexplained(exact[None])).any():
        shifted = [cast(sensor, road, state, aside) for aside in (-slack, slack)]
        wrong = unexplained(np.array([exact, *shifted]))
    return abs(reading - exact.min(axis=0)), wrong


def ends_of(state, seen):
    """`[agents, count, 2]`: each observed piece's ends on the map, as complex numbers."""
    agents = state.agents
    middle, half = np.float64(seen["x"]) + 1j * seen["y"], seen["cos"] + 1j * seen["sin"]
    ends = middle[..., None] + (half * seen["length"])[..., None] * [-0.5, 0.5]
    origin, facing = np.float64(agents.x) + 1j * agents.y, np.exp(1j * np.float64(agents.heading))
    return origin[:, None, None] + ends * facing[:, None, None]


def pieces_of(sensor, road):
    """Every piece of each map, in the order of their ids."""
    cuts = (lane_pieces, edge_pieces)
    return [joined(*(x(graph, sensor.piece_length, 0.1) for x in cuts)) for graph in road.graphs]


def segment_errors(sensor, pieces, state, seen):
    """For each agent, by brute force, in metres:

    the most by which a piece is misplaced; the distance to the nearest piece that is left out; and
    that to the farthest in the list.
    """
    own, agents, valid = pieces[state.map], state.agents, seen["valid"]
    number = np.where(valid, seen["id"] - sum(len(x.start) for x in pieces[: state.map]), 0)
    assert (number >= 0).all()
    start, end = own.start @ [1, 1j], own.end @ [1, 1j]
    misplaced = abs(ends_of(state, seen) - np.c_[start, end][number]).max(axis=-1)
    offset = (np.float64(agents.x) + 1j * agents.y)[:, None] - start
    distance = abs(offset - np.clip((offset / (end - start)).real, 0, 1) * (end - start))
    listed = np.zeros(distance.shape, bool)
    listed[np.nonzero(valid)[0], number[valid]] = True
    assert (listed.sum(axis=1) == valid.sum(axis=1)).all()
    return (
        misplaced.max(axis=1, where=valid, initial=0),
        distance.min(axis=1, where=~listed, initial=np.inf),
        distance.max(axis=1, where=listed, initial=0),
    )
