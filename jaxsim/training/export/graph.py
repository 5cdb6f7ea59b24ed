"""Builds an ONNX graph, one operator at a time."""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

OPSET, IR_VERSION = 13, 7  # old enough for the runtimes in game engines
BATCH = "batch"
FLOAT, INT = TensorProto.FLOAT, TensorProto.INT64

Tensor = str  # its name in the graph


class Graph:
    """An ONNX graph under construction, with the flax weights that its layers read."""

    def __init__(self, weights: Mapping[str, Any]) -> None:
        self._weights, self._graph = weights, onnx.GraphProto(name="policy")

    def input(self, name: str, *shape: int) -> Tensor:
        """Declares a float input of `[batch, *shape]`."""
        self._graph.input.append(helper.make_tensor_value_info(name, FLOAT, [BATCH, *shape]))
        return name

    def output(self, name: str, value: Any, shape: Sequence[int | str], kind: int = FLOAT) -> None:
        """Declares a tensor or a constant as an output."""
        self._graph.node.append(helper.make_node("Identity", [self._as_tensor(value)], [name]))
        self._graph.output.append(helper.make_tensor_value_info(name, kind, shape))

    def op(self, operator: str, *inputs: Any, **attributes: Any) -> Tensor:
        """Adds an operator, and returns its result. An input that is no tensor is a constant."""
        names, result = list(map(self._as_tensor, inputs)), f"{operator}_{len(self._graph.node)}"
        self._graph.node.append(helper.make_node(operator, names, [result], **attributes))
        return result

    def get_weights(self, path: Sequence[str]) -> Any:
        """Returns a part of the network's weights, by the names of its flax modules."""
        return reduce(lambda within, name: within[name], path, self._weights)

    def dense(self, x: Tensor, *path: str) -> Tensor:
        """Applies the dense layer whose weights are at `path`."""
        layer = self.get_weights(path)
        x = self.op("MatMul", x, layer["kernel"])
        return self.op("Add", x, layer["bias"]) if "bias" in layer else x

    def slice(self, x: Tensor, first: int, count: int) -> Tensor:
        """Returns `count` columns of `x`, from `first` on."""
        return self.op("Slice", x, [first], [first + count], [1])

    def concat(self, parts: Sequence[Tensor], axis: int = 1) -> Tensor:
        """Joins tensors along an axis."""
        return parts[0] if len(parts) == 1 else self.op("Concat", *parts, axis=axis)

    def serialise(self, metadata: dict[str, str]) -> bytes:
        """Checks the model, and returns the bytes of its file."""
        opsets = [helper.make_opsetid("", OPSET)]
        model = helper.make_model(
            self._graph, producer_name="jaxsim", opset_imports=opsets, ir_version=IR_VERSION
        )
        helper.set_model_props(model, metadata)
        onnx.checker.check_model(model, full_check=True)
        return bytes(model.SerializeToString())

    def _as_tensor(self, value: Any) -> Tensor:
        if isinstance(value, str):
            return value
        array, name = np.asarray(value), f"constant_{len(self._graph.initializer)}"
        array = array.astype({"f": np.float32, "b": bool}.get(array.dtype.kind, np.int64))
        self._graph.initializer.append(numpy_helper.from_array(array, name))
        return name
