"""A pytree's arrays by their paths, which is how policies and checkpoints store them.

So the names of the layers, and of the fields of `Actor`, `Pupil` and `Moments`, are part of those
formats.
"""

from collections.abc import Mapping
from typing import Any, TypeVar

import jax
import numpy as np

from jaxsim.errors import InputError

Tree = TypeVar("Tree")


def by_name(tree: Any) -> dict[str, Any]:
    return {_name(path): x for path, x in jax.tree.leaves_with_path(tree)}


def filled(like: Tree, arrays: Mapping[str, np.ndarray]) -> Tree:
    return jax.tree.map_with_path(lambda path, x: arrays[_name(path)].astype(x.dtype), like)


def check_learnt(arrays: Mapping[str, Any], like: Any) -> None:
    """That they are usable weights and moments, of the shapes in `like`."""
    wanted = by_name(like)
    for name in sorted(arrays.keys() | wanted.keys()):
        found, shape = (np.shape(x[name]) if name in x else "absent" for x in (arrays, wanted))
        if found != shape:
            raise InputError(f"its weights do not fit its network: {name} is {found}, not {shape}")
        array = np.asarray(arrays[name])
        if array.dtype.kind != wanted[name].dtype.kind:
            raise InputError(f"{name} is {array.dtype}, not {wanted[name].dtype}")
        if not (np.abs(array) <= np.finfo(np.float32).max).all():
            raise InputError(f"{name} is not finite")
        if name.endswith("/variance") and (array < 0).any():
            raise InputError(f"{name} is negative")


def _name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator="/")
