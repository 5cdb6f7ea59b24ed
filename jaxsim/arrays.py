"""Array types and small helpers shared by the device code."""

from collections.abc import Iterable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, Integer, Shaped, UInt32

Scalar = Float[Array, ""]
Index = Int[Array, ""]
Flag = Bool[Array, ""]
Seed = UInt32[Array, ""]


def take(table: Shaped[Array, "rows *row"], index: Any) -> Shaped[Array, "..."]:
    """`table[index]`, clamped to the table, so that "no entry" (-1) reads row 0 harmlessly."""
    return jnp.asarray(table).at[index].get(mode="clip", wrap_negative_indices=False)


def take_each(tree: Any, index: Any) -> Any:
    """The same rows of every array in a pytree. XLA drops the fields that go unused."""
    return jax.tree.map(lambda table: take(table, index), tree)


def where_each(condition: Bool[Array, "*batch"], chosen: Any, otherwise: Any) -> Any:
    """`jnp.where` over two pytrees, with `condition` on the leading axes."""

    def select(a: Array, b: Array) -> Array:
        trailing = max(jnp.ndim(a), jnp.ndim(b)) - condition.ndim
        return jnp.where(condition.reshape(condition.shape + (1,) * trailing), a, b)

    return jax.tree.map(select, chosen, otherwise)


def ranked(cost: Float[Array, "*batch options"]) -> Int[Array, "*batch options"]:
    """Integers that sort as the non-negative costs do, with each one's position in the low bits.

    A plain minimum then finds the position too, many times faster than `argmin` or `top_k`.
    """
    bits = jax.lax.bitcast_convert_type(cost.astype(jnp.float32), jnp.int32)
    position = jax.lax.broadcasted_iota(jnp.int32, cost.shape, cost.ndim - 1)
    return bits & ~position_bits(cost.shape[-1]) | position


def position_bits(options: int) -> int:
    """The mask that reads the position out of a `ranked` value."""
    return (1 << (options - 1).bit_length()) - 1


def cheapest(cost: Float[Array, " options"]) -> tuple[Index, Scalar]:
    """The position of the lowest non-negative cost, and that cost but for its last bits."""
    lowest = ranked(cost).min()
    return lowest & position_bits(len(cost)), jax.lax.bitcast_convert_type(lowest, jnp.float32)


def wrap_angle(angle: Float[Array, "*batch"]) -> Float[Array, "*batch"]:
    """The same angle in [-π, π]."""
    return angle - 2 * jnp.pi * jnp.round(angle / (2 * jnp.pi))


def into_frame(
    dx: Float[Array, "*#batch"],
    dy: Float[Array, "*#batch"],
    cos: Float[Array, "*#batch"],
    sin: Float[Array, "*#batch"],
) -> tuple[Float[Array, "*batch"], Float[Array, "*batch"]]:
    """A vector's parts (ahead, left) for someone who faces (cos, sin)."""
    return dx * cos + dy * sin, dy * cos - dx * sin


def mix(seed: UInt32[Array, "*#batch"], salt: Integer[Array, "*#batch"] | int) -> Array:
    """Well-mixed bits from a seed and a number, far cheaper than a PRNG key for each draw."""
    bits = seed + jnp.asarray(salt).astype(jnp.uint32) * jnp.uint32(0x9E3779B9)
    bits = (bits ^ (bits >> 16)) * jnp.uint32(0x85EBCA6B)  # MurmurHash3's finaliser
    bits = (bits ^ (bits >> 13)) * jnp.uint32(0xC2B2AE35)
    return bits ^ (bits >> 16)


def unit_interval(bits: UInt32[Array, "*batch"]) -> Float[Array, "*batch"]:
    """A float in [0, 1) from random bits."""
    return (bits >> 8).astype(jnp.int32).astype(jnp.float32) * 2.0**-24


class NamedArrays(dict[str, Array]):
    """A dict of arrays that keeps its order through JAX, and knows which axes are features.

    `ranks[name]` counts an array's trailing feature axes. The axes before them are batch axes.
    """

    def __init__(self, arrays: Any = (), ranks: dict[str, int] | None = None) -> None:
        super().__init__(arrays)
        self.ranks = dict(ranks or {})


def _flatten_with_keys(named: NamedArrays) -> tuple[list[tuple[Any, Array]], Any]:
    children = [(jax.tree_util.DictKey(name), value) for name, value in named.items()]
    return children, tuple((name, named.ranks.get(name)) for name in named)


def _unflatten(layout: Any, children: Iterable[Array]) -> NamedArrays:
    ranks = {name: rank for name, rank in layout if rank is not None}
    return NamedArrays(zip((name for name, _ in layout), children, strict=True), ranks)


jax.tree_util.register_pytree_with_keys(NamedArrays, _flatten_with_keys, _unflatten)
