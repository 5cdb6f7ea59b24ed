"""The body of a network: images, entities and a vector in; features and a memory out.

Every layer is named, here and in `networks`, since policy files store weights by those names.
Layers compute in `dtype`. Weights, the GRU and all results are float32.
"""

import inspect
from collections.abc import Callable
from itertools import accumulate
from math import prod
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float, Shaped

from jaxsim.errors import InputError
from jaxsim.ops import EntitySet, materialise
from jaxsim.policies.inputs import Inputs
from jaxsim.policies.spec import Observed, PolicySpec

Features = Float[Array, "n features"]
Memory = Float[Array, "sequences size"]  # its size is 0 if the network has no GRU
Embedded = Float[Array, "n places width"]
OFFERED = ("features", "images", "entities")  # to an encoder, beside the vector
PATCH = 4  # pixels; the first convolution does not overlap, which spares it most of the work


class Encoded(NamedTuple):
    """What the body hands to the heads of a network."""

    features: Features
    entities: dict[str, Embedded]  # zero in an empty place
    memory: Memory


class Convolutions(nn.Module):
    """Turns an image, or a stack of frames, into a flat vector of features."""

    image: Observed
    channels: tuple[int, ...]
    dtype: DTypeLike

    @nn.compact
    def __call__(self, pixels: Shaped[Array, "n *image"]) -> Features:
        frames = pixels if self.image.stacked else pixels[:, None]
        x = jnp.moveaxis(frames, 1, -1).reshape(len(frames), *frames.shape[2:4], -1)
        x = scale_image(self.image, x)
        if self.image.shows == "classes":  # like colours, with each one's frames together
            x = x.swapaxes(-1, -2).reshape(*x.shape[:3], -1)
        for layer, channels in enumerate(self.channels):
            dense = nn.Dense(channels, dtype=self.dtype, name=f"layer_{layer}")
            x = nn.relu(dense(_extract_patches(x.astype(self.dtype), *get_window(layer))))
        return x.reshape(len(x), -1)


def scale_image(image: Observed, pixels: Shaped[Array, "*image"]) -> Float[Array, "..."]:
    """Maps pixels onto the range from -1 to 1. Classes become one-hot, on a further axis.

    Depth goes by its square root, which leaves more of that range for what is near.
    """
    if image.shows == "classes":
        return jax.nn.one_hot(pixels, image.scaled_shape[-1], dtype=jnp.float32) * 2 - 1
    if image.shows == "depth":
        return jnp.sqrt(pixels.astype(jnp.float32) / image.high) * 2 - 1
    return pixels.astype(jnp.float32) / (255 if pixels.dtype == jnp.uint8 else 1) * 2 - 1


def get_window(layer: int) -> tuple[int, int]:
    """Returns the size and stride of a layer's convolution."""
    return (3, 2) if layer else (PATCH, PATCH)


def find_padding(side: int, size: int, stride: int) -> tuple[int, int]:
    """Returns the padding before and after a side, so that the windows cover every pixel."""
    spare = (side - 1) // stride * stride + size - side
    return spare // 2, spare - spare // 2


