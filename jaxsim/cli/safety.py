"""The `sweep` and `falsify` commands."""

from argparse import Namespace
from typing import Any

from jaxsim import training
from jaxsim.cli.driving import choose_driver
from jaxsim.cli.output import Grid, Result
from jaxsim.training.safety.cases import FAILURES
from jaxsim.training.safety.report import Report, check_report_path, join_rows, save_reports
from jaxsim.training.safety.suites import list_tests

SHOWN = ("outcome", "avoidable", "impact_speed", "least_gap", "least_ttc")
COUNTS = ("cases", "failures", "avoidable", "unavoidable", "invalid")


def sweep(options: Namespace) -> Result:
    """Run a driver on every combination of a safety test's parameters, or on a suite of tests."""
    named, driver, settings = _read_options(options, samples=options.samples, levels=options.levels)
    if list_tests(options.test) is None:
        return _describe(options, named, training.sweep(options.test, driver, **settings))
    reports = training.sweep_suite(options.test, driver, **settings)
    for path in options.out:
        save_reports(reports, path)
    tests = Grid({name: {x: own.summary[x] for x in COUNTS} for name, own in reports.items()})
    result = {"policy": named, "test": options.test}
    result |= {x: sum(own[x] for own in tests.values()) for x in COUNTS}
    result |= {"failure_rate": result["failures"] / result["cases"], "tests": tests}
    return result | _list_extras(options, join_rows(reports))


def falsify(options: Namespace) -> Result:
    """Search a safety test for the cases that a driver fails, and estimate how likely they are."""
    named, driver, settings = _read_options(options, budget=options.budget)
    return _describe(options, named, training.falsify(options.test, driver, **settings))


def _read_options(options: Namespace, **own: Any) -> tuple[Any, Any, dict[str, Any]]:
    for path in options.out:
        check_report_path(path)
    named, driver, given, as_trained = choose_driver(options)
    return (
        named,
        driver,
        given | own | {"seed": options.seed, "num_envs": options.envs, "as_trained": as_trained},
    )


def _describe(options: Namespace, named: Any, report: Report) -> Result:
    for path in options.out:
        report.save(path)
    result = {"policy": named, "test": options.test} | report.summary
    if not options.json:
        worst = {str(n): {x: report.rows[n][x] for x in SHOWN} for n in report.find_worst(5)}
        row = report.rows[int(next(iter(worst)))]
        title = "worst case" if row["outcome"] in FAILURES else "nearest miss"
        result |= {title: {x: row[x] for x in report.parameters}} if report.parameters else {}
        result["case"] = Grid(worst)
    return result | _list_extras(options, report.rows)


def _list_extras(options: Namespace, rows: list[dict[str, Any]]) -> Result:
    return ({"files": options.out} if options.out else {}) | (
        {"rows": rows} if options.json else {}
    )
