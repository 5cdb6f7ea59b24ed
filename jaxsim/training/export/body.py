"""The actor's body in ONNX. It mirrors `policies.encoders`."""

import numpy as np

from jaxsim.policies import encoders
from jaxsim.policies.spec import Observed, PolicySpec
from jaxsim.training.export.graph import BATCH, Graph, Tensor
from jaxsim.training.export.observations import Seen, to_channels_first

NEVER = -1e30  # a logit that is not chosen; -inf would give NaN where nothing is allowed


def add_encoder(graph: Graph, spec: PolicySpec, seen: Seen) -> Tensor:
    """Adds the layers of the actor's `Encoder`, and returns their features."""
    settings, parts = spec.network, [] if seen.vector is None else [seen.vector]
    for number, (image, x) in enumerate(zip(spec.images, seen.images, strict=True)):
        parts.append(_convolve(graph, f"image_{number}", image, x))

    embedded = {}
    for name, (x, mask) in seen.entities.items():
        for layer in range(2):
            x = graph.op("Relu", graph.dense(x, "body", f"{name}.{layer}"))
        embedded[name] = graph.op("Mul", x, mask)
        parts.append(graph.op("ReduceMax", embedded[name], axes=[1], keepdims=0))
    if crowds := [x.name for x in spec.entities if not x.single]:
        keys = graph.concat([embedded[name] for name in crowds])
        mask = graph.concat([seen.entities[name][1] for name in crowds])
        parts.append(_attend(graph, spec, graph.concat(parts), keys, mask))

    x = graph.concat(parts)
    for layer in range(len(settings.hidden)):
        x = graph.op("Relu", graph.dense(x, "body", f"hidden_{layer}"))
    graph.output("memory_size", [float(settings.recurrent)], [1])
    return graph.concat([x, _add_gru(graph, x, settings.recurrent)]) if settings.recurrent else x


def mask_logits(graph: Graph, logits: Tensor, mask: Tensor) -> Tensor:
    """Returns the logits, with `NEVER` where the mask is 0."""
    return graph.op("Where", graph.op("Greater", mask, 0.5), logits, NEVER)


def _convolve(graph: Graph, module: str, image: Observed, x: Tensor) -> Tensor:
    (_, *sides), layers = to_channels_first(image), graph.get_weights(("body", module))
    frames = image.shape[0] if image.stacked else 1
    for number in range(len(layers)):
        (size, stride), layer = encoders.get_window(number), layers[f"layer_{number}"]
        # The network has each colour's frames together; the input has each frame's colours.
        shape = (size, size, -1, 1 if number else frames, len(layer["bias"]))
        kernel: np.ndarray = np.asarray(layer["kernel"]).reshape(shape).transpose(4, 3, 2, 0, 1)
        kernel = kernel.reshape(len(kernel), -1, size, size)
        pads = (
            np.array([encoders.find_padding(side, size, stride) for side in sides])
            .T.ravel()
            .tolist()
        )
        shaped = {"kernel_shape": [size, size], "strides": [stride, stride], "pads": pads}
        x = graph.op("Relu", graph.op("Conv", x, kernel, layer["bias"], **shaped))
        sides = [-(-side // stride) for side in sides]
    return graph.op("Flatten", graph.op("Transpose", x, perm=[0, 2, 3, 1]))


def _attend(graph: Graph, spec: PolicySpec, context: Tensor, keys: Tensor, mask: Tensor) -> Tensor:
    """Adds `Attention`. Empty places have keys of zero, so with no entity the result is zero."""
    heads, width = spec.network.attention_heads, spec.network.entity_width
    queries = graph.dense(context, "body", "attention", "queries")
    across, mask = (graph.op("Transpose", x, perm=[0, 2, 1]) for x in (keys, mask))
    scores = graph.op("MatMul", graph.op("Reshape", queries, [-1, heads, width]), across)
    shares = graph.op(
        "Softmax", mask_logits(graph, graph.op("Div", scores, width**0.5), mask), axis=2
    )
    return graph.op("Flatten", graph.op("MatMul", shares, keys))


def _add_gru(graph: Graph, x: Tensor, size: int) -> Tensor:
    memory = graph.op("Flatten", graph.input("recurrent_in", 1, size))

    def terms(gate: str) -> list[Tensor]:
        inputs = {f"i{gate}": x, f"h{gate}": memory}
        return [graph.dense(x, "body", "recurrent", "gru", name) for name, x in inputs.items()]

    reset, keep = (graph.op("Sigmoid", graph.op("Add", *terms(gate))) for gate in "rz")
    fresh, remembered = terms("n")
    new = graph.op("Tanh", graph.op("Add", fresh, graph.op("Mul", reset, remembered)))
    memory = graph.op("Add", new, graph.op("Mul", keep, graph.op("Sub", memory, new)))
    graph.output("recurrent_out", graph.op("Reshape", memory, [-1, 1, size]), [BATCH, 1, size])
    return memory
