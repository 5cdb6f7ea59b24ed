"""Named arrays, as observations and action masks are, and how they become one vector."""

from collections.abc import Iterable, Mapping
from math import prod
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Shaped

from jaxsim.errors import InputError
from jaxsim.ops.checks import as_array
from jaxsim.ops.entities import EntitySet


class NamedArrays(dict[str, Any]):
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


def flatten(
    arrays: Mapping[str, Array | EntitySet] | EntitySet,
) -> Shaped[Array, "*batch features"]:
    """Joins observations into one float32 vector for each agent, or masks into one bool vector.

    Any leading batch axes are kept. In a plain dict, they are those of the array with fewest axes.
    An entity set gives its features and then its mask.
    """
    arrays = {"": arrays} if isinstance(arrays, EntitySet) else arrays
    if not isinstance(arrays, Mapping):
        raise InputError(f"flatten takes a dict such as ts.obs, not a {type(arrays).__name__}")
    if not arrays:
        raise InputError("there is nothing to flatten")
    plain = _expand_sets(arrays)
    values = [as_array(name, value) for name, value in plain.items()]
    batch = min(x.ndim - plain.ranks.get(name, 0) for name, x in zip(plain, values, strict=True))
    if len(shapes := {x.shape[:batch] for x in values}) > 1:
        raise InputError(f"these arrays have different batch axes: {sorted(shapes)}")
    dtype = jnp.bool_ if all(x.dtype == jnp.bool_ for x in values) else jnp.float32
    flat = [x.reshape(*x.shape[:batch], prod(x.shape[batch:])).astype(dtype) for x in values]
    return jnp.concatenate(flat, axis=-1)


def _expand_sets(arrays: Mapping[str, Any]) -> NamedArrays:
    plain = NamedArrays(ranks=getattr(arrays, "ranks", {}))
    for name, value in arrays.items():
        if isinstance(value, Mapping):
            raise InputError(f"flatten one group at a time, as in flatten(ts.obs[{name!r}])")
        if isinstance(value, EntitySet):
            plain |= {name: value.features, f"{name}.mask": value.mask}
            plain.ranks |= {name: 2, f"{name}.mask": 1}
        else:
            plain[name] = value
    return plain
