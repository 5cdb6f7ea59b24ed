"""Searches a test's parameters for the cases that a driver fails."""

from typing import Any

import jax
import numpy as np

from jaxsim.errors import InputError
from jaxsim.ops import check_int
from jaxsim.scripts import parameters
from jaxsim.training.evaluation.drivers import Driver, load_driver
from jaxsim.training.safety import rare_events
from jaxsim.training.safety.cases import FAILURES, CaseRunner
from jaxsim.training.safety.rare_events import Each, Points, Tally
from jaxsim.training.safety.report import Played, Report
from jaxsim.training.safety.suites import Branch, list_tests, make_branches
from jaxsim.training.safety.sweeping import AT_ONCE, MOST_CASES

BUDGET, LEAST_BUDGET = 2000, 100
NEAR = 0.1  # metres and seconds; it keeps either measure informative when the other is near 0
TRIALS = 200_000  # draws that measure the share of cases that is valid; none is simulated


def falsify(
    test: Any,
    driver: Driver = "autopilot",
    /,
    *,
    budget: int = BUDGET,
    seed: int = 0,
    num_envs: int | None = None,
    as_trained: bool = True,
    **overrides: Any,
) -> Report:
    """Searches a test's ranges for failures, and estimates their probability.

    The search follows the least gap and the least time to collision. Its summary has the
    "probability" that a valid case, drawn as an episode draws it, is failed; the ends of that
    one's 95% interval; and the number of runs up to the "first_failure".

    Args:
        budget: The most cases to run, besides the braking reference's runs of the failures.
        The others are as in `sweep`.
    """
    if list_tests(test) is not None:
        raise InputError(f"{test} is a suite of tests; falsify takes one of them")
    check_int("budget", budget, LEAST_BUDGET, MOST_CASES)
    branches, driver = list(make_branches(test, overrides)), load_driver(driver)
    random, each = np.random.default_rng(check_int("seed", seed, 0, 2**63)), budget // len(branches)
    played, tallies, valid = list[Played](), list[Tally](), 0.0
    for branch in branches:
        runner = CaseRunner(branch.env, driver, seed, as_trained)
        usual = min(max(rare_events.count_round(each), rare_events.ROUND), AT_ONCE)
        runner.set_batch(usual if num_envs is None else num_envs)
        rounds, tally, share = _search(runner, branch, max(each, 1), random)
        played += [_join(rounds)] if rounds else []
        tallies.append(tally.scale(branch.share))
        valid += share * branch.share
    if not played:
        raise InputError("every case that was drawn breaks the test's constraints")
    estimate = rare_events.find_interval([x.scale(1 / valid) for x in tallies])
    found = dict(zip(("probability", "probability_low", "probability_high"), estimate, strict=True))
    failed = np.concatenate([x.failed for x in played])
    report = Report.create(
        played, **found, first_failure=int(failed.argmax()) + 1 if failed.any() else None
    )
    del report.summary["failure_rate"]  # the search chose its cases, so that would mislead
    return report


def _search(
    runner: CaseRunner, branch: Branch, budget: int, random: np.random.Generator
) -> tuple[list[Played], Tally, float]:
    """Returns the rounds of one search, its tally, and the share of all draws that is valid."""
    script, ranges, rounds = runner.script, runner.ranges, list[Played]()

    def measure(points: Points) -> Each:
        cases = parameters.spread_cases(script, ranges, points)
        rows = np.flatnonzero(parameters.find_valid(script, cases, len(points)))
        margins = np.full(len(points), np.inf)
        if len(rows):
            cases = {name: x[rows] for name, x in cases.items()}
            numbers = sum(len(x.numbers) for x in rounds) + np.arange(len(rows))
            found = runner.play(cases, numbers)
            rounds.append(Played(runner, branch.given, cases, numbers, found))
            nearness = (np.asarray(found.least_gap) + NEAR) * (np.asarray(found.least_ttc) + NEAR)
            margins[rows] = np.where(np.asarray(found.outcome) < len(FAILURES), 0, nearness)
        return margins

    sides = len(parameters.list_varied(script, ranges))
    tally = rare_events.search(measure, sides, budget, random)
    trials = parameters.draw_cases(script, ranges, TRIALS, random)
    return rounds, tally, float(parameters.find_valid(script, trials, TRIALS).mean())


def _join(rounds: list[Played]) -> Played:
    parts = [(x.cases, x.numbers, x.measures) for x in rounds]
    return Played(
        rounds[0].runner, rounds[0].given, *jax.tree.map(lambda *x: np.concatenate(x), *parts)
    )