def _extract_patches(
    x: Float[Array, "n h w c"], size: int, stride: int
) -> Float[Array, "n rows columns m"]:
    """Lays each window's pixels side by side. On a CPU, the gradient of `nn.Conv` is far slower."""
    n, height, width, _ = x.shape
    rows, columns = -(-height // stride), -(-width // stride)
    x = jnp.pad(
        x, [(0, 0), find_padding(height, size, stride), find_padding(width, size, stride), (0, 0)]
    )
    if size == stride:
        return x.reshape(n, rows, size, columns, -1).swapaxes(2, 3).reshape(n, rows, columns, -1)
    shifted = [x[:, i::stride, j::stride][:, :rows, :columns] for i, j in np.ndindex(size, size)]
    return materialise(jnp.concatenate(shifted, axis=-1))


class Attention(nn.Module):
    """Pools entities by attention with one query for each head, at a cost linear in their number.

    Keys and values are the embeddings themselves: a projection of either can be folded into the
    query, or into the layer that follows.
    """

    heads: int

    @nn.compact
    def __call__(
        self, context: Features, keys: Embedded, mask: Bool[Array, "n places"]
    ) -> Features:
        n, _, width = keys.shape
        queries = nn.Dense(self.heads * width, dtype=keys.dtype, name="queries")(context)
        scores = jnp.einsum("nhw,npw->nhp", queries.reshape(n, self.heads, width), keys)
        scores = scores.astype(jnp.float32) / width**0.5
        weights = jax.nn.softmax(scores, where=mask[:, None]).astype(keys.dtype)
        return jnp.einsum("nhp,npw->nhw", weights, keys).reshape(n, -1)


class Recurrent(nn.Module):
    """A GRU over rows that hold one sequence after another. It forgets where an episode starts."""

    @nn.compact
    def __call__(
        self, x: Features, memory: Memory, first: Bool[Array, " n"]
    ) -> tuple[Memory, Array]:
        def step(cell: nn.GRUCell, memory: Memory, now: tuple[Array, Array]) -> tuple[Array, Array]:
            return cell(jnp.where(now[1][:, None], 0, memory), now[0])

        over_time = nn.scan(
            step, variable_broadcast="params", split_rngs={"params": False}, in_axes=1, out_axes=1
        )
        sequences, size = memory.shape
        steps = (x.reshape(sequences, -1, x.shape[1]), first.reshape(sequences, -1))
        memory, outputs = over_time(nn.GRUCell(size, name="gru"), memory, steps)
        return memory, outputs.reshape(len(x), size)


def list_taken(spec: PolicySpec) -> list[str]:
    """Returns which of `OFFERED` a user's encoder asks for, by the names of its parameters."""
    if spec.network.encoder is None:
        return []
    names = list(inspect.signature(type(spec.network.encoder.value).__call__).parameters)
    return [name for name in OFFERED if name in names[2:]]


def call_encoder(
    module: Callable[..., Any],
    spec: PolicySpec,
    x: Features,
    inputs: Inputs,
    masks: dict[str, Array],
) -> Features:
    """Calls a user's encoder on `x` and what else it asks for. It sees only what `masks` show.

    The images of `inputs` must be scaled.
    """
    ends = accumulate(prod(one.shape) for one in spec.vector)
    offered = {
        "features": {
            one.name: inputs["vector"][:, end - prod(one.shape) : end].reshape(len(x), *one.shape)
            for one, end in zip(spec.vector, ends, strict=True)
        },
        "images": inputs["images"],
        "entities": {
            name: (jnp.where(masks[name][..., None], one.features, 0), masks[name])
            for name, one in inputs["entities"].items()
        },
    }
    with jax.numpy_dtype_promotion("standard"):  # as the module's author will have had it
        found = module(x, **{name: offered[name] for name in list_taken(spec)})
    if getattr(found, "ndim", None) != 2 or len(found) != len(x):
        shape = getattr(found, "shape", type(found).__name__)
        raise InputError(f"{spec.network.encoder} must return [rows, features], not {shape}")
    return found


class Encoder(nn.Module):
    """Embeds the images and entities, joins them to the vector, and runs an MLP and any GRU.

    A user's encoder takes the place of the MLP, and of the embedding of whatever it asks for.
    """

    policy_spec: PolicySpec
    sees_hidden: bool  # whether it is shown the entities that a vehicle hides
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, inputs: Inputs, memory: Memory, first: Bool[Array, " n"]) -> Encoded:
        settings, types = self.policy_spec.network, self.policy_spec.entities
        parts, taken = [inputs["vector"].astype(self.dtype)], list_taken(self.policy_spec)
        for number, image in enumerate(() if "images" in taken else self.policy_spec.images):
            convolve = Convolutions(image, settings.channels, self.dtype, name=f"image_{number}")
            parts.append(convolve(inputs["images"][image.name]))

        sets, has_heads = inputs["entities"], any(x.actors for x in self.policy_spec.heads)
        types = () if "entities" in taken and not has_heads else types
        masks = {name: x.mask if self.sees_hidden else x.visible for name, x in sets.items()}
        embedded = {x.name: self._embed(x.name, sets[x.name], masks[x.name]) for x in types}
        parts += [embedded[x.name].max(axis=1) for x in types]
        if crowds := [x.name for x in types if not x.single]:
            keys, mask = (jnp.concatenate([of[x] for x in crowds], 1) for of in (embedded, masks))
            attention = Attention(settings.attention_heads, name="attention")
            parts.append(attention(jnp.concatenate(parts, 1), keys, mask))

        x = jnp.concatenate(parts, axis=1)
        if settings.encoder is None:
            for layer, size in enumerate(settings.hidden):
                x = nn.relu(nn.Dense(size, dtype=self.dtype, name=f"hidden_{layer}")(x))
        else:
            own = settings.encoder.value.clone(parent=self, name="own")
            images = self.policy_spec.images if "images" in taken else ()
            scaled = {one.name: scale_image(one, inputs["images"][one.name]) for one in images}
            x = call_encoder(own, self.policy_spec, x, inputs | {"images": scaled}, masks)
        x, embedded = jax.tree.map(lambda x: x.astype(jnp.float32), (x, embedded))
        if settings.recurrent:
            memory, recalled = Recurrent(name="recurrent")(x, memory, first)
            x = jnp.concatenate([x, recalled], axis=1)
        return Encoded(x, embedded, memory)

    def _embed(self, name: str, entities: EntitySet, mask: Bool[Array, "n places"]) -> Embedded:
        x, width = entities.features, self.policy_spec.network.entity_width
        for layer in range(2):
            x = nn.relu(nn.Dense(width, dtype=self.dtype, name=f"{name}.{layer}")(x))
        return jnp.where(mask[..., None], x, 0)
