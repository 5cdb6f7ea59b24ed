"""The names in a run folder, and its version."""

import json
from importlib import metadata
from pathlib import Path

from jaxsim import config
from jaxsim.errors import InputError
from jaxsim.files import open_file

VERSION = 1
MARK = "run.json"  # written first, so a folder without it holds nothing of ours
RECIPE, SCENARIO, INPUTS = "recipe.toml", "scenario.toml", "inputs"
POLICY, CHECKPOINTS = "policy.npz", "checkpoints"
LINES, BOARD, PICTURE = "metrics.jsonl", "tensorboard", "curves.png"
LOCK = ".lock"
CLONE = "clone"  # the run of a stage of cloning


def get_release() -> str:
    """Returns the installed version of jaxsim."""
    try:
        return metadata.version("jaxsim-drive")
    except metadata.PackageNotFoundError:  # a checkout that is not installed
        return "unknown"


def make_mark() -> str:
    """Returns the text of the `MARK` file."""
    return json.dumps({"kind": "jaxsim run", "version": VERSION, "release": get_release()}) + "\n"


def is_run(folder: Path) -> bool:
    """Says whether a folder holds a run. Refuses one of a version that this release cannot read."""
    try:
        with open_file(folder / MARK) as file:
            about = json.loads(file.read(1 << 20))
        if about["kind"] != "jaxsim run":
            return False
        config.check_version({"version": about["version"]}, VERSION)
    except InputError as error:
        raise InputError(f"{folder}: {error}") from None
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        return False
    return True
