"""The `run`, `eval` and `export` commands."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from jaxsim import training, viz
from jaxsim.cli.flags import read_overrides
from jaxsim.cli.output import Result, name_maps
from jaxsim.envs import Env, make
from jaxsim.errors import InputError
from jaxsim.policies.policy import find_policy_file, list_shipped
from jaxsim.training.evaluation import scoring, watching
from jaxsim.training.evaluation.drivers import BUILTIN_DRIVERS
from jaxsim.training.evaluation.evaluator import Evaluator
from jaxsim.training.evaluation.traffic_report import report_traffic
from jaxsim.training.export import is_exported, name_models
from jaxsim.training.recipe import find_home
from jaxsim.viz.replays import check_replay_path


def run(options: Namespace) -> Result:
    """Drive a scenario, and report how it went."""
    if options.failures and not options.out:
        raise InputError("--failures needs --out, such as --out failures.html")
    if options.out:
        check_replay_path(options.out)
    driver = options.policy
    if driver not in BUILTIN_DRIVERS:
        driver = training.load_policy(driver)
    env = _make_env(options)
    watched = options.failures or int(bool(options.out))
    evaluator = Evaluator(env, driver, options.episodes, options.seed, options.envs, watched)
    result: Result = {"policy": options.policy, "map": name_maps(env.maps)}
    if env.num_agents:
        result |= scoring.compute_scores(evaluator)
    if not env.num_agents or env.model.get_part("demand"):
        result["traffic"] = report_traffic(env, driver, options.seed)
    if options.failures:
        rollouts = watching.replay_failures(evaluator, options.failures, options.seconds)
        result["failures"] = [rollout.title for rollout in rollouts]
    else:
        rollouts = [watching.record_first_world(evaluator, options.seconds)] if options.out else []
    if rollouts:
        viz.save_replay(rollouts, options.out)
    return result | ({"replay": options.out if rollouts else None} if options.out else {})


def evaluate(options: Namespace) -> Result:
    """Score a policy, by default on the scenario that it was trained on."""
    return run(options)


def export(options: Namespace) -> Result:
    """Write a policy as an ONNX model."""
    policy, file = training.load_policy(options.policy), find_policy_file(options.policy)
    beside = Path(file.name) if file in list_shipped().values() else file
    for model in [] if options.out else name_models(policy, beside.with_suffix(".onnx")):
        if model.exists() and not is_exported(model):
            raise InputError(
                f"{model} was not written by jaxsim; name the file to write with --out"
            )
    files = training.export_onnx(
        policy, _make_env(options), options.out or beside.with_suffix(".onnx")
    )
    return {"policy": options.policy, "files": list(map(str, files))}


def _make_env(options: Namespace) -> Env:
    home: tuple[Any, dict[str, Any]] = (None, {})
    if options.policy not in BUILTIN_DRIVERS:
        home = find_home(options.policy)
    scenario, given = options.scenario or home[0] or "loop", read_overrides(options)
    if scenario == home[0]:
        return training.load_env(options.policy, **given)
    return make(scenario, **given)
