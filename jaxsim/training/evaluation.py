"""Scores a driver over whole episodes."""

import math
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Num, PRNGKeyArray

from jaxsim.envs import Env, TimeStep
from jaxsim.errors import InputError, unknown_name
from jaxsim.training.episodes import DISPLACEMENTS, Episodes
from jaxsim.training.policy import Policy
from jaxsim.world import State

Driver = Policy | Literal["autopilot", "random", "recording"]
BUILTIN_DRIVERS = ("autopilot", "random", "recording")
AGENTS_AT_ONCE = 4096


class _Run(NamedTuple):
    state: State
    ts: TimeStep
    episodes: Episodes
    totals: dict[str, Array]
    over: Array  # each agent's first episode is


def evaluate(
    env: Env, driver: Driver, *, episodes: int = 1000, seed: int = 0, num_envs: int | None = None
) -> dict[str, float]:
    """Mean scores over the first episode of `episodes` agents, so short ones count no extra.

    Where goals renew, each one in that time counts. An agent that waits for a hand-over zone is
    scored on its first car. A policy takes its most likely action.
    `num_envs` worlds run at once; it changes no result.
    """
    policy, name = _split(env, driver)
    if episodes < 1 or (num_envs is not None and num_envs < 1):
        raise InputError("episodes and num_envs must be at least 1")
    if not env.num_agents:
        raise InputError("there are no agents to score")
    worlds = math.ceil(episodes / env.num_agents)
    rounds = math.ceil(worlds / (num_envs or max(1, AGENTS_AT_ONCE // env.num_agents)))
    numbers = np.arange(rounds * math.ceil(worlds / rounds), dtype=np.int32).reshape(rounds, -1)
    scores = jax.device_get([_scores(env, policy, name, jax.random.key(seed), n) for n in numbers])
    sums = {
        key: np.concatenate([x[key].ravel() for x in scores])[:episodes].sum(dtype=np.float64)
        for key in scores[0]
    }
    count = int(sums.pop("episodes"))
    tracked, errors = sums.pop("tracked"), {key: sums.pop(key) for key in DISPLACEMENTS}
    means = {key: _mean(x, count) for key, x in sums.items()}
    means |= {key: _mean(x, tracked) for key, x in errors.items() if tracked}
    return {"episodes": count} | means


def record(env: Env, driver: Driver, seed: int = 0, most_steps: int = 600) -> State:
    """The states, stacked, of the first world that `evaluate` runs, until its agents are done."""
    policy, name = _split(env, driver)
    steps = min(most_steps, env.max_steps)
    states = jax.device_get(_record(env, policy, name, jax.random.key(seed), steps))
    shown = int((~states.done).sum()) + 1
    return jax.tree.map(lambda field: field[:shown], states)


def traffic_report(env: Env, driver: Driver, seed: int = 0) -> dict[str, float]:
    """How the traffic of one world stands at the end, and how its demand has fared."""
    state = jax.device_get(_last_state(env, *_split(env, driver), jax.random.key(seed)))
    traffic = slice(env.num_agents, env.roles.wheeled)
    speeds = state.vehicles.speed[traffic][state.vehicles.active[traffic]]
    report = {
        "seconds": round(int(state.tick) * env.dt, 6),
        "on_the_road": len(speeds),
        "mean_speed": _mean(speeds.sum(), len(speeds)),
    }
    if (demand := state.demand) is None:
        return report
    return report | {
        "departed": int(demand.departed),
        "waiting_to_depart": int(demand.waiting),
        "mean_wait_seconds": _mean(demand.wait_time, demand.departed),
        "arrived": int(demand.arrived),
        "mean_travel_seconds": _mean(demand.travel_time, demand.arrived),
    }


def _mean(total: Any, count: Any) -> float:
    return float(total) / int(count) if count else math.nan


def _split(env: Env, driver: Driver) -> tuple[Policy | None, str]:
    """The driver's traced part and its static part."""
    if isinstance(driver, Policy):
        driver.check_fits(env)
        return driver, "policy"
    if driver == "recording" and env.replay is None:
        raise InputError("the driver 'recording' needs a scenario with tracks")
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
    return env.recorded_action(state) if name == "recording" else env.autopilot(state)


@jax.jit(static_argnames="name")
def _scores(
    env: Env, policy: Policy | None, name: str, key: PRNGKeyArray, numbers: Array
) -> dict[str, Float[Array, "worlds agents"]]:
    def step(run: _Run) -> _Run:
        state, ts = env.step(run.state, _action(env, policy, name, run.state, run.ts))
        episodes = run.episodes.after(run.ts.active, state, ts)
        added = episodes.totals() | episodes.displacements()
        totals = {key: run.totals[key] + jnp.where(run.over, 0, x) for key, x in added.items()}
        return _Run(state, ts, episodes, totals, run.over | ts.terminated | ts.truncated)

    def unfinished(run: _Run) -> Array:
        waits = (jnp.arange(env.num_agents) >= env.roles.starters)[None] & (
            run.state.tick // env.decision_period < env.max_steps
        )[:, None]
        return ((run.ts.active | waits) & ~run.over).any()

    state, ts = jax.vmap(lambda number: env.reset(jax.random.fold_in(key, number)))(numbers)
    episodes = Episodes.begun(ts.active.shape)
    start = _Run(state, ts, episodes, episodes.totals() | episodes.displacements(), episodes.ended)
    return jax.lax.while_loop(unfinished, jax.vmap(step), start).totals


@jax.jit(static_argnames=("name", "steps"))
def _record(env: Env, policy: Policy | None, name: str, key: PRNGKeyArray, steps: int) -> Any:
    def step(now: tuple[State, TimeStep], _: None) -> tuple[tuple[State, TimeStep], State]:
        return env.step(now[0], _action(env, policy, name, *now)), now[0].replace(
            key=None, drivers=None, frames=None
        )

    start = env.reset(jax.random.fold_in(key, jnp.int32(0)))
    return jax.lax.scan(step, start, length=steps + 1)[1]


@jax.jit(static_argnames="name")
def _last_state(env: Env, policy: Policy | None, name: str, key: PRNGKeyArray) -> State:
    def step(_: Array, now: tuple[State, TimeStep]) -> tuple[State, TimeStep]:
        return env.step(now[0], _action(env, policy, name, *now))

    start = env.reset(jax.random.fold_in(key, jnp.int32(0)))
    steps: Any = env.max_steps
    if env.replay is not None:
        steps = jnp.minimum(steps, env.replay.end[start[0].map] // env.decision_period)
    return jax.lax.fori_loop(0, steps, step, start)[0].replace(key=None)
