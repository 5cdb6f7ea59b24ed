"""Decision periods, together and staggered, against an env that decides on every tick."""

from dataclasses import dataclass
from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxsim
from jaxsim.sensors import Feature
from tests.support import KEY, assert_trees_close, play

LOOKS = []


@dataclass(frozen=True)
class Clock:
    """Shows the tick, counting from 1, and the row. It notes each time that it really runs."""

    stack: int = 3

    def spec(self):
        return {"tick": Feature(dtype=np.int32), "row": Feature(dtype=np.int32)}

    def observe(self, road, state, index, ego):
        jax.debug.callback(lambda *_: LOOKS.append(None), index, ego.x)
        return {"tick": state.tick + 1, "row": index}


@cache
def make(agents, period, **more):
    sensors = {"clock": Clock(), "waypoints": False, "neighbours": False}
    options = {"action": "continuous", "max_steps": 5 if period > 1 else 1000} | more
    return jaxsim.make(
        "straight", num_agents=agents, decision_period=period, sensors=sensors, **options
    )


# The first swerves off the road within a period, and the last brushes the shoulder.
START = jaxsim.Start(x=[20, 120, 220, 320], y=[3.5, 0, 0, -4.2], heading=[0.2, 0, 0, 0.1], speed=12)
ACTIONS = np.random.default_rng(0).uniform(-0.1, 0.1, (7, 4, 2)).astype(np.float32)


