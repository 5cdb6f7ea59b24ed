from functools import cache

import jax
import numpy as np
import pytest
import shapely

import jaxsim
from jaxsim.reading.polyline import segment_headings
from jaxsim.scenario.reading import load_scenario
from tests import support
from tests.support import KEY, on_autopilot

LAP = {"start": {"road": "east_0", "at": 30}, "laps": 2}
VIA = {"start": "-west", "via": [{"road": "-east", "at": 100}], "goal": {"road": "-east", "at": 50}}


@cache
def tours():
    """On the figure-eight, each alone in its own world: laps, a via point, and endless driving."""
    missions = [LAP, VIA, {"start": "west", "endless": True}]
    env = jaxsim.make(
        "figure-eight",
        num_agents=3,
        mission=missions,
        max_steps=1100,
        action="continuous",
        sensors=[],
    )
    return env, *on_autopilot(env, 4, 1100)


def metres_driven(vehicles, agent):
    return np.where(vehicles.present, vehicles.speed, 0)[:, :, agent].sum(axis=1) / 10


def test_laps_end_where_they_began_after_that_many():
    env, vehicles, events = tours()
    lanes = env.road.graphs[0].lanes
    lap = sum(x.length for x in lanes if x.id in ("east_0", "west_0")) + 2 * 22
    assert (events.reached_goal[..., 0].sum(axis=1) == 1).all()
    np.testing.assert_allclose(metres_driven(vehicles, 0), 2 * lap, rtol=0.03)
    assert (
        np.hypot(
            vehicles.x[:, -1, 0] - vehicles.x[:, 0, 0], vehicles.y[:, -1, 0] - vehicles.y[:, 0, 0]
        ).max()
        < 6
    )


def test_a_goal_does_not_count_before_the_via_point():
    _, vehicles, events = tours()
    assert (events.reached_goal[..., 1].sum(axis=1) == 1).all()
    assert (
        metres_driven(vehicles, 1) > 540
    ).all()  # it passes the goal once, and comes round again
    assert not events.off_route.any()


def test_endless_driving_gets_a_new_goal_and_goes_on():
    _, vehicles, events = tours()
    assert (events.reached_goal[..., 2].sum(axis=1) >= 2).all()
    assert vehicles.active[:, -2, 2].all()


@cache
def crossing():
    return jaxsim.make(
        support.road_of("crossroads"),
        mission={"start": "-west", "goal": "north"},
        action="continuous",
    )


def coasted(y, **goal):
    state, ts = crossing().reset(
        KEY, jaxsim.Start(x=-50, y=y, speed=10, **({"goal_x": np.nan, "goal_y": np.nan} | goal))
    )
    return ts, *support.play(crossing(), state, support.repeat([0.0, 0.0], 120))


@pytest.mark.parametrize("y", [-1.75, -5.25])
def test_a_wrong_exit_is_off_route_and_the_waypoints_stay_on_the_lane(y):
    first, states, ts = coasted(y)
    assert (
        first.obs["route.lane_change"].item() == first.obs["route.must_change"].item() == (y < -2)
    )
    x, off_route = states.vehicles.x[:, 0], ts.events.off_route[:, 0]
    assert not off_route[x < -14].any()
    assert off_route[x > 14].all()
    assert ts.reward_terms["missed_turn"].sum() == -30
    assert not ts.reward_terms["progress"][x > 14].any()
    assert np.abs(ts.obs["waypoints.y"][x > 14]).max() < 1e-3
    assert not ts.events.reached_goal.any()


def test_waypoints_follow_the_route():
    _, states, ts = coasted(-1.75)
    assert ts.obs["waypoints.heading"][
        np.abs(states.vehicles.x[:, 0] + 16).argmin(), 0, -1
    ] == pytest.approx(np.pi / 2)


def test_a_goal_given_at_reset_replaces_the_scenarios():
    first, states, ts = coasted(-5.25, goal_x=40.0, goal_y=-1.75)
    assert (first.obs["route.goal_x"], first.obs["route.goal_y"]) == (
        pytest.approx(90),
        pytest.approx(3.5),
    )
    (step,) = np.flatnonzero(ts.events.reached_goal)
    assert 38 <= states.vehicles.x[step, 0] <= 39.01
    assert ts.terminated[step]
    assert not ts.active[step]
    assert ts.reward_terms["reached_goal"].sum() == 100
    assert not ts.events.off_route.any()


