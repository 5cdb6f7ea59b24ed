"""Scores a driver over whole episodes."""

import math
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Num, PRNGKeyArray

from jaxsim.envs import Env, TimeStep
from jaxsim.errors import InputError, unknown_name
from jaxsim.training.episodes import Episodes
from jaxsim.training.policy import Policy
from jaxsim.vehicles import Vehicles
from jaxsim.world import State

Driver = Policy | Literal["autopilot", "random"]
BUILTIN_DRIVERS = ("autopilot", "random")
AGENTS_AT_ONCE = 4096


def evaluate(
    env: Env, driver: Driver, *, episodes: int = 1000, seed: int = 0, num_envs: int | None = None
) -> dict[str, float]:
    """Mean scores over the first episode of `episodes` agents, so short ones count no extra.

    A policy takes its most likely action. `num_envs` worlds run at once; it changes no result.
    """
    policy, name = _split(env, driver)
    if episodes < 1 or (num_envs is not None and num_envs < 1):
        raise InputError("episodes and num_envs must be at least 1")
    worlds = math.ceil(episodes / env.num_agents)
    rounds = math.ceil(worlds / (num_envs or max(1, AGENTS_AT_ONCE // env.num_agents)))
    numbers = np.arange(rounds * math.ceil(worlds / rounds), dtype=np.int32).reshape(rounds, -1)
    scores = jax.device_get([_scores(env, policy, name, jax.random.key(seed), n) for n in numbers])
    means = {
        key: float(
            np.concatenate([x[key].ravel() for x in scores])[:episodes].mean(dtype=np.float64)
        )
        for key in scores[0]
    }
    return {"episodes": episodes} | means


def record(env: Env, driver: Driver, seed: int = 0, most_steps: int = 300) -> tuple[int, Vehicles]:
    """The map, and the vehicles at each step, of the first world that `evaluate` runs."""
    policy, name = _split(env, driver)
    steps = min(most_steps, env.max_steps)
    map, vehicles = jax.device_get(_record(env, policy, name, jax.random.key(seed), steps))
    shown = int(vehicles.present.any(axis=1).sum())
    return int(map), jax.tree.map(lambda field: field[:shown], vehicles)


def _split(env: Env, driver: Driver) -> tuple[Policy | None, str]:
    """The driver's traced part and its static part."""
    if isinstance(driver, Policy):
        driver.check_fits(env)
        return driver, "policy"
    if driver not in BUILTIN_DRIVERS:
        raise unknown_name("driver", driver, BUILTIN_DRIVERS)
    return None, driver


def _action(
    env: Env, policy: Policy | None, name: str, state: State, ts: TimeStep
) -> Num[Array, "agents parts"]:
    if policy is not None:
        return policy.act(ts)
    if name == "random":
        return env.sample_action(jax.random.fold_in(state.key, state.tick))
    return env.autopilot(state)


@jax.jit(static_argnames="name")
def _scores(
    env: Env, policy: Policy | None, name: str, key: PRNGKeyArray, numbers: Array
) -> dict[str, Float[Array, "worlds agents"]]:
    def step(state: State, ts: TimeStep, episodes: Episodes) -> tuple[State, TimeStep, Episodes]:
        state, after = env.step(state, _action(env, policy, name, state, ts))
        return state, after, episodes.after(ts.active, state, after)

    state, ts = jax.vmap(lambda number: env.reset(jax.random.fold_in(key, number)))(numbers)
    start = (state, ts, Episodes.begun(ts.active.shape))
    end = jax.lax.while_loop(
        lambda loop: loop[1].active.any(), lambda loop: jax.vmap(step)(*loop), start
    )
    return end[2].scores()


@jax.jit(static_argnames=("name", "steps"))
def _record(env: Env, policy: Policy | None, name: str, key: PRNGKeyArray, steps: int) -> Any:
    def step(now: tuple[State, TimeStep], _: None) -> tuple[tuple[State, TimeStep], Vehicles]:
        return env.step(now[0], _action(env, policy, name, *now)), now[0].vehicles

    start = env.reset(jax.random.fold_in(key, jnp.int32(0)))
    return start[0].map, jax.lax.scan(step, start, length=steps + 1)[1]
