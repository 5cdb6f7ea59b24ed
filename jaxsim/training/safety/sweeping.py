"""Runs a driver on every combination of a test's parameters, or on a sample of them."""

from math import ceil, prod
from typing import Any

import numpy as np

from jaxsim.errors import InputError, PastLimit
from jaxsim.ops import check_int
from jaxsim.scripts import parameters
from jaxsim.scripts.parameters import Cases
from jaxsim.training.evaluation.drivers import Driver, load_driver
from jaxsim.training.safety.cases import CaseRunner
from jaxsim.training.safety.report import Played, Report
from jaxsim.training.safety.suites import list_tests, make_branches

LEVELS = 5
MOST_CASES, MOST_DRAWS, AT_ONCE = 1_000_000, 2_000_000, 1024


def sweep(
    test: Any,
    driver: Driver = "autopilot",
    /,
    *,
    samples: int | None = None,
    levels: int = LEVELS,
    seed: int = 0,
    num_envs: int | None = None,
    as_trained: bool = True,
    **overrides: Any,
) -> Report:
    """Runs a driver on every combination of a test's parameters, and reports on each case.

    Cases that break the test's constraints are left out, and counted as "invalid".

    Args:
        test: A scenario with a script, as `jaxsim.make` takes it, or an env.
        driver: As in `evaluate`, or "script", which has the ego do as the script says.
        samples: Draws this many valid cases instead. A stochastic file has its own number.
        levels: How many evenly spaced values stand for each range.
        num_envs: How many cases run at once.
        as_trained: Whether a policy brings its own sensors, action space and decision period.
        overrides: Any keys of a scenario.
    """
    if list_tests(test) is not None:
        raise InputError(f"{test} is a suite of tests; run it with sweep_suite")
    check_int("levels", levels, 2, MOST_CASES)
    played, invalid, driver = list[Played](), 0, load_driver(driver)
    random = np.random.default_rng(check_int("seed", seed, 0, 2**63))
    for env, given, share in make_branches(test, overrides):
        runner = CaseRunner(env, driver, seed, as_trained)
        if (wanted := runner.script.samples if samples is None else samples) is None:
            cases, count = _combine(runner, levels)
        else:
            wanted = ceil(share * check_int("samples", wanted, 1, MOST_CASES) - 1e-6)
            cases, count = _sample(runner, wanted, random)
        numbers = np.flatnonzero(parameters.find_valid(runner.script, cases, count))
        invalid += count - len(numbers)
        if len(numbers):
            cases = {name: x[numbers] for name, x in cases.items()}
            runner.set_batch(min(len(numbers), AT_ONCE if num_envs is None else num_envs))
            played.append(Played(runner, given, cases, numbers, runner.play(cases, numbers)))
    if not played:
        raise InputError(f"all {invalid:,} cases break the test's constraints; try more of them")
    return Report.create(played, invalid=invalid)


def sweep_suite(
    suite: Any = "safety", driver: Driver = "autopilot", /, **options: Any
) -> dict[str, Report]:
    """Sweeps each test of the built-in suite or of a folder, and returns their reports by name.

    The `options` are those of `sweep`.
    """
    if (tests := list_tests(suite)) is None:
        raise InputError(f'a suite is "safety" or a folder, not {suite!r:.80}')
    driver = load_driver(driver)
    return {name: sweep(test, driver, **options) for name, test in tests.items()}


def _sample(runner: CaseRunner, wanted: int, random: np.random.Generator) -> tuple[Cases, int]:
    """Returns draws up to the `wanted` valid one, or else `MOST_DRAWS`, and how many there are."""
    script, ranges, count = runner.script, runner.ranges, wanted
    while True:
        cases = parameters.draw_cases(script, ranges, count, random)
        valid = np.flatnonzero(parameters.find_valid(script, cases, count))
        if len(valid) >= wanted or count == MOST_DRAWS:
            count = int(valid[wanted - 1]) + 1 if len(valid) >= wanted else count
            return {name: x[:count] for name, x in cases.items()}, count
        count = min(2 * count, MOST_DRAWS)


def _combine(runner: CaseRunner, levels: int) -> tuple[Cases, int]:
    """Returns every combination of the parameters' values, and how many there are."""
    sides = {}
    for own in runner.script.parameters:
        low, high = runner.ranges[own.name]
        count = round(high) - round(low) + 1 if own.options else levels if low < high else 1
        sides[own.name] = np.linspace(low, high, count).round(0 if own.options else 12)
    if (total := prod(map(len, sides.values()))) > MOST_CASES:
        raise PastLimit(
            f"the test has {total:,} combinations, and a sweep takes {MOST_CASES:,} at most; "
            "ask for fewer levels, or for samples"
        )
    cases, rest = {}, np.arange(total)
    for name, values in reversed(sides.items()):
        rest, place = np.divmod(rest, len(values))
        cases[name] = values[place]
    return cases, total
