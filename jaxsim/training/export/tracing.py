"""Turns a function of JAX arrays into ONNX operators, one primitive of its jaxpr at a time.

The function is traced for two batch sizes. A number that differs between the traces depends on the
batch, and the model works it out from the size of its input.
"""

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from math import prod
from string import ascii_lowercase
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Literal
from onnx import TensorProto

from jaxsim.errors import InputError
from jaxsim.training.export.graph import FLOAT, INT, Graph, Tensor

BATCHES = (2, 3)
SAME = {
    **{"add": "Add", "add_any": "Add", "sub": "Sub", "mul": "Mul", "div": "Div", "pow": "Pow"},
    **{"max": "Max", "min": "Min", "neg": "Neg", "abs": "Abs", "sign": "Sign", "floor": "Floor"},
    **{"exp": "Exp", "log": "Log", "sqrt": "Sqrt", "tanh": "Tanh", "logistic": "Sigmoid"},
    **{"erf": "Erf", "sin": "Sin", "cos": "Cos", "and": "And", "or": "Or", "not": "Not"},
    **{"gt": "Greater", "lt": "Less", "ge": "GreaterOrEqual", "le": "LessOrEqual", "eq": "Equal"},
    **dict.fromkeys(("stop_gradient", "copy", "copy_p", "optimization_barrier"), "Identity"),
}
FORMULAS: dict[str, Callable[..., Tensor]] = {
    "square": lambda op, x: op("Mul", x, x),
    "rsqrt": lambda op, x: op("Reciprocal", op("Sqrt", x)),
    "log1p": lambda op, x: op("Log", op("Add", x, 1.0)),
    "expm1": lambda op, x: op("Sub", op("Exp", x), 1.0),
    "erfc": lambda op, x: op("Sub", 1.0, op("Erf", x)),
    "ne": lambda op, a, b: op("Not", op("Equal", a, b)),
    "select_n": lambda op, which, no, yes: op("Where", which, yes, no),
    "clamp": lambda op, low, x, high: op("Min", op("Max", x, low), high),
}
RESHAPES = ("reshape", "squeeze", "expand_dims")
CALLS = ("jit", "pjit", "closed_call", "custom_jvp_call", "custom_vjp_call", "remat", "checkpoint")


def add_traced(
    graph: Graph,
    function: Callable[[dict[str, Any]], Any],
    given: Mapping[str, tuple[Tensor | None, tuple[int, ...]]],
) -> Tensor:
    """Adds `function` of float tensors, each `given` with a row's shape. None is empty."""
    traces = []
    with jax.numpy_rank_promotion("allow"):
        for batch in BATCHES:
            rows = {k: jax.ShapeDtypeStruct((batch, *x[1]), jnp.float32) for k, x in given.items()}
            traces.append(jax.make_jaxpr(function)(rows))
    tensors = [given[name][0] for name in sorted(given)]
    converter = _Converter(graph, next(filter(None, tensors)))
    empty = converter.op("Expand", np.zeros((1, 0), np.float32), converter.size([2, 0], [3, 0]))
    return str(converter.convert(traces, [x or empty for x in tensors])[0])


