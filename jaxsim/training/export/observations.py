"""The model's `obs_N` inputs, and their scaling. It mirrors `policies.inputs`."""

from math import prod
from typing import Any, NamedTuple

import numpy as np

from jaxsim.errors import InputError
from jaxsim.policies.inputs import LIMIT, Moments
from jaxsim.policies.policy import Actor
from jaxsim.policies.spec import EntityType, Observed
from jaxsim.sim import observing
from jaxsim.sim.groups import Group
from jaxsim.training.export.graph import Graph, Tensor

Columns = dict[str, np.ndarray]  # each feature's columns of `obs_0`, in the feature's shape


class Seen(NamedTuple):
    """The scaled inputs of the network, as tensors of the graph."""

    vector: Tensor | None
    images: list[Tensor]  # [batch, frames × channels, height, width], from -1 to 1
    entities: dict[str, tuple[Tensor, Tensor]]  # features, and a mask of [batch, places, 1]
    places: dict[str, int]  # of each entity type
    layout: dict[str, dict[str, tuple[int, ...]]]  # the features in each input


def add_inputs(graph: Graph, actor: Actor, group: Group) -> Seen:
    """Adds `obs_0`, with all but the images as `jaxsim.flatten` joins them, and then each image."""
    spec, sensed = actor.policy_spec, observing.describe_features(group.sensors)
    flat = {key: x.shape for key, x in sensed.items() if key not in {x.name for x in spec.images}}
    layout: dict[str, Any] = {}
    columns, width = {}, 0
    for key, shape in flat.items():
        columns[key] = np.arange(width, width := width + prod(shape)).reshape(shape)
    if flat:
        layout[graph.input("obs_0", width)] = flat
    images = []
    for image in spec.images:
        name = graph.input(f"obs_{len(layout)}", *to_channels_first(image))
        layout[name] = {image.name: image.shape}
        images.append(graph.op("Sub", graph.op("Mul", _to_unit(graph, image, name), 2.0), 1.0))

    def scaled(chosen: np.ndarray, moments: Moments) -> Tensor:
        return _normalise(graph, graph.op("Gather", "obs_0", chosen, axis=1), moments)

    vector, entities, places = None, {}, {}
    if spec.vector:
        chosen = np.concatenate([columns[x.name].ravel() for x in spec.vector])
        vector = scaled(chosen, actor.scaling["vector"])
    for kind in spec.entities:
        features, valid = _find_columns(kind, group, columns)
        mask: Any = 1.0 if valid is None else graph.op("Gather", "obs_0", valid[:, None], axis=1)
        entities[kind.name] = (scaled(features, actor.scaling["entities"][kind.name]), mask)
        places[kind.name] = len(features)
    return Seen(vector, images, entities, places, layout)


def _to_unit(graph: Graph, image: Observed, x: Tensor) -> Tensor:
    """Returns an image from 0 to 1, as in `scale_image`. One of bytes or flags is given so."""
    if image.shows == "classes":
        numbers = np.arange(image.scaled_shape[-1], dtype=np.float32)[:, None, None]
        frames, *sides = to_channels_first(image)
        apart = graph.op("Sub", graph.op("Reshape", x, [-1, frames, 1, *sides]), numbers)
        hot = graph.op("Relu", graph.op("Sub", 1.0, graph.op("Abs", apart)))
        return graph.op("Reshape", hot, [-1, *to_channels_first(image, scaled=True)])
    return graph.op("Sqrt", graph.op("Div", x, image.high)) if image.shows else x


def to_channels_first(image: Observed, scaled: bool = False) -> tuple[int, int, int]:
    """Returns an image's shape in ONNX, with its frames and colours on the first axis."""
    shape = image.scaled_shape if scaled else image.shape
    frames, height, width, *colours = shape if image.stacked else (1, *shape)
    return frames * prod(colours), height, width


def _find_columns(
    kind: EntityType, group: Group, columns: Columns
) -> tuple[np.ndarray, np.ndarray | None]:
    """Returns an entity type's `[places, features]` columns, and `[places]` for any `valid`."""
    name, sensor = next(
        (name, x)
        for name, x in group.sensors
        if (name if kind.from_obs else observing.get_entity_type(x)) == kind.name
    )
    newest = not kind.from_obs and getattr(sensor, "stack", 1) > 1

    def of(feature: str) -> np.ndarray:
        found = columns[feature if kind.from_obs else f"{name}.{feature}"]
        return (found[-1] if newest else found).ravel()

    has_valid = f"{name}.valid" in columns
    if not has_valid and not kind.single:
        raise InputError(f"the sensor {name!r} needs `valid` in its spec, or no model can be told")
    valid = of(f"{name}.valid" if kind.from_obs else "valid") if has_valid else None
    return np.stack([of(feature) for feature in kind.features], axis=1), valid


def _normalise(graph: Graph, x: Tensor, moments: Moments) -> Tensor:
    z = graph.op("Mul", graph.op("Sub", x, moments.mean), 1 / moments.deviation)
    z = graph.op("Clip", z, -LIMIT, LIMIT)
    return graph.op("Div", z, graph.op("Sqrt", graph.op("Add", graph.op("Abs", z), 1.0)))