@pytest.mark.parametrize("between", ["repeat", "lapse"])
def test_a_step_is_its_ticks_with_rewards_added_and_no_ending_missed(between):
    env, plain = make(4, 3, between_decisions=between), make(4, 1)
    LOOKS.clear()
    states, steps = play(env, env.reset(KEY, START)[0], ACTIONS)
    jax.effects_barrier()
    assert len(LOOKS) == 4 * (1 + len(ACTIONS))
    held = np.repeat(ACTIONS, 3, axis=0)
    if between == "lapse":
        held[np.arange(len(held)) % 3 > 0] = 0
    ticks, tick_steps = play(plain, plain.reset(KEY, START)[0], held)

    def by_period(x):
        return x[:15].reshape(5, 3, 4)

    ending = tick_steps.terminated[:, 0].argmax()
    assert ending % 3 < 2
    assert steps.terminated[ending // 3, 0]
    assert steps.obs["ego.speed"][ending // 3, 0] == pytest.approx(ticks.agents.speed[ending, 0])
    assert not steps.obs["ego.speed"][ending // 3 + 1, 0]
    for name in ("x", "y", "heading", "speed"):
        np.testing.assert_allclose(
            getattr(states.agents, name)[:5], getattr(ticks.agents, name)[2:15:3], atol=1e-4
        )
    np.testing.assert_allclose(steps.reward[:5], by_period(tick_steps.reward).sum(1), atol=1e-3)
    assert (by_period(tick_steps.events.on_shoulder).sum(1) % 3).any()
    assert_trees_close(
        jax.tree.map(lambda x: x[:5], (steps.events, steps.terminated)),
        jax.tree.map(lambda x: by_period(x).any(1), (tick_steps.events, tick_steps.terminated)),
    )
    assert steps.truncated[:, 1].tolist() == [False] * 4 + [True, False, False]
    assert states.time[-1] == pytest.approx(2.1)


def test_stacks_are_oldest_first_and_cleared_when_an_episode_starts():
    env = make(4, 3, between_decisions="repeat")
    batch = jaxsim.VecEnv(env, 1)
    state, ts = batch.reset(KEY)
    assert ts.obs["clock.tick"][0, 1].tolist() == [0, 0, 1]
    states, steps = play(batch, state, np.zeros((7, 1, 4, 2), np.float32))
    seen = steps.obs["clock.tick"][:, 0, 1].tolist()
    assert seen[:3] == [[0, 1, 4], [1, 4, 7], [4, 7, 10]]
    assert seen[4:] == [[10, 13, 16], [0, 0, 1], [0, 1, 4]]
    assert steps.first[5].all()
    third = jax.tree.map(lambda x: x[2, 0], states)
    assert env.observe(third, only="clock.tick")["clock.tick"][1].tolist() == seen[2]
    assert (states.vehicles.id[5] != states.vehicles.id[4]).all()


@jax.jit
def stagger(wrapper, start, actions):
    """`actions[tick]` is for every agent; those that decide take theirs from it."""

    def step(now, action):
        state, ts = wrapper.step(now[0], action[now[1].world, now[1].agent])
        return (state, ts), (state.worlds.vehicles, ts)

    return jax.lax.scan(step, start, actions)[1]


@pytest.mark.parametrize(
    ("agents", "period", "respawn", "rows"),
    [(4, 2, True, (6, 2)), (1, 3, False, (2, 1)), (4, 6, False, (2, 2))],
)
def test_staggered_agents_take_turns_and_miss_nothing(agents, period, respawn, rows):
    wrapper = jaxsim.Staggered(jaxsim.VecEnv(make(agents, period), 6, respawn))
    random = np.random.default_rng(1)
    actions = random.uniform(-1, 1, (16 * period, 6, agents, 2)).astype(np.float32)
    start = jax.block_until_ready(wrapper.reset(KEY))
    jax.effects_barrier()
    LOOKS.clear()
    vehicles, steps = jax.device_get(stagger(wrapper, start, actions))
    jax.effects_barrier()
    assert steps.reward.shape[1:] == rows
    assert len(LOOKS) == len(actions) * 6 * agents // period
    steps = jax.tree.map(lambda a, b: np.concatenate([a[None], b]), start[1], steps)
    assert (steps.obs["clock.row"][..., -1] == steps.agent)[steps.active].all()

    endings = 0
    for world, agent in np.ndindex(6, agents):
        turn = np.nonzero((steps.world == world) & (steps.agent == agent))
        assert turn[0].tolist() == list(range(turn[0][0], len(actions) + 1, period))
        own = jax.tree.map(lambda x, turn=turn: x[turn], steps)
        ended = own.terminated | own.truncated
        endings += own.terminated.sum()
        assert own.first[0]
        assert own.first.sum() > 1
        assert not own.reward[own.first].any()
        # An episode goes on until it is reported as ended, and only then does another begin.
        assert (own.active[1:] == ((own.active[:-1] | own.first[1:]) & ~ended[1:])).all()
        assert not (own.first[1:] & own.active[:-1]).any()
        assert (own.obs["clock.tick"][own.first, :2] == 0).all()
        going = own.active[:-1]
        assert (own.obs["clock.tick"][1:, 1] == own.obs["clock.tick"][:-1, 2])[going].all()
        for number in np.flatnonzero(own.truncated):
            assert number - np.flatnonzero(own.first[:number])[-1] == 5
        lives = np.unique(vehicles.id[: turn[0][-1], world, agent])
        assert len(lives) == own.first.sum()
    assert endings


def test_staggered_ticks_equal_plain_ticks_with_each_action_held():
    wrapper = jaxsim.Staggered(jaxsim.VecEnv(make(4, 2), 6, True))
    actions = np.random.default_rng(2).uniform(-0.1, 0.1, (32, 6, 4, 2)).astype(np.float32)
    start = wrapper.reset(KEY, START)
    vehicles, steps = jax.device_get(stagger(wrapper, start, actions))

    held = actions[:9, 0].copy()
    held[1::2, 0::2] = held[0:-1:2, 0::2]
    held[2::2, 1::2] = held[1::2, 1::2]
    held[0, 1::2] = 0  # they have not decided yet
    plain = make(4, 1)
    padded = np.concatenate([held, np.zeros((12, 4, 2), np.float32)])
    ticks, tick_steps = play(plain, plain.reset(KEY, START)[0], padded)
    np.testing.assert_allclose(vehicles.y[:9, 0, 1:], ticks.vehicles.y[:9, 1:], atol=1e-4)
    for tick in range(1, 9):
        agent = steps.agent[tick, 0, 1]
        earned = tick_steps.reward[tick - 1 : tick + 1, agent].sum()
        assert steps.reward[tick, 0, 1] == pytest.approx(earned, abs=1e-3)


def test_staggering_says_what_it_needs():
    with pytest.raises(jaxsim.InputError, match="multiple of 3, not 4"):
        jaxsim.Staggered(jaxsim.VecEnv(make(1, 3), 4))
    with pytest.raises(jaxsim.InputError, match="takes a batch"):
        jaxsim.Staggered(make(1, 3))
    wrapper = jaxsim.Staggered(jaxsim.VecEnv(make(4, 2), 6, True))
    with pytest.raises(jaxsim.InputError, match=r"not \(6, 2, 2\)"):
        wrapper.step(wrapper.reset(KEY)[0], jnp.zeros((6, 4, 2)))
