"""The actor's body in ONNX. It mirrors `policies.encoders`."""

from functools import partial
from math import prod
from types import SimpleNamespace
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxsim.policies import encoders
from jaxsim.policies.spec import Observed, PolicySpec
from jaxsim.training.export.graph import BATCH, Graph, Tensor
from jaxsim.training.export.observations import Seen, to_channels_first
from jaxsim.training.export.tracing import add_traced

NEVER = -1e30  # a logit that is not chosen; -inf would give NaN where nothing is allowed


def add_encoder(graph: Graph, spec: PolicySpec, seen: Seen) -> Tensor:
    """Adds the layers of the actor's `Encoder`, and returns their features."""
    settings, parts = spec.network, [] if seen.vector is None else [seen.vector]
    taken = encoders.list_taken(spec)
    images = [] if "images" in taken else zip(spec.images, seen.images, strict=True)
    for number, (image, x) in enumerate(images):
        parts.append(_convolve(graph, f"image_{number}", image, x))

    embedded = {}
    for name, (x, mask) in () if "entities" in taken else seen.entities.items():
        for layer in range(2):
            x = graph.op("Relu", graph.dense(x, "body", f"{name}.{layer}"))
        embedded[name] = graph.op("Mul", x, mask)
        parts.append(graph.op("ReduceMax", embedded[name], axes=[1], keepdims=0))
    if crowds := [x.name for x in spec.entities if x.name in embedded and not x.single]:
        keys = graph.concat([embedded[name] for name in crowds])
        mask = graph.concat([seen.entities[name][1] for name in crowds])
        parts.append(_attend(graph, spec, graph.concat(parts), keys, mask))

    if settings.encoder is None:
        x = graph.concat(parts)
    else:
        x = _add_own_encoder(graph, spec, seen, graph.concat(parts) if parts else None)
    for layer in range(0 if settings.encoder else len(settings.hidden)):
        x = graph.op("Relu", graph.dense(x, "body", f"hidden_{layer}"))
    graph.output("memory_size", [float(settings.recurrent)], [1])
    return graph.concat([x, _add_gru(graph, x, settings.recurrent)]) if settings.recurrent else x


def _add_own_encoder(graph: Graph, spec: PolicySpec, seen: Seen, x: Tensor | None) -> Tensor:
    """Adds a user's encoder, by tracing it. `x` is what the layers before it have joined."""
    module, taken = spec.network.encoder.value, encoders.list_taken(spec)
    weights = {"params": graph.get_weights(()).get("body", {}).get("own", {})}
    kinds = spec.entities if "entities" in taken else ()
    images = spec.images if "images" in taken else ()
    width = sum(prod(one.shape) for one in spec.vector)
    given: dict[str, Any] = {
        "x": (x, (_measure_joined(spec, taken),)),
        "vector": (seen.vector, (width,)),
    }
    for image, tensor in zip(images, seen.images, strict=False):
        given[image.name] = tensor, to_channels_first(image, scaled=True)
    for kind in kinds:
        (features, mask), places = seen.entities[kind.name], seen.places[kind.name]
        given[f"{kind.name} features"] = features, (places, len(kind.features))
        given[f"{kind.name} mask"] = (mask, (places, 1)) if isinstance(mask, str) else (None, (0,))

    def encode(arrays: dict[str, Any]) -> Any:
        sets, masks = {}, {}
        for kind in kinds:
            features, mask = (arrays[f"{kind.name} {part}"] for part in ("features", "mask"))
            masks[kind.name] = (
                mask[..., 0] > 0.5 if mask.size else jnp.ones(features.shape[:2], bool)
            )
            sets[kind.name] = SimpleNamespace(features=features)
        pixels = {one.name: _to_channels_last(one, arrays[one.name]) for one in images}
        inputs: Any = {"vector": arrays["vector"], "images": pixels, "entities": sets}
        return encoders.call_encoder(
            partial(module.apply, weights), spec, arrays["x"], inputs, masks
        )

    return add_traced(graph, encode, given)


def _measure_joined(spec: PolicySpec, taken: list[str]) -> int:
    """Returns the width of the vector with the embeddings that are joined to it."""
    settings, width = spec.network, sum(prod(one.shape) for one in spec.vector)
    for image in () if "images" in taken else spec.images:
        depth, *sides = to_channels_first(image, scaled=True)
        for layer in range(len(settings.channels)):
            sides = [-(-side // encoders.get_window(layer)[1]) for side in sides]
        width += prod(sides) * (depth, *settings.channels)[-1]
    if "entities" not in taken:
        attends = any(not kind.single for kind in spec.entities)
        width += settings.entity_width * (len(spec.entities) + attends * settings.attention_heads)
    return width


def _to_channels_last(image: Observed, x: Any) -> Any:
    """Returns an image of ONNX's shape in the one that its sensor gives."""
    frames = image.shape[0] if image.stacked else 1
    by_frame = x.reshape(len(x), frames, -1, *x.shape[2:])
    return jnp.moveaxis(by_frame, 2, -1).reshape(len(x), *image.scaled_shape)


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
