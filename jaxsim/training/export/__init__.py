"""Writes a policy as ONNX, with the tensor names of Unity's ML-Agents."""

import json
import re
from contextlib import suppress
from pathlib import Path

from jaxsim.envs import Env
from jaxsim.errors import InputError, needing_extra
from jaxsim.files import FileName, as_path, open_file, replacing
from jaxsim.policies.policy import Policy, check_fits


def export_onnx(policy: Policy, env: Env, path: FileName) -> list[Path]:
    """Writes a policy as ONNX, and returns the files: `path`, or `NAME.GROUP.onnx` for each group.

    `env` gives the order of the features in `obs_0`.
    """
    if (path := as_path(path)).suffix.lower() != ".onnx":
        raise InputError(f"{path}: the name of a model ends in .onnx")
    with needing_extra("onnx"):
        from jaxsim.training.export.graph import Graph
    from jaxsim.training.export import body, heads, observations

    check_fits(policy, env)
    models = {}
    for actor, group, target in zip(
        policy.actors, env.model.agent_groups, name_models(policy.groups, path), strict=True
    ):
        graph = Graph(actor.weights["params"])
        seen = observations.add_inputs(graph, actor, group)
        heads.add_actions(
            graph, actor.policy_spec, body.add_encoder(graph, actor.policy_spec, seen)
        )
        about = {"observations": seen.layout, "actions": actor.policy_spec.parts}
        if target in models:
            raise InputError(f"two groups would both be written to {target}")
        models[target] = graph.serialise({key: json.dumps(x) for key, x in about.items()})
    for target, model in models.items():
        with replacing(target) as draft:
            draft.write_bytes(model)
    return list(models)


def name_models(groups: list[str | None], path: Path) -> list[Path]:
    """Returns the ONNX file of each of a policy's groups."""
    endings = ["" if x is None else "." + re.sub(r"[^\w-]", "_", x) for x in groups]
    return [path.with_stem(path.stem + ending) for ending in endings]


def is_exported(path: Path) -> bool:
    """Says whether `export_onnx` wrote this file. A model begins with its version and producer."""
    with suppress(OSError), open_file(path) as file:
        return file.read(10)[2:] == b"\x12\x06jaxsim"
    return False
