"""The `list` command."""

from argparse import Namespace

from jaxsim import config
from jaxsim.cli.output import Result
from jaxsim.policies.policy import list_shipped


def list_builtins(options: Namespace) -> Result:
    """Name the built-in scenarios, recipes and policies."""
    return {
        "scenarios": sorted(config.find_shipped("envs"), key=lambda name: ("/" in name, name)),
        "recipes": sorted(config.find_shipped("training")),
        "policies": sorted(list_shipped()),
    }
