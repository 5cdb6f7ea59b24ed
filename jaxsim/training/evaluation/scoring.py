"""Scores a driver over whole episodes, with a confidence interval for each score."""

import math
from typing import Any

import numpy as np
from jaxtyping import Float

from jaxsim.envs import Env
from jaxsim.errors import InputError
from jaxsim.sim.episodes import CAUSES, DISPLACEMENTS, SCORES
from jaxsim.training.evaluation.drivers import Driver
from jaxsim.training.evaluation.evaluator import Evaluator
from jaxsim.training.evaluation.hazards import MEANS
from jaxsim.training.evaluation.traffic_report import warn_if_capped

TAIL = 0.025  # the probability beyond each end of a confidence interval
RATES = (
    *("success_rate", "goal_rate", *(f"{name}_rate" for name in CAUSES)),
    *("other_failure_rate", "at_fault_collision_rate"),
)
COMFORT = ("comfort_ratio", "mean_acceleration", "mean_jerk")
COSTS = ("route_cost", "time_cost", "humanness_cost", "rules_cost")
ENDS = ("", "_low", "_high")

ByWorld = Float[np.ndarray, " worlds"]  # a sum for each world, since only worlds are independent
Estimate = tuple[float, float, float]  # the value, and its interval's ends


def evaluate(
    env: Env,
    driver: Driver,
    *,
    episodes: int | None = None,
    seed: int = 0,
    num_envs: int | None = None,
    group: str | None = None,
    as_trained: bool = True,
) -> dict[str, float]:
    """Returns mean scores over the first episode of `episodes` agents.

    Only first episodes count, so that short ones weigh no more than long ones. `NAME_low` and
    `NAME_high` are the ends of each score's 95% confidence interval. Where goals renew, each one
    in that time counts. An agent that waits for a hand-over zone is scored on its first car. A
    policy takes its most likely action.

    Args:
        driver: "autopilot", "random" or "recording"; a `Policy`, or the name or path of one; a
            function of `(state, ts, key)` for one world; an object with `initial_memory` and
            `step`; or a dict of those by group.
        episodes: By default, 1000. Driving logs visit every scene equally often, and by default
            once, with an episode for each track that an agent takes.
        num_envs: How many worlds run at once. It changes no result.
        group: The one group to score. By default, all the agents are.
        as_trained: Whether a policy brings its own sensors, action space and decision period.
    """
    return compute_scores(Evaluator(env, driver, episodes, seed, num_envs, 0, group, as_trained))


def evaluate_scenes(
    env: Env, driver: Driver, *, seed: int = 0, group: str | None = None, as_trained: bool = True
) -> list[dict[str, Any]]:
    """Returns a row for each scene of an env's driving logs, in the order of their ids.

    It has the "scene", its "episodes" and their mean scores. The arguments are as in `evaluate`.
    """
    return list_scene_scores(Evaluator(env, driver, 1, seed, None, 0, group, as_trained))


def compute_scores(evaluator: Evaluator) -> dict[str, float]:
    """Returns the scores of an evaluator's episodes, as `evaluate` describes them."""
    sums = _sum_worlds(evaluator)
    warn_if_capped(evaluator.env, int(evaluator.results.totals["capped"].max()))
    found = _summarise(sums, has_traffic=evaluator.env.num_traffic > 0)
    return ({"scenes": evaluator.env.num_scenes} if evaluator.env.num_scenes else {}) | found


def list_scene_scores(evaluator: Evaluator) -> list[dict[str, Any]]:
    """Returns a row for each scene of an evaluator, as `evaluate_scenes` describes them."""
    if (scenes := evaluator.scenes) is None:
        raise InputError("a row for each scene needs driving logs as the map")
    sums = {name: np.bincount(scenes[scenes >= 0], x) for name, x in _sum_worlds(evaluator).items()}
    counts = sums["episodes"]
    columns: dict[str, Any] = {"episodes": counts.astype(int)}
    with np.errstate(invalid="ignore"):
        names = dict.fromkeys((*RATES[:-2], RATES[-1], *SCORES, *COMFORT, *MEANS))
        columns |= {name: sums[name] / counts for name in names}
        columns |= {name: sums[name] / sums["tracked"] for name in DISPLACEMENTS}
    return [
        {"scene": scene.id} | {name: x[number].item() for name, x in columns.items()}
        for number, scene in enumerate(evaluator.env.model.scenes.data.scenes)
    ]


