"""Gathers, choices and minimums, in the forms that XLA runs fastest."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int, Shaped

from jaxsim.arrays.fusion import materialise
from jaxsim.arrays.types import Index, Scalar

Tree = TypeVar("Tree")
LARGEST = jnp.iinfo(jnp.int32).max


def take(table: Shaped[Array, "rows *row"], index: Any) -> Shaped[Array, "..."]:
    """`table[index]` or `table[row, column]`, clamped, so "no entry" (-1) is harmless to read."""
    if isinstance(index, tuple):
        table, index = table.reshape(-1), index[0] * table.shape[1] + index[1]
    index = jnp.asarray(index)
    row_axes = tuple(range(index.ndim, index.ndim + table.ndim - 1))
    axes = lax.GatherDimensionNumbers(row_axes, collapsed_slice_dims=(0,), start_index_map=(0,))
    return lax.gather(table, index[..., None], axes, (1, *table.shape[1:]), mode="clip")


class _Rows:
    """Gathers each field when it is first read, which keeps unused fields out of the trace."""

    def __init__(self, table: Any, index: Any) -> None:
        self._table, self._index = table, index

    def __getattr__(self, name: str) -> Array:
        setattr(self, name, value := take(getattr(self._table, name), self._index))
        return value


def take_each(table: Tree, index: Any) -> Tree:
    """A read-only view of the same rows of every field of `table`. It is not a pytree."""
    view: Any = _Rows(table, index)
    return view


def where_each(condition: Bool[Array, "*batch"], chosen: Tree, otherwise: Tree) -> Tree:
    """`jnp.where` over two pytrees, with `condition` on the leading axes."""

    def select(a: Array, b: Array) -> Array:
        if a is b:
            return a
        trailing = max(jnp.ndim(a), jnp.ndim(b)) - condition.ndim
        return jnp.where(condition.reshape(condition.shape + (1,) * trailing), a, b)

    return jax.tree.map(select, chosen, otherwise)


def cheapest(cost: Float[Array, " options"]) -> tuple[Index, Scalar]:
    """The position of the lowest non-negative cost, and that cost but for its last bits."""
    best = _ranked(cost).min()
    return best & _position_bits(len(cost)), lax.bitcast_convert_type(best, jnp.float32)


def lowest(values: Float[Array, "*batch options"], axis: int = -1) -> Float[Array, "*batch"]:
    """The minimum over an axis, or zero if that is negative. It carries no gradient.

    Non-negative floats sort as their bits do, and XLA fuses an integer minimum better.
    """
    bits = lax.bitcast_convert_type(lax.stop_gradient(values), jnp.int32).min(axis=axis)
    return lax.bitcast_convert_type(jnp.maximum(bits, 0), jnp.float32)


def rows(tree: Tree, start: int, stop: int | None = None) -> Tree:
    return jax.tree.map(lambda field: field[start:stop], tree)


def joined(*trees: Tree) -> Tree:
    """The rows of each pytree, one after another."""
    return jax.tree.map(lambda *fields: jnp.concatenate(fields), *trees)


def each(function: Callable[..., Tree], *lists: Sequence[Any]) -> list[Tree]:
    """`list(map(function, *lists))` as one batched call, which is traced and compiled once."""
    stacked = [jax.tree.map(lambda *fields: jnp.stack(fields), *items) for items in lists]
    results = jax.vmap(function)(*materialise(stacked))
    return [jax.tree.map(lambda field, n=n: field[n], results) for n in range(len(lists[0]))]


def places(flags: Bool[Array, " n"], group: Int[Array, " n"] | None = None) -> Int[Array, " n"]:
    """How many true flags of its group come before each true one; -1 for a false one."""
    index = jnp.arange(len(flags), dtype=jnp.int32)
    earlier = flags[None] & (index[None] < index[:, None])
    earlier = earlier if group is None else earlier & (group[None] == group[:, None])
    return jnp.where(flags, earlier.sum(axis=1, dtype=jnp.int32), -1)


def smallest(
    cost: Float[Array, " options"], allowed: Bool[Array, " options"], count: int
) -> tuple[Int[Array, " count"], Bool[Array, " count"]]:
    """The positions of the `count` lowest allowed costs in order, and which of them exist."""
    ranked = materialise(jnp.where(allowed, _ranked(cost), LARGEST))
    slot = jnp.arange(count, dtype=jnp.int32)
    found, last = jnp.full(count, LARGEST, jnp.int32), jnp.int32(-1)
    for place in range(min(count, len(cost))):
        last = jnp.where(ranked > last, ranked, LARGEST).min()
        found = jnp.where(slot == place, last, found)
    found = materialise(found)
    return found & _position_bits(len(cost)), found < LARGEST


def _ranked(cost: Float[Array, " options"]) -> Int[Array, " options"]:
    """Integers that sort as the costs do, with each one's position in the low bits.

    A plain minimum then finds the position too, many times faster than `argmin` or `top_k`.
    """
    bits = lax.bitcast_convert_type(lax.stop_gradient(cost).astype(jnp.float32), jnp.int32)
    return bits & ~_position_bits(len(cost)) | jnp.arange(len(cost), dtype=jnp.int32)


def _position_bits(options: int) -> int:
    return (1 << (options - 1).bit_length()) - 1
