"""`train`."""

from argparse import Namespace
from pathlib import Path

import jax

from jaxsim import config, training
from jaxsim.cli.flags import overrides
from jaxsim.cli.output import Result, training_progress
from jaxsim.errors import InputError
from jaxsim.training import run_folder

TOTALS = ("agent_steps", "seconds")
SCORES = ("episodes", "mean_return", "success_rate", "collision_rate", "off_road_rate")


def train(options: Namespace) -> Result:
    """Train a policy, and write a run folder."""
    _join_hosts(options)
    keys = ("seed", "steps", "trainer", "devices", "initial_policy")
    changes = {key: getattr(options, key) for key in keys}
    given = {k: x for k, x in (changes | {"num_envs": options.envs}).items() if x is not None}
    recipe = training.load_recipe(options.recipe, **given)
    recipe = recipe.model_copy(update={"env": config.merged(recipe.env, overrides(options))})
    source = Path(options.recipe)
    is_run = options.resume and (source / run_folder.RECIPE).is_file()
    folder = options.out or str(source if is_run else Path("runs") / source.stem)
    last: Result = {}
    with training_progress() as report:

        def progress(row: Result) -> None:
            last.update(row if row["episodes"] else {key: row[key] for key in TOTALS})
            report(row)

        training.train(
            recipe, folder, overwrite=options.overwrite, resume=options.resume, progress=progress
        )
    result = {"run": folder} | {key: last.get(key) for key in (*TOTALS, *SCORES)}
    note = f"The scores are of the last episodes, with sampled actions. Next: jaxsim eval {folder}"
    return result | ({} if options.json else {"note": note})


def _join_hosts(options: Namespace) -> None:
    given = (options.coordinator, options.hosts, options.host)
    if given == (None, None, None):
        return
    if None in given or options.host >= options.hosts:
        raise InputError("give --coordinator, --hosts and --host together, with --host from 0")
    if not options.coordinator.rpartition(":")[2].isdecimal():
        raise InputError(f"--coordinator is ADDRESS:PORT, not {options.coordinator!r}")
    # By default it would listen on every interface.
    jax.distributed.initialize(*given, coordinator_bind_address=options.coordinator)
