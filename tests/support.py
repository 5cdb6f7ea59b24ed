"""Maps and rollouts that several test modules use, and geometry done the slow, plain way."""

import heapq
from functools import cache
from math import pi
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import shapely

import jaxsim
from jaxsim.road.roadmap import join_maps

SUMO = Path(__file__).resolve().parents[2] / "shared" / "maps" / "sumo"
NETS = sorted(path.relative_to(SUMO).as_posix() for path in SUMO.glob("*/*.net.xml*"))
BUILTIN = ["straight", "loop", "figure-eight"]
needs_maps = pytest.mark.skipif(not NETS, reason="../shared/maps is absent")
KEY = jax.random.key(0)

# Two lanes east, then a fork: straight on to "b" by two internal lanes, or left to "c".
TINY_NET = """<?xml version="1.0" encoding="UTF-8"?>
<net version="1.20">
  <edge id=":J_0" function="internal">
    <lane id=":J_0_0" index="0" speed="10" length="5" shape="100,0 105,0"/>
  </edge>
  <edge id=":J_1" function="internal">
    <lane id=":J_1_0" index="0" speed="6" length="9" shape="100,3.2 104,4.5 106,9"/>
  </edge>
  <edge id=":J_2" function="internal">
    <lane id=":J_2_0" index="0" speed="10" length="5" shape="105,0 110,0"/>
  </edge>
  <edge id="a" from="W" to="J">
    <lane id="a_0" index="0" allow="pedestrian" speed="2" length="150" shape="0,-3 100,-3"/>
    <lane id="a_1" index="1" speed="13.89" length="150" shape="0,0 100,0"/>
    <lane id="a_2" index="2" disallow="bus" speed="13.89" length="150" shape="0,3.2 100,3.2"/>
  </edge>
  <edge id="b" from="J" to="E">
    <lane id="b_0" index="0" speed="20" length="90" width="4" shape="110,0 200,0"/>
  </edge>
  <edge id="c" from="J" to="N">
    <lane id="c_0" index="0" speed="8" length="91" shape="106,9 106,100"/>
  </edge>
  <junction id="J" x="105" y="0" shape="100,-1.6 110,-2 110,2 107.6,9 104.4,9 100,4.8"/>
  <connection from="a" to="b" fromLane="1" toLane="0" via=":J_0_0"/>
  <connection from="a" to="c" fromLane="2" toLane="0" via=":J_1_0"/>
  <connection from=":J_0" to="b" fromLane="0" toLane="0" via=":J_2_0"/>
  <connection from=":J_1" to="c" fromLane="0" toLane="0"/>
  <connection from=":J_2" to="b" fromLane="0" toLane="0"/>
</net>
"""


def write(folder, text=TINY_NET, name="tiny.net.xml"):
    path = folder / name
    path.write_text(text, encoding="utf-8")
    return path


def vehicle_class(name):
    return "vip" if "spreewald" in name else "passenger"


@cache
def road_of(name):
    if name == "crossroads":
        return jaxsim.load_map(crossroads())
    source = name if name in BUILTIN else SUMO / name
    return jaxsim.load_map(source, vehicle_class=vehicle_class(name))


def among(name, names=NETS):
    """One RoadMap for all of `names`, so that a query compiles once for them; and this map's index
    and first lane in it. A map that is not one of them stays alone."""
    names = tuple(names) if name in names else (name,)
    index = names.index(name)
    return _joined(names), index, sum(len(road_of(x).lane_ids) for x in names[:index])


@cache
def _joined(names):
    """As `load_map` joins maps, without reading them again."""
    return join_maps([road_of(name) for name in names])


def crossroads(centre=(0.0, 0.0), left_hand=False, lanes=2):
    """Four two-way arms. "east" leads out of the junction, and "-east" into it."""
    builder = jaxsim.RoadBuilder(left_hand=left_hand)
    arms = {"east": 0, "north": pi / 2, "west": pi, "south": -pi / 2}
    for name, heading in arms.items():
        start = (centre[0] + 14 * np.cos(heading), centre[1] + 14 * np.sin(heading))
        builder.road(name, start, heading, lanes=lanes, opposite_lanes=lanes).straight(90)
    builder.junction("middle", [f"-{name}" for name in arms], list(arms))
    return builder.build()


def overpass(height):
    """Two one-way roads that cross at the origin, and do not meet."""
    builder = jaxsim.RoadBuilder()
    builder.road("under", (-100, 0), 0, lanes=2, opposite_lanes=2).straight(200)
    builder.road("over", (-80, -60), np.arctan2(3, 4), height=height).straight(200)
    return builder.build()


