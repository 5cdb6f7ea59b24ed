"""The flags that several commands share."""

import argparse
from collections.abc import Callable
from functools import reduce
from typing import Any

from jaxsim import config
from jaxsim.errors import InputError
from jaxsim.scenario.schema import FILE_KEYS
from jaxsim.training.evaluation import realism, watching


def make_int_parser(least: int) -> Callable[[str], int]:
    """Returns an argparse type for whole numbers of `least` or more."""

    def parse(text: str) -> int:
        try:
            number = float(text)  # so that 5e6 works
        except ValueError:
            number = -1.0
        if not (number.is_integer() and least <= number < 2**53):
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of {least} or more")
        return int(number)

    return parse


def _parse_setting(text: str) -> dict[str, Any]:
    key, equals, value = text.partition("=")
    for line in (text, f"{key}='{value}'") if equals else ():  # text needs no quotes
        try:
            return config.parse_toml(line.encode(errors="surrogateescape"))
        except InputError:
            continue
    raise argparse.ArgumentTypeError(f"{text!r} is not KEY=VALUE")


FLAGS: dict[str, dict[str, Any]] = {
    "--map": {
        "help": "a map file, driving logs, a folder, a built-in map or towns:N, for the scenario"
    },
    "--demand": {
        "action": "append",
        "metavar": "FILE",
        "help": "a SUMO route or trip file; repeat for more",
    },
    "--additional": {
        "action": "append",
        "metavar": "FILE",
        "help": "a SUMO additional file, with signal programs or types",
    },
    "--set": {
        "type": _parse_setting,
        "action": "append",
        "default": [],
        "metavar": "KEY=VALUE",
        "help": "override a key of the scenario or recipe, as in num_agents=8 or ppo.epochs=4",
    },
    "--seed": {"type": make_int_parser(0), "help": "the random seed"},
    "--tracks": {
        "action": "append",
        "metavar": "FILE",
        "help": "recorded vehicles to replay: CSV or CommonRoad",
    },
    "--envs": {"type": make_int_parser(1), "help": "how many worlds to run at once"},
    "--episodes": {
        "type": make_int_parser(1),
        "help": "agent episodes to score (default: 100 in run, 1000 in eval; in logs, each once)",
    },
    "--failures": {
        "type": make_int_parser(1),
        "nargs": "?",
        "const": watching.MOST_FAILURES,
        "metavar": "N",
        "help": "replay the first N failed episodes instead (default: %(const)s)",
    },
    "--seconds": {
        "type": make_int_parser(1),
        "help": f"the longest replay (default: {watching.SECONDS:g}, or a whole script or failure)",
    },
    "--view": {
        "choices": ("top", "front"),
        "default": "top",
        "help": "replay from above, or through the followed vehicle's camera (default: top)",
    },
    "--group": {"help": "score only the agents of this group"},
    "--rows": {"metavar": "FILE", "help": "write the scores of each scene of logs to this .csv"},
    "--realism": {
        "type": make_int_parser(1),
        "nargs": "?",
        "const": realism.ROLLOUTS,
        "metavar": "ROLLOUTS",
        "help": "also compare the driver with the recorded ones (default: %(const)s rollouts)",
    },
    "--precision": {
        "choices": ("float32", "bfloat16"),
        "help": "of the networks' layers in training (default: the recipe's)",
    },
    "--json": {"action": "store_true", "help": "print one JSON object and nothing else"},
}


def read_overrides(options: argparse.Namespace) -> dict[str, Any]:
    """Returns the scenario keys that `--set`, `--map`, `--demand` and other file flags give."""
    given: dict[str, Any] = reduce(config.merge, options.set, {})
    return given | {key: value for key in FILE_KEYS if (value := getattr(options, key))}
