"""The commands and their flags."""

import argparse
from collections.abc import Callable
from typing import Any, NoReturn

from jaxsim.cli import bench, driving, listing, safety, scenes, survey, train
from jaxsim.cli.flags import FLAGS, make_int_parser
from jaxsim.errors import InputError
from jaxsim.training.safety import falsifying, sweeping


class _Parser(argparse.ArgumentParser):
    """Raises `InputError` for a bad argument, where argparse would print its usage and exit."""

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see {self.prog} --help)")


def make_parser() -> argparse.ArgumentParser:
    """Returns the parser for every command. A command's docstring is its help text."""
    top = _Parser(
        prog="jaxsim", description="A multi-agent driving simulator on JAX.", allow_abbrev=False
    )
    choices = top.add_subparsers(required=True, metavar="COMMAND")

    def add(
        name: str, command: Callable[..., Any], *flags: str, among: Any = choices, **defaults: Any
    ) -> Any:
        sub = among.add_parser(
            name, help=command.__doc__, description=command.__doc__, allow_abbrev=False
        )
        for flag in (*flags, "--json"):
            sub.add_argument(flag, **FLAGS[flag])
        sub.set_defaults(command=command, **defaults)
        return sub

    scenario = ("--map", "--demand", "--additional", "--tracks", "--set")
    shared = (*scenario, "--seed", "--envs")
    scoring: tuple[str, ...] = (*shared, "--episodes", "--group", "--rows", "--realism")
    scoring += ("--failures", "--seconds", "--view")
    replay = "write a replay of the first world to this .html, .gif, .mp4 or .csv"

    run = add("run", driving.run, *scoring, seed=0, usual_episodes=100)
    run.add_argument(
        "scenario", help="a built-in name, a scenario .toml, a .sumocfg, a .xosc, a map or logs"
    )
    driver: dict[str, Any] = {
        "action": "append",
        "help": "autopilot (default), random, recording, script, a run folder, a shipped policy or "
        "module:name; or repeat it as GROUP=DRIVER",
    }
    run.add_argument("--policy", **driver)
    run.add_argument("--out", help=replay)

    learn = add("train", train.train, *shared, "--precision")
    learn.add_argument("recipe", help="a built-in name, a recipe .toml or a run folder")
    learn.add_argument("--out", help="the run folder (default: runs/RECIPE)")
    learn.add_argument("--steps", type=make_int_parser(1), help="agent-steps to train for")
    learn.add_argument(
        "--overwrite", action="store_true", help="replace a run that is in the folder"
    )

    learn.add_argument("--resume", action="store_true", help="go on from the last checkpoint")
    learn.add_argument(
        "--trainer", help="ppo, sac, cloning, brax or module:name (default: the recipe's)"
    )
    learn.add_argument(
        "--initial-policy", metavar="POLICY", help="go on from a run, a file or a shipped policy"
    )
    learn.add_argument("--devices", type=make_int_parser(1), help="how many to use (default: all)")
    hosts = learn.add_argument_group("several hosts, which share the run folder")
    hosts.add_argument("--coordinator", metavar="ADDRESS:PORT", help="where host 0 listens")
    hosts.add_argument("--hosts", type=make_int_parser(1), help="how many there are")
    hosts.add_argument("--host", type=make_int_parser(0), help="this one's number, from 0")

    evaluate = add("eval", driving.evaluate, *scoring, seed=0, usual_episodes=1000)
    evaluate.add_argument(
        "policy",
        help="a run folder, a policy file or its shipped name, module:name, autopilot or random",
    )
    evaluate.add_argument("--scenario", help="default: the policy's own, or else loop")
    evaluate.add_argument("--out", help=replay)

    sweep, falsify = (add(x.__name__, x, *shared, seed=0) for x in (safety.sweep, safety.falsify))
    for sub, suites in ((sweep, "; or safety, or a folder of tests"), (falsify, "")):
        sub.add_argument("test", help=f"a .xosc, or a scenario with a script{suites}")
        sub.add_argument("--policy", **driver)
        sub.add_argument(
            "--out",
            action="append",
            default=[],
            help="write the table (.csv, .json), the picture (.png) or the worst cases (.html); "
            "repeat for more",
        )
    sweep.add_argument("--samples", type=make_int_parser(1), help="draw this many cases instead")
    sweep.add_argument(
        "--levels",
        type=make_int_parser(2),
        default=sweeping.LEVELS,
        help="values to take from each range (default: %(default)s)",
    )
    falsify.add_argument(
        "--budget",
        type=make_int_parser(falsifying.LEAST_BUDGET),
        default=falsifying.BUDGET,
        help="the most cases to run (default: %(default)s)",
    )

    export = add("export", driving.export, *scenario, "--seed", seed=0)
    export.add_argument("policy", help="a run folder, a policy file or its shipped name")
    export.add_argument("--scenario", help="default: the policy's own, or else loop")
    export.add_argument(
        "--out",
        help="the .onnx file to write (default: beside the policy), or a submission's .binproto",
    )

    timing = add("bench", bench.bench, *shared, seed=0)
    timing.add_argument(
        "workload", nargs="?", help="a workload or any scenario (default: every workload)"
    )
    timing.add_argument(
        "--sweep",
        choices=("worlds", "vehicles"),
        action="append",
        default=[],
        help="also vary their number: 1 to 65,536 worlds, or 32 to 1,024 vehicles in each",
    )
    timing.add_argument(
        "--profile", action="store_true", help="give each stage's share of the time"
    )
    timing.add_argument("--trace", metavar="FOLDER", help="also keep the profile's JAX trace")
    timing.add_argument("--devices", type=make_int_parser(1), help="the most to use (default: all)")

    counting = timing.add_argument_group("counts for a GPU, which need not be present")
    counting.add_argument(
        "--target", choices=bench.target.CARDS, help="compile a step for it, and run nothing"
    )
    counting.add_argument("--recipe", help="compile one training update of this recipe instead")
    counting.add_argument(
        "--steps", type=make_int_parser(1), help="of that run, which sets its sizes"
    )
    counting.add_argument("--precision", **FLAGS["--precision"])

    look = add("map", survey.describe_map)
    look.add_argument("file", help="a map file or a built-in map")
    look.add_argument("--out", help="the picture to write (default: the map's name with .png)")
    look.add_argument("--vehicle-class", default="passenger", help="whose lanes to keep")

    about = "Prepare and list the scenes of driving logs."
    logs = choices.add_parser("scenes", help=about, description=about, allow_abbrev=False)
    actions = logs.add_subparsers(required=True, metavar="COMMAND")
    prepare = add("prepare", scenes.prepare, "--set", among=actions)
    prepare.add_argument("logs", nargs="+", help="log files, or folders of them")
    prepare.add_argument("--out", required=True, help="the folder to write, or to go on with")
    prepare.add_argument("--seconds", type=float, help="cut long recordings into scenes this long")
    prepare.add_argument("--workers", type=make_int_parser(1), help="default: one for each core")
    prepare.add_argument(
        "--scenario", default="logs", help="whose tables to derive (default: logs)"
    )
    facts = add("list", scenes.list_scenes, "--set", among=actions)
    facts.add_argument("logs", help="a log file, a folder of them, or a prepared folder")
    facts.add_argument("--out", help="write a row for each scene to this .csv")

    add("list", listing.list_builtins)
    return top