def centrelines(graph):
    return np.array([shapely.LineString(lane.centreline) for lane in graph.lanes])


def exact_surface(graph):
    """Lanes and junctions as separate polygons, with nothing merged or simplified."""
    lanes = [
        shapely.LineString(lane.centreline).buffer(lane.widths.min() / 2, cap_style="flat")
        for lane in graph.lanes
        if lane.length > 0 and not lane.seam
    ]
    areas = [shapely.make_valid(shapely.Polygon(area.outline)) for area in graph.junctions]
    parts = shapely.get_parts(shapely.get_parts([*lanes, *areas]))
    return parts[shapely.area(parts) > 0]


def points_on_lanes(graph, count, random, lanes=None):
    """Lane indices, positions and headings. Lanes are drawn evenly, which favours junctions."""
    lanes = [i for i, x in enumerate(graph.lanes) if not x.seam] if lanes is None else lanes
    lane = random.choice(lanes, count)
    lines = centrelines(graph)[lane]
    s = random.uniform(0.01, 0.99, count) * shapely.length(lines)
    here, on = (
        shapely.get_coordinates(shapely.line_interpolate_point(lines, s + d)) for d in (0, 1e-4)
    )
    return lane, here, np.arctan2(*(on - here).T[::-1])


def boxes(x, y, heading, length, width):
    x, y, heading, length, width = np.broadcast_arrays(
        *map(np.float64, (x, y, heading, length, width))
    )
    corners = np.stack(
        [a * length / 2 + 1j * b * width / 2 for a, b in ((1, 1), (-1, 1), (-1, -1), (1, -1))]
    )
    corners = np.moveaxis(x + 1j * y + np.exp(1j * heading) * corners, 0, -1)
    return shapely.polygons(np.stack([corners.real, corners.imag], axis=-1))


def boxes_of(vehicles):
    return boxes(vehicles.x, vehicles.y, vehicles.heading, vehicles.length, vehicles.width)


@jax.jit
def _play(env, state, actions):
    def step(state, action):
        state, ts = env.step(state, action)
        return state, (state, ts)

    return jax.lax.scan(step, state, actions)[1]


def play(env, state, actions):
    """The state and time step after each action, stacked on a leading axis, as NumPy arrays."""
    states, steps = _play(
        env, state, actions if isinstance(actions, dict) else jnp.asarray(actions)
    )
    return jax.device_get((states.replace(key=None), steps))


def random_actions(env, steps):
    return jax.device_get(jax.vmap(env.sample_action)(jax.random.split(KEY, steps)))


def repeat(action, steps, *batch):
    return np.broadcast_to(np.asarray(action), (steps, *(batch or (1,)), 2))


@jax.jit(static_argnames="steps")
def _autopilot(env, state, steps):
    def step(state, _):
        state, ts = env.step(state, env.autopilot(state))
        return state, (state.vehicles, ts.events)

    return jax.vmap(lambda state: jax.lax.scan(step, state, length=steps)[1])(state)


def on_autopilot(env, worlds, steps, start=None):
    """Vehicles and events, as `[worlds, steps, agents]`, with no restarts."""
    state, _ = jaxsim.VecEnv(env, worlds).reset(KEY, start)
    return jax.device_get(_autopilot(env, state, steps))


def assert_trees_close(a, b, atol=0.0):
    assert jax.tree.structure(a) == jax.tree.structure(b)
    for (path, x), y in zip(jax.tree.leaves_with_path(a), jax.tree.leaves(b), strict=True):
        if jax.dtypes.issubdtype(x.dtype, jax.dtypes.prng_key):
            x, y = jax.random.key_data(x), jax.random.key_data(y)
        np.testing.assert_allclose(
            np.float64(x), np.float64(y), rtol=0, atol=atol, err_msg=str(path)
        )


def lane_distances(graph, cost=lambda lane: lane.length, change=lambda lane: 0.0):
    """From a lane, the least cost to the start of every lane, by a plain search of the graph."""

    @cache
    def search(source):
        best, heap = np.full(len(graph.lanes), np.inf), [(0.0, source)]
        while heap:
            spent, index = heapq.heappop(heap)
            if spent < best[index]:
                best[index], lane = spent, graph.lanes[index]
                for side in {lane.left, lane.right} - {-1}:
                    heapq.heappush(heap, (spent + change(lane), side))
                for successor in lane.successors:
                    heapq.heappush(heap, (spent + cost(lane), successor))
        return best

    return search
