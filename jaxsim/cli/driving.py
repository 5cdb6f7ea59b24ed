"""The `run`, `eval` and `export` commands."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from jaxsim import training, viz
from jaxsim.cli.flags import read_overrides
from jaxsim.cli.output import Result, name_maps
from jaxsim.config import as_list, to_dotted
from jaxsim.envs import Env, make
from jaxsim.errors import InputError
from jaxsim.files import write_table
from jaxsim.policies.policy import Policy, find_policy_file, list_shipped
from jaxsim.scenario.own import replace_own_parts
from jaxsim.training.evaluation import scoring, watching
from jaxsim.training.evaluation.drivers import load_driver
from jaxsim.training.evaluation.evaluator import Evaluator
from jaxsim.training.evaluation.traffic_report import report_traffic
from jaxsim.training.export import is_exported, name_models, submission
from jaxsim.training.recipe import find_home
from jaxsim.viz.replays import check_replay_path

BROUGHT_BY_A_POLICY = {"sensors", "action", "decision_period", "entities"}  # unless `--set` says


def run(options: Namespace) -> Result:
    """Drive a scenario, and report how it went."""
    if options.failures and not options.out:
        raise InputError("--failures needs --out, such as --out failures.html")
    if options.out:
        check_replay_path(options.out, options.view)
    elif options.view != "top":
        raise InputError("--view needs --out, such as --out drive.mp4")
    named, driver, given, as_trained = choose_driver(options)
    env = _make_env(options, named if isinstance(driver, Policy) else None, given)
    watched = options.failures or int(bool(options.out))
    if options.rows and not env.num_scenes:
        raise InputError("--rows needs driving logs as the map")
    if options.realism and (options.group or env.model.get_part("replay") is None):
        raise InputError("--realism needs recorded tracks, and compares every group's agents")
    is_once = env.num_scenes and env.model.layout.has_cast
    episodes = options.episodes or (None if is_once else options.usual_episodes)
    sizes = (episodes, options.seed, options.envs, watched)
    evaluator = Evaluator(env, driver, *sizes, options.group, as_trained)
    result: Result = {"policy": named, "map": _name_data(env)}
    if env.num_agents:
        result |= scoring.compute_scores(evaluator)
    if options.rows:
        write_table(options.rows, scoring.list_scene_scores(evaluator))
        result["rows"] = options.rows
    if options.realism:
        more = {"episodes": options.episodes, "seed": options.seed, "num_envs": options.envs}
        result["realism"] = training.measure_realism(
            env, driver, rollouts=options.realism, as_trained=as_trained, **more
        )
    if not env.num_agents or env.model.get_part("demand"):
        result["traffic"] = report_traffic(evaluator.runner, options.seed)
    if options.failures:
        rollouts = watching.replay_failures(evaluator, options.failures, options.seconds)
        result["failures"] = [rollout.title for rollout in rollouts]
    else:
        rollouts = [watching.record_first_world(evaluator, options.seconds)] if options.out else []
    if rollouts:
        viz.save_replay(rollouts, options.out, options.view)
    return result | ({"replay": options.out if rollouts else None} if options.out else {})


def evaluate(options: Namespace) -> Result:
    """Score a policy, by default on the scenario that it was trained on."""
    return run(options)


def export(options: Namespace) -> Result:
    """Write a policy as an ONNX model, or its rollouts as a Waymo Sim Agents submission."""
    given, file = read_overrides(options), find_policy_file(options.policy)
    if str(options.out).lower().endswith(submission.SUFFIX):
        return _export_submission(options, given)
    policy = training.load_policy(options.policy, network=_take_network(given))
    beside = Path(file.name) if file in list_shipped().values() else file
    for model in [] if options.out else name_models(policy.groups, beside.with_suffix(".onnx")):
        if model.exists() and not is_exported(model):
            raise InputError(
                f"{model} was not written by jaxsim; name the file to write with --out"
            )
    files = training.export_onnx(
        policy,
        _make_env(options, options.policy, given),
        options.out or beside.with_suffix(".onnx"),
    )
    return {"policy": options.policy, "files": list(map(str, files))}


def choose_driver(options: Namespace) -> tuple[Any, Any, dict[str, Any], bool]:
    """Returns the driver's name, the driver, the scenario's overrides, and `as_trained`."""
    named, given = _read_drivers(options.policy), read_overrides(options)
    driver = load_driver(named, _take_network(given))
    settings = to_dotted(replace_own_parts(given, lambda *_: {}))  # an own part must be passed
    return named, driver, given, all(BROUGHT_BY_A_POLICY.isdisjoint(x.split(".")) for x in settings)


def _export_submission(options: Namespace, given: dict[str, Any]) -> Result:
    if "map" not in given:
        raise InputError("a submission needs Waymo's scenes; give them with --map")
    driver, about = load_driver(options.policy, _take_network(given)), given.pop("submission", None)
    settings = {"about": about, "seed": options.seed, "scenario": options.scenario or "logs"}
    files = submission.export_submission(driver, given.pop("map"), options.out, **given | settings)
    return {"policy": options.policy, "files": list(map(str, files))}


def _name_data(env: Env) -> str:
    return name_maps(env.maps) if env.num_scenes < 2 else env.model.scenes.data.name


def _make_env(options: Namespace, policy: Any, given: dict[str, Any]) -> Env:
    """Makes the scenario that was named, or by default the one that a stored `policy` learnt in."""
    home = None if policy is None else find_home(policy)[0]
    scenario = options.scenario or home or "loop"
    return training.load_env(policy, **given) if scenario == home else make(scenario, **given)


def _read_drivers(given: str | list[str] | None) -> str | dict[str, str]:
    """Returns one driver's name, or a name for each group if they are given as GROUP=DRIVER."""
    names = as_list(given or "autopilot")
    if len(names) == 1 and ("=" not in names[0] or Path(names[0]).exists()):
        return str(names[0])
    pairs = dict(name.partition("=")[::2] for name in names)
    if not all(pairs.values()) or len(pairs) < len(names):
        raise InputError("give --policy once, or once for each group as GROUP=DRIVER")
    return pairs


def _take_network(given: dict[str, Any]) -> Any:
    """Takes the encoder of a stored policy out of the keys that `--set` gave."""
    network = given.pop("network", None)
    return network.get("encoder") if isinstance(network, dict) else network