@pytest.mark.parametrize("name", ["town", *(["minicity/minicity.net.xml"] if support.NETS else [])])
def test_drawn_routes_are_long_and_pass_a_junction(name):
    env = jaxsim.make(
        "town" if name == "town" else support.SUMO / name, num_traffic=0, num_pedestrians=0
    )
    (graph,), slots, goals = (
        env.road.graphs,
        *jax.device_get((env.model.spawn_points, env.model.goals)),
    )

    @cache
    def metres_unless_a_u_turn(lane):
        turn = np.ptp(np.unwrap(segment_headings(lane.centreline)))
        return np.inf if lane.junction and turn > max(0.7, lane.length / 3.2) else lane.length

    apart = support.lane_distances(
        graph, metres_unless_a_u_turn, lambda x: 0 if x.length > 20 else np.inf
    )
    for slot in range(0, slots.count[0, 0], 7):
        lane = slots.lane[slot]
        for road, fraction, x, y in zip(
            *(field[lane] for field in vars(goals).values()), strict=True
        ):
            target = graph.lanes[road]
            metres = apart(lane)[list(graph.roads[target.road])].min() - slots.s[slot]
            assert metres + fraction * target.length > 185  # by the shortest way, not the fastest
            assert shapely.LineString(target.centreline).distance(shapely.Point(x, y)) < 0.01
            assert target.road != graph.lanes[lane].road


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"mission": {"start": "east", "goal": "north"}}, "no route leads from 'east' to 'north'"),
        ({"mission": {"via": "east", "goal": "north"}}, "no route leads from 'east' to 'north'"),
        ({"mission": {"laps": 2}}, "no route leads from any start"),
        ({"mission": {"goal": "nort"}}, "unknown road 'nort'.*'north'"),
        ({"mission": {"goal": {"road": "north", "at": 500}}}, "90.0 m long"),
        ({"mission": {"goal": {"x": 900, "y": 0}}}, "from any road"),
        ({"mission": {"goal": {"x": 900}}}, "a place is"),
        ({"mission": {"goal": "none", "endless": True}}, "need a goal"),
        (
            {"mission": {"start": {"road": "east_0", "at": 9}}, "num_agents": 2},
            "2 agents do not fit at 'east_0'; 1 do",
        ),
        ({"mission": {"random_via": 1, "goal": "start"}}, "needs a drawn goal"),
        ({"mission": [{"goal": "east"}, {"goal": "typo"}]}, "unknown road 'typo'"),
        (
            {
                "num_traffic": 2,
                "handover": {"agents": 1, "zones": {"centre": (5e5, 0), "radius": 9}},
            },
            "off the map",
        ),
        ({"num_traffic": 500}, "501 vehicles .* do not fit; 176 do"),
        ({"num_pedestrians": 1}, "need crossings"),
        ({"num_traffic": 2, "traffic": {"mix": {"lorry": 1}}}, "unknown key 'lorry'"),
        ({"handover": {"agents": 1, "zones": {"radius": 9}}}, "set num_traffic"),
    ],
)
def test_a_mission_that_cannot_work_is_refused_by_make(options, cause):
    with pytest.raises(jaxsim.InputError, match=cause):
        jaxsim.make(support.road_of("crossroads"), **options)


def test_a_goal_needs_an_env_with_goals():
    with pytest.raises(jaxsim.InputError, match="has no goals"):
        jaxsim.make("loop").reset(KEY, {"goal_x": 1, "goal_y": 1})


def test_an_override_replaces_a_place_whole_and_can_imply_a_goal():
    def mission(name, **changes):
        return load_scenario(name, {"mission": changes}).mission[0]

    assert mission("intersection", goal={"road": "east"}).goal[0].at is None
    assert mission("intersection", goal={"x": 1, "y": 2}).start[0].road == "-south"
    assert mission("loop", laps=2).goal == mission("town", laps=2).goal == "start"
    assert (mission("loop", endless=True).goal, mission("loop", start="north").goal) == (
        "random",
        "none",
    )
    assert load_scenario("town:7", {}) == load_scenario("town", {"map": "town:7"})
