"""The route tables and the conflict tables, on the host."""

import warnings
from dataclasses import replace

import jax
import numpy as np
import pytest
import shapely
from scipy.sparse.csgraph import floyd_warshall

import jaxsim
from jaxsim.maps import Phase, town
from jaxsim.road import conflicts, moves
from jaxsim.road.compiler import routing, topology
from jaxsim.road.compiler.centrelines import Centrelines
from jaxsim.road.survey import Survey
from tests import support


def test_following_the_moves_is_as_fast_as_a_search():
    road = jaxsim.load_map(["loop", "town"])  # the second map's rows are shifted
    survey, graph, first = Survey(road), road.graphs[1], len(road.graphs[0].lanes)

    def time(lane):
        return lane.length / lane.speed_limit

    def change(lane):
        return routing.estimate_change_times(lane.length)

    search = support.lane_distances(graph, time, change)
    roads = [x for x in graph.roads.values() if graph.lanes[x[0]].junction is None]
    for source in (members[-1] for members in roads[::3]):
        for goal in (members for members in roads if source not in members):
            at, spent = source, 0.0
            while at not in goal:
                move, lane = int(survey.find_move(at + first, goal[0] + first)), graph.lanes[at]
                assert move < moves.LOST
                if side := moves.to_side(move):
                    at, spent = lane.left if side > 0 else lane.right, spent + change(lane)
                else:
                    at, spent = (
                        survey.lanes.successors[at + first, move & 15] - first,
                        spent + time(lane),
                    )
            assert spent == pytest.approx(search(source)[list(goal)].min(), abs=0.1)


@pytest.mark.parametrize("seed", range(6))
def test_every_goal_of_a_tangled_network_is_reached_by_the_fastest_way(seed):
    """It has chains and rings of junction lanes, parallel ways, dead ends and closed lanes."""
    random, count = np.random.default_rng(seed), 60
    lane, inside = np.arange(count), np.arange(count) >= 20
    successors = np.array([random.choice(count, 3, replace=False) for _ in lane])
    successors[
        np.arange(3) >= np.where(inside, random.choice([1, 1, 1, 2], count), 3)[:, None]
    ] = -1
    successors[[0, 20, 21, 22, 23, 24]] = [[20, 21, 22], *([x, -1, -1] for x in (5, 5, 23, 22, -1))]
    road, closed = np.where(inside, lane, lane & ~1), random.random(count) < 0.05
    links = {
        "successors": successors,
        "reserved": closed,
        "abreast": np.c_[road, np.where(inside, -1, road + 1)],
        "left": np.where(~inside & (lane == road), lane + 1, -1),
        "right": np.where(lane > road, road, -1),
        "exit_road": road,
    }
    length, goals = random.uniform(5, 100, count), np.unique(road[~inside])
    network = routing.Network(length, np.full(count, 10.0), links, successors >= 0, goals)
    found = network.moves(network.times_to(goals))

    step = np.full((count, count + 1), np.inf)  # the last column takes the -1s
    step[lane[:, None], successors] = length[:, None] / 10
    for side in (links["left"], links["right"]):
        step[lane, side] = np.minimum(step[lane, side], routing.estimate_change_times(length))
    step[closed], step[:, np.flatnonzero(closed)] = np.inf, np.inf
    fastest = floyd_warshall(np.ascontiguousarray(step[:, :-1]))
    for column, goal in enumerate(goals):
        for source in lane[road != goal]:
            at, spent, best = source, 0.0, fastest[source, road == goal].min()
            assert (found[source, column] >= moves.LOST) == np.isinf(best)
            while road[at] != goal and spent < best + 1 < np.inf:
                move = int(found[at, column])
                to = at + moves.to_side(move) if moves.to_side(move) else successors[at, move & 15]
                at, spent = to, spent + step[at, to]
            assert np.isinf(best) or spent == pytest.approx(best, abs=0.02)


def test_the_route_tables_grow_slower_than_the_square():
    def size(side):
        graph = town(0, columns=side, rows=side)
        lines, limits = Centrelines(graph), np.array([x.speed_limit for x in graph.lanes])
        tables = routing.build_route_tables(lines, *topology.build_links(graph, lines), limits)
        return len(graph.lanes), sum(x.nbytes for x in jax.tree.leaves(tables))

    (few, small), (many, large) = size(5), size(13)
    assert many > 6 * few
    assert np.log(large / small) / np.log(many / few) < 1.7


@pytest.mark.parametrize("name", ["signals", "roundabout"])
def test_cars_that_can_touch_are_inside_their_conflict_zones(name):
    road = jaxsim.load_map(name)
    tables, lanes = jax.device_get(road.tables), road.graphs[0].lanes
    cars = {}
    for lane in np.flatnonzero(tables.lanes.movement >= 0):
        line, s = (
            shapely.LineString(lanes[lane].centreline),
            np.arange(0.1, lanes[lane].length, 0.5),
        )
        here, on = (shapely.get_coordinates(line.interpolate(x)) for x in (s, s - 0.05))
        boxes = support.boxes(*here.T, np.arctan2(*(here - on).T[::-1]), 4.6, 1.8)
        cars[tables.lanes.movement[lane]] = s + tables.lanes.past_line[lane], boxes
    ways, touching = tables.movements, 0
    for a, (own, own_boxes) in cars.items():
        for b, (their, their_boxes) in cars.items():
            i, j = np.nonzero(shapely.intersects(own_boxes[:, None], their_boxes[None]))
            if len(i) and ways.junction[a] == ways.junction[b]:
                bits = tables.conflicts.packed[ways.first_conflict[a] + 4 * ways.number[b]]
                zone, touching = conflicts.unpack(bits, ways.unit[a]), touching + 1
                assert zone.kind != conflicts.APART
                assert zone.start < own[i].min() + 2.3
                assert own[i].max() - 2.3 < zone.end
                assert zone.their_start < their[j].min() + 2.3
                assert their[j].max() - 2.3 < zone.their_end
    assert touching > 1.5 * len(cars)


def test_a_signal_that_is_held_is_retimed_unless_the_clock_is_given():
    graph = jaxsim.maps.read_map("signals")
    (signal,) = graph.signals
    graph = replace(
        graph, signals=(replace(signal, phases=(Phase(5000, signal.phases[0].state),)),)
    )
    with pytest.warns(UserWarning, match="retimed: centre"):
        (retimed,) = jaxsim.make(graph).road.graphs[0].signals
    assert all(retimed.phases[0].state[way.link] in "Ggo" for way in graph.connections)
    with warnings.catch_warnings(action="error"):
        assert jaxsim.make(graph, begin=0).road.graphs[0].signals == graph.signals


def test_cars_keep_apart_where_lanes_are_drawn_on_top_of_each_other():
    builder = jaxsim.RoadBuilder()
    builder.road("east", (0, 0), 0).straight(100)
    builder.road("west", (100, 1), np.pi).straight(100)
    builder.road("clear", (0, 20), 0, lanes=2, opposite_lanes=1).straight(100)
    tables = jaxsim.load_map(builder.build()).tables
    aside = np.asarray(tables.bins.aside)[np.asarray(tables.lanes.first_bin) + 200]
    np.testing.assert_allclose(aside, [-0.7, -0.7, 0, 0, 0], atol=1e-6)
