"""The lane view, against closed forms on roads whose every measure is known."""

from dataclasses import replace
from functools import cache
from itertools import permutations

import jax
import numpy as np
import pytest

import jaxsim
from jaxsim.maps import SignalTiming
from jaxsim.sensors.lane_view import conflicts, others
from tests.support import KEY

RADIUS, SETBACK, LANE, CAR = 60.0, 12.0, 3.5, 4.6
STRAIGHT, BEND, GIVE_WAY, SIGNALS, MERGE = range(5)
FAR = [(1500, 0, 0, 0), (1600, 0, 0, 0)]  # on the straight road


def crossroads(**control):
    builder, names = jaxsim.RoadBuilder(), ["east", "north", "west", "south"]
    for number, name in enumerate(names):
        heading = number * np.pi / 2
        start = SETBACK * np.cos(heading), SETBACK * np.sin(heading)
        builder.road(name, start, heading, opposite_lanes=1).straight(150)
    inwards = [f"-{name}" for name in names]
    builder.junction(
        "centre", inwards, names, turns=["straight"], major=["east", "west"], **control
    )
    return builder.build()


@cache
def make_env():
    bend = jaxsim.RoadBuilder()
    bend.road("bend", lanes=3, speed_limit=30).arc(RADIUS, 4)
    lit = crossroads(signal=SignalTiming(green=20, amber=3))
    maps = ["straight", bend.build(), crossroads(), lit, "merge"]
    sensors = {"lane_view": {}} | dict.fromkeys(("ego", "waypoints", "neighbours"), False)
    return jaxsim.make(maps, num_agents=3, sensors=sensors, action="smooth")


def place(map, *cars):
    """Each car is (x, y, heading, speed)."""
    x, y, heading, speed = np.float32(cars).T
    return make_env().reset(KEY, jaxsim.Start(x=x, y=y, heading=heading, speed=speed, map=map))[0]


def see(state, agent=0):
    seen = jax.device_get(make_env().observe(state))
    return {name.removeprefix("lane_view."): x[agent] for name, x in seen.items()}


def slot(seen, name):
    return {k[6:]: x[others.SLOTS.index(name)] for k, x in seen.items() if k.startswith("other_")}


def metres(nearness):
    return 10 / nearness - 10


def on_bend(along, left, speed):
    angle, radius = along / RADIUS, RADIUS - left
    return radius * np.sin(angle), RADIUS - radius * np.cos(angle), angle, speed


@pytest.mark.parametrize("speed", [8, 14])
def test_a_bend_is_the_sideways_acceleration_that_it_takes(speed):
    x, y, heading, _ = on_bend(30, 0, speed)
    slip = np.arcsin(
        2.7 / 2 / RADIUS
    )  # the rear axle follows the lane's circle, and not the centre
    seen = see(place(BEND, (x, y, heading - slip, speed), on_bend(200, 0, 0), on_bend(220, 0, 0)))
    np.testing.assert_allclose(seen["bend"][1:], speed**2 / RADIUS, rtol=0.08)
    np.testing.assert_allclose(seen["turn"][2:], speed**2 / RADIUS, rtol=0.15)
    np.testing.assert_allclose(speed - seen["over_advice"], np.sqrt(2.5 * RADIUS), rtol=0.05)


def test_an_empty_straight_road_shows_nothing():
    seen = see(place(STRAIGHT, (100, 0, 0, 20), *FAR))
    assert seen["over_limit"] == -8
    shown = {name for name, x in seen.items() if np.abs(x).max() > 1e-3}
    assert shown == {
        "over_limit",
        "over_advice",
        "advice_ratio",
        "leads_on",
        "lane_time",
        "red_spare",
    }


def test_the_car_ahead_has_its_gap_and_the_braking_that_it_takes():
    seen = see(place(STRAIGHT, (100, 0, 0, 20), (140, 0.3, 0, 8), (170, 0, 0, 0)))
    ahead = slot(seen, "ahead")
    assert metres(ahead["nearness"]) == pytest.approx(40 - CAR, abs=0.01)
    assert (ahead["closing"], ahead["offset"]) == pytest.approx((12, 0.3), abs=1e-3)
    assert ahead["braking"] == pytest.approx(12**2 / (2 * (40 - CAR - 1)), rel=1e-3)


def test_round_a_bend_each_neighbour_is_in_its_own_lane():
    seen = see(place(BEND, on_bend(80, 0, 10), on_bend(105, LANE, 10), on_bend(45, -LANE, 13)))
    assert [name for name in others.SLOTS if slot(seen, name)["nearness"]] == [
        "left_ahead",
        "right_behind",
    ]
    left, right = slot(seen, "left_ahead"), slot(seen, "right_behind")
    assert (left["offset"], right["offset"]) == pytest.approx((LANE, -LANE), abs=0.3)
    assert metres(left["nearness"]) == pytest.approx(25 - CAR, abs=1)
    assert right["closing"] == pytest.approx(3, abs=0.05)


def test_a_car_that_cuts_in_is_seen_before_it_is_in_the_way():
    seen = see(place(STRAIGHT, (100, 0, 0, 20), (125, LANE, -0.06, 15), FAR[0]))
    assert not slot(seen, "ahead")["nearness"]
    assert slot(seen, "entering")["drift"] == pytest.approx(15 * np.sin(0.06), rel=1e-3)


