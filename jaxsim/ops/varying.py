"""Keeps the types that `jax.shard_map` checks: the mesh axes along which each array varies.

JAX widens these by itself in arithmetic, but not in a loop's carry or a branch's results. Outside
`shard_map`, and with its check off, everything here does nothing.
"""

from collections.abc import Callable, Hashable
from typing import Any

import jax
from jax import lax

from jaxsim.ops.types import Tree

Axes = frozenset[Hashable]


def find_axes(tree: Any) -> Axes:
    """Returns the axes along which any array of a pytree varies."""
    types = (jax.typeof(x).manual_axis_type for x in jax.tree.leaves(tree))
    return frozenset().union(*(x.varying for x in types))


def find_result_axes(function: Callable[..., Any], *arguments: Any) -> Axes:
    """Returns the axes along which a function's results vary. It traces only under the check."""
    manual = jax.sharding.get_abstract_mesh().manual_axes
    if not manual or not find_axes(lax.axis_index(manual[0])):
        return frozenset()
    return find_axes(jax.eval_shape(function, *arguments))


def vary_over(axes: Axes, tree: Tree) -> Tree:
    """Marks every array of a pytree as varying along `axes`. No value changes."""

    def widen(x: Any) -> Any:
        missing = tuple(axes - find_axes(x))
        return lax.pcast(x, missing, to="varying") if missing else x

    return jax.tree.map(widen, tree) if axes else tree


def vary_alike(tree: Tree) -> Tree:
    """Marks every array of a pytree as varying along each axis that any of them does."""
    if not jax.sharding.get_abstract_mesh().manual_axes:
        return tree
    return vary_over(find_axes(tree), tree)
