"""`take`: the one gather that device code uses.

It is a primitive of its own for the sake of its rule under `vmap`. JAX's rule gives a table that is
batched a second index, which triples the cost of each read; ours lays those tables end to end.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jaxtyping import Array, Integer, Shaped

from jaxsim.ops.fusion import materialise
from jaxsim.ops.types import Tree
from jaxsim.ops.varying import vary_alike

Table = Shaped[Array, "rows *row"]


def take(table: Table, index: Any) -> Shaped[Array, "..."]:
    """Returns `table[index]` or `table[row, column]`. It clamps, so -1 (none) is safe to read."""
    if isinstance(index, tuple):
        table, index = table.reshape(-1), index[0] * table.shape[1] + index[1]
    return _take.bind(*vary_alike((jnp.asarray(table), jnp.asarray(index))))


class _Rows:
    """Gathers each field when it is first read, which keeps unused fields out of the trace."""

    def __init__(self, table: Any, index: Any) -> None:
        self._table, self._index = table, index

    def __getattr__(self, name: str) -> Array:
        setattr(self, name, value := take(getattr(self._table, name), self._index))
        return value


def take_each(table: Tree, index: Any) -> Tree:
    """Returns a read-only view of the same rows of every field of `table`. It is not a pytree."""
    view: Any = _Rows(table, index)
    return view


def _gather(table: Table, index: Integer[Array, "*n"]) -> Shaped[Array, "..."]:
    row_axes = tuple(range(index.ndim, index.ndim + table.ndim - 1))
    axes = lax.GatherDimensionNumbers(row_axes, collapsed_slice_dims=(0,), start_index_map=(0,))
    return lax.gather(table, index[..., None], axes, (1, *table.shape[1:]), mode="clip")


def _batch_take(_: Any, operands: tuple[Array, Array], axes: tuple[Any, Any]) -> tuple[Array, Any]:
    (table, index), (table_axis, index_axis) = operands, axes
    if table_axis is None:
        return _take.bind(table, index), index_axis
    table = jnp.moveaxis(table, table_axis, 0)
    tables, rows = table.shape[:2]
    if index_axis is None:
        index, index_axis = lax.broadcast(index, (tables,)), 0
    first = lax.broadcasted_iota(jnp.uint32, index.shape, index_axis) * jnp.uint32(rows)
    index = materialise(first + jnp.clip(index, 0, rows - 1).astype(jnp.uint32))
    return _take.bind(table.reshape(tables * rows, *table.shape[2:]), index), index_axis


_take = Primitive("take")
_take.def_impl(jax.jit(_gather))
_take.def_abstract_eval(lambda table, index: table.update(shape=index.shape + table.shape[1:]))
ad.defjvp(_take, lambda change, _, index: _gather(change, index), None)
batching.fancy_primitive_batchers[_take] = _batch_take
mlir.register_lowering(_take, mlir.lower_fun(_gather, False))