def test_each_side_of_a_conflict_knows_who_gives_way():
    minor, major = (LANE / 2, -40, np.pi / 2, 6), (-60, -LANE / 2, 0, 10)
    state = place(GIVE_WAY, minor, major, (140, -LANE / 2, 0, 0))
    waits, goes = see(state, 0), see(state, 1)
    first, other = (conflicts.SLOTS.index(x) for x in ("priority", "other"))
    assert (waits["gives_way"], goes["gives_way"]) == (True, False)
    assert waits["rival_priority"].tolist() == [1, 0, 0, 0]
    assert goes["rival_priority"].tolist() == [0, 0, 0, -1]
    assert (waits["rival_speed"][first], goes["rival_speed"][other]) == (10, 6)
    assert waits["zone_nearness"][first] == pytest.approx(goes["rival_nearness"][other])
    # The zone begins where the bumper nears the side of the other's lane.
    touching = 40 - LANE / 2 - 1.8 / 2 - CAR / 2
    assert touching - 2 < metres(waits["zone_nearness"][first]) <= touching
    assert metres(waits["line_nearness"][0]) == pytest.approx(40 - SETBACK - CAR / 2, abs=0.01)


def test_a_red_light_and_the_countdown_to_one():
    cars = (LANE / 2, -50, np.pi / 2, 10), (-60, -LANE / 2, 0, 10), (140, -LANE / 2, 0, 0)
    state = make_env().set_phase(place(SIGNALS, *cars), np.array([0]), seconds=1.0)
    red, green = see(state, 0), see(state, 1)
    to_line = 50 - SETBACK - CAR / 2
    assert red["line_braking"] == pytest.approx([50 / to_line, 50 / to_line, 0], abs=1e-3)
    assert green["line_nearness"][1] == pytest.approx(0, abs=1e-6)
    assert green["red_countdown"] == pytest.approx(6 - (1 + 3), abs=1e-3)
    assert green["red_spare"] == pytest.approx(10 * 4 - (to_line + 10), abs=0.01)


def test_a_lane_that_ends_asks_for_a_change_and_shows_it_to_those_beside():
    state = place(MERGE, (340, -1.5 * LANE, 0, 15), (325, -LANE / 2, 0, 15), (50, LANE / 2, 0, 0))
    merging, beside = see(state, 0), see(state, 1)
    assert (merging["change"], merging["more_changes"], beside["change"]) == (1, 0, 0)
    assert metres(merging["end_nearness"]) == pytest.approx(50 - CAR / 2, abs=0.01)
    assert slot(beside, "right_ahead")["indicator"] == 1
    assert slot(merging, "left_behind")["indicator"] == 0


def test_it_keeps_to_its_spec_off_the_road_too():
    env, state = make_env(), place(GIVE_WAY, (900, 900, 1, 30), (0, 0, 2, 0), (1, 30, 0, 45))
    for name, x in env.observe(state).items():
        spec = env.observation_spec[name]
        assert ((spec.low <= np.float32(x)) & (np.float32(x) <= spec.high)).all(), name


def test_a_stop_sign_shows_until_the_car_has_stopped_at_it():
    env = jaxsim.make(crossroads(control="stop"), sensors={"lane_view": {}})
    at_the_line = -SETBACK - CAR / 2 - 1

    def shows(y, speed, acceleration):
        state, _ = env.reset(KEY, jaxsim.Start(x=LANE / 2, y=y, heading=np.pi / 2, speed=speed))
        state = state.replace_agents(acceleration=np.float32([acceleration]))
        return env.observe(state)["lane_view.stop_sign"][0]

    assert shows(at_the_line - 10, 0, 0)  # in the queue
    assert shows(at_the_line, 0.5, -1)  # crawling up to it
    assert shows(at_the_line, 6, 2)  # it cannot have been standing
    assert not shows(at_the_line, 0, 0)
    assert not shows(at_the_line, 1, 2)


def test_a_rival_that_has_long_stood_loses_its_priority():
    state = place(GIVE_WAY, (LANE / 2, -20, np.pi / 2, 0), (-16, -LANE / 2, 0, 0), (140, -2, 0, 0))
    assert see(state)["rival_priority"].max() == 1
    assert see(state.replace(still=np.int32([0, 60, 0])))["rival_priority"].max() == 0


def test_oncoming_traffic_on_a_shared_lane_shows_as_a_line_at_red():
    builder = jaxsim.RoadBuilder()
    builder.road("before", (-60, 0)).straight(60)
    builder.road("there", (0, 0)).straight(80)
    builder.road("back", (80, 0), np.pi).straight(80)
    builder.connect("before", "there")
    graph = builder.build()
    there, back = (graph.roads[x][0] for x in ("there", "back"))
    lanes = list(graph.lanes)
    lanes[there], lanes[back] = (
        replace(lanes[a], shared_with=b) for a, b in permutations((there, back))
    )
    env = jaxsim.make(replace(graph, lanes=tuple(lanes)), num_agents=2, sensors={"lane_view": {}})

    def find_red(x, heading):
        start = jaxsim.Start(x=[-30, x], y=0, heading=[0, heading], speed=5)
        return env.reset(KEY, start)[1].obs["lane_view.line_nearness"][0, 1]

    assert metres(find_red(60, np.pi)) == pytest.approx(30 - CAR / 2, abs=0.01)
    assert find_red(60, 0) == pytest.approx(0, abs=1e-6)