class _Converter:
    """Adds the operators of a pair of traces to a graph."""

    def __init__(self, graph: Graph, batched: Tensor) -> None:
        self.op, self._batch = graph.op, graph.op("Slice", graph.op("Shape", batched), [0], [1])

    def size(self, small: Sequence[int], large: Sequence[int]) -> Any:
        """Returns sizes for the model's batch, from those in the two traces."""
        slope = np.subtract(large, small, dtype=int)
        fixed = np.array(small, int) - BATCHES[0] * slope
        return self.op("Add", self.op("Mul", self._batch, slope), fixed) if slope.any() else fixed

    def convert(self, traces: Sequence[Any], inputs: Sequence[Any]) -> list[Any]:
        """Returns the results of a jaxpr, given as it was traced for each of `BATCHES`."""
        small, large = (getattr(x, "jaxpr", x) for x in traces)
        constants = [getattr(x, "consts", ()) for x in traces]
        steps = [[x.primitive for x in one.eqns] for one in (small, large)]
        if steps[0] != steps[1] or not all(map(np.array_equal, *constants)):
            raise InputError("the network cannot be exported, since it changes with the batch size")
        known = dict(zip((*small.constvars, *small.invars), (*constants[0], *inputs), strict=True))

        def read(variables: Sequence[Any]) -> list[Any]:
            return [np.asarray(x.val) if isinstance(x, Literal) else known[x] for x in variables]

        for ours, theirs in zip(small.eqns, large.eqns, strict=True):
            found = self._convert_one(ours, theirs, read(ours.invars))
            known |= zip(ours.outvars, found if isinstance(found, list) else [found], strict=True)
        return read(small.outvars)

    def _convert_one(self, ours: Any, theirs: Any, inputs: list[Any]) -> Any:
        name, params, op = ours.primitive.name, ours.params, self.op
        result, operands = ours.outvars[0].aval, [x.aval for x in ours.invars]

        def get_shape() -> Any:
            return self.size(result.shape, theirs.outvars[0].aval.shape)

        if name in CALLS:
            key = "jaxpr" if "jaxpr" in params else "call_jaxpr"
            return self.convert([params[key], theirs.params[key]], inputs)
        if name in SAME:
            return op(SAME[name], *inputs)
        if name in FORMULAS:
            return FORMULAS[name](op, *inputs)
        if name in RESHAPES:
            if name == "reshape" and params["dimensions"] is not None:
                inputs = [op("Transpose", inputs[0], perm=params["dimensions"])]
            return (
                op("Reshape", inputs[0], get_shape())
                if result.size
                else self._make_empty(get_shape())
            )
        if name == "broadcast_in_dim":
            added = sorted(set(range(result.ndim)) - set(params["broadcast_dimensions"]))
            return op(
                "Expand", op("Unsqueeze", inputs[0], added) if added else inputs[0], get_shape()
            )
        if name == "convert_element_type":
            kind = {"b": TensorProto.BOOL, "i": INT, "u": INT}.get(result.dtype.kind, FLOAT)
            return op("Cast", inputs[0], to=kind)
        if name == "integer_pow":
            return op("Pow", inputs[0], float(params["y"]))
        if name == "transpose":
            return op("Transpose", inputs[0], perm=params["permutation"])
        if name == "concatenate":
            return op("Concat", *inputs, axis=params["dimension"])
        if name == "split":
            edges, axis = np.cumsum([0, *params["sizes"]]), [params["axis"]]
            return [op("Slice", inputs[0], [a], [b], axis) for a, b in pairwise(edges)]
        if name == "slice":
            ends = (
                self.size(params[k], theirs.params[k]) for k in ("start_indices", "limit_indices")
            )
            axes = np.arange(result.ndim)
            return op("Slice", inputs[0], *ends, axes, params["strides"] or np.ones_like(axes))
        if name == "reduce_sum":
            return op("ReduceSum", inputs[0], params["axes"], keepdims=0, noop_with_empty_axes=1)
        if name in ("reduce_max", "reduce_min"):
            return op(f"Reduce{name[-3:].title()}", inputs[0], axes=params["axes"], keepdims=0)
        if name == "dot_general":
            return self._multiply(inputs, [x.ndim for x in operands], params["dimension_numbers"])
        if name == "conv_general_dilated" and set(params["lhs_dilation"]) == {1}:
            return self._convolve(inputs, params)
        if name in ("reduce_window_max", "reduce_window_sum") and result.ndim == 4:
            return self._pool(inputs[0], name.endswith("max"), params)
        raise InputError(f"the network cannot be exported, since it uses JAX's {name}")

    def _make_empty(self, shape: Any) -> Tensor:
        return self.op("ConstantOfShape", shape)

    def _multiply(self, inputs: list[Any], ranks: list[int], numbers: Any) -> Tensor:
        (summed, other_summed), (batched, other_batched) = numbers
        if ranks[1] == 2 and (summed, other_summed, batched) == ((ranks[0] - 1,), (0,), ()):
            return self.op("MatMul", *inputs)
        left, right = list(ascii_lowercase[: ranks[0]]), list(ascii_lowercase[-ranks[1] :])
        for a, b in zip((*summed, *batched), (*other_summed, *other_batched), strict=True):
            right[b] = left[a]
        kept = [left[a] for a in batched] + [x for x in left + right if (x in left) != (x in right)]
        return self.op(
            "Einsum", *inputs, equation=f"{''.join(left)},{''.join(right)}->{''.join(kept)}"
        )

    def _convolve(self, inputs: list[Any], params: Mapping[str, Any]) -> Tensor:
        *given, made = params["dimension_numbers"]
        found = self.op(
            "Conv",
            *(self.op("Transpose", x, perm=order) for x, order in zip(inputs, given, strict=True)),
            strides=params["window_strides"],
            pads=np.transpose(params["padding"]).ravel().tolist(),
            dilations=params["rhs_dilation"],
            group=params["feature_group_count"],
        )
        return self.op("Transpose", found, perm=np.argsort(made).tolist())

    def _pool(self, x: Tensor, is_max: bool, params: Mapping[str, Any]) -> Tensor:
        """Adds a pooling over the middle axes of `[batch, height, width, channels]`."""
        window = params["window_dimensions"]
        if window[::3] != (1, 1) or {*params["base_dilation"], *params["window_dilation"]} != {1}:
            raise InputError("the network cannot be exported, since it pools over other axes")
        shape = {"kernel_shape": window[1:3], "strides": params["window_strides"][1:3]}
        shape["pads"] = np.transpose(params["padding"][1:3]).ravel().tolist()
        x = self.op("Transpose", x, perm=[0, 3, 1, 2])
        if is_max:
            x = self.op("MaxPool", x, **shape)
        else:
            x = self.op(
                "Mul", self.op("AveragePool", x, count_include_pad=1, **shape), float(prod(window))
            )
        return self.op("Transpose", x, perm=[0, 2, 3, 1])
