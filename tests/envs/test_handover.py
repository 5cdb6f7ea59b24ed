"""Hand-over zones, in a town where the traffic is kept around the one ordinary agent."""

from functools import cache

import jax
import numpy as np
import pytest

import jaxsim
from tests import support
from tests.support import KEY

AGENTS, CARS, RADIUS = 5, 20, 160
FIXED, FOLLOWING = (
    {"centre": (0, 0), "size": (120, 60), "heading": 0.5},
    {"follow": 0, "radius": 30},
)


@cache
def run():
    env = jaxsim.make(
        "loop",
        map="town",
        num_agents=AGENTS,
        num_traffic=CARS,
        action="continuous",
        sensors=["neighbours"],
        max_steps=900,
        traffic={"radius": RADIUS},
        handover={"agents": AGENTS - 1, "zones": [FIXED, FOLLOWING]},
    )

    @jax.jit
    def rollout(batch):
        def step(state, _):
            state, ts = batch.step(state, batch.autopilot(state))
            return state, (state.vehicles, ts, state.done)

        return jax.lax.scan(step, batch.reset(KEY)[0], length=880)[1]

    return jax.device_get(rollout(jaxsim.VecEnv(env, 6, respawn=True)))


def outside_by(vehicles):
    """Metres from the nearer zone; negative inside."""
    place = vehicles.x + 1j * vehicles.y
    box = place * np.exp(-0.5j)
    fixed = np.maximum(np.abs(box.real) - 60, np.abs(box.imag) - 30)
    return np.minimum(fixed, np.abs(place - place[..., :1]) - 30)


@pytest.mark.long
def test_agents_take_cars_inside_a_zone_and_give_them_back_outside():
    vehicles, ts, done = run()
    away = outside_by(vehicles)[..., 1:AGENTS]
    first, released = ts.first[..., 1:], ts.truncated[..., 1:]
    assert first.sum() > 30
    assert released.sum() > 20
    assert not done.any()
    assert not ts.terminated.any()
    assert (away[first] < 0).all()
    assert (away[released] >= 3).all()
    assert np.median(away[released]) < 5
    assert ts.active[..., 1:][first].all()
    assert not ts.reward[..., 1:][first].any()
    waiting = (outside_by(vehicles) < 0)[..., AGENTS:] & vehicles.present[..., AGENTS:]
    assert vehicles.present[..., :AGENTS].all(axis=-1)[waiting.any(axis=-1)].all()  # none is idle


def test_a_car_is_in_one_row_at_a_time_and_never_jumps():
    vehicles, ts, _ = run()
    same = vehicles.turn_seed[1:, :, :, None] == vehicles.turn_seed[:-1, :, None]
    step, world, now, before = np.nonzero(
        same & vehicles.active[1:, :, :, None] & vehicles.active[:-1, :, None]
    )
    assert len(set(zip(step, world, before, strict=True))) == len(step)
    assert (now != before).sum() == ts.first[1:].sum() + ts.truncated[1:].sum()

    def change(field):
        return field[step + 1, world, now] - field[step, world, before]

    speed = vehicles.speed[step, world, before] + change(vehicles.speed) / 2
    np.testing.assert_allclose(
        np.hypot(change(vehicles.x), change(vehicles.y)), speed / 10, atol=0.02
    )
    assert np.abs(change(vehicles.speed)).max() <= 0.81
    assert np.cos(change(vehicles.heading)).min() > np.cos(0.2)


def test_an_agent_does_not_see_its_own_car_as_it_gives_it_back():
    _, ts, _ = run()
    distance = np.hypot(ts.obs["neighbours.x"], ts.obs["neighbours.y"])
    assert distance[ts.obs["neighbours.valid"]].min() > 1.8


def test_traffic_stays_around_the_agent():
    vehicles, _, _ = run()
    distance = np.hypot(vehicles.x - vehicles.x[..., :1], vehicles.y - vehicles.y[..., :1])
    assert distance[..., AGENTS:][vehicles.active[..., AGENTS:]].max() < RADIUS + 3
    assert vehicles.active[..., 1:].sum(axis=-1).mean() > 0.9 * CARS
    assert np.hypot(*(x[-1, :, 0] - x[0, :, 0] for x in (vehicles.x, vehicles.y))).max() > RADIUS


def test_a_car_goes_back_before_the_edge_of_the_map():
    zones = {"agents": 1, "zones": {"radius": 5000}}
    env = jaxsim.make("straight", num_traffic=1, handover=zones, action="lane", sensors=[])
    state = env.place(env.reset(KEY)[0], 1, x=1900, y=0, heading=0, speed=10)
    states, ts = support.play(env, state, support.repeat([0, 2], 110))
    (step,) = np.flatnonzero(ts.truncated)
    assert ts.first[0]
    assert 1975 < states.vehicles.x[step, 1] < 1977
    assert states.vehicles.x[step:, 1].max() > 1998
    assert states.vehicles.x[-1, 0] < 1000


def test_an_id_lasts_for_a_vehicles_life_and_no_longer():
    vehicles, _, _ = run()
    for world in range(6):
        there = vehicles.present[:, world]
        ids, lives = vehicles.id[:, world][there], vehicles.turn_seed[:, world][there]
        assert len(set(ids)) == len(set(lives)) == len(set(zip(ids, lives, strict=True)))
        assert len(set(ids)) > CARS + AGENTS
