"""Finds the tests of a suite, and the envs of a test."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from jaxsim import config
from jaxsim.envs import Env
from jaxsim.envs.env import as_env
from jaxsim.errors import InputError
from jaxsim.files import as_path
from jaxsim.scripts.openscenario.reader import NeedsOneValue, find_scenario_file, is_openscenario


class Branch(NamedTuple):
    """One env of a test, the values that it stands for, and its share of the test's draws."""

    env: Env
    given: dict[str, Any]
    share: float


def list_tests(suite: Any) -> dict[str, Any] | None:
    """Returns the tests of a built-in suite or a folder by name, or None if it is neither.

    A scenario that another file of the folder varies is covered by that file.
    """
    if not isinstance(suite, str | Path):
        return None
    if names := sorted(x for x in config.find_shipped("envs") if x.startswith(f"{suite}/")):
        return {name.removeprefix(f"{suite}/"): name for name in names}
    if str(suite) in config.find_shipped("envs") or not (folder := as_path(suite)).is_dir():
        return None
    files = sorted(x for x in folder.rglob("*") if not x.name.startswith("."))
    scenarios = {x: find_scenario_file(x) for x in files if is_openscenario(x)}
    varied = {y.resolve() for x, y in scenarios.items() if y and y != x}
    tests = [x for x, y in scenarios.items() if y and x.resolve() not in varied]
    tests += [x for x in files if config.is_toml(x) and "script" in config.read_toml(x)]
    if not tests:
        raise InputError(f"{folder} holds no .xosc scenario, and no .toml with a script")
    stems = [x.stem for x in tests]
    return {
        x.stem if stems.count(x.stem) == 1 else x.relative_to(folder).as_posix(): x for x in tests
    }


def make_branches(test: Any, overrides: Mapping[str, Any]) -> Iterator[Branch]:
    """Yields a test's env; or where a parameter picks the road, an env for each of its values."""
    try:
        yield Branch(as_env(test, overrides), {}, 1.0)
    except NeedsOneValue as error:
        for value, share in error.shares.items():
            given = {error.parameter: value}
            narrowed = config.merge(overrides, {"script": {"parameters": given}})
            for branch in make_branches(test, narrowed):
                yield Branch(branch.env, given | branch.given, share * branch.share)
