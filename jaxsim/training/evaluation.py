"""Scores a driver over whole episodes."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from jaxsim.arrays import Flags, Values, where_each
from jaxsim.envs import Env
from jaxsim.envs.episodes import DISPLACEMENTS, SCORES, Episodes
from jaxsim.errors import InputError
from jaxsim.training import intervals
from jaxsim.training.conduct import Conduct
from jaxsim.training.drivers import Chauffeur, Driver, Moment
from jaxsim.training.route_cost import Whereabouts, share_left

AGENTS_AT_ONCE = 4096
COMFORT = ("comfort_ratio", "mean_acceleration", "mean_jerk")
COSTS = ("route_cost", "time_cost", "humanness_cost", "rules_cost")
ENDS = ("", "_low", "_high")


class _Run(NamedTuple):
    now: Moment
    episodes: Episodes
    conduct: Conduct
    totals: dict[str, Values]
    over: Flags  # each agent's first episode is
    start: Whereabouts  # of its last episode
    end: Whereabouts  # where it was last on a lane


def evaluate(
    env: Env, driver: Driver, *, episodes: int = 1000, seed: int = 0, num_envs: int | None = None
) -> dict[str, float]:
    """Mean scores over the first episode of `episodes` agents, so short ones count no extra.

    `NAME_low` and `NAME_high` are the ends of each score's 95% confidence interval. Where goals
    renew, each one in that time counts. An agent that waits for a hand-over zone is scored on its
    first car. A policy takes its most likely action. `num_envs` worlds run at once; it changes no
    result.
    """
    chauffeur = Chauffeur.of(env, driver)
    if episodes < 1 or (num_envs is not None and num_envs < 1):
        raise InputError("episodes and num_envs must be at least 1")
    if not env.num_agents:
        raise InputError("there are no agents to score")
    worlds = math.ceil(episodes / env.num_agents)
    rounds = math.ceil(worlds / (num_envs or max(1, AGENTS_AT_ONCE // env.num_agents)))
    numbers = np.arange(rounds * math.ceil(worlds / rounds), dtype=np.int32).reshape(rounds, -1)
    found = jax.device_get([_drive(chauffeur, jax.random.key(seed), n) for n in numbers])
    totals, start, end = jax.tree.map(
        lambda *parts: np.concatenate(parts).reshape(-1, *parts[0].shape[2:])[:episodes], *found
    )
    totals["route_cost"] = share_left(env.road, start, end, totals["missed_goal"] > 0)
    world = np.arange(episodes) // env.num_agents
    return _summary({name: np.bincount(world, x) for name, x in totals.items()})


def _summary(sums: dict[str, Float[np.ndarray, " worlds"]]) -> dict[str, float]:
    counts = sums["episodes"]
    found = {
        name: (intervals.rate if name.endswith("_rate") else intervals.mean)(sums[name], counts)
        for name in (*SCORES, *COMFORT)
    }
    incidents = int(sums["incidents"].sum())
    found["km_between_incidents"] = intervals.between(sums["driven"].sum() / 1000, incidents)
    has_goals = counts.any() and (sums["with_goal"] == counts).all()
    found |= {name: intervals.mean(sums[name], counts) for name in COSTS[0 if has_goals else 2 :]}
    if has_goals:
        costs = sum(sums[name] for name in COSTS) / len(COSTS)
        found["driving_score"] = intervals.mean(counts - costs, counts)
    if sums["tracked"].any():
        found |= {name: intervals.mean(sums[name], sums["tracked"]) for name in DISPLACEMENTS}
    return {"episodes": int(counts.sum())} | {
        name + end: float(value)
        for name, estimate in found.items()
        for end, value in zip(ENDS, estimate, strict=True)
    }


def _added(env: Env, run: _Run) -> dict[str, Values]:
    episodes, state = run.episodes, run.now.state
    ended, has_goal = episodes.ended, episodes.has_goal
    flags = {
        "incidents": ended & (episodes.collided | episodes.left_road),
        "with_goal": ended & has_goal,
        "missed_goal": ended & has_goal & ~episodes.finished,
    }
    return (
        episodes.totals()
        | episodes.displacements()
        | run.conduct.totals(episodes, state.decision_time, env.max_steps)
        | {name: x.astype(jnp.float32) for name, x in flags.items()}
        | {"driven": jnp.where(ended | run.now.ts.truncated, episodes.metres, 0)}
    )


@jax.jit
def _drive(chauffeur: Chauffeur, key: PRNGKeyArray, numbers: Array) -> Any:
    env = chauffeur.env

    def begin(number: Array) -> _Run:
        now, episodes = chauffeur.start(key, number), Episodes.begun((env.num_agents,))
        here = Whereabouts.of(now.state)
        run = _Run(now, episodes, Conduct.begun(env.num_agents), {}, episodes.ended, here, here)
        return run._replace(totals=_added(env, run))

    def step(run: _Run) -> _Run:
        before, acted = run.now.state, run.now.ts.active
        state, ts, _ = now = chauffeur.step(run.now)
        episodes = run.episodes.after(acted, state, ts, ts.first)
        begins, counts = episodes.steps <= 1, acted & ~run.over
        run = run._replace(
            now=now,
            episodes=episodes,
            conduct=run.conduct.after(begins, before, state, ts),
            start=where_each(counts & begins, Whereabouts.of(before), run.start),
            end=where_each(counts & (state.agents.lane >= 0), Whereabouts.of(state), run.end),
        )
        totals = {k: run.totals[k] + jnp.where(run.over, 0, x) for k, x in _added(env, run).items()}
        return run._replace(totals=totals, over=run.over | ts.terminated | ts.truncated)

    def unfinished(run: _Run) -> Array:
        waits = (jnp.arange(env.num_agents) >= env.roles.starters)[None] & (
            run.now.state.tick // env.decision_period < env.max_steps
        )[:, None]
        return ((run.now.ts.active | waits) & ~run.over).any()

    run = jax.lax.while_loop(unfinished, jax.vmap(step), jax.vmap(begin)(numbers))
    return run.totals, run.start, run.end
