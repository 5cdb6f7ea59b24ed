"""The commands and their flags."""

import argparse
import tomllib
from collections.abc import Callable
from typing import Any, NoReturn

from jaxsim.cli import bench, commands
from jaxsim.errors import InputError


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see {self.prog} --help)")


def _whole_number(least: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        try:
            number = float(text)  # so that 5e6 works
        except ValueError:
            number = -1.0
        if not (number.is_integer() and least <= number < 2**53):
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of {least} or more")
        return int(number)

    return parse


def _setting(text: str) -> dict[str, Any]:
    key, equals, value = text.partition("=")
    for line in (text, f"{key}='{value}'") if equals else ():  # text needs no quotes
        try:
            return tomllib.loads(line)
        except tomllib.TOMLDecodeError:
            continue
    raise argparse.ArgumentTypeError(f"{text!r} is not KEY=VALUE")


_FLAGS: dict[str, dict[str, Any]] = {
    "--map": {"help": "a map file, a folder, a built-in map or towns:N, for the scenario"},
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
        "type": _setting,
        "action": "append",
        "default": [],
        "metavar": "KEY=VALUE",
        "help": "override a key of the scenario, as in num_agents=8 or reward.collision=-20",
    },
    "--seed": {"type": _whole_number(0), "help": "the random seed"},
    "--tracks": {
        "action": "append",
        "metavar": "FILE",
        "help": "recorded vehicles to replay: CSV or CommonRoad",
    },
    "--envs": {"type": _whole_number(1), "help": "how many worlds to run at once"},
    "--episodes": {
        "type": _whole_number(1),
        "help": "agent episodes to score (default: %(default)s)",
    },
    "--json": {"action": "store_true", "help": "print one JSON object and nothing else"},
}


def parser() -> argparse.ArgumentParser:
    top = _Parser(
        prog="jaxsim", description="A multi-agent driving simulator on JAX.", allow_abbrev=False
    )
    choices = top.add_subparsers(required=True, metavar="COMMAND")

    def add(name: str, command: Callable[..., Any], *flags: str, **defaults: Any) -> Any:
        sub = choices.add_parser(
            name, help=command.__doc__, description=command.__doc__, allow_abbrev=False
        )
        for flag in (*flags, "--json"):
            sub.add_argument(flag, **_FLAGS[flag])
        sub.set_defaults(command=command, **defaults)
        return sub

    shared = ("--map", "--demand", "--additional", "--tracks", "--set", "--seed", "--envs")
    clip = "write a clip of the first episode to this .gif"

    run = add("run", commands.run, *shared, "--episodes", seed=0, episodes=100)
    run.add_argument("scenario", help="a built-in name, a scenario .toml, a .sumocfg or a map file")
    run.add_argument(
        "--policy",
        default="autopilot",
        help="autopilot (default), random, recording, a run folder or a shipped policy",
    )
    run.add_argument("--out", help=clip)

    train = add("train", commands.train, *shared)
    train.add_argument("recipe", help="a built-in name, a recipe .toml or a run folder")
    train.add_argument("--out", help="the run folder (default: runs/RECIPE)")
    train.add_argument("--steps", type=_whole_number(1), help="agent-steps to train for")
    train.add_argument(
        "--overwrite", action="store_true", help="replace a run that is in the folder"
    )

    train.add_argument("--resume", action="store_true", help="go on from the last checkpoint")
    train.add_argument(
        "--trainer", choices=("ppo", "cloning", "brax"), help="default: the recipe's"
    )
    train.add_argument("--devices", type=_whole_number(1), help="how many to use (default: all)")
    hosts = train.add_argument_group("several hosts, which share the run folder")
    hosts.add_argument("--coordinator", metavar="ADDRESS:PORT", help="where host 0 listens")
    hosts.add_argument("--hosts", type=_whole_number(1), help="how many there are")
    hosts.add_argument("--host", type=_whole_number(0), help="this one's number, from 0")

    evaluate = add("eval", commands.evaluate, *shared, "--episodes", seed=0, episodes=1000)
    evaluate.add_argument(
        "policy", help="a run folder, a policy file or its shipped name, autopilot or random"
    )
    evaluate.add_argument("--scenario", help="default: the policy's own, or else loop")
    evaluate.add_argument("--out", help=clip)

    timing = add("bench", bench.bench, *shared, seed=0)
    timing.add_argument(
        "workload", nargs="?", help="a workload or any scenario (default: every workload)"
    )

    survey = add("map", commands.describe_map)
    survey.add_argument("file", help="a map file or a built-in map")
    survey.add_argument("--out", help="the picture to write (default: the map's name with .png)")
    survey.add_argument("--vehicle-class", default="passenger", help="whose lanes to keep")
    return top
