"""The actor's heads in ONNX. It mirrors `policies.networks`."""

import numpy as np

from jaxsim.actions import ActionSpec
from jaxsim.errors import InputError
from jaxsim.policies.networks import FREE_SHARE, LEAST_SQUASHED_STD
from jaxsim.policies.spec import PolicySpec
from jaxsim.training.export.body import mask_logits
from jaxsim.training.export.graph import BATCH, INT, Graph, Tensor

ML_AGENTS_VERSION = 3.0

Pair = tuple[Tensor, Tensor]  # sampled, and most likely


def add_actions(graph: Graph, policy_spec: PolicySpec, features: Tensor) -> None:
    """Adds the outputs that ML-Agents reads: the sampled actions, and the most likely ones."""
    spec = policy_spec.action_spec
    if any(head.actors for head in policy_spec.heads) and not policy_spec.squashed:
        raise InputError("a policy whose actions are for entities cannot be exported")
    mask = graph.input("action_masks", sum(spec.branches)) if spec.branches else ""
    outputs = graph.dense(features, "out")
    if policy_spec.squashed:
        choices, floats = _add_squashed(graph, spec, outputs)
    else:
        choices = _add_choices(graph, spec, outputs, mask) if spec.branches else None
        floats = _add_floats(graph, spec, outputs) if spec.floats else None

    graph.output("version_number", [ML_AGENTS_VERSION], [1])
    if floats:
        graph.output("continuous_action_output_shape", [float(spec.floats)], [1])
        for name, value in zip(("", "deterministic_"), floats, strict=True):
            graph.output(f"{name}continuous_actions", value, [BATCH, spec.floats])
    if choices:
        count = len(spec.branches)
        graph.output("discrete_action_output_shape", np.array([spec.branches], float), [1, count])
        for name, value in zip(("", "deterministic_"), choices, strict=True):
            graph.output(f"{name}discrete_actions", value, [BATCH, count], INT)


def _add_choices(graph: Graph, spec: ActionSpec, outputs: Tensor, mask: Tensor) -> Pair:
    sampled, best, before = [], [], 0
    for branch, count in enumerate(spec.branches):
        first = before + 2 * branch
        centre, narrowness = (graph.slice(outputs, first + count + n, 1) for n in range(2))
        away = graph.op("Sub", np.linspace(-1, 1, count), centre)
        bell = graph.op("Mul", graph.op("Exp", narrowness), graph.op("Mul", away, away))
        free = graph.op("Mul", graph.slice(outputs, first, count), FREE_SHARE)
        logits = graph.op("Sub", free, graph.op("Mul", bell, 2.0))
        logits = mask_logits(graph, logits, graph.slice(mask, before, count))
        uniform = graph.op("RandomUniformLike", logits, low=1e-20, high=1 - 1e-6)
        less_gumbel = graph.op("Log", graph.op("Neg", graph.op("Log", uniform)))
        sampled.append(graph.op("ArgMax", graph.op("Sub", logits, less_gumbel), axis=1))
        best.append(graph.op("ArgMax", logits, axis=1))
        before += count
    return graph.concat(sampled), graph.concat(best)


def _add_floats(graph: Graph, spec: ActionSpec, outputs: Tensor) -> Pair:
    own, first = slice(len(spec.branches), None), sum(count + 2 for count in spec.branches)
    half = (spec.high - spec.low)[own] / 2
    mean = graph.op("Mul", graph.slice(outputs, first, spec.floats), half)
    mean = graph.op("Add", mean, spec.neutral[own])
    return _add_noise(graph, mean, np.exp(graph.get_weights(["log_std"])) * half), mean


def _add_noise(graph: Graph, mean: Tensor, deviation: Tensor | np.ndarray) -> Tensor:
    return graph.op("Add", mean, graph.op("Mul", graph.op("RandomNormalLike", mean), deviation))


def _add_squashed(
    graph: Graph, spec: ActionSpec, outputs: Tensor
) -> tuple[Pair | None, Pair | None]:
    """Returns the choices and floats of a policy from brax, which takes no notice of masks."""
    parts, count = len(spec.names), len(spec.branches)
    mean, spread = (graph.slice(outputs, first, parts) for first in (0, parts))
    deviation = graph.op("Add", graph.op("Softplus", spread), LEAST_SQUASHED_STD)
    low, high = spec.low.astype(float), spec.high.astype(float)

    def spread_out(x: Tensor) -> Tensor:
        unit = graph.op("Div", graph.op("Add", graph.op("Tanh", x), 1.0), 2.0)
        return graph.op("Add", graph.op("Mul", unit, high + (np.arange(parts) < count) - low), low)

    def chosen(x: Tensor) -> Tensor:
        whole = graph.op("Min", graph.op("Floor", graph.slice(x, 0, count)), high[:count])
        return graph.op("Cast", whole, to=INT)

    a, b = spread_out(_add_noise(graph, mean, deviation)), spread_out(mean)
    choices = (chosen(a), chosen(b)) if count else None
    if not spec.floats:
        return choices, None
    return choices, (graph.slice(a, count, spec.floats), graph.slice(b, count, spec.floats))