def _sum_worlds(evaluator: Evaluator) -> dict[str, ByWorld]:
    totals = evaluator.results.totals
    score = totals["driving_score"] - totals["kept_route_cost"] / len(COSTS)
    every: dict[str, Any] = {**totals, "driving_score": score}
    world = np.arange(len(score)) // len(evaluator.scored)
    is_real = slice(None) if evaluator.scenes is None else evaluator.scenes >= 0
    return {name: np.bincount(world, x)[is_real] for name, x in every.items()}


def estimate_mean(
    totals: ByWorld, counts: ByWorld, low: float = -math.inf, high: float = math.inf
) -> Estimate:
    """Returns a ratio of sums with Student's interval, cut to the range from `low` to `high`."""
    from scipy.special import stdtrit

    value, variance = _estimate_ratio(totals, counts)
    reach = float(stdtrit(np.count_nonzero(counts) - 1, 1 - TAIL)) * math.sqrt(variance)
    return value, float(np.maximum(value - reach, low)), float(np.minimum(value + reach, high))


def estimate_rate(hits: ByWorld, counts: ByWorld) -> Estimate:
    """Returns a rate with Wilson's interval, for as many independent trials as vary as much."""
    from scipy.special import ndtri

    p, variance = _estimate_ratio(hits, counts)
    if not (n := float(counts.sum())):
        return p, p, p
    if counts.max() > 1 and variance > 0:
        n = min(n, p * (1 - p) / variance)
    z = float(ndtri(1 - TAIL))
    centre, reach = p + z * z / (2 * n), z * math.sqrt(p * (1 - p) / n + z * z / (4 * n * n))
    return p, max((centre - reach) / (1 + z * z / n), 0), min((centre + reach) / (1 + z * z / n), 1)


def estimate_spacing(exposure: float, events: int) -> Estimate:
    """Returns the exposure per event, with Garwood's exact interval for a Poisson count.

    With no event, only the low end is finite.
    """
    from scipy.special import gammaincinv

    low = exposure / float(gammaincinv(events + 1, 1 - TAIL))
    if not events:
        return math.inf, low, math.inf
    return exposure / events, low, exposure / float(gammaincinv(events, TAIL))


def _summarise(sums: dict[str, ByWorld], has_traffic: bool) -> dict[str, float]:
    counts = sums["episodes"]
    sums = sums | {"other_failure_rate": counts - sums["success_rate"] - sums["incidents"]}
    found = {name: estimate_rate(sums[name], counts) for name in RATES}
    incidents = int(sums["incidents"].sum())
    found["km_between_incidents"] = estimate_spacing(sums["driven"].sum() / 1000, incidents)
    has_goals = counts.any() and (sums["with_goal"] == counts).all()
    means = [name for name in SCORES if name not in RATES]
    means += [*COMFORT, *MEANS, *((*COSTS, "driving_score") if has_goals else COSTS[2:])]
    found |= {name: estimate_mean(sums[name], counts, *_get_bounds(name)) for name in means}
    if has_traffic:
        worlds = np.ones(len(counts))
        found["traffic_contacts"] = estimate_mean(sums["traffic_contacts"], worlds, 0)
    if sums["tracked"].any():
        found |= {name: estimate_mean(sums[name], sums["tracked"], 0) for name in DISPLACEMENTS}
    return {"episodes": int(counts.sum())} | {
        name + end: float(value)
        for name, estimate in found.items()
        for end, value in zip(ENDS, estimate, strict=True)
    }


def _get_bounds(name: str) -> tuple[float, float]:
    """Returns the range of a mean, which its interval must not leave."""
    low = -math.inf if name in ("mean_return", "speed_ratio") else 0
    return low, 1 if name.endswith(("_ratio", "_cost", "_score")) else math.inf


def _estimate_ratio(totals: ByWorld, counts: ByWorld) -> tuple[float, float]:
    """Returns a ratio of sums and its variance, which is NaN with fewer than two worlds."""
    if not (worlds := np.count_nonzero(counts)):
        return math.nan, math.nan
    value = float(totals.sum() / counts.sum())
    spread = float(((totals - value * counts) ** 2).sum() / counts.sum() ** 2)
    return value, spread * worlds / (worlds - 1) if worlds > 1 else math.nan
